"""Find the exact best split of a numeric feature, by scanning a node's rows in presorted order."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, UInt32Array
from app.engine.compiled.intrinsics import prefetch
from app.engine.compiled.jit import inline, signed, unsigned
from app.engine.growing.criteria import Criterion, is_allowed, multiclass_gain, split_gain
from app.engine.growing.exact.presorting import MISSING, NEW_VALUE, row_ahead, row_of
from app.engine.growing.rows import CLASSES, ROWS, SUM, WEIGHT, label_of, weight_of
from app.engine.growing.splitter import Node

_BLOCK = 256  # splits whose gains are bounded together. A power of two
# What rounding can take from a bound.
_SLACK = 1 - 1e-9


class SortedSplit(NamedTuple):
    """This split sends the entries of an order before `position` to the left child."""

    gain: float
    position: int
    missing_left: bool


class ScanScratch(NamedTuple):
    """One thread reuses these buffers for every scan."""

    # per row of the node: its weight, then its weighted target or, if multiclass, its class
    pairs: FloatArray
    left: FloatArray  # the left child's statistics
    # These have an entry per split of a block.
    weights: FloatArray  # of the entries before it
    target_sums: FloatArray
    bounds: FloatArray
    bound_bits: NDArray[np.int64]  # the same memory


class _RowSums(NamedTuple):
    """These are the sums over some of a node's rows."""

    rows: int
    weight: float
    target_sum: float


class _ScanContext(NamedTuple):
    criterion: Criterion
    direction: int
    order: UInt32Array
    total: FloatArray
    gain_to_beat: float


def empty_scan_scratch(n_rows: int, width: int) -> ScanScratch:
    """Return the buffers for scanning up to `n_rows` rows."""
    weights, target_sums, bounds = np.empty((3, _BLOCK))
    return ScanScratch(
        np.empty(2 * n_rows), np.empty(width), weights, target_sums, bounds, bounds.view(np.int64)
    )


@inline
def load_node(scan: ScanScratch, node: Node) -> None:
    """Copy each row's weight and target side by side, so that a scan gets both in one load from memory."""
    rows = node.rows
    for row in range(len(rows.offset)):
        weight = weight_of(rows, row)
        target = label_of(rows, row) if rows.label_mask else rows.target[row] - node.target_offset
        scan.pairs[unsigned(2 * row)] = weight
        scan.pairs[unsigned(2 * row + 1)] = weight * target if len(node.total) == CLASSES else target


@inline
def best_sorted_split(
    criterion: Criterion,
    direction: int,
    order: UInt32Array,
    total: FloatArray,
    gain_to_beat: float,
    scan: ScanScratch,
) -> SortedSplit:
    """Return the best split of one order, trying missing values on the right and then on the left.

    The first tie wins. A split that gains less than `gain_to_beat` may be missed.
    """
    n_present, weight, target_sum = len(order), 0.0, 0.0
    while n_present and order[unsigned(n_present - 1)] & MISSING:
        n_present -= 1
        row_weight, row_target = _pair_of(scan, order[unsigned(n_present)])
        weight, target_sum = weight + row_weight, target_sum + row_target
    if criterion.n_classes > 2:
        return _scan_classes(criterion, order, n_present, total, scan)
    missing = _RowSums(len(order) - n_present, weight, target_sum)
    return _scan_sums(_ScanContext(criterion, direction, order, total, gain_to_beat), missing, scan)


@inline
def assign_children(order: UInt32Array, split: SortedSplit, children: UInt32Array) -> int:
    """Write each row's child (0 left, 1 right) to `children`, and return the size of the left child."""
    left_flag, n_left = MISSING * split.missing_left, len(order)
    for position in range(len(order)):
        children[row_of(order[position])] = side = (position >= split.position) & (
            order[position] & left_flag == 0
        )
        n_left -= side
    return n_left


@inline
def _pair_of(scan: ScanScratch, entry: int) -> tuple[float, float]:
    first = unsigned(2) * row_of(entry)
    return scan.pairs[first], scan.pairs[first + unsigned(1)]


@inline
def _scan_sums(context: _ScanContext, missing: _RowSums, scan: ScanScratch) -> SortedSplit:
    """Scan for regression or two classes. The split after the last value isolates the missing ones."""
    order, best = context.order, SortedSplit(0.0, 0, False)
    end = min(len(order) - missing.rows, len(order) - context.criterion.min_leaf) + 1
    weight = target_sum = 0.0
    for start in range(0, end, _BLOCK):
        block = order[start : min(start + _BLOCK, end)]
        for position in range(len(block)):
            scan.weights[position], scan.target_sums[position] = weight, target_sum
            prefetch(scan.pairs, unsigned(2) * row_ahead(order, start + position))
            row_weight, row_target = _pair_of(scan, block[position])
            weight, target_sum = weight + row_weight, target_sum + row_target
        for missing_left in range(1 + (missing.rows > 0)):
            extra_left = missing if missing_left else _RowSums(0, 0.0, 0.0)
            best = _search_block(context, start, len(block), extra_left, best, scan)
    return best


@inline
def _search_block(
    context: _ScanContext, start: int, size: int, extra_left: _RowSums, best: SortedSplit, scan: ScanScratch
) -> SortedSplit:
    """Return the better of `best` and the block's splits, with the `extra_left` rows in the left child.

    Few splits can win. Upper bounds on their gains, which take no branch or logarithm, rule out the others,
    and more so once the true gain at the highest bound is known.
    """
    min_leaf, n_rows = context.criterion.min_leaf, len(context.order)
    first = max(max(min_leaf - extra_left.rows, 1) - start, 0)
    end = min(n_rows - extra_left.rows - min_leaf + 1 - start, size)
    highest = _write_bounds(context, start, first, end, extra_left, scan)
    min_gain = max(context.gain_to_beat, best.gain) * _SLACK
    if end <= first or scan.bounds[highest] <= min_gain:
        return best
    min_gain = max(min_gain, _gain_at(context, start, highest, extra_left, scan) * _SLACK)
    for position in range(first, end):
        if scan.bounds[unsigned(position)] > min_gain:
            gain = _gain_at(context, start, position, extra_left, scan)
            if gain > best.gain or (gain == best.gain and best.missing_left and not extra_left.rows):
                best = SortedSplit(gain, start + position, extra_left.rows > 0)
    return best


@inline
def _write_bounds(
    context: _ScanContext, start: int, first: int, end: int, extra_left: _RowSums, scan: ScanScratch
) -> int:
    """Write an upper bound on each split's gain, and return the position of about the highest.

    Bounds are compared by their bits, so that the search is vectorised.
    """
    criterion, node_weight, node_sum = context.criterion, context.total[WEIGHT], context.total[SUM]
    divisor = node_weight / 2 if criterion.n_classes else node_weight
    if criterion.entropy:  # by way of the chi-square statistic
        divisor = math.log(2) * node_sum * (node_weight - node_sum) / node_weight
    order, highest = context.order[start:], first
    for each in range(first, end):
        position = unsigned(each)
        weight = scan.weights[position] + extra_left.weight
        target_sum = scan.target_sums[position] + extra_left.target_sum
        imbalance = (target_sum * node_weight - node_sum * weight) * signed(order[position] & NEW_VALUE)
        scan.bounds[position] = imbalance * imbalance / (weight * (node_weight - weight) * divisor)
    for each in range(first, end):
        highest = max(highest, scan.bound_bits[unsigned(each)] & -_BLOCK | each)
    return highest & _BLOCK - 1


@inline
def _gain_at(
    context: _ScanContext, start: int, position: int, extra_left: _RowSums, scan: ScanScratch
) -> float:
    criterion, direction, order, total, _ = context
    weight = scan.weights[position] + extra_left.weight
    target_sum = scan.target_sums[position] + extra_left.target_sum
    is_free = order[start + position] & MISSING > 0
    return float(
        split_gain(
            criterion, total, start + position + extra_left.rows, weight, target_sum, direction, is_free
        )
    )


@inline
def _scan_classes(
    criterion: Criterion, order: UInt32Array, n_present: int, total: FloatArray, scan: ScanScratch
) -> SortedSplit:
    """Scan for three classes or more."""
    left, best = scan.left, SortedSplit(0.0, 0, False)
    for missing_left in range(1 + (n_present < len(order))):
        left[:] = 0.0
        for entry in order[n_present if missing_left else len(order) :]:
            _add_to_class(scan, entry)
        for position, entry in enumerate(order[: n_present + 1 - missing_left]):
            if position and entry & NEW_VALUE and is_allowed(criterion, total, left[ROWS], left[WEIGHT]):
                gain = multiclass_gain(criterion, total, left)
                if gain > best.gain:
                    best = SortedSplit(gain, position, missing_left > 0)
            _add_to_class(scan, entry)
    return best


@inline
def _add_to_class(scan: ScanScratch, entry: int) -> None:
    weight, label = _pair_of(scan, entry)
    scan.left[ROWS] += 1
    scan.left[WEIGHT] += weight
    scan.left[unsigned(CLASSES + label)] += weight
