"""Health checks. They need no key."""

from typing import Literal

from fastapi import APIRouter
from sqlalchemy import select

from app.errors import Unavailable
from app.http.problems import documented
from app.http.routing import Shared
from app.schemas import ResponseBody

router = APIRouter(tags=["Health"])


class Health(ResponseBody):
    status: Literal["ok"]


@router.get("/healthz", summary="Check that the process is alive")
async def check_alive() -> Health:
    return Health(status="ok")


@router.get("/readyz", summary="Check that requests can be served", responses=documented([Unavailable]))
def check_ready(resources: Shared) -> Health:
    with resources.db.read() as session:
        session.execute(select(1))
    return Health(status="ok")
