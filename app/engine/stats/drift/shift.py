"""Measure the shift between two histograms, and test whether chance could explain it."""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray
from app.engine.stats.drift.population import Histogram
from app.engine.stats.p_values import g_test_p_value

COMMON_SHARE = 0.25
"""A value, or a bin, is common if it holds this share of the values that are not missing."""

# Stands in for the share of an empty bin, whose logarithm would be infinite.
_MIN_SHARE = 1e-4
# Half of Yates's correction. Without it, empty bins raise the false alarms to several times the level.
_CONTINUITY = 0.25
# More rows would add time to the exact test, and no power that a large PSI needs.
_MAX_EXACT_ROWS = 2000


class Shift(NamedTuple):
    """A shift has a size and a p-value."""

    psi: float
    """The population stability index."""
    p_value: float
    """The chance of so large a difference between two samples of one population."""


def compare_histograms(before: Histogram, after: Histogram) -> Shift:
    """Return the PSI, and the G-test with each bin at its own effective sample size."""
    sizes = np.array([before.sizes, after.sizes])
    observed = np.array([before.shares, after.shares]) * sizes
    expected = observed.sum(axis=0) * sizes / sizes.sum(axis=0)
    observed -= np.clip(observed - expected, -_CONTINUITY, _CONTINUITY)
    return Shift(psi(before.shares, after.shares), g_test_p_value(observed, expected))


def psi(before: FloatArray, after: FloatArray) -> float:
    """Return the population stability index of two sets of shares."""
    before, after = np.maximum(before, _MIN_SHARE), np.maximum(after, _MIN_SHARE)
    return float(np.sum((after - before) * np.log(after / before)))


def find_minority(shares: FloatArray) -> BoolArray | None:
    """Return a mask of a column's minority bins, or None if it has no minority.

    Where missing values (the last bin) and common values make up most of a column, the minority is the rest.
    """
    present = shares[:-1]
    is_minor = present < COMMON_SHARE * present.sum()
    if not 0 < present[is_minor].sum() <= present.sum() / 2:
        is_minor[:] = True
    return np.append(is_minor, False) if 0 < present[is_minor].sum() <= 0.5 else None


def compare_minorities(before: Histogram, after: Histogram, is_ordered: bool) -> Shift | None:
    """Return the shift within the bins of `find_minority`, or None if there are none to compare.

    They hold too few rows to move the PSI of the whole column, and often too few for a G-test. So each
    division of ordered bins in two, or each unordered bin against the rest, gets Fisher's exact test, with
    Bonferroni's correction.
    """
    if (is_minor := find_minority(before.shares)) is None:
        return None
    is_minor &= before.shares + after.shares > 0
    if is_minor.sum() < 2 or not after.shares[is_minor].any():
        return None
    counts = np.array([_effective_counts(each, is_minor) for each in (before, after)])
    totals = counts.sum(axis=1)
    parts = counts.cumsum(axis=1)[:, :-1] if is_ordered else counts
    min_p_value = min(_fisher_tail(*part, *np.rint(totals)) for part in np.rint(parts).T)
    # Half a row in each bin keeps the empty bins of so small a sample from ruling the index.
    smoothed = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    return Shift(psi(*smoothed), min(2 * parts.shape[1] * min_p_value, 1.0))


def _effective_counts(histogram: Histogram, bins: BoolArray) -> FloatArray:
    shares = histogram.shares[bins]
    return shares * float(min(histogram.sizes[bins].min(), _MAX_EXACT_ROWS / shares.sum()))


def _fisher_tail(first: float, second: float, n_first: float, n_second: float) -> float:
    """Return the smaller tail of the hypergeometric distribution, for so many hits in two samples."""
    n_hits = first + second
    hits = np.arange(max(n_hits - n_second, 0), min(n_hits, n_first) + 1)
    before = hits[:-1]
    steps = (n_first - before) * (n_hits - before) / ((before + 1) * (n_second - n_hits + before + 1))
    logs = np.append(0, np.log(steps).cumsum())
    chances = np.exp(logs - logs.max())
    return float(min(chances[hits <= first].sum(), chances[hits >= first].sum()) / chances.sum())
