"""From a request to a plan with nothing left open. Whatever can't train is refused here, before any job."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from app.datasets.schemas import DatasetSummary
from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.errors import InvalidInput, Notice
from app.models.dataset_reader import DatasetReader
from app.models.learners.base import Learner
from app.models.learners.registry import make_learner
from app.models.model import Task
from app.models.planning.features import choose_features
from app.models.planning.grouping import default_group_column, shares_value
from app.models.planning.holdout import RowPlan, known_in_holdout, left_out, split_rows, take_rows
from app.models.planning.monotone import Monotone, as_directions, require_positive_class, resolve_monotone
from app.models.planning.params import ONLY_CLASSES
from app.models.planning.preparation import mask_special_codes, resolve_steps
from app.models.planning.request import ModelRequest, WithParams
from app.models.planning.target import (
    choose_positive_class,
    choose_task,
    could_be_either,
    encode_target,
    find_classes,
    resolve_class_weights,
    resolve_costs,
)
from app.models.planning.weights import row_weights
from app.models.signature import ModelSignature
from app.settings import Settings
from app.tabular.encoding.feature import Feature
from app.tabular.names import resolve_column
from app.tabular.preparation.fitting import with_step_values
from app.tabular.preparation.steps import Step, by_column
from app.tabular.profile import ColumnProfile
from app.tabular.table import Column
from app.tabular.values.labels import quoted


class Plan(RowPlan, WithParams):
    dataset: DatasetSummary
    holdout_dataset: DatasetSummary | None
    target_reading: Feature
    """How the target's column was read, so that another dataset's is read alike."""
    features: list[str]
    classes: list[str] = Field(default_factory=list)
    positive_class: str | None = None
    class_weight: dict[str, float] | None = None
    costs: dict[str, dict[str, float]] | None = None
    monotone: Monotone | None = None
    prepare: list[Step] = Field(default_factory=list)
    """Each for one column."""
    notices: list[Notice]

    @property
    def directions(self) -> IntArray:
        return as_directions(self.monotone or {}, self.features, self.positive_class in self.classes[:1])

    @property
    def learner(self) -> Learner:
        return make_learner(self.params)

    @property
    def signature(self) -> ModelSignature:
        class_weight = self.class_weight if len(set((self.class_weight or {}).values())) > 1 else None
        return ModelSignature(
            target=self.target_reading,
            classes=self.classes,
            positive_class=self.positive_class,
            weight_column=self.weight_column,
            class_weight=class_weight,
            probability_shift=self.learner.probability_shift or ("class weights" if class_weight else None),
            has_unseen_holdout=not self.holdout or self.holdout.dataset_id != self.dataset.id,
        )


def make_plan(
    request: ModelRequest, source: DatasetReader, holdout_source: DatasetReader | None, settings: Settings
) -> Plan:
    """Returns the plan, from only the few columns that decide which rows train.

    Finding copies takes every feature, so the job does that, and divides the rows again.
    """
    make_learner(request.params).check_limits(settings)
    rows, table = _plan_rows(request, source, settings.max_classes)
    features, notices = choose_features(
        source.columns,
        source.n_rows,
        request.features,
        request.exclude or [],
        _reserved_columns(request, rows),
    )
    params = request.params.resolve(rows.task, len(features))
    division = split_rows(rows, table, source.columns)
    plan = Plan(
        **dict(rows),
        dataset=source.summary,
        holdout_dataset=holdout_source.summary if holdout_source else None,
        algorithm=request.algorithm,
        params=params,
        target_reading=_unfitted(source.columns[rows.target]),
        features=features,
        prepare=resolve_steps(request.prepare or [], features, source),
        notices=notices + division.notices,
    )
    _plan_classes(plan, request, take_rows(table, division.training))
    if request.monotone:
        plan.monotone = resolve_monotone(request.monotone, features, source.columns, len(plan.classes))
        require_positive_class(plan.classes, request.positive_class)
        plan.prepare, about_codes = mask_special_codes(plan.prepare, plan.monotone, source)
        plan.notices += about_codes
    if holdout_source:
        steps = by_column(plan.prepare)
        wanted = [with_step_values(_unfitted(source.columns[name]), steps.get(name, [])) for name in features]
        holdout_source.check_scorable([*wanted, plan.signature.target_feature], "holdout.dataset_id")
        _check_holdout_target(plan, plan.signature.read_target(holdout_source))
        is_known = find_known_groups(plan, source, holdout_source, division.training)
        _check_new_groups(plan, not is_known.all())
        plan.notices += known_in_holdout(int(is_known.sum()))
    elif division.holdout.any():
        _check_holdout_target(plan, encode_target(table[plan.target], plan.classes)[division.holdout])
    elif plan.holdout and plan.holdout.column:
        _check_new_groups(plan, False)
    if plan.holdout and plan.holdout.dataset_id == request.dataset_id:
        message = "The holdout is the training data itself, so its metrics flatter the model."
        plan.notices.append(Notice("holdout_is_training_data", "holdout", message))
    return plan


def find_known_groups(
    plan: Plan, source: DatasetReader, holdout_source: DatasetReader, training: BoolArray
) -> BoolArray:
    """Returns, for each row of a separate holdout, whether a training row has its `group_column` value."""
    values = read_group_column(plan, holdout_source)
    if values is None or holdout_source.dataset_id == source.dataset_id:
        return np.zeros(holdout_source.n_rows, np.bool_)
    return shares_value(values, take_rows(read_group_column(plan, source), training))


def read_group_column(plan: Plan, source: DatasetReader) -> Column | None:
    """Returns a dataset's values of `group_column`, or None if either it or the plan has no such column."""
    if plan.group_column is None:
        return None
    try:
        name = resolve_column(plan.group_column, source.columns)
    except InvalidInput:
        return None
    return source.read([name])[name]


def _check_new_groups(plan: Plan, has_new_groups: bool) -> None:
    if not has_new_groups:
        message = (
            f"Every row of the holdout shares its {quoted(plan.group_column)} with a training row, so it "
            "can't measure the model on new ones. Choose another holdout, or set `group_column` to false "
            "to measure on those that the model knows."
        )
        raise InvalidInput.at("holdout", message)


def _plan_rows(request: ModelRequest, source: DatasetReader, max_classes: int) -> tuple[RowPlan, pa.Table]:
    def resolve(name: str | None, field: str) -> str | None:
        column = None if name is None else resolve_column(name, source.columns, field)
        if column == target:
            raise InvalidInput.at(
                field, f"{quoted(target)} is the target. Choose another column for `{field}`."
            )
        return column

    target = resolve_column(request.target, source.columns, "target")
    weights, holdout = resolve(request.weight_column, "weight_column"), request.holdout
    clock = resolve(holdout.column, "holdout.column") if holdout else None
    groups = None if request.group_column is False else resolve(request.group_column, "group_column")
    if request.group_column is None:
        groups = default_group_column(source.columns, source.n_rows, (target, weights, clock))
    table = source.read(filter(None, (target, weights, clock, groups)))
    rows = RowPlan(
        target=target,
        task=_choose_task(request, source.columns[target], table[target], max_classes),
        weight_column=weights,
        holdout=holdout and holdout.model_copy(update={"column": clock}),
        cross_validation=request.cross_validation,
        seed=request.seed,
        group_column=groups,
        is_group_column_default=request.group_column is None,
        group_copies=request.group_copies,
    )
    return rows, table


def _choose_task(request: ModelRequest, profile: ColumnProfile, column: Column, max_classes: int) -> Task:
    if request.algorithm == "c50" and request.task is None and could_be_either(profile, column):
        message = (
            f"The target {quoted(profile.name)} holds {profile.distinct} different whole numbers. "
            f'If they are classes, set `task` to "classification". {ONLY_CLASSES}'
        )
        raise InvalidInput.at("task", message)
    return choose_task(profile, column, request.task, max_classes)


def _reserved_columns(request: ModelRequest, rows: RowPlan) -> dict[str, str]:
    reserved = {rows.target: "the target"}
    if rows.weight_column and request.features is None:  # an amount may be named as a feature too
        reserved[rows.weight_column] = "the weight"
    if request.group_column and rows.group_column and request.features is None:
        reserved[rows.group_column] = "the group column"
    if rows.holdout and rows.holdout.column:
        reserved[rows.holdout.column] = "the column that divides the holdout"
    return reserved


def _plan_classes(plan: Plan, request: ModelRequest, training: pa.Table) -> None:
    plan.classes = find_classes(plan.target, training[plan.target], plan.task)
    if not plan.classes:
        for field in ("positive_class", "class_weight", "costs"):
            if getattr(request, field) is not None:
                message = f"`{field}` is for classification, and the task is regression. Leave it out."
                raise InvalidInput.at(field, message)
        return
    codes = encode_target(training[plan.target], plan.classes).astype(np.intp)
    totals = np.bincount(codes, row_weights(plan.weight_column, training)).astype(np.float64)
    plan.positive_class = choose_positive_class(plan.classes, totals, request.positive_class)
    if request.costs is not None:
        plan.costs = resolve_costs(plan.classes, request.costs)
    if request.class_weight is not None:
        plan.class_weight = resolve_class_weights(plan.classes, totals, request.class_weight)
    if plan.signature.class_weight:
        message = (
            "Class weights shift the probabilities, which no longer estimate how often a class occurs. "
            "To change only the predicted label, use `costs`."
        )
        plan.notices.append(Notice("shifted_probabilities", "class_weight", message))


def _unfitted(column: ColumnProfile) -> Feature:
    return Feature(
        column.name, "categorical" if column.type == "text" else column.type, spelling=column.spelling
    )


def _check_holdout_target(plan: Plan, target: FloatArray) -> None:
    n_unknown = int(np.isnan(target).sum())
    wanted = "a class of the training rows" if plan.classes else "a number"
    if n_unknown == len(target):
        message = f"In no row of the holdout is {quoted(plan.target)} {wanted}. Choose another holdout."
        raise InvalidInput.at("holdout", message)
    why = f"the holdout's target is not {wanted}"
    plan.notices += left_out("unknown_holdout_target", plan.target, n_unknown, why)
