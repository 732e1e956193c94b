"""Lets requests wait for jobs to end. They all share one query, and hold no thread or connection."""

import asyncio
import threading
from contextlib import suppress
from functools import partial

from app.infra.db.database import Database
from app.infra.db.errors import DATABASE_UNAVAILABLE
from app.jobs import notifications
from app.jobs.service import unfinished_among


class LongPolls:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiters: dict[asyncio.Event, str] = {}
        self._notified = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._closed = threading.Event()

    async def wait(self, job_id: str, seconds: float) -> None:
        """Return when the job has ended, the time is up or the server shuts down."""
        is_over = asyncio.Event()
        self._waiters[is_over] = job_id
        self._notified.set()  # it may have ended just now
        if self._watcher is None:
            wake = partial(asyncio.get_running_loop().call_soon_threadsafe, self._notified.set)
            notifications.listen(self._db, wake, self._closed)
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            await _wait_at_most(seconds, is_over)
        finally:
            del self._waiters[is_over]

    def close(self) -> None:
        self._closed.set()
        self._notified.set()

    async def _watch(self) -> None:
        while waiters := dict(self._waiters):
            self._notified.clear()
            unfinished = await asyncio.to_thread(self._still_unfinished, set(waiters.values()))
            for is_over, job_id in waiters.items():
                if job_id not in unfinished:
                    is_over.set()
            await _wait_at_most(notifications.FALLBACK_POLL_SECONDS, self._notified)

    def _still_unfinished(self, job_ids: set[str]) -> set[str]:
        if self._closed.is_set():
            return set()
        try:
            return unfinished_among(self._db, job_ids)
        except DATABASE_UNAVAILABLE:  # the database may be back before their time is up
            return job_ids


async def _wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
