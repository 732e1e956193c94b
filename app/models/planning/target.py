"""The resolution of what a model predicts: its task, its classes, and their weights and costs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from app.engine.arrays import FloatArray
from app.errors import InvalidInput, Notice, suggest
from app.models.model import Task
from app.models.planning.request import ClassWeights, Costs
from app.settings import PREFIX
from app.tabular.profile import ColumnProfile
from app.tabular.table import Column, column_labels, column_numbers
from app.tabular.values.labels import Scalar, Vocabulary, quoted

_MAX_AMBIGUOUS_VALUES = 20
# Pruning sums fourth powers of the target, which must neither overflow nor underflow.
_MAX_TARGET, _MIN_TARGET_RANGE = 1e50, 1e-50
# A class may be a typing error if it has at most this many rows, and another is this many times as large.
_MAX_STRAY_ROWS, _MIN_RATIO_TO_STRAY = 5, 100
_MAX_NAMED_CLASSES = 5

Value = TypeVar("Value")


def choose_task(profile: ColumnProfile, column: Column, requested: Task | None, max_classes: int) -> Task:
    """Return the requested or inferred task, or raise a 422 if the target column does not suit it."""
    name = quoted(profile.name)
    if profile.distinct == 0:
        raise InvalidInput.at("target", f"The target {name} is blank in every row. Choose another column.")
    if profile.type == "date":
        raise InvalidInput.at("target", f"The target {name} holds dates. Choose a number or a category.")
    task = requested or _infer_task(profile, column)
    if task == "classification" and profile.distinct > max_classes:
        remedy = 'Set `task` to "regression"' if profile.type == "numeric" else "Group them"
        message = f"The target {name} has {profile.distinct:,} classes; the limit is {max_classes:,}."
        remedy = f"{remedy}, choose another column, or raise {PREFIX}MAX_CLASSES."
        raise InvalidInput.at("target", f"{message} {remedy}")
    if task == "regression" and profile.type != "numeric":
        raise InvalidInput.at("task", f'The target {name} is not numeric. Set `task` to "classification".')
    if task == "regression" and np.nanmax(np.abs(column_numbers(column))) > _MAX_TARGET:
        raise InvalidInput.at("target", f"The target {name} goes beyond {_MAX_TARGET:g}. Rescale it.")
    return task


def is_task_ambiguous(profile: ColumnProfile, column: Column) -> bool:
    """Return whether the column holds a few whole numbers, which could be classes or amounts."""
    is_few = profile.type == "numeric" and 2 < profile.distinct <= _MAX_AMBIGUOUS_VALUES
    return is_few and not np.any(column_numbers(column) % 1 > 0)


def _infer_task(profile: ColumnProfile, column: Column) -> Task:
    if profile.type != "numeric" or profile.distinct <= 2:
        return "classification"
    if is_task_ambiguous(profile, column):
        raise InvalidInput.at(
            "task",
            f"The target {quoted(profile.name)} holds {profile.distinct} different whole numbers, which "
            'could be classes or amounts. Set `task` to "classification" or "regression".',
        )
    return "regression"


def find_classes(name: str, column: Column, task: Task) -> list[str]:
    """Return the sorted classes of the training rows, which are none for regression."""
    if task == "regression":
        _check_range(name, float(np.ptp(column_numbers(column))))
        return []
    classes = column_labels(column)[0]
    if len(classes) < 2:
        message = f"The target {quoted(name)} has only one class in the training rows, {quoted(classes[0])}."
        raise InvalidInput.at("target", f"{message} Add rows of another class, or choose another column.")
    return classes


def stray_class_notices(name: str, classes: list[str], sizes: Sequence[int]) -> list[Notice]:
    """Return a notice if some of three or more classes are so rare that they may be typing errors."""
    limit = min(_MAX_STRAY_ROWS, max(sizes) / _MIN_RATIO_TO_STRAY)
    strays = [quoted(label) for label, size in zip(classes, sizes, strict=True) if size <= limit]
    if len(classes) == 2 or not strays:
        return []
    message = (
        f"Some classes have almost no training rows, such as {', '.join(strays[:_MAX_NAMED_CLASSES])}. Each "
        "counts as much as any other class in the AUC, and as good in a deployment. If they are typing "
        "errors, correct them, or list them in the upload's `missing_values`."
    )
    return [Notice("stray_classes", name, message)]


def _check_range(name: str, target_range: float) -> None:
    if target_range == 0:
        message = f"The target {quoted(name)} has the same value in every training row."
        raise InvalidInput.at("target", f"{message} Add rows with others, or choose another column.")
    if target_range < _MIN_TARGET_RANGE:
        message = f"The target {quoted(name)} varies by less than {_MIN_TARGET_RANGE:g}. Rescale it."
        raise InvalidInput.at("target", message)


def encode_target(column: Column, classes: list[str]) -> FloatArray:
    """Return each row's value or, for classification, the position of its class in `classes`.

    A missing value, or a class that is not among `classes`, gives NaN.
    """
    if not classes:
        return column_numbers(column)
    codes = column_labels(column, classes)[1]
    return np.where((codes >= 0) & (codes < len(classes)), codes, np.nan)


def choose_positive_class(classes: list[str], totals: FloatArray, requested: Scalar | None) -> str | None:
    """Return the requested class or else, of two classes, the one with the lower total weight in `totals`."""
    if requested is None:
        return classes[int(totals[1] <= totals[0])] if len(classes) == 2 else None
    if len(classes) > 2:
        message = f"`positive_class` is for two classes, and the target has {len(classes)}. Leave it out."
        raise InvalidInput.at("positive_class", message)
    return find_class(requested, classes, "positive_class")


def resolve_class_weights(
    classes: list[str], totals: FloatArray, requested: ClassWeights
) -> dict[str, float]:
    """Return a weight for every class. `totals` holds the sum of each class's row weights."""
    if requested == "balanced":
        return dict(zip(classes, (totals.mean() / totals).tolist(), strict=True))
    return dict.fromkeys(classes, 1.0) | _by_class(requested.items(), classes, "class_weight")


def resolve_costs(classes: list[str], requested: Costs) -> dict[str, dict[str, float]]:
    """Return a cost for every pair of an actual and a predicted class."""
    given = _by_class(_named_costs(classes, requested).items(), classes, "costs")
    costs = {}
    for actual in classes:
        defaults = {predicted: float(predicted != actual) for predicted in classes}
        costs[actual] = defaults | _by_class(given.get(actual, {}).items(), classes, "costs")
        if costs[actual][actual]:
            message = f"Predicting {quoted(actual)} rightly must cost 0. Give costs for mistakes only."
            raise InvalidInput.at("costs", message)
        if not any(costs[actual].values()):
            message = f"No mistake on the class {quoted(actual)} costs anything. Give one a cost above 0."
            raise InvalidInput.at("costs", message)
    return costs


def _named_costs(classes: list[str], costs: Costs) -> Mapping[str, Mapping[str, float]]:
    if isinstance(costs, dict):
        return costs
    if {len(costs), *map(len, costs)} != {len(classes)}:
        order = ", ".join(map(quoted, classes))
        message = f"A matrix of costs needs a row and a column for each class, in this order: {order}."
        raise InvalidInput.at("costs", message)
    rows = (dict(zip(classes, row, strict=True)) for row in costs)
    return dict(zip(classes, rows, strict=True))


def _by_class(entries: Iterable[tuple[str, Value]], classes: list[str], field: str) -> dict[str, Value]:
    """Return the entries under the classes' exact labels, or raise a 422 for an unknown or repeated class."""
    found = {}
    for label, value in entries:
        name = label if label in classes else find_class(label, classes, field)
        if name in found:
            raise InvalidInput.at(field, f"`{field}` names the class {quoted(name)} twice. Give it once.")
        found[name] = value
    return found


def find_class(label: Scalar, classes: list[str], field: str) -> str:
    """Return the class that a label in the request's `field` means, or raise a 422."""
    code = Vocabulary(classes).find(label)
    if code is None:
        hint = suggest(str(label), classes)
        raise InvalidInput.at(field, f"The training rows have no class {quoted(label)}. {hint}")
    return classes[code]
