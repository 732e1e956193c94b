"""What training found out about a model."""

import math
from typing import Annotated

from pydantic import AfterValidator

from app.engine.pruning import Loss
from app.schemas import ResponseBody


def _null_if_undefined(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


Measure = Annotated[float | None, AfterValidator(_null_if_undefined)]


class Confusion(ResponseBody):
    labels: list[str]
    counts: list[list[int]]
    """A row for each actual class, and a column for each predicted one."""


class ClassificationMetrics(ResponseBody):
    """Every row counts once, whatever its weight. What is undefined is null."""

    rows: int
    accuracy: Measure
    auc: Measure
    """With more than two classes, the mean of each class against the rest."""
    gini: Measure
    ks: Measure
    """For two classes only."""
    log_loss: Measure
    brier: Measure
    confusion: Confusion


class RegressionMetrics(ResponseBody):
    """Every row counts once, whatever its weight. What is undefined is null."""

    rows: int
    mse: Measure
    rmse: Measure
    mae: Measure
    r2: Measure


MetricsBlock = ClassificationMetrics | RegressionMetrics


class Metrics(ResponseBody):
    holdout: MetricsBlock | None
    oob: MetricsBlock | None
    """A forest's training rows, each scored by the trees that never saw it."""


class Size(ResponseBody):
    trees: int
    nodes: int
    leaves: int


class Importance(ResponseBody):
    impurity: dict[str, float]
    """Each feature's share of the impurity that all splits removed, largest first."""


class Subtree(ResponseBody):
    """One size of the pruned tree. Errors are relative to the root's."""

    cp: float
    splits: int
    leaves: int
    relative_error: Measure
    cv_error: Measure
    cv_std: Measure


class Pruning(ResponseBody):
    """How cross-validation chose the size of the tree."""

    loss: Loss
    table: list[Subtree]
    chosen: int
    """The position in `table` of the tree that is served."""


class NodeSize(ResponseBody):
    min_samples_split: int
    loss: Measure
    """The squared error expected out of bag."""


class CurvePoint(ResponseBody):
    trees: int
    rows: int
    """How many were out of bag for at least one of those trees."""
    error: Measure
    """The share of them misclassified, or for regression their mean squared error."""
    brier: Measure


class Findings(ResponseBody):
    """Null until the model is ready, and where the algorithm has no such thing."""

    checksum: str | None = None
    """The SHA-256 in the model's file. Equal checksums mean the same model, byte for byte."""
    size: Size | None = None
    fit_seconds: float | None = None
    """Binning and growing, without reading the data or measuring the model."""
    importance: Importance | None = None
    metrics: Metrics | None = None
    cp_table: list[Subtree] | None = None
    """In rpart's terms: any `cp` here can be passed back."""
    pruning: Pruning | None = None
    node_sizes: list[NodeSize] | None = None
    """The values of `min_samples_split` that a forest tried."""
    oob_curve: list[CurvePoint] | None = None
