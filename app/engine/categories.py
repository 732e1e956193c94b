"""Split categories into two groups without trying every group, and without being fooled by many."""

import math
from typing import NamedTuple

import numpy as np

from app.engine.cuts import Criterion, add_tally, class_gain, is_allowed
from app.engine.histograms import CLASSES, ROWS, SQUARED_WEIGHT, SUM, WEIGHT
from app.engine.jit import Floats, Indices, inline, inline_sums

_POWER_ITERATIONS = 4
# How many standard deviations above chance the differences among many categories must stand.
_SIGNIFICANCE = 3.0
_SORT_GAPS = (88573, 29524, 9841, 3280, 1093, 364, 121, 40, 13, 4, 1)


class CategoryScratch(NamedTuple):
    keys: Floats  # per bin in the list being sorted
    axis: Floats  # per entry of a tally
    next_axis: Floats


def empty_category_scratch(n_bins: int, width: int) -> CategoryScratch:
    return CategoryScratch(np.empty(n_bins), np.empty(width), np.empty(width))


@inline
def sort_by_target(scratch: CategoryScratch, tallies: Floats, bins: Indices, total: Floats) -> None:
    """Order the bins so that a good group is a prefix.

    For a number or two classes, ordering by the mean finds the best group (Fisher, 1958). With more, the
    first principal component of the class shares comes close (Coppersmith, Hong and Hosking, 1999).
    """
    width = len(total)
    if width == CLASSES:
        for position in range(len(bins)):
            tally = bins[position] * width
            scratch.keys[position] = tallies[tally + SUM] / tallies[tally + WEIGHT]
    else:
        _project_on_main_axis(scratch, tallies, bins, total)
    _sort_together(scratch.keys, bins)


@inline_sums
def _project_on_main_axis(scratch: CategoryScratch, tallies: Floats, bins: Indices, total: Floats) -> None:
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
def _sort_together(keys: Floats, bins: Indices) -> None:
    """Shell sort: in place, and a plain insertion sort for the usual handful."""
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
    criterion: Criterion, tallies: Floats, bins: Indices, total: Floats, left: Floats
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


@inline_sums
def reliability(tallies: Floats, bins: Indices, total: Floats, sum_of_squares: float) -> float:
    """The share of the differences among these categories that chance does not explain, or 0.

    Enough categories can be grouped to fit any target. This is a one-way analysis of variance, in which a
    row drawn twice, or weighted twice, still counts as one observation.
    """
    width, weight = len(total), total[WEIGHT]
    of_whole = between = 0.0
    for entry in range(SUM, width):
        of_whole += total[entry] * total[entry] / weight
    freedom = -total[SQUARED_WEIGHT] / weight
    for category in bins:
        tally, squares = tallies[category * width :], 0.0
        for entry in range(SUM, width):
            squares += tally[entry] * tally[entry]
        between += squares / tally[WEIGHT]
        freedom += tally[SQUARED_WEIGHT] / tally[WEIGHT]
    between -= of_whole
    spread = (sum_of_squares if width == CLASSES else weight) - of_whole
    by_chance = freedom * spread / (weight - total[SQUARED_WEIGHT] / weight)
    if between > by_chance * (1 + _SIGNIFICANCE * math.sqrt(2 / (len(bins) - 1))):
        return float(1 - by_chance / between)
    return 0.0
