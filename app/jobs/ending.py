"""All that happens when a job ends, however it does."""

from sqlalchemy.orm import Session

from app.infra.db import now
from app.jobs import bell
from app.jobs.tables import JobRecord, Status
from app.jobs.tasks import drop_tasks


def end_job(session: Session, job: JobRecord, status: Status, error: str | None = None) -> None:
    job.status, job.error, job.stage, job.finished_at = status, error, None, now()
    if status is Status.SUCCEEDED:
        job.progress = 1.0
    drop_tasks(session, job.id)
    bell.ring(session)
