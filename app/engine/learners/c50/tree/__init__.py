"""One C5.0 tree.

- `fit`: grows, prunes and describes it.
- `grower`, `partition`: growth level by level, in which missing values become fractional cases.
- `splitter`, `grouping`, `entropy`: each feature's best threshold or groups of categories.
- `candidates`: the choice among those by gain ratio.
- `pruning`, `subtree_raising`: pessimistic and global pruning, and the replacement of a split by a branch.
- `histograms`: the float sums of cases by bin.
- `node_statistics`: class weights and smoothed probabilities.
"""
