"""Select among candidate rules: add or drop one at a time, for as long as that lowers the penalised loss."""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt8Array, UInt64Array
from app.engine.compiled.jit import inline, kernel
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.learners.c50.rules.simplification import CandidateRules, pop_row
from app.engine.learners.c50.tree.node_statistics import smooth_towards
from app.engine.tree.nodes import NONE

# What each condition must save, in errors plus squared errors of the probabilities, with two classes.
_CONDITION_COST = 0.75
_MAX_PASSES = 10
# A pass that switches no more than this share of the rules is the last.
_CONVERGED = 0.01
# What rounding can leave of the votes on a row once all are withdrawn.
_NO_VOTES = 1e-6

# The columns of `_ClassVotes.rows`. Votes are probabilities, weighted by the rules' confidence.
_TARGET, _CASES, _LOSS, _VOTE_TOTAL, _VOTES = range(5)


class _ClassVotes(NamedTuple):
    """These are the selected rules' votes on each training row."""

    rows: FloatArray  # [row, entry]. A rule's rows are scattered, so all of one row lies together
    default: FloatArray  # per class: the probabilities where no rule applies


def select_rules(
    candidates: CandidateRules, data: TrainingSet, control: Control
) -> tuple[BoolArray, FloatArray]:
    """Return a mask of the rules to keep, and 1 for each row that they get wrong, else 0.

    The weights of `data` are in cases.
    """
    counts = np.zeros((len(candidates.cover), data.n_classes))
    _count_covered(candidates.cover, data.target, data.weights, counts)
    labels = data.target.astype(np.intp)
    prior = np.bincount(labels, data.weights, data.n_classes) / data.weights.sum()
    values = smooth_towards(counts, prior)
    votes = values * values.max(axis=1, keepdims=True)
    costs = _CONDITION_COST / np.log2(max(data.n_classes, 2)) * (candidates.conditions != NONE).sum(axis=1)
    strongest_first = np.argsort(-counts.max(axis=1), kind="stable").astype(np.int32)

    chosen, rows = np.zeros(len(costs), np.bool_), np.zeros((data.n_rows, _VOTES + data.n_classes))
    rows[:, _TARGET], rows[:, _CASES], class_votes = data.target, data.weights, _ClassVotes(rows, prior)
    for _ in range(_MAX_PASSES):
        uncovered = np.bincount(labels, data.weights * (rows[:, _VOTE_TOTAL] < _NO_VOTES), data.n_classes)
        class_votes = class_votes._replace(default=smooth_towards(uncovered.astype(np.float64), prior))
        changes = _switch_rules(
            candidates.cover, votes, costs, strongest_first, chosen, class_votes, control.stop_flag
        )
        if changes <= _CONVERGED * len(chosen):
            break
    control.check()
    predicted = np.where(
        rows[:, _VOTE_TOTAL] > _NO_VOTES, rows[:, _VOTES:].argmax(axis=1), class_votes.default.argmax()
    )
    return chosen, (predicted != labels).astype(np.float64)


@kernel
def _count_covered(cover: UInt64Array, target: FloatArray, cases: FloatArray, counts: FloatArray) -> None:
    for rule in range(len(cover)):
        for word, bits in enumerate(cover[rule]):
            while bits:
                row, bits = pop_row(word, bits)
                counts[rule, int(target[row])] += cases[row]


@kernel
def _switch_rules(
    cover: UInt64Array,
    votes: FloatArray,
    costs: FloatArray,
    order: IntArray,
    chosen: BoolArray,
    class_votes: _ClassVotes,
    stop_flag: UInt8Array,
) -> int:
    """Add or drop each rule in turn if that lowers the loss, and return the number of changes."""
    n_changes = 0
    for each in range(len(class_votes.rows)):
        class_votes.rows[each, _LOSS] = _loss(class_votes, np.uint64(each), class_votes.default, 0.0)
    for rule in order:
        if stop_flag[0]:
            return 0
        sign = -1.0 if chosen[rule] else 1.0
        change = sign * costs[rule]
        for word, bits in enumerate(cover[rule]):
            while bits:
                row, bits = pop_row(word, bits)
                change += _loss(class_votes, row, votes[rule], sign) - class_votes.rows[row, _LOSS]
        if change < 0:
            _cast_votes(class_votes, cover[rule], votes[rule], sign)
            chosen[rule], n_changes = not chosen[rule], n_changes + 1
    return n_changes


@inline
def _cast_votes(class_votes: _ClassVotes, cover: UInt64Array, votes: FloatArray, sign: float) -> None:
    for word, bits in enumerate(cover):
        while bits:
            row, bits = pop_row(word, bits)
            class_votes.rows[row, _LOSS] = _loss(class_votes, row, votes, sign)
            for label in range(len(votes)):
                class_votes.rows[row, _VOTES + label] += sign * votes[label]
                class_votes.rows[row, _VOTE_TOTAL] += sign * votes[label]


@inline
def _loss(class_votes: _ClassVotes, row: np.uint64, votes: FloatArray, sign: float) -> float:
    """Return the row's error plus its Brier score, less a constant, were `sign` times `votes` added."""
    vote_total = class_votes.rows[row, _VOTE_TOTAL]
    for label in range(len(votes)):
        vote_total += sign * votes[label]
    squares = top = own = 0.0
    scale = 1 / vote_total
    for label in range(len(votes)):
        given = class_votes.rows[row, _VOTES + label] + sign * votes[label]
        share = given * scale if vote_total > _NO_VOTES else class_votes.default[label]
        squares += share * share
        top = max(top, share)
        own = share if label == class_votes.rows[row, _TARGET] else own
    return float(class_votes.rows[row, _CASES] * (squares - 2 * own + (own < top)))
