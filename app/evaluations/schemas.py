"""The schemas of model performance and of evaluations."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.errors import Notice
from app.jobs.tables import Status
from app.models.algorithms import Algorithm
from app.models.reference_data import EvaluationSet
from app.models.results import Interval, Metric, MetricsBlock, Rates
from app.schemas import Options, ResponseBody, one_of
from app.tabular.values.labels import Scalar

MAX_MODELS = 10
DEFAULT_BANDS = 10

_CUTOFF = "Predict the positive class from this probability on. By default, the labels that the model serves."
_POSITIVE_CLASS = "The class that the curves, the bands and the cutoff are about."

Selection = Literal["unseen", "all"]
Cutoff = Annotated[float | None, Field(ge=0, le=1, allow_inf_nan=False, description=_CUTOFF)]
BandCount = Annotated[int, Field(ge=1, le=100, description="The most bands to divide the scores into.")]


class PerformanceQuery(BaseModel):
    basis: EvaluationSet | None = Field(
        None, description="Which rows. By default the first that the model has."
    )
    positive_class: str | None = Field(None, description=f"{_POSITIVE_CLASS} By default the model's.")
    cutoff: Cutoff = None
    bands: BandCount = DEFAULT_BANDS


class EvaluationRequest(Options):
    """A request to evaluate and compare models on a dataset."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "model_ids": ["the id of a model", "another"],
                    "dataset_id": "the id of a dataset",
                    "cutoff": 0.2,
                }
            ]
        }
    )

    model_ids: list[str] = Field(min_length=1, max_length=MAX_MODELS)
    """Ready models with the same target and classes. Each is compared with those before it."""
    dataset_id: str
    """The dataset to evaluate on. It needs the target, and every feature of every model."""
    rows: Selection = "unseen"
    """`unseen` leaves out each row that any of the models was trained on. `all` keeps those rows."""
    positive_class: Annotated[Scalar | None, one_of("one class label")] = Field(
        None, description=f"{_POSITIVE_CLASS} By default the first model's."
    )
    cutoff: Cutoff = Field(None, strict=True)
    bands: BandCount = Field(DEFAULT_BANDS, strict=True)

    @field_validator("model_ids")
    @classmethod
    def _each_once(cls, model_ids: list[str]) -> list[str]:
        if len(set(model_ids)) < len(model_ids):
            raise ValueError("A model is named twice. Name each one once.")
        return model_ids


class ClassReport(Rates):
    """The metrics of one class against the rest."""

    label: str
    rows: int
    auc: Metric


class RocPoint(ResponseBody):
    """One point of the ROC curve."""

    cutoff: Metric
    """The lowest probability that is predicted positive. Null at the first point, where no row is."""
    false_positive_rate: Metric
    true_positive_rate: Metric


class PrecisionRecallPoint(ResponseBody):
    """One point of the precision-recall curve."""

    cutoff: float
    recall: Metric
    precision: float


class Band(ResponseBody):
    """The rows in one range of scores."""

    rows: int
    share: Metric = None
    """The band's share of the population: of the rows or, if the metrics are `weighted`, of their weights."""
    lowest_score: float
    highest_score: float
    predicted: float
    """The mean score. In a calibrated model it is near `observed`."""
    observed: Metric
    """The share of the positive class, or the mean of the target."""
    lift: Metric = None
    """`observed` divided by the positive rate of all rows. Null for regression, as are the next two
    fields."""
    cumulative_lift: Metric = None
    """The lift of this band and those above it together."""
    captured: Metric = None
    """The share of all positive rows that are in this band or above."""


class Report(ResponseBody):
    """A model's metrics, curves and bands.

    A regression has only `metrics` and `bands`. A classification's curves and bands need a positive class.
    """

    metrics: MetricsBlock
    per_class: list[ClassReport] | None = None
    roc: list[RocPoint] | None = None
    precision_recall: list[PrecisionRecallPoint] | None = None
    bands: list[Band] | None = None
    """The score bands, from the highest scores down. Rows with equal scores share a band."""


class Performance(Report):
    """The report on the scores that training stored for a model."""

    model_id: str
    basis: EvaluationSet
    positive_class: str | None
    cutoff: float | None
    notices: list[Notice]


class ModelReport(Report):
    """The report on one model in an evaluation."""

    model_id: str
    name: str | None
    algorithm: Algorithm
    training_rows: int
    """How many of the evaluated rows the model was trained on. It is 0 unless `rows` was `all`."""
    training_rows_left_out: int = 0
    """How many of the dataset's rows are left out because this model was trained on them."""


class Difference(ResponseBody):
    """The paired test of one metric between a model and its baseline."""

    difference: Metric
    """The model's metric minus the baseline's."""
    interval: Interval | None
    p_value: Metric
    """The two-sided p-value, not adjusted for the number of comparisons."""
    adjusted_p_value: Metric = None
    """The p-value adjusted by Holm's method, for all the evaluation's comparisons of this metric."""
    test: Literal["delong", "mcnemar", "paired_t"]


class Comparison(ResponseBody):
    """The tests between two models: `auc` and `accuracy` for classification, and `mse` for regression."""

    model_id: str
    baseline_id: str
    auc: Difference | None = None
    accuracy: Difference | None = None
    mse: Difference | None = None


class Results(ResponseBody):
    """The results of an evaluation. They are null until its job has succeeded."""

    rows: int | None = None
    """How many rows every model is evaluated on."""
    rows_left_out: int | None = None
    """How many more are left out because a model was trained on them."""
    weight_column: str | None = None
    """The dataset's column of weights that the metrics use. Null if every row counts once."""
    models: list[ModelReport] | None = None
    comparisons: list[Comparison] | None = None
    notices: list[Notice] = Field(default_factory=list)


class EvaluationSummary(ResponseBody):
    """An evaluation, as lists show it."""

    id: str
    status: Status
    error: str | None
    """Why the job failed."""
    job_id: str
    model_ids: list[str]
    dataset_id: str
    selection: Selection
    """Which rows were evaluated, as the request's `rows` chose them."""
    positive_class: str | None
    cutoff: float | None
    created_at: datetime


class Evaluation(Results, EvaluationSummary):
    """An evaluation with its results, which are null until its job has succeeded."""
