"""Heartbeats, which DBOS lacks, and the return of a dead worker's jobs to the queue."""

import fcntl
import logging
import os
from datetime import datetime
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session, sessionmaker

from app.infra.resources import Resources
from app.jobs import cleanup, notifications, queue
from app.jobs.service import MAX_MISSED_HEARTBEATS, database_time, end_job
from app.jobs.tables import JobRecord, Status, WorkerRecord, attempt_folder

MAX_CRASHES = 3
_KEPT_DYING = (
    f"The worker died on each of {MAX_CRASHES} tries at this job, most likely for lack of memory. "
    "Use fewer rows, columns or trees, or a larger machine."
)

log = logging.getLogger(__name__)


class Heartbeat:
    """Tells other workers that this one is alive, and recovers the jobs of those that are not.

    A worker is dead once it has been silent for several of our own heartbeats. That needs no clocks to
    agree, and holds through a database outage. A worker that shares our data folder is known dead sooner, by
    its file lock.
    """

    def __init__(self, resources: Resources, worker_id: str) -> None:
        self._db, self._worker_id = resources.db, worker_id
        # On PostgreSQL, a worker's row is written outside transactions, so no frozen process can lock it.
        autocommit = {} if self._db.is_sqlite else {"isolation_level": "AUTOCOMMIT"}
        self._write_worker = sessionmaker(self._db.engine.execution_options(**autocommit)).begin
        self._n_beats = 0
        self._first_seen: dict[tuple[str, datetime], int] = {}  # `_n_beats` at each worker's last heartbeat
        self._locks = resources.settings.make_data_dir() / "workers"
        self._locks.mkdir(exist_ok=True)
        self._lock = (self._locks / worker_id).open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def beat(self) -> None:
        with self._write_worker() as session:
            session.merge(WorkerRecord(id=self._worker_id, heartbeat_at=database_time(session)))
        self._n_beats += 1
        os.utime(self._lock.fileno())  # for a container's health check

    def recover_lost_jobs(self) -> None:
        """Requeue the work of dead workers. This may wait for their locks, so `beat` needs another thread."""
        for worker_id in self._dead_workers():
            log.warning("Worker %s is gone; taking back its jobs", worker_id)
            self._retire(worker_id, crashed=True)

    def sign_off(self) -> None:
        """Return this worker's own work to the queue, and count no crash."""
        self._retire(self._worker_id, crashed=False)

    def _dead_workers(self) -> set[str]:
        # A worker beats before it takes work. Read in this order, one that just started can't seem dead.
        busy = queue.busy_workers(self._db)
        with self._db.read() as session:
            busy.update(
                filter(None, session.scalars(select(JobRecord.worker_id).where(JobRecord.worker_id > "")))
            )
            beats = [(worker.id, worker.heartbeat_at) for worker in session.scalars(select(WorkerRecord))]
        self._first_seen = {beat: self._first_seen.get(beat, self._n_beats) for beat in beats}
        alive = {
            worker_id
            for (worker_id, _), seen in self._first_seen.items()
            if self._n_beats - seen < MAX_MISSED_HEARTBEATS and not _is_abandoned(self._locks / worker_id)
        }
        return busy.union(worker_id for worker_id, _ in beats) - alive - {self._worker_id}

    def _retire(self, worker_id: str, *, crashed: bool) -> None:
        """Take all work from a worker. If this stops halfway, the worker is found dead again."""
        with self._db.write() as session:
            for job in session.scalars(
                select(JobRecord).filter_by(worker_id=worker_id).with_for_update()
            ).all():
                _release(session, job, crashed=crashed)
        queue.recover(worker_id)
        with self._write_worker() as session:
            session.execute(delete(WorkerRecord).filter_by(id=worker_id))
        (self._locks / worker_id).unlink(missing_ok=True)


def _release(session: Session, job: JobRecord, *, crashed: bool) -> None:
    """Take a job from its attempt, which can then neither report on it nor end it."""
    cleanup.discard(session, attempt_folder(job.id, str(job.attempt_id)))
    job.worker_id = job.attempt_id = None
    if job.ended:
        return
    job.crashes += crashed
    if job.crashes < MAX_CRASHES:
        job.status, job.progress, job.stage, job.started_at = Status.QUEUED, 0.0, None, None
        notifications.notify(session)
    else:
        end_job(session, job, Status.FAILED, _KEPT_DYING)


def _is_abandoned(lock_path: Path) -> bool:
    try:
        with lock_path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:  # its worker holds it, or has a data folder of its own
        return False
    return True
