"""Prune by a pessimistic estimate of each node's errors (Quinlan, 1993), and then as a whole."""

import math
import sys
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from app.engine.c50.information import ROUNDING
from app.engine.jit import Flags, Floats, Ints, inline, kernel
from app.engine.pruning import find_complexities
from app.engine.trees import NONE, Trees

# A split must be expected to save this many errors.
_LEAST_SAVING = 0.1
# What a leaf costs, in errors, with two classes. With more, a saving is less likely to be luck.
_LEAF_COST = 0.75


class Confidence(NamedTuple):
    level: float
    deviate: float  # how many standard deviations leave `level` in the normal's upper tail


def at_confidence(level: float) -> Confidence:
    return Confidence(float(level), max(-NormalDist().inv_cdf(level), 0.0))


def at_deviate(deviate: float) -> Confidence:
    return Confidence(max(math.erfc(deviate / math.sqrt(2)) / 2, sys.float_info.min), deviate)


@inline
def pessimistic_errors(cases: float, errors: float, confidence: Confidence) -> float:
    """The upper confidence limit of the errors: exact with none, Wilson's from one up, and linear between."""
    z, seen = confidence.deviate, max(errors, 1.0) + 0.5  # the half corrects for continuity
    limit = cases
    if seen < cases:
        limit *= (seen + z * z / 2 + z * math.sqrt(seen * (1 - seen / cases) + z * z / 4)) / (cases + z * z)
    if errors >= 1:
        return limit
    with_none = cases * (1 - math.exp(math.log(confidence.level) / cases))
    return max(with_none + errors * (limit - with_none), errors)


@inline
def may_pay(cases: float, errors: float, min_cases: float, n_classes: int, confidence: Confidence) -> bool:
    """Whether pruning would keep the best split imaginable: two leaves with no errors, one of them small."""
    small, large = (
        pessimistic_errors(min_cases, 0.0, confidence),
        pessimistic_errors(cases - min_cases, 0.0, confidence),
    )
    return small + large + _leaf_cost(n_classes) + _LEAST_SAVING < pessimistic_errors(
        cases, errors, confidence
    )


@inline
def _leaf_cost(n_classes: int) -> float:
    return _LEAF_COST / math.log2(max(n_classes, 2))


def splits_that_pay(tree: Trees, cases: Floats, confidence: Confidence) -> Flags:
    """Per node: whether it is still a split after pruning from the leaves up. `cases` is [node, class]."""
    totals = cases.sum(axis=1)
    errors, keep = totals - cases.max(axis=1), tree.n_children > 0
    _prune_locally(tree.parents(), totals, errors, confidence, cases.shape[1], np.zeros(tree.n_nodes), keep)
    return keep


def splits_to_keep(tree: Trees, cases: Floats, confidence: Confidence, most_splits: int | None) -> Flags:
    """Those of the splits that pay that are not among the weakest."""
    keep = splits_that_pay(tree, cases, confidence)
    if keep[0]:
        _prune_globally(tree, cases, keep, most_splits or tree.n_nodes)
    return keep


def _prune_globally(tree: Trees, cases: Floats, keep: Flags, most_splits: int) -> None:
    """Drop the weakest splits, for as long as the training errors rise by less than their standard error."""
    totals, deepest_first = cases.sum(axis=1), keep.nonzero()[0][::-1]
    errors = totals - cases.max(axis=1)
    savings = np.maximum(errors - tree.sum_children(errors), 0)
    complexity = find_complexities(tree.parents(), savings, keep)[deepest_first]
    weakest_first = deepest_first[complexity.argsort(kind="stable")]
    added = savings[weakest_first].cumsum()
    now = max(errors[0] - added[-1], 0.0)
    n_dropped = int(added.searchsorted(math.sqrt(now * (1 - now / totals[0]))))
    keep[weakest_first[: max(n_dropped, len(added) - most_splits)]] = False


def resting_nodes(tree: Trees, keep: Flags) -> tuple[Ints, Ints]:
    """Per node, the node that holds its rows after `cut_back`; and per node of that tree, its number here."""
    resting, origins = np.zeros((2, tree.n_nodes), np.int32)
    return resting, origins[: _find_resting(tree.parents(), keep, resting, origins)]


@kernel
def _prune_locally(
    parents: Ints,
    cases: Floats,
    errors: Floats,
    confidence: Confidence,
    n_classes: int,
    as_split: Floats,
    keep: Flags,
) -> None:
    for node in range(len(parents) - 1, -1, -1):
        as_leaf = pessimistic_errors(cases[node], errors[node], confidence) + _leaf_cost(n_classes)
        keep[node] &= as_split[node] + _LEAST_SAVING < as_leaf - ROUNDING
        if parents[node] != NONE:
            as_split[parents[node]] += as_split[node] if keep[node] else as_leaf
    for node in range(1, len(parents)):
        keep[node] &= keep[parents[node]]


@kernel
def _find_resting(parents: Ints, keep: Flags, resting: Ints, origins: Ints) -> int:
    n_kept = 1
    for node in range(1, len(parents)):
        resting[node] = resting[parents[node]]
        if keep[parents[node]]:
            resting[node], origins[n_kept] = n_kept, node
            n_kept += 1
    return n_kept
