"""Tests of how C5.0 simplifies, selects and applies rules."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from app.engine.control import Control
from app.engine.explain.importance import impurity_importance
from app.engine.inference.rule_sets import RulePredictor, list_rules
from app.engine.learners.c50.fit import C50Config, fit_c50
from app.engine.learners.c50.rules.selection import select_rules
from app.engine.learners.c50.rules.simplification import condition_bits, find_candidate_rules
from app.engine.learners.c50.tree.pruning import at_confidence
from app.engine.tree.nodes import ALL_BRANCHES, NONE
from tests.engine.tables import child_for, random_table, table_of, walk


def fit(data, **params):
    return fit_c50(data, C50Config(**params), 0, Control(1)).trees


def rows_passing(tree, node, matrix):
    split = tree.parents()[node]
    spread = np.isnan(matrix[:, tree.feature[split]]) & (tree.missing_child[split] == ALL_BRANCHES)
    return ~spread & np.array([child_for(tree, split, row) == node for row in matrix])


def pessimistic_rate(cases, errors):
    if not cases:
        return 1.0
    if not errors:
        return 1 - 0.25 ** (1 / cases)
    z, seen = 0.6744897501960817, min((errors + 0.5) / cases, 1)
    root = math.sqrt(seen * (1 - seen) / cases + z * z / (4 * cases**2))
    return (seen + z * z / (2 * cases) + z * root) / (1 + z * z / cases)


def drafts_of(data):
    tree = fit(data)
    labels = tree.counts.argmax(axis=1).astype(np.int32)
    return (
        tree,
        labels,
        find_candidate_rules(tree, condition_bits(tree, data), labels, data, at_confidence(0.25), Control(1)),
    )


def unpack(cover, n_rows):
    return np.unpackbits(cover.view(np.uint8), axis=1, bitorder="little")[:, :n_rows].astype(bool)


@pytest.mark.parametrize("seed", range(4))
def test_candidates_are_what_dropping_the_weakest_condition_again_and_again_gives(seed):
    data = random_table(seed, 3, n_rows=500, weighted=False)
    data.weights[::3] += seed % 2  # even weights are counted another way
    (tree, labels, candidates), parents = drafts_of(data), fit(data).parents()
    passing = {node: rows_passing(tree, node, data.matrix()) for node in range(1, tree.n_nodes)}

    def covered(conditions):
        return np.all([np.ones(data.n_rows, bool), *(passing[node] for node in conditions)], axis=0)

    def simplified(leaf):
        def rate(conditions):
            rows = covered(conditions)
            return round(
                pessimistic_rate(data.weights @ rows, data.weights @ (rows & (data.target != labels[leaf]))),
                10,
            )

        conditions = [leaf]
        while parents[conditions[-1]]:
            conditions.append(parents[conditions[-1]])
        while conditions:
            shorter = min(([c for c in conditions if c != dropped] for dropped in conditions), key=rate)
            if rate(shorter) > rate(conditions):
                break
            conditions = shorter
        return conditions

    expected = [simplified(leaf) for leaf in np.flatnonzero(tree.n_children == 0)]
    cover = unpack(candidates.cover, data.n_rows)
    assert sorted(map(bytes, cover)) == sorted({bytes(covered(rule)) for rule in expected if rule})
    for conditions, rows in zip(candidates.conditions, cover, strict=True):
        assert np.array_equal(covered(conditions[conditions != NONE]), rows)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_no_rule_is_worth_adding_to_the_selection_or_dropping_from_it(n_classes):
    data = random_table(1, n_classes, n_rows=700, weighted=False)
    _, _, candidates = drafts_of(data)
    chosen, mistakes = select_rules(candidates, data, Control(1))
    cover, truth = unpack(candidates.cover, data.n_rows), np.eye(n_classes)[data.target.astype(int)]

    def smoothed(rows):
        return (truth[rows].sum(axis=0) + 2 * truth.mean(axis=0)) / (rows.sum() + 2)

    values, default = np.array([smoothed(rows) for rows in cover]), smoothed(~cover[chosen].any(axis=0))

    def predictions(rules):
        say = cover[rules].T * values[rules].max(axis=1)
        totals = say.sum(axis=1, keepdims=True)
        return np.where(totals > 0, say @ values[rules] / np.maximum(totals, 1e-9), default)

    def loss(rules):
        shares = predictions(rules)
        errors = np.sum((shares * truth).sum(axis=1) < shares.max(axis=1))
        length = np.sum(candidates.conditions[rules] != NONE)
        return errors + ((shares - truth) ** 2).sum() + 0.75 / math.log2(n_classes) * length

    assert 0 < chosen.sum() < len(chosen)
    assert min(loss(chosen ^ switch) for switch in np.eye(len(chosen), dtype=bool)) >= loss(chosen) - 1e-9
    assert np.array_equal(mistakes, predictions(chosen).argmax(axis=1) != data.target)


@pytest.mark.parametrize("trials", [1, 4])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_rules_that_fire_give_the_prediction_and_the_listed_figures(n_classes, trials):
    data = random_table(2, n_classes, n_rows=400)
    trees = fit(data, rules=True, trials=trials)
    rules, predictor, matrix = list_rules(trees), RulePredictor(trees, data.n_categories), data.matrix()
    fires = np.array([[walk(trees, root, row)[-1] for root in trees.roots] for row in matrix]) == rules.leaf
    ends = np.flatnonzero(rules.is_default)
    assert rules.trial[ends].tolist() == list(range(trials))
    expected = np.zeros(fires.shape)
    for before, default in pairwise([-1, *ends]):
        fires[:, default] = ~fires[:, before + 1 : default].any(axis=1)
        say = (fires * rules.confidence)[:, before + 1 : default + 1]
        share = trees.tree_weight[default] / trees.tree_weight[ends].sum()
        expected[:, before + 1 : default + 1] = share * say / say.sum(axis=1, keepdims=True)

    assert predictor.predict(matrix) == pytest.approx(expected @ trees.value[rules.leaf])
    for row, weights in zip(matrix, expected, strict=True):
        fired = predictor.weighted_leaves(row)
        assert np.array_equal(fired.trees, np.flatnonzero(weights))
        assert np.array_equal(fired.leaves, rules.leaf[fired.trees])
        assert fired.weights == pytest.approx(weights[fired.trees])
    assert rules.cover == pytest.approx(data.weights @ fires)
    assert rules.errors == pytest.approx(data.weights @ (fires & (data.target[:, None] != rules.label)))
    shares = np.bincount(data.target.astype(int), data.weights) / data.weights.sum()
    assert rules.lift == pytest.approx(rules.confidence / shares[rules.label])
    assert impurity_importance(trees, 5).sum() == pytest.approx(1)


def test_either_of_two_pairs_becomes_two_short_rules_that_no_missing_value_can_fire():
    a, b, c, d = np.random.default_rng(0).integers(0, 2, (4, 800))
    data = table_of([a, b, c, d], a & b | c & d, 2, [0, 2, 0, 2])
    trees = fit(data, rules=True)
    rules, predictor = list_rules(trees), RulePredictor(trees, data.n_categories)
    assert trees.depths()[rules.leaf[(rules.label == 1) & ~rules.is_default]].tolist() == [2, 2]
    assert np.array_equal(predictor.predict(data.matrix()).argmax(axis=1), data.target)
    assert predictor.weighted_leaves(np.full(4, np.nan)).trees.tolist() == [trees.n_trees - 1]


def test_costs_choose_a_rules_label():
    data = replace(table_of([[0] * 10], [0] * 8 + [1] * 2, 2), costs=np.array([[0, 1], [9, 0.0]]))
    rules = list_rules(fit(data, rules=True), data.costs)
    assert (rules.label[0], rules.cover[0], rules.errors[0]) == (1, 10, 8)
