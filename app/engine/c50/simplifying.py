"""Turn the way to each leaf into a rule, and drop the conditions that do not earn their place.

Sets of rows are bits, 64 to a word.
"""

from typing import NamedTuple

import numpy as np

from app.engine.c50.information import ROUNDING
from app.engine.c50.pruning import Confidence, pessimistic_errors
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.jit import Bits, Flags, Floats, Ints, inline, kernel
from app.engine.machine import count_bits, lowest_set_bit
from app.engine.trees import MAX_DEPTH, NONE, Trees

# Threads take this many words of rules at a time.
_WORDS_A_TASK = 1 << 16


class Drafts(NamedTuple):
    """Candidate rules. A condition is a node of the tree, and means the test that leads to it."""

    conditions: Ints  # [rule, position], from the leaf up, and NONE after the last
    cover: Bits  # [rule, word]


class _Table(NamedTuple):
    holds: Bits
    parents: Ints
    target: Floats
    cases: Floats
    of_class: Bits  # [class, word]. It has no rows unless each row is one case, so that bits can be counted


class _Scratch(NamedTuple):
    failed: Bits  # [(at least one condition, at least two, two in the round before), word]
    tallies: Floats  # [position, (cases, errors)] of the rows that fail this condition alone


def draft_rules(
    tree: Trees, holds: Bits, labels: Ints, data: TrainingSet, confidence: Confidence, control: Control
) -> Drafts:
    """A simplified rule for each leaf's label, less duplicates. The weights of `data` are in cases."""
    of_class = np.zeros((data.n_classes * (data.weights == 1).all(), holds.shape[1]), np.uint64)
    for label, bits in enumerate(of_class):
        _pack(data.target == label, bits)
    table = _Table(holds, tree.parents(), data.target, data.weights, of_class)
    leaves, n_words = np.flatnonzero(tree.n_children == 0).astype(np.int32), table.holds.shape[1]
    conditions = np.full((len(leaves), MAX_DEPTH + 1), NONE, np.int32)
    cover, step = np.empty((len(leaves), n_words), np.uint64), max(_WORDS_A_TASK // n_words, 1)

    def simplify(start: int) -> None:
        part, scratch = (
            slice(start, start + step),
            _Scratch(np.empty((3, n_words), np.uint64), np.empty((MAX_DEPTH, 2))),
        )
        _simplify(table, leaves[part], labels, confidence, scratch, Drafts(conditions[part], cover[part]))

    list(control.map(simplify, range(0, len(leaves), step)))
    n_conditions = (conditions != NONE).sum(axis=1)
    longest_first = np.argsort(-n_conditions, kind="stable").tolist()
    shortest = {cover[rule].tobytes(): rule for rule in longest_first if n_conditions[rule]}
    distinct = sorted(shortest.values())
    return Drafts(conditions[distinct], cover[distinct])


def condition_bits(tree: Trees, data: TrainingSet) -> Bits:
    """[node, word]: the rows of which its condition is true. For the root, all rows."""
    holds, splits = (
        np.zeros((tree.n_nodes, -(-data.n_rows // 64)), np.uint64),
        np.flatnonzero(tree.n_children),
    )
    _pack(np.ones(data.n_rows, np.bool_), holds[0])
    for split in splits[np.argsort(tree.feature[splits])].tolist():  # while their column is in cache
        for node, is_true in enumerate(_outcomes(tree, split, data), tree.first_child[split]):
            _pack(is_true, holds[node])
    return holds


def _pack(flags: Flags, bits: Bits) -> None:
    bits.view(np.uint8)[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")


def _outcomes(tree: Trees, split: int, data: TrainingSet) -> list[Flags]:
    """Per child, the rows that pass its test. A value that the split would spread passes none."""
    feature, threshold = tree.feature[split], tree.threshold[split]
    column, n_categories = data.columns[feature], data.n_categories[feature]
    if not n_categories:
        return [column < threshold, np.isnan(column) if threshold == np.inf else column >= threshold]
    branches = tree.branches[tree.branch_start[split] :][:n_categories]
    children = np.append(branches, tree.missing_child[split]).take(column)
    return [children == child for child in range(tree.n_children[split])]


@kernel
def _simplify(
    table: _Table, leaves: Ints, labels: Ints, confidence: Confidence, scratch: _Scratch, drafts: Drafts
) -> None:
    tallies = scratch.tallies
    for rule, leaf in enumerate(leaves):
        conditions, count, node = drafts.conditions[rule], 0, leaf
        while node:
            conditions[count], tallies[count, 0], tallies[count, 1] = node, 0.0, 0.0
            count, node = count + 1, table.parents[node]
        scratch.failed[2, :] = ~np.uint64(0)
        cases = errors = 0.0
        while True:
            _find_failures(table.holds, conditions[:count], scratch.failed)
            new_cases, new_errors = _tally_newly_near(table, conditions[:count], labels[leaf], scratch)
            cases, errors = cases + new_cases, errors + new_errors
            weakest = _weakest(cases, errors, tallies[:count], confidence)
            if weakest == NONE:
                break
            cases, errors, count = cases + tallies[weakest, 0], errors + tallies[weakest, 1], count - 1
            for position in range(weakest, count):
                conditions[position] = conditions[position + 1]
                tallies[position, 0], tallies[position, 1] = (
                    tallies[position + 1, 0],
                    tallies[position + 1, 1],
                )
            conditions[count] = NONE
        for word in range(drafts.cover.shape[1]):
            drafts.cover[rule, word] = ~scratch.failed[0, word]


@inline
def _find_failures(holds: Bits, conditions: Ints, failed: Bits) -> None:
    once, twice = failed[0], failed[1]
    for word in range(len(once)):
        once[word] = twice[word] = ~holds[0, word]
    for condition in conditions:
        passing = holds[condition]
        for word in range(len(once)):
            twice[word] |= once[word] & ~passing[word]
            once[word] |= ~passing[word]


@inline
def _tally_newly_near(table: _Table, conditions: Ints, label: int, scratch: _Scratch) -> tuple[float, float]:
    """Tally the rows that now fail one condition at most. Returns the tally of those that fail none."""
    failed, cases, errors = scratch.failed, 0.0, 0.0
    for word in range(failed.shape[1]):
        near, failed[2, word] = failed[2, word] & ~failed[1, word], failed[1, word]
        if not near:
            continue
        for position, condition in enumerate(conditions):
            more_cases, more_errors = _weigh(table, word, near & ~table.holds[condition, word], label)
            scratch.tallies[position, 0] += more_cases
            scratch.tallies[position, 1] += more_errors
        more_cases, more_errors = _weigh(table, word, near & ~failed[0, word], label)
        cases, errors = cases + more_cases, errors + more_errors
    return cases, errors


@inline
def _weigh(table: _Table, word: int, bits: np.uint64, label: int) -> tuple[float, float]:
    if len(table.of_class):
        return float(count_bits(bits)), float(count_bits(bits & ~table.of_class[label, word]))
    cases = errors = 0.0
    while bits:
        row, bits = pop_row(word, bits)
        cases += table.cases[row]
        errors += table.cases[row] * (table.target[row] != label)
    return cases, errors


@inline
def pop_row(word: int, bits: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The first row of a word, and the word without it."""
    return np.uint64(word * 64) + np.uint64(lowest_set_bit(bits)), bits & (bits - np.uint64(1))


@inline
def _weakest(cases: float, errors: float, tallies: Floats, confidence: Confidence) -> int:
    """The condition without which the pessimistic error rate is lowest, if that is no higher than now."""
    weakest, lowest = NONE, _pessimistic_rate(cases, errors, confidence) + ROUNDING
    for position in range(len(tallies)):
        rate = _pessimistic_rate(cases + tallies[position, 0], errors + tallies[position, 1], confidence)
        if rate < lowest:
            weakest, lowest = position, rate - ROUNDING
    return weakest


@inline
def _pessimistic_rate(cases: float, errors: float, confidence: Confidence) -> float:
    return pessimistic_errors(cases, errors, confidence) / cases if cases else 1.0
