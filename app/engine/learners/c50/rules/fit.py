"""Fit one rule set: turn a pruned tree's paths into candidate rules, select some, and store them as trees."""

from dataclasses import replace

from app.engine.arrays import FloatArray, IntArray
from app.engine.control import Control
from app.engine.learners.c50.boosting import Trial
from app.engine.learners.c50.rules.rule_trees import rules_as_trees
from app.engine.learners.c50.rules.selection import select_rules
from app.engine.learners.c50.rules.simplification import condition_bits, find_candidate_rules
from app.engine.learners.c50.tree.fit import TreeLearner
from app.engine.learners.c50.tree.pruning import at_deviate

# Every candidate is tried on every row. A larger tree loses its weakest splits, to keep the work linear.
MAX_SPLITS = 2000
# The tree chose a rule's conditions to fit its rows, so their confidence limit is this many standard
# deviations stricter than a split's. The wider rules overlap, and their votes even out each other's errors.
_EXTRA_DEVIATIONS = 3.0


def fit_rules(learner: TreeLearner, cases: FloatArray, features: IntArray, control: Control) -> Trial:
    """Fit a rule set to the rows weighted by `cases`, using only `features`."""
    pruned = learner.fit(cases, features, control.part(0, 0.4), max_splits=MAX_SPLITS)
    reweighted, holds = replace(learner.data, weights=cases), condition_bits(pruned.tree, learner.data)
    stricter = at_deviate(learner.tree_params.confidence.deviate + _EXTRA_DEVIATIONS)
    candidates = find_candidate_rules(
        pruned.tree, holds, pruned.labels, reweighted, stricter, control.part(0.4, 0.8)
    )
    chosen, mistakes = select_rules(candidates, reweighted, control)
    return Trial(
        rules_as_trees(pruned.tree, holds, candidates.conditions[chosen], learner.data, control), mistakes
    )
