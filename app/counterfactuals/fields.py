"""What is known of a field that may change: where the answer changes with it, and which values it takes."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from app.engine.arrays import BoolArray, FloatArray
from app.engine.explain.counterfactual.candidates import list_thresholds
from app.engine.inference.predictor import Predictor
from app.errors import InvalidInput, suggest
from app.models.model import Model
from app.models.unusual.inputs import UsualValues
from app.tabular.encoding.feature import Feature
from app.tabular.names import find_name
from app.tabular.preparation.operations import PreparedFeature, raw_feature
from app.tabular.values.labels import label, quoted

Value = float | str | None
ValueTest = Callable[[FloatArray], BoolArray]

# Finding a feature's thresholds visits every node, so each field lasts as long as its model.
_model_fields = WeakKeyDictionary[Predictor, dict[int, "VariedField"]]()


@dataclass(frozen=True)
class VariedField:
    """A field that may change. Its values are encoded as `feature` encodes them, before any preparation."""

    source: Feature
    """The model's feature, with any preparation steps, or a field that only a policy reads."""
    position: int | None = None
    """Its index among the model's features."""
    usual: UsualValues = field(default_factory=lambda: UsualValues(may_be_missing=True))
    thresholds: FloatArray = field(default_factory=lambda: np.empty(0))
    """The numbers or dates from which on the answer, or whether a value is allowed, may differ."""
    tests: Sequence[ValueTest] = ()
    """A policy's tests, all of which a new value must pass."""

    @cached_property
    def feature(self) -> Feature:
        return raw_feature(self.source)

    @property
    def name(self) -> str:
        return self.source.name

    @cached_property
    def codes(self) -> list[float]:
        """The numbers or dates that stand for something else, such as -9 for a missing value."""
        if self.source.kind == "categorical":
            return []
        markers = self.source.missing_markers if isinstance(self.source, PreparedFeature) else ()
        return [*markers, *self.feature.declared_missing, *self.feature.special_codes]

    @cached_property
    def edges(self) -> FloatArray:
        """The sorted thresholds, with an interval of its own for each of the `codes`."""
        return np.unique([*self.thresholds, *around(self.codes)]) if self.codes else self.thresholds

    @cached_property
    def prepared_codes(self) -> FloatArray:
        """The model's code for each category that can be sent, or NaN if the model takes it as missing."""
        codes = np.arange(len(self.feature.categories), dtype=np.float64)
        if not isinstance(self.source, PreparedFeature):
            return codes
        prepared = self.source.prepare(codes, lambda: np.zeros(len(codes)))
        return np.where(prepared.was_missing, np.nan, prepared.values)

    def known_categories(self) -> FloatArray:
        """Return the codes of the categories that the training rows had, and that don't stand for missing."""
        unsent = set(self.usual.step_categories)
        was_sent = np.array([name not in unsent for name in self.feature.categories], np.bool_)
        return np.flatnonzero(was_sent & ~np.isnan(self.prepared_codes)).astype(np.float64)

    def prepare(self, values: FloatArray) -> FloatArray:
        """Return values that the field `allows` as the trees see them."""
        return self.prepared_codes[values.astype(np.intp)] if self.source.kind == "categorical" else values

    def allows(self, values: FloatArray) -> BoolArray:
        """Return whether each value may be suggested."""
        is_allowed: BoolArray = np.isfinite(self.prepare(values))
        for code in self.codes:
            is_allowed &= values != code
        for test in self.tests:
            is_allowed &= test(values)
        return is_allowed

    def name_in(self, row: Mapping[str, Any]) -> str:
        """Return the field's name as the row spells it. A new value under another would be sent twice."""
        return find_name(self.name, row) or self.name

    def read(self, row: Mapping[str, Any]) -> tuple[float, Value]:
        """Return the value in a valid row: encoded, with NaN unless it is usable, and as answers show it."""
        sent = row.get(self.name_in(row))
        if (encoded := self.feature.encode(sent)) is None:
            return math.nan, label(sent)  # type: ignore[arg-type]  # only a scalar can be a new category
        return math.nan if encoded in self.codes else float(encoded), self.feature.display(float(encoded))

    def restricted(self, thresholds: Sequence[float], tests: Sequence[ValueTest]) -> Self:
        """Return the field with more thresholds and tests."""
        merged = np.unique(np.append(self.thresholds, thresholds))
        return replace(self, thresholds=merged[np.isfinite(merged)], tests=(*self.tests, *tests))


def bounds_of(low: float, high: float) -> tuple[float, float]:
    """Return the two thresholds between which lie the values from `low` to `high`, both included."""
    return low, math.nextafter(high, math.inf)


def around(values: Iterable[float]) -> list[float]:
    """Return the thresholds that set each value apart from all those below it and above it."""
    return [edge for value in values for edge in bounds_of(value, value)]


def model_field(model: Model, name: str, where: str) -> VariedField:
    """Return the model's feature of this name, or raise a 422 that blames the request's part `where`."""
    names = model.encoder.names
    if (found := find_name(name, names)) is None:
        raise InvalidInput.at(where, f"The model has no feature {quoted(name)}. {suggest(name, names)}")
    position, fields = names.index(found), _model_fields.setdefault(model.predictor, {})
    if position not in fields:
        usual, thresholds = model.usual_inputs.features[position], list_thresholds(model.trees, position)
        fields[position] = VariedField(model.encoder.features[position], position, usual, thresholds)
    return fields[position]
