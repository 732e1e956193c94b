"""Replace each value by the number of its bin, once, so that growing never sorts or compares values."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt8Array, UInt32Array, UInt64Array
from app.engine.compiled.intrinsics import load_uint32
from app.engine.compiled.jit import inline, kernel, unsigned
from app.engine.compiled.sorted_search import count_at_most, search_tree
from app.engine.control import Control
from app.engine.data import Column, TrainingSet
from app.engine.growing.bin_edges import bin_edges

# Past this, one feature's histogram no longer shares the fastest cache with those of others.
NARROW_BINS = 2048
_SEARCH_BLOCK = 256
_OVERREAD = 3  # the last load reads four bytes
_ROWS_FOR_THREADS = 8192  # with fewer, threads mostly wait for each other's Python

_TRUSTED_DIGITS = 15
_MAX_DECIMALS = 22  # a float holds no higher power of ten exactly


class BinnedData(NamedTuple):
    """This table holds each value's bin in as few bytes as it needs. A feature's last bin is for missing."""

    codes: UInt8Array
    row_stride: int
    # The fields from here to `first_bin` have an entry per feature.
    offset: UInt64Array  # of its code in row 0
    mask: UInt32Array
    n_bins: IntArray
    categorical: BoolArray
    rounding: FloatArray  # the power of ten that makes its last trusted digit a whole number
    first_bin: IntArray  # where its bins start in `lowest` and `highest`
    lowest: FloatArray  # each bin's smallest value
    highest: FloatArray


class CodeLocation(NamedTuple):
    """These numbers locate one feature's codes. Get them before a loop, to keep them in registers."""

    offset: int
    mask: int


@inline
def code_location(binned: BinnedData, feature: int) -> CodeLocation:
    """Return where a feature's code lies within each row."""
    return CodeLocation(binned.offset[unsigned(feature)], binned.mask[unsigned(feature)])


@inline
def bin_at(binned: BinnedData, row: int, location: CodeLocation) -> int:
    """Return a row's bin for the feature at `location`."""
    return bin_from(binned, row_offset(binned, row), location)


@inline
def row_offset(binned: BinnedData, row: int) -> int:
    """Return the position in `binned.codes` at which a row's codes start."""
    return unsigned(row) * unsigned(binned.row_stride)


@inline
def bin_from(binned: BinnedData, start: int, location: CodeLocation) -> int:
    """Return the bin of the feature at `location`, for the row whose `row_offset` is `start`."""
    return unsigned(load_uint32(binned.codes, start + location.offset) & location.mask)


@inline
def bin_of(binned: BinnedData, row: int, feature: int) -> int:
    """Return a row's bin for a feature."""
    return bin_at(binned, row, code_location(binned, feature))


@inline
def threshold_between(binned: BinnedData, feature: int, left_bin: int, right_bin: int) -> float:
    """Return a threshold above the left bin's highest value and at most the right bin's lowest."""
    below = binned.highest[binned.first_bin[feature] + left_bin]
    above = binned.lowest[binned.first_bin[feature] + right_bin]
    return midpoint(below, above, binned.rounding[feature])


class _BinnedColumn(NamedTuple):
    codes: UInt8Array  # [row, byte], least significant first
    n_bins: int
    lowest: FloatArray
    highest: FloatArray


def bin_columns(data: TrainingSet, max_bins: int | None, control: Control) -> BinnedData:
    """Bin every feature. With no `max_bins`, each distinct value gets a bin of its own."""

    def bin_feature(feature: int) -> _BinnedColumn:
        return _bin_column(data.columns[feature], int(data.n_categories[feature]), max_bins)

    if data.n_rows < _ROWS_FOR_THREADS:
        control = replace(control, threads=1)
    columns = list(control.map(bin_feature, range(data.n_features)))
    sizes = np.array([column.codes.shape[1] for column in columns])
    n_bins = np.array([column.n_bins for column in columns], np.int32)
    # Narrow features are counted several at a time, which is fastest when a row's codes lie together.
    is_narrow = max_bins is not None or n_bins.max() <= NARROW_BINS
    fits = data.n_rows * int(sizes.sum()) < 2**32  # a `row_offset` is kept in 32 bits
    codes, row_stride, offsets = (_row_major if is_narrow and fits else _column_major)(columns, sizes)
    counts = np.array([len(column.lowest) for column in columns])
    return BinnedData(
        codes=codes,
        row_stride=row_stride,
        offset=offsets,
        mask=(256**sizes - 1).astype(np.uint32),
        n_bins=n_bins,
        categorical=data.n_categories > 0,
        rounding=np.array([_rounding(column) for column in columns]),
        first_bin=(np.cumsum(counts) - counts).astype(np.int32),
        lowest=np.concatenate([column.lowest for column in columns]),
        highest=np.concatenate([column.highest for column in columns]),
    )


def _row_major(columns: list[_BinnedColumn], sizes: IntArray) -> tuple[UInt8Array, int, UInt64Array]:
    by_byte = np.concatenate([column.codes.T for column in columns])
    codes = np.zeros(by_byte.size + _OVERREAD, np.uint8)
    codes[: by_byte.size].reshape(-1, len(by_byte))[:] = by_byte.T
    return codes, len(by_byte), (np.cumsum(sizes) - sizes).astype(np.uint64)


def _column_major(columns: list[_BinnedColumn], sizes: IntArray) -> tuple[UInt8Array, int, UInt64Array]:
    n_rows, stride = len(columns[0].codes), int(sizes.max())
    codes = np.zeros(len(columns) * n_rows * stride + _OVERREAD, np.uint8)
    for buffer, column in zip(codes[:-_OVERREAD].reshape(-1, n_rows, stride), columns, strict=True):
        buffer[:, : column.codes.shape[1]] = column.codes
    return codes, stride, np.arange(len(columns), dtype=np.uint64) * (n_rows * stride)


def _bin_column(column: Column, n_categories: int, max_bins: int | None) -> _BinnedColumn:
    if n_categories:
        lowest = highest = np.empty(0)
        codes = np.minimum(np.asarray(column, np.int32).view(np.uint32), np.uint32(n_categories))
    else:
        values = np.require(column, np.float64, ["C", "W"])
        lowest, highest = bin_edges(values, max_bins)
        codes = np.empty(len(values), np.uint64)
        _find_bins(values, search_tree(lowest[1:]), len(lowest), codes)
    missing_bin = n_categories or len(lowest)
    narrowed = codes.astype(np.min_scalar_type(missing_bin).newbyteorder("<"))
    return _BinnedColumn(narrowed.view(np.uint8).reshape(len(codes), -1), missing_bin + 1, lowest, highest)


def _rounding(column: _BinnedColumn) -> float:
    largest = max(abs(column.lowest[0]), abs(column.highest[-1])) if len(column.lowest) else 0.0
    return rounding_for(largest)


@kernel
def _find_bins(values: FloatArray, edges: FloatArray, missing_bin: int, codes: UInt64Array) -> None:
    """Write each value's bin to `codes`. `edges` is a search tree of the bins' inner lower edges."""
    for start in range(0, len(values), _SEARCH_BLOCK):
        block, found = values[start : start + _SEARCH_BLOCK], codes[start:]
        count_at_most(edges, max(missing_bin - 1, 0), block, found)
        for row in range(len(block)):
            found[row] = unsigned(missing_bin) if np.isnan(block[row]) else found[row]


def rounding_for(largest: float) -> float:
    """Return the power of ten that makes an integer of the trusted digits of a column's `largest` value."""
    decimals = _TRUSTED_DIGITS - math.ceil(math.log10(largest or 1.0))
    return float(10.0 ** min(max(decimals, 0), _MAX_DECIMALS))


@inline
def midpoint(below: float, above: float, rounding: float) -> float:
    """Return the midpoint of two values, tidily rounded, such that `below < midpoint <= above`."""
    middle = below / 2 + above / 2
    # People read thresholds: 264.65, not 264.65000000000003.
    tidy = np.rint(middle * rounding) / rounding
    if below < tidy < above and abs(tidy - middle) <= 1e-15 * max(abs(below), abs(above)):
        return float(tidy)
    return float(middle if below < middle <= above else above)
