"""Reading JSON records into a grid."""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

import pyarrow as pa

from app.errors import InvalidInput
from app.tabular.labels import quoted
from app.tabular.reading.content import open_text
from app.tabular.reading.encoding import wrong_encoding
from app.tabular.reading.grid import Grid, Record, build_grid
from app.tabular.reading.options import Context, refusal_at

_DECODER = json.JSONDecoder()
_BEFORE_ITEMS = re.compile(r"\s*\[\s*")
_AFTER_ITEM = re.compile(r"\s*(?:,\s*|(?P<end>\]\s*\Z))")


def read_json(content: memoryview, context: Context) -> Grid:
    """Read UTF-8 JSON Lines, or one array of objects. A field that a record lacks is missing."""
    names: dict[str, None] = {}

    def records() -> Iterator[Record]:
        is_array = open_text(content).read(1024).lstrip().startswith("[")
        for line, record in _array_items(content) if is_array else _json_lines(content):
            if not isinstance(record, dict):
                raise refusal_at(line, f"Record {line} is not a JSON object. Write each row as one object.")
            if not record.keys() <= names.keys():
                names.update(dict.fromkeys(record))
                context.limits.check_size(1, len(names))
            yield line, list(map(record.get, names))

    try:
        grid = build_grid(records(), context)
        grid = Grid(
            [column.fill_null("") for column in grid.columns], grid.lines, pa.array(names).to_pylist()
        )
    except UnicodeError:  # an escape for half a character
        raise wrong_encoding(context) from None
    if len(grid) == 1 and names:
        _refuse_wrapped_table(grid)
    return grid


def _refuse_wrapped_table(grid: Grid) -> None:
    """Such as {"data": [...]}, or an object for each column."""
    for name, cell in zip(grid.names, grid.row(0).cells, strict=True):
        if cell.startswith(("[", "{")):
            raise InvalidInput(
                f"The file is one JSON object, with more values nested under {quoted(name)}. "
                "Write each row as one flat object on its own line, or all of them as one array."
            )


def _json_lines(content: memoryview) -> Iterator[tuple[int, Any]]:
    line = 0
    try:
        for line, text in enumerate(open_text(content), 1):
            if text := text.strip():
                yield line, _DECODER.decode(text)
    except (RecursionError, ValueError) as error:
        raise _invalid_json(error, line) from None


def _array_items(content: memoryview) -> Iterator[tuple[int, Any]]:
    """One at a time, since all at once they would take many times the file's size."""
    text = str(content, "utf-8-sig")
    position = opening.end() if (opening := _BEFORE_ITEMS.match(text)) else 0
    try:
        for row in count(1):
            record, position = _DECODER.raw_decode(text, position)
            yield row, record
            if not (after := _AFTER_ITEM.match(text, position)):
                raise json.JSONDecodeError("Expecting ',' or a final ']'", text, position)
            if after["end"]:
                return
            position = after.end()
    except (RecursionError, ValueError) as error:
        raise _invalid_json(error, 1) from None


def _invalid_json(error: Exception, line: int) -> InvalidInput:
    cause = "is nested too deeply, or holds a number that is too long"
    if isinstance(error, json.JSONDecodeError):
        line, cause = line + error.lineno - 1, f"is not valid JSON ({error.msg})"
    return refusal_at(line, f"Line {line} {cause}. Write each row as one flat object on its own line.")
