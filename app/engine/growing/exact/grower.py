"""Grow a CART tree with exact splits: every distinct value of every feature is tried.

Categorical features, and numeric ones with few values, use histograms with a bin per value. For other numeric
features such a histogram would outgrow the cache, so their rows are scanned in presorted order.
"""

import threading
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt8Array, UInt32Array
from app.engine.compiled.jit import inline, kernel, signed, specialization
from app.engine.control import Control
from app.engine.data import Column, TrainingSet
from app.engine.growing.binning import BinnedData, bin_columns, row_offset
from app.engine.growing.criteria import Criterion
from app.engine.growing.exact.presorting import (
    MISSING,
    PresortedData,
    encode_move,
    partition_order,
    presort,
    row_of,
    threshold_between_rows,
)
from app.engine.growing.exact.splitter import (
    ScanScratch,
    SortedSplit,
    assign_children,
    best_sorted_split,
    empty_scan_scratch,
    load_node,
)
from app.engine.growing.grower import (
    BUFFER_FULL,
    GrowerConfig,
    NodeStack,
    OpenNode,
    RootRange,
    StoppingRules,
    count_max_nodes,
    empty_stack,
    grow_tree,
    has_enough_gain,
    split_node,
    write_split,
)
from app.engine.growing.partition import child_of, make_router
from app.engine.growing.rows import Rows, copy_row, empty_rows, stats_width, write_row
from app.engine.growing.splitter import (
    Node,
    Split,
    SplitParams,
    SplitScratch,
    empty_split_scratch,
    find_split,
)
from app.engine.tree.nodes import NONE, Trees, copy_trimmed, empty_tree

_MANY_CATEGORIES = 64
_MAX_EXHAUSTIVE = 12
_FEW_VALUES = 255
# This many rows show that most numeric features have more values. With fewer rows, binning is not worth it.
_FIRST_ROWS = 1024


class ExactData(NamedTuple):
    """This is a training set prepared for exact splits. Each feature is either binned or presorted."""

    binned: BinnedData
    binned_features: IntArray
    presorted: PresortedData
    sorted_features: IntArray
    target: FloatArray
    monotone_constraints: IntArray


class RowRange(NamedTuple):
    """This range locates a node's rows in a thread's scratch memory."""

    start: int
    end: int


class _Scratch(NamedTuple):
    rows: Rows  # two halves: a split moves its rows from the one to the other
    orders: UInt32Array  # [presorted column, entry], aligned with the first half of `rows`
    spare: UInt32Array
    moves: UInt32Array  # per row of a node: first its child, and then its `encode_move`
    splitting: SplitScratch
    scan: ScanScratch
    tried: IntArray  # the allowed ones of the binned features
    stack: NodeStack


class _ExactSplitter(NamedTuple):
    """This splitter tries every value of the allowed features."""

    table: ExactData
    allowed: BoolArray  # per feature
    partitions_orders: bool  # whether a split hands its orders down to its children
    scratch: _Scratch
    max_branches: int


def prepare_exact_data(data: TrainingSet, control: Control) -> ExactData:
    """Bin the features that have few values, and presort the others."""
    has_few = np.array(list(map(_has_few_values, data.columns, data.n_categories)))
    binned = np.flatnonzero(has_few).astype(np.int32)
    presorted_features = np.flatnonzero(~has_few).astype(np.int32)
    columns, n_categories = [data.columns[each] for each in binned.tolist()], data.n_categories[binned]
    if not columns:  # binning needs one
        columns, n_categories = [np.zeros(data.n_rows, np.int32)], np.ones(1, np.int32)
    return ExactData(
        binned=bin_columns(
            replace(data, columns=columns, n_categories=n_categories), None, control.part(0, 0.2)
        ),
        binned_features=binned,
        presorted=presort(
            [data.columns[each] for each in presorted_features.tolist()], data.n_rows, control.part(0.2, 1)
        ),
        sorted_features=presorted_features,
        target=np.require(data.target, np.float64, ["C", "W"]),
        monotone_constraints=data.monotone_constraints,
    )


def _has_few_values(column: Column, n_categories: int) -> bool:
    if n_categories or len(column) <= _FIRST_ROWS:
        return bool(n_categories)
    return all(len(np.unique(values)) <= _FEW_VALUES for values in (column[:_FIRST_ROWS], column))


class ExactGrower:
    """This grows exact trees on one table. Threads may share it: each keeps its own scratch memory."""

    def __init__(
        self, table: ExactData, criterion: Criterion, stopping: StoppingRules, stop_flag: UInt8Array
    ) -> None:
        monotone_constraints = table.monotone_constraints[table.binned_features]
        split_params = SplitParams(
            criterion,
            monotone_constraints,
            len(monotone_constraints),
            False,
            _MANY_CATEGORIES,
            _MAX_EXHAUSTIVE,
        )
        self._config, self._table, self._local = (
            GrowerConfig(split_params, stopping, stop_flag),
            table,
            threading.local(),
        )
        self._max_branches = int(table.binned.n_bins.max())

    def grow(self, weights: FloatArray) -> Trees:
        """Grow a tree on the rows that have a positive weight."""
        every_feature = np.ones(len(self._table.monotone_constraints), np.bool_)
        while (tree := self._grow(self._config, self.start(weights), every_feature, True)) is None:
            self._local.buffer = self._empty_tree(n_branches=8 * len(self._local.buffer.branches))
        return tree

    def start(self, weights: FloatArray) -> RowRange:
        """Make the rows that have a positive weight this thread's root node, and return their range."""
        local = self._local
        if not hasattr(local, "scratch"):
            n_branches = max(1 << 16, 2 * self._max_branches)
            local.scratch, local.buffer = self._empty_scratch(), self._empty_tree(n_branches)
        return RowRange(0, _init_root(self._table, weights, local.scratch))

    def try_split(self, row_range: RowRange, allowed: BoolArray) -> Trees:
        """Return the best stump on the `allowed` features, ignoring the stopping rules."""
        return self._stump(row_range, allowed, partitions_orders=False)

    def split(self, row_range: RowRange, feature: int) -> tuple[RowRange, RowRange]:
        """Split a node on `feature`, which must have a split, and return the children's ranges.

        The node's own range is invalid afterwards.
        """
        n_left = int(
            self._stump(
                row_range, np.arange(len(self._table.monotone_constraints)) == feature, partitions_orders=True
            ).samples[1]
        )
        n_rows = len(self._table.target)
        start = (row_range.start + n_rows) % (2 * n_rows)
        return RowRange(start, start + n_left), RowRange(
            start + n_left, start + row_range.end - row_range.start
        )

    def _stump(self, row_range: RowRange, allowed: BoolArray, partitions_orders: bool) -> Trees:
        stopping = StoppingRules(max_depth=1, min_split=2, min_decrease=0.0, min_loss=0.0)
        stump = self._grow(
            GrowerConfig(self._config.split_params, stopping, np.zeros(1, np.uint8)),
            row_range,
            allowed,
            partitions_orders,
        )
        assert stump is not None
        return stump

    def _grow(
        self, config: GrowerConfig, row_range: RowRange, allowed: BoolArray, partitions_orders: bool
    ) -> Trees | None:
        """Grow a tree, or return None if the buffer for branches is too small."""
        scratch, buffer = self._local.scratch, self._local.buffer
        n_nodes, n_branches = _grow(
            config,
            _ExactSplitter(self._table, allowed, partitions_orders, scratch, self._max_branches),
            row_range,
            buffer,
        )
        return None if n_nodes == BUFFER_FULL else copy_trimmed(buffer, n_nodes, n_branches)

    def _empty_tree(self, n_branches: int) -> Trees:
        n_nodes = count_max_nodes(len(self._table.target), self._config)
        return empty_tree(n_nodes, max(self._config.split_params.criterion.n_classes, 1), n_branches)

    def _empty_scratch(self) -> _Scratch:
        table = self._table
        n_rows = len(self._table.target)
        n_classes = self._config.split_params.criterion.n_classes
        return _Scratch(
            rows=empty_rows(2 * n_rows, n_classes),
            orders=np.empty((len(table.sorted_features), n_rows + 1), np.uint32),
            spare=np.empty(n_rows + 1, np.uint32),
            moves=np.empty(n_rows, np.uint32),
            splitting=empty_split_scratch(table.binned, n_classes),
            scan=empty_scan_scratch(n_rows, stats_width(n_classes)),
            tried=np.empty(len(table.binned_features), np.int32),
            stack=empty_stack(table.binned, n_classes),
        )


@kernel
def _init_root(table: ExactData, weights: FloatArray, scratch: _Scratch) -> int:
    rows, count = scratch.rows, 0
    for row, weight in enumerate(weights):
        write_row(rows, count, row_offset(table.binned, row), weight, table.target[row])
        scratch.moves[row] = encode_move(count, weight <= 0)
        count += weight > 0
    for column in range(len(scratch.orders)):
        partition_order(table.presorted.orders[column], scratch.moves, scratch.orders[column], scratch.spare)
    return count


@kernel
def _grow(
    config: GrowerConfig, splitter: _ExactSplitter, row_range: RowRange, tree: Trees
) -> tuple[int, int]:
    root = RootRange(0, 0, row_range.start, row_range.end, len(splitter.table.target), np.uint64(0))
    return grow_tree(config, splitter, splitter.scratch.rows, root, splitter.scratch.stack, tree)


@specialization(split_node, _ExactSplitter)
def _split_node(
    splitter: _ExactSplitter,
    split_params: SplitParams,
    node: Node,
    open_node: OpenNode,
    all_rows: Rows,
    tree: Trees,
) -> tuple[int, int]:
    table, allowed, partitions_orders, scratch, _ = splitter
    rows, first = node.rows, min(open_node.start, open_node.destination)
    tried = scratch.tried[: _list_allowed(table.binned_features, allowed, scratch.tried)]
    split = find_split(table.binned, split_params, tried, node, scratch.splitting)
    column, sorted_split = _search_sorted_features(splitter, split_params.criterion, node, first, split)
    if not has_enough_gain(sorted_split.gain, open_node):
        return 0, 0
    if column == NONE:
        n_left = _assign_children_by_bin(table.binned, split, rows, scratch)
        n_branches = write_split(tree, open_node, table.binned, split, n_left)
        tree.feature[open_node.index] = table.binned_features[split.feature]
    else:
        order = scratch.orders[column][first : first + len(rows.offset)]
        n_left, n_branches = assign_children(order, sorted_split, scratch.moves), 0
        _write_sorted_split(tree, open_node.index, table, column, order, sorted_split, rows)
    _move_rows(rows, n_left, scratch, open_node.destination)
    if partitions_orders:
        _partition_orders(scratch, first, len(rows.offset))
    return n_left, n_branches


@inline
def _list_allowed(features: IntArray, allowed: BoolArray, positions: IntArray) -> int:
    count = 0
    for position, feature in enumerate(features):
        positions[count] = position
        count += allowed[feature]
    return count


@inline
def _search_sorted_features(
    splitter: _ExactSplitter, criterion: Criterion, node: Node, first: int, split: Split
) -> tuple[int, SortedSplit]:
    """Return the presorted column whose split beats `split`, and that split.

    If there is none, return NONE and the gain of `split`.
    """
    table, scratch = splitter.table, splitter.scratch
    best_column, best = NONE, SortedSplit(split.gain, 0, False)
    best_feature = table.binned_features[split.feature] if split.gain else NONE
    if len(table.sorted_features):
        load_node(scratch.scan, node)
    for column, feature in enumerate(table.sorted_features):
        if splitter.allowed[feature]:
            order = scratch.orders[column][first : first + len(node.rows.offset)]
            direction = table.monotone_constraints[feature]
            sorted_split = best_sorted_split(criterion, direction, order, node.total, best.gain, scratch.scan)
            if sorted_split.gain > best.gain or (sorted_split.gain == best.gain and feature < best_feature):
                best_column, best, best_feature = column, sorted_split, feature
    return best_column, best


@inline
def _assign_children_by_bin(binned: BinnedData, split: Split, rows: Rows, scratch: _Scratch) -> int:
    """Write each row's child to `scratch.moves`, and return the size of the left child."""
    router, n_left = make_router(binned, split, scratch.splitting.goes_right), len(rows.offset)
    for row in range(len(rows.offset)):
        scratch.moves[row] = side = child_of(router, rows.offset[row])
        n_left -= side
    return n_left


@inline
def _move_rows(rows: Rows, n_left: int, scratch: _Scratch, start: int) -> None:
    """Partition the rows to `start`, with no branch, and replace each row's child by its `encode_move`."""
    out, left, right = scratch.rows, 0, len(rows.offset) - 1
    for row in range(len(rows.offset)):
        side = signed(scratch.moves[row])
        position = left + ((right - left) & -side)
        copy_row(rows, row, out, start + position)
        scratch.moves[row] = encode_move(position - (n_left & -side), side)
        left, right = left + 1 - side, right - side


@inline
def _partition_orders(scratch: _Scratch, first: int, n_rows: int) -> None:
    for column in range(len(scratch.orders)):
        order = scratch.orders[column][first : first + n_rows]
        right = order[partition_order(order, scratch.moves, order, scratch.spare) :]
        for position in range(len(right)):
            right[position] = scratch.spare[position]


@inline
def _write_sorted_split(
    tree: Trees,
    index: int,
    table: ExactData,
    column: int,
    order: UInt32Array,
    sorted_split: SortedSplit,
    rows: Rows,
) -> None:
    """Write a presorted feature's split. If the node has no missing values, they follow the larger child."""
    below = rows.offset[row_of(order[sorted_split.position - 1])] // table.binned.row_stride
    above = rows.offset[row_of(order[sorted_split.position])] // table.binned.row_stride
    tree.feature[index] = table.sorted_features[column]
    tree.threshold[index] = threshold_between_rows(table.presorted, column, below, above)
    tree.missing_child[index] = (
        not sorted_split.missing_left if order[-1] & MISSING else 2 * sorted_split.position < len(order)
    )
