"""The pages that list models, and describe one."""

from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import InvalidInput, NotFound
from app.http.routing import Paging, ResourcesDep
from app.jobs.service import get_job
from app.models import service
from app.models.routes import LoadedModel, load_model
from app.models.views.answer_size import AnswerSize
from app.predictions.response import write_predictions
from app.schemas import RequestBody
from app.web.console.applicants import controls_of, explain, raw_features, read_applicant, typical_form
from app.web.console.forms.form import Form, PostedForm, QueryForm
from app.web.console.pages import may, redirect, render_page
from app.web.console.routing import needs, page_router
from app.web.model_report import gather_report
from app.web.plots.outline import outline_tree
from app.web.plots.schemas import Depth
from app.web.plots.tree import draw_tree
from app.web.routes import get_report

_MAX_LISTED = 15
_MAX_PATHS = 3

router = page_router()
router.add_api_route("/console/models/{model_id}/report", get_report, **needs(Scope.TRAIN))


class _TreeChoice(RequestBody):
    tree: int = 0
    depth: Depth = 4


@router.get("/console/models", **needs(Scope.TRAIN))
def list_models(request: Request, page: Paging, resources: ResourcesDep) -> Response:
    return render_page(request, "modelling/models", page=service.list_models(resources.db, page))


@router.get("/console/open", **needs(Scope.SCORE))
def open_model(request: Request, form: QueryForm, resources: ResourcesDep) -> Response:
    try:
        return redirect(f"/console/models/{service.get_model(resources.db, form.text('model_id')).id}")
    except NotFound as problem:
        return render_page(request, "modelling/open_model", InvalidInput.at("model_id", problem.detail), form)


@router.get("/console/models/{model_id}", **needs(Scope.SCORE))
async def show_model(model_id: str, request: Request, resources: ResourcesDep) -> Response:
    details = await run_in_threadpool(service.get_model, resources.db, model_id)
    with_data = may(request, Scope.TRAIN)
    if details.status != "ready":
        job = await run_in_threadpool(get_job, resources, details.job_id) if with_data else None
        return render_page(request, "modelling/untrained", details=details, job=job)
    model = await load_model(model_id, request)
    report = await run_in_threadpool(
        gather_report, resources, model_id, model, _MAX_LISTED, with_data=with_data
    )
    return await run_in_threadpool(render_page, request, "modelling/model", details=details, report=report)


@router.get("/console/models/{model_id}/report/file", **needs(Scope.TRAIN))
def save_report(model_id: str, model: LoadedModel, resources: ResourcesDep) -> Response:
    """Send the report as a file. With a link's `download`, an ended session would save the sign-in page."""
    response = get_report(model_id, model, resources)
    response.headers["Content-Disposition"] = response.headers["Content-Disposition"].replace(
        "inline", "attachment"
    )
    return response


@router.get("/console/models/{model_id}/tree", **needs(Scope.SCORE))
def show_tree(
    model_id: str, request: Request, form: QueryForm, model: LoadedModel, resources: ResourcesDep
) -> Response:
    details = service.get_model(resources.db, model_id)
    try:
        chosen = form.read(_TreeChoice)
        picture = draw_tree(outline_tree(model, chosen.tree, chosen.depth))
    except (InvalidInput, NotFound) as problem:
        return render_page(request, "modelling/tree", problem, form, details=details, picture=None)
    form = Form.showing(_TreeChoice, chosen)
    return render_page(request, "modelling/tree", form=form, details=details, picture=picture)


@router.get("/console/models/{model_id}/try", **needs(Scope.SCORE))
def applicant_form(model_id: str, request: Request, model: LoadedModel, resources: ResourcesDep) -> Response:
    form = typical_form(resources, model_id, model) if may(request, Scope.TRAIN) else Form()
    details, features = service.get_model(resources.db, model_id), controls_of(raw_features(model))
    return render_page(request, "modelling/try_model", None, form, details=details, features=features)


@router.post("/console/models/{model_id}/try", **needs(Scope.SCORE))
def try_applicant(
    model_id: str, request: Request, form: PostedForm, model: LoadedModel, resources: ResourcesDep
) -> Response:
    features = controls_of(raw_features(model))
    context: dict[str, Any] = {"details": service.get_model(resources.db, model_id), "features": features}
    try:
        row = model.encoder.encode_rows([read_applicant(form, features)])
    except InvalidInput as problem:
        return render_page(request, "modelling/try_model", problem, form, **context)
    size = AnswerSize(resources.settings, "Give shorter values")
    [written] = write_predictions(model, row, _MAX_PATHS, resources.settings, size)
    context |= explain(model, row, orjson.Fragment(written))
    return render_page(request, "modelling/try_model", None, form, **context)
