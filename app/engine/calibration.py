"""Rising maps from a model's score to how often rows with that score are positive."""

from typing import NamedTuple

import numpy as np

from app.engine.jit import Flags, Floats

# No sample of loans bears out odds longer than this, and a pure leaf's would be infinite.
LEAST_PROBABILITY = 1e-4
_MOST_STEPS = 100


def log_odds(probabilities: Floats) -> Floats:
    bounded: Floats = probabilities.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return np.log(bounded) - np.log1p(-bounded)


class Platt(NamedTuple):
    """A straight line in log odds."""

    slope: float
    intercept: float

    def apply(self, scores: Floats) -> Floats:
        return _sigmoid(self.slope * log_odds(scores) + self.intercept)


class Isotonic(NamedTuple):
    """Straight between its knots, and level beyond them."""

    scores: Floats
    probabilities: Floats

    def apply(self, scores: Floats) -> Floats:
        return np.interp(scores, self.scores, self.probabilities)


def fit_platt(scores: Floats, is_positive: Flags, weights: Floats | None = None) -> Platt:
    """By maximum likelihood, with Platt's softened targets, which keep it finite if the classes separate."""
    weights = _with_mean_one(weights, len(scores))
    n_positive = int(is_positive.sum())
    n_negative = len(scores) - n_positive
    targets = np.where(is_positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    level = Platt(0.0, float(np.log((weights @ targets) / (weights @ (1 - targets)))))
    inputs = log_odds(scores)
    if np.ptp(inputs) == 0 or np.cov(inputs, targets, aweights=weights, ddof=0)[0, 1] <= 0:
        return level  # a falling line would turn every reason upside down
    design = np.column_stack([inputs, np.ones(len(inputs))])
    return Platt(*_maximise_likelihood(design, targets, weights, np.array(level)).tolist())


def fit_isotonic(scores: Floats, is_positive: Flags, weights: Floats | None = None) -> Isotonic:
    """The rising function of least squared error.

    Half a positive row is added at the lowest score and half a negative one at the highest, so that a few
    rows never make a probability 0 or 1. Each has the mean weight of its class.
    """
    weights = _with_mean_one(weights, len(scores))
    distinct, places = np.unique(scores, return_inverse=True)
    rows, positives = (
        np.bincount(places, each).astype(np.float64) for each in (weights, weights * is_positive)
    )
    half_positive, half_negative = (
        weights[own].mean() / 2 if own.any() else 0.5 for own in (is_positive, ~is_positive)
    )
    positives[0] += half_positive
    rows[0] += half_positive
    rows[-1] += half_negative
    starts = _pool_adjacent_violators(positives.tolist(), rows.tolist())
    rates = np.add.reduceat(positives, starts) / np.add.reduceat(rows, starts)
    sizes = np.diff(starts, append=len(distinct))
    knots = np.union1d(starts, starts + sizes - 1)
    return Isotonic(distinct[knots], np.repeat(rates, sizes)[knots])


def _pool_adjacent_violators(positives: list[float], rows: list[float]) -> list[int]:
    """Where each block starts, once neighbours are merged until their rates rise."""
    blocks: list[tuple[int, float, float]] = []
    for start, (hits, size) in enumerate(zip(positives, rows, strict=True)):
        while blocks and blocks[-1][1] * size >= hits * blocks[-1][2]:
            start, earlier_hits, earlier_size = blocks.pop()
            hits, size = hits + earlier_hits, size + earlier_size
        blocks.append((start, hits, size))
    return [start for start, _, _ in blocks]


def _with_mean_one(weights: Floats | None, n_rows: int) -> Floats:
    return np.ones(n_rows) if weights is None else weights / weights.mean()


def _maximise_likelihood(design: Floats, targets: Floats, weights: Floats, coefficients: Floats) -> Floats:
    """Logistic regression by Newton's method. A step that overshoots is halved."""

    def loss(coefficients: Floats) -> float:
        margins = design @ coefficients
        return float(weights @ (np.logaddexp(0, margins) - targets * margins))

    for _ in range(_MOST_STEPS):
        fitted, before = _sigmoid(design @ coefficients), loss(coefficients)
        curvature = design.T @ (design * (weights * fitted * (1 - fitted))[:, None])
        step = np.linalg.lstsq(curvature, design.T @ (weights * (targets - fitted)))[0]
        while (after := loss(coefficients + step)) > before:
            step /= 2
        coefficients = coefficients + step
        if before - after <= 1e-12 * before:
            break
    return coefficients


def _sigmoid(margins: Floats) -> Floats:
    probabilities: Floats = np.exp(-np.logaddexp(0, -margins))
    return probabilities
