"""The queue in which heavy requests take turns, so that they leave the processor to live decisions."""

import asyncio
import gc
import sys
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Literal

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from app.errors import TooBusy
from app.http.services import get_services
from app.settings import PREFIX, Settings

# A decision lets go of the GIL dozens of times, and beside a busy thread waits this long to get it back.
# It holds only during heavy work: otherwise Python's 5 ms gives a tenth more decisions a second.
_SWITCH_SECONDS = 5e-5
_USUAL_SWITCH_SECONDS = sys.getswitchinterval()
# A full collection stops every thread for tens of milliseconds. With Python's defaults, the rows that
# monitoring reads cause two a second; this makes them 30 times as rare.
_GC_THRESHOLDS = (700, 10, 300)
_ALONE_SECONDS = 1.0
_BYTES_A_PLACE = 1 << 20
_RETRY_SECONDS = 5
_TURN = "leafpath.turn"

WaitingKind = Literal["heavy requests", "uploads", "long polls"]


def postpone_full_collections() -> None:
    gc.set_threshold(*_GC_THRESHOLDS)


class _QuickSwitching:
    """While any of these is open, the GIL changes hands quickly."""

    _n_open = 0

    def __init__(self) -> None:
        _QuickSwitching._n_open += 1
        sys.setswitchinterval(_SWITCH_SECONDS)

    def close(self) -> None:
        _QuickSwitching._n_open -= 1
        if not _QuickSwitching._n_open:
            sys.setswitchinterval(_USUAL_SWITCH_SECONDS)


class Turn:
    """One request's permission to work. It holds both of the queue's locks when it starts."""

    def __init__(self, running: asyncio.Semaphore, alone: asyncio.Lock, alone_seconds: float) -> None:
        self._running, self._alone, self._is_alone = running, alone, True
        self._switching = _QuickSwitching()
        self._timer = asyncio.get_running_loop().call_later(alone_seconds, self._let_next_start)

    def close(self) -> None:
        self._timer.cancel()
        self._let_next_start()
        self._running.release()
        self._switching.close()

    def _let_next_start(self) -> None:
        if self._is_alone:
            self._is_alone = False
            self._alone.release()


class HeavyQueue:
    """Starts heavy requests in order of arrival. Use it from the event loop only.

    They run one at a time, because threads that share the GIL gain little and each delays a decision. But
    after `alone_seconds` the next may start, so that one slow request does not stop all the others.
    """

    def __init__(self, settings: Settings, alone_seconds: float = _ALONE_SECONDS) -> None:
        self._running, self._alone = asyncio.Semaphore(settings.concurrent_heavy_requests), asyncio.Lock()
        self._alone_seconds, self._max_places = alone_seconds, settings.max_queued_requests
        self._places_taken = 0

    async def admit(self, body_size: int) -> Turn:
        """Wait for a turn, or raise a 429. A body waits in memory, so a large one takes several places."""
        if self._places_taken >= self._max_places:
            raise TooBusy(
                "Too many heavy requests are waiting, so nothing was done. "
                f"Send this one again later, send fewer at once, or raise {PREFIX}MAX_QUEUED_REQUESTS.",
                _RETRY_SECONDS,
            )
        places = 1 + body_size // _BYTES_A_PLACE
        self._places_taken += places
        try:
            return await self._wait()
        finally:
            self._places_taken -= places

    async def stream(self, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        """Make each chunk in a turn of its own, so that a slow reader holds none. It is never refused."""
        while True:
            with closing(await self._wait()):
                chunk = await run_in_threadpool(next, chunks, None)
            if chunk is None:
                return
            yield chunk

    async def _wait(self) -> Turn:
        await self._running.acquire()
        try:
            await self._alone.acquire()
        except asyncio.CancelledError:
            self._running.release()
            raise
        return Turn(self._running, self._alone, self._alone_seconds)


class WaitingRequests:
    """A count of the requests that may hold their connection for a long time.

    The server can't close such a connection to make room for another. So each of the three kinds may take
    only a quarter of the connections, which always leaves room for decisions.
    """

    def __init__(self, max_connections: int) -> None:
        self._max_per_kind = max(max_connections // 4, 1)
        self._counts = Counter[WaitingKind]()

    @contextmanager
    def count(self, kind: WaitingKind) -> Iterator[None]:
        """Count a request for the length of the `with` block, or raise a 429 if its kind has too many."""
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
