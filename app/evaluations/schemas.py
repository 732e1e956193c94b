from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.errors import Notice
from app.jobs.tables import Status
from app.models.model import Algorithm
from app.models.reference_data import EvaluationSet
from app.models.results import Interval, Measure, MetricsBlock, Rates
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
    """It needs the target, and every feature of every model."""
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
    """One class against the rest."""

    label: str
    rows: int
    auc: Measure


class RocPoint(ResponseBody):
    cutoff: Measure
    """Null at the first point, where no row is predicted positive."""
    false_positive_rate: Measure
    true_positive_rate: Measure


class PrecisionRecallPoint(ResponseBody):
    cutoff: float
    recall: Measure
    precision: float


class Band(ResponseBody):
    rows: int
    share: Measure = None
    """The band's share of the population: of the rows or, if the metrics are `weighted`, of their weights."""
    lowest_score: float
    highest_score: float
    predicted: float
    """The mean score. In a calibrated model it is near `observed`."""
    observed: Measure
    """The share of the positive class, or the mean of the target."""
    lift: Measure = None
    """`observed` over the share among all rows. Null for regression, as are the next two."""
    cumulative_lift: Measure = None
    """The lift of this band and those above it together."""
    captured: Measure = None
    """The share of all positive rows that are in this band or above."""


class Report(ResponseBody):
    """Regression has `metrics` and `bands`. A classification's curves and bands need a positive class."""

    metrics: MetricsBlock
    per_class: list[ClassReport] | None = None
    roc: list[RocPoint] | None = None
    precision_recall: list[PrecisionRecallPoint] | None = None
    bands: list[Band] | None = None
    """From the highest scores down. Equal scores share a band."""


class Performance(Report):
    model_id: str
    basis: EvaluationSet
    positive_class: str | None
    cutoff: float | None
    notices: list[Notice]


class ModelReport(Report):
    model_id: str
    name: str | None
    algorithm: Algorithm
    training_rows: int
    """How many of the measured rows the model was trained on. It is 0 unless `rows` was `all`."""
    training_rows_left_out: int = 0
    """How many of the dataset's rows are left out because this model was trained on them."""


class Difference(ResponseBody):
    difference: Measure
    """The model's figure minus the baseline's."""
    interval: Interval | None
    p_value: Measure
    """Two-sided, and not adjusted for the number of comparisons."""
    adjusted_p_value: Measure = None
    """Adjusted by Holm's method for all the evaluation's comparisons of this figure."""
    test: Literal["delong", "mcnemar", "paired_t"]


class Comparison(ResponseBody):
    """Classification has `auc` and `accuracy`, and regression `mse`."""

    model_id: str
    baseline_id: str
    auc: Difference | None = None
    accuracy: Difference | None = None
    mse: Difference | None = None


class Results(ResponseBody):
    """Null until the job has succeeded."""

    rows: int | None = None
    """How many rows every model is measured on."""
    rows_left_out: int | None = None
    """How many more are left out because a model was trained on them."""
    weight_column: str | None = None
    """The dataset's column of weights that the figures use. Null if every row counts once."""
    models: list[ModelReport] | None = None
    comparisons: list[Comparison] | None = None
    notices: list[Notice] = Field(default_factory=list)


class EvaluationSummary(ResponseBody):
    id: str
    status: Status
    error: str | None
    """Why the job failed."""
    job_id: str
    model_ids: list[str]
    dataset_id: str
    selection: Selection
    """The request's `rows`."""
    positive_class: str | None
    cutoff: float | None
    created_at: datetime


class Evaluation(Results, EvaluationSummary):
    pass
