"""One C5.0 rule set. Predictions from it are made in `inference.rule_sets`.

- `fit`: runs the steps below on a pruned tree.
- `simplification`: each leaf's path becomes a candidate rule, without its needless conditions.
- `selection`: the candidates that lower the loss are kept.
- `rule_trees`: the rules are stored as `Trees`.
"""
