from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from app.errors import Notice
from app.models.reference_data import EvaluationSet
from app.schemas import ONE_LINE, Name, RequestBody, ResponseBody


def _check_probability(cutoff: float) -> float:
    if not 0 <= cutoff <= 1:
        raise ValueError("Give a probability of the bad class from 0 to 1, not points or a percentage")
    return cutoff


Outcome = Literal["approve", "refer", "decline"]
CalibrationMethod = Literal["auto", "platt", "isotonic", "none"]
OnUnusual = Literal["refer", "reject", "score"]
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
