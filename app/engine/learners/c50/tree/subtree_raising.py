"""Subtree raising (Quinlan, 1993): a split is replaced by its best branch, which takes all of its rows.

Where features matter only in interaction, growing makes chance splits until it hits upon them, and then has
to learn the same thing in every branch. No pruning from the leaves up can remove those splits.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.compiled.jit import inline, kernel, signed
from app.engine.data import TrainingSet
from app.engine.growing.binning import BinnedData, bin_of, threshold_between
from app.engine.learners.c50.tree.grower import GrownTree
from app.engine.learners.c50.tree.node_statistics import count_classes
from app.engine.learners.c50.tree.partition import FractionalCases, random_fraction
from app.engine.learners.c50.tree.pruning import Confidence, map_pruned_nodes, prune_locally
from app.engine.tree.nodes import ALL_BRANCHES, NODE_FIELDS, NONE, Trees, prune

# What a leaf costs, in squared errors of the probabilities. Counting errors would lose splits that rank.
_LEAF_COST = 2.0
# A split that saves more than this by itself is not due to chance, and is never replaced.
_BEYOND_CHANCE = 4.0


class RaisedTree(NamedTuple):
    """This is a tree after subtree raising, with the cases in its leaves."""

    tree: Trees  # only its splits are valid: it has no statistics yet
    fractional_cases: FractionalCases
    origins: IntArray  # per node: the grown one whose split it has


class _State(NamedTuple):
    binned: BinnedData
    target: FloatArray
    fractional_cases: FractionalCases
    # These have an entry per fractional case.
    next_case: IntArray  # the next in its node's list, or NONE
    new_leaf: IntArray  # its leaf, if the branch being tried is raised
    # These have an entry per node.
    first: IntArray  # of its list of cases
    last: IntArray
    weights: FloatArray  # before any raising
    cases: FloatArray  # [node, class]
    added: FloatArray  # [leaf, class], if the branch being tried is raised
    loss: FloatArray
    origins: IntArray


def raise_subtrees(
    grown: GrownTree, binned: BinnedData, data: TrainingSet, confidence: Confidence
) -> RaisedTree:
    """Return the locally pruned tree, with branches raised wherever that lowers its loss."""
    cases = count_classes(grown.tree, grown.fractional_cases, data)
    keep = prune_locally(grown.tree, cases, confidence)
    resting, origins = map_pruned_nodes(grown.tree, keep)
    tree, cases = prune(grown.tree, keep, data.n_categories), cases[origins]
    fractional_cases = grown.fractional_cases._replace(leaf=resting.take(grown.fractional_cases.leaf))

    next_case, new_leaf = np.empty((2, len(fractional_cases.row)), np.int32)
    first, last = np.full((2, tree.n_nodes), NONE, np.int32)
    statistics = cases.sum(axis=1), cases, np.zeros_like(cases), np.empty(tree.n_nodes)
    state = _State(
        binned, data.target, fractional_cases, next_case, new_leaf, first, last, *statistics, origins
    )
    reached = np.zeros(tree.n_nodes, np.bool_)
    _raise_all(tree, state, reached)

    numbers = reached.cumsum(dtype=np.int32) - np.int32(1)
    tree = tree._replace(**{name: getattr(tree, name)[reached] for name in NODE_FIELDS})
    tree.first_child[:] = numbers[tree.first_child]
    return RaisedTree(
        tree, fractional_cases._replace(leaf=numbers.take(fractional_cases.leaf)), origins[reached]
    )


@kernel
def _raise_all(tree: Trees, state: _State, reached: BoolArray) -> None:
    for case, leaf in enumerate(state.fractional_cases.leaf):
        state.next_case[case] = NONE
        _append(state, leaf, case, case)
    for node in range(len(reached) - 1, -1, -1):
        if tree.n_children[node]:
            _try_raising(tree, state, node)
        else:
            state.loss[node] = _leaf_loss(state, node)
    reached[0] = True
    for node in range(len(reached)):
        for child in range(tree.n_children[node]):
            reached[tree.first_child[node] + child] = reached[node]


@inline
def _try_raising(tree: Trees, state: _State, node: int) -> None:
    """Raise the branch whose splits save most, if that lowers the loss.

    It also sums the node's loss, and joins its children's lists of cases.
    """
    start, end = tree.first_child[node], tree.first_child[node] + tree.n_children[node]
    best, max_saved, state.loss[node] = start, -np.inf, 0.0
    own_saving = _leaf_loss(state, node)
    for child in range(start, end):
        own_saving -= _leaf_loss(state, child)
        state.loss[node] += state.loss[child]
        saved = _leaf_loss(state, child) - state.loss[child]
        if saved > max_saved:
            best, max_saved = child, saved
    for child in range(start, end):
        if child != best:
            _append(state, node, state.first[child], state.last[child])
    if tree.n_children[best] and own_saving < _BEYOND_CHANCE:
        raised_loss = state.loss[best] + _add_tentatively(tree, state, state.first[node], best)
        is_better = raised_loss < state.loss[node]
        _commit_or_undo(state, state.first[node], is_better)
        if is_better:
            _copy_split(tree, best, node)
            state.loss[node], state.origins[node] = raised_loss, state.origins[best]
    _append(state, node, state.first[best], state.last[best])


@inline
def _append(state: _State, node: int, first: int, last: int) -> None:
    if state.first[node] == NONE:
        state.first[node] = first
    else:
        state.next_case[state.last[node]] = first
    state.last[node] = last


@inline
def _add_tentatively(tree: Trees, state: _State, case: int, branch: int) -> float:
    """Add a list of cases to a branch's leaves for the time being, and return the rise in their loss."""
    rise = 0.0
    while case != NONE:
        row, leaf = state.fractional_cases.row[case], branch
        while tree.n_children[leaf]:
            leaf = tree.first_child[leaf] + _child_of(tree, state, leaf, row)
        rise -= _leaf_loss(state, leaf)
        state.added[leaf, int(state.target[row])] += state.fractional_cases.weight[case]
        rise += _leaf_loss(state, leaf)
        state.new_leaf[case], case = leaf, state.next_case[case]
    return rise


@inline
def _commit_or_undo(state: _State, case: int, is_raised: bool) -> None:
    while case != NONE:
        leaf, label = state.new_leaf[case], int(state.target[state.fractional_cases.row[case]])
        state.added[leaf, label] = 0.0
        if is_raised:
            state.cases[leaf, label] += state.fractional_cases.weight[case]
            state.fractional_cases.leaf[case] = leaf
        case = state.next_case[case]


@inline
def _child_of(tree: Trees, state: _State, node: int, row: int) -> int:
    binned, feature = state.binned, tree.feature[node]
    row_bin = signed(bin_of(binned, row, feature))
    if row_bin == binned.n_bins[feature] - 1:
        child = tree.missing_child[node]
        return _draw_child(tree, state, node, row) if child == ALL_BRANCHES else int(child)
    if binned.categorical[feature]:
        return int(tree.branches[tree.branch_start[node] + row_bin])
    bin_index = binned.first_bin[feature] + row_bin
    if binned.lowest[bin_index] < tree.threshold[node] <= binned.highest[bin_index]:
        # None of the node's own rows are in this bin. The threshold moves out of it, so as not to divide it.
        tree.threshold[node] = threshold_between(binned, feature, row_bin - 1, row_bin)
    return int(binned.lowest[bin_index] >= tree.threshold[node])


@inline
def _draw_child(tree: Trees, state: _State, node: int, row: int) -> int:
    weights, total = state.weights[tree.first_child[node] :][: tree.n_children[node]], 0.0
    for weight in weights:
        total += weight
    rest, branch = random_fraction(node, row) * total, 0
    while branch < len(weights) - 1 and rest >= weights[branch]:
        rest, branch = rest - weights[branch], branch + 1
    return branch


@inline
def _leaf_loss(state: _State, leaf: int) -> float:
    total = squares = 0.0
    for label in range(state.cases.shape[1]):
        cases = state.cases[leaf, label] + state.added[leaf, label]
        total, squares = total + cases, squares + cases * cases
    return total - squares / total + _LEAF_COST


@inline
def _copy_split(tree: Trees, source: int, node: int) -> None:
    tree.feature[node], tree.threshold[node] = tree.feature[source], tree.threshold[source]
    tree.branch_start[node], tree.missing_child[node] = tree.branch_start[source], tree.missing_child[source]
    tree.first_child[node], tree.n_children[node] = tree.first_child[source], tree.n_children[source]
    tree.n_children[source] = 0
