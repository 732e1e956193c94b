"""Tells other processes at once that a job was queued or has ended.

DBOS can wake a queue only in its own process. A notification carries nothing and may be missed, so listeners
also poll. On PostgreSQL it is a NOTIFY. On SQLite each listener has a named pipe beside the database.
"""

import errno
import logging
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL, Engine, event, text
from sqlalchemy.orm import Session

from app.infra.db.database import Database
from app.jobs.retries import repeat

FALLBACK_POLL_SECONDS = 1.0
"""A listener polls this often, in case it has missed a notification."""

_CHANNEL = "leafpath_jobs"

log = logging.getLogger(__name__)


def notify(session: Session) -> None:
    """Notify every listener when the caller's transaction commits."""
    url = session.get_bind().engine.url
    if url.drivername == "sqlite":
        event.listen(session, "after_commit", lambda _: _write_to_pipes(url))
    else:
        session.execute(text(f"NOTIFY {_CHANNEL}"))


def listen(db: Database, on_notification: Callable[[], object], stop: threading.Event) -> threading.Thread:
    """Start a thread that calls `on_notification` at each notification, and whenever listening starts.

    Once `stop` is set, the thread ends silently at the next notification or error.
    """

    def receive() -> None:
        try:
            for _ in _read_pipe(db.url) if db.is_sqlite else _notifications(db.engine):
                if stop.is_set():
                    return
                on_notification()
        except Exception as error:
            if not stop.is_set():  # only a warning, since some poolers and file systems never allow this
                log.warning("Jobs are noticed up to a second late just now (%s)", type(error).__name__)

    thread = threading.Thread(target=repeat, args=[receive, FALLBACK_POLL_SECONDS, stop], daemon=True)
    thread.start()
    return thread


def _notifications(engine: Engine) -> Iterator[object]:
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        driver = connection.connection.driver_connection
        assert driver
        connection.detach()  # it is held for good, so it takes no place in the pool
        yield connection.execute(text(f"LISTEN {_CHANNEL}"))
        yield from driver.notifies()


def _read_pipe(url: URL) -> Iterator[object]:
    folder, name = _folder(url), secrets.token_hex(8)
    folder.mkdir(exist_ok=True)
    os.mkfifo(unclaimed := folder / name)
    # It is opened for writing too, or it would end when a writer closes it.
    with unclaimed.open("r+b", buffering=0) as pipe:
        yield unclaimed.rename(folder / f"{name}.pipe")  # only now can a writer see it
        while True:
            yield pipe.read(4096)


def _write_to_pipes(url: URL) -> None:
    with suppress(OSError):  # the commit has happened, whoever hears of it
        for path in _folder(url).glob("*.pipe"):
            _write_to(path)


def _write_to(path: Path) -> None:
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
            pipe.write(b".")
    except OSError as error:
        if error.errno == errno.ENXIO:  # its listener is gone
            path.unlink(missing_ok=True)


def _folder(url: URL) -> Path:
    database = Path(str(url.database))
    return database.with_name(f"{database.stem}-listeners")
