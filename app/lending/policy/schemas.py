"""A version's configuration, as requests give it and as it is stored."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StringConstraints,
    model_validator,
)

from app.counterfactuals.schemas import Limit, MaxChanges, Vary
from app.engine.stats.calibration import MIN_PROBABILITY
from app.errors import Notice
from app.lending.policy.report_schemas import ReasonReport
from app.models.reference_data import EvaluationSet
from app.schemas import ONE_LINE, Name, Options, RequestBody, ResponseBody, one_of
from app.tabular.conditions import Condition
from app.tabular.encoding.feature import Feature
from app.tabular.table import ColumnType
from app.tabular.values.labels import LARGEST_EXACT_INTEGER, Scalar, quoted


def _check_probability(cutoff: float) -> float:
    if not 0 <= cutoff <= 1:
        raise ValueError("Give a probability of the bad class from 0 to 1, not points or a percentage")
    return cutoff


Outcome = Literal["approve", "refer", "decline"]
Side = Literal["champion", "challenger"]
CalibrationMethod = Literal["auto", "platt", "isotonic", "none"]
ReasonScale = Literal["probability", "log_odds"]
OnUnusual = Literal["refer", "reject", "score"]
Acceptance = Literal["leakage", "no_reference_data", "sensitive_feature"]
ReasonBaseline = Literal["average", "near_cutoff"]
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
_Bound = Annotated[StrictFloat | Name | None, one_of("a number or a date")]
_ExactInteger = Annotated[int, Field(strict=True, ge=-LARGEST_EXACT_INTEGER, le=LARGEST_EXACT_INTEGER)]
Terms = dict[
    Name,
    Annotated[
        StrictBool | _ExactInteger | StrictFloat | _Sentence | None,
        one_of("a number, a line of text, true, false or null"),
    ],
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


class Input(RequestBody):
    """What one field of an application must be. An application that breaks this gets a 422."""

    type: ColumnType | None = None
    """Needed only for a field that neither the model nor its dataset has. `text` can have any value."""
    required: StrictBool = False
    """Whether the field must have a value."""
    min: _Bound = None
    """The lowest number or the earliest date that is allowed."""
    max: _Bound = None
    """The highest number or the latest date that is allowed."""
    values: list[Annotated[Scalar, one_of("a word, a number or a date")]] | None = Field(
        None, min_length=1, max_length=10_000
    )
    """All the values that are allowed."""


class PolicyRule(RequestBody):
    """A rule that declines or refers an application, whatever its score."""

    code: Identifier
    text: _Sentence
    """The reason that the applicant is given."""
    when: list[Condition] = Field(min_length=1, max_length=20)
    """The rule fires if all of these hold. If it can't be checked, the application is referred."""
    then: Literal["decline", "refer"]

    @property
    def fields(self) -> list[str]:
        """The names of the fields that the rule tests."""
        return list(dict.fromkeys(each.feature for each in self.when))


class Grade(RequestBody):
    """A band of risk, with the lender's terms for it."""

    name: Identifier
    below: _Probability
    """The grade is for probabilities from the previous grade's `below` up to this one. 1 includes 1."""
    terms: Terms | None = Field(None, max_length=20)
    """Your own terms, such as a rate and a limit. Approvals and referrals repeat them."""


def check_grades(grades: list[Grade], policy: Policy) -> None:
    """Raise ValueError unless the grades are in order, have the same terms, and cover every approval."""
    for safer, riskier in pairwise(grades):
        if riskier.below <= safer.below:
            raise ValueError(
                f"List the `grades` from the safest to the riskiest: {quoted(riskier.name)} needs a higher "
                f"`below` than {quoted(safer.name)}"
            )
    for first, second in pairwise(each for each in grades if each.terms):
        if odd := set(first.terms or ()) ^ set(second.terms or ()):
            raise ValueError(
                f"Only one of the `grades` {quoted(first.name)} and {quoted(second.name)} has the term "
                f"{quoted(min(odd))}. Give both the same terms, with null where one doesn't apply"
            )
    if grades and grades[0].below == 0:
        raise ValueError(f"No probability is below 0, so nobody can get {quoted(grades[0].name)} in `grades`")
    if grades and grades[-1].below < policy.approve_below:
        raise ValueError(
            f"An approval with a probability of {grades[-1].below} would have no grade. "
            "The last of the `grades` must reach at least to `policy.approve_below`"
        )


class OfferSettings(Options):
    """What a version is willing to vary in the counter-offers of its declines and referrals."""

    vary: Vary
    """The fields that may change: features of the model, and fields of `inputs` and `rules`."""
    max_changes: MaxChanges = 2
    """The most fields that one offer may change. Those that `scales` moves don't count."""
    limit: Limit = 3
    """The most offers for one application."""


class ValueText(Condition):
    """A wording for the values of one feature that meet a condition."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"feature": "income", "operator": "<", "threshold": 9000, "text": "Income is too low"}
            ]
        }
    )

    text: _Sentence


class ReasonCode(RequestBody):
    """A reason that applicants can be given, and the features that it stands for."""

    code: Identifier
    text: _Sentence
    """The wording, if the feature that counted most against the applicant has a usable value."""
    missing_text: _Sentence | None = None
    """The wording, if the feature that counted most against the applicant is missing."""
    features: list[str] = Field(min_length=1)
    text_by_value: list[ValueText] = Field(default_factory=list, max_length=100)
    """Wordings that replace `text`. The first that holds for the feature that counted most is used."""


class BaselineGroup(ResponseBody):
    """The held-out applicants who were only just approved, with whom `near_cutoff` compares an applicant."""

    rows: int
    min_probability: float
    max_probability: float
    contributions: dict[str, float]
    """The group's mean Shapley value for each feature. It is subtracted from the applicant's."""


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


class Challenger(ResponseBody):
    """A version's second model, with the settings that depend on the model. It shares all the others."""

    model_id: str
    share: float
    """The share of applicants that it decides. With 0, it is only scored in the shadow of each decision."""
    assign_by: str | None
    bad_class: str
    policy: Policy
    calibration: Calibration
    reasons: list[ReasonCode]
    reason_scale: ReasonScale
    materiality: Materiality
    baseline_group: BaselineGroup | None
    inputs: dict[str, Input]
    rules: list[PolicyRule]
    other_fields: list[Feature]
    """How the champion reads the fields of `inputs` and `rules`, so that they mean the same on both sides."""
    class_weight: dict[str, float] | None
    reason_report: ReasonReport | None
    notices: list[Notice]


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
    reason_baseline: ReasonBaseline = "average"
    baseline_group: BaselineGroup | None = None
    inputs: dict[str, Input] = Field(default_factory=dict)
    rules: list[PolicyRule] = Field(default_factory=list)
    other_fields: list[Feature] = Field(default_factory=list)
    """How those fields of `inputs` and `rules` that are not features of the model are read."""
    grades: list[Grade] = Field(default_factory=list)
    counter_offers: OfferSettings | None = None
    protected: list[str] = Field(default_factory=list)
    note: str | None = None
    accept: list[Acceptance] = Field(default_factory=list)
    class_weight: dict[str, float] | None = None
    """The model's class weights, if unequal. They are divided out of the baseline of the reasons."""
    reason_report: ReasonReport | None = None
    """Who gets each reason among the model's held-out rows. It is null if those could not be read."""
    challenger: Challenger | None = None
    notices: list[Notice]

    @property
    def model_ids(self) -> list[str]:
        """The ids of the champion and of any challenger."""
        return [self.model_id, self.challenger.model_id] if self.challenger else [self.model_id]

    def of_challenger(self) -> Self:
        """Return the configuration under which the challenger assesses applicants."""
        assert self.challenger
        offers = self.counter_offers if self.challenger.share else None
        own = {name: value for name, value in self.challenger if name in VersionConfig.model_fields}
        return self.model_copy(update=own | {"challenger": None, "counter_offers": offers})
