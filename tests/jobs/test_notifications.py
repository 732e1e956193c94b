"""A missed notification shows only as a slow job, so notifications are tested directly."""

import os
from contextlib import suppress
from threading import Event, Semaphore

import pytest

from app.infra.db.database import Database
from app.infra.migrate import migrate
from app.jobs import notifications, service
from app.jobs.kinds import JobKind
from app.jobs.queue import migrate_queue
from app.settings import Settings

KIND = JobKind("never run", run=None, publish=None)


@pytest.fixture
def db(tmp_path, database_server):
    database_url = database_server and database_server.database_for(tmp_path)
    db = Database(Settings(data_dir=tmp_path, database_url=database_url))
    yield db
    db.engine.dispose()


@pytest.fixture
def listeners(db):
    """Start two listeners, which each count their notifications, and check that they end when told to."""
    counts, stop = [Semaphore(0), Semaphore(0)], Event()
    threads = [notifications.listen(db, received.release, stop) for received in counts]
    assert all(received.acquire(timeout=30) for received in counts)  # they have begun to listen
    yield counts
    stop.set()
    with db.write() as session:
        notifications.notify(session)
    for thread in threads:
        thread.join(30)
        assert not thread.is_alive()


@pytest.mark.database
def test_every_listener_hears_of_a_job_and_of_its_end_and_not_of_a_rollback(db, listeners):
    with suppress(LookupError), db.write() as session:
        notifications.notify(session)
        raise LookupError
    migrate(db)
    migrate_queue(db)
    assert not any(received.acquire(blocking=False) for received in listeners)

    with db.write() as session:
        job_id = service.enqueue(session, KIND, "nothing").id
    assert all(received.acquire(timeout=30) for received in listeners)
    service.cancel_job(db, job_id)
    assert all(received.acquire(timeout=30) for received in listeners)


def test_the_pipe_of_a_listener_that_died_is_removed(db, tmp_path):
    (tmp_path / "leafpath-listeners").mkdir()
    os.mkfifo(pipe := tmp_path / "leafpath-listeners/dead.pipe")
    with db.write() as session:
        notifications.notify(session)
    assert not pipe.exists()
