"""One rule set: from a pruned tree, through drafts, to the rules that pay."""

from dataclasses import replace

from app.engine.c50.boosting import Trial
from app.engine.c50.chains import as_rule_set
from app.engine.c50.pruning import at_deviate
from app.engine.c50.selecting import select_rules
from app.engine.c50.simplifying import condition_bits, draft_rules
from app.engine.c50.tree import TreeLearner
from app.engine.control import Control
from app.engine.jit import Floats, Ints

# Every draft is tried on every row. A larger tree loses its weakest splits, so that the work stays linear.
MAX_SPLITS = 2000
# The tree chose a rule's conditions for fitting its rows, so they are judged this many standard deviations
# more harshly than a split. The wider rules overlap, and their votes even out each other's errors.
_HARSHER = 3.0


def fit_rules(learner: TreeLearner, cases: Floats, features: Ints, control: Control) -> Trial:
    pruned = learner.fit(cases, features, control.part(0, 0.4), most_splits=MAX_SPLITS)
    steered, holds = replace(learner.data, weights=cases), condition_bits(pruned.tree, learner.data)
    harsher = at_deviate(learner.settings.confidence.deviate + _HARSHER)
    drafts = draft_rules(pruned.tree, holds, pruned.labels, steered, harsher, control.part(0.4, 0.8))
    chosen, mistakes = select_rules(drafts, steered, control)
    return Trial(as_rule_set(pruned.tree, holds, drafts.conditions[chosen], learner.data, control), mistakes)
