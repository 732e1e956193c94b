"""Evaluations: a model's curves and score bands, and comparisons of several models on a dataset.

`reports` describes one model's scores. For a comparison, `job` scores the rows that `selection` chooses, and
`comparison` tests the differences.
"""
