"""Tests of the traversal of packed trees, against a naive one."""

import numpy as np
import pytest

from app.engine.control import Control
from app.engine.inference.layout import FEW_ROWS, pack_trees
from app.engine.inference.leaf_values import partial_means
from app.engine.inference.predictor import Predictor
from app.engine.inference.traversal import find_leaves
from app.engine.learners.forest.fit import ForestConfig, fit_forest
from app.engine.tree.concatenation import concatenate
from app.engine.tree.nodes import ALL_BRANCHES, NONE, empty_tree
from tests.engine.tables import random_table, walk


def stump(threshold, missing_child):
    tree = empty_tree(n_nodes=3, n_outputs=1, n_branches=0)
    for array in tree[3:]:
        array[:] = 0
    tree.feature[:], tree.branch_start[:] = [0, NONE, NONE], NONE
    tree.threshold[0], tree.first_child[0], tree.n_children[0] = threshold, 1, 2
    tree.missing_child[0] = missing_child
    return tree


@pytest.mark.parametrize("n_thresholds", [1, 15, 16, 17, 255, 256, 257, 4096])
def test_values_on_and_beside_every_threshold_take_the_right_side(n_thresholds):
    rng = np.random.default_rng(n_thresholds)
    thresholds = np.append(rng.normal(size=n_thresholds - 1) * 10.0 ** rng.integers(-300, 300), 0.0)
    some = thresholds[-300:]
    values = np.concatenate([some, np.nextafter(some, -np.inf), np.nextafter(some, np.inf), [-0.0, 1e308]])
    trees = concatenate([stump(threshold, 0) for threshold in thresholds])
    layout = pack_trees(trees, np.zeros(1, np.int32))
    leaves = find_leaves(layout, values[:, None].copy())
    assert np.array_equal(find_leaves(layout, values[-3:, None].copy()), leaves[:, -3:])
    assert np.array_equal(leaves - trees.roots[:, None], 1 + (values >= thresholds[:, None]))


def test_a_missing_value_takes_its_own_branch_or_stops_at_the_split():
    trees = concatenate([stump(1.0, 0), stump(1.0, 1), stump(np.inf, 1), stump(1.0, ALL_BRANCHES)])
    leaves = find_leaves(pack_trees(trees, np.zeros(1, np.int32)), np.array([[np.nan], [1e308]]))
    assert (leaves - trees.roots[:, None]).tolist() == [[1, 2], [2, 2], [2, 1], [0, 2]]


@pytest.mark.parametrize("n_rows", [1, 129, 700])
def test_skipped_rows_get_no_leaf_and_the_others_their_own(n_rows):
    data = random_table(0, 2, n_rows=700)
    trees = fit_forest(data, ForestConfig(n_trees=5, min_samples_split=2), 0, Control()).trees
    matrix, skipped = data.matrix(slice(n_rows)), np.random.default_rng(0).random((5, n_rows)) < 0.6
    bits = np.packbits(skipped, axis=1, bitorder="little")
    expected = [[walk(trees, root, row)[-1] for row in matrix] for root in trees.roots]
    found = find_leaves(pack_trees(trees, data.n_categories), matrix, bits)
    assert np.array_equal(found, np.where(skipped, NONE, expected))


@pytest.mark.parametrize("node_size", [2, 150])
def test_many_classes_sum_as_if_every_leaf_listed_them_all(node_size):
    data = random_table(0, 13, n_rows=400)
    trees = fit_forest(data, ForestConfig(n_trees=6, min_samples_split=node_size), 0, Control()).trees
    predictor, matrix = Predictor(trees, data.n_categories), data.matrix()
    assert np.array_equal(predictor.predict(matrix), sum(trees.value[predictor.leaves(matrix)]) / 6)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_batches_of_any_length_get_the_leaves_and_sums_of_a_naive_traversal(n_classes):
    data = random_table(1, n_classes, n_rows=270)
    few = fit_forest(data, ForestConfig(n_trees=7, min_samples_split=2), 0, Control()).trees
    trees, matrix = concatenate([few] * 60), data.matrix()  # more trees than walk at once
    ends = np.array([[walk(few, root, row)[-1] for row in matrix] for root in few.roots])
    expected = np.concatenate([ends + copy * few.n_nodes for copy in range(60)])
    means, predictor = sum(trees.value[expected]) / trees.n_trees, Predictor(trees, data.n_categories)
    for n_rows in 0, 1, FEW_ROWS - 1, FEW_ROWS, 129, 270:
        leaves = predictor.leaves(matrix[:n_rows])
        assert np.array_equal(leaves, expected[:, :n_rows])
        assert np.array_equal(predictor.aggregate(leaves), means[:n_rows])
        assert np.array_equal(predictor.predict(matrix[:n_rows], Control(threads=2)), means[:n_rows])


def test_a_mean_counts_only_the_trees_that_gave_a_leaf():
    data = random_table(2, 2)
    trees = fit_forest(data, ForestConfig(n_trees=5), 0, Control()).trees
    predictor = Predictor(trees, data.n_categories)
    leaves = predictor.leaves(data.matrix())
    leaves[:, 0] = leaves[:2, -1] = NONE
    means = partial_means(predictor.leaf_values, leaves, 2)
    assert np.isnan(means[0]).all()
    assert np.array_equal(means[-1], sum(trees.value[leaves[2:, -1]]) / 3)
