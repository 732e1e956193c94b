"""Metrics of how well predictions match the true targets. What is undefined is NaN.

`weights` is scikit-learn's `sample_weight`. Without it, every row counts once.
"""

import math
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from app.engine.arrays import BoolArray, FloatArray

Classes = NDArray[np.integer]
Squares = TypeVar("Squares", float, FloatArray)
Counts = NDArray[np.intp]
Totals = Counts | FloatArray
"""Numbers of rows, or sums of their weights."""

# A confident miss costs about 36 instead of infinity.
_MIN_PROBABILITY = float(np.finfo(np.float64).eps)


class Roc(NamedTuple):
    """A ROC curve counts the rows that score at least each cutoff. Cutoffs fall from infinity."""

    cutoffs: FloatArray
    true_positives: Totals
    false_positives: Totals

    @property
    def is_defined(self) -> bool:
        """Return whether there are both positive and negative rows."""
        return bool(self.true_positives[-1] and self.false_positives[-1])

    def auc(self) -> float:
        """Return the probability that a positive row outscores a negative one, with a tie as half."""
        if not self.is_defined:
            return math.nan
        true_positives, false_positives = self.true_positives, self.false_positives
        pairs_won = np.sum(np.diff(false_positives) * (true_positives[1:] + true_positives[:-1])).item() / 2
        return min(float(pairs_won / (true_positives.item(-1) * false_positives.item(-1))), 1.0)

    def ks(self) -> float:
        """Return the Kolmogorov-Smirnov statistic: the widest gap between the classes' distributions."""
        if not self.is_defined:
            return math.nan
        true_positives, false_positives = self.true_positives, self.false_positives
        return float(
            np.abs(true_positives / true_positives[-1] - false_positives / false_positives[-1]).max()
        )

    def precisions(self) -> FloatArray:
        """Return the precision at each cutoff."""
        return ratio(self.true_positives, self.true_positives + self.false_positives)

    def average_precision(self) -> float:
        """Return the mean, over the positive rows, of the precision at which each is found."""
        true_positives = self.true_positives
        return (
            float(np.sum(np.diff(true_positives) * self.precisions()[1:]) / true_positives[-1])
            if true_positives[-1]
            else math.nan
        )


class ClassRates(NamedTuple):
    """These rates have an entry for each class, taken against all the others."""

    sensitivity: FloatArray
    specificity: FloatArray
    precision: FloatArray
    f1: FloatArray


class RegressionErrors(NamedTuple):
    """These are the usual error metrics of a regression."""

    mse: float
    rmse: float
    mae: float
    r2: float


def roc(is_positive: BoolArray, scores: FloatArray, weights: FloatArray | None = None) -> Roc:
    """Return the ROC curve, with a cutoff at every distinct score."""
    order = None if weights is None else np.argsort(scores)
    ordered = np.sort(scores) if order is None else scores[order]
    is_first = np.ones(len(ordered), np.bool_)
    is_first[1:] = ordered[1:] != ordered[:-1]
    starts = np.flatnonzero(is_first)
    distinct = ordered[starts]
    positives: Totals
    if weights is None:  # sorting values is several times as quick as sorting their positions
        positives = np.bincount(distinct.searchsorted(np.sort(scores[is_positive])), minlength=len(starts))
        negatives = np.diff(starts, append=len(ordered)) - positives
    else:
        positives, negatives = (
            np.add.reduceat((weights * side)[order], starts) for side in (is_positive, ~is_positive)
        )
    true_positives, false_positives = (np.append(0, each[::-1].cumsum()) for each in (positives, negatives))
    return Roc(np.append(np.inf, distinct[::-1]), true_positives, false_positives)


def choose_at_cutoff(probabilities: FloatArray, positive: int, cutoff: float) -> Classes:
    """Return the positive class where its probability reaches the cutoff, else the likeliest other."""
    adjusted = probabilities.copy()
    adjusted[:, positive] = np.where(probabilities[:, positive] >= cutoff, np.inf, -np.inf)
    return np.asarray(adjusted.argmax(axis=1))


def accuracy(actual: Classes, predicted: Classes, weights: FloatArray | None = None) -> float:
    """Return the weighted share of rows whose class is predicted correctly."""
    return mean(actual == predicted, weights)


def confusion(
    actual: Classes, predicted: Classes, n_classes: int, weights: FloatArray | None = None
) -> Totals:
    """Return the number of rows, or the sum of their weights, by [actual, predicted]."""
    cells = actual.astype(np.intp) * n_classes + predicted
    return np.bincount(cells, weights, minlength=n_classes**2).reshape(n_classes, n_classes)


def class_rates(counts: Totals) -> ClassRates:
    """Return each class's rates from an [actual, predicted] confusion matrix."""
    true_positives, actual, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    others = actual.sum() - actual
    return ClassRates(
        sensitivity=ratio(true_positives, actual),
        specificity=np.clip(
            ratio(others - (predicted - true_positives), others), 0, 1
        ),  # sums of weights are rounded
        precision=ratio(true_positives, predicted),
        f1=ratio(2 * true_positives, actual + predicted),
    )


def log_loss(actual: Classes, probabilities: FloatArray, weights: FloatArray | None = None) -> float:
    """Return the mean negative log of the actual class's entry in [row, class] probabilities."""
    return mean(0.0 - np.log(np.maximum(_of_actual(actual, probabilities), _MIN_PROBABILITY)), weights)


def brier(actual: Classes, probabilities: FloatArray, weights: FloatArray | None = None) -> float:
    """Return the Brier score of [row, class] probabilities."""
    errors = probabilities.copy()
    errors[np.arange(len(actual)), actual] -= 1
    return brier_from_squares(mean(np.einsum("ij,ij->i", errors, errors), weights), probabilities.shape[1])


def brier_from_squares(summed_over_classes: Squares, n_classes: int) -> Squares:
    """Return the Brier score from squared errors summed over classes. Of two classes, one counts."""
    return summed_over_classes / 2 if n_classes == 2 else summed_over_classes


def regression_errors(
    actual: FloatArray, predicted: FloatArray, weights: FloatArray | None = None
) -> RegressionErrors:
    """Return the errors of predicted numbers. R² is NaN for a constant target."""
    mse = mean((actual - predicted) ** 2, weights)
    variance = mean((actual - mean(actual, weights)) ** 2, weights) if len(actual) and np.ptp(actual) else 0.0
    r2 = 1 - mse / variance if variance else math.nan
    return RegressionErrors(mse, math.sqrt(mse), mean(np.abs(actual - predicted), weights), r2)


def mean(values: FloatArray | BoolArray, weights: FloatArray | None = None) -> float:
    """Return the weighted mean, or NaN if there are no values."""
    return float(np.average(values, weights=weights)) if len(values) else math.nan


def ratio(part: Totals, whole: ArrayLike) -> FloatArray:
    """Return `part / whole`, with NaN where the whole is 0."""
    return np.asarray(part / np.where(whole, whole, np.nan))


def mean_of_defined(values: FloatArray) -> float:
    """Return the mean of the values that are not NaN."""
    return mean(values[~np.isnan(values)])


def _of_actual(actual: Classes, probabilities: FloatArray) -> FloatArray:
    return probabilities[np.arange(len(actual)), actual]
