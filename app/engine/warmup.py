"""Compile the engine's kernels, or load them from the cache, so that no request or job waits for that."""

from dataclasses import replace

import numpy as np

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.explain.counterfactual.candidates import Step, list_candidates
from app.engine.explain.counterfactual.dependence import mean_over_branches
from app.engine.explain.counterfactual.search import MaxWork, find_changes
from app.engine.explain.counterfactual.sweep import Goal
from app.engine.explain.counterfactual.terms import terms_of_output
from app.engine.explain.decision_path import build_path_tables, decision_path
from app.engine.explain.tree_shap import Explainer
from app.engine.inference.additive import AdditivePredictor
from app.engine.inference.leaf_values import pack_leaf_values, partial_means
from app.engine.inference.numeric_batches import MIN_ROWS
from app.engine.inference.predictor import Predictor
from app.engine.inference.rule_sets import RulePredictor
from app.engine.inference.votes import count_votes, largest_trees, nearest_trees
from app.engine.learners.boosting.config import BoostingConfig
from app.engine.learners.boosting.fit import fit_boosting
from app.engine.learners.c50.competing_splits import compare_splits
from app.engine.learners.c50.fit import C50Config, fit_c50
from app.engine.learners.cart.fit import CartConfig, find_competing_splits, fit_cart
from app.engine.learners.forest.fit import ForestConfig, fit_forest
from app.engine.learners.forest.out_of_bag import score_out_of_bag
from app.engine.stats.drift.baseline import Baseline
from app.engine.stats.drift.population import Population
from app.engine.stats.p_values import chi_square_p_value
from app.engine.tree.ensemble import Ensemble
from app.engine.tree.nodes import prune, single_leaf_tree, sum_subtrees


def warm_scoring() -> None:
    """Load the kernels that predict, explain and measure drift."""
    trees = single_leaf_tree()
    trees.depths()
    sum_subtrees(trees, trees.value)
    for tree_weight in (1.0, 2.0):  # the plain mean and the weighted one
        predictor = Predictor(trees._replace(tree_weight=np.full(1, tree_weight)), np.zeros(1, np.int32))
        row = np.zeros((1, 1))
        predictor.predict(row)
        predictor.aggregate(predictor.leaves(row), row)
    for n_classes in (2, 3):
        listed = pack_leaf_values(np.eye(n_classes), np.ones(n_classes, np.bool_))
        partial_means(listed, np.zeros((1, 1), np.int32), n_classes)
    predictor.weighted_leaves(np.zeros(1))
    count_votes(np.zeros(1, np.uint16), np.zeros((1, 1), np.int32), 1)
    nearest_trees(trees.value, np.zeros((1, 1), np.int32), np.zeros((1, 1)), 1)
    largest_trees(trees.value, np.zeros((1, 1), np.int32), 1)
    RulePredictor(trees, np.zeros(1, np.int32)).predict(np.zeros((1, 1)))
    summed = Ensemble(trees, "sum", "logit", np.zeros(1), np.zeros(1, np.int32))
    additive = AdditivePredictor(summed, np.zeros(1, np.int32))
    additive.predict(row)
    additive.predict(row.repeat(MIN_ROWS, axis=0))
    additive.aggregate(additive.leaves(row))
    terms = terms_of_output(summed, additive, 1)
    find_changes(trees, terms, row[0], [], Goal(0.0, 1.0), [], max_changes=1, limit=1, max_work=MaxWork(1, 1))
    values = list_candidates(np.zeros(1), 0.0, 1.0, Step.of(1.0), may_refine=False)
    mean_over_branches(summed, terms, 1, 0, values)
    Explainer(predictor).contributions(np.zeros((1, 1)), np.zeros(1, np.intp))
    decision_path(build_path_tables(trees, np.zeros(1, np.int32)), 0)
    Population(2, np.array([1.0, 2.0])).histogram(Baseline([], None, [], []).find_bins(np.zeros(2)), 2)


def warm_forests() -> None:
    """Load the kernels that grow forests. The API grows a few trees to estimate a forest's memory."""
    data, control = _separable_data(), Control(threads=1)
    forest = fit_forest(data, ForestConfig(n_trees=4), 0, control)
    prune(forest.trees, forest.trees.samples > 2, data.n_categories)  # as tuning does on a weaker signal
    score_out_of_bag(Predictor(forest.trees, data.n_categories), data, forest.in_bag, control)


def warm_training() -> None:
    """Load the kernels of every learner, and the part of scipy that every training needs."""
    chi_square_p_value(1.0, 1)
    warm_forests()
    data, control = _separable_data(), Control(threads=1)
    find_competing_splits(fit_cart(data, CartConfig(), 0, control), data, CartConfig(), control)
    fit_boosting(data, BoostingConfig(1, 0.1, 2), 0, control)
    two_features = replace(data, columns=[*data.columns] * 2, n_categories=np.zeros(2, np.int32))
    for rules in (False, True):
        if pruned := fit_c50(two_features, C50Config(rules=rules), 0, control).pruned:
            compare_splits(pruned, two_features, control)


def _separable_data() -> TrainingSet:
    values = np.arange(40.0)
    return TrainingSet(
        [values], np.zeros(1, np.int32), values // 20, 2, np.ones(40), monotone=np.ones(1, np.int32)
    )
