"""The plan of a training: the request with every default resolved, and checked against the dataset."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from app.datasets.schemas import DatasetSummary
from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.errors import InvalidInput, Notice
from app.models.dataset_reader import DatasetReader
from app.models.importing.schemas import ImportPlan
from app.models.learners.base import Learner
from app.models.learners.registry import make_learner
from app.models.model import Task
from app.models.planning.category_order import CategoryOrder, resolve_order, resolve_order_names
from app.models.planning.features import choose_features
from app.models.planning.grouping import default_group_column, shares_value
from app.models.planning.holdout import RowPlan, known_group_notices, split_rows, take_rows
from app.models.planning.monotone import (
    Monotone,
    require_positive_class,
    resolve_monotone,
    to_constraint_signs,
)
from app.models.planning.params import classification_only_message
from app.models.planning.preparation import mask_special_codes, resolve_steps
from app.models.planning.request import AlgorithmChoice, ModelRequest
from app.models.planning.row_filter import RowFilter, left_out_notices, resolve_row_filter
from app.models.planning.target import (
    choose_positive_class,
    choose_task,
    encode_target,
    find_classes,
    is_task_ambiguous,
    resolve_class_weights,
    resolve_costs,
    stray_class_notices,
)
from app.models.planning.weights import row_weights
from app.models.signature import ModelSignature
from app.settings import DEFAULT_MAX_TREES, Settings
from app.tabular.encoding.feature import Feature
from app.tabular.names import resolve_column
from app.tabular.preparation.fitting import with_step_values
from app.tabular.preparation.steps import Step, by_column
from app.tabular.profile import ColumnProfile
from app.tabular.table import Column
from app.tabular.values.labels import quoted


class Plan(RowPlan, AlgorithmChoice):
    """All that a training job needs besides the data. It is stored as JSON in the model's record."""

    dataset: DatasetSummary
    holdout_dataset: DatasetSummary | None
    target_reading: Feature
    """How the target's column was read, so that another dataset's can be read in the same way."""
    features: list[str]
    classes: list[str] = Field(default_factory=list)
    positive_class: str | None = None
    class_weight: dict[str, float] | None = None
    costs: dict[str, dict[str, float]] | None = None
    category_order: CategoryOrder = Field(default_factory=dict)
    monotone: Monotone | None = None
    prepare: list[Step] = Field(default_factory=list)
    """The preparation steps, expanded to one column each."""
    max_trees: int = DEFAULT_MAX_TREES
    """The server's limit, at which early stopping ends."""
    notices: list[Notice]

    @property
    def monotone_signs(self) -> IntArray:
        """Each feature's monotone constraint as the engine takes it: 1, -1, or 0 for none."""
        return to_constraint_signs(
            self.monotone or {}, self.features, self.positive_class in self.classes[:1]
        )

    def encode_target(self, table: pa.Table) -> FloatArray:
        """Return the target of rows of the plan's own dataset, as the engine takes it."""
        return encode_target(self.target_column(table), self.classes)

    @property
    def learner(self) -> Learner:
        return make_learner(self.params)

    @property
    def signature(self) -> ModelSignature:
        class_weight = self.class_weight if len(set((self.class_weight or {}).values())) > 1 else None
        row_filter = RowFilter(**{name: getattr(self, name) for name in RowFilter.model_fields})
        return ModelSignature(
            target=self.target_reading,
            classes=self.classes,
            positive_class=self.positive_class,
            weight_column=self.weight_column,
            class_weight=class_weight,
            probability_shift=self.learner.probability_shift or ("class weights" if class_weight else None),
            row_filter=row_filter if self.readings else None,
            holdout_dataset_id=self.holdout.dataset_id if self.holdout else None,
            has_unseen_holdout=not self.holdout or self.holdout.dataset_id != self.dataset.id,
        )


def make_plan(
    request: ModelRequest, dataset: DatasetReader, holdout_dataset: DatasetReader | None, settings: Settings
) -> Plan:
    """Return the plan for a request, or raise a 422 if it can't be trained.

    To be quick, this reads only the few columns that decide which rows train. Finding copies needs every
    feature, so the job does that, and splits the rows again.
    """
    row_plan, table = _plan_rows(request, dataset, settings.max_classes)
    features, notices = choose_features(
        dataset.columns,
        dataset.n_rows,
        request.features,
        request.exclude or [],
        _reserved_columns(request, row_plan),
    )
    if row_plan.task == "regression" and not request.params.supports_regression:
        message = f"The target is an amount. {classification_only_message(request.algorithm)}"
        raise InvalidInput.at("algorithm", message)
    params = request.params.resolve(row_plan.task, len(features))
    split = split_rows(row_plan, table, dataset.columns)
    plan = Plan(
        **dict(row_plan),
        dataset=dataset.summary,
        holdout_dataset=holdout_dataset.summary if holdout_dataset else None,
        algorithm=request.algorithm,
        params=params,
        max_trees=settings.max_trees,
        target_reading=_unfitted_feature(dataset.columns[row_plan.target]),
        features=features,
        prepare=resolve_steps(request.prepare or [], features, dataset),
        notices=notices + split.notices,
    )
    _plan_classes(plan, request, take_rows(table, split.training))
    for name, values in resolve_order_names(request.category_order or {}, features, dataset.columns).items():
        rows = take_rows(dataset.read([name]), split.training | split.holdout)
        plan.category_order[name] = resolve_order(values, rows, dataset.columns[name], plan.prepare)
    plan.learner.check_limits(settings, len(plan.classes))
    if request.monotone:
        plan.monotone = resolve_monotone(
            request.monotone, features, dataset.columns, len(plan.classes), plan.category_order
        )
        require_positive_class(plan.classes, request.positive_class)
        numeric = [name for name in plan.monotone if name not in plan.category_order]
        plan.prepare, code_notices = mask_special_codes(plan.prepare, numeric, dataset)
        plan.notices += code_notices
    if holdout_dataset:
        _check_holdout_dataset(plan, dataset, holdout_dataset, split.training)
    elif split.holdout.any():
        _check_holdout_target(plan, plan.encode_target(table)[split.holdout])
    elif plan.holdout and plan.holdout.column:
        _check_new_groups(plan, False)
    if plan.holdout and plan.holdout.dataset_id == request.dataset_id:
        message = "The holdout is the training data itself, so its metrics flatter the model."
        plan.notices.append(Notice("holdout_is_training_data", "holdout", message))
    return plan


def find_known_groups(
    plan: Plan, dataset: DatasetReader, holdout_dataset: DatasetReader, training: BoolArray
) -> BoolArray:
    """Return, for each row of a separate holdout, whether a training row has its `group_column` value."""
    values = read_group_column(plan, holdout_dataset)
    if values is None or holdout_dataset.dataset_id == dataset.dataset_id:
        return np.zeros(holdout_dataset.n_rows, np.bool_)
    return shares_value(values, take_rows(read_group_column(plan, dataset), training))


def read_group_column(plan: Plan | ImportPlan, dataset: DatasetReader) -> Column | None:
    """Return a dataset's values of `group_column`, or None if it or the plan has no such column."""
    if plan.group_column is None:
        return None
    try:
        name = resolve_column(plan.group_column, dataset.columns)
    except InvalidInput:
        return None
    return dataset.read([name])[name]


def _check_holdout_dataset(
    plan: Plan, dataset: DatasetReader, holdout_dataset: DatasetReader, training: BoolArray
) -> None:
    """Raise a 422 unless a separate holdout can evaluate the model. Add notices for rows that can't."""
    steps = by_column(plan.prepare)
    features = [
        with_step_values(_unfitted_feature(dataset.columns[name]), steps.get(name, []))
        for name in plan.features
    ]
    holdout_dataset.check_scorable([*features, plan.signature.target_feature], "holdout.dataset_id")
    selected = plan.select_from(holdout_dataset, "holdout.dataset_id")
    selected.refuse_if_empty("holdout.dataset_id")
    plan.notices += selected.notices
    _check_holdout_target(plan, plan.signature.read_target(holdout_dataset)[selected.kept])
    is_known = find_known_groups(plan, dataset, holdout_dataset, training)
    _check_new_groups(plan, not is_known.all())
    plan.notices += known_group_notices(int(is_known.sum()))


def _check_new_groups(plan: Plan, has_new_groups: bool) -> None:
    if not has_new_groups:
        message = (
            f"Every row of the holdout shares its {quoted(plan.group_column)} with a training row, so it "
            "can't measure the model on new ones. Choose another holdout, or set `group_column` to false "
            "to measure on those that the model knows."
        )
        raise InvalidInput.at("holdout", message)


def _plan_rows(request: ModelRequest, dataset: DatasetReader, max_classes: int) -> tuple[RowPlan, pa.Table]:
    """Return the part of the plan that splits the rows, and the columns that it needs."""

    def resolve(name: str | None, field: str) -> str | None:
        column = None if name is None else resolve_column(name, dataset.columns, field)
        if column == target:
            raise InvalidInput.at(
                field, f"{quoted(target)} is the target. Choose another column for `{field}`."
            )
        return column

    target = resolve_column(request.target, dataset.columns, "target")
    weights, holdout = resolve(request.weight_column, "weight_column"), request.holdout
    time_column = resolve(holdout.column, "holdout.column") if holdout else None
    groups = None if request.group_column is False else resolve(request.group_column, "group_column")
    if request.group_column is None:
        groups = default_group_column(dataset.columns, dataset.n_rows, (target, weights, time_column))
    row_filter = resolve_row_filter(target, request.target_map, request.where or [], dataset)
    table = dataset.read(filter(None, (target, weights, time_column, groups, *row_filter.readings)))
    row_plan = RowPlan(
        **dict(row_filter),
        task=_choose_task(request, dataset.columns[target], table[target], max_classes),
        weight_column=weights,
        holdout=holdout and holdout.model_copy(update={"column": time_column}),
        cross_validation=request.cross_validation,
        seed=request.seed,
        group_column=groups,
        is_group_column_default=request.group_column is None,
        group_copies=request.group_copies,
    )
    return row_plan, table


def _choose_task(request: ModelRequest, profile: ColumnProfile, column: Column, max_classes: int) -> Task:
    if request.target_map:
        if request.task == "regression" or len(request.target_map) > max_classes:
            message = f"`target_map` is for a classification, with up to {max_classes:,} classes."
            raise InvalidInput.at("target_map", message)
        return "classification"
    if not request.params.supports_regression and request.task is None and is_task_ambiguous(profile, column):
        message = (
            f"The target {quoted(profile.name)} holds {profile.distinct} different whole numbers. "
            'If they are classes, set `task` to "classification". '
            + classification_only_message(request.algorithm)
        )
        raise InvalidInput.at("task", message)
    return choose_task(profile, column, request.task, max_classes)


def _reserved_columns(request: ModelRequest, row_plan: RowPlan) -> dict[str, str]:
    """Return the columns that can't be features, each with its role for an error message."""
    reserved = {row_plan.target: "the target"}
    if row_plan.weight_column and request.features is None:  # an amount may be named as a feature too
        reserved[row_plan.weight_column] = "the weight"
    if request.group_column and row_plan.group_column and request.features is None:
        reserved[row_plan.group_column] = "the group column"
    if row_plan.holdout and row_plan.holdout.column:
        reserved[row_plan.holdout.column] = "the column that divides the holdout"
    return reserved


def _plan_classes(plan: Plan, request: ModelRequest, training: pa.Table) -> None:
    """Fill in the plan's classes, positive class, costs and class weights from the training rows."""
    plan.classes = find_classes(plan.target, plan.target_column(training), plan.task)
    if absent := [name for name in plan.target_map or () if name not in plan.classes]:
        message = f"No training row is of the class {quoted(absent[0])}. Check `where` and the holdout."
        raise InvalidInput.at("target_map", message)
    if not plan.classes:
        for field in ("positive_class", "class_weight", "costs"):
            if getattr(request, field) is not None:
                message = f"`{field}` is for classification, and the task is regression. Leave it out."
                raise InvalidInput.at(field, message)
        return
    codes = plan.encode_target(training).astype(np.intp)
    plan.notices += stray_class_notices(plan.target, plan.classes, np.bincount(codes).tolist())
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


def _unfitted_feature(column: ColumnProfile) -> Feature:
    return Feature(
        column.name, "categorical" if column.type == "text" else column.type, spelling=column.spelling
    )


def _check_holdout_target(plan: Plan, target: FloatArray) -> None:
    """Raise a 422 if no holdout row has a usable target. If only some lack one, add a notice."""
    n_unknown = int(np.isnan(target).sum())
    expected = "a class of the training rows" if plan.classes else "a number"
    if n_unknown == len(target):
        message = f"In no row of the holdout is {quoted(plan.target)} {expected}. Choose another holdout."
        raise InvalidInput.at("holdout", message)
    why = f"the holdout's target is not {expected}"
    plan.notices += left_out_notices("unknown_holdout_target", plan.target, n_unknown, why)
