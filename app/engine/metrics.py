"""How well predictions match the truth. What is undefined is NaN.

`weights` is scikit-learn's `sample_weight`. Without it, every row counts once.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from app.engine.jit import Flags, Floats

Classes = NDArray[np.integer]
Counts = NDArray[np.intp]
Totals = Counts | Floats
"""Numbers of rows, or sums of their weights."""

# A confident miss costs about 36 instead of infinity.
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


class Roc(NamedTuple):
    """How many rows score at least each cutoff. The cutoffs fall from infinity through every score."""

    cutoffs: Floats
    true_positives: Totals
    false_positives: Totals

    @property
    def is_defined(self) -> bool:
        return bool(self.true_positives[-1] and self.false_positives[-1])

    def auc(self) -> float:
        """The chance that a positive row outscores a negative one, with a tie as half."""
        if not self.is_defined:
            return math.nan
        hits, alarms = self.true_positives, self.false_positives
        pairs_won = np.sum(np.diff(alarms) * (hits[1:] + hits[:-1])).item() / 2
        return min(float(pairs_won / (hits.item(-1) * alarms.item(-1))), 1.0)

    def ks(self) -> float:
        """The widest gap between the score distributions of the two classes."""
        if not self.is_defined:
            return math.nan
        hits, alarms = self.true_positives, self.false_positives
        return float(np.abs(hits / hits[-1] - alarms / alarms[-1]).max())

    def precisions(self) -> Floats:
        return ratio(self.true_positives, self.true_positives + self.false_positives)

    def average_precision(self) -> float:
        """The precision at which a positive row is found, on average."""
        hits = self.true_positives
        return float(np.sum(np.diff(hits) * self.precisions()[1:]) / hits[-1]) if hits[-1] else math.nan


class ClassRates(NamedTuple):
    """For each class against the rest."""

    sensitivity: Floats
    specificity: Floats
    precision: Floats
    f1: Floats


class RegressionErrors(NamedTuple):
    mse: float
    rmse: float
    mae: float
    r2: float


def roc(is_positive: Flags, scores: Floats, weights: Floats | None = None) -> Roc:
    cutoffs = np.append(np.inf, np.unique(scores)[::-1])

    def count_at_least(rows: Flags) -> Totals:
        group = scores[rows]
        counts = len(group) - np.searchsorted(np.sort(group), cutoffs)
        if weights is None:
            return counts
        return np.append(0.0, np.cumsum(weights[rows][np.argsort(-group)]))[counts]

    return Roc(cutoffs, count_at_least(is_positive), count_at_least(~is_positive))


def choose_at_cutoff(probabilities: Floats, positive: int, cutoff: float) -> Classes:
    """The positive class where its probability reaches the cutoff, and else the likeliest of the others."""
    contest = probabilities.copy()
    contest[:, positive] = np.where(probabilities[:, positive] >= cutoff, np.inf, -np.inf)
    return np.asarray(contest.argmax(axis=1))


def accuracy(actual: Classes, predicted: Classes, weights: Floats | None = None) -> float:
    return mean(actual == predicted, weights)


def confusion(actual: Classes, predicted: Classes, n_classes: int, weights: Floats | None = None) -> Totals:
    """Return the number of rows, or the sum of their weights, by [actual, predicted]."""
    cells = actual.astype(np.intp) * n_classes + predicted
    return np.bincount(cells, weights, minlength=n_classes**2).reshape(n_classes, n_classes)


def class_rates(counts: Totals) -> ClassRates:
    hits, actual, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    others = actual.sum() - actual
    return ClassRates(
        sensitivity=ratio(hits, actual),
        specificity=np.clip(ratio(others - (predicted - hits), others), 0, 1),  # sums of weights are rounded
        precision=ratio(hits, predicted),
        f1=ratio(2 * hits, actual + predicted),
    )


def log_loss(actual: Classes, probabilities: Floats, weights: Floats | None = None) -> float:
    return mean(0.0 - np.log(np.maximum(_of_actual(actual, probabilities), _LEAST_PROBABILITY)), weights)


def brier(actual: Classes, probabilities: Floats, weights: Floats | None = None) -> float:
    errors = probabilities.copy()
    errors[np.arange(len(actual)), actual] -= 1
    return brier_from_squares(mean(np.einsum("ij,ij->i", errors, errors), weights), probabilities.shape[1])


def brier_from_squares(summed_over_classes: float, n_classes: int) -> float:
    """By custom, the score of two classes counts only one of them."""
    return summed_over_classes / 2 if n_classes == 2 else summed_over_classes


def regression_errors(actual: Floats, predicted: Floats, weights: Floats | None = None) -> RegressionErrors:
    mse = mean((actual - predicted) ** 2, weights)
    variance = mean((actual - mean(actual, weights)) ** 2, weights) if len(actual) and np.ptp(actual) else 0.0
    r2 = 1 - mse / variance if variance else math.nan
    return RegressionErrors(mse, math.sqrt(mse), mean(np.abs(actual - predicted), weights), r2)


def mean(values: Floats | Flags, weights: Floats | None = None) -> float:
    return float(np.average(values, weights=weights)) if len(values) else math.nan


def ratio(part: Totals, whole: ArrayLike) -> Floats:
    return np.asarray(part / np.where(whole, whole, np.nan))


def mean_of_defined(values: Floats) -> float:
    return mean(values[~np.isnan(values)])


def _of_actual(actual: Classes, probabilities: Floats) -> Floats:
    return probabilities[np.arange(len(actual)), actual]
