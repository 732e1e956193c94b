"""Choose a node's split from histograms: draw features, and keep the one whose best split gains most.

This is where a forest picks its splits. Missing values are tried in both children, and go where they gain
more.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray, UInt8Array, UInt32Array
from app.engine.compiled.intrinsics import aligned_zeros
from app.engine.compiled.jit import generic, inline, unsigned
from app.engine.compiled.random import random_below
from app.engine.growing.binning import BinnedData
from app.engine.growing.categorical import (
    CategoryScratch,
    empty_category_scratch,
    gain_shrinkage,
    move_best_group_first,
    sort_by_target,
)
from app.engine.growing.criteria import Criterion, MonotoneConstraint, best_split_position
from app.engine.growing.histograms import (
    BinStats,
    Histograms,
    Rows,
    build_histograms,
    clear_bins,
    empty_bin_list,
    empty_histograms,
    list_slot_bins,
)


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
    """A split sends `bins[:n_left_bins]` to the left child, and the other listed bins to the right."""

    gain: float
    feature: int
    bins: UInt32Array
    n_left_bins: int


class SplitContext(NamedTuple):
    """This is the input for finding a node's best split on one feature."""

    binned: BinnedData
    split_params: SplitParams
    feature: int
    total: FloatArray
    sum_of_squares: float
    bin_list: UInt32Array  # the non-empty bins go here, from index 1 on
    categories: CategoryScratch


class SplitScratch(NamedTuple):
    """One thread reuses these buffers for every split search."""

    histograms: Histograms
    categories: CategoryScratch
    bin_lists: UInt32Array  # [2, bin]: the best split's, and the one being tried
    left: FloatArray
    swaps: IntArray
    goes_right: UInt8Array  # per bin


def empty_split_scratch(binned: BinnedData, n_classes: int) -> SplitScratch:
    """Return the buffers that one thread needs to search `binned` for splits."""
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
def find_split(
    binned: BinnedData, split_params: SplitParams, features: IntArray, node: Node, scratch: SplitScratch
) -> Split:
    """Return the best split on `max_features` of `features`. More are drawn until one is not constant."""
    histograms = scratch.histograms
    best = Split(0.0, -1, scratch.bin_lists[0, :0], 0)
    spare_list = n_drawn = n_varying = 0
    # No split of two rows beats another, so they try a feature at a time and take the first that parts them.
    is_pair = len(node.rows.index) == 2
    while n_drawn < len(features) and (n_drawn < split_params.max_features or n_varying == 0):
        n_slots, last_draw = 0, min(max(split_params.max_features, n_drawn + 1), len(features))
        while n_drawn < last_draw and n_slots < (1 if is_pair else histograms.n_slots):
            drawn = _draw_feature(features, n_drawn, split_params.shuffle, node.seed, scratch.swaps)
            n_drawn += 1
            histograms.features[unsigned(n_slots)] = drawn
            n_slots += not node.constant[unsigned(drawn)]
        build_histograms(histograms, n_slots, binned, node.rows, node.target_offset)
        for slot in range(n_slots):
            feature, bin_list = unsigned(histograms.features[slot]), scratch.bin_lists[spare_list]
            context = SplitContext(
                binned, split_params, feature, node.total, node.sum_of_squares, bin_list, scratch.categories
            )
            split = split_slot(context, scratch, slot, node.rows)
            node.constant[feature] = len(split.bins) == 1
            n_varying += len(split.bins) > 1
            if split.gain > best.gain:
                best, spare_list = split, 1 - spare_list
        if is_pair and best.gain > 0:
            break
    _undo_draws(features, n_drawn, scratch.swaps)
    return best


@inline
def mark_children(split: Split, goes_right: UInt8Array) -> None:
    """Set `goes_right[bin]` for each bin of the split."""
    for position in range(len(split.bins)):
        goes_right[split.bins[position]] = position >= split.n_left_bins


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
        _swap(features, unsigned(drawn), unsigned(swaps[unsigned(drawn)]))


@generic
def split_slot(context: SplitContext, scratch: SplitScratch, slot: int, rows: Rows) -> Split:
    """Return the best split on the feature in `slot`, and clear its histogram."""
    return split_histogram(context, scratch, slot, len(rows.index))


@inline
def split_histogram(context: SplitContext, scratch: SplitScratch, slot: int, n_rows: int) -> Split:
    """Return the best split of the float histogram in `slot`, and clear it."""
    histograms = scratch.histograms
    count = list_slot_bins(histograms, slot, context.binned, n_rows, context.bin_list[1:])
    return split_bins(context, histograms.bin_stats[slot * histograms.slot_size :], count, scratch.left)


@inline
def split_bins(context: SplitContext, bin_stats: BinStats, count: int, left: FloatArray) -> Split:
    """Return the best split of the `count` bins in `context.bin_list`, and clear their statistics.

    The split lists one bin if the feature is constant here, and none if its categories differ only by chance.
    `left` is scratch space for one set of statistics.
    """
    binned, split_params, feature, total, sum_of_squares, bin_list, categories = context
    criterion = split_params.criterion
    bins = bin_list[1 : count + 1]
    missing_bin = binned.n_bins[feature] - 1
    shrinkage, n_orders = 1.0, 1
    if count == 1:
        n_orders = 0
    elif binned.categorical[feature]:
        if missing_bin > split_params.many_categories:
            shrinkage = gain_shrinkage(bin_stats, bins, total, sum_of_squares)
        if shrinkage == 0:
            n_orders = 0
        elif criterion.n_classes > 2 and count <= split_params.max_exhaustive:
            move_best_group_first(criterion, bin_stats, bins, total, left)
        else:
            sort_by_target(categories, bin_stats, bins, total)
    elif bins[count - 1] == missing_bin:
        bin_list[0], n_orders = missing_bin, 2  # missing values are tried last, and then first

    best = Split(0.0, np.int64(feature), bins[: count * (shrinkage > 0)], 0)  # type: ignore[arg-type]
    for order in range(n_orders):
        ordered = bin_list[1 - order : count + 1 - order]
        constraint = MonotoneConstraint(
            split_params.monotone_constraints[feature], count - 1 if n_orders - order == 2 else 0
        )
        gain, n_left_bins = best_split_position(criterion, bin_stats, ordered, total, left, constraint)
        # Missing values alone on the left is the split that the first order already tried.
        if gain * shrinkage > best.gain and (order == 0 or n_left_bins > 1):
            best = Split(gain * shrinkage, best.feature, ordered, n_left_bins)
    clear_bins(bin_stats, len(left), bins)
    return best
