"""The pages that compare models on a dataset."""

from contextlib import suppress
from dataclasses import replace

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import Conflict, InvalidInput, Notice, Problem
from app.evaluations import service
from app.evaluations.schemas import MAX_MODELS, EvaluationRequest
from app.http.routing import Paging, ResourcesDep
from app.infra.resources import Resources
from app.jobs.service import get_job
from app.models.routes import load_model
from app.models.schemas import ModelSummary
from app.models.service import list_models
from app.pagination import PageQuery
from app.web.console.forms.form import Form, PostedForm
from app.web.console.forms.settings import settings_of
from app.web.console.modelling.names import LATEST, dataset_choices, dataset_name, with_model_names
from app.web.console.pages import redirect, render_page
from app.web.console.routing import needs, page_router
from app.web.formatting import ALGORITHMS
from app.web.plots.curves import draw_calibration, draw_roc
from app.web.plots.service import compared_curves, distinct_names

_OPTIONS = settings_of(EvaluationRequest, only=["rows", "positive_class", "cutoff"])

router = page_router()


@router.get("/console/comparisons", **needs(Scope.TRAIN))
def list_comparisons(request: Request, page: Paging, resources: ResourcesDep) -> Response:
    return _show_list(request, resources, page, Form())


@router.post("/console/comparisons", **needs(Scope.TRAIN))
async def compare(request: Request, form: PostedForm, resources: ResourcesDep) -> Response:
    try:
        body = _read_request(form)
        models = [await load_model(model_id, request) for model_id in body.model_ids]
        evaluation = await run_in_threadpool(service.create_evaluation, resources, body, models)
    except Problem as problem:
        return await run_in_threadpool(_show_list, request, resources, PageQuery(), form, problem)
    return redirect(f"/console/comparisons/{evaluation.id}")


@router.get("/console/comparisons/{evaluation_id}", **needs(Scope.TRAIN))
def show_comparison(evaluation_id: str, request: Request, resources: ResourcesDep) -> Response:
    evaluation, charts = service.get_evaluation(resources.db, evaluation_id), []
    for draw in draw_roc, draw_calibration:
        with suppress(Conflict):  # there are no results yet, or none of this kind
            charts.append(compared_curves(resources, draw, evaluation))
    names = distinct_names(evaluation.models or [])
    notices = [
        Notice(each.code, None if each.field in names else each.field, with_model_names(each.message, names))
        for each in evaluation.notices
    ]
    return render_page(
        request,
        "modelling/comparison",
        evaluation=evaluation,
        job=get_job(resources, evaluation.job_id),
        dataset_name=dataset_name(resources, evaluation.dataset_id),
        charts=charts,
        names=names,
        notices=notices,
    )


def _read_request(form: Form) -> EvaluationRequest:
    """Parse the form. It lists the newest model first, and the oldest becomes the baseline."""
    model_ids = form.choices("model_ids")[::-1]
    if not 1 <= len(model_ids) <= MAX_MODELS:
        raise InvalidInput.at("model_ids", f"Tick from 1 to {MAX_MODELS} models.")
    return form.read(
        EvaluationRequest, model_ids=model_ids, positive_class=form.text("positive_class") or None
    )


def _show_list(
    request: Request, resources: Resources, page: PageQuery, form: Form, problem: Problem | None = None
) -> Response:
    models = [each for each in list_models(resources.db, LATEST).items if each.status == "ready"]
    names = distinct_names(models)
    if problem:
        problem.detail = with_model_names(problem.detail, names)
        problem.errors = [
            replace(each, message=with_model_names(each.message, names)) for each in problem.errors
        ]
    return render_page(
        request,
        "modelling/comparisons",
        problem,
        form,
        page=service.list_evaluations(resources.db, page),
        names=names,
        notes={each.id: _describe(each) for each in models},
        datasets=dataset_choices(resources),
        options=_OPTIONS,
    )


def _describe(model: ModelSummary) -> str:
    predicts = f", predicts {model.target}" if model.target else ""
    return f"{ALGORITHMS[model.algorithm]}{predicts}.\n{model.created_at:%Y-%m-%d %H:%M}"
