"""Order a feature's categories so that a good group is a prefix, and guard against high cardinality."""

import math
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, UInt32Array
from app.engine.compiled.intrinsics import aligned_zeros, list_set_bits
from app.engine.compiled.jit import inline, outlined, signed
from app.engine.compiled.simd import N_LANES, Lanes, lane_numbers, reduce_sum, select
from app.engine.compiled.words import load_field, no_unroll
from app.engine.growing.criteria import Criterion, is_allowed, multiclass_gain
from app.engine.growing.histograms import Histogram
from app.engine.growing.key_sort import KeySort, empty_key_sort, store_keys
from app.engine.growing.rows import CLASSES, ROWS, SQUARED_WEIGHT, SUM, WEIGHT

_POWER_ITERATIONS = 4
# How many standard deviations above chance the differences among many categories must stand.
_SIGNIFICANCE = 3.0
_ROUNDING = 1e-9


class CategoryScratch(NamedTuple):
    """One thread reuses these buffers to order categories."""

    sort: KeySort
    axis: FloatArray  # per plane
    next_axis: FloatArray
    left: FloatArray  # a group's statistics


class _CategorySums(NamedTuple):
    """These are the sums of eight categories."""

    rows: Lanes
    weight: Lanes
    target_sum: Lanes  # for regression or two classes
    squares: Lanes  # of the target's sum, or with more classes of each one's weight


def empty_category_scratch(n_bins: int, width: int) -> CategoryScratch:
    """Return the buffers for ordering up to `n_bins` categories."""
    return CategoryScratch(empty_key_sort(n_bins), np.empty(width), np.empty(width), aligned_zeros(width))


@inline
def _field(histogram: Histogram, plane: int, first: int, mask: int) -> Lanes:
    start = histogram.buffers.planes[plane] + histogram.start
    return load_field(histogram.buffers.words, start + first, 0, mask)


@inline
def _category_sums(histogram: Histogram, first: int) -> _CategorySums:
    n_planes, rows_mask, weight_unit, sum_mask, sum_unit, _ = histogram.packing
    target_sum = _field(histogram, 0, first, sum_mask) * sum_unit
    rows, weight = (
        _field(histogram, 1, first, rows_mask),
        _field(histogram, 1, first, ~rows_mask) * weight_unit,
    )
    squares = target_sum * target_sum
    if histogram.n_classes > 2:
        squares = squares + weight * weight
        for plane in range(2, n_planes):
            no_unroll()
            of_class = _field(histogram, plane, first, sum_mask) * sum_unit
            rows = rows + _field(histogram, plane, first, rows_mask)
            weight, squares = weight + of_class, squares + of_class * of_class
    if histogram.n_classes:
        rows, weight = rows + _field(histogram, 0, first, rows_mask), weight + target_sum
    return _CategorySums(rows, weight, target_sum, squares)


@inline
def list_categories(histogram: Histogram, sort: KeySort) -> int:
    """List the non-empty positions in `sort`, with their mean targets as keys, and return their number.

    For regression or two classes, the best group is a prefix of that order (Fisher, 1958).
    """
    count = 0
    for first in range(0, histogram.size, N_LANES):
        no_unroll()
        sums = _category_sums(histogram, first)
        store_keys(sort, first, sums.target_sum / sums.weight, sums.rows > 0)
        count += list_set_bits(sort.unsorted, count, sums.rows > 0, first)
    return count


@outlined
def project_on_principal_axis(histogram: Histogram, total: FloatArray, scratch: CategoryScratch) -> None:
    """Make the first principal component of the categories' class shares their keys.

    With three classes or more, a prefix of that order is nearly the best group (Coppersmith, Hong and
    Hosking, 1999).
    """
    n_planes, _, _, mask, unit, _ = histogram.packing
    axis, next_axis = scratch.axis, scratch.next_axis
    for plane in range(n_planes):
        no_unroll()
        entry = _class_entry(histogram, plane)
        axis[plane] = math.sqrt(entry) * total[entry] / total[WEIGHT]  # uneven, so that no contrast is missed
    for _ in range(_POWER_ITERATIONS + 1):
        centre = length = 0.0
        for plane in range(n_planes):
            no_unroll()
            centre += axis[plane] * total[_class_entry(histogram, plane)] / total[WEIGHT]
            next_axis[plane] = 0.0
        for first in range(0, histogram.size, N_LANES):
            no_unroll()
            projection = weight = lane_numbers() * 0.0
            for plane in range(n_planes):
                no_unroll()
                of_class = _field(histogram, plane, first, mask)
                projection, weight = projection + axis[plane] * of_class, weight + of_class
            keys = select(weight > 0, projection / weight - centre, 0.0)
            store_keys(scratch.sort, first, keys, weight > 0)
            for plane in range(n_planes):
                no_unroll()
                next_axis[plane] += reduce_sum(keys * _field(histogram, plane, first, mask)) * unit
        for plane in range(n_planes):
            no_unroll()
            length += abs(next_axis[plane])
        if length == 0:
            return
        for plane in range(n_planes):
            no_unroll()
            axis[plane] = next_axis[plane] / length


@inline
def _class_entry(histogram: Histogram, plane: int) -> int:
    """Return where a node's statistics hold the weight of this plane's class."""
    return CLASSES + signed(histogram.buffers.planes[plane] // histogram.buffers.plane_size)


@outlined
def move_best_group_first(
    criterion: Criterion,
    histogram: Histogram,
    total: FloatArray,
    scratch: CategoryScratch,
    order: UInt32Array,
) -> None:
    """Try every group of the listed categories, and fill `order` with them, the best group first.

    Groups are visited in Gray code order, so that each differs from the last by one category.
    """
    left, listed = scratch.left, scratch.sort.unsorted
    left[:] = 0.0
    best_gain, best_group, group = 0.0, 0, 0
    for step in range(1, 1 << (len(order) - 1)):
        changed = 0
        while not (step >> changed) & 1:
            changed += 1
        group ^= 1 << changed
        _add_category(left, histogram, listed[changed], 1.0 if (group >> changed) & 1 else -1.0)
        if is_allowed(criterion, total, left[ROWS], left[WEIGHT]):
            gain = multiclass_gain(criterion, total, left)
            if gain > best_gain:
                best_gain, best_group = gain, group
    placed = 0
    for rank in range(len(order)):
        order[rank] = listed[rank]
        if (best_group >> rank) & 1:
            order[placed], order[rank] = order[rank], order[placed]
            placed += 1


@inline
def _add_category(stats: FloatArray, histogram: Histogram, position: int, sign: float) -> None:
    buffers, packing = histogram.buffers, histogram.packing
    for plane in range(packing.n_planes):
        no_unroll()
        word = buffers.words[buffers.planes[plane] + histogram.start + position]
        weight = sign * (word & packing.sum_mask) * packing.sum_unit
        stats[ROWS] += sign * (word & packing.rows_mask)
        stats[WEIGHT] += weight
        stats[_class_entry(histogram, plane)] += weight


@inline
def histogram_shrinkage(histogram: Histogram, count: int, total: FloatArray, sum_of_squares: float) -> float:
    """Return the `gain_shrinkage` of a histogram with `count` non-empty categories.

    A histogram has no squared weights. They are estimated from the node's, as if weights varied equally about
    their mean within each category. That is exact for equal weights, and for categories of one row.
    """
    explained = means = spreads = squared_means = squared_spreads = lane_numbers() * 0.0
    for first in range(0, histogram.size, N_LANES):
        no_unroll()
        sums = _category_sums(histogram, first)
        inverse = select(sums.rows > 0, 1.0 / (sums.rows * sums.weight), 0.0)
        mean = sums.weight * sums.weight * inverse
        spread = mean - mean * sums.weight * inverse
        explained, means = explained + sums.squares * sums.rows * inverse, means + mean
        spreads, squared_means = spreads + spread, squared_means + mean * sums.weight
        squared_spreads = squared_spreads + spread * sums.weight
    within = total[SQUARED_WEIGHT] * (1 - _ROUNDING) - reduce_sum(squared_means)
    variation = within / reduce_sum(squared_spreads) if within > 0 else 0.0
    row_weights = reduce_sum(means) + variation * reduce_sum(spreads)
    return gain_shrinkage(reduce_sum(explained), row_weights, count, total, sum_of_squares)


@inline
def gain_shrinkage(
    explained: float, row_weights: float, count: int, total: FloatArray, sum_of_squares: float
) -> float:
    """Return the factor that shrinks a high-cardinality feature's gain, from 0 to 1.

    Enough categories can be grouped to fit any target. The factor is the share of their differences that
    chance does not explain, or 0 if those are not significant. It comes from a one-way analysis of variance,
    in which a row that is drawn or weighted twice still counts as one observation.

    Two arguments are sums over the `count` categories, of terms divided by the category's weight: `explained`
    of its squared target sum, and `row_weights` of its rows' squared weights.
    """
    weight, mean_term = total[WEIGHT], 0.0
    for entry in range(SUM, len(total)):
        mean_term += total[entry] * total[entry] / weight
    between, row_weight = explained - mean_term, total[SQUARED_WEIGHT] / weight
    total_variation = (sum_of_squares if len(total) == CLASSES else weight) - mean_term
    by_chance = (row_weights - row_weight) * total_variation / (weight - row_weight)
    if between > by_chance * (1 + _SIGNIFICANCE * math.sqrt(2 / (count - 1))):
        return float(1 - by_chance / between)
    return 0.0
