"""The DBOS queue. It only carries a job's id to some worker; the job's own row holds its state.

Whoever sets a job to `queued` dispatches it in the same transaction. A job dispatched twice still runs
once, because a worker has to claim the row.
"""

from collections.abc import Callable
from functools import cache

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from app.infra.db.database import Database
from app.infra.db.errors import cannot_start
from app.jobs import notifications

APPLICATION = "leafpath"
# Constant, or an upgrade would strand the jobs that the release before it queued.
APPLICATION_VERSION = "1"
QUEUE = "jobs"
WORKFLOW = "run_job"
_MOST_PRUNED = 1000


def migrate_queue(db: Database) -> None:
    try:
        DBOS.migrate(db.url.render_as_string(hide_password=False))
    except DBAPIError as error:
        raise cannot_start(error) from None


def dispatch(session: Session, job_id: str) -> None:
    options = EnqueueOptions(queue_name=QUEUE, workflow_name=WORKFLOW, app_version=APPLICATION_VERSION)
    _client(session.get_bind().engine).enqueue_in_transaction(session, options, job_id)
    notifications.notify(session)


@cache
def _client(engine: Engine) -> DBOSClient:
    return DBOSClient(
        system_database_engine=engine,
        application_name=APPLICATION,
        serializer=DBOSPortableJSONSerializer(),
        retry_connection_errors=False,
        lazy=True,
    )


def start_consuming(db: Database, worker_id: str, concurrency: int, run_job: Callable[[str], None]) -> None:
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

    # The job's row limits the tries. DBOS's own count would take a clean restart for a crash.
    @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
    def workflow(job_id: str) -> None:
        run_job(job_id)  # it is safe to repeat, so it needs no recorded step

    # Before the launch, or DBOS takes a second to notice the queue.
    _client(db.engine).register_queue(QUEUE, worker_concurrency=concurrency, on_conflict="always_update")
    DBOS.launch()


def look_now() -> None:
    """Have this process look for work at once, instead of at its next poll."""
    DBOS.wake_queue(QUEUE)


def busy_workers(db: Database) -> set[str]:
    """The workers that took something from the queue and have not finished it."""
    pending = _client(db.engine).list_workflows(status="PENDING", load_input=False, load_output=False)
    return {workflow.executor_id for workflow in pending if workflow.executor_id}


def prune(db: Database) -> None:
    """Delete the queue's records of finished work. The jobs' own rows stay."""
    client = _client(db.engine)
    finished = client.list_workflows(
        status=["SUCCESS", "ERROR"], limit=_MOST_PRUNED, load_input=False, load_output=False
    )
    if finished:
        client.delete_workflows([workflow.workflow_id for workflow in finished])


def take_back_from(worker_id: str) -> None:
    DBOS.recover_workflows([worker_id])
