"""Send rows down trees to their leaves, with no branch to mispredict.

The splits are laid out as a program of 32-bit words. A split is its threshold (two words), its feature,
and then where to go for each outcome: the position of the next split, or ~node where the walk ends.
A cell's outcome is `code + (value >= threshold)`. A number's code is 0, or 2 when it is missing; a
category's code is its own, or one past the last when it is missing, and its threshold is never reached.
Where a missing value goes down every branch, the walk ends at that split.
"""

from typing import Any, NamedTuple

import numpy as np

from app.engine.jit import Bytes, Floats, Indices, Ints, inline, kernel, unsigned
from app.engine.trees import NONE, SPREAD, Trees

_FEATURE, _TARGETS = 2, 3
_MISSING_NUMBER = 2
# This many walks advance together, so that the processor overlaps their waits for memory.
_WALKS = 256
EVERY_ROW = np.zeros((0, 0), np.uint8)


class Routes(NamedTuple):
    words: Ints
    thresholds: Floats  # the same memory as `words`
    entries: Ints  # per tree: where its walk starts
    n_categories: Ints


def route_targets(trees: Trees, n_categories: Ints) -> tuple[Ints, int]:
    """Per node: its position in the program, or ~node for a leaf. And the length of the program."""
    n_outcomes = np.where(n_categories > 0, n_categories, _MISSING_NUMBER) + 1
    even_sizes = np.append((_TARGETS + n_outcomes + 1) // 2 * 2, 0)  # a leaf's feature picks the 0
    sizes = even_sizes[trees.feature]
    ends = np.cumsum(sizes)
    if ends[-1] >= 2**31:
        raise MemoryError("The trees are too large to score.")
    return np.where(sizes > 0, ends - sizes, ~np.arange(trees.n_nodes)).astype(np.int32), int(ends[-1])


def lay_out(trees: Trees, n_categories: Ints) -> Routes:
    targets, n_words = route_targets(trees, n_categories)
    thresholds = np.zeros(n_words // 2)
    routes = Routes(thresholds.view(np.int32), thresholds, targets[trees.roots], n_categories)
    _write_routes(trees, targets, routes)
    return routes


def find_leaves(routes: Routes, matrix: Floats, skipped: Bytes = EVERY_ROW) -> Ints:
    """The leaf of each [tree, row], or NONE where bit `row` of `skipped[tree]` is set."""
    leaves = np.empty((len(routes.entries), len(matrix)), np.int32)
    _find_leaves(
        *routes,
        matrix,
        skipped,
        np.empty(matrix.size, np.uint32),
        np.empty((3, 2 * _WALKS), np.int32),
        leaves,
    )
    return leaves


@kernel
def _write_routes(trees: Trees, targets: Ints, routes: Routes) -> None:
    for node in range(len(targets)):
        if trees.n_children[node] == 0:
            continue
        position, feature = targets[node], trees.feature[node]
        children, outcomes = targets[trees.first_child[node] :], routes.words[position + _TARGETS :]
        n_categories = routes.n_categories[feature]
        routes.thresholds[position // 2] = np.inf if n_categories else trees.threshold[node]
        routes.words[position + _FEATURE] = feature
        n_present = n_categories if n_categories else _MISSING_NUMBER
        for code in range(n_present):
            outcomes[code] = children[
                trees.branches[trees.branch_start[node] + code] if n_categories else code
            ]
        missing_child = trees.missing_child[node]
        outcomes[n_present] = ~node if missing_child == SPREAD else children[missing_child]


@kernel
def _find_leaves(
    words: Ints,
    thresholds: Floats,
    entries: Ints,
    n_categories: Ints,
    matrix: Floats,
    skipped: Bytes,
    codes: Indices,
    walks: Ints,
    leaves: Ints,
) -> None:
    n_rows, n_features = matrix.shape
    code_cells(matrix, n_categories, codes)
    positions, first_cells, results = walks[0], walks[1], walks[2]
    n_walks = 0
    for tree in range(len(entries)):
        for row in range(n_rows):
            wanted = len(skipped) == 0 or not (skipped[tree, row >> 3] >> (row & 7)) & 1
            leaves[tree, row] = ~entries[tree] if wanted else NONE
            slot = unsigned(n_walks)
            positions[slot], first_cells[slot], results[slot] = (
                entries[tree],
                row * n_features,
                tree * n_rows + row,
            )
            n_walks += wanted & (entries[tree] >= 0)
            if n_walks == len(positions):
                while n_walks > _WALKS:
                    n_walks = _advance(words, thresholds, matrix, codes, walks, n_walks, leaves)
    while n_walks:
        n_walks = _advance(words, thresholds, matrix, codes, walks, n_walks, leaves)


@inline
def walk_alone(routes: Routes, row: Floats, target: int) -> int:
    """The node where one walk from `target` ends."""
    while target >= 0:
        feature = routes.words[target + _FEATURE]
        above = row[feature] >= routes.thresholds[target // 2]
        target = routes.words[
            target + _TARGETS + _code_of(row[feature], routes.n_categories[feature]) + above
        ]
    return ~target


@inline
def _code_of(value: float, n_categories: int) -> int:
    if n_categories:
        return int(value) if 0 <= value < n_categories else n_categories
    return int(_MISSING_NUMBER * np.isnan(value))


@inline
def code_cells(matrix: Floats, n_categories: Ints, codes: Indices) -> None:
    for row in range(len(matrix)):
        for feature in range(len(n_categories)):
            code = _code_of(matrix[row, feature], n_categories[feature])
            codes[unsigned(row * len(n_categories) + feature)] = code


@inline
def step(words: Ints, thresholds: Floats, values: Any, codes: Indices, split: int, first_cell: int) -> int:
    """Where the split at this position sends the row whose `values` and `codes` start at `first_cell`."""
    position = np.uint32(split)
    cell = np.uint32(first_cell) + np.uint32(words[position + unsigned(_FEATURE)])
    outcome = codes[cell] + unsigned(values[cell] >= thresholds[position >> unsigned(1)])
    return int(words[position + unsigned(_TARGETS) + outcome])


@inline
def _advance(
    words: Ints, thresholds: Floats, matrix: Floats, codes: Indices, walks: Ints, n_walks: int, leaves: Ints
) -> int:
    """Move every walk one step, and keep those that have not arrived."""
    positions, first_cells, results = walks[0], walks[1], walks[2]
    values, found, n_kept = matrix.flat, leaves.flat, 0
    for walk in range(n_walks):
        positions[walk] = step(words, thresholds, values, codes, positions[walk], first_cells[walk])
    # In one loop with the step, each walk's stores would wait for the loads of all before it.
    for walk in range(n_walks):
        target, first_cell, result = positions[walk], first_cells[walk], np.uint32(results[walk])
        found[result] = ~target
        slot = unsigned(n_kept)
        positions[slot], first_cells[slot], results[slot] = target, first_cell, result
        n_kept += target >= 0
    return n_kept
