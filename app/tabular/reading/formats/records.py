"""The reader of JSON records: JSON Lines, an array of objects, or an object that wraps such an array."""

import json
import re
from collections.abc import Generator, Iterator
from itertools import count, islice
from typing import Any

import pyarrow as pa

from app.errors import InvalidInput
from app.tabular.reading.content import open_text
from app.tabular.reading.grid import Grid, Record, build_grid, without_nulls
from app.tabular.reading.options import Context, refusal_at
from app.tabular.values.labels import quoted

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"\s*")
_COLON = re.compile(r"\s*:\s*")
_ARRAY_OF_ROWS = re.compile(r"\[\s*[{\[]")
_AFTER_ITEM = {end: re.compile(rf"\s*(?:,\s*|(?P<end>\{end})\s*)") for end in "]}"}
_HOW_TO_WRITE = "Write each row as one flat object on its own line, or all of them as one array."

Items = Iterator[tuple[int, Any]]
"""JSON values, each with its line, or its position in an array."""


def read_json(content: memoryview, context: Context) -> Grid:
    """Read UTF-8 JSON Lines, or one array of objects. A field that a record lacks is missing."""
    names: dict[str, None] = {}

    def records() -> Iterator[Record]:
        for line, record in _lines(content) if _is_json_lines(content) else _document(content, context):
            if not isinstance(record, dict):
                message = f"Record {line} is not a JSON object, so its values have no names. {_HOW_TO_WRITE}"
                raise refusal_at(line, message)
            if not record.keys() <= names.keys():
                names.update(dict.fromkeys(record))
                context.limits.check_size(1, len(names))
            yield line, list(map(record.get, names))

    try:
        grid = build_grid(records(), context)
        columns = [without_nulls(column, context.spool) for column in grid.columns]
        return Grid(columns, grid.lines, pa.array(names).to_pylist())
    except UnicodeError:
        raise InvalidInput(
            "The JSON holds an escape for half a character, from \\ud800 to \\udfff. Remove or complete it."
        ) from None


def _is_json_lines(content: memoryview) -> bool:
    """Return whether the file has more lines after a first one that holds a whole object."""
    if open_text(content).read(1024).lstrip().startswith("["):
        return False
    lines = list(islice(filter(None, map(str.strip, open_text(content))), 2))
    return len(lines) == 2 and lines[0].endswith("}") and not lines[1].startswith((",", "]", "}"))


def _lines(content: memoryview) -> Items:
    line = 0
    try:
        for line, text in enumerate(open_text(content), 1):
            if text := text.strip():
                yield line, _DECODER.decode(text)
    except (RecursionError, ValueError) as error:
        raise _invalid_json(error, line) from None


def _document(content: memoryview, context: Context) -> Items:
    """Yield the rows of one JSON value singly, since together they would take many times the file's size."""
    text = str(content, "utf-8-sig")
    start = _expect(_SPACE, text, 0).end()
    try:
        if text.startswith("{", start):
            yield from _object_rows(text, start, context)
        elif text.startswith("[", start):
            _expect_end(text, (yield from _array_items(text, start)))
        else:
            raise json.JSONDecodeError("Expecting '[' or '{'", text, start)
    except (RecursionError, ValueError) as error:
        raise _invalid_json(error, 1) from None


def _object_rows(text: str, start: int, context: Context) -> Items:
    """Yield the object's one array of rows, as in {"data": [...]}, or else the object itself as a row."""
    fields, arrays = _object_members(text, start)
    if len(arrays) > 1:
        keys = ", ".join(map(quoted, islice(arrays, 5)))
        raise InvalidInput(f"The JSON object holds several arrays of rows: {keys}. Upload one array alone.")
    if not arrays:
        for name, value in fields.items():
            if isinstance(value, list | dict):
                cause = f"The JSON object has no array of rows, only values nested under {quoted(name)}."
                raise InvalidInput(f"{cause} {_HOW_TO_WRITE}")
        yield 1, fields
        return
    ((name, position),) = arrays.items()
    context.notice(
        "wrapped_rows", f"Read the rows under {quoted(name)}, and nothing else of the JSON object."
    )
    names = fields.get("columns")  # as pandas writes them with orient="split"
    names = list(map(str, names)) if isinstance(names, list) else []
    are_distinct = len(set(names)) == len(names) > 0
    for row, item in _array_items(text, position):
        is_named = are_distinct and isinstance(item, list) and len(item) == len(names)
        yield row, dict(zip(names, item, strict=True)) if is_named else item


def _object_members(text: str, start: int) -> tuple[dict[str, Any], dict[str, int]]:
    """Return the document's members: plain ones with their values, and arrays of rows with their starts."""
    fields: dict[str, Any] = {}
    arrays: dict[str, int] = {}
    position = _expect(_SPACE, text, start + 1).end()
    if text.startswith("}", position):
        return fields, arrays
    while True:
        if not text.startswith('"', position):
            raise json.JSONDecodeError("Expecting a name in double quotes", text, position)
        name, position = _DECODER.raw_decode(text, position)
        position = _expect(_COLON, text, position, "':'").end()
        if _ARRAY_OF_ROWS.match(text, position):
            arrays[name], position = position, _array_end(text, position)
        else:
            fields[name], position = _DECODER.raw_decode(text, position)
        after = _expect(_AFTER_ITEM["}"], text, position, "',' or a final '}'")
        position = after.end()
        if after["end"]:
            _expect_end(text, position)
            return fields, arrays


def _array_items(text: str, start: int) -> Generator[tuple[int, Any], None, int]:
    """Yield the items of the array that opens at `start`, and return the position after it."""
    position = _expect(_SPACE, text, start + 1).end()
    if text.startswith("]", position):
        return _expect(_SPACE, text, position + 1).end()
    for row in count(1):
        item, position = _DECODER.raw_decode(text, position)
        yield row, item
        after = _expect(_AFTER_ITEM["]"], text, position, "',' or a final ']'")
        position = after.end()
        if after["end"]:
            break
    return position


def _array_end(text: str, start: int) -> int:
    items = _array_items(text, start)
    try:
        while True:
            next(items)
    except StopIteration as end:
        return int(end.value)


def _expect(pattern: re.Pattern[str], text: str, position: int, expected: str = "") -> re.Match[str]:
    if not (match := pattern.match(text, position)):
        raise json.JSONDecodeError(f"Expecting {expected}", text, position)
    return match


def _expect_end(text: str, position: int) -> None:
    if position < len(text):
        raise json.JSONDecodeError("Expecting ',' or the end of the file", text, position)


def _invalid_json(error: Exception, line: int) -> InvalidInput:
    cause = "is nested too deeply, or holds a number that is too long"
    if isinstance(error, json.JSONDecodeError):
        line, cause = line + error.lineno - 1, f"is not valid JSON ({error.msg})"
    return refusal_at(line, f"Line {line} {cause}. {_HOW_TO_WRITE}")
