"""The routes of model performance and of evaluations."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.evaluations import service
from app.evaluations.schemas import (
    Evaluation,
    EvaluationRequest,
    EvaluationSummary,
    Performance,
    PerformanceQuery,
)
from app.evaluations.tables import EvaluationRecord
from app.http.idempotency import idempotent
from app.http.routing import Paging, ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.pagination import Page

PREFIX = "/v1/evaluations"

router = guarded_router("", "Evaluation")

_ONCE = idempotent(
    EvaluationRecord, lambda resources, made: service.get_evaluation(resources.db, made), PREFIX
)


@router.get(
    "/v1/models/{model_id}/performance",
    summary="Get a model's curves, bands and confusion matrix",
    **operation(Scope.TRAIN, NotFound, Conflict),
)
async def get_performance(
    model_id: str, query: Annotated[PerformanceQuery, Query()], request: Request, resources: ResourcesDep
) -> Performance:
    """Report on the scores that training stored: of the holdout, the out-of-bag rows, or all folds pooled."""
    model = await get_services(request).models.get(model_id)
    return await run_in_threadpool(service.get_performance, resources, model_id, model, query)


@router.post(
    PREFIX,
    summary="Compare models on a dataset",
    status_code=202,
    dependencies=[_ONCE],
    **operation(Scope.TRAIN, NotFound, Conflict),
)
async def create_evaluation(
    body: EvaluationRequest, request: Request, response: Response, resources: ResourcesDep
) -> Evaluation:
    """Start a job that evaluates and compares the models. Wait for `job_id`, then get the evaluation."""
    models = [await get_services(request).models.get(model_id) for model_id in body.model_ids]
    evaluation = await run_in_threadpool(service.create_evaluation, resources, body, models)
    response.headers["Location"] = f"{PREFIX}/{evaluation.id}"
    return evaluation


@router.get(PREFIX, summary="List the evaluations", **operation(Scope.TRAIN))
def list_evaluations(page: Paging, resources: ResourcesDep) -> Page[EvaluationSummary]:
    return service.list_evaluations(resources.db, page)


@router.get(
    PREFIX + "/{evaluation_id}",
    summary="Get an evaluation, with its results",
    **operation(Scope.TRAIN, NotFound),
)
def get_evaluation(evaluation_id: str, resources: ResourcesDep) -> Evaluation:
    return service.get_evaluation(resources.db, evaluation_id)


@router.delete(
    PREFIX + "/{evaluation_id}",
    summary="Delete an evaluation",
    status_code=204,
    **operation(Scope.TRAIN, NotFound, Conflict),
)
def delete_evaluation(evaluation_id: str, resources: ResourcesDep) -> None:
    service.delete_evaluation(resources, evaluation_id)
