"""The database: SQLite or PostgreSQL, its transactions, and what all tables share."""

import fcntl
import logging
import os
import secrets
import sqlite3
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from sqlalchemy import URL, Connection, DateTime, Dialect, Engine, MetaData, TypeDecorator, event, make_url
from sqlalchemy import create_engine as create_sqlalchemy_engine
from sqlalchemy.exc import InternalError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, sessionmaker

from app.errors import NotFound
from app.settings import Settings

SQLITE_BUSY_SECONDS = 30
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
# The errors that may pass if one waits. PostgreSQL's standby refuses a write with an InternalError.
DATABASE_AWAY = (OperationalError, InternalError, PoolTimeout)
_POSTGRESQL_TIMEOUTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}

Result = TypeVar("Result")

log = logging.getLogger(__name__)


def persist(transaction: Callable[[], Result]) -> Result:
    """Repeat a transaction until the database is there to take it."""
    while True:
        try:
            return transaction()
        except DATABASE_AWAY:
            log.warning("The database is away; trying again")
            time.sleep(1)


def is_database_full(error: BaseException) -> bool:
    cause = getattr(error, "orig", None)
    return (
        getattr(cause, "sqlite_errorname", None) == "SQLITE_FULL" or getattr(cause, "sqlstate", "") == "53100"
    )


def now() -> datetime:
    return datetime.now(UTC)


def new_id(prefix: str) -> str:
    """An opaque id. Later ones sort after earlier ones, which is what lists page by."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


def time_of_id(record_id: str) -> datetime:
    return _EPOCH + int(record_id.rpartition("_")[2][:14], 16) * _MICROSECOND


def first_id_at(prefix: str, moment: datetime) -> str:
    """What sorts after every id made before `moment`, and before all others."""
    return f"{prefix}_{min(max((moment - _EPOCH) // _MICROSECOND, 0), 16**14 - 1):014x}"


class UtcDateTime(TypeDecorator[datetime]):
    """A moment that comes back in UTC from either database. SQLite keeps no time zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar[dict[Any, Any]] = {datetime: UtcDateTime}
    # SQLite can alter only the constraints that have a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )


class Record(Base):
    """A row that callers reach by id."""

    __abstract__ = True
    noun: ClassVar[str]

    id: Mapped[str] = mapped_column(primary_key=True, sort_order=-2)
    created_at: Mapped[datetime] = mapped_column(default=now, sort_order=-1)


RecordT = TypeVar("RecordT", bound=Record)


def find(session: Session, table: type[RecordT], record_id: str, *, lock: bool = False) -> RecordT:
    """The record, or a 404. With `lock`, nobody else changes or deletes it until the transaction ends."""
    record = session.get(table, record_id, with_for_update={"of": table} if lock else None)
    if record is None:
        raise NotFound(
            f"There is no {table.noun} {record_id[:80]!r}. Check the id; it may have been deleted."
        )
    return record


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.engine = create_engine(self.url)
        self._readers = sessionmaker(self.engine, expire_on_commit=False)
        self._writers = sessionmaker(self.engine.execution_options(writes=True), expire_on_commit=False)
        if self.url.drivername != "sqlite":
            event.listen(self._writers, "after_begin", _limit_pauses)

    def read(self) -> Session:
        """A session for `with`, which never commits."""
        return self._readers()

    def write(self) -> AbstractContextManager[Session]:
        """A transaction that commits at the end of `with`. Keep it short: SQLite has one writer at a time."""
        return self._writers.begin()

    def empty_log(self) -> bool:
        """Leave no deleted row in SQLite's write-ahead log. False if readers kept needing it."""
        if self.url.drivername != "sqlite":
            return True
        deadline = time.monotonic() + SQLITE_BUSY_SECONDS
        # Writers wait while this waits for readers, so each try is short.
        with closing(sqlite3.connect(str(self.url.database), timeout=0.05)) as connection:
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.1)
        return True


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.make_data_dir() / "leafpath.db"))
    url = make_url(settings.database_url)
    return url if url.drivername == "sqlite" else url.set(drivername="postgresql+psycopg")


def create_engine(url: URL) -> Engine:
    if url.drivername != "sqlite":
        return create_sqlalchemy_engine(
            url, hide_parameters=True, pool_pre_ping=True, connect_args=_POSTGRESQL_TIMEOUTS
        )
    engine = create_sqlalchemy_engine(
        url, hide_parameters=True, connect_args={"timeout": SQLITE_BUSY_SECONDS}
    )
    event.listen(engine, "connect", _configure_sqlite)
    event.listen(engine, "begin", _begin_sqlite)
    _switch_to_wal(engine, Path(str(url.database)).parent)
    return engine


def _limit_pauses(_session: Session, _transaction: object, connection: Connection) -> None:
    # Or a machine that is lost in mid-transaction would hold its locks for hours.
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '15s'")


def _switch_to_wal(engine: Engine, folder: Path) -> None:
    # SQLite fails at once when two processes switch together, so they take turns by a lock on the folder.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    finally:
        os.close(descriptor)


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A writer takes the lock before its first read, so what it read still holds when it writes.
    if connection.get_execution_options().get("writes"):
        connection.exec_driver_sql("BEGIN IMMEDIATE")
