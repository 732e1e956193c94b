"""Fill a leaf's histograms: for each column, the sums of the rows in each bin.

Those of ordered columns are kept cumulative. That survives the subtraction of a child from its parent, so
only the smaller child's bins are ever added up.
"""

import numpy as np

from app.engine.arrays import IntArray, UInt8Array, UInt32Array, UInt64Array
from app.engine.compiled.byte_masks import MASK_BITS
from app.engine.compiled.intrinsics import count_bits, lowest_set_bit, prefetch
from app.engine.compiled.jit import inline, kernel, signed, unsigned
from app.engine.learners.boosting.state import HISTOGRAM_STRIDE, Int64Array, Table

BLOCK_ROWS = 4096
"""Rows are listed this many at a time, and then added to each tile in turn."""
SPARE_ROWS = 2 * MASK_BITS
"""A list of rows needs this much room beyond a block."""
MIN_TILE_COLUMNS = 4
_MAX_TILE_COLUMNS = 16  # their histograms fit in the fastest cache
_PREFETCH_ROWS = 32


def make_tiles(codes: UInt8Array, n_parts: int) -> tuple[UInt8Array, IntArray]:
    """Return the `tiles` and `tile_starts` of a `Table`. Each part of a step gets as many tiles."""
    n_columns = len(codes)
    n_tiles = n_parts * -(-n_columns // (n_parts * _MAX_TILE_COLUMNS))
    starts = (np.arange(n_tiles + 1) * n_columns // n_tiles).astype(np.int32)
    tiles = np.empty(codes.size, np.uint8)
    _transpose(codes, starts, tiles)
    return tiles, starts


@kernel
def _transpose(codes: UInt8Array, starts: IntArray, tiles: UInt8Array) -> None:
    n_rows = codes.shape[1]
    for tile in range(len(starts) - 1):
        first, width = starts[tile], starts[tile + 1] - starts[tile]
        for start in range(0, n_rows, MASK_BITS):
            for lane in range(width):
                source, out = codes[first + lane, start:], tiles[first * n_rows + start * width + lane :]
                for row in range(MASK_BITS):
                    out[unsigned(row * width)] = source[row]


@inline
def bins_of(table: Table, column: int) -> slice:
    """Return where a column's bins lie in a leaf's histogram, with padding up to whole vectors."""
    start = column * HISTOGRAM_STRIDE
    return slice(start, start + ((table.columns[column].n_bins + 15) & -16))


@inline
def fill_histogram(
    table: Table,
    tiles: tuple[int, int],
    mask: UInt64Array,
    sums: Int64Array,
    row_numbers: UInt32Array,
    histogram: Int64Array,
) -> None:
    """Fill the histogram of the rows in `mask` for a range of tiles. It is not yet cumulative."""
    word, is_first = signed(0), True
    while word < len(mask):
        word, count = _list_rows(mask, word, row_numbers)
        for tile in range(tiles[0], tiles[1]):
            first, end = table.tile_starts[tile], table.tile_starts[tile + 1]
            for column in range(first, end if is_first else first):
                bins = histogram[bins_of(table, column)]
                for bin_ in range(len(bins)):
                    bins[bin_] = 0
            codes, cells = table.tiles[first * len(sums) :], histogram[first * HISTOGRAM_STRIDE :]
            _add_rows(codes, end - first, row_numbers, count, sums, cells)
        is_first = False


@inline
def accumulate(bins: Int64Array) -> None:
    total = 0
    for bin_ in range(len(bins)):
        total += bins[bin_]
        bins[bin_] = total


@inline
def subtract(parent: Int64Array, child: Int64Array) -> None:
    """Turn a parent's bins into those of its other child."""
    for bin_ in range(len(child)):
        parent[bin_] -= child[bin_]


@inline
def _list_rows(mask: UInt64Array, word: int, row_numbers: UInt32Array) -> tuple[int, int]:
    """List a block of the mask's rows, from this word on. Return the next word and the number of rows."""
    count = 0
    while word < len(mask) and count < BLOCK_ROWS:
        bits, first = mask[unsigned(word)], unsigned(word * MASK_BITS)
        end = count + count_bits(bits)
        while True:
            # Writing eight, needed or not, spares a mispredicted branch for most words.
            for lane in range(8):
                row_numbers[unsigned(count + lane)] = first + lowest_set_bit(bits)
                bits &= bits - unsigned(1)
            count += 8
            if count >= end:
                break
        word, count = word + 1, end
    return word, count


@inline
def _add_rows(
    codes: UInt8Array, width: int, row_numbers: UInt32Array, count: int, sums: Int64Array, cells: Int64Array
) -> None:
    """Add the listed rows to the histograms of one tile. The tests of `width` are the same for every row."""
    for position in range(count):
        row, later = unsigned(row_numbers[position]), unsigned(row_numbers[position + _PREFETCH_ROWS])
        prefetch(codes, later * unsigned(width))
        prefetch(sums, later)
        start, amount = row * unsigned(width), sums[row]
        for lane in range(_MAX_TILE_COLUMNS):
            if lane >= width:
                break
            cells[unsigned(lane * HISTOGRAM_STRIDE) + codes[start + unsigned(lane)]] += amount
