"""Tell copies of a row within one table from rows that are identical by chance.

Chance makes identical rows only where it also makes nearly identical ones. So each distinct row gets an
estimate of how many others should equal it, from the rows that agree with it in part. A class holds copies if
the rows for which that number is small repeat far more often than it allows.
"""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray
from app.engine.data import Column
from app.engine.stats.row_hashes import hash_rows

Integers = NDArray[np.intp]

# With fewer distinct rows than this, a table is expected to repeat them.
_MIN_DISTINCT = 50
# Rows are tested in nested sets: those that are expected to equal at most this many others.
_EXPECTED_MATCHES = (3.0, 1.0, 0.2, 0.05, 0.01, 1e-3, 1e-4)
# A set holds copies if it has this many times the expected repeats, and this many standard deviations more.
_EXCESS, _DEVIATIONS = 3.0, 3.0
# If under this share of its rows repeat, they may just be a tight cluster, so it takes a greater excess.
_FEW_REPEATED, _EXCESS_IF_FEW = 0.25, 6.0
# One very common row, such as that of applicants with no history, must not decide the test.
_MIN_REPEATED_ROWS, _MAX_COUNTED_REPEATS = 3, 10
# Copies of less than this share of a class hardly move a metric.
_MIN_REPEATED_SHARE = 0.01
# Where there are copies, identical rows are taken for them unless chance is this many times likelier. A copy
# that is missed flatters a model more than a chance match that is grouped harms it.
_BENEFIT_OF_DOUBT = 3.0
_SCREENING_COLUMNS = 4
_MAX_PAIRS = 500
# Where this many rows should agree with another and none does, that is no accident.
_MISSING_MATCHES = 10


def find_copies(
    columns: Sequence[Column], target: FloatArray, is_classification: bool, customers: IntArray | None = None
) -> IntArray | None:
    """Return a number for each row that it shares with its copies, or None if the table holds none.

    The columns with the most distinct values must come first. Identical rows of one of the `customers` count
    once, since they are kept together anyway.
    """
    if not has_repeats(columns, target, _MIN_REPEATED_ROWS):
        return None
    n_rows, columns = len(target), list(columns)
    distinct_row = np.unique(hash_rows(columns, target), return_inverse=True)[1]
    owners = np.arange(n_rows) if customers is None else customers
    occurrences, occurrence_of_row = np.unique(distinct_row * n_rows + owners, return_inverse=True)
    counts = np.bincount(occurrences // n_rows)
    if len(counts) < _MIN_DISTINCT or np.count_nonzero(counts > 1) < _MIN_REPEATED_ROWS:
        return None

    examples = np.empty_like(counts)
    examples[distinct_row] = np.arange(n_rows)
    sizes = _copy_set_sizes([*columns, target], examples, counts, is_classification)
    sizes[2 * sizes > n_rows] = 1  # most of a table can't be held out
    if sizes.max() == 1:
        return None
    ranks = np.arange(len(occurrences)) - np.repeat(counts.cumsum() - counts, counts)
    starts_a_set = ranks % np.repeat(sizes, counts) == 0
    copies: IntArray = (starts_a_set.cumsum(dtype=np.int32) - 1)[occurrence_of_row]
    return copies


def has_repeats(columns: Sequence[Column], target: FloatArray, minimum: float) -> bool:
    """Return whether at least `minimum` rows equal an earlier one in all these columns and the target.

    In most large tables, the first few columns already tell the rows apart.
    """
    for n_columns in sorted({min(_SCREENING_COLUMNS, len(columns)), len(columns)}):
        hashes = np.sort(hash_rows(islice(columns, n_columns), target))
        if np.count_nonzero(hashes[1:] == hashes[:-1]) < minimum:
            return False
    return True


def _copy_set_sizes(
    columns: Sequence[Column], examples: Integers, counts: Integers, is_classification: bool
) -> Integers:
    """Return, for each distinct row, how many of its occurrences are copies of each other.

    `columns` ends with the target, and `examples` says where in them each distinct row is found.
    """
    *features, target = columns
    expected = _expected_matches((column[examples] for column in columns), counts)
    classes = target[examples] if is_classification else np.zeros(len(counts))
    sizes = np.ones_like(counts)
    for label in np.unique(classes):
        own = np.flatnonzero(classes == label)
        if _sizes_in_class(counts[own], expected[own]).max() > 1:
            # An estimate can be too low where features go together, or go with the class. One that is made
            # within the class and in the opposite order errs elsewhere.
            rows = examples[own]
            again = _expected_matches((column[rows] for column in [*features[::-1], target]), counts[own])
            sizes[own] = _sizes_in_class(counts[own], np.maximum(expected[own], again))
    return sizes


def _sizes_in_class(counts: Integers, expected: FloatArray) -> Integers:
    """Return `_copy_set_sizes` for one class.

    If every count is a multiple of one number, the whole class was copied that often. Uneven counts show this
    even where chance repeats are common.
    """
    are_uneven = len(counts) >= _MIN_DISTINCT // 2 and np.count_nonzero(np.bincount(counts)) > 2
    multiple = int(np.gcd.reduce(counts)) if are_uneven or _copies_per_row(counts, expected) else 1
    further_copies = _copies_per_row(counts // multiple, expected / multiple)
    return np.where(expected / multiple < _BENEFIT_OF_DOUBT * further_copies, counts, multiple)


def _copies_per_row(counts: Integers, expected: FloatArray) -> float:
    """Return the mean repeats in the largest set of rows that repeat beyond chance, or 0 if none does."""
    for limit in _EXPECTED_MATCHES:
        tested = expected <= limit
        repeats = counts[tested] - 1
        n_repeated = np.count_nonzero(repeats)
        if n_repeated < max(_MIN_REPEATED_ROWS, _MIN_REPEATED_SHARE * len(counts)):
            break
        excess = _EXCESS_IF_FEW if n_repeated < _FEW_REPEATED * len(repeats) else _EXCESS
        allowed = excess * expected[tested].sum()
        if np.minimum(repeats, _MAX_COUNTED_REPEATS).sum() > allowed + _DEVIATIONS * np.sqrt(allowed):
            return float(repeats.mean())
    return 0.0


def _expected_matches(columns: Iterable[Column], counts: Integers) -> FloatArray:
    """Return how many other rows should equal each distinct row by chance. `counts` says how often each is.

    Column by column, the estimate shrinks by the chance of agreeing on that column. It never falls below the
    number of rows that really do agree so far, so columns that go together are not taken for independent.
    """
    weights = counts.astype(np.float64)
    expected: FloatArray = weights.sum() - weights
    # The rows that agree with another so far, and a number that those who agree share.
    rows, blocks = np.arange(len(counts)), np.zeros(len(counts), np.intp)
    pairs = np.empty((2, 0), np.intp)
    for column in columns:
        codes, chance = _chance_of_agreement(column, weights)
        expected *= np.maximum(chance, _dependence(codes, pairs), out=chance)
        blocks, own = _renumber(blocks * (codes.max() + 1) + codes[rows]), weights[rows]
        others = np.bincount(blocks, own)[blocks] - own
        expected[rows] = np.maximum(expected[rows], others)
        if not others.all():
            rows, blocks = rows[others > 0], blocks[others > 0]
        if not len(rows):
            # If many rows should still agree and no distinct ones do, the other columns follow from these.
            is_determined = pairs.size and expected.sum() > _MISSING_MATCHES * weights.mean()
            if is_determined or expected.max() < _EXPECTED_MATCHES[-1]:
                break
        pairs = rows[_sample_pairs(blocks)]
    return expected


def _chance_of_agreement(column: Column, weights: FloatArray) -> tuple[Integers, FloatArray]:
    """Return each row's value as a code, and the share of the other rows that should have that value."""
    if column.dtype == np.int32:
        codes = column.astype(np.intp) + 1
        min_matches = np.ones(codes.max() + 1)
        min_matches[0] = np.inf
    else:
        values = np.unique(column).astype(np.float64)
        codes = values.searchsorted(column)
        min_matches = np.where(np.isnan(values), np.inf, _crowding(values))
    # `min_matches` is assumed for a value that has none. Missing values come together, so they always match.
    chance = (np.bincount(codes, weights)[codes] - weights) / weights.sum()
    return codes, np.maximum(chance, np.minimum(min_matches / len(weights), 1.0)[codes], out=chance)


def _crowding(values: FloatArray) -> FloatArray:
    """Return, for sorted distinct numbers, their finest step over each one's distance to its neighbour.

    It is 1 among consecutive whole numbers, where a match is no surprise, and near 0 among measurements.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = np.diff(values, prepend=np.nan, append=np.nan)
        nearest = np.fmin(gaps[:-1], gaps[1:])
        ratios: FloatArray = np.fmin.reduce(nearest) / nearest
    return np.nan_to_num(ratios, nan=1.0)


def _renumber(keys: Integers) -> Integers:
    """Return numbers that are equal where the keys are, and small enough to index an array."""
    return keys if keys.max(initial=0) < len(keys) else np.unique(keys, return_inverse=True)[1]


def _sample_pairs(blocks: Integers) -> Integers:
    """Return [2, pair]: the first and the last position of some of the blocks."""
    positions = np.arange(len(blocks))
    ends = np.array([[len(blocks)], [-1]]).repeat(blocks.max(initial=-1) + 1, axis=1)
    np.minimum.at(ends[0], blocks, positions)
    np.maximum.at(ends[1], blocks, positions)
    filled = np.flatnonzero(ends[0] < ends[1])
    return ends[:, filled[:: len(filled) // _MAX_PAIRS + 1]]


def _dependence(codes: Integers, pairs: Integers) -> FloatArray:
    """Return, per row, how often the `pairs`, which agree on the earlier columns, agree on this one too.

    The commonest value is treated apart, or a column of nearly all zeros would seem to follow from any other.
    """
    commonest, (first, second) = np.bincount(codes).argmax(), codes[pairs]
    side = first == commonest
    rates = np.bincount(side, first == second, 2) / (np.bincount(side, minlength=2) + 0.5)
    by_row: FloatArray = np.where(codes == commonest, rates[1], rates[0])
    return by_row
