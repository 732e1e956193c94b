"""Restore the spread of a monotone forest's predictions, by its out-of-bag rows.

The bounds that keep each tree monotone also cap what its other features can add, so the forest would
understate the highest risks. An increasing map of the leaf values undoes that, and keeps each tree monotone.
"""

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt8Array
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.inference.layout import pack_trees
from app.engine.inference.traversal import find_leaves
from app.engine.stats.calibration import Platt, fit_platt
from app.engine.tree.concatenation import slice_trees
from app.engine.tree.nodes import NONE, Trees

# The mean of mapped leaves is not the mapped mean, so the map is fitted again on its own result.
_MAX_PASSES = 3
# The map has two parameters, so more rows and trees than these would only take longer.
_MIN_ROWS, _MAX_ROWS, _MAX_TREES = 100, 30_000, 250
_BLOCK_ROWS = 2048
_DECIMALS = 4  # the last digits of a fit depend on the machine


def recalibrate(trees: Trees, data: TrainingSet, in_bag: UInt8Array, control: Control) -> Trees:
    """Return the trees with their values stretched to fit the out-of-bag rows, if those need that."""
    rows, weights = _sample_rows(data)
    blocks = _find_out_of_bag_leaves(trees, data, in_bag, rows, control)
    counts = np.concatenate([np.count_nonzero(leaves != NONE, axis=0) for leaves in blocks])
    known = counts > 0
    if np.count_nonzero(known) < _MIN_ROWS:
        return trees
    stretch = _stretch_probabilities if data.n_classes else _stretch_amounts
    for _ in range(_MAX_PASSES if data.n_classes else 1):
        scores = _sum_leaves(trees.value[:, -1], blocks, control)[known] / counts[known]
        if not np.ptp(scores):
            break
        values = stretch(trees.value[:, -1], scores, data.target[rows[known]], weights[known])
        if values is None:
            break
        trees = trees._replace(value=values)
    return trees


def _sample_rows(data: TrainingSet) -> tuple[IntArray, FloatArray]:
    """Return some rows of each class, and the weights by which they stand for the others."""
    classes = [data.target == 0, data.target == 1] if data.n_classes else [np.ones(data.n_rows, np.bool_)]
    rows, weights = [], []
    for members in map(np.flatnonzero, classes):
        size = min(len(members), _MAX_ROWS // len(classes))
        rows.append(np.sort(np.random.default_rng(0).choice(members, size, replace=False, shuffle=False)))
        weights.append(data.weights[rows[-1]] * len(members) / max(size, 1))
    return np.concatenate(rows), np.concatenate(weights)


def _find_out_of_bag_leaves(
    trees: Trees, data: TrainingSet, in_bag: UInt8Array, rows: IntArray, control: Control
) -> list[IntArray]:
    """Return the rows' leaves in blocks of [tree, row], with NONE where the tree trained on the row."""
    first = slice_trees(trees, 0, min(trees.n_trees, _MAX_TREES))
    layout = pack_trees(first, data.n_categories)

    def find(block: IntArray) -> IntArray:
        is_in_bag = in_bag[: first.n_trees].take(block // 8, axis=1) & (1 << block % 8).astype(np.uint8)
        skipped = np.packbits(is_in_bag, axis=1, bitorder="little")
        return find_leaves(layout, data.matrix(block.astype(np.intp)), skipped)

    return list(control.map(find, np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS))))


def _sum_leaves(values: FloatArray, blocks: list[IntArray], control: Control) -> FloatArray:
    padded = np.append(values, 0.0)  # NONE indexes the last entry
    return np.concatenate(list(control.map(lambda leaves: padded.take(leaves).sum(axis=0), blocks)))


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
