"""Count how many of some sorted numbers are at most a value, with no branch.

The numbers are the last level of a search tree. Each level above holds every 16th number of the one below,
so a search compares one run of 16 a level, in vector registers. NaN, which never counts, pads each level.
"""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from app.engine.jit import Bits, Floats, Indices, inline, unsigned
from app.engine.machine import aligned_zeros, count_of_sixteen

_RUN_BITS = 4
_RUN = 1 << _RUN_BITS
_PADDING = np.full(_RUN, np.nan)


def search_tree(ordered: Floats) -> Floats:
    return np.concatenate(_levels(ordered) or [_PADDING])


def search_trees(by_column: Sequence[Floats]) -> tuple[Floats, Indices]:
    """The levels of a tree for each column, and [level, (its column, where it starts)].

    All the top levels come first, and so on down: a search of one level then need not wait for the last.
    """
    by_depth = zip_longest(*map(_levels, by_column))
    listed = [(column, level) for row in by_depth for column, level in enumerate(row) if level is not None]
    trees, levels, start = aligned_zeros(sum(len(level) for _, level in listed)), [], 0
    for column, level in listed:
        trees[start : start + len(level)] = level
        levels.append((column, start))
        start += len(level)
    return trees, np.array(levels, np.uint32).reshape(-1, 2)


def _levels(ordered: Floats) -> list[Floats]:
    """From the top."""
    if not len(ordered):
        return []
    padded = np.concatenate([ordered, _PADDING[len(ordered) % _RUN :]])
    return [*_levels(ordered[_RUN - 1 :: _RUN]), padded]


@inline
def count_in_level(trees: Floats, start: int, count_above: int, value: float) -> int:
    """How many of a level's numbers are at most the value, given how many are in the level above."""
    first = count_above * unsigned(_RUN)
    return first + count_of_sixteen(trees, unsigned(start) + first, value)


@inline
def count_at_most(tree: Floats, size: int, values: Floats, counts: Bits) -> None:
    """Search the `search_tree` of `size` numbers for each value. A level at a time, so that waits overlap."""
    for index in range(len(values)):
        counts[index] = count_of_sixteen(tree, 0, values[index])
    shift, level = 0, _RUN
    while size >> shift >= _RUN:
        shift += _RUN_BITS
    while shift:
        for index in range(len(values)):
            counts[index] = count_in_level(tree, level, counts[index], values[index])
        level += ((size >> shift) + 1) * _RUN
        shift -= _RUN_BITS
