"""Tally by counting, for classes whose rows weigh only how often they were drawn.

A tally is then whole numbers. At 16 bits each, four of them are one word, which is added about twice as fast
as four floats, and a row is one word too. The trees are the same as with `Rows`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.binning import Binned, Field, codes_of
from app.engine.histograms import (
    BYTE_SLOT,
    CLASSES,
    MAX_SLOTS,
    ROWS,
    SQUARED_WEIGHT,
    SUM,
    WEIGHT,
    Histograms,
    fill,
    list_tallied_bins,
    rows_between,
    slot_fields,
    tally_width,
)
from app.engine.jit import Bits, Bytes, Floats, Indices, inline, unsigned, variant
from app.engine.lanes import N_LANES, filled_lanes
from app.engine.machine import aligned_zeros, list_set_bits
from app.engine.rows import deal, gather, sum_up
from app.engine.splitting import Question, Split, SplitScratch, split_histogram, split_slot, split_tallies

# 16 bits hold the counts of this many rows. The largest, their squared draws, averages little over 3 a row.
_RUN = 8192
# Rows that are drawn together do not average out, so larger groups could overflow a count.
_LARGEST_GROUP = 32
# A row's word has a byte for its draws, then one for its class, and then where its codes start.
_CLASS, _CODES = np.uint64(8), np.uint64(16)
# By those two bytes, for two classes: what the row adds to a tally.
_ADDENDS = (
    np.array([(1, n, n * n, n * y) for y in (0, 1) for n in range(256)], np.uint16).view(np.uint64).ravel()
)


class Draws(NamedTuple):
    """`Rows` that are counted, with the room for it."""

    index: Bits  # type: ignore[assignment]  # a word per row
    counts: NDArray[np.uint16]  # [slot, bin, width], flat. All zero between uses
    words: Bits  # the same memory


def can_count(binned: Binned, n_classes: int, weights: Floats, largest_group: int) -> bool:
    fits = 2 <= n_classes <= 256 and binned.n_bins.max() <= 256 and largest_group <= _LARGEST_GROUP
    return bool(fits and (weights == 1).all())


def empty_draws(n_rows: int, n_classes: int) -> Draws:
    words = aligned_zeros(MAX_SLOTS * BYTE_SLOT * tally_width(n_classes) // 4).view(np.uint64)
    return Draws(np.empty(n_rows, np.uint64), words.view(np.uint16), words)


@variant(rows_between, Draws)
def _between(rows: Draws, start: int, end: int) -> Draws:
    return Draws(rows.index[start:end], rows.counts, rows.words)


@variant(gather, Draws)
def _gather(binned: Binned, target: Floats, weights: Floats, draws: Bytes, into: Draws) -> int:
    count = 0
    for row in range(len(target)):
        word = codes_of(binned, row) << _CODES | unsigned(int(target[row])) << _CLASS | draws[row]
        into.index[unsigned(count)] = word
        count += draws[row] > 0
    return count


@variant(deal, Draws)
def _deal(binned: Binned, field: Field, goes_right: Bytes, rows: Draws, into: Draws) -> int:
    """A word goes to both ends, which is quicker than to choose. The wrong copy is overwritten later."""
    codes, last, n_right = binned.codes[field.offset :], len(rows.index) - 1, 0
    for row in range(len(rows.index)):
        word = into.index[unsigned(row - n_right)] = into.index[unsigned(last - n_right)] = rows.index[row]
        n_right += goes_right[codes[word >> _CODES]]
    return len(rows.index) - n_right


@variant(sum_up, Draws)
def _sum_up(rows: Draws, n_classes: int, total: Floats) -> tuple[float, float]:
    draws = squares = positive = 0
    for row in range(len(rows.index)):
        count = int(np.int64(np.uint8(rows.index[row])))
        draws, squares = draws + count, squares + count * count
        positive += count if np.uint8(rows.index[row] >> _CLASS) else 0
    total[ROWS], total[WEIGHT], total[SQUARED_WEIGHT] = len(rows.index), draws, squares
    total[SUM] = positive if n_classes == 2 else 0
    if n_classes > 2:
        total[CLASSES:] = 0.0
        for start in range(0, len(rows.index), _RUN):
            for word in rows.index[start : start + _RUN]:
                rows.counts[_class_entry(word)] += np.uint8(word)
            _pour(rows.counts[: len(total)], total)
    return 0.0, total[SUM]


@variant(fill, Draws)
def _fill(histograms: Histograms, n_slots: int, binned: Binned, rows: Draws, origin: float) -> None:
    """One run of rows is left in the counts. Several are added up in the histograms."""
    for start in range(0, len(rows.index) if n_slots else 0, _RUN):
        inputs = (
            slot_fields(histograms, binned, True),
            binned,
            Draws(rows.index[start : start + _RUN], rows.counts, rows.words),
        )
        # With constants, each of these is a quicker loop of its own.
        if histograms.width != CLASSES:
            _count(n_slots, histograms.width, *inputs)
        elif n_slots == 3:
            _count(3, CLASSES, *inputs)
        elif n_slots == 4:
            _count(4, CLASSES, *inputs)
        elif n_slots == 5:
            _count(5, CLASSES, *inputs)
        elif n_slots == 6:
            _count(6, CLASSES, *inputs)
        else:
            _count(n_slots, CLASSES, *inputs)
        for slot in range(n_slots if len(rows.index) > _RUN else 0):
            first, size = (
                slot * histograms.slot_size,
                binned.n_bins[histograms.features[slot]] * histograms.width,
            )
            _pour(rows.counts[first : first + size], histograms.tallies[first:])


@inline
def _count(n_slots: int, width: int, fields: tuple[Field, ...], binned: Binned, run: Draws) -> None:
    for row in range(len(run.index)):
        word = run.index[row]
        addend = _ADDENDS[np.uint16(word) if width == CLASSES else np.uint8(word)]
        for slot in range(MAX_SLOTS):
            place = unsigned(slot * BYTE_SLOT) + binned.codes[(word >> _CODES) + fields[slot].offset]
            run.words[place * unsigned(width // 4)] += addend
            if width != CLASSES:
                run.counts[place * unsigned(width // 4) * unsigned(4) + _class_entry(word)] += np.uint8(word)
            if slot + 1 == n_slots:
                break


@variant(split_slot, Draws)
def _split_slot(question: Question, scratch: SplitScratch, slot: int, rows: Draws) -> Split:
    if len(rows.index) > _RUN:
        return split_histogram(question, scratch, slot, len(rows.index))
    counts, width = rows.counts[slot * scratch.histograms.slot_size :], scratch.histograms.width
    n_bins, bins = question.binned.n_bins[question.feature], question.bin_list[1:]
    count = (
        _list_words(counts, n_bins, bins)
        if width == CLASSES
        else list_tallied_bins(counts, width, n_bins, bins)
    )
    return split_tallies(question, counts, count, scratch.left)


@inline
def _list_words(counts: NDArray[np.uint16], n_bins: int, bins: Indices) -> int:
    """`list_tallied_bins` where a tally is one word."""
    count = 0
    for start in range(0, 256, 4 * N_LANES):  # a fixed length, so that it is unrolled
        for offset in range(0, 4 * N_LANES, N_LANES):
            count += list_set_bits(bins, count, filled_lanes(counts, (start + offset) >> 3), start + offset)
        if start + 4 * N_LANES >= n_bins:
            break
    return count


@inline
def _class_entry(word: int) -> int:
    return unsigned(CLASSES) + unsigned(np.uint8(word >> _CLASS))


@inline
def _pour(counts: NDArray[np.uint16], tallies: Floats) -> None:
    for entry in range(len(counts)):
        tallies[entry] += counts[entry]
        counts[entry] = 0
