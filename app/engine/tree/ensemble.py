"""A model's trees, and how their leaves combine into a prediction.

Code that scores, explains, draws or exports a model asks this type, and never an algorithm's name. Each
`match` over `Aggregation` ends in `assert_never`, so mypy lists every place that a new kind must handle.
"""

from typing import Literal, NamedTuple, assert_never

import numpy as np

from app.engine.arrays import FloatArray, IntArray
from app.engine.tree.nodes import Trees

Aggregation = Literal["single", "mean", "vote", "fractional", "rules", "sum"]
"""How the leaves that a row reaches become its prediction.

- `single`: the value of the one tree's leaf.
- `mean`: the mean of the trees' leaf values.
- `vote`: the share of the trees whose leaf predicts each class.
- `fractional`: the mean by tree weight, where a missing value goes down every branch as a fractional case.
- `rules`: each tree is one rule, and those that fire vote by their confidence.
- `sum`: each output's base score plus the leaf values of its trees, passed through the link.

The trees of a sum have one column of `value`, with the learning rate and any other factor folded in, and a
`tree_weight` of 1. An inner node's value is its children's mean by `weight`. That is the cover by which
Shapley values average, and may be 0. `samples` is -1 where the row counts are unknown. `impurity` is the sum
of the split gains in the node's subtree over its weight, which serves `Trees.gains` and is never shown.
"""

Link = Literal["identity", "logit", "softmax", "log"]
"""What a sum's raw scores are.

- `identity`: the predicted number.
- `logit`: one output, the log odds of the second of two classes.
- `softmax`: an output per class, its log probability up to a constant.
- `log`: the logarithm of the predicted number.
"""

Scale = Literal["probability", "log_odds", "value", "log_value"]
"""The scale on which a model's leaf values, and so its Shapley values, add up."""


class Ensemble(NamedTuple):
    """An ensemble is one tree or many, with their aggregation."""

    trees: Trees
    aggregation: Aggregation
    # The other fields apply only to a sum.
    link: Link = "identity"
    base_score: FloatArray = np.empty(0)  # per output
    tree_output: IntArray = np.empty(0, np.int32)  # per tree: the output that it adds to

    @property
    def is_additive(self) -> bool:
        """Return whether a leaf holds a term of a raw score. Otherwise it holds a prediction of its own."""
        match self.aggregation:
            case "sum":
                return True
            case "single" | "mean" | "vote" | "fractional" | "rules":
                return False
        assert_never(self.aggregation)

    @property
    def is_rule_set(self) -> bool:
        """Return whether the trees stand for rules, which have no tree to draw and no Shapley values."""
        match self.aggregation:
            case "rules":
                return True
            case "single" | "mean" | "vote" | "fractional" | "sum":
                return False
        assert_never(self.aggregation)

    @property
    def has_weighted_paths(self) -> bool:
        """Return whether a row's paths differ in weight and number. Otherwise each tree gives it one."""
        match self.aggregation:
            case "fractional" | "rules":
                return True
            case "single" | "mean" | "vote" | "sum":
                return False
        assert_never(self.aggregation)

    @property
    def has_votes(self) -> bool:
        """Return whether the trees are peers, so that their votes for each class can be counted."""
        match self.aggregation:
            case "mean" | "vote":
                return True
            case "single" | "fractional" | "rules" | "sum":
                return False
        assert_never(self.aggregation)

    @property
    def max_paths_per_row(self) -> int:
        """Return one path per tree, or up to one per leaf where a missing value goes down every branch."""
        match self.aggregation:
            case "fractional":
                return self.trees.n_leaves
            case "single" | "mean" | "vote" | "rules" | "sum":
                return self.trees.n_trees
        assert_never(self.aggregation)
