"""Walk each training row down the tree that was grown without it, by the table that growing prepared."""

import numpy as np

from app.engine.binning import bin_of
from app.engine.control import Control
from app.engine.exact import Table
from app.engine.jit import Ints, inline, kernel
from app.engine.presorting import signed
from app.engine.trees import Trees

_ROWS_A_TASK = 8192


def find_held_out_leaves(trees: Trees, table: Table, fold_of: Ints, control: Control) -> Ints:
    """Per row: its leaf in the tree of its fold."""
    places, leaves = np.empty(len(table.directions), np.int32), trees.roots[fold_of]
    places[table.binned_features] = np.arange(len(table.binned_features))
    places[table.sorted_features] = ~np.arange(len(table.sorted_features))

    def walk(start: int) -> None:
        _walk(trees, table, places, start, leaves[start : start + _ROWS_A_TASK])

    list(control.map(walk, range(0, len(leaves), _ROWS_A_TASK)))
    return leaves


@kernel
def _walk(trees: Trees, table: Table, places: Ints, start: int, nodes: Ints) -> None:
    """`places` has each feature's place among the binned ones, or the complement of that among the sorted."""
    for row, node in enumerate(nodes, start):
        while trees.n_children[node]:
            node = trees.first_child[node] + _branch_of(trees, table, places[trees.feature[node]], node, row)
        nodes[row - start] = node


@inline
def _branch_of(trees: Trees, table: Table, place: int, node: int, row: int) -> int:
    if place < 0:
        value = table.presorted.values[~place, row]
        return int(trees.missing_child[node] if value == np.inf else value >= trees.threshold[node])
    binned, found = table.binned, signed(bin_of(table.binned, row, place))
    if found == binned.n_bins[place] - 1:
        return int(trees.missing_child[node])
    if binned.categorical[place]:
        return int(trees.branches[trees.branch_start[node] + found])
    return int(binned.lowest[binned.first_bin[place] + found] >= trees.threshold[node])
