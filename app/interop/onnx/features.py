"""The part of the graph that does the encoder's work, turning raw values into the trees' inputs."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from app.engine.arrays import FloatArray
from app.errors import InvalidInput
from app.interop.onnx.ensemble import to_input_codes
from app.interop.onnx.graph import ML_DOMAIN, Graph
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.operations import (
    Draw,
    Fill,
    Operation,
    PreparedFeature,
    SetMissing,
    raw_feature,
    row_keys,
)
from app.tabular.values.column_format import BadValue
from app.tabular.values.labels import label, quoted
from app.tabular.values.missing import IN_ANY_COLUMN

_DESCRIPTIONS = {
    "numeric": "A number. NaN is missing.",
    "date": "Days since 1970-01-01. NaN is missing.",
    "categorical": "A category. The empty string is missing.",
}
_RESPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    str.lower,
    str.upper,
    str.title,
    str.capitalize,
    "{}.0".format,
    label,
)
_PADDINGS = ("{}", " {}", "{} ")
_BYTES_PER_ENTRY = 12


class Inputs(NamedTuple):
    """The names of the graph values that the encoding produces."""

    matrix: str
    unmatched: str | None
    """The number of each row's categories that match no known spelling. None if no feature is categorical."""


def add_inputs(graph: Graph, features: Sequence[Feature]) -> Inputs:
    """Add an input for each feature, and the nodes that encode them into one matrix."""
    columns, misses = [], []
    for feature in features:
        _refuse_random_fill(feature)
        if feature.kind == "categorical":
            column, missed = _add_category(graph, feature)
            misses.append(missed)
        else:
            column = _add_number(graph, feature)
        columns.append(column)
    return Inputs(graph.concat_columns(columns), _count_true(graph, misses) if misses else None)


def spelling_bytes(feature: Feature) -> int:
    """Return an upper estimate of the bytes that the spellings of the feature's categories take."""
    once = sum(len(name.encode()) + _BYTES_PER_ENTRY for name in raw_feature(feature).categories)
    return once * len(_RESPELLINGS) * len(_PADDINGS)


def _operations(feature: Feature) -> tuple[Operation, ...]:
    return feature.operations if isinstance(feature, PreparedFeature) else ()


def _refuse_random_fill(feature: Feature) -> None:
    if any(isinstance(operation, Draw) for operation in _operations(feature)):
        raise InvalidInput.at(
            "format",
            f"{quoted(feature.name)} is filled by a random draw that depends on a hash of the whole row, "
            "which the export can't repeat. Train with another way to fill it, such as the mode.",
        )


def _add_number(graph: Graph, feature: Feature) -> str:
    values = graph.input(feature.name, TensorProto.DOUBLE, _DESCRIPTIONS[feature.kind])
    for operation in (SetMissing(tuple(raw_feature(feature).declared_missing)), *_operations(feature)):
        if isinstance(operation, Fill):
            values = graph.apply(
                "Where", graph.apply("IsNaN", values), graph.constant(operation.filler), values
            )
        elif not isinstance(operation, SetMissing):
            raise TypeError(f"{type(operation).__name__} has no export for numbers")
        elif operation.blanked:
            n_equal = _count_true(graph, [graph.apply("Equal", values, graph.constant(operation.blanked))])
            is_missing = graph.apply("Cast", n_equal, to=TensorProto.BOOL)
            values = graph.apply("Where", is_missing, graph.constant(math.nan), values)
    return values


def _add_category(graph: Graph, feature: Feature) -> tuple[str, str]:
    """Add a categorical input. Return its code, and whether its text matched no known spelling."""
    raw = raw_feature(feature)
    spellings = _spellings(raw)
    # A row of the table for each category as it is sent, then one for any other, and one for a missing value.
    other, missing = len(raw.categories), len(raw.categories) + 1
    row = graph.apply(
        "LabelEncoder",
        graph.input(feature.name, TensorProto.STRING, _DESCRIPTIONS[feature.kind]),
        domain=ML_DOMAIN,
        keys_strings=list(spellings),
        values_int64s=np.nan_to_num(list(spellings.values()), nan=missing),
        default_int64=other,
    )
    table = to_input_codes(_final_codes(feature), len(feature.categories))
    codes = graph.apply("Gather", graph.constant(table), row)
    return codes, graph.apply("Equal", row, graph.constant(other, np.int64))


def _spellings(raw: Feature) -> dict[str, float]:
    """Return the encoder's code for each likely spelling of a value, since ONNX needs exact matches."""
    likely = dict.fromkeys(
        padding.format(respell(name))
        for name in (*raw.categories, *raw.spelling.missing_values, *sorted(IN_ANY_COLUMN))
        for respell in _RESPELLINGS
        for padding in _PADDINGS
    )
    codes = {}
    for text in likely:
        with suppress(BadValue):  # a feature of integer codes refuses other text
            if (code := raw.encode(text)) is not None:
                codes[text] = code
    return codes


def _final_codes(feature: Feature) -> FloatArray:
    """Return the prepared code of each raw category, then of an unseen one, then of a missing value."""
    sent = np.append(np.arange(len(raw_feature(feature).categories) + 1), math.nan)
    if isinstance(feature, PreparedFeature):
        return feature.prepare(sent, row_keys([sent], len(sent))).values
    return np.where(sent < len(feature.categories), sent, math.nan)


def _count_true(graph: Graph, flags: Sequence[str]) -> str:
    ones = graph.apply("Cast", graph.concat_columns(flags), to=TensorProto.INT64)
    return graph.sum_rows(ones, keepdims=True)
