"""The pages of deployments: the list, a version's policy, switching, deleting, and the history."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.audit.differences import find_differences
from app.audit.schemas import AuditQuery
from app.audit.service import search_entries
from app.auth.scopes import Scope
from app.errors import Conflict, InvalidInput, Problem
from app.http.routing import Paging, ResourcesDep
from app.infra.db.database import Database
from app.lending.decisions.schemas import SearchQuery
from app.lending.decisions.service import search_decisions
from app.lending.deployments import routes as api
from app.lending.deployments import service
from app.lending.deployments.schemas import DeploymentQuery, RollbackRequest, VersionNumber
from app.lending.deployments.settings import chosen_settings
from app.lending.previews.service import list_previews
from app.pagination import PageQuery
from app.web.console.forms.form import Form, PostedForm, QueryForm
from app.web.console.lending.choices import read_period
from app.web.console.pages import Confirmation, confirm, redirect, render_page
from app.web.console.routing import needs, page_router
from app.web.plots.service import model_names
from app.web.routes import as_download, get_validation_report

_ENTRIES_PER_PAGE = 25
_LATEST_PREVIEWS = PageQuery(limit=10)

router = page_router()
router.get("/console/deployments/{name}/report", **needs(Scope.TRAIN))(get_validation_report)


@router.get("/console/deployments", **needs(Scope.TRAIN))
def list_deployments(
    request: Request, page: Annotated[DeploymentQuery, Query()], resources: ResourcesDep
) -> Response:
    return render_page(request, "lending/deployments", page=service.list_deployments(resources.db, page))


@router.get("/console/deployments/{name}/policy", **needs(Scope.TRAIN))
def show_policy(
    name: str, request: Request, resources: ResourcesDep, version: VersionNumber | None = None
) -> Response:
    active = service.get_deployment(resources.db, name)
    shown = service.get_version(resources.db, name, version) if version else active
    names = model_names(resources.db, shown.model_ids)
    return render_page(
        request, "lending/policy/version", name=name, active=active, version=shown, names=names
    )


@router.get("/console/deployments/{name}/report/file", **needs(Scope.TRAIN))
async def save_report(
    name: str, request: Request, resources: ResourcesDep, version: VersionNumber | None = None
) -> Response:
    return as_download(await get_validation_report(name, request, resources, version))


@router.get("/console/deployments/{name}/versions", **needs(Scope.TRAIN))
def list_versions(name: str, request: Request, page: Paging, resources: ResourcesDep) -> Response:
    versions = service.list_versions(resources.db, name, page)
    return render_page(
        request,
        "lending/policy/versions",
        name=name,
        active=service.get_deployment(resources.db, name),
        page=versions,
        names=model_names(resources.db, (each.model_id for each in versions.items)),
        previews=list_previews(resources.db, _LATEST_PREVIEWS, deployment=name).items,
    )


@router.get("/console/deployments/{name}/versions/{number}/switch", **needs(Scope.ADMIN))
def confirm_switch(name: str, number: VersionNumber, request: Request, resources: ResourcesDep) -> Response:
    return _show_switch(request, resources.db, name, number, Form())


@router.post("/console/deployments/{name}/versions/{number}/switch", **needs(Scope.ADMIN))
async def switch(
    name: str, number: VersionNumber, request: Request, form: PostedForm, resources: ResourcesDep
) -> Response:
    try:
        active = await run_in_threadpool(service.get_deployment, resources.db, name)
        if active.version not in (form.number("active"), number):
            raise service.switched_meanwhile(active.version)
        await api.roll_back(name, request, resources, form.read(RollbackRequest, version=number))
    except Problem as problem:
        return await run_in_threadpool(_show_switch, request, resources.db, name, number, form, problem)
    return redirect(f"/console/deployments/{name}/policy")


@router.get("/console/deployments/{name}/delete", **needs(Scope.ADMIN))
def confirm_delete(name: str, request: Request, resources: ResourcesDep) -> Response:
    confirmation = _deletion(resources.db, name)
    if next(search_decisions(resources.db, SearchQuery(deployment=name, limit=1)).items, None):
        raise Conflict(service.HAS_DECISIONS)
    return confirm(request, confirmation)


@router.post("/console/deployments/{name}/delete", **needs(Scope.ADMIN))
async def delete(name: str, request: Request, resources: ResourcesDep) -> Response:
    await api.delete_deployment(name, request, resources)
    return redirect("/console/deployments")


@router.get("/console/history", **needs(Scope.ADMIN))
@router.get("/console/deployments/{name}/history", **needs(Scope.ADMIN))
def show_history(request: Request, form: QueryForm, resources: ResourcesDep) -> Response:
    name, page, problem, names = request.path_params.get("name"), None, None, {}
    if name:
        service.get_deployment(resources.db, name)
    try:
        query = form.read(AuditQuery, deployment=name, limit=_ENTRIES_PER_PAGE, **read_period(form))
    except InvalidInput as refusal:
        problem = refusal
    else:
        page = search_entries(resources.db, query)
        changes = (each for entry in page.items for key, each in entry.changes.items() if "model_id" in key)
        names = model_names(resources.db, (side for each in changes for side in (each.before, each.to)))
    context = {"name": name, "page": page, "names": names}
    return render_page(request, "lending/policy/history", problem, form, **context)


def _show_switch(
    request: Request, db: Database, name: str, number: int, form: Form, problem: Problem | None = None
) -> Response:
    active, target = service.get_deployment(db, name), service.get_version(db, name, number)
    return render_page(
        request,
        "lending/policy/switch",
        problem,
        form,
        name=name,
        active=active,
        target=target,
        changes=find_differences(chosen_settings(active), chosen_settings(target)),
        names=model_names(db, [*active.model_ids, *target.model_ids]),
    )


def _deletion(db: Database, name: str) -> Confirmation:
    latest = service.list_versions(db, name, PageQuery(limit=1)).items[0].version
    versions = "Its only version goes" if latest == 1 else f"All {latest:,} of its versions go"
    effects = [
        f"{versions}, with the cutoffs, rules, grades and reason wording. This can't be undone.",
        f"A backend that asks {name} for a decision will get a 404.",
        "Its models, the results of its previews and batches, and its entries in the history stay.",
    ]
    back = f"/console/deployments/{name}/versions"
    return Confirmation(f"Delete {name}?", "Delete the deployment", back, effects)
