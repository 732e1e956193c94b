"""Routes that call their endpoint at once: FastAPI's handling of parameters is slower than scoring a row."""

from collections.abc import Callable, Coroutine, Iterable
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from app.http.chunked_json import PIECE_BYTES
from app.http.json_limits import check_shape
from app.http.proxy import route_path
from app.http.routing import GuardedRoute
from app.schemas import invalid_input
from app.settings import Settings

Loader = Callable[[bytes], Any]

_IN_TERMS_OF_JSON = {
    "dict_type": "Input should be an object",
    "model_type": "Input should be an object",
    "list_type": "Input should be a valid array",
    "tuple_type": "Input should be a valid array",
}


def _parse(schema: type[BaseModel], body: bytes, settings: Settings, load: Loader) -> BaseModel:
    """`model_validate_json` would build all the values twice, which takes double the time and memory."""
    check_shape(body, settings)
    try:
        return schema.model_validate(load(body))
    except ValidationError as error:
        faults = error.errors(include_input=False)
        reworded = [fault | {"msg": _IN_TERMS_OF_JSON.get(fault["type"], fault["msg"])} for fault in faults]
        raise invalid_input(reworded) from None
    except ValueError as error:
        raise invalid_input([{"loc": (), "msg": f"Invalid JSON: {error}"}]) from None


class _UnguardedRoute(APIRoute):
    load_long: Loader = staticmethod(from_json)
    """Parses a long body, in a thread."""

    async def read_body(self, request: Request) -> BaseModel:
        schema: type[BaseModel] = self.endpoint.__annotations__["body"]
        body, settings = await request.body(), request.app.state.resources.settings
        if len(body) < PIECE_BYTES:
            return _parse(schema, body, settings, from_json)
        return await run_in_threadpool(_parse, schema, body, settings, self.load_long)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        aliases = {field.name: field.alias for field in self.dependant.header_params}

        async def handle(request: Request) -> Response:
            body = await self.read_body(request)
            headers = {name: request.headers.get(alias) for name, alias in aliases.items()}
            response: Response = await self.endpoint(
                **request.path_params, **headers, body=body, request=request
            )
            return response

        return handle


class DirectRoute(GuardedRoute, _UnguardedRoute):
    """Its endpoint takes `body`, `request`, and the path's parameters and any headers as unchecked text."""


class FastPath:
    """Middleware that calls the handlers of `routes` itself.

    A guarded route checks the key and answers its own errors, so it needs none of those layers. FastAPI's
    dependencies do, so each route here must have a handler that uses none.
    """

    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._routes = [
            (route.methods or (), route.path_regex, route, route.get_route_handler())
            for route in routes
            if isinstance(route, GuardedRoute)
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = route_path(scope) if scope["type"] == "http" else ""
        for methods, pattern, route, handle in self._routes:
            if scope.get("method") in methods and (match := pattern.match(path)):
                scope["route"], scope["path_params"] = route, match.groupdict()
                response = await handle(Request(scope, receive))
                return await response(scope, receive, send)
        return await self._app(scope, receive, send)
