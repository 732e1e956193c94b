"""Column profiles: the counts and summary statistics of each column of a typed table."""

import math
import re
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from app.tabular.identifiers import Subject, id_subject
from app.tabular.strings import string_buffers
from app.tabular.table import ColumnType, column_numbers, column_type
from app.tabular.values.column_format import ColumnFormat
from app.tabular.values.dates import iso_date

_TOP_CATEGORIES = 10
_MIN_IDS = 10
_MAX_COUNT = 10_000
ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])id[\W_]|(?:^|[\W_])(?:id|key|no|nr|num|number|ref|index|row)\.?$"
    r"|^unnamed: 0$|^__index_level)|[a-z](?:I[dD]|No|Number)$"
)


class CategoryCount(BaseModel):
    """A category and the number of rows that have it."""

    value: str
    rows: int


class ColumnProfile(BaseModel):
    """The type, format and summary statistics of one column of a dataset."""

    name: str
    type: ColumnType
    missing: int = Field(description="The number of rows with a missing value.")
    distinct: int = Field(description="The number of distinct values, not counting missing.")
    identifier: bool = Field(
        default=False, description="Whether the column looks like a row number or a loan or customer id."
    )
    min: float | str | None = Field(default=None, description="The lowest number, or earliest ISO date.")
    max: float | str | None = None
    mean: float | None = None
    quartiles: list[float] | None = None
    top: list[CategoryCount] | None = Field(default=None, description="The most frequent categories.")
    spelling: ColumnFormat = ColumnFormat()
    missing_markers: list[str] = Field(
        default=[], description="The words in the file that were read as missing."
    )
    open_question: Literal["decimal", "day_first"] | None = Field(
        default=None, description="The upload option that would decide how to read the ambiguous values."
    )


def profile_column(name: str, column: pa.Array, n_distinct: int = 0) -> ColumnProfile:
    """Return the profile of a typed column. Giving `n_distinct`, if it is known, saves counting texts."""
    profile = ColumnProfile(
        name=name, type=column_type(column), missing=column.null_count, distinct=n_distinct
    )
    if column.null_count < len(column):
        _DESCRIBE[profile.type](profile, column.drop_null() if column.null_count else column)
    profile.identifier |= identified_subject(profile, len(column)) is not None
    return profile


def identified_subject(profile: ColumnProfile, n_rows: int) -> Subject | None:
    """Return what the column identifies, or None unless both its name and its values fit an id."""
    could_be_count = False
    if profile.type == "date":
        return None
    if profile.quartiles:
        low, high, median = float(profile.min or 0), float(profile.max or 0), profile.quartiles[1]
        if low % 1 or high % 1 or profile.spelling.unit:
            return None
        # Counts are small, and crowd at the low end of their range. Ids fill theirs evenly.
        could_be_count = high < _MAX_COUNT and median - low < (high - low) / 3
    n_values, is_text = n_rows - profile.missing, profile.type != "numeric"
    return id_subject(
        profile.name, profile.distinct, n_values, is_text=is_text, could_be_count=could_be_count
    )


def _describe_numbers(profile: ColumnProfile, column: pa.Array) -> None:
    ordered = np.sort(column_numbers(column))
    profile.distinct = _count_distinct(ordered)
    profile.min, profile.max = float(ordered[0]), float(ordered[-1])
    could_overflow = math.isinf(max(-profile.min, profile.max) * len(ordered))
    profile.mean = float((ordered / len(ordered)).sum() if could_overflow else ordered.mean())
    profile.quartiles = [_quantile(ordered, share) for share in (0.25, 0.5, 0.75)]
    profile.identifier = _are_row_ids(profile, ordered)


def _describe_dates(profile: ColumnProfile, column: pa.Array) -> None:
    ordered = np.sort(column_numbers(column))
    profile.distinct = _count_distinct(ordered)
    profile.min, profile.max = iso_date(ordered[0]), iso_date(ordered[-1])


def _describe_categories(profile: ColumnProfile, column: pa.Array) -> None:
    counts = np.bincount(column.indices.to_numpy())
    profile.distinct = int(np.count_nonzero(counts))
    commonest = np.argsort(-counts, kind="stable")[: min(_TOP_CATEGORIES, profile.distinct)]
    profile.top = [CategoryCount(value=column.dictionary[i].as_py(), rows=counts[i]) for i in commonest]
    profile.identifier = profile.distinct == len(column) >= _MIN_IDS and _have_no_spaces(column.dictionary)


def _describe_text(profile: ColumnProfile, column: pa.Array) -> None:
    profile.distinct = profile.distinct or len(column.unique())
    profile.identifier = profile.distinct == len(column) >= _MIN_IDS and _have_no_spaces(column)


_DESCRIBE = {
    "numeric": _describe_numbers,
    "date": _describe_dates,
    "categorical": _describe_categories,
    "text": _describe_text,
}


def _count_distinct(ordered: NDArray[np.float64]) -> int:
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _quantile(ordered: NDArray[np.float64], share: float) -> float:
    below, weight = divmod(share * (len(ordered) - 1), 1)
    lower, upper = ordered[int(below)], ordered[int(below) + (weight > 0)]
    return float(lower * (1 - weight) + upper * weight)


def _have_no_spaces(texts: pa.Array) -> bool:
    return ord(" ") not in string_buffers(texts)[1]


def _are_row_ids(profile: ColumnProfile, ordered: NDArray[np.float64]) -> bool:
    """Return whether the numbers count the rows, or are nearly all distinct under an id's name.

    Being distinct is not enough by itself, since incomes often are.
    """
    rows = len(ordered)
    if rows < _MIN_IDS or profile.distinct < 0.9 * rows:
        return False
    if ordered[0] < 0 or (ordered != np.floor(ordered)).any():
        return False
    counts_up = profile.distinct == rows and ordered[-1] == ordered[0] + rows - 1
    return bool(ID_NAME.search(profile.name) or (counts_up and (ordered[0] in (0, 1) or rows > 100)))
