"""Sort the rows by each numeric feature once, and keep those orders while a tree partitions the rows.

An order has an entry for each row of a node: the row's position in the node, shifted above two flags.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, UInt32Array
from app.engine.compiled.intrinsics import prefetch
from app.engine.compiled.jit import inline, kernel, signed, unsigned
from app.engine.control import Control
from app.engine.data import Column
from app.engine.growing.binning import midpoint, rounding_for

NEW_VALUE = 1  # the value is not that of the entry before
MISSING = 2
_FLAG_BITS = 2
_PREFETCH_DISTANCE = 128  # entries
_MAGNITUDE_BITS, _MISSING_KEY = 2**63 - 1, np.float64(np.inf).view(np.int64)

Keys = NDArray[np.int64]


class PresortedData(NamedTuple):
    """These arrays hold some numeric columns, each with its rows in sorted order."""

    values: FloatArray  # [column, row], with infinity for a missing value
    orders: UInt32Array  # [column, entry]
    rounding: FloatArray  # per column: the `rounding_for` its thresholds


def presort(columns: Sequence[Column], n_rows: int, control: Control) -> PresortedData:
    """Sort the rows by each column.

    It sorts integer keys that have the order of the values, with the row in place of their lowest bits. That
    is several times as fast as argsort.
    """
    shape, row_bits = (len(columns), n_rows), (1 << n_rows.bit_length()) - 1
    table = PresortedData(np.empty(shape), np.empty(shape, np.uint32), np.empty(len(columns)))

    def sort(column: int) -> None:
        values, keys = np.fmin(columns[column], np.inf, out=table.values[column]), np.empty(n_rows, np.int64)
        table.rounding[column] = rounding_for(_write_keys(values, values.view(np.int64), row_bits, keys))
        keys.sort()
        if not _write_order(values, keys, row_bits, table.orders[column]):
            _sort_close_values(values, keys, row_bits)
            _write_order(values, keys, row_bits, table.orders[column])

    list(control.map(sort, range(len(columns))))
    return table


def _sort_close_values(values: FloatArray, keys: Keys, row_bits: int) -> None:
    """Reorder the keys whose values differ only in the bits that the row replaced."""
    is_like_next = (keys[1:] ^ keys[:-1]) & ~row_bits == 0
    close = np.flatnonzero(np.append(is_like_next, False) | np.append(False, is_like_next))
    keys[close] = keys[close[values[keys[close] & row_bits].argsort(kind="stable")]]


@kernel
def _write_keys(values: FloatArray, bits: Keys, row_bits: int, keys: Keys) -> float:
    """Write each row's sort key, and return the largest magnitude. `bits` is `values` viewed as integers."""
    largest = 0.0
    for row in range(len(bits)):
        magnitude = bits[row] & _MAGNITUDE_BITS
        keys[row] = (-magnitude if bits[row] < 0 else magnitude) & ~row_bits | row
        largest = max(largest, abs(values[row]) if magnitude < _MISSING_KEY else 0.0)
    return largest


@kernel
def _write_order(values: FloatArray, keys: Keys, row_bits: int, order: UInt32Array) -> bool:
    """Write the order's entries, and return whether the keys really are in the order of their values."""
    in_order = True
    for index in range(len(keys)):
        key, before = keys[index], keys[unsigned(max(index - 1, 0))]
        rises = (key ^ before) & ~row_bits != 0
        if not rises:
            value, lower = values[unsigned(key & row_bits)], values[unsigned(before & row_bits)]
            rises, in_order = value > lower, in_order & (value >= lower)
        order[index] = (key & row_bits) << _FLAG_BITS | MISSING * (key >= _MISSING_KEY) | NEW_VALUE * rises
    return in_order


@inline
def threshold_between_rows(table: PresortedData, column: int, left_row: int, right_row: int) -> float:
    """Return a threshold between two rows' values, or infinity if the right one is missing."""
    below, above = table.values[column, left_row], table.values[column, right_row]
    return np.inf if above == np.inf else midpoint(below, above, table.rounding[column])


@inline
def row_of(entry: int) -> int:
    """Return the position within its node of the row that an entry stands for."""
    return unsigned(entry) >> unsigned(_FLAG_BITS)


@inline
def row_ahead(order: UInt32Array, index: int) -> int:
    """Return the row of a later entry, to be prefetched, since a large node outgrows the cache."""
    return row_of(order[unsigned(min(index + _PREFETCH_DISTANCE, len(order) - 1))])


@inline
def encode_move(position: int, side: int) -> int:
    """Encode, for `partition_order`, that a row goes to this position in the left (0) or right (1) child."""
    return position << _FLAG_BITS | side


@inline
def partition_order(order: UInt32Array, moves: UInt32Array, left: UInt32Array, right: UInt32Array) -> int:
    """Partition an order by the `moves` of its rows, with no branch, and return the left child's size.

    `left` may be `order` itself.
    """
    n_left = n_right = risen = 0  # a bit for each child: whether the value rose since its last entry
    for index in range(len(order)):
        prefetch(moves, row_ahead(order, index))
        entry = signed(order[index])
        move = signed(moves[row_of(entry)])
        side = move & 1
        risen |= 3 * (entry & NEW_VALUE)
        moved = move - side | entry & MISSING | risen >> side & NEW_VALUE
        risen &= 2 - side
        left[unsigned(n_left)] = right[unsigned(n_right)] = moved
        n_left, n_right = n_left + 1 - side, n_right + side
    return n_left
