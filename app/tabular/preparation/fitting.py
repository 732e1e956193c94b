"""Fitting of one column's preparation steps to its training rows.

The caller has already resolved the categories that the steps name to their exact spellings.
"""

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

# With more distinct values than this, random fills draw from this many quantiles.
_MAX_CHOICES = 10_000


class _Learned(NamedTuple):
    """The operation that a step became, with the fill value or pooled categories to report."""

    operation: Operation | None
    value: float | str | None = None
    pooled: list[str] | None = None


def with_step_values(feature: Feature, steps: Sequence[Step]) -> Feature:
    """Return the feature extended so that it can encode every value that the steps name."""
    if feature.kind == "categorical":
        named = {written_label(value) for step in steps for value in _named_categories(feature, step)}
        return replace(feature, categories=(*feature.categories, *sorted(named - set(feature.categories))))
    words = [label(value) for value in _markers(steps) if _number(feature, value) is None]
    spelling = feature.spelling.model_dump() | {"missing_values": (*feature.spelling.missing_values, *words)}
    return replace(feature, spelling=ColumnFormat.model_validate(spelling))


def find_missing_markers(raw: Feature, steps: Sequence[Step]) -> tuple[float, ...]:
    """Return the values that the `missing` steps list, in the encoding of `raw`."""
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
    """Fit the steps in order. `raw` comes from `with_step_values`, and `values` are in its encoding."""
    operations, fitted = list[Operation](), list[FittedStep]()
    for number, step in enumerate(steps):
        salt = zlib.crc32(f"{seed} {number} {raw.name}".encode())
        operation, value, pooled = _learn(step, raw, values, weights, salt)
        before = values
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
    """Return the feature with the categories or the range of its prepared training values."""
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
    """Return the encoded value, or None if the feature can't read it."""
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
            counts = _count_categories(raw, values[~np.isnan(values)])
            into = raw.vocabulary.codes[written_label(step.into)]
            is_rare = counts < step.min_rows
            pooled = [raw.categories[code] for code in np.flatnonzero(is_rare & (counts > 0)) if code != into]
            new_codes = np.where(is_rare, into, np.arange(len(counts))).tolist()
            return _Learned(Recode(tuple(new_codes)), pooled=sort_labels(pooled))


def _count_categories(raw: Feature, known: FloatArray) -> NDArray[np.intp]:
    """Return the number of rows of each category. One more entry at the end is for unseen ones."""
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
        cumulative = np.cumsum(totals)
        low = choices.item(cumulative.searchsorted(cumulative[-1] / 2, side="left"))
        high = choices.item(cumulative.searchsorted(cumulative[-1] / 2, side="right"))
        filler = low if raw.kind == "date" else low / 2 + high / 2
    return _Learned(Fill(filler), raw.display(filler))


def _sum_by_value(known: FloatArray, weights: FloatArray | None) -> tuple[FloatArray, NDArray[Any]]:
    """Return the sorted distinct values, and the number of rows or the weight that each has."""
    if weights is None:
        return np.unique(known, return_counts=True)
    choices, positions = np.unique(known, return_inverse=True)
    return choices, np.bincount(positions, weights)


def _learn_draw(choices: FloatArray, totals: NDArray[Any], salt: int) -> Draw:
    """Return a random fill. It draws from quantiles if there are many values or fractional weights."""
    if len(choices) > _MAX_CHOICES or (totals % 1).any():
        cumulative = np.cumsum(totals)
        ranks = (np.arange(_MAX_CHOICES) + 0.5) * cumulative[-1] / _MAX_CHOICES
        choices, totals = np.unique(choices[cumulative.searchsorted(ranks, side="right")], return_counts=True)
    return Draw(tuple(choices.tolist()), tuple(map(int, totals)), salt)
