"""The table of batch predictions."""

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from app.jobs.tables import JobSubject


class BatchRecord(JobSubject):
    __tablename__ = "batch_predictions"
    noun = "batch prediction"

    # No foreign keys: a result outlives its model and its dataset.
    model_id: Mapped[str]
    dataset_id: Mapped[str]
    explain: Mapped[list[str]] = mapped_column(JSON)
    explain_class: Mapped[str | None]
    keep_columns: Mapped[list[str]] = mapped_column(JSON)
    format: Mapped[str]
    # These two are set together, when the job succeeds.
    rows: Mapped[int | None]
    file_key: Mapped[str | None]
