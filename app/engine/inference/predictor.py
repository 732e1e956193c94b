"""Predict with a set of trees: find the leaves that each row reaches, and aggregate their values."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray, UInt32Array, UInt64Array
from app.engine.compiled.jit import kernel
from app.engine.control import Control
from app.engine.inference.fractional_cases import list_leaves, prepare_fractional_trees, weighted_average
from app.engine.inference.layout import pack_trees
from app.engine.inference.leaf_values import NO_VALUES, mean_values, pack_leaf_values, write_means
from app.engine.inference.traversal import NO_SKIPPED_ROWS, find_leaves, scratch_for, write_leaves
from app.engine.tree.memory_map import release_pages
from app.engine.tree.nodes import ALL_BRANCHES, Trees

# A block of rows stays in cache while every tree passes over it.
_BLOCK_CELLS = 1 << 15
_MIN_CELLS, _MAX_CELLS, _MIN_ROWS = 1 << 16, 1 << 20, 64
_SHORT_BLOCK = 256  # less than this is not worth a thread


class WeightedLeaves(NamedTuple):
    """These are the leaves behind one prediction, which is their values' mean by `weights`."""

    trees: IntArray
    leaves: IntArray
    weights: FloatArray


class Predictor:
    """A predictor scores float64 [row, feature] matrices of finite numbers, category codes and NaN."""

    _averages_trees = True  # unless a subclass has an `aggregate` of its own

    def __init__(
        self, trees: Trees, n_categories: IntArray, majority: bool = False, costs: FloatArray | None = None
    ) -> None:
        self.trees, self.costs = trees, costs
        self.values = np.eye(trees.value.shape[1])[trees.value.argmax(axis=1)] if majority else trees.value
        """What each node gives to the average: its own value, or under majority voting one whole vote."""
        is_even = (trees.tree_weight == 1).all() and not (trees.missing_child == ALL_BRANCHES).any()
        self._is_plain = bool(self._averages_trees and is_even)
        self.leaf_values = (
            pack_leaf_values(self.values, trees.n_children == 0) if self._is_plain else NO_VALUES
        )
        release_pages(*trees)
        self.layout = pack_trees(trees, n_categories)
        self._fractional = (
            prepare_fractional_trees(trees, self.layout) if self._averages_trees and not is_even else None
        )
        self._plain_arguments = *self.layout, *self.leaf_values

    def leaves(self, matrix: FloatArray) -> IntArray:
        """Return [tree, row]: the leaf reached, or the split at which the row goes down all branches."""
        return find_leaves(self.layout, as_kernel_input(matrix))

    def aggregate(self, leaves: IntArray, matrix: FloatArray | None = None) -> FloatArray:
        """Return [row, class] probabilities, or [row, 0] the predicted number, from the rows' `leaves`.

        C5.0's trees also need the `matrix` that `leaves` came from, to finish the rows that stopped at a
        split.
        """
        if self._fractional:
            assert matrix is not None
            return weighted_average(self._fractional, self.values, leaves, as_kernel_input(matrix))
        return mean_values(self.leaf_values, leaves, self.values.shape[1])

    def weighted_leaves(self, row: FloatArray, leaves: IntArray | None = None) -> WeightedLeaves:
        """Return every leaf that one row reaches, tree by tree. Pass its `leaves` if they are known."""
        ends = self.leaves(row[None])[:, 0] if leaves is None else leaves
        if not self._fractional:
            return WeightedLeaves(
                np.arange(len(ends), dtype=np.int32), ends, np.full(len(ends), 1 / len(ends))
            )
        reached, weights = list_leaves(self._fractional, ends.copy(), as_kernel_input(row))
        trees = np.searchsorted(self.trees.roots, reached, side="right") - 1
        return WeightedLeaves(trees.astype(np.int32), reached, weights)

    def predict(self, matrix: FloatArray, control: Control | None = None) -> FloatArray:
        """Return [row, class] probabilities, or [row, 0] the predicted number, on `control`'s threads."""
        if len(matrix) <= _SHORT_BLOCK:
            return self._predict_block(matrix)
        control = control or Control(threads=1)
        size = self._block_length(len(matrix), matrix.shape[1], control.threads)
        blocks = [matrix[start : start + size] for start in range(0, len(matrix), size)]
        return np.concatenate(list(control.map(self._predict_block, blocks)))

    def _block_length(self, n_rows: int, n_features: int, n_threads: int) -> int:
        # Long blocks use each tree many times while it is in cache, which pays more the larger the trees.
        n_cells = min(max(self.trees.n_nodes // 3, _MIN_CELLS), _MAX_CELLS)
        longest = max(n_cells // max(n_features + 2, self.trees.n_trees // 8), _MIN_ROWS)
        # Every thread gets as many blocks as the others.
        rounds = math.ceil(n_rows / (longest * n_threads))
        return max(math.ceil(n_rows / (rounds * n_threads)), min(longest, _SHORT_BLOCK))

    def _predict_block(self, matrix: FloatArray) -> FloatArray:
        if not self._is_plain:
            return self.aggregate(self.leaves(matrix), matrix)
        n_rows = len(matrix)
        leaves = np.empty((len(self.layout.roots), n_rows), np.int32)
        means = np.zeros((n_rows, self.values.shape[1]))
        _predict_plain(*self._plain_arguments, as_kernel_input(matrix), scratch_for(matrix), leaves, means)
        return means

    def predict_class(self, probabilities: FloatArray) -> NDArray[np.intp]:
        """Return each row's class of least expected cost, which without costs is the most probable."""
        return choose_classes(probabilities, self.costs)


@kernel
def _predict_plain(
    packed_nodes: UInt64Array,
    thresholds: FloatArray,
    levels: UInt32Array,
    n_categories: IntArray,
    roots: IntArray,
    n_nodes: int,
    rank_shift: int,
    position_shift: int,
    masks_start: int,
    values: FloatArray,
    classes: NDArray[np.uint16],
    value_index: UInt32Array,
    matrix: FloatArray,
    scratch: UInt64Array,
    leaves: IntArray,
    means: FloatArray,
) -> None:
    """Find the leaves and average them in one call, since calls are much of a single row's time."""
    layout = packed_nodes, thresholds, levels, n_categories, roots, n_nodes, rank_shift, position_shift
    write_leaves(*layout, masks_start, matrix, NO_SKIPPED_ROWS, scratch, leaves)
    write_means(values, classes, value_index, leaves, means)


def choose_classes(probabilities: FloatArray, costs: FloatArray | None) -> NDArray[np.intp]:
    """Return the class of least expected cost for [..., class] probabilities. The first tie wins."""
    if costs is None:
        return np.asarray(probabilities.argmax(axis=-1))
    # Not a matrix product, whose rounding can depend on how many rows there are.
    expected = sum(probabilities[..., actual, None] * costs[actual] for actual in range(len(costs)))
    return np.asarray(np.argmin(expected, axis=-1))


def row_blocks(n_rows: int, n_features: int) -> Iterator[slice]:
    """Yield blocks of rows that start on multiples of 8, to line up with rows packed as bits."""
    size = min(max(_BLOCK_CELLS // n_features // 8 * 8, _SHORT_BLOCK), 2048)
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def as_kernel_input(matrix: FloatArray) -> FloatArray:
    """Return a writable C array of float64, since any other would make numba compile a kernel again."""
    return (
        matrix
        if matrix.flags.carray and matrix.dtype == np.float64
        else np.array(matrix, np.float64, order="C")
    )
