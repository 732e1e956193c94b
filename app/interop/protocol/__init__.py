"""The Open Inference Protocol (V2) over REST, with binary tensors.

- `routes`, `routing`, `schemas`: the operations, their error format and their bodies.
- `lookup`: finds the model for a name and a version.
- `inputs`, `outputs`: convert a request to columns, and scores to a response.
- `tensors`, `long_tensors`: read and write one tensor's values.
"""
