"""Grow a binary tree depth first. Forests and CART share this loop, and each supplies its own splitter."""

from typing import Any, NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt8Array, UInt64Array
from app.engine.compiled.intrinsics import aligned_zeros
from app.engine.compiled.jit import generic, inline
from app.engine.compiled.random import random_bits
from app.engine.growing.binning import BinnedData, threshold_between
from app.engine.growing.criteria import Criterion, weighted_impurity
from app.engine.growing.partition import make_router, partition
from app.engine.growing.rows import (
    CLASSES,
    N_BANKS,
    ROWS,
    SUM,
    WEIGHT,
    Rows,
    node_statistics,
    slice_rows,
    stats_width,
)
from app.engine.growing.splitter import Node, Split, SplitParams, SplitScratch, find_split
from app.engine.tree.nodes import MAX_DEPTH, NONE, Trees

# A gain below this share of the node's impurity is rounding, not a difference.
_MIN_GAIN = 1e-12
BUFFER_FULL = -1


class StoppingRules(NamedTuple):
    """These rules say when a node stays a leaf."""

    max_depth: int
    min_split: int
    min_decrease: float  # of impurity, weighted by the node's share of the root
    min_loss: float  # in errors or squared error; no split below a node can save more than the node loses


class GrowerConfig(NamedTuple):
    """This is the configuration that all trees of one grower share."""

    split_params: SplitParams
    stopping: StoppingRules
    stop_flag: UInt8Array


class RootRange(NamedTuple):
    """This says where a tree's nodes and branches start in their buffers, and which rows it grows on."""

    index: int  # type: ignore[assignment]  # of its node
    branch_start: int
    start: int  # of its rows
    end: int
    half: int  # the row buffer has two halves of this size, and a split moves rows to the other
    seed: np.uint64


class OpenNode(NamedTuple):
    """This is a leaf that may still be split."""

    index: int  # type: ignore[assignment]
    branch_start: int
    start: int  # of its rows
    destination: int  # where its rows go when it is split
    min_gain: float


class NodeStack(NamedTuple):
    """This stack holds the nodes that are yet to be visited, and the statistics of the current one."""

    pending: IntArray  # [entry, (node, depth, start, end)]
    seeds: UInt64Array
    constant: BoolArray  # [entry, binned feature]
    total: FloatArray
    banks: FloatArray  # for `node_statistics`


class HistogramSplitter(NamedTuple):
    """This splitter searches histograms of binned features."""

    binned: BinnedData
    features: IntArray
    scratch: SplitScratch
    max_branches: int


def empty_stack(binned: BinnedData, n_classes: int) -> NodeStack:
    """Return a stack that is deep enough for any tree."""
    depth = MAX_DEPTH + 2
    return NodeStack(
        pending=np.empty((depth, 4), np.int32),
        seeds=np.empty(depth, np.uint64),
        constant=np.empty((depth, len(binned.n_bins)), np.bool_),
        total=aligned_zeros(stats_width(n_classes)),
        banks=aligned_zeros(N_BANKS * stats_width(n_classes)),
    )


def count_max_nodes(n_rows: int, config: GrowerConfig) -> int:
    """Return an upper bound on the number of nodes in a tree on `n_rows` rows."""
    return int(
        2 * min(max(n_rows // config.split_params.criterion.min_leaf, 1), 2**config.stopping.max_depth) + 1
    )


@inline
def grow_tree(
    config: GrowerConfig, splitter: Any, all_rows: Rows, root: RootRange, stack: NodeStack, tree: Trees
) -> tuple[int, int]:
    """Grow one tree into the buffer `tree`. Return where its nodes and branches end, or BUFFER_FULL twice."""
    criterion, stopping, total = config.split_params.criterion, config.stopping, stack.total
    top, n_nodes, n_branches = 0, root.index + 1, root.branch_start
    stack.constant[0, :] = False
    _push(stack, 0, root.index, 0, root.start, root.end, root.seed)
    while top >= 0 and not config.stop_flag[0]:
        if n_nodes + 2 > len(tree.feature) or n_branches + splitter.max_branches > len(tree.branches):
            return BUFFER_FULL, BUFFER_FULL
        index, depth, start, end = stack.pending[top]
        rows = slice_rows(all_rows, start, end)
        target_offset, sum_of_squares = node_statistics(rows, total, stack.banks)
        node = Node(rows, total, target_offset, sum_of_squares, stack.seeds[top], stack.constant[top])
        impurity = weighted_impurity(criterion, total, sum_of_squares)
        _write_leaf(tree, index, node, impurity)
        top -= 1
        if not _may_split(criterion, stopping, node, depth, impurity):
            continue
        destination = start + root.half if start < root.half else start - root.half
        min_gain = max(_MIN_GAIN * impurity, stopping.min_decrease * tree.weight[root.index])
        open_node = OpenNode(index, n_branches, start, destination, min_gain)
        n_left, n_new_branches = split_node(splitter, config.split_params, node, open_node, all_rows, tree)
        if not n_left:
            continue

        tree.first_child[index], tree.n_children[index], middle = n_nodes, 2, destination + n_left
        _push(
            stack,
            top + 1,
            n_nodes + 1,
            depth + 1,
            middle,
            destination + end - start,
            random_bits(node.seed, -2),
        )
        _push(stack, top + 2, n_nodes, depth + 1, destination, middle, random_bits(node.seed, -3))
        for feature in range(len(node.constant)):
            stack.constant[top + 2, feature] = node.constant[feature]
        top, n_nodes, n_branches = top + 2, n_nodes + 2, n_branches + n_new_branches
    return n_nodes, n_branches


@generic
def split_node(
    splitter: HistogramSplitter,
    split_params: SplitParams,
    node: Node,
    open_node: OpenNode,
    all_rows: Rows,
    tree: Trees,
) -> tuple[int, int]:
    """Find a node's best split, write it to `tree`, and partition the node's rows.

    Return the size of the left child, which is 0 if the node stays a leaf, and the number of `branches`
    written.
    """
    binned = splitter.binned
    split = find_split(binned, split_params, splitter.features, node, splitter.scratch)
    if not has_enough_gain(split.gain, open_node):
        return 0, 0
    out = slice_rows(all_rows, open_node.destination, open_node.destination + len(node.rows.offset))
    n_left = partition(make_router(binned, split, splitter.scratch.goes_right), node.rows, out)
    return n_left, write_split(tree, open_node, binned, split, n_left)


@inline
def has_enough_gain(gain: float, open_node: OpenNode) -> bool:
    """Return whether a split with this gain may be made."""
    return gain > 0 and gain >= open_node.min_gain


@inline
def _push(stack: NodeStack, entry: int, node: int, depth: int, start: int, end: int, seed: np.uint64) -> None:
    pending = stack.pending[entry]
    pending[0], pending[1], pending[2], pending[3] = node, depth, start, end
    stack.seeds[entry] = seed


@inline
def _may_split(
    criterion: Criterion, stopping: StoppingRules, node: Node, depth: int, impurity: float
) -> bool:
    total = node.total
    if depth >= stopping.max_depth or total[ROWS] < max(stopping.min_split, 2 * criterion.min_leaf):
        return False
    if criterion.n_classes == 0:
        return impurity > stopping.min_loss
    heaviest = max(total[SUM], total[WEIGHT] - total[SUM]) if criterion.n_classes == 2 else 0.0
    for class_weight in total[CLASSES:]:
        heaviest = max(heaviest, class_weight)
    return bool(total[WEIGHT] - heaviest > max(stopping.min_loss, _MIN_GAIN * total[WEIGHT]))


@inline
def _write_leaf(tree: Trees, index: int, node: Node, impurity: float) -> None:
    total, value = node.total, tree.value[index]
    tree.feature[index] = tree.branch_start[index] = NONE
    tree.threshold[index] = tree.first_child[index] = tree.n_children[index] = tree.missing_child[index] = 0
    tree.samples[index], tree.weight[index] = total[ROWS], total[WEIGHT]
    tree.impurity[index] = impurity / total[WEIGHT]
    if len(value) == 1:
        value[0] = node.target_offset + total[SUM] / total[WEIGHT]
    elif len(value) == 2:
        value[0], value[1] = (total[WEIGHT] - total[SUM]) / total[WEIGHT], total[SUM] / total[WEIGHT]
    else:
        for label in range(len(value)):
            value[label] = min(total[CLASSES + label] / total[WEIGHT], 1.0)


@inline
def write_split(tree: Trees, open_node: OpenNode, binned: BinnedData, split: Split, left_rows: int) -> int:
    """Write a histogram split to `tree`, and return the number of `branches` written.

    Categories and missing values that no training row brought to this node follow the larger child.
    """
    index, branch_start = open_node.index, open_node.branch_start
    feature, bins, n_left_bins = split.feature, split.bins, split.n_left_bins
    missing_bin = binned.n_bins[feature] - 1
    larger_child = int(2 * left_rows < tree.samples[index])
    tree.feature[index], tree.missing_child[index] = feature, larger_child
    if not binned.categorical[feature]:
        if bins[0] == missing_bin or bins[len(bins) - 1] == missing_bin:
            tree.missing_child[index] = bins[0] != missing_bin
        isolates_missing = bins[n_left_bins] == missing_bin
        tree.threshold[index] = (
            np.inf
            if isolates_missing
            else threshold_between(binned, feature, bins[n_left_bins - 1], bins[n_left_bins])
        )
        return 0

    # If missing values have a child to themselves, that child must still mean "is missing".
    if n_left_bins == 1 and bins[0] == missing_bin:
        larger_child = 1
    elif n_left_bins == len(bins) - 1 and bins[n_left_bins] == missing_bin:
        larger_child = 0
    tree.branch_start[index] = branch_start
    tree.branches[branch_start : branch_start + missing_bin] = larger_child
    for position in range(len(bins)):
        if bins[position] == missing_bin:
            tree.missing_child[index] = position >= n_left_bins
        else:
            tree.branches[branch_start + bins[position]] = position >= n_left_bins
    return int(missing_bin)
