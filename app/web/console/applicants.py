"""The forms that try an applicant on a model or a deployment. Nothing here is stored."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

import orjson
from fastapi import Depends, Request, Response
from starlette.datastructures import FormData

from app.auth.scopes import Scope
from app.errors import Conflict, Fault, InvalidInput
from app.http.routing import ResourcesDep
from app.http.services import get_services
from app.infra.resources import Resources
from app.lending.decisions.decision import describe_assessment
from app.lending.deployments.active import LoadedVersion
from app.lending.policy.assessment import Assessor
from app.models.model import Model
from app.models.routes import LoadedModel
from app.models.service import get_model
from app.models.views.answer_size import AnswerSize
from app.predictions.response import write_predictions
from app.schemas import Json
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.operations import raw_feature
from app.web.console.forms import EMPTY_FORM, SubmittedForm, text_of
from app.web.console.routing import may_train, needs, page_router, render_page
from app.web.formatting import cell
from app.web.plots.bars import draw_contributions
from app.web.plots.outline import outline_tree
from app.web.plots.service import typical_row
from app.web.plots.tree import draw_tree

_MAX_PATHS = 3
_Rows = TypeVar("_Rows")

router = page_router()


async def _active_version(name: str, request: Request) -> LoadedVersion:
    version: LoadedVersion = await get_services(request).versions.get(name)
    return version


Active = Annotated[LoadedVersion, Depends(_active_version)]


@router.get("/console/models/{model_id}/try", **needs(Scope.SCORE))
def model_form(model_id: str, request: Request, model: LoadedModel, resources: ResourcesDep) -> Response:
    form = _typical_form(resources, model_id, model) if may_train(request) else EMPTY_FORM
    return _show(request, "try_model", _raw_features(model), form, details=get_model(resources.db, model_id))


@router.post("/console/models/{model_id}/try", **needs(Scope.SCORE))
def try_model(
    model_id: str, request: Request, form: SubmittedForm, model: LoadedModel, resources: ResourcesDep
) -> Response:
    details, features = get_model(resources.db, model_id), _raw_features(model)
    try:
        row = _read(model.encoder.encode_rows, features, form)
    except InvalidInput as problem:
        return _show(request, "try_model", features, form, problem=problem, details=details)
    size = AnswerSize(resources.settings, "Give shorter values")
    [written] = write_predictions(model, row, _MAX_PATHS, resources.settings, size)
    prediction = orjson.Fragment(written)
    return _show(request, "try_model", features, form, details=details, **explain(model, row, prediction))


@router.get("/console/deployments/{name}/try", **needs(Scope.TRAIN))
def deployment_form(request: Request, version: Active, resources: ResourcesDep) -> Response:
    model = version.assessor.model
    form = _typical_form(resources, version.assessor.config.model_id, model)
    return _show(request, "try_deployment", _fields(version.assessor), form, version=version)


@router.post("/console/deployments/{name}/try", **needs(Scope.TRAIN))
def try_deployment(request: Request, form: SubmittedForm, version: Active) -> Response:
    assessor, features = version.assessor, _fields(version.assessor)
    context = {"version": version, "is_switched": text_of(form, "version") not in ("", version.id)}
    try:
        application = _read(assessor.read_rows, features, form)
        assessment = describe_assessment(assessor, application).fields
    except InvalidInput as problem:
        return _show(request, "try_deployment", features, form, problem=problem, **context)
    explained = explain(assessor.model, application.encoded, assessment, assessor.config.bad_class)
    return _show(request, "try_deployment", features, form, **context, **explained)


def explain(model: Model, row: Encoded, answer: Any, explained_class: str | None = None) -> dict[str, Any]:
    """Return the template's context for an answer that is ready for orjson. A rule set has no plots."""
    has_trees, shown = not model.ensemble.is_rule_set, json.loads(orjson.dumps(answer))
    for path in shown["paths"]:
        path["class"] = model.tree_class(path["tree"])
    return {
        "answer": shown,
        "lit_tree": draw_tree(outline_tree(model, None, 1, row)) if has_trees else None,
        "contributions": draw_contributions(model, row, explained_class) if has_trees else None,
    }


def _show(
    request: Request, template: str, fields: Sequence[Feature], form: FormData, **context: Any
) -> Response:
    features = {_field_name(feature): feature for feature in fields}
    defaults: dict[str, Any] = {"answer": None, "is_switched": False}
    return render_page(request, template, features=features, form=form, **(defaults | context))


def _raw_features(model: Model) -> Sequence[Feature]:
    """Return the model's features as an applicant sends them, before any preparation."""
    return list(map(raw_feature, model.encoder.features))


def _fields(assessor: Assessor) -> Sequence[Feature]:
    """Return the model's features, and then the other fields that the version's inputs and rules name."""
    features = {each.name: each for each in _raw_features(assessor.model)}
    for field in assessor.inputs.fields:
        if field.spec.values or field.name not in features:
            features[field.name] = field.feature
    return list(features.values())


def _typical_form(resources: Resources, model_id: str, model: Model) -> FormData:
    """Return a form that is filled in with each feature's typical value, if the model has reference data."""
    try:
        row, fields = typical_row(resources, model_id, model), dict[str, str]()
    except Conflict:
        return EMPTY_FORM
    for index, feature in enumerate(_raw_features(model)):
        value = row.observed(0, index)
        # Preparation can make up a category that no applicant could send.
        if value is not None and (feature.kind != "categorical" or value in feature.categories):
            fields[_field_name(feature)] = cell(value)
    return FormData(fields)


def _field_name(feature: Feature) -> str:
    """Return a feature's name in a form. It is escaped, since browsers rewrite some characters."""
    return f"f-{quote(feature.name, safe='')}"


def _read(read_rows: Callable[[list[Json]], _Rows], features: Sequence[Feature], form: FormData) -> _Rows:
    """Read the form's applicant, matching fields to features by name, or raise a 422."""
    # An empty field is a missing value. A field that the form never had is not.
    if absent := [each.name for each in features if _field_name(each) not in form]:
        faults = [Fault(None, name, "The form that you sent did not have this field.") for name in absent]
        raise InvalidInput("Nothing was scored. Fill in the fields that are marked below.", faults)
    row = {each.name: _value(each, text_of(form, _field_name(each))) for each in features}
    try:
        return read_rows([row])
    except InvalidInput as problem:
        raise InvalidInput("Some values can't be scored. They are marked below.", problem.errors) from None


def _value(feature: Feature, typed: str) -> str | float | None:
    """Parse a typed value. A browser sends a number with a decimal point, whatever the training file had."""
    if feature.kind == "numeric":
        with suppress(ValueError):
            return float(typed)
    return typed.strip() or None
