"""Finding the rows of a grid that are not data: empty rows, repeated headers, totals and notes."""

import math
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tabular.reading.grid import Grid, Row, letters_of
from app.tabular.reading.sample import TOTAL, Sample, is_quantity
from app.tabular.values.labels import tidy
from app.tabular.values.numbers import OTHER_MARK, DecimalMark, parse_number

_SPACES = " \t\r\n\x00\x1a\u00a0\u200b\u3000\ufeff"
# Unlike a firm's name, such as Total Energies.
_BARE_TOTAL = re.compile(r"(?:(?:grand|sub)[- ])?\w+:?", re.IGNORECASE)
_SENTENCE = r"\pL{2,} \pL+ \pL{2,}"
_LAST_ROWS = 12
_FEW_ROWS = 10  # among fewer, a number may be the sum of the others by chance
_MANY_ROWS = 5_000
_MOST_SUBTOTALS = 5_000


def blank_cells(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    return np.asarray(pc.equal(pc.utf8_trim(column, _SPACES), "").fill_null(True))


def empty_rows(grid: Grid) -> NDArray[np.intp]:
    return _rows_where(grid, lambda _, column: blank_cells(column))


def repeated_headers(grid: Grid, header: Row, sample: Sample) -> NDArray[np.intp]:
    """As when files are joined, or each page of a report starts with the names."""
    are_also_values = not sample.quantities and sample.recurring(header) == len(header.filled)
    if len(header.filled) < 2 or are_also_values or any(map(is_quantity, header.filled)):
        return np.array([], dtype=np.intp)
    return _rows_where(
        grid,
        lambda at, column: np.asarray(pc.equal(pc.utf8_trim(column, _SPACES).fill_null(""), header.cell(at))),
    )


def section_notes(grid: Grid, sample: Sample) -> NDArray[np.intp]:
    """A sentence alone on its line among the data, where the first column holds no words."""
    if len(sample.used) < 3 or (0 in sample.used and 0 not in sample.quantities):
        return np.array([], dtype=np.intp)
    return _rows_where(grid, lambda at, column: blank_cells(column) if at else _matches(column, _SENTENCE))


def _rows_where(grid: Grid, test: Callable[[int, pa.ChunkedArray], NDArray[np.bool_]]) -> NDArray[np.intp]:
    """The rows that pass in every column. The first column usually leaves few to look at."""
    rows = np.arange(len(grid))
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
    """The notes and totals below the last row of data."""
    tail = grid.rows(max(1, len(grid) - _LAST_ROWS), _LAST_ROWS)
    footer: list[Row] = []
    for row in reversed(tail):
        if not (_is_note(row, tail, grid, sample) or _is_grand_total(row, grid, sample)):
            break
        footer.insert(0, row)
    return footer


def subtotal_rows(grid: Grid, sample: Sample) -> list[Row]:
    """Totals among the data. A word such as "total" is a category if any full row has it."""
    if not sample.used or not sample.full_words - {sample.used[0]}:
        return []
    first = sample.used[0]
    matches = np.flatnonzero(_matches(grid.columns[first], TOTAL)).tolist()
    rows = [grid.row(index) for index in matches] if len(matches) <= _MOST_SUBTOTALS else []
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
    """Which cells hold a pattern of `words`. A chunk with no letter in it is passed over at once."""
    return np.concatenate(
        [
            np.asarray(pc.match_substring_regex(chunk, words).fill_null(False))
            if letters_of(chunk).max(initial=0) >= ord("A")
            else np.zeros(len(chunk), dtype=np.bool_)
            for chunk in column.chunks
        ]
    )


def _is_note(row: Row, tail: list[Row], grid: Grid, sample: Sample) -> bool:
    """One text at the left edge, set apart from the data by its length, an empty line or its wording."""
    text, *others = row.filled
    if text == "```":
        return True
    position = row.cells.index(text)
    if others or len(sample.used) < 2 or position > sample.used[0] or (is_quantity(text) and text[0] != "("):
        return False
    if _count_in_column(text, position, grid) > 1:
        return False
    below_gap = any(
        grid.lines[other.index] > grid.lines[other.index - 1] + 1
        for other in tail
        if other.index <= row.index and len(other.filled) == 1
    )
    is_prose = bool(sample.words_in(row)) or bool(re.search(r"^[#*©]|: ", text))
    return len(row.cells) == 1 or below_gap or (is_prose and len(sample.used) > 2)


def _is_grand_total(row: Row, grid: Grid, sample: Sample) -> bool:
    if label := _total_label(row):
        position = row.cells.index(label)
        if _count_in_column(label, position, grid) > 1:
            return False
        lacks_words = bool(_BARE_TOTAL.fullmatch(label) and sample.full_words - {position})
        return lacks_words or position in sample.quantities or _columns_summed(row, grid, sample) > 0
    if len(row.filled) >= len(sample.used) or any(row.cell(at) for at in sample.full_words):
        return False
    return _columns_summed(row, grid, sample) >= (1 if row.index >= _FEW_ROWS else 2)


def _total_label(row: Row) -> str | None:
    """The row's only word, if that is one such as Total."""
    words = [cell for cell in row.filled if not is_quantity(cell) and cell != "-"]
    return words[0] if len(words) == 1 and re.search(TOTAL, words[0]) else None


def _count_in_column(cell: str, position: int, grid: Grid) -> int:
    return int(pc.sum(pc.equal(pc.utf8_trim(grid.columns[position], _SPACES), cell), min_count=0).as_py())


def _columns_summed(row: Row, grid: Grid, sample: Sample, start: int = 0) -> int:
    """How many of the row's first three numbers are the sums of those above them. 0 unless half are."""
    positions = [at for at in sample.quantities if _size(row.cell(at))][:3]
    if row.index - start > _MANY_ROWS and not all(_stands_out(row, at, sample) for at in positions):
        return 0  # spares an ordinary last row a pass over whole columns
    sums = sum(_is_sum(row.cell(at), grid.columns[at][start : row.index]) for at in positions)
    return sums if 2 * sums >= len(positions) else 0


def _stands_out(row: Row, position: int, sample: Sample) -> bool:
    return _size(row.cell(position)) > 2 * max(_size(other.cell(position)) for other in sample.rows)


def _size(cell: str) -> float:
    return abs(_number(cell, ".") or _number(cell, ","))


def _is_sum(cell: str, above: pa.ChunkedArray) -> bool:
    texts = [tidy(text or "") for text in above.to_pylist()]
    for decimal in OTHER_MARK:
        if total := _number(cell, decimal):
            terms = [number for text in texts if (number := _number(text, decimal))]
            is_just_a_repeat = len(terms) == 1 < len(texts)  # such as the second 1 in a column of flags
            if math.isclose(sum(terms), total, rel_tol=1e-4) and not is_just_a_repeat:
                return True
    return False


def _number(cell: str, decimal: DecimalMark) -> float:
    """0 for anything else."""
    quantity = parse_number(cell, decimal)
    return quantity.value if quantity else 0
