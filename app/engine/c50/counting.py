"""Describe nodes by the training rows in them: counts, entropy and smoothed probabilities."""

import math

import numpy as np

from app.engine.c50.information import information
from app.engine.c50.partition import Pieces
from app.engine.data import TrainingSet
from app.engine.jit import Floats, Ints, kernel
from app.engine.trees import NONE, Trees, sum_subtrees

# Probabilities start from a prior, as if this many cases had shown it.
_PRIOR_CASES = 2.0
_LIGHTEST_ROW = 1e-30


def case_weight(weights: Floats, design_effect: float) -> float:
    """Returns the weight of one case, such that the rows add up to their effective number (Kish, 1965).

    Uneven weights lower that number, and so do copies and other groups of rows.
    """
    scaled = weights / weights.max()
    return float(weights.max() * ((scaled * scaled).sum() / scaled.sum())) * design_effect


def as_cases(weights: Floats, design_effect: float) -> Floats:
    """Rounded, so that the unit of the weights cannot tip a tie."""
    cases = weights / case_weight(weights, design_effect)
    return np.maximum(cases, _LIGHTEST_ROW).astype(np.float32).astype(np.float64)


def count_classes(trees: Trees, pieces: Pieces, data: TrainingSet) -> Floats:
    """[node, class]: the weight of the pieces in or below each node."""
    counts = np.zeros((trees.n_nodes, data.n_classes))
    _add_to_leaves(pieces, data.target, counts)
    return sum_subtrees(trees, counts)


def describe(trees: Trees, counts: Floats, samples: Floats, data: TrainingSet) -> Trees:
    """The trees with these [node, class] weights and rows per node. A node's prior is its parent's value."""
    described = trees._replace(
        samples=np.maximum(np.rint(samples), samples > 0).astype(np.int32),
        weight=counts.sum(axis=1),
        impurity=np.empty(trees.n_nodes),
        value=np.empty_like(counts),
        counts=counts,
    )
    prior_weight = _PRIOR_CASES * case_weight(data.weights, data.design_effect)
    _smooth(trees.parents(), counts, described.weight, prior_weight, described.value, described.impurity)
    return described


def smooth_towards(cases: Floats, prior: Floats) -> Floats:
    """Probabilities from [..., class] cases."""
    shares: Floats = (cases + _PRIOR_CASES * prior) / (cases.sum(axis=-1, keepdims=True) + _PRIOR_CASES)
    return shares


@kernel
def _add_to_leaves(pieces: Pieces, target: Floats, counts: Floats) -> None:
    for piece in range(len(pieces.row)):
        counts[pieces.leaf[piece], int(target[pieces.row[piece]])] += pieces.weight[piece]


@kernel
def _smooth(
    parents: Ints, counts: Floats, weights: Floats, prior_weight: float, value: Floats, entropy: Floats
) -> None:
    for node, parent in enumerate(parents):
        for label in range(counts.shape[1]):
            value[node, label] = counts[node, label] / weights[node] if weights[node] else 0.0
        entropy[node] = max(information(value[node]), 0.0) / math.log(2)
        if parent != NONE:
            for label in range(counts.shape[1]):
                prior = prior_weight * value[parent, label]
                value[node, label] = (counts[node, label] + prior) / (weights[node] + prior_weight)
