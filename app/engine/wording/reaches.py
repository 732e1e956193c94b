"""The way from a root to a node, and which values of a feature can come that way."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.jit import Bytes, Flags, Floats, Ints, inline, unsigned
from app.engine.machine import prefetch
from app.engine.trees import NONE, SPREAD, Trees

MAX_LISTED = 50
"""By default, a longer list of categories is shortened to one of them and a count."""


class Atlas(NamedTuple):
    """The trees, and what their features and categories are called."""

    parents: Ints
    feature: Ints
    threshold: Floats
    branch_start: Ints
    first_child: Ints
    missing_child: NDArray[np.int16]
    branches: Bytes
    words: Bytes  # the features' names, their categories, the classes, and the rule without a step
    word_starts: NDArray[np.int64]  # two for each: in JSON, and within the JSON string of a rule
    first_category: Ints  # per feature, and one more: the number of a word
    is_date: Flags
    max_listed: int = MAX_LISTED


def chart(
    trees: Trees, words: Iterable[tuple[bytes, bytes]], n_categories: Sequence[int], is_date: Sequence[bool]
) -> Atlas:
    spellings = list(chain.from_iterable(words))
    return Atlas(
        trees.parents(),
        trees.feature,
        trees.threshold,
        trees.branch_start,
        trees.first_child,
        trees.missing_child,
        trees.branches,
        words=np.frombuffer(b"".join(spellings), np.uint8),
        word_starts=np.cumsum([0, *map(len, spellings)], dtype=np.int64),
        first_category=np.cumsum([len(n_categories), *n_categories], dtype=np.int32),
        is_date=np.array(is_date, np.bool_),
    )


class Reach(NamedTuple):
    """The values of one feature that can get to the end of a way."""

    low: int  # the splits whose thresholds bound a number, or NONE
    high: int
    n_codes: int  # of the categories
    was_narrowed: bool  # whether the feature's last step left some of those behind
    has_values: bool
    has_missing: bool


@inline
def trace(atlas: Atlas, node: int, room: Ints) -> int:
    """Put the nodes on the way to `node`, but for the root, at the end of `room`. Say where they start."""
    start = len(room)
    while atlas.parents[unsigned(node)] != NONE:
        start -= 1
        room[unsigned(start)], node = node, atlas.parents[unsigned(node)]
        _expect(atlas, unsigned(node))
    return start


@inline
def _expect(atlas: Atlas, split: int) -> None:
    """Each step up waits for memory anyway. The split's other facts may as well come meanwhile."""
    prefetch(atlas.feature, split)
    prefetch(atlas.threshold, split)
    prefetch(atlas.first_child, split)
    prefetch(atlas.missing_child, split)
    prefetch(atlas.branch_start, split)


@inline
def split_above(atlas: Atlas, node: int) -> int:
    return unsigned(atlas.parents[unsigned(node)])


@inline
def tested_above(atlas: Atlas, node: int) -> int:
    return int(atlas.feature[split_above(atlas, node)])


@inline
def child_number(atlas: Atlas, node: int) -> int:
    return int(node - atlas.first_child[split_above(atlas, node)])


@inline
def count_categories(atlas: Atlas, feature: int) -> int:
    return int(atlas.first_category[feature + 1] - atlas.first_category[feature])


@inline
def find_reach(atlas: Atlas, way: Ints, feature: int, codes: Ints) -> Reach:
    """The categories' codes are left at the start of `codes`."""
    n_codes = n_before = n_categories = count_categories(atlas, feature)
    for code in range(n_categories):
        codes[code] = code
    low_split = high_split = NONE
    low, high, has_missing = -math.inf, math.inf, True
    for node in way:
        if tested_above(atlas, node) != feature:
            continue
        split, child = split_above(atlas, node), child_number(atlas, node)
        has_missing &= atlas.missing_child[split] == child or atlas.missing_child[split] == SPREAD
        if n_categories:
            branches = atlas.branches[atlas.branch_start[split] :]
            n_before, n_codes = n_codes, _keep_taken(codes[:n_codes], branches, child)
        elif child and atlas.threshold[split] > low:
            low, low_split = atlas.threshold[split], int(np.int64(split))
        elif not child and atlas.threshold[split] < high:
            high, high_split = atlas.threshold[split], int(np.int64(split))
    has_values = n_codes > 0 if n_categories else low < high
    return Reach(low_split, high_split, n_codes, n_codes < n_before, has_values, has_missing)


@inline
def _keep_taken(codes: Ints, branches: Bytes, child: int) -> int:
    count = 0
    for code in codes:
        codes[unsigned(count)] = code
        count += branches[unsigned(code)] == child
    return count
