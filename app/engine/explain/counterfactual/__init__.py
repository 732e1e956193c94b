"""What a model would predict if some of a row's values changed. Trees make that exact and quick.

- `search`: the cheapest changes that reach a goal.
- `dependence`: the mean prediction over the whole range of one feature.
- `candidates`: the values worth trying for a number.
- `sweep`: the cheapest cell of a grid over two features.
- `boxes`: the leaves that a row can reach while some features are free.
- `terms`: every aggregation, written as sums over leaves.
"""
