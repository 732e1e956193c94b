"""Standard interfaces for other tools.

- `onnx`: exports a model as an ONNX file.
- `protocol`: serves models through the Open Inference Protocol.
- `prometheus`: serves `/metrics`.
"""
