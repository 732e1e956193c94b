"""Code each column once as small ranks, so that growing a tree never sorts or compares values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.engine.control import Control
from app.engine.data import Column, TrainingSet
from app.engine.edges import bin_edges
from app.engine.jit import Bits, Bytes, Flags, Floats, Indices, Ints, inline, kernel, unsigned
from app.engine.machine import load_word
from app.engine.midpoints import midpoint, rounding_for
from app.engine.ranking import count_at_most, search_tree

# Past this, one feature's histogram no longer shares the fastest cache with those of others.
NARROW_BINS = 2048
_SEARCH_BLOCK = 256
_OVERREAD = 3  # the last load reads a whole word
_ROWS_FOR_THREADS = 8192  # with fewer, threads mostly wait for each other's Python


class Binned(NamedTuple):
    """The bin of every cell, in as few bytes as it needs. A feature's last bin holds its missing values."""

    codes: Bytes
    row_stride: int
    # The rest but the last two has an entry per feature.
    offset: Bits  # of its code in row 0
    mask: Indices
    n_bins: Ints
    categorical: Flags
    rounding: Floats  # the power of ten that makes its last trusted digit a whole number
    first_bin: Ints  # where its bins start in `lowest` and `highest`
    lowest: Floats  # each bin's smallest value
    highest: Floats


class Field(NamedTuple):
    """Where one feature's codes are. Look it up before a loop over rows, so that it stays in registers."""

    offset: int
    mask: int


@inline
def field_of(binned: Binned, feature: int) -> Field:
    return Field(binned.offset[unsigned(feature)], binned.mask[unsigned(feature)])


@inline
def bin_at(binned: Binned, row: int, field: Field) -> int:
    return bin_from(binned, codes_of(binned, row), field)


@inline
def codes_of(binned: Binned, row: int) -> int:
    """Where a row's codes start."""
    return unsigned(row) * unsigned(binned.row_stride)


@inline
def bin_from(binned: Binned, start: int, field: Field) -> int:
    return unsigned(load_word(binned.codes, start + field.offset) & field.mask)


@inline
def bin_of(binned: Binned, row: int, feature: int) -> int:
    return bin_at(binned, row, field_of(binned, feature))


@inline
def threshold_between(binned: Binned, feature: int, left_bin: int, right_bin: int) -> float:
    """The midpoint, above the left bin and at most the right bin's lowest value."""
    below = binned.highest[binned.first_bin[feature] + left_bin]
    above = binned.lowest[binned.first_bin[feature] + right_bin]
    return midpoint(below, above, binned.rounding[feature])


class _BinnedColumn(NamedTuple):
    codes: Bytes  # [row, byte], least significant first
    n_bins: int
    lowest: Floats
    highest: Floats


def bin_columns(data: TrainingSet, max_bins: int | None, control: Control) -> Binned:
    """Bin every feature. With no `max_bins`, each distinct value gets a bin of its own."""

    def bin_feature(feature: int) -> _BinnedColumn:
        return _bin_column(data.columns[feature], int(data.n_categories[feature]), max_bins)

    if data.n_rows < _ROWS_FOR_THREADS:
        control = replace(control, threads=1)
    columns = list(control.map(bin_feature, range(data.n_features)))
    sizes = np.array([column.codes.shape[1] for column in columns])
    n_bins = np.array([column.n_bins for column in columns], np.int32)
    # Narrow features are counted several at a time, which is fastest when a row's codes lie together.
    is_narrow = n_bins.max() <= NARROW_BINS
    codes, row_stride, offsets = (_row_by_row if is_narrow else _column_by_column)(columns, sizes)
    counts = np.array([len(column.lowest) for column in columns])
    return Binned(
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


def _row_by_row(columns: list[_BinnedColumn], sizes: Ints) -> tuple[Bytes, int, Bits]:
    by_byte = np.concatenate([column.codes.T for column in columns])
    codes = np.zeros(by_byte.size + _OVERREAD, np.uint8)
    codes[: by_byte.size].reshape(-1, len(by_byte))[:] = by_byte.T
    return codes, len(by_byte), (np.cumsum(sizes) - sizes).astype(np.uint64)


def _column_by_column(columns: list[_BinnedColumn], sizes: Ints) -> tuple[Bytes, int, Bits]:
    n_rows, stride = len(columns[0].codes), int(sizes.max())
    codes = np.zeros(len(columns) * n_rows * stride + _OVERREAD, np.uint8)
    for room, column in zip(codes[:-_OVERREAD].reshape(-1, n_rows, stride), columns, strict=True):
        room[:, : column.codes.shape[1]] = column.codes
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
def _find_bins(values: Floats, edges: Floats, missing_bin: int, codes: Bits) -> None:
    """`edges` is the search tree of the lowest values of the bins but the first."""
    for start in range(0, len(values), _SEARCH_BLOCK):
        block, found = values[start : start + _SEARCH_BLOCK], codes[start:]
        count_at_most(edges, max(missing_bin - 1, 0), block, found)
        for row in range(len(block)):
            found[row] = unsigned(missing_bin) if np.isnan(block[row]) else found[row]
