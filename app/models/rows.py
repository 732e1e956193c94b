"""Which rows train a model, which measure it, and which are left out."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.engine.jit import Flags, Ints
from app.errors import InvalidInput, Notice
from app.models.model import Task
from app.models.request import CrossValidation, Holdout
from app.models.weights import checked_weights
from app.schemas import RequestBody
from app.tabular.feature import Feature
from app.tabular.labels import quoted
from app.tabular.profile import ColumnProfile
from app.tabular.spelling import BadValue
from app.tabular.table import Column, column_labels, column_numbers


class RowPlan(RequestBody):
    """All that decides a row's part, with columns spelled as the dataset has them."""

    target: str
    task: Task
    weight_column: str | None
    holdout: Holdout | None
    cross_validation: CrossValidation | None = None
    seed: int

    @property
    def deciding_columns(self) -> list[str]:
        named = (self.target, self.weight_column, self.holdout and self.holdout.column)
        return [name for name in named if isinstance(name, str)]


class Division(NamedTuple):
    training: Flags
    holdout: Flags
    notices: list[Notice]


def divide_rows(plan: RowPlan, table: pa.Table, columns: dict[str, ColumnProfile]) -> Division:
    usable, notices = _usable_rows(plan, table)
    held = np.zeros_like(usable)
    if plan.holdout and plan.holdout.fraction:
        held[usable] = _draw(_strata(plan, table)[usable], plan.holdout.fraction, plan.seed)
        if not held.any():
            message = "There are too few rows to hold any out, so the model has no holdout metrics."
            notices.append(Notice("no_holdout", "holdout", message))
    elif plan.holdout and plan.holdout.column:
        name = plan.holdout.column
        held[usable] = _from_then_on(table[name].filter(usable), columns[name], plan.holdout.start)
    _check_folds(plan, int(np.count_nonzero(usable & ~held)))
    return Division(usable & ~held, held, notices)


def take_rows(rows: pa.Table | Column, chosen: Flags) -> pa.Table | Column:
    return rows if chosen.all() else rows.filter(chosen)


def left_out(code: str, field: str, count: int, why: str) -> list[Notice]:
    """The notice for rows that are left out, if there are any."""
    rows = "1 row is" if count == 1 else f"{count:,} rows are"
    return [Notice(code, field, f"{rows} left out: {why}.")] if count else []


def _usable_rows(plan: RowPlan, table: pa.Table) -> tuple[Flags, list[Notice]]:
    usable, notices = np.ones(table.num_rows, np.bool_), []

    def keep(rows: Flags, code: str, column: str, why: str) -> None:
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


def _check_folds(plan: RowPlan, n_training: int) -> None:
    if plan.cross_validation and (folds := plan.cross_validation.folds) > n_training:
        message = f"{folds} folds are more than the training rows, which number {n_training}. Ask for fewer."
        raise InvalidInput.at("cross_validation.folds", message)


def _is_present(column: Column) -> Flags:
    return np.asarray(column.is_valid(), np.bool_)


def _strata(plan: RowPlan, table: pa.Table) -> Ints:
    if plan.task == "regression":
        return np.zeros(table.num_rows, np.int32)
    return column_labels(table[plan.target])[1]


def _draw(strata: Ints, fraction: float, seed: int) -> Flags:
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


def _from_then_on(column: Column, profile: ColumnProfile, start: str | float | None) -> Flags:
    name = quoted(profile.name)
    if profile.type not in ("numeric", "date"):
        message = f"{name} can't order the rows in time. Choose a column of dates or numbers."
        raise InvalidInput.at("holdout.column", message)
    feature = Feature.fit(column, profile)
    try:
        later: Flags = column_numbers(column) >= np.float64(feature.encode(start))
    except BadValue as error:
        raise InvalidInput.at("holdout.from", f"`from` must be a value of {name}: {error}") from None
    if later.all() or not later.any():
        first, last = (feature.display(limit or 0.0) for limit in (feature.min, feature.max))
        empty = "to train on" if later.all() else "to hold out"
        message = f"`from` leaves no row {empty}. Choose a value after {first} and up to {last}."
        raise InvalidInput.at("holdout.from", message)
    return later
