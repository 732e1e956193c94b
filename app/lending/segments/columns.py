"""The columns that segments keep of each decision, and the conversion of the log's rows into them."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sqlalchemy import Integer, Select, SQLColumnExpression, case, cast, func, select

from app.engine.arrays import BoolArray
from app.lending.decisions.service import Stored
from app.lending.decisions.tables import DecisionRecord
from app.lending.deployments.tables import VersionRecord
from app.lending.policy.outcomes import OUTCOMES

Columns = dict[str, NDArray[Any]]
"""Arrays by the names in `COLUMNS`, each with a value for every decision, the oldest first."""

NONE = -1
"""What a column of integers holds for a null."""

_ID_TYPE = "S12"
_MICROSECONDS_PER_DAY = 86_400_000_000


class Column(NamedTuple):
    source: SQLColumnExpression[Any]
    dtype: str
    convert: Callable[[Sequence[Any]], ArrayLike] | None = None
    """The function that turns the source's values into numbers, unless they already are."""


def pack_ids(ids: Iterable[str]) -> NDArray[np.bytes_]:
    """Return the decisions' ids as 12 bytes each, which sort as the ids do."""
    return np.frombuffer(bytes.fromhex("".join([each[-24:] for each in ids])), _ID_TYPE)


def _days(ids: Sequence[str]) -> ArrayLike:
    """Return the days since 1970 on which the ids were made. An id's first 7 bytes are its time."""
    heads: NDArray[np.uint64] = pack_ids(ids).view([("head", ">u8"), ("tail", "V4")])["head"]
    return (heads >> 8) // _MICROSECONDS_PER_DAY


def _months(days: Sequence[date | None]) -> ArrayLike:
    """Return the months since January 1970."""
    return [NONE if day is None else (day.year - 1970) * 12 + day.month - 1 for day in days]


def _position_in_outcomes(outcome: SQLColumnExpression[Any]) -> SQLColumnExpression[int]:
    return case({name: position for position, name in enumerate(OUTCOMES)}, value=outcome, else_=NONE)


_VERSION = (
    select(VersionRecord.version).where(VersionRecord.id == DecisionRecord.version_id).scalar_subquery()
)

COLUMNS = {
    "id": Column(DecisionRecord.id, _ID_TYPE, pack_ids),
    "day": Column(DecisionRecord.id, "<u2", _days),
    "version": Column(_VERSION.label("version"), "<i4"),
    "by_challenger": Column(DecisionRecord.by_challenger, "?"),
    "outcome": Column(_position_in_outcomes(DecisionRecord.outcome), "i1"),
    "probability": Column(DecisionRecord.probability, "<f8"),
    "leaf": Column(func.coalesce(DecisionRecord.leaf, NONE), "<i4"),
    "reviewed_outcome": Column(_position_in_outcomes(DecisionRecord.reviewed_outcome), "i1"),
    "went_bad": Column(func.coalesce(cast(DecisionRecord.went_bad, Integer), NONE), "i1"),
    "month_originated": Column(DecisionRecord.originated_on, "<i2", _months),
    "month_settled": Column(DecisionRecord.settled_on, "<i2", _months),
}
REVIEW_COLUMNS = ("reviewed_outcome",)
REPAYMENT_COLUMNS = ("went_bad", "month_originated", "month_settled")


def select_columns(names: Iterable[str]) -> Select[*tuple[Any, ...]]:
    """Return the query whose rows `to_columns` converts. More columns may be added to its end."""
    return select(*_sources(names))


def to_columns(names: Sequence[str], rows: Sequence[Stored]) -> Columns:
    """Return the arrays for one or more rows of `select_columns(names)`."""
    values, columns = dict(zip(_sources(names), zip(*rows, strict=True), strict=False)), {}
    for name in names:
        source, dtype, convert = COLUMNS[name]
        columns[name] = np.asarray(convert(values[source]) if convert else values[source], dtype)
    return columns


def take(columns: Columns, is_taken: BoolArray) -> Columns:
    """Return the columns of the marked decisions."""
    if is_taken.all():
        return columns
    positions = np.flatnonzero(is_taken)
    return {name: values.take(positions) for name, values in columns.items()}


def final_outcomes(columns: Columns) -> NDArray[np.int8]:
    """Return each decision's outcome after any review, as a position in `OUTCOMES`."""
    reviewed = columns["reviewed_outcome"]
    return np.where(reviewed == NONE, columns["outcome"], reviewed)


def _sources(names: Iterable[str]) -> list[SQLColumnExpression[Any]]:
    return list(dict.fromkeys(COLUMNS[name].source for name in names))
