"""Choose the number and the size of the trees by the loss on training rows that are set aside.

A small table has too few rows for one such set to tell, so several folds are grown side by side, and their
losses are pooled.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray
from app.engine.control import Control
from app.engine.data import TrainingSet, assign_folds
from app.engine.learners.boosting.binning.columns import BinnedTable
from app.engine.learners.boosting.booster import Booster
from app.engine.learners.boosting.config import BoostingConfig, count_outputs, round_rate

_N_FOLDS, _N_FOLDS_IF_LARGE = 5, 10
# Folds are validated until they hold this many rows, for each of which every output counts.
_ENOUGH_ROWS = 8000
# With two classes, they must also hold this many rows of the rarer one, or the loss is mostly noise.
_ENOUGH_MINORITY_ROWS = 100
_MANY_ROWS = _N_FOLDS_IF_LARGE * _ENOUGH_ROWS
# The loss is measured when the rounds have grown by this share, and the sum of their learning rates by this.
_CHECKPOINT_GROWTH, _CHECKPOINT_RATE = 0.1, 0.4
# Growing ends when the rounds since the best are this share of it, and their learning rates sum to this.
_PATIENCE_SHARE, _PATIENCE_RATE = 0.25, 1.5
# A checkpoint is better only if it lowers the loss by this share of what a constant prediction loses.
_TOLERANCE = 1e-4

# Quick pilot runs try these sizes in turn, for as long as each lowers the loss by this share.
TREE_SIZES, _GAIN_FOR_SIZE = (6, 20, 64), 0.001
_PILOT_RATE, _MAX_PILOT_ROUNDS = 0.2, 150
# A pilot whose best came this long before its end has settled, and needs no second run at the same rate.
_MAX_SETTLED_ROUNDS = 125
# The learning rate is then set so that about this many rounds are needed, within these limits. With many
# rows it stays the pilot's, since a lower one would take more than twice as long for about 0.001 of AUC.
_TARGET_ROUNDS, _MIN_RATE = 250, 0.015
_STUMP_RATE = 0.3


class Fold(NamedTuple):
    """This is one set of validation rows, with bins that were made without their targets."""

    is_training: BoolArray
    table: BinnedTable


class Validation(NamedTuple):
    """This is what early stopping found."""

    n_rounds: int
    losses: dict[int, float]
    """The loss on the validation rows after each checkpoint's number of rounds."""
    rows: NDArray[np.intp]
    predictions: FloatArray
    """For each of `rows`, those of the `n_rounds` that did not learn from it."""

    @property
    def loss(self) -> float:
        return self.losses[self.n_rounds]


def checkpoints(config: BoostingConfig) -> Iterator[int]:
    """Yield the numbers of rounds after which the loss is measured, up to `config.n_trees`."""
    assert config.n_trees and config.learning_rate
    min_step = min(max(round(_CHECKPOINT_RATE / config.learning_rate), 1), math.ceil(config.n_trees / 10))
    n_rounds = 0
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


def minority_share(data: TrainingSet) -> float:
    """Return the share of the rows that the rarer of two classes has. For any other target it is 1."""
    return min(share := float(data.target.mean()), 1 - share) if data.n_classes == 2 else 1.0


def plan_folds(n_rows: int, n_outputs: int, minority: float) -> tuple[int, int]:
    """Return into how many folds the rows are divided, and how many of those are validated."""
    n_folds = _N_FOLDS_IF_LARGE if n_rows >= _MANY_ROWS else _N_FOLDS
    needed = max(_ENOUGH_ROWS / n_outputs, _ENOUGH_MINORITY_ROWS / minority) if minority else n_rows
    return n_folds, min(math.ceil(needed * n_folds / n_rows), n_folds)


def make_folds(data: TrainingSet, make_table: Callable[[BoolArray], BinnedTable], seed: int) -> list[Fold]:
    """Return the folds to validate on. There are none if the rows are all of one group."""
    n_folds, n_validated = plan_folds(data.n_rows, count_outputs(data.n_classes), minority_share(data))
    folds = assign_folds(data.target, data.n_classes, n_folds, seed, data.groups)
    masks = [folds != fold for fold in range(min(n_validated, folds.max() + 1))]
    return [Fold(is_training, make_table(is_training)) for is_training in masks if is_training.any()]


def complete_config(
    data: TrainingSet, folds: Sequence[Fold], config: BoostingConfig, seed: int, control: Control
) -> tuple[BoostingConfig, Validation]:
    """Return the config with its best `n_trees`, up to those it has, and any size or rate that it lacks."""
    max_rounds = config.n_trees
    assert max_rounds
    sizes = [config.max_leaves] if config.max_leaves else sorted(set(map(config.limit_leaves, TREE_SIZES)))
    validation = None
    if config.max_depth == 1 or (len(sizes) == 1 and config.learning_rate):
        config = replace(config, max_leaves=sizes[0], learning_rate=config.learning_rate or _STUMP_RATE)
    else:
        pilot = replace(config, learning_rate=_PILOT_RATE, n_trees=min(max_rounds, _MAX_PILOT_ROUNDS))
        size, tried = _choose_size(data, folds, pilot, sizes, seed, control.part(0, 0.4))
        rate = config.learning_rate or _choose_rate(data.n_rows, tried.n_rounds, max_rounds)
        config = replace(config, max_leaves=size, learning_rate=rate)
        if rate == _PILOT_RATE and tried.n_rounds <= _MAX_SETTLED_ROUNDS:
            validation = tried
    validation = validation or validate(data, folds, config, seed, control.part(0.4, 1))
    return replace(config, n_trees=validation.n_rounds), validation


def _choose_size(
    data: TrainingSet,
    folds: Sequence[Fold],
    pilot: BoostingConfig,
    sizes: Sequence[int],
    seed: int,
    control: Control,
) -> tuple[int, Validation]:
    """Return the best number of leaves, with its pilot run."""
    runs: list[tuple[int, Validation]] = []
    for number, size in enumerate(sizes):
        part = control.part(number / len(sizes), (number + 1) / len(sizes))
        tried = validate(data, folds, replace(pilot, max_leaves=size), seed, part)
        if runs and tried.loss >= (1 - _GAIN_FOR_SIZE) * runs[-1][1].loss:
            break
        runs.append((size, tried))
    return runs[-1]


def _choose_rate(n_rows: int, pilot_rounds: int, max_rounds: int) -> float:
    rate = _PILOT_RATE * pilot_rounds / min(_TARGET_ROUNDS, max_rounds / 1.5)
    return round_rate(max(rate, _PILOT_RATE if n_rows >= _MANY_ROWS else _MIN_RATE))


def validate(
    data: TrainingSet, folds: Sequence[Fold], config: BoostingConfig, seed: int, control: Control
) -> Validation:
    """Return the best number of rounds up to `config.n_trees`."""
    assert config.learning_rate
    silent = replace(control, on_progress=lambda fraction: None)
    each_fold = replace(silent, threads=max(control.threads // len(folds), 1))
    boosters = [
        Booster(data, fold.table, fold.is_training, config, seed + 1 + number, each_fold)
        for number, fold in enumerate(folds)
    ]
    held = [np.flatnonzero(~fold.is_training) for fold in folds]
    rows = np.concatenate(held)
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
