"""Integer histograms, for classification in which a row's only weight is its in-bag count.

A bin's statistics are then whole numbers. Four of 16 bits fit one 64-bit integer, which is added about twice
as fast as four floats, and a row fits one integer too. The trees are the same as with float histograms.

`PackedRows` takes the place of `Rows`, and the functions here specialise those that take rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, UInt8Array, UInt32Array, UInt64Array
from app.engine.compiled.intrinsics import aligned_zeros, list_set_bits
from app.engine.compiled.jit import inline, specialization, unsigned
from app.engine.compiled.simd import N_LANES, nonzero_mask
from app.engine.growing.binning import BinnedData, CodeLocation, row_offset
from app.engine.growing.histograms import (
    BYTE_SLOT_BINS,
    CLASSES,
    MAX_SLOTS,
    ROWS,
    SQUARED_WEIGHT,
    SUM,
    WEIGHT,
    Histograms,
    build_histograms,
    list_nonempty_bins,
    slice_rows,
    slot_locations,
    stats_width,
)
from app.engine.growing.partition import gather_rows, node_statistics, partition
from app.engine.growing.splitter import (
    Split,
    SplitContext,
    SplitScratch,
    split_bins,
    split_histogram,
    split_slot,
)

# 16 bits hold the counts of this many rows. The largest, the squared in-bag count, averages just over 3.
_ROWS_PER_FLUSH = 8192
# Rows that are drawn together do not average out, so larger groups could overflow a count.
_MAX_GROUP_SIZE = 32
# From its lowest byte up, a packed row holds its in-bag count, its class and its `row_offset`.
_CLASS_SHIFT, _OFFSET_SHIFT = np.uint64(8), np.uint64(16)
# What a row adds to a bin of two classes, indexed by its two lowest bytes.
_ADDENDS = (
    np.array([(1, n, n * n, n * y) for y in (0, 1) for n in range(256)], np.uint16).view(np.uint64).ravel()
)


class PackedRows(NamedTuple):
    """These are training rows of one 64-bit integer each, with the buffer for their histograms."""

    index: UInt64Array  # type: ignore[assignment]  # the packed rows
    counts: NDArray[np.uint16]  # [slot, bin, statistic], flattened. All zero between uses
    packed_counts: UInt64Array  # the same memory


def fits_integer_histograms(
    binned: BinnedData, n_classes: int, weights: FloatArray, largest_group: int
) -> bool:
    """Return whether integer histograms can be used for this data."""
    fits = 2 <= n_classes <= 256 and binned.n_bins.max() <= 256 and largest_group <= _MAX_GROUP_SIZE
    return bool(fits and (weights == 1).all())


def empty_packed_rows(n_rows: int, n_classes: int) -> PackedRows:
    """Return a buffer for `n_rows` packed rows, with zeroed counts."""
    packed_counts = aligned_zeros(MAX_SLOTS * BYTE_SLOT_BINS * stats_width(n_classes) // 4).view(np.uint64)
    return PackedRows(np.empty(n_rows, np.uint64), packed_counts.view(np.uint16), packed_counts)


@specialization(slice_rows, PackedRows)
def _slice_rows(rows: PackedRows, start: int, end: int) -> PackedRows:
    return PackedRows(rows.index[start:end], rows.counts, rows.packed_counts)


@specialization(gather_rows, PackedRows)
def _gather_rows(
    binned: BinnedData, target: FloatArray, weights: FloatArray, in_bag_counts: UInt8Array, out: PackedRows
) -> int:
    count = 0
    for row in range(len(target)):
        packed = (
            row_offset(binned, row) << _OFFSET_SHIFT
            | unsigned(int(target[row])) << _CLASS_SHIFT
            | in_bag_counts[row]
        )
        out.index[unsigned(count)] = packed
        count += in_bag_counts[row] > 0
    return count


@specialization(partition, PackedRows)
def _partition(
    binned: BinnedData, location: CodeLocation, goes_right: UInt8Array, rows: PackedRows, out: PackedRows
) -> int:
    """Partition packed rows with no branch: each goes to both ends, and the wrong copy is overwritten."""
    codes, last, n_right = binned.codes[location.offset :], len(rows.index) - 1, 0
    for row in range(len(rows.index)):
        packed = out.index[unsigned(row - n_right)] = out.index[unsigned(last - n_right)] = rows.index[row]
        n_right += goes_right[codes[packed >> _OFFSET_SHIFT]]
    return len(rows.index) - n_right


@specialization(node_statistics, PackedRows)
def _node_statistics(rows: PackedRows, n_classes: int, total: FloatArray) -> tuple[float, float]:
    in_bag_counts = squares = positive = 0
    for row in range(len(rows.index)):
        count = int(np.int64(np.uint8(rows.index[row])))
        in_bag_counts, squares = in_bag_counts + count, squares + count * count
        positive += count if np.uint8(rows.index[row] >> _CLASS_SHIFT) else 0
    total[ROWS], total[WEIGHT], total[SQUARED_WEIGHT] = len(rows.index), in_bag_counts, squares
    total[SUM] = positive if n_classes == 2 else 0
    if n_classes > 2:
        total[CLASSES:] = 0.0
        for start in range(0, len(rows.index), _ROWS_PER_FLUSH):
            for packed in rows.index[start : start + _ROWS_PER_FLUSH]:
                rows.counts[_class_position(packed)] += np.uint8(packed)
            _flush_counts(rows.counts[: len(total)], total)
    return 0.0, total[SUM]


@specialization(build_histograms, PackedRows)
def _build_histograms(
    histograms: Histograms, n_slots: int, binned: BinnedData, rows: PackedRows, target_offset: float
) -> None:
    """Build integer histograms. If the rows need several batches, flush each into the float histograms."""
    for start in range(0, len(rows.index) if n_slots else 0, _ROWS_PER_FLUSH):
        inputs = (
            slot_locations(histograms, binned, True),
            binned,
            PackedRows(rows.index[start : start + _ROWS_PER_FLUSH], rows.counts, rows.packed_counts),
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
        for slot in range(n_slots if len(rows.index) > _ROWS_PER_FLUSH else 0):
            first = slot * histograms.slot_size
            size = binned.n_bins[histograms.features[slot]] * histograms.width
            _flush_counts(rows.counts[first : first + size], histograms.bin_stats[first:])


@inline
def _count(
    n_slots: int, width: int, locations: tuple[CodeLocation, ...], binned: BinnedData, batch: PackedRows
) -> None:
    for row in range(len(batch.index)):
        packed = batch.index[row]
        addend = _ADDENDS[np.uint16(packed) if width == CLASSES else np.uint8(packed)]
        for slot in range(MAX_SLOTS):
            cell = (
                unsigned(slot * BYTE_SLOT_BINS)
                + binned.codes[(packed >> _OFFSET_SHIFT) + locations[slot].offset]
            )
            batch.packed_counts[cell * unsigned(width // 4)] += addend
            if width != CLASSES:
                batch.counts[cell * unsigned(width // 4) * unsigned(4) + _class_position(packed)] += np.uint8(
                    packed
                )
            if slot + 1 == n_slots:
                break


@specialization(split_slot, PackedRows)
def _split_slot(context: SplitContext, scratch: SplitScratch, slot: int, rows: PackedRows) -> Split:
    if len(rows.index) > _ROWS_PER_FLUSH:
        return split_histogram(context, scratch, slot, len(rows.index))
    counts, width = rows.counts[slot * scratch.histograms.slot_size :], scratch.histograms.width
    n_bins, bins = context.binned.n_bins[context.feature], context.bin_list[1:]
    count = (
        _list_nonempty_packed_bins(counts, n_bins, bins)
        if width == CLASSES
        else list_nonempty_bins(counts, width, n_bins, bins)
    )
    return split_bins(context, counts, count, scratch.left)


@inline
def _list_nonempty_packed_bins(counts: NDArray[np.uint16], n_bins: int, bins: UInt32Array) -> int:
    """List the non-empty bins of a two-class histogram, whose bins are one 64-bit integer each."""
    count = 0
    for start in range(0, 256, 4 * N_LANES):  # a fixed length, so that it is unrolled
        for offset in range(0, 4 * N_LANES, N_LANES):
            count += list_set_bits(bins, count, nonzero_mask(counts, (start + offset) >> 3), start + offset)
        if start + 4 * N_LANES >= n_bins:
            break
    return count


@inline
def _class_position(packed: int) -> int:
    return unsigned(CLASSES) + unsigned(np.uint8(packed >> _CLASS_SHIFT))


@inline
def _flush_counts(counts: NDArray[np.uint16], bin_stats: FloatArray) -> None:
    """Add the integer counts to the float statistics, and zero them."""
    for entry in range(len(counts)):
        bin_stats[entry] += counts[entry]
        counts[entry] = 0
