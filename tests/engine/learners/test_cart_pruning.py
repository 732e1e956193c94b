"""Tests of CART's cost-complexity pruning and its cross-validation."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from app.engine.control import Control
from app.engine.data import assign_folds
from app.engine.growing.exact.grower import prepare_exact_data
from app.engine.inference.predictor import Predictor
from app.engine.learners.cart.fit import CartConfig, fit_cart
from app.engine.learners.cart.held_out import find_held_out_leaves
from app.engine.learners.cart.pruning import Pruner
from app.engine.tree.concatenation import concatenate
from app.engine.tree.nodes import prune
from tests.engine.growing.test_grower import grow
from tests.engine.tables import random_table, table_of


def node_loss(tree, node):
    per_weight = 1 - tree.value[node].max() if tree.value.shape[1] > 1 else tree.impurity[node]
    return per_weight * tree.weight[node]


def cheapest_subtree(tree, node, price):
    """Return the cost and the leaves of the best subtree, by plain recursion."""
    alone = node_loss(tree, node) + price, [tree.samples[node]]
    if not tree.n_children[node]:
        return alone
    left, right = (cheapest_subtree(tree, tree.first_child[node] + side, price) for side in (0, 1))
    return (left[0] + right[0], left[1] + right[1]) if left[0] + right[0] < alone[0] - 1e-9 else alone


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("cp", [0.0, 0.002, 0.01, 0.05])
def test_a_cp_gives_the_cheapest_subtree(n_classes, cp):
    data = random_table(5, n_classes, 500)
    whole = grow(data, min_leaf=2, min_split=4, max_depth=30)
    pruned = fit_cart(data, CartConfig(min_samples_split=4, min_samples_leaf=2, cp=cp), 0, Control()).tree
    _, leaves = cheapest_subtree(whole, 0, cp * node_loss(whole, 0))
    assert sorted(pruned.samples[pruned.n_children == 0]) == sorted(leaves)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_each_cp_in_the_table_gives_that_rows_tree(n_classes):
    data = random_table(6, n_classes, 300)
    table = fit_cart(data, CartConfig(), 0, Control()).cp_table
    assert len(table.cp) > 4
    for cp, splits, error in zip(table.cp, table.splits, table.relative_error, strict=True):
        tree = fit_cart(data, CartConfig(cp=cp, cv_folds=0), 0, Control()).tree
        assert tree.n_leaves == splits + 1
        leaves = np.flatnonzero(tree.n_children == 0)
        assert sum(node_loss(tree, leaf) for leaf in leaves) / node_loss(tree, 0) == pytest.approx(error)


def naive_shrink(tree, shrinkage):
    values = tree.value.copy()
    for node, parent in enumerate(tree.parents()[1:], 1):
        change = tree.value[node] - tree.value[parent]
        values[node] = values[parent] + change / (1 + shrinkage / tree.samples[parent])
    return tree._replace(value=values)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_shrinkage_changes_the_values_and_keeps_the_counts(n_classes):
    data = random_table(4, n_classes, 300)
    plain, shrunk = (fit_cart(data, CartConfig(cp=0, shrinkage=each), 0, Control()).tree for each in (0, 50))
    assert shrunk.value == pytest.approx(naive_shrink(plain, 50).value)
    assert not np.allclose(shrunk.value, plain.value)
    if n_classes:
        assert np.array_equal(shrunk.class_weights(), plain.class_weights())


def test_the_weaker_the_signal_the_more_shrinkage_is_chosen():
    rng, config = np.random.default_rng(0), CartConfig(min_samples_leaf=40, shrinkage=None)
    columns, noise = rng.normal(size=(4, 2000)), rng.logistic(size=2000)
    weak, strong = (table_of(columns, effect * columns[0] > noise, 2) for effect in (0.3, 5))
    assert (
        fit_cart(weak, config, 0, Control()).shrinkage > 5 * fit_cart(strong, config, 0, Control()).shrinkage
    )


@pytest.mark.parametrize("shrinkage", [0, 30])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_cross_validated_errors_are_those_of_refitting_without_each_fold(n_classes, shrinkage):
    data = random_table(7, n_classes, 300, weighted=False)
    choice = fit_cart(data, CartConfig(cv_folds=4, shrinkage=shrinkage), 11, Control()).choice
    table, fold_of = choice.table, assign_folds(data.target, n_classes, 4, 11)
    truth = np.eye(n_classes)[data.target.astype(int)] if n_classes else data.target[:, None]
    losses = np.zeros((len(table.cp), data.n_rows))
    for fold in range(4):
        held = fold_of == fold
        tree = grow(data.subset(~held), min_leaf=7, min_split=20)
        for row, cp in enumerate([np.inf, *np.sqrt(table.cp[1:] * table.cp[:-1])]):
            pruned = prune(tree, Pruner(tree, choice.loss, None).keeps(cp), data.n_categories)
            scores = Predictor(naive_shrink(pruned, shrinkage), data.n_categories).predict(data.matrix(held))
            losses[row, held] = ((scores - truth[held]) ** 2).sum(axis=1)
    root_loss = ((truth - truth.mean(axis=0)) ** 2).sum()
    assert table.cv_error == pytest.approx(losses.sum(axis=1) / root_loss)
    assert table.cv_std == pytest.approx(losses.std(axis=1) * np.sqrt(data.n_rows) / root_loss)
    best = losses.sum(axis=1).argmin()
    near = np.flatnonzero(table.cv_error < table.cv_error[best] + table.cv_std[best] / 2)
    assert choice.chosen == (near[-1] if n_classes else best)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_held_out_rows_reach_the_leaves_that_scoring_gives(n_classes):
    """Enough rows for several tasks, and for a number of few values to be binned."""
    data = random_table(8, n_classes, 9000)
    fold_of, grown = assign_folds(data.target, n_classes, 2, 0), CartConfig(cp=0, cv_folds=0)
    trees = concatenate([fit_cart(data.subset(fold_of != k), grown, 0, Control(1)).tree for k in range(2)])
    scored = Predictor(trees, data.n_categories).leaves(data.matrix())
    found = find_held_out_leaves(trees, prepare_exact_data(data, Control(1)), fold_of, Control(2))
    assert np.array_equal(found, scored[fold_of, np.arange(data.n_rows)])


def test_a_book_with_few_bad_loans_gets_a_tree_that_ranks_them():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(3, 20_000))
    data = table_of(columns, rng.random(20_000) < 1 / (1 + np.exp(2.85 - 0.7 * columns[0])), 2)
    train, test = data.subset(slice(10_000)), data.subset(slice(10_000, None))
    assert fit_cart(train, CartConfig(cp=0.01), 0, Control()).tree.n_leaves == 1
    scores = Predictor(fit_cart(train, CartConfig(), 0, Control()).tree, data.n_categories).predict(
        test.matrix()
    )
    assert roc_auc_score(test.target, scores[:, 1]) > 0.64


def test_costs_change_the_labels_and_leave_the_probabilities_true():
    data = replace(random_table(2, 2, 500), costs=np.array([[0, 1.0], [6, 0]]))
    predictor = Predictor(
        fit_cart(data, CartConfig(cp=0.001), 0, Control()).tree, data.n_categories, costs=data.costs
    )
    leaves, scores = predictor.leaves(data.matrix())[0], predictor.predict(data.matrix())
    for leaf in np.unique(leaves):
        rate = np.average(data.target[leaves == leaf], weights=data.weights[leaves == leaf])
        assert predictor.trees.value[leaf, 1] == pytest.approx(rate)
    assert np.array_equal(predictor.predict_class(scores), scores[:, 1] > 1 / 7)


@pytest.mark.filterwarnings("error")
def test_one_row_is_a_leaf_with_no_cross_validation():
    cart = fit_cart(table_of([[1]], [5], 0), CartConfig(), 0, Control())
    assert cart.tree.value.tolist() == [[5]]
    assert np.isnan(cart.cp_table.cv_error).all()
