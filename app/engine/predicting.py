"""Turn the leaves that a row reaches into its prediction."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.control import Control
from app.engine.jit import Bits, Floats, Indices, Ints, kernel
from app.engine.routing import lay_out
from app.engine.spilling import release
from app.engine.spreading import list_leaves, plan_spread, weighted_average
from app.engine.summing import NO_VALUES, list_values, mean_values, write_means
from app.engine.trees import SPREAD, Trees
from app.engine.walking import EVERY_ROW, find_leaves, scratch_for, write_leaves

# A block of rows stays in cache while every tree passes over it.
_BLOCK_CELLS = 1 << 15
_FEWEST_CELLS, _MOST_CELLS, _FEWEST_ROWS = 1 << 16, 1 << 20, 64
_SHORT_BLOCK = 256  # less than this is not worth a thread


class WeightedLeaves(NamedTuple):
    """The leaves behind one prediction. The weights sum to 1, and weigh the leaves' values to give it."""

    trees: Ints
    leaves: Ints
    weights: Floats


class Predictor:
    """Scores rows given as float64 [row, feature]: finite numbers, category codes, and NaN for missing."""

    _averages_trees = True  # unless a subclass has an `average` of its own

    def __init__(
        self, trees: Trees, n_categories: Ints, majority: bool = False, costs: Floats | None = None
    ) -> None:
        self.trees, self.costs = trees, costs
        self.values = np.eye(trees.value.shape[1])[trees.value.argmax(axis=1)] if majority else trees.value
        """What each node gives to the average: its own value, or under majority voting one whole vote."""
        is_even = (trees.tree_weight == 1).all() and not (trees.missing_child == SPREAD).any()
        self._is_plain = bool(self._averages_trees and is_even)
        self.leaf_values = list_values(self.values, trees.n_children == 0) if self._is_plain else NO_VALUES
        release(*trees)
        self.routes = lay_out(trees, n_categories)
        self._spread = plan_spread(trees, self.routes) if self._averages_trees and not is_even else None
        self._plain_arguments = *self.routes, *self.leaf_values

    def leaves(self, matrix: Floats) -> Ints:
        """The node where each [tree, row] ends: a leaf, or a split that spreads the row over its children."""
        return find_leaves(self.routes, _as_kernel_input(matrix))

    def average(self, leaves: Ints, matrix: Floats | None = None) -> Floats:
        """[row, class] probabilities, or [row, 0] the predicted number.

        C5.0's trees need the `matrix` that `leaves` came from, to finish the walks that ended at a split.
        """
        if self._spread:
            assert matrix is not None
            return weighted_average(self._spread, self.values, leaves, _as_kernel_input(matrix))
        return mean_values(self.leaf_values, leaves, self.values.shape[1])

    def weighted_leaves(self, row: Floats, leaves: Ints | None = None) -> WeightedLeaves:
        """Every leaf that one row reaches, tree by tree. Pass its `leaves` if they are at hand."""
        ends = self.leaves(row[None])[:, 0] if leaves is None else leaves
        if not self._spread:
            return WeightedLeaves(
                np.arange(len(ends), dtype=np.int32), ends, np.full(len(ends), 1 / len(ends))
            )
        reached, weights = list_leaves(self._spread, ends.copy(), _as_kernel_input(row))
        trees = np.searchsorted(self.trees.roots, reached, side="right") - 1
        return WeightedLeaves(trees.astype(np.int32), reached, weights)

    def predict(self, matrix: Floats, control: Control | None = None) -> Floats:
        """`average` of `leaves`, a block at a time and on the threads of `control`."""
        if len(matrix) <= _SHORT_BLOCK:
            return self._predict_block(matrix)
        control = control or Control(threads=1)
        size = self._block_length(len(matrix), matrix.shape[1], control.threads)
        blocks = [matrix[start : start + size] for start in range(0, len(matrix), size)]
        return np.concatenate(list(control.map(self._predict_block, blocks)))

    def _block_length(self, n_rows: int, n_features: int, n_threads: int) -> int:
        # Long blocks use each tree many times while it is in cache, which pays more the larger the trees.
        n_cells = min(max(self.trees.n_nodes // 3, _FEWEST_CELLS), _MOST_CELLS)
        longest = max(n_cells // max(n_features + 2, self.trees.n_trees // 8), _FEWEST_ROWS)
        # Every thread gets as many blocks as the others.
        rounds = math.ceil(n_rows / (longest * n_threads))
        return max(math.ceil(n_rows / (rounds * n_threads)), min(longest, _SHORT_BLOCK))

    def _predict_block(self, matrix: Floats) -> Floats:
        if not self._is_plain:
            return self.average(self.leaves(matrix), matrix)
        n_rows = len(matrix)
        leaves = np.empty((len(self.routes.roots), n_rows), np.int32)
        means = np.zeros((n_rows, self.values.shape[1]))
        _predict_plain(*self._plain_arguments, _as_kernel_input(matrix), scratch_for(matrix), leaves, means)
        return means

    def choose(self, probabilities: Floats) -> NDArray[np.intp]:
        """For each row, the class of least expected cost: without costs, the most probable."""
        return choose_classes(probabilities, self.costs)


@kernel
def _predict_plain(
    words: Bits,
    thresholds: Floats,
    levels: Indices,
    n_categories: Ints,
    roots: Ints,
    n_nodes: int,
    rank_shift: int,
    position_shift: int,
    amounts: Floats,
    classes: NDArray[np.uint16],
    place: Indices,
    matrix: Floats,
    scratch: Bits,
    leaves: Ints,
    means: Floats,
) -> None:
    """Both stages in one call, as the calls are a good part of one row's time."""
    routes = words, thresholds, levels, n_categories, roots, n_nodes, rank_shift, position_shift
    write_leaves(*routes, matrix, EVERY_ROW, scratch, leaves)
    write_means(amounts, classes, place, leaves, means)


def choose_classes(probabilities: Floats, costs: Floats | None) -> NDArray[np.intp]:
    """The first of equals wins."""
    if costs is None:
        return np.asarray(np.argmax(probabilities, axis=-1))
    # Not a matrix product, whose rounding can depend on how many rows there are.
    expected = sum(probabilities[..., actual, None] * costs[actual] for actual in range(len(costs)))
    return np.asarray(np.argmin(expected, axis=-1))


def row_blocks(n_rows: int, n_features: int) -> Iterator[slice]:
    """Blocks that start on multiples of 8, to line up with rows packed as bits."""
    size = min(max(_BLOCK_CELLS // n_features // 8 * 8, _SHORT_BLOCK), 2048)
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def _as_kernel_input(matrix: Floats) -> Floats:
    """A read-only or strided array would make numba compile the kernel again, in a request."""
    return (
        matrix
        if matrix.flags.carray and matrix.dtype == np.float64
        else np.array(matrix, np.float64, order="C")
    )
