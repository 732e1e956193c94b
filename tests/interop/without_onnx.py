"""The `leafpath` command, run as if the package `onnx` were not installed."""

import sys

from app.cli import main

if __name__ == "__main__":
    assert "onnx" not in sys.modules, "the fork server has loaded the service, which must not import onnx"
    sys.modules["onnx"] = None
    main()
