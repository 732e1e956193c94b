"""Order the many categories of a feature, such as postal codes, by a smoothed mean of the target.

A split that picks its own set among hundreds of categories mostly fits noise. So the categories are ordered
once, and a split divides that order. While the trees grow, a row's statistic comes from the other folds: it
is then as reliable as a new row's will be, and the trees trust it no more than it deserves. The finished
trees send each category by its statistic over all folds, so their splits are plain sets of categories.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.data import TrainingSet, assign_folds
from app.engine.learners.boosting.binning.columns import (
    BinnedColumn,
    BinnedTable,
    empty_codes,
    find_bins,
    find_thresholds,
    has_many_categories,
    sample_rows,
)

_N_FOLDS = 10
# With finer bins, a tree could single out a category's fold, whose statistic betrays that fold's targets.
_MAX_BINS = 16
_MAX_STATISTICS = 16  # of one feature: one for each of the most common classes
_MAX_ROWS_FOR_EDGES = 1 << 15
_MIN_SMOOTHING, _MAX_SMOOTHING = 1.0, 300.0


class _Statistic(NamedTuple):
    by_category: FloatArray  # over all training rows, and then NaN for the code -1
    by_row: FloatArray  # a training row's leaves out its fold


def count_statistics(n_classes: int) -> int:
    """Return the number of columns that a feature with many categories gets."""
    return min(n_classes, _MAX_STATISTICS) if n_classes > 2 else 1


def with_target_statistics(
    table: BinnedTable, data: TrainingSet, is_training: BoolArray, seed: int
) -> BinnedTable:
    """Return the table with columns for the features that have many categories.

    Only the targets of the rows that `is_training` marks are read.
    """
    features = [each for each in range(data.n_features) if has_many_categories(data, each)]
    if not features:
        return table
    columns = list(table.columns)
    codes = empty_codes(len(columns) + len(features) * count_statistics(data.n_classes), data.n_rows)
    codes[: len(columns)] = table.codes
    folds = np.where(is_training, assign_folds(data.target, 0, _N_FOLDS, seed, data.groups), _N_FOLDS)
    weights = data.weights / data.weights.max() * is_training
    sample = sample_rows(data.n_rows, _MAX_ROWS_FOR_EDGES)
    for feature in features:
        categories = np.asarray(data.columns[feature], np.int32)
        n_categories = int(data.n_categories[feature])
        for target in _targets(data):
            statistic = _compute_statistic(categories, n_categories, target, weights, folds)
            thresholds = find_thresholds(statistic.by_category[categories[sample]], _MAX_BINS)
            category_bins = np.empty(n_categories + 1, np.uint8)
            find_bins(statistic.by_category, thresholds, category_bins)
            find_bins(statistic.by_row, thresholds, codes[len(columns)])
            columns.append(BinnedColumn(feature, len(thresholds) + 2, category_bins=category_bins))
    return BinnedTable(columns, codes)


def use_final_bins(table: BinnedTable, data: TrainingSet) -> None:
    """Replace each row's out-of-fold bin by that of its category, which is how the finished trees send it."""
    for column, codes in zip(table.columns, table.codes, strict=True):
        if column.is_ordered and len(column.category_bins):
            codes[: data.n_rows] = column.category_bins[np.asarray(data.columns[column.feature], np.int32)]


def _targets(data: TrainingSet) -> Iterator[FloatArray]:
    if data.n_classes <= 2:
        yield data.target / (np.abs(data.target).max() or 1.0)
        return
    sizes = np.bincount(data.target.astype(np.intp), minlength=data.n_classes)
    for label in np.argsort(-sizes, kind="stable")[:_MAX_STATISTICS]:
        yield (data.target == label).astype(np.float64)


def _compute_statistic(
    categories: IntArray, n_categories: int, target: FloatArray, weights: FloatArray, folds: IntArray
) -> _Statistic:
    """Return each category's mean difference from the overall mean, shrunk towards 0."""
    # The last category is for missing values, and the last fold for the rows that don't train.
    shape = _N_FOLDS + 1, n_categories + 1
    cells = folds * shape[1] + np.where(categories < 0, n_categories, categories)

    def sum_by_cell(amounts: FloatArray) -> FloatArray:
        return np.bincount(cells, amounts, shape[0] * shape[1]).astype(np.float64).reshape(shape)

    weights = weights * (weights.sum() / np.square(weights).sum())  # in effective rows
    residuals = target - np.average(target, weights=weights)
    sums, sizes = sum_by_cell(weights * residuals), sum_by_cell(weights)
    variance = float(np.average(np.square(residuals), weights=weights))
    smoothing = _estimate_smoothing(sums.sum(axis=0), sizes.sum(axis=0), variance)
    without_fold = (sums.sum(axis=0) - sums) / (sizes.sum(axis=0) - sizes + smoothing)
    without_fold[:, -1] = np.nan
    return _Statistic(without_fold[-1], without_fold.ravel()[cells])


def _estimate_smoothing(sums: FloatArray, sizes: FloatArray, variance: float) -> float:
    """Return the variance within categories over that between them: the prior's weight in empirical Bayes."""
    is_seen = sizes > 0
    excess = np.sum(np.square(sums[is_seen]) / sizes[is_seen]) - (is_seen.sum() - 1) * variance
    if excess <= 0:
        return _MAX_SMOOTHING
    return float(np.clip(variance * sizes.sum() / excess - 1, _MIN_SMOOTHING, _MAX_SMOOTHING))
