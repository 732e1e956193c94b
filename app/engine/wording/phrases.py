"""A step's condition, a row's value, and the rule that merges the steps of a way.

What only the caller can spell, such as a date, is left as a gap: its kind, a feature and a split or a row,
between two zero bytes. JSON never holds one.
"""

import math

import numpy as np

from app.engine.bytes import spelled
from app.engine.jit import Floats, Ints, inline, shared, unsigned
from app.engine.trees import NONE
from app.engine.wording.pen import Pen, put, put_float, put_integer
from app.engine.wording.reaches import (
    Atlas,
    Reach,
    child_number,
    count_categories,
    find_reach,
    split_above,
    tested_above,
)

THRESHOLD_GAP, BOUND_GAP, VALUE_GAP = range(3)
UNSEEN = math.inf
"""In a row, an unseen category. NaN is a missing value."""

IN_JSON, _IN_RULE = range(2)
_LARGEST_EXACT_INTEGER = 2.0**53
# Between these, JSON and a rule spell a float alike.
_SMALLEST_PLAIN, _LARGEST_PLAIN = 1e-4, 1e16


@inline
def put_word(pen: Pen, atlas: Atlas, word: int, where: int) -> None:
    entry = 2 * word + where
    put(pen, atlas.words[atlas.word_starts[unsigned(entry)] : atlas.word_starts[unsigned(entry + 1)]])


@shared
def put_gap(pen: Pen, kind: int, feature: int, place: int) -> None:
    put(pen, spelled("\0"))
    for number in (np.int64(kind), np.int64(feature), np.int64(place)):
        put_integer(pen, int(number))
        put(pen, spelled(" "))
    put(pen, spelled("\0"))


@inline
def put_number(pen: Pen, number: float) -> None:
    """13 for 13.0."""
    if abs(number) <= _LARGEST_EXACT_INTEGER and number == int(number):
        put_integer(pen, int(number))
    else:
        put_float(pen, number)


@shared
def put_condition(pen: Pen, atlas: Atlas, way: Ints, codes: Ints, value: float) -> Reach:
    """That of the way's last step, as an object that is left open. A shortened list shows `value`."""
    feature, split = tested_above(atlas, way[-1]), split_above(atlas, way[-1])
    reach, is_second = find_reach(atlas, way, feature, codes), child_number(atlas, way[-1]) > 0
    put(pen, spelled('{"feature":'))
    put_word(pen, atlas, feature, IN_JSON)
    is_categorical = count_categories(atlas, feature) > 0
    if not is_categorical and atlas.threshold[split] != math.inf:
        put(pen, spelled(',"operator":">="') if is_second else spelled(',"operator":"<"'))
        put(pen, spelled(',"threshold":'))
        if atlas.is_date[feature]:
            put_gap(pen, THRESHOLD_GAP, feature, atlas.parents[way[-1]])
        else:
            put_number(pen, atlas.threshold[split])
    elif reach.n_codes and reach.was_narrowed:
        put(pen, spelled(',"operator":"in","values":['))
        _put_categories(pen, atlas, feature, codes[: reach.n_codes], value, IN_JSON)
        put(pen, spelled("]"))
        if reach.n_codes > atlas.max_listed:
            put(pen, spelled(',"n_values":'))
            put_integer(pen, reach.n_codes)
    elif reach.n_codes if is_categorical else not is_second:
        put(pen, spelled(',"operator":"is_present"'))
    else:
        put(pen, spelled(',"operator":"is_missing"'))
    return reach


@shared
def put_rule(pen: Pen, atlas: Atlas, way: Ints, row: Floats, codes: Ints) -> None:
    """A JSON string that is true of `row`: a clause for each feature, in the order of their first tests."""
    put(pen, spelled('"'))
    for step, node in enumerate(way):
        feature = tested_above(atlas, node)
        if not _is_tested(atlas, way[:step], feature):
            if step:
                put(pen, spelled(" and "))
            _put_clause(
                pen, atlas, feature, find_reach(atlas, way[step:], feature, codes), codes, row[feature]
            )
    if not len(way):
        put_word(pen, atlas, len(atlas.word_starts) // 2 - 1, _IN_RULE)
    put(pen, spelled('"'))


@inline
def _is_tested(atlas: Atlas, way: Ints, feature: int) -> bool:
    n_tests = 0
    for node in way:
        n_tests += tested_above(atlas, node) == feature
    return n_tests > 0


@inline
def _put_clause(pen: Pen, atlas: Atlas, feature: int, reach: Reach, codes: Ints, value: float) -> None:
    is_left_out = reach.has_missing and (value == UNSEEN or (math.isnan(value) and reach.has_values))
    if is_left_out:
        put(pen, spelled("("))
    if reach.has_values and reach.low != NONE and reach.high != NONE:
        _put_bound(pen, atlas, feature, reach.low)
        put(pen, spelled(" <= "))
    put_word(pen, atlas, feature, _IN_RULE)
    _put_predicate(pen, atlas, feature, reach, codes, value)
    if is_left_out:
        put(pen, spelled(" or unseen)") if value == UNSEEN else spelled(" or missing)"))


@inline
def _put_predicate(pen: Pen, atlas: Atlas, feature: int, reach: Reach, codes: Ints, value: float) -> None:
    if not reach.has_values:
        put(pen, spelled(" is missing"))
    elif reach.low != NONE or reach.high != NONE:
        put(pen, spelled(" >= ") if reach.high == NONE else spelled(" < "))
        _put_bound(pen, atlas, feature, reach.low if reach.high == NONE else reach.high)
    elif reach.n_codes == count_categories(atlas, feature):
        put(pen, spelled(" is present"))
    else:
        put(pen, spelled(" is ") if reach.n_codes == 1 else spelled(" in {"))
        _put_categories(pen, atlas, feature, codes[: reach.n_codes], value, _IN_RULE)
        if reach.n_codes > atlas.max_listed:
            put(pen, spelled(", ("))  # no category looks like this, since one with brackets is quoted
            put_integer(pen, reach.n_codes - 1)
            put(pen, spelled(" more)"))
        if reach.n_codes > 1:
            put(pen, spelled("}"))


@inline
def _put_bound(pen: Pen, atlas: Atlas, feature: int, split: int) -> None:
    bound = atlas.threshold[split]
    if atlas.is_date[feature] or not _SMALLEST_PLAIN <= abs(bound) < _LARGEST_PLAIN:
        put_gap(pen, BOUND_GAP, feature, split)
    else:
        put_number(pen, bound)


@inline
def _put_categories(pen: Pen, atlas: Atlas, feature: int, codes: Ints, value: float, where: int) -> None:
    """All of them if they are few. Otherwise just `value`, or the first if it is not among them."""
    start, stop = 0, len(codes)
    if stop > atlas.max_listed:
        for position, code in enumerate(codes):
            if code == value:
                start = position
        stop = start + 1
    for position, code in enumerate(codes[start:stop]):
        if position:
            put(pen, spelled(",") if where == IN_JSON else spelled(", "))
        put_word(pen, atlas, atlas.first_category[feature] + code, where)
