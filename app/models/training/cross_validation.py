"""K-fold cross-validation of a whole plan."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from app.engine.arrays import FloatArray, IntArray
from app.engine.control import Control
from app.engine.data import assign_folds
from app.engine.groups import take_groups
from app.engine.stats.metrics import mean_of_defined
from app.models.metrics import compute_metrics
from app.models.planning.plan import Plan
from app.models.planning.weights import row_weights
from app.models.reference_data import ScoredRows
from app.models.results import (
    ClassificationFolds,
    ClassificationMetrics,
    Confusion,
    FoldsBlock,
    MetricsBlock,
    RegressionFolds,
)
from app.models.training.fitting import encode_training_rows, fit_model
from app.tabular.profile import ColumnProfile

_NOT_AVERAGED = {"rows", "auc_interval", "confusion"}


def cross_validate(
    plan: Plan,
    table: pa.Table,
    columns: dict[str, ColumnProfile],
    groups: IntArray | None,
    n_folds: int,
    control: Control,
) -> tuple[FoldsBlock, ScoredRows]:
    """Return the metrics over the folds, and each row's score from the model trained without its fold.

    Each fold fits its own encoder, and repeats every choice that the plan leaves to training.
    """
    target = plan.encode_target(table)
    fold_of = assign_folds(target, len(plan.classes), n_folds, plan.seed, groups)
    scores = np.empty((len(target), max(len(plan.classes), 1)))
    weights = row_weights(plan.weight_column, table) if plan.weight_column else None
    scored = ScoredRows(target, scores, weights, groups)

    def evaluate_fold(fold: int) -> MetricsBlock:
        in_fold = fold_of == fold
        encoder, data = encode_training_rows(
            plan, table.filter(~in_fold), columns, take_groups(groups, ~in_fold)
        )
        model, _ = fit_model(plan, encoder, data, control.part(fold / n_folds, (fold + 1) / n_folds))
        scores[in_fold] = model.predictor.predict(encoder.encode_table(table.filter(in_fold)).matrix)
        return compute_metrics(model, scored.take(in_fold))

    return _summarise([evaluate_fold(fold) for fold in range(n_folds)], plan.classes), scored


def _summarise(blocks: Sequence[MetricsBlock], classes: list[str]) -> FoldsBlock:
    """Return each metric's mean and standard deviation over the folds, with the pooled confusion matrix."""
    per_fold = [block.model_dump(exclude=_NOT_AVERAGED) for block in blocks]
    by_metric = {name: np.array([fold[name] for fold in per_fold], np.float64) for name in per_fold[0]}
    summary = {
        **{name: mean_of_defined(values) for name, values in by_metric.items()},
        "rows": sum(block.rows for block in blocks),
        "folds": len(blocks),
        "std": {name: _sample_std(values[~np.isnan(values)]) for name, values in by_metric.items()},
        "per_fold": [{"rows": block.rows, **fold} for block, fold in zip(blocks, per_fold, strict=True)],
    }
    if not classes:
        return RegressionFolds.model_validate(summary)
    matrices = [block.confusion.counts for block in blocks if isinstance(block, ClassificationMetrics)]
    pooled = Confusion(labels=classes, counts=np.sum(matrices, axis=0).tolist())
    return ClassificationFolds.model_validate(summary | {"confusion": pooled})


def _sample_std(values: FloatArray) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 else None
