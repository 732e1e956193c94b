"""Keep a tree's rows ordered by node: gather them, sum a node's, and partition them between its children."""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, Int64Array, UInt8Array, UInt32Array
from app.engine.compiled.jit import inline, signed, unsigned
from app.engine.compiled.simd import (
    N_LANES,
    Lanes,
    lane_numbers,
    load_lanes,
    reduce_sum,
    select,
    store_lanes,
    zero_lanes,
)
from app.engine.compiled.words import load_field, load_float_bits, no_unroll
from app.engine.growing.binning import BinnedData, row_offset

# The statistics of a set of rows are consecutive floats at these positions. For regression or two classes
# they end at SUM, the weighted sum of the target. With more classes SUM stays 0, and the weight of each class
# follows, padded to whole Lanes.
ROWS, WEIGHT, SQUARED_WEIGHT, SUM, CLASSES = range(5)

N_BANKS = 4
READ_AHEAD = 24  # loops may read this many rows past the last
_MIN_WEIGHT = 1e-300  # below this, a class in a weight's last bits could be all that it has


class Rows(NamedTuple):
    """These are training rows, ordered by node. Weights and targets are moved too, to be read in order.

    Moving rows takes a third of a tree's time, so a class takes no room: it is the last bits of the weight.
    """

    offset: UInt32Array  # the row's `binning.row_offset`
    weight_bits: Int64Array
    target: FloatArray  # empty for classification
    label_mask: int  # 0 for regression


def stats_width(n_classes: int) -> int:
    """Return how many floats the statistics of a set of rows take."""
    return -(-(CLASSES + n_classes) // N_LANES) * N_LANES if n_classes > 2 else CLASSES


def empty_rows(size: int, n_classes: int) -> Rows:
    """Return an uninitialised buffer for `size` rows."""
    size += READ_AHEAD
    label_mask = (1 << (n_classes - 1).bit_length()) - 1 if n_classes > 1 else n_classes
    return Rows(
        np.empty(size, np.uint32), np.empty(size, np.int64), np.empty(0 if n_classes else size), label_mask
    )


@inline
def slice_rows(rows: Rows, start: int, end: int) -> Rows:
    """Return a view of the rows from `start` up to `end`."""
    view = slice(unsigned(start), unsigned(end))
    return Rows(rows.offset[view], rows.weight_bits[view], rows.target[view], rows.label_mask)


@inline
def weight_of(rows: Rows, row: int) -> float:
    """Return a row's weight."""
    return float(np.int64(rows.weight_bits[unsigned(row)] & ~rows.label_mask).view(np.float64))


@inline
def label_of(rows: Rows, row: int) -> int:
    """Return a row's class, or 0 for regression."""
    return signed(rows.weight_bits[unsigned(row)] & rows.label_mask)


@inline
def load_eight_rows(rows: Rows, start: int, target_offset: float) -> tuple[Lanes, Lanes]:
    """Return the weights of eight rows, and their classes or targets. `start` is a multiple of eight."""
    weights = load_float_bits(rows.weight_bits, start, ~rows.label_mask)
    if rows.label_mask:
        return weights, load_field(rows.weight_bits, start, 0, rows.label_mask)
    return weights, load_lanes(rows.target, start >> 3) - target_offset


@inline
def write_row(out: Rows, slot: int, offset: int, weight: float, target: float) -> None:
    """Write a row of the training set to `slot`."""
    bits = np.float64(max(weight, _MIN_WEIGHT)).view(np.int64) & ~out.label_mask
    out.offset[unsigned(slot)] = offset
    if out.label_mask:
        out.weight_bits[unsigned(slot)] = bits | int(target)
    else:
        out.weight_bits[unsigned(slot)], out.target[unsigned(slot)] = bits, target


@inline
def copy_row(rows: Rows, row: int, out: Rows, slot: int) -> None:
    """Copy one of `rows` to `slot` in `out`."""
    source, target = unsigned(row), unsigned(slot)
    out.offset[target], out.weight_bits[target] = rows.offset[source], rows.weight_bits[source]
    if not rows.label_mask:
        out.target[target] = rows.target[source]


@inline
def gather_rows(
    binned: BinnedData, target: FloatArray, weights: FloatArray, in_bag_counts: UInt8Array, out: Rows
) -> int:
    """Write the in-bag rows of positive weight to `out`, and return their number."""
    count = 0
    for row in range(len(target)):
        weight = in_bag_counts[row] * weights[row]
        write_row(out, count, row_offset(binned, row), weight, target[row])
        count += weight > 0
    return count


@inline
def node_statistics(rows: Rows, total: FloatArray, banks: FloatArray) -> tuple[float, float]:
    """Write a node's statistics to `total`. Return the target's offset, and its sum of squares about that.

    `banks` holds N_BANKS sets of statistics, which are zero between uses.
    """
    # Measuring from one of the rows' own values keeps a large mean from swamping a small spread.
    target_offset = 0.0 if rows.label_mask else rows.target[0]
    weight = squared_weight = first_moment = second_moment = lane_numbers() * 0.0
    for start in range(0, len(rows.offset), N_LANES):
        no_unroll()
        is_row = len(rows.offset) - start > lane_numbers()
        weights, targets = load_eight_rows(rows, start, target_offset)
        weights, targets = select(is_row, weights, 0.0), select(is_row, targets, 0.0)
        weight, squared_weight = weight + weights, squared_weight + weights * weights
        first_moment = first_moment + weights * targets
        second_moment = second_moment + weights * targets * targets
    if len(total) > CLASSES:
        _sum_classes(rows, total, banks)
    else:
        total[SUM] = reduce_sum(first_moment)
    total[ROWS], total[WEIGHT] = len(rows.offset), reduce_sum(weight)
    total[SQUARED_WEIGHT] = reduce_sum(squared_weight)
    return target_offset, reduce_sum(second_moment)


@inline
def _sum_classes(rows: Rows, total: FloatArray, banks: FloatArray) -> None:
    """Write each class's weight to `total`. Rows take turns with the banks, as adds to one float stall."""
    for row in range(len(rows.offset)):
        no_unroll()
        banks[unsigned(row % N_BANKS * len(total) + CLASSES + label_of(rows, row))] += weight_of(rows, row)
    n_groups = len(total) // N_LANES
    for group in range(n_groups):
        no_unroll()
        sums = lane_numbers() * 0.0
        for bank in range(N_BANKS):
            sums = sums + load_lanes(banks, bank * n_groups + group)
            zero_lanes(banks, bank * n_groups + group)
        store_lanes(total, group, sums)
