"""The parameters that a request can give for each algorithm, and how their defaults are resolved."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, StrictBool

from app.engine.learners.boosting.binning.columns import MAX_BINS
from app.engine.learners.boosting.state import MAX_LEAVES
from app.engine.learners.c50 import fit as c50
from app.engine.learners.cart import fit as cart
from app.engine.learners.forest import fit as forest
from app.engine.tree.nodes import MAX_DEPTH
from app.errors import InvalidInput
from app.models.algorithms import Algorithm
from app.models.model import Task
from app.schemas import Options, one_of

MAX_TRIALS = 100
_MAX_ROWS = 10**8
# A bootstrap sample holds this share of the rows, on average.
_SUBSAMPLE_FRACTION = 0.632

Criterion = Literal["gini", "entropy", "variance"]
Depth = Annotated[int, Field(ge=1, le=MAX_DEPTH, strict=True)]
SplitRows = Annotated[int, Field(ge=2, le=3 * _MAX_ROWS, strict=True)]
LeafRows = Annotated[int, Field(ge=1, le=_MAX_ROWS, strict=True)]
Fraction = Annotated[float, Field(gt=0, le=1, strict=True)]
FeatureCount = Annotated[int, Field(ge=1, strict=True)] | Fraction | Literal["sqrt", "log2", "all"]

_FEATURE_COUNTS = 'a count, a fraction up to 1.0, "sqrt", "log2" or "all"'


class AlgorithmParams(Options):
    """The base of each algorithm's parameters. It also says which requests the algorithm can take."""

    supports_regression: ClassVar[bool] = True
    supports_monotone: ClassVar[bool] = True

    def resolve(self, task: Task, n_features: int) -> Self:
        """Return the parameters with this task's defaults filled in, or raise a 422 if they conflict."""
        return self


class _BinaryTreeParams(AlgorithmParams):
    """The parameters that CART and forests share."""

    criterion: Criterion | None = None
    """The impurity that splits reduce. By default `gini`, or `variance` for regression."""
    min_impurity_decrease: float = Field(0.0, ge=0, strict=True)
    """The minimum gain of a split, weighted by the node's share of the rows."""

    def _criterion_for(self, task: Task) -> Criterion:
        allowed: list[Criterion] = ["variance"] if task == "regression" else ["gini", "entropy"]
        if self.criterion not in (None, *allowed):
            choices = " or ".join(map(repr, allowed))
            message = f"The criterion {self.criterion!r} does not suit {task}. Use {choices}."
            raise InvalidInput.at("params.criterion", message)
        return self.criterion or allowed[0]


class CartParams(_BinaryTreeParams):
    """The parameters of `cart`, which grows one tree and then prunes it."""

    max_depth: Depth = cart.CartConfig.max_depth
    """The maximum number of splits from the root to a leaf."""
    min_samples_split: SplitRows | None = None
    """The minimum number of rows that a node needs to be split. By default 20, or 3 times
    `min_samples_leaf`."""
    min_samples_leaf: LeafRows | None = None
    """The minimum number of rows in a leaf. By default a third of `min_samples_split`, or more for a weak
    signal."""
    cp: float | None = Field(None, ge=0, le=1, strict=True)
    """rpart's complexity parameter: a split must remove this share of the root's errors. By default, the
    tree is pruned by cross-validation instead."""
    cv_folds: int = Field(cart.CartConfig.cv_folds, ge=0, le=100, strict=True)
    """The number of folds for pruning. 0 skips the cross-validation, and requires `cp`."""
    shrinkage: float | None = Field(None, ge=0, le=1e12, strict=True)
    """A split of n rows keeps only n / (n + shrinkage) of the change that it makes to the prediction. By
    default 0, or more for a weak signal."""

    def resolve(self, task: Task, n_features: int) -> Self:
        if self.cv_folds == 1 or (self.cv_folds == 0 and self.cp is None):
            message = "Pruning needs 2 or more `cv_folds`. To skip the cross-validation, give 0 and a `cp`."
            raise InvalidInput.at("params.cv_folds", message)
        resolved = self.model_copy(update={"criterion": self._criterion_for(task)})
        given = self.min_samples_split, self.min_samples_leaf, self.cp, self.shrinkage
        if task == "classification" and all(each is None for each in given):
            return resolved  # training chooses the sizes
        return resolved.with_sizes(self.min_samples_leaf)

    def with_sizes(self, leaf: int | None) -> Self:
        """Return a copy with this `min_samples_leaf`, or the default, and a `min_samples_split` to match."""
        split = self.min_samples_split or (3 * leaf if leaf else cart.CartConfig.min_samples_split)
        sizes = {"min_samples_split": split, "min_samples_leaf": leaf or round(split / 3)}
        return self.model_copy(update=sizes | {"shrinkage": self.shrinkage or 0.0})


class ForestParams(_BinaryTreeParams):
    """The parameters of `random_forest`, which grows many trees, each on a sample of the rows."""

    n_trees: int = Field(forest.ForestConfig.n_trees, ge=1, strict=True)
    """The number of trees."""
    max_depth: Depth = forest.ForestConfig.max_depth
    """The maximum number of splits from the root to a leaf."""
    min_samples_split: SplitRows | None = None
    """The minimum number of rows that a node needs to be split. By default, it is chosen by out-of-bag
    loss."""
    min_samples_leaf: LeafRows = forest.ForestConfig.min_samples_leaf
    """The minimum number of rows in a leaf."""
    max_features: Annotated[FeatureCount | Literal["tune"] | None, one_of(f'"tune", {_FEATURE_COUNTS}')] = (
        None
    )
    """The number of features tried at each split: a count, a fraction, `sqrt`, `log2` or `all`. `tune`
    chooses it by out-of-bag loss."""
    features_per_tree: Annotated[StrictBool | FeatureCount | None, one_of(f"true, {_FEATURE_COUNTS}")] = None
    """The number of features that each tree may use, by default all. `true` samples `max_features` of them
    once for each tree."""
    sample_fraction: Fraction | None = None
    """The size of each tree's sample, as a share of the rows. By default 1, or 0.632 without `replace`."""
    replace: StrictBool = True
    """Whether rows are sampled with replacement."""
    voting: Literal["soft", "majority"] = "soft"
    """`soft` averages the leaves' probabilities. `majority` gives each tree one whole vote."""
    max_bins: int = Field(forest.ForestConfig.max_bins, ge=2, le=255, strict=True)
    """The maximum number of bins into which a numeric feature is grouped before the trees are grown."""

    def resolve(self, task: Task, n_features: int) -> Self:
        if self.voting == "majority" and task == "regression":
            raise InvalidInput.at("params.voting", "Regression averages its trees. Leave `voting` out.")
        per_tree, per_split = self._feature_counts(task, n_features)
        resolved = {
            "criterion": self._criterion_for(task),
            "features_per_tree": per_tree,
            "max_features": per_split,
            "sample_fraction": self.sample_fraction or (1.0 if self.replace else _SUBSAMPLE_FRACTION),
        }
        return self.model_copy(update=resolved)

    def _feature_counts(self, task: Task, n_features: int) -> tuple[int, int | str]:
        """Return the number of features for each tree, and the number for each split or "tune"."""

        def per_split(available: int) -> int:
            if self.max_features is None:
                return forest.default_max_features(available, 0 if task == "regression" else 2)
            return _resolve_count(self.max_features, available, "max_features")

        if self.features_per_tree is True:
            if self.max_features == "tune":
                message = "`features_per_tree: true` needs a fixed `max_features`. Give either one a number."
                raise InvalidInput.at("params.max_features", message)
            return per_split(n_features), per_split(n_features)
        per_tree = _resolve_count(self.features_per_tree or "all", n_features, "features_per_tree")
        return per_tree, "tune" if self.max_features == "tune" else per_split(per_tree)


class C50Params(AlgorithmParams):
    """The parameters of `c50`, which fits a classification tree or a rule set, alone or boosted."""

    supports_regression = False
    supports_monotone = False

    trials: int = Field(c50.C50Config.trials, ge=1, le=MAX_TRIALS, strict=True)
    """The number of trees or rule sets to boost. 1 means no boosting."""
    rules: StrictBool = c50.C50Config.rules
    """Whether to fit a rule set instead of a tree."""
    confidence: float = Field(c50.C50Config.confidence, gt=0, lt=1, strict=True)
    """The confidence level for pruning. A lower value prunes more."""
    min_cases: LeafRows = c50.C50Config.min_cases
    """At least two branches of each split must have this many rows."""
    group_categories: StrictBool = c50.C50Config.group_categories
    """Whether similar categories may share a branch."""
    winnow: StrictBool = c50.C50Config.winnow
    """Whether to drop unhelpful features before training."""


class BoostingParams(AlgorithmParams):
    """The parameters of `gradient_boosting`, which adds up small trees that each correct those before.

    Training chooses those that are null, to suit the table.
    """

    n_trees: int | None = Field(None, ge=1, strict=True)
    """The number of trees or, with more than two classes, of trees for each class. By default, early
    stopping chooses it."""
    learning_rate: float | None = Field(None, ge=1e-4, le=1, strict=True)
    """The factor by which each tree's values are shrunk. A lower one needs more trees."""
    max_leaves: int | None = Field(None, ge=2, le=MAX_LEAVES, strict=True)
    """The maximum number of leaves in a tree."""
    max_depth: Depth = MAX_DEPTH
    """The maximum number of splits from the root to a leaf. With 1 and two classes, the model is a
    scorecard."""
    min_samples_leaf: LeafRows | None = None
    """The minimum number of rows in a leaf."""
    l2: float | None = Field(None, ge=0, le=1e9, strict=True)
    """The L2 penalty on leaf values, which shrinks those of small leaves most."""
    max_features: Annotated[FeatureCount | None, one_of(_FEATURE_COUNTS)] = None
    """The number of features tried at each split: a count, a fraction, `sqrt`, `log2` or `all`."""
    sample_fraction: Fraction | None = None
    """The share of the rows that each tree learns from."""
    random_strength: float | None = Field(None, ge=0, le=100, strict=True)
    """How much chance has a say in which feature is split, in standard errors. With 0 the best one is."""
    max_bins: int | None = Field(None, ge=2, le=MAX_BINS, strict=True)
    """The maximum number of bins into which a numeric feature is grouped before the trees are grown."""

    def resolve(self, task: Task, n_features: int) -> Self:
        count = self.max_features and _resolve_count(self.max_features, n_features, "max_features")
        return self.model_copy(update={"max_features": count})


Params = CartParams | C50Params | ForestParams | BoostingParams
PARAMS: dict[Algorithm, type[Params]] = {
    "cart": CartParams,
    "c50": C50Params,
    "random_forest": ForestParams,
    "gradient_boosting": BoostingParams,
}


def parse_params(algorithm: Algorithm, given: Any) -> Params:
    """Return the algorithm's parameters, or raise ValueError, as a pydantic validator must."""
    params_class = PARAMS[algorithm]
    for name in given if isinstance(given, dict) else ():
        owners = [other for other, params in PARAMS.items() if name in params.model_fields]
        if owners and algorithm not in owners:
            raise ValueError(
                f"`{name}` is a parameter of {' and '.join(owners)}, not of {algorithm}, "
                f"which takes {', '.join(params_class.model_fields)}."
            )
    return params_class.model_validate({} if given is None else given)


def classification_only_message(algorithm: Algorithm) -> str:
    """Return the sentence which says that an algorithm does no regression, and names those that do."""
    others = " or ".join(f'"{name}"' for name, params in PARAMS.items() if params.supports_regression)
    return f"{algorithm} predicts only classes: for regression, set `algorithm` to {others}."


def check_supports_monotone(algorithm: Algorithm) -> None:
    """Raise ValueError, as a pydantic validator must, if the algorithm has no monotone constraints."""
    if not PARAMS[algorithm].supports_monotone:
        others = " or ".join(f'"{name}"' for name, params in PARAMS.items() if params.supports_monotone)
        raise ValueError(f"{algorithm} cannot be kept monotone. Set `algorithm` to {others}.")


def _resolve_count(requested: float | str, available: int, name: str) -> int:
    """Return the number of features that a count, a fraction or a rule's name asks for."""
    if isinstance(requested, str):
        rules = {"sqrt": math.sqrt(available), "log2": math.log2(available), "all": available}
        return max(int(rules[requested]), 1)
    if isinstance(requested, float):
        return max(round(requested * available), 1)
    if requested > available:
        message = f"`{name}` is more than the {available} features on offer. Give {available} or fewer."
        raise InvalidInput.at(f"params.{name}", message)
    return requested
