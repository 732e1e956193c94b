"""The kernels that word conditions, rules and paths. Each takes a pen first: see `pen.write`.

A `desk` is room to work in: for a feature's categories at its start, and for the longest way at its end.
"""

import math
from typing import NamedTuple

from app.engine.bytes import spelled
from app.engine.jit import Flags, Floats, Ints, inline, kernel
from app.engine.voting import Ends, Labels
from app.engine.wording.pen import Pen, put, put_float, put_integer
from app.engine.wording.phrases import (
    IN_JSON,
    UNSEEN,
    VALUE_GAP,
    put_condition,
    put_gap,
    put_number,
    put_rule,
    put_word,
)
from app.engine.wording.reaches import Atlas, count_categories, tested_above, trace


class Facts(NamedTuple):
    """What a path tells besides its conditions."""

    roots: Ints
    trials: Ints  # per tree if each is a rule, and otherwise empty
    samples: Ints
    values: Floats
    labels: Labels  # per node; empty for regression
    is_prepared: Flags  # per feature


@kernel
def write_conditions(pen: Pen, atlas: Atlas, desk: Ints, nodes: Ints, splits: Ints) -> None:
    """A line for each of `nodes`: what leads to it, if its parent stood where `splits` has one."""
    for position, node in enumerate(nodes):
        start = trace(atlas, splits[position], desk[:-1])
        desk[-1] = node
        reach = put_condition(pen, atlas, desk[start:], desk, math.nan)
        put(pen, spelled(',"takes_missing":'))
        put(pen, spelled("true}\n") if reach.has_missing else spelled("false}\n"))


@kernel
def write_rules(pen: Pen, atlas: Atlas, desk: Ints, nodes: Ints, matrix: Floats) -> None:
    """Items of an array: each node's rule, for the row in the same place."""
    for row, node in enumerate(nodes):
        if row:
            put(pen, spelled(","))
        put_rule(pen, atlas, desk[trace(atlas, node, desk) :], matrix[row], desk)


@kernel
def write_paths(pen: Pen, atlas: Atlas, desk: Ints, facts: Facts, ends: Ends, matrix: Floats) -> None:
    """A line for each row, with the array of its paths."""
    put(pen, spelled("["))
    for path, row in enumerate(ends.rows):
        if path:
            put(pen, spelled(",") if row == ends.rows[path - 1] else spelled("]\n["))
        way = desk[trace(atlas, ends.leaves[path], desk) :]
        _put_end(pen, facts, ends.trees[path], ends.leaves[path], ends.weights[path])
        _put_prediction(pen, atlas, facts, ends.leaves[path])
        put(pen, spelled(',"rule":'))
        put_rule(pen, atlas, way, matrix[row], desk)
        put(pen, spelled(',"steps":['))
        for step, node in enumerate(way):
            if step:
                put(pen, spelled(","))
            feature = tested_above(atlas, node)
            put_condition(pen, atlas, way[: step + 1], desk, matrix[row, feature])
            put(pen, spelled(',"samples":'))
            put_integer(pen, facts.samples[node])
            _put_observed(pen, atlas, facts, matrix, row, feature)
        put(pen, spelled("]}"))
    put(pen, spelled("]"))


@inline
def _put_end(pen: Pen, facts: Facts, tree: int, leaf: int, weight: float) -> None:
    put(pen, spelled('{"tree":'))
    put_integer(pen, facts.trials[tree] if len(facts.trials) else tree)
    put(pen, spelled(',"leaf":'))
    put_integer(pen, tree if len(facts.trials) else leaf - facts.roots[tree])
    put(pen, spelled(',"weight":'))
    put_float(pen, weight)
    put(pen, spelled(',"samples":'))
    put_integer(pen, facts.samples[leaf])


@inline
def _put_prediction(pen: Pen, atlas: Atlas, facts: Facts, leaf: int) -> None:
    put(pen, spelled(',"prediction":'))
    if not len(facts.labels):
        put_float(pen, facts.values[leaf, 0])
        return
    first_class = atlas.first_category[-1]
    put_word(pen, atlas, first_class + facts.labels[leaf], IN_JSON)
    for label, probability in enumerate(facts.values[leaf]):
        put(pen, spelled(",") if label else spelled(',"probabilities":{'))
        put_word(pen, atlas, first_class + label, IN_JSON)
        put(pen, spelled(":"))
        put_float(pen, probability)
    put(pen, spelled("}"))


@inline
def _put_observed(pen: Pen, atlas: Atlas, facts: Facts, matrix: Floats, row: int, feature: int) -> None:
    value = matrix[row, feature]
    put(pen, spelled(',"observed":'))
    if value == UNSEEN or atlas.is_date[feature] or facts.is_prepared[feature]:
        put_gap(pen, VALUE_GAP, feature, row)
    elif math.isnan(value):
        put(pen, spelled("null"))
    elif count_categories(atlas, feature):
        put_word(pen, atlas, atlas.first_category[feature] + int(value), IN_JSON)
    else:
        put_number(pen, value)
    put(pen, spelled("}") if math.isfinite(value) else spelled(',"as_missing":true}'))
