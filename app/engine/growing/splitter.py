"""Choose a node's split from histograms: draw features, and keep the one whose best split gains most.

This is where a forest picks its splits. Missing values are tried in both children, and go where they gain
more.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, Int64Array, IntArray, UInt8Array, UInt32Array
from app.engine.compiled.jit import inline, outlined, signed, unsigned
from app.engine.compiled.random import random_below
from app.engine.compiled.simd import select
from app.engine.compiled.words import no_unroll
from app.engine.growing.binning import BinnedData, bin_from, code_location
from app.engine.growing.categorical import (
    CategoryScratch,
    empty_category_scratch,
    histogram_shrinkage,
    list_categories,
    move_best_group_first,
    project_on_principal_axis,
)
from app.engine.growing.criteria import Criterion
from app.engine.growing.histograms import (
    MAX_SLOTS,
    SLOT_SIZE,
    Histogram,
    Histograms,
    bin_at_position,
    build_histograms,
    choose_packing,
    count_narrow_positions,
    empty_histograms,
    first_row_position,
    is_wide,
)
from app.engine.growing.key_sort import KeySort, sort_by_key
from app.engine.growing.rows import Rows, stats_width
from app.engine.growing.scan import Cut, accumulate, accumulate_in_order, best_cut, rows_before
from app.engine.tree.nodes import NONE

_TINY_NODE = 4  # so few rows often agree in a feature, and are quicker to compare than to sum


class SplitParams(NamedTuple):
    """These parameters control the search for a split."""

    criterion: Criterion
    monotone_constraints: IntArray  # per feature: 1 or -1 if the right child's mean must be higher or lower
    max_features: int
    shuffle: bool  # if not, features are tried in order and the first tie wins
    many_categories: int  # a column with more must show that its differences are beyond chance
    max_exhaustive: int  # with three classes or more, up to this many categories are grouped in every way


class Node(NamedTuple):
    """This is what the split search knows of a node: its rows and their statistics."""

    rows: Rows
    total: FloatArray
    target_offset: float
    sum_of_squares: float
    seed: np.uint64
    constant: BoolArray  # per feature: known to have one value here, and so below too


class Split(NamedTuple):
    """A split sends `bins[:n_left_bins]` to the left child, and the other listed bins to the right.

    A numeric split lists the two bins beside its threshold. Missing values, if any, come first or last.
    """

    gain: float
    feature: int
    bins: UInt32Array
    n_left_bins: int


class SplitScratch(NamedTuple):
    """One thread reuses these buffers for every split search."""

    histograms: Histograms
    categories: CategoryScratch
    orders: UInt32Array  # [slot, rank], flattened: the positions of a histogram that had to be sorted
    bins: UInt32Array  # the best split's
    cuts: Int64Array  # [slot, (last_left, missing_left, size, n_present)], as in `_Candidate`
    swaps: IntArray
    goes_right: UInt8Array  # per category


class _Candidate(NamedTuple):
    """This is the best cut of the feature in one slot."""

    cut: Cut
    size: int  # of its prefix sums
    n_present: int  # how many of those precede the missing values of a numeric feature
    is_constant: bool
    is_varied: bool  # neither constant, nor made of categories that differ only by chance


def empty_split_scratch(binned: BinnedData, n_classes: int) -> SplitScratch:
    """Return the buffers that one thread needs to search `binned` for splits."""
    histograms, n_bins = empty_histograms(binned, n_classes), int(binned.n_bins.max())
    return SplitScratch(
        histograms=histograms,
        categories=empty_category_scratch(n_bins, stats_width(n_classes)),
        orders=np.zeros(histograms.plane_size, np.uint32),
        bins=np.zeros(max(n_bins, 4), np.uint32),
        cuts=np.zeros((MAX_SLOTS, 4), np.int64),
        swaps=np.empty(len(binned.n_bins), np.int32),
        goes_right=np.empty(n_bins, np.uint8),
    )


@inline
def find_split(
    binned: BinnedData, split_params: SplitParams, features: IntArray, node: Node, scratch: SplitScratch
) -> Split:
    """Return the best split on `max_features` of `features`. More are drawn until one is not constant."""
    histograms, n_classes = scratch.histograms, split_params.criterion.n_classes
    packing = choose_packing(histograms, node.rows, node.total, node.target_offset, node.sum_of_squares)
    split = Split(0.0, NONE, scratch.bins[:0], 0)
    n_drawn = n_varied = 0
    # No split of two rows beats another, so they try a feature at a time and take the first that parts them.
    is_pair = len(node.rows.offset) == 2
    while n_drawn < len(features) and (n_drawn < split_params.max_features or n_varied == 0):
        n_slots, last_draw = 0, min(max(split_params.max_features, n_drawn + 1), len(features))
        while n_drawn < last_draw and n_slots < (1 if is_pair else MAX_SLOTS):
            drawn = _draw_feature(features, n_drawn, split_params.shuffle, node.seed, scratch.swaps)
            n_drawn += 1
            histograms.features[unsigned(n_slots)] = drawn
            if len(node.rows.offset) <= _TINY_NODE:
                node.constant[unsigned(drawn)] = _is_constant_in_tiny_node(binned, drawn, node.rows)
            n_slots += not node.constant[unsigned(drawn)]
            if is_wide(binned, drawn):
                break
        if n_slots == 0:
            continue
        wide_size = build_histograms(histograms, n_slots, binned, node.rows, packing)
        best_gain, best_slot = split.gain, float(NONE)
        for slot in range(n_slots):
            histogram = Histogram(histograms, packing, n_classes, slot * SLOT_SIZE, wide_size)
            found = _search_slot(binned, split_params, node, scratch, histogram, slot)
            node.constant[unsigned(histograms.features[slot])] = found.is_constant
            n_varied += found.is_varied
            # Without a branch on the gain, the next slot need not wait for it.
            cuts, cut = scratch.cuts[slot], found.cut
            cuts[0], cuts[1], cuts[2], cuts[3] = cut.last_left, cut.missing_left, found.size, found.n_present
            best_slot, best_gain = select(cut.gain > best_gain, slot, best_slot), max(best_gain, cut.gain)
        if best_slot != NONE:
            slot = int(best_slot)
            histogram = Histogram(histograms, packing, n_classes, slot * SLOT_SIZE, scratch.cuts[slot, 2])
            split = _list_bins(binned, len(node.rows.offset), scratch, histogram, slot, best_gain)
            if is_pair:
                break
    _undo_draws(features, n_drawn, scratch.swaps)
    return split


@inline
def _is_constant_in_tiny_node(binned: BinnedData, feature: int, rows: Rows) -> bool:
    location, is_constant = code_location(binned, feature), True
    first = bin_from(binned, rows.offset[0], location)
    for row in range(1, _TINY_NODE):
        is_constant &= (
            bin_from(binned, rows.offset[unsigned(min(row, len(rows.offset) - 1))], location) == first
        )
    return is_constant


@inline
def _draw_feature(features: IntArray, n_drawn: int, shuffle: bool, seed: np.uint64, swaps: IntArray) -> int:
    chosen = n_drawn + (random_below(seed, n_drawn, len(features) - n_drawn) if shuffle else 0)
    swaps[unsigned(n_drawn)] = chosen
    return _swap(features, unsigned(n_drawn), unsigned(chosen))


@inline
def _swap(features: IntArray, first: int, second: int) -> int:
    features[first], features[second] = features[second], features[first]
    return int(features[first])


@inline
def _undo_draws(features: IntArray, n_drawn: int, swaps: IntArray) -> None:
    """Restore the order of `features`, so that a node's split depends only on its own seed."""
    for drawn in range(n_drawn - 1, -1, -1):
        no_unroll()
        _swap(features, unsigned(drawn), unsigned(swaps[unsigned(drawn)]))


@inline
def _resized(histogram: Histogram, size: int) -> Histogram:
    return Histogram(histogram.buffers, histogram.packing, histogram.n_classes, histogram.start, size)


@inline
def _search_slot(
    binned: BinnedData,
    split_params: SplitParams,
    node: Node,
    scratch: SplitScratch,
    histogram: Histogram,
    slot: int,
) -> _Candidate:
    """Return the best cut of the feature in `slot`, and clear its histogram."""
    feature, n_rows = unsigned(scratch.histograms.features[slot]), len(node.rows.offset)
    n_bins, shrinkage, n_present = signed(binned.n_bins[feature]), 1.0, histogram.size
    if not is_wide(binned, feature):
        size, n_present = count_narrow_positions(scratch.histograms, slot, n_bins, n_rows)
        histogram = _resized(histogram, size)
    if binned.categorical[feature] or is_wide(binned, feature):
        order = scratch.orders[histogram.start :]
        if binned.categorical[feature]:
            count, shrinkage = _order_categories(split_params, n_bins, node, scratch, histogram, order)
            n_present = count
        else:
            count = histogram.size
            n_present = _order_wide_bins(
                scratch.histograms.wide_bins, n_bins, scratch.categories.sort, order[:count]
            )
        if shrinkage:
            accumulate_in_order(histogram, order[:count])
            histogram = _resized(histogram, count)
        else:
            accumulate(histogram)
            return _Candidate(Cut(0.0, 0, False), count, count, count == 1, False)
        is_constant = count == 1
    else:
        accumulate(histogram)
        first = first_row_position(scratch.histograms, slot, binned, node.rows)
        is_constant = rows_before(histogram, first + 1) - rows_before(histogram, first) == n_rows
    cut = best_cut(split_params.criterion, histogram, n_present, split_params.monotone_constraints[feature])
    cut = Cut(cut.gain * shrinkage, cut.last_left, cut.missing_left)
    return _Candidate(cut, histogram.size, n_present, is_constant, not is_constant)


@inline
def _order_categories(
    split_params: SplitParams,
    n_bins: int,
    node: Node,
    scratch: SplitScratch,
    histogram: Histogram,
    order: UInt32Array,
) -> tuple[int, float]:
    """Write the order of the non-empty categories. Return their number, and the factor for their gain.

    If that is 0, they are not worth a split, and there is no order.
    """
    criterion, categories = split_params.criterion, scratch.categories
    count = list_categories(histogram, categories.sort)
    shrinkage = 1.0 if count > 1 else 0.0
    if count > 1 and n_bins - 1 > split_params.many_categories:
        shrinkage = histogram_shrinkage(histogram, count, node.total, node.sum_of_squares)
    if shrinkage and criterion.n_classes > 2 and count <= split_params.max_exhaustive:
        move_best_group_first(criterion, histogram, node.total, categories, order[:count])
    elif shrinkage:
        if criterion.n_classes > 2:
            project_on_principal_axis(histogram, node.total, categories)
        sort_by_key(categories.sort, histogram.size, order[:count])
    return count, shrinkage


@outlined
def _order_wide_bins(bins: UInt32Array, n_bins: int, sort: KeySort, order: UInt32Array) -> int:
    """Fill `order` with a wide numeric feature's positions, by bin. Return how many are not for missing."""
    for position in range(len(order)):
        sort.keys[position], sort.unsorted[position] = bins[position], position
    sort.keys[len(order) : len(order) + 8] = np.nan
    sort_by_key(sort, len(order), order)
    return len(order) - int(bins[order[-1]] == n_bins - 1)


@inline
def _list_bins(
    binned: BinnedData, n_rows: int, scratch: SplitScratch, histogram: Histogram, slot: int, gain: float
) -> Split:
    """Return the split that a slot's best cut stands for."""
    last_left, missing_left, _, n_present = scratch.cuts[slot]
    histograms, bins, order = scratch.histograms, scratch.bins, scratch.orders[histogram.start :]
    feature = signed(histograms.features[slot])
    if binned.categorical[feature]:
        for rank in range(histogram.size):
            no_unroll()
            bins[rank] = bin_at_position(histograms, slot, binned, n_rows, order[rank])
        return Split(gain, feature, bins[: histogram.size], last_left + 1)
    first_right, left_rows = last_left + 1, rows_before(histogram, last_left + 1)
    while rows_before(histogram, first_right + 1) == left_rows:
        first_right += 1
    n_missing = n_rows - rows_before(histogram, n_present)
    missing_right = (n_missing > 0) & (left_rows + n_missing < n_rows) & (not missing_left)
    if is_wide(binned, feature):
        last_left, first_right = signed(order[last_left]), signed(order[first_right])
    bins[0] = bins[3] = binned.n_bins[feature] - 1
    bins[1] = bin_at_position(histograms, slot, binned, n_rows, last_left)
    bins[2] = bin_at_position(histograms, slot, binned, n_rows, first_right)
    return Split(gain, feature, bins[1 - missing_left : 3 + missing_right], 1 + missing_left)
