"""Undo `fill` in a feature's training distribution, where filled values would hide a rise in blanks."""

from dataclasses import replace

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.stats.drift.baseline import Baseline
from app.engine.stats.drift.distribution import Distribution
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.operations import Draw, Fill, PreparedFeature


def with_blanks_restored(training: Distribution, feature: Feature) -> Distribution:
    """Return the distribution with the filled rows moved from their bins to that of missing values."""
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
    places = [place for place, each in enumerate(feature.operations) if isinstance(each, Fill | Draw)]
    sizes = [each.rows_changed for each in feature.fitted if each.step == "fill"]
    for place, n_filled in zip(places, sizes, strict=False):  # a column of blanks alone has no operation
        is_drawn = isinstance(feature.operations[place], Draw)
        landed = counts - filled if is_drawn else bins.count(_filler(feature, place))
        filled += landed * n_filled / landed.sum()
    return filled


def _filler(feature: PreparedFeature, place: int) -> FloatArray:
    """Return what the operations from `place` on make of a blank."""
    rest = replace(feature, operations=feature.operations[place:])
    return rest.prepare(np.array([np.nan]), lambda: np.zeros(1)).values
