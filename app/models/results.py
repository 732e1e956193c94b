"""The schemas of what training reports about a model: its metrics, importance, size and tuning."""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from app.engine.learners.cart.pruning import Loss
from app.schemas import ResponseBody
from app.tabular.preparation.steps import FittedStep


def _null_if_undefined(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


Metric = Annotated[float | None, AfterValidator(_null_if_undefined)]
"""A number that is null in JSON if it is undefined, as NaN and infinity are."""


class Interval(ResponseBody):
    """A 95% confidence interval."""

    low: float
    high: float


def interval(low: float, high: float) -> Interval | None:
    """Return the interval, or None if it is undefined."""
    return Interval(low=low, high=high) if math.isfinite(high - low) else None


class Confusion(ResponseBody):
    """A confusion matrix."""

    labels: list[str]
    counts: list[list[int]] | list[list[float]]
    """A row for each actual class, and a column for each predicted one. Sums of weights, if `weighted`."""


class Rates(ResponseBody):
    sensitivity: Metric
    """The share of the class's rows that are predicted as that class. Also called recall."""
    specificity: Metric
    """The share of the other rows that are not predicted as that class."""
    precision: Metric
    """The share of the rows predicted as the class that belong to it."""
    f1: Metric


class _RowCount(ResponseBody):
    rows: int
    """The number of rows, regardless of their weights."""
    weighted: bool = False
    """Whether the metrics count each row by its weight. If not, every row counts once."""


class _ClassificationScores(_RowCount):
    accuracy: Metric
    auc: Metric
    """The area under the ROC curve. With more than two classes, the mean one-against-rest AUC."""
    gini: Metric
    ks: Metric
    """The Kolmogorov-Smirnov statistic. Null without a positive class, as is `average_precision`."""
    average_precision: Metric
    log_loss: Metric
    brier: Metric


class ClassificationFigures(Rates, _ClassificationScores):
    """The metrics of one fold. Rates are those of the positive class, or else means over the classes."""


class ClassificationMetrics(ClassificationFigures):
    """The metrics of a classification. An undefined metric is null."""

    auc_interval: Interval | None
    """DeLong's confidence interval for `auc`, which allows for weights and for groups of rows."""
    confusion: Confusion


class RegressionMetrics(_RowCount):
    """The metrics of a regression. An undefined metric is null."""

    mse: Metric
    rmse: Metric
    mae: Metric
    r2: Metric


MetricsBlock = ClassificationMetrics | RegressionMetrics


class _FoldSummary(ResponseBody):
    folds: int
    std: dict[str, Metric]
    """Each metric's standard deviation over the folds."""


class ClassificationFolds(_FoldSummary, ClassificationFigures):
    """Each metric's mean over the folds in which it is defined. `rows` and `confusion` are sums."""

    confusion: Confusion
    per_fold: list[ClassificationFigures]


class RegressionFolds(_FoldSummary, RegressionMetrics):
    """Each metric's mean over the folds in which it is defined. `rows` is a sum."""

    per_fold: list[RegressionMetrics]


FoldsBlock = ClassificationFolds | RegressionFolds


class Metrics(ResponseBody):
    """The model's metrics on each kind of rows that it was not trained on."""

    holdout: MetricsBlock | None = None
    oob: MetricsBlock | None = None
    """The out-of-bag metrics: each training row is scored by the trees that did not sample it."""
    cv: FoldsBlock | None = None
    """The metrics of `cross_validation`: each training row is scored by a model trained without its fold."""
    validation: MetricsBlock | None = None
    """The metrics of the training rows that early stopping set aside, by trees that were grown without them.
    They chose the number of trees, and the served ones were then grown on all training rows."""


class Shift(ResponseBody):
    """The difference in one column's distribution between the training rows and the holdout."""

    psi: float
    """The population stability index: under 0.1 is small, and over 0.25 large."""
    p_value: float
    """The probability of so large a difference between two random samples of one population."""
    differs: bool
    """Whether the difference is both significant and large."""


class Likeness(ResponseBody):
    """A comparison of the holdout's distribution with that of the training rows."""

    alike: bool
    """True unless the target or a feature `differs`."""
    target: Shift
    features: dict[str, Shift]
    """The shift of each feature, with the largest `psi` first."""


class Size(ResponseBody):
    """The model's size. In a rule set, `trees` counts trials, `nodes` conditions and `leaves` rules."""

    trees: int
    nodes: int
    leaves: int
    rules: int | None = Field(default=None, exclude_if=lambda count: count is None)
    """The number of rules, not counting default rules. Only a rule set has it."""


class Importance(ResponseBody):
    """How much each feature matters to the model."""

    impurity: dict[str, float]
    """Each feature's share of the total impurity decrease, largest first."""
    permutation: dict[str, Metric] | None = None
    """How much the Brier score or the mean squared error rises when a feature is shuffled, largest first."""
    permutation_standard_error: dict[str, Metric] | None = None
    permutation_basis: Literal["holdout", "oob"] | None = None
    permutation_rows: int | None = None


class Subtree(ResponseBody):
    """One subtree in the pruning sequence. Its errors are relative to the root's."""

    cp: float
    splits: int
    leaves: int
    relative_error: Metric
    cv_error: Metric
    cv_std: Metric


class Pruning(ResponseBody):
    """How cross-validation chose the size of the tree."""

    loss: Loss
    table: list[Subtree]
    chosen: int
    """The position in `table` of the tree that is served."""


class NodeSize(ResponseBody):
    """One node size that a forest tried."""

    min_samples_split: int
    loss: Metric
    """The estimated out-of-bag squared error."""


class TuningTrial(NodeSize):
    """One value of `max_features` that a forest tried, with its best node size."""

    max_features: int


class CurvePoint(ResponseBody):
    """The out-of-bag error of a forest's first `trees` trees."""

    trees: int
    rows: int
    """How many rows were out of bag for at least one of those trees."""
    error: Metric
    """The share of those rows that are misclassified or, for regression, their mean squared error."""
    brier: Metric


class LossPoint(ResponseBody):
    """The log loss or, for regression, the mean squared error of a boosted model's first trees."""

    trees: int
    """The number of trees or, with more than two classes, of trees for each class."""
    training: Metric
    """The loss on up to 5,000 of the training rows. Null beyond the trees that the model has."""
    validation: Metric
    """The loss on the rows that early stopping set aside. Null if `n_trees` was given."""


class TrainingResults(ResponseBody):
    """What training reports. A field is null until the model is ready, or if it does not apply."""

    checksum: str | None = None
    """The SHA-256 in the model's file. Equal checksums mean the same model, byte for byte."""
    size: Size | None = None
    fit_seconds: float | None = None
    """The time spent binning and growing, without reading the data or evaluating the model."""
    importance: Importance | None = None
    metrics: Metrics | None = None
    likeness: Likeness | None = None
    prepared: list[FittedStep] | None = None
    """What each `prepare` step learned about each of its columns."""
    cp_table: list[Subtree] | None = None
    """CART's nested subtrees, as rpart lists them. Train with a row's `cp` to get that subtree."""
    pruning: Pruning | None = None
    node_sizes: list[NodeSize] | None = None
    """The values of `min_samples_split` that a forest tried."""
    tuning: list[TuningTrial] | None = None
    """The values that `max_features: "tune"` tried. The one with the lowest loss is in `params`."""
    oob_curve: list[CurvePoint] | None = None
    loss_curve: list[LossPoint] | None = None
