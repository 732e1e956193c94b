"""Grow a forest's binary trees, depth first. CART's loop in `exact` shares the pieces that are public."""

import threading
from typing import Any, NamedTuple

import numpy as np

from app.engine.binning import Binned, field_of, threshold_between
from app.engine.counting import Draws, can_count, empty_draws
from app.engine.cuts import Criterion, weighted_impurity
from app.engine.histograms import CLASSES, ROWS, SUM, WEIGHT, Rows, rows_between
from app.engine.jit import Bits, Bytes, Flags, Floats, Ints, inline, kernel
from app.engine.machine import aligned_zeros
from app.engine.random import random_bits
from app.engine.rows import deal, gather, sum_up
from app.engine.splitting import Node, Search, Split, SplitScratch, empty_split_scratch, find_split
from app.engine.trees import MAX_DEPTH, NONE, Trees, copy_written, empty_tree

# A gain below this share of the node's impurity is rounding, not a difference.
LEAST_GAIN = 1e-12
OUT_OF_ROOM = -1


class Limits(NamedTuple):
    """When to stop splitting."""

    max_depth: int
    min_split: int
    min_decrease: float  # of impurity, weighted by the node's share of the root
    min_loss: float  # in errors or squared error; no split below a node can save more than the node loses


class _Scratch(NamedTuple):
    rows: Any  # Rows or Draws, in two halves: a split moves its rows from the one to the other
    splitting: SplitScratch
    total: Floats
    goes_right: Bytes  # per bin
    # The stack of nodes to visit.
    pending: Ints  # [entry, (node, depth, start, end)]
    seeds: Bits
    constant: Flags  # [entry, feature]


class Grower:
    """Grows trees on one binned table. Threads may share it: each keeps its own scratch memory."""

    def __init__(
        self,
        binned: Binned,
        target: Floats,
        weights: Floats,
        search: Search,
        limits: Limits,
        stop_flag: Bytes,
    ) -> None:
        self._binned, self._search, self._limits, self._stop_flag = binned, search, limits, stop_flag
        self._target, self._weights = (np.require(each, np.float64, ["C", "W"]) for each in (target, weights))
        self._local = threading.local()

    def grow(self, draws: Bytes, features: Ints, seeds: Bits) -> Trees:
        """Each has an entry per tree. A small tree takes less time than a call from Python."""
        local = self._local
        if not hasattr(local, "scratch"):
            local.scratch, local.room = self._empty_scratch(), self._empty_room(0, 0)
        if local.room.n_trees < len(seeds):
            local.room = self._empty_room(len(seeds), n_branches=1 << 16)
        inputs = self._binned, self._target, self._weights, draws, features.copy()
        while True:
            n_nodes, n_branches = _grow_trees(
                *inputs, seeds, self._search, self._limits, local.scratch, local.room, self._stop_flag
            )
            if n_nodes != OUT_OF_ROOM:
                return copy_written(local.room, n_nodes, n_branches, len(seeds))
            local.room = self._empty_room(len(seeds), 8 * n_branches)

    def _empty_room(self, n_trees: int, n_branches: int) -> Trees:
        criterion = self._search.criterion
        most_leaves = min(max(len(self._target) // criterion.min_leaf, 1), 2**self._limits.max_depth)
        return empty_tree(2 * most_leaves * n_trees, max(criterion.n_classes, 1), n_branches, n_trees)

    def _empty_rows(self, size: int) -> Rows | Draws:
        n_classes = self._search.criterion.n_classes
        if can_count(self._binned, n_classes, self._weights):
            return empty_draws(size, n_classes)
        return Rows(np.empty(size, np.uint32), np.empty(size), np.empty(size))

    def _empty_scratch(self) -> _Scratch:
        depth = MAX_DEPTH + 2
        splitting = empty_split_scratch(self._binned, self._search.criterion.n_classes)
        return _Scratch(
            rows=self._empty_rows(2 * len(self._target)),
            splitting=splitting,
            total=aligned_zeros(splitting.histograms.width),
            goes_right=np.empty(self._binned.n_bins.max(), np.uint8),
            pending=np.empty((depth, 4), np.int32),
            seeds=np.empty(depth, np.uint64),
            constant=np.empty((depth, len(self._binned.n_bins)), np.bool_),
        )


@kernel
def _grow_trees(
    binned: Binned,
    target: Floats,
    weights: Floats,
    draws: Bytes,
    features: Ints,
    seeds: Bits,
    search: Search,
    limits: Limits,
    scratch: _Scratch,
    trees: Trees,
    stop_flag: Bytes,
) -> tuple[int, int]:
    """Write a tree for each seed into `trees`, and count their nodes and branches."""
    n_nodes = n_branches = 0
    for tree, seed in enumerate(seeds):
        trees.roots[tree], scratch.constant[0, :] = n_nodes, False
        _push(scratch, 0, n_nodes, 0, 0, gather(binned, target, weights, draws[tree], scratch.rows), seed)
        n_nodes, n_branches = _grow(
            binned, features[tree], search, limits, scratch, trees, n_branches, stop_flag
        )
        if n_nodes == OUT_OF_ROOM:
            break
    return n_nodes, n_branches


@inline
def _grow(
    binned: Binned,
    features: Ints,
    search: Search,
    limits: Limits,
    scratch: _Scratch,
    tree: Trees,
    n_branches: int,
    stop_flag: Bytes,
) -> tuple[int, int]:
    """Grow the root that is on the stack."""
    criterion, total = search.criterion, scratch.total
    root, _, _, n_rows = scratch.pending[0]
    top, n_nodes = 0, root + 1
    while top >= 0 and not stop_flag[0]:
        index, depth, start, end = scratch.pending[top]
        rows = rows_between(scratch.rows, start, end)
        origin, sum_of_squares = sum_up(rows, criterion.n_classes, total)
        node = Node(rows, total, origin, sum_of_squares, scratch.seeds[top], scratch.constant[top])
        impurity = weighted_impurity(criterion, total, node.sum_of_squares)
        write_leaf(tree, index, node, impurity)
        top -= 1
        if not may_split(criterion, limits, node, depth, impurity):
            continue
        split = find_split(binned, search, features, node, scratch.splitting)
        if split.gain <= LEAST_GAIN * impurity or split.gain < limits.min_decrease * tree.weight[root]:
            continue

        n_categories = binned.n_bins[split.feature] - 1 if binned.categorical[split.feature] else 0
        if n_branches + n_categories > len(tree.branches):
            return OUT_OF_ROOM, n_branches + n_categories
        moved = start + n_rows if start < n_rows else start - n_rows
        middle = _partition(binned, split, rows, scratch, moved)
        write_split(tree, index, binned, split, middle - moved, n_nodes, n_branches)

        _push(
            scratch, top + 1, n_nodes + 1, depth + 1, middle, moved + end - start, random_bits(node.seed, -2)
        )
        _push(scratch, top + 2, n_nodes, depth + 1, moved, middle, random_bits(node.seed, -3))
        for feature in range(len(node.constant)):
            scratch.constant[top + 2, feature] = node.constant[feature]
        top, n_nodes, n_branches = top + 2, n_nodes + 2, n_branches + n_categories
    return n_nodes, n_branches


@inline
def _push(
    scratch: _Scratch, entry: int, node: int, depth: int, start: int, end: int, seed: np.uint64
) -> None:
    pending = scratch.pending[entry]
    pending[0], pending[1], pending[2], pending[3] = node, depth, start, end
    scratch.seeds[entry] = seed


@inline
def may_split(criterion: Criterion, limits: Limits, node: Node, depth: int, impurity: float) -> bool:
    total = node.total
    if depth >= limits.max_depth or total[ROWS] < max(limits.min_split, 2 * criterion.min_leaf):
        return False
    if criterion.n_classes == 0:
        return impurity > limits.min_loss
    heaviest = max(total[SUM], total[WEIGHT] - total[SUM]) if criterion.n_classes == 2 else 0.0
    for amount in total[CLASSES:]:
        heaviest = max(heaviest, amount)
    return bool(total[WEIGHT] - heaviest > max(limits.min_loss, LEAST_GAIN * total[WEIGHT]))


@inline
def _partition(binned: Binned, split: Split, rows: Rows, scratch: _Scratch, start: int) -> int:
    """Copy the rows to `start`, from both ends and with no branch. Returns where the right side starts."""
    for position in range(len(split.bins)):
        scratch.goes_right[split.bins[position]] = position >= split.cut
    into = rows_between(scratch.rows, start, start + len(rows.index))
    return start + deal(binned, field_of(binned, split.feature), scratch.goes_right, rows, into)


@inline
def write_leaf(tree: Trees, index: int, node: Node, impurity: float) -> None:
    total, value = node.total, tree.value[index]
    tree.feature[index] = tree.branch_start[index] = NONE
    tree.threshold[index] = tree.first_child[index] = tree.n_children[index] = tree.missing_child[index] = 0
    tree.samples[index], tree.weight[index] = total[ROWS], total[WEIGHT]
    tree.impurity[index] = impurity / total[WEIGHT]
    if len(value) == 1:
        value[0] = node.origin + total[SUM] / total[WEIGHT]
    elif len(value) == 2:
        value[0], value[1] = (total[WEIGHT] - total[SUM]) / total[WEIGHT], total[SUM] / total[WEIGHT]
    else:
        for label in range(len(value)):
            value[label] = min(total[CLASSES + label] / total[WEIGHT], 1.0)


@inline
def write_split(
    tree: Trees, index: int, binned: Binned, split: Split, left_rows: int, first_child: int, branch_start: int
) -> None:
    """Values that no training row brought to this node follow the side that has more rows."""
    feature, bins, cut = split.feature, split.bins, split.cut
    missing_bin = binned.n_bins[feature] - 1
    larger_side = int(2 * left_rows < tree.samples[index])
    tree.feature[index], tree.first_child[index], tree.n_children[index] = feature, first_child, 2
    tree.missing_child[index] = larger_side
    if not binned.categorical[feature]:
        if bins[0] == missing_bin or bins[len(bins) - 1] == missing_bin:
            tree.missing_child[index] = bins[0] != missing_bin
        alone = bins[cut] == missing_bin
        tree.threshold[index] = (
            np.inf if alone else threshold_between(binned, feature, bins[cut - 1], bins[cut])
        )
        return

    # Where missing values have a side to themselves, that side must stay "is missing".
    if cut == 1 and bins[0] == missing_bin:
        larger_side = 1
    elif cut == len(bins) - 1 and bins[cut] == missing_bin:
        larger_side = 0
    tree.branch_start[index] = branch_start
    tree.branches[branch_start : branch_start + missing_bin] = larger_side
    for position in range(len(bins)):
        if bins[position] == missing_bin:
            tree.missing_child[index] = position >= cut
        else:
            tree.branches[branch_start + bins[position]] = position >= cut
