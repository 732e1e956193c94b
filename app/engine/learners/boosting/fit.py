"""Fit gradient-boosted trees: choose their number on validation rows, then grow them on all rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.learners.boosting.assembly import assemble
from app.engine.learners.boosting.binning.coarse_bins import with_coarse_bins
from app.engine.learners.boosting.binning.columns import BinnedTable, bin_features, sample_rows
from app.engine.learners.boosting.binning.target_statistics import with_target_statistics
from app.engine.learners.boosting.booster import Booster
from app.engine.learners.boosting.config import BoostingConfig, count_outputs, default_config
from app.engine.learners.boosting.early_stopping import (
    Validation,
    checkpoints,
    complete_config,
    make_folds,
    mean_loss,
)
from app.engine.tree.ensemble import Ensemble

MAX_TREES = 5000
"""Early stopping ends at this many trees, of all outputs together."""
_ROUNDS_WITHOUT_VALIDATION = 100
_BINS_TO_MERGE = 64  # into those of a scorecard
_MAX_ROWS_FOR_TRAINING_LOSS = 5000


class FittedBoosting(NamedTuple):
    """This is a boosted ensemble, with its losses."""

    ensemble: Ensemble
    config: BoostingConfig  # with the chosen values filled in: the same seed grows the same trees from it
    training_losses: dict[int, float]  # by number of rounds, on a sample of the rows
    validation: Validation | None


def fit_boosting(
    data: TrainingSet, config: BoostingConfig, seed: int, control: Control, max_trees: int = MAX_TREES
) -> FittedBoosting:
    """Fit a boosted ensemble. If the config has no `n_trees`, it gets at most `max_trees` trees in all."""
    is_scorecard = config.is_scorecard(data.n_classes)
    fine = bin_features(data, _BINS_TO_MERGE if is_scorecard else config.max_bins, control.part(0, 0.05))

    def make_table(is_training: BoolArray) -> BinnedTable:
        control.check()
        table = with_target_statistics(fine, data, is_training, seed)
        return with_coarse_bins(table, data, is_training, config) if is_scorecard else table

    validation = None
    if config.n_trees is None:
        config = replace(config, n_trees=max(max_trees // count_outputs(data.n_classes), 1))
        config, validation = _stop_early(data, make_table, config, seed, control.part(0.05, 0.7))
    assert config.n_trees
    growing, every_row = control.part(0.7 if validation else 0.05, 0.97), np.ones(data.n_rows, np.bool_)
    booster = Booster(data, make_table(every_row), every_row, config, seed, growing)
    sample, losses = sample_rows(data.n_rows, _MAX_ROWS_FOR_TRAINING_LOSS), {}
    target, weights = data.target[sample], data.weights[sample]
    schedule = [
        each for each in (validation.losses if validation else checkpoints(config)) if each <= config.n_trees
    ]
    with booster.helpers():
        for n_rounds in schedule:
            booster.grow(n_rounds)
            losses[n_rounds] = mean_loss(booster.raw_scores(sample), target, weights, data.n_classes)
            growing.on_progress(n_rounds / config.n_trees)
    return FittedBoosting(assemble(booster, control.part(0.97, 1)), config, losses, validation)


def _stop_early(
    data: TrainingSet,
    make_table: Callable[[BoolArray], BinnedTable],
    config: BoostingConfig,
    seed: int,
    control: Control,
) -> tuple[BoostingConfig, Validation | None]:
    """Return the config with all that was left to choose. It comes with the most `n_trees` allowed."""
    assert config.n_trees
    if not (folds := make_folds(data, make_table, seed)):
        given = {name: value for name, value in vars(config).items() if value is not None}
        given["n_trees"] = min(_ROUNDS_WITHOUT_VALIDATION, config.n_trees)
        return default_config(data.n_rows, data.n_features, data.n_classes, **given), None
    return complete_config(data, folds, config, seed, control)
