"""Sum a node's rows by the bins of several features at once, in fixed point.

Integers are added about twice as fast as floats. A word of 64 bits holds a number of rows in its low bits,
and their weight in the others. The unit of weight is a power of two that is chosen for each node, so whole
weights stay exact, and light rows regain their precision once they are split from heavy ones.

A histogram has a plane of words for each class. A regression has one plane of words, and one of target sums.

A bin's position in a histogram is usually its number. Where most bins would be empty, they are renumbered, so
that the work follows the node's rows: by rank in a small node, and by first appearance for a wide feature.
"""

import math
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, Int64Array, IntArray, UInt8Array, UInt32Array
from app.engine.compiled.intrinsics import (
    aligned_zeros,
    copy_bytes,
    count_bits,
    lowest_set_bit,
    match_byte,
    prefetch,
)
from app.engine.compiled.jit import inline, signed, unsigned
from app.engine.compiled.simd import N_LANES, select
from app.engine.compiled.words import N_RANKED, no_unroll, rank_bytes, store_field
from app.engine.growing.binning import BinnedData, bin_from, code_location
from app.engine.growing.rows import CLASSES, READ_AHEAD, WEIGHT, Rows, load_eight_rows, slice_rows

MAX_SLOTS = 6  # as many as leave the loop over rows enough registers
MAX_NARROW_BINS = 256  # a feature with more is wide. It must be in the last slot used, which it overflows
SLOT_SIZE = MAX_NARROW_BINS + N_LANES  # the padding keeps equal bins of two slots in different cache sets

_BLOCK = 512  # rows whose addends stay in the fastest cache
_RANKS = MAX_SLOTS * N_RANKED
_WORD_BITS = 61  # the rest leave room for rounding, and for the missing values to be added twice
_EXPONENT_BITS = np.int64(0x7FF << 52)


class Histograms(NamedTuple):
    """These buffers hold the histograms of several features, one per slot."""

    # [plane, slot, position], flattened. The histograms' planes are zero between uses. A plane of zeros
    # follows at `zero_plane`, and then the planes of their prefix sums.
    words: Int64Array
    plane_size: int
    zero_plane: int
    features: IntArray  # the feature in each slot
    planes: IntArray  # where the planes that a node fills start
    addends: Int64Array  # [2, row of a block], flattened
    few_rows: int  # a node with no more is small
    small_codes: UInt8Array  # [(bin, position), slot, row] of a small node, flattened
    wide_bins: UInt32Array  # the bin at each position
    wide_positions: UInt32Array  # per bin: its position plus 1. All zero between uses


class Packing(NamedTuple):
    """This says how one node's sums are held in words."""

    n_planes: int
    rows_mask: int
    weight_unit: float
    sum_mask: int  # the bits of the first plane's words that hold the sum of the target
    sum_unit: float
    target_offset: float


class Histogram(NamedTuple):
    """This is the histogram of one feature at one node."""

    buffers: Histograms
    packing: Packing
    n_classes: int
    start: int  # of its slot in a plane
    size: int  # how many positions it has


def empty_histograms(binned: BinnedData, n_classes: int) -> Histograms:
    """Return zeroed histograms that fit any feature of `binned`."""
    n_bins, n_planes = int(binned.n_bins.max()), max(n_classes, 2)
    plane_size = ((MAX_SLOTS * SLOT_SIZE + n_bins * (n_bins > MAX_NARROW_BINS)) // N_LANES + 1 | 1) * N_LANES
    return Histograms(
        words=aligned_zeros((2 * n_planes + 1) * plane_size).view(np.int64),
        plane_size=plane_size,
        zero_plane=n_planes * plane_size,
        features=np.zeros(MAX_SLOTS, np.int32),
        planes=np.array([plane_size] + [0] * n_planes, np.int64),
        addends=aligned_zeros(2 * _BLOCK).view(np.int64),
        few_rows=min(n_bins - N_LANES, N_RANKED),
        small_codes=aligned_zeros(2 * _RANKS // 8).view(np.uint8),
        wide_bins=np.zeros(n_bins + N_LANES, np.uint32),
        wide_positions=np.zeros(n_bins, np.uint32),
    )


@inline
def choose_packing(
    histograms: Histograms, rows: Rows, total: FloatArray, target_offset: float, sum_of_squares: float
) -> Packing:
    """Return the finest packing in which a node's sums fit, and list the planes that its rows will fill."""
    n_planes = 2
    if len(total) > CLASSES:
        n_planes = 0
        for label in range(histograms.zero_plane // histograms.plane_size):
            histograms.planes[unsigned(n_planes)] = label * histograms.plane_size
            n_planes += total[unsigned(CLASSES + label)] > 0
    rows_mask = 4 * int(_power_of_two_below(float(len(rows.offset)))) - 1
    weight_unit = _unit_for(total[WEIGHT])
    if rows.label_mask:
        return Packing(n_planes, rows_mask, weight_unit, ~rows_mask, weight_unit, target_offset)
    largest_sum = math.sqrt(total[WEIGHT] * sum_of_squares)  # by the Cauchy-Schwarz inequality
    return Packing(n_planes, rows_mask, weight_unit, -1, _unit_for(largest_sum), target_offset)


@inline
def _unit_for(largest: float) -> float:
    return _power_of_two_below(max(largest, 1e-280)) * 2.0 ** (1 - _WORD_BITS)


@inline
def _power_of_two_below(value: float) -> float:
    return float(np.int64(np.float64(value).view(np.int64) & _EXPONENT_BITS).view(np.float64))


@inline
def is_wide(binned: BinnedData, feature: int) -> bool:
    """Return whether a feature's bin takes more than a byte."""
    return bool(binned.n_bins[unsigned(feature)] > MAX_NARROW_BINS)


@inline
def build_histograms(
    histograms: Histograms, n_slots: int, binned: BinnedData, rows: Rows, packing: Packing
) -> int:
    """Build the histograms of the first `n_slots` features. Return the size of a wide feature's, if any."""
    has_wide = is_wide(binned, histograms.features[unsigned(n_slots - 1)])
    n_narrow, wide_size = n_slots - has_wide, 0
    for start in range(0, len(rows.offset), _BLOCK):
        block = slice_rows(rows, start, start + _BLOCK)
        _write_addends(histograms, block, packing)
        inputs = histograms, binned, block
        # With constants, each of these is a quicker loop of its own.
        if n_narrow == 0:
            pass
        elif len(rows.offset) <= histograms.few_rows:
            _rank_codes(n_narrow, *inputs)
            _add_ranked(n_narrow, histograms, block)
        elif n_narrow == 3:
            _add_narrow(3, *inputs)
        elif n_narrow == 4:
            _add_narrow(4, *inputs)
        elif n_narrow == 5:
            _add_narrow(5, *inputs)
        else:
            _add_narrow(n_narrow, *inputs)
        if has_wide:
            wide_size = _add_wide(n_narrow, wide_size, *inputs)
    for position in range(wide_size):
        no_unroll()
        histograms.wide_positions[histograms.wide_bins[position]] = 0
    return wide_size


@inline
def _write_addends(histograms: Histograms, block: Rows, packing: Packing) -> None:
    """Write each row's word, and then where its plane starts or, for regression, its weighted target."""
    lightest = float(packing.rows_mask + 1)  # no row weighs nothing
    for start in range(0, len(block.offset), N_LANES):
        no_unroll()
        weights, targets = load_eight_rows(block, start, packing.target_offset)
        units = weights * (1 / packing.weight_unit)
        store_field(
            histograms.addends, start, select(units > lightest, units, lightest), ~packing.rows_mask, 1
        )
        if block.label_mask:
            others = targets * histograms.plane_size
        else:
            others = weights * targets * (1 / packing.sum_unit)
        store_field(histograms.addends, _BLOCK + start, others, -1, 0)


@inline
def _read_addends(histograms: Histograms, row: int) -> tuple[int, int]:
    return histograms.addends[unsigned(row)], histograms.addends[unsigned(_BLOCK + row)]


@inline
def _add(histograms: Histograms, block: Rows, cell: int, addends: tuple[int, int]) -> None:
    if block.label_mask:
        word, plane = addends
        histograms.words[unsigned(plane + cell)] += word
    else:
        word, target_sum = addends
        histograms.words[unsigned(cell)] += word
        histograms.words[unsigned(histograms.plane_size + cell)] += target_sum


@inline
def _add_narrow(n_slots: int, histograms: Histograms, binned: BinnedData, block: Rows) -> None:
    """Add each row to all slots in turn. Repeated adds to one bin stall, and this lets the stalls overlap."""
    offsets = _code_offsets(histograms, binned)
    for row in range(len(block.offset)):
        no_unroll()
        prefetch(binned.codes, block.offset[unsigned(row + READ_AHEAD)] + offsets[0])
        start, addends = block.offset[row], _read_addends(histograms, row)
        for slot in range(MAX_SLOTS):
            _add(histograms, block, slot * SLOT_SIZE + binned.codes[start + offsets[slot]], addends)
            if slot + 1 == n_slots:
                break


@inline
def _add_ranked(n_slots: int, histograms: Histograms, block: Rows) -> None:
    for row in range(len(block.offset)):
        no_unroll()
        addends = _read_addends(histograms, row)
        for slot in range(MAX_SLOTS):
            position = histograms.small_codes[unsigned(_RANKS + slot * N_RANKED + row)]
            _add(histograms, block, slot * SLOT_SIZE + position, addends)
            if slot + 1 == n_slots:
                break


@inline
def _add_wide(slot: int, size: int, histograms: Histograms, binned: BinnedData, block: Rows) -> int:
    """Add rows to a wide feature's histogram, whose bins are numbered as they appear. Return its new size."""
    location = code_location(binned, histograms.features[slot])
    bins, positions = histograms.wide_bins, histograms.wide_positions
    for row in range(len(block.offset)):
        no_unroll()
        bins[unsigned(size)] = code = bin_from(binned, block.offset[row], location)
        is_new = signed(positions[code] == 0)
        size += is_new
        positions[code] = position = signed(positions[code]) | size & -is_new
        _add(histograms, block, slot * SLOT_SIZE + position - 1, _read_addends(histograms, row))
    return size


@inline
def _code_offsets(histograms: Histograms, binned: BinnedData) -> tuple[int, ...]:
    """Return where each slot's code lies within a row. A tuple, unlike an array, stays in registers."""
    features, offset = histograms.features, binned.offset
    return (
        offset[unsigned(features[0])],
        offset[unsigned(features[1])],
        offset[unsigned(features[2])],
        offset[unsigned(features[3])],
        offset[unsigned(features[4])],
        offset[unsigned(features[5])],
    )


@inline
def _rank_codes(n_slots: int, histograms: Histograms, binned: BinnedData, rows: Rows) -> None:
    """Write the bin of each row of a small node, and its position, for each slot."""
    codes, offsets = histograms.small_codes, _code_offsets(histograms, binned)
    for row in range(len(rows.offset)):
        no_unroll()
        start = rows.offset[row]
        for slot in range(MAX_SLOTS):
            codes[unsigned(slot * N_RANKED + row)] = binned.codes[start + offsets[slot]]
            if slot + 1 == n_slots:
                break
    for slot in range(n_slots):
        first = slot * N_RANKED
        if _is_ranked(histograms, binned.n_bins[unsigned(histograms.features[slot])], len(rows.offset)):
            rank_bytes(codes, first, _RANKS + first, len(rows.offset))
        else:
            copy_bytes(codes[first : first + N_RANKED], codes[_RANKS + first :])


@inline
def _is_ranked(histograms: Histograms, n_bins: int, n_rows: int) -> bool:
    return (n_rows <= histograms.few_rows) & (n_rows + N_LANES < n_bins)


@inline
def count_narrow_positions(histograms: Histograms, slot: int, n_bins: int, n_rows: int) -> tuple[int, int]:
    """Return how many positions a narrow feature's histogram has, and how many precede the missing values."""
    if not _is_ranked(histograms, n_bins, n_rows):
        return n_bins, n_bins - 1
    is_missing = match_byte(histograms.small_codes[slot * N_RANKED :], n_bins - 1)
    return n_rows, n_rows - count_bits(is_missing << unsigned(N_RANKED - n_rows))


@inline
def first_row_position(histograms: Histograms, slot: int, binned: BinnedData, rows: Rows) -> int:
    """Return the position of the node's first row in a narrow feature's histogram."""
    if len(rows.offset) <= histograms.few_rows:
        return signed(histograms.small_codes[unsigned(_RANKS + slot * N_RANKED)])
    return signed(bin_from(binned, rows.offset[0], code_location(binned, histograms.features[slot])))


@inline
def bin_at_position(histograms: Histograms, slot: int, binned: BinnedData, n_rows: int, position: int) -> int:
    """Return the bin that a non-empty position of a histogram stands for."""
    if is_wide(binned, histograms.features[slot]):
        return signed(histograms.wide_bins[unsigned(position)])
    if n_rows > histograms.few_rows:
        return signed(position)
    codes = histograms.small_codes[slot * N_RANKED :]
    return signed(codes[lowest_set_bit(match_byte(codes[_RANKS:], position))])
