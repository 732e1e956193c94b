"""The loop of boosting: grow each tree best-first, by a team of threads.

The leader takes the decisions, and the team does each step that reads the rows. A search is divided by
columns, so no histograms are merged. The other steps are divided by rows.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import UInt8Array
from app.engine.compiled import team
from app.engine.compiled.byte_masks import MASK_BITS
from app.engine.compiled.jit import inline, kernel, outlined, signed
from app.engine.compiled.random import random_bits
from app.engine.learners.boosting import gradients, histograms, splitter
from app.engine.learners.boosting.partition import partition, undo_partition
from app.engine.learners.boosting.state import (
    IN_BAG,
    LEFT,
    NO_ROWS,
    RIGHT,
    SQUARED_ERROR,
    GrownTrees,
    Growth,
    Record,
    Records,
    Rows,
    Scratch,
    Table,
    hessian_of,
    share_of,
)

_PREDICT, _MEASURE, _START, _SEARCH, _PARTITION, _UNDO, _UPDATE = map(signed, range(7))
_N_TOTALS = 3
_MIN_HESSIAN = 1e-3
_MIN_SCORE = 1e-3  # a lower one comes from rounding
# A few rows with this many times the hessian that their leaf needs are no reason to ask more of other splits.
_HEAVY_ROWS = 4
# Where the hessian all but vanishes, a Newton step in log odds would overshoot without limit.
_MAX_LOG_ODDS_STEP = 10.0


class Workspace(NamedTuple):
    """This is all that a team shares. `settings` and `step` have one record each."""

    settings: Records
    step: Records
    table: Table
    rows: Rows
    growth: Growth
    scratch: Scratch
    trees: GrownTrees
    signals: team.Signals
    stop_flag: UInt8Array


@kernel
def work(space: Workspace, member: int, first_tree: int, end_tree: int) -> None:
    """As member 0, grow a range of trees. As any other, help with each step until dismissed."""
    if member:
        number = team.await_step(space.signals, signed(0))
        while number != team.DISMISSED:
            _do_parts(space, number, member)
            number = team.await_step(space.signals, number)
        return
    for tree in range(first_tree, end_tree):
        if not space.stop_flag[0]:
            _grow_tree(space, tree)


@outlined
def _grow_tree(space: Workspace, tree: int) -> None:
    settings, step, growth = space.settings[0], space.step[0], space.growth
    splits, totals = space.trees.splits[tree], space.scratch.totals[0]
    step.tree, step.output, step.seed = tree, tree % len(space.rows.scores), random_bits(settings.seed, tree)
    if step.output == 0:
        _run(space, _PREDICT)
    _run(space, _MEASURE)
    gradients.choose_units(totals, len(space.rows.sums), step)
    _run(space, _START)
    root = growth.leaves[0]
    root.sums, root.n_rows, root.depth, root.histogram, root.seed = totals[0], totals[1], 0, 0, step.seed
    root.upper = np.inf if settings.loss == SQUARED_ERROR else _MAX_LOG_ODDS_STEP
    root.lower = -root.upper
    _open_leaf(space, signed(0))
    _search(space, signed(0), signed(0), IN_BAG)

    n_splits = 0
    while n_splits < len(splits) and not space.stop_flag[0]:
        left, right = _best_leaf(growth.best_splits[: n_splits + 1]), n_splits + 1
        if growth.best_splits[left].score <= 0:
            break
        splits[n_splits] = growth.best_splits[left]
        split, leaf = splits[n_splits], growth.leaves[left]
        split.leaf, step.split = left, n_splits
        if not space.table.columns[split.column].is_ordered:
            _write_left_bins(space, leaf, split)
        _run(space, _PARTITION)
        n_left, n_right = leaf.n_rows - totals[0], totals[0]
        if min(n_left, n_right) < settings.min_samples_leaf:
            _run(space, _UNDO)
            small = split.left_sums if n_left < n_right else leaf.sums - split.left_sums
            missing_rows = settings.min_samples_leaf - min(n_left, n_right)
            per_row = _mean_hessian(leaf, step)
            needed = 1.01 * hessian_of(small) * step.hessian_unit + missing_rows * per_row
            if needed < _HEAVY_ROWS * settings.min_samples_leaf * per_row:
                leaf.min_hessian = needed
            else:
                growth.is_sampled[left, split.column] = False
            _search(space, left, left, NO_ROWS)
            continue
        _make_children(space, split, right, n_right)
        space.table.columns[split.column].splits_left -= 1
        n_splits += 1
        if n_splits < len(splits):
            is_left = n_left < n_right
            _search(space, left if is_left else right, right if is_left else left, LEFT if is_left else RIGHT)

    space.trees.n_splits[tree] = n_splits
    for number in range(n_splits + 1):
        leaf = growth.leaves[number]
        value = splitter.leaf_value(leaf.sums, leaf.lower, leaf.upper, settings.l2, step)
        space.trees.values[tree, number] = settings.learning_rate * value
    _run(space, _UPDATE)


@inline
def _best_leaf(best_splits: Records) -> int:
    best = 0
    for leaf in range(len(best_splits)):
        if best_splits[leaf].score > best_splits[best].score:
            best = leaf
    return best


@inline
def _open_leaf(space: Workspace, number: int) -> None:
    """Draw the columns that a new leaf will try, and set the hessian that each of its children must have.

    Histograms don't count rows, so that is the hessian of `min_samples_leaf` average rows. If a partition
    then finds too few rows, it is undone and the leaf is searched again with a stricter limit.
    """
    settings, leaf = space.settings[0], space.growth.leaves[number]
    splitter.sample_columns(leaf.seed, settings.max_columns, space.growth.is_sampled[number])
    leaf.min_hessian = max(
        (settings.min_samples_leaf - 0.5) * _mean_hessian(leaf, space.step[0]), _MIN_HESSIAN
    )


@inline
def _mean_hessian(leaf: Record, step: Record) -> float:
    return float(hessian_of(leaf.sums) * step.hessian_unit / max(leaf.n_rows, 1))


@inline
def _write_left_bins(space: Workspace, leaf: Record, split: Record) -> None:
    """Order a leaf's categories as its search did, and write which of them go left."""
    bins = space.growth.histograms[leaf.histogram][histograms.bins_of(space.table, split.column)]
    search, ranks = splitter.start_search(leaf, space.settings[0], space.step[0]), space.scratch.keys[0]
    splitter.order_categories(bins, search, ranks, space.scratch.ordered_sums[0, : len(bins)])
    for word in range(len(split.left_bins)):
        split.left_bins[word] = 0
    for bin_ in range(len(bins)):
        split.left_bins[bin_ >> 5] |= (ranks[bin_] <= split.last_bin) << (bin_ & 31)
    split.missing_goes_right = ranks[0] > split.last_bin


@inline
def _make_children(space: Workspace, split: Record, right_leaf: int, n_right: int) -> None:
    """Turn the split leaf into its left child, and add the right. The larger keeps the histogram."""
    settings, step, leaves = space.settings[0], space.step[0], space.growth.leaves
    leaves[split.leaf].depth += 1
    leaves[right_leaf] = leaves[split.leaf]
    left, right, column = leaves[split.leaf], leaves[right_leaf], space.table.columns[split.column]
    left.sums, right.sums = split.left_sums, left.sums - split.left_sums
    left.n_rows, right.n_rows = left.n_rows - n_right, n_right
    left.seed, right.seed = splitter.child_seeds(left.seed)
    leaves[split.leaf if left.n_rows < n_right else right_leaf].histogram = right_leaf
    _open_leaf(space, signed(split.leaf))
    _open_leaf(space, right_leaf)
    if column.monotone and split.last_bin + 1 < column.n_bins:
        # No later split may take either side's values past the middle of the two.
        middle = splitter.leaf_value(left.sums, left.lower, left.upper, settings.l2, step) / 2
        middle += splitter.leaf_value(right.sums, left.lower, left.upper, settings.l2, step) / 2
        if column.monotone > 0:
            left.upper = right.lower = middle
        else:
            left.lower = right.upper = middle


@outlined
def _search(space: Workspace, leaf: int, sibling: int, mask: int) -> None:
    """Fill a leaf's histogram from the mask's rows, derive its sibling's, and find the best split of each.

    A leaf without a sibling is given twice.
    """
    settings, step, best_splits = space.settings[0], space.step[0], space.growth.best_splits
    step.leaves[0], step.leaves[1], step.mask = leaf, sibling, mask
    for side in range(2):
        each = space.growth.leaves[step.leaves[side]]
        can_split = each.depth < settings.max_depth and each.n_rows >= 2 * settings.min_samples_leaf
        step.is_searched[side] = can_split and (side == 0 or sibling != leaf)
        best_splits[step.leaves[side]].score = 0
    if not (step.is_searched[0] or step.is_searched[1]):
        return
    _run(space, _SEARCH)
    for part in range(team.team_size(space.signals)):
        for side in range(2):
            if space.scratch.best_splits[part, side].score > best_splits[step.leaves[side]].score:
                best_splits[step.leaves[side]] = space.scratch.best_splits[part, side]


@outlined
def _run(space: Workspace, kind: int) -> None:
    """Have the team do one step. The first row of the scratch totals then has their sums over its parts."""
    space.step[0].kind = kind
    _do_parts(space, team.announce_step(space.signals), signed(0))


@outlined
def _do_parts(space: Workspace, number: int, member: int) -> None:
    """Do the parts of a step that no other member has claimed. The leader then waits for the others."""
    n_parts, totals = team.team_size(space.signals), space.scratch.totals
    for turn in range(n_parts):
        part = (member + turn) % n_parts
        if team.claim_part(space.signals, number, part):
            if space.step[0].kind == _SEARCH:
                _search_columns(space, part, n_parts)
            else:
                _visit_rows(space, part, n_parts)
            team.finish_part(space.signals, number, part)
    if member == 0:
        team.await_parts(space.signals, number)
        for part in range(1, n_parts):
            for position in range(_N_TOTALS):
                totals[0, position] += totals[part, position]


@inline
def _visit_rows(space: Workspace, part: int, n_parts: int) -> None:
    """Do one part of a step that is divided by rows."""
    settings, step, rows, totals = space.settings[0], space.step[0], space.rows, space.scratch.totals[part]
    first_word, end_word = share_of(rows.masks.shape[1], part, n_parts)
    start, end = first_word * MASK_BITS, end_word * MASK_BITS
    if step.kind == _PREDICT:
        gradients.predict(rows, settings.loss, start, end)
    elif step.kind == _MEASURE:
        gradients.sum_magnitudes(rows, settings.loss, step.output, start, end, totals)
    elif step.kind == _START:
        totals[0], totals[1] = gradients.start_tree(rows, settings, step, start, end)
    elif step.kind == _UPDATE:
        gradients.add_leaf_values(rows, step.output, space.trees.values[step.tree], start, end)
    elif step.kind == _UNDO:
        undo_partition(space.trees.splits[step.tree, step.split].leaf, step.split + 1, rows.leaf, start, end)
    else:
        split = space.trees.splits[step.tree, step.split]
        codes, column = space.table.codes[split.column], space.table.columns[split.column]
        totals[0] = partition(codes, column, split, step.split + 1, rows.leaf, rows.masks, start, end)


@inline
def _search_columns(space: Workspace, part: int, n_parts: int) -> None:
    """Do one part of a search."""
    step, table, scratch = space.step[0], space.table, space.scratch
    leaves, tiles = space.growth.leaves, share_of(len(table.tile_starts) - 1, part, n_parts)
    filled = space.growth.histograms[leaves[step.leaves[0]].histogram]
    derived = space.growth.histograms[leaves[step.leaves[1]].histogram]
    if step.mask != NO_ROWS:
        mask, row_numbers = space.rows.masks[step.mask], scratch.row_numbers[part]
        histograms.fill_histogram(table, tiles, mask, space.rows.sums, row_numbers, filled)
    for side in range(2):
        scratch.best_splits[part, side].score = 0
    for column in range(table.tile_starts[tiles[0]], table.tile_starts[tiles[1]]):
        bins = histograms.bins_of(table, column)
        if step.mask != NO_ROWS and table.columns[column].is_ordered:
            histograms.accumulate(filled[bins])
        if step.is_searched[1]:
            histograms.subtract(derived[bins], filled[bins])
        for side in range(2):
            is_tried = step.is_searched[side] and space.growth.is_sampled[step.leaves[side], column]
            if is_tried and table.columns[column].splits_left > 0:
                _try_column(space, part, leaves[step.leaves[side]], column, scratch.best_splits[part, side])


@inline
def _try_column(space: Workspace, part: int, leaf: Record, number: int, best: Record) -> None:
    """Replace `best` by the leaf's best split on this column, if that is better."""
    settings, step, column = space.settings[0], space.step[0], space.table.columns[number]
    bins = space.growth.histograms[leaf.histogram][histograms.bins_of(space.table, number)]
    search, handicap = splitter.start_search(leaf, settings, step), column.handicap
    if not column.is_ordered:
        ordered = space.scratch.ordered_sums[part, : len(bins)]
        splitter.order_categories(bins, search, space.scratch.keys[part], ordered)
        bins, handicap = ordered, splitter.category_handicap(bins)
    gain, last_bin, missing_goes_right, left_sums = splitter.find_threshold(bins, column, search)
    score = np.sqrt(max(gain, 0.0) / step.dispersion) - handicap - _MIN_SCORE
    if score > 0:
        score += settings.random_strength * splitter.random_share(leaf.seed, number)
    if score > best.score:
        best.score, best.gain, best.left_sums = score, gain, left_sums
        best.column, best.last_bin, best.missing_goes_right = number, last_bin, missing_goes_right
