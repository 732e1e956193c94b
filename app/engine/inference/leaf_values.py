"""Average the values of the leaves that rows reach, in tree order, so that no sum depends on the batch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt32Array
from app.engine.compiled.intrinsics import add_two, prefetch
from app.engine.compiled.jit import inline, kernel, unsigned
from app.engine.inference.layout import FEW_ROWS
from app.engine.tree.nodes import NONE

_GROUP = 4
_BANDS = 1 << 16


class LeafValues(NamedTuple):
    """These arrays hold the leaves' values compactly, since reading them is much of a prediction's time.

    For regression, `values` is indexed by node. With two classes, leaves with equal probabilities share a row
    of `values`. With more, a leaf has consecutive rows that list only its non-zero classes, padded with 0.
    """

    values: FloatArray  # [value index, entry]
    classes: NDArray[np.uint16]  # [value index, entry], with three classes or more
    value_index: UInt32Array  # per node, and one more


NO_VALUES = LeafValues(np.empty((0, 1)), np.empty((0, _GROUP), np.uint16), np.empty(0, np.uint32))


def pack_leaf_values(node_values: FloatArray, is_leaf: BoolArray) -> LeafValues:
    """Return the leaves' entries of [node, output] values in compact form."""
    if node_values.shape[1] == 1:
        return NO_VALUES._replace(values=node_values)
    value_index = np.zeros(len(node_values) + 1, np.uint32)
    if node_values.shape[1] == 2:
        values, recent = np.empty((np.count_nonzero(is_leaf), 2)), np.zeros(_BANDS, np.uint32)
        n_distinct = _deduplicate_values(
            node_values, is_leaf, recent, LeafValues(values, NO_VALUES.classes, value_index)
        )
        return LeafValues(values[:n_distinct].copy(), NO_VALUES.classes, value_index)
    _count_groups(node_values, is_leaf, value_index)
    packed = LeafValues(
        np.zeros((value_index[-1], _GROUP)), np.zeros((value_index[-1], _GROUP), np.uint16), value_index
    )
    _write_groups(node_values, is_leaf, packed)
    return packed


def mean_values(packed: LeafValues, leaves: IntArray, n_outputs: int) -> FloatArray:
    """Return [row, output]: the mean leaf value, given the leaf of each [tree, row]."""
    means = np.zeros((leaves.shape[1], n_outputs))
    write_means(*packed, leaves, means)
    return means


def partial_means(packed: LeafValues, leaves: IntArray, n_outputs: int) -> FloatArray:
    """Return the mean leaf values where some `leaves` are NONE. A row with no leaf gets NaN."""
    counts, sums = np.zeros(leaves.shape[1]), np.zeros((leaves.shape[1], n_outputs))
    _add_trees(packed, leaves, counts, sums)
    return sums / np.where(counts, counts, np.nan)[:, None]


@kernel
def _deduplicate_values(
    node_values: FloatArray, is_leaf: BoolArray, recent: UInt32Array, packed: LeafValues
) -> int:
    """Store each two-class leaf's probabilities, reusing equal ones, and return how many were stored.

    `recent` has the last index stored for each narrow band of probabilities.
    """
    values, n_distinct = packed.values, 0
    for node in range(len(node_values)):
        if is_leaf[node]:
            first, second = node_values[node, 0], node_values[node, 1]
            slot = int(second * (_BANDS - 1)) & (_BANDS - 1)
            if not n_distinct or values[recent[slot], 0] != first or values[recent[slot], 1] != second:
                values[n_distinct, 0], values[n_distinct, 1], recent[slot] = first, second, n_distinct
                n_distinct += 1
            packed.value_index[node] = recent[slot]
    return n_distinct


@kernel
def _count_groups(node_values: FloatArray, is_leaf: BoolArray, value_index: UInt32Array) -> None:
    for node in range(len(node_values)):
        n_present = 0
        for label in range(node_values.shape[1] * is_leaf[node]):
            n_present += node_values[node, label] != 0
        value_index[node + 1] = value_index[node] + (n_present + _GROUP - 1) // _GROUP


@kernel
def _write_groups(node_values: FloatArray, is_leaf: BoolArray, packed: LeafValues) -> None:
    values, classes = packed.values.flat, packed.classes.flat
    for node in range(len(node_values)):
        entry = packed.value_index[node] * _GROUP
        for label in range(node_values.shape[1] * is_leaf[node]):
            if node_values[node, label] != 0:
                values[entry], classes[entry] = node_values[node, label], label
                entry += 1


@kernel
def _add_trees(packed: LeafValues, leaves: IntArray, counts: FloatArray, sums: FloatArray) -> None:
    for tree in range(len(leaves)):
        _add_tree(packed, leaves[tree], counts, sums)


@inline
def _add_tree(packed: LeafValues, leaves: IntArray, counts: FloatArray, sums: FloatArray) -> None:
    """Add one tree's leaf values to the running sums of each row whose leaf is not NONE."""
    for row in range(len(leaves)):
        present = leaves[row] != NONE
        counts[row] += present
        add_leaf(packed, max(leaves[row], 0), present, sums, row)


@inline
def add_leaf(packed: LeafValues, node: int, present: bool, sums: FloatArray, row: int) -> None:
    """Add a leaf's value to a row's sums, if the leaf is `present`."""
    (values, classes, value_index), leaf = packed, unsigned(node)
    if sums.shape[1] == 2:
        add_two(
            sums, 2 * row, (present * values[value_index[leaf], 0], present * values[value_index[leaf], 1])
        )
    elif sums.shape[1] == 1:
        sums[row, 0] += present * values[leaf, 0]
    elif present:
        group = unsigned(value_index[leaf])
        while group < value_index[leaf + unsigned(1)]:
            for entry in range(_GROUP):
                sums[row, classes[group, entry]] += values[group, entry]
            group += unsigned(1)


@inline
def _prefetch_leaf(packed: LeafValues, leaf: int, n_outputs: int) -> None:
    """Prefetch the part of a leaf's value that is least likely to be in the cache."""
    if n_outputs == 1:
        prefetch(packed.values, unsigned(leaf))
    elif n_outputs == 2:
        prefetch(packed.value_index, unsigned(leaf))
    else:
        entry = unsigned(packed.value_index[unsigned(leaf)]) * unsigned(_GROUP)
        prefetch(packed.values, entry)
        prefetch(packed.classes, entry)


@kernel
def write_means(
    values: FloatArray,
    classes: NDArray[np.uint16],
    value_index: UInt32Array,
    leaves: IntArray,
    means: FloatArray,
) -> None:
    """Write each row's mean leaf value to `means`, which must start at 0."""
    _add_all(LeafValues(values, classes, value_index), leaves, means)
    for index in range(means.size):
        means.flat[index] /= len(leaves)


@inline
def _add_all(packed: LeafValues, leaves: IntArray, sums: FloatArray) -> None:
    """Add every leaf's value to its row's sums. Leaves lie far apart in memory, so they are prefetched."""
    n_trees, n_rows = leaves.shape
    if n_rows < FEW_ROWS:
        for row in range(n_rows):
            for tree in range(n_trees):
                _prefetch_leaf(packed, leaves[tree, row], sums.shape[1])
            for tree in range(n_trees):
                add_leaf(packed, leaves[tree, row], True, sums, row)
        return
    for tree in range(n_trees):
        next_leaves = leaves[min(tree + 1, n_trees - 1)]
        for row in range(n_rows):
            _prefetch_leaf(packed, next_leaves[row], sums.shape[1])
            add_leaf(packed, leaves[tree, row], True, sums, row)
