"""Split categories into two groups without trying every group, and without being fooled by many."""

import math
from typing import NamedTuple

import numpy as np

from app.engine.cuts import Criterion, add_tally, class_gain, is_allowed
from app.engine.histograms import CLASSES, ROWS, SQUARED_WEIGHT, SUM, WEIGHT, Tallies
from app.engine.jit import Floats, Indices, inline, inline_sums, unsigned
from app.engine.machine import count_of_sixteen

_POWER_ITERATIONS = 4
# How many standard deviations above chance the differences among many categories must stand.
_SIGNIFICANCE = 3.0
_FEW = 256
_SORT_GAPS = (88573, 29524, 9841, 3280, 1093, 364, 121, 40, 13, 4, 1)


class CategoryScratch(NamedTuple):
    keys: Floats  # per bin in the list being sorted
    axis: Floats  # per entry of a tally
    next_axis: Floats
    unsorted: Indices
    equals: Indices  # per rank: how many bins have taken it


def empty_category_scratch(n_bins: int, width: int) -> CategoryScratch:
    unsorted, equals = np.empty((2, _FEW + 1), np.uint32)
    return CategoryScratch(np.empty(n_bins + 16), np.empty(width), np.empty(width), unsorted, equals)


@inline
def sort_by_target(scratch: CategoryScratch, tallies: Tallies, bins: Indices, total: Floats) -> None:
    """Order the bins so that a good group is a prefix.

    For a number or two classes, ordering by the mean finds the best group (Fisher, 1958). With more, the
    first principal component of the class shares comes close (Coppersmith, Hong and Hosking, 1999).
    """
    width = len(total)
    if width == CLASSES:
        for position in range(len(bins)):
            tally = bins[position] * width
            scratch.keys[position] = tallies[unsigned(tally + SUM)] / tallies[unsigned(tally + WEIGHT)]
    else:
        _project_on_main_axis(scratch, tallies, bins, total)
    if len(bins) <= _FEW:
        _sort_by_rank(scratch, bins)
    else:
        _sort_by_gaps(scratch.keys, bins)


@inline_sums
def _project_on_main_axis(scratch: CategoryScratch, tallies: Tallies, bins: Indices, total: Floats) -> None:
    width, axis, next_axis = len(total), scratch.axis, scratch.next_axis
    for entry in range(CLASSES, width):
        axis[entry] = math.sqrt(entry) * total[entry] / total[WEIGHT]  # uneven, so that no contrast is missed
    for _ in range(_POWER_ITERATIONS + 1):
        centre = length = 0.0
        for entry in range(CLASSES, width):
            centre += axis[entry] * total[entry] / total[WEIGHT]
            next_axis[entry] = 0.0
        for position in range(len(bins)):
            tally, projection = tallies[bins[position] * width :], 0.0
            for entry in range(CLASSES, width):
                projection += axis[entry] * tally[entry]
            key = scratch.keys[position] = projection / tally[WEIGHT] - centre
            for entry in range(CLASSES, width):
                next_axis[entry] += key * tally[entry]
        for entry in range(CLASSES, width):
            length += abs(next_axis[entry])
        if length == 0:
            return
        for entry in range(CLASSES, width):
            axis[entry] = next_axis[entry] / length


@inline
def _sort_by_rank(scratch: CategoryScratch, bins: Indices) -> None:
    """Count the keys that are at most each key. That takes no branch, and is quicker for the usual few."""
    keys, equals = scratch.keys, scratch.equals
    for position in range(16):
        keys[unsigned(len(bins) + position)] = np.nan
    for position in range(len(bins)):
        scratch.unsorted[position], equals[position + 1] = bins[position], 0
        keys[position] = np.inf if np.isnan(keys[position]) else keys[position]  # so that it counts itself
    for position in range(len(bins) - 1, -1, -1):
        rank = unsigned(0)
        for start in range(0, len(bins), 16):
            rank += count_of_sixteen(keys, start, keys[unsigned(position)])
        equals[rank] += 1
        bins[rank - equals[rank]] = scratch.unsorted[unsigned(position)]


@inline
def _sort_by_gaps(keys: Floats, bins: Indices) -> None:
    """Shell sort, which needs no more room."""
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
    criterion: Criterion, tallies: Tallies, bins: Indices, total: Floats, left: Floats
) -> None:
    """Try every group, in Gray code order so that each differs from the last by one bin."""
    left[:] = 0.0
    best_gain, best_group, group = 0.0, 0, 0
    for step in range(1, 1 << (len(bins) - 1)):
        changed = 0
        while not (step >> changed) & 1:
            changed += 1
        group ^= 1 << changed
        add_tally(left, tallies, bins[changed], 1.0 if (group >> changed) & 1 else -1.0)
        if is_allowed(criterion, total, left[ROWS], left[WEIGHT]):
            gain = class_gain(criterion, total, left)
            if gain > best_gain:
                best_gain, best_group = gain, group
    placed = 0
    for position in range(len(bins)):
        if (best_group >> position) & 1:
            bins[placed], bins[position] = bins[position], bins[placed]
            placed += 1


@inline
def reliability(tallies: Tallies, bins: Indices, total: Floats, sum_of_squares: float) -> float:
    """The share of the differences among these categories that chance does not explain, or 0.

    Enough categories can be grouped to fit any target. This is a one-way analysis of variance, in which a
    row drawn twice, or weighted twice, still counts as one observation.
    """
    width, weight = len(total), total[WEIGHT]
    of_whole = between = 0.0
    for entry in range(SUM, width):
        of_whole += total[entry] * total[entry] / weight
    freedom = -total[SQUARED_WEIGHT] / weight
    for position in range(len(bins)):
        tally = bins[position] * width
        squares = float(tallies[unsigned(tally + SUM)]) ** 2
        for entry in range(CLASSES, width):
            squares += float(tallies[unsigned(tally + entry)]) ** 2
        share = 1 / tallies[unsigned(tally + WEIGHT)]
        between += squares * share
        freedom += tallies[unsigned(tally + SQUARED_WEIGHT)] * share
    between -= of_whole
    spread = (sum_of_squares if width == CLASSES else weight) - of_whole
    by_chance = freedom * spread / (weight - total[SQUARED_WEIGHT] / weight)
    if between > by_chance * (1 + _SIGNIFICANCE * math.sqrt(2 / (len(bins) - 1))):
        return float(1 - by_chance / between)
    return 0.0
