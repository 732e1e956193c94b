"""Give each request an id, count it, and log it if it went wrong."""

import logging
import re
from collections.abc import Awaitable
from http import HTTPMethod, HTTPStatus
from random import getrandbits
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.http.metrics import Answer, Metrics
from app.infra import logs

ID_HEADER = b"x-request-id"
_SANE_ID = re.compile(rb"[\w.:/+=-]{1,128}")
_METHODS = frozenset(method.value for method in HTTPMethod)
_FIRST_PROBLEM = HTTPStatus.BAD_REQUEST.value
_UNANSWERED = HTTPStatus.INTERNAL_SERVER_ERROR.value

log = logging.getLogger(__name__)


class RequestMiddleware:
    """Middleware that every request pays for, so it does little."""

    def __init__(self, app: ASGIApp, metrics: Metrics, *, log_all: bool) -> None:
        self._app, self._requests, self._log_all = app, metrics.requests, log_all

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, request_id = perf_counter(), _UNANSWERED, _choose_id(scope)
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
            answer, seconds = _classify(scope, status), perf_counter() - started
            self._requests[answer].add(seconds)
            if status >= _FIRST_PROBLEM or self._log_all:
                _log_answer(answer, seconds)


def _choose_id(scope: Scope) -> bytes:
    for name, value in scope["headers"]:
        if name == ID_HEADER and _SANE_ID.fullmatch(value):
            return bytes(value)
    return new_request_id()


def new_request_id() -> bytes:
    return getrandbits(128).to_bytes(16).hex().encode()


def _classify(scope: Scope, status: int) -> Answer:
    """Nothing in it is the caller's own text, so it is safe to log and has few values."""
    method, route = scope["method"], scope.get("route")
    return method if method in _METHODS else "other", route.path if route else "other", status


def _log_answer(answer: Answer, seconds: float) -> None:
    method, route, status = answer
    level = logging.ERROR if status >= HTTPStatus.INTERNAL_SERVER_ERROR else logging.INFO
    details = logs.fields(method=method, route=route, status=status, seconds=round(seconds, 6))
    log.log(level, "A request was answered", extra=details)
