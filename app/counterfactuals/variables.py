"""The entries of `vary`, checked against their fields, and the moves that each allows a given row."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from app.counterfactuals.fields import Value, VariedField
from app.counterfactuals.schemas import Variation
from app.engine.arrays import FloatArray
from app.engine.explain.counterfactual.candidates import MAX_DIGITS, Step, list_candidates
from app.engine.explain.counterfactual.search import Axis
from app.errors import InvalidInput, suggest
from app.schemas import Json
from app.tabular.values.column_format import BadValue
from app.tabular.values.labels import Scalar, label, plain_number, quoted

FindField = Callable[[str, str], VariedField]
"""A function that returns the field of a name, or raises a 422 that blames the given part of the request."""

# Without a step, a number is rounded to a power of ten that is at most this share of its spread.
_ROUNDING, _SCALED_ROUNDING = 1e-3, 1e-5
_MAX_RATIO = 1e100
# A threshold of a scaled field falls somewhere within this factor of its quotient by the ratio.
_QUOTIENT_ERRORS = np.array([[1 - 1e-13], [1 + 1e-13]])


class MovedField(NamedTuple):
    """A field, with its value in one row and its value after each move."""

    field: VariedField
    name: str
    """The field's name as the row spells it."""
    old: Value
    new: FloatArray


class Moves(NamedTuple):
    """The moves that one entry of `vary` allows one row. Each is a position of the `axis`."""

    axis: Axis
    fields: list[MovedField]
    gives_a_value: bool
    """Whether the row has no usable value for the entry's own field."""

    def changes(self, position: int) -> dict[str, Json]:
        """Return `{field: {from, to}}` for one move."""
        changed = ((each, each.field.feature.display(each.new.item(position))) for each in self.fields)
        return {each.name: {"from": each.old, "to": new} for each, new in changed if new != each.old}


class _ScaledField:
    """A field that moves in proportion to another, rounded as its training values are."""

    def __init__(self, field: VariedField) -> None:
        self.field, edges = field, field.edges
        spread = field.usual.spread or (field.source.max or 0) - (field.source.min or 0) or 1000
        decimals = field.usual.decimals
        step = (
            min(_power_of_ten(spread * _SCALED_ROUNDING), 0.01)
            if decimals is None
            else float(f"1e-{decimals}")
        )
        self.step = Step.of(step)
        low, high = (edges.item(0) - 2 * step, edges.item(-1) + 2 * step) if len(edges) else (1.0, 0.0)
        self.edges = list_candidates(edges, low, high, self.step, may_refine=False) - step / 2
        """The unrounded values from which on the rounded one may be past another threshold."""


class Variable:
    """One entry of `vary`. Making one raises BadValue if the entry doesn't suit its field."""

    def __init__(self, field: VariedField, spec: Variation, scaled: Sequence[VariedField]) -> None:
        self.field, self.spec, self._is_categorical = field, spec, field.source.kind == "categorical"
        _check_kinds(field, spec, scaled)
        self._scaled = [_ScaledField(each) for each in scaled]
        self._range: tuple[float, float, Step] | None = None
        self._defaults: Json = {}
        if spec.values:
            self._values = np.unique([_encode(field, value) for value in spec.values])
        elif self._is_categorical:
            self._values = field.known_categories()
        else:
            self._values = self._list_range()
        self._values = self._values[field.allows(self._values)]
        if not len(self._values):
            raise BadValue(
                "None of the values that it allows can be used. Widen it, or give a smaller `step`."
            )
        low, high = self._range[:2] if self._range else (self._values.item(0), self._values.item(-1))
        self._spread = 1.0 if self._is_categorical else field.usual.spread or high - low or 1.0
        self._median = (low + high) / 2 if field.usual.median is None else field.usual.median
        self._cost = spec.cost or 1 / self._spread

    @property
    def fields(self) -> list[VariedField]:
        """The field, followed by those that it scales."""
        return [self.field, *[each.field for each in self._scaled]]

    @property
    def size(self) -> tuple[int, bool]:
        """The most moves that any row can have, and whether they are between categories."""
        if not (self._range and self._scaled):
            return len(self._values), self._is_categorical
        low, high, step = self._range
        most = len(self._values) + 3 * sum(len(each.edges) for each in self._scaled)
        return int(min(most, (high - low) * step.scale / step.units + 1)), False

    def describe(self) -> Json:
        """Return the entry with its defaults filled in."""
        return self.spec.model_dump(exclude_defaults=True) | self._defaults | {"cost": self._cost}

    def moves(self, row: Mapping[str, Any]) -> Moves | None:
        """Return the moves from a valid row, or None if its value is one that nothing can be scaled by."""
        origin, old = self.field.read(row)
        values, scaled = self._values, []
        for each in self._scaled:
            own, own_old = each.field.read(row)
            if not origin or math.isnan(origin):
                return None
            if own and not math.isnan(own):
                if not 1 / _MAX_RATIO < abs(own / origin) < _MAX_RATIO:
                    return None
                scaled.append((each, own / origin, own_old))
        if scaled and self._range:
            quotients = [(each.edges / ratio * _QUOTIENT_ERRORS).ravel() for each, ratio, _ in scaled]
            edges = np.sort(np.concatenate([self.field.edges, *quotients]))
            values = list_candidates(edges, *self._range, may_refine=False)
        if self.spec.direction == "up" and not math.isnan(origin):
            values = values[values.searchsorted(origin, "right") :]
        elif self.spec.direction == "down" and not math.isnan(origin):
            values = values[: values.searchsorted(origin)]
        fields = [MovedField(self.field, self.field.name_in(row), old, values)]
        costs = self._costs(values, origin)
        if scaled:
            fields += [
                MovedField(each.field, each.field.name_in(row), was, each.step.round(values * by))
                for each, by, was in scaled
            ]
            for moved in fields:
                costs[~moved.field.allows(moved.new)] = math.inf
        seen = {each.field.position: each.field.prepare(each.new) for each in fields}
        features = [position for position in seen if position is not None]
        axis = Axis(features, [seen[each] for each in features], costs)
        return Moves(axis, fields, math.isnan(origin))

    def _costs(self, values: FloatArray, origin: float) -> FloatArray:
        """Return each move's cost. A missing number moves one spread, and then on from the median."""
        if self._is_categorical:
            return np.where(values == origin, math.inf, self._cost)
        if math.isnan(origin):
            return (np.abs(values - self._median) + self._spread) * self._cost
        costs = np.abs(values - origin) * self._cost
        if not self.spec.direction:
            costs[values == origin] = math.inf
        return costs

    def _list_range(self) -> FloatArray:
        """Work out the range and the step, and return the values in it that are worth trying."""
        field, spec, display = self.field, self.spec, self.field.feature.display
        low = field.source.min if spec.min is None else _encode(field, spec.min, is_bound=True)
        high = field.source.max if spec.max is None else _encode(field, spec.max, is_bound=True)
        if low is None or high is None:
            raise BadValue("It has no training range. Give `min` and `max`, or `values`.")
        if low > high:
            raise BadValue(
                f"Its `min`, {display(low)}, is above its `max`, {display(high)}. "
                "Each defaults to its end of the training range."
            )
        finest = max(abs(low), abs(high)) * 10.0 ** (1 - MAX_DIGITS)
        if spec.step and spec.step < finest:
            raise BadValue("The `step` is too small for numbers of this size. Give a larger one.")
        is_whole = field.usual.decimals == 0 or field.source.kind == "date"
        rounding = 1.0 if is_whole else _power_of_ten((field.usual.spread or high - low or 1) * _ROUNDING)
        step = spec.step or max(rounding, _power_of_ten(10 * finest))
        has_step = bool(spec.step or is_whole or self._scaled)
        self._range = low, high, Step.of(step)
        self._defaults = {"min": display(low), "max": display(high)}
        self._defaults |= {"step": plain_number(step)} if has_step else {}
        return list_candidates(field.edges, *self._range, may_refine=not has_step)


def make_variables(vary: Mapping[str, Variation], find_field: FindField, where: str) -> list[Variable]:
    """Return the entries of `vary` in an order that doesn't depend on the request's, or raise a 422."""
    places = {name: f"{where}.{name[:200]}" for name in sorted(vary)}
    fields = {name: find_field(name, at) for name, at in places.items()}
    variables, moved_by = [], {field.name: name for name, field in fields.items()}
    for name, field in fields.items():
        scaled = [find_field(each, f"{places[name]}.scales") for each in vary[name].scales]
        try:
            if moved_by[field.name] != name:
                raise BadValue(f"It is the same field as {quoted(moved_by[field.name])}. Name it once.")
            for each in (each.name for each in scaled):
                if mover := moved_by.get(each):
                    is_own = fields[mover].name == each
                    how = "varies itself" if is_own else f"moves with {quoted(mover)} already"
                    raise BadValue(f"It can't scale {quoted(each)}, which {how}. Name that field once.")
                moved_by[each] = name
            variables.append(Variable(field, vary[name], scaled))
        except BadValue as error:
            raise InvalidInput.at(places[name], f"{quoted(name)} in `{where}`: {error}") from None
    return sorted(variables, key=lambda each: each.field.name)


def can_suggest(field: VariedField, value: Scalar) -> bool:
    """Return whether the value may be in the field's `values`: it is known, and is not a missing one."""
    try:
        _encode(field, value)
    except BadValue:
        return False
    return True


def _check_kinds(field: VariedField, spec: Variation, scaled: Sequence[VariedField]) -> None:
    of_range = [name for name in ("min", "max", "step", "direction") if getattr(spec, name) is not None]
    if field.source.kind == "categorical" and of_range:
        raise BadValue(
            f"It holds categories, so it takes no `{of_range[0]}`. Leave that out, or give `values`."
        )
    if field.source.kind == "date" and spec.step and not float(spec.step).is_integer():
        raise BadValue("It holds dates, so its `step` is a whole number of days.")
    for each in [field, *scaled] if scaled else []:
        if each.source.kind != "numeric":
            raise BadValue(f"`scales` applies only to numbers, which {quoted(each.name)} does not hold.")


def _encode(field: VariedField, value: Scalar, *, is_bound: bool = False) -> float:
    encoded = field.feature.encode(value)
    if encoded is None:
        hint = suggest(label(value), field.feature.categories)
        raise BadValue(f"It has no category {quoted(value)}. {hint}")
    is_code = not is_bound and encoded in field.codes
    is_blanked = (
        field.source.kind == "categorical"
        and encoded == encoded
        and np.isnan(field.prepared_codes[int(encoded)])
    )
    if math.isnan(encoded) or is_code or is_blanked:
        raise BadValue(f"{quoted(value)} stands for a missing value, which is never suggested. Leave it out.")
    return float(encoded)


def _power_of_ten(at_most: float) -> float:
    return float(f"1e{math.floor(math.log10(min(max(at_most, 1e-20), 1e300)))}")
