"""A random forest (Breiman, 2001), whose node size is chosen by out-of-bag loss."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from app.engine.binning import Binned, bin_columns
from app.engine.control import Control
from app.engine.cuts import Criterion
from app.engine.data import TrainingSet
from app.engine.growing import Grower, Limits
from app.engine.jit import Bytes, Floats, Ints
from app.engine.out_of_bag import losses_by_node_size
from app.engine.predicting import Predictor
from app.engine.random import tree_seeds
from app.engine.sampling import draw_features, draw_rows
from app.engine.splitting import Search
from app.engine.trees import MAX_DEPTH, Trees, concatenate, cut_back

MANY_CATEGORIES = 24
_MAX_EXHAUSTIVE = 5
_NODE_SIZES = np.array([2, 3, 5, 8, 12, 20, 30, 45, 70, 100, 150, 250, 400, 700, 1200], np.int32)
# The node size is chosen on the first trees: enough to see this many rows, and at least this many trees.
_PILOT_ROWS, _PILOT_TREES = 600_000, 12


@dataclass(frozen=True)
class ForestParams:
    criterion: Literal["gini", "entropy", "variance"] = "gini"
    n_trees: int = 100
    max_depth: int = MAX_DEPTH
    min_samples_split: int | None = None
    """The node size. None: chosen by out-of-bag loss."""
    min_samples_leaf: int = 1
    min_impurity_decrease: float = 0.0
    max_features: int | None = None
    """Features tried at each split. None: `default_max_features` of those that the tree has."""
    features_per_tree: int | None = None
    sample_fraction: float = 1.0
    replace: bool = True
    voting: Literal["soft", "majority"] = "soft"
    max_bins: int = 255


class NodeSizes(NamedTuple):
    """What was tried."""

    sizes: Ints
    losses: Floats  # Brier score or mean squared error, out of bag


class Forest(NamedTuple):
    trees: Trees
    in_bag: Bytes  # [tree, row], packed as bits
    params: ForestParams  # with nothing left open: the same seed grows the same forest from them
    node_sizes: NodeSizes | None


def default_max_features(n_features: int, n_classes: int) -> int:
    return round(math.sqrt(n_features)) if n_classes else math.ceil(n_features / 2)


def fit_forest(data: TrainingSet, params: ForestParams, seed: int, control: Control) -> Forest:
    per_tree = params.features_per_tree or data.n_features
    max_features = min(params.max_features or default_max_features(per_tree, data.n_classes), per_tree)
    params = replace(params, features_per_tree=per_tree, max_features=max_features)
    planter = _Planter(data, bin_columns(data, params.max_bins, control.part(0, 0.05)), seed)
    control = control.part(0.05, 1)
    if params.min_samples_split is not None:
        trees, in_bag = planter.grow(params, range(params.n_trees), control)
        return Forest(concatenate(trees), np.array(in_bag), params, None)

    n_pilot = min(max(_PILOT_ROWS // data.n_rows, _PILOT_TREES), params.n_trees)
    share = n_pilot / params.n_trees
    deep, in_bag = planter.grow(
        replace(params, min_samples_split=2), range(n_pilot), control.part(0, share * 0.8)
    )
    pilot = concatenate(deep)
    tried = _try_node_sizes(pilot, np.array(in_bag), data, params, control.part(share * 0.8, share))
    size = int(tried.sizes[np.argmin(tried.losses)]) if tried else 2
    params = replace(params, min_samples_split=size)
    rest, rest_in_bag = planter.grow(params, range(n_pilot, params.n_trees), control.part(share, 1))
    trees = [cut_back(pilot, pilot.samples >= size, data.n_categories), *rest]
    return Forest(concatenate(trees), np.array(in_bag + rest_in_bag), params, tried)


def _try_node_sizes(
    pilot: Trees, in_bag: Bytes, data: TrainingSet, params: ForestParams, control: Control
) -> NodeSizes | None:
    """None if too few rows are out of bag to tell."""
    predictor = Predictor(pilot, data.n_categories, params.voting == "majority", data.costs)
    sizes = _NODE_SIZES[: max(np.searchsorted(_NODE_SIZES, pilot.samples[0] / 2), 1)]
    losses = losses_by_node_size(predictor, data, in_bag, sizes, params.n_trees, control)
    return NodeSizes(sizes, losses) if np.isfinite(losses).all() else None


class _Planter(NamedTuple):
    data: TrainingSet
    binned: Binned
    seed: int

    def grow(self, params: ForestParams, numbers: range, control: Control) -> tuple[list[Trees], list[Bytes]]:
        """The forest's trees of these numbers, and the rows that each saw."""
        assert params.max_features and params.features_per_tree and params.min_samples_split
        data, seeds = self.data, tree_seeds(self.seed, numbers.stop)
        criterion = Criterion(params.criterion == "entropy", data.n_classes, params.min_samples_leaf)
        search = Search(criterion, params.max_features, True, MANY_CATEGORIES, _MAX_EXHAUSTIVE)
        limits = Limits(params.max_depth, params.min_samples_split, float(params.min_impurity_decrease), 0.0)
        grower = Grower(self.binned, data.target, search, limits, control.stop_flag)
        n_draws, per_tree = max(round(params.sample_fraction * data.n_rows), 1), params.features_per_tree

        def grow_tree(number: int) -> tuple[Trees, Bytes]:
            weights = draw_rows(data.weights, n_draws, params.replace, seeds[number])
            tree = grower.grow(
                weights, draw_features(data.n_features, per_tree, seeds[number]), seeds[number]
            )
            return tree, np.packbits(weights > 0, bitorder="little")

        grown = list(control.map(grow_tree, numbers))
        return [tree for tree, _ in grown], [in_bag for _, in_bag in grown]
