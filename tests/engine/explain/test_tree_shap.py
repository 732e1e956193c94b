"""Tests of Shapley values, against the sum over all subsets of features."""

from itertools import combinations
from math import comb

import numpy as np
import pytest

from app.engine.control import Control
from app.engine.explain.tree_shap import Explainer
from app.engine.inference.predictor import Predictor
from app.engine.learners.c50.fit import C50Config, fit_c50
from app.engine.learners.forest.fit import ForestConfig, fit_forest
from app.engine.tree.nodes import ALL_BRANCHES
from tests.engine.growing.test_grower import grow
from tests.engine.tables import child_for, random_table, table_of


def expectation(predictor, weights, node, row, known):
    trees = predictor.trees
    if not trees.n_children[node]:
        return predictor.values[node]
    spreads = np.isnan(row[trees.feature[node]]) and trees.missing_child[node] == ALL_BRANCHES
    if trees.feature[node] in known and not spreads:
        return expectation(predictor, weights, child_for(trees, node, row), row, known)
    children = trees.first_child[node] + np.arange(trees.n_children[node])
    shares = (trees.weight if trees.feature[node] in known else weights)[children]
    return np.average([expectation(predictor, weights, c, row, known) for c in children], 0, shares)


def brute_force(predictor, weights, row):
    """Return the baseline [output] and the Shapley values [feature, output], by their definition."""
    trees, n = predictor.trees, len(row)
    worth = {
        frozenset(known): np.average(
            [expectation(predictor, weights, r, row, known) for r in trees.roots], 0, trees.tree_weight
        )
        for size in range(n + 1)
        for known in combinations(range(n), size)
    }
    values = [
        sum(
            (worth[known | {f}] - worth[known]) / (n * comb(n - 1, len(known)))
            for known in worth
            if f not in known
        )
        for f in range(n)
    ]
    return worth[frozenset()], np.array(values)


def assert_matches_brute_force(predictor, matrix, weights=None):
    explainer = Explainer(predictor, weights)
    weights = predictor.trees.weight if weights is None else weights
    outputs = np.arange(len(matrix)) % predictor.values.shape[1]
    for row, output, found in zip(matrix, outputs, explainer.contributions(matrix, outputs), strict=True):
        baseline, values = brute_force(predictor, weights, row)
        np.testing.assert_allclose(explainer.baseline, baseline, rtol=0, atol=1e-12)
        np.testing.assert_allclose(found, values[:, output], rtol=0, atol=1e-12)


@pytest.mark.parametrize(("n_classes", "majority"), [(0, False), (2, False), (4, False), (4, True)])
def test_values_are_those_of_the_sum_over_all_subsets(n_classes, majority):
    data = random_table(0, n_classes, 80)
    trees = fit_forest(data, ForestConfig(n_trees=3, min_samples_split=2), 0, Control()).trees
    assert_matches_brute_force(Predictor(trees, data.n_categories, majority), data.matrix(slice(6)))


def test_weighted_trees_that_spread_missing_values():
    data = random_table(0, 3, 80, missing=0.4)
    trees = fit_forest(data, ForestConfig(n_trees=3, min_samples_split=4), 0, Control()).trees
    trees.missing_child[trees.n_children > 0] = ALL_BRANCHES
    trees.tree_weight[:] = [1, 0.3, 2]
    assert_matches_brute_force(Predictor(trees, data.n_categories), data.matrix(slice(6)))


def test_splits_with_many_children_averaged_over_by_other_weights_than_those_that_spread_a_missing_value():
    data = random_table(1, 3, 600, missing=0.25)
    trees = fit_c50(data, C50Config(trials=2, group_categories=False), 0, Control()).trees
    assert trees.n_children.max() == 6
    weights = trees.weight * np.random.default_rng(0).lognormal(size=trees.n_nodes)
    assert_matches_brute_force(Predictor(trees, data.n_categories), data.matrix(slice(12)), weights)


def test_a_branch_of_next_to_no_weight():
    data = table_of([[0, 1, 2, 3], [0, 1, 0, 1]], [1, 5, 2, 9], 0)
    trees = grow(data)
    trees.weight[2::2] *= 1e-30
    assert_matches_brute_force(Predictor(trees, data.n_categories), data.matrix())


@pytest.mark.parametrize("columns", [np.eye(120), [np.arange(120)]], ids=["many features", "one feature"])
def test_contributions_add_up_at_the_depth_limit(columns):
    data = table_of(columns, np.arange(120) % 2 + 1.5 ** np.arange(120) / 1.5**119 * (len(columns) > 1), 0)
    predictor = Predictor(grow(data), data.n_categories)
    assert predictor.trees.depths().max() >= 50
    explainer, matrix = Explainer(predictor), data.matrix()
    found = explainer.contributions(matrix, np.zeros(120, int), Control(threads=2))
    np.testing.assert_allclose(
        explainer.baseline + found.sum(axis=1), predictor.predict(matrix)[:, 0], atol=1e-10
    )
    assert np.array_equal(explainer.contributions(matrix[77:78], np.zeros(1, int))[0], found[77])


def test_leaves_below_few_features_and_below_many_each_count_once():
    data = table_of(np.tri(41, 40, -1).T, 4.0 ** -np.arange(41), 0)  # row k starts with k ones
    trees = grow(data)
    assert trees.feature[trees.n_children > 0].tolist() == list(range(40))
    trees.weight[:], trees.value[:] = 1.0, 0.0
    leaves, expected = np.flatnonzero(trees.n_children == 0), np.zeros(40)
    trees.value[leaves[-1]], expected[:] = 1.0, (1 - 0.5**40) / 40
    for n in (10, 16, 17, 32, 33):
        # The row passes n - 1 even splits towards this leaf, and fails the last.
        trees.value[leaves[n - 1]] = 2.0**n
        failed = -sum(2**known for known in range(n)) / n
        expected[:n] += [(-1 - failed) / (n - 1)] * (n - 1) + [failed]
    found = Explainer(Predictor(trees, data.n_categories)).contributions(np.ones((1, 40)), np.zeros(1, int))
    np.testing.assert_allclose(found[0], expected, rtol=1e-11)


def test_a_category_that_the_model_lacks_is_explained_as_it_is_scored():
    data = random_table(2, 2, 300)
    predictor, matrix = Predictor(grow(data), data.n_categories), data.matrix(slice(30))
    matrix[:, 3], matrix[::2, 4] = 3, -1
    explainer = Explainer(predictor)
    found = explainer.contributions(matrix, np.ones(30, int))
    assert explainer.baseline[1] + found.sum(axis=1) == pytest.approx(predictor.predict(matrix)[:, 1])
    assert not np.isnan(matrix[:, 3]).any()


def test_a_lone_leaf_owes_nothing_to_any_feature():
    data = table_of([[1, 2]], [3, 3], 0)
    explainer = Explainer(Predictor(grow(data), data.n_categories))
    assert explainer.baseline.tolist() == [3]
    assert explainer.contributions(data.matrix(), np.zeros(2, int)).tolist() == [[0], [0]]
