"""Sort the rows by each number once, and keep them in those orders while a tree divides them.

An entry of an order is a row's position in its node, above two flags.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from app.engine.control import Control
from app.engine.data import Column
from app.engine.jit import Floats, Indices, inline, kernel, unsigned
from app.engine.midpoints import midpoint, rounding_for

RISES = 1  # the value is not that of the entry before
BLANK = 2
_FLAG_BITS = 2

signed = cast(Callable[[Any], int], np.int64)


class Presorted(NamedTuple):
    values: Floats  # [number, row], with infinity for a blank
    orders: Indices  # [number, entry]
    rounding: Floats  # per number: of its thresholds


def presort(columns: Sequence[Column], n_rows: int, control: Control) -> Presorted:
    shape, row_bits = (len(columns), n_rows), (1 << n_rows.bit_length()) - 1
    table = Presorted(np.empty(shape), np.empty(shape, np.uint32), np.empty(len(columns)))

    def sort(number: int) -> None:
        values, keys = np.fmin(columns[number], np.inf, out=table.values[number]), np.empty(n_rows, np.int64)
        # This is several times as fast as argsort, but can swap values that differ only in their last bits.
        _write_keys(values.view(np.int64), row_bits, keys)
        keys.sort()
        rows = np.bitwise_and(keys, row_bits, out=keys)
        in_order, largest = _write_order(values, rows, table.orders[number])
        if not in_order:
            _write_order(values, rows[values[rows].argsort(kind="stable")], table.orders[number])
        table.rounding[number] = rounding_for(largest)

    list(control.map(sort, range(len(columns))))
    return table


@kernel
def _write_keys(bits: NDArray[np.int64], row_bits: int, keys: NDArray[np.int64]) -> None:
    """Whole numbers in the order of the floats that have these bits, each with its row in its last bits."""
    for row in range(len(bits)):
        ordered = bits[row] ^ (bits[row] >> 63 & 0x7FFF_FFFF_FFFF_FFFF)
        keys[row] = ordered & ~row_bits | row


@kernel
def _write_order(values: Floats, rows: NDArray[np.int64], order: Indices) -> tuple[bool, float]:
    """Returns whether the rows are in order, and the size of the largest value."""
    before, largest, in_order = -np.inf, 0.0, True
    for place in range(len(rows)):
        value = values[unsigned(rows[place])]
        order[place] = rows[place] << _FLAG_BITS | BLANK * (value == np.inf) | RISES * (value != before)
        in_order &= value >= before
        before, largest = value, max(largest, abs(value) if value < np.inf else 0.0)
    return in_order, largest


@inline
def threshold_between_rows(table: Presorted, number: int, left_row: int, right_row: int) -> float:
    """Infinite if the right one is blank."""
    below, above = table.values[number, left_row], table.values[number, right_row]
    return np.inf if above == np.inf else midpoint(below, above, table.rounding[number])


@inline
def position_of(entry: int) -> int:
    return unsigned(entry) >> unsigned(_FLAG_BITS)


@inline
def move_to(position: int, side: int) -> int:
    """What `divide` takes: a row goes to this position in the left (0) or the right (1) child."""
    return position << _FLAG_BITS | side


@inline
def divide(order: Indices, moves: Indices, left: Indices, right: Indices) -> int:
    """Deal the entries out by the `moves` of their rows, with no branch, and count those on the left.

    `left` may be `order` itself.
    """
    n_left = n_right = risen = 0  # a bit for each side: whether the value rose since its last entry
    for place in range(len(order)):
        entry = signed(order[place])
        move = signed(moves[position_of(entry)])
        side = move & 1
        risen |= 3 * (entry & RISES)
        moved = move - side | entry & BLANK | risen >> side & RISES
        risen &= 2 - side
        left[unsigned(n_left)] = right[unsigned(n_right)] = moved
        n_left, n_right = n_left + 1 - side, n_right + side
    return n_left
