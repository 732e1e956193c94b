"""Models and their trees, as callers see them."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from app.datasets.schemas import DatasetSummary
from app.errors import Notice
from app.models.model import Algorithm, Task
from app.models.planning.monotone import Monotone
from app.models.planning.params import Params
from app.models.planning.request import CrossValidation, Holdout
from app.models.results import TrainingResults
from app.schemas import ResponseBody
from app.tabular.preparation.steps import Step

ModelStatus = Literal["queued", "running", "ready", "failed", "cancelled"]


class ModelSummary(ResponseBody):
    id: str
    name: str | None
    status: ModelStatus
    error: str | None
    """Why training failed."""
    job_id: str
    dataset_id: str
    """A model keeps working after its dataset is deleted."""
    algorithm: Algorithm
    task: Task
    target: str
    created_at: datetime


class ModelDetails(TrainingResults, ModelSummary):
    dataset: DatasetSummary
    """The name and checksum of the training data. They stay after the dataset is deleted."""
    holdout_dataset: DatasetSummary | None
    """The same for `holdout.dataset_id`."""
    classes: list[str] | None
    """Numbers in order of value, then words in order of code point. Null for regression."""
    positive_class: str | None
    features: list[str]
    """The fields that a row to score must have."""
    params: Params
    """Once the model is ready, with every choice filled in: posting them again gives the same model."""
    seed: int
    holdout: Holdout | None
    cross_validation: CrossValidation | None
    prepare: list[Step]
    """The steps, spelled out for one column each."""
    weight_column: str | None
    group_column: str | None
    """The column whose values kept rows together: the one asked for, or an id that repeats."""
    group_copies: bool
    class_weight: dict[str, float] | None
    costs: dict[str, dict[str, float]] | None
    monotone: Monotone | None
    notices: list[Notice]


class SplitCondition(ResponseBody):
    feature: str
    operator: Literal["<", ">=", "in", "is_missing", "is_present"]
    threshold: float | str = Field(default_factory=float)
    """With `<` and `>=` only: a number, or a date in ISO form."""
    values: list[str] = Field(default_factory=list)
    """With `in` only: the categories that can get here."""


class Condition(SplitCondition):
    takes_missing: bool
    """Whether a missing value, or a category unseen in training, comes this way too, whole or in part."""


class Branch(ResponseBody):
    condition: Condition
    samples: int
    class_counts: dict[str, float] | None


class CompetingSplit(ResponseBody):
    feature: str
    gain: float
    gain_ratio: float | None
    branches: list[Branch]


class Node(ResponseBody):
    id: int
    """From 0 at the tree's root. A path's `leaf` is this number."""
    parent: int | None
    leaf: bool
    condition: Condition | None
    """What leads from the parent to this node. Null at the root."""
    samples: int
    """Distinct training rows."""
    weight: float
    """Those rows, counted with their weights and bootstrap draws."""
    prediction: str | float
    probabilities: dict[str, float] | None
    """What the node gives as a leaf. Smoothing, `monotone` and majority voting can move it."""
    class_counts: dict[str, float] | None
    """The rows of each class, counted with their weights and bootstrap draws. Null for regression."""
    impurity: float
    gain: float
    """The impurity that this node's split removes. 0 at a leaf."""
    gain_ratio: float | None
    """For a single C5.0 tree: what its splits were chosen by."""
    competing_splits: list[CompetingSplit] | None
    """For a single tree: the best splits on other features, up to three and best first."""


class Tree(ResponseBody):
    weight: float
    """The tree's share of the model's prediction."""
    nodes: list[Node]
    """Each node is followed by all below it."""


class Rule(ResponseBody):
    id: int
    """A path's `leaf` is this number."""
    trial: int
    """From 0. A path's `tree` is this number."""
    default: bool
    """It has no conditions, and fires when no other rule of its trial does."""
    rule: str
    conditions: list[Condition]
    prediction: str
    probabilities: dict[str, float]
    samples: int
    """The training rows for which it fires."""
    cover: float
    """Those rows, counted with their weights."""
    errors: float
    """The part of the cover that is of another class."""
    confidence: float
    """The smoothed probability of its prediction."""
    lift: float
    """The confidence over that class's share of all training rows."""


class RuleSet(ResponseBody):
    trial_weights: list[float]
    """Each trial's share of the model's prediction."""
    rules: list[Rule]
    """By trial, the most confident first and the default last."""
