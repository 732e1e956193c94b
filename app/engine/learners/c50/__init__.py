"""C5.0, after Quinlan (1993, 1996). Weights are in cases: a case is one row, if all rows weigh the same.

- `fit`: the parameters and the entry point.
- `tree`, `rules`: one pruned tree, and one rule set made from it.
- `boosting`, `winnowing`, `rebalancing`: several trials, feature selection, and a refit for rare classes.
- `competing_splits`: the runner-up splits at each node.
"""
