"""The requests and responses of batch decisions."""

from typing import ClassVar

from app.predictions.batches.schemas import BatchSummary, DatasetRequest

PREFIX = "/v1/batch-decisions"


class DecisionBatchRequest(DatasetRequest):
    """A request to assess a dataset. It also needs a column for each required input and field of a rule."""


class DecisionBatch(BatchSummary):
    """A batch of decisions, with the status of its job."""

    url_prefix: ClassVar[str] = PREFIX

    deployment: str
    version: int
    """The version that was active at the request. It assesses every row."""
