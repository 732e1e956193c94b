"""The distribution that scores would have if the applicants had not changed."""

from collections.abc import Mapping

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.stats.drift.distribution import describe_column
from app.engine.stats.drift.population import Histogram, Population
from app.engine.stats.drift.shift import psi
from app.engine.stats.row_hashes import RowHashes, hash_rows
from app.models.model import Model
from app.models.reference_data import EvaluationSet, ScoredRows

# The share of a forest's trees that score a row out of bag.
_OUT_OF_BAG = 0.37
_N_MIXTURES = 21


class ScoreReference:
    """The baseline of a model's scores.

    Trees give more extreme scores to their training rows, which would look like drift. New applicants are
    therefore compared with out-of-sample scores. Applicants who are training rows, as in a trial run, are
    compared with the training scores.
    """

    def __init__(
        self,
        model: Model,
        bad_class: str,
        held_out: Mapping[EvaluationSet, ScoredRows],
        training_scores: FloatArray,
        training_rows: RowHashes,
    ) -> None:
        """Bin the first set of scores in `held_out`, which must not be empty."""
        (basis, rows), bad = next(iter(held_out.items())), model.classes.index(bad_class)
        scores, trained_on = rows.scores[:, bad], training_scores[:, bad]
        # The folds' trees have other leaves, and so other scores, than the served ones.
        self._is_from_folds = basis in ("cv", "validation")
        population = Population(len(scores), rows.weights, rows.groups)
        binned, counted = (
            (trained_on, Population(len(trained_on))) if self._is_from_folds else (scores, population)
        )
        bins = describe_column(binned, False, counted).baseline
        assert bins is not None

        def histogram(values: FloatArray) -> Histogram:
            return population.histogram(bins.find_bins(values), bins.n_bins)

        self.baseline, self.highest = bins.with_histogram(histogram(scores)), float(binned.max())
        self._margins = None
        if basis == "oob":
            error = _out_of_bag_error(scores, model.trees.n_trees)
            moved = np.array([histogram(scores + error).shares, histogram(scores - error).shares])
            self._margins = np.cumsum(moved - self.baseline.shares, axis=1)
        self._trained_on = Histogram.of_counts(bins.count(trained_on))
        self._training_rows, self._n_classes = np.sort(training_rows), len(model.classes)

    def count_training_rows(self, matrix: FloatArray) -> int:
        """Return how many of the rows have the features of a training row."""
        known, is_known = self._training_rows, np.zeros(len(matrix), np.bool_)
        for label in range(self._n_classes):
            hashes = hash_rows(matrix.T, np.full(len(matrix), float(label)))
            is_known |= known.take(np.searchsorted(known, hashes), mode="clip") == hashes
        return int(is_known.sum())

    def expected(self, observed: FloatArray, training_share: float) -> Histogram:
        """Return the histogram nearest to the `observed` shares that unchanged applicants could have.

        It mixes held-out scores with at most `training_share` of training scores. That part may be less,
        since new applicants can match a training row by chance.
        """
        held_out, largest = self.baseline.expected(), 1 if self._is_from_folds else training_share
        mixtures = (
            part * self._trained_on.shares + (1 - part) * held_out.shares
            for part in np.linspace(0, largest, _N_MIXTURES if largest else 1)
        )
        shares = min(mixtures, key=lambda shares: psi(shares, observed))
        if self._margins is not None and observed.any():
            below = np.clip(observed.cumsum(), *(shares.cumsum() + self._margins))
            shares = np.diff(np.maximum.accumulate(below.clip(0, 1)), prepend=0).round(12)
        return held_out._replace(shares=shares)


def _out_of_bag_error(scores: FloatArray, n_trees: int) -> FloatArray:
    """Return about how far each score is from the whole forest's, for being the mean of fewer trees."""
    n_voters = _OUT_OF_BAG * n_trees
    return np.sqrt(np.maximum(scores * (1 - scores), 1 / n_voters) * (1 / n_voters - 1 / n_trees))
