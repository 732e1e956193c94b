"""The export of a model as an ONNX file.

- `routes` serves it, and is the only module that works without the package `onnx`.
- `export` assembles the file from `features` (the encoder), and `ensemble` or `c50` (the trees).
- `graph` is the builder that they share.
"""
