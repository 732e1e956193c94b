"""Predict with a sum of trees, as gradient boosting gives: add up the leaves, and apply the link.

Boosted trees are small and stay in cache, so `traversal`'s cursors would cost more than the steps that they
save. Here a row goes down a group of twelve trees at once, over the same packed layout. A leaf leads back to
itself, so all twelve take the same number of steps, and the processor foresees nearly every branch.
`numeric_batches` is quicker still for many rows, if no split is on categories.
"""

import math
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray, UInt32Array, UInt64Array
from app.engine.compiled.jit import inline, kernel, unsigned
from app.engine.control import Control
from app.engine.inference.layout import (
    FIRST_FEATURE,
    PackedTrees,
    is_split,
    next_position,
    position_of,
    without_masks,
    write_binned_rows,
)
from app.engine.inference.numeric_batches import MIN_ROWS, add_trees, list_splits
from app.engine.inference.predictor import Predictor, as_kernel_input
from app.engine.tree.ensemble import Ensemble, Link
from app.engine.tree.nodes import Trees

_LINK_CODES: dict[Link, int] = {link: code for code, link in enumerate(get_args(Link))}
_IDENTITY, _LOGIT, _SOFTMAX = _LINK_CODES["identity"], _LINK_CODES["logit"], _LINK_CODES["softmax"]

_GROUP_SIZE = 12
_TREE_GROUP = np.dtype(
    [
        ("roots", np.uint64, _GROUP_SIZE),  # as packed nodes
        ("factors", np.float64, _GROUP_SIZE),  # 1, or 0 for a copy that only fills the group
        ("output", np.uint64),
        ("n_steps", np.int64),  # taken before the first check for leaves
    ]
)
# The share of the rows that may still be above a leaf at the first check.
_UNFINISHED_SHARE = 0.15
# A block's binned rows stay in cache while every tree passes over them.
_BLOCK_CELLS, _MIN_BLOCK_ROWS = 1 << 16, 256

# A group's nodes are three of these. Unlike an array, a tuple can stay in registers.
_FourNodes = tuple[int, int, int, int]


class AdditivePredictor(Predictor):
    """This predictor adds the leaf values to the base score in tree order, so no sum depends on the batch."""

    _averages_trees = False

    def __init__(self, ensemble: Ensemble, n_categories: IntArray, costs: FloatArray | None = None) -> None:
        super().__init__(ensemble.trees, n_categories, costs=costs)
        self.link = ensemble.link
        self.base_score = np.array(ensemble.base_score, np.float64)
        self.tree_output = np.array(ensemble.tree_output, np.int32)
        self._arguments = *self.layout, _group_trees(ensemble, self.layout), self.values, self.base_score
        self._link_code, self._n_scores = (
            _LINK_CODES[self.link],
            _count_scores(self.link, len(self.base_score)),
        )
        self._split_lists = list_splits(ensemble, self.layout)
        self._scratch_per_row = len(self.base_score) + FIRST_FEATURE + len(n_categories)
        self._block_rows = max(_BLOCK_CELLS // self._scratch_per_row, _MIN_BLOCK_ROWS)

    def sum_leaves(self, leaves: IntArray) -> FloatArray:
        """Return [row, output] raw scores, given the leaf of each [tree, row]."""
        raw = np.empty((leaves.shape[1], len(self.base_score)))
        _sum_leaves(self.values, self.base_score, self.tree_output, leaves, raw)
        return raw

    def aggregate(self, leaves: IntArray, matrix: FloatArray | None = None) -> FloatArray:
        """Return [row, class] probabilities, or [row, 0] the predicted number, from the rows' `leaves`."""
        return apply_link(self.link, self.sum_leaves(leaves))

    def predict(self, matrix: FloatArray, control: Control | None = None) -> FloatArray:
        """Return [row, class] probabilities, or [row, 0] the predicted number, on `control`'s threads."""
        return self._score(matrix, self._link_code, np.empty((len(matrix), self._n_scores)), control)

    def predict_raw(self, matrix: FloatArray, control: Control | None = None) -> FloatArray:
        """Return [row, output] raw scores, which are the scores before the link."""
        return self._score(matrix, _IDENTITY, np.empty((len(matrix), len(self.base_score))), control)

    def _score(
        self, matrix: FloatArray, link: int, scores: FloatArray, control: Control | None
    ) -> FloatArray:
        n_rows = len(matrix)
        if n_rows > self._block_rows or (control and n_rows > _MIN_BLOCK_ROWS * control.threads):
            self._score_in_blocks(matrix, link, scores, control or Control(threads=1))
        elif n_rows >= MIN_ROWS and self._split_lists:
            raw = np.tile(self.base_score, (n_rows, 1))
            add_trees(self._split_lists, self.layout, as_kernel_input(matrix), raw)
            _apply_link(link, raw.ravel(), raw.shape[1], scores)
        else:
            scratch = np.empty(n_rows * self._scratch_per_row)
            _score_rows(*self._arguments, link, as_kernel_input(matrix), scratch, scores)
        return scores

    def _score_in_blocks(self, matrix: FloatArray, link: int, scores: FloatArray, control: Control) -> None:
        # Every thread gets as many blocks as the others.
        n_blocks = math.ceil(len(matrix) / (self._block_rows * control.threads)) * control.threads
        size = math.ceil(len(matrix) / n_blocks)
        blocks = [slice(start, start + size) for start in range(0, len(matrix), size)]
        list(control.map(lambda rows: self._score(matrix[rows], link, scores[rows], None), blocks))


def apply_link(link: Link, raw: FloatArray) -> FloatArray:
    """Return [row, class] probabilities, or [row, 0] the predicted number, from [row, output] raw scores."""
    scores = np.empty((len(raw), _count_scores(link, raw.shape[1])))
    _apply_link(_LINK_CODES[link], np.array(raw, np.float64, order="C").ravel(), raw.shape[1], scores)
    return scores


def _count_scores(link: Link, n_outputs: int) -> int:
    return 2 if link == "logit" else n_outputs


def _group_trees(ensemble: Ensemble, layout: PackedTrees) -> NDArray[np.void]:
    """Return each output's trees in order, in groups. Its last tree is repeated to fill its last group."""
    by_output = (np.flatnonzero(ensemble.tree_output == each) for each in np.unique(ensemble.tree_output))
    filled = [np.pad(own, (0, -len(own) % _GROUP_SIZE), "edge") for own in by_output]
    members = np.concatenate(filled).reshape(-1, _GROUP_SIZE)
    groups = np.empty(len(members), _TREE_GROUP)
    groups["roots"] = layout.packed_nodes[ensemble.trees.roots[members]]
    groups["factors"] = np.diff(members, prepend=-1) != 0
    groups["output"] = ensemble.tree_output[members[:, 0]]
    unfinished = _shares_at_splits(ensemble.trees)[members].sum(axis=1)
    groups["n_steps"] = np.count_nonzero(unfinished > _UNFINISHED_SHARE, axis=1)
    return groups


def _shares_at_splits(trees: Trees) -> FloatArray:
    """Return [tree, depth]: the share of the tree's cover that reaches a split at that depth."""
    depths, sizes = trees.depths(), np.diff(trees.roots, append=trees.n_nodes)
    covers = np.zeros((trees.n_trees, depths.max() + 1))
    np.add.at(covers, (np.arange(trees.n_trees).repeat(sizes), depths), trees.weight * (trees.n_children > 0))
    return covers / np.where(covers[:, :1] > 0, covers[:, :1], 1)


@kernel
def _score_rows(
    packed_nodes: UInt64Array,
    thresholds: FloatArray,
    levels: UInt32Array,
    n_categories: IntArray,
    roots: IntArray,
    n_nodes: int,
    rank_shift: int,
    position_shift: int,
    masks_start: int,
    groups: NDArray[np.void],
    values: FloatArray,
    base_score: FloatArray,
    link: int,
    matrix: FloatArray,
    scratch: FloatArray,
    scores: FloatArray,
) -> None:
    """Bin, add up and apply the link in one call, since calls are much of a single row's time."""
    layout = PackedTrees(
        packed_nodes,
        thresholds,
        levels,
        n_categories,
        roots,
        n_nodes,
        rank_shift,
        position_shift,
        masks_start,
    )
    n_rows, n_outputs = len(matrix), len(base_score)
    raw, binned_rows = scratch[: n_rows * n_outputs], scratch[n_rows * n_outputs :].view(np.uint64)
    write_binned_rows(layout, matrix, binned_rows)
    for row in range(n_rows):
        for output in range(n_outputs):
            raw[row * n_outputs + output] = base_score[output]
    if masks_start:
        _add_groups(layout, groups, values, binned_rows, n_outputs, raw)
    else:
        _add_groups(without_masks(layout), groups, values, binned_rows, n_outputs, raw)
    _apply_link(link, raw, n_outputs, scores)


@inline
def _add_groups(
    layout: PackedTrees,
    groups: NDArray[np.void],
    values: FloatArray,
    binned_rows: UInt64Array,
    n_outputs: int,
    raw: FloatArray,
) -> None:
    stride, n_rows = binned_rows.itemsize * (FIRST_FEATURE + len(layout.n_categories)), len(raw) // n_outputs
    for group in groups:
        address, cell = binned_rows.ctypes.data, group.output
        for _ in range(n_rows):
            raw[cell] = _add_group(layout, group, values, address, raw[cell])
            address, cell = address + unsigned(stride), cell + unsigned(n_outputs)


@inline
def _add_group(layout: PackedTrees, group: Any, values: FloatArray, row: int, total: float) -> float:
    """Return the total with the leaf values that the binned row at this address reaches in a group."""
    a, b, c = _four(group.roots, 0), _four(group.roots, 4), _four(group.roots, 8)
    for _ in range(group.n_steps):
        a, b, c = _step(layout, a, row), _step(layout, b, row), _step(layout, c, row)
    while is_split(layout, _union(a) | _union(b) | _union(c)):
        a, b, c = _step(layout, a, row), _step(layout, b, row), _step(layout, c, row)
    total = _add_four(layout, a, group.factors, 0, values, total)
    total = _add_four(layout, b, group.factors, 4, values, total)
    return _add_four(layout, c, group.factors, 8, values, total)


@inline
def _add_four(
    layout: PackedTrees, leaves: _FourNodes, factors: FloatArray, slot: int, values: FloatArray, total: float
) -> float:
    total += factors[slot] * values.flat[position_of(layout, leaves[0])]
    total += factors[slot + 1] * values.flat[position_of(layout, leaves[1])]
    total += factors[slot + 2] * values.flat[position_of(layout, leaves[2])]
    total += factors[slot + 3] * values.flat[position_of(layout, leaves[3])]
    return float(total)


@inline
def _four(nodes: UInt64Array, start: int) -> _FourNodes:
    return nodes[start], nodes[start + 1], nodes[start + 2], nodes[start + 3]


@inline
def _union(nodes: _FourNodes) -> int:
    return nodes[0] | nodes[1] | nodes[2] | nodes[3]


@inline
def _step(layout: PackedTrees, nodes: _FourNodes, row_address: int) -> _FourNodes:
    return (
        _child(layout, nodes[0], row_address),
        _child(layout, nodes[1], row_address),
        _child(layout, nodes[2], row_address),
        _child(layout, nodes[3], row_address),
    )


@inline
def _child(layout: PackedTrees, packed: int, row_address: int) -> int:
    child: int = layout.packed_nodes[next_position(layout, packed, row_address)]
    return child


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
def _apply_link(link: int, raw: FloatArray, n_outputs: int, scores: FloatArray) -> None:
    """Write each row's scores, given the raw scores of one row after another."""
    for row in range(len(scores)):
        own = raw[row * n_outputs : (row + 1) * n_outputs]
        if link == _LOGIT:
            # The smaller probability keeps its precision, as it would not if taken from 1.
            odds, likelier = math.exp(-abs(own[0])), int(own[0] > 0)
            scores[row, likelier], scores[row, 1 - likelier] = 1 / (1 + odds), odds / (1 + odds)
        elif link == _SOFTMAX:
            _softmax(own, scores[row])
        else:
            for output, value in enumerate(own):
                scores[row, output] = value if link == _IDENTITY else math.exp(value)


@inline
def _softmax(raw: FloatArray, probabilities: FloatArray) -> None:
    highest, total = -math.inf, 0.0
    for value in raw:
        highest = max(highest, value)
    for output, value in enumerate(raw):
        probabilities[output] = math.exp(value - highest)
        total += probabilities[output]
    for output in range(len(raw)):
        probabilities[output] /= total
