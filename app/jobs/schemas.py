"""A job as the API shows it."""

from datetime import datetime

from pydantic import Field

from app.jobs.tables import Status
from app.pagination import PageQuery
from app.schemas import ResponseBody


class Job(ResponseBody):
    id: str
    kind: str
    subject_id: str
    """What the job makes, such as a model."""
    status: Status
    progress: float = Field(ge=0, le=1)
    stage: str | None
    """What a running job is doing. An unfinished job shows `no live worker` while it has none."""
    error: str | None
    """Why the job failed."""
    crashes: int
    """How often a worker died while it ran the job."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class JobQuery(PageQuery):
    status: Status | None = Field(None, description="List only the jobs with this status.")
