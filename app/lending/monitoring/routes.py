"""The API of repayments, monitoring and fairness."""

from typing import Annotated

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import NotFound
from app.http.routing import ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.lending.decisions.routes import reporting_key
from app.lending.deployments.service import get_version
from app.lending.monitoring.fairness import report_fairness
from app.lending.monitoring.repayments import record_repayments
from app.lending.monitoring.schemas import (
    DeploymentFairness,
    FairnessQuery,
    Monitoring,
    MonitoringQuery,
    Recorded,
    Repayments,
)
from app.lending.monitoring.service import monitor

router = guarded_router("/v1/deployments/{name}", "Monitoring")


@router.post("/outcomes", summary="Report how loans were repaid", **operation(Scope.SCORE, NotFound))
def report_outcomes(name: str, body: Repayments, request: Request, resources: ResourcesDep) -> Recorded:
    """Records all the reports or none. A later report on a decision replaces an earlier one.

    A key below `train` may report only on the decisions that it made.
    """
    return Recorded(recorded=record_repayments(resources.db, name, body.outcomes, reporting_key(request)))


@router.get(
    "/monitoring",
    summary="Get volume, reviews, drift and realised performance",
    **operation(Scope.TRAIN, NotFound),
)
async def get_monitoring(
    name: str, query: Annotated[MonitoringQuery, Query()], request: Request, resources: ResourcesDep
) -> Monitoring:
    """Covers the decisions that were made from `since` to `until`, and by default all of them."""
    version = await run_in_threadpool(get_version, resources.db, name, query.version)
    return await run_in_threadpool(
        monitor, resources, query, version, get_services(request).models.for_threads()
    )


@router.get("/fairness", summary="Compare approval rates between groups", **operation(Scope.TRAIN, NotFound))
async def get_fairness(
    name: str, query: Annotated[FairnessQuery, Query()], request: Request, resources: ResourcesDep
) -> DeploymentFairness:
    """Gives impact ratios, error rates and proxies by a field of the applications. It is no legal finding."""
    version = await run_in_threadpool(get_version, resources.db, name, query.version)
    get_model = get_services(request).models.for_threads()
    return await run_in_threadpool(report_fairness, resources.db, query, version, get_model)
