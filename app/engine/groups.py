"""Groups of rows that are not independent, such as duplicates or the loans of one customer.

Groups are given as a number for each row, or as None if all rows are independent.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray


def renumber_groups(groups: IntArray | None) -> IntArray | None:
    """Return the groups numbered from 0 without gaps, or None if each has only one row."""
    if groups is None:
        return None
    is_used = np.bincount(groups) > 0
    return None if is_used.sum() == len(groups) else (is_used.cumsum() - 1).astype(np.int32)[groups]


def take_groups(groups: IntArray | None, rows: slice | BoolArray | NDArray[np.intp]) -> IntArray | None:
    """Return the groups of the chosen rows, renumbered."""
    return None if groups is None else renumber_groups(groups[rows])


def count_groups(groups: IntArray | None, n_rows: int) -> int:
    """Return the number of groups. Without groups, each row is one."""
    return n_rows if groups is None else int(np.count_nonzero(np.bincount(groups)))


def merge_groups(first: IntArray | None, second: IntArray | None) -> IntArray | None:
    """Return the finest grouping that keeps every group of `first` and of `second` together."""
    if first is None or second is None:
        return second if first is None else first
    # Each group of `first` is linked to one other that shares a group of `second` with it.
    member = np.empty(second.max() + 1, np.int32)
    member[second] = first
    links, parent = np.stack([first, member[second]]), np.arange(first.max() + 1, dtype=np.int32)
    while (links := links[:, links[0] != links[1]]).size:
        np.minimum.at(parent, links.max(axis=0), links.min(axis=0))
        while not np.array_equal(grandparent := parent[parent], parent):
            parent = grandparent
        links = parent[links]
    return renumber_groups(parent[first])


def design_effect(groups: IntArray | None, target: FloatArray, n_classes: int, weights: FloatArray) -> float:
    """Return how many rows carry as much information on the target as one independent row (Kish, 1965).

    It is 2 for a table that was duplicated once, and near 1 if the rows of a group have unrelated targets.
    """
    if groups is None:
        return 1.0
    weights = weights / weights.max()
    of_groups = of_rows = 0.0
    for values in (target == label for label in range(n_classes)) if n_classes else [target]:
        residuals = weights * (values - np.average(values, weights=weights))
        of_groups += float(np.sum(np.bincount(groups, residuals) ** 2))
        of_rows += float(np.sum(residuals**2))
    return max(of_groups / of_rows, 1.0) if of_rows else 1.0


def correlation_within_groups(groups: IntArray, values: FloatArray, weights: FloatArray) -> float:
    """Return how alike a group's values are: 1 if each group has only one, and about 0 if they are random."""
    deviations = weights * (values - np.average(values, weights=weights))

    def sum_over_pairs(amounts: FloatArray) -> float:
        return float(np.sum(np.bincount(groups, amounts) ** 2 - np.bincount(groups, amounts**2)))

    most = sum_over_pairs(np.abs(deviations))
    return min(max(sum_over_pairs(deviations) / most, 0.0), 1.0) if most > 0 else 1.0


class _Strata(NamedTuple):
    """These arrays describe each group for stratified sampling."""

    sizes: IntArray
    stratum: IntArray  # the rarest of its rows' classes, as a rank by rarity


def _stratify(groups: IntArray, classes: IntArray) -> _Strata:
    sizes, rarity = np.bincount(groups), np.bincount(classes).argsort(kind="stable").argsort()
    stratum = np.full(len(sizes), rarity.max())
    np.minimum.at(stratum, groups, rarity[classes])
    return _Strata(sizes.astype(np.int32), stratum.astype(np.int32))


def assign_group_folds(groups: IntArray, classes: IntArray, n_folds: int, seed: int) -> IntArray:
    """Return a fold for each row. Folds hold whole groups, and about even shares of each class."""
    sizes, stratum = _stratify(groups, classes)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    order = order[np.lexsort((-sizes[order], stratum[order]))]
    folds = np.empty(len(sizes), np.int32)
    folds[order] = np.arange(len(order)) % n_folds
    return folds[groups]


def draw_group_holdout(groups: IntArray, classes: IntArray, fraction: float, seed: int) -> BoolArray:
    """Return a row mask of whole groups that hold about `fraction` of each class, never all of one."""
    sizes, stratum = _stratify(groups, classes)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    drawn, shortfall = np.zeros(len(sizes), np.bool_), 0.0
    for each in np.unique(stratum[order]):
        own = order[stratum[order] == each]
        quota = fraction * sizes[own].sum() + shortfall
        # A group that would fill the holdout by itself would be all that is measured.
        own = own[sizes[own] <= max(quota / 2, 2 * np.median(sizes[own]))]
        own = own[sizes[own].cumsum() - sizes[own] / 2 < quota]
        drawn[own], shortfall = True, quota - sizes[own].sum()
    for label in np.setdiff1d(classes, classes[~drawn[groups]]):
        drawn[groups[np.argmax(classes == label)]] = False
    return drawn[groups]
