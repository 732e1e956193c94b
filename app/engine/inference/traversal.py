"""Find the leaves of many rows in many trees (scikit-learn's `apply`).

A cursor is one row's position in one tree. Hundreds advance together, a step at a time. A step prefetches the
cursor's next node and turns to the next cursor, so that the node has arrived by the time that it is needed.
"""

from typing import NamedTuple, cast

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt8Array, UInt32Array, UInt64Array
from app.engine.compiled.intrinsics import list_set_bits, prefetch
from app.engine.compiled.jit import inline, kernel, unsigned
from app.engine.inference.layout import (
    FEW_ROWS,
    FIRST_FEATURE,
    PackedTrees,
    is_split,
    next_position,
    position_of,
    without_masks,
    write_binned_rows,
)
from app.engine.tree.nodes import NONE

NO_SKIPPED_ROWS = np.zeros((0, 0), np.uint8)

# Cursors start this many at a time, whenever no more than _REFILL_AT are active.
_START_BATCH = 128
# As plain numbers, each of these would have numba compile `_advance_until` anew.
_REFILL_AT, _NO_CURSORS = cast(tuple[int, int], (np.int64(192), np.int64(0)))
_MAX_CURSORS = int(_REFILL_AT) + _START_BATCH
_STEPS_BETWEEN_CHECKS = 2
# A tree with no more packed nodes than this for each row is prefetched whole, before its turn.
_PREFETCHED_NODES_PER_ROW, _NODES_PER_CACHE_LINE = 4, 8
# How many levels are taken to be in the cache: of any tree, and of one that was fetched.
_TOP_LEVELS, _FETCHED_LEVELS = 6, 10


class _Cursors(NamedTuple):
    position: UInt32Array
    row_address: UInt64Array
    result: UInt32Array  # where it goes among the leaves


def find_leaves(layout: PackedTrees, matrix: FloatArray, skipped: UInt8Array = NO_SKIPPED_ROWS) -> IntArray:
    """Return [tree, row]: the node where the row ends, or NONE if bit `row` of `skipped[tree]` is set."""
    leaves = np.empty((len(layout.roots), len(matrix)), np.int32)
    write_leaves(*layout, matrix, skipped, scratch_for(matrix), leaves)
    return leaves


def scratch_for(matrix: FloatArray) -> UInt64Array:
    """Return the scratch space that `write_leaves` needs: for the cursors, then for the binned rows."""
    return np.empty(2 * _MAX_CURSORS + matrix.size + FIRST_FEATURE * len(matrix), np.uint64)


@kernel
def write_leaves(
    packed_nodes: UInt64Array,
    thresholds: FloatArray,
    levels: UInt32Array,
    n_categories: IntArray,
    roots: IntArray,
    n_nodes: int,
    rank_shift: int,
    position_shift: int,
    masks_start: int,
    matrix: FloatArray,
    skipped: UInt8Array,
    scratch: UInt64Array,
    leaves: IntArray,
) -> None:
    """Write the node where each [tree, row] ends to `leaves`.

    It takes `PackedTrees` field by field, since numba unpacks a tuple slowly and one row is quick to score.
    """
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
    halves, binned_rows = scratch[:_MAX_CURSORS].view(np.uint32), scratch[2 * _MAX_CURSORS :]
    cursors = _Cursors(halves[:_MAX_CURSORS], scratch[_MAX_CURSORS : 2 * _MAX_CURSORS], halves[_MAX_CURSORS:])
    write_binned_rows(layout, matrix, binned_rows)
    rows = _Rows(
        binned_rows.ctypes.data, binned_rows.itemsize * (FIRST_FEATURE + matrix.shape[1]), len(matrix)
    )
    if len(matrix) < FEW_ROWS and not len(skipped):
        n_cursors = _start_row_by_row(layout, rows, cursors, leaves)
    else:
        n_cursors = _start_tree_by_tree(layout, rows, skipped, cursors, leaves)
    _advance_until(_NO_CURSORS, layout, cursors, n_cursors, leaves)


class _Rows(NamedTuple):
    address: int
    stride: int
    length: int


@inline
def _start_row_by_row(layout: PackedTrees, rows: _Rows, cursors: _Cursors, leaves: IntArray) -> int:
    """Start a cursor for each tree of each row in turn, and return how many are still active."""
    n_cursors, n_trees = _NO_CURSORS, len(layout.roots)
    for row in range(rows.length):
        for first in range(0, n_trees, _START_BATCH):
            n_cursors = _advance_until(_REFILL_AT, layout, cursors, n_cursors, leaves)
            for tree in range(first, min(first + _START_BATCH, n_trees)):
                _start_cursor(cursors, n_cursors, layout.roots[unsigned(tree)], tree, rows, row)
                n_cursors += 1
    return n_cursors


@inline
def _start_tree_by_tree(
    layout: PackedTrees, rows: _Rows, skipped: UInt8Array, cursors: _Cursors, leaves: IntArray
) -> int:
    """Start a cursor for each row of each tree in turn, and return how many are still active."""
    n_cursors, n_trees = _NO_CURSORS, len(layout.roots)
    fetches_trees = len(layout.packed_nodes) <= _PREFETCHED_NODES_PER_ROW * rows.length * n_trees
    usual_depth = int(np.log2(layout.n_nodes / n_trees))
    n_levels = min(_FETCHED_LEVELS if fetches_trees else _TOP_LEVELS, usual_depth)
    for tree, root in enumerate(layout.roots):
        for first in range(0, rows.length, _START_BATCH):
            n_cursors = n_older = _advance_until(_REFILL_AT, layout, cursors, n_cursors, leaves)
            end = min(first + _START_BATCH, rows.length)
            if len(skipped):
                leaves[tree, first:end] = NONE
                listed = cursors.result[n_older:]  # each is read before its cursor takes its place
                for row in listed[: list_unskipped(skipped[tree], first, end, listed)]:
                    _start_cursor(cursors, n_cursors, root, tree, rows, row)
                    n_cursors += 1
            else:
                for row in range(first, end):
                    _start_cursor(cursors, n_cursors, root, tree, rows, row)
                    n_cursors += 1
            positions, row_addresses = cursors.position[n_older:n_cursors], cursors.row_address[n_older:]
            if not layout.masks_start:
                _pass_top_levels(without_masks(layout), n_levels, positions, row_addresses)
            if fetches_trees and tree + 2 < n_trees:  # no root marks the end of the last
                _prefetch_tree_part(layout, tree + 1, first, rows.length)
    return n_cursors


@inline
def list_unskipped(skipped: UInt8Array, first: int, end: int, listed: UInt32Array) -> int:
    """List and count the rows from `first` up to `end` whose bit is not set.

    `first` must be a multiple of 8, and `listed` must have room for these rows, rounded up to one.
    """
    n_listed = 0
    for start in range(first, end, 8):
        present = (1 << min(end - start, 8)) - 1
        n_listed += list_set_bits(listed, n_listed, ~skipped[unsigned(start >> 3)] & present, start)
    return n_listed


@inline
def _prefetch_tree_part(layout: PackedTrees, tree: int, first_row: int, n_rows: int) -> None:
    """Prefetch the share of a tree that the starting rows are of all rows, without category tables."""
    root, size = layout.roots[tree], layout.roots[tree + 1] - layout.roots[tree]
    end_row = min(first_row + _START_BATCH, n_rows)
    for node in range(
        root + size * first_row // n_rows, root + size * end_row // n_rows, _NODES_PER_CACHE_LINE
    ):
        prefetch(layout.packed_nodes, node)
        prefetch(layout.packed_nodes, layout.n_nodes + node)  # for missing values


@inline
def _start_cursor(cursors: _Cursors, cursor: int, root: int, tree: int, rows: _Rows, row: int) -> None:
    cursors.position[unsigned(cursor)] = root
    cursors.row_address[unsigned(cursor)] = rows.address + unsigned(row * rows.stride)
    cursors.result[unsigned(cursor)] = tree * rows.length + row


@inline
def _pass_top_levels(
    layout: PackedTrees, n_levels: int, positions: UInt32Array, row_addresses: UInt64Array
) -> None:
    """Advance new cursors through the top levels, which are in cache, two steps at a time."""
    for _ in range(n_levels // 2):
        for cursor in range(len(positions)):
            between = next_position(layout, layout.packed_nodes[positions[cursor]], row_addresses[cursor])
            positions[cursor] = next_position(layout, layout.packed_nodes[between], row_addresses[cursor])


@kernel
def _advance_until(
    n_left: int, layout: PackedTrees, cursors: _Cursors, n_cursors: int, leaves: IntArray
) -> int:
    """Advance until at most `n_left` cursors are active, move those to the front, and count them.

    This is a kernel of its own because, inlined, it would be short of registers.
    """
    if layout.masks_start:
        return _advance(n_left, layout, cursors, n_cursors, leaves)
    return _advance(n_left, without_masks(layout), cursors, n_cursors, leaves)


@inline
def _advance(n_left: int, layout: PackedTrees, cursors: _Cursors, n_cursors: int, leaves: IntArray) -> int:
    while n_cursors > n_left:
        for _ in range(_STEPS_BETWEEN_CHECKS):
            for cursor in range(n_cursors):
                packed = layout.packed_nodes[cursors.position[cursor]]
                cursors.position[cursor] = _step_and_prefetch(layout, packed, cursors.row_address[cursor])
        n_cursors = _drop_finished(layout, cursors, n_cursors, leaves)
    return n_cursors


@inline
def _drop_finished(layout: PackedTrees, cursors: _Cursors, n_cursors: int, leaves: IntArray) -> int:
    """Drop the finished cursors, advance the others by a step, and return their number.

    Every cursor writes a result, since that is quicker than to branch.
    """
    found, kept = leaves.flat, unsigned(0)
    for cursor in range(n_cursors):
        packed = layout.packed_nodes[cursors.position[cursor]]
        address = cursors.row_address[cursor]
        result = cursors.result[cursor]
        found[result] = position_of(layout, packed)
        cursors.position[kept] = _step_and_prefetch(layout, packed, address)
        cursors.row_address[kept], cursors.result[kept] = address, result
        kept += unsigned(is_split(layout, packed))
    return int(np.int64(kept))


@inline
def _step_and_prefetch(layout: PackedTrees, packed: int, row_address: int) -> int:
    position = next_position(layout, packed, row_address)
    prefetch(layout.packed_nodes, position)
    return position
