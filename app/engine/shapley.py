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
from app.engine.forks import FORK, ForkList, list_forks, taken_share
from app.engine.jit import Bits, Floats, Ints, inline, kernel, unsigned
from app.engine.lanes import N_LANES, Lanes, either, load_lanes, store_lanes
from app.engine.machine import aligned_zeros
from app.engine.predicting import Predictor
from app.engine.routing import Routes, code_rows
from app.engine.trees import Trees

# Threads take about this many forks of rows at a time.
_FORKS_A_TASK = 1 << 19


class _Model(NamedTuple):
    forks: ForkList
    bounds: Ints
    routes: Routes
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


class Explainer:
    """For each row, `baseline[output] + contributions.sum()` is what the predictor gives for that output.

    An unknown feature is averaged over by `weights`, one for each node: by default, the trees' own.
    """

    def __init__(self, predictor: Predictor, weights: Floats | None = None) -> None:
        trees = predictor.trees
        forks = list_forks(trees, trees.weight if weights is None else weights)
        say, values = trees.tree_weight / trees.tree_weight.sum(), predictor.values[forks.leaves].T.copy()
        self.baseline: Floats = (values * (forks.cover * say.repeat(np.diff(forks.bounds) + 1))).sum(axis=1)

        # n points are exact up to degree 2n - 1, and d features on a path give degree d - 1.
        n_points = max(-(-int(forks.n_features.max()) // (2 * N_LANES)), 1) * N_LANES
        points, point_weights = np.polynomial.legendre.leggauss(n_points)
        t = (points + 1) / 2
        self._model = _Model(
            forks=forks.forks,
            bounds=forks.bounds,
            routes=predictor.routes,
            say=say,
            values=values,
            odds=(1 - t) / t,
            point_weights=point_weights / 2 / (t * (1 - t)),
        )
        self._local = threading.local()

    def contributions(
        self, matrix: Floats, outputs: NDArray[np.intp], control: Control | None = None
    ) -> Floats:
        """[row, feature], towards class `outputs[row]` (0 for regression)."""
        result = np.zeros(matrix.shape)
        n_rows = _FORKS_A_TASK // (len(self._model.forks) + matrix.shape[1]) + 1

        def explain(start: int) -> None:
            rows, scratch = slice(start, start + n_rows), self._scratch(matrix.shape[1])
            cells = code_rows(self._model.routes, np.array(matrix[rows], np.float64, order="C"))
            _explain(self._model, cells, np.array(outputs[rows], np.int32), scratch, result[rows])

        starts = range(0, len(matrix), n_rows)
        list(control.map(explain, starts) if control else map(explain, starts))
        return result

    def _scratch(self, n_features: int) -> _Scratch:
        if not hasattr(self._local, "scratch"):
            n_forks = int(np.diff(self._model.bounds).max()) + 1
            self._local.scratch = _Scratch(
                if_known=np.ones(2 * n_forks),
                if_not=np.ones(2 * n_forks),
                chances=aligned_zeros(n_forks * N_LANES),
                amounts=aligned_zeros(n_forks * N_LANES),
                sums=aligned_zeros(n_features * N_LANES),
            )
        scratch: _Scratch = self._local.scratch
        return scratch


def explainer_bytes(trees: Trees) -> int:
    return trees.n_leaves * (FORK.itemsize + trees.value[:1].nbytes)


@kernel
def _explain(model: _Model, cells: Bits, outputs: Ints, scratch: _Scratch, result: Floats) -> None:
    for row in range(len(cells)):
        scratch.sums[:] = 0.0
        for tree, say in enumerate(model.say):
            start, end = model.bounds[tree], model.bounds[tree + 1]
            forks, values = model.forks[start:end], model.values[outputs[row], start + tree :]
            for group in range(len(model.odds) // N_LANES):
                store_lanes(scratch.amounts, 0, load_lanes(model.point_weights, group) * say)
                _go_down(forks, model.routes, cells[row], load_lanes(model.odds, group), scratch)
                _come_up(forks, values, scratch)
        for lane, amount in enumerate(scratch.sums):
            result[row, lane // N_LANES] += amount


@inline
def _go_down(forks: ForkList, routes: Routes, cells: Bits, odds: Lanes, scratch: _Scratch) -> None:
    """Find each fork's leverage: how far knowing its feature moves the chance of reaching its first side."""
    below = 1
    for position in range(len(forks)):
        fork = forks[position]
        taken, share = taken_share(fork, routes, cells), fork.share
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
