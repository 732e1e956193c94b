"""Split search and tree growth, which the learners share.

- `binning`, `bin_edges`: values become small bin numbers.
- `histograms`, `integer_histograms`, `partition`: a node's rows are summed by bin, and divided.
- `criteria`, `categorical`, `splitter`: gains, groups of categories, and the choice of a node's split.
- `grower`: the depth-first loop, with the stopping rules.
- `histogram_grower`: a forest's trees.
- `exact_grower`, `exact_splitter`, `presorting`: CART's trees, which try every distinct value.
"""
