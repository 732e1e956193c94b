"""Which rows train a model, which measure it, and which are left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.engine.arrays import BoolArray, IntArray
from app.engine.groups import count_groups, draw_group_holdout, take_groups
from app.errors import InvalidInput, Notice
from app.models.model import Task
from app.models.planning.grouping import ComparableColumns, Grouping, add_copies, group_by_column
from app.models.planning.request import CrossValidation, Holdout
from app.models.planning.weights import checked_weights
from app.schemas import RequestBody
from app.tabular.encoding.feature import Feature
from app.tabular.profile import ColumnProfile
from app.tabular.table import Column, column_labels, column_numbers
from app.tabular.values.column_format import BadValue
from app.tabular.values.labels import quoted


class RowPlan(RequestBody):
    """All that decides a row's part, with columns spelled as the dataset has them."""

    target: str
    task: Task
    weight_column: str | None
    holdout: Holdout | None
    cross_validation: CrossValidation | None = None
    seed: int
    group_column: str | None = None
    is_group_column_default: bool = False
    group_copies: bool = False

    @property
    def split_columns(self) -> list[str]:
        named = (self.target, self.weight_column, self.group_column, self.holdout and self.holdout.column)
        return [name for name in named if isinstance(name, str)]


class TrainTestSplit(NamedTuple):
    training: BoolArray
    holdout: BoolArray
    training_groups: IntArray | None
    holdout_groups: IntArray | None
    notices: list[Notice]


def split_rows(
    plan: RowPlan, table: pa.Table, columns: dict[str, ColumnProfile], features: Sequence[str] = ()
) -> TrainTestSplit:
    """Returns the training rows and the holdout. Copies are kept together only if `features` are given."""
    usable, notices = _usable_rows(plan, table)
    groups, about_groups = _group_rows(plan, table, columns, features, usable)
    notices += about_groups
    held = np.zeros(np.count_nonzero(usable), np.bool_)
    if plan.holdout and (fraction := plan.holdout.fraction):
        strata = _strata(plan, table)[usable]
        if groups is None:
            held = _draw(strata, fraction, plan.seed)
        else:
            held = draw_group_holdout(groups, strata, fraction, plan.seed)
    elif plan.holdout and (name := plan.holdout.column):
        held = _from_then_on(table[name].filter(usable), columns[name], plan.holdout.start)
    trains = ~held
    if groups is not None and plan.holdout and plan.holdout.column:
        is_known = np.isin(groups, groups[trains])
        notices += known_in_holdout(int(np.count_nonzero(held & is_known)))
        held &= ~is_known
    if plan.holdout and not plan.holdout.dataset_id and not held.any():
        message = "There are too few independent rows to hold any out, so the model has no holdout metrics."
        notices.append(Notice("no_holdout", "holdout", message))
    training_groups = take_groups(groups, trains)
    _check_folds(plan, training_groups, int(np.count_nonzero(trains)))
    training, holdout = usable.copy(), usable.copy()
    training[usable], holdout[usable] = trains, held
    return TrainTestSplit(training, holdout, training_groups, take_groups(groups, held), notices)


def known_in_holdout(count: int) -> list[Notice]:
    """Returns the notice for holdout rows that are not measured because their group is in training."""
    why = "the holdout measures only rows whose customer and copies are not among the training rows"
    return left_out("holdout_rows_in_training", "holdout", count, why)


def take_rows(rows: pa.Table | Column, chosen: BoolArray) -> pa.Table | Column:
    return rows if chosen.all() else rows.filter(chosen)


def left_out(code: str, field: str, count: int, why: str) -> list[Notice]:
    """The notice for rows that are left out, if there are any."""
    rows = "1 row is" if count == 1 else f"{count:,} rows are"
    return [Notice(code, field, f"{rows} left out: {why}.")] if count else []


def _usable_rows(plan: RowPlan, table: pa.Table) -> tuple[BoolArray, list[Notice]]:
    usable, notices = np.ones(table.num_rows, np.bool_), []

    def keep(rows: BoolArray, code: str, column: str, why: str) -> None:
        notices.extend(left_out(code, column, int(np.count_nonzero(usable & ~rows)), why))
        np.logical_and(usable, rows, out=usable)

    keep(_is_present(table[plan.target]), "blank_target", plan.target, "the target is blank")
    if name := plan.weight_column:
        keep(checked_weights(name, table[name], usable) > 0, "zero_weight", name, "the weight is 0")
    if plan.holdout and (name := plan.holdout.column):
        keep(_is_present(table[name]), "blank_holdout_column", name, "the holdout's column is blank")
    if not usable.any():
        why = " ".join(notice.message for notice in notices)
        raise InvalidInput.at("dataset_id", f"No row is left to train on. {why} Fill in those values.")
    return usable, notices


def _group_rows(
    plan: RowPlan,
    table: pa.Table,
    columns: dict[str, ColumnProfile],
    features: Sequence[str],
    usable: BoolArray,
) -> Grouping:
    """Returns the groups of the `usable` rows."""
    customers = Grouping(None, [])
    if name := plan.group_column:
        customers = group_by_column(name, take_rows(table[name], usable), plan.is_group_column_default)
    if not plan.group_copies or not features:
        return customers
    names = sorted(features, key=lambda feature: -columns[feature].distinct)
    if columns[names[0]].distinct == table.num_rows:
        return customers
    [target] = ComparableColumns(table, [plan.target], usable)
    values = ComparableColumns(table, names, usable)
    groups, notices = add_copies(customers.groups, values, target, plan.task == "classification")
    return Grouping(groups, customers.notices + notices)


def _check_folds(plan: RowPlan, groups: IntArray | None, n_training: int) -> None:
    n_groups, what = count_groups(groups, n_training), "rows" if groups is None else "groups"
    if plan.cross_validation and (folds := plan.cross_validation.folds) > n_groups:
        message = f"{folds} folds are more than the training {what}, which number {n_groups}. Ask for fewer."
        raise InvalidInput.at("cross_validation.folds", message)


def _is_present(column: Column) -> BoolArray:
    return np.asarray(column.is_valid(), np.bool_)


def _strata(plan: RowPlan, table: pa.Table) -> IntArray:
    if plan.task == "regression":
        return np.zeros(table.num_rows, np.int32)
    return column_labels(table[plan.target])[1]


def _draw(strata: IntArray, fraction: float, seed: int) -> BoolArray:
    """That share of each stratum, but never its last row."""
    sizes = np.bincount(strata)
    ends = np.cumsum(sizes)
    # Rounding the running total keeps the whole draw at the fraction, however many strata there are.
    quotas = np.minimum(np.diff(np.rint(ends * fraction), prepend=0), sizes - 1)
    order = np.random.default_rng(seed).permutation(len(strata))
    order = order[np.argsort(strata[order].astype(np.uint16), kind="stable")]
    drawn = np.empty(len(strata), np.bool_)
    drawn[order] = np.arange(len(strata)) < np.repeat(ends - sizes + quotas, sizes)
    return drawn


def _from_then_on(column: Column, profile: ColumnProfile, start: str | float | None) -> BoolArray:
    name = quoted(profile.name)
    if profile.type not in ("numeric", "date"):
        message = f"{name} can't order the rows in time. Choose a column of dates or numbers."
        raise InvalidInput.at("holdout.column", message)
    feature = Feature.fit(column, profile)
    try:
        later: BoolArray = column_numbers(column) >= np.float64(feature.encode(start))
    except BadValue as error:
        raise InvalidInput.at("holdout.from", f"`from` must be a value of {name}: {error}") from None
    if later.all() or not later.any():
        first, last = (feature.display(limit or 0.0) for limit in (feature.min, feature.max))
        empty = "to train on" if later.all() else "to hold out"
        message = f"`from` leaves no row {empty}. Choose a value after {first} and up to {last}."
        raise InvalidInput.at("holdout.from", message)
    return later
