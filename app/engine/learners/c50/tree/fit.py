"""Fit one C5.0 tree: grow it, prune it, and compute its nodes' statistics."""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.inference.predictor import choose_classes
from app.engine.learners.c50.tree.grower import GrownTree, LevelGrower, Splits
from app.engine.learners.c50.tree.node_statistics import count_classes, with_statistics
from app.engine.learners.c50.tree.partition import FractionalCases
from app.engine.learners.c50.tree.pruning import map_pruned_nodes, prune_locally_and_globally
from app.engine.learners.c50.tree.splitter import TreeParams
from app.engine.learners.c50.tree.subtree_raising import raise_subtrees
from app.engine.tree.competing_splits import MAX_COMPETITORS
from app.engine.tree.nodes import Trees, prune


class PrunedTree(NamedTuple):
    """This is a pruned tree, with what boosting, rule sets and competing splits need from its training."""

    tree: Trees  # with statistics from the rows' own weights, whatever the case weights were
    labels: IntArray  # per node: its heaviest class by the case weights
    fractions: FractionalCases  # how much of each row ends in each leaf
    origins: IntArray  # per node: the node that had its split before pruning
    ranked: list[Splits]  # per node before pruning: the chosen split, then each runner-up


class TreeLearner(NamedTuple):
    """This fits pruned trees to one training set, under any case weights."""

    data: TrainingSet
    grower: LevelGrower
    tree_params: TreeParams

    def fit(
        self, cases: FloatArray, features: IntArray, control: Control, max_splits: int | None = None
    ) -> PrunedTree:
        """Fit a tree whose splits and pruning use `cases`, a weight per row."""
        return self._prune(self.grower.grow(cases, features, self.tree_params, 0, control), cases, max_splits)

    def fit_alone(self, cases: FloatArray, features: IntArray, control: Control) -> PrunedTree:
        """Fit a tree that is the whole model: subtrees are raised, and competing splits are recorded."""
        grown = self.grower.grow(cases, features, self.tree_params, MAX_COMPETITORS, control)
        tree, fractional_cases, origins = raise_subtrees(
            grown, self.grower.binned, self.data, self.tree_params.confidence
        )
        control.check()
        pruned = self._prune(GrownTree(tree, fractional_cases, grown.ranked), cases, None)
        return pruned._replace(origins=origins[pruned.origins])

    def _prune(self, unpruned: GrownTree, cases: FloatArray, max_splits: int | None) -> PrunedTree:
        data, (grown, fractional_cases, ranked) = self.data, unpruned
        case_counts = count_classes(grown, fractional_cases, data)
        keep = prune_locally_and_globally(grown, case_counts, self.tree_params.confidence, max_splits)
        new_nodes, origins = map_pruned_nodes(grown, keep)
        tree = prune(grown, keep, data.n_categories)

        rows = fractional_cases.row.copy()
        fractions = FractionalCases(
            rows, fractional_cases.weight / cases.take(rows), new_nodes.take(fractional_cases.leaf)
        )
        counts = count_classes(
            tree, fractions._replace(weight=fractions.weight * data.weights.take(rows)), data
        )
        tree = with_statistics(tree, counts, count_classes(tree, fractions, data).sum(axis=1), data)
        return PrunedTree(
            tree, case_counts[origins].argmax(axis=1).astype(np.int32), fractions, origins, ranked
        )


def find_mistakes(pruned: PrunedTree, data: TrainingSet) -> FloatArray:
    """Return each row's error, from 0 to 1.

    Half is by its leaves' heaviest class under the case weights, and half by what those leaves predict.
    """
    rows, fractions, leaves = pruned.fractions
    classes = np.arange(data.n_classes)
    predicted = choose_classes(pruned.tree.value, data.costs)
    wrong = 0.5 * (pruned.labels[:, None] != classes) + 0.5 * (predicted[:, None] != classes)
    cells = leaves.astype(np.intp) * data.n_classes + data.target.take(rows).astype(np.intp)
    return np.bincount(rows, fractions * wrong.take(cells), data.n_rows).astype(np.float64, copy=False)
