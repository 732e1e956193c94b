"""Choose a node's split: draw features, and keep the one whose best cut gains most."""

from typing import NamedTuple

import numpy as np

from app.engine.binning import Binned
from app.engine.categories import (
    CategoryScratch,
    empty_category_scratch,
    move_best_group_first,
    reliability,
    sort_by_target,
)
from app.engine.cuts import Criterion, Slope, best_cut
from app.engine.histograms import (
    Histograms,
    Rows,
    Tallies,
    clear,
    empty_bin_list,
    empty_histograms,
    fill,
    list_filled_bins,
)
from app.engine.jit import Bytes, Flags, Floats, Indices, Ints, inline, inline_by_type, unsigned
from app.engine.machine import aligned_zeros
from app.engine.random import random_below


class Search(NamedTuple):
    """How hard to look."""

    criterion: Criterion
    directions: Ints  # per feature: 1 or -1 if the right side must have the higher or the lower mean
    max_features: int
    shuffle: bool  # if not, features are tried in order and the first of equals wins
    many_categories: int  # a column with more must show that its differences are beyond chance
    max_exhaustive: int  # with three classes or more, up to this many categories are grouped in every way


class Node(NamedTuple):
    """What the search needs to know of a node."""

    rows: Rows
    total: Floats
    origin: float
    sum_of_squares: float
    seed: np.uint64
    constant: Flags  # per feature: known to have one value here, and so below too


class Split(NamedTuple):
    """`bins[:cut]` go left, and `bins[cut:]` right."""

    gain: float
    feature: int
    bins: Indices
    cut: int


class Question(NamedTuple):
    """How is a node best split on one feature?"""

    binned: Binned
    search: Search
    feature: int
    total: Floats
    sum_of_squares: float
    bin_list: Indices  # the filled bins go here, from the second place on
    categories: CategoryScratch


class SplitScratch(NamedTuple):
    histograms: Histograms
    categories: CategoryScratch
    bin_lists: Indices  # [2, bin]: the best split's, and the one being tried
    left: Floats
    swaps: Ints
    goes_right: Bytes  # per bin


def empty_split_scratch(binned: Binned, n_classes: int) -> SplitScratch:
    histograms, n_bins = empty_histograms(binned, n_classes), int(binned.n_bins.max())
    return SplitScratch(
        histograms=histograms,
        categories=empty_category_scratch(n_bins, histograms.width),
        bin_lists=np.stack([empty_bin_list(n_bins)] * 2),
        left=aligned_zeros(histograms.width),
        swaps=np.empty(len(binned.n_bins), np.int32),
        goes_right=np.empty(n_bins, np.uint8),
    )


@inline
def find_split(binned: Binned, search: Search, features: Ints, node: Node, scratch: SplitScratch) -> Split:
    """The best split among `max_features` of `features`, or among more until one of them varies."""
    histograms = scratch.histograms
    best = Split(0.0, -1, scratch.bin_lists[0, :0], 0)
    spare_list = n_drawn = n_varying = 0
    # No split of two rows beats another, so they try a feature at a time and take the first that parts them.
    is_pair = len(node.rows.index) == 2
    while n_drawn < len(features) and (n_drawn < search.max_features or n_varying == 0):
        n_slots, last_draw = 0, min(max(search.max_features, n_drawn + 1), len(features))
        while n_drawn < last_draw and n_slots < (1 if is_pair else histograms.n_slots):
            drawn = _draw(features, n_drawn, search.shuffle, node.seed, scratch.swaps)
            n_drawn += 1
            histograms.features[unsigned(n_slots)] = drawn
            n_slots += not node.constant[unsigned(drawn)]
        fill(histograms, n_slots, binned, node.rows, node.origin)
        for slot in range(n_slots):
            feature, bin_list = unsigned(histograms.features[slot]), scratch.bin_lists[spare_list]
            question = Question(
                binned, search, feature, node.total, node.sum_of_squares, bin_list, scratch.categories
            )
            split = split_slot(question, scratch, slot, node.rows)
            node.constant[feature] = len(split.bins) == 1
            n_varying += len(split.bins) > 1
            if split.gain > best.gain:
                best, spare_list = split, 1 - spare_list
        if is_pair and best.gain > 0:
            break
    _put_back(features, n_drawn, scratch.swaps)
    return best


@inline
def mark_sides(split: Split, goes_right: Bytes) -> None:
    for position in range(len(split.bins)):
        goes_right[split.bins[position]] = position >= split.cut


@inline
def _draw(features: Ints, n_drawn: int, shuffle: bool, seed: np.uint64, swaps: Ints) -> int:
    chosen = n_drawn + (random_below(seed, n_drawn, len(features) - n_drawn) if shuffle else 0)
    swaps[unsigned(n_drawn)] = chosen
    return _swap(features, unsigned(n_drawn), unsigned(chosen))


@inline
def _swap(features: Ints, first: int, second: int) -> int:
    features[first], features[second] = features[second], features[first]
    return int(features[first])


@inline
def _put_back(features: Ints, n_drawn: int, swaps: Ints) -> None:
    """Undo the draws, so that a node's split depends on its own seed and not on the nodes before it."""
    for drawn in range(n_drawn - 1, -1, -1):
        _swap(features, unsigned(drawn), unsigned(swaps[unsigned(drawn)]))


@inline_by_type
def split_slot(question: Question, scratch: SplitScratch, slot: int, rows: Rows) -> Split:
    """The best split on the feature in `slot`, whose histogram is then cleared."""
    return split_histogram(question, scratch, slot, len(rows.index))


@inline
def split_histogram(question: Question, scratch: SplitScratch, slot: int, n_rows: int) -> Split:
    histograms = scratch.histograms
    count = list_filled_bins(histograms, slot, question.binned, n_rows, question.bin_list[1:])
    return split_tallies(question, histograms.tallies[slot * histograms.slot_size :], count, scratch.left)


@inline
def split_tallies(question: Question, tallies: Tallies, count: int, left: Floats) -> Split:
    """The best split of the `count` listed bins, whose tallies are then cleared. `left` is room for one more.

    It has one bin if the feature is constant here, and none if its categories differ only by chance.
    """
    binned, search, feature, total, sum_of_squares, bin_list, categories = question
    criterion = search.criterion
    bins = bin_list[1 : count + 1]
    missing_bin = binned.n_bins[feature] - 1
    trust, n_orders = 1.0, 1
    if count == 1:
        n_orders = 0
    elif binned.categorical[feature]:
        if missing_bin > search.many_categories:
            trust = reliability(tallies, bins, total, sum_of_squares)
        if trust == 0:
            n_orders = 0
        elif criterion.n_classes > 2 and count <= search.max_exhaustive:
            move_best_group_first(criterion, tallies, bins, total, left)
        else:
            sort_by_target(categories, tallies, bins, total)
    elif bins[count - 1] == missing_bin:
        bin_list[0], n_orders = missing_bin, 2  # missing values are tried last, and then first

    best = Split(0.0, np.int64(feature), bins[: count * (trust > 0)], 0)  # type: ignore[arg-type]
    for order in range(n_orders):
        ordered = bin_list[1 - order : count + 1 - order]
        slope = Slope(search.directions[feature], count - 1 if n_orders - order == 2 else 0)
        gain, cut = best_cut(criterion, tallies, ordered, total, left, slope)
        # Missing values alone on the left is the split that the first order already tried.
        if gain * trust > best.gain and (order == 0 or cut > 1):
            best = Split(gain * trust, best.feature, ordered, cut)
    clear(tallies, len(left), bins)
    return best
