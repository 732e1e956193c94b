"""Add up a node's rows, in total and by bin."""

from typing import NamedTuple

import numpy as np

from app.engine.binning import NARROW_BINS, Binned, bin_of
from app.engine.jit import Bits, Floats, Indices, Ints, inline, inline_sums, unsigned
from app.engine.machine import add_four, aligned_zeros, lowest_set_bit, zero_four

# A tally is a run of floats about a set of rows. For a number or two classes it ends at SUM, the weighted
# sum of the target. With more classes SUM stays 0, and the weight of each class follows.
ROWS, WEIGHT, SQUARED_WEIGHT, SUM, CLASSES = range(5)

_MAX_SLOTS = 8


class Rows(NamedTuple):
    """Rows in the order of the nodes that hold them. Weights and targets move too, to be read in order."""

    index: Indices
    weight: Floats
    target: Floats


class Histograms(NamedTuple):
    """A tally per bin, for several features at once. All zero between uses."""

    tallies: Floats  # [slot, bin, width], flat
    width: int
    slot_size: int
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
        features=np.zeros(n_slots, np.int32),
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
    """Tally the rows by bin. Taking the features in turn for each row lets their additions overlap."""
    width, tallies = unsigned(histograms.width), histograms.tallies
    by_class = histograms.width > CLASSES
    for row in range(len(rows.index)):
        index, weight, target = rows.index[row], rows.weight[row], rows.target[row]
        amounts = (1.0, weight, weight * weight, 0.0 if by_class else weight * (target - origin))
        for slot in range(n_slots):
            tally = (
                unsigned(slot * histograms.slot_size)
                + bin_of(binned, index, histograms.features[slot]) * width
            )
            add_four(tallies, tally, amounts)
            if by_class:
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
    for index in rows.index:
        touched = np.uint64(bin_of(binned, index, feature))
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
    for filled in bins:
        for entry in range(0, width, 4):
            zero_four(tallies, unsigned(filled * width + entry))
