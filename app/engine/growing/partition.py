"""Keep a tree's rows ordered by node: gather them, sum a node's, and partition them between its children."""

import numpy as np

from app.engine.arrays import FloatArray, UInt8Array
from app.engine.compiled.jit import generic, unsigned
from app.engine.growing.binning import BinnedData, CodeLocation, bin_at
from app.engine.growing.histograms import Rows, sum_rows


def empty_rows(size: int) -> Rows:
    """Return an uninitialised buffer for `size` rows."""
    return Rows(np.empty(size, np.uint32), np.empty(size), np.empty(size))


@generic
def gather_rows(
    binned: BinnedData, target: FloatArray, weights: FloatArray, in_bag_counts: UInt8Array, out: Rows
) -> int:
    """Write the in-bag rows of positive weight to `out`, and return their number."""
    count = 0
    for row in range(len(target)):
        slot, weight = unsigned(count), in_bag_counts[row] * weights[row]
        out.index[slot], out.weight[slot], out.target[slot] = row, weight, target[row]
        count += weight > 0
    return count


@generic
def partition(
    binned: BinnedData, location: CodeLocation, goes_right: UInt8Array, rows: Rows, out: Rows
) -> int:
    """Partition a node's rows into `out`, and return the size of the left child.

    Left rows fill it from the front and right rows from the back. `-side` is a mask, which avoids a branch.
    """
    last, n_right = len(rows.index) - 1, 0
    for row in range(len(rows.index)):
        index = rows.index[row]
        side = int(np.int64(goes_right[bin_at(binned, index, location)]))
        slot = unsigned(row + (last - row & -side) - n_right)
        out.index[slot], out.weight[slot], out.target[slot] = index, rows.weight[row], rows.target[row]
        n_right += side
    return len(rows.index) - n_right


@generic
def node_statistics(rows: Rows, n_classes: int, total: FloatArray) -> tuple[float, float]:
    """Write a node's statistics to `total`. Return the target's offset, and its sum of squares about that."""
    # Measuring from one of the rows' own values keeps a large mean from swamping a small spread.
    target_offset = 0.0 if n_classes else rows.target[0]
    return target_offset, sum_rows(rows, target_offset, total)
