"""Tests of decision paths, against a naive traversal."""

import numpy as np
import pytest

from app.engine.control import Control
from app.engine.explain.decision_path import build_path_tables, decision_path, node_region
from app.engine.learners.forest.fit import ForestConfig, fit_forest
from tests.engine.tables import random_table, walk


@pytest.fixture(scope="module")
def forest():
    data = random_table(0, 2)
    trees = fit_forest(data, ForestConfig(n_trees=2, min_samples_split=4), 0, Control(threads=1)).trees
    return trees, build_path_tables(trees, data.n_categories), random_table(1, 2).matrix()


def test_a_decision_path_has_the_steps_of_a_naive_traversal(forest):
    trees, tables, matrix = forest
    for root in trees.roots:
        assert [len(field) for field in decision_path(tables, root)] == [0] * 4
        for row in matrix:
            visited = walk(trees, root, row)
            path = decision_path(tables, visited[-1])
            assert (path.splits.tolist(), path.nodes.tolist()) == (visited[:-1], visited[1:])
            assert np.array_equal(path.features, trees.feature[visited[:-1]])
            assert np.array_equal(trees.first_child[path.splits] + path.children, path.nodes)


def test_a_row_is_in_a_nodes_region_exactly_if_it_reaches_the_node(forest):
    trees, tables, matrix = forest
    reached = [{node for root in trees.roots for node in walk(trees, root, row)} for row in matrix]
    for node in range(trees.n_nodes):
        region = node_region(tables, node)
        is_inside = (region.low <= matrix) & (matrix < region.high)
        for feature in np.flatnonzero(tables.n_categories):
            is_inside[:, feature] = np.isin(matrix[:, feature], region.categories[feature])
        is_inside = np.where(np.isnan(matrix), region.has_missing, is_inside).all(axis=1)
        assert is_inside.tolist() == [node in nodes for nodes in reached]


@pytest.mark.parametrize("node", [-1, 10**6])
def test_a_node_that_does_not_exist_is_refused(forest, node):
    with pytest.raises(IndexError):
        decision_path(forest[1], node)
