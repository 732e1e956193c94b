"""What the trees of a forest say one by one, given the leaf of each [tree, row]."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.jit import Floats, Ints, inline, kernel, unsigned

Labels = NDArray[np.uint16]


class Ends(NamedTuple):
    """Where paths end, row by row. Every row has at least one."""

    rows: Ints
    trees: Ints
    leaves: Ints
    weights: Floats  # in the row's prediction


def count_votes(node_classes: Labels, leaves: Ints, n_classes: int) -> Ints:
    """[row, class]: how many trees predict it."""
    votes = np.zeros((leaves.shape[1], n_classes), np.int32)
    _count_votes(node_classes, leaves, votes)
    return votes


def nearest_trees(values: Floats, leaves: Ints, scores: Floats, count: int) -> Ints:
    """[row, rank]: the trees whose leaf values lie nearest to the row's scores. Of equals, the earlier."""
    shape = len(scores), min(count, len(leaves))
    trees = np.zeros(shape, np.int32)
    _rank_trees(values, leaves, scores, np.empty(shape), trees)
    return trees


def list_ends(leaves: Ints, trees: Ints, first_row: int) -> Ends:
    """Those in the trees of each [row, rank], where all trees weigh the same."""
    size = trees.size
    ends = Ends(np.empty(size, np.int32), trees.ravel(), np.empty(size, np.int32), np.empty(size))
    _list_ends(leaves, trees, first_row, ends.rows, ends.leaves, ends.weights)
    return ends


@kernel
def _list_ends(leaves: Ints, trees: Ints, first_row: int, rows: Ints, ends: Ints, weights: Floats) -> None:
    for row in range(len(trees)):
        for end, tree in enumerate(trees[row], row * trees.shape[1]):
            rows[end], ends[end], weights[end] = first_row + row, leaves[tree, row], 1 / len(leaves)


@kernel
def _count_votes(node_classes: Labels, leaves: Ints, votes: Ints) -> None:
    for tree in range(len(leaves)):
        for row in range(len(votes)):
            votes[row, node_classes[unsigned(leaves[tree, row])]] += 1


@kernel
def _rank_trees(values: Floats, leaves: Ints, scores: Floats, distances: Floats, trees: Ints) -> None:
    for tree in range(len(leaves)):
        for row in range(len(scores)):
            leaf, distance = unsigned(leaves[tree, row]), 0.0
            for output in range(scores.shape[1]):
                distance += (values[leaf, output] - scores[row, output]) ** 2
            _insert(distances[row], trees[row], distance, tree)


@inline
def _insert(distances: Floats, trees: Ints, distance: float, tree: int) -> None:
    """Into the ranking of the trees before it. The last of a full ranking drops out."""
    rank = min(tree, len(trees))
    while rank and distance < distances[rank - 1]:
        if rank < len(trees):
            distances[rank], trees[rank] = distances[rank - 1], trees[rank - 1]
        rank -= 1
    if rank < len(trees):
        distances[rank], trees[rank] = distance, tree
