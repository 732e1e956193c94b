"""The one way from tables and JSON rows to the engine's arrays. It is stored in the model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import TypeAdapter

from app.errors import Fault, InvalidInput, Notice
from app.tabular.feature import Feature
from app.tabular.labels import label, quoted
from app.tabular.names import group_names, name_key, resolve_column
from app.tabular.profile import ColumnProfile
from app.tabular.spelling import BadValue
from app.tabular.table import Cell, Column, column_numbers, column_type, distinct_cells, recode

FORMAT_VERSION = 1
_FEATURES = TypeAdapter(tuple[Feature, ...])
_MOST_FAULTS = 20
_ABSENT = object()

Flags = dict[int, str | None]
"""The rows of one feature that get a notice: an unseen category as sent, or None for out of range."""


@dataclass(frozen=True, slots=True)
class Encoded:
    """Rows ready to score."""

    features: Sequence[Feature]
    matrix: NDArray[np.float64]
    """C-contiguous [rows, features]. A category is its code; missing and unseen are NaN."""
    flags: Mapping[int, Flags]
    """By the feature's position; only features with a flagged row are present."""

    def observed(self, row: int, feature: int) -> Cell:
        """The number, ISO date or category (spelled as in training; as sent if unseen), or None."""
        if feature in self.flags and (unseen := self.flags[feature].get(row)) is not None:
            return unseen
        return self.features[feature].display(self.matrix.item(row, feature))

    def notices(self, row: int) -> list[Notice]:
        return [self._notice(row, feature) for feature in sorted(self.flags) if row in self.flags[feature]]

    def rows_with_notices(self) -> list[int]:
        """In order. In a large batch, ask for the `notices` of these rows alone."""
        return sorted(set().union(*self.flags.values()))

    def _notice(self, row: int, position: int) -> Notice:
        feature, value = self.features[position], self.observed(row, position)
        if feature.min is None or feature.max is None:
            message = f"{quoted(value)} was not seen in training, and is treated as missing."
            return Notice("unseen_category", feature.name, message)
        span = f"{feature.display(feature.min)} to {feature.display(feature.max)}"
        return Notice("out_of_range", feature.name, f"{value} is outside the training range, {span}.")


class Encoder:
    """A row's encoding depends on that row alone, never on its format or its neighbours.

    In errors, rows count from 0.
    """

    def __init__(self, features: Iterable[Feature]) -> None:
        self.features = tuple(features)
        self.names = [feature.name for feature in self.features]
        self._shortcuts = [_shortcut(feature) for feature in self.features]

    @classmethod
    def fit(cls, table: pa.Table, profiles: Iterable[ColumnProfile]) -> "Encoder":
        """One feature for each profile, in that order, learned from a table of the training rows."""
        return cls(Feature.fit(table[profile.name], profile) for profile in profiles)

    def to_json(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, "features": _FEATURES.dump_python(self.features, mode="json")}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Encoder":
        return cls(_FEATURES.validate_python(stored["features"]))

    def training_columns(self, table: pa.Table) -> list[NDArray[np.float64] | NDArray[np.int32]]:
        """An array for each feature: float64 with NaN for missing, or int32 category codes with -1.

        A float64 array may be a read-only view of the table.
        """
        return [_training_column(feature, table[feature.name]) for feature in self.features]

    def encode_table(self, table: pa.Table, first_row: int = 0) -> Encoded:
        """Encode a table, or the slice of one that starts at `first_row`. Other columns are ignored."""
        matrix = np.empty((table.num_rows, len(self.features)))
        flags = {}
        columns = set(table.column_names)
        for position, feature in enumerate(self.features):
            column = table[resolve_column(feature.name, columns)]
            matrix[:, position], flagged = _encode_column(feature, column, first_row)
            if flagged:
                flags[position] = flagged
        return Encoded(self.features, matrix, flags)

    def encode_rows(self, rows: Sequence[Mapping[str, Any]]) -> Encoded:
        """Encode JSON objects. Null is missing, an absent feature is a 422, and other fields are ignored."""
        cells: list[float] = []
        flags: dict[int, Flags] = {}
        faults: list[Fault] = []
        for index, row in enumerate(rows):
            for name, codes, low, high in self._shortcuts:
                value = row.get(name, _ABSENT)
                kind = type(value)
                if (kind is float or kind is int) and low <= value <= high:
                    cells.append(value)
                elif kind is str and value in codes:
                    cells.append(codes[value])
                else:
                    if value is _ABSENT:
                        row = self._with_our_names(row)
                    position = len(cells) % len(self.features)
                    cells.append(self._encode_field(row, index, position, flags, faults))
            if len(faults) >= _MOST_FAULTS:
                break
        if faults:
            raise _refusal(faults)
        matrix = np.array(cells, dtype=np.float64).reshape(len(rows), len(self.features))
        return Encoded(self.features, matrix, flags)

    def _encode_field(
        self, row: Mapping[str, Any], index: int, position: int, flags: dict[int, Flags], faults: list[Fault]
    ) -> float:
        feature = self.features[position]
        try:
            value = _field(row, feature.name)
            encoded = feature.encode(value)
        except BadValue as error:
            faults.append(Fault(index, feature.name, str(error)))
            return math.nan
        if encoded is None:
            flags.setdefault(position, {})[index] = _as_sent(value)
            return math.nan
        if _out_of_range(feature, encoded):
            flags.setdefault(position, {})[index] = None
        return encoded

    def _with_our_names(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        """The row with each feature under its own name, where just one other field spells that name."""
        if isinstance(row, _Renamed):
            return row
        others = group_names(row.keys() - self.names)
        renamed = _Renamed(row)
        for name in self.names:
            if name not in row and len(matches := others.get(name_key(name), [])) == 1:
                renamed[name] = row[matches[0]]
        return renamed


class _Renamed(dict[str, Any]):
    """A row whose names were matched already."""


def _shortcut(feature: Feature) -> tuple[str, Mapping[str, int], float, float]:
    """The values that need no rule: a category spelled as in training, or a number in its range."""
    low, high = feature.min, feature.max
    if feature.kind != "numeric" or feature.spelling.missing_numbers or low is None or high is None:
        low, high = math.inf, -math.inf
    return feature.name, feature.vocabulary.codes, low, high


def _field(row: Mapping[str, Any], name: str) -> Any:
    if name in row:
        return row[name]
    if spellings := group_names(row).get(name_key(name), [])[1:]:
        raise BadValue(f"More than one field spells it, such as {quoted(spellings[0])}. Send it once.")
    raise BadValue("The field is absent. Send it, with null if the value is missing.")


def _as_sent(value: Any) -> str:
    return value if isinstance(value, str) else label(value)


def _out_of_range(feature: Feature, encoded: Any) -> Any:
    """For one number or an array of them."""
    if feature.min is None or feature.max is None:
        return False
    return (encoded < feature.min) | (encoded > feature.max)


def _refusal(faults: Sequence[Fault]) -> InvalidInput:
    first = faults[0]
    more = " `errors` lists more." if len(faults) > 1 else ""
    detail = f"Row {first.row}, field {quoted(first.field)}: {first.message}{more}"
    return InvalidInput(detail, faults[:_MOST_FAULTS])


def _training_column(feature: Feature, column: Column) -> NDArray[np.float64] | NDArray[np.int32]:
    if feature.kind != "categorical":
        return _encode_column(feature, column, 0)[0]
    values, codes = distinct_cells(column)
    found = map(feature.vocabulary.find, values)
    return recode(codes, [-1 if code is None else code for code in found])


def _encode_column(feature: Feature, column: Column, first_row: int) -> tuple[NDArray[np.float64], Flags]:
    if feature.kind != "categorical" and column_type(column) == feature.kind:
        numbers, flags = _without_declared_missing(feature, column_numbers(column)), Flags()
    else:
        numbers, flags = _encode_distinct(feature, column, first_row)
    flags.update(dict.fromkeys(np.flatnonzero(_out_of_range(feature, numbers)).tolist()))
    return numbers, flags


def _without_declared_missing(feature: Feature, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    if not feature.spelling.missing_values:
        return numbers
    return np.where(np.isin(numbers, feature.declared_missing), np.nan, numbers)


def _encode_distinct(feature: Feature, column: Column, first_row: int) -> tuple[NDArray[np.float64], Flags]:
    """Apply the rule for a JSON value to each different value of the column."""
    values, codes = distinct_cells(column)
    encoded = np.full(len(values) + 1, np.nan)  # the last stands for code -1
    unseen = {}
    for code, value in enumerate(values):
        try:
            number = feature.encode(value)
        except BadValue as error:
            row = first_row + int(np.argmax(codes == code))
            raise _refusal([Fault(row, feature.name, str(error))]) from None
        if number is None:
            unseen[code] = _as_sent(value)
        else:
            encoded[code] = number
    rows = np.flatnonzero(np.isin(codes, list(unseen)))
    return encoded[codes], dict(zip(rows.tolist(), map(unseen.get, codes[rows].tolist()), strict=True))
