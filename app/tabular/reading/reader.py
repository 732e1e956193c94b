"""The stages of reading a file, in order: unpack, decode, split into cells, find the layout, detect types."""

from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Notice
from app.tabular.profile import ColumnProfile
from app.tabular.reading.columns.cells import Cells
from app.tabular.reading.columns.number_columns import read_floats
from app.tabular.reading.columns.type_detection import type_columns
from app.tabular.reading.container import unpack
from app.tabular.reading.content import map_file
from app.tabular.reading.formats.delimited import read_delimited
from app.tabular.reading.formats.encoding import as_utf8, check_western_text
from app.tabular.reading.formats.parquet import read_parquet
from app.tabular.reading.formats.records import read_json
from app.tabular.reading.formats.statistical import read_statistical
from app.tabular.reading.formats.workbook import read_workbook
from app.tabular.reading.grid import Grid
from app.tabular.reading.layout import extract_table, make_names_unique, require_rows
from app.tabular.reading.options import Context, Limits, ReadAs, ReadOptions, past_limit
from app.tabular.reading.spool import Spool
from app.tabular.values.labels import quoted


@dataclass(frozen=True, slots=True)
class Reading:
    """A typed table, with its column profiles and a record of how it was read."""

    table: pa.Table
    columns: list[ColumnProfile]
    read_as: ReadAs
    notices: list[Notice]


def read_file(
    file: IO[bytes], options: ReadOptions, limits: Limits, on_column: Callable[[], None] = lambda: None
) -> Reading:
    """Read a file of any supported format into a typed table, or raise an error that says what to fix.

    `on_column` is called, in the caller's thread, each time a column has been typed.
    """
    with closing(Context(options, limits)) as context:
        table, columns = type_columns(_read_grid(file, context), context, on_column)
    return Reading(table, columns, context.read_as, context.notices)


def read_as_written(
    file: IO[bytes], options: ReadOptions, limits: Limits, wanted: Collection[str]
) -> pa.Table:
    """Return the rows and names that `read_file` gives, without detecting any column's type.

    Columns that are not `wanted` are all null. In the others, only empty cells and the `missing_values` of
    the options are null.
    """
    with closing(Context(options, limits)) as context:
        grid = _read_grid(file, context)
    columns = {name: pa.nulls(len(grid)) for name in grid.names}
    for name, raw in zip(grid.names, grid.columns, strict=True):
        if name in wanted:
            cells = Cells(name, raw, grid.lines, options, None)
            columns[name] = (
                read_floats(cells).values if pa.types.is_floating(raw.type) else cells.as_written()
            )
    return pa.table(columns)


def _read_grid(file: IO[bytes], context: Context) -> Grid:
    """Return the file's rows of data under unique column names."""
    unpacked = unpack(map_file(file), context)
    content, file_format = unpacked.content, unpacked.format
    context.read_as.format = file_format
    if file_format in ("csv", "json"):
        content = as_utf8(content, context)
    context.spool = Spool(len(content), context.limits.min_free_disk)
    read = _READERS.get(file_format)
    grid = read(content, context) if read else read_statistical(unpacked, context)
    _check_cell_lengths(grid, context.limits)
    check_western_text(grid, context)
    if file_format in ("csv", "workbook"):
        grid = extract_table(grid, context)
    require_rows(grid)
    return make_names_unique(grid, context)


_READERS = {"csv": read_delimited, "workbook": read_workbook, "parquet": read_parquet, "json": read_json}


def _check_cell_lengths(grid: Grid, limits: Limits) -> None:
    """Raise a 413 if a name or a cell is longer than the limit."""
    limit = limits.max_cell_size
    if long_name := next((name for name in grid.names if len(name) > limit), None):
        raise past_limit(f"The name {quoted(long_name)} is over {limit:,} bytes long", "CELL_SIZE")
    for position, column in enumerate(grid.columns, 1):
        if pa.types.is_floating(column.type) or column.get_total_buffer_size() <= limit:
            continue
        if (pc.max(lengths := pc.binary_length(column)).as_py() or 0) > limit:
            line = grid.lines[pc.index(pc.greater(lengths, limit), True).as_py()]
            raise past_limit(f"Cell {position} on line {line} is over {limit:,} bytes long", "CELL_SIZE")
