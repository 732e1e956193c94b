"""Group categories: merge the two most alike again and again, and keep the stage of best gain ratio."""

import math
from typing import NamedTuple

import numpy as np

from app.engine.c50.information import ROUNDING, Known, bin_weight, class_weight, information, x_log_x
from app.engine.jit import Floats, Indices, Ints, inline

MAX_CHILDREN = 255
_FEWEST_OPEN_GROUPS = 16
# As a threshold pays for being one of many, so a merged category pays for naming its group, this many
# times over. Each child past the second pays too, in nats.
_MERGE_COST, _CHILD_COST = 1.5, 2.0


class Groups(NamedTuple):
    """The groups so far. Categories join one at a time, so that the work is linear in their number."""

    classes: Floats  # [group, class]
    weight: Floats
    information: Floats
    head: Ints  # the position of the category that stands for the group
    loss: Floats  # [group, earlier group]: the gain that merging them would lose
    merges: Ints  # [step, (head that goes, head that stays)]
    child: Ints  # per category


class Grouping(NamedTuple):
    gain: float
    cost: float
    split_parts: float  # x log x of each child's weight, summed
    n_children: int


def empty_groups(most_categories: int, n_classes: int, merge_freely: bool) -> Groups:
    most_open = min(max(_FEWEST_OPEN_GROUPS, n_classes), MAX_CHILDREN) if merge_freely else MAX_CHILDREN
    size = min(most_open, most_categories) + 1
    return Groups(
        classes=np.empty((size, n_classes)),
        weight=np.empty(size),
        information=np.empty(size),
        head=np.empty(size, np.int32),
        loss=np.empty((size, size)),
        merges=np.empty((most_categories, 2), np.int32),
        child=np.empty(most_categories, np.int32),
    )


@inline
def best_grouping(known: Known, min_cases: float, merge_freely: bool, groups: Groups) -> Grouping:
    """Set `groups.child` for each of the bins. Child 0 is the heaviest. No children: no grouping pays."""
    n_categories, most_open = len(known.bins), len(groups.head) - 1
    will_merge = merge_freely or n_categories > most_open
    best, best_ratio, best_heaviest = Grouping(0.0, 0.0, 0.0, 0), 0.0, 0
    # Merging only loses gain, and no grouping costs less than one into two. So most need not be tried.
    least_cost = _cost(n_categories, 2)
    if n_categories > 2 and _gain_of_all_apart(known, groups) <= least_cost:
        return best
    n_joined = n_groups = 0
    while True:
        if n_joined < n_categories and n_groups <= most_open:
            changed = n_groups
            _open_group(known, n_joined, groups, changed)
            n_joined, n_groups = n_joined + 1, n_groups + 1
        else:
            changed = _merge_closest(groups, n_groups, len(known.labels), n_joined - n_groups)
            n_groups -= 1
        if will_merge and n_categories > 2 and (n_groups > 2 or n_joined < n_categories):
            _price_merges(groups, n_groups, len(known.labels), changed)
        if n_joined < n_categories or n_groups > most_open:
            continue
        stage, heaviest = _rate_stage(known, groups, n_groups, min_cases)
        ratio = (stage.gain - stage.cost - ROUNDING) / (x_log_x(known.weight) - stage.split_parts)
        if stage.n_children and ratio > best_ratio:
            best, best_ratio, best_heaviest = stage, ratio, heaviest
        if n_groups <= 2 or not merge_freely or stage.gain <= least_cost:
            break
    if best.n_children:
        _number_children(groups, n_categories, best.n_children, best_heaviest)
    return best


@inline
def all_apart(known: Known, min_cases: float, groups: Groups) -> Grouping:
    """Give each of a few categories a child of its own, whatever that costs."""
    n_categories = len(known.bins)
    for position in range(n_categories):
        _open_group(known, position, groups, position)
    stage, heaviest = _rate_stage(known, groups, n_categories, min_cases)
    _number_children(groups, n_categories, n_categories, heaviest)
    return stage


@inline
def _cost(n_categories: int, n_groups: int) -> float:
    return _MERGE_COST * (n_categories - n_groups) * math.log(n_groups) + _CHILD_COST * (n_groups - 2)


@inline
def _gain_of_all_apart(known: Known, groups: Groups) -> float:
    gain = known.information
    for position in range(len(known.bins)):
        _open_group(known, position, groups, 0)
        gain -= groups.information[0]
    return gain


@inline
def _open_group(known: Known, position: int, groups: Groups, group: int) -> None:
    classes = groups.classes[group, : len(known.labels)]
    for entry in range(len(classes)):
        classes[entry] = class_weight(known.tallies, known.width, known.bins[position], known.labels[entry])
    groups.weight[group], groups.information[group] = bin_weight(known, position), information(classes)
    groups.head[group] = position


@inline
def _price_merges(groups: Groups, n_groups: int, n_labels: int, group: int) -> None:
    for other in range(n_groups):
        if other != group:
            merged = x_log_x(groups.weight[group] + groups.weight[other])
            for entry in range(n_labels):
                merged -= x_log_x(groups.classes[group, entry] + groups.classes[other, entry])
            loss = merged - groups.information[group] - groups.information[other]
            groups.loss[group, other] = groups.loss[other, group] = loss


@inline
def _merge_closest(groups: Groups, n_groups: int, n_labels: int, step: int) -> int:
    """Merge two groups, fill the gap with the last one, and return the merged one."""
    least, stays, goes, last = np.inf, 0, 1, n_groups - 1
    for group in range(1, n_groups):
        for other in range(group):
            if groups.loss[group, other] < least - ROUNDING:
                least, stays, goes = groups.loss[group, other], other, group
    groups.merges[step, 0], groups.merges[step, 1] = groups.head[goes], groups.head[stays]
    groups.information[stays] += groups.information[goes] + least
    groups.weight[stays] += groups.weight[goes]
    for entry in range(n_labels):
        groups.classes[stays, entry] += groups.classes[goes, entry]
        groups.classes[goes, entry] = groups.classes[last, entry]
    groups.weight[goes], groups.information[goes] = groups.weight[last], groups.information[last]
    groups.head[goes] = groups.head[last]
    for other in range(last):
        groups.loss[goes, other] = groups.loss[other, goes] = groups.loss[last, other]
    return stays


@inline
def _rate_stage(known: Known, groups: Groups, n_groups: int, min_cases: float) -> tuple[Grouping, int]:
    """The split into these groups, and the head of the heaviest. Two of them must have `min_cases`."""
    gain, split_parts, n_large, heaviest = known.information, 0.0, 0, 0
    for group in range(n_groups):
        gain -= groups.information[group]
        split_parts += x_log_x(groups.weight[group])
        n_large += groups.weight[group] >= min_cases - ROUNDING
        if groups.weight[group] > groups.weight[heaviest]:
            heaviest = group
    return Grouping(gain, _cost(len(known.bins), n_groups), split_parts, n_groups * (n_large >= 2)), int(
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
def list_pairs(groups: Groups, bins: Indices, pairs: Ints) -> None:
    """Write [position, (category, child)]."""
    for position in range(len(bins)):
        pairs[position, 0], pairs[position, 1] = bins[position], groups.child[position]
