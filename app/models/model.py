"""A trained model in memory: all that scoring and explaining need."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, assert_never

import numpy as np
import orjson
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray
from app.engine.explain.tree_shap import Explainer, explainer_bytes
from app.engine.inference.predictor import Predictor
from app.engine.inference.rule_sets import RulePredictor, Rules, list_rules
from app.engine.inference.votes import Labels
from app.engine.tree.competing_splits import SplitComparison
from app.engine.tree.ensemble import Ensemble
from app.engine.tree.nodes import Trees
from app.errors import InvalidInput
from app.models.unusual.inputs import UsualInputs
from app.models.views.path_kernels import LeafInfo
from app.models.views.paths import PathFormatter
from app.tabular.encoding.encoder import Encoder
from app.tabular.preparation.operations import PreparedFeature

Algorithm = Literal["cart", "c50", "random_forest"]
Task = Literal["classification", "regression"]


@dataclass(frozen=True)
class Model:
    algorithm: Algorithm
    """What trained it. That is for people: behaviour follows from `ensemble`."""
    encoder: Encoder
    ensemble: Ensemble
    classes: list[str]
    """Empty for regression."""
    costs: FloatArray | None
    positive_class: str | None = None
    contest: SplitComparison | None = None
    """A single tree's competing splits. Only C5.0 fills in the gain ratios."""
    stored_usual_inputs: UsualInputs | None = None
    """None in a model that is only measured, and in a file of format 1 until `load_model` estimates it."""

    @property
    def usual_inputs(self) -> UsualInputs:
        assert self.stored_usual_inputs is not None
        return self.stored_usual_inputs

    @cached_property
    def trees(self) -> Trees:
        return self.ensemble.trees

    @cached_property
    def predictor(self) -> Predictor:
        n_categories = count_categories(self.encoder)
        match aggregation := self.ensemble.aggregation:
            case "single" | "mean" | "vote" | "fractional":
                return Predictor(self.trees, n_categories, aggregation == "vote", self.costs)
            case "rules":
                return RulePredictor(self.trees, n_categories, self.costs)
        assert_never(aggregation)

    @cached_property
    def rules(self) -> Rules | None:
        return list_rules(self.trees, self.costs) if self.ensemble.is_rule_set else None

    @cached_property
    def n_voters(self) -> int:
        """Trees, or rule sets. Each gives a row at least one path."""
        return int(self.rules.is_default.sum()) if self.rules else self.trees.n_trees

    @cached_property
    def explainer(self) -> Explainer:
        """Building it takes a pass over every node: unless `has_explainer`, keep off the event loop."""
        self.check_explainable()
        return Explainer(self.predictor)

    def check_explainable(self) -> None:
        if self.ensemble.is_rule_set:
            raise InvalidInput.at(
                "explain",
                "A rule set has no contributions: its rules overlap, so their parts do not add up. Its "
                "`paths` show the rules that fired. For contributions, train without `params.rules`.",
            )

    @property
    def has_explainer(self) -> bool:
        return "explainer" in vars(self)

    @cached_property
    def path_formatter(self) -> PathFormatter:
        without_steps = "otherwise" if self.ensemble.is_rule_set else "always"
        return PathFormatter(self.trees, self.encoder.features, self.classes, without_steps)

    @cached_property
    def facts(self) -> LeafInfo:
        return LeafInfo(
            self.trees.roots,
            trials=np.array(self.rules.trial if self.rules else [], np.int32),
            samples=self.trees.samples,
            values=self.predictor.values,
            labels=self.node_classes if self.classes else np.empty(0, np.uint16),
            is_prepared=np.array([isinstance(each, PreparedFeature) for each in self.encoder.features]),
        )

    @cached_property
    def node_classes(self) -> Labels:
        """The class that each node predicts, which is its tree's vote."""
        return self.predictor.predict_class(self.predictor.values).astype(np.uint16)

    @cached_property
    def classes_as_json(self) -> list[bytes]:
        return list(map(orjson.dumps, self.classes))

    @cached_property
    def by_class(self) -> bytes:
        """A JSON object with a `%b` for each class's value."""
        return b"{%b}" % b",".join(name.replace(b"%", b"%%") + b":%b" for name in self.classes_as_json)

    def node_prediction(self, node: int) -> str | float:
        return self.classes[self.node_classes.item(node)] if self.classes else self.trees.value.item(node, 0)

    def node_probabilities(self, node: int) -> dict[str, float]:
        return dict(zip(self.classes, self.predictor.values[node].tolist(), strict=True))

    def prepare(self) -> int:
        """Work out now what a request would otherwise wait for. Returns the bytes that the model can hold."""
        layout = self.predictor.layout
        arrays: list[NDArray[Any]] = [*self.trees, layout.packed_nodes, layout.thresholds, self.node_classes]
        if self.classes:
            arrays += self.predictor.leaf_values
        if self.predictor.values is not self.trees.value:
            arrays.append(self.predictor.values)
        if self.contest:
            arrays += self.contest.competitors.stumps
        arrays += self.rules or ()
        return (
            sum(array.nbytes for array in arrays) + self.path_formatter.n_bytes + explainer_bytes(self.trees)
        )


def count_categories(encoder: Encoder) -> IntArray:
    return np.array([len(feature.categories) for feature in encoder.features], np.int32)
