"""Predict with a sum of trees, as gradient boosting gives: add up the leaves, and apply the link."""

import math
from typing import get_args

import numpy as np

from app.engine.arrays import FloatArray, IntArray
from app.engine.compiled.jit import kernel, unsigned
from app.engine.control import Control
from app.engine.inference.predictor import Predictor, row_blocks
from app.engine.tree.ensemble import Ensemble, Link

_LINKS: tuple[Link, ...] = get_args(Link)
_IDENTITY, _LOGIT, _SOFTMAX, _LOG = map(_LINKS.index, ("identity", "logit", "softmax", "log"))


class AdditivePredictor(Predictor):
    """This predictor adds the leaf values to the base score in tree order, so no sum depends on the batch."""

    _averages_trees = False

    def __init__(self, ensemble: Ensemble, n_categories: IntArray, costs: FloatArray | None = None) -> None:
        super().__init__(ensemble.trees, n_categories, costs=costs)
        self.link = ensemble.link
        self.base_score = np.array(ensemble.base_score, np.float64)
        self.tree_output = np.array(ensemble.tree_output, np.int32)

    def sum_leaves(self, leaves: IntArray) -> FloatArray:
        """Return [row, output] raw scores, given the leaf of each [tree, row]."""
        raw = np.empty((leaves.shape[1], len(self.base_score)))
        _sum_leaves(self.values, self.base_score, self.tree_output, leaves, raw)
        return raw

    def aggregate(self, leaves: IntArray, matrix: FloatArray | None = None) -> FloatArray:
        """Return [row, class] probabilities, or [row, 0] the predicted number, from the rows' `leaves`."""
        return apply_link(self.link, self.sum_leaves(leaves))

    def predict_raw(self, matrix: FloatArray, control: Control | None = None) -> FloatArray:
        """Return [row, output] raw scores, which are the scores before the link."""
        raw = np.empty((len(matrix), len(self.base_score)))
        for rows in row_blocks(*matrix.shape):
            raw[rows] = self.sum_leaves(self.leaves(matrix[rows]))
        return raw


def apply_link(link: Link, raw: FloatArray) -> FloatArray:
    """Return [row, class] probabilities, or [row, 0] the predicted number, from [row, output] raw scores."""
    scores = np.empty((len(raw), 2 if link == "logit" else raw.shape[1]))
    _apply_link(_LINKS.index(link), np.array(raw, np.float64, order="C"), scores)
    return scores


@kernel
def _sum_leaves(
    values: FloatArray, base_score: FloatArray, tree_output: IntArray, leaves: IntArray, raw: FloatArray
) -> None:
    for row in range(len(raw)):
        for output in range(len(base_score)):
            raw[row, output] = base_score[output]
    for tree, output in enumerate(tree_output):
        for row in range(len(raw)):
            raw[row, unsigned(output)] += values[unsigned(leaves[tree, row]), 0]


@kernel
def _apply_link(link: int, raw: FloatArray, scores: FloatArray) -> None:
    for row in range(len(raw)):
        if link == _LOGIT:
            # The smaller probability keeps its precision, as it would not if taken from 1.
            odds, likelier = math.exp(-abs(raw[row, 0])), int(raw[row, 0] > 0)
            scores[row, likelier], scores[row, 1 - likelier] = 1 / (1 + odds), odds / (1 + odds)
        elif link == _SOFTMAX:
            highest, total = -math.inf, 0.0
            for value in raw[row]:
                highest = max(highest, value)
            for output, value in enumerate(raw[row]):
                scores[row, output] = math.exp(value - highest)
                total += scores[row, output]
            for output in range(raw.shape[1]):
                scores[row, output] /= total
        else:
            scores[row, 0] = math.exp(raw[row, 0]) if link == _LOG else raw[row, 0]
