"""Undo `fill` in a feature's training distribution, where filled values would hide a rise in blanks."""

from dataclasses import replace

import numpy as np

from app.engine.distribution import Distribution
from app.engine.jit import Floats
from app.tabular.feature import Feature
from app.tabular.preparation.operations import Draw, Fill, PreparedFeature


def with_blanks_restored(training: Distribution, feature: Feature) -> Distribution:
    """The training rows that were filled go from the bins where they landed to that of missing values."""
    if not isinstance(feature, PreparedFeature):
        return training
    counts = np.array(training.counts)
    places = [place for place, each in enumerate(feature.operations) if isinstance(each, Fill | Draw)]
    sizes = [each.rows_changed for each in feature.fitted if each.step == "fill"]
    for place, n_filled in zip(places, sizes, strict=False):  # a column of blanks alone has no operation
        is_drawn = isinstance(feature.operations[place], Draw)
        landed = counts if is_drawn else training.count(_filler(feature, place))
        moved = np.minimum(landed * n_filled // landed.sum(), counts)
        counts -= moved
        counts[-1] += moved.sum()
    return replace(training, counts=counts.tolist())


def _filler(feature: PreparedFeature, place: int) -> Floats:
    """What the operations from `place` on make of a blank."""
    rest = replace(feature, operations=feature.operations[place:])
    return rest.prepare(np.array([np.nan]), lambda: np.zeros(1)).values
