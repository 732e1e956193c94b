"""The split of a dataset's rows into training rows, the holdout, and rows that are left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.engine.arrays import BoolArray, IntArray
from app.engine.groups import count_groups, draw_group_holdout, take_groups
from app.engine.stats.duplicates import has_repeats
from app.errors import InvalidInput, Notice
from app.models.model import Task
from app.models.planning.grouping import ComparableColumns, Grouping, add_copies, group_by_column
from app.models.planning.request import CrossValidation, Holdout
from app.models.planning.row_filter import RowFilter, SelectedRows, left_out_notices
from app.models.planning.weights import parse_weights
from app.tabular.encoding.feature import Feature
from app.tabular.profile import ColumnProfile
from app.tabular.table import Column, column_labels, column_numbers
from app.tabular.values.column_format import BadValue
from app.tabular.values.labels import quoted

_MIN_VARIED_FEATURES, _MIN_DISTINCT_OF_VARIED = 3, 20
_MIN_SHARE_OF_NEAR_COPIES = 0.05


class RowPlan(RowFilter):
    """The part of a plan that splits the rows. Its columns are named exactly as in the dataset."""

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
        """The columns that splitting needs, apart from the features."""
        named = (self.target, self.weight_column, self.group_column, self.holdout and self.holdout.column)
        return [name for name in (*named, *self.readings) if isinstance(name, str)]


class TrainTestSplit(NamedTuple):
    """Masks of the training rows and the holdout, and the groups within each. A row may be in neither."""

    training: BoolArray
    holdout: BoolArray
    training_groups: IntArray | None
    holdout_groups: IntArray | None
    notices: list[Notice]


def split_rows(
    plan: RowPlan, table: pa.Table, columns: dict[str, ColumnProfile], features: Sequence[str] = ()
) -> TrainTestSplit:
    """Return the training rows and the holdout. Copies are kept together only if `features` are given."""
    selected = plan.select(table)
    table = table.drop_columns(plan.target).append_column(plan.target, plan.target_column(table))
    usable, notices = _usable_rows(plan, table, selected)
    groups, group_notices = _group_rows(plan, table, columns, features, usable)
    notices += group_notices
    is_held_out = np.zeros(np.count_nonzero(usable), np.bool_)
    if plan.holdout and (fraction := plan.holdout.fraction):
        strata = _strata(plan, table)[usable]
        if groups is None:
            is_held_out = _draw_stratified(strata, fraction, plan.seed)
        else:
            is_held_out = draw_group_holdout(groups, strata, fraction, plan.seed)
    elif plan.holdout and (name := plan.holdout.column):
        is_held_out = _is_at_or_after(table[name].filter(usable), columns[name], plan.holdout.start)
    is_training = ~is_held_out
    if groups is not None and plan.holdout and plan.holdout.column:
        is_known = np.isin(groups, groups[is_training])
        notices += known_group_notices(int(np.count_nonzero(is_held_out & is_known)))
        is_held_out &= ~is_known
    if plan.holdout and not plan.holdout.dataset_id and not is_held_out.any():
        message = "There are too few independent rows to hold any out, so the model has no holdout metrics."
        notices.append(Notice("no_holdout", "holdout", message))
    training_groups = take_groups(groups, is_training)
    _check_folds(plan, training_groups, int(np.count_nonzero(is_training)))
    training, holdout = usable.copy(), usable.copy()
    training[usable], holdout[usable] = is_training, is_held_out
    return TrainTestSplit(training, holdout, training_groups, take_groups(groups, is_held_out), notices)


def known_group_notices(count: int) -> list[Notice]:
    """Return the notice for holdout rows that are not evaluated because their group has training rows."""
    why = "the holdout measures only rows whose customer and copies are not among the training rows"
    return left_out_notices("holdout_rows_in_training", "holdout", count, why)


def take_rows(rows: pa.Table | Column, chosen: BoolArray) -> pa.Table | Column:
    """Return the chosen rows, without a copy if all are chosen."""
    return rows if chosen.all() else rows.filter(chosen)


def _usable_rows(plan: RowPlan, table: pa.Table, selected: SelectedRows) -> tuple[BoolArray, list[Notice]]:
    """Return the selected rows that have a target, a positive weight and a holdout time, with notices."""
    usable, notices = selected

    def keep(rows: BoolArray, code: str, column: str, why: str) -> None:
        notices.extend(left_out_notices(code, column, int(np.count_nonzero(usable & ~rows)), why))
        np.logical_and(usable, rows, out=usable)

    keep(_is_present(table[plan.target]), "blank_target", plan.target, "the target is blank")
    if name := plan.weight_column:
        keep(parse_weights(name, table[name], usable) > 0, "zero_weight", name, "the weight is 0")
    if plan.holdout and (name := plan.holdout.column):
        keep(_is_present(table[name]), "blank_holdout_column", name, "the holdout's column is blank")
    if not usable.any():
        why = " ".join(notice.message for notice in notices)
        remedy = "Check those settings and values." if plan.readings else "Fill in those values."
        raise InvalidInput.at("dataset_id", f"No row is left to train on. {why} {remedy}")
    return usable, notices


def _group_rows(
    plan: RowPlan,
    table: pa.Table,
    columns: dict[str, ColumnProfile],
    features: Sequence[str],
    usable: BoolArray,
) -> Grouping:
    """Return the groups of the `usable` rows."""
    by_column = Grouping(None, [])
    if name := plan.group_column:
        by_column = group_by_column(name, take_rows(table[name], usable), plan.is_group_column_default)
    if not plan.group_copies or not features:
        return by_column
    names = sorted(features, key=lambda feature: -columns[feature].distinct)
    if columns[names[0]].distinct == table.num_rows:
        return by_column
    [target] = ComparableColumns(table, [plan.target], usable)
    is_classification = plan.task == "classification"
    # A one-to-many join repeats a row in all but a few categories.
    varied = [name for name in names if columns[name].distinct >= _MIN_DISTINCT_OF_VARIED]
    if _MIN_VARIED_FEATURES <= len(varied) < len(names):
        values = ComparableColumns(table, varied, usable)
        if has_repeats(values, target.astype(np.float64), _MIN_SHARE_OF_NEAR_COPIES * len(target)):
            compared = f"every feature of {_MIN_DISTINCT_OF_VARIED} or more values"
            groups, notices = add_copies(by_column.groups, values, target, is_classification, compared)
            if notices:
                return Grouping(groups, by_column.notices + notices)
    values = ComparableColumns(table, names, usable)
    groups, notices = add_copies(by_column.groups, values, target, is_classification, "every feature")
    return Grouping(groups, by_column.notices + notices)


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


def _draw_stratified(strata: IntArray, fraction: float, seed: int) -> BoolArray:
    """Return a mask of that fraction of each stratum, which always leaves out at least one of its rows."""
    sizes = np.bincount(strata)
    ends = np.cumsum(sizes)
    # Rounding the running total keeps the whole draw at the fraction, however many strata there are.
    quotas = np.minimum(np.diff(np.rint(ends * fraction), prepend=0), sizes - 1)
    order = np.random.default_rng(seed).permutation(len(strata))
    order = order[np.argsort(strata.astype(np.uint16)[order], kind="stable")]
    drawn = np.empty(len(strata), np.bool_)
    drawn[order] = np.arange(len(strata)) < np.repeat(ends - sizes + quotas, sizes)
    return drawn


def _is_at_or_after(column: Column, profile: ColumnProfile, start: str | float | None) -> BoolArray:
    """Return which rows are at or after `start`, or raise a 422 if that is all of them or none."""
    name = quoted(profile.name)
    if profile.type not in ("numeric", "date"):
        message = f"{name} can't order the rows in time. Choose a column of dates or numbers."
        raise InvalidInput.at("holdout.column", message)
    feature = Feature.fit(column, profile)
    try:
        is_later: BoolArray = column_numbers(column) >= np.float64(feature.encode(start))
    except BadValue as error:
        raise InvalidInput.at("holdout.from", f"`from` must be a value of {name}: {error}") from None
    if is_later.all() or not is_later.any():
        first, last = (feature.display(limit or 0.0) for limit in (feature.min, feature.max))
        empty = "to train on" if is_later.all() else "to hold out"
        message = f"`from` leaves no row {empty}. Choose a value after {first} and up to {last}."
        raise InvalidInput.at("holdout.from", message)
    return is_later
