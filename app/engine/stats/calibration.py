"""Calibrate probabilities: fit an increasing map from a model's score to the observed rate of positives."""

from typing import NamedTuple

import numpy as np
import scipy  # it loads `optimize` at the first fit, so applying a calibration never does

from app.engine.arrays import BoolArray, FloatArray

# No sample of loans bears out odds longer than this, and a pure leaf's would be infinite.
MIN_PROBABILITY = 1e-4
# A sum of trees has finite log odds, and its probabilities keep them as far as floats can: to about 36.
MIN_PROBABILITY_OF_SUM = 2.0**-53
_MAX_STEPS = 100


def log_odds(probabilities: FloatArray, min_probability: float = MIN_PROBABILITY) -> FloatArray:
    """Return the log odds of probabilities, which are first clipped away from 0 and 1."""
    bounded: FloatArray = probabilities.clip(min_probability, 1 - min_probability)
    return np.log(bounded) - np.log1p(-bounded)


class Platt(NamedTuple):
    """Platt scaling is a straight line in log odds."""

    slope: float
    intercept: float

    def apply(self, scores: FloatArray, min_probability: float = MIN_PROBABILITY) -> FloatArray:
        """Return the calibrated probability of each score."""
        return _sigmoid(self.slope * log_odds(scores, min_probability) + self.intercept)


class Isotonic(NamedTuple):
    """Isotonic calibration is linear between its knots, and constant beyond them."""

    scores: FloatArray
    probabilities: FloatArray

    def apply(self, scores: FloatArray) -> FloatArray:
        """Return the calibrated probability of each score."""
        return np.interp(scores, self.scores, self.probabilities)


def fit_platt(
    scores: FloatArray,
    is_positive: BoolArray,
    weights: FloatArray | None = None,
    min_probability: float = MIN_PROBABILITY,
) -> Platt:
    """Fit Platt scaling by maximum likelihood. Its softened targets keep it finite if classes separate."""
    weights = _with_mean_one(weights, len(scores))
    n_positive = int(is_positive.sum())
    n_negative = len(scores) - n_positive
    targets = np.where(is_positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    constant = Platt(0.0, float(np.log((weights @ targets) / (weights @ (1 - targets)))))
    inputs = log_odds(scores, min_probability)
    if np.ptp(inputs) == 0 or np.cov(inputs, targets, aweights=weights, ddof=0)[0, 1] <= 0:
        return constant  # a falling line would turn every reason upside down
    design = np.column_stack([inputs, np.ones(len(inputs))])
    return Platt(*_maximise_likelihood(design, targets, weights, np.array(constant)).tolist())


def fit_isotonic(scores: FloatArray, is_positive: BoolArray, weights: FloatArray | None = None) -> Isotonic:
    """Fit the increasing function of least squared error.

    Half a positive row is added at the lowest score and half a negative one at the highest, so that a few
    rows never make a probability 0 or 1. Each has the mean weight of its class.
    """
    weights = _with_mean_one(weights, len(scores))
    distinct, ranks = np.unique(scores, return_inverse=True)
    rows, positives = (
        np.bincount(ranks, each).astype(np.float64) for each in (weights, weights * is_positive)
    )
    half_positive, half_negative = (
        weights[own].mean() / 2 if own.any() else 0.5 for own in (is_positive, ~is_positive)
    )
    positives[0] += half_positive
    rows[0] += half_positive
    rows[-1] += half_negative
    starts = scipy.optimize.isotonic_regression(positives / rows, weights=rows).blocks[:-1]
    rates = np.add.reduceat(positives, starts) / np.add.reduceat(rows, starts)
    sizes = np.diff(starts, append=len(distinct))
    knots = np.union1d(starts, starts + sizes - 1)
    return Isotonic(distinct[knots], np.repeat(rates, sizes)[knots])


def _with_mean_one(weights: FloatArray | None, n_rows: int) -> FloatArray:
    return np.ones(n_rows) if weights is None else weights / weights.mean()


def _maximise_likelihood(
    design: FloatArray, targets: FloatArray, weights: FloatArray, coefficients: FloatArray
) -> FloatArray:
    """Fit a logistic regression by Newton's method. A step that overshoots is halved."""

    def loss(coefficients: FloatArray) -> float:
        margins = design @ coefficients
        # This is logaddexp(0, margins), which numpy computes five times as slowly.
        softplus = np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        return float(weights @ (softplus - targets * margins))

    for _ in range(_MAX_STEPS):
        fitted, before = _sigmoid(design @ coefficients), loss(coefficients)
        curvature = design.T @ (design * (weights * fitted * (1 - fitted))[:, None])
        step = np.linalg.lstsq(curvature, design.T @ (weights * (targets - fitted)))[0]
        while (after := loss(coefficients + step)) > before:
            step /= 2
        coefficients = coefficients + step
        if before - after <= 1e-12 * before:
            break
    return coefficients


def _sigmoid(margins: FloatArray) -> FloatArray:
    probabilities: FloatArray = np.exp(-np.logaddexp(0, -margins))
    return probabilities
