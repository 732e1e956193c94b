"""C5.0's trees and rule sets as ONNX operators.

TreeEnsemble has neither splits with many branches nor missing values that take all of them. So the graph
computes the share of each row that reaches each node, one level of the trees at a time.
"""

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.inference.fractional_cases import prepare_fractional_trees
from app.engine.tree.nodes import ALL_BRANCHES, NONE
from app.interop.onnx.ensemble import Positions
from app.interop.onnx.graph import Graph
from app.models.model import Model, count_categories

# A number's code at a split is 0 below the threshold, 1 from it on, and this if it is missing.
_MISSING_NUMBER = 2


def add_fractional_mean(graph: Graph, matrix: str, model: Model) -> str:
    """Add C5.0's trees, and return the [row, class] mean of their leaves, by the row's share in each."""
    shares = prepare_fractional_trees(model.trees, model.predictor.layout).share
    reached, leaves = _add_reached_shares(graph, matrix, model, shares, model.trees.n_children == 0)
    return graph.apply("MatMul", reached, graph.constant(model.trees.value[leaves]))


def add_rule_votes(graph: Graph, matrix: str, model: Model) -> str:
    """Add a rule set, and return the [row, class] vote of the rules that fire, as in `RulePredictor`."""
    trees, rules = model.trees, model.rules
    assert rules is not None
    is_root = trees.parents() == NONE  # no part of a row goes on from a split that takes no side for it
    fires, leaves = _add_reached_shares(
        graph, matrix, model, is_root.astype(float), trees.value.max(axis=1) > 0
    )
    numbers = np.searchsorted(rules.leaf, leaves)
    trial, is_default = rules.trial[numbers], rules.is_default[numbers]

    strengths = graph.apply("Mul", fires, graph.constant(trees.value[leaves].max(axis=1) * ~is_default))
    totals = graph.apply("MatMul", strengths, graph.constant(np.eye(model.n_estimators)[trial]))
    own_total = _take_columns(graph, totals, trial)
    none_fired = graph.apply("Equal", own_total, graph.constant(0))
    votes = graph.apply(
        "Where", none_fired, graph.constant(is_default), graph.apply("Div", strengths, own_total)
    )
    trial_share = trees.tree_weight[numbers] / trees.tree_weight[rules.is_default].sum()
    return graph.apply("MatMul", votes, graph.constant(trees.value[leaves] * trial_share[:, None]))


def _add_reached_shares(
    graph: Graph, matrix: str, model: Model, shares: FloatArray, is_wanted: BoolArray
) -> tuple[str, Positions]:
    """Return the [row, node] share of each row that reaches the wanted nodes, and those nodes in that order.

    `shares` has what each root starts with, and what each other node gets of a value that takes all branches.
    """
    trees, depths, parents = model.trees, model.trees.depths(), model.trees.parents()
    level = trees.roots.astype(np.intp)
    shape = graph.apply("Concat", graph.apply("Shape", matrix, end=1), graph.constant([1], np.int64), axis=0)
    reached, columns, nodes = graph.apply("Expand", graph.constant([shares[level]]), shape), [], []
    for depth in range(depths.max() + 1):
        if depth:
            above, level = level, np.flatnonzero(depths == depth)
            splits, own_split = np.unique(parents[level], return_inverse=True)
            taken = _take_columns(graph, _add_taken_child(graph, matrix, model, splits), own_split)
            own_child = level - trees.first_child[parents[level]]
            is_taken = graph.apply("Equal", taken, graph.constant(own_child, np.int32))
            part = graph.apply(
                "Where",
                graph.apply("Equal", taken, graph.constant(ALL_BRANCHES, np.int32)),
                graph.constant(shares[level]),
                graph.apply("Cast", is_taken, to=TensorProto.DOUBLE),
            )
            reached = graph.apply(
                "Mul", _take_columns(graph, reached, above.searchsorted(parents[level])), part
            )
        if len(wanted := np.flatnonzero(is_wanted[level])):
            columns.append(_take_columns(graph, reached, wanted))
            nodes.append(level[wanted])
    return graph.concat_columns(columns), np.concatenate(nodes)


def _add_taken_child(graph: Graph, matrix: str, model: Model, splits: IntArray) -> str:
    """Return the [row, split] number of the child that each row takes, or ALL_BRANCHES."""
    trees, features = model.trees, model.trees.feature[splits]
    n_categories = count_categories(model.encoder)[features]
    # Each split has a table of the child for each code. The codes of categories start at 1.
    tables = [
        [0, *(trees.branches[start : start + count] if count else [1]), missing_child]
        for start, count, missing_child in zip(
            trees.branch_start[splits], n_categories, trees.missing_child[splits], strict=True
        )
    ]
    values = _take_columns(graph, matrix, features)
    is_above = graph.apply("GreaterOrEqual", values, graph.constant(trees.threshold[splits]))
    codes = graph.apply("Cast", is_above, to=TensorProto.DOUBLE)
    codes = graph.apply("Where", graph.apply("IsNaN", values), graph.constant(_MISSING_NUMBER), codes)
    codes = graph.apply("Where", graph.constant(n_categories > 0, np.bool_), values, codes)
    starts = graph.constant(np.cumsum([0, *map(len, tables[:-1])]), np.int64)
    entries = graph.apply("Add", graph.apply("Cast", codes, to=TensorProto.INT64), starts)
    return graph.apply("Gather", graph.constant(np.concatenate(tables), np.int32), entries)


def _take_columns(graph: Graph, values: str, columns: NDArray[np.integer]) -> str:
    return graph.apply("Gather", values, graph.constant(columns, np.int64), axis=1)
