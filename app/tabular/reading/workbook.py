"""Reading one sheet of a spreadsheet workbook into a grid."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from app.errors import InvalidInput, TooLarge, suggest
from app.tabular.labels import quoted
from app.tabular.names import name_key
from app.tabular.reading.grid import Grid, Record, build_grid, cell_text
from app.tabular.reading.options import Context


def read_workbook(path: Path, context: Context) -> Grid:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _choose_sheet(workbook, context)
            context.read_as.sheet = sheet.name
            context.limits.check_size(sheet.height, sheet.width)
            return build_grid(_records(sheet, context), context)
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
        return workbook.get_sheet_by_name(name, load_merged_cells=False)
    names = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    if not names:
        raise InvalidInput("The workbook has no visible sheet. Name one with `sheet`.")
    sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    chosen = max(sheets, key=lambda sheet: (sheet.width > 1, sheet.height > 1))
    if others := [quoted(name) for name in names if name != chosen.name]:
        message = f"Read the sheet {quoted(chosen.name)}. Set `sheet` for another: {', '.join(others[:20])}."
        context.notice("sheet", message)
    return chosen


def _named_sheet(wanted: str | int, names: list[str]) -> str:
    for name in names:
        if name_key(name) == name_key(str(wanted)):
            return name
    if isinstance(wanted, int) and wanted <= len(names):
        return names[wanted - 1]
    raise InvalidInput.at(
        "sheet", f"The workbook has no sheet {quoted(wanted)}. {suggest(str(wanted), names)}"
    )


def _records(sheet: CalamineSheet, context: Context) -> Iterator[Record]:
    if sheet.height:
        rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
        for line, row in enumerate(rows, 1):
            yield line, [cell.value if type(cell) is CellError else cell_text(cell, context) for cell in row]
