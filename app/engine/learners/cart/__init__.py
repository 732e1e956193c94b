"""CART (Breiman, Friedman, Olshen and Stone, 1984), grown by `growing.exact.grower`.

- `fit`: the parameters and the entry point.
- `pruning`, `held_out`: cost-complexity pruning, and its cross-validation.
- `shrinkage`: damping the splits of small nodes, for a weak signal.
- `competing_splits`: the runner-up splits at each node.
"""
