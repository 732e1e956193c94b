from datetime import date, datetime
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from app.errors import Notice
from app.lending.decisions.schemas import Window
from app.lending.deployments.schemas import VersionNumber
from app.lending.policy.schemas import Identifier, Outcome
from app.schemas import Name, RequestBody, ResponseBody

MOST_REPAYMENTS = 10_000
FEWEST_DECISIONS = 100
RECENT_DECISIONS = 300

Status = Literal["too_few", "stable", "moderate", "major"]


class Repayment(RequestBody):
    decision_id: Name | None = None
    reference: Identifier | None = None
    """Without `decision_id`, it stands for the one approval with this reference, or else the one referral, or
    else the one decline."""
    went_bad: bool | None
    """Whether the loan turned out to be of the bad class. Null withdraws an earlier report."""

    @model_validator(mode="after")
    def _names_one_decision(self) -> Self:
        if self.decision_id is None and self.reference is None:
            raise ValueError("Give `decision_id` or `reference`")
        return self


class Repayments(RequestBody):
    """The list, or one repayment alone, may also be the whole body."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"outcomes": [{"reference": "A-1001", "went_bad": False}]}]}
    )

    outcomes: list[Repayment] = Field(max_length=MOST_REPAYMENTS)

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
    """Only this version's decisions. By default, those of all versions with the active one's model."""
    recent: int = Field(RECENT_DECISIONS, ge=FEWEST_DECISIONS, le=5000)
    """How many of the latest decisions `drift.recent` covers."""


class Volume(ResponseBody):
    decisions: int
    outcomes: dict[Outcome, int]


class Day(Volume):
    day: date
    """In UTC."""


class Stability(ResponseBody):
    psi: float | None
    minority_psi: float | None
    """Of a column that is mostly blank or one value: the PSI among its other values, if they shifted."""
    status: Status
    """`moderate` from a PSI of 0.10 and `major` from 0.25; `too_few` if chance could explain the PSI."""
    expected: list[float]
    """Each bin's share of the training population. The last holds missing values, even if filled.

    For categories, the one before it holds those that training never saw.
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
    def is_led_by_minority(self) -> bool:
        return self.largest_psi == self.minority_psi

    @property
    def severity(self) -> tuple[bool, float]:
        """A key that ranks a real shift above any that chance could explain."""
        return self.has_shifted, self.largest_psi


class FeatureStability(Stability):
    missing_rate: float | None
    """Of values that came blank, or that `prepare` takes as missing; even if it fills them in."""
    unseen_rate: float | None


class WindowDrift(ResponseBody):
    decisions: int
    score: Stability | None
    """Of `raw_probability`, against the model's scores of rows that it never saw. Null if it has none."""
    features: dict[str, FeatureStability]
    """The most shifted first. In `drift` itself, a shift in the recent decisions counts too."""


class Drift(WindowDrift):
    recent: WindowDrift | None
    """Of the latest decisions alone, which older ones would hide. Null if those are all there are."""


class BadRate(ResponseBody):
    loans: int
    bad: int
    predicted: float
    """The mean `probability` that the loans were given."""
    observed: float
    low: float
    high: float
    """With `low`, the 95% Wilson interval of `observed`."""


class ScoreBand(BadRate):
    lowest_probability: float
    highest_probability: float


class LeafRate(BadRate):
    leaf: int
    rule: str


class Realised(BadRate):
    unreported: int
    """Approved loans with no outcome yet. No other figure covers them."""
    auc: float | None
    expected_auc: float | None
    """What `auc` would be on these same loans if their probabilities were right."""
    ks: float | None
    bands: list[ScoreBand]
    """Up to ten of about equal size, the safest first."""
    leaves: list[LeafRate] | None
    """For a single tree."""


class Monitoring(Volume):
    deployment: str
    since: datetime | None
    until: datetime | None
    days: list[Day]
    """Like `decisions` and `outcomes`, over all versions unless one was asked for."""
    model_id: str
    versions: list[int]
    """Those that `drift` and `performance` cover."""
    drift: Drift
    performance: Realised | None
    """Of the loans whose repayment is reported. Null if there are none."""
    notices: list[Notice]
