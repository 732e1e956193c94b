"""Add up a node's rows, in total and by bin."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.binning import NARROW_BINS, Binned, Field, bin_at, field_of
from app.engine.jit import Bytes, Floats, Indices, Ints, inline, inline_by_type, inline_sums, unsigned
from app.engine.lanes import N_LANES, zero_lanes
from app.engine.machine import add_four, aligned_zeros, list_set_bits, take_flags, zero_four

# A tally is a run of floats about a set of rows. For a number or two classes it ends at SUM, the weighted
# sum of the target. With more classes SUM stays 0, and the weight of each class follows, up to whole Lanes.
ROWS, WEIGHT, SQUARED_WEIGHT, SUM, CLASSES = range(5)

MAX_SLOTS = 6  # as many as leave the loop over rows enough registers
# Marks are read a word at a time. The padding keeps equal bins of different slots in different cache sets.
_WORD, _PADDING = 64, 8
BYTE_SLOT = 256 + _PADDING  # where every feature's bin fits in a byte
_FEW_BINS = 32


Tallies = NDArray[np.float64] | NDArray[np.uint16]  # [bin, width], flat: sums, or else counts


class Rows(NamedTuple):
    """Rows in the order of the nodes that hold them. Weights and targets move too, to be read in order."""

    index: Indices  # type: ignore[assignment]  # hides tuple.index
    weight: Floats
    target: Floats


class Histograms(NamedTuple):
    """A tally per bin, for several features at once. All zero between uses."""

    tallies: Floats  # [slot, bin, width], flat
    marks: Bytes  # [slot, bin], flat
    features: Ints  # the feature in each slot
    width: int
    slot_bins: int
    slot_size: int
    n_slots: int
    few_rows: int  # up to this many mark their bins; with more, it is quicker to look into every bin


def tally_width(n_classes: int) -> int:
    return -(-(CLASSES + n_classes) // N_LANES) * N_LANES if n_classes > 2 else CLASSES


def empty_histograms(binned: Binned, n_classes: int) -> Histograms:
    n_bins, width = int(binned.n_bins.max()), tally_width(n_classes)
    n_slots = MAX_SLOTS if n_bins <= NARROW_BINS else 1
    slot_bins = max(-(-n_bins // _WORD) * _WORD + _PADDING, BYTE_SLOT)
    return Histograms(
        tallies=aligned_zeros(n_slots * slot_bins * width),
        marks=np.zeros(n_slots * slot_bins, np.uint8),
        features=np.zeros(MAX_SLOTS, np.int32),
        width=width,
        slot_bins=slot_bins,
        slot_size=slot_bins * width,
        n_slots=n_slots,
        few_rows=n_bins if n_bins > _FEW_BINS else 0,
    )


def empty_bin_list(n_bins: int) -> Indices:
    """Bins are listed and read eight at a time, so past its end a list has room, which names valid bins."""
    return np.zeros(n_bins + 2 * N_LANES, np.uint32)


@inline_by_type
def rows_between(rows: Rows, start: int, end: int) -> Rows:
    return Rows(rows.index[start:end], rows.weight[start:end], rows.target[start:end])


@inline_sums
def tally_rows(rows: Rows, origin: float, total: Floats) -> float:
    """Fill `total`, measuring the target from `origin`. Returns the target's weighted sum of squares."""
    weight = squared_weight = first_moment = second_moment = 0.0
    for row in range(len(rows.index)):
        offset = rows.target[row] - origin
        weight += rows.weight[row]
        squared_weight += rows.weight[row] * rows.weight[row]
        first_moment += rows.weight[row] * offset
        second_moment += rows.weight[row] * offset * offset
    total[ROWS], total[WEIGHT], total[SQUARED_WEIGHT] = len(rows.index), weight, squared_weight
    total[SUM] = first_moment
    if len(total) > CLASSES:
        for entry in range(SUM, len(total)):
            total[entry] = 0.0
        for row in range(len(rows.index)):
            total[unsigned(CLASSES + rows.target[row])] += rows.weight[row]
    return second_moment


class _Shape(NamedTuple):
    """What the loop over rows depends on. Given as constants, they make a quicker loop of its own."""

    width: int
    slot_bins: int
    mark: bool


@inline_by_type
def fill(histograms: Histograms, n_slots: int, binned: Binned, rows: Rows, origin: float) -> None:
    """Tally the rows by bin, for the features in the first `n_slots` slots."""
    width, mark = histograms.width, len(rows.index) <= histograms.few_rows
    inputs = histograms, n_slots, binned, rows, origin
    if n_slots == 0:
        return
    if histograms.slot_bins != BYTE_SLOT or (width != CLASSES and mark):
        _fill(_Shape(width, histograms.slot_bins, mark), *inputs)
    elif width != CLASSES:
        _fill(_Shape(width, BYTE_SLOT, False), *inputs)
    elif mark:
        _fill(_Shape(CLASSES, BYTE_SLOT, True), *inputs)
    else:
        _fill(_Shape(CLASSES, BYTE_SLOT, False), *inputs)


@inline
def _fill(
    shape: _Shape, histograms: Histograms, n_slots: int, binned: Binned, rows: Rows, origin: float
) -> None:
    """Adding to one bin again and again is slow. Taking features in turn lets those waits overlap."""
    tallies, fields = histograms.tallies, slot_fields(histograms, binned, shape.slot_bins == BYTE_SLOT)
    for row in range(len(rows.index)):
        index, weight, target = rows.index[row], rows.weight[row], rows.target[row] - origin
        amounts = 1.0, weight, weight * weight, weight * target if shape.width == CLASSES else 0.0
        for slot in range(MAX_SLOTS):
            place = unsigned(slot * shape.slot_bins) + bin_at(binned, index, fields[slot])
            add_four(tallies, place * unsigned(shape.width), amounts)
            if shape.width != CLASSES:
                tallies[place * unsigned(shape.width) + unsigned(CLASSES + int(target))] += weight
            if shape.mark:
                histograms.marks[place] = 1
            if slot + 1 == n_slots:
                break


@inline
def slot_fields(histograms: Histograms, binned: Binned, in_bytes: bool) -> tuple[Field, ...]:
    """A tuple, unlike an array, can stay in registers."""
    features = histograms.features
    return (
        _field(binned, features[0], in_bytes),
        _field(binned, features[1], in_bytes),
        _field(binned, features[2], in_bytes),
        _field(binned, features[3], in_bytes),
        _field(binned, features[4], in_bytes),
        _field(binned, features[5], in_bytes),
    )


@inline
def _field(binned: Binned, feature: int, in_bytes: bool) -> Field:
    offset, mask = field_of(binned, feature)
    return Field(offset, np.uint32(255) if in_bytes else mask)  # type: ignore[arg-type]


@inline
def list_filled_bins(histograms: Histograms, slot: int, binned: Binned, n_rows: int, bins: Indices) -> int:
    """Write the bins that hold rows into an `empty_bin_list`, in rising order, and count them."""
    n_bins = binned.n_bins[histograms.features[slot]]
    if n_rows <= histograms.few_rows:
        return _list_marked_bins(histograms.marks[slot * histograms.slot_bins :], n_bins, bins)
    return list_tallied_bins(
        histograms.tallies[slot * histograms.slot_size :], histograms.width, n_bins, bins
    )


@inline
def list_tallied_bins(tallies: Tallies, width: int, n_bins: int, bins: Indices) -> int:
    count = 0
    for candidate in range(n_bins):
        bins[unsigned(count)] = candidate
        count += tallies[unsigned(candidate * width + ROWS)] > 0
    return count


@inline
def _list_marked_bins(marks: Bytes, n_bins: int, bins: Indices) -> int:
    count = 0
    for start in range(0, n_bins, _WORD):
        bits = take_flags(marks, start)
        if n_bins < BYTE_SLOT or bits:  # among few words, a branch costs more than it saves
            for first in range(0, _WORD, 8):
                count += list_set_bits(bins, count, bits >> unsigned(first) & unsigned(255), start + first)
    return count


@inline
def clear(tallies: Tallies, width: int, bins: Indices) -> None:
    if width == CLASSES:
        for position in range(len(bins)):
            zero_four(tallies, bins[position] * CLASSES)
        return
    for position in range(len(bins)):
        for group in range(width // N_LANES):
            zero_lanes(tallies, bins[position] * (width // N_LANES) + group)
