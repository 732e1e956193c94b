"""Grow a binary tree, depth first. A forest splits its nodes by bin, and CART in a way of its own."""

from typing import Any, NamedTuple

import numpy as np

from app.engine.binning import Binned, field_of, threshold_between
from app.engine.cuts import Criterion, weighted_impurity
from app.engine.histograms import CLASSES, ROWS, SUM, WEIGHT, rows_between, tally_width
from app.engine.jit import Bits, Bytes, Flags, Floats, Ints, inline, inline_by_type
from app.engine.machine import aligned_zeros
from app.engine.random import random_bits
from app.engine.rows import deal, sum_up
from app.engine.splitting import Node, Search, Split, SplitScratch, find_split, mark_sides
from app.engine.trees import MAX_DEPTH, NONE, Trees

# A gain below this share of the node's impurity is rounding, not a difference.
_LEAST_GAIN = 1e-12
OUT_OF_ROOM = -1


class Limits(NamedTuple):
    """When to stop splitting."""

    max_depth: int
    min_split: int
    min_decrease: float  # of impurity, weighted by the node's share of the root
    min_loss: float  # in errors or squared error; no split below a node can save more than the node loses


class Task(NamedTuple):
    search: Search
    limits: Limits
    stop_flag: Bytes


class Root(NamedTuple):
    """Where a tree starts."""

    index: int  # type: ignore[assignment]  # of its node
    branch_start: int
    start: int  # of its rows
    end: int
    half: int  # a split moves its rows by this many places, to and fro
    seed: np.uint64


class Site(NamedTuple):
    """A node that may be split."""

    index: int  # type: ignore[assignment]
    branch_start: int
    start: int  # of its rows
    moved: int  # where they go
    least_gain: float


class Stack(NamedTuple):
    """The nodes yet to visit, and the total of the one in hand."""

    pending: Ints  # [entry, (node, depth, start, end)]
    seeds: Bits
    constant: Flags  # [entry, binned feature]
    total: Floats


class ByBin(NamedTuple):
    """What it takes to split a node on binned features."""

    binned: Binned
    features: Ints
    scratch: SplitScratch
    most_branches: int


def empty_stack(binned: Binned, n_classes: int) -> Stack:
    depth = MAX_DEPTH + 2
    return Stack(
        pending=np.empty((depth, 4), np.int32),
        seeds=np.empty(depth, np.uint64),
        constant=np.empty((depth, len(binned.n_bins)), np.bool_),
        total=aligned_zeros(tally_width(n_classes)),
    )


def count_most_nodes(n_rows: int, task: Task) -> int:
    return int(2 * min(max(n_rows // task.search.criterion.min_leaf, 1), 2**task.limits.max_depth) + 1)


@inline
def grow(task: Task, splitter: Any, all_rows: Any, root: Root, stack: Stack, tree: Trees) -> tuple[int, int]:
    """Write a tree into `tree`. Returns where its nodes and its branches end, or OUT_OF_ROOM for both."""
    criterion, limits, total = task.search.criterion, task.limits, stack.total
    top, n_nodes, n_branches = 0, root.index + 1, root.branch_start
    stack.constant[0, :] = False
    _push(stack, 0, root.index, 0, root.start, root.end, root.seed)
    while top >= 0 and not task.stop_flag[0]:
        if n_nodes + 2 > len(tree.feature) or n_branches + splitter.most_branches > len(tree.branches):
            return OUT_OF_ROOM, OUT_OF_ROOM
        index, depth, start, end = stack.pending[top]
        rows = rows_between(all_rows, start, end)
        origin, sum_of_squares = sum_up(rows, criterion.n_classes, total)
        node = Node(rows, total, origin, sum_of_squares, stack.seeds[top], stack.constant[top])
        impurity = weighted_impurity(criterion, total, sum_of_squares)
        _write_leaf(tree, index, node, impurity)
        top -= 1
        if not _may_split(criterion, limits, node, depth, impurity):
            continue
        moved = start + root.half if start < root.half else start - root.half
        least_gain = max(_LEAST_GAIN * impurity, limits.min_decrease * tree.weight[root.index])
        site = Site(index, n_branches, start, moved, least_gain)
        n_left, n_new_branches = split_node(splitter, task.search, node, site, all_rows, tree)
        if not n_left:
            continue

        tree.first_child[index], tree.n_children[index], middle = n_nodes, 2, moved + n_left
        _push(stack, top + 1, n_nodes + 1, depth + 1, middle, moved + end - start, random_bits(node.seed, -2))
        _push(stack, top + 2, n_nodes, depth + 1, moved, middle, random_bits(node.seed, -3))
        for feature in range(len(node.constant)):
            stack.constant[top + 2, feature] = node.constant[feature]
        top, n_nodes, n_branches = top + 2, n_nodes + 2, n_branches + n_new_branches
    return n_nodes, n_branches


@inline_by_type
def split_node(
    splitter: ByBin, search: Search, node: Node, site: Site, all_rows: Any, tree: Trees
) -> tuple[int, int]:
    """Write the split and move the rows. Counts those on the left (0 if it stays a leaf), and branches."""
    binned = splitter.binned
    split = find_split(binned, search, splitter.features, node, splitter.scratch)
    if not is_worth_it(split.gain, site):
        return 0, 0
    mark_sides(split, splitter.scratch.goes_right)
    into = rows_between(all_rows, site.moved, site.moved + len(node.rows.index))
    n_left = deal(binned, field_of(binned, split.feature), splitter.scratch.goes_right, node.rows, into)
    return n_left, write_split(tree, site, binned, split, n_left)


@inline
def is_worth_it(gain: float, site: Site) -> bool:
    return gain > 0 and gain >= site.least_gain


@inline
def _push(stack: Stack, entry: int, node: int, depth: int, start: int, end: int, seed: np.uint64) -> None:
    pending = stack.pending[entry]
    pending[0], pending[1], pending[2], pending[3] = node, depth, start, end
    stack.seeds[entry] = seed


@inline
def _may_split(criterion: Criterion, limits: Limits, node: Node, depth: int, impurity: float) -> bool:
    total = node.total
    if depth >= limits.max_depth or total[ROWS] < max(limits.min_split, 2 * criterion.min_leaf):
        return False
    if criterion.n_classes == 0:
        return impurity > limits.min_loss
    heaviest = max(total[SUM], total[WEIGHT] - total[SUM]) if criterion.n_classes == 2 else 0.0
    for amount in total[CLASSES:]:
        heaviest = max(heaviest, amount)
    return bool(total[WEIGHT] - heaviest > max(limits.min_loss, _LEAST_GAIN * total[WEIGHT]))


@inline
def _write_leaf(tree: Trees, index: int, node: Node, impurity: float) -> None:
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
def write_split(tree: Trees, site: Site, binned: Binned, split: Split, left_rows: int) -> int:
    """Values that no training row brought here follow the side that has more rows. Counts the branches."""
    index, branch_start = site.index, site.branch_start
    feature, bins, cut = split.feature, split.bins, split.cut
    missing_bin = binned.n_bins[feature] - 1
    larger_side = int(2 * left_rows < tree.samples[index])
    tree.feature[index], tree.missing_child[index] = feature, larger_side
    if not binned.categorical[feature]:
        if bins[0] == missing_bin or bins[len(bins) - 1] == missing_bin:
            tree.missing_child[index] = bins[0] != missing_bin
        alone = bins[cut] == missing_bin
        tree.threshold[index] = (
            np.inf if alone else threshold_between(binned, feature, bins[cut - 1], bins[cut])
        )
        return 0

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
    return int(missing_bin)
