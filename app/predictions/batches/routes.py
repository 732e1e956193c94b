"""The routes of batch predictions."""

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
from app.pagination import Page
from app.predictions.batches import service
from app.predictions.batches.schemas import PREFIX, Batch, BatchRequest
from app.predictions.batches.tables import BatchRecord, DatasetJob
from app.tabular.writer import MEDIA_TYPES

router = guarded_router("", "Predictions")

_ONCE = idempotent(
    BatchRecord, lambda resources, made: service.get_batch(resources.db, BatchRecord, Batch, made), PREFIX
)
DOWNLOAD = operation(Scope.TRAIN, NotFound, Conflict)
DOWNLOAD["responses"][200] = {
    "content": {kind: {"schema": {"type": "string", "format": "binary"}} for kind in MEDIA_TYPES.values()}
}


@router.post(
    "/v1/models/{model_id}/batch-predictions",
    summary="Score a whole dataset",
    status_code=202,
    dependencies=[_ONCE],
    **operation(Scope.TRAIN, NotFound, Conflict),
)
async def create_batch(
    model_id: str, body: BatchRequest, request: Request, response: Response, resources: ResourcesDep
) -> Batch:
    """Start a job that scores the dataset. Wait for `job_id`, then download `result_url`."""
    model = await get_services(request).models.get(model_id)
    batch = await run_in_threadpool(service.create_batch, resources, model_id, model, body)
    response.headers["Location"] = f"{PREFIX}/{batch.id}"
    return batch


@router.get(PREFIX, summary="List batch predictions", **operation(Scope.TRAIN))
def list_batches(page: Paging, resources: ResourcesDep) -> Page[Batch]:
    return service.list_batches(resources.db, BatchRecord, Batch, page)


@router.get(PREFIX + "/{batch_id}", summary="Get a batch prediction", **operation(Scope.TRAIN, NotFound))
def get_batch(batch_id: str, resources: ResourcesDep) -> Batch:
    return service.get_batch(resources.db, BatchRecord, Batch, batch_id)


@router.get(
    PREFIX + "/{batch_id}/result",
    summary="Download a batch's result",
    response_class=StreamingResponse,
    **DOWNLOAD,
)
def download_batch(batch_id: str, resources: ResourcesDep) -> StreamingResponse:
    """Download the result, which has one row for each row of the dataset, in the same order."""
    return download_result(resources, BatchRecord, batch_id)


@router.delete(
    PREFIX + "/{batch_id}",
    summary="Delete a batch prediction",
    status_code=204,
    **operation(Scope.TRAIN, NotFound, Conflict),
)
def delete_batch(batch_id: str, resources: ResourcesDep) -> None:
    delete_subject(resources, BatchRecord, batch_id)


def download_result(resources: Resources, table: type[DatasetJob], batch_id: str) -> StreamingResponse:
    """Return the response that streams a batch's file."""
    result_format, content = service.open_result(resources, table, batch_id)
    headers = {"Content-Disposition": f'attachment; filename="{batch_id}.{result_format}"'}
    return StreamingResponse(content, media_type=MEDIA_TYPES[result_format], headers=headers)
