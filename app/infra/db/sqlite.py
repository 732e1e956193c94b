"""The SQLite engine, on a version of SQLite that can't lose a commit."""

import fcntl
import logging
import os
import sys
import time
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

from app.errors import CannotStart

BUSY_SECONDS = 30
_FIRST_WITH_RETURNING = (3, 35, 0)
# Before this, a checkpoint that meets another connection's write can lose commits (the "WAL-reset bug").
_FIRST_WITH_SAFE_WAL = (3, 51, 3)

log = logging.getLogger(__name__)

# pysqlite3's wheels bring a current SQLite. DBOS must use it too, since two copies of SQLite in one process
# drop each other's file locks.
with suppress(ModuleNotFoundError):  # it is installed only on the platforms that it has wheels for
    sys.modules.update({name: import_module(f"py{name}") for name in ("sqlite3", "sqlite3.dbapi2")})
sqlite3 = import_module("sqlite3")


def create_sqlite_engine(url: URL) -> Engine:
    """Return an engine whose commits are on disk when they return."""
    journal_mode = choose_journal_mode(sqlite3.sqlite_version_info)
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": BUSY_SECONDS})
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    # SQLite fails at once when two processes switch together, so they take turns by a lock on the folder.
    descriptor = os.open(Path(str(url.database)).parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        with engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA journal_mode={journal_mode}")
    finally:
        os.close(descriptor)
    return engine


def choose_journal_mode(version: tuple[int, ...]) -> str:
    """Return the fastest mode that is safe. Without pysqlite3, the version is the system's."""
    if version >= _FIRST_WITH_SAFE_WAL:
        return "WAL"
    name = ".".join(map(str, version))
    if version < _FIRST_WITH_RETURNING:
        raise CannotStart(
            f"SQLite {name} is too old. Use a Python with SQLite 3.51.3 or later, or use PostgreSQL."
        )
    log.warning(
        "SQLite %s can lose commits with a write-ahead log, so the slower rollback journal is used", name
    )
    return "DELETE"


def truncate_wal(url: URL) -> bool:
    """Leave no deleted row in the write-ahead log. Return False if readers kept needing it."""
    deadline = time.monotonic() + BUSY_SECONDS
    # Writers wait while this waits for readers, so each try is short.
    with closing(sqlite3.connect(str(url.database), timeout=0.05)) as connection:
        while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)
    return True


def _configure(connection: Any, _: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    # A writer takes the lock before its first read, so what it read still holds when it writes.
    if connection.get_execution_options().get("writes"):
        connection.exec_driver_sql("BEGIN IMMEDIATE")
