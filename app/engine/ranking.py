"""Count how many of some sorted numbers are at most a value, with no branch.

The numbers are the last level of a search tree. Each level above holds every 16th number of the one below,
so a search compares one run of 16 a level, in vector registers. NaN, which never counts, pads each level.
"""

import numpy as np

from app.engine.jit import Bits, Floats, inline, unsigned
from app.engine.machine import count_of_sixteen

_RUN_BITS = 4
_RUN = 1 << _RUN_BITS


def search_tree(ordered: Floats) -> Floats:
    levels: list[Floats] = []
    while len(ordered) or not levels:
        levels += [np.full(_RUN - len(ordered) % _RUN, np.nan), ordered]
        ordered = ordered[_RUN - 1 :: _RUN]
    return np.concatenate(levels[::-1])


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
            first = counts[index] * unsigned(_RUN)
            counts[index] = first + count_of_sixteen(tree, unsigned(level) + first, values[index])
        level += ((size >> shift) + 1) * _RUN
        shift -= _RUN_BITS
