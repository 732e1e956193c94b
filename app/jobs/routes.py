"""The routes under /v1/jobs."""

from typing import Annotated

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.http.routing import ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.jobs import service
from app.jobs.schemas import Job, JobQuery
from app.jobs.tables import UNFINISHED
from app.pagination import Page

router = guarded_router("/v1/jobs", "Jobs")

Wait = Annotated[float, Query(ge=0, le=3600, description="The most seconds to wait for the job to end.")]


@router.get("", summary="List jobs", **operation(Scope.TRAIN))
def list_jobs(page: Annotated[JobQuery, Query()], resources: ResourcesDep) -> Page[Job]:
    return service.list_jobs(resources, page)


@router.get(
    "/{job_id}", summary="Get a job, or wait for it to end", **operation(Scope.TRAIN, NotFound, heavy=False)
)
async def get_job(job_id: str, request: Request, resources: ResourcesDep, wait: Wait = 0) -> Job:
    job = await run_in_threadpool(service.get_job, resources, job_id)
    if not wait or job.status not in UNFINISHED:
        return job
    services = get_services(request)
    with services.waiting_requests.count("long polls"):
        await services.long_polls.wait(job_id, wait)
    return await run_in_threadpool(service.get_job, resources, job_id)


@router.post(
    "/{job_id}/cancel", summary="Cancel a job", **operation(Scope.TRAIN, NotFound, Conflict, heavy=False)
)
def cancel_job(job_id: str, resources: ResourcesDep) -> Job:
    """The job stops, and keeps nothing that it made. Cancelling twice is harmless."""
    return service.cancel_job(resources.db, job_id)


@router.delete(
    "/{job_id}",
    summary="Delete a failed or cancelled job",
    status_code=204,
    **operation(Scope.TRAIN, NotFound, Conflict),
)
def delete_job(job_id: str, resources: ResourcesDep) -> None:
    """The empty model or batch that it was to fill goes with it."""
    service.delete_job(resources.db, job_id)
