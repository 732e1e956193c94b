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


def _uncopied(rows: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Validation would copy every row. It is needed only to word what is wrong."""
    is_sound = set(map(type, rows)) == {dict} if type(rows) is list else isinstance(rows, Columns)
    return rows if is_sound else validate(rows)


class Explaining(Options):
    explain: tuple[Explanation, ...] = Field(("paths",), fail_fast=True)
    """`paths` shows the way to each leaf, and `contributions` each feature's part. `[]` gives bare scores."""
    explain_class: Annotated[Scalar | None, one_of("one class label")] = None
    """Whose probability the contributions add up to. By default the positive class, or else the predicted."""


class PredictionRequest(Explaining):
    model_config = ConfigDict(json_schema_extra={"examples": [{"rows": [EXAMPLE_APPLICANT]}]})

    # The encoder checks the values, and only those of features.
    rows: Annotated[list[dict[str, SkipValidation[Scalar | None]]], FailFast(), WrapValidator(_uncopied)]
    """Each needs a field for every feature, with null for a missing value. Other fields are ignored."""
    max_paths: int | None = Field(3, ge=1, strict=True)
    """How many paths to give for each row, nearest to its answer first. Null gives all, in tree order."""
    all_values: bool = Field(False, strict=True)
    """List every category in steps and rules. Otherwise more than 50 are shortened to one and a count."""

    @model_validator(mode="before")
    @classmethod
    def _is_no_bare_row(cls, body: Any) -> Any:
        lacks_rows = isinstance(body, dict) and "rows" not in body
        if lacks_rows and len(body) > 1 and body.keys().isdisjoint(cls.model_fields):
            raise ValueError('Put the row in `rows`, as in {"rows": [{"age": 41}]}.')
        return body

    @property
    def paths_wanted(self) -> int | None:
        return self.max_paths if "paths" in self.explain else 0


class Step(SplitCondition):
    n_values: int = Field(default_factory=int)
    """Present if more than 50 categories can get here: how many. `values` then holds just one of them,
    which is `observed` unless the step was taken `as_missing`."""
    observed: float | str | None
    """The row's value, after any preparation."""
    sent: float | str | None = None
    """Present if the model prepares the feature: its value before that."""
    samples: int
    """The training rows that took this step."""
    as_missing: bool = False
    """Present if the step was taken because the value is null or an unseen category."""


class Path(ResponseBody):
    tree: int
    """For a rule set, the trial."""
    leaf: int
    """The `id` of the node in that tree, or of the rule."""
    weight: float
    """Over all paths, the weights sum to 1 and weigh the leaves' values to give the prediction."""
    samples: int
    prediction: str | float
    probabilities: dict[str, float] = Field(default_factory=dict)
    """For classification. Under majority voting, the tree's one whole vote."""
    rule: str
    """The steps with repeated conditions merged. It is true of the row."""
    steps: list[Step]


class Contributions(ResponseBody):
    """Exact Shapley values. With the baseline, they sum to the class's probability, or the number."""

    model_config = ConfigDict(serialize_by_alias=True)

    explained_class: str | None = Field(alias="class")
    """Null for regression."""
    baseline: float
    """The prediction when no feature is known."""
    values: dict[str, float]
    """For every feature, the largest in size first."""


class Prediction(ResponseBody):
    prediction: str | float
    """The most probable class, or with `costs` the cheapest; for regression, the number."""
    probabilities: dict[str, float] = Field(default_factory=dict)
    """For classification."""
    votes: dict[str, int] = Field(default_factory=dict)
    """For a forest's classification: how many trees predict each class."""
    notices: list[Notice]
    paths: list[Path] = Field(default_factory=list)
    """Present if `explain` asks for them."""
    contributions: Contributions | None = None
    """Present if `explain` asks for them."""


class Predictions(ResponseBody):
    model_id: str
    predictions: list[Prediction]
    """In the order of `rows`."""
