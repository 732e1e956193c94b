"""A worker's help with the tasks of other workers' jobs."""

import logging
from collections.abc import Callable, Mapping
from functools import partial

from sqlalchemy import Select, select

from app.engine.control import Control, Stopped
from app.infra.db.errors import persist
from app.infra.memory import release_memory
from app.infra.resources import Resources
from app.jobs.kinds import JobKind
from app.jobs.subtasks import perform, release_tasks, take
from app.jobs.tables import UNFINISHED, JobRecord, TaskRecord
from app.jobs.watching import stop_unless

# After that a task is left to its job's own worker, whose error or crash is then the job's.
MAX_TRIES = 2

log = logging.getLogger(__name__)


class Assistant:
    def __init__(
        self, resources: Resources, kinds: Mapping[str, JobKind], worker_id: str, is_idle: Callable[[], bool]
    ) -> None:
        self._resources, self._db = resources, resources.db
        self._kinds, self._worker_id, self._is_idle = kinds, worker_id, is_idle
        self._failed_job_id = ""

    def assist(self) -> None:
        """Work on the oldest job that has a free task, until it has none or this worker is needed."""
        if not self._is_idle():
            return
        candidates = self._candidates()
        with self._db.read() as session:
            task = session.scalar(candidates.limit(1))
            job = session.get(JobRecord, task.job_id) if task else None
        if job is None:
            return
        control = Control(self._resources.settings.threads)
        try:
            with stop_unless(partial(self._is_unfinished, job.id), control):
                self._work_on(job, candidates.where(TaskRecord.job_id == job.id), control)
        except BaseException as error:  # a panic in a Rust library is no Exception
            self._failed_job_id = job.id
            if not isinstance(error, Stopped):
                log.error("A task of job %s failed, and is left to other workers", job.id, exc_info=error)
            persist(partial(self._release, job.id))
        release_memory()

    def _candidates(self) -> Select[TaskRecord]:
        kinds = [name for name, kind in self._kinds.items() if kind.open_tasks]
        return (
            select(TaskRecord)
            .join(JobRecord)
            .where(JobRecord.status.in_(UNFINISHED), JobRecord.kind.in_(kinds))
            .where(JobRecord.id != self._failed_job_id, JobRecord.worker_id.is_distinct_from(self._worker_id))
            .where(TaskRecord.attempt_id.is_(None), TaskRecord.tries < MAX_TRIES)
            .order_by(TaskRecord.job_id, TaskRecord.start)
        )

    def _work_on(self, job: JobRecord, candidates: Select[TaskRecord], control: Control) -> None:
        open_tasks, run = self._kinds[job.kind].open_tasks, None
        assert open_tasks
        while self._is_idle() and (task := self._take(candidates)):
            # Opened after the claim, so that a crash while loading the data counts as a try.
            run = run or open_tasks(self._resources, job.subject_id, control)
            perform(self._resources, task, run, control)

    def _take(self, candidates: Select[TaskRecord]) -> TaskRecord | None:
        with self._db.write() as session:
            return take(session, candidates, self._worker_id)

    def _release(self, job_id: str) -> None:
        with self._db.write() as session:
            release_tasks(session, TaskRecord.job_id == job_id, TaskRecord.worker_id == self._worker_id)

    def _is_unfinished(self, job_id: str) -> bool:
        with self._db.read() as session:
            return session.scalar(select(JobRecord.status).filter_by(id=job_id)) in UNFINISHED
