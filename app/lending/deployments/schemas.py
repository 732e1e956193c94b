"""The requests and responses of deployments and cutoff tables."""

from collections import Counter
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from app.audit.schemas import Note
from app.errors import InvalidInput, Notice
from app.lending.policy.schemas import (
    Acceptance,
    Calibration,
    CalibrationMethod,
    Grade,
    Input,
    Materiality,
    OfferSettings,
    OnUnusual,
    Points,
    Policy,
    PolicyRule,
    ReasonBaseline,
    ReasonCode,
    Side,
    VersionConfig,
    check_grades,
)
from app.models.reference_data import EvaluationSet
from app.pagination import PageQuery
from app.schemas import Name, RequestBody, ResponseBody, one_of, pattern_with_message
from app.tabular.values.labels import Scalar, quoted

NAME_PATTERN = pattern_with_message(
    r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$",
    "Use up to 100 letters, digits, `.`, `_` and `-`, and start with a letter or a digit.",
)
_NO_NULL_CHARACTER = pattern_with_message(r"^[^\x00]*$", "Leave out the null character.")


def _unwrap_method(value: Any) -> Any:
    """Accept `{"method": ...}` in a request, since that is how a response shows the calibration."""
    return value["method"] if isinstance(value, dict) and value.keys() == {"method"} else value


VersionNumber = Annotated[int, Field(ge=1, lt=2**31)]

EXAMPLE_DEPLOYMENT: dict[str, Any] = {
    "model_id": "the id of a model",
    "bad_class": "bad",
    "policy": {"approve_below": 0.15, "decline_from": 0.3},
    "calibration": "platt",
    "points": {"score": 600, "at_odds": 50, "to_double_odds": 20},
    "reasons": [
        {
            "code": "affordability",
            "text": "Income is insufficient for the debt and the loan requested",
            "features": ["income", "debt_to_income", "loan_amount", "term_months"],
        },
        {
            "code": "credit_score",
            "text": "Credit score is too low",
            "missing_text": "No credit score is on file",
            "features": ["credit_score"],
        },
        {"code": "late_payments", "text": "Late payments on earlier credit", "features": ["late_payments"]},
        {
            "code": "employment",
            "text": "Length of employment",
            "missing_text": "No employment was stated",
            "features": ["years_employed"],
        },
        {"code": "housing", "text": "Type of residence", "features": ["housing"]},
        {"code": "purpose", "text": "Purpose of the loan", "features": ["purpose"]},
    ],
    "rules": [
        {
            "code": "loan_for_income",
            "text": "The amount is too large for the income",
            "when": [
                {"feature": "loan_amount", "operator": ">", "threshold": 20000},
                {"feature": "income", "operator": "<", "threshold": 45000},
            ],
            "then": "decline",
        },
        {
            "code": "large_loan",
            "text": "A loan of this size needs an underwriter",
            "when": [{"feature": "loan_amount", "operator": ">", "threshold": 45000}],
            "then": "refer",
        },
    ],
    "grades": [
        {"name": "A", "below": 0.05, "terms": {"rate": 0.069}},
        {"name": "B", "below": 0.15, "terms": {"rate": 0.109}},
        {"name": "C", "below": 0.3, "terms": {"rate": 0.159}},
    ],
    "counter_offers": {"vary": {"loan_amount": {"step": 500, "direction": "down"}}},
    "protected": ["age"],
}


class ChallengerRequest(RequestBody):
    """A second model. It has the version's inputs, rules and grades, and by default all its settings."""

    model_id: str
    share: float = Field(0, ge=0, lt=1, strict=True)
    """The share of applicants that it decides. With 0, it is only scored in the shadow of each decision."""
    assign_by: Name | None = None
    """The field that identifies an applicant, and so fixes their side. Applications must then have it.

    Without it, the side follows from the values of the champion's features.
    """
    bad_class: Annotated[Scalar | None, one_of("one of the model's classes")] = None
    policy: Policy | None = None
    calibration: Annotated[CalibrationMethod | None, BeforeValidator(_unwrap_method)] = None
    reasons: list[ReasonCode] | None = None
    """By default these are the version's codes, for the features that the challenger has."""


class VersionRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE_DEPLOYMENT]})

    model_id: str
    bad_class: Annotated[Scalar, one_of("one of the model's classes")]
    policy: Policy
    calibration: Annotated[CalibrationMethod | None, BeforeValidator(_unwrap_method)] = "auto"
    """`auto` calibrates only if the way that the model was trained shifts its probabilities."""
    points: Points | None = None
    """The score scale. By default 600 points stand for odds of 50:1, and 20 more for twice the odds."""
    reasons: list[ReasonCode] | None = None
    """The reason codes. A feature that none of them names is its own code, with a default wording."""
    materiality: Materiality | None = None
    """The minimum for a reason after the first: by default 5% of the first, and half a percentage point or,
    in log odds, 0.05."""
    accept: list[Acceptance] | None = Field(None, max_length=10)
    """The model's notices that you have checked, and that would otherwise block its deployment."""
    reason_baseline: ReasonBaseline | None = "average"
    """Reasons compare an applicant with the `average` one, or with those approved `near_cutoff`."""
    inputs: dict[Name, Input] | None = Field(None, max_length=1000)
    """The type, range or values of any field of an application, and whether it is required."""
    rules: list[PolicyRule] | None = Field(None, max_length=200)
    """Knock-out and referral rules. They can test any field, whether or not the model uses it."""
    grades: list[Grade] | None = Field(None, max_length=100)
    """Bands of the probability, from the safest to the riskiest, with your terms for each."""
    counter_offers: OfferSettings | None = None
    """With this, each decline and referral has the nearest offers that the version would approve."""
    protected: list[Name] | None = Field(None, max_length=20)
    """Fields such as sex or age, which are recorded for the fairness report. No model, rule or counter-offer
    may use them."""
    note: str | None = Field(None, max_length=2000, pattern=_NO_NULL_CHARACTER)
    """Why the version is made."""
    challenger: ChallengerRequest | None = None

    @property
    def model_ids(self) -> list[str]:
        return [self.model_id, self.challenger.model_id] if self.challenger else [self.model_id]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_grades(self.grades or [], self.policy)
        if self.challenger and self.challenger.policy:
            check_grades(self.grades or [], self.challenger.policy)
        for what, names in (
            ("`rules` has the code", [rule.code for rule in self.rules or []]),
            ("`grades` has the name", [grade.name for grade in self.grades or []]),
        ):
            for name, count in Counter(names).most_common(1):
                if count > 1:
                    raise ValueError(f"{what} {quoted(name)} more than once")
        return self


class Version(VersionConfig):
    name: str
    version: int
    replaces: int | None
    """The version that was active when this one was made, and that a rollback returns to."""
    created_at: datetime

    def of_side(self, side: Side) -> Self:
        """Return the configuration of the side that a query names, or raise a 422."""
        if side == "challenger" and not self.challenger:
            raise InvalidInput.at(
                "side", f"Version {self.version} has no challenger. Name a `version` that has."
            )
        return self.of_challenger() if side == "challenger" else self


class Deployment(Version):
    """A deployment, shown as its active version."""

    switched_at: datetime


class DeploymentQuery(PageQuery):
    model_id: str | None = Field(None, description="List only those with a version that uses this model.")


class RollbackRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"version": 1}]})

    version: Annotated[VersionNumber, Field(strict=True)] | None = None
    """The version to activate, earlier or later. By default it is the one that the active one replaced."""
    note: Note | None = None
    """Why you switch, for the audit log."""


class Cutoff(ResponseBody):
    """What one cutoff would approve."""

    approve_below: float
    score: float
    """The same cutoff in points."""
    approved: int
    """The number of approved rows. The rates use the model's `weight_column`, if it has one."""
    approval_rate: float
    bad_rate: float
    """The bad rate among the approved rows."""
    bad_rate_of_others: float | None
    """The bad rate among the other rows, or null if there are none."""


class Cutoffs(ResponseBody):
    model_id: str
    bad_class: str
    calibration: Calibration
    measured_on: EvaluationSet
    rows: int
    on_unusual: OnUnusual
    unusual_rows: int | None
    """The number of rows with an unusual input. No cutoff approves them, unless `on_unusual` is `score`."""
    stopped_rows: int
    """The number of rows that the version's `inputs` or `rules` keep from being approved at any cutoff."""
    notices: list[Notice]
    items: list[Cutoff]
    """About one cutoff for every 5% of approvals, the strictest first."""
