"""The split criteria (Gini, entropy and variance).

A gain is the weighted impurity that a split removes. Gini is the variance of the class indicators, so one
formula serves it and regression. `total` is always a node's statistics, and `left` its left child's.
"""

import math
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.compiled.jit import inline
from app.engine.compiled.simd import N_LANES, Lanes, load_lanes, log, reduce_sum, select
from app.engine.growing.rows import CLASSES, ROWS, SUM, WEIGHT

Statistics = FloatArray | tuple[float, ...]

# A child lighter than this share of its node is lost in the rounding of the node's total.
_MIN_CHILD_SHARE = 1e-12
_LOG_2 = math.log(2)
_CLASS_LANES = np.uint8(255 >> CLASSES << CLASSES)


class Criterion(NamedTuple):
    """A criterion says how splits are scored, and how few rows a child may have."""

    entropy: bool
    n_classes: int
    min_leaf: int


@inline
def _x_log_x(x: Lanes) -> Lanes:
    return x * log(select(x > 0, x, 1.0))


@inline
def _two_class_entropy(weight: Lanes, positive: Lanes) -> Lanes:
    return (_x_log_x(weight) - _x_log_x(positive) - _x_log_x(weight - positive)) / _LOG_2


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
    return _x_log_x(shares) / -_LOG_2 if criterion.entropy else shares * (1 - shares)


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
    terms = 0.0
    if criterion.entropy:  # in the order of a histogram's scan, so that equal splits round alike
        for entry in range(CLASSES, len(total)):
            if total[entry]:
                terms += class_term(criterion, weight, left_weight, total[entry], left[entry])
    else:
        lanes = select(_CLASS_LANES, _gini_terms(total, left, 0), 0.0)
        for group in range(1, len(total) // N_LANES):
            lanes = lanes + _gini_terms(total, left, group)
        terms = reduce_sum(lanes)
    return float(gain_of_class_terms(criterion, terms, weight, left_weight))


@inline
def _gini_terms(total: FloatArray, left: FloatArray, group: int) -> Lanes:
    gini = Criterion(False, 0, 0)
    return class_term(gini, total[WEIGHT], left[WEIGHT], load_lanes(total, group), load_lanes(left, group))


@inline
def class_term(
    criterion: Criterion, weight: float, left_weight: Lanes, of_total: Lanes, of_left: Lanes
) -> Lanes:
    """Return one class's term of a gain, from its weight in the node and in the left child."""
    if criterion.entropy:
        return _x_log_x(of_left) + _x_log_x(of_total - of_left) - _x_log_x(of_total)
    imbalance = of_left * weight - of_total * left_weight
    return imbalance * imbalance


@inline
def gain_of_class_terms(criterion: Criterion, terms: Lanes, weight: float, left_weight: Lanes) -> Lanes:
    """Return a split's gain from the sum of its classes' terms."""
    right_weight = weight - left_weight
    if criterion.entropy:
        return (terms + _x_log_x(weight) - _x_log_x(left_weight) - _x_log_x(right_weight)) / _LOG_2
    return terms / (left_weight * right_weight * weight)


@inline
def is_allowed(criterion: Criterion, total: Statistics, left_rows: Lanes, left_weight: Lanes) -> Lanes:
    """Return whether both children have enough rows, and the right one enough weight."""
    enough_rows = (left_rows >= criterion.min_leaf) & (total[ROWS] - criterion.min_leaf >= left_rows)
    return enough_rows & (total[WEIGHT] * (1 - _MIN_CHILD_SHARE) > left_weight)


@inline
def split_gain(
    criterion: Criterion,
    total: Statistics,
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
