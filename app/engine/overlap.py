"""Tell which rows of a table were copied from another, and which only equal its rows by chance."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from app.engine.fingerprints import UNLIKELY, Fingerprints, SeenRows
from app.engine.jit import Flags, Floats
from app.engine.metrics import Counts
from app.engine.tails import binomial_tail, normal_tails

NO_MATCH = -1

# Fewer distinct rows than this may be a designed table, whose counts vary less than a sample's.
_FEWEST_DISTINCT = 50
# A row is distinctive if chance would give it fewer twins than this. The limits are tried in turn.
_FEW_TWINS = (1e-2, 1e-4, 1e-6)
# If more of a table's rows repeat than this share, chance is not why its distinctive ones do.
_MOST_CHANCE_REPEATS = 0.01


class _Kinds(NamedTuple):
    """An entry for each distinct row of two tables."""

    in_originals: Counts
    in_rows: Counts


def match_rows(originals: Fingerprints, rows: Fingerprints, coincidence: float, seed: int) -> Counts:
    """Return, for each row, the position of the original that it is a copy of, or `NO_MATCH`.

    Nothing matches unless the tables overlap by more than two samples of one population would. Equal rows
    can't be told apart, so as many as were probably copied are paired at random. Leaving out every equal row
    instead would leave out the common kinds of row, and bias whatever is measured on the rest.
    """
    kind_of = np.unique(np.append(originals, rows), return_inverse=True)[1]
    sides = kind_of[: len(originals)], kind_of[len(originals) :]
    kinds = _Kinds(*(np.bincount(side, minlength=kind_of.max() + 1) for side in sides))
    matches = np.full(len(rows), NO_MATCH)
    if not (SeenRows(originals, originals[:0], coincidence).are_among(rows) or _are_too_alike(kinds)):
        return matches
    rng = np.random.default_rng(seed)
    n_copied = _count_copied(kinds, rng)
    our_order, their_order = (np.lexsort((rng.random(len(side)), side)) for side in sides)
    our_starts, their_starts = (counts.cumsum() - counts for counts in kinds)
    kind = sides[1][their_order]
    rank = np.arange(len(rows)) - their_starts[kind]
    is_copied = rank < n_copied[kind]
    kind, rank = kind[is_copied], rank[is_copied]
    matches[their_order[is_copied]] = our_order[our_starts[kind] + rank % kinds.in_originals[kind]]
    return matches


def find_distinctive(numbers: Iterable[Floats], is_match: Flags, n_others: int) -> Flags:
    """Return the matching rows whose numbers are too rare for one of `n_others` rows to share by chance.

    Blanks and each column's commonest value say nothing, since they come together in idle accounts.
    """
    n_rows = len(is_match)
    twins = np.full(n_rows, float(n_others))
    for column in numbers:
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected = np.where(counts == 1, min(_count_of_singleton(counts, extra_pairs=1), 1), counts)
        is_common = np.isnan(column) | (counts[codes] == max(counts.max(), 3))
        twins *= np.where(is_common, 1, expected[codes] / n_rows)
    # Among many rare rows, chance still matches a few.
    for limit in _FEW_TWINS:
        is_rare = twins < limit
        n_matches = int(np.sum(is_match & is_rare))
        if n_matches and binomial_tail(n_matches, int(is_rare.sum()), twins[is_rare].mean()) < UNLIKELY:
            return is_match & is_rare
    return np.zeros(n_rows, np.bool_)


def exceeds_own_repeats(originals: Fingerprints, n_matches: int, n_rows: int) -> bool:
    """Return whether more of `n_rows` rows match the originals than the originals' own repeats explain."""
    counts = np.unique(originals, return_counts=True)[1]
    rate = float(counts[counts > 1].sum()) / len(originals)
    return not 0 < rate < _MOST_CHANCE_REPEATS or binomial_tail(n_matches, n_rows, rate) < UNLIKELY


def _dispersion(kinds: _Kinds) -> tuple[float, float]:
    """Return the chi-square of the two tables' counts over its degrees of freedom, and its standard error.

    It is about 1 for two samples of a population, and falls by the share of all rows that are in both.
    """
    totals = kinds.in_originals + kinds.in_rows
    share, repeats = kinds.in_rows.sum() / totals.sum(), totals > 1
    if (n_kinds := np.count_nonzero(repeats)) < _FEWEST_DISTINCT:
        return 1.0, 1.0
    variances = totals[repeats] * share * (1 - share)
    statistic = np.mean((kinds.in_rows[repeats] - totals[repeats] * share) ** 2 / variances)
    return float(statistic), float(np.sqrt(np.sum(2 + (1 - 6 * share * (1 - share)) / variances)) / n_kinds)


def _are_too_alike(kinds: _Kinds) -> bool:
    """Return whether the two tables' counts agree better than two samples' would."""
    dispersion, error = _dispersion(kinds)
    return dispersion < 1 and normal_tails((1 - dispersion) / error) < UNLIKELY


def _count_copied(kinds: _Kinds, rng: np.random.Generator) -> Counts:
    """Return how many rows of each kind were copied, taking the rows for a mix of copied and new ones."""
    originals, rows = kinds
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
        share = (1 - _dispersion(kinds)[0]) * (n_originals + n_rows) / 2 / n_originals
    share = float(np.clip(share, 1 / n_originals, min(n_rows / n_originals, 1)))
    expected = _expected_copies(kinds, share, (n_rows / n_originals - share) * usual)
    drawn = np.floor(expected.round(6) + rng.random(len(rows))).astype(np.intp)
    return np.where((usual == 0) & is_single, rows, np.minimum(drawn, rows))


def _expected_copies(kinds: _Kinds, share: float, by_chance: Floats) -> Floats:
    """Return about the mean number of copies, given each kind's total of binomial copies and Poisson others.

    An original's odds of having been copied are its prior odds, times the rows that other copies leave
    unexplained over those expected `by_chance`. Summed over the originals, that is a quadratic equation.
    """
    originals, rows = kinds
    square = share * (1 - 1 / np.maximum(originals, 1))
    linear, constant = (1 - share) * by_chance + share * rows + square * originals, share * originals * rows
    divisor = linear + np.sqrt(np.maximum(linear**2 - 4 * square * constant, 0))
    return np.asarray(2 * constant / np.where(divisor, divisor, 1))


def _count_of_singleton(counts: Counts, extra_pairs: int = 0) -> float:
    """Return Good and Turing's estimate of how often a value that occurs once would in a second sample."""
    return 2 * (int(np.sum(counts == 2)) + extra_pairs) / max(int(np.sum(counts == 1)), 1)
