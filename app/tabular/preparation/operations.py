"""Fitted preparation steps. Each works on a column of numbers, days or category codes, with NaN for missing.

The fields of the operations are stored in models under their names.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray
from app.engine.data import Column
from app.engine.stats.row_hashes import hash_rows
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.steps import FittedStep
from app.tabular.profile import ColumnProfile

RowKeys = Callable[[], FloatArray]
"""A function that returns a hash of each row in [0, 1), which depends on that row's values alone."""


def row_keys(columns: Iterable[Column], n_rows: int) -> RowKeys:
    """Return a function that hashes the rows once, and only if a random fill needs it."""
    return cache(lambda: _hash_to_fractions(columns, n_rows))


def as_missing(column: Column, markers: Sequence[float]) -> Column:
    """Return the column with the `markers` replaced by missing values."""
    if not markers:
        return column
    return np.where(np.isin(column, markers), -1 if column.dtype == np.int32 else np.nan, column)


def _hash_to_fractions(columns: Iterable[Column], n_rows: int) -> FloatArray:
    return (hash_rows(columns, np.zeros(n_rows)) >> np.uint64(11)) * 2.0**-53


@dataclass(frozen=True)
class SetMissing:
    """Replaces the values in `blanked` with missing values."""

    blanked: tuple[float, ...]

    def apply(self, values: FloatArray, keys: RowKeys) -> FloatArray:
        return np.where(np.isin(values, self.blanked), np.nan, values)


@dataclass(frozen=True)
class Fill:
    """Replaces missing values with a constant."""

    filler: float

    def apply(self, values: FloatArray, keys: RowKeys) -> FloatArray:
        return np.where(np.isnan(values), self.filler, values)


@dataclass(frozen=True)
class Draw:
    """Replaces each missing value with one of the `choices`, drawn by its count and the row's hash."""

    choices: tuple[float, ...]
    counts: tuple[int, ...]
    salt: int
    """The salt makes this draw independent of the same row's other draws."""

    @cached_property
    def _table(self) -> tuple[FloatArray, FloatArray]:
        return np.array(self.choices, np.float64), np.cumsum(self.counts) / sum(self.counts)

    def apply(self, values: FloatArray, keys: RowKeys) -> FloatArray:
        rows = np.flatnonzero(np.isnan(values))
        if not len(rows):
            return values
        (choices, ends), filled = self._table, values.copy()
        fractions = _hash_to_fractions([np.full(len(rows), float(self.salt)), keys()[rows]], len(rows))
        filled[rows] = choices[np.searchsorted(ends, fractions, side="right")]
        return filled


@dataclass(frozen=True)
class Recode:
    """Replaces each category code with `new_codes[code]`, for a `map` or `pool` step."""

    new_codes: tuple[int, ...]

    @cached_property
    def _table(self) -> FloatArray:
        return np.array([*self.new_codes, math.nan])

    def apply(self, values: FloatArray, keys: RowKeys) -> FloatArray:
        return _look_up(self._table, values)


Operation = SetMissing | Fill | Draw | Recode


def _look_up(table: FloatArray, codes: FloatArray) -> FloatArray:
    """Return `table[code]` for each code. A missing value gets the last entry."""
    return table[np.fmax(codes, -1).astype(np.intp)]


class Prepared(NamedTuple):
    """A column's values after its preparation steps."""

    values: FloatArray
    was_missing: BoolArray  # it was sent as missing or a step made it so, even if filled since
    is_unseen: BoolArray  # it ended in a category that no training row ended in


@dataclass(frozen=True, kw_only=True)
class PreparedFeature(Feature):
    """A feature with preparation steps. Its categories and range are those after the `operations`."""

    raw: Feature
    """The feature as callers send it. It has every category that a step names, then a code for unseen."""
    operations: tuple[Operation, ...]
    fitted: tuple[FittedStep, ...]

    def reads_like(self, column: ColumnProfile) -> bool:
        return self.raw.reads_like(column)

    @property
    def missing_markers(self) -> tuple[float, ...]:
        """The raw values that the `missing` steps list."""
        return tuple(
            value for each in self.operations if isinstance(each, SetMissing) for value in each.blanked
        )

    def prepare(self, values: FloatArray, keys: RowKeys) -> Prepared:
        """Apply the operations, converting values from the encoding of `raw` to this feature's own."""
        was_missing = np.isnan(values)
        for operation in self.operations:
            values = operation.apply(values, keys)
            if isinstance(operation, SetMissing):
                was_missing |= np.isnan(values)
        own = _look_up(self._own_codes, values) if self.kind == "categorical" else values
        return Prepared(own, was_missing, np.isnan(own) != np.isnan(values))

    @cached_property
    def _own_codes(self) -> FloatArray:
        """This feature's code for each raw code, followed by NaN for unseen and for missing."""
        codes = self.vocabulary.codes
        return np.array([*(codes.get(name, math.nan) for name in self.raw.categories), math.nan, math.nan])


def raw_feature(feature: Feature) -> Feature:
    """Return the feature as callers send it, before any preparation steps."""
    return feature.raw if isinstance(feature, PreparedFeature) else feature
