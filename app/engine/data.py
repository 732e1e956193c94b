"""What a learner is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from app.engine.jit import Floats, Ints

Column = Floats | Ints
RowChoice = slice | NDArray[np.intp] | NDArray[np.bool_]


@dataclass(frozen=True)
class TrainingSet:
    columns: Sequence[Column]
    """Per feature: finite float64 with NaN for missing, or int32 category codes with -1 for missing."""
    n_categories: Ints
    """Per feature: how many categories it has, or 0 for a number."""
    target: Floats
    """The number to predict, or the index of the class."""
    n_classes: int
    """0 for regression."""
    weights: Floats
    """Positive. Row weights and class weights, multiplied."""
    costs: Floats | None = None
    """costs[actual, predicted], with a zero diagonal and a positive sum in each row."""
    monotone: Ints | None = None
    """Per feature: 1 if the target, or the chance of the second of two classes, must not fall as a number
    rises; -1 if it must not rise; else 0."""
    groups: Ints | None = None
    """Per row: a number from 0 that it shares with its copies and with the other rows of its customer. None
    if every row stands alone."""

    @property
    def directions(self) -> Ints:
        return (
            np.zeros(self.n_features, np.int32) if self.monotone is None else self.monotone.astype(np.int32)
        )

    @property
    def n_rows(self) -> int:
        return len(self.target)

    @property
    def n_features(self) -> int:
        return len(self.columns)

    def subset(self, rows: RowChoice) -> "TrainingSet":
        columns = [column[rows] for column in self.columns]
        return replace(self, columns=columns, target=self.target[rows], weights=self.weights[rows])

    def matrix(self, rows: RowChoice = slice(None)) -> Floats:
        """These rows as scoring takes them: [row, feature], with NaN for missing."""
        by_feature = np.empty((self.n_features, len(self.target[rows])))
        for values, column, n_categories in zip(by_feature, self.columns, self.n_categories, strict=True):
            values[:] = column[rows]
            if n_categories:
                values[values < 0] = np.nan
        return by_feature.T.copy()


def assign_folds(target: Floats, n_classes: int, n_folds: int, seed: int) -> Ints:
    """A fold for each row. Every fold gets an even share of each class."""
    order = np.random.default_rng(seed).permutation(len(target))
    if n_classes:
        order = order[np.argsort(target[order].astype(np.uint16), kind="stable")]
    folds = np.empty(len(target), np.int32)
    folds[order] = np.arange(len(target)) % n_folds
    return folds
