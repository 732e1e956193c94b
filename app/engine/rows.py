"""Gather a tree's rows, sum up those of a node, and deal them out to its children."""

import numpy as np

from app.engine.binning import Binned, Field, bin_at
from app.engine.histograms import Rows, tally_rows
from app.engine.jit import Bytes, Floats, inline_by_type, unsigned


def empty_rows(size: int) -> Rows:
    return Rows(np.empty(size, np.uint32), np.empty(size), np.empty(size))


@inline_by_type
def gather(binned: Binned, target: Floats, weights: Floats, draws: Bytes, into: Rows) -> int:
    """Write the rows that were drawn, and count them."""
    count = 0
    for row in range(len(target)):
        place, weight = unsigned(count), draws[row] * weights[row]
        into.index[place], into.weight[place], into.target[place] = row, weight, target[row]
        count += weight > 0
    return count


@inline_by_type
def deal(binned: Binned, field: Field, goes_right: Bytes, rows: Rows, into: Rows) -> int:
    """Copy the rows to both ends of `into` by the side of their bin, with no branch. Counts the left side."""
    last, n_right = len(rows.index) - 1, 0
    for row in range(len(rows.index)):
        index = rows.index[row]
        side = int(np.int64(goes_right[bin_at(binned, index, field)]))
        place = unsigned(row + (last - row & -side) - n_right)
        into.index[place], into.weight[place], into.target[place] = index, rows.weight[row], rows.target[row]
        n_right += side
    return len(rows.index) - n_right


@inline_by_type
def sum_up(rows: Rows, n_classes: int, total: Floats) -> tuple[float, float]:
    """Fill `total`. Returns the origin that it measures the target from, and the target's sum of squares."""
    # Measuring from one of the rows' own values keeps a large mean from swamping a small spread.
    origin = 0.0 if n_classes else rows.target[0]
    return origin, tally_rows(rows, origin, total)
