"""The split criteria (Gini, entropy and variance), and the scan for the best split of ordered bins.

A gain is the weighted impurity that a split removes. Gini is the variance of the class indicators, so one
formula serves it and regression. `total` is always a node's statistics, and `left` its left child's.
"""

import math
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, UInt32Array
from app.engine.compiled.intrinsics import zero_four
from app.engine.compiled.jit import inline
from app.engine.compiled.simd import (
    N_LANES,
    Lanes,
    gather_prefix_sums,
    load_lanes,
    log,
    reduce_max,
    reduce_min,
    reduce_sum,
    select,
    store_lanes,
)
from app.engine.growing.histograms import CLASSES, ROWS, SUM, WEIGHT, BinStats

# A child lighter than this share of its node is lost in the rounding of the node's total.
_MIN_CHILD_SHARE = 1e-12
_CLASS_LANES = np.uint8(255 >> CLASSES << CLASSES)
_FIRST_POSITIONS = np.arange(float(N_LANES))


class Criterion(NamedTuple):
    """A criterion says how splits are scored, and how few rows a child may have."""

    entropy: bool
    n_classes: int
    min_leaf: int


class MonotoneConstraint(NamedTuple):
    """This monotone constraint applies to the splits of one ordered list of bins."""

    direction: int  # 1 if the right child must have the higher mean, -1 the lower, 0 either
    free_position: int  # the split that sets missing values apart, which have no order


@inline
def _x_log_x(x: Lanes) -> Lanes:
    return x * log(select(x > 0, x, 1.0))


@inline
def _two_class_entropy(weight: Lanes, positive: Lanes) -> Lanes:
    return (_x_log_x(weight) - _x_log_x(positive) - _x_log_x(weight - positive)) / math.log(2)


@inline
def weighted_impurity(criterion: Criterion, total: FloatArray, sum_of_squares: float) -> float:
    """Return a node's impurity times its weight."""
    weight = total[WEIGHT]
    if criterion.n_classes == 0:
        return float(max(sum_of_squares - total[SUM] * total[SUM] / weight, 0.0))
    if criterion.n_classes == 2 and criterion.entropy:
        return max(_two_class_entropy(weight, total[SUM]), 0.0)
    if criterion.n_classes == 2:
        return float(max(2 * total[SUM] * (weight - total[SUM]) / weight, 0.0))
    terms = select(_CLASS_LANES, _impurity_terms(criterion, total, 0), 0.0)
    for group in range(1, len(total) // N_LANES):
        terms = terms + _impurity_terms(criterion, total, group)
    return float(max(reduce_sum(terms) * weight, 0.0))


@inline
def _impurity_terms(criterion: Criterion, total: FloatArray, group: int) -> Lanes:
    shares = load_lanes(total, group) / total[WEIGHT]
    return _x_log_x(shares) / -math.log(2) if criterion.entropy else shares * (1 - shares)


@inline
def _scalar_gain(
    criterion: Criterion, weight: float, target_sum: float, left_weight: Lanes, left_sum: Lanes
) -> Lanes:
    right_weight = weight - left_weight
    if criterion.entropy:
        children = _two_class_entropy(left_weight, left_sum) + _two_class_entropy(
            right_weight, target_sum - left_sum
        )
        return _two_class_entropy(weight, target_sum) - children
    imbalance = left_sum * weight - target_sum * left_weight
    return (
        imbalance * imbalance / (left_weight * right_weight * (weight / 2 if criterion.n_classes else weight))
    )


@inline
def multiclass_gain(criterion: Criterion, total: FloatArray, left: FloatArray) -> float:
    """Return the gain of splitting `left` off `total`, for three classes or more."""
    weight, left_weight = total[WEIGHT], left[WEIGHT]
    right_weight = weight - left_weight
    gains = select(_CLASS_LANES, _class_terms(criterion, total, left, 0), 0.0)
    for group in range(1, len(total) // N_LANES):
        gains = gains + _class_terms(criterion, total, left, group)
    if criterion.entropy:
        return float(
            reduce_sum(gains) + _x_log_x(weight) - _x_log_x(left_weight) - _x_log_x(right_weight)
        ) / math.log(2)
    return float(reduce_sum(gains) / (left_weight * right_weight * weight))


@inline
def _class_terms(criterion: Criterion, total: FloatArray, left: FloatArray, group: int) -> Lanes:
    of_total, of_left = load_lanes(total, group), load_lanes(left, group)
    if criterion.entropy:
        return _x_log_x(of_left) + _x_log_x(of_total - of_left) - _x_log_x(of_total)
    imbalance = of_left * total[WEIGHT] - of_total * left[WEIGHT]
    return imbalance * imbalance


@inline
def is_allowed(criterion: Criterion, total: FloatArray, left_rows: Lanes, left_weight: Lanes) -> Lanes:
    """Return whether both children have enough rows, and the right one enough weight."""
    enough_rows = (left_rows >= criterion.min_leaf) & (total[ROWS] - left_rows >= criterion.min_leaf)
    return enough_rows & (total[WEIGHT] - left_weight > _MIN_CHILD_SHARE * total[WEIGHT])


@inline
def split_gain(
    criterion: Criterion,
    total: FloatArray,
    rows: Lanes,
    weight: Lanes,
    target_sum: Lanes,
    direction: int,
    is_free: Lanes,
) -> Lanes:
    """Return the gain of a split, or of Lanes of splits, from the left child's statistics.

    It is 0 for a split that is not allowed. This is for regression and two classes. `is_free` exempts a split
    from the monotone constraint.
    """
    allowed = is_allowed(criterion, total, rows, weight)
    if direction:
        allowed &= (direction * (total[SUM] * weight - target_sum * total[WEIGHT]) > 0) | is_free
    return select(allowed, _scalar_gain(criterion, total[WEIGHT], total[SUM], weight, target_sum), 0.0)


@inline
def add_bin_stats(out: FloatArray, bin_stats: BinStats, of_bin: int, sign: float) -> None:
    """Add `sign` times one bin's statistics to `out`, for three classes or more."""
    n_groups = len(out) // N_LANES
    for group in range(n_groups):
        store_lanes(
            out, group, load_lanes(out, group) + sign * load_lanes(bin_stats, of_bin * n_groups + group)
        )


@inline
def best_split_position(
    criterion: Criterion,
    bin_stats: BinStats,
    bins: UInt32Array,
    total: FloatArray,
    left: FloatArray,
    constraint: MonotoneConstraint,
) -> tuple[float, int]:
    """Return the highest gain from sending `bins[:position]` left, and that position. The first tie wins."""
    if criterion.n_classes > 2:
        return _best_multiclass_position(criterion, bin_stats, bins, total, left)
    zero_four(left, 0)
    positions = load_lanes(_FIRST_POSITIONS, 0)
    best_gains = best_positions = positions * 0.0
    for start in range(0, len(bins), N_LANES):
        rows, weight, _, target_sum = gather_prefix_sums(left, bin_stats, bins, start)
        gains = split_gain(
            criterion,
            total,
            rows,
            weight,
            target_sum,
            constraint.direction,
            positions == constraint.free_position,
        )
        better = gains > best_gains
        best_gains, best_positions = (
            select(better, gains, best_gains),
            select(better, positions, best_positions),
        )
        positions = positions + N_LANES
    best_gain = reduce_max(best_gains)
    return best_gain, int(reduce_min(select(best_gains == best_gain, best_positions, np.inf)))


@inline
def _best_multiclass_position(
    criterion: Criterion, bin_stats: BinStats, bins: UInt32Array, total: FloatArray, left: FloatArray
) -> tuple[float, int]:
    best_gain, best_position = 0.0, 0
    for group in range(len(left) // N_LANES):
        store_lanes(left, group, load_lanes(bin_stats, bins[0] * (len(left) // N_LANES) + group))
    for position in range(1, len(bins)):
        gain = multiclass_gain(criterion, total, left)
        gain = select(is_allowed(criterion, total, left[ROWS], left[WEIGHT]), gain, 0.0)
        best_position += (position - best_position) & -int(
            gain > best_gain
        )  # a branch here would often be mispredicted
        best_gain = max(gain, best_gain)
        add_bin_stats(left, bin_stats, bins[position], 1.0)
    return best_gain, best_position
