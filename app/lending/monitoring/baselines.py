"""Each feature's baseline, in the terms in which decisions record their applicants."""

import numpy as np

from app.engine.stats.drift.baseline import Baseline
from app.engine.stats.drift.distribution import MIN_CATEGORY_ROWS, Distribution
from app.engine.stats.drift.population import Histogram
from app.lending.monitoring.missing_values import with_blanks_restored
from app.tabular.encoding.feature import Feature


def feature_baseline(training: Distribution, feature: Feature, design_effect: float = 1) -> Baseline:
    """Return the baseline of a feature, with filled values as the blanks that they were.

    `design_effect` is for a distribution that has only its counts: how many of its rows count as one.
    """
    restored = with_blanks_restored(training, feature)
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
