"""Bin the features into columns of one byte a row. Bin 0 is for missing values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, UInt8Array, UInt64Array
from app.engine.compiled.byte_masks import MASK_BITS
from app.engine.compiled.jit import kernel
from app.engine.compiled.sorted_search import count_at_most, search_tree
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.growing.bin_edges import bin_edges
from app.engine.growing.binning import midpoint, rounding_for

MAX_BINS = 255
"""The most bins that a column can have, besides the one for missing values."""

_MAX_ROWS_FOR_EDGES = 1 << 17
_ROWS_FOR_THREADS = 8192
_SEARCH_BLOCK = 256
# More categories than this get a bin each only if they have this many rows on average.
_FEW_CATEGORIES, _ROWS_PER_CATEGORY = 16, 1000


class BinnedColumn(NamedTuple):
    """This says what the bins of one column stand for."""

    feature: int
    n_bins: int
    """The number of bins, with the one for missing values."""
    thresholds: FloatArray = np.empty(0)
    """For a numeric feature: the threshold above each bin. The last is infinite."""
    category_bins: UInt8Array = np.empty(0, np.uint8)
    """For a categorical feature: each category's bin, and then a 0, which the code -1 finds."""
    is_ordered: bool = True
    """Whether a split must keep the bins in order."""


class BinnedTable(NamedTuple):
    """This is a table of bins. A feature has one column, or one for each of its target statistics."""

    columns: Sequence[BinnedColumn]
    codes: UInt8Array  # [column, row], with rows of zeros added up to a multiple of 64


def empty_codes(n_columns: int, n_rows: int) -> UInt8Array:
    """Return zeros as [column, row], padded to whole masks. Each column starts on a cache line."""
    n_padded = n_rows + -n_rows % MASK_BITS
    block = np.zeros(n_columns * n_padded + MASK_BITS, np.uint8)
    return block[-block.ctypes.data % MASK_BITS :][: n_columns * n_padded].reshape(n_columns, n_padded)


def has_many_categories(data: TrainingSet, feature: int) -> bool:
    """Return whether a feature has too many categories for each split to choose its own set of them."""
    n_categories = int(data.n_categories[feature])
    affordable = MAX_BINS if data.n_classes > 2 else max(data.n_rows // _ROWS_PER_CATEGORY, _FEW_CATEGORIES)
    return n_categories > min(affordable, MAX_BINS)


def bin_features(data: TrainingSet, max_bins: int, control: Control) -> BinnedTable:
    """Return a column for each feature, except those that have many categories."""
    features = [each for each in range(data.n_features) if not has_many_categories(data, each)]
    codes = empty_codes(len(features), data.n_rows)
    sample = sample_rows(data.n_rows, _MAX_ROWS_FOR_EDGES)

    def bin_feature(position: int) -> BinnedColumn:
        feature, out = features[position], codes[position, : data.n_rows]
        if n_categories := int(data.n_categories[feature]):
            np.add(data.columns[feature], 1, out=out, casting="unsafe")
            bins = np.roll(np.arange(n_categories + 1, dtype=np.uint8), -1)
            return BinnedColumn(feature, n_categories + 1, category_bins=bins, is_ordered=False)
        values = np.require(data.columns[feature], np.float64, ["C", "W"])
        thresholds = find_thresholds(values[sample], max_bins)
        find_bins(values, thresholds, out)
        return BinnedColumn(feature, len(thresholds) + 2, np.r_[-np.inf, thresholds, np.inf])

    if data.n_rows < _ROWS_FOR_THREADS:
        control = replace(control, threads=1)
    return BinnedTable(list(control.map(bin_feature, range(len(features)))), codes)


def sample_rows(n_rows: int, limit: int) -> slice | np.ndarray[tuple[int], np.dtype[np.intp]]:
    """Return all rows if there are at most `limit`, or else a random one from each of `limit` stretches."""
    if n_rows <= limit:
        return slice(None)
    starts = np.arange(limit + 1) * n_rows // limit
    return np.random.default_rng(0).integers(starts[:-1], starts[1:])


def find_thresholds(values: FloatArray, max_bins: int) -> FloatArray:
    """Return the thresholds between the bins of these values."""
    lowest, highest = bin_edges(values, max_bins)
    thresholds = np.empty(max(len(lowest) - 1, 0))
    if len(thresholds):
        _find_midpoints(lowest, highest, rounding_for(max(-lowest[0], highest[-1])), thresholds)
    return thresholds


def find_bins(values: FloatArray, thresholds: FloatArray, out: UInt8Array) -> None:
    """Write each value's bin to `out`."""
    _find_bins(values, search_tree(thresholds), len(thresholds), np.empty(_SEARCH_BLOCK, np.uint64), out)


@kernel
def _find_midpoints(lowest: FloatArray, highest: FloatArray, rounding: float, out: FloatArray) -> None:
    for bin_ in range(len(out)):
        out[bin_] = midpoint(highest[bin_], lowest[bin_ + 1], rounding)


@kernel
def _find_bins(values: FloatArray, tree: FloatArray, size: int, counts: UInt64Array, out: UInt8Array) -> None:
    for start in range(0, len(values), len(counts)):
        block, bins = values[start : start + len(counts)], out[start:]
        count_at_most(tree, size, block, counts)
        for row in range(len(block)):
            bins[row] = np.uint8(counts[row]) + (not np.isnan(block[row]))
