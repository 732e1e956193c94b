"""Describe the runner-up splits at each node of a single C5.0 tree."""

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt64Array
from app.engine.compiled.jit import kernel
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.inference.layout import PackedTrees, bin_rows, pack_trees, traverse_row
from app.engine.inference.predictor import row_blocks
from app.engine.learners.c50.tree.candidates import CANDIDATE
from app.engine.learners.c50.tree.fit import PrunedTree
from app.engine.learners.c50.tree.grower import Splits, as_trees, concatenate_splits
from app.engine.learners.c50.tree.node_statistics import with_statistics
from app.engine.learners.c50.tree.partition import FractionalCases
from app.engine.tree.competing_splits import CompetingSplits, SplitComparison, collect_competitors
from app.engine.tree.nodes import NONE, Trees, prune, sum_subtrees


def compare_splits(pruned: PrunedTree, data: TrainingSet, control: Control) -> SplitComparison:
    """Return the competing splits that were recorded while the tree grew, with their gain ratios."""
    (winners, *others), is_split = pruned.ranked, pruned.tree.n_children > 0
    ratios = winners.candidates["ratio"][pruned.origins] * is_split
    splits = concatenate_splits(others)
    entries = pruned.origins[:, None] + len(winners.candidates) * np.arange(len(others))  # [node, rank]
    exists = is_split[:, None] & (splits.candidates["n_children"][entries] > 0)
    nodes, entries = np.nonzero(exists)[0].astype(np.int32), entries[exists]
    if not len(nodes):
        return SplitComparison(collect_competitors([], data.n_classes), np.empty(0), ratios)
    stumps = _as_stumps(splits, entries, data.n_categories)
    counts = _count_stump_rows(stumps, nodes, pruned, data, control)
    stumps = with_statistics(stumps, counts[:, :-1].copy(), counts[:, -1], data)
    return SplitComparison(CompetingSplits(nodes, stumps), splits.candidates["ratio"][entries], ratios)


def _as_stumps(splits: Splits, entries: IntArray, n_categories: IntArray) -> Trees:
    sizes = splits.candidates["n_children"][entries].astype(np.int32) + 1
    roots, nodes = sizes.cumsum() - sizes, np.zeros(sizes.sum(), CANDIDATE)
    nodes[roots] = splits.candidates[entries]
    stumps = as_trees(Splits(nodes, splits.branches), roots, n_categories)
    stumps.branch_start[roots] = splits.branch_starts(n_categories)[entries]
    return prune(stumps, stumps.n_children > 0, n_categories)  # which drops the others' branches


def _count_stump_rows(
    stumps: Trees, nodes: IntArray, pruned: PrunedTree, data: TrainingSet, control: Control
) -> FloatArray:
    """Return, for each node of the stumps, the weight of each class and then the number of rows."""
    layout, parents = pack_trees(stumps, data.n_categories), pruned.tree.parents()
    first_competitor = np.searchsorted(nodes, np.arange(pruned.tree.n_nodes + 1)).astype(np.int32)
    counts = np.zeros((stumps.n_nodes, data.n_classes + 1))
    for block in row_blocks(len(pruned.fractions.row), data.n_features):
        control.check()
        fractional_cases = FractionalCases(*(array[block] for array in pruned.fractions))  # type: ignore[arg-type]
        rows = fractional_cases.row.astype(np.intp)
        inputs = bin_rows(layout, data.matrix(rows)), data.target[rows], data.weights[rows]
        _count_block(layout, parents, first_competitor, fractional_cases, *inputs, counts)

    # Rows that lack the value stopped at the root, and are shared among its children.
    totals, roots = sum_subtrees(stumps, counts), stumps.parents()
    known = counts[:, :-1].sum(axis=1)
    children = np.flatnonzero(roots != NONE)
    shares = known[children] / stumps.sum_children(known)[roots[children]]
    totals[children] += shares[:, None] * counts[roots[children]]
    return totals


@kernel
def _count_block(
    layout: PackedTrees,
    parents: IntArray,
    first_competitor: IntArray,
    fractional_cases: FractionalCases,
    binned_rows: UInt64Array,
    target: FloatArray,
    weights: FloatArray,
    counts: FloatArray,
) -> None:
    for case, fraction in enumerate(fractional_cases.weight):
        node = parents[fractional_cases.leaf[case]]
        while node != NONE:
            for competitor in range(first_competitor[node], first_competitor[node + 1]):
                end = traverse_row(layout, binned_rows[case], layout.roots[competitor])
                counts[end, int(target[case])] += fraction * weights[case]
                counts[end, counts.shape[1] - 1] += fraction
            node = parents[node]
