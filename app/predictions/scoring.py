"""The scoring of encoded rows, and the choice of the paths to show for them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray
from app.engine.control import Control
from app.engine.inference.additive import apply_link
from app.engine.inference.predictor import WeightedLeaves
from app.engine.inference.votes import PathLeaves, largest_trees, list_path_leaves, nearest_trees
from app.models.model import Model
from app.models.views.answer_size import AnswerSize
from app.models.views.paths import mark_unseen
from app.tabular.encoding.encoded import Encoded

# Leaves are an array of [tree, row], and scores one of [row, class], so rows are scored a block at a time.
_CELLS_PER_BLOCK = 1 << 19
# The text of paths is copied several times, which is far quicker while it fits in the CPU's cache.
_PATHS_PER_BLOCK = 1 << 10
_FIRST_TREE, _WHOLE_WEIGHT = np.zeros(1, np.int32), np.ones(1)


class ScoredBlock(NamedTuple):
    """Consecutive rows, with the leaves that they reach and their scores."""

    rows: range
    leaves: IntArray  # [tree, row]
    scores: FloatArray  # [row, class], or [row, 0] for regression
    matrix: FloatArray
    raw_scores: FloatArray | None = None  # [row, output], for a sum


def count_paths(model: Model, max_paths: int | None) -> tuple[int, int]:
    """Return the minimum and maximum number of paths of a row, which differ only if paths are weighted."""
    if max_paths is None:
        return model.n_estimators, model.max_paths_per_row
    return min(max_paths, model.n_estimators), min(max_paths, model.max_paths_per_row)


def notice_texts(model: Model, encoded: Encoded) -> list[str | None]:
    """Return each row's notices as one text, or None if it has none."""
    texts: list[str | None] = [None] * len(encoded.matrix)
    for row, notices in model.usual_inputs.notices(encoded).items():
        texts[row] = " ".join(map(str, notices))
    return texts


def score_blocks(model: Model, encoded: Encoded, paths_per_row: int = 0) -> Iterator[ScoredBlock]:
    """Score the rows in blocks, which are smaller if `paths_per_row` paths will be formatted for each row."""
    predictor, n_rows = model.predictor, len(encoded.matrix)
    size = max(_CELLS_PER_BLOCK // (model.trees.n_trees + len(model.classes)), 1)
    if paths_per_row:
        size = min(size, max(_PATHS_PER_BLOCK // paths_per_row, 1))
    for start in range(0, n_rows, size):
        matrix = encoded.matrix[start : start + size]
        rows, leaves = range(start, start + len(matrix)), predictor.leaves(matrix)
        if additive := model.additive:
            raw_scores = additive.sum_leaves(leaves)
            yield ScoredBlock(rows, leaves, apply_link(additive.link, raw_scores), matrix, raw_scores)
        else:
            yield ScoredBlock(rows, leaves, predictor.aggregate(leaves, matrix), matrix)


def choose_paths(model: Model, block: ScoredBlock, max_paths: int | None) -> PathLeaves:
    """Return each row's `max_paths` paths, or all in tree order if None.

    They are those nearest to its prediction or, in a sum, those with the largest leaves.
    """
    n_trees, n_rows = block.leaves.shape
    if model.ensemble.has_weighted_paths and (n_trees > 1 or model.trees.n_children[block.leaves].any()):
        return _weighted_path_leaves(model, block, max_paths)
    if max_paths is None or n_trees == 1:
        trees = np.arange(n_trees, dtype=np.int32)[None].repeat(n_rows, axis=0)
    elif model.additive:
        trees = largest_trees(model.predictor.values, block.leaves, max_paths)
    else:
        trees = nearest_trees(model.predictor.values, block.leaves, block.scores, max_paths)
    paths = list_path_leaves(block.leaves, trees, block.rows.start)
    if model.additive:
        paths.weights.fill(1)
    return paths


def leaf_id(model: Model, tree: int, leaf: int) -> int:
    """Return the number by which the API knows a leaf: its position in its own tree, or its rule's id."""
    return tree if model.rules else leaf - model.trees.roots.item(tree)


def _weighted_path_leaves(model: Model, block: ScoredBlock, max_paths: int | None) -> PathLeaves:
    by_row = [_weighted_paths(model, block, row, max_paths) for row in range(len(block.rows))]
    rows = np.array(block.rows, np.int32).repeat([len(paths.trees) for paths in by_row])
    return PathLeaves(rows, *map(np.concatenate, zip(*by_row, strict=True)))


def _weighted_paths(model: Model, block: ScoredBlock, row: int, max_paths: int | None) -> WeightedLeaves:
    """Return one row's weighted paths, preferring the heaviest of those that agree with its prediction."""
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
    """Return each row's scores and the rule of its first path, from one traversal of the trees."""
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
