"""Finding the row of column names among a grid's first rows."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from app.tabular.dates import date_readings
from app.tabular.missing import is_missing_quantity
from app.tabular.numbers import is_currency, parse_number
from app.tabular.reading.grid import Row

_UNIT = re.compile(
    r"[-\u2013\u2014:=+]+|%|\(.*\)|\[.*\]|[dmy]{1,4}[-/.][dmy]{1,4}[-/.][dmy]{1,4}|[kmc]?[gm]|°[cf]|pct|percent|ratio"
    r"|years|yrs|months|days|hours|units|count|int|integer|float|double|numeric|number|string|text|date",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"```|sep=.?$", re.IGNORECASE)
_REMARK = re.compile(r"#.|//|.*:$")


def is_quantity(cell: str) -> bool:
    return bool(parse_number(cell, ".") or parse_number(cell, ",") or any(date_readings(cell)))


@dataclass(frozen=True, slots=True)
class Header:
    names: Row | None
    """None if the data start without names."""
    groups: Row | None
    """The upper row of a header of two."""
    first_data: int
    """The index of the row after the header."""


class Sample:
    """The first rows that are not empty, and what they show about each column."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self._is_quantity = lru_cache(maxsize=None)(is_quantity)
        lengths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        self.width = max(lengths, key=lambda length: (lengths[length], length), default=1)
        widest = max(len(row.filled) for row in rows if len(row.cells) <= self.width)
        body = [row for row in rows[1:] if 2 * len(row.filled) > widest] or rows[1:] or rows
        columns = [[row.cell(i) for row in body if row.cell(i)] for i in range(self.width)]
        self.used = [i for i, cells in enumerate(columns) if cells]
        self.quantities = [i for i in self.used if self._mostly_quantities(columns[i])]
        self.full_words = [
            i for i in self.used if len(columns[i]) >= 0.9 * len(body) and i not in self.quantities
        ]

    def _mostly_quantities(self, cells: list[str]) -> bool:
        present = [cell for cell in cells if not is_missing_quantity(cell)][-15:]
        return 2 * sum(map(self._is_quantity, present)) > len(present)

    def values_in(self, row: Row) -> list[str]:
        """The row's numbers and dates, in the columns of such."""
        return [row.cell(i) for i in self.quantities if self._is_quantity(row.cell(i))]

    def words_in(self, row: Row) -> list[str]:
        """The row's words, in the columns of numbers and dates."""
        cells = (row.cell(i) for i in self.quantities)
        return [cell for cell in cells if not is_missing_quantity(cell) and not self._is_quantity(cell)]

    def recurring(self, row: Row) -> int:
        """How many of the row's words other rows have in the same column, as categories do."""
        others = [other for other in self.rows if other.cells != row.cells]
        words = (i for i in self.used if row.cell(i) and not self._is_quantity(row.cell(i)))
        return sum(
            any(other.cell(i) == row.cell(i) for other in others if other.index > row.index) for i in words
        )

    def is_units(self, row: Row) -> bool:
        """Whether the row gives units or types, or is a rule of dashes."""
        units = [cell for cell in row.filled if _UNIT.fullmatch(cell) or is_currency(cell)]
        if self.values_in(row) or self.recurring(row):
            return False
        return len(units) == len(row.filled) or (
            2 * len(units) >= len(row.filled) and len(self.words_in(row)) > 1
        )


def find_header(sample: Sample) -> Header:
    rows = sample.rows
    start = next((at for at, row in enumerate(rows) if not _is_preamble(row, sample)), 0)
    start = _after_export_details(start, sample)
    if _is_data(rows[start], rows[start + 1 :], sample):
        return Header(None, None, rows[start].index)
    while start + 1 < len(rows) and _is_lower_header(rows[start], rows[start + 1], sample):
        start += 1
    names = rows[start]
    has_groups = start > 0 and rows[start - 1].line == names.line - 1 and any(rows[start - 1].cells[1:])
    return Header(names, rows[start - 1] if has_groups else None, names.index + 1)


def _is_preamble(row: Row, sample: Sample) -> bool:
    """A title or a remark: it has too few cells to name the columns, and is no sparse row of data."""
    filled, columns = len(row.filled), len(sample.used)
    if _MARKUP.match(row.filled[0]) or (_REMARK.match(row.filled[0]) and filled < columns):
        return True
    if len(row.cells) == sample.width and len(sample.values_in(row)) + sample.recurring(row) == filled:
        return False
    is_beside_index = columns == 2 and not row.cells[0] and len(row.cells) == 2
    return 2 * filled <= columns and not is_beside_index


def _after_export_details(start: int, sample: Sample) -> int:
    """Details as wide as a narrow table look like data, until an empty line and a row of names follow."""
    rows = sample.rows[start : start + 20]
    if _names_every_quantity(rows[0], sample) and any(map(sample.values_in, rows[1:2])):
        return start
    for at, (above, row) in enumerate(pairwise(rows), start + 1):
        if row.line > above.line + 1 and _names_every_quantity(row, sample):
            return start if sample.recurring(row) or sample.is_units(row) else at
    return start


def _names_every_quantity(row: Row, sample: Sample) -> bool:
    return 0 < len(sample.quantities) == len(sample.words_in(row))


def _is_data(row: Row, below: list[Row], sample: Sample) -> bool:
    if not below or sample.words_in(row):
        return False
    if not sample.quantities:
        return 2 * sample.recurring(row) > len(row.filled)
    values = sample.values_in(row)
    if not values:
        return sample.recurring(row) > 0
    return not _are_numbered_names(values) or _are_numbered_names(sample.values_in(below[0]))


def _are_numbered_names(values: list[str]) -> bool:
    """Such as 1, 2, 3 or 2023, 2024."""
    if not all(value.isascii() and value.isdigit() for value in values):
        return False
    numbers = [int(value) for value in values]
    is_long_enough = len(numbers) > 2 or (len(numbers) == 2 and 1900 < numbers[0] < 2100)
    return is_long_enough and all(after == before + 1 for before, after in pairwise(numbers))


def _is_lower_header(upper: Row, lower: Row, sample: Sample) -> bool:
    if sample.values_in(lower) or sample.recurring(lower) or sample.is_units(lower):
        return False
    gaps_filled = sum(1 for i in sample.used if lower.cell(i) and not upper.cell(i))
    if not sample.words_in(lower):
        return not sample.quantities and gaps_filled > 1
    more_names = len(set(lower.filled)) - len(set(upper.filled))
    return gaps_filled > 0 or more_names > 0 or (more_names == 0 and len(sample.words_in(lower)) > 1)


def header_names(header: Header, width: int) -> list[str]:
    """A name or "" for each column. The upper row fills gaps, and tells repeated names apart."""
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
