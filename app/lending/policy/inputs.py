"""The fields that a version's `inputs` and `rules` name: reading them, and refusing what `inputs` forbids.

A field is read as it was sent, so a rule never sees a value that the model's preparation imputed or capped.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from app.engine.arrays import FloatArray
from app.errors import Fault, InvalidInput, suggest
from app.lending.policy.schemas import Input, PolicyRule
from app.schemas import MAX_FAULTS
from app.tabular.conditions import UNSEEN, Condition
from app.tabular.encoding.feature import Feature
from app.tabular.names import group_names, name_key
from app.tabular.preparation.operations import PreparedFeature, raw_feature
from app.tabular.table import Column, distinct_cells
from app.tabular.values.column_format import BadValue, ColumnFormat
from app.tabular.values.labels import LARGEST_EXACT_INTEGER, Scalar, label, quoted, written_label
from app.tabular.values.missing import is_missing_quantity

UNKNOWN = math.inf
"""Stands for a value about which nothing is certain, not even that it is missing.

Its field is absent, or it may be a typing error, or it is a code such as 99999999.
"""

_ABSENT = object()
_ANY_VALUE = Input.model_validate({})


class FieldValues(NamedTuple):
    """The fields of some applications, as rules test them."""

    matrix: FloatArray
    """The encoded values as [row, field], with NaN for missing. Any of them can be `UNKNOWN`."""
    rejections: dict[int, InvalidInput]
    """The error of each row that breaks the version's `inputs`."""


class InputField:
    """One field, with the values that it may have. Making one raises BadValue if `spec` doesn't suit it."""

    def __init__(self, source: Feature, spec: Input, conditions: Sequence[Condition]) -> None:
        self.name, self.spec, self._source = source.name, spec, raw_feature(source)
        self.name_key = name_key(self.name)
        self._missing_markers = source.missing_markers if isinstance(source, PreparedFeature) else ()
        self.feature = self._source
        """The feature that encodes the field. Its categories are those that rules can tell apart."""
        named = [value for each in conditions for value in each.values or []]
        if source.kind == "categorical":
            if spec.min is not None or spec.max is not None:
                raise BadValue("It holds categories, so it takes `values`, and no `min` or `max`.")
            if spec.values or spec.type == "text":
                categories = dict.fromkeys(map(written_label, spec.values or named))
                self.feature = replace(self._source, categories=tuple(categories))
        self._lookalikes = frozenset(map(_lookalike_key, named)) if spec.type == "text" else frozenset[str]()
        self.low = -math.inf if spec.min is None else self._encode_setting(spec.min)
        self.high = math.inf if spec.max is None else self._encode_setting(spec.max)
        if self.low > self.high:
            raise BadValue("Its `min` is above its `max`.")
        self.allowed = frozenset(map(self._encode_setting, spec.values or []))
        """The encoded `values`. It is empty if there is no such list."""
        self._special_codes = frozenset(self._source.special_codes).difference(
            self._encode_setting(value) for value in named if self._source.special_codes
        )
        self._set_up_fast_path()

    def read(self, value: Any) -> float:
        """Return the encoded value, NaN if it is missing, or `UNKNOWN`. Raise BadValue if it is refused."""
        kind = type(value)
        if (kind is float or kind is int) and self._fast_low <= value <= self._fast_high:
            return float(value)
        if kind is str and value in self._fast_codes:
            return self._fast_codes[value]
        if value is _ABSENT:
            if self.spec.required:
                raise BadValue("The field is required, and is absent.")
            return UNKNOWN
        is_marker = self._missing_markers and self._source.encode(value) in self._missing_markers
        encoded = math.nan if is_marker else self.feature.encode(value)
        if encoded is None:
            return self._read_new_category(value)
        if math.isnan(encoded):
            if self.spec.required:
                raise BadValue("The field is required, and its value is missing.")
            return encoded
        if self.allowed and encoded not in self.allowed:
            raise self._not_allowed(value)
        if encoded < self.low:
            raise BadValue(f"{quoted(value)} is below the minimum, {self.feature.display(self.low)}.")
        if encoded > self.high:
            raise BadValue(f"{quoted(value)} is above the maximum, {self.feature.display(self.high)}.")
        return UNKNOWN if encoded in self._special_codes else float(encoded)

    def read_column(self, column: Column) -> tuple[FloatArray, dict[int, str]]:
        """Return what `read` gives for each cell, and the message of each row that it refuses."""
        cells, codes = distinct_cells(column)
        cells.append(None)  # for the code -1
        encoded, is_refused = np.full(len(cells), UNKNOWN), np.zeros(len(cells), np.bool_)
        messages = [""] * len(cells)
        for code, cell in enumerate(cells):
            try:
                encoded[code] = self.read(cell)
            except BadValue as error:
                is_refused[code], messages[code] = True, str(error)
        refused = np.flatnonzero(is_refused[codes]).tolist()
        return encoded[codes], {row: messages[codes[row]] for row in refused}

    def as_plain_feature(self) -> Feature:
        """Return a feature without preparation steps that reads the field alike, for another model's side."""
        source = self._source
        if not (markers := [label(source.display(each) or 0) for each in self._missing_markers]):
            return source
        spelling = source.spelling.model_dump() | {
            "missing_values": (*source.spelling.missing_values, *markers)
        }
        return replace(
            source,
            categories=tuple(
                name for code, name in enumerate(source.categories) if code not in self._missing_markers
            ),
            spelling=ColumnFormat.model_validate(spelling),
        )

    def _read_new_category(self, value: Scalar) -> float:
        if self.allowed:
            raise self._not_allowed(value)
        if self.spec.type != "text":
            return UNKNOWN
        is_doubtful = _lookalike_key(value) in self._lookalikes or is_missing_quantity(label(value))
        return UNKNOWN if is_doubtful else UNSEEN

    def _not_allowed(self, value: Scalar) -> BadValue:
        hint = suggest(written_label(value), map(written_label, self.spec.values or []))
        return BadValue(f"{quoted(value)} is not one of the allowed values. {hint}")

    def _encode_setting(self, value: Scalar) -> float:
        encoded = self.feature.encode(value)
        if encoded is None or math.isnan(encoded):
            raise BadValue(f"{quoted(value)} stands for a missing value. Leave it out.")
        return float(encoded)

    def _set_up_fast_path(self) -> None:
        """Note the numbers and the words that `read` can accept at a glance."""
        self._fast_low, self._fast_high = math.inf, -math.inf
        self._fast_codes: dict[str, float] = {}
        if self._missing_markers or self._special_codes:
            return
        if self.feature.kind == "categorical":
            self._fast_codes = {name: float(code) for name, code in self.feature.vocabulary.codes.items()}
        elif self.feature.kind == "numeric" and not (self.allowed or self.feature.declared_missing):
            self._fast_low = max(self.low, -LARGEST_EXACT_INTEGER)
            self._fast_high = min(self.high, LARGEST_EXACT_INTEGER)


class InputFields:
    """All the fields that a version names, in the order of the columns of `FieldValues.matrix`.

    `sources` are the model's features and then the version's `other_fields`, which prevail.
    """

    def __init__(
        self, inputs: Mapping[str, Input], rules: Sequence[PolicyRule], sources: Sequence[Feature]
    ) -> None:
        conditions: dict[str, list[Condition]] = {name: [] for name in inputs}
        for condition in (each for rule in rules for each in rule.when):
            conditions.setdefault(condition.feature, []).append(condition)
        self._sources = {each.name: each for each in sources}
        self.fields: list[InputField] = []
        for name, tests in conditions.items():
            try:
                self.fields.append(InputField(self._sources[name], inputs.get(name, _ANY_VALUE), tests))
            except BadValue as error:
                where = f"inputs.{name}" if name in inputs else "rules"
                raise InvalidInput.at(where, f"The field {quoted(name)}: {error}") from None
        self.positions = {field.name: position for position, field in enumerate(self.fields)}

    def read_rows(self, rows: Sequence[Mapping[str, Any]]) -> FieldValues:
        """Read JSON objects. Names match regardless of case and outer spaces, as those of features do."""
        cells: list[float] = []
        faults: dict[int, list[Fault]] = {}
        for index, row in enumerate(rows if self.fields else ()):
            spellings = group_names(row.keys() - self._sources.keys())
            for field in self.fields:
                try:
                    value = row.get(field.name, _ABSENT)
                    if spellings and (names := spellings.get(field.name_key)):
                        value = _under_other_spelling(row, names, value)
                    cells.append(field.read(value))
                except BadValue as error:
                    cells.append(UNKNOWN)
                    faults.setdefault(index, []).append(Fault(None, field.name, str(error)))
        return _field_values(np.array(cells).reshape(len(rows), len(self.fields)), faults)

    def read_table(self, table: pa.Table) -> FieldValues:
        """Read a table whose columns have the fields' exact names. A field with no column is `UNKNOWN`."""
        matrix, columns = np.full((table.num_rows, len(self.fields)), UNKNOWN), set(table.column_names)
        faults: dict[int, list[Fault]] = {}
        for position, field in enumerate(self.fields):
            if field.name in columns:
                matrix[:, position], refused = field.read_column(table[field.name])
                for row, message in refused.items():
                    faults.setdefault(row, []).append(Fault(None, field.name, message))
        return _field_values(matrix, faults)


def _under_other_spelling(row: Mapping[str, Any], names: Sequence[str], exactly_named: Any) -> Any:
    if len(names) > 1 or exactly_named is not _ABSENT:
        raise BadValue(f"More than one field spells it, such as {quoted(max(names))}. Send it once.")
    return row[names[0]]


def _lookalike_key(value: Scalar) -> str:
    """Return the letters and digits of a value, in which "ab-012" and "AB 012" agree, as do "07" and 7."""
    return "".join(filter(str.isalnum, label(value).casefold())).lstrip("0")


def _field_values(matrix: FloatArray, faults: Mapping[int, list[Fault]]) -> FieldValues:
    rejections = {}
    for row, (first, *others) in faults.items():
        more = " `errors` lists more." if others else ""
        detail = f"The applicant's {quoted(first.field)}: {first.message}{more}"
        rejections[row] = InvalidInput(detail, [first, *others][:MAX_FAULTS])
    return FieldValues(matrix, rejections)
