"""Finish the walks that end at a split, where a missing value goes down every branch by weight."""

from typing import NamedTuple

import numpy as np

from app.engine.jit import Bits, Bytes, Floats, Ints, inline, kernel
from app.engine.routing import Routes, code_rows, walk_alone
from app.engine.trees import NONE, Trees


class Spread(NamedTuple):
    routes: Routes
    n_leaves: int
    # The rest has an entry per node.
    first_child: Ints
    n_children: Bytes
    share: Floats  # of its siblings' weight and its own; for a root, of all the trees' weight


class _Reached(NamedTuple):
    """Leaves are listed from the start, and the nodes still to visit are stacked from the end."""

    nodes: Ints
    weights: Floats


def _branch_shares(trees: Trees) -> Floats:
    """Each node's share of its family's weight; for a root, its tree's share of all the trees' weight."""
    parents, family_weight = trees.parents(), trees.sum_children(trees.weight)
    share = trees.weight / np.where((parents != NONE) & (trees.weight > 0), family_weight[parents], 1.0)
    share[trees.roots] = trees.tree_weight / trees.tree_weight.sum()
    return share


def plan_spread(trees: Trees, routes: Routes) -> Spread:
    return Spread(routes, trees.n_leaves, trees.first_child, trees.n_children, _branch_shares(trees))


def weighted_average(spread: Spread, values: Floats, ends: Ints, matrix: Floats) -> Floats:
    """Each row's weighted mean of leaf values, given the node where each [tree, row] ended."""
    means = np.zeros((len(matrix), values.shape[1]))
    _weighted_average(spread, values, ends, code_rows(spread.routes, matrix), _room(spread), means)
    return means


def list_leaves(spread: Spread, ends: Ints, row: Floats) -> tuple[Ints, Floats]:
    """One row's leaves and their weights, given the node where it ended in each tree."""
    reached = _room(spread)
    count = _list_leaves(spread, ends, code_rows(spread.routes, row[None])[0], reached)
    return reached.nodes[:count].copy(), reached.weights[:count].copy()


def _room(spread: Spread) -> _Reached:
    """Every node on the stack has a leaf of its own below it, so the list and the stack never meet."""
    return _Reached(np.empty(spread.n_leaves, np.int32), np.empty(spread.n_leaves))


@kernel
def _weighted_average(
    spread: Spread, values: Floats, ends: Ints, cells: Bits, reached: _Reached, means: Floats
) -> None:
    for tree in range(len(ends)):
        for row in range(len(cells)):
            for entry in range(_follow(spread, tree, ends[tree, row], cells[row], reached, 0)):
                for output in range(values.shape[1]):
                    means[row, output] += reached.weights[entry] * values[reached.nodes[entry], output]


@kernel
def _list_leaves(spread: Spread, ends: Ints, cells: Bits, reached: _Reached) -> int:
    count = 0
    for tree in range(len(ends)):
        count = _follow(spread, tree, ends[tree], cells, reached, count)
    return count


@inline
def _follow(spread: Spread, tree: int, end: int, cells: Bits, reached: _Reached, count: int) -> int:
    """Add the leaves that the row reaches from `end` to the `count` already listed, and count them all."""
    nodes, weights = reached
    top = len(nodes) - 1
    nodes[top], weights[top] = end, spread.share[spread.routes.roots[tree]]
    while top < len(nodes):
        node, weight = nodes[top], weights[top]
        top += 1
        if spread.n_children[node] == 0:
            nodes[count], weights[count] = node, weight
            count += 1
        first = spread.first_child[node]
        for child in range(first + spread.n_children[node] - 1, first - 1, -1):
            top -= 1
            nodes[top] = walk_alone(spread.routes, cells, child)
            weights[top] = weight * spread.share[child]
    return count
