"""Routes that check the key first, and then read no more of the body than its limit."""

import math
from collections.abc import AsyncGenerator, Callable, Coroutine
from io import BytesIO
from typing import Annotated, Any, TypedDict

import orjson
from fastapi import APIRouter, Depends, Query, Request, Response, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from app.auth.scopes import Scope
from app.errors import Forbidden, InvalidInput, Problem, TooBusy, TooLarge, Unauthorized, Unavailable, suggest
from app.http.heavy_requests import end_turn, take_turn
from app.http.json_limits import check_shape
from app.http.problems import as_problem, documented, problem_response
from app.infra.resources import Resources
from app.pagination import PageQuery
from app.settings import PREFIX

SECURITY_SCHEME = "key"
# Each piece of an upload is handed to a thread to be written, which costs more than writing a small one.
_STREAMED_BYTES = 1 << 20


async def _resources(request: Request) -> Resources:
    resources: Resources = request.app.state.resources
    return resources


Shared = Annotated[Resources, Depends(_resources)]
Paging = Annotated[PageQuery, Query()]


class Operation(TypedDict):
    responses: dict[int | str, dict[str, Any]]
    openapi_extra: dict[str, Any]


def operation(
    scope: Scope, *problems: type[Problem], limit: str = "max_json_size", heavy: bool = True
) -> Operation:
    """Arguments for a route's decorator: the scope that it needs, and the problems particular to it.

    `limit` names the setting that limits the size of its body. A `heavy` route waits for its turn. Any other
    must be quick and urgent, or mostly wait, or call `take_turn` itself once it knows that it has much to do.
    """
    usual = (Unauthorized, Forbidden, TooLarge, InvalidInput, TooBusy, Unavailable)
    extra: dict[str, Any] = {"security": [{SECURITY_SCHEME: []}], "x-scope": scope.value, "x-limit": limit}
    return Operation(responses=documented([*usual, *problems]), openapi_extra=extra | {"x-heavy": heavy})


class LimitedRequest(Request):
    """A request whose body may be as large as the setting named `limit_setting`."""

    def __init__(self, request: Request, limit_setting: str) -> None:
        super().__init__(request.scope, request.receive)
        self._limit_setting = limit_setting
        self._limit: int = getattr(request.app.state.resources.settings, limit_setting)
        self._headers, self._received = request.headers, 0

    async def stream(self) -> AsyncGenerator[bytes, None]:
        if hasattr(self, "_body"):
            yield self._body
        while not self._stream_consumed:
            if piece := await self._read(_STREAMED_BYTES):
                if self._limit_setting == "max_upload_size":  # it goes to a temporary file
                    self.app.state.resources.require_room()
                yield piece
        yield b""

    async def body(self) -> bytes:
        """Not through `stream`: the event loop's care of a generator costs more than reading a small body."""
        if not hasattr(self, "_body"):
            self._body = await self._read(math.inf)
        return self._body

    async def _read(self, enough: float) -> bytes:
        received = BytesIO()  # joining the chunks would take twice the memory
        while not self._stream_consumed and received.tell() < enough:
            received.write(await self._read_chunk())
        return received.getvalue()

    async def _read_chunk(self) -> bytes:
        if not self._received and int(self._headers.get("content-length", 0)) > self._limit:
            raise body_too_large(self._limit_setting, self._limit)
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk: bytes = message.get("body", b"")
        self._received += len(chunk)
        if self._received > self._limit:
            raise body_too_large(self._limit_setting, self._limit)
        self._stream_consumed = not message.get("more_body")
        return chunk

    async def json(self) -> Any:
        body = await self.body()
        # FastAPI validates every value, and spends a kilobyte on each that is wrong.
        check_shape(body, self.app.state.resources.settings, "max_option_values")
        return orjson.loads(body)


def body_too_large(limit_setting: str, limit: int) -> TooLarge:
    setting = PREFIX + limit_setting.upper()
    return TooLarge(f"The body is larger than {limit:,} bytes. Send less at once, or raise {setting}.")


class GuardedRoute(APIRoute):
    """The check is here because FastAPI runs dependencies only after it has read the body."""

    refuse: Callable[[Problem], Response] = staticmethod(problem_response)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        if not self.openapi_extra:
            raise TypeError(f"{self.path} names no scope: pass **operation(...) to its decorator")
        scope = Scope(self.openapi_extra["x-scope"])
        limit_setting, heavy = self.openapi_extra["x-limit"], self.openapi_extra["x-heavy"]
        fields = get_flat_params(self.dependant)
        known = [
            field.alias for field in fields if not isinstance(field.field_info, params.Path | params.Header)
        ]
        frees_space = "DELETE" in (self.methods or ()) or self.path.endswith(("/cancel", "/erase"))
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                header = request.headers.get("authorization", "")
                request.scope["auth"] = await request.app.state.keyring.authorize(header, scope)
                if request.scope["query_string"]:
                    _refuse_unknown_parameters(request, known)
                limited = LimitedRequest(request, limit_setting)
                if heavy:
                    await take_turn(limited, is_upload=limit_setting == "max_upload_size")
                if frees_space:
                    request.app.state.resources.db.release_reserve()
                return await handle(limited)
            except Exception as error:
                return self.refuse(as_problem(error))
            finally:
                end_turn(request)

        return guarded


def _refuse_unknown_parameters(request: Request, known: list[str]) -> None:
    for name in request.query_params:
        if name not in known:
            hint = suggest(name, known) if known else "This operation takes none."
            raise InvalidInput.at(name[:200], f"Unknown query parameter {name[:200]!r}. {hint}")


def guarded_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=GuardedRoute)
