"""Judge a plan by carrying it out without each fold of the training rows in turn."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from app.engine.arrays import FloatArray, IntArray
from app.engine.control import Control
from app.engine.data import assign_folds
from app.engine.groups import take_groups
from app.engine.stats.metrics import mean_of_defined
from app.models.metrics import measure
from app.models.planning.plan import Plan
from app.models.planning.target import encode_target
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
from app.models.training.fitting import encode_training_rows, grow_model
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
    """Each fold learns its own encoder, and makes again every choice that the plan leaves to training."""
    target = encode_target(table[plan.target], plan.classes)
    fold_of = assign_folds(target, len(plan.classes), n_folds, plan.seed, groups)
    scores = np.empty((len(target), max(len(plan.classes), 1)))
    weights = row_weights(plan.weight_column, table) if plan.weight_column else None
    scored = ScoredRows(target, scores, weights, groups)

    def judge(fold: int) -> MetricsBlock:
        held = fold_of == fold
        encoder, data = encode_training_rows(plan, table.filter(~held), columns, take_groups(groups, ~held))
        model, _ = grow_model(plan, encoder, data, control.part(fold / n_folds, (fold + 1) / n_folds))
        scores[held] = model.predictor.predict(encoder.encode_table(table.filter(held)).matrix)
        return measure(model, scored.take(held))

    return _summarise([judge(fold) for fold in range(n_folds)], plan.classes), scored


def _summarise(blocks: Sequence[MetricsBlock], classes: list[str]) -> FoldsBlock:
    per_fold = [block.model_dump(exclude=_NOT_AVERAGED) for block in blocks]
    figures = {name: np.array([fold[name] for fold in per_fold], np.float64) for name in per_fold[0]}
    summary = {
        **{name: mean_of_defined(values) for name, values in figures.items()},
        "rows": sum(block.rows for block in blocks),
        "folds": len(blocks),
        "std": {name: _spread(values[~np.isnan(values)]) for name, values in figures.items()},
        "per_fold": [{"rows": block.rows, **fold} for block, fold in zip(blocks, per_fold, strict=True)],
    }
    if not classes:
        return RegressionFolds.model_validate(summary)
    tables = [block.confusion.counts for block in blocks if isinstance(block, ClassificationMetrics)]
    pooled = Confusion(labels=classes, counts=np.sum(tables, axis=0).tolist())
    return ClassificationFolds.model_validate(summary | {"confusion": pooled})


def _spread(values: FloatArray) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 else None
