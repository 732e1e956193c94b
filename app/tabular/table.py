"""The typed table: a pyarrow Table with four kinds of column, stored as Parquet.

| Type        | Arrow type                                              |
|-------------|---------------------------------------------------------|
| numeric     | float64, always finite                                  |
| categorical | dictionary of strings                                   |
| date        | date32, or timestamp[ms] where there are times of day   |
| text        | string                                                  |

A missing value is null in all of them.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from app.errors import DamagedDataset, check_format
from app.tabular.values.dates import iso_text
from app.tabular.values.labels import Vocabulary, plain_number, sort_labels, written_label

ColumnType = Literal["numeric", "categorical", "date", "text"]
Column: TypeAlias = pa.Array | pa.ChunkedArray
Source = Path | IO[bytes]
Cell = float | str | None

FORMAT_VERSION = 1
_VERSION_KEY = b"leafpath.table"
MILLISECONDS_PER_DAY = 86_400_000
_ROWS_PER_GROUP = 65_536
_BLOCK_BYTES = 2**19


def column_type(column: Column) -> ColumnType:
    """Return which of the four column types an Arrow column has."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return "numeric"
    if pa.types.is_temporal(column.type):
        return "date"
    return "categorical" if pa.types.is_dictionary(column.type) else "text"


def as_array(column: Column) -> pa.Array:
    """Return the column as one contiguous array, copying it only if it has several chunks."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def column_numbers(column: Column) -> NDArray[np.float64]:
    """Return a numeric column, or a date column as days since 1970, as float64 with NaN for missing.

    The result may be a read-only view of the column.
    """
    if pa.types.is_date32(column.type):
        column = column.cast(pa.int32())
    elif column_type(column) == "date":
        milliseconds = column.cast(pa.timestamp("ms")).cast(pa.int64())
        column = pc.divide(milliseconds.cast(pa.float64()), MILLISECONDS_PER_DAY)
    return np.asarray(as_array(column).to_numpy(zero_copy_only=False), dtype=np.float64)


def distinct_cells(column: Column) -> tuple[list[Any], NDArray[np.int32]]:
    """Return a column's distinct values, and each row's index among them, with -1 for missing."""
    encoded = as_array(column).dictionary_encode()
    codes = encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    occurs = np.zeros(len(encoded.dictionary) + 1, dtype=np.bool_)
    occurs[codes] = True
    occurs = occurs[:-1]
    if not occurs.all():
        codes = recode(codes, np.cumsum(occurs) - 1)
    return json_cells(encoded.dictionary.filter(occurs)), codes


def recode(codes: NDArray[np.int32], new_codes: Sequence[int] | NDArray[np.integer]) -> NDArray[np.int32]:
    """Return `new_codes[code]` for each code. The code -1, which means missing, stays -1."""
    return np.append(new_codes, -1).astype(np.int32)[codes]


def column_labels(column: Column, known: Sequence[str] = ()) -> tuple[list[str], NDArray[np.int32]]:
    """Return any column as class labels: the sorted labels, and each row's code, with -1 for missing.

    `known` gives a model's classes. They come first, and values are matched with them as `Vocabulary` does. A
    code of `len(known)` or more is then a class that the model has not seen.
    """
    values, codes = distinct_cells(column)
    classes = Vocabulary(known)
    names = [
        written_label(value) if (code := classes.find(value)) is None else known[code] for value in values
    ]
    labels = [*known, *sort_labels(set(names).difference(known))]
    positions = {name: code for code, name in enumerate(labels)}
    return labels, recode(codes, [positions[name] for name in names])


def json_cells(column: Column) -> list[Cell]:
    """Return the values in their JSON form: numbers, ISO dates or text, with None for missing."""
    values = column.to_pylist()
    if column_type(column) == "numeric":
        return [None if value is None else plain_number(value) for value in values]
    if column_type(column) == "date":
        return [iso_text(value) if isinstance(value, datetime) else value and str(value) for value in values]
    return list(values)


def table_blocks(table: pa.Table) -> Iterator[bytes]:
    """Yield the table as a Parquet file, a row group at a time, so that storing overlaps with encoding."""
    types = {name: column_type(table[name]) for name in table.column_names}
    # A column declared free of nulls is written without a flag for each row.
    fields = [field.with_nullable(table[field.name].null_count > 0) for field in table.schema]
    schema, sink = pa.schema(fields, {_VERSION_KEY: str(FORMAT_VERSION)}), _BlockSink()
    table = pa.Table.from_arrays(table.columns, schema=schema)
    # Pages and their headers are joined, since each block costs a message to the server.
    buffered = pa.BufferedOutputStream(pa.PythonFile(sink, "w"), _BLOCK_BYTES)
    with (
        buffered,
        pq.ParquetWriter(
            buffered,
            schema,
            use_dictionary=[name for name in types if types[name] == "categorical"],
            compression={name: "lz4" for name in types if types[name] == "text"} or None,
            write_statistics=False,
            write_page_checksum=True,
            write_batch_size=_ROWS_PER_GROUP // 4,
        ) as writer,
    ):
        for start in range(0, table.num_rows, _ROWS_PER_GROUP):
            group = map(_without_unused_categories, table.slice(start, _ROWS_PER_GROUP).columns)
            writer.write_table(pa.Table.from_arrays(list(group), schema=schema))
            yield from sink.drain()
    yield from sink.drain()


def _without_unused_categories(column: pa.ChunkedArray) -> Column:
    """Drop the categories that a row group does not use, if the column has many.

    Each row group stores its own dictionary. With the full one in each, a file would grow quadratically.
    """
    if column_type(column) != "categorical" or len(column.chunk(0).dictionary) <= _ROWS_PER_GROUP // 8:
        return column
    whole = as_array(column)
    used = whole.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, whole.dictionary.take(used.dictionary), safe=False)


class _BlockSink(io.RawIOBase):
    """A writable file that holds what was written until `drain` takes it."""

    def __init__(self) -> None:
        self._blocks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, block: Any) -> int:
        self._blocks.append(block)
        return len(block)

    def drain(self) -> list[bytes]:
        blocks, self._blocks = self._blocks, []
        return blocks


@contextmanager
def open_table(source: Source) -> Iterator[pq.ParquetFile]:
    """Open a stored table. Raise DamagedDataset if it, or any page that is read, is corrupt."""
    try:
        with pq.ParquetFile(source, page_checksum_verification=True) as file:
            check_format("dataset", int(file.metadata.metadata[_VERSION_KEY]), FORMAT_VERSION)
            yield file
    except (OSError, pa.ArrowInvalid) as error:
        if getattr(error, "errno", None):  # the system's fault, and not the file's
            raise
        raise DamagedDataset from error


def read_table(source: Source, columns: Sequence[str] | None = None) -> pa.Table:
    """Read the named columns, or all, each as one chunk. They are read one at a time to limit peak memory."""
    with open_table(source) as file:
        # By position, since pyarrow takes a dot in a name for a path into a nested column.
        positions = {name: position for position, name in enumerate(file.schema_arrow.names)}
        return pa.table(
            {
                name: as_array(file.reader.read_column(positions[name]))
                for name in (positions if columns is None else columns)
            }
        )


def read_rows(source: Source, start: int, count: int) -> list[dict[str, Cell]]:
    """Return up to `count` rows from `start` on as JSON objects, reading only the row groups needed."""
    rows: list[dict[str, Cell]] = []
    with open_table(source) as file:
        for group in range(file.num_row_groups):
            size = file.metadata.row_group(group).num_rows
            if start < size and len(rows) < count:
                page = file.read_row_group(group).slice(start, count - len(rows))
                cells = zip(*map(json_cells, page.columns), strict=True)
                rows.extend(dict(zip(page.column_names, row, strict=True)) for row in cells)
            start = max(0, start - size)
    return rows
