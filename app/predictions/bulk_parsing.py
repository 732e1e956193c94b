"""A large request's rows, parsed into columns: a dict for each row would take twice as long."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from pydantic_core import from_json

from app.http.chunked_json import STAND_IN, as_floats, split_array
from app.tabular.encoding.fast_path import Columns, Values

_START = re.compile(rb'"rows"\s*:\s*\[')
_BETWEEN_ROWS = re.compile(rb"\}\s*,")
_SAMPLE_BYTES = 1 << 13
_MOST_FIELDS = 512  # msgspec looks through all of them for each that is out of its order
_LONGEST_NAME = 1000  # readers are kept
_LONG_ID = 1e15  # a field with such a number may also hold integers that no float does

Names = tuple[str, ...]


def parse_with_columns(body: bytes) -> Any:
    """The JSON, with `Columns` for its `rows` if they all have the fields and numbers of the first few."""
    try:
        return _cut_out_rows(body)
    except (ValueError, msgspec.DecodeError):
        return from_json(body)


def _cut_out_rows(body: bytes) -> dict[str, Any]:
    end = body.rfind(b"}", 0, body.rfind(b"}")) + 1  # no other field takes an object
    if not (found := _START.search(body, 0, end)):
        raise ValueError("There are no rows")
    start = found.end()
    request = from_json(b'%b"%b"%b' % (body[:start], STAND_IN.encode(), body[end:]))
    if not isinstance(request, dict) or request.get("rows") != [STAND_IN]:
        raise ValueError("Those were not the rows")
    sample = next(split_array(body, start, end, _BETWEEN_ROWS, _SAMPLE_BYTES))
    reader = _find_reader(*_sort_fields(msgspec.json.decode(sample, type=list[dict[str, Any]])))
    return request | {"rows": reader.read(split_array(body, start, end, _BETWEEN_ROWS))}


def _sort_fields(rows: list[dict[str, Any]]) -> tuple[Names, frozenset[str]]:
    """All the fields, and those that hold numbers."""
    names = tuple(rows[0])
    if not 0 < len(names) <= _MOST_FIELDS or max(map(len, names)) > _LONGEST_NAME:
        raise ValueError("Such fields get no reader")
    return names, frozenset(name for name in names if _holds_numbers(name, rows))


def _holds_numbers(name: str, rows: list[dict[str, Any]]) -> bool:
    values = [value for row in rows if (value := row.get(name)) is not None]
    return bool(values) and all(type(value) in (int, float) and abs(value) < _LONG_ID for value in values)


class _Reader:
    def __init__(self, names: Names, numeric: frozenset[str]) -> None:
        fields: Any = {f"field_{position}": name for position, name in enumerate(names)}
        types: Any = [(field, float | None if name in numeric else Any) for field, name in fields.items()]
        row = msgspec.defstruct("Row", types, rename=fields, forbid_unknown_fields=True, gc=False)
        self._decode = msgspec.json.Decoder(list[row]).decode  # type: ignore[valid-type]
        self._names = names
        self._others = {position: name for position, name in enumerate(names) if name not in numeric}

    def read(self, pieces: Iterable[bytes]) -> Columns:
        others: dict[str, list[Any]] = {name: [] for name in self._others.values()}
        blocks, width = [], len(self._names)
        for piece in pieces:
            rows, cells = self._decode(piece), list[Any]()
            for row in map(msgspec.structs.astuple, rows):
                cells += row
            for position, name in self._others.items():
                others[name] += cells[position::width]
                cells[position::width] = [0.0] * len(rows)
            blocks.append(as_floats(cells).reshape(len(rows), width))
        matrix = np.concatenate(blocks)
        numbers: dict[str, Values] = dict(zip(self._names, matrix.T, strict=True))
        return Columns(numbers | others, len(matrix))


_find_reader = lru_cache(maxsize=16)(_Reader)
