"""Sweeping numbers in sorted order must give the trees that a bin for each value does."""

from dataclasses import replace

import numpy as np
import pytest

from app.engine.control import Control
from app.engine.growing.criteria import Criterion
from app.engine.growing.exact.grower import ExactGrower, prepare_exact_data
from app.engine.growing.grower import StoppingRules
from app.engine.inference.predictor import Predictor
from app.engine.tree.nodes import MAX_DEPTH
from tests.engine.growing.test_grower import TASKS, grow
from tests.engine.tables import assert_same_trees, random_table, table_of


def grow_exactly(data, criterion="gini", min_leaf=1):
    control, limits = Control(), StoppingRules(MAX_DEPTH, 2, 0.0, 0.0)
    criterion = Criterion(criterion == "entropy", data.n_classes, min_leaf)
    grower = ExactGrower(prepare_exact_data(data, control), criterion, limits, control.stop_flag)
    return grower.grow(data.weights)


def whole_numbers(data):
    """Return weights and targets whose sums are exact, so that rounding settles no tie."""
    return replace(
        data, weights=np.ceil(data.weights), target=np.round(data.target * (1 if data.n_classes else 8))
    )


@pytest.mark.parametrize(("n_classes", "criterion"), TASKS)
@pytest.mark.parametrize(("n_rows", "min_leaf", "missing"), [(150, 1, 0.15), (3000, 7, 0), (3000, 300, 0.3)])
def test_the_tree_is_that_of_a_bin_for_each_value(n_classes, criterion, n_rows, min_leaf, missing):
    data = whole_numbers(random_table(0, n_classes, n_rows, missing))
    data.columns[1][:] = data.columns[1].round(2)
    assert_same_trees(grow_exactly(data, criterion, min_leaf), grow(data, criterion, min_leaf))


@pytest.mark.parametrize("n_classes", [0, 2])
def test_constraints_and_rows_of_no_weight(n_classes):
    data = whole_numbers(random_table(1, n_classes, 2000))
    data = replace(
        data, monotone=np.array([1, -1, -1, 0, 0]), weights=data.weights * (np.arange(2000) % 7 > 0)
    )
    data.target[np.isnan(data.columns[0])] = 0  # missing values apart, against the constraint
    assert_same_trees(grow_exactly(data, min_leaf=3), grow(data, min_leaf=3))


def test_of_equal_splits_the_first_features_wins_whether_it_is_presorted_or_binned():
    many_values, few_values = np.arange(2000), np.arange(2000) // 100
    for columns in ([many_values, few_values], [few_values, many_values]):
        assert grow_exactly(table_of(columns, many_values >= 700, 2)).feature.tolist() == [0, -1, -1]


def test_values_that_differ_in_their_last_bits_are_told_apart():
    steps = np.random.default_rng(0).permutation(60)
    values = np.concatenate(
        [1 + steps * 2.0**-52, -1 - steps * 2.0**-52, steps * 5e-324, [1.7e308, -1.7e308]]
    )
    data = table_of([values], values.argsort().argsort(), 0)
    tree = grow_exactly(data)
    assert Predictor(tree, data.n_categories).predict(data.matrix())[:, 0].tolist() == data.target.tolist()
    assert_same_trees(tree, grow(data))


@pytest.mark.parametrize("values", [[0.0, -0.0, 0.0, -0.0], [np.nan] * 4])
def test_a_number_with_one_value_is_not_split_on(values):
    assert grow_exactly(table_of([values], [0, 1, 0, 1], 2)).n_nodes == 1


def test_a_tree_outgrows_its_first_capacity_for_category_tables():
    rng = np.random.default_rng(0)
    data = table_of(rng.integers(0, 60, (2, 4000)), rng.integers(0, 99, 4000), 0, n_categories=[60, 60])
    tree = grow_exactly(data)
    assert len(tree.branches) > 1 << 16
    assert_same_trees(tree, grow(data))
