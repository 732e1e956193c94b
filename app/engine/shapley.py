"""Exact Shapley values of a tree or a forest, with unknown features averaged over the training rows.

A feature that is not known sends a row down every branch, by training weight. Let `lift` be how much
likelier a node becomes once the feature of its parent's split is known. A Shapley value is then an integral
over t in [0, 1] of products of `1 + t * (lift - 1)`, one for each feature on a path. That is a polynomial,
so Gauss-Legendre quadrature gives it exactly (Quadrature-TreeSHAP: Wettenstein, Mitchell and Yu, 2026).
One pass down the nodes builds the products, and one pass up hands them out.
"""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.control import Control
from app.engine.jit import Bits, Bytes, Floats, Indices, Ints, inline, kernel, unsigned
from app.engine.lanes import N_LANES, Lanes, load_lanes, store_lanes
from app.engine.machine import aligned_zeros
from app.engine.predicting import Predictor
from app.engine.routing import Routes, code_rows, step, stop_at
from app.engine.spreading import branch_shares
from app.engine.trees import NONE

_BLOCK_ROWS = 32


class _Edges(NamedTuple):
    """The edge into each node. Indices count from the root of the node's own tree."""

    parent: Indices
    feature: Indices
    earlier: Indices  # the nearest edge above on the same feature, or the root
    share: Floats  # of the parent's training weight; for a root, its tree's share of the vote
    n_children: Bytes


class _Scratch(NamedTuple):
    lifts: Floats  # per node of one tree
    products: Floats  # Lanes per node of one tree
    sums: Floats  # Lanes per row and feature


class Explainer:
    """For each row, `baseline[output] + contributions.sum()` is what the predictor gives for that output."""

    def __init__(self, predictor: Predictor) -> None:
        trees, self._routes, self._values = predictor.trees, predictor.routes, predictor.values
        self._bounds = np.append(trees.roots, np.int32(trees.n_nodes))
        parents, roots = trees.parents(), np.repeat(trees.roots, np.diff(self._bounds))
        self._edges = _Edges(
            parent=np.maximum(parents - roots, 0).astype(np.uint32),
            feature=np.where(parents == NONE, 0, trees.feature[parents]).astype(np.uint32),
            earlier=np.zeros(trees.n_nodes, np.uint32),
            share=branch_shares(trees),
            n_children=trees.n_children,
        )
        cover, n_distinct = np.empty(trees.n_nodes), np.zeros(trees.n_nodes, np.int32)
        _trace_paths(self._edges, self._bounds, cover, n_distinct)
        leaves = trees.n_children == 0
        self.baseline: Floats = (cover[leaves, None] * self._values[leaves]).sum(axis=0)

        # n points are exact up to degree 2n - 1, and d features on a path give degree d - 1.
        n_points = max(-(-int(n_distinct.max()) // (2 * N_LANES)), 1) * N_LANES
        points, weights = np.polynomial.legendre.leggauss(n_points)
        self._points, self._point_weights = (points + 1) / 2, weights / 2
        self._local = threading.local()

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._edges)

    def contributions(
        self, matrix: Floats, outputs: NDArray[np.intp], control: Control | None = None
    ) -> Floats:
        """[row, feature], towards class `outputs[row]` (0 for regression)."""

        def explain(start: int) -> Floats:
            rows = slice(start, start + _BLOCK_ROWS)
            block = np.array(matrix[rows], np.float64, order="C")
            result = np.zeros(block.shape)
            _explain(
                self._edges, self._bounds, self._routes, self._values, self._points, self._point_weights,
                code_rows(self._routes, block), np.array(outputs[rows], np.int32), self._scratch(), result,
            )  # fmt: skip
            return result

        starts = range(0, max(len(matrix), 1), _BLOCK_ROWS)
        return np.concatenate(list((control or Control(threads=1)).map(explain, starts)))

    def _scratch(self) -> _Scratch:
        if not hasattr(self._local, "scratch"):
            n_nodes, n_cells = int(np.diff(self._bounds).max()), _BLOCK_ROWS * len(self._routes.features)
            products, sums = aligned_zeros(n_nodes * N_LANES), aligned_zeros(n_cells * N_LANES)
            self._local.scratch = _Scratch(np.empty(n_nodes), products, sums)
        scratch: _Scratch = self._local.scratch
        return scratch


@inline
def _edges_between(edges: _Edges, start: int, end: int) -> _Edges:
    return _Edges(
        edges.parent[start:end],
        edges.feature[start:end],
        edges.earlier[start:end],
        edges.share[start:end],
        edges.n_children[start:end],
    )


@kernel
def _trace_paths(all_edges: _Edges, bounds: Ints, cover: Floats, n_distinct: Ints) -> None:
    """Fill in `earlier`, each node's share of the whole model, and the number of features above it."""
    for tree in range(len(bounds) - 1):
        root, edges = bounds[tree], _edges_between(all_edges, bounds[tree], bounds[tree + 1])
        cover[root] = edges.share[0]
        for node in range(1, len(edges.parent)):
            parent = earlier = edges.parent[node]
            while earlier and edges.feature[earlier] != edges.feature[node]:
                earlier = edges.parent[earlier]
            edges.earlier[node] = earlier
            cover[root + node] = cover[root + parent] * edges.share[node]
            n_distinct[root + node] = n_distinct[root + parent] + (earlier == 0)


@kernel
def _explain(
    all_edges: _Edges,
    bounds: Ints,
    routes: Routes,
    values: Floats,
    points: Floats,
    point_weights: Floats,
    cells: Bits,
    outputs: Ints,
    scratch: _Scratch,
    result: Floats,
) -> None:
    n_rows, n_features = result.shape
    for group in range(len(points) // N_LANES):
        t, weights = load_lanes(points, group), load_lanes(point_weights, group)
        scratch.sums[: result.size * N_LANES] = 0.0
        for tree in range(len(bounds) - 1):
            root, end = bounds[tree], bounds[tree + 1]
            edges = _edges_between(all_edges, root, end)
            for row in range(n_rows):
                _find_lifts(edges, root, routes, cells[row], scratch.lifts)
                store_lanes(scratch.products, 0, weights * edges.share[0])
                _multiply_down(edges, values[root:end, outputs[row]], t, scratch)
                _hand_out(edges, t, scratch, row * n_features)
        for cell in range(result.size):
            for lane in range(N_LANES):
                result.flat[cell] += scratch.sums[cell * N_LANES + lane]


@inline
def _factor(t: Lanes, lift: float) -> Lanes:
    return t * (lift - 1.0) + 1.0


@inline
def _find_lifts(edges: _Edges, root: int, routes: Routes, cells: Bits, lifts: Floats) -> None:
    lifts[0] = 1.0
    for node in range(1, len(edges.parent)):
        parent = edges.parent[unsigned(node)]
        goes_to = step(routes, routes.words[unsigned(root + parent)], cells, 0)
        taken, spread = (
            goes_to == routes.words[unsigned(root + node)],
            goes_to == stop_at(routes, root + parent),
        )
        lifts[unsigned(node)] = lifts[edges.earlier[unsigned(node)]] * (
            taken / edges.share[unsigned(node)] + spread
        )


@inline
def _multiply_down(edges: _Edges, values: Floats, t: Lanes, scratch: _Scratch) -> None:
    """A feature met again replaces its earlier factor. A leaf's product takes in its value."""
    for position in range(1, len(edges.parent)):
        node = unsigned(position)
        is_leaf = edges.n_children[node] == 0
        scale = edges.share[node] * (is_leaf * values[node] + (not is_leaf))
        change = _factor(t, scratch.lifts[node]) * scale / _factor(t, scratch.lifts[edges.earlier[node]])
        store_lanes(scratch.products, position, load_lanes(scratch.products, edges.parent[node]) * change)


@inline
def _hand_out(edges: _Edges, t: Lanes, scratch: _Scratch, first_cell: int) -> None:
    """Turn each product into the sum over the leaves below, and credit each edge's feature with its part."""
    products, last_parent = scratch.products, np.int64(NONE)
    for position in range(len(edges.parent) - 1, 0, -1):
        node = unsigned(position)
        parent, below = np.int64(edges.parent[node]), load_lanes(products, position)
        store_lanes(products, parent, load_lanes(products, parent) * (parent == last_parent) + below)  # type: ignore[arg-type]
        last_parent = parent
        lift, earlier = scratch.lifts[node], scratch.lifts[edges.earlier[node]]
        credit = below * (lift - earlier) / (_factor(t, lift) * _factor(t, earlier))
        cell = first_cell + edges.feature[node]
        store_lanes(scratch.sums, cell, load_lanes(scratch.sums, cell) + credit)
