"""What a grid's first rows show about its columns. The searches for the header and for totals use it.

A "quantity" here is a number or a date.
"""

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
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]{1,20})?")  # a quick test that most cells pass
_DASHES = re.compile(r"[-\u2013\u2014:=+]{2,}")
_UNIT = re.compile(
    r"[-\u2013\u2014]|%|\(.*\)|\[.*\]|[dmy]{1,4}[-/.][dmy]{1,4}[-/.][dmy]{1,4}|[kmc]?[gm]|°[cf]|pct|percent"
    r"|years|yrs|months|days|hours|units|count|ratio|int|integer|float|double|numeric|number|string|text|date",
    re.IGNORECASE,
)
_CELLS_PER_TYPE_GUESS = 15


def is_quantity(cell: str) -> bool:
    """Return whether the cell is a number or a date, in any format."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return True
    return is_number(cell) or any(date_readings(cell))


class Sample:
    """The first rows of a grid that are not empty, and a rough type for each column."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self._is_quantity = cache(is_quantity)
        self.width = _table_width(rows)
        body = _likely_data(rows, self.width)
        by_column = list(zip_longest(*(row.cells for row in body)))[: self.width]
        columns = [list(filter(None, cells)) for cells in by_column]
        self.used_columns = [at for at, cells in enumerate(columns) if cells]
        """The positions of the columns that hold anything."""
        self.quantity_columns = [at for at in self.used_columns if self._mostly_quantities(columns[at])]
        """The positions of the columns that mostly hold numbers or dates."""
        nearly_full = {at for at in self.used_columns if len(columns[at]) >= 0.9 * len(body)}
        self.text_columns = nearly_full - set(self.quantity_columns)
        """The positions of the other columns that are filled in nearly every row."""

    def _mostly_quantities(self, cells: list[str]) -> bool:
        present = list(islice(filterfalse(is_missing_quantity, reversed(cells)), _CELLS_PER_TYPE_GUESS))
        return 2 * sum(map(self._is_quantity, present)) > len(present)

    def values_in(self, row: Row) -> list[str]:
        """Return the numbers and dates that the row has in the quantity columns."""
        return [row.cell(at) for at in self.quantity_columns if self._is_quantity(row.cell(at))]

    def words_in(self, row: Row) -> list[str]:
        """Return the other text that the row has in the quantity columns, except for missing values."""
        cells = (row.cell(at) for at in self.quantity_columns)
        return [cell for cell in cells if not is_missing_quantity(cell) and not self._is_quantity(cell)]

    def count_recurring(self, row: Row) -> int:
        """Count the row's words that come again further down their column, as categories do."""
        below = (other.cells for other in self.rows if other.index > row.index and other.cells != row.cells)
        columns = list(zip_longest(*below))
        words = (at for at in self.used_columns if row.cell(at) and not self._is_quantity(row.cell(at)))
        return sum(at < len(columns) and row.cell(at) in columns[at] for at in words)

    def is_units(self, row: Row) -> bool:
        """Return whether the row gives the columns' units or types, or is a line of dashes."""
        if all(map(_DASHES.fullmatch, row.filled)):
            return True
        if not self.quantity_columns or self.values_in(row) or self.count_recurring(row):
            return False
        units = sum(1 for cell in row.filled if _UNIT.fullmatch(cell) or is_currency(cell))
        return units == len(row.filled) or (2 * units >= len(row.filled) and len(self.words_in(row)) > 1)


def _table_width(rows: list[Row]) -> int:
    """Return the greatest row length that is common. Titles and details are mostly shorter than rows."""
    lengths = Counter(len(row.cells) for row in rows)
    common = [length for length, count in lengths.items() if count >= max(2, len(rows) // 10)]
    return max(common) if common else len(rows[-1].cells)


def _likely_data(rows: list[Row], width: int) -> list[Row]:
    """Return the rows after the first full-width, well-filled one, except for totals and notes."""
    fullest = max(len(row.filled) for row in rows if len(row.cells) == width)
    first = next(
        at for at, row in enumerate(rows) if len(row.cells) == width and 2 * len(row.filled) > fullest
    )
    after = rows[first + 1 :] or rows[first:]
    data = [row for row in after if 2 * len(row.filled) > fullest and not re.search(TOTAL, row.filled[0])]
    return data or after
