"""The requests and responses of repayments and monitoring."""

from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from app.errors import Notice
from app.lending.deployments.schemas import VersionNumber
from app.lending.impact.schemas import ChallengerReport, Fairness
from app.lending.policy.schemas import Identifier, Outcome, Side
from app.schemas import Name, RequestBody, ResponseBody, Window, refuse_numbers
from app.tabular.values.labels import rounded_down

MAX_REPAYMENTS = 10_000
MIN_DECISIONS = 100
RECENT_DECISIONS = 300

Status = Literal["too_few", "stable", "moderate", "major"]

TIME_ZONE_MARGIN = timedelta(days=1)
"""How far a lender's calendar may be from that of UTC."""


def _check_has_passed(day: date) -> date:
    if not date(1970, 1, 1) <= day <= datetime.now(UTC).date() + TIME_ZONE_MARGIN:
        raise ValueError("Give a day from 1970 up to today")
    return day


PastDay = Annotated[date, BeforeValidator(refuse_numbers), AfterValidator(_check_has_passed)]


class Repayment(RequestBody):
    decision_id: Name | None = None
    reference: Identifier | None = None
    """Your own id of the application.

    Without `decision_id`, it stands for the one approval with this reference, or else the one referral, or
    else the one decline. A review's outcome counts in place of the decision's.
    """
    went_bad: bool | None
    """Whether the loan turned out to be of the bad class. Null withdraws an earlier report."""
    originated_on: PastDay | None = None
    """The day on which the loan began. By default it is the day of the decision."""
    settled_on: PastDay | None = None
    """The day on which the loan went bad, or was repaid."""

    @model_validator(mode="after")
    def _names_one_decision(self) -> Self:
        if self.decision_id is None and self.reference is None:
            raise ValueError("Give `decision_id` or `reference`")
        return self

    @model_validator(mode="after")
    def _has_possible_dates(self) -> Self:
        if self.settled_on and self.went_bad is None:
            raise ValueError("A loan with `settled_on` needs `went_bad`, as true or false")
        if self.settled_on and self.originated_on and self.settled_on < self.originated_on:
            raise ValueError("`settled_on` can't be before `originated_on`")
        return self


class Repayments(RequestBody):
    """Reports of how loans turned out. The body may also be the bare list, or a single report."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"outcomes": [{"decision_id": "the id of an approval", "went_bad": False}]}]
        }
    )

    outcomes: list[Repayment] = Field(max_length=MAX_REPAYMENTS)

    @model_validator(mode="before")
    @classmethod
    def _wrap(cls, body: Any) -> Any:
        if isinstance(body, dict) and not body.keys().isdisjoint(Repayment.model_fields):
            body = [body]
        return {"outcomes": body} if isinstance(body, list) else body


class Recorded(ResponseBody):
    recorded: int


class MonitoringQuery(Window):
    version: VersionNumber | None = None
    """The only version to cover. By default, all versions with the active one's model are covered."""
    side: Side = "champion"
    """Whose decisions `drift` and `performance` cover. Each side is compared with its own model."""
    recent: int = Field(RECENT_DECISIONS, ge=MIN_DECISIONS, le=5000)
    """How many of the latest decisions `drift.recent` covers."""


class Volume(ResponseBody):
    decisions: int
    outcomes: dict[Outcome, int]


class Day(Volume):
    day: date
    """The date, in UTC."""


class Stability(ResponseBody):
    """How far one feature, or the score, has shifted from training."""

    psi: float | None
    """The population stability index, or null if there are no decisions."""
    minority_psi: float | None
    """The PSI among the other values of a column that is mostly missing or one value, if they shifted."""
    status: Status
    """A shift is `moderate` from a PSI of 0.10, `major` from 0.25, and `too_few` if it could be chance."""
    decisions_needed: int | None = None
    """With `too_few`, about how many decisions would settle it. It is null if ten times as many would not."""
    expected: list[float]
    """Each bin's share of the training population. The last bin holds missing values, even if imputed.

    For a categorical feature, the bin before it holds the categories that training never saw.
    """
    observed: list[float | None]
    bins: list[str]

    @property
    def has_shifted(self) -> bool:
        return self.status in ("moderate", "major")

    @property
    def largest_psi(self) -> float:
        return max(self.psi or 0, self.minority_psi or 0)

    @property
    def shown_psi(self) -> str:
        """`largest_psi` for people. It is rounded down, so that 0.249 never looks like a major shift."""
        return rounded_down(self.largest_psi, 2)

    @property
    def is_led_by_minority(self) -> bool:
        return self.largest_psi == self.minority_psi

    @property
    def severity(self) -> tuple[bool, float]:
        """A key that ranks a real shift above any that chance could explain."""
        return self.has_shifted, self.largest_psi


class FeatureStability(Stability):
    missing_rate: float | None
    """The share of values that were missing, or that `prepare` takes as missing, even if imputed."""
    unseen_rate: float | None
    """The share of values that were categories which training never saw."""


class WindowDrift(ResponseBody):
    decisions: int
    score: Stability | None
    """The drift of `raw_probability` from the model's out-of-sample scores, or null if it has none."""
    features: dict[str, FeatureStability]
    """The features, the most shifted first. In `drift` itself, a recent shift counts for the order too."""


class Drift(WindowDrift):
    recent: WindowDrift | None
    """The drift of the latest decisions alone, or null if there are no older ones to hide it."""


class BadRate(ResponseBody):
    loans: int
    bad: int
    predicted: float
    """The mean `probability` that the loans were given."""
    observed: float
    low: float
    """The lower end of the 95% Wilson interval of `observed`."""
    high: float
    """The upper end of that interval."""


class ScoreBand(BadRate):
    lowest_probability: float
    highest_probability: float


class LeafRate(BadRate):
    leaf: int
    rule: str


class Realised(BadRate):
    unreported: int
    """The number of approved loans with no outcome yet. No other figure covers them."""
    auc: float | None
    expected_auc: float | None
    """What `auc` would be on these same loans if their probabilities were right."""
    ks: float | None
    bands: list[ScoreBand]
    """Up to ten score bands of about equal size, the safest first."""
    leaves: list[LeafRate] | None
    """The rates by leaf, if the model is a single tree."""


class Verdict(ResponseBody):
    """The decisions that had one outcome, and got one verdict from reviewers."""

    outcome: Outcome
    reviewed_outcome: Outcome | None
    """The outcome of the review, or null for the decisions that have none."""
    decisions: int
    share: float
    """Their share of all decisions with this `outcome`."""
    performance: BadRate | None
    """The rates of those whose repayment is reported, or null if there are none."""


class Reviews(ResponseBody):
    pending: int
    """The number of referrals with no review."""
    reviewed: int
    overrides: int
    """The number of approvals that a reviewer declined, and of declines that a reviewer approved."""
    override_rate: float | None
    """`overrides` as a share of all automatic approvals and declines, or null if there are none."""
    verdicts: list[Verdict]


class Vintage(ResponseBody):
    """The loans that began in one month."""

    month: str = Field(examples=["2024-01"])
    loans: int
    """The number of loans: those with a reported repayment, and the `unreported` ones."""
    unreported: int
    """The number of approved loans with no outcome yet."""
    performance: BadRate | None
    """The rates of the reported loans, or null if there are none."""
    bad_rate_by_age: list[float] | None
    """The share of `loans` that had gone bad by the end of that month, of the next, and so on up to this one.

    It is null if any bad loan was reported without `settled_on`.
    """


class Monitoring(Volume):
    final_outcomes: dict[Outcome, int]
    """The number of decisions by their outcome after any review."""
    deployment: str
    since: datetime | None
    until: datetime | None
    days: list[Day]
    """The volume by day. Like `decisions` and `outcomes`, it covers all versions unless one is named."""
    reviews: Reviews
    """What reviewers did with those decisions."""
    vintages: list[Vintage]
    """Their loans by month of origination, the oldest first."""
    model_id: str
    versions: list[int]
    """The versions that `drift` and `performance` cover."""
    drift: Drift | None
    """Null if the model was imported without reference data."""
    performance: Realised | None
    """The figures of the loans whose repayment is reported, or null if there are none."""
    challenger: ChallengerReport | None
    """The challenger against the champion, on the decisions of the named or the active version alone."""
    notices: list[Notice]


class FairnessQuery(Window):
    by: Name
    """The field of the applications that holds the groups. It need not be `protected`."""
    version: VersionNumber | None = None
    """The only version to cover. By default all are covered."""
    side: Side | None = None
    """The only side whose decisions to cover."""
    outcomes: Literal["final", "automatic"] = "final"
    """Whether the approval rates count outcomes after reviews, or before them."""
    reference: Name | None = None
    """The group to compare the others with. By default it is the most approved."""
    bands: list[Annotated[float, Field(ge=-1e15, le=1e15)]] = Field([], max_length=20)
    """For a number, the values at which a new band starts. Repeat the parameter for each."""


class DeploymentFairness(Fairness):
    deployment: str
    since: datetime | None
    until: datetime | None
    versions: list[int]
    """The versions that made the decisions."""
    outcomes: Literal["final", "automatic"]
