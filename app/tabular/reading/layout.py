"""The layout of a grid: finding its header, its rows of data and its columns, and dropping the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.errors import InvalidInput
from app.tabular.profile import ID_NAME
from app.tabular.reading.extra_rows import (
    empty_cells,
    empty_rows,
    footer_rows,
    repeated_headers,
    section_notes,
    subtotal_rows,
)
from app.tabular.reading.grid import Grid, Row, without_nulls
from app.tabular.reading.header import Header, could_be_names, find_header, header_names
from app.tabular.reading.options import Context, refusal_at
from app.tabular.reading.sample import Sample
from app.tabular.values.labels import quoted, tidy

_SAMPLE_ROWS = 100
_MAX_GAPS = 10  # more empty lines than this are spacing, not breaks between tables


def extract_table(grid: Grid, context: Context) -> Grid:
    """Return the grid's rows of data under their column names, with short rows padded."""
    empty = empty_rows(grid)
    if len(empty) == len(grid):
        raise InvalidInput("The file is empty. Export the table again.")
    empty_lines = grid.lines[empty]
    grid = grid.without(empty, context.spool)
    sample, header = _locate_header(grid, context)
    _report_header(grid, header, context)
    grid = grid.without(range(header.first_data), context.spool)
    if len(grid) and not context.options.keep_all_rows:
        grid = _drop_extra_rows(grid, header, sample, context)
    require_rows(grid)
    first_line = context.read_as.header_row or grid.lines[0]
    if len(among_data := empty_lines[(empty_lines > first_line) & (empty_lines < grid.lines[-1])]):
        context.notice("empty_rows", f"Left out the empty {_format_lines(among_data)}.")
        _refuse_second_table(grid, among_data, context)
    header = _with_row_names(header, grid, sample)
    width = _check_row_lengths(grid, header, context)
    columns = [
        without_nulls(column, context.spool) if column.null_count else column for column in grid.columns
    ]
    named = zip(header_names(header, width), columns, strict=False)
    kept = [(name, column) for name, column in named if name or not empty_cells(column).all()]
    return Grid([column for _, column in kept], grid.lines, [name for name, _ in kept])


def require_rows(grid: Grid) -> None:
    """Raise a 422 if the grid has no rows or no columns."""
    if not len(grid) or not grid.columns:
        raise InvalidInput("The file has no data rows. Export the table again, with its rows.")


def make_names_unique(grid: Grid, context: Context) -> Grid:
    """Tidy the column names, and give a new one to each column whose name is empty or repeated."""
    given = [" ".join(tidy(name).split()) for name in grid.names]
    taken, uses, names = set(given), Counter[str](), []
    for position, name in enumerate(given, 1):
        if not name or name in uses:
            is_index = position == 1 and any(given)
            stem = name or ("row_index" if is_index else f"column_{position}")
            new_name = stem
            while new_name in taken:
                uses[stem] += 1
                new_name = f"{stem}_{uses[stem] + 1}"
            if any(given):
                problem = f"repeats the name {quoted(name)}" if name else "has no name"
                context.notice(
                    "column_named", f"Column {position} {problem}, so it is {quoted(new_name)}.", new_name
                )
            name = new_name
        taken.add(name)
        uses.setdefault(name, 0)
        names.append(name)
    return replace(grid, names=names)


def _locate_header(grid: Grid, context: Context) -> tuple[Sample, Header]:
    line = context.options.header_row
    start = int(np.searchsorted(grid.lines, line or 0))
    if line and (start == len(grid) or grid.lines[start] != line):
        message = f"Line {line} is empty or not in the file. `header_row` counts lines from 1."
        raise InvalidInput.at("header_row", message)
    sample = Sample(grid.rows(start, _SAMPLE_ROWS))
    if line is None:
        return sample, find_header(sample)
    return sample, Header(sample.rows[0], None, start + 1) if line else Header(None, None, 0)


def _report_header(grid: Grid, header: Header, context: Context) -> None:
    context.read_as.header_row = header.names.line if header.names else 0
    if context.options.header_row is not None:
        return
    if header.names is None:
        context.notice(
            "no_header",
            f"Line {grid.lines[header.first_data]} looks like data, not a header, so the columns are named "
            "column_1, column_2 and so on. If it holds the names, set `header_row` to its number.",
        )
    if above := header.names.index if header.names else header.first_data:
        context.notice(
            "lines_above_table",
            f"Left out {_format_lines(grid.lines[:above])}, above the table. `header_row` moves its start.",
        )


def _drop_extra_rows(grid: Grid, header: Header, sample: Sample, context: Context) -> Grid:
    def drop(indices: Sequence[int] | NDArray[np.intp], code: str, what: str) -> Grid:
        if len(indices):
            lines = _format_lines(grid.lines[indices])
            context.notice(
                code, f"Left out {lines} as {what}. Set `keep_all_rows` to read such rows as data."
            )
        return grid.without(indices, context.spool)

    if header.names:
        if len(grid) > 1 and sample.is_units(grid.row(0)):
            grid = drop([0], "units_row", "a row of units")
        grid = drop(repeated_headers(grid, header.names, sample), "repeated_header", "a repeat of the header")
    grid = drop([row.index for row in subtotal_rows(grid, sample)], "totals_row", "totals")
    footer = [row.index for row in footer_rows(grid, sample)]
    grid = drop(footer, "totals_row", "totals or notes below the table")
    return drop(section_notes(grid, sample), "notes_row", "notes among the rows")


def _refuse_second_table(grid: Grid, empty_lines: NDArray[np.int64], context: Context) -> None:
    """Raise a 422 if a second header follows an empty line, as its rows would get the wrong names."""
    if context.options.keep_all_rows or len(empty_lines) > _MAX_GAPS:
        return
    first_table = Sample(
        grid.rows(0, min(_SAMPLE_ROWS, max(1, int(np.searchsorted(grid.lines, empty_lines[0])))))
    )
    for index in np.searchsorted(grid.lines, empty_lines).tolist():
        if index and could_be_names(row := grid.row(index), first_table):
            raise refusal_at(
                row.line,
                f"A second table seems to start on line {row.line}, with {quoted(row.filled[0])}. "
                "Upload each table on its own, or set `keep_all_rows` if the line is data.",
            )


def _with_row_names(header: Header, grid: Grid, sample: Sample) -> Header:
    """Add an empty name for R's row numbers, above which R writes no cell at all."""
    names = header.names
    if names is None or len(names.cells) != sample.width - 1 or ID_NAME.search(names.cells[0]):
        return header
    rows = grid.rows(0, 10)
    if all(row.cells[0] == str(number) and row.cell(sample.width - 1) for number, row in enumerate(rows, 1)):
        return replace(header, names=Row(names.index, names.line, ["", *names.cells]))
    return header


def _check_row_lengths(grid: Grid, header: Header, context: Context) -> int:
    """Return the table's width. Raise a 422 for a row of another length whose cells may have shifted."""
    lengths = np.full(len(grid), len(grid.columns))
    for column in grid.columns:
        if column.null_count:
            lengths -= np.asarray(pc.is_null(column))
    usual_length = int(np.bincount(lengths).argmax())
    width = len(header.names.cells) if header.names else usual_length
    min_length = (
        max(at + 1 for at, name in enumerate(header.names.cells) if name) if header.names else usual_length
    )
    short, long = lengths < min_length, lengths > max(width, usual_length)
    wrong = np.zeros(len(grid), dtype=np.bool_)
    for position in range(min_length, len(grid.columns)):
        wrong |= ~empty_cells(grid.columns[position]) & (long | (position >= width))
    # A row with extra cells is reported first, since `ragged_rows` would not get the file past it.
    if not wrong.any() and not context.options.ragged_rows and (short.any() or long.any()):
        if empty_cells(grid.columns[min_length - 1])[~short].any():
            wrong |= short | long
        elif short.sum() == 1 or (2 * lengths[short] <= min_length + 1).any():
            wrong |= short
    if wrong.any():
        raise _wrong_length(grid.row(int(wrong.argmax())), width, context)
    if short.any():
        context.notice(
            "short_rows", f"The absent last cells of {_format_lines(grid.lines[short])} are missing."
        )
    return width


def _wrong_length(row: Row, width: int, context: Context) -> InvalidInput:
    if extra := [cell for cell in row.cells[width:] if cell]:
        remedy = f"The first extra cell is {quoted(extra[0])}. Quote any cell that holds the separator"
    else:
        remedy = "If only empty cells at its end differ, set `ragged_rows`. Otherwise mend the line"
    return refusal_at(
        row.line,
        f"The table has {width} columns, but line {row.line} has {len(row.cells)}. {remedy}. It was read "
        f"with `separator` {context.read_as.separator!r} and `header_row` {context.read_as.header_row}.",
    )


def _format_lines(lines: NDArray[np.int64]) -> str:
    if len(lines) == 1:
        return f"line {lines[0]}"
    more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
    return f"lines {', '.join(map(str, lines[:5]))}{more}"
