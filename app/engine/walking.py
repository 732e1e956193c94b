"""Send many rows down many trees.

Hundreds of walks advance together, each a step at a time. A step asks for the walk's next word and turns to
the next walk, so the word has arrived from memory by the time that it is needed.
"""

from typing import NamedTuple, cast

import numpy as np

from app.engine.jit import Bits, Bytes, Floats, Indices, Ints, inline, kernel, unsigned
from app.engine.machine import prefetch
from app.engine.routing import FEW_ROWS, FIRST_FEATURE, Routes, goes_on, position_of, step, write_cells
from app.engine.trees import NONE

EVERY_ROW = np.zeros((0, 0), np.uint8)

# Walks join this many at a time, whenever no more than _ENOUGH are under way.
_JOINING = 128
# As plain numbers, each of these would have numba compile `_advance_until` anew.
_ENOUGH, _NO_WALKS = cast(tuple[int, int], (np.int64(192), np.int64(0)))
_ROOM = int(_ENOUGH) + _JOINING
_STEPS_BETWEEN_CHECKS = 2
# A tree with no more words than this for each row is worth fetching whole, before its turn.
_WORDS_A_ROW, _WORDS_A_LINE = 4, 8
# How many levels are taken to be in the cache: of any tree, and of one that was fetched.
_TOP_LEVELS, _FETCHED_LEVELS = 6, 10


class _Walks(NamedTuple):
    position: Indices
    row_address: Bits
    result: Indices  # where it goes among the leaves


def find_leaves(routes: Routes, matrix: Floats, skipped: Bytes = EVERY_ROW) -> Ints:
    """The node where each [tree, row] ends, or NONE where bit `row` of `skipped[tree]` is set."""
    leaves = np.empty((len(routes.roots), len(matrix)), np.int32)
    write_leaves(*routes, matrix, skipped, scratch_for(matrix), leaves)
    return leaves


def scratch_for(matrix: Floats) -> Bits:
    """Room for the walks, and then for the rows' cells."""
    return np.empty(2 * _ROOM + matrix.size + FIRST_FEATURE * len(matrix), np.uint64)


@kernel
def write_leaves(
    words: Bits,
    thresholds: Floats,
    levels: Indices,
    n_categories: Ints,
    roots: Ints,
    n_nodes: int,
    rank_shift: int,
    position_shift: int,
    matrix: Floats,
    skipped: Bytes,
    scratch: Bits,
    leaves: Ints,
) -> None:
    """Takes Routes field by field, since numba is slow to unpack a tuple and one row is quick to score."""
    routes = Routes(words, thresholds, levels, n_categories, roots, n_nodes, rank_shift, position_shift)
    halves, cells = scratch[:_ROOM].view(np.uint32), scratch[2 * _ROOM :]
    walks = _Walks(halves[:_ROOM], scratch[_ROOM : 2 * _ROOM], halves[_ROOM:])
    write_cells(routes, matrix, cells)
    rows = _Rows(cells.ctypes.data, cells.itemsize * (FIRST_FEATURE + matrix.shape[1]), len(matrix))
    if len(matrix) < FEW_ROWS and not len(skipped):
        n_walks = _start_row_by_row(routes, rows, walks, leaves)
    else:
        n_walks = _start_tree_by_tree(routes, rows, skipped, walks, leaves)
    _advance_until(_NO_WALKS, routes, walks, n_walks, leaves)


class _Rows(NamedTuple):
    address: int
    stride: int
    length: int


@inline
def _start_row_by_row(routes: Routes, rows: _Rows, walks: _Walks, leaves: Ints) -> int:
    """Counts the walks that are still under way."""
    n_walks, n_trees = _NO_WALKS, len(routes.roots)
    for row in range(rows.length):
        for first in range(0, n_trees, _JOINING):
            n_walks = _advance_until(_ENOUGH, routes, walks, n_walks, leaves)
            for tree in range(first, min(first + _JOINING, n_trees)):
                _place(walks, n_walks, routes.roots[unsigned(tree)], tree, rows, row)
                n_walks += 1
    return n_walks


@inline
def _start_tree_by_tree(routes: Routes, rows: _Rows, skipped: Bytes, walks: _Walks, leaves: Ints) -> int:
    """Counts the walks that are still under way."""
    n_walks, n_trees = _NO_WALKS, len(routes.roots)
    fetches_trees = len(routes.words) <= _WORDS_A_ROW * rows.length * n_trees
    usual_depth = int(np.log2(routes.n_nodes / n_trees))
    n_levels = min(_FETCHED_LEVELS if fetches_trees else _TOP_LEVELS, usual_depth)
    for tree, root in enumerate(routes.roots):
        for first in range(0, rows.length, _JOINING):
            n_walks = n_older = _advance_until(_ENOUGH, routes, walks, n_walks, leaves)
            for row in range(first, min(first + _JOINING, rows.length)):
                _place(walks, n_walks, root, tree, rows, row)
                if len(skipped):
                    leaves[tree, unsigned(row)] = NONE
                    n_walks -= skipped[tree, unsigned(row >> 3)] >> (row & 7) & 1
                n_walks += 1
            _pass_top_levels(routes, n_levels, walks.position[n_older:n_walks], walks.row_address[n_older:])
            if fetches_trees and tree + 2 < n_trees:  # no root marks the end of the last
                _fetch_share(routes, tree + 1, first, rows.length)
    return n_walks


@inline
def _fetch_share(routes: Routes, tree: int, first_row: int, n_rows: int) -> None:
    """Ask for as much of the tree as the rows that are joining are of all rows. Tables are left out."""
    root, size = routes.roots[tree], routes.roots[tree + 1] - routes.roots[tree]
    end_row = min(first_row + _JOINING, n_rows)
    for node in range(root + size * first_row // n_rows, root + size * end_row // n_rows, _WORDS_A_LINE):
        prefetch(routes.words, node)
        prefetch(routes.words, routes.n_nodes + node)  # for blanks


@inline
def _place(walks: _Walks, walk: int, root: int, tree: int, rows: _Rows, row: int) -> None:
    walks.position[unsigned(walk)] = root
    walks.row_address[unsigned(walk)] = rows.address + unsigned(row * rows.stride)
    walks.result[unsigned(walk)] = tree * rows.length + row


@inline
def _pass_top_levels(routes: Routes, n_levels: int, positions: Indices, row_addresses: Bits) -> None:
    """These words are in the cache already, so two steps at once are quicker."""
    for _ in range(n_levels // 2):
        for walk in range(len(positions)):
            between = step(routes, routes.words[positions[walk]], row_addresses[walk])
            positions[walk] = step(routes, routes.words[between], row_addresses[walk])


@kernel
def _advance_until(n_left: int, routes: Routes, walks: _Walks, n_walks: int, leaves: Ints) -> int:
    """Counts the walks that are left, which are at the front. Inlined, it would be short of registers."""
    while n_walks > n_left:
        for _ in range(_STEPS_BETWEEN_CHECKS):
            for walk in range(n_walks):
                word = routes.words[walks.position[walk]]
                walks.position[walk] = _step_and_fetch(routes, word, walks.row_address[walk])
        n_walks = _drop_ended(routes, walks, n_walks, leaves)
    return n_walks


@inline
def _drop_ended(routes: Routes, walks: _Walks, n_walks: int, leaves: Ints) -> int:
    """Counts the others, which take one more step. All write a result, as that is quicker than to branch."""
    found, kept = leaves.flat, unsigned(0)
    for walk in range(n_walks):
        word, address, result = (
            routes.words[walks.position[walk]],
            walks.row_address[walk],
            walks.result[walk],
        )
        found[result] = position_of(routes, word)
        walks.position[kept] = _step_and_fetch(routes, word, address)
        walks.row_address[kept], walks.result[kept] = address, result
        kept += unsigned(goes_on(routes, word))
    return int(np.int64(kept))


@inline
def _step_and_fetch(routes: Routes, word: int, row_address: int) -> int:
    position = step(routes, word, row_address)
    prefetch(routes.words, position)
    return position
