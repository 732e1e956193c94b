"""Write chosen rules as the chains that `rules` describes, and count the training rows along them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.c50.counting import case_weight, describe, smooth_towards
from app.engine.c50.simplifying import pop_row
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.jit import Bits, Bytes, Flags, Floats, Ints, inline, kernel, unsigned
from app.engine.machine import count_bits
from app.engine.trees import MAX_DEPTH, NONE, Trees, empty_tree, sum_subtrees

Numbers = NDArray[np.intp]


class _Count(NamedTuple):
    holds: Bits
    target: Floats
    weights: Floats
    passing: Bits  # [position, word]: the rows that pass a rule's conditions before that one
    uncovered: Bits
    # Tallies: the weight of each class, and then the number of rows.
    failing: Floats  # per condition of every rule
    firing: Floats  # per rule


def as_rule_set(tree: Trees, holds: Bits, conditions: Ints, data: TrainingSet, control: Control) -> Trees:
    """Rules with these [rule, position] conditions, which are nodes of `tree`, and then the default rule."""
    rule, position = np.nonzero(conditions[:, ::-1] != NONE)  # from the root down
    nodes = conditions[:, ::-1][rule, position]
    chains, failed, final = _lay_chains(tree, nodes, rule, len(conditions), data.n_categories)
    tallies = np.zeros((chains.n_nodes, data.n_classes + 1))
    tallies[failed], tallies[final] = _tally_rules(holds, nodes, rule, len(conditions), data, control)
    tallies = sum_subtrees(chains, tallies)
    counts = tallies[:, :-1].copy()
    value = np.zeros_like(counts)
    cases = counts[final] / case_weight(data.weights, data.design_effect)
    value[final] = smooth_towards(cases, counts[0] / counts[0].sum())
    return describe(chains, counts, tallies[:, -1], data)._replace(value=value)


def _lay_chains(
    tree: Trees, nodes: Ints, rule: Numbers, n_rules: int, n_categories: Ints
) -> tuple[Trees, Numbers, Flags]:
    """The chains, the leaf where each condition fails, and per node whether a rule fires there."""
    origins = tree.parents()[nodes]
    features, outcomes = tree.feature[origins], nodes - tree.first_child[origins]
    lengths = n_categories[features]

    # A number keeps the side that it had in the tree. Categories pass on the first side.
    passing_side = np.where(lengths > 0, 0, outcomes)
    sizes = 2 * np.bincount(rule, minlength=n_rules + 1) + 1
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
    branches = (copied != np.repeat(outcomes, lengths)).astype(np.uint8)
    return chains._replace(branches=branches), first_children + 1 - passing_side, final


def _tally_rules(
    holds: Bits, nodes: Ints, rule: Numbers, n_rules: int, data: TrainingSet, control: Control
) -> tuple[Floats, Floats]:
    starts = rule.searchsorted(np.arange(n_rules + 1)).astype(np.int32)
    lists = [nodes[start:end].tolist() for start, end in pairwise(starts.tolist())]
    alike_together = np.array(sorted(range(n_rules), key=lists.__getitem__), np.int32)
    failing, firing = (np.zeros((size, data.n_classes + 1)) for size in (len(nodes), n_rules + 1))
    passing, weights = np.empty((MAX_DEPTH + 1, holds.shape[1]), np.uint64), np.array(data.weights)
    passing[0] = holds[0]
    count = _Count(holds, data.target, weights, passing, holds[0].copy(), failing, firing)
    _count_rows(count, nodes, starts, alike_together, control.stop_flag)
    control.check()
    return failing, firing


@kernel
def _count_rows(count: _Count, nodes: Ints, starts: Ints, order: Ints, stop_flag: Bytes) -> None:
    """Most rows fail a rule at its first conditions. Rules that start alike share the count of those."""
    before = before_end = 0
    for rule in order:
        start, end = starts[rule], starts[rule + 1]
        if stop_flag[0]:
            return
        for position in range(end - start):
            if before + position < before_end and nodes[before + position] == nodes[start + position]:
                for entry in range(count.failing.shape[1]):
                    count.failing[start + position, entry] = count.failing[before + position, entry]
                continue
            before_end, holds = 0, count.holds[nodes[start + position]]
            for word, bits in enumerate(count.passing[position]):
                count.passing[position + 1, word] = bits & holds[word]
                _add_rows(count, word, bits & ~holds[word], count.failing[start + position])
        for word, bits in enumerate(count.passing[end - start]):
            count.uncovered[word] &= ~bits
            _add_rows(count, word, bits, count.firing[rule])
        before, before_end = start, end
    for word, bits in enumerate(count.uncovered):
        _add_rows(count, word, bits, count.firing[len(order)])


@inline
def _add_rows(count: _Count, word: int, bits: np.uint64, tally: Floats) -> None:
    tally[-1] += count_bits(bits)
    while bits:
        row, bits = pop_row(word, bits)
        tally[unsigned(count.target[row])] += count.weights[row]
