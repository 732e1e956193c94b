"""Add up small numeric trees for many rows, by testing every split on a block of rows at once.

In vector registers, that is quicker than to follow each row's own path. A row carries a label for the last
node that it entered as a second child, or 0 for the root. Only a split on the chain of first children below
that node can change the label, and the chain ends at the row's leaf.

Labels and ranks are bytes, which suffices for 256 leaves and for the usual 256 bins of a feature.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt8Array, UInt64Array
from app.engine.compiled.intrinsics import aligned_zeros
from app.engine.compiled.jit import inline, kernel, unsigned
from app.engine.compiled.split_vectors import BLOCK_ROWS, SplitArray, relabel_rows
from app.engine.inference.layout import FIRST_FEATURE, PackedTrees, position_of, write_binned_rows
from app.engine.tree.ensemble import Ensemble
from app.engine.tree.nodes import NONE

# Fewer rows are quicker on their own paths.
MIN_ROWS = 128
_HIGHEST = 255


class SplitLists(NamedTuple):
    """These arrays list the splits of each tree, each after its parent."""

    splits: SplitArray  # [split, (column, rank, the label that reaches it, its second child's label)]
    bounds: IntArray  # tree k has the splits from bounds[k] up to bounds[k + 1]
    values: FloatArray  # per label, from bounds[k] + k on: the value of the leaf that ends its chain
    tree_output: IntArray


class _Scratch(NamedTuple):
    binned_rows: UInt64Array
    bins: UInt8Array  # [column, row]. A feature has two columns, with missing values lowest and highest
    labels: UInt8Array


def list_splits(ensemble: Ensemble, layout: PackedTrees) -> SplitLists | None:
    """Return the trees' splits, or None unless all are numeric and their labels and ranks fit in bytes."""
    trees, nodes = ensemble.trees, np.flatnonzero(ensemble.trees.n_children)
    bounds = np.searchsorted(nodes, np.append(trees.roots, trees.n_nodes)).astype(np.int32)
    # A packed node holds its rank as a negative number, between its column and its position.
    ranks = -(layout.packed_nodes[nodes] >> layout.rank_shift).astype(np.int64)
    ranks %= 1 << layout.position_shift - layout.rank_shift
    columns = 2 * trees.feature[nodes] + trees.missing_child[nodes]
    is_small = (
        max(np.diff(bounds).max(), ranks.max(initial=0)) <= _HIGHEST and columns.max(initial=0) < 1 << 16
    )
    if not is_small or (trees.branch_start != NONE).any():
        return None
    firsts, labels = trees.first_child[nodes], np.zeros(trees.n_nodes, np.intp)
    labels[firsts + 1] = 1 + np.arange(len(nodes)) - bounds[:-1].repeat(np.diff(bounds))
    for _ in range(trees.depths().max()):
        labels[firsts] = labels[nodes]
    leaves = np.flatnonzero(trees.n_children == 0)
    in_order = np.lexsort((labels[leaves], np.searchsorted(trees.roots, leaves, "right")))
    splits = np.column_stack([columns, ranks, labels[nodes], labels[firsts + 1]]).astype(np.uint16)
    return SplitLists(
        splits, bounds, trees.value[leaves[in_order], 0], np.array(ensemble.tree_output, np.int32)
    )


def add_trees(lists: SplitLists, layout: PackedTrees, matrix: FloatArray, raw: FloatArray) -> None:
    """Add each tree's leaf value, in order, to the [row, output] raw scores."""
    n_features = matrix.shape[1]
    scratch = _Scratch(
        np.empty(BLOCK_ROWS * (FIRST_FEATURE + n_features), np.uint64),
        aligned_zeros(n_features * BLOCK_ROWS // 4).view(np.uint8).reshape(2 * n_features, BLOCK_ROWS),
        np.empty(BLOCK_ROWS, np.uint8),
    )
    _add_trees(lists, layout, matrix, scratch, raw)


@kernel
def _add_trees(
    lists: SplitLists, layout: PackedTrees, matrix: FloatArray, scratch: _Scratch, raw: FloatArray
) -> None:
    for first in range(0, len(matrix), BLOCK_ROWS):
        rows, sums = matrix[first : first + BLOCK_ROWS], raw[first : first + BLOCK_ROWS]
        _write_bins(layout, rows, scratch)
        for tree, output in enumerate(lists.tree_output):
            relabel_rows(
                lists.splits[lists.bounds[tree] : lists.bounds[tree + 1]], scratch.bins, scratch.labels
            )
            values = lists.values[lists.bounds[tree] + tree :]
            for row in range(len(rows)):
                sums[row, unsigned(output)] += values[scratch.labels[row]]


@inline
def _write_bins(layout: PackedTrees, rows: FloatArray, scratch: _Scratch) -> None:
    write_binned_rows(layout, rows, scratch.binned_rows)
    width = FIRST_FEATURE + rows.shape[1]
    for feature in range(rows.shape[1]):
        for row in range(len(rows)):
            offset = scratch.binned_rows[unsigned(row * width + FIRST_FEATURE + feature)]
            is_missing = position_of(layout, offset) != 0
            rank = np.uint8(offset >> unsigned(layout.rank_shift))
            scratch.bins[unsigned(2 * feature), row] = 0 if is_missing else rank
            scratch.bins[unsigned(2 * feature + 1), row] = _HIGHEST if is_missing else rank
