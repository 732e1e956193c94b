"""Feature importance, by impurity decrease and by permutation.

Permutation importance is how much the loss rises when one feature is shuffled. It describes the population
that the rows' weights stand for, so those must not include class weights.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, UInt8Array
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.inference.leaf_values import partial_means
from app.engine.inference.predictor import Predictor, row_blocks
from app.engine.inference.traversal import find_leaves
from app.engine.stats.metrics import brier_from_squares
from app.engine.stats.significance import SampleDesign, standard_error_of_mean
from app.engine.tree.concatenation import iter_chunks
from app.engine.tree.nodes import Trees

# Each feature is evaluated on about this many shuffled rows, and on fewer in a wide table.
_ROWS, _CELLS, _MIN_ROWS = 4000, 100_000, 500
_MAX_REPEATS = 20


class PermutationImportance(NamedTuple):
    """This is each feature's permutation importance, and the number of rows that it was measured on."""

    increase: FloatArray  # per feature, in Brier score or mean squared error
    standard_error: FloatArray
    rows: int


def impurity_importance(trees: Trees, n_features: int) -> FloatArray:
    """Return each feature's share of the impurity decrease of all splits."""
    removed = np.sum([part.removed_impurity(n_features) for part in iter_chunks(trees)], axis=0)
    shares: FloatArray = removed / (removed.sum() or 1.0)
    return shares


def importance_on_holdout(
    predict: Callable[[FloatArray], FloatArray], holdout: TrainingSet, seed: int, control: Control
) -> PermutationImportance:
    """Return permutation importance on a holdout. `predict` maps [row, feature] to [row, output]."""
    rng = np.random.default_rng(seed)
    return _importance(predict, holdout, _sample(holdout, rng), rng, control)


def importance_out_of_bag(
    predictor: Predictor, data: TrainingSet, in_bag: UInt8Array, seed: int, control: Control
) -> PermutationImportance:
    """Return permutation importance, with each row scored by the trees that did not train on it."""
    rng = np.random.default_rng(seed)
    rows = _sample(data, rng)
    skipped = (in_bag[:, rows >> 3] >> (rows & 7).astype(np.uint8)) & 1
    blocks = [
        (block, np.ascontiguousarray(np.packbits(skipped[:, block], axis=1, bitorder="little")))
        for block in row_blocks(len(rows), data.n_features)
    ]

    def predict(matrix: FloatArray) -> FloatArray:
        leaves = (find_leaves(predictor.layout, matrix[block], seen) for block, seen in blocks)
        n_outputs = predictor.values.shape[1]
        return np.concatenate([partial_means(predictor.leaf_values, each, n_outputs) for each in leaves])

    return _importance(predict, data, rows, rng, control)


def _sample(data: TrainingSet, rng: np.random.Generator) -> NDArray[np.intp]:
    return np.sort(rng.choice(data.n_rows, min(_row_budget(data), data.n_rows), replace=False))


def _row_budget(data: TrainingSet) -> int:
    return min(max(_CELLS // data.n_features, _MIN_ROWS), _ROWS)


def _importance(
    predict: Callable[[FloatArray], FloatArray],
    data: TrainingSet,
    rows: NDArray[np.intp],
    rng: np.random.Generator,
    control: Control,
) -> PermutationImportance:
    matrix, target, weights = data.matrix(rows), data.target[rows], data.weights[rows]
    truth = target[:, None] == np.arange(data.n_classes) if data.n_classes else target[:, None]
    donors, n_shuffles = _systematic_sample(weights), min(_row_budget(data) // len(rows), _MAX_REPEATS)
    shuffles = [donors[rng.permutation(len(rows))] for _ in range(n_shuffles)]

    def losses(scored: FloatArray) -> FloatArray:
        squares: FloatArray = ((predict(scored) - truth) ** 2).sum(axis=1)
        return brier_from_squares(squares, data.n_classes)

    before = losses(matrix)
    is_scored = ~np.isnan(before)  # a row that every tree saw has no out-of-bag score

    def increases(feature: int) -> FloatArray:
        shuffled, total = matrix.copy(), np.zeros(len(rows))
        for shuffle in shuffles:
            shuffled[:, feature] = matrix[shuffle, feature]
            total += losses(shuffled) - before
        return total[is_scored] / len(shuffles)

    n_scored = int(is_scored.sum())
    if n_scored < 2:
        return PermutationImportance(
            np.full(data.n_features, np.nan), np.full(data.n_features, np.nan), n_scored
        )
    by_row = np.array(list(control.map(increases, range(data.n_features))))
    groups = None if data.groups is None else np.unique(data.groups[rows][is_scored], return_inverse=True)[1]
    design = SampleDesign(weights[is_scored] if np.ptp(weights) else None, groups)
    errors = np.array([standard_error_of_mean(each, design) for each in by_row])
    return PermutationImportance(np.average(by_row, axis=1, weights=design.weights), errors, n_scored)


def _systematic_sample(weights: FloatArray) -> NDArray[np.intp]:
    """Return as many rows as there are, in order, with each repeated in proportion to its weight."""
    ends = np.cumsum(weights)
    return np.asarray(np.searchsorted(ends, (np.arange(len(ends)) + 0.5) * ends[-1] / len(ends)))
