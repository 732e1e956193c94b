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
from app.engine.cuts import Criterion
from app.engine.data import Column, TrainingSet
from app.engine.growing import (
    OUT_OF_ROOM,
    Limits,
    Root,
    Site,
    Stack,
    Task,
    count_most_nodes,
    empty_stack,
    grow,
    is_worth_it,
    split_node,
    write_split,
)
from app.engine.histograms import Rows
from app.engine.jit import Bytes, Flags, Floats, Indices, Ints, inline, kernel, unsigned, variant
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
from app.engine.rows import empty_rows
from app.engine.splitting import (
    Node,
    Search,
    Split,
    SplitScratch,
    empty_split_scratch,
    find_split,
    mark_sides,
)
from app.engine.sweeping import Cut, Sweep, best_cut_in_order, empty_sweep, start_node, write_sides
from app.engine.trees import NONE, Trees, copy_written, empty_tree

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


class _Scratch(NamedTuple):
    rows: Rows  # two halves: a split moves its rows from the one to the other
    orders: Indices  # [number, entry], like the first half of `rows`
    spare: Indices
    moves: Indices  # per row of a node: first its side, and then its `move_to`
    splitting: SplitScratch
    sweep: Sweep
    tried: Ints  # the allowed ones of the binned features
    stack: Stack


class _Exactly(NamedTuple):
    """What it takes to split a node on every value."""

    table: Table
    allowed: Flags  # per feature
    divides: bool  # whether a split hands its orders down to its children
    scratch: _Scratch
    most_branches: int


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
        self._task, self._table, self._local = Task(search, limits, stop_flag), table, threading.local()
        self._most_branches = int(table.binned.n_bins.max())

    def grow(self, weights: Floats) -> Trees:
        """A tree on the rows that have a positive weight."""
        every_feature = np.ones(len(self._table.directions), np.bool_)
        while (tree := self._grow(self._task, self.start(weights), every_feature, True)) is None:
            self._local.room = self._empty_tree(n_branches=8 * len(self._local.room.branches))
        return tree

    def start(self, weights: Floats) -> Span:
        """Make the rows that have a positive weight this thread's root."""
        local = self._local
        if not hasattr(local, "scratch"):
            n_branches = max(1 << 16, 2 * self._most_branches)
            local.scratch, local.room = self._empty_scratch(), self._empty_tree(n_branches)
        return Span(0, _start(self._table, weights, local.scratch))

    def try_split(self, span: Span, allowed: Flags) -> Trees:
        """The best stump on the `allowed` features, whatever the limits."""
        return self._stump(span, allowed, divides=False)

    def split(self, span: Span, feature: int) -> tuple[Span, Span]:
        """The children of the best split on this feature, which must have one. They replace `span`."""
        n_left = int(
            self._stump(span, np.arange(len(self._table.directions)) == feature, divides=True).samples[1]
        )
        n_rows = len(self._table.target)
        start = (span.start + n_rows) % (2 * n_rows)
        return Span(start, start + n_left), Span(start + n_left, start + span.end - span.start)

    def _stump(self, span: Span, allowed: Flags, divides: bool) -> Trees:
        limits = Limits(max_depth=1, min_split=2, min_decrease=0.0, min_loss=0.0)
        stump = self._grow(Task(self._task.search, limits, np.zeros(1, np.uint8)), span, allowed, divides)
        assert stump is not None
        return stump

    def _grow(self, task: Task, span: Span, allowed: Flags, divides: bool) -> Trees | None:
        """None if the room for branches is too small."""
        scratch, room = self._local.scratch, self._local.room
        n_nodes, n_branches = _grow(
            task, _Exactly(self._table, allowed, divides, scratch, self._most_branches), span, room
        )
        return None if n_nodes == OUT_OF_ROOM else copy_written(room, n_nodes, n_branches)

    def _empty_tree(self, n_branches: int) -> Trees:
        n_nodes = count_most_nodes(len(self._table.target), self._task)
        return empty_tree(n_nodes, max(self._task.search.criterion.n_classes, 1), n_branches)

    def _empty_scratch(self) -> _Scratch:
        table, n_rows, n_classes = self._table, len(self._table.target), self._task.search.criterion.n_classes
        splitting = empty_split_scratch(table.binned, n_classes)
        return _Scratch(
            rows=empty_rows(2 * n_rows),
            orders=np.empty((len(table.sorted_features), n_rows + 1), np.uint32),
            spare=np.empty(n_rows + 1, np.uint32),
            moves=np.empty(n_rows, np.uint32),
            splitting=splitting,
            sweep=empty_sweep(n_rows, splitting.histograms.width),
            tried=np.empty(len(table.binned_features), np.int32),
            stack=empty_stack(table.binned, n_classes),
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
def _grow(task: Task, splitter: _Exactly, span: Span, tree: Trees) -> tuple[int, int]:
    root = Root(0, 0, span.start, span.end, len(splitter.table.target), np.uint64(0))
    return grow(task, splitter, splitter.scratch.rows, root, splitter.scratch.stack, tree)


@variant(split_node, _Exactly)
def _split_node(
    splitter: _Exactly, search: Search, node: Node, site: Site, all_rows: Rows, tree: Trees
) -> tuple[int, int]:
    table, allowed, divides, scratch, _ = splitter
    rows, first = node.rows, min(site.start, site.moved)
    tried = scratch.tried[: _list_allowed(table.binned_features, allowed, scratch.tried)]
    split = find_split(table.binned, search, tried, node, scratch.splitting)
    number, cut = _sweep_numbers(splitter, search.criterion, node, first, split)
    if not is_worth_it(cut.gain, site):
        return 0, 0
    if number == NONE:
        n_left = _sides_by_bin(table.binned, split, rows, scratch)
        n_branches = write_split(tree, site, table.binned, split, n_left)
        tree.feature[site.index] = table.binned_features[split.feature]
    else:
        order = scratch.orders[number][first : first + len(rows.index)]
        n_left, n_branches = write_sides(order, cut, scratch.moves), 0
        _write_cut(tree, site.index, table, number, order, cut, rows)
    _move_rows(rows, n_left, scratch, site.moved)
    if divides:
        _divide_orders(scratch, first, len(rows.index))
    return n_left, n_branches


@inline
def _list_allowed(features: Ints, allowed: Flags, places: Ints) -> int:
    count = 0
    for place, feature in enumerate(features):
        places[count] = place
        count += allowed[feature]
    return count


@inline
def _sweep_numbers(
    splitter: _Exactly, criterion: Criterion, node: Node, first: int, split: Split
) -> tuple[int, Cut]:
    """The sorted number that beats `split`, and its cut; or NONE, and that split's gain."""
    table, scratch = splitter.table, splitter.scratch
    best_number, best = NONE, Cut(split.gain, 0, False)
    best_feature = table.binned_features[split.feature] if split.gain else NONE
    if len(table.sorted_features):
        start_node(scratch.sweep, node)
    for number, feature in enumerate(table.sorted_features):
        if splitter.allowed[feature]:
            order, direction = (
                scratch.orders[number][first : first + len(node.rows.index)],
                table.directions[feature],
            )
            cut = best_cut_in_order(criterion, direction, order, node.total, best.gain, scratch.sweep)
            if cut.gain > best.gain or (cut.gain == best.gain and feature < best_feature):
                best_number, best, best_feature = number, cut, feature
    return best_number, best


@inline
def _sides_by_bin(binned: Binned, split: Split, rows: Rows, scratch: _Scratch) -> int:
    """Write each row's side, and count those on the left."""
    goes_right = scratch.splitting.goes_right
    mark_sides(split, goes_right)
    field, n_left = field_of(binned, split.feature), len(rows.index)
    for row in range(len(rows.index)):
        scratch.moves[row] = side = goes_right[bin_at(binned, rows.index[row], field)]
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
