"""The one format for trees: flat node arrays, in which a node's children are adjacent and come after it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt8Array
from app.engine.compiled.jit import kernel

MAX_DEPTH = 100
NONE = -1
# As a `missing_child`: a missing value goes down every branch, in proportion to the children's weights.
ALL_BRANCHES = -1


class Trees(NamedTuple):
    """These arrays hold one tree or many. Tree k owns the nodes from roots[k] up to the next root.

    At a numeric split, child 0 takes `value < threshold` and child 1 the rest. An infinite threshold splits
    on missingness alone. At a categorical split, `branches[branch_start + code]` is the child.
    """

    roots: IntArray
    tree_weight: FloatArray  # per tree: its weight in the mean of leaf values. 1 unless boosted
    branches: UInt8Array
    # The other fields have an entry per node.
    feature: IntArray  # NONE at a leaf
    threshold: FloatArray
    branch_start: IntArray  # NONE unless the split is categorical
    first_child: IntArray
    n_children: UInt8Array  # 0 at a leaf
    missing_child: NDArray[np.int16]  # the child that takes a missing value, or ALL_BRANCHES
    samples: IntArray  # distinct training rows
    weight: FloatArray  # their total weight, bootstrap draws included
    impurity: FloatArray  # Gini, entropy in bits, or variance
    value: FloatArray  # [node, class] probabilities, or [node, 0] the mean
    counts: FloatArray  # [node, class] weights where `value` is smoothed; otherwise it has no columns

    @property
    def n_trees(self) -> int:
        return len(self.roots)

    @property
    def n_nodes(self) -> int:
        return len(self.feature)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.n_children == 0))

    def nodes_of(self, tree: int) -> range:
        """Return the indices of one tree's nodes."""
        return range(self.roots[tree], self.roots[tree + 1] if tree + 1 < self.n_trees else self.n_nodes)

    def class_weights(self, nodes: int | slice | IntArray = slice(None)) -> FloatArray:
        """Return [node, class]: the weight of each class among the node's training rows."""
        return self.counts[nodes] if self.counts.size else self.value[nodes] * self.weight[nodes, None]

    def parents(self) -> IntArray:
        """Return each node's parent, or NONE at a root."""
        parents = np.full(self.n_nodes, NONE, np.int32)
        _find_parents(self.first_child, self.n_children, parents)
        return parents

    def depths(self) -> IntArray:
        """Return each node's depth, which is 0 at a root."""
        depths = np.zeros(self.n_nodes, np.int32)
        _find_depths(self.parents(), depths)
        return depths

    def sum_children(self, amounts: FloatArray) -> FloatArray:
        """Return, for each node, the sum of `amounts` over its children."""
        return np.bincount(self.parents() + 1, amounts, self.n_nodes + 1)[1:].astype(np.float64, copy=False)

    def gains(self) -> FloatArray:
        """Return each node's impurity less the weighted mean of its children's. It is 0 at a leaf."""
        weight = np.where(self.weight > 0, self.weight, 1.0)
        gains = self.impurity - self.sum_children(self.weight * self.impurity) / weight
        return np.where(self.n_children > 0, np.maximum(gains, 0), 0.0)

    def removed_impurity(self, n_features: int) -> FloatArray:
        """Return each feature's total impurity decrease, weighted by node weight and tree weight."""
        tree_weights = np.repeat(self.tree_weight, np.diff(self.roots, append=self.n_nodes))
        removed = np.bincount(self.feature + 1, self.gains() * self.weight * tree_weights, n_features + 1)
        return removed[1:].astype(np.float64, copy=False)


NODE_FIELDS = Trees._fields[3:]


def empty_tree(n_nodes: int, n_outputs: int, n_branches: int, n_trees: int = 1) -> Trees:
    """Return uninitialised trees of this capacity, as a buffer for a kernel to fill."""
    return Trees(
        roots=np.zeros(n_trees, np.int32),
        tree_weight=np.ones(n_trees),
        branches=np.empty(n_branches, np.uint8),
        feature=np.empty(n_nodes, np.int32),
        threshold=np.empty(n_nodes),
        branch_start=np.empty(n_nodes, np.int32),
        first_child=np.empty(n_nodes, np.int32),
        n_children=np.empty(n_nodes, np.uint8),
        missing_child=np.empty(n_nodes, np.int16),
        samples=np.empty(n_nodes, np.int32),
        weight=np.empty(n_nodes),
        impurity=np.empty(n_nodes),
        value=np.empty((n_nodes, n_outputs)),
        counts=np.empty((n_nodes, 0)),
    )


def single_leaf_tree() -> Trees:
    """Return the smallest valid model: one regression tree without a split."""
    leaf = empty_tree(n_nodes=1, n_outputs=1, n_branches=0)
    for array in leaf:
        array[:] = 0
    leaf.feature[0] = leaf.branch_start[0] = NONE
    leaf.weight[0] = leaf.tree_weight[0] = 1
    return leaf


def trim_buffer(buffer: Trees, n_nodes: int, n_branches: int) -> Trees:
    """Return a view of the part of an `empty_tree` that a kernel filled."""
    nodes = {name: getattr(buffer, name)[:n_nodes] for name in NODE_FIELDS}
    return Trees(buffer.roots, buffer.tree_weight, buffer.branches[:n_branches], **nodes)


def copy_trimmed(buffer: Trees, n_nodes: int, n_branches: int) -> Trees:
    """Return a copy of the filled part of an `empty_tree`, so that the buffer can be used again."""
    return Trees._make(array.copy() for array in trim_buffer(buffer, n_nodes, n_branches))


def prune(trees: Trees, keep_split: BoolArray, n_categories: IntArray) -> Trees:
    """Return the trees with a leaf wherever `keep_split[node]` is false, and without the nodes below it."""
    keep_split = keep_split & (trees.n_children > 0)
    reached = np.empty(trees.n_nodes, np.bool_)
    _find_reached(trees.parents(), keep_split, reached)
    new_index = np.cumsum(reached, dtype=np.int32) - np.int32(1)
    kept = np.flatnonzero(reached)
    pruned = trees._replace(
        roots=new_index[trees.roots], **{name: getattr(trees, name)[kept] for name in NODE_FIELDS}
    )

    pruned.first_child[:] = new_index[pruned.first_child]
    leaves = ~keep_split[kept]
    pruned.feature[leaves] = pruned.branch_start[leaves] = NONE
    pruned.threshold[leaves] = pruned.first_child[leaves] = pruned.n_children[leaves] = pruned.missing_child[
        leaves
    ] = 0
    return compact_branches(pruned, n_categories)


def compact_branches(trees: Trees, n_categories: IntArray) -> Trees:
    """Return the trees without the entries of `branches` that none of their splits uses."""
    splits, branch_start = np.flatnonzero(trees.branch_start != NONE), trees.branch_start.copy()
    splits = splits[np.argsort(trees.branch_start[splits])]
    lengths = n_categories[trees.feature[splits]]
    new_starts = np.cumsum(lengths) - lengths
    used = np.repeat(trees.branch_start[splits] - new_starts, lengths) + np.arange(lengths.sum())
    branch_start[splits] = new_starts
    return trees._replace(branch_start=branch_start, branches=trees.branches[used])


def sum_subtrees(trees: Trees, amounts: FloatArray) -> FloatArray:
    """Return, for each node, the sum of `amounts[node, :]` over the node and all its descendants."""
    sums = np.array(amounts, np.float64, order="C")
    _add_to_ancestors(trees.parents(), sums)
    return sums


@kernel
def _find_parents(first_child: IntArray, n_children: UInt8Array, parents: IntArray) -> None:
    for node in range(len(parents)):
        for child in range(n_children[node]):
            parents[first_child[node] + child] = node


@kernel
def _find_depths(parents: IntArray, depths: IntArray) -> None:
    for node in range(len(parents)):
        if parents[node] != NONE:
            depths[node] = depths[parents[node]] + 1


@kernel
def _find_reached(parents: IntArray, keep_split: BoolArray, reached: BoolArray) -> None:
    for node in range(len(parents)):
        parent = parents[node]
        reached[node] = parent == NONE or (reached[parent] and keep_split[parent])


@kernel
def _add_to_ancestors(parents: IntArray, sums: FloatArray) -> None:
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] != NONE:
            for column in range(sums.shape[1]):
                sums[parents[node], column] += sums[node, column]
