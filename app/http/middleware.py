"""The middleware that gives each request an id, counts it, and logs it if it failed."""

import logging
import re
from collections.abc import Awaitable
from http import HTTPMethod, HTTPStatus
from random import getrandbits
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.http.metrics import Metrics
from app.infra import logs

ID_HEADER = b"x-request-id"
_SAFE_ID = re.compile(rb"[\w.:/+=-]{1,128}")
_METHODS = frozenset(method.value for method in HTTPMethod)
_MIN_LOGGED_STATUS = HTTPStatus.BAD_REQUEST.value
_STATUS_WITHOUT_RESPONSE = HTTPStatus.INTERNAL_SERVER_ERROR.value

log = logging.getLogger(__name__)


class RequestMiddleware:
    """ASGI middleware that runs for every request, so it must stay cheap."""

    def __init__(self, app: ASGIApp, metrics: Metrics, *, log_all: bool) -> None:
        self._app, self._metrics, self._log_all = app, metrics, log_all

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, request_id = perf_counter(), _STATUS_WITHOUT_RESPONSE, _choose_id(scope)
        logs.request_id.set(request_id)  # each request runs in a task of its own, so it needs no reset

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (ID_HEADER, request_id)]
            return send(message)

        try:
            return await self._app(scope, receive, send_with_id)
        finally:
            seconds = perf_counter() - started
            method, route = _find_labels(scope)
            self._metrics.observe_request(method, route, status, seconds)
            if status >= _MIN_LOGGED_STATUS or self._log_all:
                _log_request(method, route, status, seconds)


def find_header(scope: Scope, lowercase_name: bytes) -> bytes:
    """Return a header's first value, or b"". It is several times as quick as `request.headers.get`."""
    headers: list[tuple[bytes, bytes]] = scope["headers"]
    for name, value in headers:
        if name == lowercase_name:
            return value
    return b""


def _choose_id(scope: Scope) -> bytes:
    """Return the request's own id if it is safe to log, or else a new one."""
    given = find_header(scope, ID_HEADER)
    return given if given and _SAFE_ID.fullmatch(given) else new_request_id()


def new_request_id() -> bytes:
    return getrandbits(128).to_bytes(16).hex().encode()


def _find_labels(scope: Scope) -> tuple[str, str]:
    """Return the method and the route's template. Neither is the caller's own text, so both may be logged."""
    method, route = scope["method"], scope.get("route")
    return method if method in _METHODS else "other", route.path if route else "other"


def _log_request(method: str, route: str, status: int, seconds: float) -> None:
    level = logging.ERROR if status >= HTTPStatus.INTERNAL_SERVER_ERROR else logging.INFO
    details = logs.fields(method=method, route=route, status=status, seconds=round(seconds, 6))
    log.log(level, "A request was answered", extra=details)
