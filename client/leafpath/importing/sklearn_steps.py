"""A scikit-learn pipeline's steps, traced from each column that the trees see back to an input.

A split on a scaled number is a split on the number, and one on an encoded category is a split on a set of
categories. So the imported model takes the pipeline's raw rows, and its rules name their values.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leafpath.errors import CannotImport

Step = tuple[str, Any]
Scale = Callable[[Any], Any]


@dataclass(frozen=True)
class Column:
    """A column after some steps, as a function of one input."""

    source: int
    """The position of the input."""
    fill: Any = np.nan
    """What a missing input has become."""
    scales: tuple[Scale, ...] = ()
    """The increasing functions that have been applied to a number."""
    categories: tuple[Any, ...] | None = None
    """The input's categories, once it has been encoded."""
    values: tuple[Any, ...] = ()
    """What each of the categories has become."""

    def scale(self, numbers: Any) -> Any:
        for function in self.scales:
            numbers = function(numbers)
        return numbers


def kind_of(estimator: Any) -> str:
    """Return the name of a class of scikit-learn's own. A subclass may predict otherwise, and gets none."""
    return type(estimator).__name__ if type(estimator).__module__.startswith("sklearn.") else ""


def flatten_pipeline(model: Any, name: str = "") -> list[Step]:
    """Return the steps that do something, including those of nested pipelines and of searches."""
    model = getattr(model, "best_estimator_", model)  # a search predicts with that
    if kind_of(model) == "Pipeline":
        return [step for inner_name, inner in model.steps for step in flatten_pipeline(inner, inner_name)]
    is_identity = kind_of(model) == "FunctionTransformer" and model.func is None
    return [] if name and (is_identity or model is None or model == "passthrough") else [(name, model)]


def trace(steps: Sequence[Step], columns: list[Column]) -> list[Column]:
    """Return the columns that the steps make of `columns`, or raise `CannotImport`."""
    for name, step in steps:
        try:
            columns = _trace_step(step, columns)
        except _Unsupported as reason:
            raise refuse_step(name, step, str(reason)) from None
    return columns


def refuse_step(name: str, step: Any, reason: str = "") -> CannotImport:
    return CannotImport(
        f"The pipeline's step {name!r} ({type(step).__name__}) can't be reproduced{reason}. "
        "Import the last step alone and send it transformed rows, or fit without this step."
    )


def name_inputs(model: Any) -> list[str]:
    """Return the names of a model's inputs, or else the names that scikit-learn gives them by position."""
    return list(
        getattr(model, "feature_names_in_", [f"x{position}" for position in range(model.n_features_in_)])
    )


class _Unsupported(Exception):
    """Its text completes the sentence that refuses a step."""


def _trace_step(step: Any, columns: list[Column]) -> list[Column]:
    match kind_of(step):
        case "ColumnTransformer":
            return _trace_branches(step, columns)
        case "SimpleImputer":
            return _impute(step, columns)
        case "OrdinalEncoder" | "OneHotEncoder":
            return encode(step, columns)
        case "StandardScaler" | "RobustScaler" | "MinMaxScaler" | "MaxAbsScaler":
            return [_rescale(column, _scale_of(step, position)) for position, column in enumerate(columns)]
        case name if name and hasattr(step, "get_support"):
            return [columns[position] for position in step.get_support(indices=True)]
    raise _Unsupported("")


def _trace_branches(transformer: Any, columns: list[Column]) -> list[Column]:
    if transformer.transformer_weights:
        raise _Unsupported(" with `transformer_weights`")
    names, traced = list(getattr(transformer, "feature_names_in_", ())), []
    for name, branch, selection in transformer.transformers_:
        if branch != "drop" and (positions := _positions(selection, names, len(columns))):
            traced += trace(flatten_pipeline(branch, name), [columns[position] for position in positions])
    return traced


def _positions(selection: Any, names: list[str], n_columns: int) -> list[int]:
    """Return the positions that a ColumnTransformer selects by names, positions, a mask or a slice."""
    if isinstance(selection, slice):
        start, stop = selection.start, selection.stop
        start = names.index(start) if isinstance(start, str) else start
        stop = names.index(stop) + 1 if isinstance(stop, str) else stop
        return list(range(n_columns))[start:stop]
    chosen = np.atleast_1d(selection).tolist()
    if chosen and isinstance(chosen[0], bool):
        return [position for position, is_chosen in enumerate(chosen) if is_chosen]
    return [names.index(each) if isinstance(each, str) else each for each in chosen]


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def _impute(imputer: Any, columns: list[Column]) -> list[Column]:
    if imputer.add_indicator or not is_missing(imputer.missing_values):
        raise _Unsupported(" with `add_indicator`, or with other `missing_values` than NaN")
    return [
        replace(
            column,
            fill=statistic if is_missing(column.fill) else column.fill,
            values=tuple(statistic if is_missing(value) else value for value in column.values),
        )
        for column, statistic in zip(columns, imputer.statistics_, strict=True)
        if not is_missing(statistic)  # it drops a column that was always missing
    ]


def _scale_of(scaler: Any, position: int) -> Scale:
    """Return the scaler's own arithmetic for one column, which rounds as the scaler does."""
    factor = 1.0 if scaler.scale_ is None else scaler.scale_[position]
    if getattr(scaler, "clip", False):
        raise _Unsupported(" with `clip`")
    if kind_of(scaler) == "MinMaxScaler":
        return lambda numbers: numbers * factor + scaler.min_[position]
    centres = scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
    centre = 0.0 if centres is None else centres[position]
    return lambda numbers: (numbers - centre) / factor


def _rescale(column: Column, scale: Scale) -> Column:
    values = tuple(scale(np.array(column.values, float)))
    return replace(column, fill=scale(float(column.fill)), scales=(*column.scales, scale), values=values)


def encode(encoder: Any, columns: list[Column]) -> list[Column]:
    """Return an encoder's columns, by having it transform each category of each input."""
    usual = [categories[0] for categories in encoder.categories_]
    reference = _transform(encoder, [usual])[0]
    # An output that never varies is never split on, so it may as well belong to any input.
    encoded: list[Column | None] = [None] * len(reference)
    for position, (column, known) in enumerate(zip(columns, encoder.categories_, strict=True)):
        if column.categories is None:
            if column.scales:
                raise _Unsupported(" after a scaler")
            present = tuple(value for value in known.tolist() if not is_missing(value))
            column = replace(column, categories=present, values=present)
        missing = next((value for value in known if is_missing(value)), np.nan)
        inputs = [missing if is_missing(value) else value for value in (*column.values, column.fill)]
        rows = [[*usual[:position], value, *usual[position + 1 :]] for value in inputs]
        table, of_missing = _transform(encoder, rows[:-1]), np.full(len(reference), np.nan)
        outputs = _varying(table, reference)
        with suppress(ValueError, TypeError):  # then the pipeline takes no missing value here
            [of_missing] = _transform(encoder, rows[-1:])
            outputs |= _varying(of_missing[None], reference)
        for output in np.flatnonzero(outputs):
            encoded[output] = replace(column, fill=of_missing[output], values=tuple(table[:, output]))
        constant = replace(column, fill=0.0, values=(0.0,) * len(column.values))
    return [column or constant for column in encoded]


def _varying(table: Any, reference: Any) -> Any:
    return ~np.isclose(table, reference, rtol=0, atol=0, equal_nan=True).all(axis=0)


def _transform(encoder: Any, rows: list[list[Any]]) -> Any:
    is_numeric = all(categories.dtype.kind in "fiu" for categories in encoder.categories_)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of unknown categories, and of columns without names
        table = encoder.transform(np.array(rows, float if is_numeric else object))
    return np.asarray(table.toarray() if hasattr(table, "toarray") else table, float)
