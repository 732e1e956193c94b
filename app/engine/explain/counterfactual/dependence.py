"""A model's prediction as a step function of one feature, averaged over the other features."""

from collections.abc import Iterator

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.compiled.jit import kernel
from app.engine.explain.counterfactual.boxes import (
    AVERAGED,
    BOX,
    COLUMNS,
    MIN_BOXES,
    NO_ROOM,
    Boxes,
    Region,
    add_box,
    list_boxes,
)
from app.engine.explain.counterfactual.terms import Sums, Terms, to_predictions
from app.engine.tree.ensemble import Ensemble
from app.engine.tree.nodes import NONE, Trees

_CELLS_PER_BLOCK = 1 << 18


def mean_over_rows(
    ensemble: Ensemble,
    terms: Terms,
    matrix: FloatArray,
    weights: FloatArray,
    feature: int,
    values: FloatArray,
) -> FloatArray:
    """Return [value, output]: the rows' weighted mean prediction, with the feature set to each value.

    The values are sorted, and none is missing. `terms` are those of all outputs.
    """
    total, done = np.zeros(1), 0
    for sums in _sum_blocks(ensemble.trees, terms, matrix, feature, values, NONE):
        predictions = to_predictions(ensemble, terms, sums.reshape(-1, sums.shape[2]))
        # Not a matrix product, whose rounding could tell apart two values that have the same predictions.
        weighted = (
            predictions.reshape(len(sums), len(values), -1) * weights[done : done + len(sums), None, None]
        )
        total, done = total + weighted.sum(axis=0), done + len(sums)
    return np.asarray(total / weights.sum())


def mean_over_branches(
    ensemble: Ensemble, terms: Terms, n_features: int, feature: int, values: FloatArray
) -> FloatArray:
    """Return [value, output] without any rows: each split on another feature is averaged by its weights.

    This is Friedman's weighted traversal. It averages before the link, and does not apply to rule sets.
    """
    [sums] = _sum_blocks(ensemble.trees, terms, np.zeros((1, n_features)), feature, values, AVERAGED)
    return to_predictions(ensemble, terms, sums[0])


def _sum_blocks(
    trees: Trees, terms: Terms, matrix: FloatArray, feature: int, values: FloatArray, others: int
) -> Iterator[Sums]:
    """Yield [row, value, channel] sums, a block of rows at a time. `others` is the other features' axis."""
    n_features, shape = matrix.shape[1], (len(values) + 1, len(terms.base))
    region = Region(
        np.empty(n_features),
        np.where(np.arange(n_features) == feature, COLUMNS, others).astype(np.int32),
        np.zeros(n_features, np.int32),
        np.array([values], np.float64),
        np.array([[0, len(values)], [0, 1]], np.int32),
        np.empty((2, len(values)), np.bool_),
    )
    boxes, extremes = np.empty(MIN_BOXES, BOX), np.empty((2, len(terms.base)), np.int64)
    size = max(_CELLS_PER_BLOCK // (shape[0] * shape[1]), 1)
    for start in range(0, len(matrix), size):
        rows = np.array(matrix[start : start + size], np.float64, order="C")
        differences = np.empty((len(rows), *shape), np.int64)
        while not _write_differences(trees, terms, region, rows, boxes, extremes, differences):
            boxes = np.empty(4 * len(boxes), BOX)
        yield differences[:, :-1].cumsum(axis=1)


@kernel
def _write_differences(
    trees: Trees,
    terms: Terms,
    region: Region,
    rows: FloatArray,
    boxes: Boxes,
    extremes: Sums,
    differences: Sums,
) -> bool:
    """Write a difference array for each row, and return whether its boxes had room."""
    differences[:] = 0
    for row in range(len(rows)):
        for feature in range(len(region.row)):
            region.row[feature] = rows[row, feature]
        n_boxes, _ = list_boxes(trees, terms, region, boxes, extremes)
        if n_boxes == NO_ROOM:
            return False
        for index in range(n_boxes):
            add_box(terms, boxes[index], 1, differences[row])
    return True
