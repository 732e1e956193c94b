"""Restore the spread of a monotone forest's predictions, by its out-of-bag rows.

The bounds that keep each tree monotone also cap what its other features can add, so the forest would
understate the highest risks. An increasing map of the leaf values undoes that, and keeps each tree monotone.
"""

import numpy as np

from app.engine.arrays import FloatArray, UInt8Array
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.inference.predictor import Predictor
from app.engine.learners.forest.out_of_bag import score_out_of_bag
from app.engine.stats.calibration import Platt, fit_platt
from app.engine.tree.nodes import Trees

# The mean of mapped leaves is not the mapped mean, so the map is fitted again on its own result.
_MAX_PASSES = 3
_MIN_ROWS = 100
_DECIMALS = 4  # the last digits of a fit depend on the machine


def recalibrate(trees: Trees, data: TrainingSet, in_bag: UInt8Array, control: Control) -> Trees:
    """Return the trees with their values stretched to fit the out-of-bag rows, if those need that."""
    n_passes = _MAX_PASSES if data.n_classes else 1
    for number in range(n_passes):
        part = control.part(number / n_passes, (number + 1) / n_passes)
        scores = score_out_of_bag(Predictor(trees, data.n_categories), data, in_bag, part).predictions[:, -1]
        known = ~np.isnan(scores)
        if np.count_nonzero(known) < _MIN_ROWS or not np.ptp(scores[known]):
            break
        stretch = _stretch_probabilities if data.n_classes else _stretch_amounts
        values = stretch(trees.value[:, -1], scores[known], data.target[known], data.weights[known])
        if values is None:
            break
        trees = trees._replace(value=values)
    return trees


def _stretch_probabilities(
    values: FloatArray, scores: FloatArray, target: FloatArray, weights: FloatArray
) -> FloatArray | None:
    line = Platt(*np.round(fit_platt(scores, target == 1, weights), _DECIMALS))
    stretched = line.apply(values)
    return np.stack([1 - stretched, stretched], axis=1) if line.slope > 1 else None


def _stretch_amounts(
    values: FloatArray, scores: FloatArray, target: FloatArray, weights: FloatArray
) -> FloatArray | None:
    centre, mean = np.average(scores, weights=weights), np.average(target, weights=weights)
    offsets = weights * (scores - centre)
    slope = np.sum(offsets * (target - mean)) / np.sum(offsets * (scores - centre))
    stretched = np.clip(mean + slope * (values - centre), target.min(), target.max())
    return stretched[:, None] if slope > 1 else None
