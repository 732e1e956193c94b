"""Encoded rows in; their scores, and the paths to show for them, out."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray
from app.engine.control import Control
from app.engine.inference.predictor import WeightedLeaves
from app.engine.inference.votes import PathLeaves, list_path_leaves, nearest_trees
from app.models.model import Model
from app.models.views.answer_size import AnswerSize
from app.models.views.paths import mark_unseen
from app.tabular.encoding.encoded import Encoded

Json = dict[str, Any]

# Leaves are an array of [tree, row], and scores one of [row, class], so rows are scored a block at a time.
_BLOCK_CELLS = 1 << 19
# Their text is copied several times, which is far quicker in memory that was just used.
_BLOCK_PATHS = 1 << 10
_FIRST_TREE, _WHOLE_WEIGHT = np.zeros(1, np.int32), np.ones(1)


class ScoredBlock(NamedTuple):
    """Some rows, scored."""

    rows: range
    leaves: IntArray  # [tree, row]
    scores: FloatArray  # [row, class], or [row, 0] for regression
    matrix: FloatArray


def count_paths(model: Model, max_paths: int | None) -> tuple[int, int]:
    """The fewest and the most paths that a row gets. They differ only for C5.0."""
    if max_paths is None:
        return model.n_voters, model.ensemble.max_paths_per_row
    return min(max_paths, model.n_voters), min(max_paths, model.ensemble.max_paths_per_row)


def notice_texts(model: Model, encoded: Encoded) -> list[str | None]:
    """Each row's notices as one text, or None if it has none."""
    texts: list[str | None] = [None] * len(encoded.matrix)
    for row, notices in model.usual_inputs.notices(encoded).items():
        texts[row] = " ".join(map(str, notices))
    return texts


def score_blocks(model: Model, encoded: Encoded, paths_a_row: int = 0) -> Iterator[ScoredBlock]:
    predictor, n_rows = model.predictor, len(encoded.matrix)
    size = max(_BLOCK_CELLS // (model.trees.n_trees + predictor.values.shape[1]), 1)
    if paths_a_row:
        size = min(size, max(_BLOCK_PATHS // paths_a_row, 1))
    for start in range(0, n_rows, size):
        matrix = encoded.matrix[start : start + size]
        leaves = predictor.leaves(matrix)
        yield ScoredBlock(
            range(start, start + len(matrix)), leaves, predictor.aggregate(leaves, matrix), matrix
        )


def choose_paths(model: Model, block: ScoredBlock, max_paths: int | None) -> PathLeaves:
    """Each row's paths: all, in the order of the trees, or those nearest to its answer, nearest first."""
    n_trees, n_rows = block.leaves.shape
    if model.ensemble.has_weighted_paths and (n_trees > 1 or model.trees.n_children[block.leaves].any()):
        return _weighted_ends(model, block, max_paths)
    if max_paths is None or n_trees == 1:
        trees = np.arange(n_trees, dtype=np.int32)[None].repeat(n_rows, axis=0)
    else:
        trees = nearest_trees(model.predictor.values, block.leaves, block.scores, max_paths)
    return list_path_leaves(block.leaves, trees, block.rows.start)


def leaf_id(model: Model, tree: int, leaf: int) -> int:
    """As callers know it: within its own tree, or by its rule."""
    return tree if model.rules else leaf - model.trees.roots.item(tree)


def _weighted_ends(model: Model, block: ScoredBlock, max_paths: int | None) -> PathLeaves:
    by_row = [_weighted_paths(model, block, row, max_paths) for row in range(len(block.rows))]
    rows = np.array(block.rows, np.int32).repeat([len(paths.trees) for paths in by_row])
    return PathLeaves(rows, *map(np.concatenate, zip(*by_row, strict=True)))


def _weighted_paths(model: Model, block: ScoredBlock, row: int, max_paths: int | None) -> WeightedLeaves:
    """Where paths differ in weight, the nearest are the heaviest of those that agree with the answer."""
    if model.trees.n_trees == 1 and not model.trees.n_children.item(block.leaves.item(0, row)):
        return WeightedLeaves(_FIRST_TREE, block.leaves[:, row], _WHOLE_WEIGHT)
    trees, leaves, weights = paths = model.predictor.weighted_leaves(block.matrix[row], block.leaves[:, row])
    if max_paths is None:
        return paths
    disagrees = model.node_classes[leaves] != model.predictor.predict_class(block.scores[row])
    kept = np.lexsort((-weights, disagrees))[:max_paths]
    return WeightedLeaves(trees[kept], leaves[kept], weights[kept])


def score_with_rules(
    model: Model, encoded: Encoded, control: Control, size: AnswerSize | None = None
) -> tuple[FloatArray, list[str]]:
    """Each row's scores and rule, from one walk down the trees."""
    scores, rules, matrix = [], [], mark_unseen(encoded)
    for block in score_blocks(model, encoded):
        control.check()
        scores.append(block.scores)
        leaves = choose_paths(model, block, 1).leaves
        rules += model.path_formatter.rules_of_rows(leaves, matrix[block.rows.start : block.rows.stop], size)
        if size:
            size.add(sum(map(len, rules[block.rows.start :])))
        control.on_progress(len(rules) / len(matrix))
    return np.concatenate(scores), rules
