"""One CART tree: grown on every distinct value, then pruned."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from app.engine.control import Control
from app.engine.cuts import Criterion
from app.engine.data import TrainingSet, assign_folds
from app.engine.exact import ExactGrower, Table, prepare
from app.engine.growing import Limits
from app.engine.held_out import find_held_out_leaves
from app.engine.jit import Flags
from app.engine.joining import concatenate
from app.engine.monotone import make_monotone
from app.engine.pruning import Folds, Loss, Pruner, PruningTable, hold_out
from app.engine.rivals import Rivals, collect_rivals, find_rivals
from app.engine.trees import NONE, Trees, cut_back

# A smaller table is done before other threads would be of help.
_CELLS_FOR_THREADS = 50_000
# In standard errors. The Brier score is flat about its least, where larger trees still rank and label better.
_LEEWAY = 0.5


@dataclass(frozen=True)
class CartParams:
    criterion: Literal["gini", "entropy", "variance"] = "gini"
    max_depth: int = 30
    min_samples_split: int = 20
    min_samples_leaf: int = 7
    min_impurity_decrease: float = 0.0
    cp: float | None = None
    """A split must save this share of the root's errors or squared error. None: prune by cross-validation."""
    cv_folds: int = 10
    """0 skips the cross-validation, and needs a `cp`."""


class Choice(NamedTuple):
    """How cross-validation chose the size of the tree."""

    loss: Loss
    table: PruningTable
    chosen: int


class Cart(NamedTuple):
    tree: Trees
    cp_table: PruningTable
    """Always in errors or squared error, so that any of its `cp` values can be passed back."""
    choice: Choice | None
    prepared: Table
    """The rows as they were sorted and binned, which any other tree on them can use again."""


def fit_cart(
    data: TrainingSet, params: CartParams, seed: int, control: Control, prepared: Table | None = None
) -> Cart:
    if data.n_rows * data.n_features < _CELLS_FOR_THREADS:
        control = replace(control, threads=1)
    prepared = prepared or prepare(data, control.part(0, 0.1))
    tree, folds = _Learner(data, prepared, params, control).grow_with_folds(seed, control.part(0.1, 1))
    loss: Loss = "errors" if data.n_classes else "squared_error"
    pruner = Pruner(tree, loss, data.costs)
    table = cp_table = pruner.table(params.cp or 0.0, folds)
    if params.cp is not None:
        return Cart(_finish(tree, pruner.keeps(params.cp), data), cp_table, None, prepared)

    if data.n_classes:
        # Counting errors would prune a book with few bad loans to its root: no split there changes a label.
        loss = "brier"
        pruner = Pruner(tree, loss, None)
        table = pruner.table(0.0, folds)
    choice = Choice(loss, table, _choose(table, _LEEWAY if data.n_classes else 0.0))
    return Cart(_finish(tree, pruner.keeps(table.cp[choice.chosen]), data), cp_table, choice, prepared)


def _choose(table: PruningTable, leeway: float) -> int:
    """The largest subtree whose loss is less than `leeway` standard errors above the least; else the best."""
    best = int(np.argmin(table.cv_error))
    near = table.cv_error < table.cv_error[best] + leeway * table.cv_std[best]
    return int(np.flatnonzero(near).max(initial=best))


def _finish(tree: Trees, keep_split: Flags, data: TrainingSet) -> Trees:
    return make_monotone(cut_back(tree, keep_split, data.n_categories), data.directions)


def find_cart_rivals(cart: Cart, data: TrainingSet, params: CartParams, control: Control) -> Rivals:
    """The competing splits of a tree that `fit_cart` grew on `data` with `params`."""
    learner = _Learner(data, cart.prepared, params, control)
    found = find_rivals(cart.tree, learner.grower, learner.weights, data.n_features, control)
    rivals = collect_rivals(found, cart.tree.value.shape[1])
    return rivals._replace(stumps=learner.without_class_factors(rivals.stumps))


class _Learner:
    def __init__(self, data: TrainingSet, prepared: Table, params: CartParams, control: Control) -> None:
        self._data, self._prepared, self._params = data, prepared, params
        criterion = Criterion(params.criterion == "entropy", data.n_classes, params.min_samples_leaf)
        min_decrease, min_loss = float(params.min_impurity_decrease), _min_loss(data, params)
        limits = Limits(params.max_depth, params.min_samples_split, min_decrease, min_loss)
        self.grower = ExactGrower(prepared, criterion, limits, control.stop_flag)
        self.weights = data.weights
        if data.costs is not None:
            # Breiman's altered priors: a class weighs as much as mistaking it costs.
            self._class_factors = data.costs.sum(axis=1) / data.costs.sum(axis=1).max()
            self.weights = data.weights * self._class_factors[data.target.astype(np.intp)]

    def grow_with_folds(self, seed: int, control: Control) -> tuple[Trees, Folds | None]:
        """The tree on all rows, and one without each fold."""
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
        folds = hold_out(trees, leaves, data.target, data.weights)._replace(design_effect=data.design_effect)
        return self.without_class_factors(whole), folds

    def without_class_factors(self, trees: Trees) -> Trees:
        """Costs steer the splits by weighting the classes, but must not bend the probabilities."""
        if self._data.costs is None:
            return trees
        class_weights = trees.class_weights() / self._class_factors
        weight = class_weights.sum(axis=1)
        shares = class_weights / weight[:, None]
        entropy = self._params.criterion == "entropy"
        surprise = np.log2(1 / np.where(shares > 0, shares, 1)) if entropy else 1 - shares
        return trees._replace(weight=weight, value=shares, impurity=(shares * surprise).sum(axis=1))


def _min_loss(data: TrainingSet, params: CartParams) -> float:
    """A node that loses no more than this cannot pay for a split, in the whole tree or in a fold's."""
    if not params.cp or data.costs is not None:
        return 0.0
    if data.n_classes:
        root_loss = data.weights.sum() - np.bincount(data.target.astype(np.intp), data.weights).max()
    else:
        root_loss = np.sum(data.weights * (data.target - np.average(data.target, weights=data.weights)) ** 2)
    return float(params.cp * root_loss * (0.5 if params.cv_folds else 1.0))  # a fold's root loses less
