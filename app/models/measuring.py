"""A model's metrics on rows whose target is known."""

import math

import numpy as np

from app.engine import metrics
from app.engine.jit import Floats
from app.engine.out_of_bag import OutOfBag
from app.models.model import Model
from app.models.report import ClassificationMetrics, Confusion, CurvePoint, MetricsBlock, RegressionMetrics


def measure(model: Model, target: Floats, scores: Floats) -> MetricsBlock | None:
    """Over the rows that have both a target and a score. None if no row has."""
    known = ~np.isnan(target + scores[:, 0])
    if not known.any():
        return None
    if model.classes:
        return _measure_classes(model, target[known].astype(np.intp), scores[known])
    errors = metrics.regression_errors(target[known], scores[known, 0])
    return RegressionMetrics(rows=int(known.sum()), **errors._asdict())


def trace_curve(out_of_bag: OutOfBag, n_classes: int) -> list[CurvePoint]:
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


def _measure_classes(model: Model, actual: metrics.Classes, probabilities: Floats) -> ClassificationMetrics:
    predicted = model.predictor.choose(probabilities)
    if len(model.classes) == 2:
        curve = metrics.roc(actual == 1, probabilities[:, 1])  # either class gives the same AUC and KS
        auc, ks = curve.auc(), curve.ks()
    else:
        auc, ks = metrics.macro_auc(actual, probabilities), math.nan
    counts = metrics.confusion(actual, predicted, len(model.classes))
    return ClassificationMetrics(
        rows=len(actual),
        accuracy=metrics.accuracy(actual, predicted),
        auc=auc,
        gini=2 * auc - 1,
        ks=ks,
        log_loss=metrics.log_loss(actual, probabilities),
        brier=metrics.brier(actual, probabilities),
        confusion=Confusion(labels=model.classes, counts=counts.tolist()),
    )
