"""Subtree raising (Quinlan, 1993): a split gives way to its best branch, which takes all of its rows.

Where features tell only together, growing makes chance splits until it hits upon them, and then has to learn
the same thing in every branch. No pruning from the leaves up can remove those splits.
"""

from typing import NamedTuple

import numpy as np

from app.engine.binning import Binned, bin_of, threshold_between
from app.engine.c50.counting import count_classes
from app.engine.c50.growing import Grown
from app.engine.c50.partition import Pieces, draw
from app.engine.c50.pruning import Confidence, resting_nodes, splits_that_pay
from app.engine.data import TrainingSet
from app.engine.jit import Flags, Floats, Ints, inline, kernel
from app.engine.presorting import signed
from app.engine.trees import NODE_FIELDS, NONE, SPREAD, Trees, cut_back

# What a leaf costs, in squared errors of the probabilities. Counting errors would lose splits that rank.
_LEAF_COST = 2.0
# A split that saves more than this by itself was no chance one, and is spared the trial.
_BEYOND_CHANCE = 4.0


class Raised(NamedTuple):
    tree: Trees  # only its splits are true: nothing is counted yet
    pieces: Pieces
    origins: Ints  # per node: the grown one whose split it has


class _Work(NamedTuple):
    binned: Binned
    target: Floats
    pieces: Pieces
    # Per piece.
    following: Ints  # the next in its node's list, or NONE
    arrival: Ints  # its leaf, if the branch on trial is raised
    # Per node.
    first: Ints  # of its list of pieces
    last: Ints
    weights: Floats  # before any raising
    cases: Floats  # [node, class]
    added: Floats  # [leaf, class], if the branch on trial is raised
    loss: Floats
    origins: Ints


def raise_subtrees(grown: Grown, binned: Binned, data: TrainingSet, confidence: Confidence) -> Raised:
    """The tree without the splits that do not pay, and with branches raised where that lowers its loss."""
    cases = count_classes(grown.tree, grown.pieces, data)
    keep = splits_that_pay(grown.tree, cases, confidence)
    resting, origins = resting_nodes(grown.tree, keep)
    tree, cases = cut_back(grown.tree, keep, data.n_categories), cases[origins]
    pieces = grown.pieces._replace(leaf=resting.take(grown.pieces.leaf))

    following, arrival = np.empty((2, len(pieces.row)), np.int32)
    first, last = np.full((2, tree.n_nodes), NONE, np.int32)
    tallies = cases.sum(axis=1), cases, np.zeros_like(cases), np.empty(tree.n_nodes)
    work = _Work(binned, data.target, pieces, following, arrival, first, last, *tallies, origins)
    reached = np.zeros(tree.n_nodes, np.bool_)
    _raise_all(tree, work, reached)

    numbers = reached.cumsum(dtype=np.int32) - np.int32(1)
    tree = tree._replace(**{name: getattr(tree, name)[reached] for name in NODE_FIELDS})
    tree.first_child[:] = numbers[tree.first_child]
    return Raised(tree, pieces._replace(leaf=numbers.take(pieces.leaf)), origins[reached])


@kernel
def _raise_all(tree: Trees, work: _Work, reached: Flags) -> None:
    for piece, leaf in enumerate(work.pieces.leaf):
        work.following[piece] = NONE
        _append(work, leaf, piece, piece)
    for node in range(len(reached) - 1, -1, -1):
        if tree.n_children[node]:
            _try_raising(tree, work, node)
        else:
            work.loss[node] = _leaf_loss(work, node)
    reached[0] = True
    for node in range(len(reached)):
        for child in range(tree.n_children[node]):
            reached[tree.first_child[node] + child] = reached[node]


@inline
def _try_raising(tree: Trees, work: _Work, node: int) -> None:
    """Try the branch whose splits save most. Also sum up the node's loss, and join its children's lists."""
    start, end = tree.first_child[node], tree.first_child[node] + tree.n_children[node]
    best, most_saved, work.loss[node] = start, -np.inf, 0.0
    own_saving = _leaf_loss(work, node)
    for child in range(start, end):
        own_saving -= _leaf_loss(work, child)
        work.loss[node] += work.loss[child]
        saved = _leaf_loss(work, child) - work.loss[child]
        if saved > most_saved:
            best, most_saved = child, saved
    for child in range(start, end):
        if child != best:
            _append(work, node, work.first[child], work.last[child])
    if tree.n_children[best] and own_saving < _BEYOND_CHANCE:
        raised_loss = work.loss[best] + _send_down(tree, work, work.first[node], best)
        pays = raised_loss < work.loss[node]
        _settle(work, work.first[node], pays)
        if pays:
            _copy_split(tree, best, node)
            work.loss[node], work.origins[node] = raised_loss, work.origins[best]
    _append(work, node, work.first[best], work.last[best])


@inline
def _append(work: _Work, node: int, first: int, last: int) -> None:
    if work.first[node] == NONE:
        work.first[node] = first
    else:
        work.following[work.last[node]] = first
    work.last[node] = last


@inline
def _send_down(tree: Trees, work: _Work, piece: int, branch: int) -> float:
    """Add a list of pieces to the branch's leaves, on trial. Returns the rise in their loss."""
    rise = 0.0
    while piece != NONE:
        row, leaf = work.pieces.row[piece], branch
        while tree.n_children[leaf]:
            leaf = tree.first_child[leaf] + _branch_of(tree, work, leaf, row)
        rise -= _leaf_loss(work, leaf)
        work.added[leaf, int(work.target[row])] += work.pieces.weight[piece]
        rise += _leaf_loss(work, leaf)
        work.arrival[piece], piece = leaf, work.following[piece]
    return rise


@inline
def _settle(work: _Work, piece: int, is_raised: bool) -> None:
    while piece != NONE:
        leaf, label = work.arrival[piece], int(work.target[work.pieces.row[piece]])
        work.added[leaf, label] = 0.0
        if is_raised:
            work.cases[leaf, label] += work.pieces.weight[piece]
            work.pieces.leaf[piece] = leaf
        piece = work.following[piece]


@inline
def _branch_of(tree: Trees, work: _Work, node: int, row: int) -> int:
    binned, feature = work.binned, tree.feature[node]
    found = signed(bin_of(binned, row, feature))
    if found == binned.n_bins[feature] - 1:
        side = tree.missing_child[node]
        return _draw_branch(tree, work, node, row) if side == SPREAD else int(side)
    if binned.categorical[feature]:
        return int(tree.branches[tree.branch_start[node] + found])
    place = binned.first_bin[feature] + found
    if binned.lowest[place] < tree.threshold[node] <= binned.highest[place]:
        # None of the node's own rows are in this bin. The threshold moves out of it, so as not to divide it.
        tree.threshold[node] = threshold_between(binned, feature, found - 1, found)
    return int(binned.lowest[place] >= tree.threshold[node])


@inline
def _draw_branch(tree: Trees, work: _Work, node: int, row: int) -> int:
    weights, total = work.weights[tree.first_child[node] :][: tree.n_children[node]], 0.0
    for weight in weights:
        total += weight
    rest, branch = draw(node, row) * total, 0
    while branch < len(weights) - 1 and rest >= weights[branch]:
        rest, branch = rest - weights[branch], branch + 1
    return branch


@inline
def _leaf_loss(work: _Work, leaf: int) -> float:
    total = squares = 0.0
    for label in range(work.cases.shape[1]):
        cases = work.cases[leaf, label] + work.added[leaf, label]
        total, squares = total + cases, squares + cases * cases
    return total - squares / total + _LEAF_COST


@inline
def _copy_split(tree: Trees, source: int, node: int) -> None:
    tree.feature[node], tree.threshold[node] = tree.feature[source], tree.threshold[source]
    tree.branch_start[node], tree.missing_child[node] = tree.branch_start[source], tree.missing_child[source]
    tree.first_child[node], tree.n_children[node] = tree.first_child[source], tree.n_children[source]
    tree.n_children[source] = 0
