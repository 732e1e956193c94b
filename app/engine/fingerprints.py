"""Recognise rows that were seen before, from 64 bits of each."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.data import Column
from app.engine.jit import Floats
from app.engine.metrics import Counts
from app.engine.tails import binomial_tail

Fingerprints = NDArray[np.uint64]

_MISSING_BITS = np.uint64(0x7FF8 << 48)
_SAMPLE_ROWS = 2000
UNLIKELY = 0.001
"""The p-value below which matches between two tables are not put down to chance."""


def fingerprint(columns: Iterable[Column], target: Floats) -> Fingerprints:
    """One for each row. Models store them, so this function must never change."""
    prints = np.ones(len(target), np.uint64)
    for column in chain(columns, [target]):
        is_missing = column < 0 if column.dtype == np.int32 else np.isnan(column)
        prints += np.where(is_missing, _MISSING_BITS, (column + 0.0).view(np.uint64))  # -0.0 becomes 0.0
        for shift, factor in (32, 0xBF58476D1CE4E5B9), (29, 0x94D049BB133111EB):
            prints ^= prints >> np.uint64(shift)
            prints *= np.uint64(factor)
    return prints


class SeenRows(NamedTuple):
    """The rows that a model was made from."""

    training: Fingerprints
    holdout: Fingerprints
    coincidence: float
    """The chance that two rows are the same, were the columns independent."""

    def are_among(self, rows: Fingerprints) -> bool:
        """Whether `rows` match the training rows more than new rows from the same population would."""
        return self._is_copy(rows) or self._matches_beyond_chance(rows)

    def _is_copy(self, rows: Fingerprints) -> bool:
        """The one sign left where every kind of row is common: each occurs exactly as often."""
        originals = self.training, np.append(self.training, self.holdout)
        return any(len(own) == len(rows) and own.sum() == rows.sum() for own in originals)

    def _matches_beyond_chance(self, rows: Fingerprints) -> bool:
        """After Good and Turing: how often new rows match a lone training row shows in how many are twins."""
        repeats, in_training, _ = _common_counts(self.training, rows)
        hits, twins = int(np.sum(in_training == 1)), int(np.sum(repeats == 2))
        n_training = len(self.training)
        if binomial_tail(hits, hits + twins, len(rows) / (len(rows) + n_training / 2)) < UNLIKELY:
            return True
        # A few matches count too, if no training row repeats and the columns have too many values for luck.
        luck = min(self.coincidence * n_training, 1.0)
        return bool(repeats.max() == 1) and binomial_tail(hits, len(rows), luck) < UNLIKELY


def chance_of_coincidence(columns: Iterable[Column]) -> float:
    chance = 1.0
    for column in columns:
        sample = column[:: max(len(column) // _SAMPLE_ROWS, 1)]
        repeats = np.unique(sample, return_counts=True)[1]
        # One pair more, since a sample without a match does not show that there can be none.
        chance *= (int(np.sum(repeats * (repeats - 1))) + 2) / (len(sample) * (len(sample) - 1) + 2)
    return chance


def _common_counts(training: Fingerprints, rows: Fingerprints) -> tuple[Counts, Counts, Counts]:
    """How often each different training row occurs; then, of those that both have, how often in each."""
    (ours, repeats), (theirs, counts) = (np.unique(each, return_counts=True) for each in (training, rows))
    _, in_ours, in_theirs = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    return repeats, repeats[in_ours], counts[in_theirs]
