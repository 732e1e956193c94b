"""What the trees of a forest say one by one, given the leaf of each [tree, row]."""

import numpy as np
from numpy.typing import NDArray

from app.engine.jit import Floats, Ints, inline, kernel, unsigned

Labels = NDArray[np.uint16]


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
