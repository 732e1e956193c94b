"""Compiled writers for a step's condition, and for the rule that merges the steps of a path.

What only Python can format, such as a date, is left as a placeholder: its kind, a feature, and a split or a
row, between two zero bytes. JSON never holds a zero byte.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt8Array
from app.engine.compiled.intrinsics import literal_bytes
from app.engine.compiled.jit import inline, outlined, unsigned
from app.engine.explain.decision_path import (
    FeatureInterval,
    PathTables,
    child_number,
    count_categories,
    feature_above,
    find_interval,
    split_above,
)
from app.engine.tree.nodes import NONE
from app.models.views.text_buffer import TextBuffer, put, put_float, put_integer
from app.tabular.values.labels import LARGEST_EXACT_INTEGER

THRESHOLD_PLACEHOLDER, BOUND_PLACEHOLDER, VALUE_PLACEHOLDER = range(3)
UNSEEN = math.inf
"""In a row, an unseen category. NaN is a missing value."""

MAX_LISTED = 50
"""By default, a longer list of categories is shortened to one of them and a count."""

IN_JSON, _IN_RULE = range(2)
# Between these, JSON and a rule format a float alike.
_SMALLEST_PLAIN, _LARGEST_PLAIN = 1e-4, 1e16


class TextTables(NamedTuple):
    """These tables hold a model's paths, and the names of its features, categories and classes."""

    paths: PathTables
    names: UInt8Array  # the features' names, their categories, the classes, and the rule without a step
    name_starts: NDArray[np.int64]  # two for each name: in JSON, and within the JSON string of a rule
    first_category: IntArray  # per feature, and one more: the number of its first category's name
    is_date: BoolArray
    max_listed: int = MAX_LISTED


def build_text_tables(
    paths: PathTables, names: Iterable[tuple[bytes, bytes]], is_date: Sequence[bool]
) -> TextTables:
    """Return the tables for writing `paths`. Each name is given in both styles, in the tables' order."""
    texts = list(chain.from_iterable(names))
    return TextTables(
        paths,
        names=np.frombuffer(b"".join(texts), np.uint8),
        name_starts=np.cumsum([0, *map(len, texts)], dtype=np.int64),
        first_category=np.cumsum([len(paths.n_categories), *paths.n_categories], dtype=np.int32),
        is_date=np.array(is_date, np.bool_),
    )


@inline
def put_name(out: TextBuffer, tables: TextTables, name: int, style: int) -> None:
    """Append the name with this number, in the style of JSON or of a rule."""
    entry = 2 * name + style
    put(out, tables.names[tables.name_starts[unsigned(entry)] : tables.name_starts[unsigned(entry + 1)]])


@outlined
def put_placeholder(out: TextBuffer, kind: int, feature: int, index: int) -> None:
    """Append a placeholder for the caller to replace. `index` is a split or a row."""
    put(out, literal_bytes("\0"))
    for number in (np.int64(kind), np.int64(feature), np.int64(index)):
        put_integer(out, int(number))
        put(out, literal_bytes(" "))
    put(out, literal_bytes("\0"))


@inline
def put_number(out: TextBuffer, number: float) -> None:
    """Append a number, without a decimal point if it is whole."""
    if abs(number) <= LARGEST_EXACT_INTEGER and number == int(number):
        put_integer(out, int(number))
    else:
        put_float(out, number)


@outlined
def put_condition(
    out: TextBuffer, tables: TextTables, path: IntArray, codes: IntArray, value: float
) -> FeatureInterval:
    """Append the condition of the path's last step, as a JSON object that is left open.

    Return the interval of its feature. A shortened list of categories shows `value`.
    """
    feature, split = feature_above(tables.paths, path[-1]), split_above(tables.paths, path[-1])
    interval = find_interval(tables.paths, path, feature, codes)
    is_second = child_number(tables.paths, path[-1]) > 0
    put(out, literal_bytes('{"feature":'))
    put_name(out, tables, feature, IN_JSON)
    is_categorical = count_categories(tables.paths, feature) > 0
    if not is_categorical and tables.paths.threshold[split] != math.inf:
        put(out, literal_bytes(',"operator":">="') if is_second else literal_bytes(',"operator":"<"'))
        put(out, literal_bytes(',"threshold":'))
        if tables.is_date[feature]:
            put_placeholder(out, THRESHOLD_PLACEHOLDER, feature, tables.paths.parents[path[-1]])
        else:
            put_number(out, tables.paths.threshold[split])
    elif interval.n_codes and interval.was_narrowed:
        put(out, literal_bytes(',"operator":"in","values":['))
        _put_categories(out, tables, feature, codes[: interval.n_codes], value, IN_JSON)
        put(out, literal_bytes("]"))
        if interval.n_codes > tables.max_listed:
            put(out, literal_bytes(',"n_values":'))
            put_integer(out, interval.n_codes)
    elif interval.n_codes if is_categorical else not is_second:
        put(out, literal_bytes(',"operator":"is_present"'))
    else:
        put(out, literal_bytes(',"operator":"is_missing"'))
    return interval


@outlined
def put_rule(out: TextBuffer, tables: TextTables, path: IntArray, row: FloatArray, codes: IntArray) -> None:
    """Append a JSON string that is true of `row`: a clause per feature, in the order of their first tests."""
    put(out, literal_bytes('"'))
    for step, node in enumerate(path):
        feature = feature_above(tables.paths, node)
        if not _is_tested(tables, path[:step], feature):
            if step:
                put(out, literal_bytes(" and "))
            _put_clause(
                out,
                tables,
                feature,
                find_interval(tables.paths, path[step:], feature, codes),
                codes,
                row[feature],
            )
    if not len(path):
        put_name(out, tables, len(tables.name_starts) // 2 - 1, _IN_RULE)
    put(out, literal_bytes('"'))


@inline
def _is_tested(tables: TextTables, path: IntArray, feature: int) -> bool:
    n_tests = 0
    for node in path:
        n_tests += feature_above(tables.paths, node) == feature
    return n_tests > 0


@inline
def _put_clause(
    out: TextBuffer,
    tables: TextTables,
    feature: int,
    interval: FeatureInterval,
    codes: IntArray,
    value: float,
) -> None:
    is_left_out = interval.has_missing and (value == UNSEEN or (math.isnan(value) and interval.has_values))
    if is_left_out:
        put(out, literal_bytes("("))
    if interval.has_values and interval.low != NONE and interval.high != NONE:
        _put_bound(out, tables, feature, interval.low)
        put(out, literal_bytes(" <= "))
    put_name(out, tables, feature, _IN_RULE)
    _put_predicate(out, tables, feature, interval, codes, value)
    if is_left_out:
        put(out, literal_bytes(" or unseen)") if value == UNSEEN else literal_bytes(" or missing)"))


@inline
def _put_predicate(
    out: TextBuffer,
    tables: TextTables,
    feature: int,
    interval: FeatureInterval,
    codes: IntArray,
    value: float,
) -> None:
    if not interval.has_values:
        put(out, literal_bytes(" is missing"))
    elif interval.low != NONE or interval.high != NONE:
        put(out, literal_bytes(" >= ") if interval.high == NONE else literal_bytes(" < "))
        _put_bound(out, tables, feature, interval.low if interval.high == NONE else interval.high)
    elif interval.n_codes == count_categories(tables.paths, feature):
        put(out, literal_bytes(" is present"))
    else:
        put(out, literal_bytes(" is ") if interval.n_codes == 1 else literal_bytes(" in {"))
        _put_categories(out, tables, feature, codes[: interval.n_codes], value, _IN_RULE)
        if interval.n_codes > tables.max_listed:
            put(out, literal_bytes(", ("))  # no category looks like this, since one with brackets is quoted
            put_integer(out, interval.n_codes - 1)
            put(out, literal_bytes(" more)"))
        if interval.n_codes > 1:
            put(out, literal_bytes("}"))


@inline
def _put_bound(out: TextBuffer, tables: TextTables, feature: int, split: int) -> None:
    bound = tables.paths.threshold[split]
    if tables.is_date[feature] or not _SMALLEST_PLAIN <= abs(bound) < _LARGEST_PLAIN:
        put_placeholder(out, BOUND_PLACEHOLDER, feature, split)
    else:
        put_number(out, bound)


@inline
def _put_categories(
    out: TextBuffer, tables: TextTables, feature: int, codes: IntArray, value: float, style: int
) -> None:
    """Append the categories. Of a long list, append only `value`, or the first if it is not listed."""
    start, stop = 0, len(codes)
    if stop > tables.max_listed:
        for position, code in enumerate(codes):
            if code == value:
                start = position
        stop = start + 1
    for position, code in enumerate(codes[start:stop]):
        if position:
            put(out, literal_bytes(",") if style == IN_JSON else literal_bytes(", "))
        put_name(out, tables, tables.first_category[feature] + code, style)
