"""Add up a node's rows, in total and by bin."""

from typing import NamedTuple

import numpy as np

from app.engine.binning import NARROW_BINS, Binned, bin_at, field_of
from app.engine.jit import Bits, Floats, Indices, Ints, inline, inline_sums, unsigned
from app.engine.machine import add_four, aligned_zeros, lowest_set_bit, zero_four

# A tally is a run of floats about a set of rows. For a number or two classes it ends at SUM, the weighted
# sum of the target. With more classes SUM stays 0, and the weight of each class follows.
ROWS, WEIGHT, SQUARED_WEIGHT, SUM, CLASSES = range(5)

_MAX_SLOTS = 8


class Rows(NamedTuple):
    """Rows in the order of the nodes that hold them. Weights and targets move too, to be read in order."""

    index: Indices  # type: ignore[assignment]  # hides tuple.index
    weight: Floats
    target: Floats


class Histograms(NamedTuple):
    """A tally per bin, for several features at once. All zero between uses."""

    tallies: Floats  # [slot, bin, width], flat
    width: int
    slot_size: int
    n_slots: int
    features: Ints  # the feature in each slot
    marks: Bits  # a bit per bin
    marked_words: Bits  # a bit per word of `marks`


def tally_width(n_classes: int) -> int:
    return CLASSES + (-(-n_classes // 4) * 4 if n_classes > 2 else 0)


def empty_histograms(binned: Binned, n_classes: int) -> Histograms:
    n_bins, width = int(binned.n_bins.max()), tally_width(n_classes)
    n_slots = _MAX_SLOTS if n_bins <= NARROW_BINS else 1
    slot_size = (
        n_bins + 6
    ) * width  # the padding keeps equal bins of different slots in different cache sets
    return Histograms(
        tallies=aligned_zeros(n_slots * slot_size),
        width=width,
        slot_size=slot_size,
        n_slots=n_slots,
        features=np.zeros(_MAX_SLOTS, np.int32),
        marks=np.zeros(n_bins // 64 + 1, np.uint64),
        marked_words=np.zeros(n_bins // 4096 + 1, np.uint64),
    )


@inline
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


@inline
def fill(histograms: Histograms, n_slots: int, binned: Binned, rows: Rows, origin: float) -> None:
    """Tally the rows by bin, for the features in the first `n_slots` slots."""
    for first in range(0, n_slots, 4):
        if histograms.width == CLASSES:  # a constant, for a loop of its own
            _fill_four(histograms, first, n_slots, CLASSES, binned, rows, origin)
        else:
            _fill_four(histograms, first, n_slots, histograms.width, binned, rows, origin)


@inline
def _fill_four(
    histograms: Histograms, first: int, n_slots: int, width: int, binned: Binned, rows: Rows, origin: float
) -> None:
    """Adding to one bin again and again is slow. Taking features in turn lets those waits overlap."""
    tallies, size = histograms.tallies[first * histograms.slot_size :], histograms.slot_size
    features = histograms.features[first:]
    a, b = field_of(binned, features[0]), field_of(binned, features[1])
    c, d = field_of(binned, features[2]), field_of(binned, features[3])
    for row in range(len(rows.index)):
        index, weight, target = rows.index[row], rows.weight[row], rows.target[row] - origin
        _add_row(tallies, 0, bin_at(binned, index, a), width, weight, target)
        if first + 1 < n_slots:
            _add_row(tallies, size, bin_at(binned, index, b), width, weight, target)
        if first + 2 < n_slots:
            _add_row(tallies, 2 * size, bin_at(binned, index, c), width, weight, target)
        if first + 3 < n_slots:
            _add_row(tallies, 3 * size, bin_at(binned, index, d), width, weight, target)


@inline
def _add_row(tallies: Floats, start: int, to_bin: int, width: int, weight: float, target: float) -> None:
    tally = unsigned(start) + to_bin * unsigned(width)
    add_four(tallies, tally, (1.0, weight, weight * weight, weight * target if width == CLASSES else 0.0))
    if width != CLASSES:
        tallies[tally + unsigned(CLASSES + int(target))] += weight


@inline
def list_filled_bins(histograms: Histograms, slot: int, binned: Binned, rows: Rows, bins: Indices) -> int:
    """Write the bins that hold rows into `bins`, in rising order, and count them."""
    feature = histograms.features[slot]
    if binned.n_bins[feature] > 3 * len(rows.index) + 16:
        return _list_marked_bins(histograms, feature, binned, rows, bins)
    tallies, count = histograms.tallies[slot * histograms.slot_size :], 0
    for candidate in range(binned.n_bins[feature]):
        bins[unsigned(count)] = candidate
        count += tallies[unsigned(candidate * histograms.width + ROWS)] > 0
    return count


@inline
def _list_marked_bins(histograms: Histograms, feature: int, binned: Binned, rows: Rows, bins: Indices) -> int:
    """Most nodes are small. They mark the bins that they touch, and visit only those."""
    marks, marked_words = histograms.marks, histograms.marked_words
    one, six, low_bits = np.uint64(1), np.uint64(6), np.uint64(63)
    field = field_of(binned, feature)
    for row in range(len(rows.index)):
        touched = np.uint64(bin_at(binned, rows.index[row], field))
        word = touched >> six
        marks[word] |= one << (touched & low_bits)
        marked_words[word >> six] |= one << (word & low_bits)
    count = 0
    for group in range(binned.n_bins[feature] // 4096 + 1):
        words, marked_words[group] = marked_words[group], 0
        while words:
            word = np.uint64(group * 64) + np.uint64(lowest_set_bit(words))
            words &= words - one
            bits, marks[word] = marks[word], 0
            while bits:
                bins[unsigned(count)] = (word << six) + np.uint64(lowest_set_bit(bits))
                bits &= bits - one
                count += 1
    return count


@inline
def clear(tallies: Floats, width: int, bins: Indices) -> None:
    for position in range(len(bins)):
        zero_four(tallies, unsigned(bins[position] * width))
    if width > CLASSES:
        for filled in bins:
            tallies[filled * width + CLASSES : (filled + 1) * width] = 0.0
