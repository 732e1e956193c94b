"""The process that runs jobs."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from sqlalchemy import select

from app.infra.db.errors import DATABASE_AWAY, persist
from app.infra.db.records import new_id
from app.infra.memory import release_memory
from app.infra.resources import Resources
from app.jobs import cleanup, notifications, queue
from app.jobs.kinds import JobKind
from app.jobs.tables import JobRecord, Status
from app.jobs.worker.attempt import Attempt
from app.jobs.worker.helper import Assistant
from app.jobs.worker.recovery import MAX_CRASHES, Heartbeat

LOOK_SECONDS = 0.02
ASSIST_SECONDS = 0.25

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, resources: Resources, kinds: Iterable[JobKind]) -> None:
        self._id = new_id("worker")
        self._resources = resources
        self._kinds = {kind.name: kind for kind in kinds}
        self._heartbeat = Heartbeat(resources, self._id)
        self._capacity = resources.settings.concurrent_jobs
        self._slots = threading.Semaphore(self._capacity)
        self._next_in_line = threading.Lock()
        self._claiming = threading.Lock()
        self._attempts: set[Attempt] = set()
        self._news = threading.Event()

    def start(self) -> None:
        self._heartbeat.beat()
        queue.start_consuming(self._resources.db, self._id, self._capacity, self._run_job)
        notifications.listen(self._resources.db, self._news.set)

    def run_until(self, stop: threading.Event) -> None:
        """Work, then hand back the jobs in hand. Their threads live on, so the process must exit next."""
        assistant = Assistant(
            self._resources, self._kinds, self._id, lambda: not (self._attempts or stop.is_set())
        )
        beat_seconds = self._resources.settings.heartbeat_seconds
        chores = {
            partial(self._look_for_jobs, stop): 0,
            assistant.assist: ASSIST_SECONDS,
            self._tidy: beat_seconds,
        }
        for chore, seconds in chores.items():
            threading.Thread(target=_repeat, args=[chore, seconds, stop], daemon=True).start()
        _repeat(self._beat, beat_seconds, stop)
        self._claiming.acquire()  # for good: what is taken from the queue after this is recovered by another
        self._heartbeat.sign_off()

    def _beat(self) -> None:
        self._heartbeat.beat()
        self._heartbeat.recover_lost_jobs()

    def _tidy(self) -> None:
        cleanup.sweep(self._resources)
        queue.prune(self._resources.db)

    def _look_for_jobs(self, stop: threading.Event) -> None:
        """Start jobs promptly; DBOS itself looks once a second."""
        self._news.wait(notifications.UNHEARD_SECONDS)
        self._news.clear()
        # Again and again, because DBOS counts a job's place as free only a moment after the job has ended.
        while len(self._attempts) < self._capacity and self._is_any_queued() and not stop.is_set():
            queue.look_now()
            time.sleep(LOOK_SECONDS)

    def _is_any_queued(self) -> bool:
        with self._resources.db.read() as session:
            return bool(session.scalar(select(JobRecord.id).filter_by(status=Status.QUEUED).limit(1)))

    def _run_job(self, job_id: str) -> None:
        job = persist(lambda: self._load(job_id))
        if job is None or job.status != Status.QUEUED:
            return
        # A last try runs alone, so that no job fails for the crashes of its neighbour.
        with self._occupy(self._capacity if job.crashes == MAX_CRASHES - 1 else 1):
            attempt = Attempt(self._resources, job, self._id)
            with self._claiming:
                claimed = persist(attempt.claim)
            if claimed:
                self._attempts.add(attempt)
                try:
                    attempt.run(self._kinds.get(job.kind))
                finally:
                    self._attempts.remove(attempt)
                    self._news.set()
        release_memory()

    def _load(self, job_id: str) -> JobRecord | None:
        with self._resources.db.read() as session:
            return session.get(JobRecord, job_id)

    @contextmanager
    def _occupy(self, slots: int) -> Iterator[None]:
        with self._next_in_line:
            for _ in range(slots):
                self._slots.acquire()
        try:
            yield
        finally:
            self._slots.release(slots)


def _repeat(chore: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            chore()
        except DATABASE_AWAY:
            log.warning("The database is away; trying again")
        except Exception:
            log.exception("A chore of the worker failed")
        stop.wait(seconds)
