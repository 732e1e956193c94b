"""Each feature's training distribution, in the form in which decisions log their applicants.

Imputation is undone here, since imputed values would hide a rise in missing ones.
"""

from dataclasses import replace

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.stats.drift.baseline import Baseline
from app.engine.stats.drift.distribution import MIN_CATEGORY_ROWS, Distribution
from app.engine.stats.drift.population import Histogram
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.operations import Draw, Fill, PreparedFeature


def feature_baseline(training: Distribution, feature: Feature, design_effect: float = 1) -> Baseline:
    """Return the baseline of a feature, with imputed values counted as missing.

    `design_effect` is for a distribution that has only its counts: how many of its rows count as one.
    """
    restored = _restore_missing(training, feature)
    return restored.baseline or _from_counts(restored, feature, design_effect)


def _from_counts(training: Distribution, feature: Feature, design_effect: float) -> Baseline:
    """Return the best baseline that the distribution of a model of version 0.1.0 allows."""
    counts = np.array(training.counts)
    if training.categories is None:
        bins = Baseline(training.edges, None, [], []).with_histogram(
            Histogram.of_counts(counts, design_effect)
        )
        return (
            bins if feature.min is None or feature.max is None else bins.with_range(feature.min, feature.max)
        )
    sizes, has_others = counts[:-2], bool(counts[-2])
    is_own = sizes >= (MIN_CATEGORY_ROWS * design_effect if has_others else 0)
    own = np.array(training.categories, np.intp)[is_own].tolist()
    others = [int(counts[-2] + sizes[~is_own].sum())] if has_others else []
    # How many of the other categories were seen only once is not known, so all of them may have been.
    once = [min(rows, (len(feature.categories) - len(own)) * design_effect) for rows in others]
    singletons = np.array([*(sizes[is_own] * (sizes[is_own] <= design_effect)), *once, 0, 0]) / counts.sum()
    histogram = Histogram.of_counts(np.array([*sizes[is_own], *others, 0, counts[-1]]), design_effect)
    return Baseline([0] * len(others), own, [], [], singletons.tolist()).with_histogram(histogram)


def _restore_missing(training: Distribution, feature: Feature) -> Distribution:
    """Return the distribution with the imputed rows moved from their bins to that of missing values."""
    if not isinstance(feature, PreparedFeature):
        return training
    counts, n_rows = np.array(training.counts, np.float64), sum(training.counts)
    counts = _move_to_missing(counts, np.floor(_estimate_filled(training, counts, feature)))
    if baseline := training.baseline:
        shares = np.array(baseline.shares)
        filled = baseline.filled or _estimate_filled(baseline, shares * n_rows, feature) / n_rows
        shares = _move_to_missing(shares, np.array(filled))
        singletons = baseline.singletons and np.minimum(baseline.singletons, shares).tolist()
        baseline = replace(baseline, shares=shares.tolist(), singletons=singletons)
    return replace(training, counts=counts.astype(int).tolist(), baseline=baseline)


def _move_to_missing(amounts: FloatArray, filled: FloatArray) -> FloatArray:
    rest = amounts - filled
    rest[rest < 1e-12] = 0  # rounding may leave a trace in a bin that held only filled values
    rest[-1] += (amounts - rest).sum()
    return rest


def _estimate_filled(
    bins: Distribution | Baseline, counts: FloatArray, feature: PreparedFeature
) -> FloatArray:
    """Return how many of each bin's `counts` were filled, from the number of rows that each step changed."""
    filled = np.zeros(len(counts))
    indices = [index for index, each in enumerate(feature.operations) if isinstance(each, Fill | Draw)]
    sizes = [each.rows_changed for each in feature.fitted if each.step == "fill"]
    for index, n_filled in zip(indices, sizes, strict=False):  # an all-missing column has no operation
        is_drawn = isinstance(feature.operations[index], Draw)
        landed = counts - filled if is_drawn else bins.count(_imputed_value(feature, index))
        filled += landed * n_filled / landed.sum()
    return filled


def _imputed_value(feature: PreparedFeature, index: int) -> FloatArray:
    """Return what the operations from `index` on make of a missing value."""
    rest = replace(feature, operations=feature.operations[index:])
    return rest.prepare(np.array([np.nan]), lambda: np.zeros(1)).values
