"""Drift of a column from its training distribution.

- `distribution`: the summary of a training column that a model stores.
- `baseline`: the part of it that new rows are compared with.
- `population`: histograms and effective sample sizes of weighted or grouped rows.
- `shift`: the population stability index, and tests of a difference.
"""
