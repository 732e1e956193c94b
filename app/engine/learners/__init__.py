"""The learning algorithms. Each has a `fit` module that turns a `TrainingSet` into `Trees`.

- `cart`: one binary tree with cost-complexity pruning.
- `forest`: a random forest.
- `boosting`: gradient boosting.
- `c50`: multi-way trees, rule sets and boosting.
"""
