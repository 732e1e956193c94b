"""Store selected rules as trees, in the form that `inference.rule_sets` reads, with their training counts."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt8Array, UInt64Array
from app.engine.compiled.intrinsics import count_bits
from app.engine.compiled.jit import inline, kernel, unsigned
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.learners.c50.rules.simplification import pop_row
from app.engine.learners.c50.tree.node_statistics import case_weight, smooth_towards, with_statistics
from app.engine.tree.nodes import MAX_DEPTH, NONE, Trees, empty_tree, sum_subtrees

Positions = NDArray[np.intp]


class _RowCounter(NamedTuple):
    holds: UInt64Array
    target: FloatArray
    weights: FloatArray
    passing: UInt64Array  # [position, word]: the rows that pass a rule's conditions before that one
    uncovered: UInt64Array
    # These hold the weight of each class, and then the number of rows.
    failing: FloatArray  # per condition of every rule
    firing: FloatArray  # per rule


def rules_as_trees(
    tree: Trees, holds: UInt64Array, conditions: IntArray, data: TrainingSet, control: Control
) -> Trees:
    """Return a tree for each rule, and one for the default rule.

    `conditions` is [rule, position], and holds nodes of `tree`. `holds` is from `condition_bits`.
    """
    rule, position = np.nonzero(conditions[:, ::-1] != NONE)  # from the root down
    nodes = conditions[:, ::-1][rule, position]
    chains, failed, final = _build_chains(tree, nodes, rule, len(conditions), data.n_categories)
    totals = np.zeros((chains.n_nodes, data.n_classes + 1))
    totals[failed], totals[final] = _count_rule_rows(holds, nodes, rule, len(conditions), data, control)
    totals = sum_subtrees(chains, totals)
    counts = totals[:, :-1].copy()
    value = np.zeros_like(counts)
    cases = counts[final] / case_weight(data.weights, data.design_effect)
    value[final] = smooth_towards(cases, counts[0] / counts[0].sum())
    return with_statistics(chains, counts, totals[:, -1], data)._replace(value=value)


def _build_chains(
    tree: Trees, nodes: IntArray, rule: Positions, n_rules: int, n_categories: IntArray
) -> tuple[Trees, Positions, BoolArray]:
    """Return the rules' trees, the leaf where each condition fails, and a mask of the leaves that fire."""
    origins = tree.parents()[nodes]
    features, outcomes = tree.feature[origins], nodes - tree.first_child[origins]
    lengths = n_categories[features]

    # A numeric condition passes to the same child as in the tree, and a categorical one to the first.
    passing_child = np.where(lengths > 0, 0, outcomes)
    sizes = 2 * np.bincount(rule, minlength=n_rules + 1) + 1
    roots, first_children = sizes.cumsum() - sizes, 2 * np.arange(len(nodes)) + rule + 1
    passing = first_children + passing_child
    splits = np.where(first_children == roots[rule] + 1, roots[rule], np.roll(passing, 1))

    chains = empty_tree(sizes.sum(), 0, 0)._replace(
        roots=roots.astype(np.int32), tree_weight=np.ones(len(roots))
    )
    chains.feature[:] = chains.branch_start[:] = NONE
    chains.threshold[:] = chains.first_child[:] = chains.n_children[:] = chains.missing_child[:] = 0
    chains.feature[splits], chains.threshold[splits] = features, tree.threshold[origins]
    chains.first_child[splits], chains.n_children[splits] = first_children, 2
    chains.missing_child[splits] = np.where(
        tree.missing_child[origins] == outcomes, passing_child, 1 - passing_child
    )
    starts = lengths.cumsum() - lengths
    chains.branch_start[splits] = np.where(lengths > 0, starts, NONE)
    copied = tree.branches[np.repeat(tree.branch_start[origins] - starts, lengths) + np.arange(lengths.sum())]

    final = np.zeros(chains.n_nodes, np.bool_)
    final[passing] = final[-1] = True
    final[splits] = False
    branches = (copied != np.repeat(outcomes, lengths)).astype(np.uint8)
    return chains._replace(branches=branches), first_children + 1 - passing_child, final


def _count_rule_rows(
    holds: UInt64Array, nodes: IntArray, rule: Positions, n_rules: int, data: TrainingSet, control: Control
) -> tuple[FloatArray, FloatArray]:
    starts = rule.searchsorted(np.arange(n_rules + 1)).astype(np.int32)
    lists = [nodes[start:end].tolist() for start, end in pairwise(starts.tolist())]
    by_prefix = np.array(sorted(range(n_rules), key=lists.__getitem__), np.int32)
    failing, firing = (np.zeros((size, data.n_classes + 1)) for size in (len(nodes), n_rules + 1))
    passing, weights = np.empty((MAX_DEPTH + 1, holds.shape[1]), np.uint64), np.array(data.weights)
    passing[0] = holds[0]
    counter = _RowCounter(holds, data.target, weights, passing, holds[0].copy(), failing, firing)
    _count_rows(counter, nodes, starts, by_prefix, control.stop_flag)
    control.check()
    return failing, firing


@kernel
def _count_rows(
    counter: _RowCounter, nodes: IntArray, starts: IntArray, order: IntArray, stop_flag: UInt8Array
) -> None:
    """Count the rows that fail at each condition, and those for which each rule fires.

    Most rows fail at a rule's first conditions, so rules with the same prefix share the counts of that.
    """
    before = before_end = 0
    for rule in order:
        start, end = starts[rule], starts[rule + 1]
        if stop_flag[0]:
            return
        for position in range(end - start):
            if before + position < before_end and nodes[before + position] == nodes[start + position]:
                for entry in range(counter.failing.shape[1]):
                    counter.failing[start + position, entry] = counter.failing[before + position, entry]
                continue
            before_end, holds = 0, counter.holds[nodes[start + position]]
            for word, bits in enumerate(counter.passing[position]):
                counter.passing[position + 1, word] = bits & holds[word]
                _add_rows(counter, word, bits & ~holds[word], counter.failing[start + position])
        for word, bits in enumerate(counter.passing[end - start]):
            counter.uncovered[word] &= ~bits
            _add_rows(counter, word, bits, counter.firing[rule])
        before, before_end = start, end
    for word, bits in enumerate(counter.uncovered):
        _add_rows(counter, word, bits, counter.firing[len(order)])


@inline
def _add_rows(counter: _RowCounter, word: int, bits: np.uint64, stats: FloatArray) -> None:
    stats[-1] += count_bits(bits)
    while bits:
        row, bits = pop_row(word, bits)
        stats[unsigned(counter.target[row])] += counter.weights[row]
