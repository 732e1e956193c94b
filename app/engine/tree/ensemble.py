"""A model's trees, and how their leaves combine into a prediction.

Code that scores, explains, draws or exports a model asks this type, and never an algorithm's name. Each
`match` over `Aggregation` ends in `assert_never`, so mypy lists every place that a new kind must handle.
"""

from typing import Literal, NamedTuple, assert_never

from app.engine.tree.nodes import Trees

Aggregation = Literal["single", "mean", "vote", "fractional", "rules"]
"""How the leaves that a row reaches become its prediction.

- `single`: the value of the one tree's leaf.
- `mean`: the mean of the trees' leaf values.
- `vote`: the share of the trees whose leaf predicts each class.
- `fractional`: the mean by tree weight, where a missing value goes down every branch as a fractional case.
- `rules`: each tree is one rule, and those that fire vote by their confidence.
"""


class Ensemble(NamedTuple):
    """An ensemble is one tree or many, with their aggregation."""

    trees: Trees
    aggregation: Aggregation

    @property
    def is_rule_set(self) -> bool:
        """Return whether the trees stand for rules, which have no tree to draw and no Shapley values."""
        match self.aggregation:
            case "rules":
                return True
            case "single" | "mean" | "vote" | "fractional":
                return False
        assert_never(self.aggregation)

    @property
    def has_weighted_paths(self) -> bool:
        """Return whether a row's paths differ in weight and number. Otherwise each tree gives it one."""
        match self.aggregation:
            case "fractional" | "rules":
                return True
            case "single" | "mean" | "vote":
                return False
        assert_never(self.aggregation)

    @property
    def has_votes(self) -> bool:
        """Return whether the trees are peers, so that their votes for each class can be counted."""
        match self.aggregation:
            case "mean" | "vote":
                return True
            case "single" | "fractional" | "rules":
                return False
        assert_never(self.aggregation)

    @property
    def max_paths_per_row(self) -> int:
        """Return one path per tree, or up to one per leaf where a missing value goes down every branch."""
        match self.aggregation:
            case "fractional":
                return self.trees.n_leaves
            case "single" | "mean" | "vote" | "rules":
                return self.trees.n_trees
        assert_never(self.aggregation)
