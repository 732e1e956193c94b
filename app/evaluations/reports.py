"""Everything that one model's scores tell."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.stats import curves
from app.engine.stats.metrics import Roc, class_rates, ratio
from app.errors import InvalidInput
from app.evaluations.schemas import Report
from app.models.metrics import Labelled, label_rows, measure_classes, measure_numbers
from app.models.model import Model
from app.models.planning.target import find_class
from app.models.reference_data import ScoredRows
from app.tabular.values.labels import Scalar

_MOST_POINTS = 400

Entries = list[dict[str, Any]]


class EvaluationOptions(NamedTuple):
    positive_class: str | None
    cutoff: float | None
    bands: int


def resolve_options(
    model: Model, asked_class: Scalar | None, cutoff: float | None, bands: int
) -> EvaluationOptions:
    for field, value in ("positive_class", asked_class), ("cutoff", cutoff):
        if value is not None and not model.classes:
            message = f"`{field}` is for classification, and the task is regression. Leave it out."
            raise InvalidInput.at(field, message)
    if asked_class is not None:
        return EvaluationOptions(find_class(asked_class, model.classes, "positive_class"), cutoff, bands)
    if cutoff is not None and model.positive_class is None:
        message = (
            f"There are {len(model.classes)} classes. Name the one that `cutoff` is for in `positive_class`."
        )
        raise InvalidInput.at("cutoff", message)
    return EvaluationOptions(model.positive_class, cutoff, bands)


def make_report(model: Model, scored: ScoredRows, viewpoint: EvaluationOptions) -> Report:
    if model.classes:
        return _report_classes(
            label_rows(model, scored, viewpoint.positive_class, viewpoint.cutoff), viewpoint.bands
        )
    bands = curves.score_bands(scored.target, scored.scores[:, 0], viewpoint.bands, scored.weights)
    return Report.model_validate({"metrics": measure_numbers(scored), "bands": _entries(**bands._asdict())})


def _report_classes(rows: Labelled, n_bands: int) -> Report:
    parts: dict[str, Any] = {"metrics": measure_classes(rows), "per_class": _per_class(rows)}
    if rows.positive is not None and rows.roc:
        is_positive = (rows.actual == rows.positive).astype(np.float64)
        scores, weights = rows.scored.scores[:, rows.positive], rows.scored.weights
        parts["bands"] = _with_lift(
            curves.score_bands(is_positive, scores, n_bands, weights), weights is not None
        )
        parts["roc"], parts["precision_recall"] = _points(curves.thin_roc(rows.roc, _MOST_POINTS))
    return Report.model_validate(parts)


def _per_class(rows: Labelled) -> Entries:
    return _entries(
        label=np.array(rows.classes, object),
        rows=np.bincount(rows.actual, minlength=len(rows.classes)),
        auc=np.array([rows.roc_of(label).auc() for label in range(len(rows.classes))]),
        **class_rates(rows.confusion)._asdict(),
    )


def _points(curve: Roc) -> tuple[Entries, Entries]:
    hits, alarms = (ratio(counts, counts[-1]) for counts in (curve.true_positives, curve.false_positives))
    return (
        _entries(cutoff=curve.cutoffs, false_positive_rate=alarms, true_positive_rate=hits),
        _entries(cutoff=curve.cutoffs, recall=hits, precision=curve.precisions())[1:],
    )


def _with_lift(bands: curves.Bands, weighted: bool) -> Entries:
    sizes = bands.share if weighted else bands.rows.astype(np.float64)
    found, passed = np.cumsum(bands.observed * sizes), np.cumsum(sizes)
    overall = found[-1] / passed[-1]
    return _entries(
        **bands._asdict(),
        lift=ratio(bands.observed, overall),
        cumulative_lift=ratio(found / passed, overall),
        captured=ratio(found, found[-1]),
    )


def _entries(**columns: NDArray[Any]) -> Entries:
    cells = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in cells]
