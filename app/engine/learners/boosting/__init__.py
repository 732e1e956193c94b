"""Gradient boosting (Friedman, 2001), with Newton steps, histograms and best-first trees.

`fit` is the entry point. It bins the features with `binning`. `early_stopping` completes the `config`, a
`booster` grows the trees, and `assembly` writes them as `Trees`.

The booster's loop is the kernel in `grower`. Its stages are `gradients`, `histograms`, `splitter` and
`partition`, and `state` has the arrays that they share.
"""
