"""The tables of jobs, of workers and of folders to sweep. DBOS keeps the queues in tables of its own."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, declared_attr, mapped_column, relationship

from app.infra.db.records import Base, Record


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (Status.QUEUED, Status.RUNNING)


def job_folder(job_id: str) -> str:
    """Return the storage prefix of every file that the job made."""
    return f"jobs/{job_id}"


def attempt_folder(job_id: str, attempt_id: str) -> str:
    return f"{job_folder(job_id)}/{attempt_id}"


def subtasks_folder(job_id: str) -> str:
    return f"{job_folder(job_id)}/subtasks"


class JobRecord(Record):
    __tablename__ = "jobs"
    __table_args__ = (Index(None, "status", "id"),)
    noun = "job"

    kind: Mapped[str]
    subject_id: Mapped[str]
    status: Mapped[str] = mapped_column(default=Status.QUEUED)
    progress: Mapped[float] = mapped_column(default=0.0)
    stage: Mapped[str | None]
    error: Mapped[str | None]
    crashes: Mapped[int] = mapped_column(default=0)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    # Only the attempt named here may report on the job or end it.
    attempt_id: Mapped[str | None]
    # This stays set after a cancel, until that attempt has stopped and discarded its files.
    worker_id: Mapped[str | None] = mapped_column(index=True)

    inputs: Mapped[list["JobInput"]] = relationship(cascade="all, delete-orphan", passive_deletes=True)

    @property
    def ended(self) -> bool:
        return self.status not in UNFINISHED


class JobInput(Base):
    """Names a dataset or a model that a job reads, so that it is not deleted meanwhile."""

    __tablename__ = "job_inputs"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    resource_id: Mapped[str] = mapped_column(primary_key=True)


class OrphanRecord(Base):
    """Names a folder in storage that is to be swept."""

    __tablename__ = "orphans"

    id: Mapped[str] = mapped_column(primary_key=True)
    folder: Mapped[str]
    # This is set while the folder is being written, and may yet be kept.
    due_at: Mapped[datetime | None]


class WorkerRecord(Base):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    heartbeat_at: Mapped[datetime]


class JobSubject(Record):
    """A subject is what a job fills in, such as a model. It has the job's status, and is deleted with it."""

    __abstract__ = True

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)

    @declared_attr
    def job(cls) -> Mapped[JobRecord]:
        return relationship(JobRecord, lazy="joined", innerjoin=True, cascade="save-update, delete")

    @property
    def status(self) -> Status:
        return Status(self.job.status)

    @property
    def error(self) -> str | None:
        return self.job.error
