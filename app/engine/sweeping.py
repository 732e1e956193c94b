"""Find a number's best cut by going through a node's rows in its order."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.cuts import Criterion, class_gain, gain_of_cut, is_allowed
from app.engine.histograms import CLASSES, ROWS, SUM, WEIGHT
from app.engine.jit import Floats, Indices, inline, unsigned
from app.engine.machine import prefetch
from app.engine.presorting import BLANK, RISES, position_ahead, position_of, signed
from app.engine.splitting import Node

_BLOCK = 256  # cuts that are bounded together. A power of two
# What rounding can take from a bound.
_SLACK = 1 - 1e-9


class Cut(NamedTuple):
    """The entries before `place` go left."""

    gain: float
    place: int
    blanks_left: bool


class Sweep(NamedTuple):
    pairs: Floats  # per row of the node: its weight, then its weighted target or, of three or more, its class
    left: Floats  # a tally
    # Per cut of a block.
    weights: Floats  # of the entries before it
    amounts: Floats
    bounds: Floats
    bound_bits: NDArray[np.int64]  # the same memory


class _Part(NamedTuple):
    """Some rows of a node."""

    rows: int
    weight: float
    amount: float


class _Question(NamedTuple):
    criterion: Criterion
    direction: int
    order: Indices
    total: Floats
    to_match: float


def empty_sweep(n_rows: int, width: int) -> Sweep:
    weights, amounts, bounds = np.empty((3, _BLOCK))
    return Sweep(np.empty(2 * n_rows), np.empty(width), weights, amounts, bounds, bounds.view(np.int64))


@inline
def start_node(sweep: Sweep, node: Node) -> None:
    """Put together what a sweep reads of each row, so that it is one load from memory."""
    rows = node.rows
    for row in range(len(rows.index)):
        amount = rows.weight[row] * (rows.target[row] - node.origin)
        sweep.pairs[unsigned(2 * row)] = rows.weight[row]
        sweep.pairs[unsigned(2 * row + 1)] = amount if len(node.total) == CLASSES else rows.target[row]


@inline
def best_cut_in_order(
    criterion: Criterion, direction: int, order: Indices, total: Floats, to_match: float, sweep: Sweep
) -> Cut:
    """The first of the best cuts, with blanks on the right and then on the left.

    One that gains less than `to_match` may be missed.
    """
    n_present, weight, amount = len(order), 0.0, 0.0
    while n_present and order[unsigned(n_present - 1)] & BLANK:
        n_present -= 1
        row_weight, row_amount = _pair_of(sweep, order[unsigned(n_present)])
        weight, amount = weight + row_weight, amount + row_amount
    if criterion.n_classes > 2:
        return _sweep_classes(criterion, order, n_present, total, sweep)
    blanks = _Part(len(order) - n_present, weight, amount)
    return _sweep_sums(_Question(criterion, direction, order, total, to_match), blanks, sweep)


@inline
def write_sides(order: Indices, cut: Cut, sides: Indices) -> int:
    """Write 0 for each row of the node that goes left, and else 1. Returns how many go left."""
    left_flag, n_left = BLANK * cut.blanks_left, len(order)
    for place in range(len(order)):
        sides[position_of(order[place])] = side = (place >= cut.place) & (order[place] & left_flag == 0)
        n_left -= side
    return n_left


@inline
def _pair_of(sweep: Sweep, entry: int) -> tuple[float, float]:
    first = unsigned(2) * position_of(entry)
    return sweep.pairs[first], sweep.pairs[first + unsigned(1)]


@inline
def _sweep_sums(question: _Question, blanks: _Part, sweep: Sweep) -> Cut:
    """With blanks on the right, the cut after the last value sets them apart."""
    order, best = question.order, Cut(0.0, 0, False)
    end = min(len(order) - blanks.rows, len(order) - question.criterion.min_leaf) + 1
    weight = amount = 0.0
    for start in range(0, end, _BLOCK):
        block = order[start : min(start + _BLOCK, end)]
        for place in range(len(block)):
            sweep.weights[place], sweep.amounts[place] = weight, amount
            prefetch(sweep.pairs, unsigned(2) * position_ahead(order, start + place))
            row_weight, row_amount = _pair_of(sweep, block[place])
            weight, amount = weight + row_weight, amount + row_amount
        for blanks_left in range(1 + (blanks.rows > 0)):
            joined = blanks if blanks_left else _Part(0, 0.0, 0.0)
            best = _search_block(question, start, len(block), joined, best, sweep)
    return best


@inline
def _search_block(question: _Question, start: int, size: int, joined: _Part, best: Cut, sweep: Sweep) -> Cut:
    """The better of `best` and the block's cuts, with the `joined` rows on their left.

    Few can win. Bounds, which take no branch or logarithm, rule out the others: the more so, once the gain
    at the highest of them is known.
    """
    min_leaf, n_rows = question.criterion.min_leaf, len(question.order)
    first = max(max(min_leaf - joined.rows, 1) - start, 0)
    end = min(n_rows - joined.rows - min_leaf + 1 - start, size)
    highest = _write_bounds(question, start, first, end, joined, sweep)
    least = max(question.to_match, best.gain) * _SLACK
    if end <= first or sweep.bounds[highest] <= least:
        return best
    least = max(least, _gain_at(question, start, highest, joined, sweep) * _SLACK)
    for place in range(first, end):
        if sweep.bounds[unsigned(place)] > least:
            gain = _gain_at(question, start, place, joined, sweep)
            if gain > best.gain or (gain == best.gain and best.blanks_left and not joined.rows):
                best = Cut(gain, start + place, joined.rows > 0)
    return best


@inline
def _write_bounds(question: _Question, start: int, first: int, end: int, joined: _Part, sweep: Sweep) -> int:
    """Returns the place of about the highest, found by their bits so that vector registers can do it."""
    criterion, whole_weight, whole_amount = question.criterion, question.total[WEIGHT], question.total[SUM]
    divisor = whole_weight / 2 if criterion.n_classes else whole_weight
    if criterion.entropy:  # by way of the chi-square statistic
        divisor = math.log(2) * whole_amount * (whole_weight - whole_amount) / whole_weight
    order, highest = question.order[start:], first
    for each in range(first, end):
        place = unsigned(each)
        weight, amount = sweep.weights[place] + joined.weight, sweep.amounts[place] + joined.amount
        imbalance = (amount * whole_weight - whole_amount * weight) * signed(order[place] & RISES)
        sweep.bounds[place] = imbalance * imbalance / (weight * (whole_weight - weight) * divisor)
    for each in range(first, end):
        highest = max(highest, sweep.bound_bits[unsigned(each)] & -_BLOCK | each)
    return highest & _BLOCK - 1


@inline
def _gain_at(question: _Question, start: int, place: int, joined: _Part, sweep: Sweep) -> float:
    criterion, direction, order, total, _ = question
    weight, amount = sweep.weights[place] + joined.weight, sweep.amounts[place] + joined.amount
    is_free = order[start + place] & BLANK > 0
    return float(
        gain_of_cut(criterion, total, start + place + joined.rows, weight, amount, direction, is_free)
    )


@inline
def _sweep_classes(criterion: Criterion, order: Indices, n_present: int, total: Floats, sweep: Sweep) -> Cut:
    left, best = sweep.left, Cut(0.0, 0, False)
    for blanks_left in range(1 + (n_present < len(order))):
        left[:] = 0.0
        for entry in order[n_present if blanks_left else len(order) :]:
            _add_to_class(sweep, entry)
        for place, entry in enumerate(order[: n_present + 1 - blanks_left]):
            if place and entry & RISES and is_allowed(criterion, total, left[ROWS], left[WEIGHT]):
                gain = class_gain(criterion, total, left)
                if gain > best.gain:
                    best = Cut(gain, place, blanks_left > 0)
            _add_to_class(sweep, entry)
    return best


@inline
def _add_to_class(sweep: Sweep, entry: int) -> None:
    weight, label = _pair_of(sweep, entry)
    sweep.left[ROWS] += 1
    sweep.left[WEIGHT] += weight
    sweep.left[unsigned(CLASSES + label)] += weight
