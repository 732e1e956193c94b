"""Turn a histogram into prefix sums, and scan those for the best split, eight positions at a time.

The prefix sums have a plane for each of the histogram's. For classification each includes those before it, so
the last is always that of all rows.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import UInt32Array
from app.engine.compiled.jit import inline, signed, unsigned
from app.engine.compiled.simd import N_LANES, Lanes, lane_numbers, reduce_max, reduce_min, select
from app.engine.compiled.words import fill_eight, load_field, move_prefix_sums, no_unroll
from app.engine.growing.criteria import Criterion, class_term, gain_of_class_terms, is_allowed, split_gain
from app.engine.growing.histograms import Histogram
from app.engine.growing.rows import WEIGHT


class Cut(NamedTuple):
    """A cut sends the prefix up to and including `last_left` to the left child."""

    gain: float
    last_left: int
    missing_left: bool


@inline
def accumulate(histogram: Histogram) -> None:
    """Move a histogram to its prefix sums."""
    for plane in range(histogram.packing.n_planes):
        no_unroll()
        source, target, addends = _plane_starts(histogram, plane)
        move_prefix_sums(histogram.buffers.words, source, target, addends, histogram.size)


@inline
def accumulate_in_order(histogram: Histogram, order: UInt32Array) -> None:
    """Move a histogram to its prefix sums, taking its non-empty positions in this order."""
    words = histogram.buffers.words
    for plane in range(histogram.packing.n_planes):
        no_unroll()
        source, target, addends = _plane_starts(histogram, plane)
        running = total = 0
        for rank in range(len(order)):
            no_unroll()
            cell = unsigned(source) + order[rank]
            running, words[cell] = running + words[cell], 0
            words[unsigned(target + rank)] = total = running + words[unsigned(addends + rank)]
        fill_eight(words, target + len(order), total)


@inline
def _plane_starts(histogram: Histogram, plane: int) -> tuple[int, int, int]:
    """Return where a plane starts in the histogram and in the prefix sums, and where those to add do."""
    source = histogram.buffers.planes[plane] + histogram.start
    return source, _sums(histogram, plane), _sums(histogram, plane - 1 if histogram.n_classes else -1)


@inline
def _sums(histogram: Histogram, plane: int) -> int:
    """Return where a plane's prefix sums start. Those of plane -1 are all zero."""
    return histogram.buffers.zero_plane + (plane + 1) * histogram.buffers.plane_size + histogram.start


@inline
def rows_before(histogram: Histogram, end: int) -> int:
    """Return the number of rows in the first `end` entries of an accumulated histogram."""
    word = histogram.buffers.words[unsigned(_sums(histogram, histogram.packing.n_planes - 1) + end - 1)]
    return signed(word & histogram.packing.rows_mask & -signed(end > 0))


@inline
def best_cut(criterion: Criterion, histogram: Histogram, n_present: int, direction: int) -> Cut:
    """Return the best cut of an accumulated histogram. The first tie wins.

    The entries after the first `n_present` hold missing values, which are tried on the right, and then on the
    left. `direction` is 1 if the right child must have the higher mean, -1 the lower, and 0 for either.
    """
    n_rows = rows_before(histogram, histogram.size)
    best_gain, last_left, is_missing_left = 0.0, 0.0, False
    for missing_left in range(1 + (0 < rows_before(histogram, n_present) < n_rows)):
        gain, position = _scan(criterion, histogram, n_present, missing_left, direction)
        last_left = select(gain > best_gain, position, last_left)  # a branch would often be mispredicted
        best_gain, is_missing_left = max(best_gain, gain), (gain > best_gain) & (missing_left > 0)
    return Cut(best_gain, int(last_left), is_missing_left)


class _PlaneSums(NamedTuple):
    """These locate a plane's prefix sums, with its total and what starts in the left child."""

    start: int
    total: int
    extra_left: int


@inline
def _plane_sums(histogram: Histogram, plane: int, n_present: int, missing_left: int) -> _PlaneSums:
    words, start = histogram.buffers.words, _sums(histogram, plane)
    total = words[unsigned(start + histogram.size - 1)]
    return _PlaneSums(start, total, total - words[unsigned(start + n_present - 1)] & -missing_left)


@inline
def _left_field(histogram: Histogram, sums: _PlaneSums, first: int, mask: int) -> Lanes:
    return load_field(histogram.buffers.words, sums.start + first, sums.extra_left, mask)


@inline
def _scan(
    criterion: Criterion, histogram: Histogram, n_present: int, missing_left: int, direction: int
) -> tuple[float, float]:
    n_planes, rows_mask, weight_unit, sum_mask, sum_unit, _ = histogram.packing
    of_all = _plane_sums(histogram, n_planes - 1, n_present, missing_left)
    of_target = _plane_sums(histogram, 0, n_present, missing_left)
    # The rounded sums, unlike the node's own, leave exactly the right child once the left is taken away.
    weight, target_sum = (of_all.total & ~rows_mask) * weight_unit, (of_target.total & sum_mask) * sum_unit
    total = float(of_all.total & rows_mask), weight, 0.0, target_sum
    # The split that sets missing values apart is tried once, and is free of the monotone constraint.
    rows_apart = -1 if missing_left else rows_before(histogram, n_present)
    positions = lane_numbers()
    best_gains = best_positions = positions * 0.0
    for first in range(0, n_present, N_LANES):
        no_unroll()
        rows = _left_field(histogram, of_all, first, rows_mask)
        left_weight = _left_field(histogram, of_all, first, ~rows_mask) * weight_unit
        if criterion.n_classes > 2:
            terms = _sum_class_terms(
                criterion, histogram, first, n_present, missing_left, weight, left_weight
            )
            gains = gain_of_class_terms(criterion, terms, total[WEIGHT], left_weight)
            gains = select(is_allowed(criterion, total, rows, left_weight), gains, 0.0)
        else:
            left_sum = _left_field(histogram, of_target, first, sum_mask) * sum_unit
            gains = split_gain(criterion, total, rows, left_weight, left_sum, direction, rows == rows_apart)
        gains = select(rows > float(of_all.extra_left & rows_mask), gains, 0.0)
        best_positions = select(gains > best_gains, positions, best_positions)
        best_gains, positions = select(gains > best_gains, gains, best_gains), positions + N_LANES
    gain = reduce_max(best_gains)
    return gain, reduce_min(select(best_gains == gain, best_positions, np.inf))


@inline
def _sum_class_terms(
    criterion: Criterion,
    histogram: Histogram,
    first: int,
    n_present: int,
    missing_left: int,
    weight: float,
    left_weight: Lanes,
) -> Lanes:
    mask, unit = histogram.packing.sum_mask, histogram.packing.sum_unit
    terms = left_before = lane_numbers() * 0.0
    total_before = 0.0
    for plane in range(histogram.packing.n_planes):
        no_unroll()
        sums = _plane_sums(histogram, plane, n_present, missing_left)
        total, left = (sums.total & mask) * unit, _left_field(histogram, sums, first, mask) * unit
        terms = terms + class_term(criterion, weight, left_weight, total - total_before, left - left_before)
        total_before, left_before = total, left
    return terms
