"""One feature of a model, and the rules that turn any value sent for it into a number."""

import math
import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from app.tabular.profile import ColumnProfile
from app.tabular.table import Column, column_labels, column_numbers
from app.tabular.values.column_format import BadValue, ColumnFormat
from app.tabular.values.dates import date_readings, iso_date, to_days
from app.tabular.values.labels import LARGEST_EXACT_INTEGER, Scalar, Vocabulary, label, plain_number
from app.tabular.values.missing import is_missing_word

FeatureKind = Literal["numeric", "categorical", "date"]


@dataclass(frozen=True)
class Feature:
    """One input of a model. The engine sees a number, days since 1970, or an index into `categories`."""

    name: str
    kind: FeatureKind
    categories: tuple[str, ...] = ()
    """The sorted categories of the training rows."""
    min: float | None = None
    """The training range of a numeric or date feature. It is None if every training value was missing."""
    max: float | None = None
    spelling: ColumnFormat = field(default_factory=ColumnFormat)
    is_coded: Annotated[bool, Field(exclude_if=lambda is_coded: not is_coded)] = False
    """Whether an imported model's source saw only numbers here. True and false then count as 1 and 0, and a
    category must be a whole number."""

    @classmethod
    def fit(cls, column: Column, profile: ColumnProfile) -> "Feature":
        """Learn a feature from the training rows of a column. A text column becomes categorical."""
        if profile.type == "categorical" or profile.type == "text":
            categories = tuple(column_labels(column)[0])
            return cls(profile.name, "categorical", categories, spelling=profile.spelling)
        if column.null_count == len(column):
            return cls(profile.name, profile.type, spelling=profile.spelling)
        numbers = column_numbers(column)
        low, high = float(np.nanmin(numbers)), float(np.nanmax(numbers))
        return cls(profile.name, profile.type, min=low, max=high, spelling=profile.spelling)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.categories)

    @cached_property
    def declared_missing(self) -> list[float]:
        """The encoded numbers or dates that the upload's `missing_values` option named."""
        if self.kind != "date":
            return list(self.spelling.missing_numbers)
        order = 1 if self.spelling.day_first is False else 0
        moments = (date_readings(marker)[order] for marker in self.spelling.missing_values)
        return [to_days(moment) for moment in moments if moment]

    @cached_property
    def special_codes(self) -> list[float]:
        """The encoded numbers or dates that the upload found to be codes, such as 99999999."""
        codes = self.spelling.special_codes
        return [to_days(datetime.fromisoformat(code)) if isinstance(code, str) else code for code in codes]

    def reads_like(self, column: ColumnProfile) -> bool:
        """Return whether a second file's column, as its own upload typed it, surely means the same here."""
        if column.type != self.kind or column.open_question:
            return False
        if self.kind == "numeric":
            return column.spelling.unit in ("", self.spelling.unit) and not self.seems_in_hundredths(column)
        if self.kind == "date":
            return column.spelling.last_year == self.spelling.last_year
        knows_a_marker = any(self.vocabulary.find(marker) is not None for marker in column.missing_markers)
        return not self.vocabulary.needs_exact_spelling and not knows_a_marker

    def seems_in_hundredths(self, column: ColumnProfile) -> bool:
        """Return whether the column holds values such as 0.539 where the training file had 53.9%."""
        if self.spelling.unit != "%" or column.spelling.unit or not column.quartiles:
            return False
        return 0 < max(map(abs, column.quartiles)) <= 1 < (self.max or 0)

    def display(self, encoded: float) -> float | str | None:
        """Return an encoded value or a threshold as users see it: a number, an ISO date or a category."""
        if math.isnan(encoded):
            return None
        if self.kind == "numeric":
            return plain_number(encoded)
        return iso_date(encoded) if self.kind == "date" else self.categories[int(encoded)]

    def encode(self, value: object) -> float | None:
        """Return the engine's number for a JSON value or a cell: NaN if missing, None if an unseen category.

        Raise BadValue for a value that this feature can't hold.
        """
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return math.nan
        if not isinstance(value, str | int | float):
            raise BadValue("It must be one value, not a list or an object.")
        if isinstance(value, float) and math.isinf(value):
            raise BadValue("Infinity can't be scored. Send a finite number, or null for a missing value.")
        if self.is_coded and isinstance(value, str | bool):
            value = {"true": 1, "false": 0}.get(label(value), value)
        if self.kind == "categorical":
            return self._encode_category(value)
        if self.kind == "date":
            number = self.spelling.read_days(label(value))
        else:
            number = self.spelling.read_number(value) if isinstance(value, str) else _exact_number(value)
        return math.nan if number in self.declared_missing else number

    def _encode_category(self, value: Scalar) -> float | None:
        code = self.vocabulary.find(value)
        if code is None and (is_missing_word(name := label(value)) or self.spelling.declares_missing(name)):
            return math.nan
        if code is None and self.is_coded and not re.fullmatch(r"-?[0-9]+", label(value)):
            raise BadValue(
                "The model knows this feature's categories only by their codes. Send the code, or import the "
                "model again with `categories`."
            )
        return code


def _exact_number(number: float) -> float:
    if isinstance(number, bool):
        raise BadValue(f"{label(number)} is not a number. Send a number, or null for a missing value.")
    if isinstance(number, int) and abs(number) > LARGEST_EXACT_INTEGER:
        raise BadValue("The integer is too large to be held exactly. Check the value.")
    return float(number)
