"""The training data that a learner is given, and its division into folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray
from app.engine.groups import assign_group_folds, count_groups, design_effect, take_groups

Column = FloatArray | IntArray
RowSelection = slice | NDArray[np.intp] | NDArray[np.bool_]


@dataclass(frozen=True)
class TrainingSet:
    """A training set holds encoded feature columns, with a target and a weight for each row."""

    columns: Sequence[Column]
    """Per feature: finite float64 with NaN for missing, or int32 category codes with -1 for missing."""
    n_categories: IntArray
    """Per feature: how many categories it has, or 0 if it is numeric."""
    target: FloatArray
    """The number to predict, or the index of the class."""
    n_classes: int
    """0 for regression."""
    weights: FloatArray
    """Positive. Row weights and class weights, multiplied."""
    costs: FloatArray | None = None
    """costs[actual, predicted], with a zero diagonal and a positive sum in each row."""
    monotone: IntArray | None = None
    """Per feature: 1 if the target, or the chance of the second of two classes, must not fall as the feature
    rises; -1 if it must not rise; else 0."""
    groups: IntArray | None = None
    """Per row: a number from 0 that it shares with its copies and with the other rows of its customer. None
    if all rows are independent."""

    @property
    def monotone_constraints(self) -> IntArray:
        """Return `monotone`, or a 0 for each feature if there are no constraints."""
        return (
            np.zeros(self.n_features, np.int32) if self.monotone is None else self.monotone.astype(np.int32)
        )

    @property
    def n_rows(self) -> int:
        return len(self.target)

    @property
    def n_features(self) -> int:
        return len(self.columns)

    @property
    def n_groups(self) -> int:
        return count_groups(self.groups, self.n_rows)

    @cached_property
    def design_effect(self) -> float:
        """Return how many rows carry the information of one independent row. It is 1 without groups."""
        return design_effect(self.groups, self.target, self.n_classes, self.weights)

    def subset(self, rows: RowSelection) -> "TrainingSet":
        """Return a training set of the selected rows."""
        columns = [column[rows] for column in self.columns]
        target, weights, groups = self.target[rows], self.weights[rows], take_groups(self.groups, rows)
        return replace(self, columns=columns, target=target, weights=weights, groups=groups)

    def matrix(self, rows: RowSelection = slice(None)) -> FloatArray:
        """Return the selected rows as a predictor takes them: [row, feature], with NaN for missing."""
        by_feature = np.empty((self.n_features, len(self.target[rows])))
        for values, column, n_categories in zip(by_feature, self.columns, self.n_categories, strict=True):
            values[:] = column[rows]
            if n_categories:
                values[values < 0] = np.nan
        return by_feature.T.copy()


def assign_folds(
    target: FloatArray, n_classes: int, n_folds: int, seed: int, groups: IntArray | None = None
) -> IntArray:
    """Return a fold for each row. The folds are stratified by class, and no group is divided."""
    if groups is not None:
        classes = target.astype(np.int32) if n_classes else np.zeros(len(target), np.int32)
        return assign_group_folds(groups, classes, n_folds, seed)
    order = np.random.default_rng(seed).permutation(len(target))
    if n_classes:
        order = order[np.argsort(target[order].astype(np.uint16), kind="stable")]
    folds = np.empty(len(target), np.int32)
    folds[order] = np.arange(len(target)) % n_folds
    return folds
