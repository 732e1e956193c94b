"""What a grid's first rows show about its columns. Other rows are judged against this."""

import re
from collections import Counter
from functools import cache
from itertools import filterfalse, islice, zip_longest

from app.tabular.reading.grid import Row
from app.tabular.values.dates import date_readings
from app.tabular.values.missing import is_missing_quantity
from app.tabular.values.numbers import is_currency, is_number

TOTAL = (
    r"(?i)^(?:(?:grand|sub)[- ]?)?(?:totals?|totale|totaal|sum|summe|somme|suma|gesamt(?:summe)?|合計|合计)"
    r"(?:$|[ :(])|^(?:average|mean|count):?$| total$"
)
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]{1,20})?")  # most cells, told at once
_RULE = re.compile(r"[-\u2013\u2014:=+]{2,}")
_UNIT = re.compile(
    r"[-\u2013\u2014]|%|\(.*\)|\[.*\]|[dmy]{1,4}[-/.][dmy]{1,4}[-/.][dmy]{1,4}|[kmc]?[gm]|°[cf]|pct|percent"
    r"|years|yrs|months|days|hours|units|count|ratio|int|integer|float|double|numeric|number|string|text|date",
    re.IGNORECASE,
)
_CELLS_FOR_A_TYPE = 15


def is_quantity(cell: str) -> bool:
    """Whether the cell is a number or a date, in any convention."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return True
    return is_number(cell) or any(date_readings(cell))


class Sample:
    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        """None of them is empty."""
        self._is_quantity = cache(is_quantity)
        self.width = _table_width(rows)
        body = _likely_data(rows, self.width)
        by_column = list(zip_longest(*(row.cells for row in body)))[: self.width]
        columns = [list(filter(None, cells)) for cells in by_column]
        self.used = [at for at, cells in enumerate(columns) if cells]
        """The positions of the columns that hold anything."""
        self.quantities = [at for at in self.used if self._mostly_quantities(columns[at])]
        """Of those that hold numbers or dates."""
        self.full_words = {at for at in self.used if len(columns[at]) >= 0.9 * len(body)} - {*self.quantities}
        """Of those that hold a word in nearly every row."""

    def _mostly_quantities(self, cells: list[str]) -> bool:
        present = list(islice(filterfalse(is_missing_quantity, reversed(cells)), _CELLS_FOR_A_TYPE))
        return 2 * sum(map(self._is_quantity, present)) > len(present)

    def values_in(self, row: Row) -> list[str]:
        """The row's numbers and dates, in the columns of such."""
        return [row.cell(at) for at in self.quantities if self._is_quantity(row.cell(at))]

    def words_in(self, row: Row) -> list[str]:
        """The row's words, in the columns of numbers and dates."""
        cells = (row.cell(at) for at in self.quantities)
        return [cell for cell in cells if not is_missing_quantity(cell) and not self._is_quantity(cell)]

    def recurring(self, row: Row) -> int:
        """How many of the row's words come again further down their column, as categories do."""
        below = (other.cells for other in self.rows if other.index > row.index and other.cells != row.cells)
        columns = list(zip_longest(*below))
        words = (at for at in self.used if row.cell(at) and not self._is_quantity(row.cell(at)))
        return sum(at < len(columns) and row.cell(at) in columns[at] for at in words)

    def is_units(self, row: Row) -> bool:
        """Whether the row gives the columns' units or types, or is a rule of dashes."""
        if all(map(_RULE.fullmatch, row.filled)):
            return True
        if not self.quantities or self.values_in(row) or self.recurring(row):
            return False
        units = sum(1 for cell in row.filled if _UNIT.fullmatch(cell) or is_currency(cell))
        return units == len(row.filled) or (2 * units >= len(row.filled) and len(self.words_in(row)) > 1)


def _table_width(rows: list[Row]) -> int:
    """The greatest length that is common: titles and details are mostly shorter than the table's rows."""
    lengths = Counter(len(row.cells) for row in rows)
    common = [length for length, count in lengths.items() if count >= max(2, len(rows) // 10)]
    return max(common) if common else len(rows[-1].cells)


def _likely_data(rows: list[Row], width: int) -> list[Row]:
    """The rows after the first that has the table's width and is well filled, but for totals and notes."""
    fullest = max(len(row.filled) for row in rows if len(row.cells) == width)
    first = next(
        at for at, row in enumerate(rows) if len(row.cells) == width and 2 * len(row.filled) > fullest
    )
    after = rows[first + 1 :] or rows[first:]
    return [
        row for row in after if 2 * len(row.filled) > fullest and not re.search(TOTAL, row.filled[0])
    ] or after
