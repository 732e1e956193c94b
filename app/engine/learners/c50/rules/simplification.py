"""Turn the path to each leaf into a rule, and drop the conditions that don't lower its pessimistic error.

A set of rows is a bitset, with 64 rows to a word.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt64Array
from app.engine.compiled.intrinsics import count_bits, lowest_set_bit
from app.engine.compiled.jit import inline, kernel
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.learners.c50.tree.entropy import ROUNDING
from app.engine.learners.c50.tree.pruning import Confidence, pessimistic_errors
from app.engine.tree.nodes import MAX_DEPTH, NONE, Trees

# Threads take this many words of rules at a time.
_WORDS_PER_TASK = 1 << 16


class CandidateRules(NamedTuple):
    """These are candidate rules. A condition is a node of the tree, and means the test that leads to it."""

    conditions: IntArray  # [rule, position], from the leaf up, and NONE after the last
    cover: UInt64Array  # [rule, word]


class _TrainingBits(NamedTuple):
    holds: UInt64Array
    parents: IntArray
    target: FloatArray
    cases: FloatArray
    # [class, word]. It has no rows unless each row is one case, so that bits can be counted
    of_class: UInt64Array


class _Scratch(NamedTuple):
    failed: UInt64Array  # [(at least one condition, at least two, two in the round before), word]
    near_misses: FloatArray  # [position, (cases, errors)] of the rows that fail this condition alone


def find_candidate_rules(
    tree: Trees,
    holds: UInt64Array,
    labels: IntArray,
    data: TrainingSet,
    confidence: Confidence,
    control: Control,
) -> CandidateRules:
    """Return a simplified rule for each leaf, without duplicates. The weights of `data` are in cases."""
    of_class = np.zeros((data.n_classes * (data.weights == 1).all(), holds.shape[1]), np.uint64)
    for label, bits in enumerate(of_class):
        _pack(data.target == label, bits)
    table = _TrainingBits(holds, tree.parents(), data.target, data.weights, of_class)
    leaves, n_words = np.flatnonzero(tree.n_children == 0).astype(np.int32), table.holds.shape[1]
    conditions = np.full((len(leaves), MAX_DEPTH + 1), NONE, np.int32)
    cover, step = np.empty((len(leaves), n_words), np.uint64), max(_WORDS_PER_TASK // n_words, 1)

    def simplify(start: int) -> None:
        part = slice(start, start + step)
        scratch = _Scratch(np.empty((3, n_words), np.uint64), np.empty((MAX_DEPTH, 2)))
        _simplify(
            table, leaves[part], labels, confidence, scratch, CandidateRules(conditions[part], cover[part])
        )

    list(control.map(simplify, range(0, len(leaves), step)))
    n_conditions = (conditions != NONE).sum(axis=1)
    longest_first = np.argsort(-n_conditions, kind="stable").tolist()
    shortest = {cover[rule].tobytes(): rule for rule in longest_first if n_conditions[rule]}
    distinct = sorted(shortest.values())
    return CandidateRules(conditions[distinct], cover[distinct])


def condition_bits(tree: Trees, data: TrainingSet) -> UInt64Array:
    """Return [node, word]: the bitset of the rows that meet each node's condition. The root has all."""
    holds = np.zeros((tree.n_nodes, -(-data.n_rows // 64)), np.uint64)
    splits = np.flatnonzero(tree.n_children)
    _pack(np.ones(data.n_rows, np.bool_), holds[0])
    for split in splits[np.argsort(tree.feature[splits])].tolist():  # while their column is in cache
        for node, is_true in enumerate(_outcomes(tree, split, data), tree.first_child[split]):
            _pack(is_true, holds[node])
    return holds


def _pack(flags: BoolArray, bits: UInt64Array) -> None:
    bits.view(np.uint8)[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")


def _outcomes(tree: Trees, split: int, data: TrainingSet) -> list[BoolArray]:
    """Return, for each child, a mask of the rows that pass its test.

    A missing value that the split would send down all branches passes none.
    """
    feature, threshold = tree.feature[split], tree.threshold[split]
    column, n_categories = data.columns[feature], data.n_categories[feature]
    if not n_categories:
        return [column < threshold, np.isnan(column) if threshold == np.inf else column >= threshold]
    branches = tree.branches[tree.branch_start[split] :][:n_categories]
    children = np.append(branches, tree.missing_child[split]).take(column)
    return [children == child for child in range(tree.n_children[split])]


@kernel
def _simplify(
    table: _TrainingBits,
    leaves: IntArray,
    labels: IntArray,
    confidence: Confidence,
    scratch: _Scratch,
    candidates: CandidateRules,
) -> None:
    near_misses = scratch.near_misses
    for rule, leaf in enumerate(leaves):
        conditions, count, node = candidates.conditions[rule], 0, leaf
        while node:
            conditions[count], near_misses[count, 0], near_misses[count, 1] = node, 0.0, 0.0
            count, node = count + 1, table.parents[node]
        scratch.failed[2, :] = ~np.uint64(0)
        cases = errors = 0.0
        while True:
            _find_failures(table.holds, conditions[:count], scratch.failed)
            new_cases, new_errors = _count_near_misses(table, conditions[:count], labels[leaf], scratch)
            cases, errors = cases + new_cases, errors + new_errors
            weakest = _weakest_condition(cases, errors, near_misses[:count], confidence)
            if weakest == NONE:
                break
            cases, errors, count = (
                cases + near_misses[weakest, 0],
                errors + near_misses[weakest, 1],
                count - 1,
            )
            for position in range(weakest, count):
                conditions[position] = conditions[position + 1]
                near_misses[position, 0], near_misses[position, 1] = (
                    near_misses[position + 1, 0],
                    near_misses[position + 1, 1],
                )
            conditions[count] = NONE
        for word in range(candidates.cover.shape[1]):
            candidates.cover[rule, word] = ~scratch.failed[0, word]


@inline
def _find_failures(holds: UInt64Array, conditions: IntArray, failed: UInt64Array) -> None:
    once, twice = failed[0], failed[1]
    for word in range(len(once)):
        once[word] = twice[word] = ~holds[0, word]
    for condition in conditions:
        passing = holds[condition]
        for word in range(len(once)):
            twice[word] |= once[word] & ~passing[word]
            once[word] |= ~passing[word]


@inline
def _count_near_misses(
    table: _TrainingBits, conditions: IntArray, label: int, scratch: _Scratch
) -> tuple[float, float]:
    """Count the rows that newly fail at most one condition. Return cases and errors of those failing none."""
    failed, cases, errors = scratch.failed, 0.0, 0.0
    for word in range(failed.shape[1]):
        near, failed[2, word] = failed[2, word] & ~failed[1, word], failed[1, word]
        if not near:
            continue
        for position, condition in enumerate(conditions):
            more_cases, more_errors = _count_cases(table, word, near & ~table.holds[condition, word], label)
            scratch.near_misses[position, 0] += more_cases
            scratch.near_misses[position, 1] += more_errors
        more_cases, more_errors = _count_cases(table, word, near & ~failed[0, word], label)
        cases, errors = cases + more_cases, errors + more_errors
    return cases, errors


@inline
def _count_cases(table: _TrainingBits, word: int, bits: np.uint64, label: int) -> tuple[float, float]:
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
    """Return the first row in a word of a bitset, and the word without it."""
    return np.uint64(word * 64) + np.uint64(lowest_set_bit(bits)), bits & (bits - np.uint64(1))


@inline
def _weakest_condition(cases: float, errors: float, near_misses: FloatArray, confidence: Confidence) -> int:
    """Return the condition whose removal gives the lowest pessimistic error rate, or NONE if all raise it."""
    weakest, lowest = NONE, _pessimistic_rate(cases, errors, confidence) + ROUNDING
    for position in range(len(near_misses)):
        rate = _pessimistic_rate(
            cases + near_misses[position, 0], errors + near_misses[position, 1], confidence
        )
        if rate < lowest:
            weakest, lowest = position, rate - ROUNDING
    return weakest


@inline
def _pessimistic_rate(cases: float, errors: float, confidence: Confidence) -> float:
    return pessimistic_errors(cases, errors, confidence) / cases if cases else 1.0
