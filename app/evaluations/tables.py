"""The table of evaluations."""

from typing import Any

from sqlalchemy import JSON, Double
from sqlalchemy.orm import Mapped, mapped_column

from app.jobs.tables import JobSubject


class EvaluationRecord(JobSubject):
    __tablename__ = "evaluations"
    noun = "evaluation"

    # No foreign keys: the results outlive the models and the dataset.
    model_ids: Mapped[list[str]] = mapped_column(JSON)
    dataset_id: Mapped[str]
    positive_class: Mapped[str | None]
    cutoff: Mapped[float | None] = mapped_column(Double)
    bands: Mapped[int]
    selection: Mapped[str] = mapped_column(server_default="all")
    results: Mapped[dict[str, Any] | None] = mapped_column(JSON, deferred=True)
