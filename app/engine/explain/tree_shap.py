"""Exact path-dependent TreeSHAP: Shapley values with unknown features averaged over the training rows.

Let each feature be known with probability t. An unknown one sends a row down every branch, by training
weight. A Shapley value is the derivative of the expected prediction by that feature's probability, integrated
over t in [0, 1] (Owen, 1972). That is a polynomial, so Gauss-Legendre quadrature gives it exactly
(Quadrature-TreeSHAP: Wettenstein, Mitchell and Yu, 2026). A forward pass finds the probability of reaching
each split, and a backward pass the expected prediction of each child. Each SIMD lane holds one value of t.
"""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt8Array, UInt32Array
from app.engine.compiled.intrinsics import aligned_zeros
from app.engine.compiled.jit import inline, kernel, unsigned
from app.engine.compiled.simd import N_LANES, Lanes, load_lanes, select, store_lanes
from app.engine.control import Control
from app.engine.explain.binary_splits import (
    BINARY_SPLIT,
    SplitRecords,
    code_categories,
    first_child_share,
    list_binary_splits,
)
from app.engine.inference.additive import AdditivePredictor
from app.engine.inference.predictor import Predictor
from app.engine.tree.nodes import Trees, sum_subtrees

# A thread takes rows in tasks of about this many visits to splits.
_SPLITS_PER_TASK = 1 << 19


class _LeafGroup(NamedTuple):
    """These are the paths to the leaves that need the same number of quadrature points. Others count as 0."""

    splits: SplitRecords
    bounds: IntArray
    branches: UInt8Array
    tree_weight: FloatArray  # [class, tree]: the factor on the tree's values
    values: FloatArray  # [class, leaf], or [0, leaf] for all classes
    odds: FloatArray  # per point t: against a feature being known
    point_weights: FloatArray


class _Scratch(NamedTuple):
    # Per edge: the share of the row that passes the tests of that edge's feature, down to there.
    if_known: FloatArray
    if_unknown: FloatArray
    p_first_child: FloatArray  # Lanes per split: the probability of going on to its first child
    work: FloatArray  # Lanes per split: the probability of reaching it, then its sensitivity, then its value
    sums: FloatArray  # Lanes per feature
    codes: UInt32Array  # per feature


class Explainer:
    """An explainer computes Shapley values. A row's values and `baseline[output]` sum to its prediction.

    For a sum of trees they sum to the class's raw score. With two classes, that is the class's own log odds.

    `weights` has an entry per node, by which an unknown feature is averaged. By default they are the trees'
    own.
    """

    def __init__(self, predictor: Predictor, weights: FloatArray | None = None) -> None:
        trees, self._n_categories = predictor.trees, predictor.layout.n_categories
        weights = trees.weight if weights is None else weights
        whole, (base_score, tree_weight) = list_binary_splits(trees, weights), _linear_form(predictor)
        first_leaves = whole.bounds[:-1] + np.arange(trees.n_trees)
        means = np.add.reduceat(predictor.values[whole.leaves].T * whole.cover, first_leaves, axis=1)
        self.baseline: FloatArray = base_score + (tree_weight * means).sum(axis=1)

        # n points are exact up to degree 2n - 1, and d features on a path give degree d - 1.
        n_groups = np.zeros(trees.n_nodes, np.int32)
        n_groups[whole.leaves] = np.maximum(-(-whole.n_features // (2 * N_LANES)), 1)
        self._leaf_groups, sizes = [], np.flatnonzero(np.bincount(n_groups)[1:]) + 1
        for size in sizes.tolist():
            splits = (
                whole
                if len(sizes) == 1
                else list_binary_splits(_keep_paths_to(trees, n_groups == size), weights)
            )
            values = predictor.values[splits.leaves] * (n_groups[splits.leaves, None] == size)
            rule = _quadrature(size * N_LANES)
            self._leaf_groups.append(
                _LeafGroup(splits.splits, splits.bounds, whole.branches, tree_weight, values.T.copy(), *rule)
            )
        self._n_splits, self._max_splits = len(whole.splits), int(np.diff(whole.bounds).max())
        self._local = threading.local()

    def contributions(
        self, matrix: FloatArray, outputs: NDArray[np.intp], control: Control | None = None
    ) -> FloatArray:
        """Return [row, feature] Shapley values for the class `outputs[row]`, which is 0 for regression."""
        result = np.zeros(matrix.shape)
        n_rows = _SPLITS_PER_TASK // (self._n_splits + matrix.shape[1]) + 1

        def explain(start: int) -> None:
            rows, scratch = slice(start, start + n_rows), self._scratch()
            block, classes = np.array(matrix[rows], np.float64, order="C"), np.array(outputs[rows], np.int32)
            for leaf_group in self._leaf_groups:
                _explain(leaf_group, self._n_categories, block, classes, scratch, result[rows])

        starts = range(0, len(matrix), n_rows)
        list(control.map(explain, starts) if control else map(explain, starts))
        return result

    def _scratch(self) -> _Scratch:
        if not hasattr(self._local, "scratch"):
            n_splits, n_features = self._max_splits + 1, len(self._n_categories)
            self._local.scratch = _Scratch(
                if_known=np.ones(2 * n_splits),
                if_unknown=np.ones(2 * n_splits),
                p_first_child=aligned_zeros(n_splits * N_LANES),
                work=aligned_zeros(n_splits * N_LANES),
                sums=aligned_zeros(n_features * N_LANES),
                codes=np.empty(n_features, np.uint32),
            )
        scratch: _Scratch = self._local.scratch
        return scratch


def _linear_form(predictor: Predictor) -> tuple[FloatArray, FloatArray]:
    """Return each class's constant, and the [class, tree] factors on the leaf values that are added to it."""
    if not isinstance(predictor, AdditivePredictor):
        weights, n_outputs = predictor.trees.tree_weight, predictor.values.shape[1]
        return np.zeros(n_outputs), np.tile(weights / weights.sum(), (n_outputs, 1))
    by_output = np.array([[-1.0], [1.0]]) if predictor.link == "logit" else np.eye(len(predictor.base_score))
    return by_output @ predictor.base_score, np.ascontiguousarray(by_output[:, predictor.tree_output])


def _keep_paths_to(trees: Trees, leaves: BoolArray) -> Trees:
    """Return the trees with a leaf for each split that has none of `leaves` below it. Indices are kept."""
    leads_there = sum_subtrees(trees, leaves[:, None].astype(np.float64))[:, 0] > 0
    return trees._replace(n_children=trees.n_children * leads_there)


def _quadrature(n_points: int) -> tuple[FloatArray, FloatArray]:
    """Return the odds (1 - t) / t at each Gauss-Legendre point t, and its weight over t (1 - t)."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    t = (points + 1) / 2
    return (1 - t) / t, weights / 2 / (t * (1 - t))


def explainer_bytes(trees: Trees) -> int:
    """Return about how much memory an explainer takes, allowing for splits in two leaf groups."""
    return trees.n_leaves * 3 // 2 * (BINARY_SPLIT.itemsize + trees.value[:1].nbytes) + trees.branches.nbytes


@kernel
def _explain(
    leaf_group: _LeafGroup,
    n_categories: IntArray,
    matrix: FloatArray,
    outputs: IntArray,
    scratch: _Scratch,
    result: FloatArray,
) -> None:
    for row in range(len(matrix)):
        code_categories(matrix[row], n_categories, scratch.codes)
        scratch.sums[:] = 0.0
        output = min(outputs[row], len(leaf_group.values) - 1)
        for tree, tree_weight in enumerate(leaf_group.tree_weight[outputs[row]]):
            if not tree_weight:
                continue
            start, end = leaf_group.bounds[tree], leaf_group.bounds[tree + 1]
            splits, values = leaf_group.splits[start:end], leaf_group.values[output, start + tree :]
            for group in range(len(leaf_group.odds) // N_LANES):
                store_lanes(scratch.work, 0, load_lanes(leaf_group.point_weights, group) * tree_weight)
                _forward_pass(
                    splits, leaf_group.branches, matrix[row], load_lanes(leaf_group.odds, group), scratch
                )
                _backward_pass(splits, values, scratch)
        for lane, contribution in enumerate(scratch.sums):
            result[row, lane // N_LANES] += contribution


@inline
def _forward_pass(
    splits: SplitRecords, branches: UInt8Array, row: FloatArray, odds: Lanes, scratch: _Scratch
) -> None:
    """Write each split's sensitivity: how far knowing its feature moves the chance of its first child."""
    below = 1
    for position in range(len(splits)):
        split = splits[position]
        row_share, share = first_child_share(split, branches, row, scratch.codes), split.share
        if_known, if_unknown = scratch.if_known[split.earlier], scratch.if_unknown[split.earlier]
        first, second = unsigned(2 * position + 1), unsigned(2 * position + 2)
        scratch.if_known[first], scratch.if_known[second] = if_known * row_share, if_known * (1 - row_share)
        scratch.if_unknown[first], scratch.if_unknown[second] = if_unknown * share, if_unknown * (1 - share)

        p_known = if_known / (odds * if_unknown + if_known)  # by Bayes' rule, given that the row got this far
        shift = p_known * (row_share - share)
        p_reach, p_first = load_lanes(scratch.work, position), shift + share
        store_lanes(scratch.p_first_child, position, p_first)
        store_lanes(scratch.work, position, p_reach * shift * (1.0 - p_known))
        # What is stored for a leaf is overwritten by the next split's.
        store_lanes(scratch.work, below, p_reach * p_first)
        store_lanes(scratch.work, below + split.first_is_split, p_reach - p_reach * p_first)
        below += split.first_is_split + split.second_is_split


@inline
def _backward_pass(splits: SplitRecords, values: FloatArray, scratch: _Scratch) -> None:
    """Credit each split's feature with its sensitivity times the difference between its children's values."""
    work, sums, below = scratch.work, scratch.sums, len(splits)
    for position in range(len(splits) - 1, -1, -1):
        split, edge = splits[unsigned(position)], 2 * position + 1
        below -= split.second_is_split
        second = _expected_value(work, values, edge + 1, split.second_is_split, below)
        below -= split.first_is_split
        first = _expected_value(work, values, edge, split.first_is_split, below)
        credit = load_lanes(work, position) * (first - second)
        store_lanes(sums, split.feature, load_lanes(sums, split.feature) + credit)
        store_lanes(work, position, second + load_lanes(scratch.p_first_child, position) * (first - second))


@inline
def _expected_value(
    work: FloatArray, values: FloatArray, edge: int, is_split: int, n_splits_before: int
) -> Lanes:
    """Return the expected prediction below an edge.

    Every earlier edge leads to a split or to a leaf, so the number of earlier splits gives the leaf's index.
    """
    return select(is_split > 0, load_lanes(work, n_splits_before), values[unsigned(edge - n_splits_before)])
