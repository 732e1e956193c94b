"""The computation of a model's metrics from scored rows whose target is known."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.engine.learners.forest.out_of_bag import OutOfBag
from app.engine.stats import metrics
from app.engine.stats.significance import DeLongComponents, delong_components, estimate_auc
from app.models.model import Model
from app.models.reference_data import ScoredRows
from app.models.results import (
    ClassificationMetrics,
    Confusion,
    CurvePoint,
    MetricsBlock,
    RegressionMetrics,
    interval,
)


@dataclass(frozen=True)
class LabelledRows:
    """Scored rows of a classification, each with its actual and its predicted class."""

    classes: list[str]
    actual: metrics.Classes
    predicted: metrics.Classes
    scored: ScoredRows
    positive: int | None
    """The position of the positive class in `classes`, if there is one."""

    @cached_property
    def confusion(self) -> metrics.Totals:
        return metrics.confusion(self.actual, self.predicted, len(self.classes), self.scored.weights)

    @cached_property
    def delong_components(self) -> DeLongComponents:
        if len(self.classes) == 2 and self.positive is not None:
            labels = [self.positive]
        else:
            labels = np.unique(self.actual).tolist()
        return delong_components(self.actual, self.scored.scores, labels, self.scored.weights)

    @cached_property
    def roc(self) -> metrics.Roc | None:
        return None if self.positive is None else self.roc_of(self.positive)

    def roc_of(self, label: int) -> metrics.Roc:
        """Return the ROC curve of one class against the rest."""
        return metrics.roc(self.actual == label, self.scored.scores[:, label], self.scored.weights)


def label_rows(
    model: Model, scored: ScoredRows, positive_class: str | None = None, cutoff: float | None = None
) -> LabelledRows:
    """Return the rows with their predicted classes.

    By default, the positive class is the model's own, and each row gets the class that the model would serve.
    """
    name = model.positive_class if positive_class is None else positive_class
    positive = None if name is None else model.classes.index(name)
    if cutoff is None or positive is None:
        predicted: metrics.Classes = model.predictor.predict_class(scored.scores)
    else:
        predicted = metrics.choose_at_cutoff(scored.scores, positive, cutoff)
    return LabelledRows(model.classes, scored.target.astype(np.intp), predicted, scored, positive)


def compute_metrics(model: Model, scored: ScoredRows) -> MetricsBlock:
    """Return the metrics that suit the model's task."""
    return classification_metrics(label_rows(model, scored)) if model.classes else regression_metrics(scored)


def regression_metrics(scored: ScoredRows) -> RegressionMetrics:
    errors = metrics.regression_errors(scored.target, scored.scores[:, 0], scored.weights)
    return RegressionMetrics(rows=len(scored.target), weighted=scored.weights is not None, **errors._asdict())


def classification_metrics(rows: LabelledRows) -> ClassificationMetrics:
    """Return the metrics of a classification. Without a positive class, rates are means over the classes."""
    scores, weights = rows.scored.scores, rows.scored.weights
    auc = estimate_auc(rows.actual, rows.delong_components, rows.scored.design)
    rates = metrics.class_rates(rows.confusion)._asdict()
    chosen = slice(None) if rows.positive is None else [rows.positive]
    return ClassificationMetrics(
        rows=len(rows.actual),
        weighted=weights is not None,
        accuracy=metrics.accuracy(rows.actual, rows.predicted, weights),
        auc=auc.value,
        auc_interval=interval(*np.clip([auc.low, auc.high], 0, 1)),
        gini=2 * auc.value - 1,
        ks=rows.roc.ks() if rows.roc else math.nan,
        average_precision=rows.roc.average_precision() if rows.roc else math.nan,
        log_loss=metrics.log_loss(rows.actual, scores, weights),
        brier=metrics.brier(rows.actual, scores, weights),
        **{name: metrics.mean_of_defined(by_class[chosen]) for name, by_class in rates.items()},
        confusion=Confusion(labels=rows.classes, counts=rows.confusion.tolist()),
    )


def out_of_bag_curve(out_of_bag: OutOfBag, n_classes: int) -> list[CurvePoint]:
    """Return the out-of-bag error for each number of trees."""
    columns = out_of_bag.n_trees, out_of_bag.rows, out_of_bag.error, out_of_bag.squared_error
    return [
        CurvePoint(
            trees=trees,
            rows=rows,
            error=error if n_classes else squared_error,
            brier=metrics.brier_from_squares(squared_error, n_classes) if n_classes else None,
        )
        for trees, rows, error, squared_error in zip(*(column.tolist() for column in columns), strict=True)
    ]
