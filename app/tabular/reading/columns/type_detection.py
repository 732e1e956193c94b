"""Detection of each column's type from all its cells, and from other columns where those are ambiguous."""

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
from app.tabular.reading.columns.categorical_columns import read_text_or_categories
from app.tabular.reading.columns.cells import Cells, Mask, Question, TypedColumn
from app.tabular.reading.columns.decimal_codes import find_decimal_code
from app.tabular.reading.grid import Grid
from app.tabular.reading.options import Context
from app.tabular.table import ColumnType, column_numbers
from app.tabular.values.column_format import ColumnFormat
from app.tabular.values.dates import date_readings, iso_date, parse_month_year
from app.tabular.values.labels import Vocabulary, plain_number, quoted
from app.tabular.values.numbers import OTHER_MARK, DecimalMark, is_number
from app.tabular.values.special_codes import find_special_codes

_MIN_ROWS_FOR_THREADS = 10_000
_COLUMNS_PER_THREAD = 12
_FIND_AMBIGUOUS: dict[Question, Callable[[Cells], Mask]] = {
    "decimal": number_columns.find_ambiguous,
    "day_first": date_columns.find_ambiguous,
}
_QUESTION_TEXTS: dict[Question, str] = {
    "decimal": "whether its mark is the decimal mark or separates thousands",
    "day_first": "whether the day or the month comes first",
}
_NO_STORED_VALUES = (
    "It has no values. If it holds formulas, their results are not in the file: "
    "open it in a spreadsheet and save it again."
)
_ANSWER_TEXTS = {
    ".": "a decimal point",
    ",": "a decimal comma",
    True: "the day first",
    False: "the month first",
}


@dataclass(frozen=True, slots=True)
class _ProfiledColumn:
    """A typed column with its profile and its notices."""

    typed: TypedColumn
    profile: ColumnProfile
    notices: list[Notice]
    ambiguous_cells: Cells | None = None
    """The column's cells, which are kept only if its values depend on an open question."""


def type_columns(
    grid: Grid, context: Context, on_column: Callable[[], None]
) -> tuple[pa.Table, list[ColumnProfile]]:
    """Return the grid as a typed table, with a profile of each column.

    This empties the grid, so that each column's text is freed as soon as it is parsed. A column with
    ambiguous values is parsed again once the other columns have shown the file's conventions.
    """
    requested, unread = _requested_types(grid, context), dict(zip(grid.names, grid.columns, strict=True))
    grid.columns.clear()

    def read(name: str) -> _ProfiledColumn:
        if context.spool.is_needed:
            pa.default_memory_pool().release_unused()
        column = _read_column(Cells(name, unread.pop(name), grid.lines, context.options, requested.get(name)))
        column.typed.values = context.spool.keep(column.typed.values)
        return column

    with ThreadPoolExecutor(_count_threads(grid, context)) as pool:
        columns = []
        for column in pool.map(read, grid.names):
            columns.append(column)
            on_column()
        read_as, options = context.read_as, context.options
        read_as.decimal = _file_answer(columns, "decimal", options.decimal)
        read_as.day_first = _file_answer(columns, "day_first", options.day_first)
        resolving = {
            position: pool.submit(_resolve_ambiguity, column.ambiguous_cells, question, context)
            for position, column in enumerate(columns)
            if column.ambiguous_cells and (question := column.typed.open_question)
        }
        for position, resolved in resolving.items():
            columns[position] = resolved.result()
            on_column()
    for column in columns:
        context.notices.extend(column.notices)
        is_empty = not column.profile.distinct and not column.profile.missing_markers
        if is_empty and context.read_as.format == "workbook":
            context.notice("empty_column", _NO_STORED_VALUES, column.profile.name)
        column.profile.spelling = _column_format(column, context)
    table = pa.table([column.typed.values for column in columns], names=grid.names)
    return table, [column.profile for column in columns]


def _count_threads(grid: Grid, context: Context) -> int:
    """Return how many columns to type at once. Each takes several times its own size in memory."""
    if len(grid) < _MIN_ROWS_FOR_THREADS:
        return 1  # threads would only contend for the interpreter
    n_cores: int = pa.cpu_count()
    return (
        min(n_cores, max(2, len(grid.names) // _COLUMNS_PER_THREAD)) if context.spool.is_needed else n_cores
    )


def _requested_types(grid: Grid, context: Context) -> dict[str, ColumnType]:
    requested: dict[str, ColumnType] = {grid.names[position]: "categorical" for position in grid.categorical}
    for name, column_type in context.options.types.items():
        requested[resolve_column(name, grid.names, "types")] = column_type
    return requested


def _read_column(cells: Cells) -> _ProfiledColumn:
    read = _profiled(cells, _read_values(cells))
    if read.typed.column_format.get("decimal") == "." and (code := find_decimal_code(cells, read.profile)):
        cells = replace(cells, requested_type="categorical", notices=[])
        cells.notice(
            "codes", f"Kept digit for digit, as codes like {quoted(code)}. For numbers, set `types`."
        )
        return _profiled(cells, read_text_or_categories(cells))
    return replace(read, ambiguous_cells=replace(cells, notices=[])) if read.typed.open_question else read


def _profiled(cells: Cells, typed: TypedColumn) -> _ProfiledColumn:
    profile = profile_column(cells.name, typed.values, typed.n_distinct)
    profile.missing_markers, profile.open_question = typed.missing_markers, typed.open_question
    if profile.type in ("numeric", "date") and not profile.identifier:
        _note_special_codes(cells, typed, profile.type == "date")
    return _ProfiledColumn(typed, profile, cells.notices)


def _note_special_codes(cells: Cells, typed: TypedColumn, are_dates: bool) -> None:
    """Record the column's special codes in its format, and name them in a notice."""
    numbers = column_numbers(typed.values)
    shown = {
        code: iso_date(code) if are_dates else plain_number(code)
        for code in find_special_codes(numbers, are_dates)
    }
    kept = Vocabulary(cells.options.keep_values)
    if codes := {code: value for code, value in shown.items() if kept.find(value) is None}:
        typed.column_format["special_codes"] = tuple(codes.values())
        cells.notice(
            "special_codes",
            f"Took {', '.join(map(str, codes.values()))}, in {np.isin(numbers, list(codes)).sum():,} of the "
            "rows, for a code and not a real value, since it lies apart from the rest. `missing_values` "
            "reads it as missing, and `keep_values` as a real value.",
        )


def _read_values(cells: Cells, decimal: DecimalMark = ".", day_first: bool = True) -> TypedColumn:
    """Parse the cells as the first type that fits: numbers, dates, or else categories or text."""
    if cells.requested_type in (None, "numeric") and (typed := _read_if_numbers(cells, decimal)):
        if cells.requested_type or not date_columns.are_compact_dates(cells, typed.values):
            if not cells.requested_type:
                date_columns.notice_serials(cells, typed.values)
            return typed
        cells.notices.clear()
        cells.notice(
            "compact_dates", 'Read as dates like 20240131. For numbers, make it "numeric" in `types`.'
        )
    if cells.requested_type == "date" or (cells.requested_type is None and _looks_like(cells, _is_date)):
        return date_columns.read_dates(cells, day_first) or read_text_or_categories(cells)
    return read_text_or_categories(cells)


def _read_if_numbers(cells: Cells, decimal: DecimalMark) -> TypedColumn | None:
    if pa.types.is_floating(cells.raw.type):
        return number_columns.read_floats(cells)
    if typed := number_columns.read_bare_numbers(cells):
        return typed
    if cells.requested_type or _looks_like(cells, is_number):
        return number_columns.read_numbers(cells, decimal)
    return None


def _looks_like(cells: Cells, test: Callable[[str], bool]) -> bool:
    """Return whether a quarter of a sample passes `test`, so that the column is worth parsing in full."""
    sample = cells.sample()
    passes = {text: test(text) for text in set(sample)}
    return 4 * sum(passes[text] for text in sample) >= len(sample) > 0


def _is_date(text: str) -> bool:
    return any(date_readings(text)) or parse_month_year(text) is not None


def _file_answer(columns: Iterable[_ProfiledColumn], question: Question, option: Any) -> Any:
    """Return the option if it is set, or else the answer of the columns that show one, if they agree."""
    answers = {
        column.typed.column_format[question] for column in columns if question in column.typed.column_format
    }
    return answers.pop() if option is None and len(answers) == 1 else option


def _resolve_ambiguity(cells: Cells, question: Question, context: Context) -> _ProfiledColumn:
    """Parse values like 1,234 or 01/02/2024 as the rest of the file suggests, or keep them as text."""
    ambiguous = _FIND_AMBIGUOUS[question](cells)
    text = cells.first(ambiguous)[1]
    answer = elsewhere = getattr(context.read_as, question)
    if answer is None and question == "decimal":
        answer = _conventional_decimal(cells, text, context)
    if answer is None:
        return _keep_as_text(cells, question, ambiguous)
    typed = _read_values(cells, **{question: answer})
    typed.column_format[question] = answer
    typed.open_question = question if elsewhere is None else None
    if answer != "." or "," in text:  # 1.234 with a decimal point surprises nobody
        reason = "as is usual in this kind of file" if elsewhere is None else "like the file's other columns"
        message = f"Read {cells.example(ambiguous)} with {_ANSWER_TEXTS[answer]}, {reason}."
        cells.notice(question, f"{message} Set `{question}` to change that.")
    return _profiled(cells, typed)


def _conventional_decimal(cells: Cells, example: str, context: Context) -> DecimalMark | None:
    """Return the decimal mark that is usual for a number like `example` in such a file, or None."""
    mark: DecimalMark = "," if "," in example else "."
    separator = context.read_as.separator
    if separator in (",", None):
        return "."
    if number_columns.seem_whole_amounts(cells):
        return OTHER_MARK[mark]
    return mark if (mark == ",") == (separator == ";") else None  # semicolons come with decimal commas


def _keep_as_text(cells: Cells, question: Question, ambiguous: Mask) -> _ProfiledColumn:
    """Keep ambiguous cells as text, which a model can still parse as it parsed its own training file."""
    doubt = f"Nothing in the file shows {_QUESTION_TEXTS[question]}"
    if cells.requested_type:
        raise cells.refusal(ambiguous, "is ambiguous", f"{doubt}. Set `{question}`.")
    cells.notice(
        "ambiguous_values",
        f"{cells.example(ambiguous)} is ambiguous. {doubt}, so the column was kept as text. "
        f"To train on it, upload the file again with `{question}`.",
    )
    typed = read_text_or_categories(replace(cells, requested_type="text"))
    typed.open_question = question
    return _profiled(cells, typed)


def _column_format(column: _ProfiledColumn, context: Context) -> ColumnFormat:
    """Return the column's format: what its own cells showed, and otherwise the file's conventions."""
    fields: dict[str, object] = {"missing_values": context.options.missing_values, "special_codes": ()}
    if column.profile.type == "numeric":
        fields["decimal"] = context.read_as.decimal or "."
    if column.profile.type == "date":
        fields |= {
            "day_first": context.read_as.day_first,
            "last_year": date_columns.last_year(column.profile.name, context.options),
        }
    return ColumnFormat.model_validate(fields | column.typed.column_format)
