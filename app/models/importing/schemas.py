"""The options of an import, and the plan that is stored for a model from another library."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveInt, model_validator

from app.datasets.schemas import DatasetSummary
from app.errors import Notice
from app.models.planning.request import TargetMap
from app.models.planning.row_filter import RowFilter
from app.models.signature import ModelSignature
from app.schemas import Name, Options, one_of
from app.tabular.conditions import Condition
from app.tabular.encoding.feature import Feature
from app.tabular.values.labels import Scalar

Label = Annotated[Scalar, one_of("text, a number or a boolean")]
Labels = Annotated[list[Label], Field(fail_fast=True)]


class ImportOptions(Options):
    """What a model's file does not say."""

    classes: Labels | None = None
    """The class labels, in the order of the source's probabilities: first what it called 0."""
    positive_class: Label | None = None
    """Of two classes, the one that metrics and cutoffs are about. The default is 1, or else the rarer."""
    feature_names: Annotated[list[Name], Field(fail_fast=True)] | None = None
    """A name for each of the source's columns, in its order."""
    categories: dict[str, Labels] | None = None
    """For a feature that the source saw as the codes 0, 1, 2 and so on, the category that each stands for."""
    missing: float | None = None
    """The number that stood for a missing value, as in XGBoost's `missing`."""
    n_iterations: PositiveInt | None = None
    """How many boosting rounds to keep. The default is what the source itself predicts with."""
    class_weighted: bool = False
    """Whether the classes were weighted or resampled in training. Deployments then calibrate the model."""
    dataset_id: Name | None = None
    """The reference data: rows with known outcomes, at best ones that the model was not trained on."""
    target: Name | None = None
    """The column that the model predicts."""
    weight_column: Name | None = None
    """The column of the reference data that holds each row's weight."""
    target_map: TargetMap | None = None
    """For each class, the values of the reference data's target that stand for it, as in training."""
    where: Annotated[list[Condition], Field(max_length=100)] | None = None
    """The conditions that a row of the reference data must meet, as in training."""

    @model_validator(mode="after")
    def _has_whole_reference(self) -> "ImportOptions":
        if self.dataset_id and not self.target:
            raise ValueError("Reference data needs a `target`. Name the column that the model predicts.")
        for name in ("weight_column", "target_map", "where"):
            if getattr(self, name) and not self.dataset_id:
                raise ValueError(f"`{name}` is about the reference data. Give its `dataset_id`.")
        return self


class ImportPlan(BaseModel):
    """What stands in for the `Plan` of a model that Leafpath did not train."""

    kind: Literal["import"] = "import"
    dataset: DatasetSummary | None
    """The reference data."""
    target: str | None
    features: list[str]
    classes: list[str]
    positive_class: str | None
    weight_column: str | None
    group_column: None = None
    row_filter: RowFilter | None
    is_class_weighted: bool
    notices: list[Notice]

    @property
    def signature(self) -> ModelSignature:
        return ModelSignature(
            target=Feature(self.target or "", "categorical" if self.classes else "numeric"),
            classes=self.classes,
            positive_class=self.positive_class,
            weight_column=self.weight_column,
            class_weight=None,
            probability_shift="the source's class weights" if self.is_class_weighted else None,
            has_unseen_holdout=True,  # as far as anyone here can know; a notice says so
            row_filter=self.row_filter,
        )
