"""The pages that list models, and describe one."""

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import InvalidInput, NotFound
from app.http.routing import Paging, ResourcesDep
from app.jobs.service import get_job
from app.models import service
from app.models.routes import LoadedModel, load_model
from app.web.console.routing import may_train, needs, page_router, redirect, render_page
from app.web.model_report import gather_report
from app.web.plots.outline import outline_tree
from app.web.plots.schemas import Depth
from app.web.plots.tree import draw_tree
from app.web.routes import get_report

_MAX_LISTED = 15

router = page_router()
router.add_api_route("/console/models/{model_id}/report", get_report, **needs(Scope.TRAIN))


@router.get("/console/models", **needs(Scope.TRAIN))
def list_models(request: Request, page: Paging, resources: ResourcesDep) -> Response:
    return render_page(request, "models", page=service.list_models(resources.db, page))


@router.get("/console/open", **needs(Scope.SCORE))
def open_model(model_id: str, request: Request, resources: ResourcesDep) -> Response:
    try:
        return redirect(f"/console/models/{service.get_model(resources.db, model_id.strip()).id}")
    except NotFound as problem:
        return render_page(request, "open_model", problem, model_id=model_id)


@router.get("/console/models/{model_id}", **needs(Scope.SCORE))
async def show_model(model_id: str, request: Request, resources: ResourcesDep) -> Response:
    details = await run_in_threadpool(service.get_model, resources.db, model_id)
    with_data = may_train(request)
    if details.status != "ready":
        job = await run_in_threadpool(get_job, resources, details.job_id) if with_data else None
        return render_page(request, "untrained", details=details, job=job)
    model = await load_model(model_id, request)
    report = await run_in_threadpool(
        gather_report, resources, model_id, model, _MAX_LISTED, with_data=with_data
    )
    return await run_in_threadpool(render_page, request, "model", details=details, report=report)


@router.get("/console/models/{model_id}/tree", **needs(Scope.SCORE))
def show_tree(
    model_id: str,
    request: Request,
    model: LoadedModel,
    resources: ResourcesDep,
    tree: int = 0,
    depth: Depth = 4,
) -> Response:
    chosen = {"details": service.get_model(resources.db, model_id), "form": {"tree": tree, "depth": depth}}
    try:
        return render_page(
            request, "tree", None, picture=draw_tree(outline_tree(model, tree, depth)), **chosen
        )
    except (InvalidInput, NotFound) as problem:
        return render_page(request, "tree", problem, picture=None, **chosen)
