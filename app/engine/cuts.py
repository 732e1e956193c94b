"""Find the best place to cut an ordered list of bins in two.

A gain is the weighted impurity that a split removes. Gini is the variance of the class indicators, so
one formula serves it and regression.
"""

import math
from typing import NamedTuple

import numpy as np

from app.engine.histograms import CLASSES, ROWS, SUM, WEIGHT, Tallies
from app.engine.jit import Floats, Indices, inline
from app.engine.lanes import (
    N_LANES,
    Lanes,
    accumulate,
    either,
    highest_of,
    load_lanes,
    log,
    lowest_of,
    store_lanes,
    sum_of,
)
from app.engine.machine import zero_four

# A side lighter than this share of its node is lost in the rounding of the node's total.
_LIGHTEST_SIDE = 1e-12
_CLASS_LANES = np.uint8(255 >> CLASSES << CLASSES)
_FIRST_CUTS = np.arange(float(N_LANES))


class Criterion(NamedTuple):
    entropy: bool
    n_classes: int
    min_leaf: int


class Slope(NamedTuple):
    """A monotone constraint on the cuts of one list of bins."""

    direction: int  # 1 if the right side must have the higher mean, -1 the lower, 0 either
    free_cut: int  # the cut that sets missing values apart, which have no order


@inline
def _x_log_x(x: Lanes) -> Lanes:
    return x * log(either(x > 0, x, 1.0))


@inline
def _two_class_entropy(weight: Lanes, positive: Lanes) -> Lanes:
    return (_x_log_x(weight) - _x_log_x(positive) - _x_log_x(weight - positive)) / math.log(2)


@inline
def weighted_impurity(criterion: Criterion, total: Floats, sum_of_squares: float) -> float:
    weight = total[WEIGHT]
    if criterion.n_classes == 0:
        return float(max(sum_of_squares - total[SUM] * total[SUM] / weight, 0.0))
    if criterion.n_classes == 2 and criterion.entropy:
        return max(_two_class_entropy(weight, total[SUM]), 0.0)
    if criterion.n_classes == 2:
        return float(max(2 * total[SUM] * (weight - total[SUM]) / weight, 0.0))
    terms = either(_CLASS_LANES, _impurity_terms(criterion, total, 0), 0.0)
    for group in range(1, len(total) // N_LANES):
        terms = terms + _impurity_terms(criterion, total, group)
    return float(max(sum_of(terms) * weight, 0.0))


@inline
def _impurity_terms(criterion: Criterion, total: Floats, group: int) -> Lanes:
    shares = load_lanes(total, group) / total[WEIGHT]
    return _x_log_x(shares) / -math.log(2) if criterion.entropy else shares * (1 - shares)


@inline
def _scalar_gain(
    criterion: Criterion, weight: float, amount: float, left_weight: Lanes, left_amount: Lanes
) -> Lanes:
    right_weight = weight - left_weight
    if criterion.entropy:
        sides = _two_class_entropy(left_weight, left_amount) + _two_class_entropy(
            right_weight, amount - left_amount
        )
        return _two_class_entropy(weight, amount) - sides
    imbalance = left_amount * weight - amount * left_weight
    return (
        imbalance * imbalance / (left_weight * right_weight * (weight / 2 if criterion.n_classes else weight))
    )


@inline
def class_gain(criterion: Criterion, total: Floats, left: Floats) -> float:
    """The gain of splitting `left` off `total`, with three classes or more."""
    weight, left_weight = total[WEIGHT], left[WEIGHT]
    right_weight = weight - left_weight
    gains = either(_CLASS_LANES, _class_terms(criterion, total, left, 0), 0.0)
    for group in range(1, len(total) // N_LANES):
        gains = gains + _class_terms(criterion, total, left, group)
    if criterion.entropy:
        return float(
            sum_of(gains) + _x_log_x(weight) - _x_log_x(left_weight) - _x_log_x(right_weight)
        ) / math.log(2)
    return float(sum_of(gains) / (left_weight * right_weight * weight))


@inline
def _class_terms(criterion: Criterion, total: Floats, left: Floats, group: int) -> Lanes:
    of_total, of_left = load_lanes(total, group), load_lanes(left, group)
    if criterion.entropy:
        return _x_log_x(of_left) + _x_log_x(of_total - of_left) - _x_log_x(of_total)
    imbalance = of_left * total[WEIGHT] - of_total * left[WEIGHT]
    return imbalance * imbalance


@inline
def is_allowed(criterion: Criterion, total: Floats, left_rows: Lanes, left_weight: Lanes) -> Lanes:
    enough_rows = (left_rows >= criterion.min_leaf) & (total[ROWS] - left_rows >= criterion.min_leaf)
    return enough_rows & (total[WEIGHT] - left_weight > _LIGHTEST_SIDE * total[WEIGHT])


@inline
def gain_of_cut(
    criterion: Criterion,
    total: Floats,
    rows: Lanes,
    weight: Lanes,
    amount: Lanes,
    direction: int,
    is_free: Lanes,
) -> Lanes:
    """Of one cut or of Lanes of them, by what is on their left. 0 if it is not allowed. Up to two classes."""
    allowed = is_allowed(criterion, total, rows, weight)
    if direction:
        allowed &= (direction * (total[SUM] * weight - amount * total[WEIGHT]) > 0) | is_free
    return either(allowed, _scalar_gain(criterion, total[WEIGHT], total[SUM], weight, amount), 0.0)


@inline
def add_tally(into: Floats, tallies: Tallies, of_bin: int, sign: float) -> None:
    """With three classes or more."""
    n_groups = len(into) // N_LANES
    for group in range(n_groups):
        store_lanes(
            into, group, load_lanes(into, group) + sign * load_lanes(tallies, of_bin * n_groups + group)
        )


@inline
def best_cut(
    criterion: Criterion, tallies: Tallies, bins: Indices, total: Floats, left: Floats, slope: Slope
) -> tuple[float, int]:
    """The highest gain from sending `bins[:cut]` left, and that cut. The first of equals wins."""
    if criterion.n_classes > 2:
        return _best_class_cut(criterion, tallies, bins, total, left)
    zero_four(left, 0)
    cuts = load_lanes(_FIRST_CUTS, 0)
    best_gains = best_cuts = cuts * 0.0
    for start in range(0, len(bins), N_LANES):
        rows, weight, _, amount = accumulate(left, tallies, bins, start)
        gains = gain_of_cut(criterion, total, rows, weight, amount, slope.direction, cuts == slope.free_cut)
        better = gains > best_gains
        best_gains, best_cuts = either(better, gains, best_gains), either(better, cuts, best_cuts)
        cuts = cuts + N_LANES
    best_gain = highest_of(best_gains)
    return best_gain, int(lowest_of(either(best_gains == best_gain, best_cuts, np.inf)))


@inline
def _best_class_cut(
    criterion: Criterion, tallies: Tallies, bins: Indices, total: Floats, left: Floats
) -> tuple[float, int]:
    best_gain, cut = 0.0, 0
    for group in range(len(left) // N_LANES):
        store_lanes(left, group, load_lanes(tallies, bins[0] * (len(left) // N_LANES) + group))
    for position in range(1, len(bins)):
        gain = class_gain(criterion, total, left)
        gain = either(is_allowed(criterion, total, left[ROWS], left[WEIGHT]), gain, 0.0)
        cut += (position - cut) & -int(gain > best_gain)  # a branch here would often be mispredicted
        best_gain = max(gain, best_gain)
        add_tally(left, tallies, bins[position], 1.0)
    return best_gain, cut
