"""Find each training row's leaf in the cross-validation tree that was grown without it."""

import numpy as np

from app.engine.arrays import IntArray
from app.engine.compiled.jit import inline, kernel, signed
from app.engine.control import Control
from app.engine.growing.binning import bin_of
from app.engine.growing.exact.grower import ExactData
from app.engine.tree.nodes import Trees

_ROWS_PER_TASK = 8192


def find_held_out_leaves(trees: Trees, table: ExactData, fold_of: IntArray, control: Control) -> IntArray:
    """Return each row's leaf in the tree of its fold. Values are read from the prepared table."""
    columns, leaves = np.empty(len(table.monotone_constraints), np.int32), trees.roots[fold_of]
    columns[table.binned_features] = np.arange(len(table.binned_features))
    columns[table.sorted_features] = ~np.arange(len(table.sorted_features))

    def traverse(start: int) -> None:
        _traverse(trees, table, columns, start, leaves[start : start + _ROWS_PER_TASK])

    list(control.map(traverse, range(0, len(leaves), _ROWS_PER_TASK)))
    return leaves


@kernel
def _traverse(trees: Trees, table: ExactData, columns: IntArray, start: int, nodes: IntArray) -> None:
    """Move each of `nodes` down to the leaf of its row, counting rows from `start`.

    `columns[feature]` is its index among the binned features, or the complement of that among the presorted.
    """
    for row, node in enumerate(nodes, start):
        while trees.n_children[node]:
            node = trees.first_child[node] + _child_of(trees, table, columns[trees.feature[node]], node, row)
        nodes[row - start] = node


@inline
def _child_of(trees: Trees, table: ExactData, column: int, node: int, row: int) -> int:
    if column < 0:
        value = table.presorted.values[~column, row]
        return int(trees.missing_child[node] if value == np.inf else value >= trees.threshold[node])
    binned, row_bin = table.binned, signed(bin_of(table.binned, row, column))
    if row_bin == binned.n_bins[column] - 1:
        return int(trees.missing_child[node])
    if binned.categorical[column]:
        return int(trees.branches[trees.branch_start[node] + row_bin])
    return int(binned.lowest[binned.first_bin[column] + row_bin] >= trees.threshold[node])
