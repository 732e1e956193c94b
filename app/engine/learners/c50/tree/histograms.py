"""Sum a node's cases into statistics: in total, and per bin of a feature (a histogram).

C5.0 has a bin for every distinct value, and compares fractional cases with fixed amounts, so it sums floats.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt8Array, UInt32Array
from app.engine.compiled.intrinsics import add_four, aligned_zeros, list_set_bits, take_flags, zero_four
from app.engine.compiled.jit import inline, inline_sums, unsigned
from app.engine.compiled.simd import N_LANES, zero_lanes
from app.engine.growing.binning import NARROW_BINS, BinnedData, CodeLocation, bin_at, code_location
from app.engine.growing.rows import CLASSES, ROWS, SQUARED_WEIGHT, SUM, WEIGHT, stats_width

MAX_SLOTS = 6  # as many as leave the loop over rows enough registers
# Marks are read 64 at a time. The padding keeps equal bins of different slots in different cache sets.
_MARKS_PER_READ, _PADDING = 64, 8
BYTE_SLOT_BINS = 256 + _PADDING  # where every feature's bin fits in a byte
_FEW_BINS = 32


class Rows(NamedTuple):
    """These are training rows, ordered by node. Weights and targets are moved too, to be read in order."""

    index: UInt32Array  # type: ignore[assignment]  # hides tuple.index
    weight: FloatArray
    target: FloatArray


class Histograms(NamedTuple):
    """This buffer holds the histograms of several features, one per slot. It is all zero between uses."""

    bin_stats: FloatArray  # [slot, bin, statistic], flattened
    marks: UInt8Array  # [slot, bin], flattened: 1 for the bins that a small node filled
    features: IntArray  # the feature in each slot
    width: int
    slot_bins: int
    slot_size: int
    n_slots: int
    few_rows: int  # up to this many mark their bins; with more, it is quicker to look into every bin


def empty_rows(size: int) -> Rows:
    """Return an uninitialised buffer for `size` rows."""
    return Rows(np.empty(size, np.uint32), np.empty(size), np.empty(size))


def empty_histograms(binned: BinnedData, n_classes: int) -> Histograms:
    """Return zeroed histograms that fit any feature of `binned`."""
    n_bins, width = int(binned.n_bins.max()), stats_width(n_classes)
    n_slots = MAX_SLOTS if n_bins <= NARROW_BINS else 1
    slot_bins = max(-(-n_bins // _MARKS_PER_READ) * _MARKS_PER_READ + _PADDING, BYTE_SLOT_BINS)
    return Histograms(
        bin_stats=aligned_zeros(n_slots * slot_bins * width),
        marks=np.zeros(n_slots * slot_bins, np.uint8),
        features=np.zeros(MAX_SLOTS, np.int32),
        width=width,
        slot_bins=slot_bins,
        slot_size=slot_bins * width,
        n_slots=n_slots,
        few_rows=n_bins if n_bins > _FEW_BINS else 0,
    )


def empty_bin_list(n_bins: int) -> UInt32Array:
    """Return a buffer for a list of bins. It is padded with valid bins, since it is read in eights."""
    return np.zeros(n_bins + 2 * N_LANES, np.uint32)


@inline
def slice_rows(rows: Rows, start: int, end: int) -> Rows:
    """Return a view of the rows from `start` up to `end`."""
    return Rows(rows.index[start:end], rows.weight[start:end], rows.target[start:end])


@inline_sums
def sum_rows(rows: Rows, total: FloatArray) -> None:
    """Write the rows' statistics to `total`."""
    weight = squared_weight = first_moment = 0.0
    for row in range(len(rows.index)):
        weight += rows.weight[row]
        squared_weight += rows.weight[row] * rows.weight[row]
        first_moment += rows.weight[row] * rows.target[row]
    total[ROWS], total[WEIGHT], total[SQUARED_WEIGHT] = len(rows.index), weight, squared_weight
    total[SUM] = first_moment
    if len(total) > CLASSES:
        for entry in range(SUM, len(total)):
            total[entry] = 0.0
        for row in range(len(rows.index)):
            total[unsigned(CLASSES + rows.target[row])] += rows.weight[row]


class _LoopConstants(NamedTuple):
    """The loop over rows depends on these. Passing constants makes the compiler specialise that loop."""

    width: int
    slot_bins: int
    mark: bool


@inline
def build_histograms(histograms: Histograms, n_slots: int, binned: BinnedData, rows: Rows) -> None:
    """Build the histograms of `rows` for the features in the first `n_slots` slots."""
    width, mark = histograms.width, len(rows.index) <= histograms.few_rows
    inputs = histograms, n_slots, binned, rows
    if n_slots == 0:
        return
    if histograms.slot_bins != BYTE_SLOT_BINS or (width != CLASSES and mark):
        _build(_LoopConstants(width, histograms.slot_bins, mark), *inputs)
    elif width != CLASSES:
        _build(_LoopConstants(width, BYTE_SLOT_BINS, False), *inputs)
    elif mark:
        _build(_LoopConstants(CLASSES, BYTE_SLOT_BINS, True), *inputs)
    else:
        _build(_LoopConstants(CLASSES, BYTE_SLOT_BINS, False), *inputs)


@inline
def _build(
    constants: _LoopConstants,
    histograms: Histograms,
    n_slots: int,
    binned: BinnedData,
    rows: Rows,
) -> None:
    """Add each row to all slots in turn. Repeated adds to one bin stall, and this lets the stalls overlap."""
    bin_stats = histograms.bin_stats
    locations = slot_locations(histograms, binned, constants.slot_bins == BYTE_SLOT_BINS)
    for row in range(len(rows.index)):
        index, weight, target = rows.index[row], rows.weight[row], rows.target[row]
        amounts = 1.0, weight, weight * weight, weight * target if constants.width == CLASSES else 0.0
        for slot in range(MAX_SLOTS):
            cell = unsigned(slot * constants.slot_bins) + bin_at(binned, index, locations[slot])
            add_four(bin_stats, cell * unsigned(constants.width), amounts)
            if constants.width != CLASSES:
                bin_stats[cell * unsigned(constants.width) + unsigned(CLASSES + int(target))] += weight
            if constants.mark:
                histograms.marks[cell] = 1
            if slot + 1 == n_slots:
                break


@inline
def slot_locations(histograms: Histograms, binned: BinnedData, in_bytes: bool) -> tuple[CodeLocation, ...]:
    """Return the code location of each slot's feature. A tuple, unlike an array, stays in registers."""
    features = histograms.features
    return (
        _location(binned, features[0], in_bytes),
        _location(binned, features[1], in_bytes),
        _location(binned, features[2], in_bytes),
        _location(binned, features[3], in_bytes),
        _location(binned, features[4], in_bytes),
        _location(binned, features[5], in_bytes),
    )


@inline
def _location(binned: BinnedData, feature: int, in_bytes: bool) -> CodeLocation:
    offset, mask = code_location(binned, feature)
    return CodeLocation(offset, np.uint32(255) if in_bytes else mask)  # type: ignore[arg-type]


@inline
def list_slot_bins(
    histograms: Histograms, slot: int, binned: BinnedData, n_rows: int, bins: UInt32Array
) -> int:
    """Write a slot's non-empty bins to an `empty_bin_list`, in rising order, and return their number."""
    n_bins = binned.n_bins[histograms.features[slot]]
    if n_rows <= histograms.few_rows:
        return _list_marked_bins(histograms.marks[slot * histograms.slot_bins :], n_bins, bins)
    return _list_nonempty_bins(
        histograms.bin_stats[slot * histograms.slot_size :], histograms.width, n_bins, bins
    )


@inline
def _list_nonempty_bins(bin_stats: FloatArray, width: int, n_bins: int, bins: UInt32Array) -> int:
    """Write the non-empty bins of one histogram to `bins`, and return their number."""
    count = 0
    for candidate in range(n_bins):
        bins[unsigned(count)] = candidate
        count += bin_stats[unsigned(candidate * width + ROWS)] > 0
    return count


@inline
def _list_marked_bins(marks: UInt8Array, n_bins: int, bins: UInt32Array) -> int:
    count = 0
    for start in range(0, n_bins, _MARKS_PER_READ):
        bits = take_flags(marks, start)
        if n_bins < BYTE_SLOT_BINS or bits:  # among few words, a branch costs more than it saves
            for first in range(0, _MARKS_PER_READ, 8):
                count += list_set_bits(bins, count, bits >> unsigned(first) & unsigned(255), start + first)
    return count


@inline
def clear_bins(bin_stats: FloatArray, width: int, bins: UInt32Array) -> None:
    """Zero the statistics of the listed bins."""
    if width == CLASSES:
        for position in range(len(bins)):
            zero_four(bin_stats, bins[position] * CLASSES)
        return
    for position in range(len(bins)):
        for group in range(width // N_LANES):
            zero_lanes(bin_stats, bins[position] * (width // N_LANES) + group)
