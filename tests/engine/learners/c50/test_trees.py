"""Tests of C5.0's trees: their splits, pruning and predictions."""

from dataclasses import replace

import numpy as np
import pytest

from app.engine.control import Control, Stopped
from app.engine.explain.importance import impurity_importance
from app.engine.inference.predictor import Predictor
from app.engine.inference.rule_sets import RulePredictor
from app.engine.learners.c50.competing_splits import compare_splits
from app.engine.learners.c50.fit import C50Config, fit_c50
from app.engine.learners.c50.tree.pruning import at_confidence, prune_locally_and_globally
from app.engine.tree.nodes import ALL_BRANCHES, empty_tree
from tests.engine.tables import assert_same_trees, child_for, random_table, table_of

KINDS = [{}, {"trials": 5}, {"rules": True}, {"rules": True, "trials": 5}, {"winnow": True}]


def fit(data, threads=1, **params):
    return fit_c50(data, C50Config(**params), 0, Control(threads))


def predictor_for(data, **params):
    kind = RulePredictor if params.get("rules") else Predictor
    return kind(fit(data, **params).trees, data.n_categories, costs=data.costs)


def leaves_by_recursion(trees, node, row, weight):
    if not trees.n_children[node]:
        return {node: weight}
    if not np.isnan(row[trees.feature[node]]) or trees.missing_child[node] != ALL_BRANCHES:
        return leaves_by_recursion(trees, child_for(trees, node, row), row, weight)
    found = {}
    for child in range(trees.first_child[node], trees.first_child[node] + trees.n_children[node]):
        found |= leaves_by_recursion(trees, child, row, weight * trees.weight[child] / trees.weight[node])
    return found


@pytest.mark.parametrize("trials", [1, 4])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_prediction_is_the_weighted_mean_of_every_leaf_that_the_row_reaches(n_classes, trials):
    data = random_table(1, n_classes, n_rows=800, missing=0.2)
    predictor = predictor_for(data, trials=trials)
    trees, matrix = predictor.trees, np.vstack([data.matrix(slice(60)), np.full(5, np.nan)])
    assert trees.n_trees == trials
    for row, prediction in zip(matrix, predictor.predict(matrix), strict=True):
        expected = {}
        for root, say in zip(trees.roots, trees.tree_weight / trees.tree_weight.sum(), strict=True):
            expected |= leaves_by_recursion(trees, root, row, say)
        numbers, leaves, weights = predictor.weighted_leaves(row)
        assert dict(zip(leaves, weights, strict=True)) == pytest.approx(expected)
        assert all(leaf in trees.nodes_of(number) for number, leaf in zip(numbers, leaves, strict=True))
        assert weights.sum() == pytest.approx(1)
        assert weights @ trees.value[leaves] == pytest.approx(prediction)
        assert predictor.predict(row[None])[0].tolist() == prediction.tolist()
    assert len(leaves) > 2 * trials


@pytest.mark.parametrize("params", [{}, {"trials": 3}])
def test_nodes_hold_the_true_counts_whatever_steered_the_tree(params):
    data = replace(random_table(2, 3, 600, missing=0), costs=np.array([[0, 1, 1], [4, 0, 4], [1, 2, 0.0]]))
    predictor = predictor_for(data, **params)
    trees, expected = predictor.trees, np.zeros((predictor.trees.n_nodes, 3))
    ends = predictor.leaves(data.matrix())
    for leaves in ends:
        np.add.at(expected, (leaves, data.target.astype(int)), data.weights)
    is_leaf = trees.n_children == 0
    assert trees.class_weights()[is_leaf] == pytest.approx(expected[is_leaf])
    assert np.array_equal(trees.samples[is_leaf], np.bincount(ends.ravel())[is_leaf])
    assert (trees.samples > 0).all()
    assert ((trees.value > 0) & (trees.value < 1)).all()


def test_a_clean_split_of_two_even_classes_gains_one_bit_and_is_smoothed():
    tree = fit(table_of([[1.0] * 8 + [1 + 1e-9] * 8], [0] * 8 + [1] * 8, 2)).trees
    assert tree.gains().tolist() == pytest.approx([1, 0, 0])
    assert tree.value[1].tolist() == pytest.approx([0.9, 0.1])


@pytest.mark.parametrize(
    ("leaves", "kept"),
    [([[6, 0], [9, 0], [0, 1]], False), ([[6, 0], [9, 0], [0, 5]], True), ([[30, 20], [24, 26]], False)],
)
def test_a_split_stays_only_if_its_pessimistic_errors_are_fewer(leaves, kept):
    tree = empty_tree(len(leaves) + 1, 2, 0)
    tree.n_children[:] = [len(leaves)] + [0] * len(leaves)
    tree.first_child[:] = 1
    cases = np.array([np.sum(leaves, axis=0), *leaves], float)
    assert prune_locally_and_globally(tree, cases, at_confidence(0.25), None)[0] == kept


def test_lower_confidence_and_more_cases_give_smaller_trees():
    data = random_table(3, 3, 3000, missing=0, weighted=False)
    sizes = [fit(data, confidence=level).trees.n_leaves for level in (0.001, 0.25, 0.9)]
    assert sizes[0] < sizes[1] < sizes[2]
    coarse = fit(data, min_cases=100).trees
    assert (np.bincount(coarse.parents()[1:], coarse.samples[1:] >= 100)[coarse.parents()[1:]] >= 2).all()


@pytest.mark.parametrize("params", KINDS)
@pytest.mark.parametrize(("present", "missing_value", "n_categories"), [(1, np.nan, 0), (0, -1, 1)])
def test_a_column_of_ones_and_missing_values_is_split_on(params, present, missing_value, n_categories):
    data = table_of([[present] * 30 + [missing_value] * 20], [0] * 30 + [1] * 20, 2, [n_categories])
    assert np.array_equal(predictor_for(data, **params).predict(data.matrix()).argmax(axis=1), data.target)


@pytest.mark.parametrize("params", KINDS)
@pytest.mark.parametrize("column", [[1.0] * 6, [np.nan] * 6])
def test_with_nothing_to_split_on_the_prediction_is_the_base_rate(params, column):
    data = table_of([column], [0, 0, 0, 0, 1, 1], 3)
    assert predictor_for(data, **params).predict(np.ones((1, 1)))[0] == pytest.approx([2 / 3, 1 / 3, 0])


@pytest.mark.parametrize("params", [{}, {"rules": True}])
def test_a_very_deep_tree_predicts(params):
    values = np.arange(3000)
    data = table_of([values], values // 30 % 2, 2)
    predicted = predictor_for(data, **params).predict(data.matrix(slice(600))).argmax(axis=1)
    assert np.array_equal(predicted, data.target[:600])


@pytest.mark.parametrize("params", KINDS)
def test_the_model_is_the_same_on_any_number_of_threads(params):
    data = random_table(4, 3, 32_000)
    assert_same_trees(fit(data, 1, **params).trees, fit(data, 3, **params).trees)


@pytest.mark.parametrize("params", KINDS)
def test_the_unit_of_the_weights_changes_nothing(params):
    data = random_table(5, 2, 500)
    scaled = replace(data, weights=data.weights * 1e-7)
    first, second = (predictor_for(table, **params).predict(data.matrix()) for table in (data, scaled))
    assert first == pytest.approx(second)


@pytest.mark.parametrize("params", KINDS)
def test_a_costly_class_is_missed_less_often(params):
    data = random_table(6, 2, 2000, weighted=False)

    def misses(table):
        predictor = predictor_for(table, **params)
        return np.sum((predictor.predict_class(predictor.predict(data.matrix())) == 0) & (data.target == 1))

    assert misses(replace(data, costs=np.array([[0, 1], [8, 0.0]]))) < misses(data) / 2


def test_boosting_says_why_it_stopped_early():
    separable = fit(table_of([np.arange(40)], np.arange(40) // 20, 2), trials=10)
    hopeless = fit(table_of([np.zeros(40)], np.arange(40) % 2, 2), trials=10)
    assert (separable.trials, separable.early_stop) == (1, "too_accurate")
    assert (hopeless.trials, hopeless.early_stop) == (1, "too_inaccurate")
    assert fit(random_table(7, 2, 1000), trials=3)[1:3] == (3, None)


def test_winnowing_drops_noise_and_keeps_what_predicts():
    columns = np.random.default_rng(0).normal(size=(8, 2000))
    model = fit(table_of(list(columns), (columns[2] > 0) & (columns[5] > -0.5), 2), winnow=True)
    assert model.winnowed.tolist() == [0, 1, 3, 4, 6, 7]
    assert np.flatnonzero(impurity_importance(model.trees, 8)).tolist() == [2, 5]


def test_competing_splits_are_other_features_splits_of_the_same_rows():
    data = random_table(8, 3, 1500)
    model = fit(data)
    tree, ((nodes, stumps), competitor_ratios, ratios) = (
        model.trees,
        compare_splits(model.pruned, data, Control(1)),
    )
    assert (stumps.feature[stumps.roots] != tree.feature[nodes]).all()
    assert stumps.counts[stumps.roots] == pytest.approx(tree.counts[nodes])
    assert stumps.sum_children(stumps.weight)[stumps.roots] == pytest.approx(tree.weight[nodes])
    assert (competitor_ratios > 0).all()
    assert np.array_equal(ratios > 0, tree.n_children > 0)

    others = np.delete(np.arange(5), tree.feature[0])
    fewer = replace(data, columns=[data.columns[k] for k in others], n_categories=data.n_categories[others])
    without = fit(fewer)
    assert stumps.feature[0] == others[without.trees.feature[0]]
    assert stumps.gains()[0] == pytest.approx(without.trees.gains()[0])
    assert competitor_ratios[0] == pytest.approx(compare_splits(without.pruned, fewer, Control(1)).ratios[0])


@pytest.mark.parametrize("params", KINDS)
def test_progress_rises_to_one_and_a_stop_is_obeyed(params):
    data, seen = random_table(9, 2, 1000), []
    fit_c50(data, C50Config(**params), 0, Control(1, seen.append))
    assert (np.diff(seen) > -1e-9).all()
    assert seen[-1] == 1

    control = Control(1, lambda fraction: fraction > 0.2 and control.stop())
    with pytest.raises(Stopped):
        fit_c50(data, C50Config(**params), 0, control)
