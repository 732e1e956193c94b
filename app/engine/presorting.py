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
from app.engine.machine import prefetch
from app.engine.midpoints import midpoint, rounding_for

RISES = 1  # the value is not that of the entry before
BLANK = 2
_FLAG_BITS = 2
_AHEAD = 128  # entries
_SIZE_BITS, _BLANK_KEY = 2**63 - 1, np.float64(np.inf).view(np.int64)

Keys = NDArray[np.int64]

signed = cast(Callable[[Any], int], np.int64)


class Presorted(NamedTuple):
    values: Floats  # [number, row], with infinity for a blank
    orders: Indices  # [number, entry]
    rounding: Floats  # per number: of its thresholds


def presort(columns: Sequence[Column], n_rows: int, control: Control) -> Presorted:
    """Sorts keys: whole numbers in the order of the values, with their rows in place of their last bits.

    That is several times as fast as argsort.
    """
    shape, row_bits = (len(columns), n_rows), (1 << n_rows.bit_length()) - 1
    table = Presorted(np.empty(shape), np.empty(shape, np.uint32), np.empty(len(columns)))

    def sort(number: int) -> None:
        values, keys = np.fmin(columns[number], np.inf, out=table.values[number]), np.empty(n_rows, np.int64)
        table.rounding[number] = rounding_for(_write_keys(values, values.view(np.int64), row_bits, keys))
        keys.sort()
        if not _write_order(values, keys, row_bits, table.orders[number]):
            _sort_close_values(values, keys, row_bits)
            _write_order(values, keys, row_bits, table.orders[number])

    list(control.map(sort, range(len(columns))))
    return table


def _sort_close_values(values: Floats, keys: Keys, row_bits: int) -> None:
    is_like_next = (keys[1:] ^ keys[:-1]) & ~row_bits == 0
    close = np.flatnonzero(np.append(is_like_next, False) | np.append(False, is_like_next))
    keys[close] = keys[close[values[keys[close] & row_bits].argsort(kind="stable")]]


@kernel
def _write_keys(values: Floats, bits: Keys, row_bits: int, keys: Keys) -> float:
    """`bits` are those of `values`. Returns the size of the largest."""
    largest = 0.0
    for row in range(len(bits)):
        size = bits[row] & _SIZE_BITS
        keys[row] = (-size if bits[row] < 0 else size) & ~row_bits | row
        largest = max(largest, abs(values[row]) if size < _BLANK_KEY else 0.0)
    return largest


@kernel
def _write_order(values: Floats, keys: Keys, row_bits: int, order: Indices) -> bool:
    """Returns whether the keys are in order. Only keys that are alike need a look at their values."""
    in_order = True
    for place in range(len(keys)):
        key, before = keys[place], keys[unsigned(max(place - 1, 0))]
        rises = (key ^ before) & ~row_bits != 0
        if not rises:
            value, lower = values[unsigned(key & row_bits)], values[unsigned(before & row_bits)]
            rises, in_order = value > lower, in_order & (value >= lower)
        order[place] = (key & row_bits) << _FLAG_BITS | BLANK * (key >= _BLANK_KEY) | RISES * rises
    return in_order


@inline
def threshold_between_rows(table: Presorted, number: int, left_row: int, right_row: int) -> float:
    """Infinite if the right one is blank."""
    below, above = table.values[number, left_row], table.values[number, right_row]
    return np.inf if above == np.inf else midpoint(below, above, table.rounding[number])


@inline
def position_of(entry: int) -> int:
    return unsigned(entry) >> unsigned(_FLAG_BITS)


@inline
def position_ahead(order: Indices, place: int) -> int:
    """Of a row that is soon to come. A large node's rows outgrow the cache, so they are fetched early."""
    return position_of(order[unsigned(min(place + _AHEAD, len(order) - 1))])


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
        prefetch(moves, position_ahead(order, place))
        entry = signed(order[place])
        move = signed(moves[position_of(entry)])
        side = move & 1
        risen |= 3 * (entry & RISES)
        moved = move - side | entry & BLANK | risen >> side & RISES
        risen &= 2 - side
        left[unsigned(n_left)] = right[unsigned(n_right)] = moved
        n_left, n_right = n_left + 1 - side, n_right + side
    return n_left
