"""The schemas of counterfactuals, what-if curves and partial dependence."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, StrictFloat, model_validator

from app.errors import Notice
from app.predictions.schemas import EXAMPLE_APPLICANT, Prediction
from app.schemas import Options, RequestBody, ResponseBody, one_of
from app.tabular.values.labels import Scalar

MAX_VARIED, MAX_SCALED, MAX_CHANGES, MAX_ALTERNATIVES = 64, 20, 6, 100

# The encoder checks the values, and only those of features.
Row = dict[str, SkipValidation[Scalar | None]]
MeanMethod = Literal["rows", "tree_weights"]
_Bound = Annotated[StrictFloat | str | None, one_of("a number or a date")]


class Variation(Options):
    """How one field may change. `{}` allows any value within the training range."""

    min: _Bound = None
    """The lowest new number, or the earliest new date. By default it is the lowest in training."""
    max: _Bound = None
    """The highest new number, or the latest new date. By default it is the highest in training."""
    step: float | None = Field(None, ge=1e-20, le=1e20, strict=True)
    """New values are multiples of this. It is 1 by default for whole numbers, and for dates, in days."""
    values: list[Annotated[Scalar, one_of("a word, a number or a date")]] | None = Field(
        None, min_length=1, max_length=10_000
    )
    """All the new values that are allowed. For a category, the default is every one seen in training."""
    direction: Literal["up", "down"] | None = None
    """The only way in which a number or a date may move."""
    cost: float | None = Field(None, ge=1e-100, le=1e100, strict=True)
    """The cost of one unit of change, or of a change of category. By default, moving a number by its
    interquartile range in training costs 1, and so does a change of category."""
    scales: list[str] = Field(default_factory=list, max_length=MAX_SCALED)
    """Fields that move in proportion to this one, as an instalment does with the amount."""

    @model_validator(mode="after")
    def _has_values_or_a_range(self) -> Self:
        if self.values and (self.min, self.max, self.step) != (None, None, None):
            raise ValueError("Give either `values`, or a range with `min`, `max` and `step`.")
        return self


Vary = Annotated[dict[str, Variation], Field(min_length=1, max_length=MAX_VARIED)]
MaxChanges = Annotated[int, Field(ge=1, le=MAX_CHANGES, strict=True)]
Limit = Annotated[int, Field(ge=1, le=MAX_ALTERNATIVES, strict=True)]


class Goal(Options):
    """The range that a class's probability, or a regression's value, must reach."""

    label: Annotated[Scalar | None, one_of("one class label")] = Field(None, alias="class")
    """The class whose probability is bounded. By default it is the positive class."""
    below: float | None = Field(None, strict=True)
    """The answer must be lower than this."""
    at_least: float | None = Field(None, alias="from", strict=True)
    """The answer must be this or higher."""

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.below is None and self.at_least is None:
            raise ValueError('Give `below`, `from` or both, as in {"class": "bad", "below": 0.2}.')
        if self.below is not None and self.at_least is not None and self.at_least >= self.below:
            raise ValueError("No answer can meet this goal: `from` must be less than `below`.")
        return self


class CounterfactualRequest(Options):
    """A row, the answer that it should get, and what may change to get it."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "row": EXAMPLE_APPLICANT,
                    "goal": {"below": 0.3},
                    "vary": {"loan_amount": {"step": 500, "direction": "down"}, "debt_to_income": {}},
                }
            ]
        }
    )

    row: Row
    """The row, as for a prediction: a field for every feature, with null for a missing value."""
    goal: Goal
    vary: Vary
    """The features that may change. All others keep their values."""
    max_changes: MaxChanges = 2
    """The most features that one alternative may change. Those that `scales` moves don't count."""
    limit: Limit = 3
    """The most alternatives to return."""


class Change(ResponseBody):
    """One field's old and new value. Only the old one can be null."""

    model_config = ConfigDict(serialize_by_alias=True)

    old: float | str | None = Field(alias="from")
    to: float | str


class Alternative(Prediction):
    """Changes that meet the goal, and the prediction for the row with those changes."""

    changes: dict[str, Change]
    cost: float


class SearchResult(ResponseBody):
    """What every search says of itself."""

    already_met: bool
    """Whether the goal is met with no change. There are then no alternatives."""
    complete: bool
    """Whether it is proved that nothing cheaper exists within `vary` and `max_changes` or, if there are no
    alternatives, that nothing does. If not, `notices` says why."""
    notices: list[Notice]


class Counterfactuals(SearchResult):
    """The cheapest changes that meet a goal."""

    alternatives: list[Alternative]
    """The cheapest first, one for each set of changed features. None has a change that it doesn't need."""
    vary: dict[str, Variation]
    """The request's `vary`, with its defaults filled in."""


class WhatIfRequest(RequestBody):
    """A row, and the feature whose value is to vary."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"row": EXAMPLE_APPLICANT, "feature": "credit_score"}]}
    )

    row: Row
    """The row, as for a prediction: a field for every feature, with null for a missing value."""
    feature: str


class PartialDependenceQuery(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    feature: str
    method: MeanMethod | None = None
    """By default it is `rows` while the model's dataset exists, and `tree_weights` after that."""


class Extent(ResponseBody):
    """Some of a feature's values: a range of numbers or dates, or a list of categories."""

    model_config = ConfigDict(serialize_by_alias=True)

    start: float | str | None = Field(None, alias="from")
    """The lowest number or the earliest date. It is null in the first segment."""
    below: float | str | None = None
    """The start of the next segment. It is null in the last."""
    values: list[str] = Field(default_factory=list)
    """The categories, in place of `from` and `below`."""


class Answer(ResponseBody):
    """A model's answer."""

    prediction: str | float
    probabilities: dict[str, float] = Field(default_factory=dict)
    """The probability of each class. Absent for regression."""


class Segment(Answer, Extent):
    """Values of a feature that all get the same answer."""


class WhatIf(ResponseBody):
    """One row's exact answer for every value of one feature."""

    feature: str
    value: float | str | None
    """The row's own value."""
    segments: list[Segment]
    missing: Answer
    """The answer if the value is missing."""
    notices: list[Notice]


class PartialDependence(ResponseBody):
    """The model's mean answer for every value of one feature."""

    feature: str
    method: MeanMethod
    """`rows` is the mean of the training rows' answers, with the feature set to the value in all of them.
    `tree_weights` needs no rows, and approximates that: at each split on another feature, it averages the
    branches by their training weight. For a boosted model it averages before the link."""
    rows: int | None
    """The number of rows behind the mean. They are a sample if there are many."""
    segments: list[Segment]
    notices: list[Notice]
