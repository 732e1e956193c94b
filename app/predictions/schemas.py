"""The schemas of a request for predictions, and of its response."""

from typing import Annotated, Any, Literal

from pydantic import (
    ConfigDict,
    FailFast,
    Field,
    SkipValidation,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from app.engine.tree.ensemble import Scale
from app.errors import Notice
from app.models.schemas import SplitCondition
from app.schemas import Options, ResponseBody, one_of
from app.tabular.encoding.fast_path import Columns
from app.tabular.values.labels import Scalar

Explanation = Literal["paths", "contributions"]

EXAMPLE_APPLICANT: dict[str, Any] = {
    "income": 31000,
    "loan_amount": 18000,
    "term_months": 60,
    "debt_to_income": 0.46,
    "credit_score": 588,
    "late_payments": 2,
    "years_employed": 1,
    "housing": "rent",
    "purpose": "car",
}


def _validate_without_copy(rows: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Return valid rows as they are. Pydantic would copy each one, so it only reports invalid rows."""
    is_valid = set(map(type, rows)) == {dict} if type(rows) is list else isinstance(rows, Columns)
    return rows if is_valid else validate(rows)


class ExplainOptions(Options):
    """The explanations that a request asks for."""

    explain: tuple[Explanation, ...] = Field(("paths",), fail_fast=True)
    """`paths` gives the path to each leaf, and `contributions` each feature's Shapley value. `[]` gives
    only the scores."""
    explain_class: Annotated[Scalar | None, one_of("one class label")] = None
    """The class whose probability or log odds the contributions add up to. By default the positive class,
    or else each row's predicted class."""


class PredictionRequest(ExplainOptions):
    """The rows to score, and how to explain their predictions."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"rows": [EXAMPLE_APPLICANT]}]})

    # The encoder checks the values, and only those of features.
    rows: Annotated[
        list[dict[str, SkipValidation[Scalar | None]]], FailFast(), WrapValidator(_validate_without_copy)
    ]
    """The rows. Each needs a field for every feature, with null for a missing value. Other fields are
    ignored."""
    max_paths: int | None = Field(3, ge=1, strict=True)
    """How many paths to give for each row, those nearest to its prediction first or, in a boosted model,
    those with the largest absolute `value`. Null gives all, in the order of the trees."""
    all_values: bool = Field(False, strict=True)
    """Whether steps and rules list every category. Otherwise a list of more than 50 is shortened to one
    category and a count."""

    @model_validator(mode="before")
    @classmethod
    def _is_no_bare_row(cls, body: Any) -> Any:
        lacks_rows = isinstance(body, dict) and "rows" not in body
        if lacks_rows and len(body) > 1 and body.keys().isdisjoint(cls.model_fields):
            raise ValueError('Put the row in `rows`, as in {"rows": [{"age": 41}]}.')
        return body

    @property
    def paths_wanted(self) -> int | None:
        """The number of paths for each row: 0 for none, and None for all."""
        return self.max_paths if "paths" in self.explain else 0


class Step(SplitCondition):
    """One condition on a path, with the row's value."""

    n_values: int = Field(default_factory=int)
    """The number of categories that can take this step, if that is more than 50. `values` then holds only
    one of them, which is `observed` unless the step was taken `as_missing`."""
    observed: float | str | None
    """The row's value, after any preparation."""
    sent: float | str | None = None
    """The row's value before preparation. It is present only if the model prepares the feature."""
    samples: int | None
    """The number of training rows that took this step. Null if the model was imported without it."""
    as_missing: bool = False
    """Present if the step was taken because the value is null or an unseen category."""


class Path(ResponseBody):
    """A row's path from the root of one tree to a leaf, or one rule that fired."""

    model_config = ConfigDict(serialize_by_alias=True)

    tree: int
    """The number of the tree or, in a rule set, of the trial."""
    leaf: int
    """The `id` of the node in that tree, or of the rule."""
    weight: float
    """The path's share of the prediction. Over all of a row's paths, the weights sum to 1, and the
    weighted sum of the leaf values is the prediction. In a boosted model, every weight is 1."""
    samples: int | None
    value: float = Field(default_factory=float)
    """What the leaf adds to `raw_score`. A boosted model has it in place of `prediction`."""
    adds_to: str = Field(default_factory=str, alias="class")
    """The class to whose raw score `value` adds. Only a boosted model of three or more classes has it."""
    prediction: str | float = Field(default_factory=float)
    probabilities: dict[str, float] = Field(default_factory=dict)
    """The leaf's class probabilities. With majority voting, they are 1 for the class that the tree votes
    for. Absent for regression and for a boosted model."""
    rule: str
    """The steps as text, with the conditions on each feature merged. It is always true of the row."""
    steps: list[Step]


class Contributions(ResponseBody):
    """Exact Shapley values. With the baseline, they sum to the answer on their `scale`."""

    model_config = ConfigDict(serialize_by_alias=True)

    explained_class: str | None = Field(alias="class")
    """The class that is explained. Null for regression."""
    scale: Scale
    """What the values sum to: the class's `probability`, a boosted model's `log_odds` of the class (its raw
    score, with three or more classes), a regression's `value`, or its `log_value` under a log link."""
    baseline: float
    """The answer on that scale when no feature is known."""
    values: dict[str, float]
    """Each feature's contribution, the largest in absolute value first."""


class Prediction(ResponseBody):
    """The result for one row."""

    prediction: str | float
    """The most probable class, or with `costs` the class with the lowest expected cost. For regression,
    the predicted number."""
    probabilities: dict[str, float] = Field(default_factory=dict)
    """The probability of each class. Absent for regression."""
    votes: dict[str, int] = Field(default_factory=dict)
    """How many trees predict each class. Only a classification forest has it."""
    raw_score: float | dict[str, float] = Field(default_factory=float)
    """A boosted model's score before its link: `base_score` plus the `value` of all paths. With three or more
    classes there is one for each."""
    base_score: float | dict[str, float] = Field(default_factory=float)
    """The raw score before any tree adds to it."""
    raw_score_class: str = Field(default_factory=str)
    """The class whose log odds the raw score is, which is the second. Only two classes have it."""
    notices: list[Notice]
    paths: list[Path] = Field(default_factory=list)
    """The row's paths, if `explain` asks for them."""
    contributions: Contributions | None = None
    """The row's contributions, if `explain` asks for them."""


class Predictions(ResponseBody):
    """The results for all the rows of a request."""

    model_id: str
    predictions: list[Prediction]
    """One result for each row, in the order of `rows`."""
