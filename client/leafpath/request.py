"""A method's arguments as the address, the query and the body of a request."""

import io
import json
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import quote
from uuid import uuid4

from leafpath import frames
from leafpath.progress import ProgressBar
from leafpath.responses import Download, Result
from leafpath.values import dump_json, is_frame, to_json

Json = Mapping[str, Any] | Result
"""A JSON object: a dict, or a part of an earlier answer."""
Id = str | Result
"""An id or a deployment's name, or an earlier answer that has it."""

_PRINTABLE = "".join(map(chr, range(0x21, 0x7F)))  # a header can hold nothing else


class _Unset:
    def __repr__(self) -> str:
        return "UNSET"


UNSET: Any = _Unset()
"""The default of an argument that is then left out. None is sent as null, which can mean something else."""


class Request:
    """One call of an operation.

    `arguments` are the method's `locals()`. Each goes into the path if that names it, and else into the body,
    unless it is in `query` or the method is GET. `safe` says that repeating the request changes nothing more.
    """

    def __init__(
        self,
        method: str,
        path: str,
        arguments: Mapping[str, Any],
        *,
        query: Collection[str] = (),
        safe: bool = False,
    ) -> None:
        given = {name.removesuffix("_"): value for name, value in arguments.items() if value is not UNSET}
        given.pop("self", None)
        given |= given.pop("more_fields", {})
        self.method, self.headers = method, {}
        if "idempotency_key" in given:
            self.headers["Idempotency-Key"] = quote(str(given.pop("idempotency_key") or uuid4()), _PRINTABLE)
        self.is_repeatable = safe or method in ("GET", "DELETE") or bool(self.headers)
        self.waits = method != "GET" and given.pop("wait", False)
        self.is_about_one_applicant = "/decisions" in path or "row" in given
        self.path = re.sub(r"{(\w+)}", lambda found: _segment(found[1], given.pop(found[1])), path)
        self._file = given.pop("file", UNSET)
        fields = {name: _to_field(name, value) for name, value in given.items()}
        in_query = {name: fields.pop(name) for name in list(fields) if method == "GET" or name in query}
        self.query = {name: value for name, value in in_query.items() if value is not None}
        self._body = fields

    @property
    def has_file(self) -> bool:
        return self._file is not UNSET

    @contextmanager
    def content(self, bar: ProgressBar) -> Iterator[dict[str, Any]]:
        """Yield httpx's arguments for the query and the body. Sending a file advances `bar`."""
        arguments: dict[str, Any] = {"params": self.query, "headers": self.headers}
        if not self.has_file:
            if self.method in ("POST", "PUT"):
                arguments["headers"] = self.headers | {"Content-Type": "application/json"}
                arguments["content"] = dump_json(self._body)
            yield arguments
            return
        with ExitStack() as cleanup:
            form = dict(self._body)
            file: IO[bytes]
            if is_frame(self._file):
                name, file = "frame.parquet", cleanup.enter_context(TemporaryFile())
                defaults, options = frames.write_parquet(self._file, file), form.get("options") or {}
                form["options"] = defaults | options | {"types": defaults["types"] | options.get("types", {})}
            else:
                name, file = _open(self._file, cleanup)
            data = {
                field: value if isinstance(value, str) else json.dumps(value)
                for field, value in form.items()
                if value is not None
            }
            yield arguments | {"data": data, "files": {"file": (name, _TrackedFile(file, bar))}}


def identify(field: str, value: Any) -> Any:
    """Return the id or the name that `field` takes from an earlier answer. Other values are unchanged."""
    if is_frame(value):
        raise TypeError(f"`{field}` takes a dataset or an id, not a DataFrame. Call `upload` first.")
    if not isinstance(value, Result | Mapping):
        return value
    for key in (field, "name" if field == "deployment" else "id"):
        if key in value and value[key] is not None:
            return value[key]
    raise TypeError(f"A {type(value).__name__} has no id to give as `{field}`.")


def _to_field(name: str, value: Any) -> Any:
    if name.endswith("_id") or name == "deployment":
        value = identify(name, value)
    elif name.endswith("_ids") and isinstance(value, list | tuple):
        value = [identify(name.removesuffix("s"), item) for item in value]
    elif name in ("row", "applicant") and is_frame(value):
        if len(value) != 1:
            raise ValueError(f"`{name}` takes one row, and the DataFrame has {len(value):,}.")
        return to_json(value)[0]
    elif isinstance(value, Mapping) and name not in ("row", "applicant") and "dataset_id" in value:
        value = {**value, "dataset_id": identify("dataset_id", value["dataset_id"])}
    return to_json(value)


def _segment(field: str, value: Any) -> str:
    text = str(identify(field, value))
    if value is None or not text.strip(".") or "/" in text:  # these would name another operation
        raise ValueError(f"{value!r} is not a valid `{field}`.")
    return quote(text, safe="")


def is_file(source: Any) -> bool:
    """Return whether the value is a file's path or content, or an open file."""
    return isinstance(source, str | PathLike | bytes | bytearray | Download) or hasattr(source, "read")


def _open(source: Any, cleanup: ExitStack) -> tuple[str, IO[bytes]]:
    """Return a name and a file that can be read again for a retry."""
    if isinstance(source, bytes | bytearray):
        return "upload", io.BytesIO(source)
    if isinstance(source, Download):
        return "upload", source.open()
    if isinstance(source, str) and "\n" in source:
        raise TypeError("Text is taken as a path. To send the text itself, give `text.encode()`.")
    if isinstance(source, str | PathLike):
        source = cleanup.enter_context(Path(source).expanduser().open("rb"))
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise TypeError(f"Give a DataFrame, a path, bytes or a binary file, not a {type(source).__name__}.")
    name = Path(source.name).name if isinstance(getattr(source, "name", None), str) else "upload"
    if source.seekable():
        return name, source
    copy = cleanup.enter_context(TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(source, copy)
    return name, copy


class _TrackedFile:
    """A file that advances a progress bar as it is read."""

    def __init__(self, file: IO[bytes], bar: ProgressBar) -> None:
        self._file, self._bar, self._size = file, bar, max(file.seek(0, io.SEEK_END), 1)
        self.seek, self.tell = file.seek, file.tell

    def read(self, size: int = -1) -> bytes:
        chunk = self._file.read(size)
        self._bar.show(self._file.tell() / self._size)
        return chunk
