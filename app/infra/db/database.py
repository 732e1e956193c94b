"""The database of a process, SQLite or PostgreSQL, and its transactions."""

from contextlib import AbstractContextManager
from pathlib import Path

from sqlalchemy import URL, Connection, make_url
from sqlalchemy.orm import Session, sessionmaker
from sqlalchemy.orm.exc import ObjectDeletedError

from app.errors import DELETED_MEANWHILE, NotFound
from app.infra.db.postgresql import create_postgresql_engine
from app.infra.db.sqlite import create_sqlite_engine, truncate_wal
from app.infra.disk import Reserve, require_room_to_start
from app.settings import Settings


class _ReadSession(Session):
    """A session that raises a 404 for a record deleted before its deferred columns were read."""

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        super().__exit__(kind, error, traceback)
        if isinstance(error, ObjectDeletedError):
            raise NotFound(DELETED_MEANWHILE) from None


class Database:
    """The engine and the sessions of one process."""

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
        """Return a session that only reads. Use it in a `with` block."""
        return self._readers()

    def connect(self) -> Connection:
        """Return a connection that only reads, for queries that are too large for the ORM."""
        return self._read_only.connect()

    def write(self) -> AbstractContextManager[Session]:
        """Return a transaction that commits when its `with` block ends.

        Keep it short, because SQLite allows one writer at a time.
        """
        return self._writers.begin()

    def release_reserve(self) -> None:
        """Make room on a full disk for a delete, a cancel or an erasure."""
        if self.reserve:
            self.reserve.release()

    def has_room(self) -> bool:
        """Return whether the disk has room for more decisions. On PostgreSQL this is always True."""
        return not self.reserve or self.reserve.allows_growth(self._reusable_bytes)

    def _reusable_bytes(self) -> int:
        query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        with self.connect() as connection:
            return int(connection.exec_driver_sql(query).scalar_one())

    def empty_log(self) -> bool:
        """Remove deleted rows from SQLite's write-ahead log. Return False if readers prevented it."""
        return not self.is_sqlite or truncate_wal(self.url)


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.make_data_dir() / "leafpath.db"))
    url = make_url(settings.database_url)
    if url.drivername == "sqlite":
        return url
    return url.set(drivername="postgresql+psycopg").update_query_dict({"client_encoding": "utf8"})
