"""A branch-free `searchsorted`: count how many of some sorted numbers are at most a value.

The numbers are the last level of a search tree. Each level above holds every 16th number of the one below, so
a search compares 16 numbers per level, in vector registers. NaN, which never counts, pads each level.
"""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from app.engine.arrays import FloatArray, UInt32Array, UInt64Array
from app.engine.compiled.intrinsics import aligned_zeros, count_of_sixteen
from app.engine.compiled.jit import inline, unsigned

_FANOUT_BITS = 4
_FANOUT = 1 << _FANOUT_BITS
_PADDING = np.full(_FANOUT, np.nan)


def search_tree(ordered: FloatArray) -> FloatArray:
    """Return the levels of the search tree over sorted numbers, top level first, as one array."""
    return np.concatenate(_levels(ordered) or [_PADDING])


def search_trees(by_column: Sequence[FloatArray]) -> tuple[FloatArray, UInt32Array]:
    """Return a search tree for each column in one array, and [level, (its column, where it starts)].

    All the top levels come first, and so on down, so that consecutive steps don't wait for each other.
    """
    by_depth = zip_longest(*map(_levels, by_column))
    listed = [(column, level) for row in by_depth for column, level in enumerate(row) if level is not None]
    trees, levels, start = aligned_zeros(sum(len(level) for _, level in listed)), [], 0
    for column, level in listed:
        trees[start : start + len(level)] = level
        levels.append((column, start))
        start += len(level)
    return trees, np.array(levels, np.uint32).reshape(-1, 2)


def _levels(ordered: FloatArray) -> list[FloatArray]:
    """Return the padded levels of a search tree, top level first."""
    if not len(ordered):
        return []
    padded = np.concatenate([ordered, _PADDING[len(ordered) % _FANOUT :]])
    return [*_levels(ordered[_FANOUT - 1 :: _FANOUT]), padded]


@inline
def count_in_level(trees: FloatArray, start: int, count_above: int, value: float) -> int:
    """Return how many of a level's numbers are at most the value, given that count for the level above."""
    first = count_above * unsigned(_FANOUT)
    return first + count_of_sixteen(trees, unsigned(start) + first, value)


@inline
def count_at_most(tree: FloatArray, size: int, values: FloatArray, counts: UInt64Array) -> None:
    """Write to `counts` how many of the `size` numbers in a `search_tree` are at most each value.

    All values descend one level at a time, so that their memory loads overlap.
    """
    for index in range(len(values)):
        counts[index] = count_of_sixteen(tree, 0, values[index])
    shift, level = 0, _FANOUT
    while size >> shift >= _FANOUT:
        shift += _FANOUT_BITS
    while shift:
        for index in range(len(values)):
            counts[index] = count_in_level(tree, level, counts[index], values[index])
        level += ((size >> shift) + 1) * _FANOUT
        shift -= _FANOUT_BITS
