"""What training found out about a model."""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from app.engine.learners.cart.pruning import Loss
from app.schemas import ResponseBody
from app.tabular.preparation.steps import FittedStep


def _null_if_undefined(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


Measure = Annotated[float | None, AfterValidator(_null_if_undefined)]


class Interval(ResponseBody):
    """A 95% confidence interval."""

    low: float
    high: float


def interval(low: float, high: float) -> Interval | None:
    return Interval(low=low, high=high) if math.isfinite(high - low) else None


class Confusion(ResponseBody):
    labels: list[str]
    counts: list[list[int]] | list[list[float]]
    """A row for each actual class, and a column for each predicted one. Sums of weights, if `weighted`."""


class Rates(ResponseBody):
    sensitivity: Measure
    """The share of the class's rows that get its label. Also called recall."""
    specificity: Measure
    """The share of the other rows that don't."""
    precision: Measure
    """The share of the rows with its label that belong to the class."""
    f1: Measure


class Measured(ResponseBody):
    rows: int
    """A number of rows, whatever their weights."""
    weighted: bool = False
    """Whether the figures count each row by its weight. If not, every row counts once."""


class Figures(Measured):
    accuracy: Measure
    auc: Measure
    """With more than two classes, the mean of each class against the rest."""
    gini: Measure
    ks: Measure
    """Null without a positive class, as is `average_precision`."""
    average_precision: Measure
    log_loss: Measure
    brier: Measure


class ClassificationFigures(Rates, Figures):
    """The rates are those of the positive class or, without one, the means over the classes."""


class ClassificationMetrics(ClassificationFigures):
    """The figures of a classification. What is undefined is null."""

    auc_interval: Interval | None
    """By DeLong's method, allowing for weights and for groups of rows."""
    confusion: Confusion


class RegressionMetrics(Measured):
    """The figures of a regression. What is undefined is null."""

    mse: Measure
    rmse: Measure
    mae: Measure
    r2: Measure


MetricsBlock = ClassificationMetrics | RegressionMetrics


class Folds(ResponseBody):
    folds: int
    std: dict[str, Measure]
    """Each figure's standard deviation over the folds."""


class ClassificationFolds(Folds, ClassificationFigures):
    """Each figure is its mean over the folds that define it. `rows` and `confusion` are sums."""

    confusion: Confusion
    per_fold: list[ClassificationFigures]


class RegressionFolds(Folds, RegressionMetrics):
    """Each figure is its mean over the folds that define it. `rows` is a sum."""

    per_fold: list[RegressionMetrics]


FoldsBlock = ClassificationFolds | RegressionFolds


class Metrics(ResponseBody):
    holdout: MetricsBlock | None = None
    oob: MetricsBlock | None = None
    """A forest's training rows, each scored by the trees that never saw it."""
    cv: FoldsBlock | None = None
    """With `cross_validation`: the training rows, each scored by a model trained without its fold."""


class Shift(ResponseBody):
    psi: float
    """The population stability index: under 0.1 is small, and over 0.25 large."""
    p_value: float
    """The chance of such a difference between two random parts of one population."""
    differs: bool
    """The difference is both real and large."""


class Likeness(ResponseBody):
    """The holdout beside the training rows."""

    alike: bool
    target: Shift
    features: dict[str, Shift]
    """Largest `psi` first."""


class Size(ResponseBody):
    """In a rule set, `trees` counts the trials, `nodes` the conditions and `leaves` the rules."""

    trees: int
    nodes: int
    leaves: int
    rules: int | None = Field(default=None, exclude_if=lambda count: count is None)
    """For a rule set only. Default rules are not counted."""


class Importance(ResponseBody):
    impurity: dict[str, float]
    """Each feature's share of the impurity that all splits removed, largest first."""
    permutation: dict[str, Measure] | None = None
    """How much the Brier score or the mean squared error rises when a feature is shuffled, largest first."""
    permutation_standard_error: dict[str, Measure] | None = None
    permutation_basis: Literal["holdout", "oob"] | None = None
    permutation_rows: int | None = None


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


class TuningTrial(NodeSize):
    """One `max_features`, at its best node size."""

    max_features: int


class CurvePoint(ResponseBody):
    trees: int
    rows: int
    """How many were out of bag for at least one of those trees."""
    error: Measure
    """The share of them misclassified, or for regression their mean squared error."""
    brier: Measure


class TrainingResults(ResponseBody):
    """Null until the model is ready, and where the algorithm has no such thing."""

    checksum: str | None = None
    """The SHA-256 in the model's file. Equal checksums mean the same model, byte for byte."""
    size: Size | None = None
    fit_seconds: float | None = None
    """Binning and growing, without reading the data or measuring the model."""
    importance: Importance | None = None
    metrics: Metrics | None = None
    likeness: Likeness | None = None
    prepared: list[FittedStep] | None = None
    """What each `prepare` step found in each of its columns."""
    cp_table: list[Subtree] | None = None
    """In rpart's terms: any `cp` here can be passed back."""
    pruning: Pruning | None = None
    node_sizes: list[NodeSize] | None = None
    """The values of `min_samples_split` that a forest tried."""
    tuning: list[TuningTrial] | None = None
    """What `max_features: "tune"` tried. The one of least loss is in `params`."""
    oob_curve: list[CurvePoint] | None = None
