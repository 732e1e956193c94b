"""The conversion of binary trees to ONNX's TreeEnsemble operator."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.tree.ensemble import Ensemble
from app.engine.tree.nodes import NONE, Trees
from app.interop.onnx.graph import ML_DOMAIN, Graph

_BRANCH_LT, _BRANCH_MEMBER = 1, 6

Positions = NDArray[np.intp]


class _Leaves(NamedTuple):
    """What the leaves add to the operator's targets."""

    values: FloatArray  # per node
    target: IntArray  # per tree
    n_targets: int


class _CategorySets(NamedTuple):
    """The sets of categories that the categorical splits test."""

    members: FloatArray  # each split's codes, in the order of the nodes, with NaN after each set
    child: Positions  # per node: the child that takes the members


def to_input_codes(codes: FloatArray, n_categories: int) -> FloatArray:
    """Return the category codes shifted to start at 1, which lets ONNX Runtime test them as bits.

    A missing value gets the code after the last category.
    """
    return np.where(np.isnan(codes), n_categories, codes) + 1


def add_leaf_indices(graph: Graph, matrix: str, trees: Trees, n_categories: IntArray) -> str:
    """Add the trees, and return the [row, tree] index of the leaf that each row reaches.

    An ONNX leaf holds one number, but ours holds one per class. So each ONNX leaf holds its own index among
    the leaves, and the caller looks the values up.
    """
    indices, own_target = np.cumsum(trees.n_children == 0) - 1.0, np.arange(trees.n_trees, dtype=np.int32)
    reached = _add_leaf_sums(graph, matrix, trees, n_categories, _Leaves(indices, own_target, trees.n_trees))
    return graph.apply("Cast", reached, to=TensorProto.INT64)


def add_raw_scores(graph: Graph, matrix: str, ensemble: Ensemble, n_categories: IntArray) -> str:
    """Add a sum of trees, and return its [row, output] raw scores."""
    terms = _Leaves(ensemble.trees.value[:, 0], ensemble.tree_output, len(ensemble.base_score))
    sums = _add_leaf_sums(graph, matrix, ensemble.trees, n_categories, terms)
    return graph.apply("Add", sums, graph.constant(ensemble.base_score))


def _add_leaf_sums(graph: Graph, matrix: str, trees: Trees, n_categories: IntArray, terms: _Leaves) -> str:
    is_leaf = trees.n_children == 0
    position = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    tree_of = np.repeat(np.arange(trees.n_trees), np.diff(trees.roots, append=trees.n_nodes))
    sets = _find_sets(trees, n_categories)

    # ONNX Runtime misreads a root that is a leaf, so such a tree gets a split between its leaf and a copy.
    stumps = trees.roots[is_leaf[trees.roots]]
    splits = np.concatenate([np.flatnonzero(~is_leaf), stumps])
    leaves = np.concatenate([np.flatnonzero(is_leaf), stumps])
    own_entry, copy_entry = position.copy(), position.copy()
    own_entry[stumps] = np.arange(len(splits) - len(stumps), len(splits))
    copy_entry[stumps] = np.arange(len(leaves) - len(stumps), len(leaves))
    if_true = np.where(is_leaf[splits], splits, trees.first_child[splits] + sets.child[splits])
    if_false = np.where(is_leaf[splits], splits, trees.first_child[splits] + 1 - sets.child[splits])

    tests_set = trees.branch_start[splits] != NONE
    modes = np.where(tests_set, _BRANCH_MEMBER, _BRANCH_LT).astype(np.uint8)
    return graph.apply(
        "TreeEnsemble",
        matrix,
        domain=ML_DOMAIN,
        n_targets=terms.n_targets,
        tree_roots=own_entry[trees.roots],
        nodes_featureids=np.maximum(trees.feature[splits], 0),
        nodes_modes=numpy_helper.from_array(modes),
        nodes_splits=numpy_helper.from_array(
            np.where(tests_set | is_leaf[splits], 0, trees.threshold[splits])
        ),
        nodes_missing_value_tracks_true=~tests_set & (trees.missing_child[splits] == 0),
        nodes_trueleafs=is_leaf[if_true],
        nodes_truenodeids=position[if_true],
        nodes_falseleafs=is_leaf[if_false],
        nodes_falsenodeids=copy_entry[if_false],
        leaf_targetids=terms.target[tree_of[leaves]],
        leaf_weights=numpy_helper.from_array(terms.values[leaves]),
        **({"membership_values": numpy_helper.from_array(sets.members)} if tests_set.any() else {}),
    )


def _find_sets(trees: Trees, n_categories: IntArray) -> _CategorySets:
    """Return each categorical split's set, which lists the codes of the child that has fewer."""
    child = np.zeros(trees.n_nodes, np.intp)
    owners, members = [np.empty(0, np.intp)], [np.empty(0)]
    for feature in np.flatnonzero(n_categories):
        nodes = np.flatnonzero(trees.feature == feature)
        goes_right = _goes_right(trees, nodes, n_categories[feature])
        child[nodes] = 2 * goes_right.sum(axis=1) < goes_right.shape[1]
        places, codes = np.nonzero(goes_right == child[nodes, None])
        owners += [nodes[places], nodes]
        members += [
            to_input_codes(codes.astype(np.float64), n_categories[feature]),
            np.full(len(nodes), np.nan),
        ]
    return _CategorySets(np.concatenate(members)[np.concatenate(owners).argsort(kind="stable")], child)


def _goes_right(trees: Trees, nodes: Positions, n_categories: int) -> BoolArray:
    """Return whether each [node, code] goes to the second child. The last code is the missing value."""
    present = trees.branches[np.add.outer(trees.branch_start[nodes], np.arange(n_categories))]
    return np.column_stack([present == 1, trees.missing_child[nodes] == 1])
