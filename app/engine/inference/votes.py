"""Compare an ensemble's trees with each other: count their votes, and pick those whose paths say most."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray
from app.engine.compiled.jit import inline, kernel, unsigned

Labels = NDArray[np.uint16]


class PathLeaves(NamedTuple):
    """These arrays have an entry per decision path to show, ordered by row. Every row has at least one."""

    rows: IntArray
    trees: IntArray
    leaves: IntArray
    weights: FloatArray  # in the row's prediction


def count_votes(node_classes: Labels, leaves: IntArray, n_classes: int) -> IntArray:
    """Return [row, class]: how many trees predict the class, given the leaf of each [tree, row]."""
    votes = np.zeros((leaves.shape[1], n_classes), np.int32)
    _count_votes(node_classes, leaves, votes)
    return votes


def nearest_trees(values: FloatArray, leaves: IntArray, scores: FloatArray, count: int) -> IntArray:
    """Return [row, rank]: the `count` trees whose leaf values are nearest to the row's scores.

    Of equally near trees, the earlier comes first.
    """
    shape = len(scores), min(count, len(leaves))
    trees = np.zeros(shape, np.int32)
    _rank_trees(values, leaves, scores, np.empty(shape), trees)
    return trees


def largest_trees(values: FloatArray, leaves: IntArray, count: int) -> IntArray:
    """Return [row, rank]: the `count` trees of a sum whose leaves are largest in absolute value.

    Of equally large leaves, the earlier comes first.
    """
    shape = leaves.shape[1], min(count, len(leaves))
    trees = np.zeros(shape, np.int32)
    _rank_by_size(values, leaves, np.empty(shape), trees)
    return trees


def list_path_leaves(leaves: IntArray, trees: IntArray, first_row: int) -> PathLeaves:
    """Return the paths in the [row, rank] `trees`, for an ensemble whose trees all weigh the same."""
    size = trees.size
    ends = PathLeaves(np.empty(size, np.int32), trees.ravel(), np.empty(size, np.int32), np.empty(size))
    _list_path_leaves(leaves, trees, first_row, ends.rows, ends.leaves, ends.weights)
    return ends


@kernel
def _list_path_leaves(
    leaves: IntArray, trees: IntArray, first_row: int, rows: IntArray, ends: IntArray, weights: FloatArray
) -> None:
    for row in range(len(trees)):
        for end, tree in enumerate(trees[row], row * trees.shape[1]):
            rows[end], ends[end], weights[end] = first_row + row, leaves[tree, row], 1 / len(leaves)


@kernel
def _count_votes(node_classes: Labels, leaves: IntArray, votes: IntArray) -> None:
    for tree in range(len(leaves)):
        for row in range(len(votes)):
            votes[row, node_classes[unsigned(leaves[tree, row])]] += 1


@kernel
def _rank_trees(
    values: FloatArray, leaves: IntArray, scores: FloatArray, distances: FloatArray, trees: IntArray
) -> None:
    for tree in range(len(leaves)):
        for row in range(len(scores)):
            leaf, distance = unsigned(leaves[tree, row]), 0.0
            for output in range(scores.shape[1]):
                distance += (values[leaf, output] - scores[row, output]) ** 2
            _insert(distances[row], trees[row], distance, tree)


@kernel
def _rank_by_size(values: FloatArray, leaves: IntArray, distances: FloatArray, trees: IntArray) -> None:
    for tree in range(len(leaves)):
        for row in range(len(trees)):
            _insert(distances[row], trees[row], -abs(values[unsigned(leaves[tree, row]), 0]), tree)


@inline
def _insert(distances: FloatArray, trees: IntArray, distance: float, tree: int) -> None:
    """Insert a tree into the sorted ranking of the earlier trees. The last of a full ranking drops out."""
    rank = min(tree, len(trees))
    while rank and distance < distances[rank - 1]:
        if rank < len(trees):
            distances[rank], trees[rank] = distances[rank - 1], trees[rank - 1]
        rank -= 1
    if rank < len(trees):
        distances[rank], trees[rank] = distance, tree
