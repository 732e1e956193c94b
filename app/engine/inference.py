"""How sure a measurement is: intervals, and tests of a difference. What is undefined is NaN."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from app.engine import tails
from app.engine.jit import Flags, Floats
from app.engine.metrics import Classes, Counts


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    p_value: float
    """Two-sided, against a true value of 0."""


class AucShares(NamedTuple):
    """An AUC, and each row's part in it. How the parts vary within each class gives DeLong's variance."""

    auc: float
    by_row: Floats


def auc_shares(actual: Classes, probabilities: Floats, labels: Sequence[int]) -> AucShares:
    """Of the mean AUC of these classes, each against the rest."""
    total, by_row = 0.0, np.zeros(len(actual))
    for label in labels:
        auc, shares = _shares_of_one(actual == label, probabilities[:, label])
        total += auc
        by_row += shares
    return AucShares(total / len(labels), by_row / len(labels))


def estimate_auc(actual: Classes, shares: AucShares) -> Estimate:
    error = _stratified_error(actual, shares.by_row)
    return _estimate(shares.auc, error, tails.NORMAL_REACH, tails.normal_tails)


def compare_aucs(actual: Classes, model: AucShares, baseline: AucShares) -> Estimate:
    """DeLong's test for two models that scored the same rows."""
    return estimate_auc(actual, AucShares(model.auc - baseline.auc, model.by_row - baseline.by_row))


def compare_means(model: Floats, baseline: Floats) -> Estimate:
    """The paired t test."""
    differences, freedom = model - baseline, len(model) - 1
    mean = float(differences.mean())
    if not freedom:
        return Estimate(mean, math.nan, math.nan, math.nan)
    error = float(differences.std(ddof=1)) / math.sqrt(len(model))
    return _estimate(mean, error, tails.student_reach(freedom), partial(tails.student_tails, freedom=freedom))


def compare_hits(model: Flags, baseline: Flags) -> Estimate:
    """McNemar's exact test, on the rows that just one of the two got right."""
    wins, losses = int(np.sum(model & ~baseline)), int(np.sum(baseline & ~model))
    p_value = min(2 * tails.binomial_tail(max(wins, losses), wins + losses, 0.5), 1.0)
    return compare_means(model.astype(np.float64), baseline.astype(np.float64))._replace(p_value=p_value)


def same_shares_p_value(first: Counts, second: Counts) -> float:
    """The G-test of two samples' counts. Unlike Pearson's, it is not thrown by one row in a rare bin."""
    observed = np.array([first, second], np.float64)[:, first + second > 0]
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    filled = observed > 0
    statistic = 2 * float(np.sum(observed[filled] * np.log(observed[filled] / expected[filled])))
    return tails.chi_square_tail(statistic, observed.shape[1] - 1)


def _shares_of_one(is_positive: Flags, scores: Floats) -> AucShares:
    n_pairs = int(is_positive.sum()) * int((~is_positive).sum())
    if not n_pairs:
        return AucShares(math.nan, np.full(len(scores), np.nan))
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = np.bincount(ranks, is_positive), np.bincount(ranks, ~is_positive)
    negatives_below = np.cumsum(negatives) - negatives / 2
    positives_above = positives.sum() - np.cumsum(positives) + positives / 2
    pairs_won = np.where(is_positive, negatives_below[ranks], positives_above[ranks])
    return AucShares(float(np.sum(positives * negatives_below)) / n_pairs, pairs_won / n_pairs)


def _stratified_error(actual: Classes, parts: Floats) -> float:
    """The standard error of the sum of `parts`, were each class drawn again at its size."""
    sizes = np.bincount(actual)
    if np.any(sizes == 1):
        return math.nan
    means = np.bincount(actual, parts) / np.maximum(sizes, 1)
    return math.sqrt(np.sum((parts - means[actual]) ** 2 * sizes[actual] / (sizes[actual] - 1)))


def _estimate(value: float, error: float, reach: float, both_tails: Callable[[float], float]) -> Estimate:
    without_spread = 1.0 if value == error == 0 else math.nan
    p_value = both_tails(value / error) if 0 < error < math.inf else without_spread
    return Estimate(value, value - reach * error, value + reach * error, p_value)
