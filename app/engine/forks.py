"""Trees as lists of two-way forks, for work that visits every split of a model.

A split with more children is a chain of forks, each of which sets one child apart from those after it.
A tree's forks come level by level, so that a pass over them seldom waits for the one before. The sides of its
fork k have the numbers 2k + 1 and 2k + 2. In that order they lead to its leaves and its forks from 1 on.
Each fork holds its own test: looking that up in the routes would miss the cache in a large forest.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.jit import Bytes, Floats, Indices, Ints, inline, kernel
from app.engine.trees import NONE, SPREAD, Trees

FORK = np.dtype(
    [
        ("threshold", np.float64),  # never reached, if the feature has categories
        ("share", np.float64),  # of the fork's weight, on the first side
        ("blank_share", np.float64),  # of a row that lacks the value, on the first side
        ("feature", np.uint32),
        ("branch_start", np.uint32),
        ("earlier", np.uint32),  # the nearest side above that tests the same feature, or 0
        ("child", np.uint8),  # of the split, on the first side
        ("first_forks", np.uint8),  # 0 if that side is a leaf
        ("second_forks", np.uint8),
    ]
)
ForkList = NDArray[np.void]

# Rounding must leave each side some share.
_LEAST_SHARE = 2.0**-53


class Forks(NamedTuple):
    forks: ForkList
    bounds: Ints  # tree k has the forks from bounds[k] up to bounds[k + 1]
    branches: Bytes  # those of the trees, and then a 0 for every numeric split
    # The rest has an entry per leaf. Those of tree k start at bounds[k] + k.
    leaves: Ints
    cover: Floats  # its share of its tree's weight
    n_features: Ints  # tested on the way to it


class _Sides(NamedTuple):
    """An entry per side of one tree. Side 0 leads to its root."""

    node: Ints
    child: Ints  # the first child of `node` that is still to be set apart
    cover: Floats
    n_features: Ints
    above: Ints  # the side that leads to its fork
    feature: Ints  # of its fork


def list_forks(trees: Trees, weights: Floats) -> Forks:
    """`weights`, one for each node, set the forks' shares. A blank is always spread by the trees' own."""
    n_forks = np.add.reduceat(np.maximum(trees.n_children, 1) - 1, trees.roots, dtype=np.int32)
    n_leaves = n_forks.sum() + trees.n_trees
    forks = Forks(
        forks=np.empty(n_forks.sum(), FORK),
        bounds=np.append(0, n_forks.cumsum()).astype(np.int32),
        branches=np.append(trees.branches, np.uint8(0)),
        leaves=np.empty(n_leaves, np.int32),
        cover=np.empty(n_leaves),
        n_features=np.empty(n_leaves, np.int32),
    )
    node, child, n_features, above, feature = np.zeros((5, 2 * n_forks.max() + 1), np.int32)
    _write_forks(trees, weights, _Sides(node, child, np.ones(len(node)), n_features, above, feature), forks)
    return forks


@inline
def code_categories(row: Floats, n_categories: Ints, codes: Indices) -> None:
    """A number's code is 0. A category that the model does not have is blanked in `row`."""
    for feature, count in enumerate(n_categories):
        is_category = 0 <= row[feature] < count
        codes[feature] = row[feature] if is_category else 0
        if count and not is_category:
            row[feature] = np.nan


@inline
def taken_share(fork: Any, branches: Bytes, row: Floats, codes: Indices) -> float:
    """How much of the row goes to the first side."""
    value = row[fork.feature]
    child = branches[fork.branch_start + codes[fork.feature]] + (value >= fork.threshold)
    blank_share, present_share = fork.blank_share, np.float64(child == fork.child)
    return float(blank_share if np.isnan(value) else present_share)


@kernel
def _write_forks(trees: Trees, weights: Floats, sides: _Sides, into: Forks) -> None:
    n_forks = n_leaves = 0
    for root in trees.roots:
        sides.node[0], side, n_sides = root, 0, 1
        while side < n_sides:
            node = sides.node[side]
            if trees.n_children[node]:
                _write_fork(trees, weights, node, sides.child[side], into.forks[n_forks])
                _add_sides(trees, sides, side, n_sides, into.forks[n_forks])
                n_forks, n_sides = n_forks + 1, n_sides + 2
            else:
                into.leaves[n_leaves], into.cover[n_leaves] = node, sides.cover[side]
                into.n_features[n_leaves] = sides.n_features[side]
                n_leaves += 1
            side += 1


@inline
def _write_fork(trees: Trees, weights: Floats, node: int, child: int, fork: Any) -> None:
    first, end = trees.first_child[node] + child, trees.first_child[node] + trees.n_children[node]
    is_numeric, missing_child = trees.branch_start[node] == NONE, trees.missing_child[node]
    fork.feature, fork.child, fork.share = trees.feature[node], child, _first_share(weights[first:end])
    fork.threshold = trees.threshold[node] if is_numeric else np.inf
    fork.branch_start = len(trees.branches) if is_numeric else trees.branch_start[node]
    fork.blank_share = missing_child == child
    if missing_child == SPREAD:
        fork.blank_share = _first_share(trees.weight[first:end])
    fork.first_forks = trees.n_children[first] > 0
    fork.second_forks = (first + 2 < end) | (trees.n_children[first + 1] > 0)


@inline
def _first_share(weights: Floats) -> float:
    total = 0.0
    for weight in weights:
        total += weight
    return float(min(max(weights[0] / total, _LEAST_SHARE), 1 - _LEAST_SHARE))


@inline
def _add_sides(trees: Trees, sides: _Sides, above: int, first: int, fork: Any) -> None:
    """Enter the sides `first` and `first + 1`, of the fork that `above` leads to."""
    earlier, node, second = above, sides.node[above], first + 1
    while earlier and sides.feature[earlier] != fork.feature:
        earlier = sides.above[earlier]
    fork.earlier = earlier
    for side, share in ((first, fork.share), (second, 1 - fork.share)):
        sides.node[side], sides.child[side] = trees.first_child[node] + fork.child + side - first, 0
        sides.cover[side] = sides.cover[above] * share
        sides.n_features[side] = sides.n_features[above] + (earlier == 0)
        sides.above[side], sides.feature[side] = above, fork.feature
    if fork.child + 2 < trees.n_children[node]:
        sides.node[second], sides.child[second] = node, fork.child + 1
