"""All that happens when a job ends, however it does."""

from sqlalchemy.orm import Session

from app.infra.db.records import now
from app.jobs import notifications
from app.jobs.subtasks import drop_tasks
from app.jobs.tables import JobRecord, Status


def end_job(session: Session, job: JobRecord, status: Status, error: str | None = None) -> None:
    job.status, job.error, job.stage, job.finished_at = status, error, None, now()
    if status is Status.SUCCEEDED:
        job.progress = 1.0
    drop_tasks(session, job.id)
    notifications.notify(session)
