"""Prediction: trees and rows in, scores out.

- `predictor`: the entry point, which runs the next two stages.
- `layout`, `traversal`: trees packed for speed, including the route of a missing value, and rows' leaves.
- `leaf_values`: the mean of those leaves' values.
- `fractional_cases`, `rule_sets`: C5.0's aggregations, in place of that mean.
- `additive`: the sum of a boosted model and its link, with a traversal for small trees.
- `numeric_batches`: that sum for many rows at once, if no split is on categories.
- `votes`: how the trees of a forest agree, and which trees' paths to show.
"""
