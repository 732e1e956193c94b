"""Compile the kernels, or load them from the cache, so that no request or job waits for it."""

from dataclasses import replace

import numpy as np

from app.engine.c50.fit import C50Params, fit_c50
from app.engine.c50.rivals import hold_contest
from app.engine.c50.rules import RulePredictor
from app.engine.cart import CartParams, find_cart_rivals, fit_cart
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.forest import ForestParams, fit_forest
from app.engine.json_marks import count_marks
from app.engine.out_of_bag import score_out_of_bag
from app.engine.predicting import Predictor
from app.engine.shapley import Explainer
from app.engine.summing import list_values, partial_means
from app.engine.trees import NONE, Trees, empty_tree, sum_subtrees
from app.engine.voting import count_votes, list_ends, nearest_trees
from app.engine.wording.pen import write
from app.engine.wording.reaches import chart
from app.engine.wording.writers import Facts, write_conditions, write_paths, write_rules


def warm_scoring() -> None:
    count_marks(b"{}")
    trees = _lone_leaf()
    trees.depths()
    sum_subtrees(trees, trees.value)
    for tree_weight in (1.0, 2.0):  # the plain mean and the weighted one
        predictor = Predictor(trees._replace(tree_weight=np.full(1, tree_weight)), np.zeros(1, np.int32))
        row = np.zeros((1, 1))
        predictor.predict(row)
        predictor.average(predictor.leaves(row), row)
    for n_classes in (2, 3):
        listed = list_values(np.eye(n_classes), np.ones(n_classes, np.bool_))
        partial_means(listed, np.zeros((1, 1), np.int32), n_classes)
    predictor.weighted_leaves(np.zeros(1))
    count_votes(np.zeros(1, np.uint16), np.zeros((1, 1), np.int32), 1)
    nearest_trees(trees.value, np.zeros((1, 1), np.int32), np.zeros((1, 1)), 1)
    RulePredictor(trees, np.zeros(1, np.int32)).predict(np.zeros((1, 1)))
    Explainer(predictor).contributions(np.zeros((1, 1)), np.zeros(1, np.intp))
    _warm_wording(trees)


def _warm_wording(trees: Trees) -> None:
    none, matrix = np.zeros(0, np.int32), np.zeros((0, 1))
    atlas, desk = chart(trees, [], [0], [False]), none
    ends = list_ends(np.zeros((1, 0), np.int32), np.zeros((0, 1), np.int32), 0)
    facts = Facts(none, none, none, matrix, np.zeros(0, np.uint16), np.zeros(0, np.bool_))
    write(write_conditions, (atlas, desk, none, none), 0, lambda _: b"[]")
    write(write_rules, (atlas, desk, none, matrix), 0, lambda _: b"[]")
    write(write_paths, (atlas, desk, facts, ends, matrix), 0, lambda _: b"[]")


def warm_forests() -> None:
    """The API needs this too: it grows a few trees to tell whether a large forest would fit in memory."""
    data, control = _two_halves(), Control(threads=1)
    for weights in (data.weights, 2 * data.weights):  # rows that are counted, and others
        forest = fit_forest(replace(data, weights=weights), ForestParams(n_trees=4), 0, control)
    score_out_of_bag(Predictor(forest.trees, data.n_categories), data, forest.in_bag, control)


def warm_training() -> None:
    warm_forests()
    data, control = _two_halves(), Control(threads=1)
    find_cart_rivals(fit_cart(data, CartParams(), 0, control), data, CartParams(), control)
    with_rival = replace(data, columns=[*data.columns] * 2, n_categories=np.zeros(2, np.int32))
    for rules in (False, True):
        if pruned := fit_c50(with_rival, C50Params(rules=rules), 0, control).pruned:
            hold_contest(pruned, with_rival, control)


def _two_halves() -> TrainingSet:
    values = np.arange(40.0)
    return TrainingSet(
        [values], np.zeros(1, np.int32), values // 20, 2, np.ones(40), monotone=np.ones(1, np.int32)
    )


def _lone_leaf() -> Trees:
    leaf = empty_tree(n_nodes=1, n_outputs=1, n_branches=0)
    for array in leaf:
        array[:] = 0
    leaf.feature[0] = leaf.branch_start[0] = NONE
    leaf.weight[0] = leaf.tree_weight[0] = 1
    return leaf
