"""The values of a feature that need no rule: a category spelled as in training, or a number in its range."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.tabular.feature import Feature

Values = Sequence[Any] | NDArray[np.float64]
"""One feature's: as JSON has them, or an array in place of floats."""


class Plain(NamedTuple):
    name: str
    codes: Mapping[str, int]
    low: float
    high: float

    @classmethod
    def of(cls, feature: Feature) -> "Plain":
        low, high = feature.min, feature.max
        if feature.kind != "numeric" or feature.spelling.missing_numbers or low is None or high is None:
            low, high = math.inf, -math.inf
        return cls(feature.name, feature.vocabulary.codes, low, high)

    def encode(self, values: Values) -> NDArray[np.float64]:
        """NaN for each value that needs the rule."""
        with suppress(TypeError, OverflowError):  # a list among the words, or an integer past any float
            if self.codes:
                return np.fromiter(map(self.codes.get, values, repeat(math.nan)), np.float64, len(values))
            numbers = _as_numbers(values)
            return np.where((self.low <= numbers) & (numbers <= self.high), numbers, np.nan)
        return np.full(len(values), np.nan)


def _as_numbers(values: Values) -> NDArray[np.float64]:
    if isinstance(values, np.ndarray):
        return np.ascontiguousarray(values)  # a matrix's column is slow to read, so that is done once
    if not set(map(type, values)) <= {int, float}:
        values = [value if type(value) in (int, float) else math.nan for value in values]
    return np.fromiter(values, np.float64, len(values))
