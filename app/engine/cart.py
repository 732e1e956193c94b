"""One CART tree: grown on every distinct value, then pruned."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from app.engine.binning import bin_columns
from app.engine.control import Control
from app.engine.cuts import Criterion
from app.engine.data import TrainingSet, assign_folds
from app.engine.growing import Grower, Limits
from app.engine.jit import Flags
from app.engine.monotone import make_monotone
from app.engine.predicting import row_blocks
from app.engine.pruning import HeldOut, Loss, Pruner, PruningTable, hold_out
from app.engine.rivals import Rivals, collect_rivals, find_rivals
from app.engine.routing import find_leaves, lay_out
from app.engine.splitting import Search
from app.engine.trees import Trees, cut_back

MANY_CATEGORIES = 64
_MAX_EXHAUSTIVE = 12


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


def fit_cart(data: TrainingSet, params: CartParams, seed: int, control: Control) -> Cart:
    learner = _Learner(data, params, control.part(0, 0.1))
    tree, folds = learner.grow_with_folds(seed, control.part(0.1, 1))
    loss: Loss = "errors" if data.n_classes else "squared_error"
    pruner = Pruner(tree, loss, data.costs)
    table = cp_table = pruner.table(params.cp or 0.0, folds)
    if params.cp is not None:
        return Cart(_finish(tree, pruner.keeps(params.cp), data), cp_table, None)

    if data.n_classes:
        # Counting errors would prune a book with few bad loans to its root: no split there changes a label.
        loss = "brier"
        pruner = Pruner(tree, loss, None)
        table = pruner.table(0.0, folds)
    chosen = int(np.argmin(table.cv_error))
    return Cart(_finish(tree, pruner.keeps(table.cp[chosen]), data), cp_table, Choice(loss, table, chosen))


def _finish(tree: Trees, keep_split: Flags, data: TrainingSet) -> Trees:
    return make_monotone(cut_back(tree, keep_split, data.n_categories), data.directions)


def find_cart_rivals(tree: Trees, data: TrainingSet, params: CartParams, control: Control) -> Rivals:
    """The competing splits of a tree that `fit_cart` grew on `data` with `params`."""
    learner = _Learner(data, params, control.part(0, 0.1))
    routes = lay_out(tree, data.n_categories)
    blocks = row_blocks(data.n_rows, data.n_features)
    leaves = np.concatenate([find_leaves(routes, data.matrix(rows))[0] for rows in blocks])
    grower = learner.grower(Limits(max_depth=1, min_split=2, min_decrease=0.0, min_loss=0.0))
    found = find_rivals(tree, leaves, grower, learner.weights, data.n_features, control.part(0.1, 1))
    rivals = collect_rivals(found, tree.value.shape[1])
    return rivals._replace(stumps=learner.without_class_factors(rivals.stumps))


class _Learner:
    def __init__(self, data: TrainingSet, params: CartParams, control: Control) -> None:
        self._data, self._params, self._stop_flag = data, params, control.stop_flag
        self._binned = bin_columns(data, None, control)
        self.weights = data.weights
        if data.costs is not None:
            # Breiman's altered priors: a class weighs as much as mistaking it costs.
            self._class_factors = data.costs.sum(axis=1) / data.costs.sum(axis=1).max()
            self.weights = data.weights * self._class_factors[data.target.astype(np.intp)]

    def grower(self, limits: Limits) -> Grower:
        data, params = self._data, self._params
        criterion = Criterion(params.criterion == "entropy", data.n_classes, params.min_samples_leaf)
        search = Search(criterion, data.directions, data.n_features, False, MANY_CATEGORIES, _MAX_EXHAUSTIVE)
        return Grower(self._binned, data.target, search, limits, self._stop_flag)

    def grow_with_folds(self, seed: int, control: Control) -> tuple[Trees, list[HeldOut]]:
        """The tree on all rows, and one without each fold."""
        data, params = self._data, self._params
        min_decrease = float(params.min_impurity_decrease)
        grower = self.grower(
            Limits(params.max_depth, params.min_samples_split, min_decrease, _min_loss(data, params))
        )
        features = np.arange(data.n_features, dtype=np.int32)
        n_folds = min(params.cv_folds, data.n_rows) if data.n_rows > 1 else 0
        fold_of = (
            assign_folds(data.target, data.n_classes, n_folds, seed) if n_folds else np.zeros(data.n_rows)
        )

        def grow_without(fold: int) -> HeldOut:
            tree = grower.grow(self.weights * (fold_of != fold), features)
            control.check()
            tree, rows = self.without_class_factors(tree), np.flatnonzero(fold_of == fold)
            leaves = find_leaves(lay_out(tree, data.n_categories), data.matrix(rows))[0]
            return hold_out(tree, leaves, data.target[rows], data.weights[rows])

        whole, *folds = control.map(grow_without, range(-1, n_folds))
        return whole.tree, folds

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
