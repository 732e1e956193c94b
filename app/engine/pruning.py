"""Cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984), judged on held-out rows."""

from typing import Literal, NamedTuple

import numpy as np

from app.engine.jit import Flags, Floats, Ints, inline, kernel
from app.engine.predicting import choose_classes
from app.engine.trees import NONE, Trees, sum_subtrees

Loss = Literal["errors", "brier", "squared_error"]

# Complexities closer than this are equal but for rounding, and their splits go together.
TOLERANCE = 1e-10


class Folds(NamedTuple):
    """A tree grown without each fold, and what that fold's rows add up to in each of its nodes."""

    trees: Trees
    sums: Floats  # [node, class] weights, or [node, power] weighted powers 0 to 4 of target - trees.value[0]
    design_effect: float = 1.0  # how many rows tell as much as one independent row


class PruningTable(NamedTuple):
    """The nested subtrees, smallest first. Errors are relative to the root's loss."""

    cp: Floats  # the least complexity parameter that gives this subtree
    splits: Ints
    relative_error: Floats
    cv_error: Floats
    cv_std: Floats


def hold_out(trees: Trees, leaves: Ints, target: Floats, weights: Floats) -> Folds:
    """`leaves` has each row's leaf in the tree that was grown without it."""
    n_classes = trees.value.shape[1]
    if n_classes > 1:
        cells = leaves.astype(np.intp) * n_classes + target.astype(np.intp)
        sums = np.bincount(cells, weights, trees.value.size).reshape(trees.value.shape)
    else:
        powers = np.vander(target - trees.value[0, 0], 5, increasing=True).T
        sums = np.stack([np.bincount(leaves, weights * power, trees.n_nodes) for power in powers], axis=1)
    return Folds(trees, sum_subtrees(trees, sums.astype(np.float64, copy=False)))


class Pruner:
    """Prices the splits of trees under one loss. A table takes a single tree."""

    def __init__(self, tree: Trees, loss: Loss, costs: Floats | None) -> None:
        self._loss, self._costs = loss, costs
        if loss == "squared_error":
            node_losses = tree.impurity * tree.weight
        else:
            node_losses = (self._class_losses(tree) * tree.value).sum(axis=1) * tree.weight
        root_losses = node_losses[tree.roots[tree.roots.searchsorted(np.arange(tree.n_nodes), "right") - 1]]
        root_losses[root_losses == 0] = 1.0
        self._root_loss, is_split = float(root_losses[0]), tree.n_children > 0
        self._savings = np.maximum(node_losses - tree.sum_children(node_losses), 0) * is_split / root_losses
        self.complexity = find_complexities(tree.parents(), self._savings, is_split)

    def keeps(self, cp: float) -> Flags:
        return self.complexity > _just_above(cp)

    def table(self, min_cp: float, folds: Folds | None) -> PruningTable:
        kept = np.flatnonzero(self.keeps(min_cp))
        kept = kept[np.argsort(-self.complexity[kept], kind="stable")]
        falling = np.append(self.complexity[kept], min_cp)
        splits = np.flatnonzero(np.append(True, falling[:-1] > _just_above(falling[1:])))
        cp = falling[splits]
        relative_error = np.maximum(1 - np.append(0, np.cumsum(self._savings[kept]))[splits], 0)
        # A subtree is best over a range of cp, and is judged at the geometric middle of that range.
        cv_error, cv_std = self._cross_validate(np.append(np.inf, np.sqrt(cp[1:] * cp[:-1])), folds)
        return PruningTable(cp, splits.astype(np.int32), relative_error, cv_error, cv_std)

    def _cross_validate(self, falling_cp: Floats, folds: Folds | None) -> tuple[Floats, Floats]:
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
        spread = np.sqrt(np.maximum(squares - total * total / weight, 0) * mean_weight * folds.design_effect)
        return total / self._root_loss, spread / self._root_loss

    def _held_out_moments(self, folds: Folds) -> tuple[Floats, Floats, Floats]:
        """Per node, were it a leaf: the weight of the held-out rows, their loss, and their squared loss."""
        if self._loss != "squared_error":
            losses = self._class_losses(folds.trees)
            return (
                folds.sums.sum(axis=1),
                (folds.sums * losses).sum(axis=1),
                (folds.sums * losses**2).sum(axis=1),
            )
        s0, s1, s2, s3, s4 = folds.sums.T
        mean = folds.trees.value[:, 0] - folds.trees.value[0, 0]
        second = s2 - 2 * mean * s1 + mean**2 * s0
        fourth = s4 - 4 * mean * s3 + 6 * mean**2 * s2 - 4 * mean**3 * s1 + mean**4 * s0
        return s0, second, fourth

    def _class_losses(self, tree: Trees) -> Floats:
        """[node, class]: what a row of that class loses if it ends in that node."""
        if self._loss == "brier":
            brier: Floats = 1 - 2 * tree.value + (tree.value**2).sum(axis=1, keepdims=True)
            return brier
        costs = 1 - np.eye(tree.value.shape[1]) if self._costs is None else self._costs
        return costs.T[choose_classes(tree.value, self._costs)]


def find_complexities(parents: Ints, savings: Floats, is_split: Flags) -> Floats:
    """Per node: the `cp` from which its split is pruned away. Never more than its parent's."""
    complexity, heaps = np.zeros(len(parents)), np.full((3, len(parents)), NONE, np.int32)
    _find_complexities(parents, savings.copy(), is_split.astype(np.float64), heaps, complexity)
    return complexity


def _just_above(cp: Floats | float) -> Floats:
    return np.asarray(cp * (1 + TOLERANCE) + 1e-15)


@kernel
def _find_complexities(
    parents: Ints, savings: Floats, n_splits: Floats, heaps: Ints, complexity: Floats
) -> None:
    """A split is worth the best mean saving of any group of splits that hangs from it.

    From the leaves up, each split takes in the groups below it, best first, while they raise its mean.
    The groups left over wait in a heap for the splits above.
    """
    left, right, waiting = heaps[0], heaps[1], heaps[2]
    for node in range(len(parents) - 1, -1, -1):
        if not n_splits[node]:
            continue
        best = waiting[node]
        while best != NONE and complexity[best] > savings[node] / n_splits[node]:
            savings[node] += savings[best]
            n_splits[node] += n_splits[best]
            best = _merge(left, right, complexity, left[best], right[best])
        complexity[node], left[node] = savings[node] / n_splits[node], best
        if parents[node] != NONE:
            waiting[parents[node]] = _merge(left, right, complexity, waiting[parents[node]], np.int32(node))
    for node, parent in enumerate(parents):
        if parent != NONE:
            complexity[node] = min(complexity[node], complexity[parent])


@inline
def _merge(left: Ints, right: Ints, key: Floats, first: np.int32, second: np.int32) -> np.int32:
    """Merge two skew heaps, highest key on top."""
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
