"""Find the cheapest cell of a grid whose score is in a goal's range, given the boxes that cover the grid.

Positions that no split separates have the same score, so they are merged into one column or row, which the
cheapest of them stands for. The sweep then goes row by row. It keeps the boxes that cover the row in a
difference array over the columns, whose running sum is each cell's score.
"""

import math
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.compiled.jit import inline, unsigned
from app.engine.explain.counterfactual.boxes import COLUMNS, ROWS, Boxes, Region, add_box
from app.engine.explain.counterfactual.terms import LINEAR, Sums, Terms, score
from app.engine.tree.nodes import NONE


class Goal(NamedTuple):
    """A goal is met by a score from `low` up to, but not including, `high`."""

    low: float
    high: float


class Grid(NamedTuple):
    """These buffers describe the merged positions. The first index is COLUMNS or ROWS."""

    merged: IntArray  # per position: its column or row
    cheapest: IntArray  # per column or row: the position that stands for it
    cost: FloatArray  # and its cost
    first_box: IntArray  # [(starting, ending), row]: the head of each list of boxes
    differences: Sums  # [column, channel]
    sums: Sums  # per channel
    is_met: BoolArray  # per column of the row that was scored last


class Exclusions(NamedTuple):
    """A cell is excluded if a live exclusion holds at both of its positions."""

    is_live: BoolArray
    at_column: BoolArray  # [position, exclusion]
    at_row: BoolArray


def empty_grid(n_positions: int, n_channels: int) -> Grid:
    """Return the buffers for axes of up to `n_positions`."""
    merged, cheapest, first_box = np.empty((3, 2, n_positions + 1), np.int32)
    differences, sums = np.empty((n_positions + 1, n_channels), np.int64), np.empty(n_channels, np.int64)
    is_met = np.empty(n_positions, np.bool_)
    return Grid(merged, cheapest, np.empty((2, n_positions)), first_box, differences, sums, is_met)


@inline
def merge_positions(region: Region, axis: int, costs: FloatArray, grid: Grid) -> int:
    """Merge the positions between the cuts of an axis, and return how many columns or rows that leaves."""
    (first, end), index = region.ranges[axis], -1
    for position in range(first, end):
        is_new = position == first or region.is_cut[axis, position]
        index += is_new
        if is_new or costs[position] < grid.cost[axis, index]:
            grid.cheapest[axis, index], grid.cost[axis, index] = position, costs[position]
        grid.merged[axis, position] = index
    grid.merged[axis, end] = index + 1
    return index + 1


@inline
def find_cheapest_cell(
    terms: Terms,
    boxes: Boxes,
    grid: Grid,
    shape: tuple[int, int],
    goal: Goal,
    exclusions: Exclusions,
    max_cost: float,
) -> tuple[int, int, int]:
    """Return the positions of the cheapest cell below `max_cost` that meets the goal, and the cells scored.

    The positions are NONE if there is no such cell. `shape` is the number of columns and of rows.
    """
    (n_columns, n_rows), best_column, best_row, n_scored = shape, NONE, NONE, 0
    _link_boxes(boxes, grid, n_rows)
    grid.differences[: n_columns + 1] = 0
    column_costs, least_cost = grid.cost[COLUMNS], math.inf
    for column in range(n_columns):
        least_cost = min(least_cost, column_costs[column])
    for row in range(n_rows):
        _move_to_row(terms, boxes, grid, row)
        row_cost = grid.cost[ROWS, row]
        if not row_cost + least_cost < max_cost:
            continue
        n_scored += n_columns
        if not _score_row(terms, grid, n_columns, goal):
            continue
        for column in range(n_columns):
            cost = row_cost + column_costs[unsigned(column)]
            if cost < max_cost and grid.is_met[column]:
                cell = grid.cheapest[COLUMNS, column], grid.cheapest[ROWS, row]
                if not is_excluded(exclusions, cell):
                    (best_column, best_row), max_cost = cell, cost
    return best_column, best_row, n_scored


@inline
def is_excluded(exclusions: Exclusions, cell: tuple[int, int]) -> bool:
    """Return whether the cell at these two positions is excluded."""
    found = False
    for index, is_live in enumerate(exclusions.is_live):
        found |= is_live and exclusions.at_column[cell[0], index] and exclusions.at_row[cell[1], index]
    return found


@inline
def _link_boxes(boxes: Boxes, grid: Grid, n_rows: int) -> None:
    """Give each box its extent in columns, and list it under the rows where it starts and ends."""
    grid.first_box[:, : n_rows + 1] = NONE
    for index in range(len(boxes)):
        box = boxes[index]
        box.first_column = grid.merged[COLUMNS, unsigned(box.first_column)]
        box.end_column = grid.merged[COLUMNS, unsigned(box.end_column)]
        start, end = grid.merged[ROWS, unsigned(box.first_row)], grid.merged[ROWS, unsigned(box.end_row)]
        box.next_start, grid.first_box[0, start] = grid.first_box[0, start], index
        box.next_end, grid.first_box[1, end] = grid.first_box[1, end], index


@inline
def _move_to_row(terms: Terms, boxes: Boxes, grid: Grid, row: int) -> None:
    index = grid.first_box[0, row]
    while index != NONE:
        add_box(terms, boxes[unsigned(index)], 1, grid.differences)
        index = boxes[unsigned(index)].next_start
    index = grid.first_box[1, row]
    while index != NONE:
        add_box(terms, boxes[unsigned(index)], -1, grid.differences)
        index = boxes[unsigned(index)].next_end


@inline
def _score_row(terms: Terms, grid: Grid, n_columns: int, goal: Goal) -> bool:
    """Write whether each column meets the goal, and return whether any does."""
    any_is_met = False
    if terms.kind == LINEAR:
        low, high, total = _to_fixed_point(terms, goal.low), _to_fixed_point(terms, goal.high), 0
        for column in range(n_columns):
            total += grid.differences[unsigned(column), 0]
            grid.is_met[unsigned(column)] = is_met = (low <= total) & (total < high)
            any_is_met |= is_met
        return any_is_met
    grid.sums[:] = 0
    for column in range(n_columns):
        for channel in range(len(grid.sums)):
            grid.sums[channel] += grid.differences[column, channel]
        value = score(terms, grid.sums)  # which may be infinite, as an open end of the goal is
        grid.is_met[column] = is_met = goal.low <= value and (value < goal.high or goal.high == math.inf)
        any_is_met |= is_met
    return any_is_met


@inline
def _to_fixed_point(terms: Terms, bound: float) -> int:
    return int(min(max((bound - terms.base[0]) * terms.unit, -(2.0**62)), 2.0**62))
