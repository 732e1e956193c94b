"""Groups of dependent rows, which no holdout, fold or bootstrap sample divides.

A group is the rows of one customer, or the copies of one row.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.engine.arrays import BoolArray, IntArray
from app.engine.data import Column as ColumnArray
from app.engine.groups import count_groups, merge_groups, renumber_groups
from app.engine.stats.duplicates import find_copies
from app.errors import InvalidInput, Notice
from app.tabular.profile import ColumnProfile, identified_subject
from app.tabular.table import Column, as_array, column_numbers, column_type
from app.tabular.values.labels import quoted

MIN_GROUPS = 5
_KEPT_TOGETHER = "on one side of every holdout, fold and bag"


class Grouping(NamedTuple):
    """Each row's group number, or None if all rows are independent, with the notices that say why."""

    groups: IntArray | None
    notices: list[Notice]


def default_group_column(
    columns: Mapping[str, ColumnProfile], n_rows: int, reserved: Collection[str | None]
) -> str | None:
    """Return an id column with repeated values, if there is one.

    A person's id is preferred to a contract's, and then the one that makes the fewest groups.
    """
    ranked = [
        (-subject, column.distinct + column.missing, name)
        for name, column in columns.items()
        if name not in reserved
        and column.distinct < n_rows - column.missing
        and (subject := identified_subject(column, n_rows))
    ]
    return min(ranked)[-1] if ranked else None


def group_by_column(name: str, column: Column, is_default: bool) -> Grouping:
    """Return the groups that the model's group column makes, or raise a 422 if they are unusable."""
    codes, n_rows = _codes(column), len(column)
    is_placeholder = _is_placeholder(codes)
    groups, n_placeholders = _code_groups(codes, is_placeholder), int(np.count_nonzero(is_placeholder))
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
    """Return a group for each value. A row with a missing value or a placeholder is a group of its own."""
    codes = _codes(column)
    return _code_groups(codes, _is_placeholder(codes))


def _code_groups(codes: IntArray, is_placeholder: BoolArray) -> IntArray | None:
    is_alone = (codes < 0) | is_placeholder
    single_groups = codes.max(initial=0) + 1 + np.arange(len(codes), dtype=np.int32)
    return renumber_groups(np.where(is_alone, single_groups, codes))


def shares_value(column: Column, known: Column) -> BoolArray:
    """Return, for each row, whether its value names a group in `known`, a column of another dataset."""
    known = known.filter(~_is_placeholder(_codes(known))).drop_null()
    found = pc.is_in(column.cast(pa.string()), as_array(pc.unique(known)).cast(pa.string()))
    return np.asarray(found, np.bool_)


def add_copies(
    customer_groups: IntArray | None,
    features: Sequence[ColumnArray],
    target: ColumnArray,
    is_classification: bool,
    compared: str,
) -> Grouping:
    """Return the customers' groups, merged with each other and with single rows wherever rows are copies.

    `compared` describes the `features` for the notice.
    """
    n_rows = len(target)
    copies = find_copies(features, target.astype(np.float64), is_classification, customer_groups)
    groups = merge_groups(customer_groups, copies)
    if copies is None or groups is None:
        return Grouping(customer_groups, [])
    n_copies = n_rows - count_groups(copies, n_rows)
    if 2 * np.bincount(groups).max() > n_rows or count_groups(groups, n_rows) < MIN_GROUPS:
        message = (
            "Copies of a row carry different values of the group column, and so link most rows into one "
            "group. Take the copies out, choose another `group_column`, or set it to false."
        )
        raise InvalidInput.at("group_column", message)
    message = (
        f"{n_copies:,} of the {n_rows:,} rows repeat another in {compared} and the target, far more than "
        f"chance explains. Copies stay {_KEPT_TOGETHER}. They still count as rows, so if they are a mistake "
        "or an oversampled class, take them out: they shift the probabilities."
    )
    return Grouping(_number_by_first_row(groups), [Notice("copied_rows", None, message)])


def _number_by_first_row(groups: IntArray) -> IntArray:
    """Return the groups numbered in the order of their first rows.

    Copies come numbered by a hash of their features, so models with other features would hold out other rows.
    """
    _, first_rows, positions = np.unique(groups, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort().astype(np.int32)[positions]


class ComparableColumns(Sequence[ColumnArray]):
    """Selected rows of a table's columns, as numbers or codes. A column is converted on each access."""

    def __init__(self, table: pa.Table, names: Sequence[str], rows: BoolArray) -> None:
        self._columns, self._rows = [table[name] for name in names], slice(None) if rows.all() else rows

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: int) -> ColumnArray:  # type: ignore[override]  # no slices
        column = self._columns[position]
        is_ordered = column_type(column) in ("numeric", "date")
        return (column_numbers(column) if is_ordered else _codes(column))[self._rows]


def _is_placeholder(codes: IntArray) -> BoolArray:
    """Return whether each row has a value that over half of all rows have, which can't be a real id."""
    sizes = np.bincount(codes[codes >= 0], minlength=1)
    is_majority: BoolArray = (codes == sizes.argmax()) & (2 * sizes.max() > len(codes))
    return is_majority


def _codes(column: Column) -> IntArray:
    """Return an integer code for each row's value, and -1 for a missing value."""
    indices = as_array(column).dictionary_encode().indices
    return np.asarray(indices.cast(pa.int32()).fill_null(-1), np.int32)
