"""Lay trees and rows out so that a step down a tree takes two loads and no branch.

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

from app.engine.jit import Bits, Floats, Indices, Ints, inline, kernel, unsigned
from app.engine.joining import in_parts
from app.engine.machine import load_at
from app.engine.ranking import count_in_level, search_trees
from app.engine.trees import NONE, SPREAD, Trees

# A row's first two cells are the same in every row. They serve the words at which a walk ends.
_AT_LEAF, _AT_SPLIT, FIRST_FEATURE = range(3)
# Rows are coded this many at a time, so that a feature's thresholds serve them all while in cache.
_CODED_ROWS = 128
# With fewer rows than this, a loop over them is too short to be the inner one.
FEW_ROWS = 8


class Routes(NamedTuple):
    words: Bits
    thresholds: Floats  # a search tree for each feature
    levels: Indices  # of those trees: [level, (its feature, where it starts)]
    n_categories: Ints
    roots: Ints
    n_nodes: int
    rank_shift: int
    position_shift: int


class _Searches(NamedTuple):
    level_starts: Indices  # feature by feature
    first_level: NDArray[np.intp]  # per feature, and one more


def lay_out(trees: Trees, n_categories: Ints) -> Routes:
    n_splits, thresholds = _survey(trees, n_categories)
    n_words = trees.n_nodes * (3 if (trees.missing_child == SPREAD).any() else 2)
    n_words += int(n_splits @ (n_categories + (n_categories > 0)))
    rank_shift, position_shift = (len(n_categories) + 1).bit_length(), 64 - n_words.bit_length()
    if rank_shift + max(map(len, thresholds)).bit_length() > position_shift or n_words >> 32:
        raise MemoryError("The trees are too large to score.")
    routes = Routes(
        np.zeros(n_words, np.uint64),
        *search_trees(thresholds),
        np.array(n_categories, np.int32),
        trees.roots,
        trees.n_nodes,
        rank_shift,
        position_shift,
    )
    searches = _searches(routes)
    first_node, table = 0, 2 * trees.n_nodes
    for part in in_parts(trees):
        table = _write_words(part, first_node, table, searches, routes)
        first_node += part.n_nodes
    return routes


def code_rows(routes: Routes, matrix: Floats) -> Bits:
    """[row, column]: the cells that `walk_alone` takes."""
    cells = np.empty((len(matrix), FIRST_FEATURE + matrix.shape[1]), np.uint64)
    write_cells(routes, matrix, cells.ravel())
    return cells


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


def _searches(routes: Routes) -> _Searches:
    features, starts = routes.levels[np.argsort(routes.levels[:, 0], kind="stable")].T
    return _Searches(starts.copy(), np.searchsorted(features, np.arange(len(routes.n_categories) + 1)))


@kernel
def _group_thresholds(trees: Trees, places: NDArray[np.intp], grouped: Floats) -> None:
    for node, feature in enumerate(trees.feature):
        if feature != NONE and trees.branch_start[node] == NONE:
            grouped[places[feature]] = trees.threshold[node]
            places[feature] += 1


@kernel
def _write_words(part: Trees, first_node: int, table: int, searches: _Searches, routes: Routes) -> int:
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
        n_categories = routes.n_categories[feature]
        if n_categories:
            words[node] = _word(routes, table, FIRST_FEATURE + feature)
            for code in range(n_categories):
                words[table + code] = words[first_child + part.branches[part.branch_start[own] + code]]
            words[table + n_categories] = for_blank
            table += n_categories + 1
        else:
            rank = _rank(routes, searches, feature, part.threshold[own])
            to_second_child = _word(routes, first_child + 1, FIRST_FEATURE + feature)
            words[node] = to_second_child - (rank << unsigned(routes.rank_shift))
            words[n_nodes + first_child] = for_blank
    return table


@inline
def _rank(routes: Routes, searches: _Searches, feature: int, value: float) -> int:
    rank = unsigned(0)
    for level in range(searches.first_level[feature], searches.first_level[feature + 1]):
        rank = count_in_level(routes.thresholds, searches.level_starts[level], rank, value)
    return rank


@inline
def _word(routes: Routes, position: int, column: int) -> int:
    return unsigned(position) << unsigned(routes.position_shift) | unsigned(column)


@inline
def _column_of(routes: Routes, word: int) -> int:
    return word & unsigned((1 << routes.rank_shift) - 1)


@inline
def position_of(routes: Routes, word: int) -> int:
    return word >> unsigned(routes.position_shift)


@inline
def goes_on(routes: Routes, word: int) -> bool:
    return _column_of(routes, word) >= unsigned(FIRST_FEATURE)


@inline
def step(routes: Routes, word: int, row_address: int) -> int:
    """The position of the word that follows this one, for the row whose cells are at this address."""
    return position_of(routes, word + load_at(row_address, _column_of(routes, word)))


@inline
def walk_alone(routes: Routes, cells: Bits, node: int) -> int:
    """The node where one row's walk from `node` ends."""
    word = routes.words[node]
    while goes_on(routes, word):
        word = routes.words[step(routes, word, cells.ctypes.data)]
    return int(np.int64(position_of(routes, word)))


@kernel
def write_cells(routes: Routes, matrix: Floats, cells: Bits) -> None:
    """Row after row."""
    width = FIRST_FEATURE + matrix.shape[1]
    for first in range(0, len(matrix), _CODED_ROWS):
        rows, coded = matrix[first : first + _CODED_ROWS], cells[first * width :]
        _write_ranks(routes, rows, coded)
        for row in range(len(rows)):
            _ranks_to_cells(routes, rows[row], coded[row * width :])


@inline
def _write_ranks(routes: Routes, rows: Floats, cells: Bits) -> None:
    cells[: len(rows) * (FIRST_FEATURE + rows.shape[1])] = 0
    levels = routes.levels
    if len(rows) < FEW_ROWS:
        for row in range(len(rows)):
            for level in range(len(levels)):
                _refine_rank(routes, levels[level, 0], levels[level, 1], rows, row, cells)
    else:
        for level in range(len(levels)):
            feature, start = levels[level, 0], levels[level, 1]
            for row in range(len(rows)):
                _refine_rank(routes, feature, start, rows, row, cells)


@inline
def _refine_rank(routes: Routes, feature: int, start: int, rows: Floats, row: int, cells: Bits) -> None:
    """Take one value's search down to the level that starts at `start`."""
    cell = unsigned(row * (FIRST_FEATURE + rows.shape[1]) + FIRST_FEATURE + feature)
    cells[cell] = count_in_level(routes.thresholds, start, cells[cell], rows[unsigned(row), feature])


@inline
def _ranks_to_cells(routes: Routes, row: Floats, cells: Bits) -> None:
    cells[_AT_SPLIT] = _word(routes, len(routes.words) - routes.n_nodes, 0)
    for feature in range(len(row)):
        value, n_categories, column = row[feature], routes.n_categories[feature], FIRST_FEATURE + feature
        code = int(value) if (value >= 0) & (value < n_categories) else n_categories
        jump = code if n_categories else routes.n_nodes * np.isnan(value)
        cells[column] = cells[column] << unsigned(routes.rank_shift) | _word(routes, jump, 0)
