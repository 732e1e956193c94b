"""Finding the rows of a grid that are not data: empty rows, repeated headers, totals and notes."""

import math
import re
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tabular.labels import tidy
from app.tabular.numbers import OTHER_MARK, parse_number
from app.tabular.reading.grid import Grid, Row
from app.tabular.reading.sample import TOTAL, Sample, is_quantity

_SPACES = " \t\r\n\x00\x1a\u00a0\u200b\u3000\ufeff"
_LAST_ROWS = 12
_MOST_SUBTOTALS = 5_000


def blank_cells(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    return np.asarray(pc.equal(pc.utf8_trim(column, _SPACES), "").fill_null(True))


def empty_rows(grid: Grid) -> NDArray[np.intp]:
    return _rows_where(grid, lambda _, column: blank_cells(column))


def repeated_headers(grid: Grid, header: Row) -> NDArray[np.intp]:
    """As when files are joined, or each page of a report starts with the names."""
    if len(header.filled) < 2 or any(map(is_quantity, header.filled)):
        return np.array([], dtype=np.intp)
    return _rows_where(
        grid,
        lambda at, column: np.asarray(pc.equal(pc.utf8_trim(column, _SPACES).fill_null(""), header.cell(at))),
    )


def _rows_where(grid: Grid, test: Callable[[int, pa.ChunkedArray], NDArray[np.bool_]]) -> NDArray[np.intp]:
    """The rows that pass in every column. The first column usually leaves few to look at."""
    rows = np.arange(len(grid))
    for position, column in enumerate(grid.columns):
        if len(rows) == len(grid):
            rows = rows[test(position, column)]
        elif len(rows) > 100:
            rows = rows[test(position, column.take(rows))]
        elif len(rows):  # `take` would first join all the column's chunks
            rows = rows[test(position, pa.array([column[row] for row in rows], column.type))]
    return rows


def footer_rows(grid: Grid, sample: Sample) -> list[Row]:
    """The notes and totals below the last row of data."""
    tail = grid.rows(range(max(1, len(grid) - _LAST_ROWS), len(grid)))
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
    first = grid.columns[sample.used[0]].dictionary_encode().combine_chunks()
    matches = np.flatnonzero(
        pc.match_substring_regex(first.dictionary, TOTAL).take(first.indices).fill_null(False)
    )
    by_label = defaultdict(list)
    for row in grid.rows(matches if len(matches) <= _MOST_SUBTOTALS else []):
        by_label[row.cell(sample.used[0])].append(row)
    totals = (rows for rows in by_label.values() if all(_is_labelled_total(row, sample) for row in rows))
    return sorted((row for rows in totals for row in rows), key=lambda row: row.index)


def _is_note(row: Row, tail: list[Row], grid: Grid, sample: Sample) -> bool:
    if row.filled == ["```"]:
        return True
    if (
        len(row.filled) != 1
        or len(sample.used) < 2
        or (is_quantity(row.filled[0]) and not row.filled[0].startswith("("))
    ):
        return False
    if _count_in_column(row.filled[0], row.cells.index(row.filled[0]), grid) > 1:
        return False
    below_gap = any(
        grid.lines[other.index] > grid.lines[other.index - 1] + 1
        for other in tail
        if other.index <= row.index and len(other.filled) == 1
    )
    is_prose = bool(sample.words_in(row)) or bool(re.search(r"^[#*©]|: ", row.filled[0]))
    return len(row.cells) == 1 or below_gap or (is_prose and len(sample.used) > 2)


def _is_grand_total(row: Row, grid: Grid, sample: Sample) -> bool:
    if _is_labelled_total(row, sample):
        position = next(at for at, cell in enumerate(row.cells) if re.search(TOTAL, cell))
        is_plainly_no_data = position in sample.quantities or len(sample.full_words) > 1
        is_only_one = _count_in_column(row.cells[position], position, grid) == 1
        return is_only_one and (is_plainly_no_data or _adds_up(row, grid, sample))
    has_gaps = len(row.filled) < len(sample.used) and not any(row.cell(at) for at in sample.full_words)
    return has_gaps and row.index > 2 and _adds_up(row, grid, sample)


def _is_labelled_total(row: Row, sample: Sample) -> bool:
    """Its only word is one such as Total."""
    words = [cell for cell in row.filled if not is_quantity(cell) and cell != "-"]
    return len(words) == 1 and bool(re.search(TOTAL, words[0]))


def _count_in_column(cell: str, position: int, grid: Grid) -> int:
    return int(pc.sum(pc.equal(pc.utf8_trim(grid.columns[position], _SPACES), cell), min_count=0).as_py())


def _adds_up(row: Row, grid: Grid, sample: Sample) -> bool:
    """Whether most of the row's first few numbers are the sums of the numbers above them."""
    positions = [at for at in sample.quantities if is_quantity(row.cell(at))][:3]
    sums = sum(_is_sum(row.cell(at), grid.columns[at].slice(0, row.index)) for at in positions)
    return 2 * sums >= len(positions) > 0


def _is_sum(cell: str, above: pa.ChunkedArray) -> bool:
    for decimal in OTHER_MARK:
        total, running = parse_number(cell, decimal), 0.0
        if total is None or total.value == 0:
            continue
        terms = 0
        for chunk in above.chunks:
            numbers = [parse_number(tidy(text or ""), decimal) for text in chunk.to_pylist()]
            values = [number.value for number in numbers if number and number.value]
            running, terms = running + sum(values), terms + len(values)
            if values and min(values) > 0 and running > 2 * total.value > 0:
                break  # spares an ordinary last row a pass over the whole column
        if terms > 1 and math.isclose(running, total.value, rel_tol=1e-4):
            return True
    return False
