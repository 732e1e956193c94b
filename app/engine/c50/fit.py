"""Train a C5.0 model: a tree or a rule set, alone or boosted."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from app.engine.c50.boosting import EarlyStop, Trial, boost
from app.engine.c50.candidates import Settings
from app.engine.c50.counting import as_cases
from app.engine.c50.growing import Grower
from app.engine.c50.pruning import at_confidence
from app.engine.c50.rebalancing import rebalance
from app.engine.c50.ruleset import fit_rules
from app.engine.c50.tree import Pruned, TreeLearner, find_mistakes
from app.engine.c50.winnowing import winnow
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.jit import Floats, Ints
from app.engine.joining import concatenate
from app.engine.trees import Trees

# A later trial's tree may have this many splits more than the first. With no limit, it learns the noise.
_MORE_SPLITS = 30
# Its branches need this share of its mean leaf's cases. Smaller ones would be grown only to be pruned.
_LEAST_BRANCH = 1 / 6


@dataclass(frozen=True)
class C50Params:
    trials: int = 1
    rules: bool = False
    confidence: float = 0.25
    """Above 0 and below 1. Lower prunes more."""
    min_cases: int = 2
    """Two branches of a split need this much weight each, counted in cases: rows, if all weigh the same."""
    group_categories: bool = True
    winnow: bool = False


class C50(NamedTuple):
    trees: Trees  # for a `Predictor`; with `rules`, for a `RulePredictor` and `list_rules`
    trials: int  # how many were kept
    early_stop: EarlyStop | None  # why fewer were kept than asked for
    winnowed: Ints  # the features that winnowing dropped
    pruned: Pruned | None  # of a single tree, for `hold_contest`
    is_rebalanced: bool = False  # whether it was grown again, because it overlooked the rare classes


def fit_c50(data: TrainingSet, params: C50Params, seed: int, control: Control) -> C50:
    """`data` must have classes. Only winnowing uses the seed."""
    data = replace(data, target=np.require(data.target, np.float64, ["C", "W"]))
    settings = Settings(
        data.n_classes,
        # In whole rows, or the slightest design effect would ask for a row more.
        round(params.min_cases * data.design_effect) / data.design_effect,
        bool(params.group_categories),
        at_confidence(params.confidence),
        design_effect=data.design_effect,
    )
    cases = as_cases(_steering_weights(data), data.design_effect)
    with ThreadPoolExecutor(control.threads) as pool:
        grower = Grower(data, settings, pool, control.part(0, 0.05))
        learner = TreeLearner(data, grower, settings)
        model = _winnow_and_fit(learner, params, cases, seed, control.part(0.05, 0.9))
        if model.trials == 1 and (balanced := rebalance(model.trees, cases, data)) is not None:
            again = _winnow_and_fit(learner, params, balanced, seed, control.part(0.9, 1))
            if again.trees.n_children.any():
                model = again._replace(is_rebalanced=True)
    control.on_progress(1.0)
    return model


def _winnow_and_fit(
    learner: TreeLearner, params: C50Params, cases: Floats, seed: int, control: Control
) -> C50:
    features = np.arange(learner.data.n_features, dtype=np.int32)
    if not params.winnow:
        return _fit(learner, params, cases, features, control)
    share = 1 / (1 + params.trials)
    kept = winnow(learner, cases, seed, control.part(0, share))
    model = _fit(learner, params, cases, kept, control.part(share, 1))
    return model._replace(winnowed=np.delete(features, kept))


def _fit(learner: TreeLearner, params: C50Params, cases: Floats, features: Ints, control: Control) -> C50:
    if params.trials == 1 and not params.rules:
        pruned = learner.fit_alone(cases, features, control)
        return C50(pruned.tree, 1, None, features[:0], pruned)

    def fit_trial(cases: Floats, earlier: list[Trees], control: Control) -> Trial:
        if params.rules:
            return fit_rules(_for_later_trials(learner) if earlier else learner, cases, features, control)
        most_splits = earlier[0].n_nodes - earlier[0].n_leaves + _MORE_SPLITS if earlier else None
        own = (
            _for_later_trials(learner, _LEAST_BRANCH * cases.sum() / most_splits) if most_splits else learner
        )
        pruned = own.fit(cases, features, control, most_splits)
        return Trial(pruned.tree, find_mistakes(pruned, learner.data))

    models, early_stop = boost(fit_trial, cases, learner.data.n_classes, params.trials, control)
    return C50(concatenate(models), len(models), early_stop, features[:0], None)


def _for_later_trials(learner: TreeLearner, least_branch: float = 0.0) -> TreeLearner:
    """Reweighing evens out the classes. Thresholds get cheaper, or often none would pay and boosting would
    stall. Branches get larger, or one heavy row would fill them."""
    min_cases = float(max(2 * learner.settings.min_cases, least_branch))
    return learner._replace(settings=learner.settings._replace(threshold_price=0.75, min_cases=min_cases))


def _steering_weights(data: TrainingSet) -> Floats:
    """Costs steer the splits by weighting each class by what its mistakes cost."""
    if data.costs is None:
        return data.weights
    weights: Floats = data.weights * data.costs.sum(axis=1)[data.target.astype(np.intp)]
    return weights
