"""Long polls. However many there are, they share one query, and hold no thread or connection."""

import asyncio
from contextlib import suppress
from functools import partial

from app.infra.db.database import Database
from app.infra.db.errors import DATABASE_AWAY
from app.jobs import notifications
from app.jobs.service import unfinished_among


class LongPolls:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiters: dict[asyncio.Event, str] = {}
        self._news = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._closed = False

    async def wait(self, job_id: str, seconds: float) -> None:
        """Return when the job has ended, the time is up or the server shuts down."""
        over = asyncio.Event()
        self._waiters[over] = job_id
        self._news.set()  # it may have ended just now
        if self._watcher is None:
            notifications.listen(
                self._db, partial(asyncio.get_running_loop().call_soon_threadsafe, self._news.set)
            )
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            await _at_most(seconds, over)
        finally:
            del self._waiters[over]

    def close(self) -> None:
        self._closed = True
        self._news.set()

    async def _watch(self) -> None:
        while waiters := dict(self._waiters):
            self._news.clear()
            unfinished = await asyncio.to_thread(self._worth_waiting_for, set(waiters.values()))
            for over, job_id in waiters.items():
                if job_id not in unfinished:
                    over.set()
            await _at_most(notifications.UNHEARD_SECONDS, self._news)

    def _worth_waiting_for(self, job_ids: set[str]) -> set[str]:
        if self._closed:
            return set()
        try:
            return unfinished_among(self._db, job_ids)
        except DATABASE_AWAY:  # the database may be back before their time is up
            return job_ids


async def _at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
