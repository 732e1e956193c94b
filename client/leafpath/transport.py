"""The sending of one request, with retries that can never make anything twice."""

import asyncio
import logging
import random
import time
from abc import ABC, abstractmethod
from contextlib import aclosing, closing, suppress
from email.utils import parsedate_to_datetime
from typing import IO, Any

import httpx

from leafpath.errors import ApiError, NoAnswer, read_error

_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.25, 8.0
_MAX_RETRY_AFTER_SECONDS = 300
_PASSING_STATUSES = (429, 502, 503, 504)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)

log = logging.getLogger("leafpath")


class Transport(ABC):
    """A connection to one server. The two subclasses differ only in how they wait."""

    def __init__(self, http: Any, url: str, headers: dict[str, str], retries: int) -> None:
        self._http, self._url, self._headers, self._retries = http, url, headers, retries

    async def send(
        self,
        method: str,
        path: str,
        *,
        repeatable: bool,
        headers: dict[str, str] | None = None,
        sink: IO[bytes] | None = None,
        retries: int | None = None,
        **content: Any,
    ) -> httpx.Response:
        """Return the successful response, or raise an `ApiError`. Its body goes into `sink`, if given.

        A request that isn't `repeatable` is sent again only if it surely had no effect.
        """
        headers, may_have_run, attempt = self._headers | (headers or {}), False, 0
        while True:
            request = self._http.build_request(method, self._url + path, headers=headers, **content)
            if sink:
                sink.seek(0)
                sink.truncate()
            error: ApiError
            pause = min(_FIRST_PAUSE_SECONDS * 2**attempt, _MAX_PAUSE_SECONDS) * random.uniform(0.5, 1)
            try:
                response = await self._exchange(request, sink)
            except httpx.TransportError as cause:
                may_have_run |= not isinstance(cause, _NEVER_SENT)
                error, failure = _no_answer(request, cause, may_have_run), type(cause).__name__
            else:
                if response.is_success or (
                    method == "DELETE" and may_have_run and response.status_code == 404
                ):
                    return response
                error, failure = read_error(response), str(response.status_code)
                if response.status_code not in _PASSING_STATUSES:
                    raise error
                may_have_run |= response.status_code != 429
                pause += _retry_after(response)
            attempt += 1
            is_last = attempt > (self._retries if retries is None else retries)
            if is_last or (may_have_run and not repeatable) or pause > _MAX_RETRY_AFTER_SECONDS:
                raise error
            log.warning("Try %d failed (%s). The next is in %.1f s.", attempt, failure, pause)
            await self._sleep(pause)

    @abstractmethod
    async def _exchange(self, request: httpx.Request, sink: IO[bytes] | None) -> httpx.Response: ...

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...


class BlockingTransport(Transport):
    async def _exchange(self, request: httpx.Request, sink: IO[bytes] | None) -> httpx.Response:
        response: httpx.Response = self._http.send(request, stream=True)
        with closing(response):
            if sink and response.is_success:
                for chunk in response.iter_bytes():
                    sink.write(chunk)
            else:
                response.read()
        return response

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class AsyncTransport(Transport):
    async def _exchange(self, request: httpx.Request, sink: IO[bytes] | None) -> httpx.Response:
        response: httpx.Response = await self._http.send(request, stream=True)
        async with aclosing(response):
            if sink and response.is_success:
                async for chunk in response.aiter_bytes():
                    sink.write(chunk)
            else:
                await response.aread()
        return response

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


def _retry_after(response: httpx.Response) -> float:
    """Return the seconds that the header `Retry-After` asks for, as a number or as a date."""
    header = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return (
            int(header)
            if header.isdecimal()
            else max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
        )
    return 0


def _no_answer(request: httpx.Request, cause: httpx.TransportError, may_have_run: bool) -> NoAnswer:
    reason = str(cause).rstrip(".") or type(cause).__name__
    advice = "Start `leafpath serve`, or check the URL."
    if may_have_run and request.method != "GET":
        advice = "The request may have taken effect."
        if key := request.headers.get("idempotency-key"):
            advice += f" It is safe to repeat with idempotency_key={key!r}."
    return NoAnswer(f"No answer from {request.url.netloc.decode()}: {reason}. {advice}")
