"""Fit one CART tree: grow it with exact splits, then prune it by cost complexity."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from app.engine.control import Control
from app.engine.data import TrainingSet, assign_folds
from app.engine.growing.criteria import Criterion
from app.engine.growing.exact.grower import ExactData, ExactGrower, prepare_exact_data
from app.engine.growing.grower import StoppingRules
from app.engine.learners.cart.competing_splits import find_competitors
from app.engine.learners.cart.held_out import find_held_out_leaves
from app.engine.learners.cart.pruning import Folds, Loss, Pruner, PruningTable, sum_held_out_rows
from app.engine.learners.cart.shrinkage import shrink
from app.engine.tree.competing_splits import CompetingSplits, collect_competitors
from app.engine.tree.concatenation import concatenate
from app.engine.tree.monotone import make_monotone
from app.engine.tree.nodes import NONE, Trees, prune

# A smaller table is done before other threads would be of help.
_CELLS_FOR_THREADS = 50_000
# In standard errors. The Brier score is flat near its minimum, where larger trees still classify better.
_SE_TOLERANCE = 0.5
# As multiples of the number of rows.
_SHRINKAGES = (0.005, 0.015, 0.04, 0.1, 0.25, 0.6, 1.5)


@dataclass(frozen=True)
class CartConfig:
    """These are CART's hyperparameters, named as in scikit-learn and rpart."""

    criterion: Literal["gini", "entropy", "variance"] = "gini"
    max_depth: int = 30
    min_samples_split: int = 20
    min_samples_leaf: int = 7
    min_impurity_decrease: float = 0.0
    cp: float | None = None
    """A split must save this share of the root's errors or squared error. None: prune by cross-validation."""
    cv_folds: int = 10
    """0 skips the cross-validation, and needs a `cp`."""
    shrinkage: float | None = 0.0
    """In rows, as `shrunk_values` takes it. None, without a `cp`: choose it by cross-validation."""


class SizeSelection(NamedTuple):
    """This records how cross-validation chose the tree's size: `chosen` is a row of `table`."""

    loss: Loss
    table: PruningTable
    chosen: int

    @property
    def cv_error(self) -> float:
        """Return the chosen subtree's cross-validated loss, relative to the root's."""
        return float(self.table.cv_error[self.chosen])


class FittedCart(NamedTuple):
    """This is a fitted CART tree, with the results of its pruning."""

    tree: Trees
    cp_table: PruningTable
    """Always in errors or squared error, so that any of its `cp` values can be passed back."""
    choice: SizeSelection | None
    shrinkage: float
    prepared: ExactData
    """The rows as they were sorted and binned, which any other tree on them can use again."""


def fit_cart(
    data: TrainingSet, params: CartConfig, seed: int, control: Control, prepared: ExactData | None = None
) -> FittedCart:
    """Grow and prune a tree. `prepared`, from an earlier fit on the same data, saves sorting it again."""
    if data.n_rows * data.n_features < _CELLS_FOR_THREADS:
        control = replace(control, threads=1)
    prepared = prepared or prepare_exact_data(data, control.part(0, 0.1))
    tree, folds = _Learner(data, prepared, params, control).grow_with_folds(seed, control.part(0.1, 1))
    loss: Loss = "errors" if data.n_classes else "squared_error"
    pruner = Pruner(tree, loss, data.costs)
    cp_table, cp = pruner.table(params.cp or 0.0, folds), params.cp
    choice, shrinkage = None, params.shrinkage or 0.0
    if cp is None:
        if data.n_classes:
            # Counting errors would prune a book with few bad loans to its root: no split changes a label.
            loss, pruner = "brier", Pruner(tree, "brier", None)
        if folds and params.shrinkage is None:
            shrinkage = _select_shrinkage(pruner, folds, data.n_rows)
        table = cp_table
        if data.n_classes or shrinkage:
            table = pruner.table(0.0, folds._replace(shrinkage=shrinkage) if folds else None)
        choice = SizeSelection(loss, table, _select_subtree(table, _SE_TOLERANCE if data.n_classes else 0.0))
        cp = table.cp[choice.chosen]
    tree = shrink(prune(tree, pruner.keeps(cp), data.n_categories), shrinkage)
    return FittedCart(make_monotone(tree, data.monotone_constraints), cp_table, choice, shrinkage, prepared)


def _select_shrinkage(pruner: Pruner, folds: Folds, n_rows: int) -> float:
    """Return the shrinkage with the lowest cross-validated loss."""
    tried = [float(math.ceil(multiple * n_rows)) for multiple in _SHRINKAGES]
    return min(tried, key=lambda each: pruner.held_out_loss(folds._replace(shrinkage=each)))


def _select_subtree(table: PruningTable, tolerance: float) -> int:
    """Return the largest subtree within `tolerance` standard errors of the lowest loss, or else the best."""
    best = int(np.argmin(table.cv_error))
    near = table.cv_error < table.cv_error[best] + tolerance * table.cv_std[best]
    return int(np.flatnonzero(near).max(initial=best))


def find_competing_splits(
    cart: FittedCart, data: TrainingSet, params: CartConfig, control: Control
) -> CompetingSplits:
    """Return the competing splits of a tree that `fit_cart` grew on `data` with `params`."""
    learner = _Learner(data, cart.prepared, params, control)
    found = find_competitors(cart.tree, learner.grower, learner.weights, data.n_features, control)
    competitors = collect_competitors(found, cart.tree.value.shape[1])
    return competitors._replace(stumps=learner.without_class_factors(competitors.stumps))


class _Learner:
    def __init__(self, data: TrainingSet, prepared: ExactData, params: CartConfig, control: Control) -> None:
        self._data, self._prepared, self._params = data, prepared, params
        criterion = Criterion(params.criterion == "entropy", data.n_classes, params.min_samples_leaf)
        min_decrease, min_loss = float(params.min_impurity_decrease), _min_loss(data, params)
        stopping = StoppingRules(params.max_depth, params.min_samples_split, min_decrease, min_loss)
        self.grower = ExactGrower(prepared, criterion, stopping, control.stop_flag)
        self.weights = data.weights
        if data.costs is not None:
            # Breiman's altered priors: a class weighs as much as mistaking it costs.
            self._class_factors = data.costs.sum(axis=1) / data.costs.sum(axis=1).max()
            self.weights = data.weights * self._class_factors[data.target.astype(np.intp)]

    def grow_with_folds(self, seed: int, control: Control) -> tuple[Trees, Folds | None]:
        """Grow the tree on all rows, and for cross-validation one tree without each fold."""
        data = self._data
        n_folds = min(self._params.cv_folds, data.n_groups) if data.n_groups > 1 else 0
        fold_of = assign_folds(data.target, data.n_classes, n_folds, seed, data.groups) if n_folds else None

        def grow_without(fold: int) -> Trees:
            return self.grower.grow(self.weights if fold == NONE else self.weights * (fold_of != fold))

        whole, *parts = control.part(0, 0.95).map(grow_without, [NONE, *range(n_folds)])
        if fold_of is None:
            return self.without_class_factors(whole), None
        trees = self.without_class_factors(concatenate(parts))
        leaves = find_held_out_leaves(trees, self._prepared, fold_of, control.part(0.95, 1))
        folds = sum_held_out_rows(trees, leaves, data.target, data.weights)._replace(
            design_effect=data.design_effect
        )
        return self.without_class_factors(whole), folds

    def without_class_factors(self, trees: Trees) -> Trees:
        """Undo the class weights that stand for costs, which must steer splits but not probabilities."""
        if self._data.costs is None:
            return trees
        class_weights = trees.class_weights() / self._class_factors
        weight = class_weights.sum(axis=1)
        shares = class_weights / weight[:, None]
        entropy = self._params.criterion == "entropy"
        class_impurity = np.log2(1 / np.where(shares > 0, shares, 1)) if entropy else 1 - shares
        return trees._replace(weight=weight, value=shares, impurity=(shares * class_impurity).sum(axis=1))


def _min_loss(data: TrainingSet, params: CartConfig) -> float:
    """Return the loss at or below which no split of a node can meet `cp`, in the whole tree or a fold's."""
    if not params.cp or data.costs is not None:
        return 0.0
    if data.n_classes:
        root_loss = data.weights.sum() - np.bincount(data.target.astype(np.intp), data.weights).max()
    else:
        root_loss = np.sum(data.weights * (data.target - np.average(data.target, weights=data.weights)) ** 2)
    return float(params.cp * root_loss * (0.5 if params.cv_folds else 1.0))  # a fold's root loses less
