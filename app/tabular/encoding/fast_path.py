"""The values that need no rule: null, a category spelled as in training, or a number in its range."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.tabular.encoding.feature import Feature

Values = Sequence[Any] | NDArray[np.float64]
"""One feature's: as JSON has them, or an array in place of numbers, with NaN for null."""

_BLOCK_ROWS = 1024  # stay in the cache while one column after another is copied
_NUMBER_TYPES = frozenset({int, float, NoneType})


@dataclass(frozen=True)
class Columns:
    """Rows that all have the same fields."""

    by_name: Mapping[str, Values]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows


class Plain(NamedTuple):
    name: str
    codes: Mapping[str | None, float]
    low: float
    high: float

    @classmethod
    def of(cls, feature: Feature) -> "Plain":
        low, high = feature.min, feature.max
        if feature.kind != "numeric" or feature.spelling.missing_numbers or low is None or high is None:
            low, high = math.inf, -math.inf
        codes: dict[str | None, float] = {None: math.nan}
        codes.update(feature.vocabulary.codes.items())
        return cls(feature.name, codes, low, high)

    def numbers(self, values: Values) -> NDArray[np.float64]:
        """NaN for null. What needs the rule is outside the range."""
        with suppress(TypeError, OverflowError):  # a list among the words, or an integer past any float
            if len(self.codes) == 1:
                return _as_numbers(values)
            return np.fromiter(map(self.codes.get, values, repeat(math.inf)), np.float64, len(values))
        return np.full(len(values), math.inf)

    @property
    def range(self) -> tuple[float, float]:
        """Of its plain `numbers`."""
        return (self.low, self.high) if len(self.codes) == 1 else (0, len(self.codes))


def encode_plain(
    features: Sequence[Plain], columns: Mapping[str, Values]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """[row, feature]: the numbers, and which of them are not plain and have yet to be worked out."""
    numbers = [feature.numbers(columns[feature.name]) for feature in features]
    matrix = np.empty((len(numbers[0]), len(numbers)))
    for start in range(0, len(matrix), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        np.stack([column[rows] for column in numbers], axis=1, out=matrix[rows])
    low, high = np.array([feature.range for feature in features]).T.copy()
    return matrix, (matrix < low) | (matrix > high)


def _as_numbers(values: Values) -> NDArray[np.float64]:
    if isinstance(values, np.ndarray):
        return values
    if not set(map(type, values)) <= _NUMBER_TYPES:
        values = [value if type(value) in _NUMBER_TYPES else math.inf for value in values]
    return np.fromiter(values, np.float64, len(values))
