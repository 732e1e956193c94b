"""Grow a tree on every distinct value of every feature, depth first.

Categories and numbers of few values are tallied by bin, as in a forest. A bin for each value of any other
number would outgrow the cache, so those are swept in sorted order.
"""

import threading
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.engine.binning import Binned, bin_at, bin_columns, field_of
from app.engine.control import Control
from app.engine.cuts import Criterion, weighted_impurity
from app.engine.data import Column, TrainingSet
from app.engine.growing import (
    LEAST_GAIN,
    OUT_OF_ROOM,
    Limits,
    may_split,
    write_leaf,
    write_split,
)
from app.engine.histograms import Rows, rows_between, tally_rows
from app.engine.jit import Bytes, Flags, Floats, Indices, Ints, inline, kernel, unsigned
from app.engine.presorting import (
    BLANK,
    Presorted,
    divide,
    move_to,
    position_of,
    presort,
    signed,
    threshold_between_rows,
)
from app.engine.splitting import Node, Search, Split, SplitScratch, empty_split_scratch, find_split
from app.engine.sweeping import Cut, Sweep, best_cut_in_order, empty_sweep, start_node, write_sides
from app.engine.trees import MAX_DEPTH, NONE, Trees, copy_written, empty_tree

_MANY_CATEGORIES = 64
_MAX_EXHAUSTIVE = 12
_FEW_VALUES = 255
# A look at this many rows shows that most numbers have more values. With fewer rows, binning does not pay.
_FIRST_ROWS = 1024


class Table(NamedTuple):
    binned: Binned
    binned_features: Ints
    presorted: Presorted
    sorted_features: Ints
    target: Floats
    directions: Ints


class Span(NamedTuple):
    """Where a node's rows are in a thread's scratch memory."""

    start: int
    end: int


class _Task(NamedTuple):
    search: Search
    limits: Limits
    allowed: Flags  # per feature
    divides: bool  # whether a split hands its orders down to its children
    stop_flag: Bytes


class _Scratch(NamedTuple):
    rows: Rows  # two halves: a split moves its rows from the one to the other
    orders: Indices  # [number, entry], like the first half of `rows`
    spare: Indices
    moves: Indices  # per row of a node: first its side, and then its `move_to`
    splitting: SplitScratch
    sweep: Sweep
    total: Floats
    goes_right: Bytes  # per bin
    tried: Ints  # the allowed ones of the binned features
    # The stack of nodes to visit.
    pending: Ints  # [entry, (node, depth, start, end)]
    constant: Flags  # [entry, binned feature]


def prepare(data: TrainingSet, control: Control) -> Table:
    has_few = np.array(list(map(_has_few_values, data.columns, data.n_categories)))
    binned, swept = np.flatnonzero(has_few).astype(np.int32), np.flatnonzero(~has_few).astype(np.int32)
    columns, n_categories = [data.columns[each] for each in binned.tolist()], data.n_categories[binned]
    if not columns:  # binning needs one
        columns, n_categories = [np.zeros(data.n_rows, np.int32)], np.ones(1, np.int32)
    return Table(
        binned=bin_columns(
            replace(data, columns=columns, n_categories=n_categories), None, control.part(0, 0.2)
        ),
        binned_features=binned,
        presorted=presort([data.columns[each] for each in swept.tolist()], data.n_rows, control.part(0.2, 1)),
        sorted_features=swept,
        target=np.require(data.target, np.float64, ["C", "W"]),
        directions=data.directions,
    )


def _has_few_values(column: Column, n_categories: int) -> bool:
    if n_categories or len(column) <= _FIRST_ROWS:
        return bool(n_categories)
    return all(len(np.unique(values)) <= _FEW_VALUES for values in (column[:_FIRST_ROWS], column))


class ExactGrower:
    """Grows trees on one table. Threads may share it: each keeps its own scratch memory."""

    def __init__(self, table: Table, criterion: Criterion, limits: Limits, stop_flag: Bytes) -> None:
        directions = table.directions[table.binned_features]
        search = Search(criterion, directions, len(directions), False, _MANY_CATEGORIES, _MAX_EXHAUSTIVE)
        self._task = _Task(search, limits, np.ones(len(table.directions), np.bool_), True, stop_flag)
        self._table, self._local = table, threading.local()

    def grow(self, weights: Floats) -> Trees:
        """A tree on the rows that have a positive weight."""
        while (tree := self._grow(self._task, self.start(weights))) is None:
            self._local.room = self._empty_tree(n_branches=8 * len(self._local.room.branches))
        return tree

    def start(self, weights: Floats) -> Span:
        """Make the rows that have a positive weight this thread's root."""
        local = self._local
        if not hasattr(local, "scratch"):
            n_branches = max(1 << 16, int(self._table.binned.n_bins.max()))
            local.scratch, local.room = self._empty_scratch(), self._empty_tree(n_branches)
        return Span(0, _start(self._table, weights, local.scratch))

    def try_split(self, span: Span, allowed: Flags) -> Trees:
        """The best stump on the `allowed` features, whatever the limits."""
        return self._stump(span, allowed, divides=False)

    def split(self, span: Span, feature: int) -> tuple[Span, Span]:
        """The children of the best split on this feature, which must have one. They replace `span`."""
        n_left = int(
            self._stump(span, np.arange(len(self._task.allowed)) == feature, divides=True).samples[1]
        )
        n_rows = len(self._table.target)
        start = (span.start + n_rows) % (2 * n_rows)
        return Span(start, start + n_left), Span(start + n_left, start + span.end - span.start)

    def _stump(self, span: Span, allowed: Flags, divides: bool) -> Trees:
        limits = Limits(max_depth=1, min_split=2, min_decrease=0.0, min_loss=0.0)
        stump = self._grow(_Task(self._task.search, limits, allowed, divides, np.zeros(1, np.uint8)), span)
        assert stump is not None
        return stump

    def _grow(self, task: _Task, span: Span) -> Trees | None:
        """None if the room for branches is too small."""
        local = self._local
        n_nodes, n_branches = _grow(self._table, task, span, local.scratch, local.room)
        return None if n_nodes == OUT_OF_ROOM else copy_written(local.room, n_nodes, n_branches)

    def _empty_tree(self, n_branches: int) -> Trees:
        criterion, max_depth = self._task.search.criterion, self._task.limits.max_depth
        most_leaves = min(max(len(self._table.target) // criterion.min_leaf, 1), 2**max_depth)
        return empty_tree(2 * most_leaves, max(criterion.n_classes, 1), n_branches)

    def _empty_scratch(self) -> _Scratch:
        table, n_rows, depth = self._table, len(self._table.target), MAX_DEPTH + 2
        splitting = empty_split_scratch(table.binned, self._task.search.criterion.n_classes)
        return _Scratch(
            rows=Rows(np.empty(2 * n_rows, np.uint32), np.empty(2 * n_rows), np.empty(2 * n_rows)),
            orders=np.empty((len(table.sorted_features), n_rows + 1), np.uint32),
            spare=np.empty(n_rows + 1, np.uint32),
            moves=np.empty(n_rows, np.uint32),
            splitting=splitting,
            sweep=empty_sweep(n_rows, splitting.histograms.width),
            total=np.empty(splitting.histograms.width),
            goes_right=np.empty(table.binned.n_bins.max(), np.uint8),
            tried=np.empty(len(table.binned_features), np.int32),
            pending=np.empty((depth, 4), np.int32),
            constant=np.empty((depth, len(table.binned_features)), np.bool_),
        )


@kernel
def _start(table: Table, weights: Floats, scratch: _Scratch) -> int:
    rows, count = scratch.rows, 0
    for row, weight in enumerate(weights):
        slot = unsigned(count)
        rows.index[slot], rows.weight[slot], rows.target[slot] = row, weight, table.target[row]
        scratch.moves[row] = move_to(count, weight <= 0)
        count += weight > 0
    for number in range(len(scratch.orders)):
        divide(table.presorted.orders[number], scratch.moves, scratch.orders[number], scratch.spare)
    return count


@kernel
def _grow(table: Table, task: _Task, root: Span, scratch: _Scratch, tree: Trees) -> tuple[int, int]:
    """Write a tree into `tree`, and count its nodes and branches."""
    criterion, limits, total, half = task.search.criterion, task.limits, scratch.total, len(table.target)
    binned, n_tried = table.binned, _list_allowed(table.binned_features, task.allowed, scratch.tried)
    scratch.constant[0, :] = False
    _push(scratch, 0, 0, 0, root.start, root.end)
    top, n_nodes, n_branches = 0, 1, 0
    while top >= 0 and not task.stop_flag[0]:
        index, depth, start, end = scratch.pending[top]
        rows, first = rows_between(scratch.rows, start, end), start % half
        origin = 0.0 if criterion.n_classes else rows.target[0]
        node = Node(rows, total, origin, tally_rows(rows, origin, total), np.uint64(0), scratch.constant[top])
        impurity = weighted_impurity(criterion, total, node.sum_of_squares)
        write_leaf(tree, index, node, impurity)
        top -= 1
        if not may_split(criterion, limits, node, depth, impurity):
            continue
        split = find_split(binned, task.search, scratch.tried[:n_tried], node, scratch.splitting)
        number, cut = _sweep_numbers(table, task, node, first, split, scratch)
        if cut.gain <= LEAST_GAIN * impurity or cut.gain < limits.min_decrease * tree.weight[0]:
            continue

        if number == NONE:
            n_categories = binned.n_bins[split.feature] - 1 if binned.categorical[split.feature] else 0
            if n_branches + n_categories > len(tree.branches):
                return OUT_OF_ROOM, 0
            n_left = _sides_by_bin(binned, split, rows, scratch)
            write_split(tree, index, binned, split, n_left, n_nodes, n_branches)
            tree.feature[index], n_branches = table.binned_features[split.feature], n_branches + n_categories
        else:
            order = scratch.orders[number][first : first + end - start]
            n_left = write_sides(order, cut, scratch.moves)
            _write_cut(tree, index, table, number, order, cut, rows)
            tree.first_child[index], tree.n_children[index] = n_nodes, 2
        moved = (start + half) % (2 * half)
        _move_rows(rows, n_left, scratch, moved)
        if task.divides:
            _divide_orders(scratch, first, end - start)

        _push(scratch, top + 1, n_nodes + 1, depth + 1, moved + n_left, moved + end - start)
        _push(scratch, top + 2, n_nodes, depth + 1, moved, moved + n_left)
        for feature in range(len(node.constant)):
            scratch.constant[top + 2, feature] = node.constant[feature]
        top, n_nodes = top + 2, n_nodes + 2
    return n_nodes, n_branches


@inline
def _list_allowed(features: Ints, allowed: Flags, places: Ints) -> int:
    count = 0
    for place, feature in enumerate(features):
        places[count] = place
        count += allowed[feature]
    return count


@inline
def _push(scratch: _Scratch, entry: int, node: int, depth: int, start: int, end: int) -> None:
    pending = scratch.pending[entry]
    pending[0], pending[1], pending[2], pending[3] = node, depth, start, end


@inline
def _sweep_numbers(
    table: Table, task: _Task, node: Node, first: int, split: Split, scratch: _Scratch
) -> tuple[int, Cut]:
    """The sorted number that beats `split`, and its cut; or NONE, and that split's gain."""
    best_number, best = NONE, Cut(split.gain, 0, False)
    best_feature = table.binned_features[split.feature] if split.gain else NONE
    if len(table.sorted_features):
        start_node(scratch.sweep, node)
    for number, feature in enumerate(table.sorted_features):
        if task.allowed[feature]:
            order, direction = (
                scratch.orders[number][first : first + len(node.rows.index)],
                table.directions[feature],
            )
            cut = best_cut_in_order(
                task.search.criterion, direction, order, node.total, best.gain, scratch.sweep
            )
            if cut.gain > best.gain or (cut.gain == best.gain and feature < best_feature):
                best_number, best, best_feature = number, cut, feature
    return best_number, best


@inline
def _sides_by_bin(binned: Binned, split: Split, rows: Rows, scratch: _Scratch) -> int:
    """Write each row's side, and count those on the left."""
    for position in range(len(split.bins)):
        scratch.goes_right[split.bins[position]] = position >= split.cut
    field, n_left = field_of(binned, split.feature), len(rows.index)
    for row in range(len(rows.index)):
        scratch.moves[row] = side = scratch.goes_right[bin_at(binned, rows.index[row], field)]
        n_left -= side
    return n_left


@inline
def _move_rows(rows: Rows, n_left: int, scratch: _Scratch, start: int) -> None:
    """Copy the rows to `start`, from both ends and with no branch, and turn their sides into moves."""
    into, left, right = scratch.rows, 0, len(rows.index) - 1
    for row in range(len(rows.index)):
        side = signed(scratch.moves[row])
        place = left + ((right - left) & -side)
        slot = unsigned(start + place)
        into.index[slot], into.weight[slot] = rows.index[row], rows.weight[row]
        into.target[slot], scratch.moves[row] = rows.target[row], move_to(place - (n_left & -side), side)
        left, right = left + 1 - side, right - side


@inline
def _divide_orders(scratch: _Scratch, first: int, n_rows: int) -> None:
    for number in range(len(scratch.orders)):
        order = scratch.orders[number][first : first + n_rows]
        right = order[divide(order, scratch.moves, order, scratch.spare) :]
        for place in range(len(right)):
            right[place] = scratch.spare[place]


@inline
def _write_cut(
    tree: Trees, index: int, table: Table, number: int, order: Indices, cut: Cut, rows: Rows
) -> None:
    """Where the node has no blanks, they follow the side that has more rows."""
    below, above = rows.index[position_of(order[cut.place - 1])], rows.index[position_of(order[cut.place])]
    tree.feature[index] = table.sorted_features[number]
    tree.threshold[index] = threshold_between_rows(table.presorted, number, below, above)
    tree.missing_child[index] = not cut.blanks_left if order[-1] & BLANK else 2 * cut.place < len(order)
