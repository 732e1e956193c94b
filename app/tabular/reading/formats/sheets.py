"""The rows of a loaded sheet, with merged cells filled in and stray cells left out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple

from python_calamine import CalamineSheet, MergedCellsNotLoaded, MergedCellsNotSupported

from app.tabular.reading.grid import Record
from app.tabular.reading.options import Context

_MIN_STRAY_GAP = 100
_MAX_STRAY_CELLS = 10
_UNMOVED = range(2**32)


class Sheet(NamedTuple):
    """A loaded sheet, with the position in the file of each of its rows and columns."""

    cells: CalamineSheet
    rows: Sequence[int] = _UNMOVED
    """The position in the file of each row of `cells`, from 0. It skips the empty rows taken out."""
    columns: Sequence[int] = _UNMOVED


def sheet_records(sheet: Sheet, context: Context) -> Iterator[Record]:
    """Yield the rows from the first filled one to the last that belongs to the table."""
    context.limits.check_size(1, sheet.cells.width)
    records = _filled_records(sheet)
    previous = None
    for line, cells in records if context.options.keep_all_rows else _without_strays(records, context):
        if previous is not None and line > previous + 1:
            yield from ((empty, ()) for empty in range(previous + 1, line))
        yield line, cells
        previous = line


def _without_strays(records: Iterator[Record], context: Context) -> Iterator[Record]:
    """Leave out a few last cells that are each alone in their row, far below a table of several columns."""
    strays: list[Record] = []
    last_line, is_table = 0, False
    for line, cells in records:
        is_far = is_table and line - last_line > _MIN_STRAY_GAP
        if is_far and _count_filled(cells) == 1 and len(strays) < _MAX_STRAY_CELLS:
            strays.append((line, cells))
            continue
        yield from strays
        yield line, cells
        strays.clear()
        last_line, is_table = line, is_table or _count_filled(cells) > 1
    if strays:
        lines = ", ".join(str(line) for line, _ in strays)
        what = f"cells on lines {lines}" if len(strays) > 1 else f"cell on line {lines}"
        advice = "Set `keep_all_rows` to read such rows as data."
        context.notice("stray_cells", f"Left out the stray {what}, far below the table. {advice}")


def _count_filled(cells: Sequence[object]) -> int:
    return len(cells) - cells.count("")


def _filled_records(sheet: Sheet) -> Iterator[Record]:
    """Yield the rows that hold anything. A cell merged down a column is stored once, but fills each row."""
    if not sheet.cells.height:
        return
    merges = _vertical_merges(sheet)
    running: dict[int, tuple[int, object]] = {}
    empty = [""] * sheet.cells.width
    rows: Iterator[Any] = sheet.cells.iter_rows(preserve_errors=True)
    for row, cells in zip(sheet.rows, rows, strict=False):
        for column, last_row in merges.get(row, ()):
            running[column] = last_row, cells[column]
        for column, (last_row, value) in running.items():
            if row <= last_row:
                cells[column] = value
        if cells == empty:
            continue
        if timedelta in map(type, cells):
            cells = [cell.total_seconds() if isinstance(cell, timedelta) else cell for cell in cells]
        yield row + 1, cells


def _vertical_merges(sheet: Sheet) -> dict[int, list[tuple[int, int]]]:
    """Return, by its first row, each merge's position in that row and its last row."""
    merges, left = defaultdict(list), (sheet.cells.start or (0, 0))[1]
    positions = {column: at for at, column in enumerate(sheet.columns[left : left + sheet.cells.width])}
    with suppress(MergedCellsNotLoaded, MergedCellsNotSupported):
        for (row, column), (last_row, last_column) in sheet.cells.merged_cell_ranges:
            if column == last_column and column in positions:
                merges[row].append((positions[column], last_row))
    return merges
