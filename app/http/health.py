"""The health checks, which need no key."""

from typing import Literal

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from app.errors import Unavailable
from app.http.problems import problem_responses
from app.http.routing import ResourcesDep
from app.http.services import get_services
from app.infra.resources import Resources
from app.schemas import ResponseBody

router = APIRouter(tags=["Health"])


class Health(ResponseBody):
    status: Literal["ok"]


@router.get("/healthz", summary="Check that the process is alive")
async def check_alive() -> Health:
    return Health(status="ok")


@router.get(
    "/readyz", summary="Check that requests can be served", responses=problem_responses([Unavailable])
)
async def check_ready(request: Request, resources: ResourcesDep) -> Health:
    """This check fails while the database is unavailable, or while decisions can't be stored."""
    await run_in_threadpool(check_database, resources)
    await get_services(request).decisions.writer.check_writable()
    return Health(status="ok")


def check_database(resources: Resources) -> None:
    """Raise the database's error if it doesn't answer a query."""
    with resources.db.read() as session:
        session.execute(select(1))
