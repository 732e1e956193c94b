"""Choose a numeric feature's bins: they have about equal counts, and none spans a wide gap in the values."""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, UInt32Array
from app.engine.compiled.jit import inline, kernel, outlined, unsigned

# A gap is compared with the span of this many distinct values beside it.
_WINDOW = 8
_WIDE_GAP = 6
_MIN_REPEATS = 3
# At most one bin in this many goes to a gap.
_BINS_PER_GAP = 8


class _DistinctValues(NamedTuple):
    """These arrays give a column's distinct values by rank."""

    ordered: FloatArray
    starts: UInt32Array  # where each value starts in `ordered`, and then where the last one ends


def bin_edges(values: FloatArray, max_bins: int | None) -> tuple[FloatArray, FloatArray]:
    """Return each bin's lowest and highest value. With no `max_bins`, each distinct value gets a bin."""
    ordered, starts = np.sort(values), np.empty(len(values) + 1, np.uint32)
    n_bins = _find_starts(ordered, max_bins or len(values), starts, np.empty((max_bins or 0) + 2, np.uint32))
    return ordered.take(starts[:n_bins]), ordered.take(starts[1 : n_bins + 1] - 1)


@kernel
def _find_starts(ordered: FloatArray, max_bins: int, starts: UInt32Array, first_ranks: UInt32Array) -> int:
    """Write where each bin starts in `ordered`, then where the last ends. Return the number of bins.

    `first_ranks` is scratch space for `max_bins` + 2 numbers.
    """
    n_present = len(ordered)
    while n_present and np.isnan(ordered[n_present - 1]):
        n_present -= 1
    n_values, previous = 0, np.nan
    for position in range(n_present):
        starts[unsigned(n_values)] = position
        n_values += ordered[position] != previous
        previous = ordered[position]
    starts[n_values] = n_present
    if n_values <= max_bins:
        return n_values
    n_bins = _group_values(_DistinctValues(ordered, starts[: n_values + 1]), max_bins, first_ranks)
    for bin_ in range(n_bins + 1):
        starts[bin_] = starts[first_ranks[bin_]]
    return n_bins


@inline
def _group_values(values: _DistinctValues, max_bins: int, first_ranks: UInt32Array) -> int:
    """Write the rank of each bin's first value, then the number of values. Return the number of bins.

    A rare code such as -999 would otherwise share a bin with the lowest real values, and no split could
    separate them. If there is no bin to spare for it, two others are merged, so that the rest stay as they
    are.
    """
    n_bins = _quantile_bins(values.starts, max_bins, first_ranks)
    for _ in range(max_bins // _BINS_PER_GAP):
        bin_, rank = _find_widest_gap(values, first_ranks, n_bins)
        if not rank:
            break
        for later in range(n_bins, bin_, -1):
            first_ranks[later + 1] = first_ranks[later]
        first_ranks[bin_ + 1], n_bins = rank, n_bins + 1
        if n_bins > max_bins:
            for later in range(_find_cheapest_merge(values, first_ranks, n_bins), n_bins):
                first_ranks[later] = first_ranks[later + 1]
            n_bins -= 1
    return n_bins


@inline
def _quantile_bins(starts: UInt32Array, max_bins: int, first_ranks: UInt32Array) -> int:
    """Divide the values into bins of even size, and count them. A very common value uses up only one."""
    bin_size, so_far, n_bins, n_passed, start = _target_bin_size(starts, max_bins), 0.0, 1, 1, 0
    share = bin_size * (1 - 1e-9)  # rounding must not join two common values
    for value in range(len(starts) - 2):
        end = int(np.int64(starts[value + 1]))
        so_far, start = so_far + min(end - start, bin_size), end
        if n_passed < max_bins and so_far >= n_passed * share:
            first_ranks[n_bins], n_bins = value + 1, n_bins + 1
            while so_far >= n_passed * share:
                n_passed += 1
    first_ranks[0], first_ranks[n_bins] = 0, len(starts) - 1
    return n_bins


@inline
def _target_bin_size(starts: UInt32Array, n_groups: int) -> float:
    """Return the size of the other bins, once every value that would overfill one has its own."""
    share, before = starts[-1] / n_groups, np.inf
    while share < before:
        n_common, left_over = 0, np.int64(starts[-1])
        for value in range(len(starts) - 1):
            count = np.int64(starts[value + 1]) - np.int64(starts[value])
            n_common, left_over = n_common + (count > share), left_over - count * (count > share)
        share, before = left_over / (n_groups - n_common), share
    return float(before)


@inline
def _find_widest_gap(values: _DistinctValues, first_ranks: UInt32Array, n_bins: int) -> tuple[int, int]:
    """Return the bin with the widest gap that should end a bin, and the rank above that gap, or 0 if none."""
    widest, found_bin, found_rank = 0.0, 0, 0
    n_values = len(values.starts) - 1
    for bin_ in range(n_bins):
        first, end = _at(first_ranks, bin_), _at(first_ranks, bin_ + 1)
        # Within the column, a gap counts only if it is wider than a whole bin beside it.
        smallest = min(
            _width(values, first_ranks, bin_ - 1, n_bins), _width(values, first_ranks, bin_ + 1, n_bins)
        )
        is_at_end = first < _WINDOW or end > n_values - _WINDOW
        if not is_at_end and _span(values, first, end - 1) <= 2 * smallest:
            continue
        for rank in range(first + 1, end):
            gap = _span(values, rank - 1, rank)
            is_candidate = gap > smallest or rank <= _WINDOW or rank >= n_values - _WINDOW
            if gap > widest and is_candidate and _is_separating_gap(values, rank):
                widest, found_bin, found_rank = gap, bin_, rank
    return found_bin, found_rank


@inline
def _find_cheapest_merge(values: _DistinctValues, first_ranks: UInt32Array, n_bins: int) -> int:
    """Return the bin that is best merged with the one before it: both are narrow and have few rows."""
    smallest, cheapest = np.inf, 1
    for bin_ in range(1, n_bins):
        first, end = _at(first_ranks, bin_ - 1), _at(first_ranks, bin_ + 1)
        cost = _span(values, first, end - 1) * _count(values, first, end) ** 2
        if cost < smallest and not _is_separating_gap(values, _at(first_ranks, bin_)):
            smallest, cheapest = cost, bin_
    return cheapest


@outlined
def _is_separating_gap(values: _DistinctValues, rank: int) -> bool:
    """Return whether the gap below this rank separates values of different kinds, as codes and amounts."""
    n_values = len(values.starts) - 1
    gap = _span(values, rank - 1, rank)
    below = _span(values, rank - _WINDOW, rank - 1) if rank >= _WINDOW else np.inf
    above = _span(values, rank, rank + _WINDOW - 1) if rank + _WINDOW <= n_values else np.inf
    if gap > _WIDE_GAP * min(below, above):
        return True
    if rank <= _WINDOW and above < np.inf:
        highest, next_value = _value(values, rank - 1), _value(values, rank)
        are_negative_codes = highest <= -1 and next_value >= 0 and highest % 1 == 0
        return are_negative_codes or _are_special_codes(values, 0, rank, rank, gap, above)
    if rank >= n_values - _WINDOW and below < np.inf:
        return _are_special_codes(values, rank, n_values, rank - _WINDOW, gap, below)
    return False


@inline
def _are_special_codes(
    values: _DistinctValues, first: int, end: int, window: int, gap: float, window_span: float
) -> bool:
    """Return whether the few values at one end lie close together and repeat, unlike their neighbours."""
    n_rows = _count(values, first, end)
    if n_rows < _MIN_REPEATS or _WIDE_GAP * _span(values, first, end - 1) > gap:
        return False
    repeats_more = n_rows / (end - first) > _MIN_REPEATS * _count(values, window, window + _WINDOW) / _WINDOW
    return repeats_more or gap > window_span


@inline
def _width(values: _DistinctValues, first_ranks: UInt32Array, bin_: int, n_bins: int) -> float:
    """Return the span of a bin's values, or infinity past either end."""
    if not 0 <= bin_ < n_bins:
        return np.inf
    return _span(values, _at(first_ranks, bin_), _at(first_ranks, bin_ + 1) - 1)


@inline
def _span(values: _DistinctValues, low: int, high: int) -> float:
    return _value(values, high) - _value(values, low)


@inline
def _value(values: _DistinctValues, rank: int) -> float:
    return float(values.ordered[values.starts[unsigned(rank)]])


@inline
def _count(values: _DistinctValues, first: int, end: int) -> float:
    return float(_at(values.starts, end) - _at(values.starts, first))


@inline
def _at(indices: UInt32Array, position: int) -> int:
    """Return an entry as a signed number, since numba turns a mix of signed and unsigned ones into floats."""
    return int(np.int64(indices[unsigned(position)]))
