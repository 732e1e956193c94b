"""The request and the response of an extract."""

from datetime import datetime

from pydantic import ConfigDict

from app.jobs.tables import Status
from app.schemas import Name, ResponseBody, Window

PREFIX = "/v1/extracts"
TARGET = "went_bad"


class ExtractRequest(Window):
    """The period in which the decisions were made. By default it is all of the log."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"since": "2015-01-01"}]})

    name: Name | None = None
    """The dataset's name. By default it is made of the deployment's name and the date."""


class Extract(ResponseBody):
    """A job that makes a dataset of the decisions whose repayment is known."""

    id: str
    job_id: str
    created_at: datetime
    status: Status
    error: str | None
    deployment: str
    name: str
    since: datetime | None
    until: datetime
    dataset_id: str | None
    """The dataset, once the job has succeeded. Train on it with the target `went_bad`."""
    rows: int | None
    erased: int
    """The number of its rows whose decisions have since been erased. The dataset still holds them."""
