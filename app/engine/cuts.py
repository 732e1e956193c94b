"""Find the best place to cut an ordered list of bins in two.

A gain is the weighted impurity that a split removes. Gini is the variance of the class indicators, so
one formula serves it and regression.
"""

import math
from typing import NamedTuple

from app.engine.histograms import CLASSES, ROWS, SUM, WEIGHT
from app.engine.jit import Floats, Indices, inline, inline_sums, unsigned

# A side lighter than this share of its node is lost in the rounding of the node's total.
_LIGHTEST_SIDE = 1e-12


class Criterion(NamedTuple):
    entropy: bool
    n_classes: int
    min_leaf: int


class Slope(NamedTuple):
    """A monotone constraint on the cuts of one list of bins."""

    direction: int  # 1 if the right side must have the higher mean, -1 the lower, 0 either
    free_cut: int  # the cut that sets missing values apart, which have no order


@inline
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@inline
def _two_class_entropy(weight: float, positive: float) -> float:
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
    impurity = 0.0
    for amount in total[CLASSES:]:
        share = amount / weight
        impurity += -_x_log_x(share) / math.log(2) if criterion.entropy else share * (1 - share)
    return float(max(impurity * weight, 0.0))


@inline
def _scalar_gain(
    criterion: Criterion, weight: float, amount: float, left_weight: float, left_amount: float
) -> float:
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


@inline_sums
def class_gain(criterion: Criterion, total: Floats, left: Floats) -> float:
    """The gain of splitting `left` off `total`, with three classes or more."""
    weight, left_weight = total[WEIGHT], left[WEIGHT]
    right_weight = weight - left_weight
    gain = 0.0
    if criterion.entropy:
        for entry in range(CLASSES, len(total)):
            gain += _x_log_x(left[entry]) + _x_log_x(total[entry] - left[entry]) - _x_log_x(total[entry])
        return (gain + _x_log_x(weight) - _x_log_x(left_weight) - _x_log_x(right_weight)) / math.log(2)
    for entry in range(CLASSES, len(total)):
        imbalance = left[unsigned(entry)] * weight - total[unsigned(entry)] * left_weight
        gain += imbalance * imbalance
    return float(gain / (left_weight * right_weight * weight))


@inline
def is_allowed(criterion: Criterion, total: Floats, left_rows: float, left_weight: float) -> bool:
    enough_rows = (left_rows >= criterion.min_leaf) & (total[ROWS] - left_rows >= criterion.min_leaf)
    return bool(enough_rows & (total[WEIGHT] - left_weight > _LIGHTEST_SIDE * total[WEIGHT]))


@inline
def add_tally(into: Floats, tallies: Floats, of_bin: int, sign: float) -> None:
    start = unsigned(of_bin * len(into))
    for entry in range(len(into)):
        into[entry] += sign * tallies[start + unsigned(entry)]


@inline
def best_cut(
    criterion: Criterion, tallies: Floats, bins: Indices, total: Floats, left: Floats, slope: Slope
) -> tuple[float, int]:
    """The highest gain from sending `bins[:cut]` left, and that cut. The first of equals wins."""
    best_gain, cut = 0.0, 0
    if criterion.n_classes > 2:
        left[:] = 0.0
        for position in range(len(bins) - 1):
            add_tally(left, tallies, bins[position], 1.0)
            if is_allowed(criterion, total, left[ROWS], left[WEIGHT]):
                gain = class_gain(criterion, total, left)
                if gain > best_gain:
                    best_gain, cut = gain, position + 1
        return best_gain, cut

    rows = weight = amount = 0.0
    for position in range(len(bins) - 1):
        tally = bins[position] * CLASSES
        rows += tallies[unsigned(tally + ROWS)]
        weight += tallies[unsigned(tally + WEIGHT)]
        amount += tallies[unsigned(tally + SUM)]
        gain = _scalar_gain(criterion, total[WEIGHT], total[SUM], weight, amount)
        if slope.direction and position + 1 != slope.free_cut:
            gain *= slope.direction * (total[SUM] * weight - amount * total[WEIGHT]) > 0
        gain = gain if is_allowed(criterion, total, rows, weight) else 0.0
        cut += (position + 1 - cut) & -int(gain > best_gain)  # a branch here would often be mispredicted
        best_gain = gain if gain > best_gain else best_gain
    return best_gain, cut
