"""Find a leaf's best split from its histogram, by Newton's gain with an L2 penalty."""

import math
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, IntArray
from app.engine.compiled.jit import inline, unsigned
from app.engine.compiled.random import random_below, random_bits
from app.engine.learners.boosting.histograms import accumulate
from app.engine.learners.boosting.state import Int64Array, Record, gradient_of, hessian_of

_ZERO = np.float32(0)
_CATEGORY_SMOOTHING = np.float32(3)  # a hessian
_HANDICAP_PER_DOUBLING = 0.075
# A candidate is one integer: its gain's bits, of which the lowest eight give way to its bin.
_BIN_BITS = np.int32(255)


class Search(NamedTuple):
    """These are the numbers that the search of one leaf needs, in the precision of its vectorised loops."""

    sums: int
    gradient_unit: np.float32
    hessian_unit: np.float32
    l2: np.float32
    min_hessian: np.float32
    lower: np.float32
    upper: np.float32
    is_monotone: bool


@inline
def start_search(leaf: Record, settings: Record, step: Record) -> Search:
    return Search(
        leaf.sums,
        np.float32(step.gradient_unit),
        np.float32(step.hessian_unit),
        np.float32(settings.l2),
        np.float32(leaf.min_hessian),
        np.float32(leaf.lower),
        np.float32(leaf.upper),
        settings.is_monotone,
    )


@inline
def sample_columns(seed: np.uint64, n_draws: int, is_sampled: BoolArray) -> None:
    """Mark `n_draws` columns at random."""
    if n_draws >= len(is_sampled):
        for column in range(len(is_sampled)):
            is_sampled[column] = True
        return
    for column in range(len(is_sampled)):
        is_sampled[column] = random_below(seed, column, len(is_sampled) - column) < n_draws
        n_draws -= is_sampled[column]


@inline
def child_seeds(seed: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the seeds of a leaf's children. Its draws from 0 up are for `sample_columns`."""
    return random_bits(seed, -2), random_bits(seed, -3)


@inline
def random_share(seed: np.uint64, column: int) -> float:
    """Return a leaf's random number from 0 to 1 for a column."""
    return random_below(seed, -4 - column, 1 << 24) / (1 << 24)


@inline
def leaf_value(sums: int, lower: float, upper: float, l2: float, step: Record) -> float:
    """Return the Newton step of a leaf with these sums, within its bounds."""
    curvature = max(hessian_of(sums), 1) * step.hessian_unit + l2
    return float(min(max(-gradient_of(sums) * step.gradient_unit / curvature, lower), upper))


@inline
def find_threshold(cumulative: Int64Array, column: Record, search: Search) -> tuple[float, int, bool, int]:
    """Return the best split of ordered bins: its gain, `last_bin`, `missing_goes_right` and left sums."""
    missing = cumulative[0] if column.is_ordered else 0
    best, held_back = np.int32(0), 0
    for attempt in range(2 if missing else 1):
        # Missing values are in bin 0, so they go left unless their sums are held back.
        offset = 0 if attempt else missing
        candidate = _best_candidate(cumulative, offset, column.monotone, search)
        if candidate | _BIN_BITS > best | _BIN_BITS:
            best, held_back = candidate, offset
    if best <= _BIN_BITS:
        return 0.0, 0, False, 0
    first = last = int(_BIN_BITS - (best & _BIN_BITS))
    left, goes_right = cumulative[first] - held_back, held_back != 0
    gain = _gain(np.int32(best & ~_BIN_BITS).view(np.float32), search)
    if not column.is_ordered:
        return gain, first, False, left
    if left == missing and not goes_right:  # the missing values against all others
        return gain, column.n_bins - 1, True, search.sums - left
    while last + 1 < column.n_bins and cumulative[last + 1] == cumulative[first]:
        last += 1
    if not missing:
        goes_right = bool(2 * hessian_of(left) < hessian_of(search.sums))
    # The threshold goes in the middle of any bins that this leaf has no rows in.
    return gain, last if last + 1 == column.n_bins else (first + last) // 2, goes_right, left


@inline
def order_categories(bins: Int64Array, search: Search, keys: IntArray, cumulative: Int64Array) -> None:
    """Write the cumulative sums of the bins in the order of their smoothed steps, and their ranks to `keys`.

    An empty bin ranks with the leaf's average. `keys` has room for twice the bins.
    """
    size = len(bins)
    mean = np.float32(gradient_of(search.sums)) / np.float32(max(int(hessian_of(search.sums)), 1))
    smoothing, unranked = _CATEGORY_SMOOTHING / search.hessian_unit, keys[size:]
    for bin_ in range(size):
        gradient, hessian = np.float32(gradient_of(bins[bin_])), np.float32(hessian_of(bins[bin_]))
        bits = np.float32((gradient - mean * hessian) / (hessian + smoothing)).view(np.int32)
        unranked[bin_] = (bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~_BIN_BITS | bin_  # sorts as the float does
    for bin_ in range(size):
        rank = np.int32(0)
        for first in range(0, size, 16):
            for lane in range(16):
                rank = np.int32(rank + (unranked[unsigned(first + lane)] < unranked[bin_]))
        keys[bin_], cumulative[unsigned(rank)] = rank, bins[bin_]
    accumulate(cumulative)


def threshold_handicap(n_bins: int) -> float:
    """Return what an ordered column's score loses for its choice of thresholds.

    The best of many thresholds scores higher than a single one on mere noise. Without this handicap, amounts
    would win splits from counts and flags that tell more.
    """
    return _HANDICAP_PER_DOUBLING * math.log2(max(n_bins - 2, 1))


@inline
def category_handicap(bins: Int64Array) -> float:
    """Return how much better than a fixed split the best set of these categories scores on mere noise.

    Dividing k normal means by their signs gives a z-score of about the square root of 2k / pi. Without this
    handicap, a feature with many categories would win splits that tell nothing.
    """
    n_categories = 0
    for bin_ in range(len(bins)):
        n_categories += bins[bin_] != 0
    return float(np.sqrt(2 / np.pi) * (np.sqrt(max(n_categories - 1, 1)) - 1))


@inline
def _best_candidate(cumulative: Int64Array, offset: int, monotone: int, search: Search) -> np.int32:
    """Return the best split after any bin, as a candidate. Of equal ones, it is the first."""
    best, direction = np.int32(0), np.float32(monotone)
    for bin_ in range(len(cumulative)):
        left = cumulative[bin_] - offset
        right = search.sums - left
        left_gradient = np.float32(gradient_of(left)) * search.gradient_unit
        right_gradient = np.float32(gradient_of(right)) * search.gradient_unit
        left_hessian = np.float32(hessian_of(left)) * search.hessian_unit
        right_hessian = np.float32(hessian_of(right)) * search.hessian_unit
        is_allowed = min(left_hessian, right_hessian) >= search.min_hessian
        left_hessian, right_hessian = left_hessian + search.l2, right_hessian + search.l2
        if search.is_monotone:
            low = min(max(-left_gradient / left_hessian, search.lower), search.upper)
            high = min(max(-right_gradient / right_hessian, search.lower), search.upper)
            both = left_hessian + right_hessian
            middle = min(max(-(left_gradient + right_gradient) / both, search.lower), search.upper)
            merit = _improvement(left_gradient, left_hessian, middle, low)
            merit = (merit + _improvement(right_gradient, right_hessian, middle, high)) * both
            is_allowed &= direction * (high - low) >= _ZERO
        else:
            contrast = left_gradient * right_hessian - right_gradient * left_hessian
            merit = contrast * contrast / (left_hessian * right_hessian)
        bits = np.float32(merit if is_allowed else _ZERO).view(np.int32)
        best = max(best, np.int32(bits & ~_BIN_BITS | _BIN_BITS - bin_))
    return best


@inline
def _improvement(gradient: np.float32, hessian: np.float32, old: np.float32, new: np.float32) -> np.float32:
    """Return twice the fall in a leaf's loss as its value goes from `old` to `new`."""
    return np.float32((old - new) * (gradient + gradient + hessian * (old + new)))


@inline
def _gain(merit: np.float32, search: Search) -> float:
    """Return twice the fall in the penalised loss that a split brings.

    Its merit compares the children's own values with one that they share, times their total hessian. That
    takes one division instead of three, and subtracts no large terms from each other. What is left to
    subtract is the same for all of a leaf's splits: the cost of having a second penalty.
    """
    gradient = gradient_of(search.sums) * np.float64(search.gradient_unit)
    parent = hessian_of(search.sums) * np.float64(search.hessian_unit) + search.l2
    children = parent + search.l2
    lower, upper = np.float64(search.lower), np.float64(search.upper)
    own = min(max(-gradient / parent, lower), upper)
    shared = min(max(-gradient / children, lower), upper)
    cost = 2 * gradient * (shared - own) + children * shared**2 - parent * own**2
    return float(merit / children - cost)
