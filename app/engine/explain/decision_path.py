"""Decision paths as data: the nodes from a root to a node, and the feature values that can follow them.

Python calls `decision_path` and `node_region`. The inlined functions serve other modules' kernels too.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt8Array
from app.engine.compiled.intrinsics import prefetch
from app.engine.compiled.jit import inline, kernel, unsigned
from app.engine.tree.nodes import ALL_BRANCHES, NONE, Trees


class PathTables(NamedTuple):
    """These are the arrays of `Trees` that describe splits, with what it takes to go up from a node."""

    parents: IntArray
    feature: IntArray
    threshold: FloatArray
    branch_start: IntArray
    first_child: IntArray
    missing_child: NDArray[np.int16]
    branches: UInt8Array
    n_categories: IntArray  # per feature; 0 if it is numeric
    max_depth: int


class DecisionPath(NamedTuple):
    """These arrays have an entry for each step from a root down to a node."""

    splits: IntArray  # the node that the step leaves
    features: IntArray  # the feature that this node tests
    children: IntArray  # which of its children is taken, from 0
    nodes: IntArray  # the node that the step enters


class Region(NamedTuple):
    """A region holds the rows that reach a node. Each field has an entry per feature."""

    low: FloatArray  # a numeric value must be at least this
    high: FloatArray  # and below this
    categories: list[IntArray]  # the codes that a categorical value may have
    has_missing: BoolArray  # whether a missing value gets there too, at least as a fractional case


class FeatureInterval(NamedTuple):
    """This describes the values of one feature that can reach the end of a path."""

    low: int  # the splits whose thresholds bound a number, or NONE
    high: int
    n_codes: int  # of the categories
    was_narrowed: bool  # whether the feature's last step left some of those behind
    has_values: bool
    has_missing: bool


def build_path_tables(trees: Trees, n_categories: IntArray) -> PathTables:
    """Return the tables from which any path in `trees` is found. They share the trees' arrays."""
    return PathTables(
        trees.parents(),
        trees.feature,
        trees.threshold,
        trees.branch_start,
        trees.first_child,
        trees.missing_child,
        trees.branches,
        np.array(n_categories, np.int32),
        int(trees.depths().max()),
    )


def decision_path(tables: PathTables, node: int) -> DecisionPath:
    """Return the steps from a tree's root to `node`, such as a leaf from `Predictor.leaves`."""
    if not 0 <= node < len(tables.parents):
        raise IndexError(f"There is no node {node}.")
    buffer = np.empty(tables.max_depth, np.int32)
    nodes = buffer[_write_path(tables, int(node), buffer) :]
    splits = tables.parents[nodes]
    return DecisionPath(splits, tables.feature[splits], nodes - tables.first_child[splits], nodes)


def node_region(tables: PathTables, node: int) -> Region:
    """Return the values of each feature with which a row reaches `node`."""
    path, n_features = decision_path(tables, node), len(tables.n_categories)
    categories = [np.arange(count, dtype=np.int32) for count in tables.n_categories]
    low, high = np.full(n_features, -np.inf), np.full(n_features, np.inf)
    has_missing = np.ones(n_features, np.bool_)
    for feature in np.unique(path.features).tolist():
        interval = _feature_interval(tables, path.nodes, feature, categories[feature])
        categories[feature], has_missing[feature] = (
            categories[feature][: interval.n_codes],
            interval.has_missing,
        )
        if interval.low != NONE:
            low[feature] = tables.threshold[interval.low]
        if interval.high != NONE:
            high[feature] = tables.threshold[interval.high]
    return Region(low, high, categories, has_missing)


@kernel
def _write_path(tables: PathTables, node: int, buffer: IntArray) -> int:
    return trace_path(tables, node, buffer)


@kernel
def _feature_interval(tables: PathTables, path: IntArray, feature: int, codes: IntArray) -> FeatureInterval:
    return find_interval(tables, path, feature, codes)


@inline
def trace_path(tables: PathTables, node: int, buffer: IntArray) -> int:
    """Write the path to `node`, without the root, at the end of `buffer`. Return where it starts."""
    start = len(buffer)
    while tables.parents[unsigned(node)] != NONE:
        start -= 1
        buffer[unsigned(start)], node = node, tables.parents[unsigned(node)]
        _prefetch_split(tables, unsigned(node))
    return start


@inline
def _prefetch_split(tables: PathTables, split: int) -> None:
    """Prefetch a split's fields, since each step up the tree waits for memory anyway."""
    prefetch(tables.feature, split)
    prefetch(tables.threshold, split)
    prefetch(tables.first_child, split)
    prefetch(tables.missing_child, split)
    prefetch(tables.branch_start, split)


@inline
def split_above(tables: PathTables, node: int) -> int:
    """Return the parent of a node, which must not be a root."""
    return unsigned(tables.parents[unsigned(node)])


@inline
def feature_above(tables: PathTables, node: int) -> int:
    """Return the feature that a node's parent tests."""
    return int(tables.feature[split_above(tables, node)])


@inline
def child_number(tables: PathTables, node: int) -> int:
    """Return which child of its parent a node is, from 0."""
    return int(node - tables.first_child[split_above(tables, node)])


@inline
def count_categories(tables: PathTables, feature: int) -> int:
    """Return a feature's number of categories, which is 0 if it is numeric."""
    return int(np.int64(tables.n_categories[feature]))


@inline
def find_interval(tables: PathTables, path: IntArray, feature: int, codes: IntArray) -> FeatureInterval:
    """Return the values of `feature` that can follow `path`. Its categories go to the start of `codes`."""
    n_codes = n_before = n_categories = count_categories(tables, feature)
    for code in range(n_categories):
        codes[code] = code
    low_split = high_split = NONE
    low, high, has_missing = -math.inf, math.inf, True
    for node in path:
        if feature_above(tables, node) != feature:
            continue
        split, child = split_above(tables, node), child_number(tables, node)
        has_missing &= tables.missing_child[split] == child or tables.missing_child[split] == ALL_BRANCHES
        if n_categories:
            branches = tables.branches[tables.branch_start[split] :]
            n_before, n_codes = n_codes, _keep_taken(codes[:n_codes], branches, child)
        elif child and tables.threshold[split] > low:
            low, low_split = tables.threshold[split], int(np.int64(split))
        elif not child and tables.threshold[split] < high:
            high, high_split = tables.threshold[split], int(np.int64(split))
    has_values = n_codes > 0 if n_categories else low < high
    return FeatureInterval(low_split, high_split, n_codes, n_codes < n_before, has_values, has_missing)


@inline
def _keep_taken(codes: IntArray, branches: UInt8Array, child: int) -> int:
    count = 0
    for code in codes:
        codes[unsigned(count)] = code
        count += branches[unsigned(code)] == child
    return count
