"""The requests and responses of decisions."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import (
    ConfigDict,
    Field,
    SkipValidation,
)

from app.audit.schemas import Actor, Note
from app.counterfactuals.schemas import Alternative, Change, Extent, Limit, MaxChanges, SearchResult, Vary
from app.errors import Notice
from app.lending.policy.schemas import Identifier, Outcome, ReasonScale, Side, Terms
from app.pagination import PageQuery
from app.predictions.schemas import EXAMPLE_APPLICANT, Path
from app.schemas import Name, Options, RequestBody, ResponseBody, Window
from app.tabular.values.labels import Scalar

PREFIX = "/v1/decisions"


ReviewOutcome = Literal["approve", "decline"]
ExportFormat = Literal["csv", "jsonl"]
NoticeCode = Literal[
    "unusual_input",
    "unexpected_missing",
    "unseen_category",
    "out_of_range",
    "filled",
    "no_adverse_factor",
    "rule_not_checked",
    "offers_incomplete",
]


class DecisionRequest(RequestBody):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"reference": "A-1001", "applicant": EXAMPLE_APPLICANT}]}
    )

    reference: Identifier | None = None
    """Your own id of the application. You can search by it, and report the loan's repayment with it."""
    # The version checks the values, and only those that it uses.
    applicant: dict[str, SkipValidation[Scalar | None]]
    """A field for every feature and for whatever the rules test, with null for a missing value.

    Other fields are stored, and not used.
    """


class Reason(ResponseBody):
    code: str
    text: str
    features: list[str]
    """All the features that the code stands for, or the fields that the rule tests."""
    contribution: float | None
    """The sum of those features' Shapley values: how far they raise the risk above the baseline, on the
    `reason_scale`. It is null for a rule."""


class Offer(ResponseBody):
    """Changes with which the application would be approved, and its figures with those changes."""

    changes: dict[str, Change]
    cost: float
    probability: float
    raw_probability: float
    score: float
    grade: str | None
    terms: Terms | None


class Assessment(ResponseBody):
    outcome: Outcome
    model_outcome: Outcome
    """The outcome by the cutoffs alone. A rule or an unusual input can make `outcome` stricter."""
    probability: float
    """The calibrated probability of the bad class. The cutoffs and the points apply to it."""
    raw_probability: float
    """The model's own probability of the bad class."""
    score: float
    """The credit score in points. A higher score is safer."""
    grade: str | None
    """The grade that `probability` falls in, or null if the version has none for it."""
    terms: Terms | None
    """The grade's terms. They are null for a decline."""
    rules: list[str]
    """The codes of the rules that fired."""
    reasons: list[Reason]
    """Up to four reasons for a referral or a decline: first those of rules, then the model's, largest first.

    A rule that can't be checked, or an unusual input, that causes a referral has the `code` of its notice.
    """
    reason_scale: ReasonScale = "probability"
    """Whether a reason's `contribution` is to `raw_probability` or, for a boosted model, to its log odds."""
    paths: list[Path]
    """Up to three decision paths, as a prediction gives them."""
    notices: list[Notice]
    counter_offers: list[Offer] = Field(default_factory=list)
    """The nearest offers that would be approved, cheapest first. Only a version with `counter_offers` gives
    this. For a decline or a referral, an empty list proves that there is none, unless it has the notice
    `offers_incomplete`."""


class _Heading(ResponseBody):
    id: str
    reference: str | None
    deployment: str
    version: int
    model_id: str
    """The model that decided."""
    decided_by: Side
    created_at: datetime


class ReviewReason(RequestBody):
    """A reason that a reviewer gives for a decline."""

    code: Identifier
    text: Note


class Review(ResponseBody):
    """A person's verdict on a decision."""

    outcome: ReviewOutcome
    reasons: list[ReviewReason]
    """The reasons for a decline. They replace those of the decision."""
    note: str
    reviewer: Actor
    created_at: datetime


class Decision(Assessment, _Heading):
    """A decision on one application."""

    review: Review | None
    final_outcome: Outcome
    """The outcome of the review if there is one, and otherwise `outcome`."""


class DryRun(Assessment):
    """What a deployment would decide. It has no id, because nothing is stored."""

    dry_run: Literal[True]
    reference: str | None
    deployment: str
    version: int
    model_id: str
    """The model that decided."""
    decided_by: Side


class RecordedDecision(Decision):
    applicant: dict[str, Any]
    """The applicant as they were sent, digit for digit."""
    went_bad: bool | None
    """Whether the loan went bad. It is null until that is reported."""
    originated_on: date | None
    """The day on which the loan began, if the report of its repayment gave one."""
    settled_on: date | None
    """The day on which the loan went bad or was repaid, if that was reported."""


class Shadow(Assessment):
    """What the side that did not decide would have answered."""

    id: str
    side: Side
    model_id: str


class Replay(ResponseBody):
    id: str
    version: int
    matches: bool
    differences: list[str]
    """The fields in which `replayed` differs from the stored decision."""
    replayed: Assessment


class DecisionCounterfactualRequest(Options):
    """What may change. Each default is that of the version's `counter_offers`."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"vary": {"loan_amount": {"step": 500}, "debt_to_income": {}}}]}
    )

    vary: Vary | None = None
    max_changes: MaxChanges | None = None
    limit: Limit | None = None


class ApprovedAlternative(Alternative, Offer):
    """An offer, with the model's prediction and paths for it."""


class DecisionCounterfactuals(SearchResult):
    """The cheapest changes with which the decision's version would approve the application."""

    alternatives: list[ApprovedAlternative]


class PolicyAnswer(ResponseBody):
    outcome: Outcome | None
    """It is null where the application would be refused with a 422."""
    probability: float
    """The calibrated probability of the bad class."""
    rules: list[str]


class PolicySegment(PolicyAnswer, Extent):
    """Values of a field that all get the same decision."""


class DecisionWhatIf(ResponseBody):
    """The exact decision for every value of one field."""

    feature: str
    value: float | str | None
    """The applicant's own value."""
    segments: list[PolicySegment]
    missing: PolicyAnswer
    """The decision if the value is missing."""
    notices: list[Notice]


class Search(Window):
    deployment: Name | None = None
    reference: Identifier | None = None
    outcome: Outcome | None = None
    final_outcome: Outcome | None = None
    pending: bool | None = None
    """True finds only the referrals that have no review, and false only the other decisions."""
    notice: NoticeCode | None = None
    """A notice code that the decisions must have."""


class SearchQuery(PageQuery, Search):
    pass


class ExportQuery(Search):
    format: ExportFormat = "csv"
