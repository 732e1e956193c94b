"""A model's impurity and permutation importance, as its results report them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from app.engine.arrays import FloatArray, UInt8Array
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.explain import importance as permutation
from app.engine.explain.importance import impurity_importance
from app.errors import Notice
from app.models.model import Model
from app.models.results import Importance

_MIN_ROWS = 2


def measure_importance(
    model: Model,
    training: TrainingSet | None,
    in_bag: UInt8Array | None,
    holdout: TrainingSet | None,
    seed: int,
    control: Control,
) -> Importance:
    """Return the importance of each feature. Permutation uses the holdout, or else the out-of-bag rows."""
    names = model.encoder.names
    importance = Importance(impurity=_largest_first(names, impurity_importance(model.trees, len(names))))
    basis: Literal["holdout", "oob"]
    if holdout and holdout.n_rows >= _MIN_ROWS:
        basis, found = (
            "holdout",
            permutation.importance_on_holdout(model.predictor.predict, holdout, seed, control),
        )
    elif training and in_bag is not None:
        basis, found = (
            "oob",
            permutation.importance_out_of_bag(model.predictor, training, in_bag, seed, control),
        )
    else:
        return importance
    if found.rows < _MIN_ROWS:
        return importance
    increases = _largest_first(names, found.increase)
    errors = dict(zip(names, found.standard_error.tolist(), strict=True))
    return Importance(
        impurity=importance.impurity,
        permutation=dict(increases),
        permutation_standard_error={name: errors[name] for name in increases},
        permutation_basis=basis,
        permutation_rows=found.rows,
    )


def importance_notices(importance: Importance) -> list[Notice]:
    """Return a notice if the model has no permutation importance."""
    if importance.permutation is not None:
        return []
    message = "Permutation importance needs rows that the trees never saw. Give a `holdout` to get it."
    return [Notice("no_permutation_importance", "holdout", message)]


def _largest_first(names: Sequence[str], values: FloatArray) -> dict[str, float]:
    return {names[position]: values.item(position) for position in np.argsort(-values, kind="stable")}
