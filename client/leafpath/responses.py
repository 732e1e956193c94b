"""The three kinds of answer: an object, a list of objects, and a file."""

import reprlib
import shutil
import weakref
from datetime import date, datetime
from functools import cache
from os import PathLike
from pathlib import Path
from tempfile import SpooledTemporaryFile
from types import NoneType, UnionType
from typing import IO, TYPE_CHECKING, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from leafpath import display, frames

T = TypeVar("T")

_MAX_BYTES_IN_MEMORY = 32 * 2**20
_short = reprlib.Repr()
_short.maxstring, _short.maxlevel = 200, 3


class Result:
    """An object that the server answered with. A field is an attribute, such as `model.id`.

    `result["id"]` gives a field as plain JSON, and `to_dict` gives them all. A field that a later server adds
    is there too. One whose name is a Python keyword gets an underscore, as in `class_`.
    """

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object as the server sent it."""
        return dict(self._fields)

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    __iter__ = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self._fields == other._fields

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *get_type_hints(type(self)), *self._fields})

    def __repr__(self) -> str:
        fields = (f"{name}={_short.repr(value)}" for name, value in self._fields.items() if value is not None)
        return f"{type(self).__name__}({', '.join(fields)})"

    def _repr_html_(self) -> str:
        return display.show_result(type(self).__name__, self._fields)

    if not TYPE_CHECKING:  # so that a type checker reports a misspelt field

        def __getattr__(self, name):
            """Convert a field when it is first read, since most of a large answer never is."""
            types, key = _field_types(type(self)), name.removesuffix("_")
            if name.startswith("_") or not (name in types or key in self._fields):
                raise AttributeError(f"{type(self).__name__} has no field {name!r}", name=name, obj=self)
            hint = types.get(name, Result)
            value = _convert(self._fields[key], hint) if key in self._fields else _when_absent(hint)
            setattr(self, name, value)
            return value


@cache
def _field_types(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _convert(value: Any, hint: Any) -> Any:
    """Return a JSON value as the type of its annotation. A value of another shape stays as it is."""
    if get_origin(hint) in (UnionType, Union):
        members = [member for member in get_args(hint) if member is not NoneType]
        hint = members[0] if len(members) == 1 else Any
    inner = (get_args(hint) or [hint])[-1]
    if isinstance(value, list):
        return [_convert(item, inner) for item in value]
    if isinstance(value, dict):
        if isinstance(hint, type) and issubclass(hint, Result):
            return hint(value)
        return {key: _convert(item, inner) for key, item in value.items()}
    return hint.fromisoformat(value) if isinstance(value, str) and hint in (datetime, date) else value


def _when_absent(hint: Any) -> Any:
    """The server leaves out some fields when they are empty or false."""
    kind = get_origin(hint) or hint
    return kind() if kind in (list, dict, bool) else None


class Items(list[T]):
    """The items of a list, from all of its pages."""

    def to_frame(self) -> Any:
        """Return a DataFrame with a row for each item. A nested field is a column such as `points.score`."""
        return frames.import_pandas().json_normalize(self._as_json())

    def _as_json(self) -> list[Any]:
        return [item._fields if isinstance(item, Result) else item for item in self]

    def _repr_html_(self) -> str:
        return display.show_list(self._as_json())


class Download:
    """A file from the server, such as a table, a picture or a report. A large one is kept on disk."""

    def __init__(self) -> None:
        self.media_type = ""
        self._file: IO[bytes] = SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def open(self) -> IO[bytes]:
        """Return the file, positioned at its start."""
        self._file.seek(0)
        return self._file

    @property
    def content(self) -> bytes:
        return self.open().read()

    @property
    def text(self) -> str:
        return self.content.decode()

    def save(self, path: str | PathLike[str]) -> Path:
        with (destination := Path(path).expanduser()).open("wb") as file:
            shutil.copyfileobj(self.open(), file)
        return destination

    def to_frame(self) -> Any:
        """Return a table of results, in Parquet, CSV or JSON Lines, as a DataFrame."""
        return frames.read_table(self.open(), self.media_type)

    def __repr__(self) -> str:
        return f"Download({self.media_type!r}, {self._file.seek(0, 2):,} bytes)"

    def _repr_svg_(self) -> str | None:
        return self.text if self.media_type == "image/svg+xml" else None

    def _repr_html_(self) -> str | None:
        return display.show_page(self.text) if self.media_type == "text/html" else None
