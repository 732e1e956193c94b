"""Send rows down trees to their leaves, in two loads and no branch a step.

A node is a 64-bit word with three fields, from the top: a position, a rank and a column. A row is a 64-bit
cell for each column. The sum of a node's word and its column's cell has the position of the next word on top.

- A number's cell is how many of the feature's thresholds it reaches. The node's rank is set so that the sum
  carries into the position, from the first child to the second, just when it reaches the node's own.
- A category's cell adds its code to the position, which is that of a table with the word of each one's child.
- A blank number's cell adds the count of nodes, and finds there a copy of the word that takes blanks.
- Where a walk ends, a word leads back to itself, and its position is the number of its node.

So the words are: one for each node; as many for blanks; the tables; and, if blanks go down every branch of
some split, as many again for the walks that end at a split.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.jit import Bits, Bytes, Floats, Ints, inline, kernel, unsigned
from app.engine.joining import in_parts
from app.engine.machine import aligned_zeros
from app.engine.ranking import count_at_most, search_tree
from app.engine.trees import NONE, SPREAD, Trees

# A row's first two cells are the same in every row. They serve the words at which a walk ends.
_AT_LEAF, _AT_SPLIT, _FIRST_FEATURE = range(3)
# This many walks advance together, so that the processor overlaps their waits for memory.
_WALKS = 128
_PASSES = 2
EVERY_ROW = np.zeros((0, 0), np.uint8)


class Routes(NamedTuple):
    words: Bits
    thresholds: Floats  # a search tree for each feature
    features: Ints  # [feature, (categories, where its thresholds start, how many they are)]
    roots: Ints
    n_nodes: int
    rank_shift: int
    position_shift: int


def lay_out(trees: Trees, n_categories: Ints) -> Routes:
    n_splits, thresholds = _survey(trees, n_categories)
    search_trees = [search_tree(each) for each in thresholds]
    starts, counts = np.cumsum([0, *map(len, search_trees[:-1])]), list(map(len, thresholds))

    n_words = trees.n_nodes * (3 if (trees.missing_child == SPREAD).any() else 2)
    n_words += int(n_splits @ (n_categories + (n_categories > 0)))
    rank_shift, position_shift = (len(n_categories) + 1).bit_length(), 64 - n_words.bit_length()
    if rank_shift + max(counts).bit_length() > position_shift:
        raise MemoryError("The trees are too large to score.")
    routes = Routes(
        words=np.zeros(n_words, np.uint64),
        thresholds=np.concatenate(search_trees, out=aligned_zeros(sum(map(len, search_trees)))),
        features=np.stack([n_categories, starts, counts], axis=1, dtype=np.int32),
        roots=trees.roots,
        n_nodes=trees.n_nodes,
        rank_shift=rank_shift,
        position_shift=position_shift,
    )
    first_node, table = 0, 2 * trees.n_nodes
    for part in in_parts(trees):
        table = _write_words(part, first_node, table, routes)
        first_node += part.n_nodes
    return routes


def code_rows(routes: Routes, matrix: Floats) -> Bits:
    """[row, column]: the cells that `walk_alone` takes."""
    cells = np.empty((len(matrix), _FIRST_FEATURE + matrix.shape[1]), np.uint64)
    _code_rows(routes, matrix, np.empty(_WALKS, np.uint64), cells.ravel())
    return cells


def find_leaves(routes: Routes, matrix: Floats, skipped: Bytes = EVERY_ROW) -> Ints:
    """The node where each [tree, row] ends, or NONE where bit `row` of `skipped[tree]` is set."""
    leaves = np.empty((len(routes.roots), len(matrix)), np.int32)
    scratch = np.empty(4 * _WALKS + matrix.size + _FIRST_FEATURE * len(matrix), np.uint64)
    _find_leaves(*routes, matrix, skipped, scratch, leaves)
    return leaves


def _survey(trees: Trees, n_categories: Ints) -> tuple[NDArray[np.intp], list[Floats]]:
    """For each feature, how many splits it has, and its distinct thresholds in order."""
    n_splits, found = np.zeros(len(n_categories), np.intp), []
    for part in in_parts(trees):
        counts = np.bincount(part.feature + 1, minlength=len(n_categories) + 1)[1:]
        n_cuts = counts * (n_categories == 0)
        ends, grouped = np.cumsum(n_cuts), np.empty(n_cuts.sum())
        _group_thresholds(part, ends - n_cuts, grouped)
        found.append([np.unique(group) for group in np.split(grouped, ends[:-1])])
        n_splits += counts
    return n_splits, [np.unique(np.concatenate(groups)) for groups in zip(*found, strict=True)]


@kernel
def _group_thresholds(trees: Trees, places: NDArray[np.intp], grouped: Floats) -> None:
    for node, feature in enumerate(trees.feature):
        if feature != NONE and trees.branch_start[node] == NONE:
            grouped[places[feature]] = trees.threshold[node]
            places[feature] += 1


@kernel
def _write_words(part: Trees, first_node: int, table: int, routes: Routes) -> int:
    """From the last node to the first, so that a split finds its children's words. Returns the next table."""
    words, n_nodes = routes.words, routes.n_nodes
    for own in range(len(part.feature) - 1, -1, -1):
        node, feature, first_child = first_node + own, part.feature[own], first_node + part.first_child[own]
        if feature == NONE:
            words[node] = _word(routes, node, _AT_LEAF)
            continue
        if part.missing_child[own] == SPREAD:
            for_blank = _word(routes, node, _AT_SPLIT)
            words[len(words) - n_nodes + node] = for_blank
        else:
            for_blank = words[first_child + part.missing_child[own]]
        n_categories = routes.features[feature, 0]
        if n_categories:
            words[node] = _word(routes, table, _FIRST_FEATURE + feature)
            for code in range(n_categories):
                words[table + code] = words[first_child + part.branches[part.branch_start[own] + code]]
            words[table + n_categories] = for_blank
            table += n_categories + 1
        else:
            _rank(routes, feature, part.threshold[own : own + 1], words[node:])
            to_second_child = _word(routes, first_child + 1, _FIRST_FEATURE + feature)
            words[node] = to_second_child - (words[node] << unsigned(routes.rank_shift))
            words[n_nodes + first_child] = for_blank
    return table


@inline
def _word(routes: Routes, position: int, column: int) -> int:
    return unsigned(position) << unsigned(routes.position_shift) | unsigned(column)


@inline
def _column_of(routes: Routes, word: int) -> int:
    return word & unsigned((1 << routes.rank_shift) - 1)


@inline
def _position_of(routes: Routes, word: int) -> int:
    return word >> unsigned(routes.position_shift)


@inline
def _goes_on(routes: Routes, word: int) -> bool:
    return _column_of(routes, word) >= unsigned(_FIRST_FEATURE)


@inline
def _step(routes: Routes, word: int, cells: Bits, first_cell: int) -> int:
    """The word that follows this one, for the row whose cells start at `first_cell`."""
    cell = cells[unsigned(first_cell) + _column_of(routes, word)]
    return unsigned(routes.words[_position_of(routes, word + cell)])


@inline
def walk_alone(routes: Routes, cells: Bits, node: int) -> int:
    """The node where one row's walk from `node` ends."""
    word = routes.words[node]
    while _goes_on(routes, word):
        word = _step(routes, word, cells, 0)
    return int(np.int64(_position_of(routes, word)))


@inline
def _code_cells(routes: Routes, matrix: Floats, ranks: Bits, cells: Bits) -> None:
    """A feature at a time, so that its thresholds stay in cache, of as many rows as `ranks` holds."""
    width = _FIRST_FEATURE + matrix.shape[1]
    for first in range(0, len(matrix), len(ranks)):
        rows, coded = matrix[first : first + len(ranks)], cells[first * width :]
        for row in range(len(rows)):
            coded[row * width + _AT_LEAF] = 0
            coded[row * width + _AT_SPLIT] = _word(routes, len(routes.words) - routes.n_nodes, 0)
        for feature in range(rows.shape[1]):
            n_categories, values = routes.features[feature, 0], rows[:, feature]
            _rank(routes, feature, values, ranks)
            for row, value in enumerate(values):
                if n_categories:
                    cell = _word(routes, int(value) if 0 <= value < n_categories else n_categories, 0)
                else:
                    cell = ranks[row] << unsigned(routes.rank_shift) | _word(
                        routes, routes.n_nodes * np.isnan(value), 0
                    )
                coded[unsigned(row * width + _FIRST_FEATURE + feature)] = cell


@inline
def _rank(routes: Routes, feature: int, values: Floats, ranks: Bits) -> None:
    count_at_most(
        routes.thresholds[routes.features[feature, 1] :], routes.features[feature, 2], values, ranks
    )


@kernel
def _code_rows(routes: Routes, matrix: Floats, ranks: Bits, cells: Bits) -> None:
    _code_cells(routes, matrix, ranks, cells)


@kernel
def _find_leaves(
    words: Bits,
    thresholds: Floats,
    features: Ints,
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
    routes = Routes(words, thresholds, features, roots, n_nodes, rank_shift, position_shift)
    walks, cells = _Walks(scratch[: 2 * _WALKS], scratch[2 * _WALKS : 4 * _WALKS]), scratch[4 * _WALKS :]
    n_rows, width, n_walks = len(matrix), _FIRST_FEATURE + matrix.shape[1], 0
    _code_cells(routes, matrix, walks.word, cells)
    for tree in range(len(roots)):
        root = words[roots[tree]]
        for first in range(0, n_rows, _WALKS):
            for row in range(first, min(first + _WALKS, n_rows)):
                walks.word[unsigned(n_walks)] = root
                walks.errand[unsigned(n_walks)] = (tree * n_rows + row) << 32 | row * width
                if len(skipped):
                    leaves[tree, unsigned(row)] = NONE
                    n_walks -= skipped[tree, unsigned(row >> 3)] >> (row & 7) & 1
                n_walks += 1
            while n_walks > _WALKS:
                n_walks = _advance(routes, cells, walks, n_walks, leaves)
    while n_walks:
        n_walks = _advance(routes, cells, walks, n_walks, leaves)


class _Walks(NamedTuple):
    word: Bits
    errand: Bits  # where its result goes in the high half, and where its row's cells start in the low


@inline
def _advance(routes: Routes, cells: Bits, walks: _Walks, n_walks: int, leaves: Ints) -> int:
    """Move every walk a few steps, and keep those that have not ended."""
    for _ in range(_PASSES):
        for walk in range(n_walks):
            first_cell = unsigned(np.uint32(walks.errand[walk]))
            between = _step(routes, walks.word[walk], cells, first_cell)
            walks.word[walk] = _step(routes, between, cells, first_cell)
    found, n_kept = leaves.flat, 0
    for walk in range(n_walks):
        word, errand = walks.word[walk], walks.errand[walk]
        found[errand >> unsigned(32)] = _position_of(routes, word)
        walks.word[unsigned(n_kept)], walks.errand[unsigned(n_kept)] = word, errand
        n_kept += _goes_on(routes, word)
    return n_kept
