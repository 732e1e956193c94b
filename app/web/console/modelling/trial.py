"""The page that tries an applicant on a model, with what-if curves and counterfactuals. It stores nothing."""

from contextlib import suppress
from typing import Any

import orjson
from fastapi import Request, Response

from app.auth.scopes import Scope
from app.counterfactuals.schemas import CounterfactualRequest, Goal
from app.counterfactuals.service import find_counterfactuals
from app.engine.explain.scorecard import is_scorecard
from app.errors import Conflict, InvalidInput, Problem, TooLarge
from app.http.routing import ResourcesDep
from app.infra.resources import Resources
from app.lending.policy.outcomes import to_points
from app.lending.policy.schemas import Points
from app.models.model import Model
from app.models.routes import LoadedModel
from app.models.service import get_model
from app.models.views.answer_size import AnswerSize
from app.predictions.response import write_predictions
from app.schemas import Json
from app.web.console.applicants import controls_of, explain, raw_features, read_applicant, typical_form
from app.web.console.forms.form import Form, PostedForm
from app.web.console.pages import may, render_page
from app.web.console.routing import needs, page_router
from app.web.plots.dependence import draw_what_if
from app.web.plots.drawing.svg import Picture
from app.web.plots.service import main_features

_MAX_PATHS = 3
_N_MAIN_FEATURES = 2

router = page_router()


@router.get("/console/models/{model_id}/try", **needs(Scope.SCORE))
def applicant_form(model_id: str, request: Request, model: LoadedModel, resources: ResourcesDep) -> Response:
    form = typical_form(resources, model_id, model) if may(request, Scope.TRAIN) else Form()
    return _show(request, resources, model_id, model, form)


@router.post("/console/models/{model_id}/try", **needs(Scope.SCORE))
def try_applicant(
    model_id: str, request: Request, form: PostedForm, model: LoadedModel, resources: ResourcesDep
) -> Response:
    """Answer the applicant's form, or the form below the answer, which repeats the applicant unseen."""
    context: dict[str, Any] = {}
    try:
        applicant = read_applicant(form, controls_of(raw_features(model)))
        context |= _predict(resources, model, applicant)
        if "_explore" not in form:
            form = _with_suggestions(form, model, context["answer"])
        context["curves"] = _draw_curves(form, model, applicant)
        if "_explore" in form:
            context["found"] = _search(resources, form, model, applicant)
    except Problem as problem:
        return _show(request, resources, model_id, model, form, problem, **context)
    return _show(request, resources, model_id, model, form, **context)


def _predict(resources: Resources, model: Model, applicant: Json) -> dict[str, Any]:
    row, size = model.encoder.encode_rows([applicant]), AnswerSize(resources.settings, "Give shorter values")
    [written] = write_predictions(model, row, _MAX_PATHS, resources.settings, size)
    context = explain(model, row, orjson.Fragment(written))
    if is_scorecard(model.ensemble):
        bad_class = model.positive_class or model.classes[1]
        context["points"] = to_points(
            Points.model_validate({}), context["answer"]["probabilities"][bad_class]
        )
    return context


def _with_suggestions(form: Form, model: Model, answer: Json) -> Form:
    """Return the form with the main features to vary, and a goal on the other side of even odds."""
    fields: Json = {"vary": {name: {} for name in main_features(model, _N_MAIN_FEATURES)}}
    if model.classes:
        label = model.positive_class or answer["prediction"]
        fields["goal"] = {"class": label, "from" if answer["probabilities"][label] < 0.5 else "below": 0.5}
    typed = {key: form.exact(key) for key in controls_of(raw_features(model))}
    return Form.showing(CounterfactualRequest, fields, **typed)


def _draw_curves(form: Form, model: Model, applicant: Json) -> list[Picture]:
    """Draw the chosen feature's what-if curve, or else those of the main features that have one."""
    label, curves = form.exact("goal.class") or None, []
    if chosen := form.exact("feature"):
        try:
            return [draw_what_if(model, applicant, chosen, label)]
        except (Conflict, TooLarge) as problem:
            raise InvalidInput.at("feature", problem.detail) from None
    for name in main_features(model, _N_MAIN_FEATURES):
        with suppress(Conflict, TooLarge):
            curves.append(draw_what_if(model, applicant, name, label))
    return curves


def _search(resources: Resources, form: Form, model: Model, applicant: Json) -> Json:
    goal = form.collect(Goal, "goal", "goal", only=("below", "from"))
    if not goal:
        form.refuse("goal", "Fill in “Below”, “At least” or both.")
    if not any(form.text(f"{row}.key") for row in form.rows("vary")):
        form.refuse("vary", "Add a feature that may change.")
    goal["class"] = form.exact("goal.class") or None
    body = form.read(CounterfactualRequest, row=applicant, goal=goal)
    found: Json = orjson.loads(find_counterfactuals(model, body, resources.settings))
    return found


def _show(
    request: Request,
    resources: Resources,
    model_id: str,
    model: Model,
    form: Form,
    problem: Problem | None = None,
    **context: Any,
) -> Response:
    context |= {"details": get_model(resources.db, model_id), "features": controls_of(raw_features(model))}
    return render_page(request, "modelling/try_model", problem, form, model=model, **context)
