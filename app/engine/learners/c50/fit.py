"""Train a C5.0 model: a tree or a rule set, alone or boosted."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.learners.c50.boosting import EarlyStop, Trial, boost
from app.engine.learners.c50.rebalancing import rebalance
from app.engine.learners.c50.rules.fit import fit_rules
from app.engine.learners.c50.tree.fit import PrunedTree, TreeLearner, find_mistakes
from app.engine.learners.c50.tree.grower import LevelGrower
from app.engine.learners.c50.tree.node_statistics import as_cases
from app.engine.learners.c50.tree.pruning import at_confidence
from app.engine.learners.c50.tree.splitter import TreeParams
from app.engine.learners.c50.winnowing import winnow
from app.engine.tree.concatenation import concatenate
from app.engine.tree.nodes import Trees

# A later trial's tree may have this many splits more than the first. With no limit, it learns the noise.
_EXTRA_SPLITS = 30
# Its branches need this share of its mean leaf's cases. Smaller ones would be grown only to be pruned.
_MIN_BRANCH_SHARE = 1 / 6


@dataclass(frozen=True)
class C50Config:
    """These are C5.0's hyperparameters."""

    trials: int = 1
    rules: bool = False
    confidence: float = 0.25
    """Above 0 and below 1. Lower prunes more."""
    min_cases: int = 2
    """Two branches of a split need this much weight each, counted in cases: rows, if all weigh the same."""
    group_categories: bool = True
    winnow: bool = False


class FittedC50(NamedTuple):
    """This is a fitted C5.0 model, with what happened during its training."""

    trees: Trees  # for a `Predictor`; with `rules`, for a `RulePredictor` and `list_rules`
    trials: int  # how many were kept
    early_stop: EarlyStop | None  # why fewer were kept than asked for
    winnowed: IntArray  # the features that winnowing dropped
    pruned: PrunedTree | None  # of a single tree, for `compare_splits`
    is_rebalanced: bool = False  # whether it was grown again, because it overlooked the rare classes


def fit_c50(data: TrainingSet, params: C50Config, seed: int, control: Control) -> FittedC50:
    """Fit a C5.0 model. `data` must have classes. Only winnowing uses the seed."""
    data = replace(data, target=np.require(data.target, np.float64, ["C", "W"]))
    tree_params = TreeParams(
        data.n_classes,
        # In whole rows, or the slightest design effect would ask for a row more.
        round(params.min_cases * data.design_effect) / data.design_effect,
        bool(params.group_categories),
        at_confidence(params.confidence),
        design_effect=data.design_effect,
    )
    cases = as_cases(_cost_weights(data), data.design_effect)
    with ThreadPoolExecutor(control.threads) as pool:
        grower = LevelGrower(data, tree_params, pool, control.part(0, 0.05))
        learner = TreeLearner(data, grower, tree_params)
        model = _winnow_and_fit(learner, params, cases, seed, control.part(0.05, 0.9))
        if model.trials == 1 and (balanced := rebalance(model.trees, cases, data)) is not None:
            again = _winnow_and_fit(learner, params, balanced, seed, control.part(0.9, 1))
            if again.trees.n_children.any():
                model = again._replace(is_rebalanced=True)
    control.on_progress(1.0)
    return model


def _winnow_and_fit(
    learner: TreeLearner, params: C50Config, cases: FloatArray, seed: int, control: Control
) -> FittedC50:
    features = np.arange(learner.data.n_features, dtype=np.int32)
    if not params.winnow:
        return _fit(learner, params, cases, features, control)
    share = 1 / (1 + params.trials)
    kept = winnow(learner, cases, seed, control.part(0, share))
    model = _fit(learner, params, cases, kept, control.part(share, 1))
    return model._replace(winnowed=np.delete(features, kept))


def _fit(
    learner: TreeLearner, params: C50Config, cases: FloatArray, features: IntArray, control: Control
) -> FittedC50:
    if params.trials == 1 and not params.rules:
        pruned = learner.fit_alone(cases, features, control)
        return FittedC50(pruned.tree, 1, None, features[:0], pruned)

    def fit_trial(cases: FloatArray, earlier: list[Trees], control: Control) -> Trial:
        if params.rules:
            return fit_rules(_for_later_trials(learner) if earlier else learner, cases, features, control)
        max_splits = earlier[0].n_nodes - earlier[0].n_leaves + _EXTRA_SPLITS if earlier else None
        own = (
            _for_later_trials(learner, _MIN_BRANCH_SHARE * cases.sum() / max_splits)
            if max_splits
            else learner
        )
        pruned = own.fit(cases, features, control, max_splits)
        return Trial(pruned.tree, find_mistakes(pruned, learner.data))

    models, early_stop = boost(fit_trial, cases, learner.data.n_classes, params.trials, control)
    return FittedC50(concatenate(models), len(models), early_stop, features[:0], None)


def _for_later_trials(learner: TreeLearner, min_branch: float = 0.0) -> TreeLearner:
    """Return the learner for the trials after the first, whose weights even out the classes.

    The threshold penalty is lower, or often no split would exceed it and boosting would stall. Branches must
    be larger, or one heavy row would fill them.
    """
    min_cases = float(max(2 * learner.tree_params.min_cases, min_branch))
    return learner._replace(
        tree_params=learner.tree_params._replace(threshold_penalty_scale=0.75, min_cases=min_cases)
    )


def _cost_weights(data: TrainingSet) -> FloatArray:
    """Return the rows' weights, each multiplied by the total cost of misclassifying its class."""
    if data.costs is None:
        return data.weights
    weights: FloatArray = data.weights * data.costs.sum(axis=1)[data.target.astype(np.intp)]
    return weights
