"""Compute nodes' statistics from their training rows: class weights, entropy and smoothed probabilities."""

import math

import numpy as np

from app.engine.arrays import FloatArray, IntArray
from app.engine.compiled.jit import kernel
from app.engine.data import TrainingSet
from app.engine.learners.c50.tree.entropy import information
from app.engine.learners.c50.tree.partition import FractionalCases
from app.engine.tree.nodes import NONE, Trees, sum_subtrees

# Probabilities start from a prior, as if this many cases had shown it.
_PRIOR_CASES = 2.0
_MIN_CASE_WEIGHT = 1e-30


def case_weight(weights: FloatArray, design_effect: float) -> float:
    """Return the weight of one case, such that the rows add up to their effective number (Kish, 1965).

    Uneven weights lower that number, and so do duplicates and other groups of rows.
    """
    scaled = weights / weights.max()
    return float(weights.max() * ((scaled * scaled).sum() / scaled.sum())) * design_effect


def as_cases(weights: FloatArray, design_effect: float) -> FloatArray:
    """Return the rows' weights in cases. They are rounded, so that the weights' unit can't tip a tie."""
    cases = weights / case_weight(weights, design_effect)
    return np.maximum(cases, _MIN_CASE_WEIGHT).astype(np.float32).astype(np.float64)


def count_classes(trees: Trees, fractional_cases: FractionalCases, data: TrainingSet) -> FloatArray:
    """Return [node, class]: the weight of the fractional cases in or below each node."""
    counts = np.zeros((trees.n_nodes, data.n_classes))
    _add_to_leaves(fractional_cases, data.target, counts)
    return sum_subtrees(trees, counts)


def with_statistics(trees: Trees, counts: FloatArray, samples: FloatArray, data: TrainingSet) -> Trees:
    """Return the trees with statistics from [node, class] weights and each node's number of rows.

    A node's probabilities are smoothed towards its parent's.
    """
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


def smooth_towards(cases: FloatArray, prior: FloatArray) -> FloatArray:
    """Return probabilities from [..., class] cases, smoothed towards the `prior`."""
    shares: FloatArray = (cases + _PRIOR_CASES * prior) / (cases.sum(axis=-1, keepdims=True) + _PRIOR_CASES)
    return shares


@kernel
def _add_to_leaves(fractional_cases: FractionalCases, target: FloatArray, counts: FloatArray) -> None:
    for case in range(len(fractional_cases.row)):
        counts[fractional_cases.leaf[case], int(target[fractional_cases.row[case]])] += (
            fractional_cases.weight[case]
        )


@kernel
def _smooth(
    parents: IntArray,
    counts: FloatArray,
    weights: FloatArray,
    prior_weight: float,
    value: FloatArray,
    entropy: FloatArray,
) -> None:
    for node, parent in enumerate(parents):
        for label in range(counts.shape[1]):
            value[node, label] = counts[node, label] / weights[node] if weights[node] else 0.0
        entropy[node] = max(information(value[node]), 0.0) / math.log(2)
        if parent != NONE:
            for label in range(counts.shape[1]):
                prior = prior_weight * value[parent, label]
                value[node, label] = (counts[node, label] + prior) / (weights[node] + prior_weight)
