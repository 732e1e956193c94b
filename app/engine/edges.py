"""Group a number's values into bins of about equal count."""

import numpy as np

from app.engine.jit import Floats, Indices, inline, kernel, unsigned


def bin_edges(values: Floats, max_bins: int | None) -> tuple[Floats, Floats]:
    """Each bin's lowest and highest value. With no `max_bins`, each distinct value gets a bin of its own."""
    ordered, starts = np.sort(values), np.empty(len(values) + 1, np.uint32)
    n_bins = _find_starts(ordered, max_bins or len(values), starts)
    return ordered.take(starts[:n_bins]), ordered.take(starts[1 : n_bins + 1] - 1)


@kernel
def _find_starts(ordered: Floats, max_bins: int, starts: Indices) -> int:
    """Write where each bin starts, and then where the last one ends. Returns how many there are."""
    n_present = len(ordered)
    while n_present and np.isnan(ordered[n_present - 1]):
        n_present -= 1
    n_values, previous = 0, np.nan
    for position in range(n_present):
        starts[unsigned(n_values)] = position
        n_values += ordered[position] != previous
        previous = ordered[position]
    starts[n_values] = n_present
    n_bins = n_values if n_values <= max_bins else _merge(starts[: n_values + 1], max_bins)
    starts[n_bins] = n_present
    return n_bins


@inline
def _merge(starts: Indices, max_bins: int) -> int:
    """Keep the starts that part the values into even groups. A very common value uses up one, not many."""
    most, so_far, n_bins, n_passed, start = _even_share(starts, max_bins), 0.0, 1, 1, 0
    share = most * (1 - 1e-9)  # rounding must not join two common values
    for value in range(len(starts) - 2):
        end = int(np.int64(starts[value + 1]))
        so_far, start = so_far + min(end - start, most), end
        if n_passed < max_bins and so_far >= n_passed * share:
            starts[n_bins], n_bins = end, n_bins + 1
            while so_far >= n_passed * share:
                n_passed += 1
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
