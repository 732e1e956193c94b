"""The report on one model's scores: its metrics, curves and score bands."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.stats import curves
from app.engine.stats.metrics import Roc, class_rates, ratio
from app.errors import InvalidInput
from app.evaluations.schemas import Report
from app.models.metrics import LabelledRows, classification_metrics, label_rows, regression_metrics
from app.models.model import Model
from app.models.planning.target import find_class
from app.models.reference_data import ScoredRows
from app.tabular.values.labels import Scalar

_MAX_CURVE_POINTS = 400

Records = list[dict[str, Any]]


class EvaluationOptions(NamedTuple):
    """The positive class, cutoff and number of bands for a report."""

    positive_class: str | None
    cutoff: float | None
    bands: int


def resolve_options(
    model: Model, requested_class: Scalar | None, cutoff: float | None, bands: int
) -> EvaluationOptions:
    """Return the options with the model's defaults filled in, or raise a 422 if they don't suit it."""
    for field, value in ("positive_class", requested_class), ("cutoff", cutoff):
        if value is not None and not model.classes:
            message = f"`{field}` is for classification, and the task is regression. Leave it out."
            raise InvalidInput.at(field, message)
    if requested_class is not None:
        return EvaluationOptions(find_class(requested_class, model.classes, "positive_class"), cutoff, bands)
    if cutoff is not None and model.positive_class is None:
        message = (
            f"There are {len(model.classes)} classes. Name the one that `cutoff` is for in `positive_class`."
        )
        raise InvalidInput.at("cutoff", message)
    return EvaluationOptions(model.positive_class, cutoff, bands)


def make_report(model: Model, scored: ScoredRows, options: EvaluationOptions) -> Report:
    if model.classes:
        return _report_classes(
            label_rows(model, scored, options.positive_class, options.cutoff), options.bands
        )
    bands = curves.score_bands(scored.target, scored.scores[:, 0], options.bands, scored.weights)
    return Report.model_validate(
        {"metrics": regression_metrics(scored), "bands": _to_records(**bands._asdict())}
    )


def _report_classes(rows: LabelledRows, n_bands: int) -> Report:
    parts: dict[str, Any] = {"metrics": classification_metrics(rows), "per_class": _per_class(rows)}
    if rows.positive is not None and rows.roc:
        is_positive = (rows.actual == rows.positive).astype(np.float64)
        scores, weights = rows.scored.scores[:, rows.positive], rows.scored.weights
        parts["bands"] = _with_lift(
            curves.score_bands(is_positive, scores, n_bands, weights), weights is not None
        )
        parts["roc"], parts["precision_recall"] = _curve_points(curves.thin_roc(rows.roc, _MAX_CURVE_POINTS))
    return Report.model_validate(parts)


def _per_class(rows: LabelledRows) -> Records:
    return _to_records(
        label=np.array(rows.classes, object),
        rows=np.bincount(rows.actual, minlength=len(rows.classes)),
        auc=np.array([rows.roc_of(label).auc() for label in range(len(rows.classes))]),
        **class_rates(rows.confusion)._asdict(),
    )


def _curve_points(curve: Roc) -> tuple[Records, Records]:
    """Return the points of the ROC curve, and those of the precision-recall curve."""
    true_positive_rate, false_positive_rate = (
        ratio(counts, counts[-1]) for counts in (curve.true_positives, curve.false_positives)
    )
    return (
        _to_records(
            cutoff=curve.cutoffs,
            false_positive_rate=false_positive_rate,
            true_positive_rate=true_positive_rate,
        ),
        _to_records(cutoff=curve.cutoffs, recall=true_positive_rate, precision=curve.precisions())[1:],
    )


def _with_lift(bands: curves.Bands, weighted: bool) -> Records:
    """Return the bands with their lift, cumulative lift and captured share of the positive rows."""
    sizes = bands.share if weighted else bands.rows.astype(np.float64)
    cumulative_positives, cumulative_size = np.cumsum(bands.observed * sizes), np.cumsum(sizes)
    overall_rate = cumulative_positives[-1] / cumulative_size[-1]
    return _to_records(
        **bands._asdict(),
        lift=ratio(bands.observed, overall_rate),
        cumulative_lift=ratio(cumulative_positives / cumulative_size, overall_rate),
        captured=ratio(cumulative_positives, cumulative_positives[-1]),
    )


def _to_records(**columns: NDArray[Any]) -> Records:
    """Return one dict for each row of the named columns."""
    cells = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in cells]
