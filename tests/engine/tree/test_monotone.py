"""Tests of monotone constraints in the engine."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.control import Control
from app.engine.inference.predictor import Predictor
from app.engine.learners.cart.fit import CartConfig, fit_cart
from app.engine.learners.forest.fit import ForestConfig, fit_forest
from tests.engine.tables import random_table, table_of


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 999),
    n_classes=st.sampled_from([0, 2]),
    learner=st.sampled_from(["cart", "soft", "majority"]),
    monotone_constraints=st.lists(st.sampled_from([-1, 0, 1]), min_size=3, max_size=3).filter(any),
)
def test_no_row_moves_against_a_constraint(seed, n_classes, learner, monotone_constraints):
    data = replace(
        random_table(seed, n_classes, 300), monotone=np.array([*monotone_constraints, 0, 0], np.int32)
    )
    if learner == "cart":
        trees = fit_cart(data, CartConfig(min_samples_split=2, min_samples_leaf=1, cp=0.0), 0, Control()).tree
    else:
        trees = fit_forest(data, ForestConfig(n_trees=5, min_samples_split=2), seed, Control()).trees
    predictor = Predictor(trees, data.n_categories, majority=learner == "majority" and n_classes == 2)
    for feature in np.flatnonzero(monotone_constraints):
        grid = np.unique(data.columns[feature])[:-1]
        matrix = np.repeat(data.matrix(slice(40)), len(grid), axis=0)
        matrix[:, feature] = np.tile(grid, 40)
        scores = predictor.predict(matrix)[:, -1].reshape(40, -1)
        assert (np.diff(scores) * monotone_constraints[feature] >= 0).all()


@pytest.mark.parametrize("direction", [1, -1])
def test_a_true_constraint_keeps_the_signal_and_missing_values_stay_free(direction):
    values = np.append(np.arange(100.0), [np.nan] * 50)
    target = np.append(direction * (np.arange(100) >= 50), [-direction * 5] * 50)
    data = replace(table_of([values], target, 0), monotone=np.array([direction], np.int32))
    tree = fit_cart(data, CartConfig(), 0, Control()).tree
    assert tree.threshold[0] == np.inf
    assert Predictor(tree, data.n_categories).predict(data.matrix())[:, 0].tolist() == target.tolist()


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_monotone_forest_keeps_its_highest_risks_and_its_size(n_classes):
    random = np.random.default_rng(0)
    columns = random.normal(size=(5, 6000))
    risk = 1 / (1 + np.exp(3 - 0.5 * columns[:4].sum(axis=0) - 1.5 * (columns[4] > 0.5)))
    free = table_of(list(columns), random.random(6000) < risk, n_classes).subset(slice(3000))
    constrained = replace(free, monotone=np.array([1, 1, 1, 1, 0], np.int32))
    free_trees, trees = (fit_forest(data, ForestConfig(), 0, Control()).trees for data in (free, constrained))
    scores = Predictor(trees, free.n_categories).predict(columns.T[3000:].copy())[:, -1]
    worst = scores >= np.quantile(scores, 0.9)
    assert scores[worst].mean() == pytest.approx(risk[3000:][worst].mean(), rel=0.1)
    assert trees.n_nodes < 2 * free_trees.n_nodes
