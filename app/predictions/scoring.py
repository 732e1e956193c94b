"""Encoded rows in; predictions and their paths out, ready for orjson."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson

from app.engine.control import Control
from app.engine.jit import Floats, Ints
from app.models.model import Model
from app.tabular.encoded import Encoded

Json = dict[str, Any]
End = tuple[int, int, float]
"""Where a path ends: its tree, its leaf, and its weight in the prediction."""

# Choosing paths takes an array of [tree, row, class], so rows are scored a block at a time.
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


def predict(model: Model, encoded: Encoded, max_paths: int | None) -> Iterator[Json]:
    """A prediction for each row. `max_paths` is 0 for bare scores, and None for every path."""
    for block in score_blocks(model, encoded):
        answers = _answers(model, block, encoded)
        if max_paths == 0:
            yield from answers
            continue
        for row, answer, ends in zip(block.rows, answers, choose_paths(model, block, max_paths), strict=True):
            observations = _Observations(encoded, row)
            yield {**answer, "paths": [_path(model, end, observations) for end in ends]}


def nearest_rules(model: Model, encoded: Encoded, control: Control | None = None) -> list[str]:
    """The rule of each row's first path."""
    rules = []
    for block in score_blocks(model, encoded):
        if control:
            control.check()
        for row, [(_, leaf, _)] in zip(block.rows, choose_paths(model, block, 1), strict=True):
            rules.append(model.ways.to(leaf).rule(find_absences(encoded, row)))
    return rules


def notice_texts(encoded: Encoded) -> list[str | None]:
    """Each row's notices as one text, or None if it has none."""
    texts: list[str | None] = [None] * len(encoded.matrix)
    for row in encoded.rows_with_notices():
        texts[row] = " ".join(f"{notice.field}: {notice.message}" for notice in encoded.notices(row))
    return texts


def score_blocks(model: Model, encoded: Encoded) -> Iterator[Block]:
    predictor, n_rows = model.predictor, len(encoded.matrix)
    size = max(_BLOCK_CELLS // (model.trees.n_trees * predictor.values.shape[1]), 1)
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
    gaps = model.predictor.values.take(by_row, axis=0) - block.scores[:, None]
    distances = np.einsum("rtc,rtc->rt", gaps, gaps)
    nearest = distances.argsort(kind="stable")[:, :max_paths]  # of equals, the earlier tree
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


def _answers(model: Model, block: Block, encoded: Encoded) -> list[Json]:
    classes, scores = model.classes, block.scores.tolist()
    answers: list[Json]
    if classes:
        answers = [
            {"prediction": classes[label], "probabilities": dict(zip(classes, shares, strict=True))}
            for label, shares in zip(model.predictor.choose(block.scores).tolist(), scores, strict=True)
        ]
    else:
        answers = [{"prediction": value} for (value,) in scores]
    if classes and model.algorithm == "random_forest":
        for answer, votes in zip(answers, model.node_classes.take(block.leaves.T), strict=True):
            counts = np.bincount(votes, minlength=len(classes)).tolist()
            answer["votes"] = dict(zip(classes, counts, strict=True))
    for row, answer in zip(block.rows, answers, strict=True):
        answer["notices"] = encoded.notices(row) if encoded.flags else []
    return answers


class _Observations(dict[int, bytes]):
    """For each feature that a path asks about, the end of a step's JSON: the row's value."""

    def __init__(self, encoded: Encoded, row: int) -> None:
        self._encoded, self._row = encoded, row
        self.absences = find_absences(encoded, row)

    def __missing__(self, feature: int) -> bytes:
        value = orjson.dumps(self._encoded.observed(self._row, feature))
        if feature in self._encoded.originals:
            value += b',"sent":' + orjson.dumps(self._encoded.sent(self._row, feature))
        self[feature] = ending = value + (b',"as_missing":true}' if feature in self.absences else b"}")
        return ending


def _path(model: Model, end: End, observations: _Observations) -> Json:
    tree, leaf, weight = end
    trees, way = model.trees, model.ways.to(leaf)
    path: Json = {
        "tree": model.rules.trial.item(tree) if model.rules else tree,
        "leaf": tree if model.rules else leaf - trees.roots.item(tree),
        "weight": weight,
        "samples": trees.samples.item(leaf),
        "prediction": model.node_prediction(leaf),
    }
    if model.classes:
        path["probabilities"] = model.node_probabilities(leaf)
    path["rule"] = way.rule(observations.absences)
    steps = b",".join([opening + observations[feature] for feature, opening, _ in way.steps])
    path["steps"] = orjson.Fragment(b"[%b]" % steps)
    return path
