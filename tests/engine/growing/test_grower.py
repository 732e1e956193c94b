"""Tests of tree growth from histograms, against an exhaustive search."""

from dataclasses import replace

import numpy as np
import pytest

from app.engine.control import Control, Stopped
from app.engine.growing.bin_edges import bin_edges
from app.engine.growing.binning import bin_columns
from app.engine.growing.criteria import Criterion
from app.engine.growing.grower import GrowerConfig, StoppingRules
from app.engine.growing.histogram_grower import HistogramGrower
from app.engine.growing.splitter import SplitParams
from app.engine.inference.predictor import Predictor
from app.engine.learners.cart.fit import CartConfig, find_competing_splits, fit_cart
from app.engine.tree.nodes import MAX_DEPTH
from tests.engine.tables import (
    assert_same_trees,
    best_gain,
    impurity_of,
    random_table,
    rows_by_node,
    table_of,
    value_of,
)

TASKS = [(0, "variance"), (2, "gini"), (2, "entropy"), (4, "gini"), (4, "entropy")]


def grow(
    data, criterion="gini", min_leaf=1, max_depth=MAX_DEPTH, min_split=2, min_decrease=0.0, max_bins=None
):
    control = Control()
    search = SplitParams(
        Criterion(criterion == "entropy", data.n_classes, min_leaf),
        data.monotone_constraints,
        data.n_features,
        False,
        9999,
        12,
    )
    limits = StoppingRules(max_depth, min_split, min_decrease, 0.0)
    grower = HistogramGrower(
        bin_columns(data, max_bins, control),
        data.target,
        data.weights,
        GrowerConfig(search, limits, control.stop_flag),
    )
    return grower.grow(
        np.ones((1, data.n_rows), np.uint8),
        np.arange(data.n_features, dtype=np.int32)[None],
        np.zeros(1, np.uint64),
    )


@pytest.mark.parametrize(("n_classes", "criterion"), TASKS)
@pytest.mark.parametrize("seed", range(2))
def test_every_split_is_the_best_that_an_exhaustive_search_finds(n_classes, criterion, seed):
    data = random_table(seed, n_classes, n_rows=80, weighted=bool(seed))
    tree = grow(data, criterion)
    for node, rows in enumerate(rows_by_node(tree, data.matrix())):
        assert tree.samples[node] == len(rows)
        assert tree.weight[node] == pytest.approx(data.weights[rows].sum())
        assert tree.value[node] == pytest.approx(value_of(data, rows))
        assert tree.impurity[node] == pytest.approx(impurity_of(data, rows, criterion), abs=1e-12)
        best = max(best_gain(data, rows, feature, criterion) for feature in range(data.n_features))
        assert tree.gains()[node] == pytest.approx(best, abs=1e-9)


def float_gain(data, rows, feature):
    """Return the highest Gini or variance gain of a feature without missing values, by sums of floats."""
    weights, codes = data.weights[rows], np.unique(data.columns[feature][rows], return_inverse=True)[1]
    target = (
        np.eye(data.n_classes)[data.target[rows].astype(int)] if data.n_classes else data.target[rows, None]
    )
    centred = weights[:, None] * (target - np.average(target, axis=0, weights=weights))
    weight, sums = np.bincount(codes, weights), np.stack([np.bincount(codes, each) for each in centred.T], 1)
    if data.n_categories[feature]:
        order = np.argsort(sums[:, -1] / weight)
        weight, sums = weight[order], sums[order]
    left, right = weight.cumsum()[:-1], weight[::-1].cumsum()[-2::-1]
    return ((sums.cumsum(axis=0)[:-1] ** 2).sum(axis=1) / (left * right)).max(initial=0)


@pytest.mark.parametrize("n_classes", [0, 2, 11])
@pytest.mark.parametrize("n_features", range(1, 10))
def test_fixed_point_sums_find_the_splits_of_float_sums_in_every_slot_and_size_of_node(n_classes, n_features):
    rng = np.random.default_rng(n_features)
    sizes = rng.permutation([2, 9, 20, 70, 255, 255, 256, 700, 3000])[:n_features]
    columns = [rng.integers(0, size, 1500) for size in sizes]
    score = sum(column / size for column, size in zip(columns, sizes, strict=True)) + rng.normal(size=1500)
    target = score.argsort().argsort() * n_classes // 1500 if n_classes else score
    n_categories = sizes * (rng.random(n_features) < 0.5) * (n_classes <= 2)
    data = table_of(columns, target, n_classes, n_categories=n_categories.tolist())
    data = replace(data, weights=rng.lognormal(0, 2, 1500))
    tree = grow(data)
    gains, rows = tree.gains(), rows_by_node(tree, data.matrix())
    for node in np.argsort(-tree.samples)[np.geomspace(1, tree.n_nodes, 25).astype(int) - 1]:
        best = max(float_gain(data, rows[node], feature) for feature in range(n_features))
        assert gains[node] == pytest.approx(best, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_light_rows_get_the_tree_that_they_would_have_alone(n_classes):
    light = random_table(0, n_classes, 300, missing=0)
    light = replace(light, weights=light.weights * 1e-15)
    # Rows ten billion times as heavy lie on either side of the light ones, in a feature of their own.
    both = light.subset(np.r_[:300, 0, 0, 0, 0])
    sides, target = np.r_[np.zeros(300), -2, -1, 1, 2], np.r_[light.target, 0, 1, 0, 1]
    both = replace(
        both,
        columns=[*both.columns, sides],
        n_categories=np.append(both.n_categories, np.int32(0)),
        target=target,
        weights=np.r_[light.weights, np.full(4, 1e-5)],
    )
    scores = Predictor(grow(both), both.n_categories).predict(both.matrix())
    alone = Predictor(grow(light), light.n_categories).predict(light.matrix())
    np.testing.assert_allclose(scores[:300], alone, atol=1e-9)


@pytest.mark.parametrize("n_rows", [400, 6000, 70_000])
@pytest.mark.parametrize("max_bins", [None, 16])
def test_rows_score_into_the_leaves_that_counted_them_at_every_code_width(n_rows, max_bins):
    data = random_table(1, 2, n_rows, missing=0.01)
    tree = grow(data, max_bins=max_bins)
    leaves = Predictor(tree, data.n_categories).leaves(data.matrix())[0]
    assert np.array_equal(np.bincount(leaves, minlength=tree.n_nodes), tree.samples * (tree.n_children == 0))


def test_the_limits_hold():
    data = random_table(0, 2, 600)
    tree = grow(data, min_leaf=9, max_depth=4, min_split=50, min_decrease=0.004)
    splits = tree.n_children > 0
    assert tree.samples.min() >= 9
    assert tree.samples[splits].min() >= 50
    assert tree.depths().max() == 4
    assert (tree.gains() * tree.weight / tree.weight[0])[splits].min() >= 0.004


def test_a_threshold_is_the_midpoint_of_its_neighbours_in_the_node():
    data = table_of([[0, 0, 1, 1, 1], [264.6, 264.7, 264.61, 264.62, 264.69]], [0, 1, 50, 50, 50], 0)
    assert grow(data).threshold[:2].tolist() == [0.5, 264.65]


@pytest.mark.parametrize(
    "pair", [(1.0, 1 + 1e-9), (1.0, np.nextafter(1, 2)), (99999999, 1e8), (-1.7e308, 1.7e308), (0, 5e-324)]
)
def test_neighbouring_values_are_told_apart(pair):
    data = table_of([pair], [0, 1], 2)
    assert Predictor(grow(data), data.n_categories).predict(data.matrix()).tolist() == [[1, 0], [0, 1]]


def test_a_large_mean_does_not_hide_a_small_step():
    data = table_of([np.arange(100)], 1e12 + (np.arange(100) >= 37) / 8, 0)
    tree = grow(data)
    assert (tree.threshold[0], tree.n_leaves) == (36.5, 2)


def test_missingness_alone_is_split_on():
    tree = grow(table_of([[1, 1, np.nan, np.nan, np.nan]], [0, 0, 1, 1, 1], 2))
    assert (tree.threshold[0], tree.missing_child[0], tree.n_leaves) == (np.inf, 1, 2)


def test_values_that_never_came_to_a_node_follow_its_larger_side():
    data = table_of([[0, 1, 1]], [0, 1, 1], 2, n_categories=[3])
    scores = Predictor(grow(data), data.n_categories).predict(np.array([[2], [np.nan]]))
    assert scores.tolist() == [[0, 1], [0, 1]]


def test_a_chain_stops_at_the_depth_limit():
    tree = grow(table_of([np.arange(1000)], np.arange(1000) % 2, 2))
    assert tree.depths().max() == MAX_DEPTH


def test_a_tree_outgrows_its_first_capacity_for_category_tables():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 5000, 4000)
    data = table_of([codes], rng.normal(size=5000)[codes], 0, n_categories=[5000])
    tree = grow(data)
    assert len(tree.branches) > 1 << 21
    assert Predictor(tree, data.n_categories).predict(data.matrix())[:, 0] == pytest.approx(data.target)


def test_a_tree_far_larger_than_those_before_it_is_grown_whole():
    data = random_table(0, 2, 600)
    search = SplitParams(Criterion(False, 2, 1), data.monotone_constraints, 5, False, 9999, 12)
    task = GrowerConfig(search, StoppingRules(MAX_DEPTH, 2, 0.0, 0.0), Control().stop_flag)
    grower = HistogramGrower(bin_columns(data, None, Control()), data.target, data.weights, task)
    draws, seeds = np.ones((1, 600), np.uint8), np.zeros(1, np.uint64)
    assert grower.grow(draws, np.array([[3]], np.int32), seeds).n_nodes < 8
    assert_same_trees(grower.grow(draws, np.arange(5, dtype=np.int32)[None], seeds), grow(data))


@pytest.mark.parametrize("n_categories", [15, 16, 17, 256, 257])
def test_categories_are_cut_where_a_plain_sort_by_their_means_gains_most(n_categories):
    rng = np.random.default_rng(n_categories)
    codes = np.arange(4 * n_categories) % n_categories
    data = table_of([codes], rng.integers(0, 3, len(codes)), 0, n_categories=[n_categories])
    ranks = np.bincount(codes, data.target).argsort().argsort()
    as_number = table_of([ranks[codes]], data.target, 0)
    best = best_gain(as_number, np.arange(len(codes)), 0, "variance")
    assert grow(data, max_depth=1).gains()[0] == pytest.approx(best)


@pytest.mark.parametrize("max_bins", [2, 7, 255, None])
@pytest.mark.parametrize("n_values", [0, 1, 200, 5000])
def test_bins_hold_each_value_once_and_none_of_several_values_is_overfull(n_values, max_bins):
    values = np.append(np.random.default_rng(0).lognormal(2, 3, n_values).round(), np.nan)
    lowest, highest = bin_edges(values, max_bins)
    distinct, counts = np.unique(values[:-1], return_counts=True)
    inside = (lowest[:, None] <= distinct) & (distinct <= highest[:, None])
    assert np.all(inside.sum(axis=0) == 1)
    assert np.isin([lowest, highest], distinct).all()
    if len(distinct) <= (max_bins or n_values):
        assert len(lowest) == len(distinct)
    else:
        assert len(lowest) <= max_bins
        but_the_last = inside & (distinct < highest[:, None])
        assert (but_the_last @ counts).max() <= n_values / max_bins


def test_a_very_common_value_leaves_the_other_bins_to_the_rest():
    values = np.concatenate([np.zeros(9000), np.arange(1.0, 1001)])
    binned = bin_columns(table_of([values], values, 0), 101, Control())
    assert binned.lowest[0] == binned.highest[0] == 0
    assert len(binned.lowest) >= 99
    assert (binned.highest - binned.lowest).max() <= 11


@pytest.mark.parametrize(("n_classes", "criterion"), TASKS[:4])
def test_competing_splits_are_the_best_splits_of_the_other_features(n_classes, criterion):
    data, params = random_table(3, n_classes), CartConfig(criterion, 3, 10, 1, cp=0.0, cv_folds=0)
    cart = fit_cart(data, params, 0, Control())
    tree, competitors = cart.tree, find_competing_splits(cart, data, params, Control())
    rows = rows_by_node(tree, data.matrix())
    for node in np.flatnonzero(tree.n_children):
        others = [best_gain(data, rows[node], f, criterion) for f in range(5) if f != tree.feature[node]]
        found = competitors.stumps.gains()[competitors.stumps.roots[competitors.nodes == node]]
        assert found == pytest.approx([gain for gain in sorted(others)[::-1][:3] if gain > 1e-12])


def test_a_stop_ends_the_fit():
    control = Control(on_progress=lambda fraction: fraction > 0.2 and control.stop())
    with pytest.raises(Stopped):
        fit_cart(random_table(0, 2), CartConfig(), 0, control)
