"""The schema of a request to train a model."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from app.errors import suggest
from app.models.algorithms import Algorithm
from app.models.model import Task
from app.models.planning.monotone import Monotone
from app.models.planning.params import Params, check_supports_monotone, parse_params
from app.schemas import Name, Options, one_of
from app.tabular.conditions import Condition
from app.tabular.preparation.steps import Step
from app.tabular.values.labels import Scalar, quoted

DEFAULT_SEED = 0

ColumnNames = Annotated[list[str], Field(max_length=20_000)]
ClassWeight = Annotated[float, Field(ge=1e-6, le=1e6, strict=True)]
Cost = Annotated[float, Field(ge=0, le=1e12, strict=True)]
ClassWeights = Literal["balanced"] | dict[str, ClassWeight]
Costs = dict[str, dict[str, Cost]] | list[list[Cost]]
_Value = Annotated[Scalar, one_of("a word or a number")]
_ValueOrNull = Annotated[Scalar | None, one_of("a word, a number or null")]
TargetMap = dict[Name, Annotated[list[_ValueOrNull], Field(min_length=1, max_length=1000)]]


class Holdout(Options):
    """The rows that evaluate the model. Give `{fraction}`, `{dataset_id}` or `{column, from}`."""

    model_config = ConfigDict(serialize_by_alias=True)

    fraction: float | None = Field(None, gt=0, lt=1, strict=True)
    """The share of the rows to hold out at random, stratified by class."""
    dataset_id: str | None = None
    """Another dataset with the same columns."""
    column: str | None = None
    """A date or number column that orders the rows in time. It is not used as a feature."""
    start: str | StrictFloat | None = Field(None, alias="from")
    """Rows with this value of `column` or a later one are held out."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        given = set(self.model_dump(exclude_none=True))
        if given not in ({"fraction"}, {"dataset_id"}, {"column", "from"}):
            raise ValueError("Give {fraction}, {dataset_id} or {column, from}, or null to train on all rows.")
        return self


class CrossValidation(Options):
    """The settings of k-fold cross-validation."""

    folds: int = Field(10, ge=2, le=100, strict=True)
    """The number of stratified folds. Each costs about one more training."""


class AlgorithmChoice(Options):
    """An algorithm, and the parameters that belong to it."""

    algorithm: Algorithm
    params: Params = Field(None, validate_default=True)
    """The algorithm's parameters. Each has a default."""

    @field_validator("algorithm", mode="before")
    @classmethod
    def _known_algorithm(cls, name: Any) -> Any:
        if isinstance(name, str) and name not in get_args(Algorithm):
            raise ValueError(f"There is no algorithm {quoted(name)}. {suggest(name, get_args(Algorithm))}")
        return name

    @field_validator("params", mode="before")
    @classmethod
    def _params_of_algorithm(cls, given: Any, info: ValidationInfo) -> Any:
        # Without a valid algorithm, that is the one fault worth reporting.
        return parse_params(info.data["algorithm"], given) if "algorithm" in info.data else {}


class ModelRequest(AlgorithmChoice):
    """A request to train a model on a dataset."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "dataset_id": "the id of a dataset",
                    "target": "outcome",
                    "algorithm": "random_forest",
                    "params": {"n_trees": 200},
                }
            ]
        }
    )

    dataset_id: str
    target: str
    """The column to predict."""
    target_map: TargetMap | None = Field(None, min_length=2, max_length=1000)
    """The values of the target that make up each class, as in `{"good": ["Fully Paid"], "bad": ["Default",
    "Charged Off"]}`. Null stands for a missing value. Rows with any other value are left out."""
    where: list[Condition] | None = Field(None, max_length=100)
    """Conditions that a row must all meet to be used, in training and in evaluations."""
    name: Name | None = None
    task: Task | None = None
    """By default, a target of text or of two values means classification, and other numbers mean
    regression."""
    features: ColumnNames | None = Field(None, min_length=1)
    """The columns to train on. By default all other columns, except ids, dates and free text."""
    exclude: ColumnNames | None = None
    """Columns not to train on."""
    positive_class: Annotated[Scalar | None, one_of("one class label")] = None
    """The class of interest, if there are two. By default the rarer, by row weight. `monotone` requires
    it."""
    seed: int = Field(DEFAULT_SEED, ge=0, lt=2**63, strict=True)
    """The same seed gives the same holdout and the same model."""
    holdout: Holdout | None = Holdout.model_validate({"fraction": 0.2})
    """The rows that evaluate the model. Null trains on every row."""
    cross_validation: CrossValidation | None = None
    """If given, the model is also evaluated by k-fold cross-validation of the training rows."""
    prepare: list[Step] | None = Field(None, max_length=20_000)
    """Steps that clean features, in order. They are part of the model, so rows to score are sent raw."""
    weight_column: str | None = None
    """A column of row weights. Rows of weight 0 are left out."""
    group_column: Annotated[str | Literal[False] | None, one_of("a column's name, or false")] = None
    """Rows with the same value in this column are never divided by the holdout, a fold or a bootstrap
    sample. By default an id column with repeated values, such as `customer_id`. False turns this off."""
    group_copies: StrictBool = True
    """Whether duplicate rows are kept together in the same way."""
    class_weight: Annotated[
        ClassWeights | None, one_of('"balanced" or {class: weight}, with weights from 0.000001 to 1000000')
    ] = None
    """`"balanced"`, or `{class: weight}` with 1 for omitted classes. It shifts the probabilities."""
    costs: Annotated[
        Costs | None, one_of("{actual: {predicted: cost}} or a matrix, with costs from 0 to 1e12")
    ] = None
    """The misclassification costs: `{actual: {predicted: cost}}` with 1 for omitted mistakes, or a matrix
    in the order of the classes."""
    category_order: dict[str, Annotated[list[_Value], Field(min_length=2, max_length=10_000)]] | None = None
    """For each named feature, all its categories from lowest to highest. Splits then keep that order, and
    `monotone` can name the feature."""
    monotone: Monotone | None = None
    """For each named feature, the only direction in which the positive class's probability, or the
    predicted number, may move as that feature rises."""

    @field_validator("monotone")
    @classmethod
    def _algorithm_can_be_monotone(cls, monotone: Monotone | None, info: ValidationInfo) -> Monotone | None:
        if monotone and "algorithm" in info.data:
            check_supports_monotone(info.data["algorithm"])
        return monotone
