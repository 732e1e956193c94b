"""The pages that list models, and describe one."""

from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import InvalidInput, NotFound, Problem
from app.http.routing import Paging, ResourcesDep
from app.jobs.service import get_job
from app.models import service
from app.models.routes import LoadedModel, load_model
from app.models.scorecard.routes import get_scorecard as send_scorecard
from app.models.scorecard.schemas import ScorecardQuery
from app.models.scorecard.service import get_scorecard
from app.schemas import RequestBody
from app.web.console.forms.form import Form, QueryForm
from app.web.console.pages import may, redirect, render_page
from app.web.console.routing import needs, page_router
from app.web.model_report import gather_report
from app.web.plots.outline import outline_tree
from app.web.plots.schemas import Depth, PartialDependencePictureQuery
from app.web.plots.service import main_class, main_mean_curves, mean_curve
from app.web.plots.tree import draw_tree
from app.web.routes import as_download, get_report

_MAX_LISTED = 15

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
    return await run_in_threadpool(
        render_page, request, "modelling/model", details=details, model=model, report=report
    )


@router.get("/console/models/{model_id}/report/file", **needs(Scope.TRAIN))
def save_report(model_id: str, model: LoadedModel, resources: ResourcesDep) -> Response:
    """Send the report as a file. With a link's `download`, an ended session would save the sign-in page."""
    return as_download(get_report(model_id, model, resources))


@router.get("/console/models/{model_id}/tree", **needs(Scope.SCORE))
def show_tree(
    model_id: str, request: Request, form: QueryForm, model: LoadedModel, resources: ResourcesDep
) -> Response:
    context: dict[str, Any] = {"details": service.get_model(resources.db, model_id), "model": model}
    try:
        chosen = form.read(_TreeChoice)
        picture = draw_tree(outline_tree(model, chosen.tree, chosen.depth))
    except (InvalidInput, NotFound) as problem:
        return render_page(request, "modelling/tree", problem, form, picture=None, **context)
    form = Form.showing(_TreeChoice, chosen)
    return render_page(request, "modelling/tree", None, form, picture=picture, **context)


@router.get("/console/models/{model_id}/features", **needs(Scope.TRAIN))
def show_features(
    model_id: str, request: Request, form: QueryForm, model: LoadedModel, resources: ResourcesDep
) -> Response:
    context: dict[str, Any] = {"details": service.get_model(resources.db, model_id), "model": model}
    label = form["class"] = form.exact("class") or main_class(model) or ""
    try:
        if feature := form.exact("feature"):
            query = PartialDependencePictureQuery.model_validate({"feature": feature, "class": label or None})
            charts = [mean_curve(resources, model_id, model, query, None)]
        else:
            charts = main_mean_curves(resources, model_id, model, label or None)
    except Problem as problem:
        return render_page(request, "modelling/features", problem, form, charts=[], **context)
    return render_page(request, "modelling/features", None, form, charts=charts, **context)


@router.get("/console/models/{model_id}/scorecard", **needs(Scope.SCORE))
def show_scorecard(
    model_id: str, request: Request, form: QueryForm, model: LoadedModel, resources: ResourcesDep
) -> Response:
    context: dict[str, Any] = {"details": service.get_model(resources.db, model_id), "model": model}
    try:
        query = form.read(ScorecardQuery)
        card = get_scorecard(resources, model_id, model, query)
    except InvalidInput as problem:
        return render_page(request, "modelling/scorecard", problem, form, card=None, **context)
    form = Form.showing(ScorecardQuery, query.model_dump(exclude={"format"}))
    return render_page(request, "modelling/scorecard", None, form, card=card, **context)


@router.get("/console/models/{model_id}/scorecard/file", **needs(Scope.SCORE))
async def save_scorecard(
    model_id: str, request: Request, form: QueryForm, resources: ResourcesDep
) -> Response:
    response = await send_scorecard(model_id, form.read(ScorecardQuery, format="csv"), request, resources)
    response.headers["Content-Disposition"] = f'attachment; filename="{model_id}-scorecard.csv"'
    return response
