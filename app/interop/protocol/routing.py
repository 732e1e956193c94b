"""Route classes that read the protocol's bodies and use its error format."""

from collections.abc import Callable, Coroutine, Iterable
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute

from app.auth.scopes import Scope
from app.errors import Conflict, InvalidInput, NotFound, Problem, TooBusy, TooLarge, Unauthorized, Unavailable
from app.http.fast_path import DirectRoute
from app.http.heavy_requests import take_turn
from app.http.problems import as_problem, problem_headers
from app.http.routing import GuardedRoute, Operation, operation
from app.http.services import get_services
from app.interop.protocol.inputs import parse_inference
from app.interop.protocol.schemas import InferenceRequest, ProtocolError

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

# A body up to this size is parsed in less time than handing it to a thread would take.
_QUICK_BYTES = 16_384


def error_response(problem: Problem) -> Response:
    body = ProtocolError(error=problem.detail).model_dump_json()
    return Response(body, _status(type(problem)), problem_headers(problem), "application/json")


def documented_errors(problems: Iterable[type[Problem]]) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI responses that document `problems` in the protocol's format."""
    titles: dict[int | str, str] = {_status(problem): problem.title for problem in problems}
    titles["default"] = "Any other error"
    return {status: {"description": title, "model": ProtocolError} for status, title in titles.items()}


def protocol_operation() -> Operation:
    """Return the decorator arguments for a route that needs a key of any scope."""
    responses = documented_errors(
        [InvalidInput, Unauthorized, NotFound, Conflict, TooLarge, TooBusy, Unavailable]
    )
    return Operation(responses=responses, openapi_extra=operation(Scope.SCORE, heavy=False)["openapi_extra"])


def _status(problem: type[Problem]) -> int:
    return HTTPStatus.BAD_REQUEST.value if issubclass(problem, InvalidInput) else problem.status


class OpenRoute(APIRoute):
    """A route that needs no key."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await handle(request)
            except Exception as error:
                return error_response(as_problem(error))

        return answer


class KeyedRoute(GuardedRoute):
    """A route that needs a key."""

    refuse = staticmethod(error_response)


class InferenceRoute(KeyedRoute, DirectRoute):
    """A route on the fast path that takes an inference request."""

    async def read_body(self, request: Request) -> InferenceRequest:
        """Return the parsed request. Binary tensors may follow the JSON, and it may be compressed."""
        body, headers, settings = (
            await request.body(),
            request.headers,
            get_services(request).resources.settings,
        )
        if len(body) <= _QUICK_BYTES and "content-encoding" not in headers:
            return parse_inference(body, headers, settings)
        await take_turn(request)
        return await run_in_threadpool(parse_inference, body, headers, settings)
