"""Rate each feature's best split at each node of a level, and rank them by gain ratio."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.binning import Binned, threshold_between
from app.engine.c50.grouping import Groups, all_apart, best_grouping, empty_groups, list_pairs
from app.engine.c50.information import ROUNDING, Known, class_weight, information, x_log_x
from app.engine.c50.pruning import Confidence, may_pay
from app.engine.c50.thresholds import best_threshold
from app.engine.categories import reliability
from app.engine.histograms import (
    SQUARED_WEIGHT,
    SUM,
    WEIGHT,
    Histograms,
    Rows,
    clear,
    empty_bin_list,
    empty_histograms,
    fill,
    list_filled_bins,
    rows_between,
    tally_rows,
)
from app.engine.jit import Bytes, Floats, Indices, Ints, inline, kernel
from app.engine.trees import SPREAD

# More categories than this must show that their differences are beyond chance.
_MANY_CATEGORIES = 24
# In nats. Every feature with blanks offers this split in every node, so a cheap one often wins by chance.
_MISSINGNESS_COST = 4.0
# Some features tell only together. So a node of this many cases that has no better split tries a feature of
# few categories, ranked by this small share of its gain. Pruning takes the split back if nothing came of it.
_CASES_TO_EXPLORE, _FEW_CATEGORIES, _EXPLORING_SHARE = 100, 4, 1e-3
# A wide gap at a threshold holds better on new rows, and settles the many ties of small nodes.
_MARGIN_BONUS = 2.0

CANDIDATE = np.dtype(
    [
        ("gain", np.float64),  # in bits per case
        ("net_gain", np.float64),  # less what the choice of threshold or groups costs; 0 if there is no split
        ("ratio", np.float64),  # the net gain over the entropy of the split itself
        ("threshold", np.float64),
        ("margin", np.float64),  # the share of the feature's values that lie in the gap at the threshold
        ("first_pair", np.int64),  # where its categories are listed, each with its child
        ("n_pairs", np.int32),
        ("feature", np.int32),
        ("cut_bin", np.int32),  # the first bin above the threshold
        ("n_children", np.int16),
        ("missing_child", np.int16),
    ]
)
Candidates = NDArray[np.void]


class Settings(NamedTuple):
    n_classes: int
    min_cases: float
    group_categories: bool
    confidence: Confidence
    threshold_price: float = 1.0  # the share of its cost that a threshold pays
    design_effect: float = 1.0  # how many rows tell as much as one independent row


class Level(NamedTuple):
    """The nodes of one depth. Node k has the rows from starts[k] up to starts[k + 1]."""

    rows: Rows
    starts: NDArray[np.int64]


class Ratings(NamedTuple):
    candidates: Candidates  # [node, feature]
    memory: Bytes  # [node, byte] of the candidates, which are zeroed before they are rated
    pairs: Ints  # [entry, (category, child)]
    next_pair: NDArray[np.int64]  # per feature: the first free entry in its stretch of `pairs`


class RatingScratch(NamedTuple):
    histograms: Histograms
    groups: Groups
    bins: Indices
    labels: Indices
    tallies: Floats  # [(the node, its known cases), entry]
    classes: Floats  # [(the node, its known cases, its missing ones, those left of a cut), class]


class _Node(NamedTuple):
    rows: Rows
    total: Floats
    labels: Indices
    classes: Floats
    information: float


def empty_rating_scratch(binned: Binned, settings: Settings) -> RatingScratch:
    histograms = empty_histograms(binned, settings.n_classes)
    most_categories = int(binned.n_bins[binned.categorical].max(initial=1))
    return RatingScratch(
        histograms=histograms,
        groups=empty_groups(most_categories, settings.n_classes, settings.group_categories),
        bins=empty_bin_list(int(binned.n_bins.max())),
        labels=np.empty(settings.n_classes, np.uint32),
        tallies=np.empty((2, histograms.width)),
        classes=np.empty((4, settings.n_classes)),
    )


def empty_ratings(binned: Binned, n_nodes: int, n_rows: int) -> Ratings:
    """Room for this many nodes, with this many rows among them."""
    room = np.minimum(binned.n_bins * np.int64(n_nodes), n_rows) * binned.categorical
    candidates, ends = np.empty((n_nodes, len(room)), CANDIDATE), room.cumsum()
    return Ratings(candidates, candidates.view(np.uint8), np.empty((ends[-1], 2), np.int32), ends - room)


@inline
def ratings_between(ratings: Ratings, start: int, end: int) -> Ratings:
    return Ratings(ratings.candidates[start:end], ratings.memory[start:end], ratings.pairs, ratings.next_pair)


@kernel
def rate_splits(
    binned: Binned,
    settings: Settings,
    level: Level,
    features: Ints,
    scratch: RatingScratch,
    ratings: Ratings,
    stop_flag: Bytes,
) -> None:
    """Fill in the candidates of these features. Threads may each take other features of the same level."""
    histograms = scratch.histograms
    for index in range(len(ratings.candidates)):
        node = _sum_up(rows_between(level.rows, level.starts[index], level.starts[index + 1]), scratch)
        if not _may_split(node, settings):
            continue
        for first in range(0, len(features), histograms.n_slots):
            if stop_flag[0]:
                return
            n_slots = min(histograms.n_slots, len(features) - first)
            for slot in range(n_slots):
                histograms.features[slot] = features[first + slot]
            fill(histograms, n_slots, binned, node.rows, 0.0)
            for slot in range(n_slots):
                candidate = ratings.candidates[index, features[first + slot]]
                _rate_feature(binned, settings, node, scratch, slot, ratings, candidate)


@inline
def _sum_up(rows: Rows, scratch: RatingScratch) -> _Node:
    total, classes, n_labels = scratch.tallies[0], scratch.classes[0], 0
    tally_rows(rows, 0.0, total)
    for label in range(len(classes)):
        scratch.labels[n_labels], classes[n_labels] = label, class_weight(total, len(total), 0, label)
        n_labels += classes[n_labels] > ROUNDING
    return _Node(rows, total, scratch.labels[:n_labels], classes[:n_labels], information(classes[:n_labels]))


@inline
def _may_split(node: _Node, settings: Settings) -> bool:
    weight, heaviest = node.total[WEIGHT], 0.0
    for amount in node.classes:
        heaviest = max(heaviest, amount)
    if weight < 2 * settings.min_cases - ROUNDING:
        return False
    return may_pay(weight, weight - heaviest, settings.min_cases, settings.n_classes, settings.confidence)


@inline
def _rate_feature(
    binned: Binned,
    settings: Settings,
    node: _Node,
    scratch: RatingScratch,
    slot: int,
    ratings: Ratings,
    candidate: Any,
) -> None:
    """Rate the feature in `slot`, whose histogram is then cleared."""
    histograms = scratch.histograms
    feature, tallies = histograms.features[slot], histograms.tallies[slot * histograms.slot_size :]
    bins = scratch.bins[: list_filled_bins(histograms, slot, binned, len(node.rows.index), scratch.bins)]
    known = Known(
        tallies, histograms.width, bins, node.labels, node.classes, node.total[WEIGHT], node.information
    )
    candidate.feature, missing_bin = feature, binned.n_bins[feature] - 1
    if len(bins) > 1 and bins[len(bins) - 1] == missing_bin:
        known = _without_missing(known, scratch)
        _offer_missingness(binned, settings, node, known, scratch.classes[2, : len(node.labels)], candidate)
    if len(known.bins) > 1 and binned.categorical[feature]:
        _offer_groups(settings, node, known, scratch, ratings, candidate)
    elif len(known.bins) > 1:
        _offer_threshold(binned, settings, node, known, scratch.classes[3], candidate)
    clear(tallies, histograms.width, bins)


@inline
def _without_missing(cases: Known, scratch: RatingScratch) -> Known:
    """The cases less their last bin, whose classes are left in the scratch."""
    last, n_labels = len(cases.bins) - 1, len(cases.labels)
    classes, missing = scratch.classes[1, :n_labels], scratch.classes[2]
    for entry in range(n_labels):
        missing[entry] = class_weight(cases.tallies, cases.width, cases.bins[last], cases.labels[entry])
        classes[entry] = cases.classes[entry] - missing[entry]
    weight = cases.weight - cases.tallies[cases.bins[last] * cases.width + WEIGHT]
    return Known(
        cases.tallies, cases.width, cases.bins[:last], cases.labels, classes, weight, information(classes)
    )


@inline
def _offer_missingness(
    binned: Binned, settings: Settings, node: _Node, known: Known, missing: Floats, candidate: Any
) -> None:
    if min(known.weight, node.total[WEIGHT] - known.weight) < settings.min_cases - ROUNDING:
        return
    gain = node.information - known.information - information(missing)
    if _offer(node, known, gain, gain - _MISSINGNESS_COST, x_log_x(known.weight), candidate):
        candidate.n_children, candidate.missing_child = 2, 1
        candidate.threshold, candidate.cut_bin = np.inf, binned.n_bins[candidate.feature] - 1


@inline
def _offer_threshold(
    binned: Binned, settings: Settings, node: _Node, known: Known, left: Floats, candidate: Any
) -> None:
    # Chance gains less where the cases are cut into lighter pieces.
    piece = settings.design_effect * node.total[SQUARED_WEIGHT] / node.total[WEIGHT]
    price = settings.threshold_price * min(piece, 1.0)
    gain, cost, cut, left_weight = best_threshold(known, settings.min_cases, settings.n_classes, price, left)
    if cut == 0:
        return
    split_parts = x_log_x(left_weight) + x_log_x(known.weight - left_weight)
    if _offer(node, known, gain, gain - cost, split_parts, candidate):
        candidate.n_children, candidate.missing_child, candidate.cut_bin = 2, SPREAD, known.bins[cut]
        candidate.margin = (known.bins[cut] - known.bins[cut - 1] - 1) / binned.n_bins[candidate.feature]
        candidate.threshold = threshold_between(
            binned, candidate.feature, known.bins[cut - 1], known.bins[cut]
        )


@inline
def _offer_groups(
    settings: Settings, node: _Node, known: Known, scratch: RatingScratch, ratings: Ratings, candidate: Any
) -> None:
    trust = _trust(settings, known, scratch.tallies[1]) if len(known.bins) > _MANY_CATEGORIES else 1.0
    if trust == 0:
        return
    best = best_grouping(known, settings.min_cases, settings.group_categories, scratch.groups)
    net_gain = min(best.gain * trust, best.gain - best.cost)
    if not best.n_children and known.weight > _CASES_TO_EXPLORE and len(known.bins) <= _FEW_CATEGORIES:
        best = all_apart(known, settings.min_cases, scratch.groups)
        net_gain = best.gain * _EXPLORING_SHARE / (len(known.bins) - 1) * (best.n_children > 0)
    if _offer(node, known, best.gain, net_gain, best.split_parts, candidate):
        candidate.n_children, candidate.missing_child, candidate.threshold = best.n_children, SPREAD, 0.0
        candidate.first_pair, candidate.n_pairs = ratings.next_pair[candidate.feature], len(known.bins)
        list_pairs(scratch.groups, known.bins, ratings.pairs[candidate.first_pair :])
        ratings.next_pair[candidate.feature] += len(known.bins)


@inline
def _trust(settings: Settings, known: Known, total: Floats) -> float:
    for category in known.bins:  # rows that go together are one heavier observation
        known.tallies[category * known.width + SQUARED_WEIGHT] *= settings.design_effect
    for entry in range(known.width):
        total[entry] = 0.0
        for category in known.bins:
            total[entry] += known.tallies[category * known.width + entry]
    return reliability(known.tallies, known.bins, total, total[SUM])


@inline
def _offer(
    node: _Node, known: Known, gain: float, net_gain: float, split_parts: float, candidate: Any
) -> bool:
    """Make this the feature's candidate if it gains most. Missing cases count as one more branch."""
    weight = node.total[WEIGHT]
    to_bits = 1 / (weight * math.log(2))
    if net_gain <= ROUNDING or net_gain * to_bits <= candidate.net_gain:
        return False
    candidate.gain, candidate.net_gain = gain * to_bits, net_gain * to_bits
    candidate.ratio = net_gain / (x_log_x(weight) - split_parts - x_log_x(weight - known.weight))
    return True


@inline
def best_feature(candidates: Candidates) -> int:
    """Of a node's candidates, the highest ratio among those of at least average gain."""
    total, count = 0.0, 0
    for candidate in candidates:
        total += candidate.net_gain
        count += candidate.net_gain > 0
    chosen, highest = 0, 0.0
    for feature, candidate in enumerate(candidates):
        merit = candidate.ratio * (1 + _MARGIN_BONUS * candidate.margin)
        if candidate.net_gain * count >= total * (1 - ROUNDING) and merit > highest * (1 + ROUNDING):
            chosen, highest = feature, merit
    return chosen


@kernel
def take_best(candidates: Candidates, n_categories: Ints, best: Candidates) -> int:
    """Move each node's best candidate to `best`, and count their branches."""
    n_branches = 0
    for node in range(len(candidates)):
        chosen = best_feature(candidates[node])
        best[node] = candidates[node, chosen]
        candidates[node, chosen].net_gain = candidates[node, chosen].ratio = 0.0
        candidates[node, chosen].n_children = candidates[node, chosen].n_pairs = 0
        n_branches += n_categories[chosen] * (best[node].n_children > 0)
    return n_branches


@kernel
def write_branches(splits: Candidates, pairs: Ints, n_categories: Ints, branches: Bytes) -> None:
    """Write each split's child per category, one split after another.

    `branches` starts as zeros, so a category that no row brought here joins the heaviest child.
    """
    start = 0
    for split in splits:
        for pair in range(split.first_pair, split.first_pair + split.n_pairs):
            branches[start + pairs[pair, 0]] = pairs[pair, 1]
        start += n_categories[split.feature] * (split.n_children > 0)
