"""Exact Shapley values of a tree or a forest, with unknown features averaged over the training rows.

Let each feature be known with chance t. One that is not sends a row down every branch, by training weight.
A Shapley value is the derivative of the expected prediction by that feature's chance, integrated over t in
[0, 1] (Owen, 1972). That is a polynomial, so Gauss-Legendre quadrature gives it exactly
(Quadrature-TreeSHAP: Wettenstein, Mitchell and Yu, 2026). One pass down the forks finds the chance of
reaching each, and one pass up the prediction to expect on either side. Each lane holds one value of t.
"""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.control import Control
from app.engine.forks import FORK, ForkList, code_categories, list_forks, taken_share
from app.engine.jit import Bytes, Flags, Floats, Indices, Ints, inline, kernel, unsigned
from app.engine.lanes import N_LANES, Lanes, either, load_lanes, store_lanes
from app.engine.machine import aligned_zeros
from app.engine.predicting import Predictor
from app.engine.trees import Trees, sum_subtrees

# Threads take about this many forks of rows at a time.
_FORKS_A_TASK = 1 << 19


class _Part(NamedTuple):
    """The ways to those leaves that take the same number of points. Any other leaf counts as 0."""

    forks: ForkList
    bounds: Ints
    branches: Bytes
    say: Floats  # per tree: its share of the vote
    values: Floats  # [output, leaf]
    odds: Floats  # per point t: against a feature being known
    point_weights: Floats


class _Scratch(NamedTuple):
    # Per side: the share of the row that passes the tests of that side's feature, down to there.
    if_known: Floats
    if_not: Floats
    chances: Floats  # Lanes per fork: of going on to its first side
    amounts: Floats  # Lanes per fork: the chance of reaching it, then its leverage, then what it predicts
    sums: Floats  # Lanes per feature
    codes: Indices  # per feature


class Explainer:
    """For each row, `baseline[output] + contributions.sum()` is what the predictor gives for that output.

    An unknown feature is averaged over by `weights`, one for each node: by default, the trees' own.
    """

    def __init__(self, predictor: Predictor, weights: Floats | None = None) -> None:
        trees, self._n_categories = predictor.trees, predictor.routes.n_categories
        weights = trees.weight if weights is None else weights
        whole, say = list_forks(trees, weights), trees.tree_weight / trees.tree_weight.sum()
        cover = whole.cover * say.repeat(np.diff(whole.bounds) + 1)
        self.baseline: Floats = (predictor.values[whole.leaves].T.copy() * cover).sum(axis=1)

        # n points are exact up to degree 2n - 1, and d features on a path give degree d - 1.
        n_groups = np.zeros(trees.n_nodes, np.int32)
        n_groups[whole.leaves] = np.maximum(-(-whole.n_features // (2 * N_LANES)), 1)
        self._parts, sizes = [], np.flatnonzero(np.bincount(n_groups)[1:]) + 1
        for size in sizes.tolist():
            forks = whole if len(sizes) == 1 else list_forks(_ways_to(trees, n_groups == size), weights)
            values = predictor.values[forks.leaves] * (n_groups[forks.leaves, None] == size)
            rule = _quadrature(size * N_LANES)
            self._parts.append(_Part(forks.forks, forks.bounds, whole.branches, say, values.T.copy(), *rule))
        self._n_forks, self._most_forks = len(whole.forks), int(np.diff(whole.bounds).max())
        self._local = threading.local()

    def contributions(
        self, matrix: Floats, outputs: NDArray[np.intp], control: Control | None = None
    ) -> Floats:
        """[row, feature], towards class `outputs[row]` (0 for regression)."""
        result = np.zeros(matrix.shape)
        n_rows = _FORKS_A_TASK // (self._n_forks + matrix.shape[1]) + 1

        def explain(start: int) -> None:
            rows, scratch = slice(start, start + n_rows), self._scratch()
            block, classes = np.array(matrix[rows], np.float64, order="C"), np.array(outputs[rows], np.int32)
            for part in self._parts:
                _explain(part, self._n_categories, block, classes, scratch, result[rows])

        starts = range(0, len(matrix), n_rows)
        list(control.map(explain, starts) if control else map(explain, starts))
        return result

    def _scratch(self) -> _Scratch:
        if not hasattr(self._local, "scratch"):
            n_forks, n_features = self._most_forks + 1, len(self._n_categories)
            self._local.scratch = _Scratch(
                if_known=np.ones(2 * n_forks),
                if_not=np.ones(2 * n_forks),
                chances=aligned_zeros(n_forks * N_LANES),
                amounts=aligned_zeros(n_forks * N_LANES),
                sums=aligned_zeros(n_features * N_LANES),
                codes=np.empty(n_features, np.uint32),
            )
        scratch: _Scratch = self._local.scratch
        return scratch


def _ways_to(trees: Trees, leaves: Flags) -> Trees:
    """The trees with a leaf for every split that has none of these below it. Nodes keep their numbers."""
    leads_there = sum_subtrees(trees, leaves[:, None].astype(np.float64))[:, 0] > 0
    return trees._replace(n_children=trees.n_children * leads_there)


def _quadrature(n_points: int) -> tuple[Floats, Floats]:
    points, weights = np.polynomial.legendre.leggauss(n_points)
    t = (points + 1) / 2
    return (1 - t) / t, weights / 2 / (t * (1 - t))


def explainer_bytes(trees: Trees) -> int:
    """Allowing for forks that are in two parts."""
    return trees.n_leaves * 3 // 2 * (FORK.itemsize + trees.value[:1].nbytes) + trees.branches.nbytes


@kernel
def _explain(
    part: _Part, n_categories: Ints, matrix: Floats, outputs: Ints, scratch: _Scratch, result: Floats
) -> None:
    for row in range(len(matrix)):
        code_categories(matrix[row], n_categories, scratch.codes)
        scratch.sums[:] = 0.0
        for tree, say in enumerate(part.say):
            start, end = part.bounds[tree], part.bounds[tree + 1]
            forks, values = part.forks[start:end], part.values[outputs[row], start + tree :]
            for group in range(len(part.odds) // N_LANES):
                store_lanes(scratch.amounts, 0, load_lanes(part.point_weights, group) * say)
                _go_down(forks, part.branches, matrix[row], load_lanes(part.odds, group), scratch)
                _come_up(forks, values, scratch)
        for lane, amount in enumerate(scratch.sums):
            result[row, lane // N_LANES] += amount


@inline
def _go_down(forks: ForkList, branches: Bytes, row: Floats, odds: Lanes, scratch: _Scratch) -> None:
    """Find each fork's leverage: how far knowing its feature moves the chance of reaching its first side."""
    below = 1
    for position in range(len(forks)):
        fork = forks[position]
        taken, share = taken_share(fork, branches, row, scratch.codes), fork.share
        if_known, if_not = scratch.if_known[fork.earlier], scratch.if_not[fork.earlier]
        first, second = unsigned(2 * position + 1), unsigned(2 * position + 2)
        scratch.if_known[first], scratch.if_known[second] = if_known * taken, if_known * (1 - taken)
        scratch.if_not[first], scratch.if_not[second] = if_not * share, if_not * (1 - share)

        known = if_known / (odds * if_not + if_known)  # by Bayes' rule, given that the row got this far
        pull = known * (taken - share)
        reach, chance = load_lanes(scratch.amounts, position), pull + share
        store_lanes(scratch.chances, position, chance)
        store_lanes(scratch.amounts, position, reach * pull * (1.0 - known))
        # What is stored for a leaf is overwritten by the next fork's.
        store_lanes(scratch.amounts, below, reach * chance)
        store_lanes(scratch.amounts, below + fork.first_forks, reach - reach * chance)
        below += fork.first_forks + fork.second_forks


@inline
def _come_up(forks: ForkList, values: Floats, scratch: _Scratch) -> None:
    """Credit each fork's feature with its leverage times the difference between its sides."""
    amounts, sums, below = scratch.amounts, scratch.sums, len(forks)
    for position in range(len(forks) - 1, -1, -1):
        fork, side = forks[unsigned(position)], 2 * position + 1
        below -= fork.second_forks
        second = _predicted(amounts, values, side + 1, fork.second_forks, below)
        below -= fork.first_forks
        first = _predicted(amounts, values, side, fork.first_forks, below)
        credit = load_lanes(amounts, position) * (first - second)
        store_lanes(sums, fork.feature, load_lanes(sums, fork.feature) + credit)
        store_lanes(amounts, position, second + load_lanes(scratch.chances, position) * (first - second))


@inline
def _predicted(amounts: Floats, values: Floats, side: int, forks: int, n_forks_before: int) -> Lanes:
    """Every side before this one leads to a fork or to a leaf, so the one count gives the other."""
    return either(forks > 0, load_lanes(amounts, n_forks_before), values[unsigned(side - n_forks_before)])
