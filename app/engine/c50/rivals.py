"""The splits that came closest to winning each node of a single tree."""

from typing import NamedTuple

import numpy as np

from app.engine.c50.candidates import CANDIDATE
from app.engine.c50.counting import describe
from app.engine.c50.growing import Splits, as_trees, join
from app.engine.c50.partition import Pieces
from app.engine.c50.tree import Pruned
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.jit import Bits, Floats, Ints, kernel
from app.engine.predicting import row_blocks
from app.engine.rivals import Rivals, collect_rivals
from app.engine.routing import Routes, code_rows, lay_out, walk_alone
from app.engine.trees import NONE, Trees, cut_back, sum_subtrees


class Contest(NamedTuple):
    """The gain ratios are those that decided: net of what the choice of a threshold or of groups costs."""

    rivals: Rivals
    rival_ratios: Floats  # per rival
    ratios: Floats  # per node of the tree; 0 at a leaf


def hold_contest(pruned: Pruned, data: TrainingSet, control: Control) -> Contest:
    (winners, *others), is_split = pruned.ranked, pruned.tree.n_children > 0
    ratios = winners.candidates["ratio"][pruned.origins] * is_split
    splits = join(others)
    entries = pruned.origins[:, None] + len(winners.candidates) * np.arange(len(others))  # [node, rank]
    exists = is_split[:, None] & (splits.candidates["n_children"][entries] > 0)
    nodes, entries = np.nonzero(exists)[0].astype(np.int32), entries[exists]
    if not len(nodes):
        return Contest(collect_rivals([], data.n_classes), np.empty(0), ratios)
    stumps = _as_stumps(splits, entries, data.n_categories)
    tallies = _tally(stumps, nodes, pruned, data, control)
    stumps = describe(stumps, tallies[:, :-1].copy(), tallies[:, -1], data)
    return Contest(Rivals(nodes, stumps), splits.candidates["ratio"][entries], ratios)


def _as_stumps(splits: Splits, entries: Ints, n_categories: Ints) -> Trees:
    sizes = splits.candidates["n_children"][entries].astype(np.int32) + 1
    roots, nodes = sizes.cumsum() - sizes, np.zeros(sizes.sum(), CANDIDATE)
    nodes[roots] = splits.candidates[entries]
    stumps = as_trees(Splits(nodes, splits.branches), roots, n_categories)
    stumps.branch_start[roots] = splits.branch_starts(n_categories)[entries]
    return cut_back(stumps, stumps.n_children > 0, n_categories)  # which drops the others' branches


def _tally(stumps: Trees, nodes: Ints, pruned: Pruned, data: TrainingSet, control: Control) -> Floats:
    """Per node of the stumps: the weight of each class, and then the number of rows."""
    routes, parents = lay_out(stumps, data.n_categories), pruned.tree.parents()
    first_rival = np.searchsorted(nodes, np.arange(pruned.tree.n_nodes + 1)).astype(np.int32)
    tallies = np.zeros((stumps.n_nodes, data.n_classes + 1))
    for block in row_blocks(len(pruned.fractions.row), data.n_features):
        control.check()
        pieces = Pieces(*(array[block] for array in pruned.fractions))  # type: ignore[arg-type]
        rows = pieces.row.astype(np.intp)
        inputs = code_rows(routes, data.matrix(rows)), data.target[rows], data.weights[rows]
        _tally_block(routes, parents, first_rival, pieces, *inputs, tallies)

    # Rows that lack the value stopped at the root, and are shared among its children.
    totals, roots = sum_subtrees(stumps, tallies), stumps.parents()
    known = tallies[:, :-1].sum(axis=1)
    children = np.flatnonzero(roots != NONE)
    shares = known[children] / stumps.sum_children(known)[roots[children]]
    totals[children] += shares[:, None] * tallies[roots[children]]
    return totals


@kernel
def _tally_block(
    routes: Routes,
    parents: Ints,
    first_rival: Ints,
    pieces: Pieces,
    cells: Bits,
    target: Floats,
    weights: Floats,
    tallies: Floats,
) -> None:
    for piece, fraction in enumerate(pieces.weight):
        node = parents[pieces.leaf[piece]]
        while node != NONE:
            for rival in range(first_rival[node], first_rival[node + 1]):
                end = walk_alone(routes, cells[piece], routes.roots[rival])
                tallies[end, int(target[piece])] += fraction * weights[piece]
                tallies[end, tallies.shape[1] - 1] += fraction
            node = parents[node]
