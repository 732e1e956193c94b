"""Cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984), evaluated by cross-validation."""

from typing import Literal, NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.compiled.jit import inline, kernel
from app.engine.inference.predictor import choose_classes
from app.engine.learners.cart.shrinkage import shrunk_values
from app.engine.tree.nodes import NONE, Trees, sum_subtrees

Loss = Literal["errors", "brier", "squared_error"]

# Complexities closer than this are equal but for rounding, and their splits go together.
TOLERANCE = 1e-10


class Folds(NamedTuple):
    """This holds a tree grown without each fold, and the sums of that fold's rows in each of its nodes."""

    trees: Trees
    # [node, class] weights, or [node, power] the weighted powers 0 to 4 of target - trees.value[0]
    sums: FloatArray
    design_effect: float = 1.0  # how many rows tell as much as one independent row
    shrinkage: float = 0.0  # of the values that the held-out rows are scored with


class PruningTable(NamedTuple):
    """This table lists the nested subtrees, smallest first. Errors are relative to the root's loss."""

    cp: FloatArray  # the least complexity parameter that gives this subtree
    splits: IntArray
    relative_error: FloatArray
    cv_error: FloatArray
    cv_std: FloatArray


def sum_held_out_rows(trees: Trees, leaves: IntArray, target: FloatArray, weights: FloatArray) -> Folds:
    """Sum the held-out rows in every node. `leaves` has each row's leaf in the tree grown without it."""
    n_classes = trees.value.shape[1]
    if n_classes > 1:
        cells = leaves.astype(np.intp) * n_classes + target.astype(np.intp)
        sums = np.bincount(cells, weights, trees.value.size).reshape(trees.value.shape)
    else:
        powers = np.vander(target - trees.value[0, 0], 5, increasing=True).T
        sums = np.stack([np.bincount(leaves, weights * power, trees.n_nodes) for power in powers], axis=1)
    return Folds(trees, sum_subtrees(trees, sums.astype(np.float64, copy=False)))


class Pruner:
    """A pruner computes the complexity of each split under one loss."""

    def __init__(self, tree: Trees, loss: Loss, costs: FloatArray | None) -> None:
        self._loss, self._costs = loss, costs
        if loss == "squared_error":
            node_losses = tree.impurity * tree.weight
        else:
            node_losses = (self._class_losses(tree.value) * tree.value).sum(axis=1) * tree.weight
        root_losses = node_losses[tree.roots[tree.roots.searchsorted(np.arange(tree.n_nodes), "right") - 1]]
        root_losses[root_losses == 0] = 1.0
        self._root_loss, is_split = float(root_losses[0]), tree.n_children > 0
        self._savings = np.maximum(node_losses - tree.sum_children(node_losses), 0) * is_split / root_losses
        self.complexity = find_complexities(tree.parents(), self._savings, is_split)

    def keeps(self, cp: float) -> BoolArray:
        """Return, for each node, whether its split survives pruning at `cp`."""
        return self.complexity > _just_above(cp)

    def table(self, min_cp: float, folds: Folds | None) -> PruningTable:
        """Return the pruning table down to `min_cp`. The pruner must hold a single tree."""
        kept = np.flatnonzero(self.keeps(min_cp))
        kept = kept[np.argsort(-self.complexity[kept], kind="stable")]
        falling = np.append(self.complexity[kept], min_cp)
        splits = np.flatnonzero(np.append(True, falling[:-1] > _just_above(falling[1:])))
        cp = falling[splits]
        relative_error = np.maximum(1 - np.append(0, np.cumsum(self._savings[kept]))[splits], 0)
        # A subtree is best over a range of cp, and is evaluated at the geometric mean of that range.
        cv_error, cv_std = self._cross_validate(np.append(np.inf, np.sqrt(cp[1:] * cp[:-1])), folds)
        return PruningTable(cp, splits.astype(np.int32), relative_error, cv_error, cv_std)

    def held_out_loss(self, folds: Folds) -> float:
        """Return the loss of the held-out rows in the folds' trees, unpruned."""
        return float(self._held_out_moments(folds)[1][folds.trees.n_children == 0].sum())

    def _cross_validate(self, falling_cp: FloatArray, folds: Folds | None) -> tuple[FloatArray, FloatArray]:
        if folds is None:
            return np.full(len(falling_cp), np.nan), np.full(len(falling_cp), np.nan)
        trees, moments = folds.trees, np.empty((3, len(falling_cp)))
        complexity = Pruner(trees, self._loss, self._costs).complexity
        first_kept = np.searchsorted(-_just_above(falling_cp), -complexity, side="right")
        for power, by_node in enumerate(self._held_out_moments(folds)):
            change = (trees.sum_children(by_node) - by_node) * (trees.n_children > 0)
            changes = np.bincount(first_kept, change, len(falling_cp) + 1)[:-1]
            moments[power] = by_node[trees.roots].sum() + changes.cumsum()
        weight, total, squares = np.maximum(moments, 0)
        mean_weight = weight[0] / trees.samples[trees.roots].sum() * (trees.n_trees - 1)
        standard_error = np.sqrt(
            np.maximum(squares - total * total / weight, 0) * mean_weight * folds.design_effect
        )
        return total / self._root_loss, standard_error / self._root_loss

    def _held_out_moments(self, folds: Folds) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the held-out rows' weight, loss and squared loss in each node, were it a leaf."""
        values = shrunk_values(folds.trees, folds.shrinkage)
        if self._loss != "squared_error":
            losses = self._class_losses(values)
            return (
                folds.sums.sum(axis=1),
                (folds.sums * losses).sum(axis=1),
                (folds.sums * losses**2).sum(axis=1),
            )
        s0, s1, s2, s3, s4 = folds.sums.T
        mean = values[:, 0] - folds.trees.value[0, 0]
        second = s2 - 2 * mean * s1 + mean**2 * s0
        fourth = s4 - 4 * mean * s3 + 6 * mean**2 * s2 - 4 * mean**3 * s1 + mean**4 * s0
        return s0, second, fourth

    def _class_losses(self, values: FloatArray) -> FloatArray:
        """Return [node, class]: the loss of a row of that class that ends in that node."""
        if self._loss == "brier":
            brier: FloatArray = 1 - 2 * values + (values**2).sum(axis=1, keepdims=True)
            return brier
        costs = 1 - np.eye(values.shape[1]) if self._costs is None else self._costs
        return costs.T[choose_classes(values, self._costs)]


def find_complexities(parents: IntArray, savings: FloatArray, is_split: BoolArray) -> FloatArray:
    """Return, for each node, the `cp` from which its split is pruned. It never exceeds its parent's."""
    complexity, heaps = np.zeros(len(parents)), np.full((3, len(parents)), NONE, np.int32)
    _find_complexities(parents, savings.copy(), is_split.astype(np.float64), heaps, complexity)
    return complexity


def _just_above(cp: FloatArray | float) -> FloatArray:
    return np.asarray(cp * (1 + TOLERANCE) + 1e-15)


@kernel
def _find_complexities(
    parents: IntArray, savings: FloatArray, n_splits: FloatArray, heaps: IntArray, complexity: FloatArray
) -> None:
    """Write each split's complexity: the best mean saving of any connected group of splits from it down.

    From the leaves up, each split absorbs the groups below it, best first, while they raise its mean. The
    groups left over wait in a heap for the splits above.
    """
    left, right, waiting = heaps[0], heaps[1], heaps[2]
    for node in range(len(parents) - 1, -1, -1):
        if not n_splits[node]:
            continue
        best = waiting[node]
        while best != NONE and complexity[best] > savings[node] / n_splits[node]:
            savings[node] += savings[best]
            n_splits[node] += n_splits[best]
            best = _merge_heaps(left, right, complexity, left[best], right[best])
        complexity[node], left[node] = savings[node] / n_splits[node], best
        if parents[node] != NONE:
            waiting[parents[node]] = _merge_heaps(
                left, right, complexity, waiting[parents[node]], np.int32(node)
            )
    for node, parent in enumerate(parents):
        if parent != NONE:
            complexity[node] = min(complexity[node], complexity[parent])


@inline
def _merge_heaps(
    left: IntArray, right: IntArray, key: FloatArray, first: np.int32, second: np.int32
) -> np.int32:
    """Merge two skew heaps that have their highest key on top, and return the new top."""
    if first == NONE or (second != NONE and key[second] > key[first]):
        first, second = second, first
    top = first
    while second != NONE:
        below = right[first]
        if below == NONE or key[second] > key[below]:
            below, second = second, below
        right[first], left[first] = left[first], below
        first = below
    return top
