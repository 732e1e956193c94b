"""The table of batch predictions, and the columns that batch decisions share with it."""

from sqlalchemy import JSON, String
from sqlalchemy.orm import Mapped, mapped_column

from app.jobs.tables import JobSubject
from app.tabular.writer import ResultFormat


class DatasetJob(JobSubject):
    """A job that applies a model to a dataset, and gives a file with a line for each row."""

    __abstract__ = True

    # No foreign keys: a result outlives its model and its dataset.
    model_id: Mapped[str]
    dataset_id: Mapped[str]
    keep_columns: Mapped[list[str]] = mapped_column(JSON)
    format: Mapped[ResultFormat] = mapped_column(String)
    # These two are set together, when the job succeeds.
    rows: Mapped[int | None]
    file_key: Mapped[str | None]


class BatchRecord(DatasetJob):
    __tablename__ = "batch_predictions"
    noun = "batch prediction"

    explain: Mapped[list[str]] = mapped_column(JSON)
    explain_class: Mapped[str | None]
