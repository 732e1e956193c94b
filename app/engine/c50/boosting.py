"""Boosting: each trial gives more weight to the rows that the one before got wrong."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from app.engine.control import Control
from app.engine.jit import Floats
from app.engine.trees import Trees

EarlyStop = Literal["too_accurate", "too_inaccurate"]

# With fewer errors than this, in cases, there is nothing left to learn from.
_LEAST_ERRORS = 0.5
# A model is no use if it makes this share of the errors of a guess.
_WORST_ERRORS = 0.98
# How much of the way to a balance of right and wrong rows each trial goes.
_STEP = 0.75


class Trial(NamedTuple):
    model: Trees
    mistakes: Floats  # per row, from 0 to 1


class Boosted(NamedTuple):
    models: list[Trees]
    early_stop: EarlyStop | None


def boost(
    fit: Callable[[Floats, list[Trees], Control], Trial],
    initial: Floats,
    n_classes: int,
    n_trials: int,
    control: Control,
) -> Boosted:
    """Fit models to the `initial` cases and then to others. The first is kept whatever its errors.

    `fit` also gets the models so far. Every trial has as many cases in all: were the uneven weights to count
    as fewer, later trees would be stumps that mend little.
    """
    models: list[Trees] = []
    weights, total = initial, float(initial.sum())
    by_guessing = total * (1 - 1 / max(n_classes, 2))
    for number in range(n_trials):
        model, mistakes = fit(weights, models, control.part(number / n_trials, (number + 1) / n_trials))
        errors = float((weights * mistakes).sum())
        if n_trials == 1 or errors > _WORST_ERRORS * by_guessing:
            return Boosted(models or [model], None if n_trials == 1 else "too_inaccurate")
        odds = (total - errors + _LEAST_ERRORS) / (errors + _LEAST_ERRORS)
        models.append(model._replace(tree_weight=model.tree_weight * math.log(odds * max(n_classes - 1, 1))))
        if errors < _LEAST_ERRORS:
            return Boosted(models, "too_accurate" if len(models) < n_trials else None)
        balance = max(total, errors + by_guessing) / 2  # half, unless many classes make that too little
        weights = _reweigh(weights, initial, mistakes, _STEP * (balance - errors))
    return Boosted(models, None)


def _reweigh(weights: Floats, initial: Floats, mistakes: Floats, moved: float) -> Floats:
    """Wrong rows gain by addition, so that a row that is always wrong cannot come to outweigh the rest."""
    right, wrong = weights * (1 - mistakes), initial * mistakes
    reweighed: Floats = weights - right * (moved / right.sum()) + wrong * (moved / wrong.sum())
    return reweighed
