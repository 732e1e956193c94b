"""Learn one column's operations from its training rows. The steps' categories must be spelled exactly."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.operations import (
    Draw,
    Fill,
    Operation,
    PreparedFeature,
    Recode,
    RowKeys,
    SetMissing,
)
from app.tabular.preparation.steps import FillStep, FittedStep, MapStep, MissingStep, PoolStep, Step
from app.tabular.values.column_format import BadValue, ColumnFormat
from app.tabular.values.labels import Scalar, label, sort_labels, written_label

# With more different values than this, draws come from this many quantiles.
_MOST_CHOICES = 10_000


class _Learned(NamedTuple):
    operation: Operation | None
    value: float | str | None = None
    pooled: list[str] | None = None


def with_step_values(feature: Feature, steps: Sequence[Step]) -> Feature:
    """The feature, able to read every value that the steps name."""
    if feature.kind == "categorical":
        named = {written_label(value) for step in steps for value in _named_categories(feature, step)}
        return replace(feature, categories=(*feature.categories, *sorted(named - set(feature.categories))))
    words = [label(value) for value in _markers(steps) if _number(feature, value) is None]
    spelling = feature.spelling.model_dump() | {"missing_values": (*feature.spelling.missing_values, *words)}
    return replace(feature, spelling=ColumnFormat.model_validate(spelling))


def find_missing_markers(raw: Feature, steps: Sequence[Step]) -> tuple[float, ...]:
    """The values that the steps treat as missing, in the encoding of `raw`."""
    numbers = (_number(raw, value) for value in _markers(steps))
    return tuple(each for each in numbers if each is not None and not math.isnan(each))


def fit_steps(
    raw: Feature,
    values: FloatArray,
    steps: Sequence[Step],
    keys: RowKeys,
    seed: int,
    weights: FloatArray | None,
) -> PreparedFeature:
    """`raw` comes from `with_step_values`, and `values` are in its encoding."""
    operations, fitted = list[Operation](), list[FittedStep]()
    for number, step in enumerate(steps):
        salt = zlib.crc32(f"{seed} {number} {raw.name}".encode())
        (operation, value, pooled), before = _learn(step, raw, values, weights, salt), values
        if operation:
            operations.append(operation)
            values = operation.apply(values, keys)
        n_changed = int(np.count_nonzero((before != values) & ~(np.isnan(before) & np.isnan(values))))
        fitted.append(
            FittedStep(step=step.step, column=raw.name, rows_changed=n_changed, value=value, pooled=pooled)
        )
    feature = PreparedFeature(
        raw.name, raw.kind, spelling=raw.spelling, raw=raw, operations=tuple(operations), fitted=tuple(fitted)
    )
    return _with_range(feature, values[~np.isnan(values)])


def _markers(steps: Sequence[Step]) -> list[Scalar]:
    return [value for step in steps if isinstance(step, MissingStep) for value in step.values]


def _with_range(feature: PreparedFeature, known: FloatArray) -> PreparedFeature:
    if feature.kind == "categorical":
        names = (
            feature.raw.categories[code] for code in np.flatnonzero(_count_categories(feature.raw, known))
        )
        return replace(feature, categories=tuple(sort_labels(names)))
    return replace(feature, min=float(known.min()), max=float(known.max())) if len(known) else feature


def _named_categories(feature: Feature, step: Step) -> list[Scalar]:
    match step:
        case MissingStep():
            return [value for value in step.values if not math.isnan(feature.encode(value) or 0)]
        case FillStep():
            return [] if step.value is None else [step.value]
        case MapStep():
            return [*step.map, *step.map.values()]
        case PoolStep():
            return [step.into]


def _number(feature: Feature, value: Scalar) -> float | None:
    """None for a word that the feature can't read."""
    try:
        return feature.encode(value)
    except BadValue:
        return None


def _learn(step: Step, raw: Feature, values: FloatArray, weights: FloatArray | None, salt: int) -> _Learned:
    match step:
        case MissingStep():
            return _Learned(SetMissing(find_missing_markers(raw, [step])))
        case FillStep():
            is_real = ~np.isnan(values) & ~np.isin(values, raw.special_codes)
            return _learn_fill(
                step, raw, values[is_real], None if weights is None else weights[is_real], salt
            )
        case MapStep():
            codes, new_codes = raw.vocabulary.codes, list(range(len(raw.categories) + 1))
            for old, new in step.map.items():
                new_codes[codes[old]] = codes[written_label(new)]
            return _Learned(Recode(tuple(new_codes)))
        case PoolStep():
            counts, into = (
                _count_categories(raw, values[~np.isnan(values)]),
                raw.vocabulary.codes[written_label(step.into)],
            )
            is_rare = counts < step.min_rows
            pooled = [raw.categories[code] for code in np.flatnonzero(is_rare & (counts > 0)) if code != into]
            new_codes = np.where(is_rare, into, np.arange(len(counts))).tolist()
            return _Learned(Recode(tuple(new_codes)), pooled=sort_labels(pooled))


def _count_categories(raw: Feature, known: FloatArray) -> NDArray[np.intp]:
    return np.bincount(known.astype(np.intp), minlength=len(raw.categories) + 1)


def _learn_fill(
    step: FillStep, raw: Feature, known: FloatArray, weights: FloatArray | None, salt: int
) -> _Learned:
    if step.value is not None:
        filler = raw.encode(step.value)
        assert filler is not None
        return _Learned(Fill(filler), raw.display(filler))
    if not len(known):
        return _Learned(None)
    choices, totals = _sum_by_value(known, weights)
    if step.method == "random":
        return _Learned(_learn_draw(choices, totals, salt))
    if step.method == "mode":
        filler = choices.item(totals.argmax())
    elif step.method == "mean":
        mean = (choices * (totals / totals.sum())).sum()  # it can't overflow
        filler = float(np.clip(mean, choices[0], choices[-1]))
    else:
        so_far = np.cumsum(totals)
        low = choices.item(so_far.searchsorted(so_far[-1] / 2, side="left"))
        high = choices.item(so_far.searchsorted(so_far[-1] / 2, side="right"))
        filler = low if raw.kind == "date" else low / 2 + high / 2
    return _Learned(Fill(filler), raw.display(filler))


def _sum_by_value(known: FloatArray, weights: FloatArray | None) -> tuple[FloatArray, NDArray[Any]]:
    """Return the different values in order, and the rows or the weight that each has."""
    if weights is None:
        return np.unique(known, return_counts=True)
    choices, positions = np.unique(known, return_inverse=True)
    return choices, np.bincount(positions, weights)


def _learn_draw(choices: FloatArray, totals: NDArray[Any], salt: int) -> Draw:
    """With many different values, or with weights that are not whole, the draw is among quantiles."""
    if len(choices) > _MOST_CHOICES or (totals % 1).any():
        so_far = np.cumsum(totals)
        ranks = (np.arange(_MOST_CHOICES) + 0.5) * so_far[-1] / _MOST_CHOICES
        choices, totals = np.unique(choices[so_far.searchsorted(ranks, side="right")], return_counts=True)
    return Draw(tuple(choices.tolist()), tuple(map(int, totals)), salt)
