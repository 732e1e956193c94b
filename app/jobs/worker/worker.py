"""The worker, which runs the jobs that DBOS gives it, and the threads that support them."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from sqlalchemy import select

from app.infra.db.records import new_id
from app.infra.memory import release_memory
from app.infra.resources import Resources
from app.jobs import cleanup, notifications, queue
from app.jobs.kinds import JobKind
from app.jobs.retries import repeat, retry
from app.jobs.subtasks import SubtaskWorker
from app.jobs.tables import JobRecord, Status
from app.jobs.worker.attempt import Attempt
from app.jobs.worker.helper import Helper
from app.jobs.worker.recovery import MAX_CRASHES, Heartbeat

_QUEUE_POLL_SECONDS, _HELPER_POLL_SECONDS = 0.02, 0.1


class Worker:
    def __init__(self, resources: Resources, kinds: Iterable[JobKind]) -> None:
        self._id = new_id("worker")
        self._resources, self._db = resources, resources.db
        self._kinds = {kind.name: kind for kind in kinds}
        self._heartbeat = Heartbeat(resources, self._id)
        self._subtasks = SubtaskWorker(resources.db)
        self._capacity = resources.settings.concurrent_jobs
        self._slots = threading.Semaphore(self._capacity)
        self._next_in_line = threading.Lock()
        self._claiming = threading.Lock()
        self._attempts: set[Attempt] = set()
        self._notified = threading.Event()

    def start(self) -> None:
        self._heartbeat.beat()
        queue.start_consuming(self._db, self._id, self._capacity, self._try_job, self._subtasks.try_subtask)

    def run_until(self, stop: threading.Event) -> None:
        """Work until `stop`, then requeue our jobs. Their threads live on, so the process must exit next."""
        notifications.listen(self._db, self._notified.set, stop)
        helper = Helper(
            self._resources, self._kinds, self._subtasks, lambda: not (self._attempts or stop.is_set())
        )
        heartbeat_seconds = self._resources.settings.heartbeat_seconds
        for work, pause_seconds in [
            (partial(self._poll_for_jobs, stop), 0),
            (helper.help, _HELPER_POLL_SECONDS),
            (self._heartbeat.recover_lost_jobs, heartbeat_seconds),
            (partial(cleanup.clean_up, self._resources), heartbeat_seconds),
        ]:
            threading.Thread(target=repeat, args=[work, pause_seconds, stop], daemon=True).start()
        repeat(self._heartbeat.beat, heartbeat_seconds, stop)
        self._claiming.acquire()  # for good, so another worker recovers what DBOS gives us after this
        self._heartbeat.sign_off()

    def _poll_for_jobs(self, stop: threading.Event) -> None:
        """Start a job as soon as it is queued. DBOS itself polls only once a second."""
        self._notified.wait(notifications.FALLBACK_POLL_SECONDS)
        self._notified.clear()
        # DBOS frees a job's place only a moment after its end, so one poll is not enough.
        while len(self._attempts) < self._capacity and self._is_any_queued() and not stop.is_set():
            queue.poll_now(queue.JOBS)
            time.sleep(_QUEUE_POLL_SECONDS)

    def _is_any_queued(self) -> bool:
        with self._db.read() as session:
            return bool(session.scalar(select(JobRecord.id).filter_by(status=Status.QUEUED).limit(1)))

    def _try_job(self, job_id: str) -> bool:
        """Make an attempt at a job if it is queued, and return whether the job has ended."""
        job = retry(partial(self._load, job_id))
        if job and job.status == Status.QUEUED:
            self._attempt(job)
            release_memory()
        elif job and job.status == Status.RUNNING:
            time.sleep(1)  # a worker that was taken for dead has claimed it, and may yet die
        job = retry(partial(self._load, job_id))
        return job is None or job.ended

    def _load(self, job_id: str) -> JobRecord | None:
        with self._db.read() as session:
            return session.get(JobRecord, job_id)

    def _attempt(self, job: JobRecord) -> None:
        # A last try runs alone, so that no job fails for the crashes of its neighbour.
        with self._occupy(self._capacity if job.crashes == MAX_CRASHES - 1 else 1):
            attempt = Attempt(self._resources, job, self._id, self._subtasks)
            with self._claiming:
                if not retry(attempt.claim):
                    return
            self._attempts.add(attempt)
            try:
                attempt.run(self._kinds.get(job.kind))
            finally:
                self._attempts.remove(attempt)
                self._notified.set()

    @contextmanager
    def _occupy(self, n_slots: int) -> Iterator[None]:
        with self._next_in_line:
            for _ in range(n_slots):
                self._slots.acquire()
        try:
            yield
        finally:
            self._slots.release(n_slots)
