"""Add up the values of the leaves that rows reach, tree by tree, so that a sum never depends on the batch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.jit import Flags, Floats, Indices, Ints, inline, kernel, unsigned
from app.engine.machine import add_two, prefetch
from app.engine.routing import FEW_ROWS
from app.engine.trees import NONE

_GROUP = 4
_BANDS = 1 << 16


class LeafValues(NamedTuple):
    """The leaves' values in little memory, since reading them is much of a prediction's time.

    Numbers stay as they are, by node. With two classes, leaves of the same shares have one place in common.
    With more, a leaf has a run of places that list only the classes that it holds, padded with 0.
    """

    amounts: Floats  # [place, entry]
    classes: NDArray[np.uint16]  # [place, entry], with three classes or more
    place: Indices  # per node, and one more


NO_VALUES = LeafValues(np.empty((0, 1)), np.empty((0, _GROUP), np.uint16), np.empty(0, np.uint32))


def list_values(values: Floats, is_leaf: Flags) -> LeafValues:
    if values.shape[1] == 1:
        return NO_VALUES._replace(amounts=values)
    place = np.zeros(len(values) + 1, np.uint32)
    if values.shape[1] == 2:
        amounts, recent = np.empty((np.count_nonzero(is_leaf), 2)), np.zeros(_BANDS, np.uint32)
        n_places = _share_places(values, is_leaf, recent, LeafValues(amounts, NO_VALUES.classes, place))
        return LeafValues(amounts[:n_places].copy(), NO_VALUES.classes, place)
    _count_groups(values, is_leaf, place)
    listed = LeafValues(np.zeros((place[-1], _GROUP)), np.zeros((place[-1], _GROUP), np.uint16), place)
    _write_groups(values, is_leaf, listed)
    return listed


def mean_values(listed: LeafValues, leaves: Ints, n_outputs: int) -> Floats:
    """[row, output], from the leaf of each [tree, row]."""
    means = np.zeros((leaves.shape[1], n_outputs))
    write_means(*listed, leaves, means)
    return means


def partial_means(listed: LeafValues, leaves: Ints, n_outputs: int) -> Floats:
    """Like `mean_values`, but a leaf may be NONE. NaN for a row with no leaf."""
    counts, sums = np.zeros(leaves.shape[1]), np.zeros((leaves.shape[1], n_outputs))
    _add_trees(listed, leaves, counts, sums)
    return sums / np.where(counts, counts, np.nan)[:, None]


@kernel
def _share_places(values: Floats, is_leaf: Flags, recent: Indices, listed: LeafValues) -> int:
    """Counts the places. `recent` has the last one made for each narrow band of shares."""
    amounts, n_places = listed.amounts, 0
    for node in range(len(values)):
        if is_leaf[node]:
            first, second = values[node, 0], values[node, 1]
            slot = int(second * (_BANDS - 1)) & (_BANDS - 1)
            if not n_places or amounts[recent[slot], 0] != first or amounts[recent[slot], 1] != second:
                amounts[n_places, 0], amounts[n_places, 1], recent[slot] = first, second, n_places
                n_places += 1
            listed.place[node] = recent[slot]
    return n_places


@kernel
def _count_groups(values: Floats, is_leaf: Flags, place: Indices) -> None:
    for node in range(len(values)):
        n_held = 0
        for label in range(values.shape[1] * is_leaf[node]):
            n_held += values[node, label] != 0
        place[node + 1] = place[node] + (n_held + _GROUP - 1) // _GROUP


@kernel
def _write_groups(values: Floats, is_leaf: Flags, listed: LeafValues) -> None:
    amounts, classes = listed.amounts.flat, listed.classes.flat
    for node in range(len(values)):
        entry = listed.place[node] * _GROUP
        for label in range(values.shape[1] * is_leaf[node]):
            if values[node, label] != 0:
                amounts[entry], classes[entry] = values[node, label], label
                entry += 1


@kernel
def _add_trees(listed: LeafValues, leaves: Ints, counts: Floats, sums: Floats) -> None:
    for tree in range(len(leaves)):
        add_tree(listed, leaves[tree], counts, sums)


@inline
def add_tree(listed: LeafValues, leaves: Ints, counts: Floats, sums: Floats) -> None:
    """Add one tree's leaf values to the running sums of each row whose leaf is not NONE."""
    for row in range(len(leaves)):
        present = leaves[row] != NONE
        counts[row] += present
        _add_leaf(listed, max(leaves[row], 0), present, sums, row)


@inline
def _add_leaf(listed: LeafValues, node: int, present: bool, sums: Floats, row: int) -> None:
    (amounts, classes, place), leaf = listed, unsigned(node)
    if sums.shape[1] == 2:
        add_two(sums, 2 * row, (present * amounts[place[leaf], 0], present * amounts[place[leaf], 1]))
    elif sums.shape[1] == 1:
        sums[row, 0] += present * amounts[leaf, 0]
    elif present:
        group = unsigned(place[leaf])
        while group < place[leaf + unsigned(1)]:
            for entry in range(_GROUP):
                sums[row, classes[group, entry]] += amounts[group, entry]
            group += unsigned(1)


@inline
def _fetch_leaf(listed: LeafValues, leaf: int, n_outputs: int) -> None:
    """Ask for the part of its value that is least likely to be in the cache."""
    if n_outputs == 1:
        prefetch(listed.amounts, unsigned(leaf))
    elif n_outputs == 2:
        prefetch(listed.place, unsigned(leaf))
    else:
        entry = unsigned(listed.place[unsigned(leaf)]) * unsigned(_GROUP)
        prefetch(listed.amounts, entry)
        prefetch(listed.classes, entry)


@kernel
def write_means(
    amounts: Floats, classes: NDArray[np.uint16], place: Indices, leaves: Ints, means: Floats
) -> None:
    """`means` must start at 0."""
    _add_all(LeafValues(amounts, classes, place), leaves, means)
    for index in range(means.size):
        means.flat[index] /= len(leaves)


@inline
def _add_all(listed: LeafValues, leaves: Ints, sums: Floats) -> None:
    """Leaves lie far apart in memory, so each is asked for well before it is added."""
    n_trees, n_rows = leaves.shape
    if n_rows < FEW_ROWS:
        for row in range(n_rows):
            for tree in range(n_trees):
                _fetch_leaf(listed, leaves[tree, row], sums.shape[1])
            for tree in range(n_trees):
                _add_leaf(listed, leaves[tree, row], True, sums, row)
        return
    for tree in range(n_trees):
        next_leaves = leaves[min(tree + 1, n_trees - 1)]
        for row in range(n_rows):
            _fetch_leaf(listed, next_leaves[row], sums.shape[1])
            _add_leaf(listed, leaves[tree, row], True, sums, row)
