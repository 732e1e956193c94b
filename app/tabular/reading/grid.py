"""The grid: a file's cells as text, before anything is known about their meaning."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, time
from functools import cached_property
from itertools import islice, zip_longest
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from python_calamine import CellError

from app.tabular.reading.options import Context
from app.tabular.reading.spool import Spool
from app.tabular.values.labels import LARGEST_EXACT_INTEGER, tidy

Record = tuple[int, Sequence[object]]
"""A row's line in the file, and its cells: text, or the typed values of a workbook or of JSON."""

_ROWS_PER_CHUNK = 2048
_MAX_SLICES = 20


@dataclass(frozen=True)
class Row:
    """One row of a grid, with its index there and its line in the file."""

    index: int
    line: int
    cells: list[str]
    """The tidied cells. A short line has fewer of them than the grid has columns."""

    def cell(self, position: int) -> str:
        """Return the cell at `position`, or "" if the row ends before it."""
        return self.cells[position] if position < len(self.cells) else ""

    @cached_property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True, slots=True)
class Grid:
    """A file's cells by column. Every format's reader returns one."""

    columns: list[pa.ChunkedArray]
    """Each column holds strings, with null where a row ended early, or float64 from a typed format."""
    lines: NDArray[np.int64]
    """The line on which each row starts in the file, counting from 1."""
    names: list[str] = field(default_factory=list)
    """The column names. The list is empty until the header is known."""
    categorical: frozenset[int] = frozenset()
    """The positions of columns that the file itself declares to be categories."""

    def __len__(self) -> int:
        return len(self.lines)

    def texts(self) -> list[pa.ChunkedArray]:
        """Return all the text in the grid: its names, and each column of strings."""
        strings = (column for column in self.columns if not pa.types.is_floating(column.type))
        return [pa.chunked_array([self.names], pa.string()), *strings]

    def rows(self, start: int, count: int) -> list[Row]:
        """Return up to `count` rows from the index `start` on, with their cells tidied."""
        columns = [column.slice(start, count).to_pylist() for column in self.columns]
        return [
            Row(index, int(self.lines[index]), [tidy(cell) for cell in cells if cell is not None])
            for index, cells in enumerate(zip(*columns, strict=True), start)
        ]

    def row(self, index: int) -> Row:
        return self.rows(index, 1)[0]

    def without(self, indices: Sequence[int] | NDArray[np.intp], spool: Spool) -> "Grid":
        """Return the grid without the rows at these indices. Use it only before the header is known."""
        if not len(indices):
            return self
        keep = np.ones(len(self), dtype=np.bool_)
        keep[indices] = False
        runs = np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2)
        if len(runs) <= _MAX_SLICES:  # a slice copies nothing
            return Grid([_slices(column, runs.tolist()) for column in self.columns], self.lines[keep])
        mask = pa.array(keep)
        return Grid([spool.keep(column.filter(mask)) for column in self.columns], self.lines[keep])


def without_nulls(column: pa.ChunkedArray, spool: Spool) -> pa.ChunkedArray:
    """Return a column of strings with empty cells where rows ended early."""
    chunks = [spool.keep(chunk.fill_null("")) if chunk.null_count else chunk for chunk in column.chunks]
    return pa.chunked_array(chunks, column.type)


def _slices(column: pa.ChunkedArray, runs: list[list[int]]) -> pa.ChunkedArray:
    chunks = [chunk for start, end in runs for chunk in column[start:end].chunks]
    return pa.chunked_array(chunks or [pa.array([], column.type)])


def build_grid(records: Iterable[Record], context: Context) -> Grid:
    """Gather rows of any length into columns, a chunk at a time."""
    chunks: list[list[pa.Array]] = []
    lines: list[int] = []
    records = iter(records)
    while batch := list(islice(records, _ROWS_PER_CHUNK)):
        width = max(len(chunks), *(len(cells) for _, cells in batch))
        context.limits.check_size(len(lines) + len(batch), width)
        chunks.extend([pa.nulls(len(lines), pa.string())] for _ in range(width - len(chunks)))
        for column, cells in zip_longest(chunks, zip_longest(*(cells for _, cells in batch))):
            column.append(context.spool.keep(_as_text(cells or [None] * len(batch), context)))
        lines.extend(line for line, _ in batch)
    return Grid([pa.chunked_array(column, pa.string()) for column in chunks], np.array(lines, dtype=np.int64))


def _as_text(cells: Sequence[Any], context: Context) -> pa.Array:
    kinds = set(map(type, cells))
    if kinds <= {str, NoneType}:
        return pa.array(cells, pa.string())
    if kinds == {int}:
        return pa.array(list(map(str, cells)), pa.string())
    if kinds <= {float, NoneType}:
        return _floats_as_text(cells, context)
    texts = pa.array([None if type(cell) is float else _text(cell) for cell in cells], pa.string())
    if float not in kinds:
        return texts
    return pc.coalesce(
        texts, _floats_as_text([cell if type(cell) is float else None for cell in cells], context)
    )


def _text(cell: object) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, int):
        return str(cell)
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False)
    return cell.value if isinstance(cell, CellError) else str(cell)


def _floats_as_text(cells: Sequence[float | None], context: Context) -> pa.Array:
    """Write numbers so that each has one reading: 13 for 13.0, and 1.2340 so as not to look like 1,234."""
    numbers = pa.array(cells, pa.float64())
    is_whole = pc.and_(
        pc.equal(numbers, pc.floor(numbers)), pc.less_equal(pc.abs(numbers), float(LARGEST_EXACT_INTEGER))
    )
    texts = pc.if_else(
        is_whole, numbers.cast(pa.int64(), safe=False).cast(pa.string()), numbers.cast(pa.string())
    )
    if pc.any(like_thousands := pc.equal(pc.utf8_slice_codeunits(texts, -4, -3), ".")).as_py():
        texts = pc.if_else(like_thousands, pc.binary_join_element_wise(texts, "0", ""), texts)
    return pc.replace_substring(texts, ".", ",") if context.options.decimal == "," else texts
