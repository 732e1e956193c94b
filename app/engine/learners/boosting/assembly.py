"""Write a booster's trees in the one format for trees, with the training rows that reach each node."""

from itertools import pairwise

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, UInt8Array, UInt64Array
from app.engine.compiled.intrinsics import count_bits
from app.engine.compiled.jit import inline, kernel, signed, unsigned
from app.engine.control import Control
from app.engine.learners.boosting.binning.columns import BinnedColumn, empty_codes
from app.engine.learners.boosting.binning.target_statistics import use_final_bins
from app.engine.learners.boosting.booster import Booster
from app.engine.learners.boosting.partition import partition
from app.engine.learners.boosting.state import IN_BAG, GrownTrees, Int64Array, Records
from app.engine.tree.ensemble import Ensemble
from app.engine.tree.nodes import NONE, Trees, empty_tree, sum_subtrees

_BLOCK_ROWS = 1 << 13  # all trees visit this many rows while those are in the cache


def assemble(booster: Booster, control: Control) -> Ensemble:
    """Return the ensemble of a booster that learned from all rows. The booster can't grow afterwards."""
    grown = booster.trees
    n_nodes = 2 * grown.n_splits + 1
    trees = empty_tree(int(n_nodes.sum()), 1, 0, len(n_nodes))
    trees.roots[:] = n_nodes.cumsum() - n_nodes
    is_split = np.arange(grown.splits.shape[1]) < grown.n_splits[:, None]
    is_leaf = np.arange(grown.values.shape[1]) <= grown.n_splits[:, None]
    split_nodes, leaf_nodes = np.zeros(is_split.shape, np.int64), np.zeros(is_leaf.shape, np.int64)
    _number_nodes(grown, split_nodes, leaf_nodes)
    split_nodes, leaf_nodes = (each + trees.roots[:, None] for each in (split_nodes, leaf_nodes))
    splits, inner, leaves = grown.splits[is_split], split_nodes[is_split], leaf_nodes[is_leaf]

    trees.feature[:] = trees.branch_start[:] = NONE
    trees.threshold[:] = trees.first_child[:] = trees.n_children[:] = trees.missing_child[:] = 0
    trees.first_child[inner] = (trees.roots[:, None] + 1 + 2 * np.arange(is_split.shape[1]))[is_split]
    trees.n_children[inner], trees.missing_child[inner] = 2, splits["missing_goes_right"]

    samples, weights = _count_rows(booster, control)
    values = grown.values[is_leaf] * booster.scale
    amounts = np.zeros((trees.n_nodes, 4))
    amounts[leaves, :3] = np.column_stack([samples[is_leaf], weights[is_leaf], weights[is_leaf] * values])
    amounts[inner, 3] = splits["gain"] * booster.scale**2 * booster.data.weights.mean()
    trees.samples[:], trees.weight[:], weighted_values, gains = sum_subtrees(trees, amounts).T
    cover = np.where(trees.weight > 0, trees.weight, 1.0)
    trees.value[:, 0], trees.impurity[:] = weighted_values / cover, gains / cover
    trees.value[leaves, 0] = values

    tree_output = np.arange(trees.n_trees, dtype=np.int32) % np.int32(len(booster.base_score))
    trees = _write_conditions(trees, booster, splits, inner)
    return Ensemble(trees, "sum", booster.link, booster.base_score, tree_output)


def _write_conditions(trees: Trees, booster: Booster, splits: Records, nodes: Int64Array) -> Trees:
    """Return the trees with each split's feature, and its threshold or branches."""
    branches, n_branches = [trees.branches], 0
    order = np.argsort(splits["column"], kind="stable")
    ends = np.searchsorted(splits["column"][order], np.arange(len(booster.table.columns) + 1))
    for column, codes, (start, end) in zip(
        booster.table.columns, booster.table.codes, pairwise(ends), strict=True
    ):
        own, at = splits[order[start:end]], nodes[order[start:end]]
        trees.feature[at] = column.feature
        if end > start and codes[: booster.data.n_rows].all():  # no training row is missing
            trees.missing_child[at] = (
                trees.weight[trees.first_child[at] + 1] > trees.weight[trees.first_child[at]]
            )
        if len(column.thresholds):
            trees.threshold[at] = column.thresholds[own["last_bin"]]
        else:
            goes_right = _categories_going_right(column, own)
            trees.branch_start[at] = n_branches + np.arange(len(own)) * goes_right.shape[1]
            branches.append(goes_right.ravel().view(np.uint8))
            n_branches += goes_right.size
    return trees._replace(branches=np.concatenate(branches))


def _categories_going_right(column: BinnedColumn, splits: Records) -> BoolArray:
    """Return [split, category] for splits on a categorical feature."""
    bins = column.category_bins[:-1]
    if column.is_ordered:
        return np.asarray(bins > splits["last_bin"][:, None])
    return np.asarray(splits["left_bins"][:, bins >> 5] >> (bins & 31) & 1 == 0)


def _count_rows(booster: Booster, control: Control) -> tuple[Int64Array, FloatArray]:
    """Return the number and the weight of the training rows in each leaf, as [tree, leaf].

    These are all the rows and not the tree's sample, sent as a new row would be.
    """
    data, grown = booster.data, booster.trees
    use_final_bins(booster.table, data)
    samples, weights = np.zeros(grown.values.shape, np.int64), np.zeros(grown.values.shape)
    is_uniform = data.weights.min() == data.weights.max()
    row_weights = np.empty(0) if is_uniform else np.require(data.weights, np.float64, ["C", "W"])
    padded_rows = np.arange(booster.table.codes.shape[1])
    is_row = np.packbits(padded_rows < data.n_rows, bitorder="little").view(np.uint64)

    def count(trees: slice) -> None:
        part, leaf = grown.take(trees), empty_codes(1, _BLOCK_ROWS)[0]
        masks = np.zeros((3, _BLOCK_ROWS // 64), np.uint64)
        table = booster.columns, booster.table.codes, is_row, row_weights
        _route_rows(*table, part, leaf, masks, samples[trees], weights[trees])

    step = max(-(-len(samples) // control.threads) if data.n_rows < 100_000 else 16, 1)
    list(control.map(count, [slice(start, start + step) for start in range(0, len(samples), step)]))
    return samples, samples * data.weights[0] if is_uniform else weights


@kernel
def _route_rows(
    columns: Records,
    codes: UInt8Array,
    is_row: UInt64Array,
    row_weights: FloatArray,
    trees: GrownTrees,
    leaf: UInt8Array,
    masks: UInt64Array,
    samples: Int64Array,
    weights: FloatArray,
) -> None:
    """Add up the rows in each leaf, and their weights if there are any. `is_row` masks out the padding."""
    for start in range(0, codes.shape[1], len(leaf)):
        size = min(len(leaf), codes.shape[1] - start)
        n_rows = _start_block(is_row[start // 64 : (start + size) // 64], masks)
        for tree in range(len(samples)):
            for row in range(size):
                leaf[row] = 0
            samples[tree, 0] += n_rows
            for number in range(trees.n_splits[tree]):
                split = trees.splits[tree, number]
                column = codes[split.column, start:]
                n_right = partition(
                    column, columns[split.column], split, number + 1, leaf, masks, signed(0), size
                )
                samples[tree, split.leaf] -= n_right
                samples[tree, number + 1] += n_right
            block, totals = row_weights[start : start + size], weights[tree]
            for row in range(len(block)):
                totals[unsigned(leaf[row])] += block[row]


@inline
def _start_block(is_row: UInt64Array, masks: UInt64Array) -> int:
    """Put all of a block's rows in the bag, and return their number."""
    n_rows = 0
    for word in range(len(is_row)):
        masks[IN_BAG, word] = is_row[word]
        n_rows += count_bits(is_row[word])
    return n_rows


@kernel
def _number_nodes(trees: GrownTrees, split_nodes: Int64Array, leaf_nodes: Int64Array) -> None:
    """Write the node of each split and each leaf, within its tree. Split k makes nodes 2k + 1 and 2k + 2."""
    for tree in range(len(split_nodes)):
        for number in range(trees.n_splits[tree]):
            leaf = trees.splits[tree, number].leaf
            split_nodes[tree, number] = leaf_nodes[tree, leaf]
            leaf_nodes[tree, leaf], leaf_nodes[tree, number + 1] = 2 * number + 1, 2 * number + 2
