"""Write chosen rules as the chains that `rules` describes, and count the training rows along them."""

import numpy as np

from app.engine.c50.counting import case_weight, describe, smooth_towards
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.jit import Flags, Floats, Ints, kernel
from app.engine.predicting import row_blocks
from app.engine.routing import find_leaves, lay_out
from app.engine.trees import NONE, Trees, empty_tree, sum_subtrees


def as_rule_set(tree: Trees, conditions: Ints, data: TrainingSet, control: Control) -> Trees:
    """Rules with these [rule, position] conditions, which are nodes of `tree`, and then the default rule."""
    chains, final = _lay_chains(tree, conditions, data.n_categories)
    tallies = sum_subtrees(chains, _tally_leaves(chains, final, data, control))
    counts = tallies[:, :-1].copy()
    value = np.zeros_like(counts)
    value[final] = smooth_towards(counts[final] / case_weight(data.weights), counts[0] / counts[0].sum())
    return describe(chains, counts, tallies[:, -1], data)._replace(value=value)


def _lay_chains(tree: Trees, conditions: Ints, n_categories: Ints) -> tuple[Trees, Flags]:
    """The chains, and per node whether a rule fires there."""
    rule, position = np.nonzero(conditions[:, ::-1] != NONE)  # from the root down
    nodes = conditions[:, ::-1][rule, position]
    origins = tree.parents()[nodes]
    features, outcomes = tree.feature[origins], nodes - tree.first_child[origins]
    lengths = n_categories[features]

    # A number keeps the side that it had in the tree. Categories pass on the first side.
    passing_side = np.where(lengths > 0, 0, outcomes)
    sizes = 2 * np.bincount(rule, minlength=len(conditions) + 1) + 1
    roots, first_children = sizes.cumsum() - sizes, 2 * np.arange(len(nodes)) + rule + 1
    passing = first_children + passing_side
    splits = np.where(first_children == roots[rule] + 1, roots[rule], np.roll(passing, 1))

    chains = empty_tree(sizes.sum(), 0, 0)._replace(
        roots=roots.astype(np.int32), tree_weight=np.ones(len(roots))
    )
    chains.feature[:] = chains.branch_start[:] = NONE
    chains.threshold[:] = chains.first_child[:] = chains.n_children[:] = chains.missing_child[:] = 0
    chains.feature[splits], chains.threshold[splits] = features, tree.threshold[origins]
    chains.first_child[splits], chains.n_children[splits] = first_children, 2
    chains.missing_child[splits] = np.where(
        tree.missing_child[origins] == outcomes, passing_side, 1 - passing_side
    )
    starts = lengths.cumsum() - lengths
    chains.branch_start[splits] = np.where(lengths > 0, starts, NONE)
    copied = tree.branches[np.repeat(tree.branch_start[origins] - starts, lengths) + np.arange(lengths.sum())]

    final = np.zeros(chains.n_nodes, np.bool_)
    final[passing] = final[-1] = True
    final[splits] = False
    return chains._replace(branches=(copied != np.repeat(outcomes, lengths)).astype(np.uint8)), final


def _tally_leaves(chains: Trees, final: Flags, data: TrainingSet, control: Control) -> Floats:
    """Per leaf: the weight of each class, and then the number of rows."""
    routes, shape = lay_out(chains, data.n_categories), (chains.n_nodes, data.n_classes + 1)

    def tally(rows: slice) -> Floats:
        tallies, target = np.zeros(shape), data.target[rows].astype(np.int32)
        leaves, covered = find_leaves(routes, data.matrix(rows)), np.zeros(len(target), np.bool_)
        _tally_block(leaves, final, target, data.weights[rows].copy(), covered, tallies)
        return tallies

    return sum(control.map(tally, list(row_blocks(data.n_rows, data.n_features))), np.zeros(shape))


@kernel
def _tally_block(
    leaves: Ints, final: Flags, target: Ints, weights: Floats, covered: Flags, tallies: Floats
) -> None:
    n_classes = tallies.shape[1] - 1
    for rule in range(len(leaves)):
        for row in range(len(target)):
            if rule < len(leaves) - 1 or not covered[row]:
                leaf = np.uint32(leaves[rule, row])
                tallies[leaf, np.uint32(target[row])] += weights[row]
                tallies[leaf, n_classes] += 1
                covered[row] |= final[leaf]
