"""Group categories: merge the two most alike repeatedly, and keep the best stage by gain ratio."""

import math
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt32Array
from app.engine.compiled.jit import inline
from app.engine.learners.c50.tree.entropy import (
    ROUNDING,
    NonMissingHistogram,
    bin_weight,
    class_weight,
    information,
    x_log_x,
)

MAX_CHILDREN = 255
_MIN_OPEN_GROUPS = 16
# Like a threshold, a grouping is penalised for being one of many: each merged category by this multiple of
# the information that names its group, and each child past the second by this many nats.
_MERGE_PENALTY, _CHILD_PENALTY = 1.5, 2.0


class Groups(NamedTuple):
    """This is the state of the merging. Categories join one at a time, so that the work is linear."""

    classes: FloatArray  # [group, class]
    weight: FloatArray
    information: FloatArray
    head: IntArray  # the position of the category that stands for the group
    loss: FloatArray  # [group, earlier group]: the gain that merging them would lose
    merges: IntArray  # [step, (absorbed head, kept head)]
    child: IntArray  # per category


class Grouping(NamedTuple):
    """This is the evaluation of one division of the categories among children."""

    gain: float
    penalty: float
    split_parts: float  # x log x of each child's weight, summed
    n_children: int


def empty_groups(max_categories: int, n_classes: int, merge_freely: bool) -> Groups:
    """Return the buffers for grouping up to `max_categories` categories."""
    max_open = min(max(_MIN_OPEN_GROUPS, n_classes), MAX_CHILDREN) if merge_freely else MAX_CHILDREN
    size = min(max_open, max_categories) + 1
    return Groups(
        classes=np.empty((size, n_classes)),
        weight=np.empty(size),
        information=np.empty(size),
        head=np.empty(size, np.int32),
        loss=np.empty((size, size)),
        merges=np.empty((max_categories, 2), np.int32),
        child=np.empty(max_categories, np.int32),
    )


@inline
def best_grouping(
    known: NonMissingHistogram, min_cases: float, merge_freely: bool, groups: Groups
) -> Grouping:
    """Return the best grouping, and write each bin's child to `groups.child`. Child 0 is the heaviest.

    The result has no children if no grouping gains more than its penalty.
    """
    n_categories, max_open = len(known.bins), len(groups.head) - 1
    will_merge = merge_freely or n_categories > max_open
    best, best_ratio, best_heaviest = Grouping(0.0, 0.0, 0.0, 0), 0.0, 0
    # Merging only loses gain, and no grouping has a lower penalty than one into two. So most are skipped.
    min_penalty = _penalty(n_categories, 2)
    if n_categories > 2 and _ungrouped_gain(known, groups) <= min_penalty:
        return best
    n_joined = n_groups = 0
    while True:
        if n_joined < n_categories and n_groups <= max_open:
            changed = n_groups
            _open_group(known, n_joined, groups, changed)
            n_joined, n_groups = n_joined + 1, n_groups + 1
        else:
            changed = _merge_closest(groups, n_groups, len(known.labels), n_joined - n_groups)
            n_groups -= 1
        if will_merge and n_categories > 2 and (n_groups > 2 or n_joined < n_categories):
            _update_merge_losses(groups, n_groups, len(known.labels), changed)
        if n_joined < n_categories or n_groups > max_open:
            continue
        stage, heaviest = _evaluate_stage(known, groups, n_groups, min_cases)
        ratio = (stage.gain - stage.penalty - ROUNDING) / (x_log_x(known.weight) - stage.split_parts)
        if stage.n_children and ratio > best_ratio:
            best, best_ratio, best_heaviest = stage, ratio, heaviest
        if n_groups <= 2 or not merge_freely or stage.gain <= min_penalty:
            break
    if best.n_children:
        _number_children(groups, n_categories, best.n_children, best_heaviest)
    return best


@inline
def one_child_per_category(known: NonMissingHistogram, min_cases: float, groups: Groups) -> Grouping:
    """Return the grouping that gives each of a few categories its own child, whatever its penalty."""
    n_categories = len(known.bins)
    for position in range(n_categories):
        _open_group(known, position, groups, position)
    stage, heaviest = _evaluate_stage(known, groups, n_categories, min_cases)
    _number_children(groups, n_categories, n_categories, heaviest)
    return stage


@inline
def _penalty(n_categories: int, n_groups: int) -> float:
    return _MERGE_PENALTY * (n_categories - n_groups) * math.log(n_groups) + _CHILD_PENALTY * (n_groups - 2)


@inline
def _ungrouped_gain(known: NonMissingHistogram, groups: Groups) -> float:
    gain = known.information
    for position in range(len(known.bins)):
        _open_group(known, position, groups, 0)
        gain -= groups.information[0]
    return gain


@inline
def _open_group(known: NonMissingHistogram, position: int, groups: Groups, group: int) -> None:
    classes = groups.classes[group, : len(known.labels)]
    for entry in range(len(classes)):
        classes[entry] = class_weight(known.bin_stats, known.width, known.bins[position], known.labels[entry])
    groups.weight[group], groups.information[group] = bin_weight(known, position), information(classes)
    groups.head[group] = position


@inline
def _update_merge_losses(groups: Groups, n_groups: int, n_labels: int, group: int) -> None:
    for other in range(n_groups):
        if other != group:
            merged = x_log_x(groups.weight[group] + groups.weight[other])
            for entry in range(n_labels):
                merged -= x_log_x(groups.classes[group, entry] + groups.classes[other, entry])
            loss = merged - groups.information[group] - groups.information[other]
            groups.loss[group, other] = groups.loss[other, group] = loss


@inline
def _merge_closest(groups: Groups, n_groups: int, n_labels: int, step: int) -> int:
    """Merge the two most alike groups, fill the gap with the last one, and return the merged one."""
    min_loss, kept, absorbed, last = np.inf, 0, 1, n_groups - 1
    for group in range(1, n_groups):
        for other in range(group):
            if groups.loss[group, other] < min_loss - ROUNDING:
                min_loss, kept, absorbed = groups.loss[group, other], other, group
    groups.merges[step, 0], groups.merges[step, 1] = groups.head[absorbed], groups.head[kept]
    groups.information[kept] += groups.information[absorbed] + min_loss
    groups.weight[kept] += groups.weight[absorbed]
    for entry in range(n_labels):
        groups.classes[kept, entry] += groups.classes[absorbed, entry]
        groups.classes[absorbed, entry] = groups.classes[last, entry]
    groups.weight[absorbed], groups.information[absorbed] = groups.weight[last], groups.information[last]
    groups.head[absorbed] = groups.head[last]
    for other in range(last):
        groups.loss[absorbed, other] = groups.loss[other, absorbed] = groups.loss[last, other]
    return kept


@inline
def _evaluate_stage(
    known: NonMissingHistogram, groups: Groups, n_groups: int, min_cases: float
) -> tuple[Grouping, int]:
    """Return the split into the current groups, and the heaviest one's head. Two must have `min_cases`."""
    gain, split_parts, n_large, heaviest = known.information, 0.0, 0, 0
    for group in range(n_groups):
        gain -= groups.information[group]
        split_parts += x_log_x(groups.weight[group])
        n_large += groups.weight[group] >= min_cases - ROUNDING
        if groups.weight[group] > groups.weight[heaviest]:
            heaviest = group
    return Grouping(gain, _penalty(len(known.bins), n_groups), split_parts, n_groups * (n_large >= 2)), int(
        groups.head[heaviest]
    )


@inline
def _number_children(groups: Groups, n_categories: int, n_children: int, heaviest: int) -> None:
    """Number the heads that were left at the chosen stage, then undo the merges that led there."""
    child, n_merges = groups.child, n_categories - n_children
    for position in range(n_categories):
        child[position] = position != heaviest
    for step in range(n_merges):
        child[groups.merges[step, 0]] = 0
    n_numbered = 0
    for position in range(n_categories):
        n_numbered += child[position]
        child[position] *= n_numbered
    for step in range(n_merges - 1, -1, -1):
        child[groups.merges[step, 0]] = child[groups.merges[step, 1]]


@inline
def list_pairs(groups: Groups, bins: UInt32Array, pairs: IntArray) -> None:
    """Write each bin's category and child to `pairs`, as [position, (category, child)]."""
    for position in range(len(bins)):
        pairs[position, 0], pairs[position, 1] = bins[position], groups.child[position]
