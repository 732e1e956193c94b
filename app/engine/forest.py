"""A random forest (Breiman, 2001), whose node size is chosen by out-of-bag loss."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal, NamedTuple, cast

import numpy as np

from app.engine.binning import bin_columns
from app.engine.control import Control
from app.engine.cuts import Criterion
from app.engine.data import TrainingSet
from app.engine.groups import renumber_groups
from app.engine.growing import Limits, Task
from app.engine.jit import Bits, Bytes, Floats, Ints
from app.engine.joining import in_parts, join
from app.engine.monotone import make_monotone
from app.engine.out_of_bag import losses_by_node_size
from app.engine.predicting import Predictor
from app.engine.random import tree_seeds
from app.engine.sampling import draw_features, draw_groups, draw_rows
from app.engine.splitting import Search
from app.engine.stands import Grower
from app.engine.trees import MAX_DEPTH, Trees, cut_back, with_own_branches

MANY_CATEGORIES = 24
_MAX_EXHAUSTIVE = 5
_NODE_SIZES = np.array([2, 3, 5, 8, 12, 20, 30, 45, 70, 100, 150, 250, 400, 700, 1200], np.int32)
# The node size is chosen on the first trees: enough to see this many rows, and at least this many trees.
_PILOT_ROWS, _PILOT_TREES = 600_000, 12
_TUNING_STEPS = 8
# Small trees are grown several to a call, as many as see this many rows. More would take fresh memory.
_FEWEST_STAND_ROWS, _MOST_STAND_ROWS = 1 << 14, 1 << 16
# On a large table, giving up this share of the loss often makes the forest several times smaller.
_LARGE_TABLE, _LOSS_FOR_SIZE = 50_000, 0.005
# Small nodes also serve new rows of a known group, which no row out of bag is. With groups, they may cost
# this share of what the forest gains over a constant prediction.
_GAIN_FOR_KNOWN_GROUPS = 0.02


@dataclass(frozen=True)
class ForestParams:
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


class NodeSizes(NamedTuple):
    """What was tried."""

    sizes: Ints
    losses: Floats  # Brier score or mean squared error, out of bag


class Trial(NamedTuple):
    """One `max_features` that was tried, at its best node size."""

    max_features: int
    min_samples_split: int
    loss: float


class Forest(NamedTuple):
    trees: Trees
    in_bag: Bytes  # [tree, row], packed as bits
    params: ForestParams  # with nothing left open: the same seed grows the same forest from them
    node_sizes: NodeSizes | None = None  # None if given, or if too few rows were out of bag to tell
    trials: Sequence[Trial] = ()


class Stand(NamedTuple):
    """Some of a forest's trees, and the rows that each saw."""

    trees: Trees
    in_bag: Bytes


def join_stands(stands: Iterable[Stand], n_trees: int) -> Stand:
    in_bag = []

    def parts() -> Iterator[Trees]:
        for stand in stands:
            in_bag.append(stand.in_bag)
            yield stand.trees

    return Stand(join(parts(), n_trees), np.concatenate(in_bag))


def _in_stands(forest: Forest, n_categories: Ints) -> Iterator[Stand]:
    first = 0
    for part in in_parts(forest.trees):
        yield Stand(with_own_branches(part, n_categories), forest.in_bag[first : first + part.n_trees])
        first += part.n_trees


class Planter:
    """Grows any of a forest's trees. A tree depends on its number alone, so it may be grown anywhere."""

    def __init__(self, data: TrainingSet, params: ForestParams, seed: int, control: Control) -> None:
        self.data = data
        self._binned = bin_columns(data, params.max_bins, control)
        self._seeds = tree_seeds(seed, params.n_trees)
        self._groups = renumber_groups(data.groups)

    def grow(self, params: ForestParams, numbers: range, control: Control) -> Iterator[Stand]:
        """`params` must leave nothing open."""
        assert isinstance(params.max_features, int) and params.features_per_tree and params.min_samples_split
        data = self.data
        criterion = Criterion(params.criterion == "entropy", data.n_classes, params.min_samples_leaf)
        search = Search(
            criterion, data.directions, params.max_features, True, MANY_CATEGORIES, _MAX_EXHAUSTIVE
        )
        limits = Limits(params.max_depth, params.min_samples_split, float(params.min_impurity_decrease), 0.0)
        task, groups = Task(search, limits, control.stop_flag), self._groups
        largest_group = 1 if groups is None else int(np.bincount(groups).max())
        grower = Grower(self._binned, data.target, data.weights, task, largest_group)
        n_draws, per_tree = max(round(params.sample_fraction * data.n_rows), 1), params.features_per_tree

        def grow_stand(seeds: Bits) -> Stand:
            if groups is None:
                draws = draw_rows(data.n_rows, n_draws, params.replace, seeds)
            else:
                draws = draw_groups(groups, params.sample_fraction, params.replace, seeds)
            features = draw_features(data.n_features, per_tree, seeds)
            in_bag = np.packbits(draws, axis=1, bitorder="little")
            return Stand(grower.grow(draws, features, seeds), in_bag)

        seeds = self._seeds[numbers.start : numbers.stop]
        return control.map(grow_stand, list(_share_out(seeds, data.n_rows, control.threads)))


def _share_out(seeds: Bits, n_rows: int, threads: int) -> Iterator[Bits]:
    """Large stands take few calls, and small ones at the end let the threads finish together."""
    while len(seeds):
        rows = min(max(len(seeds) * n_rows // (2 * threads), _FEWEST_STAND_ROWS), _MOST_STAND_ROWS)
        size = max(rows // n_rows, 1)
        yield seeds[:size]
        seeds = seeds[size:]


Grow = Callable[[Planter, ForestParams, range, Control], Iterator[Stand]]
"""`Planter.grow`, or another way to get the same trees."""


def default_max_features(n_features: int, n_classes: int) -> int:
    return round(math.sqrt(n_features)) if n_classes else math.ceil(n_features / 2)


def count_pilot_trees(n_trees: int, n_rows: int) -> int:
    return min(max(_PILOT_ROWS // n_rows, _PILOT_TREES), n_trees)


def fit_forest(
    data: TrainingSet, params: ForestParams, seed: int, control: Control, grow: Grow = Planter.grow
) -> Forest:
    """`grow` grows the trees that follow the tuning."""
    params = replace(params, features_per_tree=params.features_per_tree or data.n_features)
    planter, control = Planter(data, params, seed, control.part(0, 0.05)), control.part(0.05, 1)
    candidates = [replace(params, max_features=count) for count in _feature_counts(params, data.n_classes)]
    if len(candidates) == 1 and params.min_samples_split is not None:
        stands = grow(planter, candidates[0], range(params.n_trees), control)
        forest = Forest(*join_stands(stands, params.n_trees), candidates[0])
    else:
        forest = _tune_and_grow(planter, candidates, grow, control)
    if params.min_samples_split is not None:
        forest = forest._replace(node_sizes=None)
    return forest._replace(trees=make_monotone(forest.trees, data.directions))


def _feature_counts(params: ForestParams, n_classes: int) -> list[int]:
    """The values of `max_features` to try, the default first."""
    assert params.features_per_tree
    default = default_max_features(params.features_per_tree, n_classes)
    if params.max_features != "tune":
        return [min(params.max_features or default, params.features_per_tree)]
    spread = np.geomspace(1, params.features_per_tree, _TUNING_STEPS).round().astype(int).tolist()
    return list(dict.fromkeys([default, *spread]))


def _tune_and_grow(planter: Planter, candidates: list[ForestParams], grow: Grow, control: Control) -> Forest:
    """Judge each candidate by its first trees. The best one's stay, and the rest are grown to match."""
    n_trees = candidates[0].n_trees
    n_pilot = count_pilot_trees(n_trees, planter.data.n_rows)
    share = n_pilot / (n_pilot * len(candidates) + n_trees - n_pilot)
    best, least_loss, trials = None, math.inf, []
    for number, params in enumerate(candidates):
        pilot = grow_pilot(planter, params, n_pilot, control.part(number * share, (number + 1) * share))
        loss = float(pilot.node_sizes.losses.min()) if pilot.node_sizes else math.nan
        trials.append(Trial(cast(int, params.max_features), cast(int, pilot.params.min_samples_split), loss))
        if best is None or loss < least_loss:
            best, least_loss = pilot, loss
    assert best is not None
    if len(trials) > 1:
        best = best._replace(trials=sorted(trials))
    if n_pilot == n_trees:
        return best
    rest = grow(planter, best.params, range(n_pilot, n_trees), control.part(len(candidates) * share, 1))
    trees, in_bag = join_stands(chain(_in_stands(best, planter.data.n_categories), rest), n_trees)
    return best._replace(trees=trees, in_bag=in_bag)


def grow_pilot(planter: Planter, params: ForestParams, n_trees: int, control: Control) -> Forest:
    """The first trees, grown in full and cut back to the node size of least out-of-bag loss."""
    data, given = planter.data, params.min_samples_split
    trees, in_bag = join_stands(
        planter.grow(replace(params, min_samples_split=given or 2), range(n_trees), control.part(0, 0.8)),
        n_trees,
    )
    n_sizes = max(np.searchsorted(_NODE_SIZES, trees.samples[0] / 2), 1)
    sizes = np.array([given], np.int32) if given else _NODE_SIZES[:n_sizes]
    judged = make_monotone(trees, data.directions)
    predictor = Predictor(judged, data.n_categories, params.voting == "majority", data.costs)
    losses = losses_by_node_size(predictor, data, in_bag, sizes, params.n_trees, control.part(0.8, 1))
    tried = NodeSizes(sizes, losses) if np.isfinite(losses).all() else None
    size = _choose_node_size(tried, data) if tried else int(sizes[0])
    if size > sizes[0]:
        trees = join(
            (cut_back(part, part.samples >= size, data.n_categories) for part in in_parts(trees)), n_trees
        )
    return Forest(trees, in_bag, replace(params, min_samples_split=size), tried)


def _choose_node_size(tried: NodeSizes, data: TrainingSet) -> int:
    least = tried.losses.min()
    if data.n_rows >= _LARGE_TABLE:
        return int(tried.sizes[tried.losses <= least + abs(least) * _LOSS_FOR_SIZE].max())
    leeway = 0.0 if data.groups is None else _GAIN_FOR_KNOWN_GROUPS * max(_constant_loss(data) - least, 0.0)
    return int(tried.sizes[tried.losses <= least + leeway].min())


def _constant_loss(data: TrainingSet) -> float:
    """Returns the loss of predicting the mean for every row, on the scale of `NodeSizes.losses`."""
    if data.n_classes > 2:
        shares = np.bincount(data.target.astype(np.intp), data.weights) / data.weights.sum()
        return float(1 - np.sum(shares**2))
    mean = np.average(data.target, weights=data.weights)
    return float(np.average((data.target - mean) ** 2, weights=data.weights))
