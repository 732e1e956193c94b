"""Predict with C5.0's rule sets, which are stored as trees so that traversal and paths work as for any model.

A rule is a chain of splits. At each, one child is a leaf where the rule has failed, and the other goes on.
Only the leaf where the rule fires has a value: every other node's is zero. A set ends with its default rule,
a single leaf that fires when no other does. Boosted sets follow one another, each rule with its set's weight.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.compiled.jit import inline, kernel
from app.engine.inference.predictor import Predictor, WeightedLeaves, choose_classes
from app.engine.tree.nodes import Trees


class Rules(NamedTuple):
    """These arrays describe a rule set, with an entry per rule (and so per tree)."""

    leaf: IntArray  # where it fires: the path to this leaf is its conditions
    trial: IntArray
    is_default: BoolArray
    label: IntArray
    cover: FloatArray  # the weight of the training rows for which it fires
    errors: FloatArray  # that of those of another class
    confidence: FloatArray  # the smoothed probability of its label
    lift: FloatArray  # its confidence over the label's share of all rows


def list_rules(trees: Trees, costs: FloatArray | None = None) -> Rules:
    """Return the class and the training statistics of each rule that `trees` stores."""
    leaves = np.flatnonzero(trees.value.any(axis=1)).astype(np.int32)
    is_default = leaves == trees.roots
    labels = choose_classes(trees.value[leaves], costs).astype(np.int32)
    confidence, cover = trees.value[leaves, labels], trees.weight[leaves]
    prior = trees.counts[0, labels] / trees.weight[0]  # every row reaches the first node
    return Rules(
        leaf=leaves,
        trial=(is_default.cumsum() - is_default).astype(np.int32),
        is_default=is_default,
        label=labels,
        cover=cover,
        errors=np.maximum(cover - trees.counts[leaves, labels], 0),
        confidence=confidence,
        lift=confidence / np.where(prior > 0, prior, 1.0),
    )


class _Votes(NamedTuple):
    strength: FloatArray  # per node: its highest probability, so 0 unless a rule fires there
    defaults: IntArray  # per trial: the number of its default rule
    trial_share: FloatArray


class RulePredictor(Predictor):
    """This predictor weights the rules that fire in a trial by their highest probability."""

    _averages_trees = False

    def __init__(self, trees: Trees, n_categories: IntArray, costs: FloatArray | None = None) -> None:
        super().__init__(trees, n_categories, costs=costs)
        defaults = np.flatnonzero(trees.n_children[trees.roots] == 0).astype(np.int32)
        weights = trees.tree_weight[defaults]
        self._votes = _Votes(trees.value.max(axis=1), defaults, weights / weights.sum())

    def aggregate(self, leaves: IntArray, matrix: FloatArray | None = None) -> FloatArray:
        """Return [row, class] probabilities, from the node where each [rule, row] ends."""
        means = np.zeros((leaves.shape[1], self.values.shape[1]))
        _average_votes(self._votes, self.values, leaves, np.empty(len(means)), means)
        return means

    def weighted_leaves(self, row: FloatArray, leaves: IntArray | None = None) -> WeightedLeaves:
        """Return the rules that fire for one row. The field `trees` holds their numbers."""
        ends = self.leaves(row[None])[:, 0] if leaves is None else leaves
        strength, defaults, trial_share = self._votes
        weights = strength[ends]
        weights[defaults] = 0.0
        sizes = np.diff(defaults, prepend=-1)
        total_strength = np.add.reduceat(weights, defaults - sizes + 1)
        weights[defaults] = total_strength == 0
        weights *= np.repeat(trial_share / np.where(total_strength > 0, total_strength, 1.0), sizes)
        fired = np.flatnonzero(weights).astype(np.int32)
        return WeightedLeaves(fired, ends[fired], weights[fired])


@kernel
def _average_votes(
    votes: _Votes, values: FloatArray, leaves: IntArray, total_strength: FloatArray, means: FloatArray
) -> None:
    first = 0
    for trial, default in enumerate(votes.defaults):
        total_strength[:] = 0.0
        for rule in range(first, default):
            for row in range(len(means)):
                total_strength[row] += votes.strength[np.uint32(leaves[rule, row])]
        for rule in range(first, default + 1):
            for row in range(len(means)):
                leaf = np.uint32(leaves[rule, row])
                if rule == default and total_strength[row] == 0:
                    _add(means[row], values[leaf], votes.trial_share[trial])
                elif rule < default and votes.strength[leaf]:
                    _add(
                        means[row],
                        values[leaf],
                        votes.trial_share[trial] * votes.strength[leaf] / total_strength[row],
                    )
        first = default + 1


@inline
def _add(mean: FloatArray, value: FloatArray, weight: float) -> None:
    for label in range(len(mean)):
        mean[label] += weight * value[label]
