"""Choose the number of trees by the loss on training rows that are set aside, the validation rows.

A small table has too few rows for one such set to tell, so several folds are grown side by side, and their
losses are pooled.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray
from app.engine.control import Control
from app.engine.data import TrainingSet, assign_folds
from app.engine.learners.boosting.booster import Booster, BoostingConfig
from app.engine.learners.boosting.columns import BinnedTable
from app.engine.learners.boosting.target_statistics import with_target_statistics

_N_FOLDS, _N_FOLDS_IF_LARGE = 5, 10
# Folds are validated until they hold this many rows.
_ENOUGH_ROWS = 8000
# The loss is measured when the rounds have grown by this share, and the sum of their learning rates by this.
_CHECKPOINT_GROWTH, _CHECKPOINT_RATE = 0.1, 0.4
# Growing ends when the rounds since the best are this share of it, and their learning rates sum to this.
_PATIENCE_SHARE, _PATIENCE_RATE = 0.25, 1.5
# A checkpoint is better only if it lowers the loss by this share of what a constant prediction loses.
_TOLERANCE = 1e-4


class Validation(NamedTuple):
    """This is what early stopping found."""

    n_rounds: int
    losses: dict[int, float]
    """The loss on the validation rows after each checkpoint's number of rounds."""
    rows: NDArray[np.intp]
    predictions: FloatArray
    """For each of `rows`, those of the `n_rounds` that did not learn from it."""


def checkpoints(config: BoostingConfig) -> Iterator[int]:
    """Yield the numbers of rounds after which the loss is measured, up to `config.n_trees`."""
    assert config.n_trees
    n_rounds, min_step = (
        0,
        min(max(round(_CHECKPOINT_RATE / config.learning_rate), 1), -(-config.n_trees // 10)),
    )
    while n_rounds < config.n_trees:
        n_rounds = min(n_rounds + max(round(_CHECKPOINT_GROWTH * n_rounds), min_step), config.n_trees)
        yield n_rounds


def mean_loss(raw_scores: FloatArray, target: FloatArray, weights: FloatArray, n_classes: int) -> float:
    """Return the log loss of raw scores, which are [output, row], or for regression the squared error."""
    if not n_classes:
        losses = np.square(raw_scores[0] - target)
    elif n_classes == 2:
        against = raw_scores[0] * (1 - 2 * target)
        losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
    else:
        shifted = raw_scores - raw_scores.max(axis=0)
        losses = np.log(np.exp(shifted).sum(axis=0)) - shifted[target.astype(np.intp), np.arange(len(target))]
    return float(np.average(losses, weights=weights))


def plan_folds(n_rows: int) -> tuple[int, int]:
    """Return into how many folds the rows are divided, and how many of those are validated."""
    n_folds = _N_FOLDS_IF_LARGE if n_rows >= _N_FOLDS_IF_LARGE * _ENOUGH_ROWS else _N_FOLDS
    return n_folds, min(-(-_ENOUGH_ROWS * n_folds // n_rows), n_folds)


def validate(
    data: TrainingSet, table: BinnedTable, config: BoostingConfig, seed: int, control: Control
) -> Validation | None:
    """Return the best number of rounds up to `config.n_trees`, or None if the rows are all of one group."""
    n_folds, n_validated = plan_folds(data.n_rows)
    folds = assign_folds(data.target, data.n_classes, n_folds, seed, data.groups)
    if not folds.any():
        return None
    held = [np.flatnonzero(folds == fold) for fold in range(min(n_validated, folds.max() + 1))]
    silent = replace(control, on_progress=lambda fraction: None)
    each_fold = replace(silent, threads=max(control.threads // len(held), 1))

    def start(fold: int) -> Booster:
        own_table = with_target_statistics(table, data, folds != fold, config.max_bins, seed)
        return Booster(data, own_table, folds != fold, config, seed + 1 + fold, each_fold)

    boosters, rows = list(silent.map(start, range(len(held)))), np.concatenate(held)
    target, weights = data.target[rows], data.weights[rows]

    def grow_all(n_rounds: int) -> tuple[float, FloatArray]:
        list(silent.map(lambda booster: booster.grow(n_rounds), boosters))
        scores = np.hstack([each.raw_scores(own) for each, own in zip(boosters, held, strict=True)])
        return mean_loss(scores, target, weights, data.n_classes), scores

    with ExitStack() as stack:
        for booster in boosters:
            stack.enter_context(booster.helpers())
        (constant_loss, best_scores), best, losses = grow_all(0), 0, dict[int, float]()
        for n_rounds in checkpoints(config):
            losses[n_rounds], scores = grow_all(n_rounds)
            if not best or losses[n_rounds] < losses[best] - _TOLERANCE * constant_loss:
                best, best_scores = n_rounds, scores
            if n_rounds - best >= max(_PATIENCE_SHARE * best, _PATIENCE_RATE / config.learning_rate):
                break
            # The end is not known, so the progress slows as it nears 1.
            control.on_progress(n_rounds / (n_rounds + 10 / config.learning_rate))
    order = np.argsort(rows)
    return Validation(best, losses, rows[order], boosters[0].predictions(best_scores)[order])
