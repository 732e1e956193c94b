"""The random forest, grown by `growing.histogram_grower`. Its splits are chosen in `growing.splitter`.

- `fit`: the parameters, their tuning and the entry point.
- `sampling`: each tree's rows and features.
- `out_of_bag`: predictions and losses from the trees that did not train on a row.
- `recalibration`: the correction of a monotone forest, by those predictions.
"""
