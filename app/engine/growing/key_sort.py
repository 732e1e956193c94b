"""Sort a histogram's positions by their keys, without the branches that a comparison sort mispredicts."""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, UInt32Array, UInt64Array
from app.engine.compiled.intrinsics import aligned_zeros, count_of_sixteen
from app.engine.compiled.jit import inline, outlined, unsigned
from app.engine.compiled.simd import N_LANES, Lanes, lane_numbers, select, store_lanes
from app.engine.compiled.words import no_unroll, store_distinct

_MAX_RANK_SORT = 256  # as many as `store_distinct` tells apart
_DIGITS = 256
_NEAR_ZERO = 1e-200  # added to keys, since a processor may be set to read the tiniest floats as 0


class KeySort(NamedTuple):
    """These buffers hold the positions to sort, and their keys."""

    keys: FloatArray  # per position: NaN if it is empty
    unsorted: UInt32Array  # the non-empty positions
    items: UInt64Array  # [2, position]: a rounded key in the high half, and its position in the low
    starts: UInt32Array  # per digit


def empty_key_sort(size: int) -> KeySort:
    """Return the buffers for sorting up to `size` positions."""
    return KeySort(
        aligned_zeros(size + 2 * N_LANES),
        np.zeros(size + N_LANES, np.uint32),
        np.empty((2, size), np.uint64),
        np.empty(_DIGITS, np.uint32),
    )


@inline
def store_keys(sort: KeySort, first: int, keys: Lanes, is_filled: Lanes) -> None:
    """Set the keys of the eight positions from `first` on. Call this in rising order of `first`."""
    finite = select(keys * 0.0 == 0, keys, 0.0) + _NEAR_ZERO
    store_distinct(sort.keys, first, select(is_filled, finite, np.nan))


@inline
def sort_by_key(sort: KeySort, size: int, order: UInt32Array) -> None:
    """Fill `order` with the first of `sort.unsorted`, by rising key. `size` positions have keys."""
    if size > _MAX_RANK_SORT:
        _radix_sort(sort, order)
        return
    store_lanes(sort.keys, (size + N_LANES - 1) >> 3, lane_numbers() * np.nan)
    for listed in range(len(order)):
        no_unroll()
        position, rank = sort.unsorted[listed], unsigned(0)
        for start in range(0, size, 16):
            no_unroll()
            rank += count_of_sixteen(sort.keys, start, sort.keys[position])
        order[rank - unsigned(1)] = position


@outlined
def _radix_sort(sort: KeySort, order: UInt32Array) -> None:
    """Sort by the keys rounded to 32 bits of their range, a byte at a time."""
    lowest, highest = np.inf, -np.inf
    for position in sort.unsorted[: len(order)]:
        lowest, highest = min(lowest, sort.keys[position]), max(highest, sort.keys[position])
    items, spare = sort.items[0], sort.items[1]
    scale = (2.0**32 - 2) / max(highest - lowest, _NEAR_ZERO)
    for listed, position in enumerate(sort.unsorted[: len(order)]):
        items[listed] = unsigned((sort.keys[position] - lowest) * scale + 0.5) << unsigned(32) | position
    for shift in range(32, 64, 8):
        sort.starts[:] = 0
        for item in items[: len(order)]:
            sort.starts[np.uint8(item >> unsigned(shift))] += 1
        start = 0
        for digit in range(_DIGITS):
            start, sort.starts[digit] = start + sort.starts[digit], start
        for item in items[: len(order)]:
            digit = np.uint8(item >> unsigned(shift))  # type: ignore[assignment]
            spare[sort.starts[digit]] = item
            sort.starts[digit] += 1
        items, spare = spare, items
    for rank in range(len(order)):
        order[rank] = items[rank]
