"""The database: SQLite or PostgreSQL, its transactions, and what all tables share."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from sqlalchemy import URL, Connection, DateTime, Dialect, MetaData, TypeDecorator, make_url
from sqlalchemy.exc import DBAPIError, InternalError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, sessionmaker
from sqlalchemy.orm.exc import ObjectDeletedError

from app.errors import DELETED_MEANWHILE, CannotStart, NotFound
from app.infra.db.postgresql import create_postgresql_engine
from app.infra.db.sqlite import create_sqlite_engine, truncate_wal
from app.infra.disk import Reserve, require_room_to_start
from app.settings import Settings

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
# The errors that may pass if one waits. PostgreSQL's standby refuses a write with an InternalError.
DATABASE_AWAY = (OperationalError, InternalError, PoolTimeout)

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


def cannot_start(error: DBAPIError) -> CannotStart:
    """Return the one-line refusal for a database that can't be opened or migrated."""
    cause = str(error.orig).partition("\n")[0]
    remedy = (
        "To create or upgrade its tables, the role needs CREATE on the database and on the schema public."
        if getattr(error.orig, "sqlstate", None) == "42501"
        else "Check LEAFPATH_DATABASE_URL."
    )
    return CannotStart(f"Can't use the database: {cause}. {remedy}")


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


class _ReadSession(Session):
    """A session that raises a 404 for a record deleted before its deferred columns were read."""

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        super().__exit__(kind, error, traceback)
        if isinstance(error, ObjectDeletedError):
            raise NotFound(DELETED_MEANWHILE) from None


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.drivername == "sqlite"
        self.reserve = (
            Reserve(Path(str(self.url.database)), settings.min_free_disk) if self.is_sqlite else None
        )
        if self.reserve:
            self.reserve.release()
            require_room_to_start(self.reserve.folder)
        self.engine = (create_sqlite_engine if self.is_sqlite else create_postgresql_engine)(self.url)
        self._read_only = self.engine.execution_options(read_only=True)
        self._readers = sessionmaker(self._read_only, class_=_ReadSession, expire_on_commit=False)
        self._writers = sessionmaker(self.engine.execution_options(writes=True), expire_on_commit=False)

    def read(self) -> Session:
        """A session for `with`, which never commits."""
        return self._readers()

    def connect(self) -> Connection:
        """Return a connection that only reads, for queries that are too large for the ORM."""
        return self._read_only.connect()

    def write(self) -> AbstractContextManager[Session]:
        """A transaction that commits at the end of `with`. Keep it short: SQLite has one writer at a time."""
        return self._writers.begin()

    def release_reserve(self) -> None:
        """Make room on a full disk for a delete, a cancel or an erasure."""
        if self.reserve:
            self.reserve.release()

    def has_room(self) -> bool:
        """Whether the disk has room for more decisions. PostgreSQL's disk can't be seen from here."""
        return not self.reserve or self.reserve.allows_growth(self._reusable_bytes)

    def _reusable_bytes(self) -> int:
        query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        with self.connect() as connection:
            return int(connection.exec_driver_sql(query).scalar_one())

    def empty_log(self) -> bool:
        """Leave no deleted row in SQLite's write-ahead log. False if readers kept needing it."""
        return not self.is_sqlite or truncate_wal(self.url)


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.make_data_dir() / "leafpath.db"))
    url = make_url(settings.database_url)
    if url.drivername == "sqlite":
        return url
    return url.set(drivername="postgresql+psycopg").update_query_dict({"client_encoding": "utf8"})
