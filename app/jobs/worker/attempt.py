"""An attempt claims a job, runs it, and publishes the result if the job is still its own."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from sqlalchemy.orm import Session

from app.engine.control import Control, Stopped
from app.errors import OutOfSpace, Problem
from app.infra.db.errors import DATABASE_UNAVAILABLE
from app.infra.db.records import new_id, now
from app.infra.resources import Resources
from app.infra.storage import DISK_FULL, is_disk_full
from app.jobs import cleanup
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.jobs.retries import retry
from app.jobs.service import end_job
from app.jobs.subtasks import SubtaskCoordinator, SubtaskWorker
from app.jobs.tables import JobRecord, Status, attempt_folder
from app.jobs.worker.storage import RetryingStorage

# A job needs less free disk than an upload, so that an upload which is refused ends no job.
_SHARE_OF_FREE_DISK = 0.5
_CHECK_SECONDS = 0.1

log = logging.getLogger(__name__)


class Attempt:
    """One try at a job. Each of its writes first checks that the job's row still names it.

    DBOS lets a running step finish even if its workflow was cancelled or given to another worker, so it is
    this check that keeps a job from being published twice, or after a cancel.
    """

    def __init__(
        self, resources: Resources, job: JobRecord, worker_id: str, subtask_worker: SubtaskWorker
    ) -> None:
        self._db = resources.db
        self._job = job
        self._worker_id = worker_id
        self._id = new_id("attempt")
        self._folder = attempt_folder(job.id, self._id)
        self._control = Control(resources.settings.threads, self._set_progress)
        self._pause_seconds = resources.settings.heartbeat_seconds
        self._storage = RetryingStorage(resources.storage, self._control, self._pause_seconds)
        self._resources = replace(resources, storage=self._storage)
        self._subtask_worker = subtask_worker
        self._progress = 0.0
        self._stage: str | None = None
        self._out_of_space: OutOfSpace | None = None

    def claim(self) -> bool:
        """Mark a queued job as running, and return whether this attempt has it."""
        with self._db.write() as session:
            job = session.get(JobRecord, self._job.id, with_for_update=True)
            if job and job.status == Status.QUEUED:
                job.status, job.started_at = Status.RUNNING, now()
                job.attempt_id, job.worker_id = self._id, self._worker_id
            return self._holds(job)

    def run(self, kind: JobKind | None) -> None:
        """Run the claimed job, and record its result or its error."""
        try:
            if kind is None:
                raise Problem(f"This worker can't run {self._job.kind!r} jobs. Upgrade it and try again.")
            if retry(partial(self._publish, kind, self._work(kind))):
                return
            cause = None
        except BaseException as error:  # a panic in a Rust library is no Exception
            cause = self._explain(self._out_of_space or error)
        self._storage.delete_folder(self._folder)
        retry(partial(self._give_up, cause))

    def _work(self, kind: JobKind) -> JobResult:
        subtasks = SubtaskCoordinator(self._resources, self._subtask_worker, self._job.id, self._id)
        context = JobContext(self._resources, self._control, self._set_stage, self._folder, subtasks)
        with stop_unless(self._report, self._control):
            run = partial(kind.run, context, self._job.subject_id)
            return retry(run, DATABASE_UNAVAILABLE, self._control, self._pause_seconds)

    def _publish(self, kind: JobKind, result: JobResult) -> bool:
        with self._db.write() as session:
            job = self._locked_job(session)
            if job and job.status == Status.RUNNING:
                kind.publish(session, job.subject_id, result)
                job.worker_id = None
                end_job(session, job, Status.SUCCEEDED)
            # This is also true in the retry of a commit whose answer was lost.
            return job is not None and job.status == Status.SUCCEEDED

    def _give_up(self, cause: str | None) -> None:
        with self._db.write() as session:
            cleanup.discard(session, self._folder)
            if job := self._locked_job(session):
                job.worker_id = None
                if job.status == Status.RUNNING:
                    end_job(session, job, Status.FAILED, cause)

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, Problem):
            return error.detail
        if is_disk_full(error):
            return DISK_FULL
        if not (self._control.stop_flag[0] or isinstance(error, Stopped)):
            log.error("Job %s failed", self._job.id, exc_info=error)
        if isinstance(error, MemoryError):
            return "The job ran out of memory. Use fewer rows, columns or trees, or a larger machine."
        return f"The job failed on an internal error ({type(error).__name__}). The worker's log says where."

    def _set_progress(self, fraction: float) -> None:
        self._progress = min(max(self._progress, float(fraction)), 1.0)

    def _set_stage(self, stage: str) -> None:
        self._control.check()
        self._stage = stage

    def _report(self) -> bool:
        """Store the progress, or return False if the job is cancelled or taken away, or the disk runs low."""
        try:
            self._resources.require_room(_SHARE_OF_FREE_DISK)
        except OutOfSpace as error:
            self._out_of_space = error
            return False
        with self._db.write() as session:
            job = self._locked_job(session)
            if job is None or job.status != Status.RUNNING:
                return False
            job.progress = self._progress
            job.stage = "waiting for storage" if self._storage.is_waiting else self._stage
            return True

    def _locked_job(self, session: Session) -> JobRecord | None:
        """Lock and return the job, unless it was deleted or passed to another attempt."""
        job = session.get(JobRecord, self._job.id, with_for_update=True)
        return job if self._holds(job) else None

    def _holds(self, job: JobRecord | None) -> bool:
        return job is not None and job.attempt_id == self._id


@contextmanager
def stop_unless(is_wanted: Callable[[], bool], control: Control) -> Iterator[None]:
    """Poll `is_wanted` on another thread, and stop the work under `control` once it returns False."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_CHECK_SECONDS):
            if not retry(is_wanted):
                control.stop()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
