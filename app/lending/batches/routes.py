"""The API of batch decisions."""

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.http.idempotency import idempotent
from app.http.routing import Paging, ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.infra.resources import Resources
from app.jobs.service import delete_subject
from app.lending.batches import service
from app.lending.batches.schemas import PREFIX, DecisionBatch, DecisionBatchRequest
from app.lending.batches.tables import DecisionBatchRecord
from app.pagination import Page
from app.predictions.batches.routes import DOWNLOAD, download_result
from app.predictions.batches.service import get_batch, list_batches

router = guarded_router("", "Decisions")


def _get(resources: Resources, batch_id: str) -> DecisionBatch:
    return get_batch(resources.db, DecisionBatchRecord, DecisionBatch, batch_id)


@router.post(
    "/v1/deployments/{name}/batch-decisions",
    summary="Assess a whole dataset",
    status_code=202,
    dependencies=[idempotent(DecisionBatchRecord, _get, PREFIX)],
    **operation(Scope.TRAIN, NotFound, Conflict),
)
async def create_decision_batch(
    name: str, body: DecisionBatchRequest, request: Request, response: Response, resources: ResourcesDep
) -> DecisionBatch:
    """Starts a job that applies the active version to each row, and logs no decision.

    Wait for `job_id`, then download `result_url`.
    """
    version = await get_services(request).versions.reload(name)
    batch = await run_in_threadpool(service.create_batch, resources, version, body)
    response.headers["Location"] = f"{PREFIX}/{batch.id}"
    return batch


@router.get(PREFIX, summary="List batches of decisions", **operation(Scope.TRAIN))
def list_decision_batches(page: Paging, resources: ResourcesDep) -> Page[DecisionBatch]:
    return list_batches(resources.db, DecisionBatchRecord, DecisionBatch, page)


@router.get(
    PREFIX + "/{decision_batch_id}", summary="Get a batch of decisions", **operation(Scope.TRAIN, NotFound)
)
def get_decision_batch(decision_batch_id: str, resources: ResourcesDep) -> DecisionBatch:
    return _get(resources, decision_batch_id)


@router.get(
    PREFIX + "/{decision_batch_id}/result",
    summary="Download a batch's decisions",
    response_class=StreamingResponse,
    **DOWNLOAD,
)
def download_decision_batch(decision_batch_id: str, resources: ResourcesDep) -> StreamingResponse:
    """The file has one row for each row of the dataset, in the same order."""
    return download_result(resources, DecisionBatchRecord, decision_batch_id)


@router.delete(
    PREFIX + "/{decision_batch_id}",
    summary="Delete a batch of decisions",
    status_code=204,
    **operation(Scope.TRAIN, NotFound, Conflict),
)
def delete_decision_batch(decision_batch_id: str, resources: ResourcesDep) -> None:
    delete_subject(resources, DecisionBatchRecord, decision_batch_id)
