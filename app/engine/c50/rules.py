"""Rule sets, stored as trees so that they are walked and worded like any other.

A rule is a chain of splits. At each, one child is a leaf where the rule has failed, and the other goes on.
Only the leaf where the rule fires has a value: every other node's is zero. A set ends with its default rule,
a lone leaf that fires when no other does. Boosted sets follow one another, each rule with its set's weight.
"""

from typing import NamedTuple

import numpy as np

from app.engine.jit import Flags, Floats, Ints, inline, kernel
from app.engine.predicting import Predictor, WeightedLeaves, choose_classes
from app.engine.trees import Trees


class Rules(NamedTuple):
    """An entry per rule, so per tree."""

    leaf: Ints  # where it fires: the way there is its conditions
    trial: Ints
    is_default: Flags
    label: Ints
    cover: Floats  # the weight of the training rows for which it fires
    errors: Floats  # that of those of another class
    confidence: Floats  # the smoothed probability of its label
    lift: Floats  # its confidence over the label's share of all rows


def list_rules(trees: Trees, costs: Floats | None = None) -> Rules:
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
    strength: Floats  # per node: its highest probability, so 0 unless a rule fires there
    defaults: Ints  # per trial: the number of its default rule
    trial_share: Floats


class RulePredictor(Predictor):
    """Within a trial, the rules that fire are weighted by how sure they are: their highest probability."""

    _averages_trees = False

    def __init__(self, trees: Trees, n_categories: Ints, costs: Floats | None = None) -> None:
        super().__init__(trees, n_categories, costs=costs)
        defaults = np.flatnonzero(trees.n_children[trees.roots] == 0).astype(np.int32)
        weights = trees.tree_weight[defaults]
        self._votes = _Votes(trees.value.max(axis=1), defaults, weights / weights.sum())

    def average(self, leaves: Ints, matrix: Floats | None = None) -> Floats:
        means = np.zeros((leaves.shape[1], self.values.shape[1]))
        _average_votes(self._votes, self.values, leaves, np.empty(len(means)), means)
        return means

    def weighted_leaves(self, row: Floats, leaves: Ints | None = None) -> WeightedLeaves:
        """The rules that fire. Their numbers stand in `trees`."""
        ends = self.leaves(row[None])[:, 0] if leaves is None else leaves
        strength, defaults, trial_share = self._votes
        weights = strength[ends]
        weights[defaults] = 0.0
        sizes = np.diff(defaults, prepend=-1)
        say = np.add.reduceat(weights, defaults - sizes + 1)
        weights[defaults] = say == 0
        weights *= np.repeat(trial_share / np.where(say > 0, say, 1.0), sizes)
        fired = np.flatnonzero(weights).astype(np.int32)
        return WeightedLeaves(fired, ends[fired], weights[fired])


@kernel
def _average_votes(votes: _Votes, values: Floats, leaves: Ints, say: Floats, means: Floats) -> None:
    first = 0
    for trial, default in enumerate(votes.defaults):
        say[:] = 0.0
        for rule in range(first, default):
            for row in range(len(means)):
                say[row] += votes.strength[np.uint32(leaves[rule, row])]
        for rule in range(first, default + 1):
            for row in range(len(means)):
                leaf = np.uint32(leaves[rule, row])
                if rule == default and say[row] == 0:
                    _add(means[row], values[leaf], votes.trial_share[trial])
                elif rule < default and votes.strength[leaf]:
                    _add(means[row], values[leaf], votes.trial_share[trial] * votes.strength[leaf] / say[row])
        first = default + 1


@inline
def _add(mean: Floats, value: Floats, weight: float) -> None:
    for label in range(len(mean)):
        mean[label] += weight * value[label]
