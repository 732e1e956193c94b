"""The training form as a `ModelRequest`. Only the controls that aren't named as in the API are read here."""

from typing import Any

from app.models.planning.params import PARAMS
from app.models.planning.request import Holdout, ModelRequest
from app.schemas import Json, RequestBody
from app.tabular.preparation.steps import FillStep, MapStep, MissingStep, PoolStep
from app.web.console.forms.form import Form
from app.web.console.modelling.target_values import BAD, ColumnValue, read_target_map

COLUMN_PREFIX = "column:"
"""What the value of a column in `group_column` starts with, so that no column's name is taken for false."""

_STEPS: dict[str, type[RequestBody]] = {
    "missing": MissingStep,
    "fill": FillStep,
    "map": MapStep,
    "pool": PoolStep,
}
_HOLDOUT_FIELDS = {"time": ("column", "from"), "dataset": ("dataset_id",)}


def read_training_request(form: Form, dataset_id: str, target_values: list[ColumnValue]) -> ModelRequest:
    """Return the form's request, or raise a 422."""
    target_map, group_column = read_target_map(form, target_values, "target_map"), form.exact("group_column")
    given = {
        "dataset_id": dataset_id,
        "target": form.exact("target") or None,
        "target_map": target_map,
        "positive_class": BAD if target_map else form.exact("positive_class") or None,
        "params": _read_params(form),
        "holdout": _read_holdout(form),
        "prepare": _read_steps(form),
        "group_column": False
        if group_column == "false"
        else group_column.removeprefix(COLUMN_PREFIX) or None,
    }
    if form.text("is_balanced"):
        given["class_weight"] = "balanced"
        if form.rows("class_weight"):
            form.refuse("class_weight", "Either balance the classes, or give them weights.")
    if not form.choices("features"):
        form.key_of_path["features"] = "exclude"
        given["features"] = None
    return form.read(ModelRequest, **given)


def _read_params(form: Form) -> Json | None:
    """Return the chosen algorithm's parameters. The form also has the controls of the other algorithms."""
    for algorithm, params in PARAMS.items():
        if algorithm == form.text("algorithm"):
            return form.collect(params, algorithm, "params")
    return None


def _read_holdout(form: Form) -> Json | None:
    kind = form.text("holdout")
    if kind == "none":
        return None
    if kind not in _HOLDOUT_FIELDS:
        percentage = form.number("holdout.percent") or 0
        if not 0 < percentage < 100:
            form.refuse("holdout.percent", "Type a percentage above 0 and below 100.")
        return {"fraction": round(percentage / 100, 12)}
    fields = form.collect(Holdout, "holdout", "holdout", only=_HOLDOUT_FIELDS[kind])
    for name in _HOLDOUT_FIELDS[kind]:
        if name not in fields:
            form.refuse(f"holdout.{name}", "Fill this in.")
    return fields


def _read_steps(form: Form) -> list[Any]:
    """Return the preparation steps. Of a row's controls, only those of its kind of step count."""
    steps: list[Json] = []
    for row in form.rows("prepare"):
        kind, path = form.text(f"{row}.step"), f"prepare.{len(steps)}"
        if kind in _STEPS:
            # Pydantic's paths have the step's kind in them, and those of planning don't.
            form.key_of_path |= {path: row, f"{path}.columns": f"{row}.columns"}
            steps.append(form.collect(_STEPS[kind], row, f"{path}.{kind}"))
        elif form.choices(f"{row}.columns"):
            form.refuse(f"{row}.step", "Choose a step, or remove the row.")
    return steps
