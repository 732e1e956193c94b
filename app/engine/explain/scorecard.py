"""Regroup a sum of stumps by feature: what each bin of each feature adds to the log odds."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray
from app.engine.data import Column, TrainingSet
from app.engine.tree.ensemble import Ensemble
from app.engine.tree.nodes import ALL_BRANCHES, Trees


class FeatureBins(NamedTuple):
    """These are one feature's bins, within each of which all stumps agree. The last is for missing values."""

    feature: int
    values: FloatArray
    """What each bin adds to the log odds. Their mean by the trees' covers is 0."""
    thresholds: FloatArray
    """Those between a numeric feature's bins. Each is the lowest value of the bin above it."""
    category_bins: NDArray[np.intp]
    """The bin of each of a categorical feature's categories."""

    def find_bins(self, column: Column) -> NDArray[np.intp]:
        """Return the bin of each value of a training set's column."""
        missing = len(self.values) - 1
        if len(self.category_bins):
            return np.append(self.category_bins, missing)[column.astype(np.intp)]
        return np.where(np.isnan(column), missing, np.searchsorted(self.thresholds, column, side="right"))


class Scorecard(NamedTuple):
    """The log odds of the second class are `base` and one value of each feature that has a stump."""

    base: float
    features: list[FeatureBins]


def is_scorecard(ensemble: Ensemble) -> bool:
    """Return whether the ensemble sums log odds over trees that split at most once."""
    trees = ensemble.trees
    is_logistic = ensemble.is_additive and ensemble.link == "logit"
    return is_logistic and np.count_nonzero(trees.n_children) == np.count_nonzero(
        trees.n_children[trees.roots]
    )


def make_scorecard(ensemble: Ensemble, n_categories: IntArray) -> Scorecard:
    """Return the scorecard of an ensemble that `is_scorecard`."""
    trees = ensemble.trees
    stumps = trees.roots[np.argsort(trees.feature[trees.roots], kind="stable")]
    starts = np.searchsorted(trees.feature[stumps], np.arange(len(n_categories) + 1))
    features = [
        _feature_bins(trees, stumps[start:end], feature, int(n_categories[feature]))
        for feature, (start, end) in enumerate(pairwise(starts))
        if end > start
    ]
    return Scorecard(float(ensemble.base_score[0] + trees.value[trees.roots].sum()), features)


def weigh_bins(ensemble: Ensemble, data: TrainingSet) -> FloatArray:
    """Return the weight of each class in each bin of each feature in turn, as [bin, class].

    It has no bins unless the ensemble is a scorecard.
    """
    parts = [np.empty(0)]
    for each in make_scorecard(ensemble, data.n_categories).features if is_scorecard(ensemble) else ():
        cells = 2 * each.find_bins(data.columns[each.feature]) + data.target.astype(np.intp)
        parts.append(np.bincount(cells, data.weights, 2 * len(each.values)).astype(np.float64))
    return np.concatenate(parts).reshape(-1, 2)


def _feature_bins(trees: Trees, stumps: IntArray, feature: int, n_categories: int) -> FeatureBins:
    value, first = trees.value[:, 0], trees.first_child[stumps]
    missing_child, mean = trees.missing_child[stumps], value[stumps].sum()
    missing = value[np.where(missing_child == ALL_BRANCHES, stumps, first + missing_child)].sum()
    if n_categories:
        by_category = np.zeros(n_categories)
        for child, start in zip(first, trees.branch_start[stumps], strict=True):
            by_category += value[child + trees.branches[start : start + n_categories].astype(np.intp)]
        values, category_bins = np.unique(by_category, return_inverse=True)
        return FeatureBins(feature, np.append(values, missing) - mean, np.empty(0), category_bins)
    # Every value takes the step at the first of these thresholds, and none that at the last.
    thresholds, steps = np.unique(np.r_[trees.threshold[stumps], -np.inf, np.inf], return_inverse=True)
    rises = np.bincount(steps[:-2], value[first + 1] - value[first], len(thresholds))
    values = value[first].sum() + rises[:-1].cumsum()
    return FeatureBins(feature, np.append(values, missing) - mean, thresholds[1:-1], np.empty(0, np.intp))
