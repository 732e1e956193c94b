"""The kernels that write conditions, rules and paths as JSON. Call them through `text_buffer.write_text`.

`scratch` must fit a feature's category codes at its start, and the longest path at its end.
"""

import math
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.compiled.intrinsics import literal_bytes
from app.engine.compiled.jit import inline, kernel
from app.engine.explain.decision_path import build_path_tables, count_categories, feature_above, trace_path
from app.engine.inference.votes import Labels, PathLeaves, list_path_leaves
from app.engine.tree.nodes import single_leaf_tree
from app.models.views.condition_kernels import (
    IN_JSON,
    UNSEEN,
    VALUE_PLACEHOLDER,
    TextTables,
    build_text_tables,
    put_condition,
    put_name,
    put_number,
    put_placeholder,
    put_rule,
)
from app.models.views.text_buffer import TextBuffer, put, put_float, put_integer, write_text


class LeafInfo(NamedTuple):
    """These arrays hold what a path reports besides its conditions."""

    roots: IntArray
    trials: IntArray  # per tree if each is a rule, and otherwise empty
    samples: IntArray  # -1 where unknown
    values: FloatArray
    labels: Labels  # per node; empty for regression and for a sum
    tree_output: IntArray  # per tree of a sum, and otherwise empty
    names_output: bool  # whether a sum has an output for each class
    is_prepared: BoolArray  # per feature


def warm_path_kernels() -> None:
    """Load this module's kernels, so that no request waits for them."""
    empty, matrix = np.zeros(0, np.int32), np.zeros((0, 1))
    tables = build_text_tables(build_path_tables(single_leaf_tree(), np.zeros(1, np.int32)), [], [False])
    path_leaves = list_path_leaves(np.zeros((1, 0), np.int32), np.zeros((0, 1), np.int32), 0)
    leaf_info = LeafInfo(
        empty, empty, empty, matrix, np.zeros(0, np.uint16), empty, False, np.zeros(0, np.bool_)
    )
    write_text(write_conditions, (tables, empty, empty, empty), 0, lambda _: b"[]")
    write_text(write_rules, (tables, empty, empty, matrix), 0, lambda _: b"[]")
    write_text(write_paths, (tables, empty, leaf_info, path_leaves, matrix), 0, lambda _: b"[]")


@kernel
def write_conditions(
    out: TextBuffer, tables: TextTables, scratch: IntArray, nodes: IntArray, parents: IntArray
) -> None:
    """Write the condition on the edge into each node, as one JSON object per line.

    `parents[i]` is the split whose ancestors narrow that condition. It is the real parent, except for a
    competing split, which is shown in place of the split that won.
    """
    for position, node in enumerate(nodes):
        start = trace_path(tables.paths, parents[position], scratch[:-1])
        scratch[-1] = node
        interval = put_condition(out, tables, scratch[start:], scratch, math.nan)
        put(out, literal_bytes(',"takes_missing":'))
        put(out, literal_bytes("true}\n") if interval.has_missing else literal_bytes("false}\n"))


@kernel
def write_rules(
    out: TextBuffer, tables: TextTables, scratch: IntArray, nodes: IntArray, matrix: FloatArray
) -> None:
    """Write each node's rule, for the matrix row at the same index, as the items of a JSON array."""
    for row, node in enumerate(nodes):
        if row:
            put(out, literal_bytes(","))
        put_rule(out, tables, scratch[trace_path(tables.paths, node, scratch) :], matrix[row], scratch)


@kernel
def write_paths(
    out: TextBuffer,
    tables: TextTables,
    scratch: IntArray,
    leaf_info: LeafInfo,
    path_leaves: PathLeaves,
    matrix: FloatArray,
) -> None:
    """Write a line for each row, with the JSON array of its paths."""
    put(out, literal_bytes("["))
    for number, row in enumerate(path_leaves.rows):
        if number:
            put(out, literal_bytes(",") if row == path_leaves.rows[number - 1] else literal_bytes("]\n["))
        path = scratch[trace_path(tables.paths, path_leaves.leaves[number], scratch) :]
        _put_leaf(
            out, leaf_info, path_leaves.trees[number], path_leaves.leaves[number], path_leaves.weights[number]
        )
        if len(leaf_info.tree_output):
            _put_term(out, tables, leaf_info, path_leaves.trees[number], path_leaves.leaves[number])
        else:
            _put_prediction(out, tables, leaf_info, path_leaves.leaves[number])
        put(out, literal_bytes(',"rule":'))
        put_rule(out, tables, path, matrix[row], scratch)
        put(out, literal_bytes(',"steps":['))
        for step, node in enumerate(path):
            if step:
                put(out, literal_bytes(","))
            feature = feature_above(tables.paths, node)
            put_condition(out, tables, path[: step + 1], scratch, matrix[row, feature])
            _put_samples(out, leaf_info.samples[node])
            _put_observed(out, tables, leaf_info, matrix, row, feature)
        put(out, literal_bytes("]}"))
    put(out, literal_bytes("]"))


@inline
def _put_leaf(out: TextBuffer, leaf_info: LeafInfo, tree: int, leaf: int, weight: float) -> None:
    put(out, literal_bytes('{"tree":'))
    put_integer(out, leaf_info.trials[tree] if len(leaf_info.trials) else tree)
    put(out, literal_bytes(',"leaf":'))
    put_integer(out, tree if len(leaf_info.trials) else leaf - leaf_info.roots[tree])
    put(out, literal_bytes(',"weight":'))
    put_float(out, weight)
    _put_samples(out, leaf_info.samples[leaf])


@inline
def _put_samples(out: TextBuffer, samples: int) -> None:
    put(out, literal_bytes(',"samples":'))
    if samples < 0:
        put(out, literal_bytes("null"))
    else:
        put_integer(out, samples)


@inline
def _put_term(out: TextBuffer, tables: TextTables, leaf_info: LeafInfo, tree: int, leaf: int) -> None:
    """Write what a leaf of a sum adds to the raw score."""
    put(out, literal_bytes(',"value":'))
    put_float(out, leaf_info.values[leaf, 0])
    if leaf_info.names_output:
        put(out, literal_bytes(',"class":'))
        put_name(out, tables, tables.first_category[-1] + leaf_info.tree_output[tree], IN_JSON)


@inline
def _put_prediction(out: TextBuffer, tables: TextTables, leaf_info: LeafInfo, leaf: int) -> None:
    put(out, literal_bytes(',"prediction":'))
    if not len(leaf_info.labels):
        put_float(out, leaf_info.values[leaf, 0])
        return
    first_class = tables.first_category[-1]
    put_name(out, tables, first_class + leaf_info.labels[leaf], IN_JSON)
    for label, probability in enumerate(leaf_info.values[leaf]):
        put(out, literal_bytes(",") if label else literal_bytes(',"probabilities":{'))
        put_name(out, tables, first_class + label, IN_JSON)
        put(out, literal_bytes(":"))
        put_float(out, probability)
    put(out, literal_bytes("}"))


@inline
def _put_observed(
    out: TextBuffer, tables: TextTables, leaf_info: LeafInfo, matrix: FloatArray, row: int, feature: int
) -> None:
    value = matrix[row, feature]
    put(out, literal_bytes(',"observed":'))
    if value == UNSEEN or tables.is_date[feature] or leaf_info.is_prepared[feature]:
        put_placeholder(out, VALUE_PLACEHOLDER, feature, row)
    elif math.isnan(value):
        put(out, literal_bytes("null"))
    elif count_categories(tables.paths, feature):
        put_name(out, tables, tables.first_category[feature] + int(value), IN_JSON)
    else:
        put_number(out, value)
    put(out, literal_bytes("}") if math.isfinite(value) else literal_bytes(',"as_missing":true}'))
