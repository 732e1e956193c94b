"""The DBOS queues of jobs and of subtasks. No other module calls DBOS.

A job is one workflow, which has the job's id and returns only when the job has ended. So an unfinished job is
always either in the queue or with a worker, from which DBOS can recover it. Each subtask is a workflow too,
whose id starts with its job's.
"""

import logging
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, StepOptions, WorkflowStatus
from dbos import error as dbos_errors
from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from app.infra.db.database import Database
from app.infra.db.errors import cannot_start
from app.jobs import notifications
from app.jobs.retries import retry

APPLICATION = "leafpath"
# These are stored with each workflow. A change would strand the jobs that the last release queued.
APPLICATION_VERSION = "1"
JOBS, SUBTASKS = "jobs", "subtasks"
_RUN_JOB, _RUN_SUBTASK = "run_job", "run_subtask"

_UNFINISHED = ["ENQUEUED", "PENDING"]
_SUBTASK_POLL_SECONDS = 0.5
_MAX_JOBS_PER_PRUNE = 200

SubtaskArguments = dict[str, Any]
"""These are the values, as JSON, that the job's own worker has settled for all its subtasks."""


class Subtask(NamedTuple):
    """A subtask is a range of a job's items, such as trees, that any worker may work on."""

    job_id: str
    start: int
    stop: int
    arguments: SubtaskArguments

    @property
    def id(self) -> str:
        return f"{self.job_id}/{self.start}"


def migrate_queue(db: Database) -> None:
    try:
        DBOS.migrate(db.url.render_as_string(hide_password=False))
    except DBAPIError as error:
        raise cannot_start(error) from None


def start_consuming(
    db: Database,
    worker_id: str,
    concurrent_jobs: int,
    try_job: Callable[[str], bool],
    try_subtask: Callable[[Subtask], str | None],
) -> None:
    """Have DBOS run workflows in this process, each on a thread of its own.

    `try_job` returns whether the job has ended, and `try_subtask` returns the storage key of its result.
    """
    DBOS(
        config={
            "name": APPLICATION,
            "application_version": APPLICATION_VERSION,
            "executor_id": worker_id,
            "system_database_engine": db.engine,
            "serializer": DBOSPortableJSONSerializer(),
            "run_migrations": False,
            "log_level": "WARNING",
        }
    )
    logging.getLogger("dbos").addFilter(_is_worth_logging)
    # A job's own errors never get this far. Any other would end the workflow and strand the job.
    job_step = StepOptions(name="try_job", retries_allowed=True, max_attempts=sys.maxsize, backoff_rate=1)

    # The job's row counts the crashes, since DBOS would count a clean restart as one.
    @DBOS.workflow(name=_RUN_JOB, max_recovery_attempts=None)
    def run_job(job_id: str) -> None:
        # DBOS retries its own queries after a lost connection or a lock, but not a full disk or an I/O error.
        while not retry(partial(DBOS.run_step, job_step, try_job, job_id)):
            pass

    @DBOS.workflow(name=_RUN_SUBTASK, max_recovery_attempts=None)
    def run_subtask(*fields: Any) -> str | None:
        return DBOS.run_step(StepOptions(name="try_subtask"), try_subtask, Subtask(*fields))

    # This comes before the launch, or DBOS would take a second to notice the queues.
    client = _client(db.engine)
    client.register_queue(JOBS, worker_concurrency=concurrent_jobs, on_conflict="always_update")
    client.register_queue(
        SUBTASKS,
        partition_worker_concurrency=1,  # a worker has at most one subtask of each job
        polling_interval_sec=_SUBTASK_POLL_SECONDS,
        on_conflict="always_update",
    )
    DBOS.launch()


def poll_now(queue_name: str) -> None:
    """Have this process look for work at once, instead of at its next poll."""
    DBOS.wake_queue(queue_name)


def enqueue_job(session: Session, job_id: str) -> None:
    _enqueue(session, EnqueueOptions(queue_name=JOBS, workflow_name=_RUN_JOB, workflow_id=job_id), job_id)
    notifications.notify(session)


def enqueue_subtasks(session: Session, subtasks: Iterable[Subtask]) -> None:
    for position, subtask in enumerate(subtasks, 1):
        options = EnqueueOptions(
            queue_name=SUBTASKS,
            workflow_name=_RUN_SUBTASK,
            workflow_id=subtask.id,
            queue_partition_key=subtask.job_id,
            priority=position,
        )
        _enqueue(session, options, *subtask)


def put_back(db: Database, subtask: Subtask) -> None:
    """Return a subtask that this worker has to its place in the queue."""
    with suppress(dbos_errors.DBOSNonExistentWorkflowError):
        _client(db.engine).resume_workflow(subtask.id)


def cancel(db: Database, job_id: str) -> None:
    """Cancel the workflows of a job and of its subtasks. DBOS does not interrupt those that are running."""
    workflows = _list(db, workflow_id_prefix=job_id, status=_UNFINISHED)
    _client(db.engine).cancel_workflows([workflow.workflow_id for workflow in workflows])


def recover(worker_id: str) -> None:
    """Return all that a worker has taken to its place in the queue."""
    DBOS.recover_workflows([worker_id])


def busy_workers(db: Database) -> set[str]:
    """Return the workers that have taken something from a queue and not finished it."""
    return {workflow.executor_id for workflow in _list(db, status="PENDING") if workflow.executor_id}


def list_subtasks(db: Database, job_ids: Collection[str]) -> list[Subtask]:
    workflows = _list(db, workflow_id_prefix=[f"{job_id}/" for job_id in job_ids], load_input=True)
    subtasks = [Subtask(*workflow.input["args"]) for workflow in workflows if workflow.input]
    return sorted(subtasks, key=lambda subtask: subtask.start)


def count_unfinished_subtasks(db: Database, job_id: str, limit: int | None = None) -> int:
    return len(_list(db, workflow_id_prefix=f"{job_id}/", status=_UNFINISHED, limit=limit))


def subtask_results(db: Database, job_id: str) -> dict[str, str | None]:
    """Return the storage key of each subtask's result, by the subtask's id."""
    workflows = _list(db, workflow_id_prefix=f"{job_id}/", status="SUCCESS", load_output=True)
    return {workflow.workflow_id: workflow.output for workflow in workflows}


def finished_jobs(db: Database) -> dict[str, str]:
    """Map some finished workflows' ids to their jobs' ids. The two differ for a job that 0.1.0 queued."""
    workflows = _list(
        db,
        name=_RUN_JOB,
        status=["SUCCESS", "ERROR", "CANCELLED"],
        limit=_MAX_JOBS_PER_PRUNE,
        load_input=True,
    )
    return {workflow.workflow_id: workflow.input["args"][0] for workflow in workflows if workflow.input}


def delete(db: Database, workflow_ids: Iterable[str]) -> None:
    _client(db.engine).delete_workflows(list(workflow_ids))


def _enqueue(session: Session, options: EnqueueOptions, *arguments: Any) -> None:
    options["app_version"] = APPLICATION_VERSION
    _client(session.get_bind().engine).enqueue_in_transaction(session, options, *arguments)


def _list(
    db: Database, load_input: bool = False, load_output: bool = False, **filters: Any
) -> list[WorkflowStatus]:
    return _client(db.engine).list_workflows(load_input=load_input, load_output=load_output, **filters)


@cache
def _client(engine: Engine) -> DBOSClient:
    return DBOSClient(
        system_database_engine=engine,
        application_name=APPLICATION,
        serializer=DBOSPortableJSONSerializer(),
        retry_connection_errors=False,
        lazy=True,
    )


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drop DBOS's reports that a running workflow was cancelled, put back or deleted, as is routine."""
    error = record.exc_info[1] if record.exc_info else None
    routine = dbos_errors.DBOSAwaitedWorkflowCancelledError, dbos_errors.DBOSNonExistentWorkflowError
    return not (isinstance(error, routine) or str(record.msg).endswith("recorded outcome"))
