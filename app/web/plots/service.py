"""The lookups that gather each plot's data before it is drawn."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np

from app.counterfactuals.curves import partial_dependence
from app.counterfactuals.training_rows import sample_training_rows
from app.datasets.schemas import DatasetSummary
from app.engine.explain.importance import impurity_importance
from app.engine.stats.drift.distribution import Distribution
from app.errors import Conflict, InvalidInput, NotFound, TooLarge, suggest
from app.evaluations.schemas import Evaluation, ModelReport, Performance
from app.infra.db.database import Database
from app.infra.resources import Resources
from app.lending.monitoring.schemas import Drift, Monitoring
from app.lending.policy.assessment import Assessor
from app.models.model import Model
from app.models.reference_data import HOW_TO_GET_REFERENCE_DATA, load_distributions
from app.models.results import ClassificationMetrics
from app.models.schemas import ModelDetails, ModelSummary
from app.models.service import find_ready, find_target, get_model
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.feature import Feature
from app.tabular.values.labels import quoted
from app.web.formatting import ALGORITHMS, BASES, counted, threshold, told_apart
from app.web.plots.bars import draw_shift
from app.web.plots.confusion import draw_confusion
from app.web.plots.curves import NamedReports
from app.web.plots.dependence import draw_partial_dependence
from app.web.plots.drawing.svg import Picture
from app.web.plots.regions import draw_regions, grid_axis
from app.web.plots.schemas import PartialDependencePictureQuery, RegionsRequest

DrawCurves = Callable[[NamedReports, str | None, str | None, str], Picture]

# Bins hold about a tenth each, so the median is often at the very start of one.
_PAST_THE_MIDDLE = 0.52
_N_MAIN_CURVES, _ROWS_OF_MAIN_CURVES = 4, 1000


def display_name(model: ModelSummary | ModelReport) -> str:
    """Return a model's name, or else its algorithm and the end of its id."""
    model_id = model.id if isinstance(model, ModelSummary) else model.model_id
    return model.name or f"{ALGORITHMS[model.algorithm]} {model_id[-6:]}"


def distinct_names(items: Iterable[ModelSummary | ModelReport | DatasetSummary]) -> dict[str, str]:
    """Return the names of models or datasets by id. No two are the same."""
    return told_apart(
        {
            each.model_id if isinstance(each, ModelReport) else each.id: (
                each.name if isinstance(each, DatasetSummary) else display_name(each)
            )
            for each in items
        }
    )


def model_names(db: Database, model_ids: Iterable[object]) -> dict[str, str]:
    """Return the names of those of the models that exist, by id."""
    models = []
    for model_id in {each for each in model_ids if isinstance(each, str)}:
        with suppress(NotFound):
            models.append(get_model(db, model_id))
    return distinct_names(models)


def model_curves(draw: DrawCurves, model: ModelDetails, performance: Performance) -> Picture:
    """Draw one model's curve, from its own out-of-sample scores."""
    return draw(
        [(display_name(model), performance)], model.target, performance.positive_class, _rows(performance)
    )


def compared_curves(resources: Resources, draw: DrawCurves, evaluation: Evaluation) -> Picture:
    """Draw the curves of an evaluation's models, or raise a 409 if it has no results."""
    if not evaluation.models or evaluation.rows is None:
        raise Conflict(f"The evaluation is {evaluation.status}, so it has no results to draw.")
    named = list(zip(distinct_names(evaluation.models).values(), evaluation.models, strict=True))
    target = find_target(resources.db, evaluation.model_ids)
    picture = draw(named, target, evaluation.positive_class, counted(evaluation.rows, "row"))
    if trained_on_rows := [name for name, model in named if model.training_rows]:
        return replace(
            picture, footnote=f"Flattered by rows that they were trained on: {', '.join(trained_on_rows)}."
        )
    return picture


def confusion(performance: Performance) -> Picture:
    if not isinstance(performance.metrics, ClassificationMetrics):
        raise Conflict("The model predicts a number, so it has no confusion matrix. See its calibration.")
    cutoff = "" if performance.cutoff is None else f", at a cutoff of {performance.cutoff}"
    return draw_confusion(performance.metrics.confusion, _rows(performance) + cutoff)


def require_drift(report: Monitoring) -> Drift:
    """Return a report's drift, or raise a 409 if its model has no baseline."""
    if report.drift is None:
        raise Conflict(
            f"Drift is measured against reference data, which the model lacks. {HOW_TO_GET_REFERENCE_DATA}"
        )
    return report.drift


def feature_shift(drift: Drift, feature: str) -> Picture:
    names = list(drift.features)
    return draw_shift(drift, names[_position(feature, names, "feature")])


def score_shift(drift: Drift) -> Picture:
    if drift.score is None:
        raise Conflict("The model has no held-out scores to compare with. Train it with a `holdout`.")
    return draw_shift(drift, None)


def regions(resources: Resources, model_id: str, model: Model, request: RegionsRequest) -> Picture:
    distributions = _distributions(resources, model_id)
    x, y = (
        grid_axis(at, model.encoder.features[at], distributions[at]) for at in _choose_axes(model, request)
    )
    if request.row is None:
        return draw_regions(model, x, y, _typical(model, distributions), is_given=False)
    return draw_regions(model, x, y, model.encoder.encode_rows([request.row]), is_given=True)


def mean_curve(
    resources: Resources,
    model_id: str,
    model: Model,
    query: PartialDependencePictureQuery,
    assessor: Assessor | None,
) -> Picture:
    """Draw a feature's partial dependence, with the cutoffs of the query's deployment's `assessor`."""
    if assessor and assessor.config.model_id != model_id:
        message = f"The deployment's active version uses another model, {assessor.config.model_id}."
        raise InvalidInput.at("deployment", f"{message} Draw that one, or leave `deployment` out.")
    read_rows = partial(sample_training_rows, resources, model_id, model)
    curve = partial_dependence(model, query.feature, query.method, read_rows)
    return draw_partial_dependence(model, curve, query.label, assessor)


def main_features(model: Model, limit: int) -> list[str]:
    """Return the names of the most important of the features that the model uses."""
    importance = impurity_importance(model.trees, len(model.encoder.names))
    ranked = np.argsort(-importance, kind="stable")[:limit]
    return [model.encoder.names[position] for position in ranked if importance[position]]


def main_class(model: Model) -> str | None:
    """Return the class to draw if none was chosen, or None for a regression."""
    return model.positive_class or next(iter(model.classes), None)


def main_mean_curves(
    resources: Resources, model_id: str, model: Model, label: str | None = None
) -> list[Picture]:
    """Draw the partial dependence of the most important features, as far as the model has it."""
    read_rows = cache(partial(sample_training_rows, resources, model_id, model, _ROWS_OF_MAIN_CURVES))
    pictures = []
    for name in main_features(model, _N_MAIN_CURVES):
        with suppress(Conflict, TooLarge):
            curve = partial_dependence(model, name, None, read_rows)
            pictures.append(draw_partial_dependence(model, curve, label or main_class(model), None))
    return pictures


def typical_row(resources: Resources, model_id: str, model: Model) -> Encoded:
    """Return a row with each feature at its commonest category, or near its median."""
    return _typical(model, _distributions(resources, model_id))


def _rows(performance: Performance) -> str:
    return counted(performance.metrics.rows, f"{BASES[performance.basis]} row")


def _distributions(resources: Resources, model_id: str) -> list[Distribution]:
    with resources.db.read() as session:
        record = find_ready(session, model_id)
    return list(load_distributions(resources.storage, record).values())


def _typical(model: Model, distributions: Sequence[Distribution]) -> Encoded:
    features = model.encoder.features
    return Encoded(features, np.array([list(map(_typical_value, features, distributions))]), {})


def _typical_value(feature: Feature, distribution: Distribution) -> float:
    present = np.array(distribution.counts[:-1])
    if distribution.categories:
        return distribution.categories[present[:-1].argmax()]
    if feature.min is None:
        return np.nan
    middle = int(np.searchsorted(present.cumsum(), present.sum() * _PAST_THE_MIDDLE))
    value = [feature.min, *distribution.edges][middle]
    # People read this value, and type over it.
    return float(threshold(value, feature.min, feature.max or 0)) if feature.kind == "numeric" else value


def _choose_axes(model: Model, request: RegionsRequest) -> tuple[int, int]:
    """Return the features for x and y, by default the most important. Category names fit best on y."""
    names = model.encoder.names
    if len(names) < 2:
        raise Conflict("Decision regions need two features, and the model has one. Draw its tree.")
    x = None if request.x is None else _position(request.x, names, "x")
    y = None if request.y is None else _position(request.y, names, "y")
    if x is not None and x == y:
        raise InvalidInput.at("y", "`x` and `y` are the same feature. Name two different ones.")
    ranked = np.argsort(-impurity_importance(model.trees, len(names)), kind="stable").tolist()
    unused = [position for position in ranked if position not in (x, y)][: (x, y).count(None)]
    unused.sort(key=lambda position: model.encoder.features[position].kind == "categorical")
    return unused[0] if x is None else x, unused[-1] if y is None else y


def _position(name: str, names: Sequence[str], field: str) -> int:
    if name not in names:
        raise InvalidInput.at(field, f"The model has no feature {quoted(name)}. {suggest(name, names)}")
    return names.index(name)
