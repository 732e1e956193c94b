"""Group a number's values into bins of about equal count, none of which spans a wide gap."""

from typing import NamedTuple

import numpy as np

from app.engine.jit import Floats, Indices, inline, kernel, shared, unsigned

# A gap is compared with the span of this many distinct values beside it.
_WINDOW = 8
_WIDE_GAP = 6
_FEWEST_REPEATS = 3
# At most one bin in this many goes to a gap.
_BINS_A_GAP = 8


class _Values(NamedTuple):
    """A column's distinct values, by rank."""

    ordered: Floats
    starts: Indices  # where each value starts in `ordered`, and then where the last one ends


def bin_edges(values: Floats, max_bins: int | None) -> tuple[Floats, Floats]:
    """Each bin's lowest and highest value. With no `max_bins`, each distinct value gets a bin of its own."""
    ordered, starts = np.sort(values), np.empty(len(values) + 1, np.uint32)
    n_bins = _find_starts(ordered, max_bins or len(values), starts, np.empty((max_bins or 0) + 2, np.uint32))
    return ordered.take(starts[:n_bins]), ordered.take(starts[1 : n_bins + 1] - 1)


@kernel
def _find_starts(ordered: Floats, max_bins: int, starts: Indices, firsts: Indices) -> int:
    """Write where each bin starts, and then where the last one ends. Returns how many there are.

    `firsts` is working space for `max_bins` + 2 numbers.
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
    n_bins = _group(_Values(ordered, starts[: n_values + 1]), max_bins, firsts)
    for bin_ in range(n_bins + 1):
        starts[bin_] = starts[firsts[bin_]]
    return n_bins


@inline
def _group(values: _Values, max_bins: int, firsts: Indices) -> int:
    """Write the rank of each bin's first value, and then the number of values. Returns the number of bins.

    A rare code such as -999 would otherwise share a bin with the lowest real values, and no split could part
    them. Where there is no bin to spare for it, two others are joined, so that the rest stay as they are.
    """
    n_bins = _merge(values.starts, max_bins, firsts)
    for _ in range(max_bins // _BINS_A_GAP):
        bin_, rank = _find_widest_gap(values, firsts, n_bins)
        if not rank:
            break
        for later in range(n_bins, bin_, -1):
            firsts[later + 1] = firsts[later]
        firsts[bin_ + 1], n_bins = rank, n_bins + 1
        if n_bins > max_bins:
            for later in range(_find_cheapest_join(values, firsts, n_bins), n_bins):
                firsts[later] = firsts[later + 1]
            n_bins -= 1
    return n_bins


@inline
def _merge(starts: Indices, max_bins: int, firsts: Indices) -> int:
    """Part the values into even groups. A very common value uses up one, not many."""
    most, so_far, n_bins, n_passed, start = _even_share(starts, max_bins), 0.0, 1, 1, 0
    share = most * (1 - 1e-9)  # rounding must not join two common values
    for value in range(len(starts) - 2):
        end = int(np.int64(starts[value + 1]))
        so_far, start = so_far + min(end - start, most), end
        if n_passed < max_bins and so_far >= n_passed * share:
            firsts[n_bins], n_bins = value + 1, n_bins + 1
            while so_far >= n_passed * share:
                n_passed += 1
    firsts[0], firsts[n_bins] = 0, len(starts) - 1
    return n_bins


@inline
def _even_share(starts: Indices, n_groups: int) -> float:
    """The size of the other groups, once every value that would overfill one has its own."""
    share, before = starts[-1] / n_groups, np.inf
    while share < before:
        n_common, left_over = 0, np.int64(starts[-1])
        for value in range(len(starts) - 1):
            count = np.int64(starts[value + 1]) - np.int64(starts[value])
            n_common, left_over = n_common + (count > share), left_over - count * (count > share)
        share, before = left_over / (n_groups - n_common), share
    return float(before)


@inline
def _find_widest_gap(values: _Values, firsts: Indices, n_bins: int) -> tuple[int, int]:
    """Return the bin with the widest gap that should end a bin, and the rank above that gap, or 0 if none."""
    widest, found_bin, found_rank = 0.0, 0, 0
    n_values = len(values.starts) - 1
    for bin_ in range(n_bins):
        first, end = _at(firsts, bin_), _at(firsts, bin_ + 1)
        # Within the column, a gap counts only if it is wider than a whole bin beside it.
        least = min(_width(values, firsts, bin_ - 1, n_bins), _width(values, firsts, bin_ + 1, n_bins))
        is_at_end = first < _WINDOW or end > n_values - _WINDOW
        if not is_at_end and _span(values, first, end - 1) <= 2 * least:
            continue
        for rank in range(first + 1, end):
            gap = _span(values, rank - 1, rank)
            is_candidate = gap > least or rank <= _WINDOW or rank >= n_values - _WINDOW
            if gap > widest and is_candidate and _parts_values(values, rank):
                widest, found_bin, found_rank = gap, bin_, rank
    return found_bin, found_rank


@inline
def _find_cheapest_join(values: _Values, firsts: Indices, n_bins: int) -> int:
    """Return the bin that is best joined to the one before it: the two are narrow, and have few rows."""
    least, cheapest = np.inf, 1
    for bin_ in range(1, n_bins):
        first, end = _at(firsts, bin_ - 1), _at(firsts, bin_ + 1)
        cost = _span(values, first, end - 1) * _count(values, first, end) ** 2
        if cost < least and not _parts_values(values, _at(firsts, bin_)):
            least, cheapest = cost, bin_
    return cheapest


@shared
def _parts_values(values: _Values, rank: int) -> bool:
    """Tell whether the gap below this rank lies between values of different kinds, as codes and amounts."""
    n_values = len(values.starts) - 1
    gap = _span(values, rank - 1, rank)
    below = _span(values, rank - _WINDOW, rank - 1) if rank >= _WINDOW else np.inf
    above = _span(values, rank, rank + _WINDOW - 1) if rank + _WINDOW <= n_values else np.inf
    if gap > _WIDE_GAP * min(below, above):
        return True
    if rank <= _WINDOW and above < np.inf:
        highest, next_value = _value(values, rank - 1), _value(values, rank)
        are_negative_codes = highest <= -1 and next_value >= 0 and highest % 1 == 0
        return are_negative_codes or _stands_apart(values, 0, rank, rank, gap, above)
    if rank >= n_values - _WINDOW and below < np.inf:
        return _stands_apart(values, rank, n_values, rank - _WINDOW, gap, below)
    return False


@inline
def _stands_apart(values: _Values, first: int, end: int, window: int, gap: float, window_span: float) -> bool:
    """Tell whether the few values at one end lie close together and repeat, unlike those beside them."""
    n_rows = _count(values, first, end)
    if n_rows < _FEWEST_REPEATS or _WIDE_GAP * _span(values, first, end - 1) > gap:
        return False
    repeats_more = (
        n_rows / (end - first) > _FEWEST_REPEATS * _count(values, window, window + _WINDOW) / _WINDOW
    )
    return repeats_more or gap > window_span


@inline
def _width(values: _Values, firsts: Indices, bin_: int, n_bins: int) -> float:
    """Return the span of a bin's values, or infinity past either end."""
    if not 0 <= bin_ < n_bins:
        return np.inf
    return _span(values, _at(firsts, bin_), _at(firsts, bin_ + 1) - 1)


@inline
def _span(values: _Values, low: int, high: int) -> float:
    return _value(values, high) - _value(values, low)


@inline
def _value(values: _Values, rank: int) -> float:
    return float(values.ordered[values.starts[unsigned(rank)]])


@inline
def _count(values: _Values, first: int, end: int) -> float:
    return float(_at(values.starts, end) - _at(values.starts, first))


@inline
def _at(indices: Indices, position: int) -> int:
    """Return an entry as a signed number, since numba turns a mix of signed and unsigned ones into floats."""
    return int(np.int64(indices[unsigned(position)]))
