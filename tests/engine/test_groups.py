"""Tests of groups of dependent rows in holdouts and folds."""

from dataclasses import replace

import numpy as np
import pytest

from app.engine.control import Control
from app.engine.data import TrainingSet, assign_folds
from app.engine.groups import design_effect, draw_group_holdout, merge_groups
from app.engine.learners.c50.fit import C50Config, fit_c50
from app.engine.learners.cart.fit import CartConfig, fit_cart
from app.engine.learners.forest.fit import ForestConfig, fit_forest


def is_undivided(groups, sides):
    return len(set(zip(groups, sides, strict=True))) == len(set(groups))


def customers(seed, n_rows=3000):
    rng = np.random.default_rng(seed)
    groups = rng.integers(n_rows // 4, size=n_rows, dtype=np.int32)
    return groups, (rng.random(n_rows) < 0.1).astype(np.int32)


def weak_signal(n_rows=600):
    rng = np.random.default_rng(0)
    columns = [*rng.normal(size=(4, n_rows)), rng.integers(100, size=n_rows, dtype=np.int32)]
    target = (columns[0] + 2 * rng.normal(size=n_rows) > 0) * 1.0
    return TrainingSet(columns, np.array([0, 0, 0, 0, 100], np.int32), target, 2, np.ones(n_rows))


def copied(data, times):
    origins = np.tile(np.arange(data.n_rows), times)
    return replace(data.subset(origins), groups=origins.astype(np.int32))


@pytest.mark.parametrize("seed", range(5))
def test_merged_groups_are_the_connected_rows(seed):
    first, second = np.random.default_rng(seed).integers(150, size=(2, 200), dtype=np.int32)
    linked = (first[:, None] == first) | (second[:, None] == second)
    for _ in range(8):
        linked = linked @ linked
    merged = merge_groups(first, second)
    np.testing.assert_array_equal(merged[:, None] == merged, linked)


@pytest.mark.parametrize("seed", range(3))
def test_a_holdout_takes_whole_groups_and_its_share_of_each_class(seed):
    groups, classes = customers(seed)
    held = draw_group_holdout(groups, classes, 0.2, seed)
    assert is_undivided(groups, held)
    assert held.mean() == pytest.approx(0.2, abs=0.003)
    assert held[classes == 1].mean() == pytest.approx(0.2, abs=0.03)


def test_a_huge_group_and_the_last_rows_of_a_class_stay_in_training():
    groups, classes = customers(0)
    groups[:1200], groups[-3:], classes[-3:] = 0, 1, 2
    for seed in range(10):
        held = draw_group_holdout(groups, classes, 0.55, seed)
        assert not held[:1200].any() and not held[-3:].any() and held.mean() > 0.3


def test_folds_take_whole_groups_and_even_shares():
    groups, classes = customers(0)
    folds = assign_folds(classes * 1.0, 2, 5, 0, groups)
    assert is_undivided(groups, folds)
    assert np.bincount(folds) == pytest.approx(600, rel=0.02)
    assert np.bincount(folds, classes) == pytest.approx(classes.sum() / 5, rel=0.2)


def test_the_design_effect_counts_only_rows_whose_targets_go_together():
    assert copied(weak_signal(), 3).design_effect == pytest.approx(3)
    groups, classes = customers(0, 30_000)
    assert design_effect(groups, classes * 1.0, 2, np.ones(len(groups))) < 1.1


@pytest.mark.parametrize("with_replacement", [True, False])
def test_a_forest_draws_whole_groups(with_replacement):
    data, params = copied(weak_signal(), 3), ForestConfig(sample_fraction=0.6, replace=with_replacement)
    forest = fit_forest(data, params, 0, Control())
    in_bag = np.unpackbits(forest.in_bag, axis=1, count=data.n_rows, bitorder="little").reshape(100, 3, -1)
    assert (in_bag == in_bag[:, :1]).all()
    assert in_bag.mean() == pytest.approx(1 - np.exp(-0.6) if with_replacement else 0.6, abs=0.01)
    assert forest.params.min_samples_split >= 45


def test_large_groups_overflow_no_count():
    rng, n_rows = np.random.default_rng(0), 45_000
    groups = np.arange(n_rows, dtype=np.int32) // 9000
    town = groups * 6 + rng.integers(6, size=n_rows, dtype=np.int32)
    town[rng.random(n_rows) < 0.95] = 0
    target = (rng.random(n_rows) < 0.4 + 0.08 * (town % 2)) * 1.0
    data = TrainingSet([town], np.array([30], np.int32), target, 2, np.ones(n_rows), groups=groups)
    params = ForestConfig(n_trees=40, min_samples_split=2, max_depth=1)
    counted, summed = (
        fit_forest(replace(data, weights=weight * data.weights), params, 0, Control()).trees
        for weight in (1, 2)
    )
    np.testing.assert_array_equal(counted.samples, summed.samples)


def test_copies_do_not_lead_pruning_to_keep_noise():
    data = copied(weak_signal(), 5)
    grouped, ungrouped = (
        fit_cart(each, CartConfig(), 0, Control()).tree for each in (data, replace(data, groups=None))
    )
    assert grouped.n_leaves <= 10 and ungrouped.n_leaves > 50


@pytest.mark.parametrize("params", [{}, {"winnow": True}, {"rules": True}, {"trials": 3}])
def test_c50_grows_no_more_from_copies_than_from_the_originals(params):
    data = weak_signal()
    once, often = (fit_c50(each, C50Config(**params), 0, Control()) for each in (data, copied(data, 4)))
    assert often.trees.n_leaves <= once.trees.n_leaves + 2
    assert 4 not in often.trees.feature  # the many categories that tell nothing
