"""Deletes the workflows of ended jobs, and the files that no row needs.

A folder is swept only if a row here says so, never because no row names it. So a database that is empty, or
is not the one that belongs with the storage, sweeps nothing.
"""

from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, delete, event, insert, select, update
from sqlalchemy.orm import Session

from app.errors import Unavailable
from app.infra.db.database import Database
from app.infra.db.idempotency import delete_expired_keys
from app.infra.db.records import new_id, now
from app.infra.resources import Resources
from app.jobs import queue
from app.jobs.tables import JobRecord, OrphanRecord, job_folder, subtasks_folder

WRITING_TIME = timedelta(hours=1)
_MAX_FOLDERS_PER_SWEEP = 500


def discard(session: Session | Connection, folder: str) -> None:
    """Have the folder swept, if the caller's transaction commits."""
    session.execute(insert(OrphanRecord).values(id=new_id("orphan"), folder=folder))


@event.listens_for(JobRecord, "after_delete")
def _discard_with_job(_: Any, connection: Connection, job: JobRecord) -> None:
    discard(connection, job_folder(job.id))


def reserve(db: Database, folder: str) -> None:
    """Call this before writing to a folder that no row names yet. It is swept unless `keep` follows."""
    with db.write() as session:
        session.add(OrphanRecord(id=new_id("orphan"), folder=folder, due_at=now() + WRITING_TIME))


def keep(session: Session, folder: str) -> None:
    """Call this in the transaction that writes the row which names a reserved folder."""
    reserved = delete(OrphanRecord).filter_by(folder=folder).where(OrphanRecord.due_at.is_not(None))
    if not session.scalar(reserved.returning(OrphanRecord.id)):
        raise Unavailable("Storing the file took so long that it was given up. Send it again.")


def clean_up(resources: Resources) -> None:
    _prune_queue(resources.db)
    sweep(resources)


def _prune_queue(db: Database) -> None:
    """Delete the workflows of ended jobs and of their subtasks. The jobs' own rows stay."""
    if not (finished := queue.finished_jobs(db)):
        return
    subtasks = queue.list_subtasks(db, finished.values())
    for job_id in {subtask.job_id for subtask in subtasks}:
        queue.cancel(db, job_id)  # a subtask that is still running will then discard its own result
        with db.write() as session:
            discard(session, subtasks_folder(job_id))
    queue.delete(db, [*finished, *(subtask.id for subtask in subtasks)])


def sweep(resources: Resources) -> None:
    """Delete the folders that were discarded, or reserved and never kept, and old Idempotency-Keys."""
    with resources.db.write() as session:
        delete_expired_keys(session)
        # Once this commits, `keep` refuses these folders.
        session.execute(update(OrphanRecord).where(OrphanRecord.due_at < now()).values(due_at=None))
        orphans = session.scalars(
            select(OrphanRecord).filter_by(due_at=None).limit(_MAX_FOLDERS_PER_SWEEP)
        ).all()
    if swept := [orphan.id for orphan in orphans if resources.storage.delete_folder(orphan.folder)]:
        with resources.db.write() as session:
            session.execute(delete(OrphanRecord).where(OrphanRecord.id.in_(swept)))
