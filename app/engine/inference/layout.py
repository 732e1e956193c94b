"""Pack trees and bin rows for inference, so that a step down a tree takes two loads and no branch.

A packed node is a 64-bit integer with three fields, from the top: a position, a rank and a column. A binned
row has a 64-bit offset for each column. Adding a node's column's offset to the node leaves the position of
the next node in the top field.

- A numeric value's offset is the number of the feature's thresholds that it reaches. The node's rank is set
  so that the sum carries into the position, from the first child to the second, just when the value reaches
  the node's own threshold.
- A category's offset adds its code to the position, which is that of a table with each category's child.
- A missing numeric value's offset adds the number of nodes. That leads to a copy of the `missing_child`.
- Where traversal ends, a packed node leads back to itself, and its position is the node's index in `Trees`.

So the packed nodes are: one for each node; as many for missing values; the category tables; and, if some
split sends missing values down all branches, as many again for the rows that stop at such a split.

With hundreds of categories, the tables would be most of the model and miss the cache. If every split is
binary, bit masks then take their place, at a 64th of the size. A categorical node's position is its first
child, and its rank is where its mask starts. A category's offset adds its code to the rank, and every step
adds the bit at that rank to the position. After a numeric step the rank is near 0, where all bits are 0.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray, UInt32Array, UInt64Array
from app.engine.compiled.intrinsics import load_at
from app.engine.compiled.jit import inline, kernel, signed, unsigned
from app.engine.compiled.sorted_search import count_in_level, search_trees
from app.engine.tree.concatenation import iter_chunks
from app.engine.tree.nodes import ALL_BRANCHES, NONE, Trees

# The first two offsets are the same in every binned row. They serve the nodes at which traversal ends.
_AT_LEAF, _AT_SPLIT, FIRST_FEATURE = range(3)
# Rows are binned this many at a time, so that a feature's thresholds serve them all while in cache.
_ROWS_PER_BLOCK = 128
# With fewer rows than this, a loop over them is too short to be the inner one.
FEW_ROWS = 8
# Masks slow every step down, so they replace only tables with more entries than both of these.
_MAX_TABLE_ENTRIES, _MAX_TABLE_ENTRIES_PER_NODE = 1 << 17, 8
_WORD_BITS = 64


class PackedTrees(NamedTuple):
    """These arrays hold trees in the layout for inference."""

    packed_nodes: UInt64Array
    thresholds: FloatArray  # a search tree for each feature
    levels: UInt32Array  # of those trees: [level, (its feature, where it starts)]
    n_categories: IntArray
    roots: IntArray
    n_nodes: int
    rank_shift: int
    position_shift: int
    masks_start: int  # the packed node whose first bit has rank 0, or 0 if there are category tables


class _LevelIndex(NamedTuple):
    level_starts: UInt32Array  # feature by feature
    first_level: NDArray[np.intp]  # per feature, and one more


def pack_trees(trees: Trees, n_categories: IntArray) -> PackedTrees:
    """Return the trees in the layout for inference."""
    n_splits, thresholds = _collect_thresholds(trees, n_categories)
    divides_rows = (trees.missing_child == ALL_BRANCHES).any()
    n_packed, n_entries = (
        trees.n_nodes * (3 if divides_rows else 2),
        int(n_splits @ (n_categories + (n_categories > 0))),
    )
    highest_rank, masks_start, table = max(map(len, thresholds)), 0, 2 * trees.n_nodes
    is_large = n_entries > max(_MAX_TABLE_ENTRIES, _MAX_TABLE_ENTRIES_PER_NODE * trees.n_nodes)
    rank_shift = (len(n_categories) + 1).bit_length()
    # The ranks must hold a bit's number and a sign, beside the two other fields.
    masks_fit = rank_shift + 2 * (n_packed + n_entries).bit_length() < _WORD_BITS
    if is_large and masks_fit and not divides_rows and trees.n_children.max() == 2:
        n_zero_words = highest_rank // _WORD_BITS + 1  # on each side of rank 0
        masks_start, table = n_packed + n_zero_words, n_zero_words * _WORD_BITS
        n_entries = 2 * n_zero_words + n_entries // _WORD_BITS + 1
    n_packed += n_entries
    position_shift = _WORD_BITS - n_packed.bit_length()
    if rank_shift + highest_rank.bit_length() > position_shift or n_packed >> 32:
        raise MemoryError("The trees are too large to score.")
    layout = PackedTrees(
        np.zeros(n_packed, np.uint64),
        *search_trees(thresholds),
        np.array(n_categories, np.int32),
        trees.roots,
        trees.n_nodes,
        rank_shift,
        position_shift,
        masks_start,
    )
    level_index, first_node = _index_levels(layout), 0
    for part in iter_chunks(trees):
        table = _write_packed_nodes(part, first_node, table, level_index, layout)
        first_node += part.n_nodes
    return layout


def bin_rows(layout: PackedTrees, matrix: FloatArray) -> UInt64Array:
    """Return the binned rows of a matrix, as [row, column]. `traverse_row` takes one of them."""
    binned_rows = np.empty((len(matrix), FIRST_FEATURE + matrix.shape[1]), np.uint64)
    write_binned_rows(layout, matrix, binned_rows.ravel())
    return binned_rows


def _collect_thresholds(trees: Trees, n_categories: IntArray) -> tuple[NDArray[np.intp], list[FloatArray]]:
    """Return each feature's number of splits, and its distinct thresholds in order."""
    n_splits, found = np.zeros(len(n_categories), np.intp), []
    for part in iter_chunks(trees):
        counts = np.bincount(part.feature + 1, minlength=len(n_categories) + 1)[1:]
        n_thresholds = counts * (n_categories == 0)
        ends, grouped = np.cumsum(n_thresholds), np.empty(n_thresholds.sum())
        _group_thresholds(part, ends - n_thresholds, grouped)
        found.append([np.unique(group) for group in np.split(grouped, ends[:-1])])
        n_splits += counts
    return n_splits, [np.unique(np.concatenate(groups)) for groups in zip(*found, strict=True)]


def _index_levels(layout: PackedTrees) -> _LevelIndex:
    features, starts = layout.levels[np.argsort(layout.levels[:, 0], kind="stable")].T
    return _LevelIndex(starts.copy(), np.searchsorted(features, np.arange(len(layout.n_categories) + 1)))


@kernel
def _group_thresholds(trees: Trees, places: NDArray[np.intp], grouped: FloatArray) -> None:
    for node, feature in enumerate(trees.feature):
        if feature != NONE and trees.branch_start[node] == NONE:
            grouped[places[feature]] = trees.threshold[node]
            places[feature] += 1


@kernel
def _write_packed_nodes(
    part: Trees, first_node: int, table: int, level_index: _LevelIndex, layout: PackedTrees
) -> int:
    """Pack one chunk of trees, and return where the next category table or mask starts.

    It goes from the last node to the first, so that a split finds its children already packed.
    """
    packed_nodes, n_nodes = layout.packed_nodes, layout.n_nodes
    for own in range(len(part.feature) - 1, -1, -1):
        node, feature, first_child = first_node + own, part.feature[own], first_node + part.first_child[own]
        if feature == NONE:
            packed_nodes[node] = _pack(layout, node, _AT_LEAF)
            continue
        if part.missing_child[own] == ALL_BRANCHES:
            for_missing = _pack(layout, node, _AT_SPLIT)
            packed_nodes[len(packed_nodes) - n_nodes + node] = for_missing
        else:
            for_missing = packed_nodes[first_child + part.missing_child[own]]
        n_categories = layout.n_categories[feature]
        if n_categories and layout.masks_start:
            mask = unsigned(table) << unsigned(layout.rank_shift)
            packed_nodes[node] = _pack(layout, first_child, FIRST_FEATURE + feature) | mask
            for code in range(n_categories):
                _set_mask_bit(layout, table + code, part.branches[part.branch_start[own] + code])
            _set_mask_bit(layout, table + n_categories, part.missing_child[own])
            table += n_categories + 1
        elif n_categories:
            packed_nodes[node] = _pack(layout, table, FIRST_FEATURE + feature)
            for code in range(n_categories):
                packed_nodes[table + code] = packed_nodes[
                    first_child + part.branches[part.branch_start[own] + code]
                ]
            packed_nodes[table + n_categories] = for_missing
            table += n_categories + 1
        else:
            rank = _rank(layout, level_index, feature, part.threshold[own])
            to_second_child = _pack(layout, first_child + 1, FIRST_FEATURE + feature)
            packed_nodes[node] = to_second_child - (rank << unsigned(layout.rank_shift))
            packed_nodes[n_nodes + first_child] = for_missing
    return table


@inline
def _set_mask_bit(layout: PackedTrees, rank: int, child: int) -> None:
    layout.packed_nodes[layout.masks_start + rank // _WORD_BITS] |= unsigned(child) << unsigned(
        rank % _WORD_BITS
    )


@inline
def _mask_bit(layout: PackedTrees, packed: int) -> int:
    """Return the bit at a packed node's rank, which is read as a signed number."""
    n_above = _WORD_BITS - layout.position_shift
    rank = signed(packed << unsigned(n_above)) >> n_above + layout.rank_shift
    word: int = layout.packed_nodes[unsigned(layout.masks_start + (rank >> 6))]
    return word >> unsigned(rank & 63) & unsigned(1)


@inline
def _rank(layout: PackedTrees, level_index: _LevelIndex, feature: int, value: float) -> int:
    rank = unsigned(0)
    for level in range(level_index.first_level[feature], level_index.first_level[feature + 1]):
        rank = count_in_level(layout.thresholds, level_index.level_starts[level], rank, value)
    return rank


@inline
def _pack(layout: PackedTrees, position: int, column: int) -> int:
    return unsigned(position) << unsigned(layout.position_shift) | unsigned(column)


@inline
def _column_of(layout: PackedTrees, packed: int) -> int:
    return packed & unsigned((1 << layout.rank_shift) - 1)


@inline
def position_of(layout: PackedTrees, packed: int) -> int:
    """Return the position field of a packed node."""
    return packed >> unsigned(layout.position_shift)


@inline
def is_split(layout: PackedTrees, packed: int) -> bool:
    """Return whether traversal continues from this packed node."""
    return _column_of(layout, packed) >= unsigned(FIRST_FEATURE)


@inline
def next_position(layout: PackedTrees, packed: int, row_address: int) -> int:
    """Return the position of the next packed node, for the binned row at this address."""
    moved = packed + load_at(row_address, _column_of(layout, packed))
    if layout.masks_start:
        return position_of(layout, moved) + _mask_bit(layout, moved)
    return position_of(layout, moved)


@inline
def without_masks(layout: PackedTrees) -> PackedTrees:
    """Return a layout that has no masks, in a form that lets the compiler drop the test for them."""
    packed_nodes, thresholds, levels, n_categories, roots, n_nodes, rank_shift, position_shift, _ = layout
    return PackedTrees(
        packed_nodes, thresholds, levels, n_categories, roots, n_nodes, rank_shift, position_shift, signed(0)
    )


@inline
def traverse_row(layout: PackedTrees, binned_rows: UInt64Array, node: int) -> int:
    """Return the node at which one binned row's traversal from `node` ends."""
    packed = layout.packed_nodes[node]
    while is_split(layout, packed):
        packed = layout.packed_nodes[next_position(layout, packed, binned_rows.ctypes.data)]
    return int(np.int64(position_of(layout, packed)))


@kernel
def write_binned_rows(layout: PackedTrees, matrix: FloatArray, binned_rows: UInt64Array) -> None:
    """Write the binned rows of a matrix, one after another, to a flat array."""
    width = FIRST_FEATURE + matrix.shape[1]
    for first in range(0, len(matrix), _ROWS_PER_BLOCK):
        rows, binned = matrix[first : first + _ROWS_PER_BLOCK], binned_rows[first * width :]
        _write_ranks(layout, rows, binned)
        for row in range(len(rows)):
            _ranks_to_offsets(layout, rows[row], binned[row * width :])


@inline
def _write_ranks(layout: PackedTrees, rows: FloatArray, binned_rows: UInt64Array) -> None:
    binned_rows[: len(rows) * (FIRST_FEATURE + rows.shape[1])] = 0
    levels = layout.levels
    if len(rows) < FEW_ROWS:
        for row in range(len(rows)):
            for level in range(len(levels)):
                _refine_rank(layout, levels[level, 0], levels[level, 1], rows, row, binned_rows)
    else:
        for level in range(len(levels)):
            feature, start = levels[level, 0], levels[level, 1]
            for row in range(len(rows)):
                _refine_rank(layout, feature, start, rows, row, binned_rows)


@inline
def _refine_rank(
    layout: PackedTrees, feature: int, start: int, rows: FloatArray, row: int, binned_rows: UInt64Array
) -> None:
    """Take one value's search among the thresholds down to the level that starts at `start`."""
    index = unsigned(row * (FIRST_FEATURE + rows.shape[1]) + FIRST_FEATURE + feature)
    binned_rows[index] = count_in_level(
        layout.thresholds, start, binned_rows[index], rows[unsigned(row), feature]
    )


@inline
def _ranks_to_offsets(layout: PackedTrees, row: FloatArray, binned_rows: UInt64Array) -> None:
    binned_rows[_AT_SPLIT] = _pack(layout, len(layout.packed_nodes) - layout.n_nodes, 0)
    code_shift = unsigned(layout.rank_shift if layout.masks_start else layout.position_shift)
    for feature in range(len(row)):
        value, n_categories, column = row[feature], layout.n_categories[feature], FIRST_FEATURE + feature
        code = int(value) if (value >= 0) & (value < n_categories) else n_categories
        jump = layout.n_nodes * np.isnan(value)
        for_number = binned_rows[column] << unsigned(layout.rank_shift) | _pack(layout, jump, 0)
        binned_rows[column] = unsigned(code) << code_shift if n_categories else for_number
