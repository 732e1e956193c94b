"""Confidence intervals and significance tests. What is undefined is NaN.

Weights are sampling weights, so only their ratios matter. Rows of one group are a cluster: the variance is
that of the groups' totals. With equal weights and no groups, each method is the textbook one.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray
from app.engine.stats import p_values
from app.engine.stats.metrics import Classes, Counts, mean

# With fewer wins and losses than this, their difference is too far from normal for a t interval.
_MIN_DISAGREEMENTS = 25
# Past this many degrees of freedom, Student's distribution is the normal one to seven digits.
_MAX_DEGREES_OF_FREEDOM = 1e8


class Estimate(NamedTuple):
    """An estimate is a value with its 95% confidence interval and p-value."""

    value: float
    low: float
    high: float
    p_value: float
    """Two-sided, against a true value of 0."""


class SampleDesign(NamedTuple):
    """A sample design says how the rows were sampled from their population."""

    weights: FloatArray | None = None
    """How much of the population each row stands for. None if each counts once."""
    groups: NDArray[np.integer] | None = None
    """A number from 0 that a row shares with those it is not independent of. None if there are none."""

    @property
    def is_simple(self) -> bool:
        return self.weights is None and self.groups is None

    def shares(self, n_rows: int) -> FloatArray:
        """Return each row's share of the population."""
        return np.full(n_rows, 1 / n_rows) if self.weights is None else self.weights / self.weights.sum()

    def totals(self, values: FloatArray) -> FloatArray:
        """Return the sum of `values` in each group."""
        return values if self.groups is None else np.bincount(self.groups, values).astype(np.float64)


SIMPLE_SAMPLE = SampleDesign()


class DeLongComponents(NamedTuple):
    """This is an AUC with each row's component of it, whose variance within classes gives DeLong's."""

    auc: float
    by_row: FloatArray


def delong_components(
    actual: Classes, probabilities: FloatArray, labels: Sequence[int], weights: FloatArray | None = None
) -> DeLongComponents:
    """Return the mean one-against-rest AUC of the classes in `labels`, with each row's component."""
    total, by_row = 0.0, np.zeros(len(actual))
    for label in labels:
        auc, shares = _binary_components(actual == label, probabilities[:, label], weights)
        total += auc
        by_row += shares
    return DeLongComponents(total / len(labels), by_row / len(labels))


def estimate_auc(actual: Classes, shares: DeLongComponents, design: SampleDesign = SIMPLE_SAMPLE) -> Estimate:
    """Return the AUC with DeLong's interval."""
    if design.is_simple:
        return _estimate(shares.auc, _stratified_error(actual, shares.by_row))
    return _estimate(shares.auc, *_clustered_error_by_class(actual, shares.by_row, design))


def delong_test(
    actual: Classes, model: DeLongComponents, baseline: DeLongComponents, design: SampleDesign = SIMPLE_SAMPLE
) -> Estimate:
    """Return the difference in AUC of two models that scored the same rows, with DeLong's test."""
    return estimate_auc(
        actual, DeLongComponents(model.auc - baseline.auc, model.by_row - baseline.by_row), design
    )


def paired_t_test(model: FloatArray, baseline: FloatArray, design: SampleDesign = SIMPLE_SAMPLE) -> Estimate:
    """Return the mean difference of two models' per-row values, with the paired t test."""
    differences = model - baseline
    degrees_of_freedom = _effective_count(design.totals(design.shares(len(model))) ** 2) - 1
    return _estimate(
        mean(differences, design.weights),
        standard_error_of_mean(differences, design),
        round(degrees_of_freedom, 6),
    )


def mcnemar_test(model: BoolArray, baseline: BoolArray, design: SampleDesign = SIMPLE_SAMPLE) -> Estimate:
    """Return the difference in accuracy, with McNemar's exact test. The masks mark the correct rows.

    Unequal weights and groups are allowed for by counting wins and losses at their effective number.
    """
    shares, correct, baseline_correct = design.shares(len(model)), model.astype(float), baseline.astype(float)
    leads = design.totals(shares * (correct - baseline_correct))
    won, lost = float(leads[leads > 0].sum()), -float(leads[leads < 0].sum())
    count = _effective_count(np.abs(leads))
    wins, losses = (round(count * each / (won + lost or 1), 6) for each in (won, lost))
    p_value = min(2 * p_values.binomial_p_value(max(wins, losses), wins + losses, 0.5), 1.0)
    found = paired_t_test(correct, baseline_correct, design)._replace(p_value=p_value)
    if round(count, 6) >= _MIN_DISAGREEMENTS:
        return found
    low, high = _bonett_price(won, lost, _effective_count(design.totals(shares)))
    return found._replace(low=max(min(low, found.low), -1.0), high=min(max(high, found.high), 1.0))


def standard_error_of_mean(values: FloatArray, design: SampleDesign = SIMPLE_SAMPLE) -> float:
    """Return the standard error of the weighted mean of `values`."""
    if design.is_simple:
        return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    shares = design.shares(len(values))
    residuals = design.totals(shares * (values - mean(values, design.weights)))
    return math.sqrt(np.sum(_bessel_corrected(residuals, design.totals(shares)) ** 2))


def holm(p_values: FloatArray) -> FloatArray:
    """Return the p-values adjusted for their number by Holm's method. NaN stays NaN and is not counted."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def g_test(first: Counts, second: Counts) -> float:
    """Return the p-value of the G-test that two samples' counts come from one distribution.

    Unlike Pearson's test, it is not thrown by one row in a rare bin.
    """
    observed = np.array([first, second], np.float64)[:, first + second > 0]
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    return p_values.g_test_p_value(observed, expected)


def _binary_components(
    is_positive: BoolArray, scores: FloatArray, weights: FloatArray | None
) -> DeLongComponents:
    if is_positive.all() or not is_positive.any():
        return DeLongComponents(math.nan, np.full(len(scores), np.nan))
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
    return DeLongComponents(auc, pairs_won / (n_positives * n_negatives))


def _stratified_error(actual: Classes, parts: FloatArray) -> float:
    """Return the standard error of the sum of `parts`, were each class drawn again at its size."""
    sizes = np.bincount(actual)
    if np.any(sizes == 1):
        return math.nan
    means = np.bincount(actual, parts) / np.maximum(sizes, 1)
    return math.sqrt(np.sum((parts - means[actual]) ** 2 * sizes[actual] / (sizes[actual] - 1)))


def _clustered_error_by_class(
    actual: Classes, parts: FloatArray, design: SampleDesign
) -> tuple[float, float]:
    """Return `_stratified_error` for weighted or grouped rows, and its degrees of freedom.

    DeLong's method takes the error as known. So only the uncertainty that unequal weights add to it is
    counted, by Satterthwaite's rule, and equal weights give infinite degrees of freedom.
    """
    shares = design.shares(len(actual))
    groups = np.arange(len(actual)) if design.groups is None else design.groups
    totals, variance, noise = np.zeros(groups.max() + 1), 0.0, 0.0
    for rows in np.split(
        np.argsort(actual.astype(np.uint16), kind="stable"), np.cumsum(np.bincount(actual))[:-1]
    ):
        if len(rows):
            is_present = np.bincount(groups[rows]) > 0
            present, group_of = np.flatnonzero(is_present), (is_present.cumsum() - 1)[groups[rows]]
            residuals = np.bincount(group_of, parts[rows] - parts[rows].mean()).astype(np.float64)
            leverages = np.bincount(group_of, shares[rows]) / shares[rows].sum()
            totals[present] += _bessel_corrected(residuals, leverages)
            variance += np.sum(leverages**2)
            noise += np.sum((leverages**2 - np.mean(leverages**2)) ** 2)
    return math.sqrt(np.sum(totals**2)), variance**2 / noise if noise else math.inf


def _bessel_corrected(residuals: FloatArray, leverages: FloatArray) -> FloatArray:
    """Return the residuals enlarged by Bessel's correction, as it is for a weighted mean."""
    if np.count_nonzero(leverages) < 2:
        return np.full(len(residuals), np.nan)
    remaining = (1 - leverages) ** 2 + np.maximum(np.sum(leverages**2) - leverages**2, 0)
    return np.asarray(residuals / np.sqrt(np.where(remaining, remaining, np.nan)))


def _effective_count(sizes: FloatArray) -> float:
    """Return Kish's effective sample size: the number of equal weights that would be as precise as these."""
    return float(sizes.sum() ** 2 / np.sum(sizes**2)) if sizes.any() else 0.0


def _bonett_price(won: float, lost: float, n_rows: float) -> tuple[float, float]:
    """Return the interval of a difference of paired shares, with one win and one loss added."""
    wins, losses = ((share * n_rows + 1) / (n_rows + 2) for share in (won, lost))
    margin = p_values.Z_CRITICAL * math.sqrt((wins + losses - (wins - losses) ** 2) / (n_rows + 2))
    return wins - losses - margin, wins - losses + margin


def _estimate(value: float, error: float, degrees_of_freedom: float = math.inf) -> Estimate:
    if math.isnan(error):
        return Estimate(value, math.nan, math.nan, math.nan)
    both_tails: Callable[[float], float] = p_values.normal_p_value
    margin = p_values.Z_CRITICAL
    if degrees_of_freedom < _MAX_DEGREES_OF_FREEDOM:
        degrees_of_freedom = max(degrees_of_freedom, 1)
        margin = p_values.t_critical_value(degrees_of_freedom)
        both_tails = partial(p_values.t_p_value, degrees_of_freedom=degrees_of_freedom)
    without_spread = 1.0 if value == error == 0 else math.nan
    p_value = both_tails(value / error) if 0 < error < math.inf else without_spread
    return Estimate(value, value - margin * error, value + margin * error, p_value)
