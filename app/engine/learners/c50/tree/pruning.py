"""Prune by a pessimistic estimate of each node's errors (Quinlan, 1993), and then globally."""

import math
import sys
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.compiled.jit import inline, kernel
from app.engine.learners.c50.tree.entropy import ROUNDING
from app.engine.learners.cart.pruning import find_complexities
from app.engine.tree.nodes import NONE, Trees

# A split must be expected to save this many errors.
_MIN_SAVING = 0.1
# What a leaf costs, in errors, with two classes. With more, a saving is less likely to be luck.
_LEAF_COST = 0.75


class Confidence(NamedTuple):
    """This is the confidence factor of pessimistic pruning, in two equivalent forms."""

    level: float
    deviate: float  # how many standard deviations leave `level` in the normal's upper tail


def at_confidence(level: float) -> Confidence:
    """Return the confidence factor with this upper-tail probability."""
    return Confidence(float(level), max(-NormalDist().inv_cdf(level), 0.0))


def at_deviate(deviate: float) -> Confidence:
    """Return the confidence factor at this many standard deviations."""
    return Confidence(max(math.erfc(deviate / math.sqrt(2)) / 2, sys.float_info.min), deviate)


@inline
def pessimistic_errors(cases: float, errors: float, confidence: Confidence) -> float:
    """Return the upper confidence limit of a leaf's errors.

    It is exact for no errors, Wilson's limit from one error up, and linear in between.
    """
    z, seen = confidence.deviate, max(errors, 1.0) + 0.5  # the half corrects for continuity
    limit = cases
    if seen < cases:
        limit *= (seen + z * z / 2 + z * math.sqrt(seen * (1 - seen / cases) + z * z / 4)) / (cases + z * z)
    if errors >= 1:
        return limit
    with_none = cases * (1 - math.exp(math.log(confidence.level) / cases))
    return max(with_none + errors * (limit - with_none), errors)


@inline
def may_survive_pruning(
    cases: float, errors: float, min_cases: float, n_classes: int, confidence: Confidence
) -> bool:
    """Return whether pruning would keep the best possible split: two pure leaves, one of them small."""
    small = pessimistic_errors(min_cases, 0.0, confidence)
    large = pessimistic_errors(cases - min_cases, 0.0, confidence)
    return small + large + _leaf_cost(n_classes) + _MIN_SAVING < pessimistic_errors(cases, errors, confidence)


@inline
def _leaf_cost(n_classes: int) -> float:
    return _LEAF_COST / math.log2(max(n_classes, 2))


def prune_locally(tree: Trees, cases: FloatArray, confidence: Confidence) -> BoolArray:
    """Return a mask of the splits that survive pruning from the leaves up. `cases` is [node, class]."""
    totals = cases.sum(axis=1)
    errors, keep = totals - cases.max(axis=1), tree.n_children > 0
    _mark_kept_splits(
        tree.parents(), totals, errors, confidence, cases.shape[1], np.zeros(tree.n_nodes), keep
    )
    return keep


def prune_locally_and_globally(
    tree: Trees, cases: FloatArray, confidence: Confidence, max_splits: int | None
) -> BoolArray:
    """Return a mask of the splits that survive both local and global pruning, at most `max_splits`."""
    keep = prune_locally(tree, cases, confidence)
    if keep[0]:
        _prune_globally(tree, cases, keep, max_splits or tree.n_nodes)
    return keep


def _prune_globally(tree: Trees, cases: FloatArray, keep: BoolArray, max_splits: int) -> None:
    """Drop the weakest splits, for as long as the training errors rise by less than their standard error."""
    totals, deepest_first = cases.sum(axis=1), keep.nonzero()[0][::-1]
    errors = totals - cases.max(axis=1)
    savings = np.maximum(errors - tree.sum_children(errors), 0)
    complexity = find_complexities(tree.parents(), savings, keep)[deepest_first]
    weakest_first = deepest_first[complexity.argsort(kind="stable")]
    added = savings[weakest_first].cumsum()
    now = max(errors[0] - added[-1], 0.0)
    n_dropped = int(added.searchsorted(math.sqrt(now * (1 - now / totals[0]))))
    keep[weakest_first[: max(n_dropped, len(added) - max_splits)]] = False


def map_pruned_nodes(tree: Trees, keep: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the pruned tree's node that holds each node's rows, and each pruned node's original index."""
    new_nodes, origins = np.zeros((2, tree.n_nodes), np.int32)
    return new_nodes, origins[: _map_pruned_nodes(tree.parents(), keep, new_nodes, origins)]


@kernel
def _mark_kept_splits(
    parents: IntArray,
    cases: FloatArray,
    errors: FloatArray,
    confidence: Confidence,
    n_classes: int,
    as_split: FloatArray,
    keep: BoolArray,
) -> None:
    for node in range(len(parents) - 1, -1, -1):
        as_leaf = pessimistic_errors(cases[node], errors[node], confidence) + _leaf_cost(n_classes)
        keep[node] &= as_split[node] + _MIN_SAVING < as_leaf - ROUNDING
        if parents[node] != NONE:
            as_split[parents[node]] += as_split[node] if keep[node] else as_leaf
    for node in range(1, len(parents)):
        keep[node] &= keep[parents[node]]


@kernel
def _map_pruned_nodes(parents: IntArray, keep: BoolArray, new_nodes: IntArray, origins: IntArray) -> int:
    n_kept = 1
    for node in range(1, len(parents)):
        new_nodes[node] = new_nodes[parents[node]]
        if keep[parents[node]]:
            new_nodes[node], origins[n_kept] = n_kept, node
            n_kept += 1
    return n_kept
