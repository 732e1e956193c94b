"""Boosting: each trial gives more weight to the rows that the one before got wrong."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from app.engine.c50.counting import as_cases
from app.engine.control import Control
from app.engine.jit import Floats
from app.engine.trees import Trees

EarlyStop = Literal["too_accurate", "too_inaccurate"]

# With fewer errors than this, in cases, there is nothing left to learn from.
_LEAST_ERRORS = 0.5
_WORST_ERROR_RATE = 0.49
# How much of the way to an even balance of right and wrong rows each trial goes.
_STEP = 0.75


class Trial(NamedTuple):
    model: Trees
    mistakes: Floats  # per row, from 0 to 1


class Boosted(NamedTuple):
    models: list[Trees]
    early_stop: EarlyStop | None


def boost(
    fit: Callable[[Floats, Control], Trial], initial: Floats, n_classes: int, n_trials: int, control: Control
) -> Boosted:
    """Fit models to the `initial` cases and then to others. The first is kept whatever its errors."""
    models: list[Trees] = []
    weights = initial
    for number in range(n_trials):
        model, mistakes = fit(as_cases(weights), control.part(number / n_trials, (number + 1) / n_trials))
        errors, total = float((weights * mistakes).sum()), float(weights.sum())
        if n_trials == 1 or errors > _WORST_ERROR_RATE * total:
            return Boosted(models or [model], None if n_trials == 1 else "too_inaccurate")
        odds = (total - errors + _LEAST_ERRORS) / (errors + _LEAST_ERRORS)
        models.append(model._replace(tree_weight=model.tree_weight * math.log(odds * max(n_classes - 1, 1))))
        if errors < _LEAST_ERRORS:
            return Boosted(models, "too_accurate" if len(models) < n_trials else None)
        weights = _reweigh(weights, initial, mistakes, errors, total)
    return Boosted(models, None)


def _reweigh(weights: Floats, initial: Floats, mistakes: Floats, errors: float, total: float) -> Floats:
    """Wrong rows gain by addition, so that a row that is always wrong cannot come to outweigh the rest."""
    moved, gains = _STEP * (total / 2 - errors), initial * mistakes
    kept = 1 - (1 - mistakes) * (moved / (total - errors))
    reweighed: Floats = weights * kept + gains * (moved / gains.sum())
    return reweighed
