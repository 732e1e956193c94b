"""Fit a random forest (Breiman, 2001), whose node size is tuned by out-of-bag loss."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal, NamedTuple, cast

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt8Array, UInt64Array
from app.engine.compiled.random import tree_seeds
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.groups import renumber_groups
from app.engine.growing.binning import bin_columns
from app.engine.growing.criteria import Criterion
from app.engine.growing.grower import GrowerConfig, StoppingRules
from app.engine.growing.histogram_grower import HistogramGrower
from app.engine.growing.splitter import SplitParams
from app.engine.inference.predictor import Predictor
from app.engine.learners.forest.out_of_bag import losses_by_node_size
from app.engine.learners.forest.recalibration import recalibrate
from app.engine.learners.forest.sampling import draw_features, draw_groups, draw_rows
from app.engine.tree.concatenation import concatenate_stream, iter_chunks
from app.engine.tree.monotone import make_monotone
from app.engine.tree.nodes import MAX_DEPTH, Trees, compact_branches, prune

MANY_CATEGORIES = 24
_MAX_EXHAUSTIVE = 5
_NODE_SIZES = np.array([2, 3, 5, 8, 12, 20, 30, 45, 70, 100, 150, 250, 400, 700, 1200], np.int32)
# The node size is chosen on the first trees: enough to see this many rows, and at least this many trees.
_TUNING_ROWS, _MIN_TUNING_TREES = 600_000, 12
_TUNING_STEPS = 8
# Small trees are grown several to a call, as many as see this many rows. More would take fresh memory.
_MIN_BATCH_ROWS, _MAX_BATCH_ROWS = 1 << 14, 1 << 16
# On a large table, giving up this share of the loss often makes the forest several times smaller.
_LARGE_TABLE, _LOSS_FOR_SIZE = 50_000, 0.005
# Small nodes also serve new rows of a known group, which no row out of bag is. With groups, they may cost
# this share of what the forest gains over a constant prediction.
_GAIN_FOR_KNOWN_GROUPS = 0.02


@dataclass(frozen=True)
class ForestConfig:
    """These are a random forest's hyperparameters, named as in scikit-learn and ranger."""

    criterion: Literal["gini", "entropy", "variance"] = "gini"
    n_trees: int = 100
    max_depth: int = MAX_DEPTH
    min_samples_split: int | None = None
    """The node size. None: chosen by out-of-bag loss."""
    min_samples_leaf: int = 1
    min_impurity_decrease: float = 0.0
    max_features: int | Literal["tune"] | None = None
    """Features tried at each split: a count, chosen by out-of-bag loss, or `default_max_features`."""
    features_per_tree: int | None = None
    sample_fraction: float = 1.0
    replace: bool = True
    voting: Literal["soft", "majority"] = "soft"
    max_bins: int = 255


class NodeSizeLosses(NamedTuple):
    """These are the values of `min_samples_split` that were tried, and the loss of each."""

    sizes: IntArray
    losses: FloatArray  # Brier score or mean squared error, out of bag


class MaxFeaturesTrial(NamedTuple):
    """This is one value of `max_features` that was tried, at its best node size."""

    max_features: int
    min_samples_split: int
    loss: float


class FittedForest(NamedTuple):
    """This is a fitted forest, with its in-bag rows and the results of its tuning."""

    trees: Trees
    in_bag: UInt8Array  # [tree, row], packed as bits
    params: ForestConfig  # with the tuned values filled in: the same seed grows the same forest from them
    node_sizes: NodeSizeLosses | None = None  # None if given, or if too few rows were out of bag to tell
    trials: Sequence[MaxFeaturesTrial] = ()


class TreeBatch(NamedTuple):
    """A batch is some of a forest's trees, with their in-bag rows as [tree, row] packed into bits."""

    trees: Trees
    in_bag: UInt8Array


def concatenate_batches(batches: Iterable[TreeBatch], n_trees: int) -> TreeBatch:
    """Concatenate batches as they arrive. `n_trees` is the expected total."""
    in_bag = []

    def parts() -> Iterator[Trees]:
        for batch in batches:
            in_bag.append(batch.in_bag)
            yield batch.trees

    return TreeBatch(concatenate_stream(parts(), n_trees), np.concatenate(in_bag))


def _iter_batches(forest: FittedForest, n_categories: IntArray) -> Iterator[TreeBatch]:
    first = 0
    for part in iter_chunks(forest.trees):
        yield TreeBatch(compact_branches(part, n_categories), forest.in_bag[first : first + part.n_trees])
        first += part.n_trees


class ForestGrower:
    """This grows any of a forest's trees. A tree depends only on its number, so any worker can grow it."""

    def __init__(self, data: TrainingSet, params: ForestConfig, seed: int, control: Control) -> None:
        self.data = data
        self._binned = bin_columns(data, params.max_bins, control)
        self._seeds = tree_seeds(seed, params.n_trees)
        groups = renumber_groups(data.groups)
        self._groups = None if groups is None else groups.astype(np.intp)  # or each tree would convert them

    def grow(self, params: ForestConfig, numbers: range, control: Control) -> Iterator[TreeBatch]:
        """Yield the trees with these numbers, in batches. `params` must have nothing left to tune."""
        assert isinstance(params.max_features, int) and params.features_per_tree and params.min_samples_split
        data = self.data
        criterion = Criterion(params.criterion == "entropy", data.n_classes, params.min_samples_leaf)
        split_params = SplitParams(
            criterion, data.monotone_constraints, params.max_features, True, MANY_CATEGORIES, _MAX_EXHAUSTIVE
        )
        stopping = StoppingRules(
            params.max_depth, params.min_samples_split, float(params.min_impurity_decrease), 0.0
        )
        config, groups = GrowerConfig(split_params, stopping, control.stop_flag), self._groups
        grower = HistogramGrower(self._binned, data.target, data.weights, config)
        n_draws, per_tree = max(round(params.sample_fraction * data.n_rows), 1), params.features_per_tree

        def grow_batch(seeds: UInt64Array) -> TreeBatch:
            if groups is None:
                in_bag_counts = draw_rows(data.n_rows, n_draws, params.replace, seeds)
            else:
                in_bag_counts = draw_groups(groups, params.sample_fraction, params.replace, seeds)
            features = draw_features(data.n_features, per_tree, seeds)
            in_bag = np.packbits(in_bag_counts, axis=1, bitorder="little")
            return TreeBatch(grower.grow(in_bag_counts, features, seeds), in_bag)

        seeds = self._seeds[numbers.start : numbers.stop]
        return control.map(grow_batch, list(_batch_seeds(seeds, data.n_rows, control.threads)))


def _batch_seeds(seeds: UInt64Array, n_rows: int, threads: int) -> Iterator[UInt64Array]:
    """Yield the seeds in batches: large ones save calls, and small last ones let threads end together."""
    while len(seeds):
        rows = min(max(len(seeds) * n_rows // (2 * threads), _MIN_BATCH_ROWS), _MAX_BATCH_ROWS)
        size = max(rows // n_rows, 1)
        yield seeds[:size]
        seeds = seeds[size:]


GrowBatches = Callable[[ForestGrower, ForestConfig, range, Control], Iterator[TreeBatch]]
"""`ForestGrower.grow`, or a function that gets the same trees from other workers."""


def default_max_features(n_features: int, n_classes: int) -> int:
    """Return the square root of the number of features, or half of them for regression."""
    return round(math.sqrt(n_features)) if n_classes else math.ceil(n_features / 2)


def count_tuning_trees(n_trees: int, n_rows: int) -> int:
    """Return how many of the forest's first trees are used for tuning."""
    return min(max(_TUNING_ROWS // n_rows, _MIN_TUNING_TREES), n_trees)


def fit_forest(
    data: TrainingSet,
    params: ForestConfig,
    seed: int,
    control: Control,
    grow: GrowBatches = ForestGrower.grow,
) -> FittedForest:
    """Tune and grow a forest. `grow` grows the trees that follow the tuning."""
    params = replace(params, features_per_tree=params.features_per_tree or data.n_features)
    grower, control = ForestGrower(data, params, seed, control.part(0, 0.05)), control.part(0.05, 1)
    candidates = [replace(params, max_features=count) for count in _feature_counts(params, data.n_classes)]
    if len(candidates) == 1 and params.min_samples_split is not None:
        batches = grow(grower, candidates[0], range(params.n_trees), control)
        forest = FittedForest(*concatenate_batches(batches, params.n_trees), candidates[0])
    else:
        forest = _tune_and_grow(grower, candidates, grow, control)
    if params.min_samples_split is not None:
        forest = forest._replace(node_sizes=None)
    trees = make_monotone(forest.trees, data.monotone_constraints)
    if data.monotone_constraints.any() and params.voting == "soft":
        trees = recalibrate(trees, data, forest.in_bag, control.part(1, 1))
    return forest._replace(trees=trees)


def _feature_counts(params: ForestConfig, n_classes: int) -> list[int]:
    """Return the values of `max_features` to try, the default first."""
    assert params.features_per_tree
    default = default_max_features(params.features_per_tree, n_classes)
    if params.max_features != "tune":
        return [min(params.max_features or default, params.features_per_tree)]
    grid = np.geomspace(1, params.features_per_tree, _TUNING_STEPS).round().astype(int).tolist()
    return list(dict.fromkeys([default, *grid]))


def _tune_and_grow(
    grower: ForestGrower, candidates: list[ForestConfig], grow: GrowBatches, control: Control
) -> FittedForest:
    """Evaluate each candidate on its first trees, keep the best one's, and grow the rest to match."""
    n_trees = candidates[0].n_trees
    n_tuning = count_tuning_trees(n_trees, grower.data.n_rows)
    share = n_tuning / (n_tuning * len(candidates) + n_trees - n_tuning)
    best, best_loss, trials = None, math.inf, []
    for number, params in enumerate(candidates):
        tuned = grow_tuning_trees(
            grower, params, n_tuning, control.part(number * share, (number + 1) * share)
        )
        loss = float(tuned.node_sizes.losses.min()) if tuned.node_sizes else math.nan
        trials.append(
            MaxFeaturesTrial(cast(int, params.max_features), cast(int, tuned.params.min_samples_split), loss)
        )
        if best is None or loss < best_loss:
            best, best_loss = tuned, loss
    assert best is not None
    if len(trials) > 1:
        best = best._replace(trials=sorted(trials))
    if n_tuning == n_trees:
        return best
    rest = grow(grower, best.params, range(n_tuning, n_trees), control.part(len(candidates) * share, 1))
    trees, in_bag = concatenate_batches(chain(_iter_batches(best, grower.data.n_categories), rest), n_trees)
    return best._replace(trees=trees, in_bag=in_bag)


def grow_tuning_trees(
    grower: ForestGrower, params: ForestConfig, n_trees: int, control: Control
) -> FittedForest:
    """Grow the first `n_trees` in full, and prune them to the node size with the best out-of-bag loss."""
    data, given = grower.data, params.min_samples_split
    trees, in_bag = concatenate_batches(
        grower.grow(replace(params, min_samples_split=given or 2), range(n_trees), control.part(0, 0.8)),
        n_trees,
    )
    n_sizes = max(np.searchsorted(_NODE_SIZES, trees.samples[0] / 2), 1)
    sizes = np.array([given], np.int32) if given else _NODE_SIZES[:n_sizes]
    # Monotone bounds are left out here. They would hide the noise of small nodes, and so favour those.
    predictor = Predictor(trees, data.n_categories, params.voting == "majority", data.costs)
    losses = losses_by_node_size(predictor, data, in_bag, sizes, params.n_trees, control.part(0.8, 1))
    tried = NodeSizeLosses(sizes, losses) if np.isfinite(losses).all() else None
    size = _choose_node_size(tried, data) if tried else int(sizes[0])
    if size > sizes[0]:
        trees = concatenate_stream(
            (prune(part, part.samples >= size, data.n_categories) for part in iter_chunks(trees)), n_trees
        )
    return FittedForest(trees, in_bag, replace(params, min_samples_split=size), tried)


def _choose_node_size(tried: NodeSizeLosses, data: TrainingSet) -> int:
    min_loss = tried.losses.min()
    if data.n_rows >= _LARGE_TABLE:
        return int(tried.sizes[tried.losses <= min_loss + abs(min_loss) * _LOSS_FOR_SIZE].max())
    tolerance = (
        0.0 if data.groups is None else _GAIN_FOR_KNOWN_GROUPS * max(_constant_loss(data) - min_loss, 0.0)
    )
    return int(tried.sizes[tried.losses <= min_loss + tolerance].min())


def _constant_loss(data: TrainingSet) -> float:
    """Return the loss of predicting the mean for every row, on the scale of `NodeSizeLosses.losses`."""
    if data.n_classes > 2:
        shares = np.bincount(data.target.astype(np.intp), data.weights) / data.weights.sum()
        return float(1 - np.sum(shares**2))
    mean = np.average(data.target, weights=data.weights)
    return float(np.average((data.target - mean) ** 2, weights=data.weights))
