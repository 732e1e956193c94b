"""Judge a forest by scoring each training row with only the trees that never saw it."""

from typing import NamedTuple

import numpy as np

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.jit import Bytes, Floats, Ints, inline, inline_sums, kernel, unsigned
from app.engine.predicting import Predictor
from app.engine.summing import LeafValues, add_tree
from app.engine.trees import NONE
from app.engine.walking import find_leaves

_CURVE_POINTS = 100
# Enough rows to tell node sizes apart; more would only take longer.
_TUNING_ROWS = 40_000
_BLOCK_CELLS, _SHORT_BLOCK, _FEWEST_BLOCKS = 1 << 19, 2048, 16


class OutOfBag(NamedTuple):
    predictions: Floats  # [row, output]; NaN for a row that every tree saw
    # The curve, with an entry per number of trees.
    n_trees: Ints
    rows: Ints  # how many rows had a prediction by then
    error: Floats  # the share of their weight that is misclassified; 0 for regression
    squared_error: Floats  # their weighted mean squared error, summed over the classes


class _Truth(NamedTuple):
    """What a block of rows is judged by."""

    target: Floats
    weights: Floats
    costs: Floats  # empty if every mistake costs the same


def score_out_of_bag(predictor: Predictor, data: TrainingSet, in_bag: Bytes, control: Control) -> OutOfBag:
    """`in_bag` is [tree, row], packed as bits. The curve counts each row with its weight in `data`."""
    n_trees, n_outputs = predictor.trees.n_trees, predictor.values.shape[1]
    checkpoints = np.unique(np.linspace(1, n_trees, _CURVE_POINTS).round().astype(np.int32))
    costs = np.empty((0, 0)) if predictor.costs is None else predictor.costs
    predictions = np.zeros((data.n_rows, n_outputs))

    def score(rows: slice) -> Floats:
        leaves, totals = _leaves(predictor, data, in_bag, rows), np.zeros((len(checkpoints), 4))
        counts, truth = (
            np.zeros(leaves.shape[1]),
            _Truth(data.target[rows].copy(), data.weights[rows].copy(), costs),
        )
        _trace_curve(predictor.leaf_values, leaves, truth, checkpoints, counts, predictions[rows], totals)
        predictions[rows] /= np.where(counts, counts, np.nan)[:, None]
        return totals

    rows, weight, errors, squares = np.sum(list(control.map(score, _blocks(data, n_trees))), axis=0).T
    judged = np.where(rows, weight, np.nan)
    return OutOfBag(predictions, checkpoints, rows.astype(np.int32), errors / judged, squares / judged)


def losses_by_node_size(
    predictor: Predictor, data: TrainingSet, in_bag: Bytes, sizes: Ints, n_trees: int, control: Control
) -> Floats:
    """The squared error expected of `n_trees` such trees, were nodes smaller than each size left unsplit.

    A row is out of bag for only some trees. Their mean is noisier than the whole forest's, which would favour
    large nodes. The spread among those trees says how much of that noise to take away.
    """
    trees, parents = predictor.trees, predictor.trees.parents()
    values = predictor.values if data.n_classes else predictor.values - data.target.mean()
    target = data.target if data.n_classes else data.target - data.target.mean()
    if data.n_classes == 2:
        values = values[:, 1:].copy()
    # A node is where a row ends for the sizes from own_size[node] up to its parent's.
    first_size = np.where(
        trees.n_children > 0, np.searchsorted(sizes, trees.samples, side="right"), 0
    ).astype(np.int32)
    ladder = _Ladder(parents, first_size, values, np.einsum("ij,ij->i", values, values))
    _skip_unused_rungs(ladder.above, first_size)

    def score(rows: slice) -> Floats:
        leaves, totals = _leaves(predictor, data, in_bag, rows), np.zeros(len(sizes) + 1)
        changes = np.empty((len(sizes) + 1, values.shape[1] + 1))
        _add_losses(ladder, leaves, target[rows].copy(), data.weights[rows].copy(), n_trees, changes, totals)
        return totals

    blocks = _blocks(data, trees.n_trees, _TUNING_ROWS)[:: max(data.n_rows // _TUNING_ROWS, 1)]
    totals = np.sum(list(control.map(score, blocks)), axis=0)
    losses: Floats = totals[:-1] / (totals[-1] or np.nan)
    return losses


def _blocks(data: TrainingSet, n_trees: int, n_wanted: int | None = None) -> list[slice]:
    """Long, so that a large tree serves many rows once in cache. They line up with rows packed as bits."""
    longest = max(_BLOCK_CELLS // max(data.n_features, n_trees // 4), _SHORT_BLOCK)
    size = (
        min(max(min(n_wanted or data.n_rows, data.n_rows) // _FEWEST_BLOCKS, _SHORT_BLOCK), longest) // 8 * 8
    )
    return [slice(start, min(start + size, data.n_rows)) for start in range(0, data.n_rows, size)]


def _leaves(predictor: Predictor, data: TrainingSet, in_bag: Bytes, rows: slice) -> Ints:
    skipped = in_bag[:, rows.start // 8 : (rows.stop + 7) // 8].copy()
    return find_leaves(predictor.routes, data.matrix(rows), skipped)


@kernel
def _trace_curve(
    values: LeafValues,
    leaves: Ints,
    truth: _Truth,
    checkpoints: Ints,
    counts: Floats,
    sums: Floats,
    totals: Floats,
) -> None:
    (target, weights, costs), tree = truth, 0
    for point in range(len(checkpoints)):
        while tree < checkpoints[point]:
            add_tree(values, leaves[tree], counts, sums)
            tree += 1
        n_rows = weight = errors = squares = 0.0
        for row in range(len(target)):
            if counts[row]:
                n_rows, weight = n_rows + 1, weight + weights[row]
                squares += weights[row] * _squared_error(sums[row], counts[row], target[row])
                is_wrong = sums.shape[1] > 1 and _cheapest_class(sums[row], costs) != target[row]
                errors += weights[row] * is_wrong
        totals[point, 0], totals[point, 1], totals[point, 2], totals[point, 3] = (
            n_rows,
            weight,
            errors,
            squares,
        )


@inline_sums
def _squared_error(sums: Floats, count: float, target: float) -> float:
    if len(sums) == 1:
        return float((sums[0] / count - target) ** 2)
    squares = 0.0
    for output in range(len(sums)):
        squares += (sums[output] - count * (output == target)) ** 2
    return squares / (count * count)


@inline
def _cheapest_class(shares: Floats, costs: Floats) -> int:
    cheapest, least = 0, np.inf
    for predicted in range(len(shares)):
        cost = 0.0 if len(costs) else -shares[predicted]
        for actual in range(len(costs)):
            cost += shares[actual] * costs[actual, predicted]
        if cost < least:
            cheapest, least = predicted, cost
    return cheapest


class _Ladder(NamedTuple):
    """From a leaf up to the root, the nodes where a row ends as the node size grows."""

    above: Ints
    first_size: Ints  # the index of the smallest size at which the node is a leaf
    values: Floats
    squares: Floats


@kernel
def _skip_unused_rungs(above: Ints, first_size: Ints) -> None:
    """Of ancestors that become leaves at the same size, only the highest is ever one."""
    for node in range(len(above)):
        parent = above[node]
        if parent != NONE and above[parent] != NONE and first_size[above[parent]] == first_size[parent]:
            above[node] = above[parent]


@inline_sums
def _sum_of_squares(values: Floats) -> float:
    squares = 0.0
    for position in range(len(values)):
        squares += values[position] * values[position]
    return squares


@inline
def _climb(ladder: _Ladder, leaf: int, changes: Floats) -> None:
    """At each size where a higher node takes over, add how it differs from the one below."""
    values, n_outputs = ladder.values, ladder.values.shape[1]
    node, below, has_below = leaf, unsigned(leaf), 0.0
    while node != NONE and ladder.first_size[unsigned(node)] < len(changes) - 1:
        rung, size = unsigned(node), unsigned(ladder.first_size[unsigned(node)])
        for output in range(n_outputs):
            changes[size, output] += values[rung, output] - has_below * values[below, output]
        changes[size, n_outputs] += ladder.squares[rung] - has_below * ladder.squares[below]
        node, below, has_below = ladder.above[rung], rung, 1.0


@kernel
def _add_losses(
    ladder: _Ladder,
    leaves: Ints,
    target: Floats,
    weights: Floats,
    n_trees: int,
    changes: Floats,
    totals: Floats,
) -> None:
    """Add each row's loss at each size to `totals`, and its weight to the last entry."""
    n_sizes, n_outputs = len(totals) - 1, ladder.values.shape[1]
    for row in range(len(target)):
        changes[:] = 0.0  # [size]: how the sum of values, and of their squares, differs from the size before
        count = 0.0
        for leaf in leaves[:, row]:
            if leaf != NONE:
                count += 1
                _climb(ladder, leaf, changes)
        if count < 2:
            continue
        totals[n_sizes] += weights[row]
        sums = changes[0]
        for size in range(n_sizes):
            spread = sums[n_outputs] - _sum_of_squares(sums[:n_outputs]) / count
            surplus_noise = spread / (count - 1) * (1 / count - 1 / n_trees)
            totals[size] += weights[row] * (
                _squared_error(sums[:n_outputs], count, target[row]) - surplus_noise
            )
            for output in range(n_outputs + 1):
                sums[output] += changes[size + 1, output]
