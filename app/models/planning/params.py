"""The settings of each algorithm, and how those left open are filled in."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool

from app.engine.learners.c50 import fit as c50
from app.engine.learners.cart import fit as cart
from app.engine.learners.forest import fit as forest
from app.engine.tree.nodes import MAX_DEPTH
from app.errors import InvalidInput
from app.models.model import Algorithm, Task
from app.schemas import Options, one_of

MAX_TRIALS = 100
_MOST_ROWS = 10**8
# A bootstrap sample holds this share of the rows, on average.
_SUBSAMPLE = 0.632

Criterion = Literal["gini", "entropy", "variance"]
Depth = Annotated[int, Field(ge=1, le=MAX_DEPTH, strict=True)]
SplitRows = Annotated[int, Field(ge=2, le=3 * _MOST_ROWS, strict=True)]
LeafRows = Annotated[int, Field(ge=1, le=_MOST_ROWS, strict=True)]
Fraction = Annotated[float, Field(gt=0, le=1, strict=True)]
FeatureCount = Annotated[int, Field(ge=1, strict=True)] | Fraction | Literal["sqrt", "log2", "all"]

ONLY_CLASSES = 'c50 predicts only classes: for regression, set `algorithm` to "cart" or "random_forest".'
_FEATURE_COUNTS = 'a count, a fraction up to 1.0, "sqrt", "log2" or "all"'


class _GrowingParams(Options):
    criterion: Criterion | None = None
    """The impurity that splits reduce. By default `gini`, or `variance` for regression."""
    min_impurity_decrease: float = Field(0.0, ge=0, strict=True)
    """The least that a split must gain, weighted by the node's share of the rows."""

    def _criterion_for(self, task: Task) -> Criterion:
        fitting: list[Criterion] = ["variance"] if task == "regression" else ["gini", "entropy"]
        if self.criterion not in (None, *fitting):
            choices = " or ".join(map(repr, fitting))
            message = f"The criterion {self.criterion!r} does not suit {task}. Use {choices}."
            raise InvalidInput.at("params.criterion", message)
        return self.criterion or fitting[0]


class CartParams(_GrowingParams):
    """For `cart`: one tree, grown and then pruned."""

    max_depth: Depth = cart.CartConfig.max_depth
    """The most steps from the root to a leaf."""
    min_samples_split: SplitRows | None = None
    """The fewest rows in a node that is split. By default 20, or 3 times `min_samples_leaf`."""
    min_samples_leaf: LeafRows | None = None
    """The fewest rows in a leaf. By default a third of `min_samples_split`; more may suit a rare class."""
    cp: float | None = Field(None, ge=0, le=1, strict=True)
    """As in rpart: a split must save this share of the root's errors. By default, cross-validation prunes."""
    cv_folds: int = Field(cart.CartConfig.cv_folds, ge=0, le=100, strict=True)
    """Folds for the pruning tables. 0 skips the cross-validation, and needs `cp`."""

    def resolve(self, task: Task, n_features: int) -> Self:
        if self.cv_folds == 1 or (self.cv_folds == 0 and self.cp is None):
            message = "Pruning needs 2 or more `cv_folds`. To skip the cross-validation, give 0 and a `cp`."
            raise InvalidInput.at("params.cv_folds", message)
        resolved = self.model_copy(update={"criterion": self._criterion_for(task)})
        given = self.min_samples_split, self.min_samples_leaf, self.cp
        if task == "classification" and given == (None, None, None):
            return resolved  # training chooses the sizes
        return resolved.with_sizes(self.min_samples_leaf)

    def with_sizes(self, leaf: int | None) -> Self:
        """With these rows in a leaf, or else the usual, and a `min_samples_split` to match."""
        split = self.min_samples_split or (3 * leaf if leaf else cart.CartConfig.min_samples_split)
        return self.model_copy(
            update={"min_samples_split": split, "min_samples_leaf": leaf or round(split / 3)}
        )


class ForestParams(_GrowingParams):
    """For `random_forest`: many trees, each on a sample of the rows."""

    n_trees: int = Field(forest.ForestConfig.n_trees, ge=1, strict=True)
    max_depth: Depth = forest.ForestConfig.max_depth
    """The most steps from the root to a leaf."""
    min_samples_split: SplitRows | None = None
    """The node size: the fewest rows in a node that is split. By default, out-of-bag loss chooses it."""
    min_samples_leaf: LeafRows = forest.ForestConfig.min_samples_leaf
    """The fewest rows in a leaf."""
    max_features: Annotated[FeatureCount | Literal["tune"] | None, one_of(f'"tune", {_FEATURE_COUNTS}')] = (
        None
    )
    """Features tried at each split: a count, a fraction, a rule, or `tune` to choose by out-of-bag loss."""
    features_per_tree: Annotated[StrictBool | FeatureCount | None, one_of(f"true, {_FEATURE_COUNTS}")] = None
    """How many features each tree gets; by default all. `true` draws `max_features` of them, once a tree."""
    sample_fraction: Fraction | None = None
    """Draws for each tree, as a share of the rows. By default 1, or 0.632 without `replace`."""
    replace: StrictBool = True
    """Whether a row can be drawn more than once."""
    voting: Literal["soft", "majority"] = "soft"
    """`soft` averages the leaves' probabilities. `majority` gives each tree one whole vote."""
    max_bins: int = Field(forest.ForestConfig.max_bins, ge=2, le=255, strict=True)
    """The most ranges that a numeric feature is cut into before growing."""

    def resolve(self, task: Task, n_features: int) -> Self:
        if self.voting == "majority" and task == "regression":
            raise InvalidInput.at("params.voting", "Regression averages its trees. Leave `voting` out.")
        per_tree, per_split = self._feature_counts(task, n_features)
        resolved = {
            "criterion": self._criterion_for(task),
            "features_per_tree": per_tree,
            "max_features": per_split,
            "sample_fraction": self.sample_fraction or (1.0 if self.replace else _SUBSAMPLE),
        }
        return self.model_copy(update=resolved)

    def _feature_counts(self, task: Task, n_features: int) -> tuple[int, int | str]:
        """For each tree, and for each split."""

        def per_split(available: int) -> int:
            if self.max_features is None:
                return forest.default_max_features(available, 0 if task == "regression" else 2)
            return _count(self.max_features, available, "max_features")

        if self.features_per_tree is True:
            if self.max_features == "tune":
                message = "`features_per_tree: true` needs a fixed `max_features`. Give either one a number."
                raise InvalidInput.at("params.max_features", message)
            return per_split(n_features), per_split(n_features)
        per_tree = _count(self.features_per_tree or "all", n_features, "features_per_tree")
        return per_tree, "tune" if self.max_features == "tune" else per_split(per_tree)


class C50Params(Options):
    """For `c50`: a classification tree or a rule set, alone or boosted."""

    trials: int = Field(c50.C50Config.trials, ge=1, le=MAX_TRIALS, strict=True)
    """Above 1, how many trees or rule sets to boost."""
    rules: StrictBool = c50.C50Config.rules
    """Gives a rule set in place of a tree."""
    confidence: float = Field(c50.C50Config.confidence, gt=0, lt=1, strict=True)
    """Lower prunes more."""
    min_cases: LeafRows = c50.C50Config.min_cases
    """Two branches of each split need this many rows."""
    group_categories: StrictBool = c50.C50Config.group_categories
    """Whether similar categories may share a branch."""
    winnow: StrictBool = c50.C50Config.winnow
    """Drops the features that do not help, before training."""

    def resolve(self, task: Task, n_features: int) -> Self:
        if task == "regression":
            raise InvalidInput.at("algorithm", f"The target is an amount. {ONLY_CLASSES}")
        return self


Params = CartParams | C50Params | ForestParams
PARAMS: dict[Algorithm, type[Params]] = {"cart": CartParams, "c50": C50Params, "random_forest": ForestParams}


def parse_params(algorithm: Algorithm, given: Any) -> Params:
    """Raises ValueError, as pydantic's validators do."""
    own = PARAMS[algorithm]
    for name in given if isinstance(given, dict) else ():
        owners = [other for other, params in PARAMS.items() if name in params.model_fields]
        if owners and algorithm not in owners:
            raise ValueError(
                f"`{name}` is a parameter of {' and '.join(owners)}, not of {algorithm}, "
                f"which takes {', '.join(own.model_fields)}."
            )
    return own.model_validate({} if given is None else given)


def _count(wanted: float | str, available: int, name: str) -> int:
    if isinstance(wanted, str):
        rules = {"sqrt": math.sqrt(available), "log2": math.log2(available), "all": available}
        return max(int(rules[wanted]), 1)
    if isinstance(wanted, float):
        return max(round(wanted * available), 1)
    if wanted > available:
        message = f"`{name}` is more than the {available} features on offer. Give {available} or fewer."
        raise InvalidInput.at(f"params.{name}", message)
    return wanted
