"""Choose among drafted rules: add or drop one at a time, for as long as that pays."""

from typing import NamedTuple

import numpy as np

from app.engine.c50.counting import smooth_towards
from app.engine.c50.simplifying import Drafts, pop_row
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.jit import Bits, Bytes, Flags, Floats, Ints, inline, kernel
from app.engine.trees import NONE

# What each condition must save, in errors plus squared errors of the probabilities, with two classes.
_CONDITION_COST = 0.75
_MAX_PASSES = 10
# A pass that switches no more than this share of the rules is the last.
_SETTLED = 0.01
# What rounding can leave of the votes on a row once all are withdrawn.
_NO_SAY = 1e-6

# A row's votes are probabilities, weighted by the rules' confidence. Its say is the sum of those weights.
_TARGET, _CASES, _LOSS, _SAY, _VOTES = range(5)


class _Ballot(NamedTuple):
    """The votes of the chosen rules, on each row."""

    rows: Floats  # [row, entry]. A rule's rows are scattered, so all of one row lies together
    default: Floats  # per class: the probabilities where no rule applies


def select_rules(drafts: Drafts, data: TrainingSet, control: Control) -> tuple[Flags, Floats]:
    """The rules to keep, and per row whether they get it wrong. The weights of `data` are in cases."""
    counts = np.zeros((len(drafts.cover), data.n_classes))
    _count_covered(drafts.cover, data.target, data.weights, counts)
    labels = data.target.astype(np.intp)
    prior = np.bincount(labels, data.weights, data.n_classes) / data.weights.sum()
    values = smooth_towards(counts, prior)
    votes = values * values.max(axis=1, keepdims=True)
    costs = _CONDITION_COST / np.log2(max(data.n_classes, 2)) * (drafts.conditions != NONE).sum(axis=1)
    strongest_first = np.argsort(-counts.max(axis=1), kind="stable").astype(np.int32)

    chosen, rows = np.zeros(len(costs), np.bool_), np.zeros((data.n_rows, _VOTES + data.n_classes))
    rows[:, _TARGET], rows[:, _CASES], ballot = data.target, data.weights, _Ballot(rows, prior)
    for _ in range(_MAX_PASSES):
        uncovered = np.bincount(labels, data.weights * (rows[:, _SAY] < _NO_SAY), data.n_classes)
        ballot = ballot._replace(default=smooth_towards(uncovered.astype(np.float64), prior))
        changes = _switch_rules(
            drafts.cover, votes, costs, strongest_first, chosen, ballot, control.stop_flag
        )
        if changes <= _SETTLED * len(chosen):
            break
    control.check()
    predicted = np.where(rows[:, _SAY] > _NO_SAY, rows[:, _VOTES:].argmax(axis=1), ballot.default.argmax())
    return chosen, (predicted != labels).astype(np.float64)


@kernel
def _count_covered(cover: Bits, target: Floats, cases: Floats, counts: Floats) -> None:
    for rule in range(len(cover)):
        for word, bits in enumerate(cover[rule]):
            while bits:
                row, bits = pop_row(word, bits)
                counts[rule, int(target[row])] += cases[row]


@kernel
def _switch_rules(
    cover: Bits, votes: Floats, costs: Floats, order: Ints, chosen: Flags, ballot: _Ballot, stop_flag: Bytes
) -> int:
    """Add or drop each rule in turn where that pays, and count the changes."""
    n_changes = 0
    for each in range(len(ballot.rows)):
        ballot.rows[each, _LOSS] = _loss(ballot, np.uint64(each), ballot.default, 0.0)
    for rule in order:
        if stop_flag[0]:
            return 0
        sign = -1.0 if chosen[rule] else 1.0
        change = sign * costs[rule]
        for word, bits in enumerate(cover[rule]):
            while bits:
                row, bits = pop_row(word, bits)
                change += _loss(ballot, row, votes[rule], sign) - ballot.rows[row, _LOSS]
        if change < 0:
            _cast_votes(ballot, cover[rule], votes[rule], sign)
            chosen[rule], n_changes = not chosen[rule], n_changes + 1
    return n_changes


@inline
def _cast_votes(ballot: _Ballot, cover: Bits, votes: Floats, sign: float) -> None:
    for word, bits in enumerate(cover):
        while bits:
            row, bits = pop_row(word, bits)
            ballot.rows[row, _LOSS] = _loss(ballot, row, votes, sign)
            for label in range(len(votes)):
                ballot.rows[row, _VOTES + label] += sign * votes[label]
                ballot.rows[row, _SAY] += sign * votes[label]


@inline
def _loss(ballot: _Ballot, row: np.uint64, votes: Floats, sign: float) -> float:
    """The row's error plus its Brier score, less a constant, were these votes added with this sign."""
    say = ballot.rows[row, _SAY]
    for label in range(len(votes)):
        say += sign * votes[label]
    squares = top = own = 0.0
    scale = 1 / say
    for label in range(len(votes)):
        given = ballot.rows[row, _VOTES + label] + sign * votes[label]
        share = given * scale if say > _NO_SAY else ballot.default[label]
        squares += share * share
        top = max(top, share)
        own = share if label == ballot.rows[row, _TARGET] else own
    return float(ballot.rows[row, _CASES] * (squares - 2 * own + (own < top)))
