"""A trained model in memory, with all that scoring and explaining need."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, assert_never

import numpy as np
import orjson
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray
from app.engine.explain.tree_shap import Explainer, explainer_bytes
from app.engine.inference.additive import AdditivePredictor
from app.engine.inference.predictor import Predictor
from app.engine.inference.rule_sets import RulePredictor, Rules, list_rules
from app.engine.inference.votes import Labels
from app.engine.tree.competing_splits import SplitComparison
from app.engine.tree.ensemble import Ensemble, Scale
from app.engine.tree.nodes import Trees
from app.errors import InvalidInput
from app.models.algorithms import Algorithm
from app.models.unusual.inputs import UsualInputs
from app.models.views.path_kernels import LeafInfo
from app.models.views.paths import PathFormatter
from app.tabular.encoding.encoder import Encoder
from app.tabular.preparation.operations import PreparedFeature

Task = Literal["classification", "regression"]


@dataclass(frozen=True)
class Model:
    """A trained model: its encoder, its ensemble, and lookup tables that are built on first use."""

    algorithm: Algorithm
    """The algorithm that trained the model. It is only a label: behaviour follows from `ensemble`."""
    encoder: Encoder
    ensemble: Ensemble
    classes: list[str]
    """The class labels, in the order of the scores' columns. Empty for regression."""
    costs: FloatArray | None
    """The misclassification costs, as [actual, predicted]."""
    positive_class: str | None = None
    competing_splits: SplitComparison | None = None
    """The competing splits of a single tree. Only C5.0 fills in their gain ratios."""
    stored_usual_inputs: UsualInputs | None = None
    """The usual inputs. They are None in the model of a cross-validation fold, and for a file of format 1
    until `load_model` estimates them."""
    target: str | None = None
    """The name of the predicted column, for labels. It is not in the file: `load_model` fills it in."""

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
            case "sum":
                return AdditivePredictor(self.ensemble, n_categories, self.costs)
        assert_never(aggregation)

    @cached_property
    def additive(self) -> AdditivePredictor | None:
        """The predictor if the model is a sum of trees, which then also gives raw scores."""
        return self.predictor if isinstance(self.predictor, AdditivePredictor) else None

    @cached_property
    def scale(self) -> Scale:
        """The scale on which the model's leaf values and contributions add up."""
        if self.classes:
            return "log_odds" if self.ensemble.is_additive else "probability"
        return "log_value" if self.ensemble.link == "log" else "value"

    @cached_property
    def rules(self) -> Rules | None:
        """The statistics of each rule, or None unless the model is a rule set."""
        return list_rules(self.trees, self.costs) if self.ensemble.is_rule_set else None

    @cached_property
    def n_estimators(self) -> int:
        """The number of trees, or of rule sets. Each of them gives a row at least one path."""
        return int(self.rules.is_default.sum()) if self.rules else self.trees.n_trees

    @cached_property
    def max_paths_per_row(self) -> int:
        """The ensemble's limit, which is kept because counting a C5.0 model's leaves visits every node."""
        return self.ensemble.max_paths_per_row

    @cached_property
    def explainer(self) -> Explainer:
        """The TreeSHAP explainer. Building it visits every node, so do that off the event loop."""
        self.check_explainable()
        return Explainer(self.predictor)

    def check_explainable(self) -> None:
        """Raise a 422 if the model has no contributions."""
        if self.ensemble.is_rule_set:
            raise InvalidInput.at(
                "explain",
                "A rule set has no contributions: its rules overlap, so their parts do not add up. Its "
                "`paths` show the rules that fired. For contributions, train without `params.rules`.",
            )

    @property
    def has_explainer(self) -> bool:
        """Whether `explainer` is already built."""
        return "explainer" in vars(self)

    @cached_property
    def path_formatter(self) -> PathFormatter:
        without_steps = "otherwise" if self.ensemble.is_rule_set else "always"
        return PathFormatter(self.trees, self.encoder.features, self.classes, without_steps)

    @cached_property
    def leaf_info(self) -> LeafInfo:
        """The arrays from which the path kernels describe a leaf."""
        return LeafInfo(
            self.trees.roots,
            trials=np.array(self.rules.trial if self.rules else [], np.int32),
            samples=self.trees.samples,
            values=self.predictor.values,
            labels=self.node_classes,
            tree_output=self.additive.tree_output if self.additive else np.empty(0, np.int32),
            names_output=self.ensemble.link == "softmax",
            is_prepared=np.array([isinstance(each, PreparedFeature) for each in self.encoder.features]),
        )

    @cached_property
    def node_classes(self) -> Labels:
        """The class that each node predicts, which is also its tree's vote. It is empty for regression, and
        for a sum, whose nodes predict nothing alone."""
        if self.additive or not self.classes:
            return np.empty(0, np.uint16)
        return self.predictor.predict_class(self.predictor.values).astype(np.uint16)

    @cached_property
    def classes_as_json(self) -> list[bytes]:
        return list(map(orjson.dumps, self.classes))

    @cached_property
    def by_class_template(self) -> bytes:
        """The template of a JSON object, with a `%b` for each class's value."""
        return b"{%b}" % b",".join(name.replace(b"%", b"%%") + b":%b" for name in self.classes_as_json)

    @cached_property
    def raw_score_template(self) -> bytes:
        """A sum's fields of a prediction in JSON, with a `%b` for each raw score."""
        base_score = self.ensemble.base_score.tolist()
        fields: dict[str, Any]
        if self.ensemble.link == "softmax":
            raw, fields = (
                self.by_class_template,
                {"base_score": dict(zip(self.classes, base_score, strict=True))},
            )
        else:
            raw, fields = b"%b", {"base_score": base_score[0]}
            if self.classes:
                fields["raw_score_class"] = self.classes[1]
        return b',"raw_score":%b,%b' % (raw, orjson.dumps(fields)[1:-1].replace(b"%", b"%%"))

    @cached_property
    def output_classes(self) -> list[str]:
        """The class whose log odds each of a sum's raw scores is. It is empty for any other model."""
        return {"logit": self.classes[1:], "softmax": self.classes}.get(self.ensemble.link, [])

    def tree_class(self, tree: int) -> str | None:
        """Return the class to whose raw score a tree adds, or None unless the model is a sum with classes."""
        return self.output_classes[self.ensemble.tree_output[tree]] if self.output_classes else None

    def node_prediction(self, node: int) -> str | float:
        """Return a node's class or number. In a sum, the number is what the node adds to the raw score."""
        if self.node_classes.size:
            return self.classes[self.node_classes.item(node)]
        return self.trees.value.item(node, 0)

    def node_samples(self, node: int) -> int | None:
        """Return a node's number of training rows, or None if the model was imported without it."""
        samples: int = self.trees.samples.item(node)
        return None if samples < 0 else samples

    def node_probabilities(self, node: int) -> dict[str, float]:
        return dict(zip(self.classes, self.predictor.values[node].tolist(), strict=True))

    def warm_up(self) -> int:
        """Build the tables that a request would otherwise wait for, and return the model's maximum bytes."""
        layout = self.predictor.layout
        arrays: list[NDArray[Any]] = [*self.trees, layout.packed_nodes, layout.thresholds, self.node_classes]
        if self.classes:
            arrays += self.predictor.leaf_values
        if self.predictor.values is not self.trees.value:
            arrays.append(self.predictor.values)
        if self.competing_splits:
            arrays += self.competing_splits.competitors.stumps
        arrays += self.rules or ()
        return (
            sum(array.nbytes for array in arrays) + self.path_formatter.n_bytes + explainer_bytes(self.trees)
        )


def count_categories(encoder: Encoder) -> IntArray:
    """Return each feature's number of categories, which is 0 unless it is categorical."""
    return np.array([len(feature.categories) for feature in encoder.features], np.int32)
