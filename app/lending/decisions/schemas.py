"""The requests and responses of decisions."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    SkipValidation,
    model_validator,
)

from app.errors import Notice
from app.lending.policy.schemas import Identifier, Outcome, ReasonScale
from app.pagination import PageQuery
from app.predictions.schemas import EXAMPLE_APPLICANT, Path
from app.schemas import Name, RequestBody, ResponseBody
from app.tabular.values.labels import Scalar

PREFIX = "/v1/decisions"


def _refuse_numbers(value: Any) -> Any:
    if not isinstance(value, datetime) and str(value)[4:5] != "-":  # 20240131 would be seconds since 1970
        raise ValueError("Give a date such as 2024-01-31, or a moment such as 2024-01-31T12:00:00Z")
    return value


def _assume_utc(moment: datetime) -> datetime:
    return moment.replace(tzinfo=moment.tzinfo or UTC)


ExportFormat = Literal["csv", "jsonl"]
NoticeCode = Literal[
    "unusual_input", "unexpected_missing", "unseen_category", "out_of_range", "filled", "no_adverse_factor"
]
Moment = Annotated[datetime, BeforeValidator(_refuse_numbers), AfterValidator(_assume_utc)]


class DecisionRequest(RequestBody):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"reference": "A-1001", "applicant": EXAMPLE_APPLICANT}]}
    )

    reference: Identifier | None = None
    """Your own id of the application. You can search by it, and report the loan's repayment with it."""
    # The encoder checks the values, and only those of features.
    applicant: dict[str, SkipValidation[Scalar | None]]
    """A field for every feature, with null for a missing value. Other fields are stored, and not used."""


class Reason(ResponseBody):
    code: str
    text: str
    features: list[str]
    """All the features that the code stands for."""
    contribution: float
    """The sum of those features' Shapley values: how far they raise the model's own risk above the average,
    on the `reason_scale`."""


class Assessment(ResponseBody):
    outcome: Outcome
    model_outcome: Outcome
    """The outcome by the cutoffs alone. It differs from `outcome` if an unusual input blocked approval."""
    probability: float
    """The calibrated probability of the bad class. The cutoffs and the points apply to it."""
    raw_probability: float
    """The model's own probability of the bad class."""
    score: float
    """The credit score in points. A higher score is safer."""
    reasons: list[Reason]
    """Up to four reasons for a referral or a decline, the largest first.

    If the cutoffs alone would have approved, the reasons are the unusual inputs, each with the `code` of its
    notice.
    """
    reason_scale: ReasonScale = "probability"
    """Whether a reason's `contribution` is to `raw_probability` or, for a boosted model, to its log odds."""
    paths: list[Path]
    """Up to three decision paths, as a prediction gives them."""
    notices: list[Notice]


class _Heading(ResponseBody):
    id: str
    reference: str | None
    deployment: str
    version: int
    model_id: str
    created_at: datetime


class Decision(Assessment, _Heading):
    """A decision on one application."""


class RecordedDecision(Decision):
    applicant: dict[str, Any]
    """The applicant as they were sent, digit for digit."""
    went_bad: bool | None
    """Whether the loan went bad. It is null until that is reported."""


class Replay(ResponseBody):
    id: str
    version: int
    matches: bool
    differences: list[str]
    """The fields in which `replayed` differs from the stored decision."""
    replayed: Assessment


class Window(RequestBody):
    since: Moment | None = None
    """The start of the period, which is included. A time without a time zone is in UTC."""
    until: Moment | None = None
    """The end of the period, which is left out."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("`since` must be before `until`, which is itself left out")
        return self


class Search(Window):
    deployment: Name | None = None
    reference: Identifier | None = None
    outcome: Outcome | None = None
    notice: NoticeCode | None = None
    """A notice code that the decisions must have."""


class SearchQuery(PageQuery, Search):
    pass


class ExportQuery(Search):
    format: ExportFormat = "csv"
