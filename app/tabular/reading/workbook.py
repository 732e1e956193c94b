"""Reading one sheet of a spreadsheet workbook into a grid."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotLoaded,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from app.errors import InvalidInput, TooLarge, suggest
from app.tabular.labels import quoted
from app.tabular.names import name_key
from app.tabular.reading.content import open_bytes
from app.tabular.reading.grid import Grid, Record, build_grid
from app.tabular.reading.options import Context

_MOST_COVER_ROWS = 10


def read_workbook(content: memoryview, context: Context) -> Grid:
    try:
        with CalamineWorkbook.from_filelike(open_bytes(content)) as workbook:
            sheet = _choose_sheet(workbook, context)
            context.read_as.sheet = sheet.name
            context.limits.check_size(sheet.height, sheet.width)
            return build_grid(_records(sheet), context)
    except PasswordError:
        raise InvalidInput("The workbook is locked with a password. Save a copy without one.") from None
    except BaseException as error:
        # On some damage the Rust library panics, with a class that can't be imported and is no Exception.
        if not isinstance(error, CalamineError) and type(error).__name__ != "PanicException":
            raise
        if "Cell limit exceeded" in str(error):
            raise TooLarge(
                "The sheet spans too many cells. Clear any stray ones far from the table."
            ) from None
        raise InvalidInput("The file is damaged, or is no workbook. Save it again as xlsx or CSV.") from None


def _choose_sheet(workbook: CalamineWorkbook, context: Context) -> CalamineSheet:
    worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if context.options.sheet is not None:
        name = _named_sheet(context.options.sheet, [sheet.name for sheet in worksheets])
        return _load(workbook, name)
    names = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    if not names:
        raise InvalidInput("The workbook has no visible sheet. Name one with `sheet`.")
    chosen = _load(workbook, names[0])
    for name in names[1:]:
        if not all(_table_signs(chosen)):
            chosen = max(chosen, _load(workbook, name), key=_table_signs)
    if others := [quoted(name) for name in names if name != chosen.name]:
        message = f"Read the sheet {quoted(chosen.name)}. Set `sheet` for another: {', '.join(others[:20])}."
        context.notice("sheet", message)
    return chosen


def _table_signs(sheet: CalamineSheet) -> tuple[bool, ...]:
    return sheet.width > 1, sheet.height > 1, sheet.height > _MOST_COVER_ROWS


def _load(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _named_sheet(wanted: str | int, names: list[str]) -> str:
    for name in names:
        if name_key(name) == name_key(str(wanted)):
            return name
    if isinstance(wanted, int) and wanted <= len(names):
        return names[wanted - 1]
    raise InvalidInput.at(
        "sheet", f"The workbook has no sheet {quoted(wanted)}. {suggest(str(wanted), names)}"
    )


def _records(sheet: CalamineSheet) -> Iterator[Record]:
    """A cell merged down a column is stored in its first row alone, but belongs to them all."""
    if not sheet.height:
        return
    merges = _vertical_merges(sheet)
    running: dict[int, tuple[int, object]] = {}
    rows: Iterator[Any] = sheet.iter_rows(preserve_errors=True)
    for row, cells in enumerate(rows):
        for column, last_row in merges.get(row, ()):
            running[column] = last_row, cells[column]
        for column, (last_row, value) in running.items():
            if row <= last_row:
                cells[column] = value
        yield row + 1, cells


def _vertical_merges(sheet: CalamineSheet) -> dict[int, list[tuple[int, int]]]:
    """By its first row, each merge's position in that row and its last row."""
    merges, left = defaultdict(list), (sheet.start or (0, 0))[1]
    with suppress(MergedCellsNotLoaded, MergedCellsNotSupported):
        for (row, column), (last_row, last_column) in sheet.merged_cell_ranges:
            if column == last_column and 0 <= column - left < sheet.width:
                merges[row].append((column - left, last_row))
    return merges
