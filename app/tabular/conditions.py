"""A condition on one field. Row filters and policy rules use it, and it has the shape of a path's step."""

import math
import operator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import ConfigDict, Field, StrictBool, StrictFloat, model_validator

from app.engine.arrays import BoolArray, FloatArray
from app.errors import suggest
from app.schemas import RequestBody, one_of
from app.tabular.encoding.encoder import Encoder
from app.tabular.encoding.feature import Feature
from app.tabular.table import Column
from app.tabular.values.column_format import BadValue
from app.tabular.values.labels import Scalar, quoted, written_label

Operator = Literal["<", "<=", ">", ">=", "in", "not_in", "is_missing", "is_present"]

UNSEEN = -1.0
"""The code of a category that the feature does not list. It is present, and in no condition's `values`."""

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(RequestBody):
    """A test of one field."""

    __qualname__ = "FieldCondition"  # in OpenAPI, a tree's conditions already have the plain name
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"feature": "age", "operator": "<", "threshold": 18}]}
    )

    feature: str
    """The name of the field."""
    operator: Operator
    threshold: Annotated[StrictFloat | str | None, one_of("a number or a date")] = None
    """The number or date to compare with, for `<`, `<=`, `>` and `>=`."""
    values: list[Annotated[Scalar, one_of("a word, a number or a date")]] | None = Field(
        default=None, min_length=1, max_length=10_000
    )
    """The values to look for, for `in` and `not_in`."""
    takes_missing: StrictBool = False
    """Whether a comparison, `in` or `not_in` also holds for a missing value."""

    @model_validator(mode="after")
    def _has_its_operand(self) -> Self:
        is_membership = self.operator in ("in", "not_in")
        needed = {"threshold": self.operator in _COMPARISONS, "values": is_membership}
        for name, is_needed in needed.items():
            if is_needed and getattr(self, name) is None:
                raise ValueError(f"The operator `{self.operator}` needs `{name}`.")
        for name, is_needed in needed.items():
            if not is_needed and getattr(self, name) is not None:
                raise ValueError(f"The operator `{self.operator}` takes no `{name}`. Leave it out.")
        if self.takes_missing and not any(needed.values()):
            raise ValueError(f"The operator `{self.operator}` takes no `takes_missing`. Leave it out.")
        return self

    def check_categories(self, feature: Feature) -> None:
        """Raise BadValue if the condition names a category that the feature lacks, as a typing error does."""
        if feature.kind != "categorical":
            return
        for value in self.values or []:
            if feature.encode(value) is None:
                hint = suggest(written_label(value), feature.categories)
                raise BadValue(f"{quoted(feature.name)} has no category {quoted(value)}. {hint}")

    def bind(self, feature: Feature) -> "BoundCondition":
        """Return the condition with its operands encoded, or raise BadValue if it can't test this feature.

        The bound condition's feature also has the categories that only the condition names.
        """
        if feature.kind == "categorical":
            if self.threshold is not None:
                raise BadValue(f"{quoted(feature.name)} holds categories. Test it with `in` or `not_in`.")
            if new := [written_label(value) for value in self.values or [] if feature.encode(value) is None]:
                feature = replace(feature, categories=(*feature.categories, *dict.fromkeys(new)))
        threshold = math.nan if self.threshold is None else _encode_operand(feature, self.threshold)
        values = frozenset(_encode_operand(feature, value) for value in self.values or [])
        return BoundCondition(feature, self.operator, threshold, values, self.takes_missing)


@dataclass(frozen=True)
class BoundCondition:
    """A condition on a feature's encoded values: numbers, days or category codes, with NaN for missing."""

    feature: Feature
    operator: Operator
    threshold: float
    values: frozenset[float]
    takes_missing: bool

    def holds(self, encoded: Any) -> Any:
        """Return whether the condition holds for one encoded value, or for each value of an array."""
        is_missing, is_present = encoded != encoded, encoded == encoded
        match self.operator:
            case "is_missing":
                return is_missing
            case "is_present":
                return is_present
            case "in" | "not_in":
                is_array = isinstance(encoded, np.ndarray)
                is_listed = np.isin(encoded, list(self.values)) if is_array else encoded in self.values
                result = is_present & (is_listed == (self.operator == "in"))
            case comparison:
                result = _COMPARISONS[comparison](encoded, self.threshold)
        return result | is_missing if self.takes_missing else result

    def test_column(self, column: Column) -> BoolArray:
        """Return whether the condition holds in each row. A cell that can't be read is a 422."""
        return np.asarray(self.holds(encode_column(self.feature, column)))


def encode_column(feature: Feature, column: Column) -> FloatArray:
    """Return a column as conditions test it: encoded, with `UNSEEN` for a category that the feature lacks."""
    encoded = Encoder([feature]).encode_table(pa.table({feature.name: column}))
    values = encoded.matrix[:, 0]
    if feature.kind == "categorical":
        values[list(encoded.flags.get(0, ()))] = UNSEEN
    return values


def _encode_operand(feature: Feature, value: Scalar) -> float:
    encoded = feature.encode(value)
    if encoded is None or math.isnan(encoded):
        raise BadValue(f"{quoted(value)} stands for a missing value. Test for that with `is_missing`.")
    return float(encoded)
