"""The table of models."""

from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from app.jobs.tables import JobSubject


class ModelRecord(JobSubject):
    """A model, from the request to train or import it onwards. Its trees are in the file at `file_key`."""

    __tablename__ = "models"
    noun = "model"

    name: Mapped[str | None]
    dataset_id: Mapped[str | None]  # no foreign key: a model outlives its dataset
    algorithm: Mapped[str]
    task: Mapped[str]
    target: Mapped[str | None]
    origin: Mapped[dict[str, Any] | None] = mapped_column(JSON)
    """The `Origin` of an imported model, as JSON. None if it was trained here."""
    plan: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True)
    # These two are set together, when the job succeeds.
    findings: Mapped[dict[str, Any] | None] = mapped_column(JSON, deferred=True)
    """The model's `TrainingResults`, as JSON."""
    file_key: Mapped[str | None]

    @property
    def has_reference_data(self) -> bool:
        return self.origin is None or bool(self.origin["has_reference_data"])
