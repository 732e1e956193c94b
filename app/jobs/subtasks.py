"""Cuts a large job into tasks, which idle workers take.

The job's own worker takes tasks too, and waits only for those that others have in hand, so no job waits for
a free worker. A finished task is a file in storage, which outlives any worker, the job's own included.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from sqlalchemy import ColumnElement, Select, delete, func, select, update
from sqlalchemy.orm import Session

from app.engine.control import Control, Stopped
from app.infra.db.errors import persist
from app.infra.db.records import new_id
from app.infra.resources import Resources
from app.infra.scratch import scratch_path
from app.infra.storage import FileGone
from app.jobs import cleanup
from app.jobs.tables import JobRecord, Status, SubtaskArguments, TaskRecord, WorkerRecord, job_folder

MAX_TASKS = 200
WAIT_SECONDS = 0.1

SubtaskRunner = Callable[[SubtaskArguments, range, Path, Control], None]
"""Writes the result for a range of items to the path. Every worker must write the same."""


class SubtaskCoordinator:
    """The workers that can share a job, as seen from the attempt that runs it."""

    def __init__(self, resources: Resources, job_id: str, attempt_id: str, worker_id: str) -> None:
        self._resources, self._db = resources, resources.db
        self._job_id, self._attempt_id, self._worker_id = job_id, attempt_id, worker_id
        self._tasks = select(TaskRecord).filter_by(job_id=job_id).order_by(TaskRecord.start)

    def divide(self, items: range, seconds_each: float, terms: SubtaskArguments) -> bool:
        """Offer the items as tasks, unless that gains nothing. `seconds_each` is a guess, for one core."""
        settings = self._resources.settings
        rounds = max(settings.task_seconds / seconds_each, len(items) / MAX_TASKS / settings.threads)
        size = math.ceil(rounds) * settings.threads
        return len(items) >= 2 * size and persist(partial(self._offer, items, size, terms))

    def gather(self, run: SubtaskRunner, control: Control) -> Iterator[Path]:
        """Work until every task is done, then give their results in order. Each path lasts until the next."""
        tasks = persist(self._list)
        while (n_done := sum(task.done for task in tasks)) < len(tasks):
            control.check()
            part = control.part(n_done / len(tasks), (n_done + 1) / len(tasks))
            part.on_progress(0)
            if task := persist(self._take_next):
                perform(self._resources, task, run, part)
            else:
                time.sleep(WAIT_SECONDS)
            tasks = persist(self._list)
        for task in tasks:
            control.check()
            with ExitStack() as files:
                try:
                    path = files.enter_context(self._resources.storage.local_path(_result_key(task)))
                except FileGone:  # a backup's database may name a result that was swept before it was copied
                    path = files.enter_context(scratch_path())
                    run(task.terms, range(task.start, task.stop), path, control.part(1, 1))
                yield path

    def _offer(self, items: range, size: int, terms: SubtaskArguments) -> bool:
        with self._db.write() as session:
            self._confirm_job(session)
            if earlier := session.scalars(self._tasks).all():
                if (earlier[0].start, earlier[-1].stop, earlier[0].terms) == (items.start, items.stop, terms):
                    return True
                session.execute(delete(TaskRecord).filter_by(job_id=self._job_id))
            if session.scalar(select(func.count(WorkerRecord.id))) == 1:
                return False
            session.add_all(
                TaskRecord(job_id=self._job_id, start=start, stop=min(start + size, items.stop), terms=terms)
                for start in items[::size]
            )
            return True

    def _list(self) -> list[TaskRecord]:
        with self._db.read() as session:
            if tasks := list(session.scalars(self._tasks)):
                return tasks
        raise Stopped  # the job has ended without us

    def _take_next(self) -> TaskRecord | None:
        with self._db.write() as session:
            self._confirm_job(session)
            return take(session, self._tasks, self._worker_id)

    def _confirm_job(self, session: Session) -> None:
        job = session.get(JobRecord, self._job_id, with_for_update=True)
        if job is None or (job.status, job.attempt_id) != (Status.RUNNING, self._attempt_id):
            raise Stopped


def take(session: Session, candidates: Select[TaskRecord], worker_id: str) -> TaskRecord | None:
    """Claim the first candidate that no other worker has. One that this worker dropped counts as free."""
    free = candidates.where(~TaskRecord.done, func.coalesce(TaskRecord.worker_id, worker_id) == worker_id)
    if task := session.scalar(free.limit(1).with_for_update(of=TaskRecord, skip_locked=True)):
        task.worker_id, task.attempt_id, task.tries = worker_id, new_id("attempt"), task.tries + 1
    return task


def perform(resources: Resources, task: TaskRecord, run: SubtaskRunner, control: Control) -> None:
    """Carry out a claimed task, and store its result."""
    with scratch_path() as path:
        run(task.terms, range(task.start, task.stop), path, control)
        resources.storage.put(_result_key(task), path)
    persist(partial(_finish, resources, task))


def _finish(resources: Resources, task: TaskRecord) -> None:
    ours = update(TaskRecord).filter_by(job_id=task.job_id, attempt_id=task.attempt_id)
    with resources.db.write() as session:
        if not session.scalar(ours.values(done=True, worker_id=None).returning(TaskRecord.done)):
            cleanup.discard(session, _attempt_folder(task))


def release_tasks(session: Session, *held: ColumnElement[bool]) -> None:
    """Free these tasks for any worker to take."""
    session.execute(update(TaskRecord).where(~TaskRecord.done, *held).values(worker_id=None, attempt_id=None))


def drop_tasks(session: Session, job_id: str) -> None:
    if session.scalars(delete(TaskRecord).filter_by(job_id=job_id).returning(TaskRecord.start)).all():
        cleanup.discard(session, _folder(job_id))


def _folder(job_id: str) -> str:
    return f"{job_folder(job_id)}/tasks"


def _attempt_folder(task: TaskRecord) -> str:
    return f"{_folder(task.job_id)}/{task.attempt_id}"


def _result_key(task: TaskRecord) -> str:
    return f"{_attempt_folder(task)}/result"
