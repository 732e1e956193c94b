"""Evaluate each feature's best split at each node of a level."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray, UInt8Array, UInt32Array
from app.engine.compiled.jit import inline, inline_sums, kernel
from app.engine.growing.binning import BinnedData, threshold_between
from app.engine.growing.categorical import gain_shrinkage
from app.engine.growing.rows import SQUARED_WEIGHT, SUM, WEIGHT
from app.engine.learners.c50.tree.candidates import SplitCandidates
from app.engine.learners.c50.tree.entropy import (
    ROUNDING,
    NonMissingHistogram,
    bin_weight,
    class_weight,
    information,
    x_log_x,
)
from app.engine.learners.c50.tree.grouping import (
    Groups,
    best_grouping,
    empty_groups,
    list_pairs,
    one_child_per_category,
)
from app.engine.learners.c50.tree.histograms import (
    Histograms,
    Rows,
    build_histograms,
    clear_bins,
    empty_bin_list,
    empty_histograms,
    list_slot_bins,
    slice_rows,
    sum_rows,
)
from app.engine.learners.c50.tree.pruning import Confidence, may_survive_pruning
from app.engine.tree.nodes import ALL_BRANCHES

# More categories than this must show that their differences are beyond chance.
_MANY_CATEGORIES = 24
# In nats. Every feature with missing values has this split in every node, so it often wins by chance.
_MISSINGNESS_PENALTY = 4.0
# Some features matter only in interaction. So a node of this many cases that has no better split tries a
# feature of few categories, ranked by this small share of its gain. Pruning removes the split if it was
# useless.
_CASES_TO_EXPLORE, _FEW_CATEGORIES, _EXPLORING_SHARE = 100, 4, 1e-3
# Each child needs this share of the cases per class, but never more than that many cases.
_CHILD_SHARE, _MAX_CHILD_CASES = 0.1, 25.0


class TreeParams(NamedTuple):
    """These parameters control the growing and pruning of one C5.0 tree."""

    n_classes: int
    min_cases: float
    group_categories: bool
    confidence: Confidence
    threshold_penalty_scale: float = 1.0  # the share of the threshold penalty that is applied
    design_effect: float = 1.0  # how many rows tell as much as one independent row


class Level(NamedTuple):
    """A level holds the nodes of one depth. Node k has the rows from starts[k] up to starts[k + 1]."""

    rows: Rows
    starts: NDArray[np.int64]


class SplitterScratch(NamedTuple):
    """One thread reuses these buffers to evaluate splits."""

    histograms: Histograms
    groups: Groups
    bins: UInt32Array
    labels: UInt32Array
    bin_stats: FloatArray  # [(the node, its known cases), statistic]
    classes: FloatArray  # [(the node, its known cases, its missing ones, the left child), class]


class _Node(NamedTuple):
    rows: Rows
    total: FloatArray
    labels: UInt32Array
    classes: FloatArray
    information: float


def empty_splitter_scratch(binned: BinnedData, tree_params: TreeParams) -> SplitterScratch:
    """Return the buffers that one thread needs to evaluate splits on `binned`."""
    histograms = empty_histograms(binned, tree_params.n_classes)
    max_categories = int(binned.n_bins[binned.categorical].max(initial=1))
    return SplitterScratch(
        histograms=histograms,
        groups=empty_groups(max_categories, tree_params.n_classes, tree_params.group_categories),
        bins=empty_bin_list(int(binned.n_bins.max())),
        labels=np.empty(tree_params.n_classes, np.uint32),
        bin_stats=np.empty((2, histograms.width)),
        classes=np.empty((4, tree_params.n_classes)),
    )


@kernel
def evaluate_splits(
    binned: BinnedData,
    tree_params: TreeParams,
    level: Level,
    features: IntArray,
    scratch: SplitterScratch,
    evaluations: SplitCandidates,
    stop_flag: UInt8Array,
) -> None:
    """Write the candidates of `features` at each node. Threads may take other features of the same level."""
    histograms = scratch.histograms
    for index in range(len(evaluations.candidates)):
        node = _node_statistics(slice_rows(level.rows, level.starts[index], level.starts[index + 1]), scratch)
        if not _may_split(node, tree_params):
            continue
        for first in range(0, len(features), histograms.n_slots):
            if stop_flag[0]:
                return
            n_slots = min(histograms.n_slots, len(features) - first)
            for slot in range(n_slots):
                histograms.features[slot] = features[first + slot]
            build_histograms(histograms, n_slots, binned, node.rows)
            for slot in range(n_slots):
                candidate = evaluations.candidates[index, features[first + slot]]
                _evaluate_feature(binned, tree_params, node, scratch, slot, evaluations, candidate)


@inline
def _node_statistics(rows: Rows, scratch: SplitterScratch) -> _Node:
    total, classes, n_labels = scratch.bin_stats[0], scratch.classes[0], 0
    sum_rows(rows, total)
    for label in range(len(classes)):
        scratch.labels[n_labels], classes[n_labels] = label, class_weight(total, len(total), 0, label)
        n_labels += classes[n_labels] > ROUNDING
    return _Node(rows, total, scratch.labels[:n_labels], classes[:n_labels], information(classes[:n_labels]))


@inline
def _may_split(node: _Node, tree_params: TreeParams) -> bool:
    weight, heaviest = node.total[WEIGHT], 0.0
    for class_total in node.classes:
        heaviest = max(heaviest, class_total)
    if weight < 2 * tree_params.min_cases - ROUNDING:
        return False
    return may_survive_pruning(
        weight, weight - heaviest, tree_params.min_cases, tree_params.n_classes, tree_params.confidence
    )


@inline
def _evaluate_feature(
    binned: BinnedData,
    tree_params: TreeParams,
    node: _Node,
    scratch: SplitterScratch,
    slot: int,
    evaluations: SplitCandidates,
    candidate: Any,
) -> None:
    """Write the best split of the feature in `slot` to `candidate`, and clear its histogram."""
    histograms = scratch.histograms
    feature, bin_stats = histograms.features[slot], histograms.bin_stats[slot * histograms.slot_size :]
    bins = scratch.bins[: list_slot_bins(histograms, slot, binned, len(node.rows.index), scratch.bins)]
    known = NonMissingHistogram(
        bin_stats, histograms.width, bins, node.labels, node.classes, node.total[WEIGHT], node.information
    )
    candidate.feature, missing_bin = feature, binned.n_bins[feature] - 1
    if len(bins) > 1 and bins[len(bins) - 1] == missing_bin:
        known = _without_missing(known, scratch)
        _try_missingness(binned, tree_params, node, known, scratch.classes[2, : len(node.labels)], candidate)
    if len(known.bins) > 1 and binned.categorical[feature]:
        _try_grouping(tree_params, node, known, scratch, evaluations, candidate)
    elif len(known.bins) > 1:
        _try_threshold(binned, tree_params, node, known, scratch.classes[3], candidate)
    clear_bins(bin_stats, histograms.width, bins)


@inline
def _without_missing(cases: NonMissingHistogram, scratch: SplitterScratch) -> NonMissingHistogram:
    """Return the histogram without its last bin. That bin's class weights go to `scratch.classes[2]`."""
    last, n_labels = len(cases.bins) - 1, len(cases.labels)
    classes, missing = scratch.classes[1, :n_labels], scratch.classes[2]
    for entry in range(n_labels):
        missing[entry] = class_weight(cases.bin_stats, cases.width, cases.bins[last], cases.labels[entry])
        classes[entry] = cases.classes[entry] - missing[entry]
    weight = cases.weight - cases.bin_stats[cases.bins[last] * cases.width + WEIGHT]
    return NonMissingHistogram(
        cases.bin_stats, cases.width, cases.bins[:last], cases.labels, classes, weight, information(classes)
    )


@inline
def _try_missingness(
    binned: BinnedData,
    tree_params: TreeParams,
    node: _Node,
    known: NonMissingHistogram,
    missing: FloatArray,
    candidate: Any,
) -> None:
    if min(known.weight, node.total[WEIGHT] - known.weight) < tree_params.min_cases - ROUNDING:
        return
    gain = node.information - known.information - information(missing)
    if _update_candidate(node, known, gain, gain - _MISSINGNESS_PENALTY, x_log_x(known.weight), candidate):
        candidate.n_children, candidate.missing_child = 2, 1
        candidate.threshold, candidate.threshold_bin = np.inf, binned.n_bins[candidate.feature] - 1


@inline
def _try_threshold(
    binned: BinnedData,
    tree_params: TreeParams,
    node: _Node,
    known: NonMissingHistogram,
    left: FloatArray,
    candidate: Any,
) -> None:
    # Chance gains less where the cases are light fractions of rows.
    case_size = tree_params.design_effect * node.total[SQUARED_WEIGHT] / node.total[WEIGHT]
    penalty_scale = tree_params.threshold_penalty_scale * min(case_size, 1.0)
    gain, penalty, position, left_weight = best_threshold(
        known, tree_params.min_cases, tree_params.n_classes, penalty_scale, left
    )
    if position == 0:
        return
    split_parts = x_log_x(left_weight) + x_log_x(known.weight - left_weight)
    if _update_candidate(node, known, gain, gain - penalty, split_parts, candidate):
        candidate.n_children, candidate.missing_child, candidate.threshold_bin = (
            2,
            ALL_BRANCHES,
            known.bins[position],
        )
        candidate.margin = (known.bins[position] - known.bins[position - 1] - 1) / binned.n_bins[
            candidate.feature
        ]
        candidate.threshold = threshold_between(
            binned, candidate.feature, known.bins[position - 1], known.bins[position]
        )


@inline
def _try_grouping(
    tree_params: TreeParams,
    node: _Node,
    known: NonMissingHistogram,
    scratch: SplitterScratch,
    evaluations: SplitCandidates,
    candidate: Any,
) -> None:
    shrinkage = (
        _shrinkage(tree_params, known, scratch.bin_stats[1]) if len(known.bins) > _MANY_CATEGORIES else 1.0
    )
    if shrinkage == 0:
        return
    best = best_grouping(known, tree_params.min_cases, tree_params.group_categories, scratch.groups)
    net_gain = min(best.gain * shrinkage, best.gain - best.penalty)
    if not best.n_children and known.weight > _CASES_TO_EXPLORE and len(known.bins) <= _FEW_CATEGORIES:
        best = one_child_per_category(known, tree_params.min_cases, scratch.groups)
        net_gain = best.gain * _EXPLORING_SHARE / (len(known.bins) - 1) * (best.n_children > 0)
    if _update_candidate(node, known, best.gain, net_gain, best.split_parts, candidate):
        candidate.n_children, candidate.missing_child, candidate.threshold = (
            best.n_children,
            ALL_BRANCHES,
            0.0,
        )
        candidate.first_pair, candidate.n_pairs = evaluations.next_pair[candidate.feature], len(known.bins)
        list_pairs(scratch.groups, known.bins, evaluations.pairs[candidate.first_pair :])
        evaluations.next_pair[candidate.feature] += len(known.bins)


@inline
def _shrinkage(tree_params: TreeParams, known: NonMissingHistogram, total: FloatArray) -> float:
    """Return the `gain_shrinkage` of a feature with many categories, allowing for grouped rows."""
    for category in known.bins:  # rows that go together are one heavier observation
        known.bin_stats[category * known.width + SQUARED_WEIGHT] *= tree_params.design_effect
    for entry in range(known.width):
        total[entry] = 0.0
        for category in known.bins:
            total[entry] += known.bin_stats[category * known.width + entry]
    explained = row_weights = 0.0
    for category in known.bins:
        stats = known.bin_stats[category * known.width :]
        row_weights += stats[SQUARED_WEIGHT] / stats[WEIGHT]
        for entry in range(SUM, known.width):
            explained += stats[entry] * stats[entry] / stats[WEIGHT]
    return gain_shrinkage(explained, row_weights, len(known.bins), total, total[SUM])


@inline
def _update_candidate(
    node: _Node, known: NonMissingHistogram, gain: float, net_gain: float, split_parts: float, candidate: Any
) -> bool:
    """Store these gains if they beat the feature's candidate so far, and return whether they did.

    In the gain ratio, cases with a missing value count as one more branch.
    """
    weight = node.total[WEIGHT]
    to_bits = 1 / (weight * math.log(2))
    if net_gain <= ROUNDING or net_gain * to_bits <= candidate.net_gain:
        return False
    candidate.gain, candidate.net_gain = gain * to_bits, net_gain * to_bits
    candidate.ratio = net_gain / (x_log_x(weight) - split_parts - x_log_x(weight - known.weight))
    return True


@inline
def best_threshold(
    known: NonMissingHistogram, min_cases: float, n_classes: int, penalty_scale: float, left: FloatArray
) -> tuple[float, float, int, float]:
    """Return the best gain from sending `bins[:position]` left, its penalty, position and left weight.

    The penalty is for choosing among many thresholds (Quinlan, 1996). The position is 0 if no gain exceeds
    it.
    """
    min_weight = max(min_cases, min(_CHILD_SHARE * known.weight / n_classes, _MAX_CHILD_CASES)) - ROUNDING
    penalty = penalty_scale * math.log(len(known.bins) - 1)
    best_gain, best_position, best_left_weight, left_weight = penalty + ROUNDING, 0, 0.0, 0.0
    for entry in range(len(known.labels)):
        left[entry] = 0.0
    for position in range(len(known.bins) - 1):
        left_weight += bin_weight(known, position)
        right_weight = known.weight - left_weight
        if right_weight < min_weight:
            break
        for entry in range(len(known.labels)):
            left[entry] += class_weight(
                known.bin_stats, known.width, known.bins[position], known.labels[entry]
            )
        # A gain is at most the chi-square statistic, which takes no logarithm to find.
        if (
            left_weight < min_weight
            or _imbalance(known, left, left_weight) <= best_gain * left_weight * right_weight
        ):
            continue
        gain = known.information - x_log_x(left_weight) - x_log_x(right_weight)
        for entry in range(len(known.labels)):
            gain += x_log_x(left[entry]) + x_log_x(known.classes[entry] - left[entry])
        if gain > best_gain + ROUNDING:
            best_gain, best_position, best_left_weight = gain, position + 1, left_weight
    return best_gain, penalty, best_position, best_left_weight


@inline_sums
def _imbalance(known: NonMissingHistogram, left: FloatArray, left_weight: float) -> float:
    """Return the chi-square statistic of a split, times the weights of its two children."""
    total = 0.0
    for entry in range(len(known.labels)):
        excess = left[entry] * known.weight - known.classes[entry] * left_weight
        total += excess * excess / max(known.classes[entry], ROUNDING)
    return total
