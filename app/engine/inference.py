"""Confidence intervals, and tests of a difference. What is undefined is NaN.

Weights are sampling weights, so only their ratios matter. Rows of one group are a cluster: the variance is
that of the groups' totals. With equal weights and no groups, each method is the textbook one.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine import tails
from app.engine.jit import Flags, Floats
from app.engine.metrics import Classes, Counts, mean

# With fewer wins and losses than this, their difference is too far from normal for a t interval.
_FEWEST_DISAGREEMENTS = 25
# Past this many degrees of freedom, Student's distribution is the normal one to seven digits.
_MOST_FREEDOM = 1e8


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    p_value: float
    """Two-sided, against a true value of 0."""


class Design(NamedTuple):
    """How the rows were sampled from their population."""

    weights: Floats | None = None
    """How much of the population each row stands for. None if each counts once."""
    groups: NDArray[np.integer] | None = None
    """A number from 0 that a row shares with those it is not independent of. None if there are none."""

    @property
    def is_simple(self) -> bool:
        return self.weights is None and self.groups is None

    def shares(self, n_rows: int) -> Floats:
        """Each row's share of the population."""
        return np.full(n_rows, 1 / n_rows) if self.weights is None else self.weights / self.weights.sum()

    def totals(self, values: Floats) -> Floats:
        """The sum of `values` in each group."""
        return values if self.groups is None else np.bincount(self.groups, values).astype(np.float64)


SIMPLE = Design()


class AucShares(NamedTuple):
    """An AUC, and each row's part in it. How the parts vary within each class gives DeLong's variance."""

    auc: float
    by_row: Floats


def auc_shares(
    actual: Classes, probabilities: Floats, labels: Sequence[int], weights: Floats | None = None
) -> AucShares:
    """Return the mean AUC of these classes, each against the rest."""
    total, by_row = 0.0, np.zeros(len(actual))
    for label in labels:
        auc, shares = _shares_of_one(actual == label, probabilities[:, label], weights)
        total += auc
        by_row += shares
    return AucShares(total / len(labels), by_row / len(labels))


def estimate_auc(actual: Classes, shares: AucShares, design: Design = SIMPLE) -> Estimate:
    """Return the AUC with DeLong's interval."""
    if design.is_simple:
        return _estimate(shares.auc, _stratified_error(actual, shares.by_row))
    return _estimate(shares.auc, *_clustered_error_by_class(actual, shares.by_row, design))


def compare_aucs(actual: Classes, model: AucShares, baseline: AucShares, design: Design = SIMPLE) -> Estimate:
    """Return DeLong's test for two models that scored the same rows."""
    return estimate_auc(actual, AucShares(model.auc - baseline.auc, model.by_row - baseline.by_row), design)


def compare_means(model: Floats, baseline: Floats, design: Design = SIMPLE) -> Estimate:
    """Return the paired t test."""
    differences = model - baseline
    freedom = _effective_count(design.totals(design.shares(len(model))) ** 2) - 1
    return _estimate(mean(differences, design.weights), error_of_mean(differences, design), round(freedom, 6))


def compare_hits(model: Flags, baseline: Flags, design: Design = SIMPLE) -> Estimate:
    """Return McNemar's exact test, on the rows that just one of the two got right.

    Unequal weights and groups are allowed for by counting wins and losses at their effective number.
    """
    shares, hits, other_hits = design.shares(len(model)), model.astype(float), baseline.astype(float)
    leads = design.totals(shares * (hits - other_hits))
    won, lost = float(leads[leads > 0].sum()), -float(leads[leads < 0].sum())
    count = _effective_count(np.abs(leads))
    wins, losses = (round(count * each / (won + lost or 1), 6) for each in (won, lost))
    p_value = min(2 * tails.binomial_tail(max(wins, losses), wins + losses, 0.5), 1.0)
    found = compare_means(hits, other_hits, design)._replace(p_value=p_value)
    if round(count, 6) >= _FEWEST_DISAGREEMENTS:
        return found
    low, high = _bonett_price(won, lost, _effective_count(design.totals(shares)))
    return found._replace(low=max(min(low, found.low), -1.0), high=min(max(high, found.high), 1.0))


def error_of_mean(values: Floats, design: Design = SIMPLE) -> float:
    """Return the standard error of the weighted mean of `values`."""
    if design.is_simple:
        return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    shares = design.shares(len(values))
    residuals = design.totals(shares * (values - mean(values, design.weights)))
    return math.sqrt(np.sum(_corrected(residuals, design.totals(shares)) ** 2))


def holm(p_values: Floats) -> Floats:
    """Return the p-values adjusted for their number by Holm's method. NaN stays NaN and is not counted."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def same_shares_p_value(first: Counts, second: Counts) -> float:
    """The G-test of two samples' counts. Unlike Pearson's, it is not thrown by one row in a rare bin."""
    observed = np.array([first, second], np.float64)[:, first + second > 0]
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    filled = observed > 0
    statistic = 2 * float(np.sum(observed[filled] * np.log(observed[filled] / expected[filled])))
    return tails.chi_square_tail(statistic, observed.shape[1] - 1)


def _shares_of_one(is_positive: Flags, scores: Floats, weights: Floats | None) -> AucShares:
    if is_positive.all() or not is_positive.any():
        return AucShares(math.nan, np.full(len(scores), np.nan))
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = (
        np.bincount(ranks, side if weights is None else side * weights)
        for side in (is_positive, ~is_positive)
    )
    n_positives, n_negatives = float(positives.sum()), float(negatives.sum())
    negatives_below = np.cumsum(negatives) - negatives / 2
    positives_above = n_positives - np.cumsum(positives) + positives / 2
    auc = min(float(np.sum(positives * negatives_below)) / (n_positives * n_negatives), 1.0)
    pairs_won = np.where(is_positive, negatives_below[ranks], positives_above[ranks])
    if weights is not None:  # a heavy row also adds to the pairs that the AUC is a share of
        pairs_won = weights * (pairs_won - auc * np.where(is_positive, n_negatives, n_positives))
    return AucShares(auc, pairs_won / (n_positives * n_negatives))


def _stratified_error(actual: Classes, parts: Floats) -> float:
    """Return the standard error of the sum of `parts`, were each class drawn again at its size."""
    sizes = np.bincount(actual)
    if np.any(sizes == 1):
        return math.nan
    means = np.bincount(actual, parts) / np.maximum(sizes, 1)
    return math.sqrt(np.sum((parts - means[actual]) ** 2 * sizes[actual] / (sizes[actual] - 1)))


def _clustered_error_by_class(actual: Classes, parts: Floats, design: Design) -> tuple[float, float]:
    """Return `_stratified_error` for weighted or grouped rows, and its degrees of freedom.

    DeLong's method takes the error as known. So only the uncertainty that unequal weights add to it is
    counted, by Satterthwaite's rule, and equal weights give infinite degrees of freedom.
    """
    shares = design.shares(len(actual))
    groups = np.arange(len(actual)) if design.groups is None else design.groups
    totals, variance, noise = np.zeros(groups.max() + 1), 0.0, 0.0
    for rows in np.split(np.argsort(actual, kind="stable"), np.cumsum(np.bincount(actual))[:-1]):
        if len(rows):
            present, group_of = np.unique(groups[rows], return_inverse=True)
            residuals = np.bincount(group_of, parts[rows] - parts[rows].mean()).astype(np.float64)
            leverages = np.bincount(group_of, shares[rows]) / shares[rows].sum()
            totals[present] += _corrected(residuals, leverages)
            variance += np.sum(leverages**2)
            noise += np.sum((leverages**2 - np.mean(leverages**2)) ** 2)
    return math.sqrt(np.sum(totals**2)), variance**2 / noise if noise else math.inf


def _corrected(residuals: Floats, leverages: Floats) -> Floats:
    """Return the residuals enlarged by Bessel's correction, as it is for a weighted mean."""
    if np.count_nonzero(leverages) < 2:
        return np.full(len(residuals), np.nan)
    remaining = (1 - leverages) ** 2 + np.maximum(np.sum(leverages**2) - leverages**2, 0)
    return np.asarray(residuals / np.sqrt(np.where(remaining, remaining, np.nan)))


def _effective_count(sizes: Floats) -> float:
    """Return Kish's effective sample size: the number of equal weights that would be as precise as these."""
    return float(sizes.sum() ** 2 / np.sum(sizes**2)) if sizes.any() else 0.0


def _bonett_price(won: float, lost: float, n_rows: float) -> tuple[float, float]:
    """Return the interval of a difference of paired shares, with one win and one loss added."""
    wins, losses = ((share * n_rows + 1) / (n_rows + 2) for share in (won, lost))
    reach = tails.NORMAL_REACH * math.sqrt((wins + losses - (wins - losses) ** 2) / (n_rows + 2))
    return wins - losses - reach, wins - losses + reach


def _estimate(value: float, error: float, freedom: float = math.inf) -> Estimate:
    if math.isnan(error):
        return Estimate(value, math.nan, math.nan, math.nan)
    both_tails: Callable[[float], float] = tails.normal_tails
    reach = tails.NORMAL_REACH
    if freedom < _MOST_FREEDOM:
        freedom = max(freedom, 1)
        reach, both_tails = tails.student_reach(freedom), partial(tails.student_tails, freedom=freedom)
    without_spread = 1.0 if value == error == 0 else math.nan
    p_value = both_tails(value / error) if 0 < error < math.inf else without_spread
    return Estimate(value, value - reach * error, value + reach * error, p_value)
