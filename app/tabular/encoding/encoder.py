"""The encoder, which turns tables and JSON rows into the engine's arrays. Each model stores its own."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter

from app.errors import Fault, InvalidInput, check_format
from app.tabular.encoding.encoded import Encoded, FlaggedRows, Markers, RawColumn
from app.tabular.encoding.fast_path import FastPath, Values, encode_fast
from app.tabular.encoding.feature import Feature
from app.tabular.names import group_names, name_key, resolve_column
from app.tabular.preparation.fitting import find_missing_markers, fit_steps, with_step_values
from app.tabular.preparation.operations import PreparedFeature, RowKeys, as_missing, row_keys
from app.tabular.preparation.steps import FittedStep, Step, by_column
from app.tabular.profile import ColumnProfile
from app.tabular.table import Column, column_numbers, column_type, distinct_cells, recode
from app.tabular.values.column_format import BadValue
from app.tabular.values.labels import label, plain_number, quoted

FORMAT_VERSION = 1
_FEATURES = TypeAdapter(tuple[Annotated[PreparedFeature | Feature, Field(union_mode="left_to_right")], ...])
_MAX_FAULTS = 20
_MAX_ROWS_ONE_BY_ONE = 64  # up to here, encoding rows singly is faster than building arrays
_ABSENT = object()

TrainingColumn = NDArray[np.float64] | NDArray[np.int32]


class Encoder:
    """A model's features, with the methods that encode rows for them.

    A row's encoding depends on that row alone, never on its format or its neighbours. In errors, rows count
    from 0.
    """

    def __init__(self, features: Iterable[Feature], excluded_from_row_hash: Iterable[str] = ()) -> None:
        """Make an encoder. Random fills hash all of a row's features but the `excluded_from_row_hash`."""
        self.features, self._excluded_from_row_hash = tuple(features), frozenset(excluded_from_row_hash)
        self.names = [feature.name for feature in self.features]
        self.name_keys = group_names(self.names)
        self._prepared = {
            position: each for position, each in enumerate(self.features) if isinstance(each, PreparedFeature)
        }
        self._raw = [each.raw if isinstance(each, PreparedFeature) else each for each in self.features]
        self._missing_markers = [
            each.missing_markers if isinstance(each, PreparedFeature) else () for each in self.features
        ]
        self._fast_paths = list(map(FastPath.of, self._raw))
        self._fast_path_tuples: list[Any] = list(map(tuple, self._fast_paths))  # unnamed tuples unpack faster

    @classmethod
    def fit(
        cls,
        table: pa.Table,
        profiles: Iterable[ColumnProfile],
        steps: Iterable[Step] = (),
        seed: int = 0,
        excluded_from_row_hash: Iterable[str] = (),
        weights: NDArray[np.float64] | None = None,
    ) -> "Encoder":
        """Learn a feature for each profile, and its preparation steps, from a table of the training rows."""
        features = [Feature.fit(table[profile.name], profile) for profile in profiles]
        if not (steps_of := by_column(steps)):
            return cls(features)
        raw_features = [with_step_values(each, steps_of.get(each.name, [])) for each in features]
        raw = cls(raw_features, excluded_from_row_hash)
        columns = raw.training_columns(table)
        raw._missing_markers = [
            find_missing_markers(each, steps_of.get(each.name, [])) for each in raw.features
        ]
        keys = raw._row_keys(columns)
        for position, each in enumerate(raw.features):
            if each.name in steps_of:
                features[position] = fit_steps(
                    each, _as_floats(columns[position]), steps_of[each.name], keys, seed, weights
                )
        return cls(features, excluded_from_row_hash)

    @property
    def fitted_steps(self) -> list[FittedStep]:
        """The results of all preparation steps, ordered by feature and then by step."""
        return [step for feature in self._prepared.values() for step in feature.fitted]

    def to_json(self) -> dict[str, Any]:
        """Return the encoder as a model stores it. The key "unkeyed" holds `excluded_from_row_hash`."""
        features = _FEATURES.dump_python(self.features, mode="json")
        return {
            "version": FORMAT_VERSION,
            "features": features,
            "unkeyed": sorted(self._excluded_from_row_hash),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Encoder":
        check_format("model's features", stored["version"], FORMAT_VERSION)
        return cls(_FEATURES.validate_python(stored["features"]), stored["unkeyed"])

    def training_columns(self, table: pa.Table) -> list[TrainingColumn]:
        """Return an array for each feature: float64 with NaN for missing, or int32 category codes with -1.

        A float64 array may be a read-only view of the table.
        """
        columns = [_training_column(feature, table[feature.name]) for feature in self._raw]
        keys = self._row_keys(columns)
        for position, feature in self._prepared.items():
            values = feature.prepare(_as_floats(columns[position]), keys).values
            columns[position] = (
                np.fmax(values, -1).astype(np.int32) if feature.kind == "categorical" else values
            )
        return columns

    def encode_table(self, table: pa.Table, first_row: int = 0) -> Encoded:
        """Encode a table, or the slice of one that starts at `first_row`. Other columns are ignored."""
        matrix = np.empty((table.num_rows, len(self.features)))
        flags = {}
        columns = set(table.column_names)
        for position, feature in enumerate(self._raw):
            column = table[resolve_column(feature.name, columns)]
            matrix[:, position], flagged = _encode_column(feature, column, first_row)
            if flagged:
                flags[position] = flagged
        return self._prepare(matrix, flags, {})

    def encode_rows(self, rows: Sequence[Mapping[str, Any]]) -> Encoded:
        """Encode JSON objects. Null is missing, an absent feature is a 422, and other fields are ignored."""
        cells: list[float] = []
        flags: dict[int, FlaggedRows] = {}
        markers: Markers = {}
        faults: list[Fault] = []
        for index, row in enumerate(rows):
            for name, codes, low, high in self._fast_path_tuples:
                value = row.get(name, _ABSENT)
                kind = type(value)
                if (kind is float or kind is int) and low <= value <= high:
                    cells.append(value)
                elif (kind is str or value is None) and value in codes:
                    cells.append(codes[value])
                else:
                    if value is _ABSENT:
                        row = self._with_feature_names(row)
                    position = len(cells) % len(self.features)
                    cells.append(self._encode_field(row, index, position, flags, markers, faults))
            if len(faults) >= _MAX_FAULTS:
                break
        if faults:
            raise _invalid_input(faults)
        matrix = np.fromiter(cells, np.float64, len(cells)).reshape(len(rows), len(self.features))
        return self._prepare(matrix, flags, markers)

    def encode_columns(self, columns: Mapping[str, Values]) -> Encoded:
        """Encode JSON values that are grouped by column. The result is the same as from `encode_rows`."""
        named, n_rows = self._with_feature_names(columns), len(next(iter(columns.values())))
        if n_rows <= _MAX_ROWS_ONE_BY_ONE or not all(name in named for name in self.names):
            lists = [each.tolist() if isinstance(each, np.ndarray) else each for each in columns.values()]
            return self.encode_rows(
                [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
            )
        matrix, needs_slow_path = encode_fast(self._fast_paths, named)
        flags: dict[int, FlaggedRows] = {}
        markers: Markers = {}
        faults: list[Fault] = []
        for cell in np.flatnonzero(needs_slow_path).data:
            index, position = divmod(cell, len(self.names))
            column = named[name := self.names[position]]
            row = {name: column.item(index) if isinstance(column, np.ndarray) else column[index]}
            matrix[index, position] = self._encode_field(row, index, position, flags, markers, faults)
            if len(faults) >= _MAX_FAULTS:
                break
        if faults:
            raise _invalid_input(faults)
        return self._prepare(matrix, flags, markers)

    def _prepare(self, raw: NDArray[np.float64], flags: dict[int, FlaggedRows], markers: Markers) -> Encoded:
        """Apply the preparation steps to a matrix of raw values."""
        if not self._prepared:
            return Encoded(self.features, raw, flags)
        matrix, keys, originals = raw.copy(), self._row_keys(list(raw.T)), {}
        for position, feature in self._prepared.items():
            matrix[:, position], originals[position], flagged = _prepare_column(
                feature, raw[:, position], flags.pop(position, {}), keys
            )
            if flagged:
                flags[position] = flagged
        return Encoded(self.features, matrix, flags, originals, markers)

    def _row_keys(self, columns: Sequence[TrainingColumn]) -> RowKeys:
        """Return the rows' hashes. A value that a `missing` step lists, such as -9, hashes as null does."""
        parts = zip(self.names, columns, self._missing_markers, strict=True)
        hashed = [
            (column, markers) for name, column, markers in parts if name not in self._excluded_from_row_hash
        ]
        return row_keys(starmap(as_missing, hashed), len(columns[0]))

    def _encode_field(
        self,
        row: Mapping[str, Any],
        index: int,
        position: int,
        flags: dict[int, FlaggedRows],
        markers: Markers,
        faults: list[Fault],
    ) -> float:
        """Encode one value on the slow path, and record any notice, missing marker or fault that it has."""
        feature = self._raw[position]
        try:
            value = _field(row, feature.name)
            encoded = feature.encode(value)
        except BadValue as error:
            faults.append(Fault(index, feature.name, str(error)))
            return math.nan
        if encoded is None:
            flags.setdefault(position, {})[index] = _as_sent(value)
            return math.nan
        if value is not None and value == value and math.isnan(encoded):
            is_number = feature.kind == "numeric" and not isinstance(value, str)
            markers[index, position] = plain_number(value) if is_number else _as_sent(value)
        if _out_of_range(feature, encoded):
            flags.setdefault(position, {})[index] = None
        return encoded

    def _with_feature_names(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the row with each feature under its exact name, where just one field matches it loosely."""
        if isinstance(row, _Renamed) or all(map(row.__contains__, self.names)):
            return row
        others = group_names(row.keys() - self.names)
        renamed = _Renamed(row)
        for name in self.names:
            if name not in row and len(matches := others.get(name_key(name), [])) == 1:
                renamed[name] = row[matches[0]]
        return renamed


class _Renamed(dict[str, Any]):
    """A row whose fields have been matched with the features' names already."""


def _field(row: Mapping[str, Any], name: str) -> Any:
    """Return the row's value for a feature, or raise BadValue if it is absent or sent more than once."""
    if name in row:
        return row[name]
    if spellings := group_names(row).get(name_key(name), [])[1:]:
        raise BadValue(f"More than one field spells it, such as {quoted(spellings[0])}. Send it once.")
    raise BadValue("The field is absent. Send it, with null if the value is missing.")


def _as_sent(value: Any) -> str:
    return value if isinstance(value, str) else label(value)


def _out_of_range(feature: Feature, encoded: Any) -> Any:
    """Return whether a number, or each number of an array, is outside the training range."""
    if feature.min is None or feature.max is None:
        return False
    return (encoded < feature.min) | (encoded > feature.max)


def _invalid_input(faults: Sequence[Fault]) -> InvalidInput:
    first = faults[0]
    more = " `errors` lists more." if len(faults) > 1 else ""
    detail = f"Row {first.row}, field {quoted(first.field)}: {first.message}{more}"
    return InvalidInput(detail, faults[:_MAX_FAULTS])


def _prepare_column(
    feature: PreparedFeature, raw: NDArray[np.float64], raw_flags: FlaggedRows, keys: RowKeys
) -> tuple[NDArray[np.float64], RawColumn, FlaggedRows]:
    """Apply a feature's steps, and return its values, its raw column and its flagged rows.

    The range is checked after the steps, so only the unseen categories are kept from `raw_flags`.
    """
    unseen, coded = (raw_flags if feature.kind == "categorical" else {}), raw.copy()
    coded[list(unseen)] = len(feature.raw.categories)
    values, was_missing, is_unseen = feature.prepare(coded, keys)
    has_notice = (was_missing & ~np.isnan(values)) | _out_of_range(feature, values)
    flags: FlaggedRows = dict.fromkeys(np.flatnonzero(has_notice).tolist())
    for row in np.flatnonzero(is_unseen & ~np.isnan(raw) & ~was_missing).tolist():
        flags[row] = feature.raw.categories[int(raw[row])]
    flags |= {row: name for row, name in unseen.items() if not was_missing[row]}
    return values, RawColumn(feature.raw, raw, unseen, was_missing), flags


def _as_floats(column: TrainingColumn) -> NDArray[np.float64]:
    """Return a training column as float64, with NaN for the category code -1."""
    return (
        np.where(column < 0, np.nan, column) if column.dtype == np.int32 else np.asarray(column, np.float64)
    )


def _training_column(feature: Feature, column: Column) -> TrainingColumn:
    if feature.kind != "categorical":
        return _encode_column(feature, column, 0)[0]
    values, codes = distinct_cells(column)
    found = map(feature.vocabulary.find, values)
    return recode(codes, [-1 if code is None else code for code in found])


def _encode_column(
    feature: Feature, column: Column, first_row: int
) -> tuple[NDArray[np.float64], FlaggedRows]:
    """Encode one column of a table, and flag its unseen categories and out-of-range values."""
    if feature.kind != "categorical" and column_type(column) == feature.kind:
        numbers, flags = _without_declared_missing(feature, column_numbers(column)), FlaggedRows()
    else:
        numbers, flags = _encode_distinct(feature, column, first_row)
    flags.update(dict.fromkeys(np.flatnonzero(_out_of_range(feature, numbers)).tolist()))
    return numbers, flags


def _without_declared_missing(feature: Feature, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    if not feature.spelling.missing_values:
        return numbers
    return np.where(np.isin(numbers, feature.declared_missing), np.nan, numbers)


def _encode_distinct(
    feature: Feature, column: Column, first_row: int
) -> tuple[NDArray[np.float64], FlaggedRows]:
    """Encode each distinct value of the column once, as a JSON value would be."""
    values, codes = distinct_cells(column)
    encoded = np.full(len(values) + 1, np.nan)  # the last stands for code -1
    unseen = {}
    for code, value in enumerate(values):
        try:
            number = feature.encode(value)
        except BadValue as error:
            row = first_row + int(np.argmax(codes == code))
            raise _invalid_input([Fault(row, feature.name, str(error))]) from None
        if number is None:
            unseen[code] = _as_sent(value)
        else:
            encoded[code] = number
    rows = np.flatnonzero(np.isin(codes, list(unseen)))
    return encoded[codes], dict(zip(rows.tolist(), map(unseen.get, codes[rows].tolist()), strict=True))
