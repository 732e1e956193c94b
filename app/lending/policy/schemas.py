"""A version's configuration, as requests give it and as it is stored."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from app.engine.stats.calibration import MIN_PROBABILITY
from app.errors import Notice
from app.models.reference_data import EvaluationSet
from app.schemas import ONE_LINE, Name, RequestBody, ResponseBody


def _check_probability(cutoff: float) -> float:
    if not 0 <= cutoff <= 1:
        raise ValueError("Give a probability of the bad class from 0 to 1, not points or a percentage")
    return cutoff


Outcome = Literal["approve", "refer", "decline"]
CalibrationMethod = Literal["auto", "platt", "isotonic", "none"]
ReasonScale = Literal["probability", "log_odds"]
OnUnusual = Literal["refer", "reject", "score"]
Identifier = Annotated[Name, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
"""A lender's own id for something. An integer is taken as the text of its digits."""
_Probability = Annotated[
    float,
    Field(strict=True, json_schema_extra={"minimum": 0, "maximum": 1}),
    AfterValidator(_check_probability),
]
_Sentence = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=ONE_LINE)
]


class Policy(RequestBody):
    """Cutoffs on the calibrated probability of the bad class. An applicant between them is referred."""

    approve_below: _Probability
    """An applicant with a lower probability is approved. One with exactly this probability is not."""
    decline_from: _Probability
    """An applicant with this probability or a higher one is declined."""
    on_unusual: OnUnusual = "refer"
    """What happens to an application with an input that is unlike the training data.

    `refer` turns an approval into a referral, `reject` answers 422, and `score` applies the cutoffs alone.
    """

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.approve_below > self.decline_from:
            raise ValueError(
                "`approve_below` can't be above `decline_from`: both are probabilities of the bad class"
            )
        return self


class Points(RequestBody):
    """The scale that turns a probability into a credit score."""

    score: float = Field(600, ge=-1e9, le=1e9)
    """The score of an applicant whose odds are `at_odds`."""
    at_odds: float = Field(50, ge=1e-9, le=1e9)
    """The good:bad odds that get `score` points."""
    to_double_odds: float = Field(20, gt=0, le=1e9)
    """The number of points by which the score rises when the odds double."""


class Materiality(RequestBody):
    """The two thresholds that every reason after the first must meet."""

    min_contribution: float = Field(0.005, ge=0, le=1, strict=True)
    """The smallest contribution, on the version's `reason_scale`. In probability the default is 0.005, half a
    percentage point. In log odds it is 0.05, which is about as much for an applicant with a risk of 10%."""
    min_share: float = Field(0.05, ge=0, le=1, strict=True)
    """The smallest contribution, as a share of the first reason's."""

    def on_scale(self, scale: ReasonScale) -> Self:
        """Return these thresholds, with the scale's own default if `min_contribution` was not given."""
        is_default = scale == "log_odds" and "min_contribution" not in self.model_fields_set
        return self.model_copy(update={"min_contribution": 0.05}) if is_default else self


class ReasonCode(RequestBody):
    """A reason that applicants can be given, and the features that it stands for."""

    code: Identifier
    text: _Sentence
    """The wording, if the feature that counted most against the applicant has a usable value."""
    missing_text: _Sentence | None = None
    """The wording, if the feature that counted most against the applicant is missing."""
    features: list[str] = Field(min_length=1)


class Calibration(ResponseBody):
    """The fitted curve from raw to calibrated probabilities."""

    method: Literal["platt", "isotonic", "prior", "none"]
    """The kind of curve. `prior` divides the class weights out of the odds."""
    fitted_on: EvaluationSet | None = None
    rows: int | None = None
    line: tuple[float, float] | None = None
    """The slope and the intercept in log odds, for `platt` and `prior`."""
    min_probability: float = MIN_PROBABILITY
    """How far a raw probability is kept from 0 and 1 before the `line` is applied to its log odds."""
    knots: list[tuple[float, float]] | None = None
    """Pairs of a raw and a calibrated probability, joined by straight lines, for `isotonic`."""


class VersionConfig(ResponseBody):
    """All the settings that determine an applicant's decision."""

    model_id: str
    bad_class: str
    policy: Policy
    calibration: Calibration
    points: Points
    reasons: list[ReasonCode]
    reason_scale: ReasonScale = "probability"
    """The scale of the reasons' contributions: `log_odds` for a boosted model."""
    materiality: Materiality = Materiality.model_validate({})
    accept: list[Literal["leakage"]] = Field(default_factory=list)
    class_weight: dict[str, float] | None = None
    """The model's class weights, if unequal. They are divided out of the baseline of the reasons."""
    notices: list[Notice]
