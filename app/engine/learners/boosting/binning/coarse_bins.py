"""Merge each column's bins into a few that differ in their bad rate, which keeps a scorecard short.

Stumps on fine bins would use dozens of thresholds a feature, nearly all of them for a point or less.
"""

from itertools import pairwise

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, UInt8Array
from app.engine.data import TrainingSet
from app.engine.groups import correlation_within_groups
from app.engine.learners.boosting.binning.columns import BinnedColumn, BinnedTable, empty_codes
from app.engine.learners.boosting.config import BoostingConfig

# A boundary is kept if its chi-squared statistic is at least this, and this share of the number of rows.
_MIN_CHI_SQUARED, _MIN_CHI_SQUARED_PER_ROW = 2.0, 1e-4
# A feature's first boundary needs more, since the best of dozens often reaches that by chance.
_MIN_FIRST_CHI_SQUARED = 7.0
_CATEGORY_SMOOTHING = 10  # in rows
# Fewer missing values than this get no points of their own, which would be mere chance, but the median's.
_MIN_MISSING_ROWS = 20


def with_coarse_bins(
    table: BinnedTable, data: TrainingSet, is_training: BoolArray, config: BoostingConfig
) -> BinnedTable:
    """Return the table with at most `max_bins` bins a column, each of at least `min_samples_leaf` rows.

    The data must have two classes. Only the targets of the rows that `is_training` marks are read.
    """
    weights = data.weights / data.weights.max() * is_training
    rate = float(np.average(data.target, weights=weights))
    residuals = weights * (data.target - rate)
    # In these units a bin's sum of residuals has its size for a variance, if the feature means nothing.
    sizes = weights * (np.square(residuals).sum() / weights.sum())
    columns, codes = [], empty_codes(len(table.columns), data.n_rows)
    for column, fine, coarse in zip(table.columns, table.codes, codes, strict=True):
        effect = _design_effect(data, fine[: data.n_rows], weights)
        min_gain = max(_MIN_CHI_SQUARED, _MIN_CHI_SQUARED_PER_ROW * data.n_rows / effect)
        amounts = is_training, sizes * effect, residuals
        totals = np.array(
            [np.bincount(fine[: data.n_rows], each, column.n_bins) for each in amounts], np.float64
        )
        order = _order_bins(column, totals)
        ends = _choose_ends(totals[:, order], config, min_gain, data.monotone_constraints[column.feature])
        merged = np.zeros(column.n_bins, np.uint8)
        merged[order] = 1 + np.searchsorted(ends, np.arange(len(order)), side="right")
        if totals[0, 0] < _MIN_MISSING_ROWS and len(order):
            so_far = totals[1, order].cumsum()
            merged[0] = merged[order[np.searchsorted(so_far, so_far[-1] / 2)]]
        coarse[:] = merged[fine]
        columns.append(_merge_column(column, merged, ends))
    return BinnedTable(columns, codes)


def _design_effect(data: TrainingSet, codes: UInt8Array, weights: FloatArray) -> float:
    """Return how many rows tell as much about a column's bins as one independent row.

    A group's rows count as fewer only as far as they share their bins. Copies do, but the loans of one branch
    differ in most features.
    """
    if data.groups is None:
        return 1.0
    likeness = correlation_within_groups(data.groups, codes.astype(np.float64), weights)
    return 1 + (data.design_effect - 1) * likeness


def _order_bins(column: BinnedColumn, totals: FloatArray) -> UInt8Array:
    """Return the bins of the values that are present, in the order in which neighbours may be merged."""
    n_rows, sizes, residuals = totals
    bins = np.arange(1, column.n_bins).astype(np.uint8)
    if column.is_ordered or not sizes.any():
        return bins
    smoothed = residuals / (sizes + _CATEGORY_SMOOTHING * sizes.sum() / n_rows.sum())
    return bins[np.argsort(smoothed[1:], kind="stable")]


def _choose_ends(totals: FloatArray, config: BoostingConfig, min_gain: float, direction: int) -> list[int]:
    """Return where each coarse bin ends, by adding the best boundary for as long as one is good enough."""
    cumulative = np.pad(totals.cumsum(axis=1), ((0, 0), (1, 0)))

    def best_boundary(start: int, end: int) -> tuple[float, int]:
        rows, size, residual = cumulative[:, start:end] - cumulative[:, start, None]
        other_rows, other_size, other_residual = cumulative[:, end, None] - cumulative[:, start:end]
        contrast = other_residual * size - residual * other_size
        spread = size * other_size * (size + other_size)
        is_allowed = (np.minimum(rows, other_rows) >= config.min_samples_leaf) & (direction * contrast >= 0)
        gains = np.divide(contrast**2, spread, np.zeros(end - start), where=is_allowed & (spread > 0))
        return float(gains.max()), start + int(gains.argmax())

    ends = [totals.shape[1]]
    while len(ends) < config.max_bins:
        gain, boundary = max(best_boundary(start, end) for start, end in pairwise([0, *ends]))
        if gain < max(min_gain, _MIN_FIRST_CHI_SQUARED * (len(ends) == 1)):
            break
        ends = sorted([*ends, boundary])
    return ends


def _merge_column(column: BinnedColumn, merged: UInt8Array, ends: list[int]) -> BinnedColumn:
    if len(column.thresholds):
        return BinnedColumn(column.feature, len(ends) + 1, column.thresholds[[0, *ends]])
    return BinnedColumn(column.feature, len(ends) + 1, category_bins=merged[column.category_bins])
