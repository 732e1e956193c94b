"""Encoded rows in; their scores, and the paths to show for them, out."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from app.engine.jit import Floats, Ints
from app.engine.voting import nearest_trees
from app.models.model import Model
from app.tabular.encoded import Encoded

Json = dict[str, Any]
End = tuple[int, int, float]
"""Where a path ends: its tree, its leaf, and its weight in the prediction."""

# Leaves are an array of [tree, row], and scores one of [row, class], so rows are scored a block at a time.
_BLOCK_CELLS = 1 << 19


class Block(NamedTuple):
    """Some rows, scored."""

    rows: range
    leaves: Ints  # [tree, row]
    scores: Floats  # [row, class], or [row, 0] for regression
    matrix: Floats


def count_paths(model: Model, max_paths: int | None) -> tuple[int, int]:
    """The fewest and the most paths that a row gets. They differ only for C5.0."""
    if max_paths is None:
        return model.n_voters, model.most_paths
    return min(max_paths, model.n_voters), min(max_paths, model.most_paths)


def notice_texts(encoded: Encoded) -> list[str | None]:
    """Each row's notices as one text, or None if it has none."""
    texts: list[str | None] = [None] * len(encoded.matrix)
    for row in encoded.rows_with_notices():
        texts[row] = " ".join(f"{notice.field}: {notice.message}" for notice in encoded.notices(row))
    return texts


def score_blocks(model: Model, encoded: Encoded) -> Iterator[Block]:
    predictor, n_rows = model.predictor, len(encoded.matrix)
    size = max(_BLOCK_CELLS // (model.trees.n_trees + predictor.values.shape[1]), 1)
    for start in range(0, n_rows, size):
        matrix = encoded.matrix[start : start + size]
        leaves = predictor.leaves(matrix)
        yield Block(range(start, start + len(matrix)), leaves, predictor.average(leaves, matrix), matrix)


def choose_paths(model: Model, block: Block, max_paths: int | None) -> list[list[End]]:
    """Each row's paths: all, in the order of the trees, or those nearest to its answer, nearest first."""
    if model.algorithm == "c50":
        return [_weighted_paths(model, block, row, max_paths) for row in range(len(block.rows))]
    by_row, weight = block.leaves.T, 1 / model.trees.n_trees
    if max_paths is None or model.trees.n_trees == 1:
        return [[(tree, leaf, weight) for tree, leaf in enumerate(leaves)] for leaves in by_row.tolist()]
    nearest = nearest_trees(model.predictor.values, block.leaves, block.scores, max_paths)
    return [
        [(tree, by_row.item(row, tree), weight) for tree in trees]
        for row, trees in enumerate(nearest.tolist())
    ]


def _weighted_paths(model: Model, block: Block, row: int, max_paths: int | None) -> list[End]:
    """Where paths differ in weight, the nearest are the heaviest of those that agree with the answer."""
    if model.trees.n_trees == 1 and not model.trees.n_children.item(leaf := block.leaves.item(0, row)):
        return [(0, leaf, 1.0)]
    trees, leaves, weights = model.predictor.weighted_leaves(block.matrix[row], block.leaves[:, row])
    if max_paths is not None:
        disagrees = model.node_classes[leaves] != model.predictor.choose(block.scores[row])
        kept = np.lexsort((-weights, disagrees))[:max_paths]
        trees, leaves, weights = trees[kept], leaves[kept], weights[kept]
    return list(zip(trees.tolist(), leaves.tolist(), weights.tolist(), strict=True))


def find_absences(encoded: Encoded, row: int) -> dict[int, str]:
    """The features that the trees take as missing in this row, and why. A filled one is not among them."""
    return {
        feature: "missing" if encoded.observed(row, feature) is None else "unseen"
        for feature, value in enumerate(encoded.matrix[row].tolist())
        if value != value
    }
