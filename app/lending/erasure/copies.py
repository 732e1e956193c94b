"""What an erasure can't change, and so names: datasets made from the log, and what was made from those."""

from collections.abc import Collection, Iterator
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.datasets.tables import DatasetRecord
from app.infra.db.records import Base
from app.jobs.tables import JobRecord
from app.lending.erasure.schemas import Copy
from app.lending.retraining.erasure import LIVE_STATUSES, find_marked


def find_copies(session: Session, deployment: str | None, also: Collection[str] = ()) -> Iterator[Copy]:
    """Yield whatever still holds erased applicants, or rests on them. `also` names more extracts that do."""
    for extract in find_marked(session, deployment, also):
        if extract.dataset_id is None:
            yield Copy(kind="extract", id=extract.id, made_from=extract.deployment)
            continue
        if session.get(DatasetRecord, extract.dataset_id):
            yield Copy(kind="dataset", id=extract.dataset_id, made_from=extract.deployment)
        users = select(JobRecord).where(
            JobRecord.inputs.any(resource_id=extract.dataset_id), JobRecord.status.in_(LIVE_STATUSES)
        )
        for job in session.scalars(users.order_by(JobRecord.id)):
            kind = "model" if job.subject_id.startswith("model_") else job.kind
            yield Copy(kind=kind, id=job.subject_id, made_from=extract.dataset_id)


def find_unchecked(session: Session, before: datetime) -> Iterator[Copy]:
    """Yield the batches whose files repeat columns of a dataset. Any of those may hold a reference."""
    for table in Base.metadata.sorted_tables:
        if "keep_columns" in (batches := table.c):
            query = select(JobRecord.kind, batches.id, batches.dataset_id, batches.keep_columns).join_from(
                table, JobRecord
            )
            query = query.where(batches.created_at < before, JobRecord.status.in_(LIVE_STATUSES))
            for kind, batch_id, dataset_id, kept in session.execute(query.order_by(batches.id)):
                if kept:
                    yield Copy(kind=kind, id=batch_id, made_from=dataset_id)
