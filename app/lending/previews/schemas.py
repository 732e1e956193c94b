"""The requests and responses of previews."""

from datetime import datetime
from typing import Any, Self

from pydantic import ConfigDict, Field, computed_field, model_validator

from app.errors import Notice
from app.jobs.tables import Status
from app.lending.deployments.schemas import EXAMPLE_DEPLOYMENT, VersionRequest
from app.lending.impact.schemas import ChallengerReport, Fairness, SwapSets
from app.lending.policy.schemas import Outcome, VersionConfig
from app.schemas import Name, ResponseBody, Window, path_prefix

PREFIX = "/v1/previews"
EXAMPLE_CANDIDATE: dict[str, Any] = EXAMPLE_DEPLOYMENT | {
    "policy": {"approve_below": 0.12, "decline_from": 0.25}
}


class PreviewRequest(Window, VersionRequest):
    """The body that would create the version, and the applicants to try it on."""

    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE_CANDIDATE]})

    dataset_id: Name | None = None
    """The dataset that both versions assess. Without it, the candidate is compared with the decision log."""
    reference_column: str | None = None
    """The dataset's column that identifies each applicant."""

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
    """The version that was active at the request, or null if the deployment did not exist yet."""
    reference_column: str | None
    since: datetime | None
    until: datetime | None


class Verdict(ResponseBody):
    outcome: Outcome
    probability: float
    grade: str | None = None
    reasons: list[str]
    """The reasons, each written as `code: text`."""


class Change(ResponseBody):
    row: int
    """The applicant's position in the dataset or among the decisions, counted from 0."""
    decision_id: str | None
    reference: str | None
    before: Verdict
    after: Verdict


class FairnessChange(ResponseBody):
    """The fairness of the automatic outcomes by one protected field."""

    by: str
    before: Fairness | None
    """The report on the earlier version, without proxies. It is null if there is no such version."""
    after: Fairness


class PreviewReport(ResponseBody):
    rows: int = 0
    """The number of applicants that the candidate could score."""
    unscorable: int = 0
    """The number of applicants whose inputs the candidate would reject."""
    unusual: int = 0
    """The number of applicants whom the candidate's cutoffs approve, but an unusual input refers."""
    rules: dict[str, int] = Field(default_factory=dict)
    """The number of applicants for whom each of the candidate's rules fires."""
    grades: dict[str, int] = Field(default_factory=dict)
    """The number of the candidate's approvals in each of its grades."""
    outcomes: dict[Outcome, int]
    """The number of applicants with each outcome under the candidate."""
    transitions: dict[Outcome, dict[Outcome, int]]
    """The number of applicants by their outcome before, and then by their outcome after."""
    outcome_changed: int = 0
    reasons_changed: int = 0
    """The number of applicants with the same outcome whose reasons, or their order or wording, change."""
    grade_changed: int = 0
    """The number of applicants whose grade changes, whatever else does."""
    swap_sets: SwapSets | None = None
    """Who gains and who loses an approval, with their observed bad rates. Null without an earlier version."""
    challenger: ChallengerReport | None = None
    """The candidate's challenger against its champion, if it has one."""
    fairness: list[FairnessChange] = Field(default_factory=list)
    """A report for each of the candidate's `protected` fields."""
    changes: list[Change] = Field(default_factory=list)
    """The first 100 changes. `result_url` has them all."""
    erased: int = 0
    """The number of changes that are counted but no longer listed, because the applicant was erased."""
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
    """The findings, which are null until the job has succeeded."""
