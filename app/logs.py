"""Logging that keeps applicants' data and keys out."""

import logging
import traceback
from typing import Any


class _Formatter(logging.Formatter):
    def formatException(self, exc_info: Any) -> str:
        """Where it happened and of what type. An exception's message may quote a cell, so it is left out."""
        error = exc_info[1]
        parts: list[str] = []
        while error is not None and len(parts) < 10:
            frames = "".join(traceback.format_tb(error.__traceback__))
            parts.append(f"{frames}{type(error).__module__}.{type(error).__qualname__}")
            error = error.__cause__ or error.__context__
        return "\nwhich came from\n".join(parts)


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("app").setLevel(logging.INFO)
