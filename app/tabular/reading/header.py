"""Detection of the row of column names among a grid's first rows."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from app.tabular.reading.grid import Row
from app.tabular.reading.sample import Sample, is_quantity
from app.tabular.values.numbers import is_number

_MARKUP = re.compile(r"```|sep=.?$", re.IGNORECASE)
_REMARK = re.compile(r"#.|//|.*:$")


@dataclass(frozen=True, slots=True)
class Header:
    """The header rows of a grid, and where its data start."""

    names: Row | None
    """The row of column names, or None if the file has none."""
    groups: Row | None
    """The upper row of a two-row header, or None."""
    first_data: int
    """The index of the row after the header."""


def find_header(sample: Sample) -> Header:
    """Find the header among the sample's rows, past any titles and export details."""
    rows = sample.rows
    start = next((at for at, row in enumerate(rows) if not _is_preamble(row, sample)), 0)
    start = _after_export_details(start, sample)
    if _is_data(rows[start], rows[start + 1 :], sample):
        return Header(None, None, rows[start].index)
    while start + 1 < len(rows) and _is_lower_header(rows[start], rows[start + 1], sample):
        start += 1
    names = rows[start]
    return Header(names, _groups_above(names, rows[start - 1]) if start else None, names.index + 1)


def _groups_above(names: Row, above: Row) -> Row | None:
    """Return the row above the names if it is the upper row of a two-row header, or else None."""
    is_aligned = above.line == names.line - 1 and len(above.cells) == len(names.cells)
    return above if is_aligned and any(above.cells[1:]) else None


def _is_preamble(row: Row, sample: Sample) -> bool:
    """Return whether the row is a title or remark: too sparse for a header, and no sparse row of data."""
    filled, columns = len(row.filled), len(sample.used_columns)
    if _MARKUP.match(row.filled[0]) or (_REMARK.match(row.filled[0]) and filled < columns):
        return True
    if len(row.cells) == sample.width and len(sample.values_in(row)) + sample.count_recurring(row) == filled:
        return False
    is_beside_index = columns == 2 and not row.cells[0] and len(row.cells) == 2
    return 2 * filled <= columns and not is_beside_index


def _after_export_details(start: int, sample: Sample) -> int:
    """Return the index of the first row past export details that are nearly as wide as the table.

    Such details look like data. They show only by a break with a row of names after it.
    """
    rows = sample.rows[start:]
    if could_be_names(rows[0], sample) and any(map(sample.values_in, rows[1:2])):
        return start
    for at, (above, row) in enumerate(pairwise(rows), start + 1):
        changes_width = len(above.cells) != len(row.cells) and len(above.filled) != len(row.filled)
        is_break = changes_width or row.line > above.line + 1
        if is_break and could_be_names(row, sample) and not sample.is_units(row):
            return at
    return start


def could_be_names(row: Row, sample: Sample) -> bool:
    """Return whether the row is full width, and has a word above each numeric or date column."""
    names_every_quantity = 0 < len(sample.quantity_columns) == len(sample.words_in(row))
    return len(row.cells) == sample.width and names_every_quantity and not sample.count_recurring(row)


def _is_data(row: Row, below: list[Row], sample: Sample) -> bool:
    """Return whether the first row of the table is data, so that the file has no header."""
    if not below or sample.words_in(row):
        return False
    if not sample.quantity_columns:
        return 2 * sample.count_recurring(row) > len(row.filled)
    values = sample.values_in(row)
    if not values or sample.count_recurring(row):
        return sample.count_recurring(row) > 0
    if _are_dates_above_numbers(row, below[0], sample):
        return False
    return not _are_numbered_names(values) or _are_numbered_names(sample.values_in(below[0]))


def _are_dates_above_numbers(row: Row, below: Row, sample: Sample) -> bool:
    """Return whether the row has dates as names, as in a table with a balance for each month."""
    pairs = ((row.cell(at), below.cell(at)) for at in sample.quantity_columns)
    return any(is_quantity(upper) and not is_number(upper) and is_number(lower) for upper, lower in pairs)


def _are_numbered_names(values: list[str]) -> bool:
    """Return whether the values are consecutive names, such as 1, 2, 3 or 2023, 2024."""
    if not all(value.isascii() and value.isdigit() for value in values):
        return False
    numbers = [int(value) for value in values]
    is_long_enough = len(numbers) > 2 or (len(numbers) == 2 and 1900 < numbers[0] < 2100)
    return is_long_enough and all(after == before + 1 for before, after in pairwise(numbers))


def _is_lower_header(upper: Row, lower: Row, sample: Sample) -> bool:
    """Return whether `lower` names the columns better than the row above it does."""
    if sample.values_in(lower) or sample.count_recurring(lower) or sample.is_units(lower):
        return False
    gaps_filled = sum(1 for i in sample.used_columns if lower.cell(i) and not upper.cell(i))
    if not sample.words_in(lower):
        return not sample.quantity_columns and gaps_filled > 1
    more_names = len(set(lower.filled)) - len(set(upper.filled))
    return gaps_filled > 0 or more_names > 0 or (more_names == 0 and len(sample.words_in(lower)) > 1)


def header_names(header: Header, width: int) -> list[str]:
    """Return a name or "" for each column. The upper header row fills gaps and prefixes repeated names."""
    if header.names is None:
        return [""] * width
    names = [header.names.cell(position) for position in range(width)]
    if header.groups is None:
        return names
    counts, group = Counter(names), ""
    for position, name in enumerate(names):
        group = header.groups.cell(position) or group
        if not name:
            names[position] = header.groups.cell(position)
        elif counts[name] > 1:
            names[position] = f"{group} {name}".strip()
    return names
