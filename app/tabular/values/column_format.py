"""The format of a column's values in a file, which is kept so that later values are parsed the same way."""

import math
from functools import cached_property

from pydantic import BaseModel, ConfigDict, Field

from app.tabular.values.dates import (
    DEFAULT_LAST_YEAR,
    date_readings,
    from_serial,
    is_dotted,
    parse_month_year,
    to_days,
)
from app.tabular.values.labels import Vocabulary, label, quoted, tidy
from app.tabular.values.missing import is_missing_quantity
from app.tabular.values.numbers import (
    DecimalMark,
    is_currency,
    parse_number,
    parse_with_either_mark,
)


class BadValue(Exception):
    """A value that its column can't hold. The message says why, and the caller adds the row and field."""


class ColumnFormat(BaseModel):
    """How the column's values were written in the file. Values sent for scoring are read the same way."""

    __qualname__ = "Spelling"  # pydantic takes the name of the OpenAPI schema from this
    model_config = ConfigDict(frozen=True, title="Spelling")

    decimal: DecimalMark = "."
    unit: str = Field(default="", description="The currency, percent sign or word beside each number.")
    day_first: bool | None = Field(
        default=None, description="Whether 01/02/2024 is 1 February. Null if the file does not show it."
    )
    last_year: int = Field(default=DEFAULT_LAST_YEAR, description="The latest year that two digits can mean.")
    serial_dates: bool = Field(
        default=False, description="Whether dates were written as a spreadsheet's serial numbers."
    )
    months_only: bool = Field(
        default=False, description="Whether the dates are months, so that Mar-19 is March 2019."
    )
    missing_values: tuple[str, ...] = Field(default=(), description="The upload's `missing_values` option.")
    special_codes: tuple[int | float | str, ...] = Field(
        default=(), description="Numbers or ISO dates, such as 99999999, that are codes and not real values."
    )

    @property
    def lists_special_codes(self) -> bool:
        """Whether `special_codes` is known. Datasets from before the search for them lack the field."""
        return "special_codes" in self.model_fields_set

    @cached_property
    def missing_numbers(self) -> frozenset[float]:
        """The `missing_values` that are numbers, so that -999 also covers -999.00."""
        found = (
            parse_number(marker, self.decimal) or parse_number(marker, ".") for marker in self.missing_values
        )
        return frozenset(quantity.value for quantity in found if quantity)

    @cached_property
    def _markers(self) -> Vocabulary:
        return Vocabulary([label(marker) for marker in self.missing_values])

    def declares_missing(self, text: str) -> bool:
        """Return whether `text` is one of the `missing_values`."""
        return bool(self.missing_values) and self._markers.find(text) is not None

    def read_number(self, text: str) -> float:
        """Return the number in `text`, or NaN if it is missing. Raise BadValue if it can't be read.

        The other decimal mark is tried only if the text is no number with the column's own.
        """
        text = tidy(text)
        quantity = parse_with_either_mark(text, self.decimal)
        if quantity is None or math.isinf(quantity.value):
            return self._missing_or_refuse(text, "Send a finite number")
        if quantity.unit not in ("", self.unit) and (self.unit or not is_currency(quantity.unit)):
            written = f"were in {self.unit!r}" if self.unit else "had no unit"
            raise BadValue(
                f"{quoted(text)} is in {quantity.unit!r}, but the training values {written}. "
                "Send a plain number on their scale."
            )
        return quantity.value

    def read_days(self, text: str) -> float:
        """Return the date in `text` as days since 1970, or NaN if it is missing. Raise BadValue otherwise."""
        text = tidy(text)
        if self.declares_missing(text):
            return math.nan
        by_day, by_month = date_readings(text, self.last_year)
        if by_day and by_month and by_day != by_month:
            if self.day_first is None and not is_dotted(text):
                raise BadValue(f"{quoted(text)} could be day first or month first. Write it like 2024-01-31.")
            return to_days(by_month if self.day_first is False else by_day)
        moment = by_day or by_month
        if not moment and self.months_only and (month := parse_month_year(text)):
            moment = month.start(self.last_year)
        if not moment and self.serial_dates and (serial := parse_number(text, self.decimal)):
            moment = from_serial(serial.value)
        return to_days(moment) if moment else self._missing_or_refuse(text, "Send a date such as 2024-01-31")

    def _missing_or_refuse(self, text: str, remedy: str) -> float:
        """Return NaN if unreadable `text` marks a missing value, and raise BadValue if not."""
        if is_missing_quantity(text) or self.declares_missing(text):
            return math.nan
        raise BadValue(f"{quoted(text)} can't be read. {remedy}, or null for a missing value.")
