"""Split a categorical feature's categories into two groups, and guard against high cardinality."""

import math
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, UInt32Array
from app.engine.compiled.intrinsics import count_of_sixteen
from app.engine.compiled.jit import inline, inline_sums, unsigned
from app.engine.growing.criteria import Criterion, add_bin_stats, is_allowed, multiclass_gain
from app.engine.growing.histograms import CLASSES, ROWS, SQUARED_WEIGHT, SUM, WEIGHT, BinStats

_POWER_ITERATIONS = 4
# How many standard deviations above chance the differences among many categories must stand.
_SIGNIFICANCE = 3.0
_MAX_RANK_SORT = 256
_SORT_GAPS = (88573, 29524, 9841, 3280, 1093, 364, 121, 40, 13, 4, 1)


class CategoryScratch(NamedTuple):
    """One thread reuses these buffers to sort categories."""

    keys: FloatArray  # per bin in the list being sorted
    axis: FloatArray  # per statistic
    next_axis: FloatArray
    unsorted: UInt32Array
    n_ties: UInt32Array  # per rank: how many bins have taken it


def empty_category_scratch(n_bins: int, width: int) -> CategoryScratch:
    """Return the buffers for sorting up to `n_bins` categories."""
    unsorted, n_ties = np.empty((2, _MAX_RANK_SORT + 1), np.uint32)
    return CategoryScratch(np.empty(n_bins + 16), np.empty(width), np.empty(width), unsorted, n_ties)


@inline
def sort_by_target(
    scratch: CategoryScratch, bin_stats: BinStats, bins: UInt32Array, total: FloatArray
) -> None:
    """Order the bins so that a good group of categories is a prefix.

    For regression or two classes, ordering by the mean finds the best group (Fisher, 1958). With more
    classes, the first principal component of the class shares comes close (Coppersmith, Hong and Hosking,
    1999).
    """
    width = len(total)
    if width == CLASSES:
        for position in range(len(bins)):
            stats = bins[position] * width
            scratch.keys[position] = bin_stats[unsigned(stats + SUM)] / bin_stats[unsigned(stats + WEIGHT)]
    else:
        _project_on_principal_axis(scratch, bin_stats, bins, total)
    if len(bins) <= _MAX_RANK_SORT:
        _rank_sort(scratch, bins)
    else:
        _shell_sort(scratch.keys, bins)


@inline_sums
def _project_on_principal_axis(
    scratch: CategoryScratch, bin_stats: BinStats, bins: UInt32Array, total: FloatArray
) -> None:
    width, axis, next_axis = len(total), scratch.axis, scratch.next_axis
    for entry in range(CLASSES, width):
        axis[entry] = math.sqrt(entry) * total[entry] / total[WEIGHT]  # uneven, so that no contrast is missed
    for _ in range(_POWER_ITERATIONS + 1):
        centre = length = 0.0
        for entry in range(CLASSES, width):
            centre += axis[entry] * total[entry] / total[WEIGHT]
            next_axis[entry] = 0.0
        for position in range(len(bins)):
            stats, projection = bin_stats[bins[position] * width :], 0.0
            for entry in range(CLASSES, width):
                projection += axis[entry] * stats[entry]
            key = scratch.keys[position] = projection / stats[WEIGHT] - centre
            for entry in range(CLASSES, width):
                next_axis[entry] += key * stats[entry]
        for entry in range(CLASSES, width):
            length += abs(next_axis[entry])
        if length == 0:
            return
        for entry in range(CLASSES, width):
            axis[entry] = next_axis[entry] / length


@inline
def _rank_sort(scratch: CategoryScratch, bins: UInt32Array) -> None:
    """Sort a few bins by counting the keys that are at most each key, which takes no branch."""
    keys, n_ties = scratch.keys, scratch.n_ties
    for position in range(16):
        keys[unsigned(len(bins) + position)] = np.nan
    for position in range(len(bins)):
        scratch.unsorted[position], n_ties[position + 1] = bins[position], 0
        keys[position] = np.inf if np.isnan(keys[position]) else keys[position]  # so that it counts itself
    for position in range(len(bins) - 1, -1, -1):
        rank = unsigned(0)
        for start in range(0, len(bins), 16):
            rank += count_of_sixteen(keys, start, keys[unsigned(position)])
        n_ties[rank] += 1
        bins[rank - n_ties[rank]] = scratch.unsorted[unsigned(position)]


@inline
def _shell_sort(keys: FloatArray, bins: UInt32Array) -> None:
    """Sort many bins by their keys, in place."""
    for gap in _SORT_GAPS:
        if gap > 1 and 3 * gap > len(bins):
            continue
        for position in range(gap, len(bins)):
            key, moved = keys[position], bins[position]
            while position >= gap and keys[position - gap] > key:
                keys[position], bins[position] = keys[position - gap], bins[position - gap]
                position -= gap
            keys[position], bins[position] = key, moved


@inline
def move_best_group_first(
    criterion: Criterion, bin_stats: BinStats, bins: UInt32Array, total: FloatArray, left: FloatArray
) -> None:
    """Try every group of categories, and move the best one to the front of `bins`.

    Groups are visited in Gray code order, so that each differs from the last by one bin.
    """
    left[:] = 0.0
    best_gain, best_group, group = 0.0, 0, 0
    for step in range(1, 1 << (len(bins) - 1)):
        changed = 0
        while not (step >> changed) & 1:
            changed += 1
        group ^= 1 << changed
        add_bin_stats(left, bin_stats, bins[changed], 1.0 if (group >> changed) & 1 else -1.0)
        if is_allowed(criterion, total, left[ROWS], left[WEIGHT]):
            gain = multiclass_gain(criterion, total, left)
            if gain > best_gain:
                best_gain, best_group = gain, group
    placed = 0
    for position in range(len(bins)):
        if (best_group >> position) & 1:
            bins[placed], bins[position] = bins[position], bins[placed]
            placed += 1


@inline
def gain_shrinkage(bin_stats: BinStats, bins: UInt32Array, total: FloatArray, sum_of_squares: float) -> float:
    """Return the factor that shrinks a high-cardinality feature's gain, from 0 to 1.

    Enough categories can be grouped to fit any target. The factor is the share of their differences that
    chance does not explain, or 0 if those are not significant. It comes from a one-way analysis of variance,
    in which a row that is drawn or weighted twice still counts as one observation.
    """
    width, weight = len(total), total[WEIGHT]
    mean_term = between = 0.0
    for entry in range(SUM, width):
        mean_term += total[entry] * total[entry] / weight
    degrees_of_freedom = -total[SQUARED_WEIGHT] / weight
    for position in range(len(bins)):
        stats = bins[position] * width
        squares = float(bin_stats[unsigned(stats + SUM)]) ** 2
        for entry in range(CLASSES, width):
            squares += float(bin_stats[unsigned(stats + entry)]) ** 2
        share = 1 / bin_stats[unsigned(stats + WEIGHT)]
        between += squares * share
        degrees_of_freedom += bin_stats[unsigned(stats + SQUARED_WEIGHT)] * share
    between -= mean_term
    total_variation = (sum_of_squares if width == CLASSES else weight) - mean_term
    by_chance = degrees_of_freedom * total_variation / (weight - total[SQUARED_WEIGHT] / weight)
    if between > by_chance * (1 + _SIGNIFICANCE * math.sqrt(2 / (len(bins) - 1))):
        return float(1 - by_chance / between)
    return 0.0
