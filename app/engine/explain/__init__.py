"""Explanations of a prediction or of a model, as arrays.

- `decision_path`: the steps to a node, and the feature values that reach it.
- `tree_shap`, `binary_splits`: exact Shapley values, and the form of the trees that they read.
- `counterfactual`: the cheapest changes that reach a goal, what-if curves and partial dependence.
- `importance`: impurity and permutation importance.
- `scorecard`: a sum of stumps, regrouped by feature and bin.
"""
