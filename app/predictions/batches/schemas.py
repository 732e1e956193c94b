"""The schemas of batch predictions."""

from datetime import datetime
from typing import ClassVar

from pydantic import ConfigDict, Field, computed_field

from app.jobs.tables import Status
from app.models.planning.request import ColumnNames
from app.predictions.schemas import ExplainOptions, Explanation
from app.schemas import Options, ResponseBody, path_prefix
from app.tabular.writer import ResultFormat

PREFIX = "/v1/batch-predictions"


class DatasetRequest(Options):
    """The dataset of a batch, and the form of its result."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"dataset_id": "the id of a dataset", "keep_columns": ["loan_id"]}]}
    )

    dataset_id: str
    """The dataset to score. It needs a column for every feature of the model."""
    keep_columns: ColumnNames = Field(default_factory=list)
    """Columns of the dataset to copy into the result, such as an id."""
    format: ResultFormat = "csv"


class BatchRequest(ExplainOptions, DatasetRequest):
    """A request to score a dataset. `paths` adds the column `rule`, and `contributions` one per feature."""


class BatchSummary(ResponseBody):
    """What batches of predictions and of decisions have in common."""

    url_prefix: ClassVar[str]

    id: str
    status: Status
    error: str | None
    """Why the job failed."""
    job_id: str
    model_id: str
    dataset_id: str
    keep_columns: list[str]
    format: ResultFormat
    rows: int | None
    """The number of rows in the result. Null until the job has succeeded."""
    created_at: datetime

    @computed_field  # type: ignore[prop-decorator]
    @property
    def result_url(self) -> str:
        """Where to download the result once the job has succeeded."""
        return f"{path_prefix.get()}{self.url_prefix}/{self.id}/result"


class Batch(BatchSummary):
    """A batch prediction, with the status of its job."""

    url_prefix: ClassVar[str] = PREFIX

    explain: list[Explanation]
    explain_class: str | None
    """The class of the contributions. Null for each row's predicted class, and for regression."""
