"""Fast encoding of the usual values: null, a category spelled as in training, or a number in range.

Any other value takes the slow path, `Feature.encode`.
"""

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
from app.tabular.values.labels import LARGEST_EXACT_INTEGER

Values = Sequence[Any] | NDArray[np.float64]
"""One feature's values: a list as in JSON, or an array of numbers with NaN for null."""

_BLOCK_ROWS = 1024  # a block stays in the CPU cache while its columns are copied in
_NUMBER_TYPES = frozenset({int, float, NoneType})


@dataclass(frozen=True)
class Columns:
    """JSON rows that all have the same fields, stored by column."""

    by_name: Mapping[str, Values]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows


class FastPath(NamedTuple):
    """The values of one feature that need no parsing: the keys of `codes`, and numbers in [low, high]."""

    name: str
    codes: Mapping[str | None, float]
    low: float
    high: float

    @classmethod
    def of(cls, feature: Feature) -> "FastPath":
        low = 1 - LARGEST_EXACT_INTEGER if feature.min is None else feature.min
        high = LARGEST_EXACT_INTEGER - 1 if feature.max is None else feature.max
        if feature.kind != "numeric" or feature.spelling.missing_numbers:
            low, high = math.inf, -math.inf
        codes: dict[str | None, float] = {None: math.nan}
        codes.update(feature.vocabulary.codes.items())
        return cls(feature.name, codes, low, high)

    def numbers(self, values: Values) -> NDArray[np.float64]:
        """Encode the values, with NaN for null. One that needs the slow path comes out beyond `range`."""
        with suppress(TypeError, OverflowError):  # a list among the categories, or an integer past any float
            if len(self.codes) == 1:
                return _as_numbers(values)
            return np.fromiter(map(self.codes.get, values, repeat(math.inf)), np.float64, len(values))
        return np.full(len(values), math.inf)

    @property
    def range(self) -> tuple[float, float]:
        """The bounds of the `numbers` that need no slow path."""
        return (self.low, self.high) if len(self.codes) == 1 else (0, len(self.codes))


def encode_fast(
    features: Sequence[FastPath], columns: Mapping[str, Values]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the encoded matrix, [row, feature], and a mask of the cells that still need the slow path."""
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
