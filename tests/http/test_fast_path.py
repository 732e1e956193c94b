"""Routes on the fast path, which FastAPI's handling of parameters never sees."""

import pytest
from fastapi import APIRouter, Depends, Request

from app.auth.scopes import Scope
from app.http.fast_path import DirectRoute, FastPath
from app.http.routing import ResourcesDep, operation
from app.schemas import RequestBody


async def plain(name: str, body: RequestBody, request: Request): ...


async def with_query(name: str, body: RequestBody, request: Request, limit: int = 1): ...


async def with_dependency(name: str, body: RequestBody, request: Request, resources: ResourcesDep): ...


def build_fast_path(endpoint, **options):
    router = APIRouter(route_class=DirectRoute)
    router.post("/things/{name}", **operation(Scope.SCORE), **options)(endpoint)
    return FastPath(None, router.routes)


@pytest.mark.parametrize(
    ("endpoint", "options"),
    [(with_query, {}), (with_dependency, {}), (plain, {"dependencies": [Depends(lambda: None)]})],
)
def test_a_parameter_that_would_be_skipped_stops_the_start(endpoint, options):
    build_fast_path(plain)
    with pytest.raises(TypeError, match="called directly"):
        build_fast_path(endpoint, **options)
