"""Tests of a forest's sampling, tuning and out-of-bag scores."""

from dataclasses import replace

import numpy as np
import pytest

from app.engine.control import Control
from app.engine.explain.importance import impurity_importance
from app.engine.inference.predictor import Predictor
from app.engine.learners.cart.fit import CartConfig, fit_cart
from app.engine.learners.forest.fit import ForestConfig, fit_forest
from app.engine.learners.forest.out_of_bag import score_out_of_bag
from tests.engine.tables import assert_same_trees, random_table, table_of, walk


def in_bag_of(forest, data):
    return np.unpackbits(forest.in_bag, axis=1, count=data.n_rows, bitorder="little").astype(bool)


def truth_of(data):
    return np.eye(data.n_classes)[data.target.astype(int)] if data.n_classes else data.target[:, None]


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_scoring_matches_a_naive_traversal(n_classes):
    data = random_table(0, n_classes, 300)
    trees = fit_forest(data, ForestConfig(n_trees=7), 0, Control()).trees
    matrix = random_table(1, n_classes, 2500).matrix()
    leaves = np.array([[walk(trees, root, row)[-1] for row in matrix] for root in trees.roots])
    predictor = Predictor(trees, data.n_categories)
    assert np.array_equal(predictor.leaves(matrix), leaves)
    scores = predictor.predict(matrix, Control(threads=2))
    np.testing.assert_allclose(scores, trees.value[leaves].mean(axis=0), atol=1e-12)
    assert np.array_equal(predictor.predict(matrix[2400:2401])[0], scores[2400])


@pytest.mark.parametrize("n_classes", [0, 2, 13])
@pytest.mark.parametrize("factor", [2.0**-50, 2.0**50])
def test_the_unit_of_the_weights_does_not_change_the_trees(n_classes, factor):
    data = random_table(0, n_classes, 3000)
    plain, scaled = (
        fit_forest(each, ForestConfig(n_trees=3, min_samples_split=2), 1, Control()).trees
        for each in (data, replace(data, weights=data.weights * factor))
    )
    assert_same_trees(plain, scaled._replace(weight=scaled.weight / factor))


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_threads_and_tuning_leave_no_trace_in_the_forest(n_classes):
    data = random_table(0, n_classes, 40_000)
    tuned = fit_forest(data, ForestConfig(n_trees=18), 3, Control(threads=2))
    assert tuned.params.min_samples_split > 2
    assert_same_trees(tuned.trees, fit_forest(data, ForestConfig(n_trees=18), 3, Control(threads=1)).trees)
    assert_same_trees(tuned.trees, fit_forest(data, tuned.params, 3, Control(threads=2)).trees)


@pytest.mark.parametrize(("with_replacement", "seen"), [(True, 1 - np.exp(-0.5)), (False, 0.5)])
def test_each_tree_draws_its_own_rows_and_features(with_replacement, seen):
    data = random_table(0, 2, 2000, weighted=False)
    params = ForestConfig(n_trees=40, sample_fraction=0.5, replace=with_replacement, features_per_tree=2)
    forest = fit_forest(data, params, 0, Control())
    trees, in_bag = forest.trees, in_bag_of(forest, data)
    assert (trees.weight[trees.roots] == 1000).all()
    assert np.array_equal(trees.samples[trees.roots], in_bag.sum(axis=1))
    assert in_bag[:, :1000].mean() == pytest.approx(seen, abs=0.01)
    assert in_bag[:, 1000:].mean() == pytest.approx(seen, abs=0.01)
    used = [frozenset(trees.feature[trees.nodes_of(k)]) - {-1} for k in range(40)]
    assert max(map(len, used)) == 2
    assert len(set(used)) >= 8


@pytest.mark.parametrize(("n_classes", "voting"), [(0, "soft"), (2, "soft"), (3, "majority")])
def test_out_of_bag_scores_use_only_the_trees_that_never_saw_the_row(n_classes, voting):
    data = random_table(0, n_classes, 2100)
    forest = fit_forest(data, ForestConfig(n_trees=6, voting=voting), 0, Control())
    predictor = Predictor(forest.trees, data.n_categories, voting == "majority")
    result = score_out_of_bag(predictor, data, forest.in_bag, Control())
    values, out = predictor.values[predictor.leaves(data.matrix())], ~in_bag_of(forest, data)
    assert result.n_trees.tolist() == [1, 2, 3, 4, 5, 6]
    for point, n_trees in enumerate(result.n_trees):
        counts = out[:n_trees].sum(axis=0)
        scores = (values * out[..., None])[:n_trees].sum(axis=0)[counts > 0] / counts[counts > 0, None]
        assert result.rows[point] == len(scores)
        errors = ((scores - truth_of(data)[counts > 0]) ** 2).sum(axis=1)
        weights = data.weights[counts > 0]
        assert result.squared_error[point] == pytest.approx(np.average(errors, weights=weights))
        if n_classes:
            is_wrong = scores.argmax(1) != data.target[counts > 0]
            assert result.error[point] == pytest.approx(np.average(is_wrong, weights=weights))
    np.testing.assert_allclose(result.predictions[counts > 0], scores)
    assert np.isnan(result.predictions[counts == 0]).all()


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_loss_of_each_node_size_is_that_of_a_forest_grown_at_it(n_classes):
    data = random_table(0, n_classes, 400)
    tried = fit_forest(data, ForestConfig(n_trees=20), 0, Control()).node_sizes
    for size, loss in zip(*tried, strict=True):
        forest = fit_forest(data, ForestConfig(n_trees=20, min_samples_split=int(size)), 0, Control())
        values = forest.trees.value[Predictor(forest.trees, data.n_categories).leaves(data.matrix())]
        out = ~in_bag_of(forest, data)
        rows = np.flatnonzero(out.sum(axis=0) > 1)
        losses = []
        for row in rows:
            votes = values[out[:, row], row]
            noise = votes.var(axis=0, ddof=1).sum() * (1 / len(votes) - 1 / 20)
            losses.append(((votes.mean(axis=0) - truth_of(data)[row]) ** 2).sum() - noise)
        both_classes = 2 if n_classes == 2 else 1  # the Brier score of two classes counts only one
        assert loss * both_classes == pytest.approx(np.average(losses, weights=data.weights[rows]))


def test_a_forest_with_no_row_out_of_bag_is_grown_in_full():
    forest = fit_forest(random_table(0, 2), ForestConfig(n_trees=3, replace=False), 0, Control())
    assert (forest.node_sizes, forest.params.min_samples_split) == (None, 2)


def fit_and_score(learner, data):
    train, test = data.subset(slice(6000)), data.subset(slice(6000, None))
    if learner == "cart":
        trees = fit_cart(train, CartConfig(), 0, Control()).tree
    else:
        trees = fit_forest(train, ForestConfig(n_trees=40, max_features=2), 0, Control()).trees
    scores = Predictor(trees, data.n_categories).predict(test.matrix())
    return ((scores - truth_of(test)) ** 2).sum(axis=1).mean(), impurity_importance(trees, data.n_features)


@pytest.mark.parametrize("learner", ["cart", "forest"])
@pytest.mark.parametrize("n_classes", [0, 2, 26])
@pytest.mark.parametrize("n_categories", [100, 1000])
def test_many_categories_that_predict_nothing_cost_nothing(learner, n_classes, n_categories):
    data = random_table(0, n_classes, 12_000, weighted=False)
    noise = np.random.default_rng(1).integers(0, n_categories, data.n_rows).astype(np.int32)
    sizes = np.array([*data.n_categories, n_categories], np.int32)
    noisy = replace(data, columns=[*data.columns, noise], n_categories=sizes)
    constant = replace(noisy, columns=[*data.columns, noise * 0])  # takes as many of a forest's draws
    loss, importance = fit_and_score(learner, noisy)
    assert loss < fit_and_score(learner, constant)[0] * 1.005
    assert importance[-1] < 0.01


@pytest.mark.parametrize("learner", ["cart", "forest"])
def test_many_categories_that_do_predict_are_used(learner):
    rng = np.random.default_rng(0)
    region, other = rng.integers(0, 300, 12_000), rng.normal(size=12_000)
    target = rng.normal(size=300)[region] + other + rng.normal(size=12_000)
    loss, _ = fit_and_score(learner, table_of([region, other], target, 0, n_categories=[300, 0]))
    assert loss < 1.35  # 1 is the noise, and 2 what is left without the regions


def test_tuning_finds_that_one_useful_feature_among_many_needs_many_tries():
    columns = np.random.default_rng(0).normal(size=(30, 1000))
    data = table_of(columns, columns[0] > 0, 2)
    tuned = fit_forest(data, ForestConfig(n_trees=20, max_features="tune"), 0, Control())
    assert tuned.params.max_features == min(tuned.trials, key=lambda trial: trial.loss).max_features > 10
    assert {1, 5, 30} <= {trial.max_features for trial in tuned.trials}
    assert_same_trees(tuned.trees, fit_forest(data, tuned.params, 0, Control()).trees)


def test_a_large_table_gets_the_largest_node_size_that_is_nearly_the_best():
    forest = fit_forest(random_table(0, 2, 50_000), ForestConfig(n_trees=12), 0, Control())
    excess = dict(
        zip(
            forest.node_sizes.sizes,
            forest.node_sizes.losses / forest.node_sizes.losses.min() - 1,
            strict=True,
        )
    )
    chosen = forest.params.min_samples_split
    assert 0 < excess[chosen] <= 0.005 < min(more for size, more in excess.items() if size > chosen)
