"""The API that makes datasets of the decision log."""

from fastapi import Response

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.http.idempotency import idempotent
from app.http.routing import Paging, ResourcesDep, guarded_router, operation
from app.lending.retraining import service
from app.lending.retraining.schemas import PREFIX, Extract, ExtractRequest
from app.lending.retraining.tables import ExtractRecord
from app.pagination import Page

router = guarded_router("", "Monitoring")

_WHOLE_LOG = ExtractRequest()


@router.post(
    "/v1/deployments/{name}/datasets",
    summary="Make a dataset of the loans whose repayment is known",
    status_code=202,
    dependencies=[idempotent(ExtractRecord, service.get_extract, PREFIX)],
    **operation(Scope.TRAIN, NotFound, Conflict),
)
def create_extract(
    name: str, response: Response, resources: ResourcesDep, body: ExtractRequest = _WHOLE_LOG
) -> Extract:
    """Starts a job. Wait for `job_id`, and then get the extract for its `dataset_id`.

    The dataset has the applicants' fields and `went_bad`, and nothing of the decisions or their reviews.
    """
    extract = service.create_extract(resources, name, body)
    response.headers["Location"] = f"{PREFIX}/{extract.id}"
    return extract


@router.get(PREFIX, summary="List extracts of the decision log", **operation(Scope.TRAIN))
def list_extracts(page: Paging, resources: ResourcesDep) -> Page[Extract]:
    return service.list_extracts(resources.db, page)


@router.get(f"{PREFIX}/{{extract_id}}", summary="Get an extract", **operation(Scope.TRAIN, NotFound))
def get_extract(extract_id: str, resources: ResourcesDep) -> Extract:
    return service.get_extract(resources, extract_id)
