"""Permutation importance: how much worse the predictions get when one feature is shuffled.

It describes the population that the rows' weights stand for, so these must not include class weights.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.inference import Design, error_of_mean
from app.engine.jit import Bytes, Floats
from app.engine.predicting import Predictor, row_blocks
from app.engine.summing import partial_means
from app.engine.walking import find_leaves

# Each feature is judged on about this many shuffled rows, and on fewer in a wide table.
_ROWS, _CELLS, _FEWEST_ROWS = 4000, 100_000, 500
_MAX_REPEATS = 20


class Importance(NamedTuple):
    increase: Floats  # per feature, in Brier score or mean squared error
    standard_error: Floats
    rows: int


def importance_on_holdout(
    predict: Callable[[Floats], Floats], holdout: TrainingSet, seed: int, control: Control
) -> Importance:
    """`predict` takes [row, feature] and gives [row, output]."""
    rng = np.random.default_rng(seed)
    return _importance(predict, holdout, _sample(holdout, rng), rng, control)


def importance_out_of_bag(
    predictor: Predictor, data: TrainingSet, in_bag: Bytes, seed: int, control: Control
) -> Importance:
    """Each row is scored by the trees that never saw it."""
    rng = np.random.default_rng(seed)
    rows = _sample(data, rng)
    skipped = (in_bag[:, rows >> 3] >> (rows & 7).astype(np.uint8)) & 1
    blocks = [
        (block, np.ascontiguousarray(np.packbits(skipped[:, block], axis=1, bitorder="little")))
        for block in row_blocks(len(rows), data.n_features)
    ]

    def predict(matrix: Floats) -> Floats:
        leaves = (find_leaves(predictor.routes, matrix[block], seen) for block, seen in blocks)
        n_outputs = predictor.values.shape[1]
        return np.concatenate([partial_means(predictor.leaf_values, each, n_outputs) for each in leaves])

    return _importance(predict, data, rows, rng, control)


def _sample(data: TrainingSet, rng: np.random.Generator) -> NDArray[np.intp]:
    return np.sort(rng.choice(data.n_rows, min(_budget(data), data.n_rows), replace=False))


def _budget(data: TrainingSet) -> int:
    return min(max(_CELLS // data.n_features, _FEWEST_ROWS), _ROWS)


def _importance(
    predict: Callable[[Floats], Floats],
    data: TrainingSet,
    rows: NDArray[np.intp],
    rng: np.random.Generator,
    control: Control,
) -> Importance:
    matrix, target, weights = data.matrix(rows), data.target[rows], data.weights[rows]
    truth = target[:, None] == np.arange(data.n_classes) if data.n_classes else target[:, None]
    donors, n_shuffles = _systematic_sample(weights), min(_budget(data) // len(rows), _MAX_REPEATS)
    shuffles = [donors[rng.permutation(len(rows))] for _ in range(n_shuffles)]

    def losses(scored: Floats) -> Floats:
        squares: Floats = ((predict(scored) - truth) ** 2).sum(axis=1)
        return squares / 2 if data.n_classes == 2 else squares

    before = losses(matrix)
    judged = ~np.isnan(before)  # a row that every tree saw has no out-of-bag score

    def increases(feature: int) -> Floats:
        shuffled, total = matrix.copy(), np.zeros(len(rows))
        for shuffle in shuffles:
            shuffled[:, feature] = matrix[shuffle, feature]
            total += losses(shuffled) - before
        return total[judged] / len(shuffles)

    n_judged = int(judged.sum())
    if n_judged < 2:
        return Importance(np.full(data.n_features, np.nan), np.full(data.n_features, np.nan), n_judged)
    by_row = np.array(list(control.map(increases, range(data.n_features))))
    groups = None if data.groups is None else np.unique(data.groups[rows][judged], return_inverse=True)[1]
    design = Design(weights[judged] if np.ptp(weights) else None, groups)
    errors = np.array([error_of_mean(each, design) for each in by_row])
    return Importance(np.average(by_row, axis=1, weights=design.weights), errors, n_judged)


def _systematic_sample(weights: Floats) -> NDArray[np.intp]:
    """Return as many rows as there are, in order, with each repeated in proportion to its weight."""
    ends = np.cumsum(weights)
    return np.asarray(np.searchsorted(ends, (np.arange(len(ends)) + 0.5) * ends[-1] / len(ends)))
