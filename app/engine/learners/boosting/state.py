"""The arrays and records that the stages of boosting share.

A gradient and its hessian are fixed-point numbers in the high and the low half of one int64, here called
*sums*. So one addition adds both, and a total is exact in any order, on any number of threads.

The rows are never reordered. Each has the number of its leaf in one byte, and a set of rows is a mask with
a bit for each, so that one instruction tests 64 rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt8Array, UInt32Array, UInt64Array
from app.engine.compiled.jit import inline, signed

Float32Array = NDArray[np.float32]
Int64Array = NDArray[np.int64]
Record = Any
Records = NDArray[Any]

MAX_LEAVES = 256
# A little more than 256, so that the first bins of all columns don't compete for the same cache sets.
HISTOGRAM_STRIDE = 264
SQUARED_ERROR, LOGISTIC, SOFTMAX = range(3)


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


SETTINGS = _record(
    loss=np.int64,
    learning_rate=np.float64,
    max_depth=np.int64,
    min_samples_leaf=np.int64,
    l2=np.float64,
    max_columns=np.int64,
    sample_fraction=np.float64,
    random_strength=np.float64,
    is_monotone=np.bool_,
    seed=np.uint64,
)

COLUMN = _record(
    n_bins=np.int64,
    is_ordered=np.bool_,
    monotone=np.int64,
    splits_left=np.int64,
    handicap=np.float64,  # of a split's score, if the bins are ordered
)

SPLIT = _record(
    score=np.float64,  # by which splits are ranked: how far the gain stands out from noise. 0 if none
    gain=np.float64,
    left_sums=np.int64,
    column=np.int32,
    last_bin=np.int32,  # that goes left. For unordered bins, its position in their order at this leaf
    missing_goes_right=np.bool_,
    # The other fields are written when the split is made.
    leaf=np.int32,  # the left child keeps this number, and that of the right is the split's own plus 1
    left_bins=(np.uint32, 8),  # a bit for each of unordered bins
)

LEAF = _record(
    sums=np.int64,
    n_rows=np.int64,
    depth=np.int64,
    histogram=np.int64,
    seed=np.uint64,
    min_hessian=np.float64,  # of each child
    lower=np.float64,  # the bounds of its value
    upper=np.float64,
)

# What the leader tells the team. Each kind of step reads only its own fields.
STEP = _record(
    kind=np.int64,
    tree=np.int64,
    output=np.int64,
    seed=np.uint64,
    gradient_unit=np.float64,  # what 1 in either half of the sums stands for
    hessian_unit=np.float64,
    dispersion=np.float64,  # the gain that a split on noise has on average
    split=np.int64,
    leaves=(np.int64, 2),  # the leaves to search: first the one whose histogram is filled
    is_searched=(np.uint8, 2),
    mask=np.int64,  # of the rows to fill from, or NO_ROWS
)

# The rows of `Rows.masks`. As numpy's integers, they spare numba a compilation for each value.
IN_BAG, LEFT, RIGHT, NO_ROWS = map(signed, (0, 1, 2, -1))


class Rows(NamedTuple):
    """These arrays have an entry for each row. Rows of weight 0 are scored, but not learned from."""

    target: Float32Array
    weights: Float32Array
    scores: Float32Array  # [output, row]
    predictions: Float32Array  # [output, row]: the scores after the link
    sums: Int64Array
    leaf: UInt8Array
    masks: UInt64Array  # [IN_BAG, LEFT or RIGHT, word]: the tree's sample, and that in the newest leaves


class Table(NamedTuple):
    """This holds the bins twice: by column for partitions, and by row for histograms."""

    columns: Records
    codes: UInt8Array  # [column, row]
    tiles: UInt8Array  # for each tile of adjacent columns in turn: [row, column]
    tile_starts: IntArray  # each tile's first column, and then the number of columns


class Growth(NamedTuple):
    """These arrays describe the tree that is growing."""

    leaves: Records
    best_splits: Records  # per leaf
    is_sampled: BoolArray  # [leaf, column]: whether the column is tried
    histograms: Int64Array  # [histogram, column * HISTOGRAM_STRIDE + bin]


class Scratch(NamedTuple):
    """These arrays have a row for each part of a step, so that no two threads write to the same."""

    totals: Int64Array
    best_splits: Records  # [part, leaf of the step]
    row_numbers: UInt32Array
    keys: IntArray
    ordered_sums: Int64Array


class GrownTrees(NamedTuple):
    """These arrays hold the finished trees, each as its splits in the order in which they were made."""

    splits: Records  # [tree, split]
    n_splits: IntArray
    values: FloatArray  # [tree, leaf], with the learning rate

    def take(self, trees: slice) -> "GrownTrees":
        return GrownTrees(self.splits[trees], self.n_splits[trees], self.values[trees])


@inline
def gradient_of(sums: int) -> np.int32:
    return np.int32(sums >> 32)


@inline
def hessian_of(sums: int) -> np.int32:
    return np.int32(sums)


@inline
def share_of(size: int, part: int, n_parts: int) -> tuple[int, int]:
    """Return the start and the end of one of `n_parts` even parts of a range."""
    return size * part // n_parts, size * (part + 1) // n_parts
