"""Divides a large job into subtasks, which its own worker and any idle ones run.

A finished subtask is a file in storage, so it outlives any worker, the job's own included.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sqlalchemy import func, select

from app.engine.control import Control, Stopped
from app.infra.db.database import Database
from app.infra.db.records import new_id
from app.infra.resources import Resources
from app.infra.scratch import scratch_path
from app.infra.storage import FileGone, Storage
from app.jobs import cleanup, queue
from app.jobs.queue import Subtask, SubtaskArguments
from app.jobs.retries import retry
from app.jobs.tables import JobRecord, Status, WorkerRecord, subtasks_folder

MAX_SUBTASKS = 200
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS, _OFFER_CHECK_SECONDS = 0.01, 0.2, 2.0

SubtaskRunner = Callable[[SubtaskArguments, range, Path, Control], None]
"""A runner writes the result for a range of items to the path. Every worker must write the same bytes."""


class SubtaskCoordinator:
    """Lets an attempt at a job divide its work into subtasks, and gather their results."""

    def __init__(self, resources: Resources, worker: "SubtaskWorker", job_id: str, attempt_id: str) -> None:
        self._resources, self._db, self._worker = resources, resources.db, worker
        self._job_id, self._attempt_id = job_id, attempt_id
        self._subtasks: list[Subtask] = []

    def divide(self, items: range, seconds_each: float, arguments: SubtaskArguments) -> bool:
        """Queue the items as subtasks, or return False if that would gain nothing.

        `seconds_each` is a rough guess at one item's time on one core. A job may divide its work only once.
        """
        settings = self._resources.settings
        rounds = max(settings.task_seconds / seconds_each, len(items) / MAX_SUBTASKS / settings.threads)
        size = math.ceil(rounds) * settings.threads
        if len(items) >= 2 * size:
            self._subtasks = retry(partial(self._enqueue, items, size, arguments))
        return bool(self._subtasks)

    def gather(self, run: SubtaskRunner, control: Control) -> Iterator[Path]:
        """Work until all subtasks are done, then yield their results in order. Each lasts until the next."""
        storage = self._resources.storage
        self._worker.work_on(self._job_id, run, storage, control)
        keys = retry(partial(queue.subtask_results, self._db, self._job_id))
        for subtask in self._subtasks:
            control.check()
            with ExitStack() as files:
                path = None
                # A backup's database may name a result that was swept before the files were copied.
                with suppress(FileGone):
                    if key := keys.get(subtask.id):
                        path = files.enter_context(storage.local_path(key))
                if path is None:
                    path = files.enter_context(scratch_path())
                    run(subtask.arguments, range(subtask.start, subtask.stop), path, control.part(1, 1))
                yield path

    def _enqueue(self, items: range, size: int, arguments: SubtaskArguments) -> list[Subtask]:
        """Return an earlier attempt's subtasks, or queue new ones unless this worker is alone."""
        if earlier := queue.list_subtasks(self._db, [self._job_id]):
            if range(earlier[0].start, earlier[-1].stop) == items and earlier[0].arguments == arguments:
                return earlier
            queue.delete(self._db, (subtask.id for subtask in earlier))
        with self._db.write() as session:
            job = session.get(JobRecord, self._job_id, with_for_update=True)
            if job is None or (job.status, job.attempt_id) != (Status.RUNNING, self._attempt_id):
                raise Stopped
            if not earlier and session.scalar(select(func.count(WorkerRecord.id))) == 1:
                return []
            subtasks = [
                Subtask(job.id, start, min(start + size, items.stop), arguments) for start in items[::size]
            ]
            queue.enqueue_subtasks(session, subtasks)
        return subtasks


@dataclass
class _OpenJob:
    """This is a job whose data the worker has loaded, so that it can run the job's subtasks."""

    run: SubtaskRunner
    storage: Storage
    control: Control
    error: BaseException | None = None
    # It is held while a subtask runs.
    lock: threading.Condition = field(default_factory=threading.Condition)


class SubtaskWorker:
    """Runs the subtasks that DBOS gives to this process, if their job is open here.

    DBOS gives subtasks to every worker, busy or not. So one whose job is not open is put back, and its
    thread then waits until the job is opened. That fills this worker's one place for the job's subtasks, so
    DBOS gives it no more.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._open_jobs: dict[str, _OpenJob] = {}
        self._offers: dict[str, threading.Event] = {}

    def offered_jobs(self) -> set[str]:
        """Return the ids of the jobs whose subtasks this worker could help with."""
        return set(self._offers)

    def has_work(self, job_id: str) -> bool:
        """Return whether the job has a subtask that is neither finished nor cancelled."""
        return retry(partial(queue.count_unfinished_subtasks, self._db, job_id, limit=1)) > 0

    def work_on(
        self,
        job_id: str,
        run: SubtaskRunner,
        storage: Storage,
        control: Control,
        is_available: Callable[[], bool] = lambda: True,
    ) -> None:
        """Keep a job open until it has no subtask left. An error in one that runs here is raised here."""
        job, total, pause = _OpenJob(run, storage, control), 0, _MIN_PAUSE_SECONDS
        count = partial(queue.count_unfinished_subtasks, self._db, job_id)
        with job.lock:
            try:
                while is_available() and (left := retry(count)):
                    control.check()
                    total = max(total, left)
                    job.control = control.part(1 - left / total, 1 - (left - 1) / total)
                    job.control.on_progress(0)
                    self._open_jobs[job_id] = job
                    if offer := self._offers.get(job_id):
                        offer.set()
                    # DBOS frees a subtask's place only a moment after its end, so one poll is not enough.
                    queue.poll_now(queue.SUBTASKS)
                    has_run = job.lock.wait(pause)
                    pause = _MIN_PAUSE_SECONDS if has_run else min(2 * pause, _MAX_PAUSE_SECONDS)
                    if job.error:
                        raise job.error
            finally:
                self._open_jobs.pop(job_id, None)

    def try_subtask(self, subtask: Subtask) -> str | None:
        """Run a subtask and return the storage key of its result, or else put it back in the queue."""
        job_id = subtask.job_id
        if key := self._run_if_open(subtask):
            if not self.has_work(job_id):  # the job has ended, and its files may have been swept already
                retry(partial(self._discard, key.rpartition("/")[0]))
        elif self.has_work(job_id):
            retry(partial(queue.put_back, self._db, subtask))
            opened = self._offers[job_id] = threading.Event()
            while not opened.wait(_OFFER_CHECK_SECONDS) and self.has_work(job_id):
                pass
            del self._offers[job_id]
        return key

    def _run_if_open(self, subtask: Subtask) -> str | None:
        if job := self._open_jobs.get(subtask.job_id):
            with job.lock:
                job.lock.notify()
                try:
                    if self._open_jobs.get(subtask.job_id) is job:  # it may have been closed meanwhile
                        return perform(subtask, job.run, job.storage, job.control)
                except BaseException as error:  # a panic in a Rust library is no Exception
                    job.error = error
        return None

    def _discard(self, folder: str) -> None:
        with self._db.write() as session:
            cleanup.discard(session, folder)


def perform(subtask: Subtask, run: SubtaskRunner, storage: Storage, control: Control) -> str:
    """Run a subtask, store its result under a new key, and return that key."""
    key = f"{subtasks_folder(subtask.job_id)}/{new_id('attempt')}/result"
    with scratch_path() as path:
        run(subtask.arguments, range(subtask.start, subtask.stop), path, control)
        storage.put(key, path)
    return key
