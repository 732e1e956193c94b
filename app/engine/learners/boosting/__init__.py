"""Gradient boosting (Friedman, 2001), with Newton steps, histograms and best-first trees.

`fit` is the entry point. It bins the features with `columns` and `target_statistics`, chooses the number of
trees with `early_stopping`, and grows them with a `booster`. `assembly` then writes them as `Trees`.

The booster's loop is the kernel in `grower`. Its stages are `gradients`, `histograms`, `splitter` and
`partition`, and `state` has the arrays that they share.
"""
