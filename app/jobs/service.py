"""The operations on jobs that the API, the features and the workers call."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from app.audit import service as audit
from app.errors import Conflict, TooBusy
from app.infra.db.database import Database
from app.infra.db.errors import DATABASE_UNAVAILABLE
from app.infra.db.records import find, new_id, now
from app.infra.resources import Resources
from app.jobs import notifications, queue
from app.jobs.kinds import JobKind
from app.jobs.schemas import Job, JobQuery
from app.jobs.tables import UNFINISHED, JobInput, JobRecord, JobSubject, Status, WorkerRecord, job_folder
from app.pagination import Page, paginate
from app.settings import PREFIX, Settings

NO_LIVE_WORKER = "no live worker"
MAX_MISSED_HEARTBEATS = 8
_RETRY_SECONDS = 10


def enqueue(
    session: Session, kind: JobKind, subject_id: str, uses: Iterable[str] = (), job_id: str | None = None
) -> JobRecord:
    """Queue a job, if the caller's transaction commits.

    `uses` names what the job reads. Find those with `lock=True` first, so that none is deleted meanwhile.
    `job_id` is for a caller that has already put files in the job's folder.
    """
    inputs = [JobInput(resource_id=resource_id) for resource_id in set(uses)]
    job = JobRecord(id=job_id or new_id("job"), kind=kind.name, subject_id=subject_id, inputs=inputs)
    session.add(job)
    session.flush()
    queue.enqueue_job(session, job.id)
    return job


def refuse_if_in_use(session: Session, resource_id: str) -> None:
    """Raise a 409 if an unfinished job reads or makes the resource. Find it with `lock=True` first."""
    needs_it = or_(JobRecord.subject_id == resource_id, JobRecord.inputs.any(resource_id=resource_id))
    if job_id := session.scalar(
        select(JobRecord.id).where(JobRecord.status.in_(UNFINISHED), needs_it).limit(1)
    ):
        raise Conflict(f"Job {job_id} is using {resource_id}. Wait for the job to end, or cancel it.")


def stream_result(resources: Resources, subject: JobSubject, file_key: str | None) -> Iterator[bytes]:
    """Return the content of the file that a job wrote for `subject`, or raise a 409 if there is none."""
    if file_key is None:
        waiting = f"Wait for it with GET /v1/jobs/{subject.job_id}?wait=60."
        remedy = (subject.error or "Start another.") if subject.job.ended else waiting
        raise Conflict(f"There is no result: the job's status is {subject.status}. {remedy}")
    content = resources.storage.stream(file_key)
    with resources.db.write() as session:
        audit.record(session, "result.exported", subject.id, kind=subject.noun)
    return content


def delete_subject(resources: Resources, table: type[JobSubject], subject_id: str) -> None:
    """Delete what a job made, with the job and its files. Raise a 409 if an unfinished job needs it."""
    with resources.db.write() as session:
        subject = find(session, table, subject_id, lock=True)
        refuse_if_in_use(session, subject_id)
        session.delete(subject)
        if table.noun == "model":
            audit.record(session, "model.deleted", subject_id)
        else:
            audit.record(session, "result.deleted", subject_id, kind=table.noun)
    resources.storage.delete_folder(job_folder(subject.job_id))


def list_jobs(resources: Resources, page: JobQuery) -> Page[Job]:
    query = select(JobRecord).filter_by(status=page.status) if page.status else select(JobRecord)
    with resources.db.read() as session:
        workers = live_workers(session, resources.settings)
        return paginate(session, query, page, lambda record: _describe(record, workers))


def _describe(record: JobRecord, workers: Collection[str]) -> Job:
    job = Job.model_validate(record)
    has_worker = record.worker_id in workers if record.worker_id else bool(workers)
    return job if record.ended or has_worker else job.model_copy(update={"stage": NO_LIVE_WORKER})


def count_jobs(db: Database) -> dict[str, int]:
    """Return the number of jobs with each status."""
    query = select(JobRecord.status, func.count()).group_by(JobRecord.status)
    with db.read() as session:
        return dict(session.execute(query).all())


def get_job(resources: Resources, job_id: str) -> Job:
    with resources.db.read() as session:
        return _describe(find(session, JobRecord, job_id), live_workers(session, resources.settings))


def unfinished_among(db: Database, job_ids: Collection[str]) -> set[str]:
    query = select(JobRecord.id).where(JobRecord.id.in_(job_ids), JobRecord.status.in_(UNFINISHED))
    with db.read() as session:
        return set(session.scalars(query))


def cancel_job(db: Database, job_id: str) -> Job:
    with db.write() as session:
        job = find(session, JobRecord, job_id, lock=True)
        if not job.ended:
            end_job(session, job, Status.CANCELLED)
        elif job.status != Status.CANCELLED:
            raise Conflict(f"The job has already {job.status}, so there is nothing to cancel.")
    with suppress(*DATABASE_UNAVAILABLE):  # the row has decided, and the workflow would end on reading it
        queue.cancel(db, job_id)
    return Job.model_validate(job)


def end_job(session: Session, job: JobRecord, status: Status, error: str | None = None) -> None:
    job.status, job.error, job.stage, job.finished_at = status, error, None, now()
    if status is Status.SUCCEEDED:
        job.progress = 1.0
    notifications.notify(session)


def delete_job(db: Database, job_id: str) -> None:
    with db.write() as session:
        job = find(session, JobRecord, job_id, lock=True)
        if not job.ended:
            raise Conflict(f"The job is still {job.status}. Cancel it first.")
        if job.status == Status.SUCCEEDED:
            raise Conflict(f"The job made {job.subject_id}. Delete that, and the job goes with it.")
        session.delete(job)


def refuse_if_queue_is_full(resources: Resources) -> None:
    """Raise a 429 if too many jobs are queued, or a 507 if the disk is low.

    This takes no lock, so requests that come at the same moment may pass the limit together.
    """
    resources.require_room()
    with resources.db.read() as session:
        waiting = session.execute(select(func.count()).where(JobRecord.status == Status.QUEUED)).scalar_one()
    if waiting >= resources.settings.max_queued_jobs:
        raise TooBusy(
            f"The queue is full, at {waiting:,} jobs. Try again when some have started, cancel some, "
            f"add a worker, or raise {PREFIX}MAX_QUEUED_JOBS.",
            retry_after=_RETRY_SECONDS,
        )


def live_workers(session: Session, settings: Settings) -> set[str]:
    """Return the ids of the workers that have sent a heartbeat lately."""
    since = database_time(session) - timedelta(seconds=MAX_MISSED_HEARTBEATS * settings.heartbeat_seconds)
    return set(session.scalars(select(WorkerRecord.id).where(WorkerRecord.heartbeat_at > since)))


def database_time(session: Session) -> datetime:
    """Return the time by the one clock that all machines share."""
    if session.get_bind().dialect.name == "sqlite":
        return now()
    return session.execute(select(func.now())).scalar_one()
