from datetime import datetime
from typing import Any, Self

from pydantic import ConfigDict, Field, computed_field, model_validator

from app.errors import Notice
from app.jobs.tables import Status
from app.lending.decisions.schemas import Window
from app.lending.deployments.schemas import EXAMPLE_DEPLOYMENT, VersionRequest
from app.lending.policy.schemas import Outcome, VersionConfig
from app.schemas import Name, ResponseBody, path_prefix

PREFIX = "/v1/previews"
EXAMPLE_CANDIDATE: dict[str, Any] = EXAMPLE_DEPLOYMENT | {
    "policy": {"approve_below": 0.12, "decline_from": 0.25}
}


class PreviewRequest(Window, VersionRequest):
    """The body that would make the version, and which applicants to try it on."""

    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE_CANDIDATE]})

    dataset_id: Name | None = None
    """Its rows get both versions. Without it, the candidate is held against the decisions on record."""
    reference_column: str | None = None
    """The dataset's column that says who a row is."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.dataset_id and (self.since or self.until):
            raise ValueError(
                "`since` and `until` choose among the decisions on record. Drop them or `dataset_id`"
            )
        if self.reference_column and not self.dataset_id:
            raise ValueError("`reference_column` is a column of a dataset. Give `dataset_id` too")
        return self


class PreviewPlan(ResponseBody):
    candidate: VersionConfig
    active_version: int | None
    """When the preview was asked for. Null if the deployment did not exist yet."""
    reference_column: str | None
    since: datetime | None
    until: datetime | None


class Verdict(ResponseBody):
    outcome: Outcome
    probability: float
    reasons: list[str]
    """Each as `code: text`."""


class Change(ResponseBody):
    row: int
    """From 0, in the dataset or among the decisions."""
    decision_id: str | None
    reference: str | None
    before: Verdict
    after: Verdict


class PreviewReport(ResponseBody):
    rows: int = 0
    """Those that the candidate could score."""
    unscorable: int = 0
    """Applicants whose inputs the candidate would refuse."""
    unusual: int = 0
    """Applicants whom the candidate's cutoffs approve, but whom an unusual input refers."""
    outcomes: dict[Outcome, int]
    """Under the candidate."""
    transitions: dict[Outcome, dict[Outcome, int]]
    """Counts by the outcome before, and then the outcome after."""
    outcome_changed: int = 0
    reasons_changed: int = 0
    """Those with the same outcome, but other reasons, another order of them or another wording."""
    changes: list[Change] = Field(default_factory=list)
    """The first 100. `result_url` has all."""
    erased: int = 0
    """Changes that are still counted, but no longer listed, because their applicants were erased."""
    notices: list[Notice]


class PreviewSummary(ResponseBody):
    id: str
    status: Status
    error: str | None
    """Why the job failed."""
    job_id: str
    deployment: str
    dataset_id: str | None
    created_at: datetime

    @computed_field  # type: ignore[prop-decorator]
    @property
    def result_url(self) -> str:
        """Where to download every change once the job has succeeded."""
        return f"{path_prefix.get()}{PREFIX}/{self.id}/result"


class Preview(PreviewPlan, PreviewSummary):
    report: PreviewReport | None
    """Null until the job has succeeded."""
