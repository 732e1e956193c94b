"""Group commit. The decisions that come during one commit share the next; a lone one waits for nothing."""

import asyncio
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import Connection, insert
from sqlalchemy.exc import DataError, IntegrityError

from app.db import Database
from app.decisions.deciding import Entry
from app.decisions.tables import BodyRecord, DecisionRecord
from app.errors import Unavailable

_MOST_IN_A_GROUP = 256
_INSERT_DECISION, _INSERT_BODY = insert(DecisionRecord), insert(BodyRecord)

log = logging.getLogger(__name__)


class Recorder:
    """Use it from the event loop only."""

    def __init__(self, db: Database) -> None:
        self._engine = db.engine.execution_options(writes=True)
        self._thread = ThreadPoolExecutor(1, "recorder")  # its own, so that no other work delays it
        self._waiting: list[tuple[Entry, asyncio.Future[bool | None]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def record(self, entry: Entry) -> bool:
        """True once it is on disk. False if its idempotency key is taken, or its version is gone."""
        result: asyncio.Future[bool | None] = asyncio.get_running_loop().create_future()
        self._waiting.append((entry, result))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())
        if (is_stored := await result) is None:
            raise Unavailable(
                "The decision could not be confirmed as stored, so it is not given. "
                "Send the request again, with the same Idempotency-Key."
            )
        return is_stored

    async def _write_all(self) -> None:
        loop = asyncio.get_running_loop()
        while group := self._waiting[:_MOST_IN_A_GROUP]:
            del self._waiting[: len(group)]
            group.sort(
                key=lambda each: each[0].decision["key_digest"] or b""
            )  # or two processes could deadlock
            stored: Sequence[bool | None]
            try:
                stored = await loop.run_in_executor(self._thread, self._commit, [entry for entry, _ in group])
            except Exception:
                log.exception("%d decisions could not be stored", len(group))
                stored = [None] * len(group)
            for (_, result), is_stored in zip(group, stored, strict=True):
                if not result.cancelled():
                    result.set_result(is_stored)

    def _commit(self, entries: list[Entry]) -> list[bool]:
        try:
            with self._engine.begin() as connection:
                _insert(connection, entries)
            return [True] * len(entries)
        except (IntegrityError, DataError):
            with self._engine.begin() as connection:
                return [_try_alone(connection, entry) for entry in entries]


def _try_alone(connection: Connection, entry: Entry) -> bool:
    try:
        with connection.begin_nested():
            _insert(connection, [entry])
    except (IntegrityError, DataError):
        return False
    return True


def _insert(connection: Connection, entries: list[Entry]) -> None:
    connection.execute(_INSERT_DECISION, [entry.decision for entry in entries])
    connection.execute(_INSERT_BODY, [entry.body for entry in entries])
