"""One HTTP connection: uvicorn's protocol, with limits, and with offers to upgrade ignored."""

import asyncio
import logging
from http import HTTPStatus
from itertools import chain
from time import monotonic
from typing import Any, Literal

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.errors import Problem, Unavailable
from app.http.middleware import ID_HEADER, new_request_id
from app.http.problems import problem_response
from app.http.server.open_connections import OpenConnections
from app.http.server.transport import BufferedTransport
from app.infra import logs
from app.settings import Settings

# Longer than load balancers keep an idle connection, so that they never reuse one as it closes.
KEEP_ALIVE_SECONDS = 75
_MAX_PIPELINED = 32
_HEADER_PUNCTUATION = len(": \r\n")

Phase = Literal["head", "body", "between_requests", "refused"]

log = logging.getLogger(__name__)


class MalformedRequest(Problem):
    status, slug, title = 400, "malformed-request", "Not an HTTP/1.1 request"


class RequestTimeout(Problem):
    status, slug, title = 408, "request-timeout", "The request stalled"


class AddressTooLong(Problem):
    status, slug, title = 414, "address-too-long", "The address is too long"


class HeadersTooLarge(Problem):
    status, slug, title = 431, "headers-too-large", "The headers are too large"


class Connection(HttpToolsProtocol):
    """A connection that records when its client last made progress, for `OpenConnections` to check."""

    def __init__(self, settings: Settings, open_connections: OpenConnections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._settings, self._open = settings, open_connections
        self._phase: Phase = "head"
        self._progressed_at = monotonic()
        self._n_delivered = 0
        self._n_header_bytes = 0  # read since the last end of a head or piece of a body
        self._max_head_bytes = 0  # the size of the reads that hold the current head, which bounds its own
        self._max_header_size = settings.max_header_size
        self.url = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._writer = BufferedTransport(transport, self.loop)
        self.transport = self._writer  # type: ignore[assignment]
        if not self._open.admit(self):
            self._refuse(Unavailable("Every connection has a request in progress. Try again shortly."))

    def connection_lost(self, exc: Exception | None) -> None:
        self._open.discard(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._phase == "refused":
            return
        self._n_header_bytes += len(data)
        self._max_head_bytes = len(data) + (self._max_head_bytes if self._phase == "head" else 0)
        try:
            self._parse(data)
        except httptools.HttpParserError as error:
            cause = error.__context__  # what one of the callbacks below raised
            malformed = MalformedRequest("The request can't be parsed. Send HTTP/1.1, without TLS.")
            self._refuse(cause if isinstance(cause, Problem) else malformed)
        else:
            # The parser keeps an unfinished header or trailer to itself, however long it grows.
            if self._n_header_bytes > self._max_header_size:
                self._refuse(self._head_too_large())

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if self._phase != "head":
            self._phase, self._progressed_at = "head", monotonic()

    def on_headers_complete(self) -> None:
        if self._max_head_bytes > self._max_header_size:
            size = sum(map(len, chain.from_iterable(self.headers))) + _HEADER_PUNCTUATION * len(self.headers)
            if len(self.url) + size > self._max_header_size:
                raise self._head_too_large()
        if len(self.pipeline) >= _MAX_PIPELINED:
            raise Unavailable("Too many requests were sent ahead of their answers.")
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            self._phase, self._progressed_at, self._n_header_bytes = "body", monotonic(), 0
        elif self.parser.get_method() == b"CONNECT":
            raise MalformedRequest("This server is not a proxy, so it takes no CONNECT.")

    def on_body(self, body: bytes) -> None:
        self._progressed_at, self._n_header_bytes = monotonic(), 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._phase == "body":  # and not the head of an offer to upgrade, which is parsed again
            self._phase, self._n_header_bytes = "between_requests", 0
            super().on_message_complete()

    def on_response_complete(self) -> None:
        """Start the next request, as uvicorn does, but without setting a timer for each answer."""
        self._progressed_at = monotonic()
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._start_asgi_task(*self.pipeline.pop())

    @property
    def is_authenticated(self) -> bool:
        return self.cycle is not None and "auth" in self.cycle.scope

    def stalled_since(self) -> float | None:
        """Return when the client last made progress, or None if it is waiting for the server."""
        if self.transport.get_write_buffer_size():
            if (n_delivered := self._writer.count_delivered()) != self._n_delivered:
                self._n_delivered, self._progressed_at = n_delivered, monotonic()
        elif self._is_answering() and not self._awaits_body():
            self._progressed_at = monotonic()
            return None
        return self._progressed_at

    def allowed_stall(self) -> float:
        """Return how many seconds the client may go without making progress."""
        is_idle = self._phase == "between_requests" and not self.transport.get_write_buffer_size()
        return KEEP_ALIVE_SECONDS if is_idle else self._settings.client_timeout_seconds

    def drop(self) -> None:
        """Close at once, with a 408 if a request was half sent."""
        if self.url and self._phase in ("head", "body"):
            self._refuse(RequestTimeout("The rest of the request did not come in time. Send it again."))
        self._writer.abort()

    def _is_answering(self) -> bool:
        return self.cycle is not None and not (self.cycle.response_complete or self.cycle.disconnected)

    def _awaits_body(self) -> bool:
        is_held_back = self.flow.read_paused or self.cycle.waiting_for_100_continue or self.pipeline
        return self._phase == "body" and not is_held_back

    def _parse(self, data: bytes) -> None:
        """Ignore any offer to upgrade, as RFC 9110 allows.

        The parser skips the body of such a request, so a new parser gets the request without the offer.
        """
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                version = self.parser.get_http_version().encode()
                lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
                lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
                data = b"\r\n".join([*lines, b"", data[upgrade.args[0] :]])
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does

    def _head_too_large(self) -> Problem:
        limit = self._max_header_size
        kind = AddressTooLong if len(self.url) > limit / 2 else HeadersTooLarge
        return kind(
            f"The address and the headers take more than {limit:,} bytes. "
            "Shorten them, or raise LEAFPATH_MAX_HEADER_SIZE."
        )

    def _refuse(self, problem: Problem) -> None:
        """Take no more requests, and answer the one being read with `problem` if its turn has come.

        What else arrives is discarded until the client closes or times out. Closing with unread input would
        reset the connection, and the client would lose the answer.
        """
        is_in_body, self._phase = self._phase == "body", "refused"
        if self._is_answering():
            if not is_in_body:
                self.cycle.keep_alive = False  # the earlier requests are answered, and then it closes
                return
            self.cycle.disconnected, self.cycle.waiting_for_100_continue = True, False
            self.cycle.message_event.set()
            if self.pipeline:
                self._writer.abort()
        if not self.transport.is_closing():
            if not (is_in_body and self.cycle.response_started):
                self._send_problem(problem)
            self._writer.write_eof()
            self.flow.resume_reading()

    def _send_problem(self, problem: Problem) -> None:
        response, request_id = problem_response(problem, {"Connection": "close"}), new_request_id()
        headers = [*self.server_state.default_headers, *response.raw_headers, (ID_HEADER, request_id)]
        lines = [f"HTTP/1.1 {problem.status} {HTTPStatus(problem.status).phrase}".encode()]
        self._writer.write(b"\r\n".join([*lines, *map(b": ".join, headers), b"", bytes(response.body)]))
        details = logs.fields(status=problem.status, request_id=request_id.decode())
        log.info("A request was refused before it was read", extra=details)
