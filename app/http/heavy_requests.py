"""The queue in which heavy requests take turns, so that they leave the CPU to live decisions."""

import asyncio
import gc
import sys
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Literal

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from app.errors import TooBusy
from app.http.services import get_services
from app.settings import PREFIX

# A decision releases the GIL dozens of times, and beside a busy thread waits this long to get it back.
# It applies only during heavy work. At other times, Python's 5 ms gives a tenth more decisions a second.
_SWITCH_SECONDS = 5e-5
_USUAL_SWITCH_SECONDS = sys.getswitchinterval()
# A full collection stops every thread for tens of milliseconds. With Python's defaults, the rows that
# monitoring reads cause two a second; this makes them 30 times as rare.
_GC_THRESHOLDS = (700, 10, 300)
_EXCLUSIVE_SECONDS = 1.0
_BYTES_PER_SLOT = 1 << 20
_RETRY_SECONDS = 5
MAX_OPEN_EXPORTS = 16  # each holds about 10 MiB while its client doesn't read
_TURN = "leafpath.turn"

WaitingKind = Literal["heavy requests", "uploads", "long polls", "exports"]


def postpone_full_collections() -> None:
    """Make the garbage collector's full collections rarer, since each stops every thread."""
    gc.set_threshold(*_GC_THRESHOLDS)


class _QuickSwitching:
    """A short GIL switch interval, which applies while any instance is open."""

    _n_open = 0

    def __init__(self) -> None:
        _QuickSwitching._n_open += 1
        sys.setswitchinterval(_SWITCH_SECONDS)

    def close(self) -> None:
        _QuickSwitching._n_open -= 1
        if not _QuickSwitching._n_open:
            sys.setswitchinterval(_USUAL_SWITCH_SECONDS)


class Turn:
    """One heavy request's permission to run. It starts out holding both of the queue's locks."""

    def __init__(self, running: asyncio.Semaphore, exclusive: asyncio.Lock, exclusive_seconds: float) -> None:
        self._running, self._exclusive, self._is_exclusive = running, exclusive, True
        self._switching = _QuickSwitching()
        self._timer = asyncio.get_running_loop().call_later(exclusive_seconds, self._let_next_start)

    def close(self) -> None:
        self._timer.cancel()
        self._let_next_start()
        self._running.release()
        self._switching.close()

    def _let_next_start(self) -> None:
        if self._is_exclusive:
            self._is_exclusive = False
            self._exclusive.release()


class HeavyQueue:
    """A queue that starts heavy requests in order of arrival. Use it from the event loop only.

    Requests run one at a time, because threads that share the GIL gain little and each of them delays
    decisions. After `exclusive_seconds` the next request may start too, so that one slow request doesn't
    block all the others.
    """

    def __init__(
        self, max_running: int, max_queued: int = 0, exclusive_seconds: float = _EXCLUSIVE_SECONDS
    ) -> None:
        self._running, self._exclusive = asyncio.Semaphore(max_running), asyncio.Lock()
        self._exclusive_seconds, self._max_slots = exclusive_seconds, max_queued
        self._n_slots_taken = 0

    async def admit(self, body_size: int) -> Turn:
        """Wait for a turn, or raise a 429. A body waits in memory, so a large one takes several slots."""
        if self._n_slots_taken >= self._max_slots:
            raise TooBusy(
                "Too many heavy requests are waiting, so nothing was done. "
                f"Send this one again later, send fewer at once, or raise {PREFIX}MAX_QUEUED_REQUESTS.",
                _RETRY_SECONDS,
            )
        slots = 1 + body_size // _BYTES_PER_SLOT
        self._n_slots_taken += slots
        try:
            return await self.wait()
        finally:
            self._n_slots_taken -= slots

    async def stream(self, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        """Yield the chunks, producing each in its own turn so that a slow client holds none.

        These turns are never refused.
        """
        while True:
            with closing(await self.wait()):
                chunk = await run_in_threadpool(next, chunks, None)
            if chunk is None:
                return
            yield chunk

    async def wait(self) -> Turn:
        """Wait for a turn, however many others wait."""
        await self._running.acquire()
        try:
            await self._exclusive.acquire()
        except asyncio.CancelledError:
            self._running.release()
            raise
        return Turn(self._running, self._exclusive, self._exclusive_seconds)


class WaitingRequests:
    """A count of the requests that may hold their connection for a long time.

    The server can't close such a connection to make room for another. So each kind may take only a
    quarter of the connections, and exports far fewer, which always leaves room for decisions.
    """

    def __init__(self, max_connections: int) -> None:
        self._max_per_kind = max(max_connections // 4, 1)
        self._max_exports = min(MAX_OPEN_EXPORTS, max(max_connections // 8, 1))
        self._counts = Counter[WaitingKind]()

    @contextmanager
    def count(self, kind: WaitingKind) -> Iterator[None]:
        """Count a request for the length of the `with` block, or raise a 429 if its kind has too many."""
        if kind == "exports" and self._counts[kind] >= self._max_exports:
            raise TooBusy("Too many exports are under way. Send this one again later.", _RETRY_SECONDS)
        if self._counts[kind] >= self._max_per_kind:
            raise TooBusy(
                f"Too many {kind} are open, so nothing was done. "
                f"Send this one again later, send fewer at once, or raise {PREFIX}MAX_CONNECTIONS.",
                _RETRY_SECONDS,
            )
        self._counts[kind] += 1
        try:
            yield
        finally:
            self._counts[kind] -= 1


class ExportResponse(StreamingResponse):
    """A download that is computed while it is sent: each chunk in a turn, and few such downloads at once."""

    def __init__(self, request: Request, chunks: Iterator[bytes], media_type: str, file_name: str) -> None:
        services = get_services(request)
        self._waiting = services.waiting_requests
        headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
        super().__init__(services.heavy_queue.stream(chunks), headers=headers, media_type=media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._waiting.count("exports"):
            await super().__call__(scope, receive, send)


async def take_turn(request: Request, *, is_upload: bool = False) -> None:
    """Wait until the request may do heavy work, unless it already may. Its route calls `end_turn`.

    An upload skips the queue: it is too large to wait in memory, and waits for a reader instead.
    """
    if _TURN in request.scope:
        return
    services = get_services(request)
    held = request.scope[_TURN] = ExitStack()
    if is_upload:
        held.enter_context(services.waiting_requests.count("uploads"))
        held.callback(_QuickSwitching().close)
        return
    body = await request.body()  # first, so that a slow sender holds no turn
    held.enter_context(services.waiting_requests.count("heavy requests"))
    turn = await services.heavy_queue.admit(len(body))
    held.callback(turn.close)
    if await request.is_disconnected():
        raise ClientDisconnect


def end_turn(request: Request) -> None:
    """Release whatever `take_turn` acquired for the request."""
    if held := request.scope.pop(_TURN, None):
        held.close()
