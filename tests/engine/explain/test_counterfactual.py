"""Tests of the counterfactual search and of partial dependence, against scoring every cell."""

import math
from decimal import Decimal
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.control import Control
from app.engine.explain.counterfactual import dependence, search
from app.engine.explain.counterfactual.candidates import Step, list_candidates, list_thresholds
from app.engine.explain.counterfactual.dependence import mean_over_branches, mean_over_rows
from app.engine.explain.counterfactual.search import UNCHANGED, Axis, MaxWork, find_changes
from app.engine.explain.counterfactual.sweep import Goal
from app.engine.explain.counterfactual.terms import terms_of_all_outputs, terms_of_output, to_score
from app.engine.inference.additive import AdditivePredictor, apply_link
from app.engine.inference.predictor import Predictor
from app.engine.inference.rule_sets import RulePredictor
from app.engine.learners.c50.fit import C50Config, fit_c50
from app.engine.learners.forest.fit import ForestConfig, fit_forest
from app.engine.tree.ensemble import Ensemble
from tests.engine.explain.test_tree_shap import expectation
from tests.engine.tables import random_table

KINDS = ["single", "mean", "regression", "vote", "fractional", "rules", "identity", "logit", "softmax", "log"]
UNLIMITED = MaxWork(1 << 60, 1 << 60)


@cache
def make_model(kind):
    """Return an ensemble, its predictor and its training set. A sum is a regression forest's trees."""
    is_sum = kind in ("identity", "logit", "softmax", "log")
    data, control = (
        random_table(3, 0 if is_sum or kind == "regression" else 3, n_rows=300),
        Control(threads=1),
    )
    if kind in ("fractional", "rules"):
        ensemble = Ensemble(fit_c50(data, C50Config(trials=3, rules=kind == "rules"), 0, control).trees, kind)
        predictor = (RulePredictor if kind == "rules" else Predictor)(ensemble.trees, data.n_categories)
        return ensemble, predictor, data
    criterion = "gini" if data.n_classes else "variance"
    config = ForestConfig(n_trees=1 if kind == "single" else 6, criterion=criterion, min_samples_leaf=3)
    trees = fit_forest(data, config, 0, control).trees
    if not is_sum:
        ensemble = Ensemble(trees, "mean" if kind == "regression" else kind)
        return ensemble, Predictor(trees, data.n_categories, majority=kind == "vote"), data
    n_outputs = 3 if kind == "softmax" else 1
    outputs = np.arange(6, dtype=np.int32) % np.int32(n_outputs)
    ensemble = Ensemble(
        trees._replace(value=trees.value / 5), "sum", kind, np.arange(n_outputs) - 1.5, outputs
    )
    return ensemble, AdditivePredictor(ensemble, data.n_categories), data


def random_axes(rng, ensemble, data, n_values):
    """Return axes over all features. Often the second moves with the first, in either direction."""
    axes = []
    for feature, n_categories in enumerate(data.n_categories):
        if n_categories:
            values = rng.permutation(n_categories)[: rng.integers(1, n_categories + 1)].astype(float)
        else:
            thresholds = list_thresholds(ensemble.trees, feature)
            near = np.concatenate([thresholds, np.nextafter(thresholds, -np.inf), [0.0]])
            values = np.unique(rng.choice(near, n_values))
        axes.append(Axis([feature], values[None], rng.uniform(0.1, 2, len(values))))
    if rng.random() < 0.4:
        own = axes[0].values[0]
        axes[:2] = [axes[0]._replace(features=[0, 1], values=np.array([own, 1 + own * rng.choice([-1, 1])]))]
    return axes


def brute_force(predictor, row, axes, meets, exclusions, max_changes):
    """Return the cheapest change of each set of axes, cheapest first, by scoring every cell."""
    sets = (each for size in range(max_changes + 1) for each in combinations(range(len(axes)), size))
    cells = [
        cell
        for changed in sets
        for cell in product(
            *(range(len(axis.costs)) if i in changed else [UNCHANGED] for i, axis in enumerate(axes))
        )
    ]
    positions, matrix, costs = np.array(cells), np.tile(row, (len(cells), 1)), np.zeros(len(cells))
    for axis, chosen in zip(axes, positions.T, strict=True):
        for feature, values in zip(axis.features, axis.values, strict=True):
            matrix[:, feature] = np.append(values, row[feature])[chosen]
        costs += np.append(axis.costs, 0)[chosen]
    is_met = meets(predictor.predict(matrix))
    for exclusion in exclusions:
        tests = [holds[positions[:, i]] for i, holds in enumerate(exclusion) if holds is not None]
        is_met &= ~np.all(tests, axis=0)
    met, best = {cells[index] for index in np.flatnonzero(is_met)}, {}
    for index in np.flatnonzero(is_met)[np.argsort(costs[is_met])]:
        cell = cells[index]
        changed = frozenset(i for i, position in enumerate(cell) if position != UNCHANGED)
        has_needless = any((*cell[:i], UNCHANGED, *cell[i + 1 :]) in met for i in changed)
        has_cheaper_subset = len(changed) > 2 and any(each < changed for each in best)
        if not has_needless and not has_cheaper_subset:
            best.setdefault(changed, (cell, pytest.approx(costs[index])))
    return list(best.values())


@pytest.mark.parametrize("kind", KINDS)
def test_the_search_finds_what_scoring_every_cell_finds(kind):
    ensemble, predictor, data = make_model(kind)
    matrix, sizes = data.matrix(slice(None)), set()
    scores = predictor.predict(matrix)
    for seed in range(40):
        rng = np.random.default_rng(seed)
        index, output, max_changes = rng.integers(len(matrix)), rng.integers(scores.shape[1]), 1 + seed % 4
        # The goal's ends lie between the possible scores, and the row's own is outside.
        ends = np.quantile(scores[:, output], rng.choice([[0, 0.1], [0.9, 1], [0.4, 0.5]])) + np.array(
            [-1e-7, 1e-7]
        )
        low, high = ends.tolist()
        if low <= scores[index, output] < high:
            continue
        axes = random_axes(rng, ensemble, data, n_values=20 if max_changes <= 2 else 5)
        exclusions = [
            [rng.random(len(axis.costs) + 1) < 0.5 if i in tested else None for i, axis in enumerate(axes)]
            for tested in rng.integers(len(axes), size=(rng.integers(3), 2))
        ]
        terms, limit = terms_of_output(ensemble, predictor, output), int(rng.choice([1, 3, 30]))
        goal = Goal(to_score(ensemble, low), to_score(ensemble, high))

        def meets(predictions, low=low, high=high, output=output):
            return (low <= predictions[:, output]) & (predictions[:, output] < high)

        found, is_finished = find_changes(
            ensemble.trees, terms, matrix[index], axes, goal, exclusions, max_changes, limit, UNLIMITED
        )
        assert is_finished
        assert found == brute_force(predictor, matrix[index], axes, meets, exclusions, max_changes)[:limit], (
            seed
        )
        sizes |= {sum(position != UNCHANGED for position in each.positions) for each in found}
    assert sizes >= {1, 2, 3}


def test_a_search_stops_at_its_limits_and_grows_its_buffers(monkeypatch):
    ensemble, predictor, data = make_model("regression")
    axes, terms = (
        random_axes(np.random.default_rng(0), ensemble, data, 50),
        terms_of_output(ensemble, predictor, 0),
    )
    row, values = data.matrix(slice(1))[0], list_thresholds(ensemble.trees, 0)
    goal = Goal(predictor.predict(row[None]).item() + 2.5, math.inf)

    def run(max_work=UNLIMITED):
        return find_changes(ensemble.trees, terms, row, axes, goal, [], 3, 30, max_work)

    (all_found, is_finished), (some_found, has_finished_early) = run(), run(MaxWork(1 << 60, 0))
    assert is_finished and not has_finished_early
    assert (
        some_found
        == [each for each in all_found if len(axes) - each.positions.count(UNCHANGED) < 3]
        != all_found
    )
    assert not run(MaxWork(1000, 1 << 60))[1]
    means = mean_over_branches(ensemble, terms, 5, 0, values)
    monkeypatch.setattr(search, "MIN_BOXES", 1)
    monkeypatch.setattr(dependence, "MIN_BOXES", 1)
    assert run() == (all_found, True)
    assert (mean_over_branches(ensemble, terms, 5, 0, values) == means).all()
    monkeypatch.setattr(search, "MAX_BOXES", 8)
    assert run() == ([], False)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("feature", [0, 4])
def test_partial_dependence_is_the_mean_of_the_rows_predictions(kind, feature, monkeypatch):
    monkeypatch.setattr(dependence, "_CELLS_PER_BLOCK", 500)
    ensemble, predictor, data = make_model(kind)
    terms, matrix, weights = (
        terms_of_all_outputs(ensemble, predictor),
        data.matrix(slice(30)),
        data.weights[:30],
    )
    values = np.arange(6.0) if feature else np.append(-9, list_thresholds(ensemble.trees, 0))
    changed = np.tile(matrix, (len(values), 1, 1))
    changed[:, :, feature] = values[:, None]
    expected = predictor.predict(changed.reshape(-1, 5)).reshape(len(values), len(matrix), -1)

    found = mean_over_rows(ensemble, terms, matrix, weights, feature, values)
    np.testing.assert_allclose(found, np.average(expected, 1, weights), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("kind", ["vote", "fractional", "logit"])
def test_without_rows_the_other_features_branches_are_averaged(kind):
    ensemble, predictor, _ = make_model(kind)
    trees, values = ensemble.trees, np.array([-1.0, 0.0, 1.0])
    by_tree = np.array(
        [
            [expectation(predictor, trees.weight, root, np.full(5, value), {0}) for root in trees.roots]
            for value in values
        ]
    )
    expected = np.average(by_tree, 1, trees.tree_weight)
    if kind == "logit":
        expected = apply_link("logit", by_tree.sum(axis=1) + ensemble.base_score)
    found = mean_over_branches(ensemble, terms_of_all_outputs(ensemble, predictor), 5, 0, values)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.lists(st.integers(-60, 60) | st.floats(-60, 60), max_size=12),
    st.sampled_from(["0.01", "0.07", "0.25", "1", "3", "2500"]),
    st.booleans(),
)
def test_candidates_are_the_first_and_last_multiples_between_edges(in_steps, step, on_multiples):
    multiples = np.array([float(count * Decimal(step)) for count in range(-40, 41)])
    edges = np.unique(
        [float(Decimal(each) * Decimal(step)) if on_multiples else each * float(step) for each in in_steps]
    )
    cells = edges.searchsorted(multiples, "right")
    is_end = (np.diff(cells, prepend=-1) != 0) | (np.diff(cells, append=-1) != 0)
    arguments = edges, multiples[0], multiples[-1], Step.of(float(step))
    assert list_candidates(*arguments, may_refine=False).tolist() == multiples[is_end].tolist()
    refined = list_candidates(*arguments, may_refine=True)
    assert set(edges.searchsorted(refined, "right")) == set(range(cells[0], cells[-1] + 1))


def test_a_narrow_interval_gets_only_the_digits_that_it_needs():
    edges = np.array([0.3141, 0.3149, 0.5, np.nextafter(0.5, 1)])
    found = list_candidates(edges, 0.0, 1.0, Step.of(0.1), may_refine=True)
    assert found.tolist() == [0, 0.3, 0.3141, 0.3148, 0.4, 0.5, 0.6, 1]
