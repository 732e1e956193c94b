"""The header `Idempotency-Key`, with which a request that creates something is safe to send again.

Decisions have a mechanism of their own, since they are stored in groups and their keys never expire.
"""

import hashlib
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Annotated, Any, BinaryIO, cast

import orjson
from fastapi import Depends, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from app.errors import Conflict, InvalidInput, Problem
from app.http.problems import as_problem
from app.http.services import get_services
from app.infra.db.idempotency import IdempotencyRecord, KeyedRequest, current_request
from app.infra.db.records import Record
from app.infra.resources import Resources
from app.schemas import Json

MAX_KEY_LENGTH = 255
_HELP = "Any unique text, such as a UUID. For 24 hours, a repeat of the request creates nothing more."
_EARLIER = "leafpath.earlier"
_FILE_DIGESTS = "leafpath.file_digests"


def check_key(key: str) -> None:
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        message = (
            f"An Idempotency-Key needs 1 to {MAX_KEY_LENGTH} characters. Send a UUID, or no such header."
        )
        raise InvalidInput.at("Idempotency-Key", message)


def idempotent(
    table: type[Record], fetch: Callable[[Resources, str], BaseModel | Json], prefix: str | None = None
) -> Any:
    """Return the dependency for a route that adds one record to `table`.

    A repeated request is answered with what `fetch` returns for the id of that record. Its `Location` is
    `prefix` and that id.
    """

    def find_earlier(request: Request, keyed: KeyedRequest) -> Response | None:
        resources = get_services(request).resources
        with resources.db.read() as session:
            earlier = session.get(IdempotencyRecord, keyed.key_digest)
        if earlier is None:
            return None
        if earlier.request_digest != keyed.request_digest:
            raise Conflict(
                "This Idempotency-Key was used with another request. "
                "To retry, send the same request; for a new one, use a new key."
            )
        made = fetch(resources, earlier.record_id)
        body = made.model_dump_json(by_alias=True) if isinstance(made, BaseModel) else orjson.dumps(made)
        headers = {"Idempotent-Replayed": "true"}
        if prefix:
            headers["Location"] = f"{prefix}/{earlier.record_id}"
        status = request.scope["route"].status_code or 200
        return Response(body, status, headers, "application/json")

    async def create_once(
        request: Request, idempotency_key: Annotated[str | None, Header(description=_HELP)] = None
    ) -> AsyncIterator[None]:
        if idempotency_key is None:
            yield
            return
        check_key(idempotency_key)
        key_digest = _digest([request.auth.digest, idempotency_key])
        keyed = KeyedRequest(key_digest, await _digest_request(request), table)
        request.scope[_EARLIER] = partial(find_earlier, request, keyed)
        if await run_in_threadpool(find_earlier, request, keyed):
            raise Conflict("This Idempotency-Key was used before.")  # `answer_failure` takes it from here
        token = current_request.set(keyed)
        try:
            yield
        finally:
            current_request.reset(token)

    return Depends(create_once, scope="function")


async def answer_failure(request: Request, error: Exception) -> Response | Problem:
    """Return the response of an earlier request with this one's key, or else the problem to report.

    A repeat always fails: before it starts, or on storing the key if the first was still under way.
    """
    try:
        if _EARLIER in request.scope and (earlier := await run_in_threadpool(request.scope[_EARLIER])):
            return cast(Response, earlier)
    except Exception as lookup_error:
        error = lookup_error
    return as_problem(error)


def known_sha256(request: Request, field: str) -> str | None:
    """Return the checksum of a form's file, if the request's key has made it necessary to compute it."""
    digests: dict[str, str] = request.scope.get(_FILE_DIGESTS, {})
    return digests.get(field)


async def _digest_request(request: Request) -> str:
    """Return a digest of the request, which ignores a form's boundary and the layout of JSON."""
    body: object
    if form := await request.form():
        request.scope[_FILE_DIGESTS] = digests = {
            name: await run_in_threadpool(_digest_file, value.file)
            for name, value in form.items()
            if not isinstance(value, str)
        }
        body = {**form, **digests}
    else:
        body = await _json_or_none(request)
    return _digest([request.method, request.url.path, request.url.query, body])


async def _json_or_none(request: Request) -> object:
    """Return the JSON of the body. A route refuses any other body, so its digest is never stored."""
    try:
        return await request.json()
    except (ValueError, RuntimeError):  # the second is for an empty form, which was read as a stream
        return None


def _digest_file(file: BinaryIO) -> str:
    digest = hashlib.file_digest(cast(Any, file), "sha256").hexdigest()
    file.seek(0)
    return digest


def _digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()
