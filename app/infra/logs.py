"""Logging that keeps applicants' data and keys out: JSON lines, or plain text on a terminal."""

import json
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

request_id: ContextVar[bytes] = ContextVar("request_id", default=b"")

_MAX_CAUSES = 10
_QUIET_SECONDS = 30


def fields(**values: object) -> dict[str, Any]:
    """Return the `extra` argument that adds these values to a log line."""
    return {"fields": values}


def configure_logging() -> None:
    """Send the logs of this process and its libraries to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_TextFormatter() if sys.stderr.isatty() else _JsonFormatter())
    handler.addFilter(_RepeatFilter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("app").setLevel(logging.INFO)
    # With no handler at all, DBOS would add one that has its own format and prints exceptions' messages.
    logging.getLogger("dbos").addHandler(logging.NullHandler())


class _RepeatFilter(logging.Filter):
    """A filter that drops a recently logged warning, which in an outage every poll would repeat."""

    def __init__(self) -> None:
        super().__init__()
        self._recent: dict[tuple[str, int, str], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        since = record.created - _QUIET_SECONDS
        self._recent = {warning: time for warning, time in self._recent.copy().items() if time > since}
        warning = record.pathname, record.lineno, repr(record.args)
        return self._recent.setdefault(warning, record.created) == record.created


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_to_entry(record), default=str)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = _to_entry(record)
        trace = f"\n{entry.pop('traceback')}" if "traceback" in entry else ""
        time, level, logger, message = (entry.pop(name) for name in ("time", "level", "logger", "message"))
        values = "".join(f" {name}={value}" for name, value in entry.items())
        return f"{time} {level.upper()} {logger}: {message}{values}{trace}"


def _to_entry(record: logging.LogRecord) -> dict[str, Any]:
    entry = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": record.getMessage().strip(),
        **getattr(record, "fields", {}),
    }
    if request_id.get():
        entry["request_id"] = request_id.get().decode()
    if record.exc_info:
        entry["traceback"] = _format_traceback(record.exc_info[1])
    return entry


def _format_traceback(error: BaseException | None) -> str:
    """Return the error's frames and type. Its message may quote a cell, so that is left out."""
    parts: list[str] = []
    while error is not None and len(parts) < _MAX_CAUSES:
        frames = "".join(traceback.format_tb(error.__traceback__))
        parts.append(f"{frames}{type(error).__module__}.{type(error).__qualname__}")
        error = error.__cause__ or error.__context__
    return "\nwhich came from\n".join(parts)
