"""The table of models."""

from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from app.jobs.tables import JobSubject


class ModelRecord(JobSubject):
    """A model, from the request to train it onwards. Its trees are in the file at `file_key`."""

    __tablename__ = "models"
    noun = "model"

    name: Mapped[str | None]
    dataset_id: Mapped[str]  # no foreign key: a model outlives its dataset
    algorithm: Mapped[str]
    task: Mapped[str]
    target: Mapped[str]
    plan: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True)
    # These two are set together, when the job succeeds.
    findings: Mapped[dict[str, Any] | None] = mapped_column(JSON, deferred=True)
    """The model's `TrainingResults`, as JSON."""
    file_key: Mapped[str | None]
