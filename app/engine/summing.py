"""Add up the values of the leaves that rows reach, tree by tree, so that a sum never depends on the batch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.jit import Flags, Floats, Indices, Ints, inline, kernel, unsigned
from app.engine.trees import NONE

_GROUP = 4


class LeafValues(NamedTuple):
    """With three classes or more, a leaf lists only those that it holds, as most hold few."""

    amounts: Floats  # [node, output], or else [group, entry], padded with 0
    classes: NDArray[np.uint16]  # [group, entry]
    first_group: Indices  # per node, and one more


def list_values(values: Floats, is_leaf: Flags) -> LeafValues:
    if values.shape[1] <= 2:
        return LeafValues(values, np.empty((0, _GROUP), np.uint16), np.empty(0, np.uint32))
    first_group = np.zeros(len(values) + 1, np.uint32)
    _count_groups(values, is_leaf, first_group)
    shape = first_group[-1], _GROUP
    listed = LeafValues(np.zeros(shape), np.zeros(shape, np.uint16), first_group)
    _write_groups(values, is_leaf, listed)
    return listed


def mean_values(listed: LeafValues, leaves: Ints, n_outputs: int) -> Floats:
    """[row, output], from the leaf of each [tree, row]. NaN for a row with no leaf."""
    means = np.zeros((leaves.shape[1], n_outputs))
    _mean_values(*listed, leaves, np.zeros(len(means)), means)
    return means


@kernel
def _count_groups(values: Floats, is_leaf: Flags, first_group: Indices) -> None:
    for node in range(len(values)):
        n_held = 0
        for label in range(values.shape[1] * is_leaf[node]):
            n_held += values[node, label] != 0
        first_group[node + 1] = first_group[node] + (n_held + _GROUP - 1) // _GROUP


@kernel
def _write_groups(values: Floats, is_leaf: Flags, listed: LeafValues) -> None:
    amounts, classes = listed.amounts.flat, listed.classes.flat
    for node in range(len(values)):
        entry = listed.first_group[node] * _GROUP
        for label in range(values.shape[1] * is_leaf[node]):
            if values[node, label] != 0:
                amounts[entry], classes[entry] = values[node, label], label
                entry += 1


@inline
def add_tree(listed: LeafValues, leaves: Ints, counts: Floats, sums: Floats) -> None:
    """Add one tree's leaf values to each row's running sums."""
    amounts, classes, first_group = listed
    for row in range(len(leaves)):
        present, leaf = leaves[row] != NONE, unsigned(max(leaves[row], 0))
        counts[row] += present
        if sums.shape[1] == 2:
            sums[row, 0] += present * amounts[leaf, 0]
            sums[row, 1] += present * amounts[leaf, 1]
        elif sums.shape[1] == 1:
            sums[row, 0] += present * amounts[leaf, 0]
        elif present:
            group = unsigned(first_group[leaf])
            while group < first_group[leaf + unsigned(1)]:
                for entry in range(_GROUP):
                    sums[row, classes[group, entry]] += amounts[group, entry]
                group += unsigned(1)


@kernel
def _mean_values(
    amounts: Floats,
    classes: NDArray[np.uint16],
    first_group: Indices,
    leaves: Ints,
    counts: Floats,
    means: Floats,
) -> None:
    for tree in range(len(leaves)):
        add_tree(LeafValues(amounts, classes, first_group), leaves[tree], counts, means)
    for row in range(len(means)):
        for output in range(means.shape[1]):
            means[row, output] /= counts[row]
