"""The response schemas of models, trees and rule sets."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field

from app.datasets.schemas import DatasetSummary
from app.errors import Notice
from app.models.algorithms import Algorithm
from app.models.model import Task
from app.models.planning.monotone import Monotone
from app.models.planning.params import Params
from app.models.planning.request import CrossValidation, Holdout, TargetMap
from app.models.results import TrainingResults
from app.schemas import ResponseBody
from app.tabular.conditions import Condition as RowCondition
from app.tabular.preparation.steps import Step

ModelStatus = Literal["queued", "running", "ready", "failed", "cancelled"]


class Origin(ResponseBody):
    """Where a model comes from."""

    kind: Literal["trained", "imported"] = "trained"
    format: Literal["lightgbm", "xgboost", "trees", "leafpath"] | None = None
    """The format of the imported file."""
    source: str | None = None
    """The library that trained an imported model, with its version and objective as far as the file tells."""
    sha256: str | None = None
    """The checksum of the imported file."""
    model_id: str | None = None
    """The model's id on the Leafpath server that exported it."""
    has_reference_data: bool = True
    """False if the model was imported without the rows that give its metrics, ranges and drift baseline."""


class ModelSummary(ResponseBody):
    """A model, as lists show it."""

    id: str
    name: str | None
    status: ModelStatus
    error: str | None
    """Why training or importing failed."""
    job_id: str
    origin: Origin
    dataset_id: str | None
    """The training dataset, or an imported model's reference data. The model keeps working after that is
    deleted."""
    algorithm: Algorithm
    """The algorithm or, for an imported model, the one whose models are of the same kind."""
    task: Task
    target: str | None
    """Null if the model was imported without it."""
    created_at: datetime


class ModelDetails(TrainingResults, ModelSummary):
    """A model with its resolved settings and, once it is ready, the results of training."""

    dataset: DatasetSummary | None
    """The name and checksum of the training or reference data. They stay after the dataset is deleted."""
    holdout_dataset: DatasetSummary | None
    """The name and checksum of the dataset in `holdout.dataset_id`, if there is one."""
    classes: list[str] | None
    """The class labels: numbers in order of value, then text in order of code point. A model from another
    library keeps its own order. Null for regression."""
    positive_class: str | None
    features: list[str]
    """The fields that a row to score must have."""
    params: Params | None
    """The algorithm's parameters. Once the model is ready, all are resolved, and training with them again
    gives the same model. Null for a model from another library, as is `seed`."""
    seed: int | None
    holdout: Holdout | None
    cross_validation: CrossValidation | None
    prepare: list[Step]
    """The preparation steps, expanded to one column each."""
    weight_column: str | None
    group_column: str | None
    """The column whose values kept rows together: the requested one, or an id column with repeated values."""
    group_copies: bool
    class_weight: dict[str, float] | None
    costs: dict[str, dict[str, float]] | None
    target_map: TargetMap | None = None
    where: list[RowCondition] = Field(default_factory=list)
    category_order: dict[str, list[str]] = Field(default_factory=dict)
    monotone: Monotone | None
    notices: list[Notice]


class SplitCondition(ResponseBody):
    """A test of one feature's value."""

    feature: str
    operator: Literal["<", ">=", "in", "is_missing", "is_present"]
    threshold: float | str = Field(default_factory=float)
    """The number, or the ISO date, that the value is compared with. Only `<` and `>=` have it."""
    values: list[str] = Field(default_factory=list)
    """The categories that can take this branch. Only `in` has them."""


class Condition(SplitCondition):
    """The condition on one branch of a split."""

    takes_missing: bool
    """Whether a missing value, or a category unseen in training, also takes this branch, wholly or in
    part."""


class Branch(ResponseBody):
    """One branch of a competing split."""

    condition: Condition
    samples: int
    class_counts: dict[str, float] | None


class CompetingSplit(ResponseBody):
    """The best split on a feature that the node did not choose."""

    feature: str
    gain: float
    gain_ratio: float | None
    branches: list[Branch]


class Node(ResponseBody):
    """One node of a tree."""

    id: int
    """The node's number, from 0 at the tree's root. A path's `leaf` is this number."""
    parent: int | None
    leaf: bool
    condition: Condition | None
    """The condition that leads from the parent to this node. Null at the root."""
    samples: int | None
    """The number of distinct training rows in the node. Null if the model was imported without it."""
    weight: float
    """The total weight of those rows. A row counts once for each time that it was sampled. In an
    imported model it is the source's cover."""
    value: float = Field(default_factory=float)
    """What a boosted tree's leaf adds to the raw score. A split has the mean of its leaves, by `weight`. Only
    a boosted model has it, and its `prediction`, `probabilities`, `class_counts` and `impurity` are null."""
    prediction: str | float | None
    probabilities: dict[str, float] | None
    """What the node would predict as a leaf. Smoothing, `monotone` and majority voting can make this
    differ from `class_counts`."""
    class_counts: dict[str, float] | None
    """The node's `weight`, by class. Null for regression."""
    impurity: float | None
    gain: float
    """The impurity decrease of this node's split or, in a boosted tree, its gain. It is 0 at a leaf."""
    gain_ratio: float | None
    """The gain ratio that chose this node's split. Only a single C5.0 tree has it."""
    competing_splits: list[CompetingSplit] | None
    """The best splits on up to three other features, best first. Only a single tree has them."""


class Tree(ResponseBody):
    """One tree of a model."""

    model_config = ConfigDict(serialize_by_alias=True)

    weight: float
    """The tree's share of the model's prediction. It is 1 in a boosted model, whose trees add up."""
    adds_to: str | None = Field(None, alias="class")
    """The class to whose raw score the tree adds, or null for regression. Only a boosted model has it."""
    nodes: list[Node]
    """The nodes in depth-first order: each is followed by all of its descendants."""


class Rule(ResponseBody):
    """One rule of a rule set."""

    id: int
    """The rule's number. A path's `leaf` is this number."""
    trial: int
    """The rule's boosting trial, from 0. A path's `tree` is this number."""
    default: bool
    """Whether this is the default rule, which has no conditions and fires if no other rule of its trial
    does."""
    rule: str
    conditions: list[Condition]
    prediction: str
    probabilities: dict[str, float]
    samples: int
    """The number of training rows for which the rule fires."""
    cover: float
    """The total weight of those rows."""
    errors: float
    """The part of the cover that belongs to another class than `prediction`."""
    confidence: float
    """The smoothed probability of the predicted class."""
    lift: float
    """The confidence divided by that class's share of all training rows."""


class RuleSet(ResponseBody):
    """The rules of a C5.0 rule set, for all of its boosting trials."""

    trial_weights: list[float]
    """Each trial's share of the model's prediction."""
    rules: list[Rule]
    """The rules by trial. Within a trial, the most confident comes first and the default last."""
