"""Deciding each column's type from all of its cells, and from other columns where those are silent."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from app.errors import Notice
from app.tabular.names import resolve_column
from app.tabular.profile import ColumnProfile, profile_column
from app.tabular.reading.columns import date_columns, number_columns
from app.tabular.reading.columns.cells import Cells, Mask, Question, Typed
from app.tabular.reading.columns.decimal_codes import find_decimal_code
from app.tabular.reading.columns.word_columns import read_words
from app.tabular.reading.grid import Grid
from app.tabular.reading.options import Context
from app.tabular.table import ColumnType, column_numbers
from app.tabular.values.column_format import ColumnFormat
from app.tabular.values.dates import date_readings, iso_date, parse_month_year
from app.tabular.values.labels import Vocabulary, plain_number, quoted
from app.tabular.values.numbers import OTHER_MARK, DecimalMark, is_number
from app.tabular.values.special_codes import find_special_codes

_ROWS_FOR_THREADS = 10_000
_FIND_AMBIGUOUS: dict[Question, Callable[[Cells], Mask]] = {
    "decimal": number_columns.find_ambiguous,
    "day_first": date_columns.find_ambiguous,
}
_DOUBTS: dict[Question, str] = {
    "decimal": "whether its mark is the decimal mark or separates thousands",
    "day_first": "whether the day or the month comes first",
}
_NO_STORED_VALUES = (
    "It has no values. If it holds formulas, their results are not in the file: "
    "open it in a spreadsheet and save it again."
)
_ANSWERS = {".": "a decimal point", ",": "a decimal comma", True: "the day first", False: "the month first"}


@dataclass(frozen=True, slots=True)
class _Read:
    typed: Typed
    profile: ColumnProfile
    notices: list[Notice]
    unsettled: Cells | None = None
    """Kept only while they depend on an open question."""


def type_columns(
    grid: Grid, context: Context, on_column: Callable[[], None]
) -> tuple[pa.Table, list[ColumnProfile]]:
    """This empties the grid, so that each column's text is freed as soon as it is read."""
    wanted, unread = _wanted_types(grid, context), dict(zip(grid.names, grid.columns, strict=True))
    grid.columns.clear()

    def read(name: str) -> _Read:
        return _read(Cells(name, unread.pop(name), grid.lines, context.options, wanted.get(name)))

    # On short columns, threads would only contend for the interpreter.
    with ThreadPoolExecutor(pa.cpu_count() if len(grid) >= _ROWS_FOR_THREADS else 1) as pool:
        columns = []
        for column in pool.map(read, grid.names):
            columns.append(column)
            on_column()
        read_as, options = context.read_as, context.options
        read_as.decimal = _agreed(columns, "decimal", options.decimal)
        read_as.day_first = _agreed(columns, "day_first", options.day_first)
        settling = {
            position: pool.submit(_settle, column.unsettled, question, context)
            for position, column in enumerate(columns)
            if column.unsettled and (question := column.typed.open_question)
        }
        for position, settled in settling.items():
            columns[position] = settled.result()
            on_column()
    for column in columns:
        context.notices.extend(column.notices)
        is_blank = not column.profile.distinct and not column.profile.missing_markers
        if is_blank and context.read_as.format == "workbook":
            context.notice("empty_column", _NO_STORED_VALUES, column.profile.name)
        column.profile.spelling = _spelling(column, context)
    table = pa.table([column.typed.values for column in columns], names=grid.names)
    return table, [column.profile for column in columns]


def _wanted_types(grid: Grid, context: Context) -> dict[str, ColumnType]:
    wanted: dict[str, ColumnType] = {grid.names[position]: "categorical" for position in grid.categorical}
    for name, column_type in context.options.types.items():
        wanted[resolve_column(name, grid.names, "types")] = column_type
    return wanted


def _read(cells: Cells) -> _Read:
    read = _profiled(cells, _read_values(cells))
    if read.typed.spelling.get("decimal") == "." and (code := find_decimal_code(cells, read.profile)):
        cells = replace(cells, wanted="categorical", notices=[])
        cells.notice(
            "codes", f"Kept digit for digit, as codes like {quoted(code)}. For numbers, set `types`."
        )
        return _profiled(cells, read_words(cells))
    return replace(read, unsettled=replace(cells, notices=[])) if read.typed.open_question else read


def _profiled(cells: Cells, typed: Typed) -> _Read:
    profile = profile_column(cells.name, typed.values)
    profile.missing_markers, profile.open_question = typed.missing_markers, typed.open_question
    if profile.type in ("numeric", "date") and not profile.identifier:
        _note_special_codes(cells, typed, profile.type == "date")
    return _Read(typed, profile, cells.notices)


def _note_special_codes(cells: Cells, typed: Typed, are_dates: bool) -> None:
    """Record the column's special codes in its spelling, and name them in a notice."""
    numbers = column_numbers(typed.values)
    shown = {
        code: iso_date(code) if are_dates else plain_number(code)
        for code in find_special_codes(numbers, are_dates)
    }
    kept = Vocabulary(cells.options.keep_values)
    if codes := {code: value for code, value in shown.items() if kept.find(value) is None}:
        typed.spelling["special_codes"] = tuple(codes.values())
        cells.notice(
            "special_codes",
            f"Took {', '.join(map(str, codes.values()))}, in {np.isin(numbers, list(codes)).sum():,} of the "
            "rows, for a code and not a real value, since it lies apart from the rest. `missing_values` "
            "reads it as missing, and `keep_values` as a real value.",
        )


def _read_values(cells: Cells, decimal: DecimalMark = ".", day_first: bool = True) -> Typed:
    if cells.wanted in (None, "numeric") and (typed := _read_if_numbers(cells, decimal)):
        if cells.wanted or not date_columns.are_compact_dates(cells, typed.values):
            if not cells.wanted:
                date_columns.notice_serials(cells, typed.values)
            return typed
        cells.notices.clear()
        cells.notice(
            "compact_dates", 'Read as dates like 20240131. For numbers, make it "numeric" in `types`.'
        )
    if cells.wanted == "date" or (cells.wanted is None and _looks_like(cells, _is_date)):
        return date_columns.read_dates(cells, day_first) or read_words(cells)
    return read_words(cells)


def _read_if_numbers(cells: Cells, decimal: DecimalMark) -> Typed | None:
    if pa.types.is_floating(cells.raw.type):
        return number_columns.read_floats(cells)
    if typed := number_columns.read_plain_numbers(cells):
        return typed
    if cells.wanted or _looks_like(cells, is_number):
        return number_columns.read_numbers(cells, decimal)
    return None


def _looks_like(cells: Cells, test: Callable[[str], bool]) -> bool:
    """Whether the column is worth reading in full as that type."""
    sample = cells.sample()
    passes = {text: test(text) for text in set(sample)}
    return 4 * sum(passes[text] for text in sample) >= len(sample) > 0


def _is_date(text: str) -> bool:
    return any(date_readings(text)) or parse_month_year(text) is not None


def _agreed(columns: Iterable[_Read], question: Question, option: Any) -> Any:
    """The option, or else the answer of the columns that show one, if they all agree."""
    answers = {column.typed.spelling[question] for column in columns if question in column.typed.spelling}
    return answers.pop() if option is None and len(answers) == 1 else option


def _settle(cells: Cells, question: Question, context: Context) -> _Read:
    """Read a column of values like 1,234 or 01/02/2024 as the rest of the file suggests, or not at all."""
    ambiguous = _FIND_AMBIGUOUS[question](cells)
    text = cells.first(ambiguous)[1]
    answer = elsewhere = getattr(context.read_as, question)
    if answer is None and question == "decimal":
        answer = _decimal_by_custom(cells, text, context)
    if answer is None:
        return _leave_open(cells, question, ambiguous)
    typed = _read_values(cells, **{question: answer})
    typed.spelling[question] = answer
    typed.open_question = question if elsewhere is None else None
    if answer != "." or "," in text:  # 1.234 with a decimal point surprises nobody
        reason = "as is usual in this kind of file" if elsewhere is None else "like the file's other columns"
        message = f"Read {cells.example(ambiguous)} with {_ANSWERS[answer]}, {reason}."
        cells.notice(question, f"{message} Set `{question}` to change that.")
    return _profiled(cells, typed)


def _decimal_by_custom(cells: Cells, example: str, context: Context) -> DecimalMark | None:
    """What the mark in a number like `example` usually is, in such a column of such a file."""
    mark: DecimalMark = "," if "," in example else "."
    separator = context.read_as.separator
    if separator in (",", None):
        return "."
    if number_columns.seem_whole_amounts(cells):
        return OTHER_MARK[mark]
    return mark if (mark == ",") == (separator == ";") else None  # semicolons come with decimal commas


def _leave_open(cells: Cells, question: Question, ambiguous: Mask) -> _Read:
    """As text the cells can't be misread, and a model can still read them as its own training file did."""
    doubt = f"Nothing in the file shows {_DOUBTS[question]}"
    if cells.wanted:
        raise cells.refusal(ambiguous, "is ambiguous", f"{doubt}. Set `{question}`.")
    cells.notice(
        "ambiguous_values",
        f"{cells.example(ambiguous)} is ambiguous. {doubt}, so the column was kept as text. "
        f"To train on it, upload the file again with `{question}`.",
    )
    typed = read_words(replace(cells, wanted="text"))
    typed.open_question = question
    return _profiled(cells, typed)


def _spelling(column: _Read, context: Context) -> ColumnFormat:
    """The column's own conventions, and the file's where it has none."""
    fields: dict[str, object] = {"missing_values": context.options.missing_values, "special_codes": ()}
    if column.profile.type == "numeric":
        fields["decimal"] = context.read_as.decimal or "."
    if column.profile.type == "date":
        fields |= {
            "day_first": context.read_as.day_first,
            "last_year": date_columns.last_year(column.profile.name, context.options),
        }
    return ColumnFormat.model_validate(fields | column.typed.spelling)
