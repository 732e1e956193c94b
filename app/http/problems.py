"""The conversion of every error into an RFC 9457 problem response."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import DataError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import Fault, InvalidInput, NotFound, OutOfSpace, Problem, TooBusy, Unauthorized, Unavailable
from app.infra.db.errors import DATABASE_UNAVAILABLE, is_database_full
from app.infra.storage import DISK_FULL, is_disk_full
from app.schemas import ResponseBody, invalid_input

MEDIA_TYPE = "application/problem+json"

log = logging.getLogger(__name__)


class ProblemDetails(ResponseBody):
    type: str
    """A stable identifier of the kind of problem, for programs to match on."""
    title: str
    status: int
    detail: str
    """What went wrong, and how to fix it."""
    errors: list[Fault]
    """The places in the input that are wrong."""


class WrongMethod(Problem):
    status, slug, title = 405, "wrong-method", "Method not allowed"


def problem_response(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    body = ProblemDetails(
        type=f"urn:leafpath:{problem.slug}",
        title=problem.title,
        status=problem.status,
        detail=problem.detail,
        errors=problem.errors,
    )
    return Response(body.model_dump_json(), problem.status, problem_headers(problem) or headers, MEDIA_TYPE)


def problem_headers(problem: Problem) -> Mapping[str, str]:
    """Return the headers that the problem's status calls for."""
    if isinstance(problem, TooBusy):
        return {"Retry-After": str(problem.retry_after)}
    return {"WWW-Authenticate": "Bearer"} if isinstance(problem, Unauthorized) else {}


def as_problem(error: BaseException) -> Problem:
    """Return the problem to report for `error`, and log the error if the caller didn't cause it."""
    match error:
        case Problem():
            return error
        case RequestValidationError():
            return _from_validation(error)
        case HTTPException():
            return _from_framework(error)
        case ClientDisconnect():
            return InvalidInput("The connection closed before the whole body came. Send it again.")
        case DataError():
            return InvalidInput(
                "The request holds a NUL character or a number too large to store. Remove it."
            )
    log.error("A request failed", exc_info=error)
    if is_disk_full(error) or is_database_full(error):
        return OutOfSpace(DISK_FULL)
    if isinstance(error, DATABASE_UNAVAILABLE):
        return Unavailable("The database can't be used just now. Try again shortly.")
    return Problem("The service failed, through no fault of the request. The server's log says where.")


def _from_validation(error: RequestValidationError) -> Problem:
    first = error.errors()[0]
    if first["type"] == "json_invalid" and isinstance(first["loc"][-1], int):
        return InvalidInput(
            f"The body is not valid JSON at character {first['loc'][-1]}: {first['ctx']['error']}."
        )
    if isinstance(error.body, bytes):
        return InvalidInput("Send the body as JSON, with the header `Content-Type: application/json`.")
    # Each location starts with where the field came from: body, query or path.
    return invalid_input([{**fault, "loc": fault["loc"][1:] or fault["loc"]} for fault in error.errors()])


def _from_framework(error: HTTPException) -> Problem:
    if isinstance(error.__cause__, Problem | OSError):  # FastAPI wraps what is raised while it reads a body
        return as_problem(error.__cause__)
    if error.status_code == HTTPStatus.NOT_FOUND:
        return NotFound("There is nothing at this address. /docs lists the operations.")
    if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        return WrongMethod("This address doesn't take that method. /docs lists the operations.")
    return InvalidInput(f"The body can't be read: {error.detail.rstrip('.')}.")


def problem_responses(problems: Sequence[type[Problem]]) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI responses that document `problems`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": f"#/components/schemas/{ProblemDetails.__name__}"}}}
    ordered = sorted(problems, key=lambda problem: problem.status)
    return {problem.status: {"description": problem.title, "content": content} for problem in ordered}


def add_error_handlers(app: FastAPI) -> None:
    """Make the application answer every unhandled error with a problem response."""

    async def handle(request: Request, error: Exception) -> Response:
        return problem_response(as_problem(error))

    # Starlette re-raises an error that only the `Exception` handler catches, which closes the connection.
    for kind in (HTTPException, Problem, *DATABASE_UNAVAILABLE, Exception):
        app.add_exception_handler(kind, handle)
