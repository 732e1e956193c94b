"""Evaluate a forest by scoring each training row with only the trees that did not train on it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt8Array, UInt32Array
from app.engine.compiled.jit import inline, inline_sums, kernel, unsigned
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.inference.leaf_values import LeafValues, add_leaf
from app.engine.inference.predictor import Predictor
from app.engine.inference.traversal import find_leaves, list_unskipped
from app.engine.tree.nodes import NONE

_CURVE_POINTS = 100
# Enough rows to tell node sizes apart; more would only take longer.
_TUNING_ROWS = 40_000
_BLOCK_CELLS, _SHORT_BLOCK, _MIN_BLOCKS = 1 << 19, 2048, 16
_NODES_PER_ROW = 4

_Evaluate = Callable[[FloatArray, float, float, FloatArray], tuple[float, bool]]


class OutOfBag(NamedTuple):
    """These are the out-of-bag predictions, and the error curve as trees are added."""

    predictions: FloatArray  # [row, output]; NaN for a row that every tree saw
    # The curve, with an entry per number of trees.
    n_trees: IntArray
    rows: IntArray  # how many rows had a prediction by then
    error: FloatArray  # the share of their weight that is misclassified; 0 for regression
    squared_error: FloatArray  # their weighted mean squared error, summed over the classes


class _Targets(NamedTuple):
    """These are the targets, weights and costs against which a block of rows is evaluated."""

    target: FloatArray
    weights: FloatArray
    costs: FloatArray  # empty if every mistake costs the same


class _Running(NamedTuple):
    """These arrays hold each row's results from the trees so far."""

    sums: FloatArray  # [row, output], of the leaf values
    counts: FloatArray
    errors: FloatArray  # the row's weight if it is misclassified
    squares: FloatArray  # its weighted squared error


def score_out_of_bag(
    predictor: Predictor, data: TrainingSet, in_bag: UInt8Array, control: Control
) -> OutOfBag:
    """Return the out-of-bag predictions and error curve, with rows weighted as in `data`.

    `in_bag` is [tree, row], packed as bits.
    """
    trees, n_outputs = predictor.trees, predictor.values.shape[1]
    costs = np.empty((0, 0)) if predictor.costs is None else predictor.costs
    predictions = np.zeros((data.n_rows, n_outputs))

    def score(rows: slice) -> FloatArray:
        leaves, changes = _leaves(predictor, data, in_bag, rows), np.empty((trees.n_trees, 4))
        n_rows = leaves.shape[1]
        running = _Running(predictions[rows], *np.zeros((3, n_rows)))
        targets = _Targets(data.target[rows].copy(), data.weights[rows].copy(), costs)
        bags, scored = _bags(in_bag, rows), np.empty(n_rows + 8, np.uint32)
        _add_trees(predictor.leaf_values, leaves, bags, targets, running, scored, changes)
        predictions[rows] /= np.where(running.counts, running.counts, np.nan)[:, None]
        return changes

    # Small trees stay in the cache anyway, and then the rows of a short block do too.
    blocks = _blocks(data, trees.n_trees, 1 + trees.n_nodes // _NODES_PER_ROW)
    totals = np.maximum(sum(control.map(score, blocks), np.zeros(4)).cumsum(axis=0), 0)
    checkpoints = np.unique(np.linspace(1, trees.n_trees, _CURVE_POINTS).round().astype(np.int32))
    rows, weight, errors, squares = totals[checkpoints - 1].T
    scored_weight = np.where(rows, weight, np.nan)
    return OutOfBag(
        predictions, checkpoints, rows.astype(np.int32), errors / scored_weight, squares / scored_weight
    )


def losses_by_node_size(
    predictor: Predictor,
    data: TrainingSet,
    in_bag: UInt8Array,
    sizes: IntArray,
    n_trees: int,
    control: Control,
) -> FloatArray:
    """Return the expected squared error of `n_trees` such trees, with each of `sizes` as the node size.

    A row is out of bag for only some trees. Their mean is noisier than the whole forest's, which would favour
    large nodes. The variance among those trees says how much of that noise to subtract.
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
    chain = _AncestorChain(parents, first_size, values, np.einsum("ij,ij->i", values, values))
    _skip_unused_ancestors(chain.above, first_size)

    def score(rows: slice) -> FloatArray:
        leaves, totals = _leaves(predictor, data, in_bag, rows), np.zeros(len(sizes) + 1)
        changes = np.empty((len(sizes) + 1, values.shape[1] + 1))
        _add_losses(chain, leaves, target[rows].copy(), data.weights[rows].copy(), n_trees, changes, totals)
        return totals

    blocks = _blocks(data, trees.n_trees, _TUNING_ROWS)[:: max(data.n_rows // _TUNING_ROWS, 1)]
    totals = np.sum(list(control.map(score, blocks)), axis=0)
    losses: FloatArray = totals[:-1] / (totals[-1] or np.nan)
    return losses


def _blocks(data: TrainingSet, n_trees: int, n_wanted: int | None = None) -> list[slice]:
    """Return blocks of rows that start on multiples of 8, long enough to reuse a tree that is in cache."""
    longest = max(_BLOCK_CELLS // max(data.n_features, n_trees // 4), _SHORT_BLOCK)
    size = min(max(min(n_wanted or data.n_rows, data.n_rows) // _MIN_BLOCKS, _SHORT_BLOCK), longest) // 8 * 8
    return [slice(start, min(start + size, data.n_rows)) for start in range(0, data.n_rows, size)]


def _leaves(predictor: Predictor, data: TrainingSet, in_bag: UInt8Array, rows: slice) -> IntArray:
    return find_leaves(predictor.layout, data.matrix(rows), _bags(in_bag, rows))


def _bags(in_bag: UInt8Array, rows: slice) -> UInt8Array:
    return in_bag[:, rows.start // 8 : (rows.stop + 7) // 8].copy()


@kernel
def _add_trees(
    values: LeafValues,
    leaves: IntArray,
    in_bag: UInt8Array,
    targets: _Targets,
    running: _Running,
    scored: UInt32Array,
    changes: FloatArray,
) -> None:
    """Add the trees to `running`, and write how each changes the four totals of the error curve.

    A tree changes only the rows that are out of its bag, which are first listed in `scored`.
    """
    for tree in range(len(leaves)):
        rows = scored[: list_unskipped(in_bag[tree], 0, leaves.shape[1], scored)]
        for row in rows:
            add_leaf(values, leaves[tree, row], True, running.sums, row)
        if running.sums.shape[1] == 2 and not len(targets.costs):  # compiled apart, without any inner loop
            _update_losses(_evaluate_two_classes, rows, targets, running, changes[tree])
        else:
            _update_losses(_evaluate_row, rows, targets, running, changes[tree])


@inline
def _update_losses(
    evaluate: _Evaluate, rows: UInt32Array, targets: _Targets, running: _Running, changes: FloatArray
) -> None:
    (target, weights, costs), (sums, counts, errors, squares) = targets, running
    n_rows = new_weight = more_errors = more_squares = 0.0
    for row in rows:
        weight, count = weights[row], counts[row] + 1
        if count == 1:
            n_rows, new_weight = n_rows + 1, new_weight + weight
        square, is_wrong = evaluate(sums[row], count, target[row], costs)
        more_errors += weight * is_wrong - errors[row]
        more_squares += weight * square - squares[row]
        counts[row], errors[row], squares[row] = count, weight * is_wrong, weight * square
    changes[0], changes[1], changes[2], changes[3] = n_rows, new_weight, more_errors, more_squares


@inline
def _evaluate_two_classes(sums: FloatArray, count: float, target: float, _: FloatArray) -> tuple[float, bool]:
    return 2 * (sums[1] / count - target) ** 2, (sums[1] > sums[0]) != (target == 1)


@inline
def _evaluate_row(sums: FloatArray, count: float, target: float, costs: FloatArray) -> tuple[float, bool]:
    """Return a row's squared error, and whether it is misclassified."""
    square = _squared_error(sums, count, target)
    # Without costs, a class that has most of the probability is the prediction.
    if len(sums) == 1 or (not len(costs) and sums[int(target)] > 0.51 * count):
        return square, False
    return square, _min_cost_class(sums, costs) != target


@inline_sums
def _squared_error(sums: FloatArray, count: float, target: float) -> float:
    if len(sums) == 1:
        return float((sums[0] / count - target) ** 2)
    return float(_sum_of_squares(sums) / count**2 - 2 * sums[int(target)] / count + 1)


@inline
def _min_cost_class(shares: FloatArray, costs: FloatArray) -> int:
    if not len(costs):
        return int(np.argmax(shares))
    cheapest, min_cost = 0, np.inf
    for predicted in range(len(shares)):
        cost = 0.0
        for actual in range(len(costs)):
            cost += shares[actual] * costs[actual, predicted]
        if cost < min_cost:
            cheapest, min_cost = predicted, cost
    return cheapest


class _AncestorChain(NamedTuple):
    """This chain leads from a leaf to the root, through the nodes where a row ends as the node size grows."""

    above: IntArray
    first_size: IntArray  # the index of the smallest size at which the node is a leaf
    values: FloatArray
    squares: FloatArray


@kernel
def _skip_unused_ancestors(above: IntArray, first_size: IntArray) -> None:
    """Shorten the chain: of the ancestors that become leaves at one size, only the highest counts."""
    for node in range(len(above)):
        parent = above[node]
        if parent != NONE and above[parent] != NONE and first_size[above[parent]] == first_size[parent]:
            above[node] = above[parent]


@inline_sums
def _sum_of_squares(values: FloatArray) -> float:
    squares = 0.0
    for position in range(len(values)):
        squares += values[position] * values[position]
    return squares


@inline
def _add_ancestor_changes(chain: _AncestorChain, leaf: int, changes: FloatArray) -> None:
    """Add to `changes`, at each size where an ancestor becomes the leaf, its difference from the last."""
    values, n_outputs = chain.values, chain.values.shape[1]
    node, below, has_below = leaf, unsigned(leaf), 0.0
    while node != NONE and chain.first_size[unsigned(node)] < len(changes) - 1:
        ancestor, size = unsigned(node), unsigned(chain.first_size[unsigned(node)])
        for output in range(n_outputs):
            changes[size, output] += values[ancestor, output] - has_below * values[below, output]
        changes[size, n_outputs] += chain.squares[ancestor] - has_below * chain.squares[below]
        node, below, has_below = chain.above[ancestor], ancestor, 1.0


@kernel
def _add_losses(
    chain: _AncestorChain,
    leaves: IntArray,
    target: FloatArray,
    weights: FloatArray,
    n_trees: int,
    changes: FloatArray,
    totals: FloatArray,
) -> None:
    """Add each row's loss at each size to `totals`, and its weight to the last entry."""
    n_sizes, n_outputs = len(totals) - 1, chain.values.shape[1]
    for row in range(len(target)):
        changes[:] = 0.0  # [size]: how the sum of values, and of their squares, differs from the size before
        count = 0.0
        for leaf in leaves[:, row]:
            if leaf != NONE:
                count += 1
                _add_ancestor_changes(chain, leaf, changes)
        if count < 2:
            continue
        totals[n_sizes] += weights[row]
        sums = changes[0]
        for size in range(n_sizes):
            sum_of_deviations = sums[n_outputs] - _sum_of_squares(sums[:n_outputs]) / count
            surplus_noise = sum_of_deviations / (count - 1) * (1 / count - 1 / n_trees)
            totals[size] += weights[row] * (
                _squared_error(sums[:n_outputs], count, target[row]) - surplus_noise
            )
            for output in range(n_outputs + 1):
                sums[output] += changes[size + 1, output]
