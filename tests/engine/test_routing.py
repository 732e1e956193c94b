import numpy as np
import pytest

from app.engine.control import Control
from app.engine.forest import ForestParams, fit_forest
from app.engine.joining import concatenate
from app.engine.predicting import Predictor
from app.engine.routing import find_leaves, lay_out
from app.engine.trees import NONE, SPREAD, empty_tree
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
    leaves = find_leaves(lay_out(trees, np.zeros(1, np.int32)), values[:, None].copy())
    assert np.array_equal(leaves - trees.roots[:, None], 1 + (values >= thresholds[:, None]))


def test_a_blank_takes_its_own_branch_or_stops_at_the_split():
    trees = concatenate([stump(1.0, 0), stump(1.0, 1), stump(np.inf, 1), stump(1.0, SPREAD)])
    leaves = find_leaves(lay_out(trees, np.zeros(1, np.int32)), np.array([[np.nan], [1e308]]))
    assert (leaves - trees.roots[:, None]).tolist() == [[1, 2], [2, 2], [2, 1], [0, 2]]


@pytest.mark.parametrize("n_rows", [1, 129, 700])
def test_skipped_rows_get_no_leaf_and_the_others_their_own(n_rows):
    data = random_table(0, 2, n_rows=700)
    trees = fit_forest(data, ForestParams(n_trees=5, min_samples_split=2), 0, Control()).trees
    matrix, skipped = data.matrix(slice(n_rows)), np.random.default_rng(0).random((5, n_rows)) < 0.6
    bits = np.packbits(skipped, axis=1, bitorder="little")
    expected = [[walk(trees, root, row)[-1] for row in matrix] for root in trees.roots]
    found = find_leaves(lay_out(trees, data.n_categories), matrix, bits)
    assert np.array_equal(found, np.where(skipped, NONE, expected))


@pytest.mark.parametrize("node_size", [2, 150])
def test_many_classes_sum_as_if_every_leaf_listed_them_all(node_size):
    data = random_table(0, 13, n_rows=400)
    trees = fit_forest(data, ForestParams(n_trees=6, min_samples_split=node_size), 0, Control()).trees
    predictor, matrix = Predictor(trees, data.n_categories), data.matrix()
    assert np.array_equal(predictor.predict(matrix), sum(trees.value[predictor.leaves(matrix)]) / 6)
