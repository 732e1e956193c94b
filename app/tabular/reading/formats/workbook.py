"""The reader of spreadsheet workbooks, which chooses one sheet and reads it into a grid."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from tempfile import TemporaryFile
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from app.errors import InvalidInput, TooLarge, suggest
from app.tabular.names import name_key
from app.tabular.reading.content import open_bytes
from app.tabular.reading.formats.sheets import Sheet, sheet_records
from app.tabular.reading.formats.xlsx import XlsxArchive
from app.tabular.reading.grid import Grid, build_grid
from app.tabular.reading.options import Context
from app.tabular.reading.signatures import not_a_table
from app.tabular.values.labels import quoted

_DAMAGE_ERRORS = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ParseError)
_MAX_COVER_ROWS = 10
_MAX_SUMMARY_ROWS = 50
_MAX_DESCRIPTION_ROWS, _MAX_DESCRIPTION_COLUMNS = 2000, 15
_HEADER_ROWS = 20
_DESCRIPTION_NAME = re.compile(
    r"dictionar|code ?book|descri|definition|glossar|legend|meta ?data|read ?me|instruction"
    r"|^(about|contents|cover|fields|info|notes|overview|summary|variables)$",
    re.IGNORECASE,
)
# The streams by which older office files, which start as xls does, name their kind.
_DOCUMENT_STREAMS = {"WordDocument": "a Word document", "PowerPoint Document": "a PowerPoint presentation"}


def read_workbook(content: memoryview, context: Context) -> Grid:
    """Read one sheet into a grid, or raise a 422 for a locked or damaged workbook."""
    try:
        with CalamineWorkbook.from_filelike(open_bytes(content)) as workbook:
            archive = XlsxArchive(content, context.limits) if bytes(content[:2]) == b"PK" else None
            sheet = _choose_sheet(workbook, partial(_load, workbook, archive), context)
            context.read_as.sheet = sheet.cells.name
            return build_grid(sheet_records(sheet, context), context)
    except PasswordError:
        raise InvalidInput("The workbook is locked with a password. Save a copy without one.") from None
    except BaseException as error:
        # On some damage the Rust library panics, with a class that can't be imported and is no Exception.
        if not isinstance(error, _DAMAGE_ERRORS) and type(error).__name__ != "PanicException":
            raise
        if "Cell limit exceeded" in str(error):
            raise TooLarge("A sheet spans too many cells. Clear any stray ones far from its table.") from None
        for stream, what in _DOCUMENT_STREAMS.items():
            if re.search(stream.encode("utf-16-le"), content):
                raise not_a_table(what) from None
        raise InvalidInput("The file is damaged, or is no workbook. Save it again as xlsx or CSV.") from None


def _choose_sheet(workbook: CalamineWorkbook, load: Callable[[str], Sheet], context: Context) -> Sheet:
    """Load the sheet that the options name, or else the first visible one that holds the data."""
    worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if not worksheets:
        raise InvalidInput("The workbook has no sheet with cells. Export the table again.")
    if context.options.sheet is not None:
        name = _named_sheet(context.options.sheet, [sheet.name for sheet in worksheets])
        return load(name)
    names = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    if not names:
        hidden = ", ".join(quoted(sheet.name) for sheet in worksheets[:20])
        raise InvalidInput(f"The workbook has no visible sheet. Name a hidden one with `sheet`: {hidden}.")
    chosen = load(names[0])
    for name in names[1:]:
        if _could_be_front_matter(chosen.cells) and _is_better((sheet := load(name)).cells, chosen.cells):
            chosen = sheet
    if others := [quoted(name) for name in names if name != chosen.cells.name]:
        message = (
            f"Read the sheet {quoted(chosen.cells.name)}. Set `sheet` for another: {', '.join(others[:20])}."
        )
        context.notice("sheet", message)
    return chosen


def _could_be_front_matter(sheet: CalamineSheet) -> bool:
    """Return whether later sheets are worth loading: this one may be a cover, a summary or a dictionary."""
    is_narrow = sheet.width <= _MAX_DESCRIPTION_COLUMNS or bool(_DESCRIPTION_NAME.search(sheet.name))
    is_short = sheet.height <= (_MAX_DESCRIPTION_ROWS if is_narrow else _MAX_SUMMARY_ROWS)
    return is_short or not all(_table_signs(sheet))


def _is_better(later: CalamineSheet, earlier: CalamineSheet) -> bool:
    """Return whether the later sheet, and not the earlier, holds the data."""
    if min(later.width, later.height) > 1 and min(earlier.width, earlier.height) > 1:
        for is_description in _lists_columns_of, _is_titled_description:
            if is_description(earlier, later) != is_description(later, earlier):
                return is_description(earlier, later)
    if _table_signs(later) != _table_signs(earlier):
        return _table_signs(later) > _table_signs(earlier)
    if earlier.height <= _MAX_SUMMARY_ROWS and later.height >= 10 * earlier.height:
        return True
    return later.height > earlier.height and _is_all_words(earlier) and not _is_all_words(later)


def _lists_columns_of(sheet: CalamineSheet, other: CalamineSheet) -> bool:
    """Return whether most of the other sheet's column names run down a column of this one."""
    columns = [_words(cells) for cells in zip(*sheet.to_python(nrows=_MAX_DESCRIPTION_ROWS), strict=True)]
    headers = [_words(cells) for cells in other.to_python(nrows=_HEADER_ROWS)]
    names = max(headers, key=len)
    return any(len(names & column) > max(1, len(names) / 2) for column in columns)


def _is_titled_description(sheet: CalamineSheet, other: CalamineSheet) -> bool:
    """Return whether the sheet is the smaller one, and has a name such as "Read me"."""
    is_smaller = sheet.height * sheet.width < other.height * other.width
    return is_smaller and bool(_DESCRIPTION_NAME.search(sheet.name.strip()))


def _is_all_words(sheet: CalamineSheet) -> bool:
    """Return whether the sheet has no numbers, and a column of sentences that hardly repeat."""
    rows = sheet.to_python(nrows=_MAX_DESCRIPTION_ROWS)
    if any(not isinstance(cell, str) for row in rows for cell in row):
        return False
    sentences = ({text for text in _words(cells) if text.count(" ") > 1} for cells in zip(*rows, strict=True))
    return any(2 * len(column) > len(rows) for column in sentences)


def _words(cells: Iterable[object]) -> set[str]:
    return {name_key(cell) for cell in cells if isinstance(cell, str) and cell.strip()}


def _table_signs(sheet: CalamineSheet) -> tuple[bool, ...]:
    """Return the signs that a sheet holds a table, the most important first, for comparing two sheets."""
    return sheet.width > 1, sheet.height > 1, sheet.height > _MAX_COVER_ROWS


def _load(workbook: CalamineWorkbook, archive: XlsxArchive | None, name: str) -> Sheet:
    """Load a sheet. An xlsx sheet is first checked against the limits, and compacted if it is sparse."""
    if archive:
        archive.check_shared_strings(name)
        if compacted := archive.compact(name):
            with TemporaryFile() as file:
                archive.write_with(name, compacted.xml, file)
                file.seek(0)
                with CalamineWorkbook.from_filelike(file) as copy:
                    return Sheet(_load_cells(copy, name), compacted.rows, compacted.columns)
    return Sheet(_load_cells(workbook, name))


def _load_cells(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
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
