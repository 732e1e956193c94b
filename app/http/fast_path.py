"""Routes that bypass FastAPI's handling of parameters, which takes longer than scoring a row."""

import re
from collections.abc import Callable, Coroutine, Iterable
from functools import cached_property
from inspect import signature
from typing import Any, get_type_hints

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.routing import BaseRoute
from starlette.types import Receive, Scope, Send

from app.http.body_limits import check_json_limits
from app.http.chunked_json import JSON_CHUNK_BYTES
from app.http.routing import GuardedRoute, route_path
from app.http.services import get_services
from app.schemas import invalid_input
from app.settings import Settings

Loader = Callable[[bytes], Any]

_JSON_TYPE_MESSAGES = {
    "dict_type": "Input should be an object",
    "model_type": "Input should be an object",
    "list_type": "Input should be a valid array",
    "tuple_type": "Input should be a valid array",
}


def _parse(schema: type[BaseModel], body: bytes, settings: Settings, load: Loader) -> BaseModel:
    """Parse and validate a body. `model_validate_json` would take twice the time and memory."""
    check_json_limits(body, settings)
    try:
        return schema.model_validate(load(body))
    except ValidationError as error:
        faults = error.errors(include_input=False)
        reworded = [fault | {"msg": _JSON_TYPE_MESSAGES.get(fault["type"], fault["msg"])} for fault in faults]
        raise invalid_input(reworded) from None
    except ValueError as error:
        raise invalid_input([{"loc": (), "msg": f"Invalid JSON: {error}"}]) from None


class _UnguardedRoute(APIRoute):
    """The half of `DirectRoute` that runs inside the guard: it reads the body and calls the endpoint."""

    load_long: Loader = staticmethod(from_json)
    """The parser for a long body. It runs in a thread."""

    @cached_property
    def _body_schema(self) -> type[BaseModel]:
        schema: type[BaseModel] = get_type_hints(self.endpoint)["body"]
        return schema

    async def read_body(self, request: Request) -> BaseModel:
        """Return the parsed and validated body."""
        body, settings = await request.body(), get_services(request).resources.settings
        if len(body) < JSON_CHUNK_BYTES:
            return _parse(self._body_schema, body, settings, from_json)
        return await run_in_threadpool(_parse, self._body_schema, body, settings, self.load_long)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        supplied = {"body", "request", *re.findall(r"{(\w+)}", self.path)}
        if self.dependencies or set(signature(self.endpoint).parameters) != supplied:
            raise TypeError(f"{self.path} is called directly, so it can take only {sorted(supplied)}")

        async def handle(request: Request) -> Response:
            body = await self.read_body(request)
            response: Response = await self.endpoint(**request.path_params, body=body, request=request)
            return response

        return handle


class DirectRoute(GuardedRoute, _UnguardedRoute):
    """A route whose endpoint takes only `body`, `request`, and the path's parameters as unchecked text."""


class JsonBytes(Response):
    """A response whose JSON is already written. It skips Starlette's general handling of headers."""

    def __init__(self, body: bytes) -> None:
        self.status_code, self.body, self.background = 200, body, None
        self.raw_headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]


def optional_header(name: str, description: str) -> dict[str, Any]:
    """Return the OpenAPI parameter for a header that the endpoint of a direct route reads itself."""
    schema = {
        "anyOf": [{"type": "string"}, {"type": "null"}],
        "description": description,
        "title": name.title(),
    }
    return {"name": name, "in": "header", "required": False, "schema": schema, "description": description}


class FastPath:
    """Middleware that calls the handlers of direct routes itself, and passes all other requests to `app`.

    A direct route checks the key and answers its own errors, so it needs none of FastAPI's layers.
    """

    def __init__(self, app: FastAPI, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._routes = [
            (route.methods or (), route.path_regex, route, route.get_route_handler())
            for route in routes
            if isinstance(route, DirectRoute)
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = route_path(scope) if scope["type"] == "http" else ""
        for methods, pattern, route, handle in self._routes:
            if scope.get("method") in methods and (match := pattern.match(path)):
                scope["app"], scope["route"], scope["path_params"] = self._app, route, match.groupdict()
                response = await handle(Request(scope, receive))
                return await response(scope, receive, send)
        return await self._app(scope, receive, send)
