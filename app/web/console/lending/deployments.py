"""The pages of deployments, their decisions and their drift."""

import json
from typing import Annotated, get_args

import orjson
from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.http.routing import ResourcesDep
from app.infra.resources import Resources
from app.lending.decisions.schemas import NoticeCode, SearchQuery
from app.lending.decisions.service import get_decision, search_decisions
from app.lending.deployments import service
from app.lending.deployments.schemas import DeploymentQuery
from app.lending.monitoring.routes import get_monitoring
from app.lending.monitoring.schemas import Drift, MonitoringQuery
from app.models.model import Model
from app.models.routes import load_model
from app.models.service import get_model
from app.schemas import Json
from app.web.console.applicants import explain
from app.web.console.forms.form import QueryForm
from app.web.console.pages import render_page
from app.web.console.routing import needs, page_router
from app.web.plots.bars import draw_drift
from app.web.plots.drawing.svg import Picture
from app.web.plots.service import feature_shift, score_shift

_DECISIONS_PER_PAGE = 25
_MAX_FEATURE_CHARTS = 4

router = page_router()


@router.get("/console/deployments", **needs(Scope.TRAIN))
def list_deployments(
    request: Request, page: Annotated[DeploymentQuery, Query()], resources: ResourcesDep
) -> Response:
    return render_page(request, "lending/deployments", page=service.list_deployments(resources.db, page))


@router.get("/console/deployments/{name}", **needs(Scope.TRAIN))
def list_decisions(name: str, request: Request, form: QueryForm, resources: ResourcesDep) -> Response:
    deployment = service.get_deployment(resources.db, name)
    search = form.read(SearchQuery, deployment=name, limit=_DECISIONS_PER_PAGE)
    page, details = search_decisions(resources.db, search), get_model(resources.db, deployment.model_id)
    items = [decision | {"applicant": None, "paths": None} for decision in page.items]  # these may be large
    return render_page(
        request,
        "lending/decisions",
        deployment=deployment,
        details=details,
        page={"items": items, "next_cursor": page.next_cursor},
        form=form,
        notice_codes=get_args(NoticeCode),
    )


@router.get("/console/deployments/{name}/drift", **needs(Scope.TRAIN))
async def show_drift(name: str, request: Request, form: QueryForm, resources: ResourcesDep) -> Response:
    report = await get_monitoring(name, form.read(MonitoringQuery), request, resources)
    return render_page(request, "lending/drift", report=report, charts=_drift_charts(report.drift), form=form)


@router.get("/console/decisions/{decision_id}", **needs(Scope.TRAIN))
async def show_decision(decision_id: str, request: Request, resources: ResourcesDep) -> Response:
    decision = await run_in_threadpool(get_decision, resources.db, decision_id, None)
    model = await load_model(decision["model_id"], request)
    return await run_in_threadpool(_show_decision, request, resources, model, decision)


def _drift_charts(drift: Drift | None) -> list[Picture]:
    if not drift or not drift.decisions:
        return []
    shifts = [feature_shift(drift, name) for name in list(drift.features)[:_MAX_FEATURE_CHARTS]]
    return [draw_drift(drift), *([score_shift(drift)] if drift.score else []), *shifts]


def _show_decision(request: Request, resources: Resources, model: Model, decision: Json) -> Response:
    """Show a decision as it was logged. Only the plots are drawn anew, by the model that decided."""
    version = service.get_version(resources.db, decision["deployment"], decision["version"])
    target = get_model(resources.db, version.model_id).target
    row = model.encoder.encode_rows([json.loads(orjson.dumps(decision["applicant"]))])
    return render_page(
        request,
        "lending/decision",
        config=version,
        target=target,
        **explain(model, row, decision, version.bad_class),
    )
