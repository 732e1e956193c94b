"""Reading the formats whose columns come with their names: JSON and Parquet."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from app.errors import InvalidInput
from app.tabular.reading.encoding import wrong_encoding
from app.tabular.reading.grid import Grid, Record, build_grid, cell_text
from app.tabular.reading.options import Context, refusal_at


def read_json(path: Path, context: Context) -> Grid:
    """Read UTF-8 JSON Lines, or one array of objects. A field that a record lacks is missing."""
    positions: dict[str, int] = {}

    def records(file: IO[str]) -> Iterator[Record]:
        for line, record in _json_values(file):
            if not isinstance(record, dict):
                raise refusal_at(line, f"Record {line} is not a JSON object. Write each row as one object.")
            for name in record:
                positions.setdefault(name, len(positions))
            context.limits.check_size(1, len(positions))
            yield line, [_json_text(record.get(name), context) for name in positions]

    try:
        with path.open(encoding="utf-8-sig") as file:
            grid = build_grid(records(file), context)
        names = pa.array(positions, pa.string()).to_pylist()
    except UnicodeError:
        raise wrong_encoding(context) from None
    return Grid([column.fill_null("") for column in grid.columns], grid.lines, names)


def _json_values(file: IO[str]) -> Iterator[tuple[int, Any]]:
    is_array = file.read(1024).lstrip().startswith("[")
    file.seek(0)
    if is_array:
        yield from enumerate(_parse_json(file.read(), 1), 1)
    else:
        yield from (
            (line, _parse_json(text.rstrip(), line)) for line, text in enumerate(file, 1) if text.strip()
        )


def _parse_json(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line, cause = line + error.lineno - 1, f"is not valid JSON ({error.msg})"
    except (RecursionError, ValueError):
        cause = "is nested too deeply, or holds a number that is too long"
    raise refusal_at(line, f"Line {line} {cause}. Write each row as one flat object on its own line.")


def _json_text(value: Any, context: Context) -> str:
    return (
        json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else cell_text(value, context)
    )


def read_parquet(path: Path, context: Context) -> Grid:
    try:
        return _read_parquet(path, context)
    except (pa.ArrowException, OSError, UnicodeError):
        raise InvalidInput("The Parquet file is damaged or cut short. Export it again.") from None


def _read_parquet(path: Path, context: Context) -> Grid:
    with pq.ParquetFile(path) as file:
        metadata, schema = file.metadata, file.schema_arrow
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    context.limits.check_size(sum(group.num_rows for group in groups), len(schema))
    unpacked = sum(group.total_byte_size for group in groups)
    context.limits.check_unpacked(unpacked)
    fields, columns = [], []
    # Strings are read as dictionaries, so that their full size is known before they take it up.
    with pq.ParquetFile(path, read_dictionary=range(metadata.num_columns)) as file:
        for position, field in enumerate(schema):
            if pa.types.is_nested(field.type):
                context.notice("column_left_out", "It holds lists or records, and was left out.", field.name)
                continue
            column = file.reader.read_column(position)
            column.validate(full=True)
            unpacked += sum(map(_size_as_strings, column.chunks))
            context.limits.check_unpacked(unpacked)
            fields.append(field)
            columns.append(_floats_or_text(column, field.name, context))
    declared = frozenset(i for i, field in enumerate(fields) if pa.types.is_dictionary(field.type))
    return Grid(
        columns,
        np.arange(1, pa.table(columns, names=[f.name for f in fields]).num_rows + 1),
        [field.name for field in fields],
        declared,
    )


def _size_as_strings(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type) or pa.types.is_primitive(chunk.type.value_type):
        return 0
    return int(pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices), min_count=0).as_py())


def _floats_or_text(column: pa.ChunkedArray, name: str, context: Context) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):
        return column.cast(pa.float64())
    if pa.types.is_decimal(column.type) and column.type.scale > 0:
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("ms"), safe=False)
    if isinstance(column.type, pa.UuidType):
        return pa.chunked_array([[cell_text(value, context) for value in column.to_pylist()]], pa.string())
    try:
        return column.cast(pa.large_string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        message = f"Column {name!r} holds neither numbers, dates nor text. Export the table without it."
        raise InvalidInput.at(name, message) from None
