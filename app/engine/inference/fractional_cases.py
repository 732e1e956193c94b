"""Predict with fractional cases (Quinlan, 1993): a missing value goes down all branches, by their weights.

Plain traversal stops at such a split, and the functions here continue from there.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt8Array, UInt64Array
from app.engine.compiled.jit import inline, kernel
from app.engine.inference.layout import PackedTrees, bin_rows, traverse_row
from app.engine.tree.nodes import NONE, Trees


class FractionalTrees(NamedTuple):
    """These arrays describe trees for the traversal of fractional cases."""

    layout: PackedTrees
    n_leaves: int
    # The other fields have an entry per node.
    first_child: IntArray
    n_children: UInt8Array
    share: FloatArray  # of its siblings' weight and its own; for a root, of all the trees' weight


class _Reached(NamedTuple):
    """This buffer lists the reached leaves from its start, and stacks the nodes to visit from its end."""

    nodes: IntArray
    weights: FloatArray


def _branch_shares(trees: Trees) -> FloatArray:
    """Return each node's share of its parent's rows by weight, or at a root its tree's share of all."""
    parents, siblings_weight = trees.parents(), trees.sum_children(trees.weight)
    share = trees.weight / np.where((parents != NONE) & (trees.weight > 0), siblings_weight[parents], 1.0)
    share[trees.roots] = trees.tree_weight / trees.tree_weight.sum()
    return share


def prepare_fractional_trees(trees: Trees, layout: PackedTrees) -> FractionalTrees:
    """Return what the traversal of fractional cases needs to know of the trees."""
    return FractionalTrees(layout, trees.n_leaves, trees.first_child, trees.n_children, _branch_shares(trees))


def weighted_average(
    fractional: FractionalTrees, values: FloatArray, ends: IntArray, matrix: FloatArray
) -> FloatArray:
    """Return each row's weighted mean of leaf values, given the node where each [tree, row] stopped."""
    means = np.zeros((len(matrix), values.shape[1]))
    _weighted_average(
        fractional, values, ends, bin_rows(fractional.layout, matrix), _empty_reached(fractional), means
    )
    return means


def list_leaves(fractional: FractionalTrees, ends: IntArray, row: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return one row's leaves and their weights, given the node where it stopped in each tree."""
    reached = _empty_reached(fractional)
    count = _list_leaves(fractional, ends, bin_rows(fractional.layout, row[None])[0], reached)
    return reached.nodes[:count].copy(), reached.weights[:count].copy()


def _empty_reached(fractional: FractionalTrees) -> _Reached:
    """Return a buffer of one entry per leaf, which suffices since each stacked node has its own leaf."""
    return _Reached(np.empty(fractional.n_leaves, np.int32), np.empty(fractional.n_leaves))


@kernel
def _weighted_average(
    fractional: FractionalTrees,
    values: FloatArray,
    ends: IntArray,
    binned_rows: UInt64Array,
    reached: _Reached,
    means: FloatArray,
) -> None:
    for tree in range(len(ends)):
        for row in range(len(binned_rows)):
            for entry in range(
                _add_reached_leaves(fractional, tree, ends[tree, row], binned_rows[row], reached, 0)
            ):
                for output in range(values.shape[1]):
                    means[row, output] += reached.weights[entry] * values[reached.nodes[entry], output]


@kernel
def _list_leaves(
    fractional: FractionalTrees, ends: IntArray, binned_rows: UInt64Array, reached: _Reached
) -> int:
    count = 0
    for tree in range(len(ends)):
        count = _add_reached_leaves(fractional, tree, ends[tree], binned_rows, reached, count)
    return count


@inline
def _add_reached_leaves(
    fractional: FractionalTrees, tree: int, end: int, binned_rows: UInt64Array, reached: _Reached, count: int
) -> int:
    """Append the leaves that a row reaches from `end` to the `count` listed, and return the new count."""
    nodes, weights = reached
    top = len(nodes) - 1
    nodes[top], weights[top] = end, fractional.share[fractional.layout.roots[tree]]
    while top < len(nodes):
        node, weight = nodes[top], weights[top]
        top += 1
        if fractional.n_children[node] == 0:
            nodes[count], weights[count] = node, weight
            count += 1
        first = fractional.first_child[node]
        for child in range(first + fractional.n_children[node] - 1, first - 1, -1):
            top -= 1
            nodes[top] = traverse_row(fractional.layout, binned_rows, child)
            weights[top] = weight * fractional.share[child]
    return count
