"""Search for the cheapest changes to a row that bring a model's score into a goal's range.

Sets of axes are searched one at a time, the smallest first. One or two axes make a grid, whose every cell is
scored. With more, branch and bound halves the outer axes until no split cuts them, and then scores the grid
of the other two. The bounds are the cost of the results so far, and the best leaf that each tree can reach.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.compiled.jit import inline, kernel, outlined
from app.engine.explain.counterfactual.boxes import (
    BOX,
    COLUMNS,
    MIN_BOXES,
    NO_ROOM,
    ROWS,
    Boxes,
    Region,
    list_boxes,
)
from app.engine.explain.counterfactual.sweep import (
    Exclusions,
    Goal,
    Grid,
    empty_grid,
    find_cheapest_cell,
    is_excluded,
    merge_positions,
)
from app.engine.explain.counterfactual.terms import LINEAR, RULES, Sums, Terms, score
from app.engine.tree.nodes import NONE, Trees

UNCHANGED = -1
"""The position of an axis that keeps the row's own values."""
MAX_BOXES = 1 << 21

# Work is counted in cells of a linear score, each of which takes about a nanosecond.
_NODE_WORK, _CHANNEL_WORK, _POSITION_WORK = 16, 8, 4
_TYPICAL_DEPTH = 32
_MAX_HALVINGS = 32
_FINISHED, _OUT_OF_WORK, _OUT_OF_ROOM = range(3)


class Axis(NamedTuple):
    """An axis lists the changes that can be made to one feature, and to any that move with it."""

    features: Sequence[int]
    values: Sequence[FloatArray]  # per feature and position. None is missing, and numbers rise or fall
    costs: FloatArray  # per position: more than 0, or infinite to rule it out


class MaxWork(NamedTuple):
    """These are the limits on a search's work, in the units of `estimate_work`."""

    in_all: int
    beyond_pairs: int  # on the sets of three axes and more


class Change(NamedTuple):
    """A change gives each axis a position, or leaves it UNCHANGED."""

    positions: tuple[int, ...]
    cost: float


class _Axes(NamedTuple):
    """These arrays hold all axes, and then a spare one with one free position, to serve as a single row."""

    sizes: IntArray
    costs: FloatArray  # [axis, position]
    feature_axis: IntArray  # per feature: its axis, or NONE
    holds: BoolArray  # [axis, position, exclusion]. The last position is UNCHANGED


class _Results(NamedTuple):
    """These arrays hold the best change of each set of axes, cheapest first. The last entry is a spare."""

    positions: IntArray  # [result, axis]
    costs: FloatArray  # infinite where there is no result yet


class _Buffers(NamedTuple):
    boxes: Boxes
    grid: Grid
    extremes: Sums
    pending: IntArray  # a stack of the ranges of regions
    chosen: IntArray  # the set of axes, in rising order
    order: IntArray  # the same in the region's order, which starts with the longest
    is_live: BoolArray  # per exclusion


def find_changes(
    trees: Trees,
    terms: Terms,
    row: FloatArray,
    axes: Sequence[Axis],
    goal: Goal,
    exclusions: Sequence[Sequence[BoolArray | None]],
    max_changes: int,
    limit: int,
    max_work: MaxWork,
) -> tuple[list[Change], bool]:
    """Return the cheapest change of each set of axes, up to `limit` of them, and whether the search finished.

    A change of two axes counts only if neither alone would do. A change of more must cost less than every
    change of only some of its axes, which implies the same.

    An exclusion rules out the changes at which it holds on every axis. For each axis, it has a flag for each
    position followed by one for UNCHANGED, or None if it holds everywhere.
    """
    n_roles, width = max(max_changes, 2), max([len(axis.costs) for axis in axes], default=0) + 1
    slots = np.zeros(len(row), np.int32)
    values = np.empty((sum([len(axis.features) for axis in axes]) or 1, width))
    region = Region(
        row,
        np.empty(len(row), np.int32),
        slots,
        values,
        np.empty((n_roles, 2), np.int32),
        np.empty((n_roles, width), np.bool_),
    )
    n_boxes, status = MIN_BOXES, _OUT_OF_ROOM
    while status == _OUT_OF_ROOM and n_boxes <= MAX_BOXES:
        packed = _pack_axes(axes, exclusions, region)
        results = _Results(np.empty((limit + 1, len(axes) + 1), np.int32), np.empty(limit + 1))
        buffers = _Buffers(
            np.empty(n_boxes, BOX),
            empty_grid(width, len(terms.base)),
            np.empty((2, len(terms.base)), np.int64),
            np.empty((_MAX_HALVINGS * n_roles, n_roles, 2), np.int32),
            np.empty(n_roles, np.int32),
            np.empty(n_roles, np.int32),
            np.empty(len(exclusions), np.bool_),
        )
        status = _search(trees, terms, region, packed, goal, max_changes, max_work, buffers, results)
        n_boxes *= 8
    found = zip(results.positions.tolist(), results.costs[:limit].tolist(), strict=False)
    changes = [Change(tuple(positions[:-1]), cost) for positions, cost in found if cost < math.inf]
    return changes, status == _FINISHED


def estimate_work(
    trees: Trees, terms: Terms, axes: Sequence[tuple[int, bool]], max_changes: int, n_exclusions: int
) -> int:
    """Return about the most work that changes of one and of two axes can take, for any row.

    Each axis is given as its number of positions, and whether it is categorical. A node that is off the
    row's own paths can be reached only by the sets that have a certain axis, of which there are `len(axes)`.
    """
    sizes = [size for size, _ in axes]
    runs = [size if is_categorical else 1 for size, is_categorical in axes]

    def over_sets(amounts: Sequence[int]) -> int:
        return sum(amounts) + (sum(amounts) ** 2 - sum([each**2 for each in amounts])) // 2 * (
            max_changes > 1
        )

    n_visits = len(axes) * trees.n_nodes + over_sets(runs) * min(
        trees.n_trees * _TYPICAL_DEPTH, trees.n_nodes
    )
    cell_work = 1 if terms.kind == LINEAR else len(terms.base) * _CHANNEL_WORK
    return n_visits * _NODE_WORK + over_sets(sizes) * (cell_work + n_exclusions)


def _pack_axes(
    axes: Sequence[Axis], exclusions: Sequence[Sequence[BoolArray | None]], region: Region
) -> _Axes:
    """Return the axes as arrays, and write their values into the region."""
    shape, slot = (len(axes) + 1, region.values.shape[1]), 0
    sizes = np.array([*[len(axis.costs) for axis in axes], 1], np.int32)
    packed = _Axes(
        sizes,
        np.zeros(shape),
        np.full(len(region.row), NONE, np.int32),
        np.ones((*shape, len(exclusions)), np.bool_),
    )
    for index, axis in enumerate(axes):
        size = len(axis.costs)
        packed.costs[index, :size] = axis.costs
        for feature, values in zip(axis.features, axis.values, strict=True):
            region.values[slot, :size] = values
            packed.feature_axis[feature], region.feature_slot[feature], slot = index, slot, slot + 1
        for number, exclusion in enumerate(exclusions):
            if (holds := exclusion[index]) is not None:
                packed.holds[index, :size, number] = holds[:-1]
                packed.holds[index, UNCHANGED, number] = holds[-1]
    return packed


@kernel
def _search(
    trees: Trees,
    terms: Terms,
    region: Region,
    axes: _Axes,
    goal: Goal,
    max_changes: int,
    max_work: MaxWork,
    buffers: _Buffers,
    results: _Results,
) -> int:
    n_axes, spare = len(axes.sizes) - 1, len(results.costs) - 1
    results.costs[:], work_left = math.inf, max_work.in_all
    for size in range(1, min(max_changes, n_axes) + 1):
        if size == 3:
            work_left = min(work_left, max_work.beyond_pairs)
        chosen, order = buffers.chosen[:size], buffers.order[: max(size, 2)]
        for index in range(size):
            chosen[index] = index
        has_more = True
        while has_more:
            _free_axes(axes, chosen, order, region)
            results.costs[spare] = max_cost = _cost_to_beat(results, chosen)
            status, work_left = _search_set(
                trees, terms, region, axes, goal, order, work_left, buffers, results
            )
            if results.costs[spare] < max_cost:
                _insert_spare(results)
            if status != _FINISHED:
                return status
            has_more = _next_combination(chosen, n_axes)
    return _FINISHED


@inline
def _search_set(
    trees: Trees,
    terms: Terms,
    region: Region,
    axes: _Axes,
    goal: Goal,
    order: IntArray,
    work_left: int,
    buffers: _Buffers,
    results: _Results,
) -> tuple[int, int]:
    """Improve the spare result by changing all the axes in `order`. Return the status and the work left."""
    pending, n_pending, ranges = buffers.pending, 1, region.ranges
    for role, axis in enumerate(order):
        pending[0, role, 0], pending[0, role, 1] = 0, axes.sizes[axis]
    while n_pending:
        if work_left < 0:
            return _OUT_OF_WORK, work_left
        n_pending -= 1
        for role in range(len(order)):
            ranges[role, 0], ranges[role, 1] = pending[n_pending, role, 0], pending[n_pending, role, 1]
            work_left -= (ranges[role, 1] - ranges[role, 0]) * (_POSITION_WORK + len(buffers.is_live))
        if not _trim_to_cost(axes, order, ranges, results.costs[-1]):
            continue
        _cut_at_exclusions(axes, order, region)
        n_boxes, n_visited = list_boxes(trees, terms, region, buffers.boxes, buffers.extremes)
        if n_boxes == NO_ROOM:
            return _OUT_OF_ROOM, work_left
        work_left -= n_visited * _NODE_WORK
        if not _may_reach(terms, buffers.extremes, goal):
            continue
        if _halve_outer_axis(axes, order, region, pending[n_pending:]):
            n_pending += 2
        else:
            n_scored = _search_grid(terms, region, axes, goal, order, n_boxes, buffers, results)
            work_left -= n_scored * (1 if terms.kind == LINEAR else len(terms.base) * _CHANNEL_WORK)
    return _FINISHED, work_left


@inline
def _search_grid(
    terms: Terms,
    region: Region,
    axes: _Axes,
    goal: Goal,
    order: IntArray,
    n_boxes: int,
    buffers: _Buffers,
    results: _Results,
) -> int:
    """Improve the spare result in a region whose outer axes have no cut. Return the cells scored."""
    grid, outer_cost, best = buffers.grid, 0.0, results.positions[-1]
    for role in range(ROWS + 1, len(order)):
        position = _cheapest(axes.costs[order[role]], region.ranges[role, 0], region.ranges[role, 1])
        region.ranges[role, 0], outer_cost = position, outer_cost + axes.costs[order[role], position]
    _find_live_exclusions(axes, order, region.ranges, buffers.is_live)
    exclusions = Exclusions(buffers.is_live, axes.holds[order[COLUMNS]], axes.holds[order[ROWS]])
    n_columns = merge_positions(region, COLUMNS, axes.costs[order[COLUMNS]], grid)
    n_rows = merge_positions(region, ROWS, axes.costs[order[ROWS]], grid)
    for index in range(n_rows):
        grid.cost[ROWS, index] += outer_cost
    column, row, n_scored = find_cheapest_cell(
        terms, buffers.boxes[:n_boxes], grid, (n_columns, n_rows), goal, exclusions, results.costs[-1]
    )
    if column == NONE:
        return n_scored
    results.costs[-1] = grid.cost[ROWS, grid.merged[ROWS, row]] + axes.costs[order[COLUMNS], column]
    best[:] = UNCHANGED
    for role, axis in enumerate(order):
        best[axis] = column if role == COLUMNS else row if role == ROWS else region.ranges[role, 0]
    if order[ROWS] == len(axes.sizes) - 1:
        # A position that is enough on its own needs no second change.
        for position in range(region.ranges[COLUMNS, 0], region.ranges[COLUMNS, 1]):
            if grid.is_met[grid.merged[COLUMNS, position]] and not is_excluded(exclusions, (position, row)):
                axes.costs[order[COLUMNS], position] = math.inf
    return n_scored


@inline
def _free_axes(axes: _Axes, chosen: IntArray, order: IntArray, region: Region) -> None:
    """Write the chosen axes to `order`, the longest first, and free their features in the region."""
    order[ROWS] = len(axes.sizes) - 1
    for role, axis in enumerate(chosen):
        while role and axes.sizes[order[role - 1]] < axes.sizes[axis]:
            order[role], role = order[role - 1], role - 1
        order[role] = axis
    for feature, axis in enumerate(axes.feature_axis):
        region.feature_axis[feature] = _index_of(order, axis)


@inline
def _cost_to_beat(results: _Results, chosen: IntArray) -> float:
    """Return the cost of the last result that fits or, for three axes or more, that of any subset."""
    max_cost = results.costs[-2]
    for result in range(len(results.costs) - 1):
        if len(chosen) > 2 and results.costs[result] < max_cost:
            is_subset = True
            for axis in range(results.positions.shape[1] - 1):
                is_subset &= results.positions[result, axis] == UNCHANGED or _index_of(chosen, axis) != NONE
            max_cost = results.costs[result] if is_subset else max_cost
    return float(max_cost)


@inline
def _trim_to_cost(axes: _Axes, order: IntArray, ranges: IntArray, max_cost: float) -> bool:
    """Drop the ends of each range that can't cost less than `max_cost`, and return whether any is left."""
    least_total = 0.0
    for role, axis in enumerate(order):
        if ranges[role, 0] == ranges[role, 1]:
            return False
        least_total += axes.costs[axis, _cheapest(axes.costs[axis], ranges[role, 0], ranges[role, 1])]
    if not least_total < max_cost:
        return False
    for role, axis in enumerate(order):
        costs = axes.costs[axis]
        allowance = max_cost - least_total + costs[_cheapest(costs, ranges[role, 0], ranges[role, 1])]
        while costs[ranges[role, 0]] > allowance:
            ranges[role, 0] += 1
        while costs[ranges[role, 1] - 1] > allowance:
            ranges[role, 1] -= 1
    return True


@inline
def _cut_at_exclusions(axes: _Axes, order: IntArray, region: Region) -> None:
    for role, axis in enumerate(order):
        holds = axes.holds[axis]
        for position in range(region.ranges[role, 0] + 1, region.ranges[role, 1]):
            is_cut = False
            for exclusion in range(holds.shape[1]):
                is_cut |= holds[position, exclusion] != holds[position - 1, exclusion]
            region.is_cut[role, position] = is_cut


@inline
def _find_live_exclusions(axes: _Axes, order: IntArray, ranges: IntArray, is_live: BoolArray) -> None:
    """Write whether each exclusion holds on the unchanged axes, and at the outer axes' first positions."""
    is_live[:] = True
    for axis in range(len(axes.sizes)):
        role = _index_of(order, axis)
        if role != COLUMNS and role != ROWS:
            for exclusion in range(len(is_live)):
                is_live[exclusion] &= axes.holds[
                    axis, UNCHANGED if role == NONE else ranges[role, 0], exclusion
                ]


@inline
def _may_reach(terms: Terms, extremes: Sums, goal: Goal) -> bool:
    """Return whether a score between the channels' extremes could meet the goal."""
    if terms.kind == RULES:
        return True
    # A class's log odds are lowest where every other channel is highest.
    own = terms.output
    extremes[0, own], extremes[1, own] = extremes[1, own], extremes[0, own]
    return score(terms, extremes[1]) <= goal.high and score(terms, extremes[0]) >= goal.low


@inline
def _halve_outer_axis(axes: _Axes, order: IntArray, region: Region, pending: IntArray) -> bool:
    """Stack the halves of the outer axis with the most cuts, the cheaper on top, or return False."""
    halved, most, ranges = NONE, 0, region.ranges
    for role in range(ROWS + 1, len(order)):
        n_cuts = 0
        for position in range(ranges[role, 0] + 1, ranges[role, 1]):
            n_cuts += region.is_cut[role, position]
        if n_cuts > most:
            halved, most = role, n_cuts
    if halved == NONE:
        return False
    middle, to_pass = ranges[halved, 0], most // 2 + 1
    while to_pass:
        middle += 1
        to_pass -= region.is_cut[halved, middle]
    for role in range(len(order)):
        for side in range(2):
            pending[0, role, side] = pending[1, role, side] = ranges[role, side]
    lower = int(_cheapest(axes.costs[order[halved]], ranges[halved, 0], ranges[halved, 1]) < middle)
    pending[lower, halved, 1] = pending[1 - lower, halved, 0] = middle
    return True


@inline
def _insert_spare(results: _Results) -> None:
    """Move the spare result ahead of all that cost more. The last of those becomes the spare."""
    costs, positions, result = results.costs, results.positions, len(results.costs) - 1
    while result and costs[result] < costs[result - 1]:
        costs[result], costs[result - 1] = costs[result - 1], costs[result]
        for axis in range(positions.shape[1]):
            earlier = positions[result - 1, axis]
            positions[result - 1, axis], positions[result, axis] = positions[result, axis], earlier
        result -= 1


@inline
def _next_combination(chosen: IntArray, n_axes: int) -> bool:
    """Advance to the next set of as many axes, in lexical order, and return whether there is one."""
    last = len(chosen) - 1
    while last >= 0 and chosen[last] == n_axes - len(chosen) + last:
        last -= 1
    if last >= 0:
        chosen[last] += 1
        for later in range(last + 1, len(chosen)):
            chosen[later] = chosen[later - 1] + 1
    return last >= 0


@outlined
def _cheapest(costs: FloatArray, first: int, end: int) -> int:
    best = first
    for position in range(first + 1, end):
        best = position if costs[position] < costs[best] else best
    return best


@outlined
def _index_of(axes: IntArray, axis: int) -> int:
    for index in range(len(axes)):
        if axes[index] == axis:
            return index
    return NONE
