"""C5.0's boosting: each trial gives more weight to the rows that the one before got wrong."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from app.engine.arrays import FloatArray
from app.engine.control import Control
from app.engine.tree.nodes import Trees

EarlyStop = Literal["too_accurate", "too_inaccurate"]

# With fewer errors than this, in cases, there is nothing left to learn from.
_MIN_ERRORS = 0.5
# A model is no use if it makes this share of the errors of a guess.
_WORST_ERRORS = 0.98
# How much of the way to a balance of right and wrong rows each trial goes.
_STEP = 0.75


class Trial(NamedTuple):
    """A trial is one round of boosting: its model, and that model's error on each training row."""

    model: Trees
    mistakes: FloatArray  # per row, from 0 to 1


class Boosted(NamedTuple):
    """These are the models of the trials that were kept, and the reason if boosting stopped early."""

    models: list[Trees]
    early_stop: EarlyStop | None


def boost(
    fit: Callable[[FloatArray, list[Trees], Control], Trial],
    initial: FloatArray,
    n_classes: int,
    n_trials: int,
    control: Control,
) -> Boosted:
    """Fit up to `n_trials` models, starting from the `initial` case weights. The first is always kept.

    `fit` takes the case weights and the models so far. Every trial has the same total weight: if uneven
    weights counted as fewer cases, later trees would be stumps that correct little.
    """
    models: list[Trees] = []
    weights, total = initial, float(initial.sum())
    by_guessing = total * (1 - 1 / max(n_classes, 2))
    for number in range(n_trials):
        model, mistakes = fit(weights, models, control.part(number / n_trials, (number + 1) / n_trials))
        errors = float((weights * mistakes).sum())
        if n_trials == 1 or errors > _WORST_ERRORS * by_guessing:
            return Boosted(models or [model], None if n_trials == 1 else "too_inaccurate")
        odds = (total - errors + _MIN_ERRORS) / (errors + _MIN_ERRORS)
        models.append(model._replace(tree_weight=model.tree_weight * math.log(odds * max(n_classes - 1, 1))))
        if errors < _MIN_ERRORS:
            return Boosted(models, "too_accurate" if len(models) < n_trials else None)
        balance = max(total, errors + by_guessing) / 2  # half, unless many classes make that too little
        weights = _reweight(weights, initial, mistakes, _STEP * (balance - errors))
    return Boosted(models, None)


def _reweight(weights: FloatArray, initial: FloatArray, mistakes: FloatArray, moved: float) -> FloatArray:
    """Move weight from right rows to wrong ones, additively, so that no row comes to outweigh the rest."""
    right, wrong = weights * (1 - mistakes), initial * mistakes
    reweighted: FloatArray = weights - right * (moved / right.sum()) + wrong * (moved / wrong.sum())
    return reweighted
