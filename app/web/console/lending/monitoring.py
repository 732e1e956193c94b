"""The pages that monitor a deployment: drift, repayments, overrides, fairness and the challenger."""

from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import InvalidInput, Problem
from app.http.routing import ResourcesDep
from app.infra.db.database import Database
from app.lending.deployments.service import get_deployment, list_versions
from app.lending.monitoring.routes import get_fairness, get_monitoring
from app.lending.monitoring.schemas import RECENT_DECISIONS, FairnessQuery, MonitoringQuery
from app.web.console.forms.form import Form, QueryForm
from app.web.console.lending.choices import read_period
from app.web.console.modelling.names import LATEST
from app.web.console.pages import render_page
from app.web.console.routing import needs, page_router
from app.web.plots.service import model_names

router = page_router()


@router.get("/console/deployments/{name}/drift", **needs(Scope.TRAIN))
@router.get("/console/deployments/{name}/repayments", **needs(Scope.TRAIN))
@router.get("/console/deployments/{name}/overrides", **needs(Scope.TRAIN))
@router.get("/console/deployments/{name}/challenger", **needs(Scope.TRAIN))
async def show_monitoring(name: str, request: Request, form: QueryForm, resources: ResourcesDep) -> Response:
    """Show the section of the monitoring report that the address ends with."""
    context, problem = await run_in_threadpool(_describe_versions, resources.db, name, form), None
    section = request.url.path.rpartition("/")[2]
    # These cover both sides. They have no control to undo a side that another section's link brought along.
    side = {"side": "champion"} if section in ("overrides", "challenger") else {}
    try:
        query = form.read(MonitoringQuery, **read_period(form), **side)
        context["report"] = await get_monitoring(name, query, request, resources)
    except InvalidInput as refusal:
        problem = refusal
    return await _show(request, section, problem, form, context)


@router.get("/console/deployments/{name}/fairness", **needs(Scope.TRAIN))
async def show_fairness(name: str, request: Request, form: QueryForm, resources: ResourcesDep) -> Response:
    context, problem = await run_in_threadpool(_describe_versions, resources.db, name, form), None
    if context["protected"] and not form.text("by"):
        form["by"] = context["protected"][0]
    try:
        if form.text("by"):
            bands = [
                Form({"bands": each}).number("bands")
                for each in form.text("bands").replace(", ", " ").split()
            ]
            query = form.read(FairnessQuery, **read_period(form), bands=bands)
            context["report"] = await get_fairness(name, query, request, resources)
    except InvalidInput as refusal:
        problem = refusal
    return await _show(request, "fairness", problem, form, context)


def _describe_versions(db: Database, name: str, form: Form) -> dict[str, Any]:
    """Return the context that lets a page choose among the deployment's versions."""
    active, versions = get_deployment(db, name), list_versions(db, name, LATEST).items
    chosen = next((each for each in versions if str(each.version) == form.text("version")), active)
    return {
        "name": name,
        "active": active,
        "versions": versions,
        "chosen": chosen,
        "protected": list(dict.fromkeys(field for each in (chosen, *versions) for field in each.protected)),
        "names": model_names(db, (model_id for each in versions for model_id in each.model_ids)),
        "recent": RECENT_DECISIONS,
        "report": None,
    }


async def _show(
    request: Request, section: str, problem: Problem | None, form: Form, context: dict[str, Any]
) -> Response:
    return await run_in_threadpool(
        render_page, request, f"lending/monitoring/{section}", problem, form, **context
    )
