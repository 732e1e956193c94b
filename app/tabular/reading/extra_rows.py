"""Detection of the rows of a grid that are not data: empty rows, repeated headers, totals and notes."""

import math
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tabular.reading.grid import Grid, Row
from app.tabular.reading.sample import TOTAL, Sample, is_quantity
from app.tabular.strings import could_be_among, string_buffers
from app.tabular.values.labels import tidy
from app.tabular.values.numbers import OTHER_MARK, DecimalMark, parse_number

_SPACES = " \t\r\n\x00\x1a\u00a0\u200b\u3000\ufeff"
# This matches "Total" and "Grand total:", but not a firm's name such as Total Energies.
_BARE_TOTAL = re.compile(r"(?:(?:grand|sub)[- ])?\w+:?", re.IGNORECASE)
_SENTENCE = r"\pL{2,} \pL+ \pL{2,}"
_MAX_FOOTER_ROWS = 12
_MIN_ROWS_FOR_ONE_SUM = 10  # among fewer rows, one number may be the sum of the others by chance
_MAX_ROWS_ALWAYS_SUMMED = 5_000
_MAX_SUBTOTALS = 5_000


def empty_cells(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Return a mask of the cells that are null or hold only spaces."""
    return np.asarray(pc.equal(pc.utf8_trim(column, _SPACES), "").fill_null(True))


def empty_rows(grid: Grid) -> NDArray[np.intp]:
    """Return the indices of the rows whose cells are all empty."""
    return _rows_where(grid, lambda _, column: empty_cells(column), first_cell="")


def repeated_headers(grid: Grid, header: Row, sample: Sample) -> NDArray[np.intp]:
    """Return the indices of rows that repeat the header, as in joined files and paged reports."""
    are_also_values = not sample.quantity_columns and sample.count_recurring(header) == len(header.filled)
    if len(header.filled) < 2 or are_also_values or any(map(is_quantity, header.filled)):
        return np.array([], dtype=np.intp)
    return _rows_where(
        grid,
        lambda at, column: np.asarray(pc.equal(pc.utf8_trim(column, _SPACES).fill_null(""), header.cell(at))),
        first_cell=header.cell(0),
    )


def section_notes(grid: Grid, sample: Sample) -> NDArray[np.intp]:
    """Return the indices of rows that hold only a sentence, in a first column that has no other text."""
    if len(sample.used_columns) < 3 or (0 in sample.used_columns and 0 not in sample.quantity_columns):
        return np.array([], dtype=np.intp)
    return _rows_where(grid, lambda at, column: empty_cells(column) if at else _matches(column, _SENTENCE))


def _rows_where(
    grid: Grid, test: Callable[[int, pa.ChunkedArray], NDArray[np.bool_]], first_cell: str | None = None
) -> NDArray[np.intp]:
    """Return the rows that pass `test` in every column. The first column usually rules out most.

    Giving `first_cell`, if only that text passes there, saves testing the whole column.
    """
    if first_cell is None or not grid.columns or not len(grid):
        rows = np.arange(len(grid))
    else:
        masks = [could_be_among(chunk, [first_cell]) for chunk in grid.columns[0].chunks]
        rows = np.flatnonzero(np.concatenate(masks))
    for position, column in enumerate(grid.columns):
        if not len(rows):
            break
        if len(rows) == len(grid):
            rows = rows[test(position, column)]
        elif len(rows) > 100:
            rows = rows[test(position, column.take(rows))]
        else:  # `take` would first join all the column's chunks
            rows = rows[test(position, pa.array([column[row] for row in rows], column.type))]
    return rows


def footer_rows(grid: Grid, sample: Sample) -> list[Row]:
    """Return the notes and totals below the last row of data."""
    tail = grid.rows(max(1, len(grid) - _MAX_FOOTER_ROWS), _MAX_FOOTER_ROWS)
    footer: list[Row] = []
    for row in reversed(tail):
        if not (_is_note(row, tail, grid, sample) or _is_grand_total(row, grid, sample)):
            break
        footer.insert(0, row)
    return footer


def subtotal_rows(grid: Grid, sample: Sample) -> list[Row]:
    """Return the totals among the data. A word such as "total" is a category if a full row has it."""
    if not sample.used_columns or not sample.text_columns - {sample.used_columns[0]}:
        return []
    first = sample.used_columns[0]
    matches = np.flatnonzero(_matches(grid.columns[first], TOTAL)).tolist()
    rows = [grid.row(index) for index in matches] if len(matches) <= _MAX_SUBTOTALS else []
    categories = {row.cell(first) for row in rows if not _total_label(row)}
    totals: list[Row] = []
    for at, row in enumerate(rows):
        start = rows[at - 1].index + 1 if at else 0
        if row.cell(first) not in categories and (
            _BARE_TOTAL.fullmatch(row.cell(first)) or _columns_summed(row, grid, sample, start)
        ):
            totals.append(row)
    return totals


def _matches(column: pa.ChunkedArray, words: str) -> NDArray[np.bool_]:
    """Return a mask of the cells that match `words`, a pattern that needs a whole word."""
    return np.concatenate(
        [
            np.asarray(pc.match_substring_regex(chunk, words).fill_null(False))
            if _may_hold_words(chunk)
            else np.zeros(len(chunk), dtype=np.bool_)
            for chunk in column.chunks
        ]
    )


def _may_hold_words(chunk: pa.Array) -> bool:
    """Return whether a letter may end a cell or precede a space, ":" or "(". In numbers and ids none does."""
    offsets, data = string_buffers(chunk)
    if data.max(initial=0) < ord("A"):
        return False
    return bool(data[offsets[1:] - 1].max() >= ord("A") or any((data == mark).any() for mark in b" :("))


def _is_note(row: Row, tail: list[Row], grid: Grid, sample: Sample) -> bool:
    """Return whether the row is one text at the left edge, set apart by its width, a gap or its wording."""
    text, *others = row.filled
    if text == "```":
        return True
    position = row.cells.index(text)
    if (
        others
        or len(sample.used_columns) < 2
        or position > sample.used_columns[0]
        or (is_quantity(text) and text[0] != "(")
    ):
        return False
    if _count_in_column(text, position, grid) > 1:
        return False
    below_gap = any(
        grid.lines[other.index] > grid.lines[other.index - 1] + 1
        for other in tail
        if other.index <= row.index and len(other.filled) == 1
    )
    is_prose = bool(sample.words_in(row)) or bool(re.search(r"^[#*©]|: ", text))
    return len(row.cells) == 1 or below_gap or (is_prose and len(sample.used_columns) > 2)


def _is_grand_total(row: Row, grid: Grid, sample: Sample) -> bool:
    """Return whether the row is a total, judged by its label or by numbers that sum their columns."""
    if label := _total_label(row):
        position = row.cells.index(label)
        if _count_in_column(label, position, grid) > 1:
            return False
        lacks_words = bool(_BARE_TOTAL.fullmatch(label) and sample.text_columns - {position})
        return lacks_words or position in sample.quantity_columns or _columns_summed(row, grid, sample) > 0
    if len(row.filled) >= len(sample.used_columns) or any(row.cell(at) for at in sample.text_columns):
        return False
    return _columns_summed(row, grid, sample) >= (1 if row.index >= _MIN_ROWS_FOR_ONE_SUM else 2)


def _total_label(row: Row) -> str | None:
    """Return the row's only text if it is a word such as Total, or else None."""
    words = [cell for cell in row.filled if not is_quantity(cell) and cell != "-"]
    return words[0] if len(words) == 1 and re.search(TOTAL, words[0]) else None


def _count_in_column(cell: str, position: int, grid: Grid) -> int:
    return int(pc.sum(pc.equal(pc.utf8_trim(grid.columns[position], _SPACES), cell), min_count=0).as_py())


def _columns_summed(row: Row, grid: Grid, sample: Sample, start: int = 0) -> int:
    """Count how many of the row's first three numbers sum the rows above. Return 0 if under half do."""
    positions = [at for at in sample.quantity_columns if _magnitude(row.cell(at))][:3]
    if row.index - start > _MAX_ROWS_ALWAYS_SUMMED and not all(
        _is_unusually_large(row, at, sample) for at in positions
    ):
        return 0  # spares an ordinary last row a pass over whole columns
    sums = sum(_is_sum(row.cell(at), grid.columns[at][start : row.index]) for at in positions)
    return sums if 2 * sums >= len(positions) else 0


def _is_unusually_large(row: Row, position: int, sample: Sample) -> bool:
    return _magnitude(row.cell(position)) > 2 * max(_magnitude(other.cell(position)) for other in sample.rows)


def _magnitude(cell: str) -> float:
    return abs(_number_or_zero(cell, ".") or _number_or_zero(cell, ","))


def _is_sum(cell: str, above: pa.ChunkedArray) -> bool:
    texts = [tidy(text or "") for text in above.to_pylist()]
    for decimal in OTHER_MARK:
        if total := _number_or_zero(cell, decimal):
            terms = [number for text in texts if (number := _number_or_zero(text, decimal))]
            is_just_a_repeat = len(terms) == 1 < len(texts)  # such as the second 1 in a column of flags
            if math.isclose(sum(terms), total, rel_tol=1e-4) and not is_just_a_repeat:
                return True
    return False


def _number_or_zero(cell: str, decimal: DecimalMark) -> float:
    quantity = parse_number(cell, decimal)
    return quantity.value if quantity else 0
