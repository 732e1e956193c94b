"""The learner for gradient boosting."""

from dataclasses import asdict, dataclass

import numpy as np

from app.engine.data import TrainingSet
from app.engine.learners.boosting.booster import MAX_BRANCHES
from app.engine.learners.boosting.config import BoostingConfig, count_outputs, default_config
from app.engine.learners.boosting.early_stopping import TREE_SIZES, minority_share, plan_folds
from app.engine.learners.boosting.fit import FittedBoosting, fit_boosting
from app.engine.learners.boosting.state import HISTOGRAM_STRIDE, SPLIT
from app.errors import InvalidInput, Notice
from app.models.learners.base import (
    MAX_CELLS_IN_MEMORY,
    DataSample,
    FitContext,
    FitResult,
    Learner,
    TrainingSize,
)
from app.models.planning.params import BoostingParams
from app.models.results import LossPoint, TrainingResults
from app.settings import PREFIX, Settings

# These sizes are measured. Those of a row are for one booster.
_BYTES_PER_CELL, _BYTES_PER_BINNED_CELL = 9, 2
_BYTES_PER_ROW, _BYTES_PER_ROW_AND_OUTPUT = 30, 8
_BYTES_PER_NODE, _BYTES_PER_BRANCH = 150, 4


@dataclass(frozen=True)
class BoostingLearner(Learner):
    """The learner that fits gradient-boosted trees."""

    params: BoostingParams

    how_to_get_splits = "For more splits, lower `params.min_samples_leaf`."
    how_to_save_memory = f"{Learner.how_to_save_memory}, lower `max_leaves` or `n_trees`"
    fits_on_bins = True

    def fit(self, data: TrainingSet, context: FitContext) -> FitResult:
        config = self._config(data.n_rows, data.n_features, data.n_classes)
        fitted = fit_boosting(data, config, context.seed, context.control, context.max_trees)
        scores = None
        if fitted.validation:
            scores = np.full((data.n_rows, max(data.n_classes, 1)), np.nan)
            scores[fitted.validation.rows] = fitted.validation.predictions
        return FitResult(
            fitted.ensemble,
            self.params.model_copy(update=asdict(fitted.config)),
            TrainingResults(loss_curve=_loss_curve(fitted)),
            [] if self.params.n_trees else _early_stopping_notices(fitted),
            validation_scores=scores,
        )

    def estimate_memory(self, size: TrainingSize, sample: DataSample | None) -> int:
        n_rows, n_outputs = size.n_training_rows, count_outputs(size.n_outputs)
        config = self._config(n_rows, size.n_features, size.n_outputs)
        n_leaves = config.limit_leaves(config.max_leaves or max(TREE_SIZES))
        n_splits = (config.n_trees * n_outputs if config.n_trees else size.max_trees) * n_leaves
        per_booster = (
            n_rows * (size.n_features + _BYTES_PER_ROW + _BYTES_PER_ROW_AND_OUTPUT * n_outputs)
            + 8 * HISTOGRAM_STRIDE * n_leaves * size.n_features
            + n_splits * SPLIT.itemsize
        )
        n_boosters = 1 if config.n_trees else _count_validated_folds(size, sample)
        fitting = n_rows * size.n_features + per_booster * n_boosters
        n_branches = min(n_splits * size.max_categories, MAX_BRANCHES)
        trees = 2 * n_splits * _BYTES_PER_NODE + n_branches * _BYTES_PER_BRANCH
        n_cells = size.n_rows * size.n_features
        table = n_cells * _BYTES_PER_CELL
        if size.has_folds:  # cross-validation keeps the table, and a fold's copy
            return 2 * table + fitting + trees
        kept = table if n_cells <= MAX_CELLS_IN_MEMORY else n_cells * _BYTES_PER_BINNED_CELL
        return max(table * (2 if size.has_holdout else 1), kept + fitting + trees)

    def check_limits(self, settings: Settings, n_classes: int) -> None:
        n_outputs, limit = count_outputs(n_classes), settings.max_trees
        if (self.params.n_trees or 1) * n_outputs > limit:
            each = (
                f", which is {limit // n_outputs:,} for each of {n_outputs} classes" if n_outputs > 1 else ""
            )
            message = f"A model may have {limit:,} trees{each}. Ask for fewer, or raise {PREFIX}MAX_TREES."
            raise InvalidInput.at("params.n_trees", message)

    def _config(self, n_rows: int, n_features: int, n_classes: int) -> BoostingConfig:
        return default_config(n_rows, n_features, n_classes, **self.params.model_dump(exclude_none=True))


def _count_validated_folds(size: TrainingSize, sample: DataSample | None) -> int:
    """Return how many folds early stopping grows side by side. Without a sample, a class may be rare."""
    minority = 1.0
    if size.n_outputs == 2:
        minority = minority_share(rows) if sample and (rows := sample.draw()) else 0.0
    return plan_folds(size.n_training_rows, count_outputs(size.n_outputs), minority)[1]


def _loss_curve(fitted: FittedBoosting) -> list[LossPoint]:
    training, validation = fitted.training_losses, fitted.validation.losses if fitted.validation else {}
    return [
        LossPoint(trees=trees, training=training.get(trees), validation=validation.get(trees))
        for trees in validation or training
    ]


def _early_stopping_notices(fitted: FittedBoosting) -> list[Notice]:
    n_trees = fitted.config.n_trees
    if fitted.validation is None:
        message = (
            f"The training rows are all of one group, so none could be set aside to stop early. The model "
            f"has {n_trees:,} trees, which may be too many or too few. Set `params.n_trees`."
        )
        return [Notice("no_early_stopping", "params.n_trees", message)]
    if n_trees == max(fitted.validation.losses):
        message = (
            f"The validation loss was still falling when `n_trees` reached its limit of {n_trees:,}. "
            "A higher `params.learning_rate` or `max_leaves` may give a better model."
        )
        return [Notice("still_improving", "params.learning_rate", message)]
    return []
