"""Recognise rows that a model has seen before, from a 64-bit hash of each."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray
from app.engine.data import Column
from app.engine.stats.metrics import Counts
from app.engine.stats.p_values import binomial_p_value

RowHashes = NDArray[np.uint64]

_MISSING_BITS = np.uint64(0x7FF8 << 48)
_SAMPLE_ROWS = 2000
_BLOCK_ROWS = 1 << 15  # so that they stay in the cache
MATCH_SIGNIFICANCE = 0.001
"""The p-value below which matches between two tables are not put down to chance."""


def hash_rows(columns: Iterable[Column], target: FloatArray) -> RowHashes:
    """Return a hash of each row and its target. Models store these, so this function must never change."""
    hashes = np.ones(len(target), np.uint64)
    for column in chain(columns, [target]):
        for start in range(0, len(hashes), _BLOCK_ROWS):
            _add_to_hashes(column[start : start + _BLOCK_ROWS], hashes[start : start + _BLOCK_ROWS])
    return hashes


def _add_to_hashes(values: Column, hashes: RowHashes) -> None:
    bits = (values + 0.0).view(np.uint64)  # -0.0 becomes 0.0
    bits[np.flatnonzero(values < 0 if values.dtype == np.int32 else np.isnan(values))] = _MISSING_BITS
    hashes += bits
    for shift, factor in (32, 0xBF58476D1CE4E5B9), (29, 0x94D049BB133111EB):
        hashes ^= np.right_shift(hashes, np.uint64(shift), out=bits)
        hashes *= np.uint64(factor)


class SeenRows(NamedTuple):
    """These are the hashes of the rows that a model was trained and evaluated on."""

    training: RowHashes
    holdout: RowHashes
    coincidence: float
    """The chance that two rows are the same, were the columns independent."""

    def are_among(self, rows: RowHashes) -> bool:
        """Return whether `rows` match the training rows more than new rows of that population would."""
        return self._is_copy(rows) or self._matches_beyond_chance(rows)

    def _is_copy(self, rows: RowHashes) -> bool:
        """Return whether `rows` are exactly the seen rows: the only sign left if all rows are common."""
        originals = self.training, np.append(self.training, self.holdout)
        return any(len(own) == len(rows) and own.sum() == rows.sum() for own in originals)

    def _matches_beyond_chance(self, rows: RowHashes) -> bool:
        """Return whether too many of `rows` match a training row that occurs only once.

        After Good and Turing, the number of training rows that occur twice shows how many matches to expect.
        """
        repeats, in_training, _ = _common_counts(self.training, rows)
        n_unique_matches, n_pairs = int(np.sum(in_training == 1)), int(np.sum(repeats == 2))
        n_training = len(self.training)
        if (
            binomial_p_value(
                n_unique_matches, n_unique_matches + n_pairs, len(rows) / (len(rows) + n_training / 2)
            )
            < MATCH_SIGNIFICANCE
        ):
            return True
        # A few matches count too, if no training row repeats and the columns have too many values for luck.
        by_chance = min(self.coincidence * n_training, 1.0)
        return (
            bool(repeats.max() == 1)
            and binomial_p_value(n_unique_matches, len(rows), by_chance) < MATCH_SIGNIFICANCE
        )


def coincidence_probability(columns: Iterable[Column]) -> float:
    """Return the probability that two rows are equal, were the columns independent."""
    chance = 1.0
    for column in columns:
        sample = column[:: max(len(column) // _SAMPLE_ROWS, 1)]
        repeats = np.unique(sample, return_counts=True)[1]
        # One pair more, since a sample without a match does not show that there can be none.
        chance *= (int(np.sum(repeats * (repeats - 1))) + 2) / (len(sample) * (len(sample) - 1) + 2)
    return chance


def _common_counts(training: RowHashes, rows: RowHashes) -> tuple[Counts, Counts, Counts]:
    """Return the count of each distinct training row, then both tables' counts of the rows they share."""
    (ours, repeats), (theirs, counts) = (np.unique(each, return_counts=True) for each in (training, rows))
    _, in_ours, in_theirs = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    return repeats, repeats[in_ours], counts[in_theirs]
