"""The checks of a request's monotone constraints, and their form for the engine."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np

from app.engine.arrays import IntArray
from app.errors import InvalidInput
from app.models.planning.features import resolve_feature
from app.tabular.profile import ColumnProfile
from app.tabular.values.labels import Scalar, quoted

Monotone = dict[str, Literal["increasing", "decreasing"]]


def resolve_monotone(
    requested: Monotone,
    features: Sequence[str],
    columns: Mapping[str, ColumnProfile],
    n_classes: int,
    ordered: Collection[str],
) -> Monotone:
    """Return the constraints under the features' exact names, or raise a 422 if one can't apply."""
    if n_classes > 2:
        message = f"`monotone` is for two classes or a regression, and the target has {n_classes} classes."
        raise InvalidInput.at("monotone", f"{message} Leave it out.")
    resolved: Monotone = {}
    for given_name, direction in requested.items():
        name = resolve_feature(given_name, features, columns, "monotone")
        if columns[name].type not in ("numeric", "date") and name not in ordered:
            message = f"{quoted(name)} holds categories. Give them an order in `category_order`."
            raise InvalidInput.at("monotone", message)
        if name in resolved:
            raise InvalidInput.at("monotone", f"`monotone` names {quoted(name)} twice. Give it once.")
        resolved[name] = direction
    return resolved


def require_positive_class(classes: Sequence[str], requested: Scalar | None) -> None:
    """Raise a 422 if two classes come with no `positive_class`: a wrong guess reverses every constraint."""
    if len(classes) == 2 and requested is None:
        message = (
            "`monotone` says which way the probability of one class moves, so it needs `positive_class`. "
            f"Set that to {quoted(classes[0])} or {quoted(classes[1])}."
        )
        raise InvalidInput.at("positive_class", message)


def to_constraint_signs(
    monotone: Monotone, features: Sequence[str], is_first_class_positive: bool
) -> IntArray:
    """Return 1, -1 or 0 for each feature. The engine constrains the second of two classes."""
    signs = {"increasing": 1, "decreasing": -1}
    directions = np.array([signs[monotone[name]] if name in monotone else 0 for name in features], np.int32)
    return -directions if is_first_class_positive else directions
