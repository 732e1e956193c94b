"""Tell which rows of a table were copied from another, and which only equal its rows by chance."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray
from app.engine.stats.metrics import Counts
from app.engine.stats.p_values import binomial_p_value, normal_p_value
from app.engine.stats.row_hashes import MATCH_SIGNIFICANCE, RowHashes, SeenRows

NO_MATCH = -1

# Fewer distinct rows than this may be a designed table, whose counts vary less than a sample's.
_MIN_DISTINCT = 50
# A row is distinctive if chance would give it fewer matches than this. The limits are tried in turn.
_MAX_CHANCE_MATCHES = (1e-2, 1e-4, 1e-6)
# If more of a table's rows repeat than this share, chance is not why its distinctive ones do.
_MAX_CHANCE_REPEATS = 0.01


class _DistinctCounts(NamedTuple):
    """These arrays count how often each distinct row occurs in each of two tables."""

    in_originals: Counts
    in_rows: Counts


def match_rows(originals: RowHashes, rows: RowHashes, coincidence: float, seed: int) -> Counts:
    """Return, for each row, the position of the original that it is a copy of, or `NO_MATCH`.

    Nothing matches unless the tables overlap by more than two samples of one population would. Equal rows
    can't be told apart, so as many as were probably copied are paired at random. Leaving out every equal row
    instead would leave out the common kinds of row, and bias whatever is measured on the rest.
    """
    distinct_of = np.unique(np.append(originals, rows), return_inverse=True)[1]
    sides = distinct_of[: len(originals)], distinct_of[len(originals) :]
    distinct = _DistinctCounts(*(np.bincount(side, minlength=distinct_of.max() + 1) for side in sides))
    matches = np.full(len(rows), NO_MATCH)
    if not (SeenRows(originals, originals[:0], coincidence).are_among(rows) or _are_too_alike(distinct)):
        return matches
    rng = np.random.default_rng(seed)
    n_copied = _count_copied(distinct, rng)
    our_order, their_order = (np.lexsort((rng.random(len(side)), side)) for side in sides)
    our_starts, their_starts = (counts.cumsum() - counts for counts in distinct)
    distinct_row = sides[1][their_order]
    rank = np.arange(len(rows)) - their_starts[distinct_row]
    is_copied = rank < n_copied[distinct_row]
    distinct_row, rank = distinct_row[is_copied], rank[is_copied]
    matches[their_order[is_copied]] = our_order[
        our_starts[distinct_row] + rank % distinct.in_originals[distinct_row]
    ]
    return matches


def find_distinctive(numeric_columns: Iterable[FloatArray], is_match: BoolArray, n_others: int) -> BoolArray:
    """Return the matching rows whose numeric values are too rare for one of `n_others` to share by chance.

    Missing values and each column's commonest value are ignored, since they come together in idle accounts.
    """
    n_rows = len(is_match)
    chance_matches = np.full(n_rows, float(n_others))
    for column in numeric_columns:
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected = np.where(counts == 1, min(_count_of_singleton(counts, extra_pairs=1), 1), counts)
        is_common = np.isnan(column) | (counts[codes] == max(counts.max(), 3))
        chance_matches *= np.where(is_common, 1, expected[codes] / n_rows)
    # Among many rare rows, chance still matches a few.
    for limit in _MAX_CHANCE_MATCHES:
        is_rare = chance_matches < limit
        n_matches = int(np.sum(is_match & is_rare))
        if (
            n_matches
            and binomial_p_value(n_matches, int(is_rare.sum()), chance_matches[is_rare].mean())
            < MATCH_SIGNIFICANCE
        ):
            return is_match & is_rare
    return np.zeros(n_rows, np.bool_)


def exceeds_own_repeats(originals: RowHashes, n_matches: int, n_rows: int) -> bool:
    """Return whether more of `n_rows` rows match the originals than the originals' own repeats explain."""
    counts = np.unique(originals, return_counts=True)[1]
    rate = float(counts[counts > 1].sum()) / len(originals)
    return (
        not 0 < rate < _MAX_CHANCE_REPEATS or binomial_p_value(n_matches, n_rows, rate) < MATCH_SIGNIFICANCE
    )


def _dispersion(distinct: _DistinctCounts) -> tuple[float, float]:
    """Return the chi-square of the two tables' counts over its degrees of freedom, and its standard error.

    It is about 1 for two samples of a population, and falls by the share of all rows that are in both.
    """
    totals = distinct.in_originals + distinct.in_rows
    share, repeats = distinct.in_rows.sum() / totals.sum(), totals > 1
    if (n_repeated := np.count_nonzero(repeats)) < _MIN_DISTINCT:
        return 1.0, 1.0
    variances = totals[repeats] * share * (1 - share)
    statistic = np.mean((distinct.in_rows[repeats] - totals[repeats] * share) ** 2 / variances)
    return float(statistic), float(
        np.sqrt(np.sum(2 + (1 - 6 * share * (1 - share)) / variances)) / n_repeated
    )


def _are_too_alike(distinct: _DistinctCounts) -> bool:
    """Return whether the two tables' counts agree better than two samples' would."""
    dispersion, error = _dispersion(distinct)
    return dispersion < 1 and normal_p_value((1 - dispersion) / error) < MATCH_SIGNIFICANCE


def _count_copied(distinct: _DistinctCounts, rng: np.random.Generator) -> Counts:
    """Return how many rows of each kind were copied, taking the rows for a mix of copied and new ones."""
    originals, rows = distinct
    if np.all(rows <= originals):
        return rows
    n_originals, n_rows, is_single = originals.sum(), rows.sum(), originals == 1
    # What new rows, as many as the originals, would bring of each kind.
    usual = np.maximum(originals - 1 + min(_count_of_singleton(originals), 1), 0)
    if np.all(rows >= originals):
        share = 1.0
    elif 2 * is_single.sum() > np.count_nonzero(originals):
        # New rows are of a new kind as often as an original is the only one of its kind.
        new_per_original = min(rows[originals == 0].sum() / is_single.sum(), n_rows / n_originals)
        share = np.mean((rows - new_per_original * usual)[is_single])
    else:
        share = (1 - _dispersion(distinct)[0]) * (n_originals + n_rows) / 2 / n_originals
    share = float(np.clip(share, 1 / n_originals, min(n_rows / n_originals, 1)))
    expected = _expected_copies(distinct, share, (n_rows / n_originals - share) * usual)
    drawn = np.floor(expected.round(6) + rng.random(len(rows))).astype(np.intp)
    return np.where((usual == 0) & is_single, rows, np.minimum(drawn, rows))


def _expected_copies(distinct: _DistinctCounts, share: float, by_chance: FloatArray) -> FloatArray:
    """Return about the mean number of copies, given each kind's total of binomial copies and Poisson others.

    An original's odds of having been copied are its prior odds, times the rows that other copies leave
    unexplained over those expected `by_chance`. Summed over the originals, that is a quadratic equation.
    """
    originals, rows = distinct
    square = share * (1 - 1 / np.maximum(originals, 1))
    linear, constant = (1 - share) * by_chance + share * rows + square * originals, share * originals * rows
    divisor = linear + np.sqrt(np.maximum(linear**2 - 4 * square * constant, 0))
    return np.asarray(2 * constant / np.where(divisor, divisor, 1))


def _count_of_singleton(counts: Counts, extra_pairs: int = 0) -> float:
    """Return Good and Turing's estimate of how often a value that occurs once would in a second sample."""
    return 2 * (int(np.sum(counts == 2)) + extra_pairs) / max(int(np.sum(counts == 1)), 1)
