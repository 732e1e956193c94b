from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from app.errors import Notice
from app.models.reference_data import EvaluationSet
from app.pagination import PageQuery
from app.schemas import ONE_LINE, Name, RequestBody, ResponseBody, one_of, worded_pattern
from app.tabular.values.labels import Scalar

NAME_PATTERN = worded_pattern(
    r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$",
    "Use up to 100 letters, digits, `.`, `_` and `-`, and start with a letter or a digit.",
)


def _check_probability(cutoff: float) -> float:
    if not 0 <= cutoff <= 1:
        raise ValueError("Give a probability of the bad class from 0 to 1, not points or a percentage")
    return cutoff


def _unwrap_method(value: Any) -> Any:
    """An answer has the method in an object, so a request may too."""
    return value["method"] if isinstance(value, dict) and value.keys() == {"method"} else value


Outcome = Literal["approve", "refer", "decline"]
Method = Literal["auto", "platt", "isotonic", "none"]
OnUnusual = Literal["refer", "reject", "score"]
VersionNumber = Annotated[int, Field(ge=1, lt=2**31)]
Identifier = Annotated[Name, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
"""A lender's own name for something. A whole number stands for its digits."""
_Probability = Annotated[
    float,
    Field(strict=True, json_schema_extra={"minimum": 0, "maximum": 1}),
    AfterValidator(_check_probability),
]
_Sentence = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=ONE_LINE)
]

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
}


class Policy(RequestBody):
    """Cutoffs on the calibrated probability of the bad class. What lies between them is referred."""

    approve_below: _Probability
    """A probability of exactly this is not approved."""
    decline_from: _Probability
    """A probability of exactly this is declined."""
    on_unusual: OnUnusual = "refer"
    """For an input about which the model has next to no evidence: `refer` turns an approval into a referral,
    `reject` answers 422, and `score` leaves the outcome to the cutoffs."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.approve_below > self.decline_from:
            raise ValueError(
                "`approve_below` can't be above `decline_from`: both are probabilities of the bad class"
            )
        return self


class Points(RequestBody):
    score: float = Field(600, ge=-1e9, le=1e9)
    at_odds: float = Field(50, ge=1e-9, le=1e9)
    """The good:bad odds that get `score` points."""
    to_double_odds: float = Field(20, gt=0, le=1e9)
    """How many more points stand for twice the odds."""


class Materiality(RequestBody):
    """What a reason after the first must be worth to be given. It must meet both bars."""

    min_contribution: float = Field(0.005, ge=0, le=1, strict=True)
    """In `raw_probability`: 0.005 is half a percentage point."""
    min_share: float = Field(0.05, ge=0, le=1, strict=True)
    """As a share of the first reason's contribution."""


class ReasonCode(RequestBody):
    code: Identifier
    text: _Sentence
    """Used if the one of `features` that counted most against the applicant has a usable value."""
    missing_text: _Sentence | None = None
    """Used if what counted most against the applicant, among `features`, is a missing value."""
    features: list[str] = Field(min_length=1)


class VersionRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE_DEPLOYMENT]})

    model_id: str
    bad_class: Annotated[Scalar, one_of("one of the model's classes")]
    policy: Policy
    calibration: Annotated[Method | None, BeforeValidator(_unwrap_method)] = "auto"
    """`auto` leaves the probabilities alone, unless the way that the model was trained shifts them."""
    points: Points | None = None
    """By default, 600 points at odds of 50:1, and 20 more for twice the odds."""
    reasons: list[ReasonCode] | None = None
    """A feature that none of these names is its own code, with a plain wording."""
    materiality: Materiality | None = None
    """By default, a later reason must be worth half a percentage point, and 5% of the first."""
    accept: list[Literal["leakage"]] | None = Field(None, max_length=10)
    """The model's notices that you have looked into, and that would otherwise bar it from deciding."""


class Calibration(ResponseBody):
    method: Literal["platt", "isotonic", "prior", "none"]
    """`prior` divides the class weights out of the odds."""
    fitted_on: EvaluationSet | None = None
    rows: int | None = None
    line: tuple[float, float] | None = None
    """For `platt` and `prior`: the slope and the intercept, in log odds."""
    knots: list[tuple[float, float]] | None = None
    """For `isotonic`: pairs of a raw probability and a calibrated one, joined by straight lines."""


class VersionConfig(ResponseBody):
    """All that decides an applicant's answer."""

    model_id: str
    bad_class: str
    policy: Policy
    calibration: Calibration
    points: Points
    reasons: list[ReasonCode]
    materiality: Materiality = Materiality.model_validate({})
    accept: list[Literal["leakage"]] = Field(default_factory=list)
    class_weight: dict[str, float] | None = None
    """The model's, if they differ. They are divided out of the average applicant behind the reasons."""
    notices: list[Notice]


class Version(VersionConfig):
    name: str
    version: int
    replaces: int | None
    """The version that was active when this one was made, and that a rollback returns to."""
    created_at: datetime


class Deployment(Version):
    """A name, with its active version."""

    switched_at: datetime


class DeploymentQuery(PageQuery):
    model_id: str | None = Field(None, description="List only those with a version that uses this model.")


class RollbackRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"version": 1}]})

    version: Annotated[VersionNumber, Field(strict=True)] | None = None
    """Any version, earlier or later. By default, the one that the active version replaced."""


class Cutoff(ResponseBody):
    approve_below: float
    score: float
    """The same cutoff in points."""
    approved: int
    """A count of rows. The rates go by the model's `weight_column`, if it has one."""
    approval_rate: float
    bad_rate: float
    """Among the approved."""
    bad_rate_of_others: float | None


class Cutoffs(ResponseBody):
    model_id: str
    bad_class: str
    calibration: Calibration
    measured_on: EvaluationSet
    rows: int
    on_unusual: OnUnusual
    unusual_rows: int | None
    """Those with an unusual input. No cutoff approves them, unless `on_unusual` is `score`."""
    notices: list[Notice]
    items: list[Cutoff]
    """About one for every 5% of approvals, strictest first."""
