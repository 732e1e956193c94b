"""Split search and tree growth, which the learners share.

- `binning`, `bin_edges`: values become small bin numbers.
- `rows`, `partition`: a node's rows, and their division between its children.
- `histograms`, `scan`: the rows are summed by bin, and the sums are searched for the best cut.
- `criteria`: gains. `categorical`, `key_sort`: the order of categories. `splitter`: a node's best split.
- `grower`: the depth-first loop, with the stopping rules.
- `histogram_grower`: a forest's trees.
- `exact/`: CART's trees, which try every distinct value.
"""
