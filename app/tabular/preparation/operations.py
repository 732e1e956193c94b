"""Fitted steps. They work on a column of numbers, days or category codes, with NaN for missing."""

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
"""Gives a number for each row that depends on that row's values alone."""


def row_keys(columns: Iterable[Column], n_rows: int) -> RowKeys:
    """They are worked out only if a value has to be drawn, and then once."""
    return cache(lambda: _hash_to_fractions(columns, n_rows))


def as_missing(column: Column, blanked: Sequence[float]) -> Column:
    if not blanked:
        return column
    return np.where(np.isin(column, blanked), -1 if column.dtype == np.int32 else np.nan, column)


def _hash_to_fractions(columns: Iterable[Column], n_rows: int) -> FloatArray:
    return (hash_rows(columns, np.zeros(n_rows)) >> np.uint64(11)) * 2.0**-53


@dataclass(frozen=True)
class SetMissing:
    blanked: tuple[float, ...]

    def apply(self, values: FloatArray, keys: RowKeys) -> FloatArray:
        return np.where(np.isin(values, self.blanked), np.nan, values)


@dataclass(frozen=True)
class Fill:
    filler: float

    def apply(self, values: FloatArray, keys: RowKeys) -> FloatArray:
        return np.where(np.isnan(values), self.filler, values)


@dataclass(frozen=True)
class Draw:
    choices: tuple[float, ...]
    counts: tuple[int, ...]
    salt: int
    """Sets this draw apart from the row's others."""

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
    new_codes: tuple[int, ...]

    @cached_property
    def _table(self) -> FloatArray:
        return np.array([*self.new_codes, math.nan])

    def apply(self, values: FloatArray, keys: RowKeys) -> FloatArray:
        return _look_up(self._table, values)


Operation = SetMissing | Fill | Draw | Recode


def _look_up(table: FloatArray, codes: FloatArray) -> FloatArray:
    """A missing value gets the last entry."""
    return table[np.fmax(codes, -1).astype(np.intp)]


class Prepared(NamedTuple):
    values: FloatArray
    was_missing: BoolArray  # as sent, or by a step; it may have been filled since
    is_unseen: BoolArray  # it ended as a category that no training row did


@dataclass(frozen=True, kw_only=True)
class PreparedFeature(Feature):
    """A feature as the trees see it: its categories and range are those after the `operations`."""

    raw: Feature
    """Reads what is sent. Its categories include all that the steps name; the next code is any other."""
    operations: tuple[Operation, ...]
    fitted: tuple[FittedStep, ...]

    def reads_like(self, column: ColumnProfile) -> bool:
        return self.raw.reads_like(column)

    @property
    def blanked(self) -> tuple[float, ...]:
        return tuple(
            value for each in self.operations if isinstance(each, SetMissing) for value in each.blanked
        )

    def prepare(self, values: FloatArray, keys: RowKeys) -> Prepared:
        """From the encoding of `raw` to this feature's own."""
        was_missing = np.isnan(values)
        for operation in self.operations:
            values = operation.apply(values, keys)
            if isinstance(operation, SetMissing):
                was_missing |= np.isnan(values)
        own = _look_up(self._own_codes, values) if self.kind == "categorical" else values
        return Prepared(own, was_missing, np.isnan(own) != np.isnan(values))

    @cached_property
    def _own_codes(self) -> FloatArray:
        codes = self.vocabulary.codes
        return np.array([*(codes.get(name, math.nan) for name in self.raw.categories), math.nan, math.nan])


def raw_feature(feature: Feature) -> Feature:
    """The feature as callers send it, before any `prepare` steps."""
    return feature.raw if isinstance(feature, PreparedFeature) else feature
