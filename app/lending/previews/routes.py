"""The API of previews."""

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.http.idempotency import idempotent
from app.http.routing import Paging, ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.lending.deployments.routes import NewName
from app.lending.previews import service
from app.lending.previews.schemas import PREFIX, Preview, PreviewRequest, PreviewSummary
from app.lending.previews.tables import PreviewRecord
from app.pagination import Page
from app.tabular.writer import MEDIA_TYPES

router = guarded_router("", "Deployments")

_DOWNLOAD = operation(Scope.TRAIN, NotFound, Conflict)
_DOWNLOAD["responses"][200] = {"content": {MEDIA_TYPES["csv"]: {"schema": {"type": "string"}}}}


@router.post(
    "/v1/deployments/{name}/preview",
    summary="See what a new version would change",
    status_code=202,
    dependencies=[idempotent(PreviewRecord, service.get_preview, PREFIX)],
    **operation(Scope.TRAIN, NotFound, Conflict),
)
async def create_preview(
    name: NewName, body: PreviewRequest, request: Request, response: Response, resources: ResourcesDep
) -> Preview:
    """Starts a job, which switches and decides nothing. Wait for `job_id`, and then get the preview."""
    try:
        active = await get_services(request).versions.reload(name)
    except NotFound:
        if not body.dataset_id:
            raise
        active = None  # a first version can be tried on a dataset
    models = {each: await get_services(request).models.get(each) for each in body.model_ids}
    preview = await run_in_threadpool(service.create_preview, resources, name, body, models, active)
    response.headers["Location"] = f"{PREFIX}/{preview.id}"
    return preview


@router.get(PREFIX, summary="List previews", **operation(Scope.TRAIN))
def list_previews(page: Paging, resources: ResourcesDep) -> Page[PreviewSummary]:
    return service.list_previews(resources.db, page)


@router.get(PREFIX + "/{preview_id}", summary="Get a preview's report", **operation(Scope.TRAIN, NotFound))
def get_preview(preview_id: str, resources: ResourcesDep) -> Preview:
    return service.get_preview(resources, preview_id)


@router.get(
    PREFIX + "/{preview_id}/result",
    summary="Download every change that a preview found",
    response_class=StreamingResponse,
    **_DOWNLOAD,
)
def download_preview(preview_id: str, resources: ResourcesDep) -> StreamingResponse:
    content = service.open_result(resources, preview_id)
    headers = {"Content-Disposition": f'attachment; filename="{preview_id}.csv"'}
    return StreamingResponse(content, media_type=MEDIA_TYPES["csv"], headers=headers)


@router.delete(
    PREFIX + "/{preview_id}",
    summary="Delete a preview",
    status_code=204,
    **operation(Scope.TRAIN, NotFound, Conflict),
)
def delete_preview(preview_id: str, resources: ResourcesDep) -> None:
    service.delete_preview(resources, preview_id)
