"""Heartbeats, and the return of a lost worker's jobs to the queue."""

import fcntl
import logging
import os
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from app.infra.db.records import now
from app.infra.resources import Resources
from app.jobs import cleanup, queue
from app.jobs.ending import end_job
from app.jobs.subtasks import release_tasks
from app.jobs.tables import JobRecord, Status, TaskRecord, WorkerRecord, attempt_folder
from app.settings import Settings

MAX_MISSED_BEATS = 8
MAX_CRASHES = 3
_KEPT_DYING = (
    f"The worker died on each of {MAX_CRASHES} tries at this job, most likely for lack of memory. "
    "Use fewer rows, columns or trees, or a larger machine."
)

log = logging.getLogger(__name__)


class Heartbeat:
    """Tells other workers that this one lives, and notices which of them don't.

    A worker is dead once it has missed several of our own beats, which needs no clocks to agree and holds
    through a database outage. A worker that shares our data folder is known dead sooner, by its file lock.
    """

    def __init__(self, resources: Resources, worker_id: str) -> None:
        self._resources = resources
        self._worker_id = worker_id
        self._missed: dict[tuple[str, datetime], int] = {}
        self._locks = resources.settings.make_data_dir() / "workers"
        self._locks.mkdir(exist_ok=True)
        self._lock = (self._locks / worker_id).open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def beat(self) -> None:
        with self._resources.db.write() as session:
            session.merge(WorkerRecord(id=self._worker_id, heartbeat_at=_database_time(session)))
        os.utime(self._lock.fileno())  # for a container's health check

    def recover_lost_jobs(self) -> None:
        for worker_id in self._dead_workers():
            log.warning("Worker %s is gone; taking back its jobs", worker_id)
            self._retire(worker_id, crashed=True)
            queue.take_back_from(worker_id)

    def sign_off(self) -> None:
        self._retire(self._worker_id, crashed=False)

    def _dead_workers(self) -> set[str]:
        # A worker beats before it takes work. Read in this order, one that just started can't seem dead.
        busy = queue.busy_workers(self._resources.db)
        with self._resources.db.read() as session:
            for holder in (JobRecord.worker_id, TaskRecord.worker_id):
                busy.update(filter(None, session.scalars(select(holder).where(holder > ""))))
            beats = [(worker.id, worker.heartbeat_at) for worker in session.scalars(select(WorkerRecord))]
        self._missed = {beat: self._missed.get(beat, -1) + 1 for beat in beats}
        alive = {
            worker_id
            for (worker_id, _), missed in self._missed.items()
            if missed < MAX_MISSED_BEATS and not _is_abandoned(self._locks / worker_id)
        }
        return busy.union(worker_id for worker_id, _ in beats) - alive - {self._worker_id}

    def _retire(self, worker_id: str, *, crashed: bool) -> None:
        with self._resources.db.write() as session:
            for job in session.scalars(
                select(JobRecord).filter_by(worker_id=worker_id).with_for_update()
            ).all():
                _release(session, job, crashed=crashed)
            release_tasks(session, TaskRecord.worker_id == worker_id)
            session.execute(delete(WorkerRecord).filter_by(id=worker_id))
        (self._locks / worker_id).unlink(missing_ok=True)


def live_workers(session: Session, settings: Settings) -> set[str]:
    """The ids of the workers that have beaten lately."""
    since = _database_time(session) - timedelta(seconds=MAX_MISSED_BEATS * settings.heartbeat_seconds)
    return set(session.scalars(select(WorkerRecord.id).where(WorkerRecord.heartbeat_at > since)))


def _database_time(session: Session) -> datetime:
    """The time by the one clock that all machines share."""
    if session.get_bind().dialect.name == "sqlite":
        return now()
    return session.execute(select(func.now())).scalar_one()


def _release(session: Session, job: JobRecord, *, crashed: bool) -> None:
    cleanup.discard(session, attempt_folder(job.id, str(job.attempt_id)))
    job.worker_id = job.attempt_id = None
    if job.ended:
        return
    job.crashes += crashed
    if job.crashes < MAX_CRASHES:
        job.status, job.progress, job.stage, job.started_at = Status.QUEUED, 0.0, None, None
        queue.dispatch(session, job.id)
    else:
        end_job(session, job, Status.FAILED, _KEPT_DYING)


def _is_abandoned(lock_path: Path) -> bool:
    try:
        with lock_path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:  # held by its worker, or that worker has a data folder of its own
        return False
    return True
