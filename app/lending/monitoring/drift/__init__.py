"""Drift: whether the applicants and their scores are still like those that the model was made from.

- `reference`: what decisions are compared with, from `baselines` (features) and `scores`.
- `measurement`, `notices`: the population stability of features and scores, and the notices about it.
"""
