"""How the scores of unchanged applicants would be distributed."""

from dataclasses import replace

import numpy as np

from app.engine.distribution import Distribution
from app.engine.fingerprints import Fingerprints, fingerprint
from app.engine.jit import Floats


class ScoreReference:
    """Trees are surer of rows that they were trained on, which would pass for drift.

    New applicants are therefore held against held-out scores, and those who are training rows, as in a
    trial run, against the training rows' own.
    """

    def __init__(
        self, held_out: Floats, trained_on: Floats, training_rows: Fingerprints, n_classes: int
    ) -> None:
        self.bins = Distribution.of_numbers(held_out)
        self._trained_on = self.bins.count(trained_on) * len(held_out) / len(trained_on)
        self._training_rows, self._n_classes = np.sort(training_rows), n_classes

    def count_training_rows(self, matrix: Floats) -> int:
        known, is_known = self._training_rows, np.zeros(len(matrix), np.bool_)
        for label in range(self._n_classes):
            prints = fingerprint(matrix.T, np.full(len(matrix), float(label)))
            is_known |= known.take(np.searchsorted(known, prints), mode="clip") == prints
        return int(is_known.sum())

    def expected(self, training_share: float) -> Distribution:
        counts = training_share * self._trained_on + (1 - training_share) * np.array(self.bins.counts)
        return replace(self.bins, counts=np.rint(counts).astype(int).tolist())
