"""The parser of a large request, which reads its rows into columns. A dict per row takes twice as long."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from pydantic_core import from_json

from app.http.chunked_json import PLACEHOLDER, as_floats, split_array
from app.tabular.encoding.fast_path import Columns, Values

_ROWS_START = re.compile(rb'"rows"\s*:\s*\[')
_BETWEEN_ROWS = re.compile(rb"\}\s*,")
_SAMPLE_BYTES = 1 << 13
_MAX_FIELDS = 512  # msgspec searches all fields for each one that is out of order
_MAX_NAME_LENGTH = 1000  # readers are cached, with their names
_MAX_SAFE_NUMBER = 1e15  # a field with such a number may also hold integers that a float can't

Names = tuple[str, ...]


def parse_with_columns(body: bytes) -> Any:
    """Return the parsed body, with its `rows` as `Columns` if all rows are shaped like the first few."""
    try:
        return _parse_rows_separately(body)
    except (ValueError, msgspec.DecodeError):
        return from_json(body)


def _parse_rows_separately(body: bytes) -> dict[str, Any]:
    """Parse the rows into columns and the rest of the body as usual, or raise ValueError if that fails."""
    end = body.rfind(b"}", 0, body.rfind(b"}")) + 1  # no other field takes an object
    if not (found := _ROWS_START.search(body, 0, end)):
        raise ValueError("There are no rows")
    start = found.end()
    request = from_json(b'%b"%b"%b' % (body[:start], PLACEHOLDER.encode(), body[end:]))
    if not isinstance(request, dict) or request.get("rows") != [PLACEHOLDER]:
        raise ValueError("Those were not the rows")
    sample = next(split_array(body, start, end, _BETWEEN_ROWS, _SAMPLE_BYTES))
    reader = _cached_reader(*_infer_fields(msgspec.json.decode(sample, type=list[dict[str, Any]])))
    return request | {"rows": reader.read(split_array(body, start, end, _BETWEEN_ROWS))}


def _infer_fields(rows: list[dict[str, Any]]) -> tuple[Names, frozenset[str]]:
    """Return the names of all the fields of these rows, and of those that are numeric."""
    names = tuple(rows[0])
    if not 0 < len(names) <= _MAX_FIELDS or max(map(len, names)) > _MAX_NAME_LENGTH:
        raise ValueError("Such fields get no reader")
    return names, frozenset(name for name in names if _holds_numbers(name, rows))


def _holds_numbers(name: str, rows: list[dict[str, Any]]) -> bool:
    values = [value for row in rows if (value := row.get(name)) is not None]
    return bool(values) and all(
        type(value) in (int, float) and abs(value) < _MAX_SAFE_NUMBER for value in values
    )


class _ColumnReader:
    """A decoder of JSON arrays whose rows have exactly these fields."""

    def __init__(self, names: Names, numeric: frozenset[str]) -> None:
        fields: Any = {f"field_{position}": name for position, name in enumerate(names)}
        types: Any = [(field, float | None if name in numeric else Any) for field, name in fields.items()]
        row = msgspec.defstruct("Row", types, rename=fields, forbid_unknown_fields=True, gc=False)
        self._decode = msgspec.json.Decoder(list[row]).decode  # type: ignore[valid-type]
        self._names = names
        self._non_numeric = {position: name for position, name in enumerate(names) if name not in numeric}

    def read(self, chunks: Iterable[bytes]) -> Columns:
        non_numeric: dict[str, list[Any]] = {name: [] for name in self._non_numeric.values()}
        blocks, width = [], len(self._names)
        for chunk in chunks:
            rows, cells = self._decode(chunk), list[Any]()
            for row in map(msgspec.structs.astuple, rows):
                cells += row
            for position, name in self._non_numeric.items():
                non_numeric[name] += cells[position::width]
                cells[position::width] = [0.0] * len(rows)
            blocks.append(as_floats(cells).reshape(len(rows), width))
        matrix = np.concatenate(blocks)
        numbers: dict[str, Values] = dict(zip(self._names, matrix.T, strict=True))
        return Columns(numbers | non_numeric, len(matrix))


_cached_reader = lru_cache(maxsize=16)(_ColumnReader)
