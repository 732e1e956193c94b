"""The limits on new jobs: how many may wait for a worker, and room on the disk."""

from sqlalchemy import func, select

from app.errors import TooBusy
from app.infra.resources import Resources
from app.jobs.tables import JobRecord, Status
from app.settings import PREFIX

_RETRY_SECONDS = 10


def refuse_if_queue_is_full(resources: Resources) -> None:
    """It takes no lock, so requests that come at the same moment may pass the limit together."""
    resources.require_room()
    with resources.db.read() as session:
        waiting = session.execute(select(func.count()).where(JobRecord.status == Status.QUEUED)).scalar_one()
    if waiting >= resources.settings.max_queued_jobs:
        raise TooBusy(
            f"The queue is full, at {waiting:,} jobs. Try again when some have started, cancel some, "
            f"add a worker, or raise {PREFIX}MAX_QUEUED_JOBS.",
            retry_after=_RETRY_SECONDS,
        )
