"""Rewrite trees as lists of binary splits, for work that visits every split of a model.

A split with more children becomes a chain of binary splits, each of which separates one child from the later
ones. A tree's splits are in breadth-first order, so that a pass over them seldom waits for the one before.
The edges out of split k have the numbers 2k + 1 and 2k + 2. In that order they lead to the tree's leaves, and
to its splits from 1 on. Each split holds its own test, since a look-up would miss the cache in a large
forest.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray, UInt8Array, UInt32Array
from app.engine.compiled.jit import inline, kernel
from app.engine.tree.nodes import ALL_BRANCHES, NONE, Trees

BINARY_SPLIT = np.dtype(
    [
        ("threshold", np.float64),  # never reached, if the feature has categories
        ("share", np.float64),  # of the split's weight, in the first child
        ("missing_share", np.float64),  # of a row that lacks the value, in the first child
        ("feature", np.uint32),
        ("branch_start", np.uint32),
        ("earlier", np.uint32),  # the nearest edge above that tests the same feature, or 0
        ("child", np.uint8),  # which child of the original split is the first child here
        ("first_is_split", np.uint8),  # 0 if that child is a leaf
        ("second_is_split", np.uint8),
    ]
)
SplitRecords = NDArray[np.void]

# Rounding must leave each child some share.
_MIN_SHARE = 2.0**-53


class BinarySplits(NamedTuple):
    """These arrays hold the binary splits and the leaves of a set of trees."""

    splits: SplitRecords
    bounds: IntArray  # tree k has the splits from bounds[k] up to bounds[k + 1]
    branches: UInt8Array  # those of the trees, and then a 0 for every numeric split
    # The other fields have an entry per leaf. Those of tree k start at bounds[k] + k.
    leaves: IntArray
    cover: FloatArray  # its share of its tree's weight
    n_features: IntArray  # distinct features on its path


class _Edges(NamedTuple):
    """These arrays have an entry per edge of one tree. Edge 0 leads to its root."""

    node: IntArray
    child: IntArray  # the first child of `node` that is still to be set apart
    cover: FloatArray
    n_features: IntArray
    above: IntArray  # the edge that leads to its split
    feature: IntArray  # of its split


def list_binary_splits(trees: Trees, weights: FloatArray) -> BinarySplits:
    """Return the trees as binary splits, whose shares come from `weights`, which has an entry per node.

    A missing value that goes down all branches is always divided by the trees' own weights.
    """
    n_splits = np.add.reduceat(np.maximum(trees.n_children, 1) - 1, trees.roots, dtype=np.int32)
    n_leaves = n_splits.sum() + trees.n_trees
    splits = BinarySplits(
        splits=np.empty(n_splits.sum(), BINARY_SPLIT),
        bounds=np.append(0, n_splits.cumsum()).astype(np.int32),
        branches=np.append(trees.branches, np.uint8(0)),
        leaves=np.empty(n_leaves, np.int32),
        cover=np.empty(n_leaves),
        n_features=np.empty(n_leaves, np.int32),
    )
    node, child, n_features, above, feature = np.zeros((5, 2 * n_splits.max() + 1), np.int32)
    _write_splits(trees, weights, _Edges(node, child, np.ones(len(node)), n_features, above, feature), splits)
    return splits


@inline
def code_categories(row: FloatArray, n_categories: IntArray, codes: UInt32Array) -> None:
    """Write a row's category codes, with 0 for a numeric feature. Unknown categories become NaN in `row`."""
    for feature, count in enumerate(n_categories):
        is_category = 0 <= row[feature] < count
        codes[feature] = row[feature] if is_category else 0
        if count and not is_category:
            row[feature] = np.nan


@inline
def first_child_share(split: Any, branches: UInt8Array, row: FloatArray, codes: UInt32Array) -> float:
    """Return the share of the row that goes to a split's first child."""
    value = row[split.feature]
    child = branches[split.branch_start + codes[split.feature]] + (value >= split.threshold)
    missing_share, present_share = split.missing_share, np.float64(child == split.child)
    return float(missing_share if np.isnan(value) else present_share)


@kernel
def _write_splits(trees: Trees, weights: FloatArray, edges: _Edges, out: BinarySplits) -> None:
    n_splits = n_leaves = 0
    for root in trees.roots:
        edges.node[0], edge, n_edges = root, 0, 1
        while edge < n_edges:
            node = edges.node[edge]
            if trees.n_children[node]:
                _write_split(trees, weights, node, edges.child[edge], out.splits[n_splits])
                _add_edges(trees, edges, edge, n_edges, out.splits[n_splits])
                n_splits, n_edges = n_splits + 1, n_edges + 2
            else:
                out.leaves[n_leaves], out.cover[n_leaves] = node, edges.cover[edge]
                out.n_features[n_leaves] = edges.n_features[edge]
                n_leaves += 1
            edge += 1


@inline
def _write_split(trees: Trees, weights: FloatArray, node: int, child: int, split: Any) -> None:
    first, end = trees.first_child[node] + child, trees.first_child[node] + trees.n_children[node]
    is_numeric, missing_child = trees.branch_start[node] == NONE, trees.missing_child[node]
    split.feature, split.child, split.share = trees.feature[node], child, _first_share(weights[first:end])
    split.threshold = trees.threshold[node] if is_numeric else np.inf
    split.branch_start = len(trees.branches) if is_numeric else trees.branch_start[node]
    split.missing_share = missing_child == child
    if missing_child == ALL_BRANCHES:
        split.missing_share = _first_share(trees.weight[first:end])
    split.first_is_split = trees.n_children[first] > 0
    split.second_is_split = (first + 2 < end) | (trees.n_children[first + 1] > 0)


@inline
def _first_share(weights: FloatArray) -> float:
    total = 0.0
    for weight in weights:
        total += weight
    share = weights[0] / total if total else 1 / len(weights)  # an imported tree may have empty nodes
    return float(min(max(share, _MIN_SHARE), 1 - _MIN_SHARE))


@inline
def _add_edges(trees: Trees, edges: _Edges, above: int, first: int, split: Any) -> None:
    """Record the edges `first` and `first + 1`, out of the split that the edge `above` leads to."""
    earlier, node, second = above, edges.node[above], first + 1
    while earlier and edges.feature[earlier] != split.feature:
        earlier = edges.above[earlier]
    split.earlier = earlier
    for edge, share in ((first, split.share), (second, 1 - split.share)):
        edges.node[edge], edges.child[edge] = trees.first_child[node] + split.child + edge - first, 0
        edges.cover[edge] = edges.cover[above] * share
        edges.n_features[edge] = edges.n_features[above] + (earlier == 0)
        edges.above[edge], edges.feature[edge] = above, split.feature
    if split.child + 2 < trees.n_children[node]:
        edges.node[second], edges.child[second] = node, split.child + 1
