"""List the leaves that a row can reach while some features are free, each with the box that leads to it.

An axis is a list of positions, each of which gives a value to one feature, or to several that move together.
A numeric feature's values rise or fall along its axis, so a split cuts the axis in two. A categorical split
cuts it wherever the branch changes. Axis 0 holds the columns of a grid and axis 1 its rows. Any further axis
is an outer one: its splits are followed down every branch, and boxes have no extent on it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.compiled.jit import inline, outlined, unsigned
from app.engine.explain.counterfactual.terms import Sums, Terms
from app.engine.tree.nodes import ALL_BRANCHES, NONE, Trees

BOX = np.dtype(
    [
        ("factor", np.float64),  # the tree's factor, times the share of the row that gets here
        ("node", np.int32),
        ("channel", np.int32),
        ("first_column", np.int32),
        ("end_column", np.int32),
        ("first_row", np.int32),
        ("end_row", np.int32),
        # These link the boxes that start in one row, and those that end in one.
        ("next_start", np.int32),
        ("next_end", np.int32),
    ]
)
Boxes = NDArray[np.void]

COLUMNS, ROWS = range(2)
# As the axis of a feature: its value is unknown, so the row goes down all branches, by their weights.
AVERAGED = -2
NO_ROOM = -1
MIN_BOXES = 1 << 12
_MAX_CHILDREN = 255


class Region(NamedTuple):
    """A region is a row, with a range of positions on each of the axes that are free."""

    row: FloatArray
    feature_axis: IntArray  # per feature: its axis, NONE if it keeps the row's value, or AVERAGED
    feature_slot: IntArray  # per feature on an axis: its row of `values`
    values: FloatArray  # [slot, position]
    ranges: IntArray  # [axis, (first position, end)]
    is_cut: BoolArray  # [axis, position]: set where a split separates a position from the one before


@outlined
def list_boxes(trees: Trees, terms: Terms, region: Region, boxes: Boxes, extremes: Sums) -> tuple[int, int]:
    """Write the region's boxes, and return their number, or NO_ROOM, and the number of nodes visited.

    `extremes` gets a lower and an upper bound of each channel, if a leaf adds to only one. The end of `boxes`
    serves as the stack of nodes to visit. Leaves that add nothing are left out.
    """
    count = visited = 0
    extremes[:] = 0
    ranges = region.ranges
    for tree in range(len(trees.roots)):
        top, lowest, highest = len(boxes) - 1, math.inf, -math.inf
        whole = ranges[COLUMNS, 0], ranges[COLUMNS, 1], ranges[ROWS, 0], ranges[ROWS, 1]
        _write_box(boxes[top], trees.roots[tree], terms.tree_factor[tree], whole)
        while top < len(boxes):
            box = boxes[top]
            node, factor = box.node, box.factor
            first_column, end_column = box.first_column, box.end_column
            first_row, end_row = box.first_row, box.end_row
            top += 1
            while trees.feature[unsigned(node)] != NONE:
                feature = unsigned(trees.feature[unsigned(node)])
                axis, value, visited = region.feature_axis[feature], region.row[feature], visited + 1
                if axis == NONE and not math.isnan(value):
                    node = trees.first_child[unsigned(node)] + _branch(trees, node, value)
                    continue
                if top - count <= _MAX_CHILDREN:
                    return NO_ROOM, visited
                values = region.values[region.feature_slot[feature]]
                if axis == COLUMNS:
                    branch, end = _first_run(trees, node, values, first_column, end_column)
                    if end < end_column:  # the rest of the range comes back to this split
                        top -= 1
                        _write_box(boxes[top], node, factor, (end, end_column, first_row, end_row))
                        region.is_cut[COLUMNS, end], end_column = True, end
                elif axis == ROWS:
                    branch, end = _first_run(trees, node, values, first_row, end_row)
                    if end < end_row:
                        top -= 1
                        _write_box(boxes[top], node, factor, (first_column, end_column, end, end_row))
                        region.is_cut[ROWS, end], end_row = True, end
                elif axis > ROWS:
                    branch = _outer_branch(trees, node, values, region, axis)
                else:
                    branch = ALL_BRANCHES if axis == AVERAGED else trees.missing_child[node]
                if branch == ALL_BRANCHES:
                    extent = first_column, end_column, first_row, end_row
                    top = _push_children(trees, node, factor, extent, boxes, top)
                    break
                node = trees.first_child[unsigned(node)] + branch
            if trees.feature[unsigned(node)] != NONE:
                continue
            value = terms.values[unsigned(node), terms.first_column]
            term = value * terms.tree_factor[tree]
            lowest, highest = min(lowest, term), max(highest, term)
            if value or (terms.n_columns > 1 and _adds_anything(terms, node)):
                if top - count <= _MAX_CHILDREN:
                    return NO_ROOM, visited
                _write_box(boxes[count], node, factor, (first_column, end_column, first_row, end_row))
                boxes[count].channel = terms.tree_channel[tree]
                count += 1
        extremes[0, terms.tree_channel[tree]] += int(lowest)
        extremes[1, terms.tree_channel[tree]] += int(highest)
    return count, visited + len(trees.roots)


@inline
def add_box(terms: Terms, box: Any, sign: int, differences: Sums) -> None:
    """Add a box to a difference array, [column, channel], or subtract it if `sign` is -1."""
    for column in range(terms.n_columns):
        amount = sign * int(terms.values[unsigned(box.node), terms.first_column + column] * box.factor)
        differences[unsigned(box.first_column), unsigned(box.channel + column)] += amount
        differences[unsigned(box.end_column), unsigned(box.channel + column)] -= amount


@inline
def _write_box(box: Any, node: int, factor: float, extent: tuple[int, int, int, int]) -> None:
    box.node, box.factor = node, factor
    box.first_column, box.end_column, box.first_row, box.end_row = extent


@inline
def _branch(trees: Trees, node: int, value: float) -> int:
    start = trees.branch_start[unsigned(node)]
    if start == NONE:
        return int(value >= trees.threshold[unsigned(node)])
    return int(trees.branches[unsigned(start + int(value))])


@inline
def _first_run(trees: Trees, node: int, values: FloatArray, first: int, end: int) -> tuple[int, int]:
    """Return the branch that position `first` takes, and the first position that takes another, or `end`."""
    branch = _branch(trees, node, values[unsigned(first)])
    if trees.branch_start[unsigned(node)] != NONE:
        first += 1
        while first < end and _branch(trees, node, values[unsigned(first)]) == branch:
            first += 1
        return branch, first
    threshold = trees.threshold[unsigned(node)]
    if (values[unsigned(end - 1)] >= threshold) == branch:
        return branch, end
    length = end - 1 - first  # `first` takes the branch, and `first + length` does not
    while length > 1:
        half = length >> 1
        first += half * ((values[unsigned(first + half)] >= threshold) == branch)
        length -= half
    return branch, first + 1


@inline
def _outer_branch(trees: Trees, node: int, values: FloatArray, region: Region, axis: int) -> int:
    """Return the branch that all of an outer axis's range takes, or else mark the cut."""
    branch, cut = _first_run(trees, node, values, region.ranges[axis, 0], region.ranges[axis, 1])
    if cut == region.ranges[axis, 1]:
        return branch
    region.is_cut[axis, cut : cut + 1 if trees.branch_start[node] == NONE else region.ranges[axis, 1]] = True
    return ALL_BRANCHES


@inline
def _push_children(
    trees: Trees, node: int, factor: float, extent: tuple[int, int, int, int], boxes: Boxes, top: int
) -> int:
    """Stack each child with its share of the weight, or an equal one if none has any. Return the new top."""
    children, total = range(trees.first_child[node], trees.first_child[node] + trees.n_children[node]), 0.0
    for child in children:
        total += trees.weight[child]
    for child in children:
        top -= 1
        share = trees.weight[child] / total if total else 1 / trees.n_children[node]
        _write_box(boxes[top], child, factor * share, extent)
    return top


@inline
def _adds_anything(terms: Terms, node: int) -> bool:
    total = 0.0
    for column in range(terms.first_column, terms.first_column + terms.n_columns):
        total += abs(terms.values[node, column])
    return total > 0
