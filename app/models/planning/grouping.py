"""Which rows stay together in every holdout, fold and bag: those of one customer, and copies."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.engine.arrays import BoolArray, IntArray
from app.engine.data import Column as Values
from app.engine.groups import count_groups, merge_groups, renumber_groups
from app.engine.stats.duplicates import find_copies
from app.errors import InvalidInput, Notice
from app.tabular.profile import ColumnProfile, identified_subject
from app.tabular.table import Column, as_array, column_numbers, column_type
from app.tabular.values.labels import quoted

MIN_GROUPS = 5
_KEPT_TOGETHER = "on one side of every holdout, fold and bag"


class Grouping(NamedTuple):
    groups: IntArray | None
    notices: list[Notice]


def default_group_column(
    columns: Mapping[str, ColumnProfile], n_rows: int, reserved: Collection[str | None]
) -> str | None:
    """Returns an id that repeats, if there is one: a person's before a contract's, then the coarsest."""
    ranked = [
        (-subject, column.distinct + column.missing, name)
        for name, column in columns.items()
        if name not in reserved
        and column.distinct < n_rows - column.missing
        and (subject := identified_subject(column, n_rows))
    ]
    return min(ranked)[-1] if ranked else None


def group_by_column(name: str, column: Column, is_default: bool) -> Grouping:
    """Returns the rows that share a value as groups. Blanks stand alone."""
    groups, n_rows = column_groups(column), len(column)
    n_placeholders = int(np.count_nonzero(_is_placeholder(_codes(column))))
    if n_placeholders and not is_default:
        message = (
            f"One value of {quoted(name)} is in {n_placeholders:,} of the {n_rows:,} rows, too many to keep "
            "together. Choose another column. If the value means unknown, upload the file with it blank."
        )
        raise InvalidInput.at("group_column", message)
    if groups is None:
        message = f"No value of {quoted(name)} is shared by two rows, so it groups none."
        return Grouping(None, [] if is_default else [Notice("grouped_rows", name, message)])
    if (n_groups := count_groups(groups, n_rows)) < MIN_GROUPS:
        message = (
            f"{quoted(name)} divides the rows into {n_groups} groups; measuring a model takes {MIN_GROUPS}. "
            "Choose a column such as a customer's id, or set `group_column` to false."
        )
        raise InvalidInput.at("group_column", message)
    message = (
        f"Rows that share a value of {quoted(name)} stay {_KEPT_TOGETHER}: {n_rows:,} rows make "
        f"{n_groups:,} groups."
    )
    if n_placeholders:
        message += f" The {n_placeholders:,} rows with its commonest value stand alone: that is no real id."
    remedy = " To treat each row as independent, set `group_column` to false." if is_default else ""
    return Grouping(groups, [Notice("grouped_rows", name, message + remedy)])


def column_groups(column: Column) -> IntArray | None:
    """Returns a group for each value. Blanks stand alone, as do the rows of a value that most rows have."""
    codes = _codes(column)
    is_alone = (codes < 0) | _is_placeholder(codes)
    own_numbers = codes.max(initial=0) + 1 + np.arange(len(codes), dtype=np.int32)
    return renumber_groups(np.where(is_alone, own_numbers, codes))


def shares_value(column: Column, known: Column) -> BoolArray:
    """Returns, for each row, whether its value names a group in `known`, a column of another dataset."""
    known = known.filter(~_is_placeholder(_codes(known))).drop_null()
    found = pc.is_in(column.cast(pa.string()), as_array(pc.unique(known)).cast(pa.string()))
    return np.asarray(found, np.bool_)


def add_copies(
    customers: IntArray | None, features: Sequence[Values], target: Values, is_classification: bool
) -> Grouping:
    """Returns the customers' groups, joined with each other and with single rows wherever rows are copies."""
    n_rows = len(target)
    copies = find_copies(features, target.astype(np.float64), is_classification, customers)
    groups = merge_groups(customers, copies)
    if copies is None or groups is None:
        return Grouping(customers, [])
    n_copies = n_rows - count_groups(copies, n_rows)
    if 2 * np.bincount(groups).max() > n_rows or count_groups(groups, n_rows) < MIN_GROUPS:
        message = (
            "Copies of a row carry different values of the group column, and so link most rows into one "
            "group. Take the copies out, choose another `group_column`, or set it to false."
        )
        raise InvalidInput.at("group_column", message)
    message = (
        f"{n_copies:,} of the {n_rows:,} rows repeat another in every feature and the target, far more than "
        f"chance explains. Copies stay {_KEPT_TOGETHER}. They still count as rows, so if they are a mistake "
        "or an oversampled class, take them out: they shift the probabilities."
    )
    return Grouping(groups, [Notice("copied_rows", None, message)])


class ComparableColumns(Sequence[Values]):
    """Some rows of a table's columns, as numbers or codes. Each is converted only when it is asked for."""

    def __init__(self, table: pa.Table, names: Sequence[str], rows: BoolArray) -> None:
        self._columns, self._rows = [table[name] for name in names], slice(None) if rows.all() else rows

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: int) -> Values:  # type: ignore[override]  # no slices
        column = self._columns[position]
        is_ordered = column_type(column) in ("numeric", "date")
        return (column_numbers(column) if is_ordered else _codes(column))[self._rows]


def _is_placeholder(codes: IntArray) -> BoolArray:
    """Returns the rows of a value that over half of all rows have."""
    sizes = np.bincount(codes[codes >= 0], minlength=1)
    is_most: BoolArray = (codes == sizes.argmax()) & (2 * sizes.max() > len(codes))
    return is_most


def _codes(column: Column) -> IntArray:
    """Returns a code for each row, and -1 for a blank."""
    indices = as_array(column).dictionary_encode().indices
    return np.asarray(indices.cast(pa.int32()).fill_null(-1), np.int32)
