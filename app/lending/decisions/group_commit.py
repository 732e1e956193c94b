"""Group commit: the decisions that arrive during one commit share the next. A lone decision never waits."""

import asyncio
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from enum import Enum, auto

from sqlalchemy import Connection, delete, insert
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError, OperationalError

from app.errors import Unavailable
from app.infra.db.database import Database
from app.infra.db.errors import DATABASE_UNAVAILABLE
from app.infra.db.postgresql import is_lock_timeout
from app.lending.decisions.decision import DecisionRows
from app.lending.decisions.tables import BodyRecord, DecisionRecord

_MAX_GROUP_SIZE = 256
# A decision that meets another process's lock steps aside and tries again, so that it holds up no other.
_LOCK_TIMEOUT_MS = 10
_PAUSES_WHILE_LOCKED = (0.01, 0.05, 0.2, 0.5, 1.0)
_INSERT_DECISION, _INSERT_BODY = insert(DecisionRecord), insert(BodyRecord)

log = logging.getLogger(__name__)


class _Result(Enum):
    STORED = auto()
    REFUSED = auto()
    LOCKED = auto()
    NO_ROOM = auto()
    FAILED = auto()


class NoRoom(Unavailable):
    """The 503 for a full disk."""

    def __init__(self) -> None:
        super().__init__(
            "The server's disk is full, so decisions can't be stored and are not given. "
            "Delete datasets or models, erase old decisions, or add space."
        )


class GroupCommitWriter:
    """The writer of the decision log, for use from the event loop only."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._last_failed: DecisionRows | None = None
        self._engine = db.engine.execution_options(writes=True, lock_timeout_ms=_LOCK_TIMEOUT_MS)
        self._thread = ThreadPoolExecutor(1, "decision-writer")  # its own, so that nothing delays it
        self._waiting: list[tuple[DecisionRows, asyncio.Future[_Result]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def write(self, entry: DecisionRows) -> bool:
        """Return True once it is on disk, or False if its idempotency key is taken or its version is gone."""
        result = await self._write_soon(entry)
        for pause in _PAUSES_WHILE_LOCKED:
            if result is not _Result.LOCKED:
                break
            await asyncio.sleep(pause)
            result = await self._write_soon(entry)
        if result is _Result.LOCKED:
            raise Unavailable(
                "Another process is still storing a decision with this Idempotency-Key, or changing the "
                "deployment. Send the request again, with the same key."
            )
        if result is _Result.NO_ROOM:
            raise NoRoom
        if result is _Result.FAILED:
            raise Unavailable(
                "The decision could not be confirmed as stored, so it is not given. "
                "Send the request again, with the same Idempotency-Key."
            )
        return result is _Result.STORED

    async def check_writable(self) -> None:
        """Raise a 503 unless decisions can be stored. This writes only if the last write failed."""
        if not await asyncio.to_thread(self._db.has_room):
            raise NoRoom
        if self._last_failed:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._repeat_last_failed)

    def _repeat_last_failed(self) -> None:
        """Test the database by storing and deleting the last failed decision in one transaction.

        A process that is not ready is sent no new decisions, so it could not otherwise learn that it has
        recovered.
        """
        if entry := self._last_failed:
            try:
                with self._engine.begin() as connection:
                    if _try_insert(_savepoint(connection), [entry]) is _Result.STORED:
                        connection.execute(delete(DecisionRecord).filter_by(id=entry.body["id"]))
            except DBAPIError as error:
                raise Unavailable(
                    "The database can be read, but it can't store decisions just now."
                ) from error
            self._last_failed = None

    def _write_soon(self, entry: DecisionRows) -> asyncio.Future[_Result]:
        result: asyncio.Future[_Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((entry, result))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())
        return result

    async def _write_all(self) -> None:
        loop = asyncio.get_running_loop()
        while group := self._waiting[:_MAX_GROUP_SIZE]:
            del self._waiting[: len(group)]
            # In the order of their keys, or two processes could deadlock.
            group.sort(key=lambda each: each[0].decision["key_digest"] or b"")
            try:
                results = await loop.run_in_executor(
                    self._thread, self._commit, [entry for entry, _ in group]
                )
                self._last_failed = None
            except Exception as error:
                if isinstance(error, (DBAPIError, *DATABASE_UNAVAILABLE)):
                    self._last_failed = group[0][0]
                log.exception("%d decisions could not be stored", len(group))
                results = [_Result.FAILED] * len(group)
            for (_, future), result in zip(group, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)

    def _commit(self, entries: list[DecisionRows]) -> list[_Result]:
        """Store the group in one transaction. If that is refused, store each decision under a savepoint."""
        if not self._db.has_room():
            return [_Result.NO_ROOM] * len(entries)
        result = _try_insert(self._engine.begin(), entries)
        if result is _Result.STORED or len(entries) == 1:
            return [result] * len(entries)
        with self._engine.begin() as connection:
            return [_try_insert(_savepoint(connection), [entry]) for entry in entries]


@contextmanager
def _savepoint(connection: Connection) -> Iterator[Connection]:
    with connection.begin_nested():
        yield connection


def _try_insert(transaction: AbstractContextManager[Connection], entries: list[DecisionRows]) -> _Result:
    try:
        with transaction as connection:
            connection.execute(_INSERT_DECISION, [entry.decision for entry in entries])
            connection.execute(_INSERT_BODY, [entry.body for entry in entries])
    except (IntegrityError, DataError):
        return _Result.REFUSED
    except OperationalError as error:
        if is_lock_timeout(error):
            return _Result.LOCKED
        raise
    return _Result.STORED
