"""Has an idle worker run the subtasks of other workers' jobs."""

import logging
from collections.abc import Callable, Mapping
from functools import partial

from app.engine.control import Control, Stopped
from app.infra.db.records import find
from app.infra.memory import release_memory
from app.infra.resources import Resources
from app.jobs.kinds import JobKind
from app.jobs.subtasks import SubtaskWorker
from app.jobs.tables import JobRecord
from app.jobs.worker.attempt import stop_unless

log = logging.getLogger(__name__)


class Helper:
    """Opens one job at a time for this worker's `SubtaskWorker`, and none that has failed here."""

    def __init__(
        self,
        resources: Resources,
        kinds: Mapping[str, JobKind],
        worker: SubtaskWorker,
        is_idle: Callable[[], bool],
    ) -> None:
        self._resources, self._kinds, self._worker, self._is_idle = resources, kinds, worker, is_idle
        self._failed_jobs: set[str] = set()

    def help(self) -> None:
        """Work on the oldest job on offer, until it has no subtask left or this worker gets its own job."""
        job_id = min(self._worker.offered_jobs() - self._failed_jobs, default=None)
        if not (job_id and self._is_idle() and self._worker.has_work(job_id)):
            return
        control = Control(self._resources.settings.threads)
        try:
            with stop_unless(partial(self._worker.has_work, job_id), control):
                self._work_on(job_id, control)
        except BaseException as error:  # a panic in a Rust library is no Exception
            self._failed_jobs.add(job_id)
            if not isinstance(error, Stopped):
                log.error("A subtask of job %s failed, and is left to other workers", job_id, exc_info=error)
        release_memory()

    def _work_on(self, job_id: str, control: Control) -> None:
        with self._resources.db.read() as session:
            job = find(session, JobRecord, job_id)
        open_subtasks = self._kinds[job.kind].open_subtasks
        assert open_subtasks
        run = open_subtasks(self._resources, job.subject_id, control)
        self._worker.work_on(job_id, run, self._resources.storage, control, self._is_idle)
