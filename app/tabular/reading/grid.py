"""A file's cells as text, before anything is known about their meaning."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, time
from itertools import islice, zip_longest

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.tabular.labels import plain_number, tidy
from app.tabular.reading.options import Context

Record = tuple[int, Sequence[str]]
"""A row's line in the file, and its cells."""

_ROWS_A_CHUNK = 4096


@dataclass(frozen=True, slots=True)
class Row:
    index: int
    line: int
    cells: list[str]
    """Tidy, and only as many as the line had."""

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True, slots=True)
class Grid:
    columns: list[pa.ChunkedArray]
    """Strings, with null where a row ended early. Only Parquet's float columns are not strings."""
    lines: NDArray[np.int64]
    """Where each row starts in the file, counting from 1."""
    names: list[str] = field(default_factory=list)
    """Empty until the header is known."""
    categorical: frozenset[int] = frozenset()
    """The positions of columns that the file itself declares to be categories."""

    def __len__(self) -> int:
        return len(self.lines)

    def rows(self, start: int, count: int) -> list[Row]:
        columns = [column.slice(start, count).to_pylist() for column in self.columns]
        return [
            Row(index, int(self.lines[index]), [tidy(cell) for cell in cells if cell is not None])
            for index, cells in enumerate(zip(*columns, strict=True), start)
        ]

    def row(self, index: int) -> Row:
        return self.rows(index, 1)[0]

    def without(self, indices: Sequence[int] | NDArray[np.intp]) -> "Grid":
        keep = np.ones(len(self), dtype=np.bool_)
        keep[indices] = False
        start, count = int(keep.argmax()) if len(self) else 0, int(keep.sum())
        if keep[start : start + count].all():  # a slice copies nothing
            return Grid([column.slice(start, count) for column in self.columns], self.lines[keep])
        mask = pa.array(keep)
        return Grid([column.filter(mask) for column in self.columns], self.lines[keep])


def build_grid(records: Iterable[Record], context: Context) -> Grid:
    """Gather rows of any length into columns, a chunk at a time."""
    chunks: list[list[pa.Array]] = []
    lines: list[int] = []
    records = iter(records)
    while batch := list(islice(records, _ROWS_A_CHUNK)):
        width = max(len(chunks), *(len(cells) for _, cells in batch))
        context.limits.check_size(len(lines) + len(batch), width)
        chunks.extend([pa.nulls(len(lines), pa.string())] for _ in range(width - len(chunks)))
        for column, cells in zip_longest(chunks, zip_longest(*(cells for _, cells in batch))):
            column.append(pa.array(cells or [None] * len(batch), pa.string()))
        lines.extend(line for line, _ in batch)
    return Grid([pa.chunked_array(column, pa.string()) for column in chunks], np.array(lines, dtype=np.int64))


def cell_text(value: object, context: Context) -> str:
    """A typed cell of a workbook or a JSON record, spelled so that it can be read in only one way."""
    if isinstance(value, float):
        whole, point, fraction = str(plain_number(value)).partition(".")
        unlike_thousands = "0" if len(fraction) == 3 else ""
        return whole + (point and (context.options.decimal or ".")) + fraction + unlike_thousands
    if isinstance(value, date | time):
        return value.isoformat()
    return "" if value is None else str(value)
