"""Tests of permutation importance."""

from dataclasses import replace

import numpy as np
import pytest

from app.engine.control import Control
from app.engine.explain.importance import importance_on_holdout, importance_out_of_bag
from app.engine.inference.predictor import Predictor
from app.engine.learners.forest.fit import ForestConfig, fit_forest
from tests.engine.tables import table_of


def linear_table(n_rows):
    """Shuffling a term `c * x` adds 2 * c**2 to the squared error: 8, 2 and 0."""
    columns = np.random.default_rng(0).normal(size=(3, n_rows))
    return table_of(columns, 2 * columns[0] + columns[1], 0)


@pytest.mark.parametrize("n_rows", [1000, 20_000])
def test_the_increase_is_that_of_theory(n_rows):
    found = importance_on_holdout(lambda m: m @ [[2], [1], [0]], linear_table(n_rows), 0, Control())
    assert found.increase == pytest.approx([8, 2, 0], rel=0.1)


def test_a_random_column_that_deep_trees_split_on_matters_little_out_of_bag():
    data = linear_table(9000)
    forest = fit_forest(data, ForestConfig(n_trees=30, min_samples_split=2), 0, Control())
    found = importance_out_of_bag(
        Predictor(forest.trees, data.n_categories), data, forest.in_bag, 0, Control()
    )
    assert found.increase[:2] == pytest.approx([8, 2], rel=0.15)
    assert abs(found.increase[2]) < 0.002


def test_an_undersampled_table_with_weights_gives_the_populations_increase():
    data, rng = linear_table(12_000), np.random.default_rng(1)
    weights = np.where(np.abs(data.columns[0]) > 1, 1.0, 8.0)
    sample = replace(data, weights=weights).subset(rng.random(data.n_rows) < 1 / weights)
    found = importance_on_holdout(lambda m: m @ [[2], [1], [0]], sample, 0, Control())
    assert found.increase == pytest.approx([8, 2, 0], rel=0.1)


def test_copies_of_rows_do_not_shrink_the_standard_error():
    data, copies = linear_table(200), np.arange(200).repeat(20)
    once, copied = (
        importance_on_holdout(lambda m: m @ [[2], [1], [0]], each, 0, Control()).standard_error
        for each in (data, replace(data.subset(copies), groups=copies))
    )
    assert copied == pytest.approx(once, rel=0.1)
