"""Guarded routes, which check the key before they read the body, and then enforce the limits."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.routing import APIRoute
from starlette.types import Scope as ASGIScope

from app.auth.scopes import Scope
from app.errors import Forbidden, InvalidInput, Problem, TooBusy, TooLarge, Unauthorized, Unavailable, suggest
from app.http.body_limits import UPLOAD_LIMIT, LimitedRequest
from app.http.heavy_requests import end_turn, take_turn
from app.http.idempotency import answer_failure
from app.http.middleware import find_header
from app.http.problems import problem_response, problem_responses
from app.http.services import get_services
from app.infra.resources import Resources
from app.pagination import PageQuery

SECURITY_SCHEME = "key"


async def _resources(request: Request) -> Resources:
    return get_services(request).resources


ResourcesDep = Annotated[Resources, Depends(_resources)]
Paging = Annotated[PageQuery, Query()]


class Operation(TypedDict):
    """The keyword arguments that `operation` passes to a route's decorator."""

    responses: dict[int | str, dict[str, Any]]
    openapi_extra: dict[str, Any]


def operation(
    scope: Scope,
    *problems: type[Problem],
    or_scope: Scope | None = None,
    limit: str = "max_json_size",
    heavy: bool = True,
) -> Operation:
    """Return the arguments for a route's decorator, given its scope and the problems specific to it.

    `or_scope` is a second scope that may call the route. `limit` names the setting that limits the size of
    the body. A `heavy` route waits in the queue of heavy requests. Any other route must be quick and urgent,
    or mostly wait, or call `take_turn` itself once it knows that it has much to do.
    """
    usual = (Unauthorized, Forbidden, TooLarge, InvalidInput, TooBusy, Unavailable)
    extra: dict[str, Any] = {"security": [{SECURITY_SCHEME: []}], "x-scope": scope.value, "x-limit": limit}
    if or_scope:
        extra["x-or-scope"] = or_scope.value
    return Operation(
        responses=problem_responses([*usual, *problems]), openapi_extra=extra | {"x-heavy": heavy}
    )


class GuardedRoute(APIRoute):
    """A route that checks the key, applies the limits, and turns its own errors into responses.

    This can't be a dependency, because FastAPI runs dependencies only after it has read the body.
    """

    refuse: Callable[[Problem], Response] = staticmethod(problem_response)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        if not self.openapi_extra:
            raise TypeError(f"{self.path} names no scope: pass **operation(...) to its decorator")
        scope = Scope(self.openapi_extra["x-scope"])
        or_scope = self.openapi_extra.get("x-or-scope")
        limit_setting, heavy = self.openapi_extra["x-limit"], self.openapi_extra["x-heavy"]
        frees_space = "DELETE" in (self.methods or ()) or self.path.endswith(("/cancel", "/erase"))
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                header = find_header(request.scope, b"authorization").decode("latin-1")
                request.scope["auth"] = await get_services(request).keyring.authorize(header, scope, or_scope)
                if request.scope["query_string"]:
                    self._refuse_unknown_parameters(request)
                limited = LimitedRequest(request, limit_setting)
                if heavy:
                    await take_turn(limited, is_upload=limit_setting == UPLOAD_LIMIT)
                if frees_space:
                    get_services(request).resources.db.release_reserve()
                return await handle(limited)
            except Exception as error:
                answer = await answer_failure(request, error)
                return self.refuse(answer) if isinstance(answer, Problem) else answer
            finally:
                end_turn(request)

        return guarded

    def _refuse_unknown_parameters(self, request: Request) -> None:
        """Raise a 422 for a query parameter that the OpenAPI document doesn't list for this route."""
        operations = request.app.openapi()["paths"].get(self.path_format, {})
        declared = operations.get(request.method.lower(), operations.get("get", {})).get("parameters", ())
        known = [parameter["name"] for parameter in declared if parameter["in"] == "query"]
        for name in request.query_params:
            if name not in known:
                hint = suggest(name, known) if known else "This operation takes none."
                raise InvalidInput.at(name[:200], f"Unknown query parameter {name[:200]!r}. {hint}")


def route_path(scope: ASGIScope) -> str:
    """Return the request's path without the prefix, as the routes declare it."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("app_root_path", scope["root_path"]))


def guarded_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=GuardedRoute)
