"""Fit gradient-boosted trees: choose their number on validation rows, then grow them on all rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.learners.boosting.assembly import assemble
from app.engine.learners.boosting.booster import Booster, BoostingConfig, count_outputs
from app.engine.learners.boosting.columns import bin_features, sample_rows
from app.engine.learners.boosting.early_stopping import Validation, checkpoints, mean_loss, validate
from app.engine.learners.boosting.target_statistics import with_target_statistics
from app.engine.tree.ensemble import Ensemble

MAX_TREES = 5000
"""Early stopping ends at this many trees, of all outputs together."""
_ROUNDS_WITHOUT_VALIDATION = 100
_MAX_ROWS_FOR_TRAINING_LOSS = 5000


class FittedBoosting(NamedTuple):
    """This is a boosted ensemble, with its losses."""

    ensemble: Ensemble
    config: BoostingConfig  # with `n_trees` filled in: the same seed grows the same trees from it
    training_losses: dict[int, float]  # by number of rounds, on a sample of the rows
    validation: Validation | None


def fit_boosting(
    data: TrainingSet, config: BoostingConfig, seed: int, control: Control, max_trees: int = MAX_TREES
) -> FittedBoosting:
    """Fit a boosted ensemble. If the config has no `n_trees`, it gets at most `max_trees` trees in all."""
    table, validation = bin_features(data, config.max_bins, control.part(0, 0.05)), None
    schedule = replace(config, n_trees=config.n_trees or max(max_trees // count_outputs(data.n_classes), 1))
    assert schedule.n_trees
    if config.n_trees is None:
        validation = validate(data, table, schedule, seed, control.part(0.05, 0.65))
        n_rounds = validation.n_rounds if validation else min(_ROUNDS_WITHOUT_VALIDATION, schedule.n_trees)
        config = replace(config, n_trees=n_rounds)
    assert config.n_trees
    growing, every_row = control.part(0.65 if validation else 0.05, 0.97), np.ones(data.n_rows, np.bool_)
    table = with_target_statistics(table, data, every_row, config.max_bins, seed)
    booster = Booster(data, table, every_row, config, seed, growing)
    sample, losses = sample_rows(data.n_rows, _MAX_ROWS_FOR_TRAINING_LOSS), {}
    target, weights = data.target[sample], data.weights[sample]
    with booster.helpers():
        for n_rounds in checkpoints(schedule):
            booster.grow(min(n_rounds, config.n_trees))
            losses[booster.n_rounds] = mean_loss(booster.raw_scores(sample), target, weights, data.n_classes)
            growing.on_progress(booster.n_rounds / config.n_trees)
            if booster.n_rounds == config.n_trees:
                break
    return FittedBoosting(assemble(booster, control.part(0.97, 1)), config, losses, validation)
