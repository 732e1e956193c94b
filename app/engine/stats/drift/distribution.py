"""Summarise a training column for its model: row counts in a few bins, and a baseline for drift."""

from dataclasses import dataclass, replace

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.data import Column
from app.engine.stats.drift.baseline import Baseline, just_above
from app.engine.stats.drift.population import Histogram, Population
from app.engine.stats.drift.shift import COMMON_SHARE
from app.engine.stats.metrics import Counts

MIN_CATEGORY_ROWS = 30
"""Among many categories, one with fewer rows may be among the commonest by luck, and then seem to shrink."""

_NUMERIC_BINS = 10
_CATEGORY_BINS = 20
# For the rare categories of a column, or for the numbers beside its common values.
_MAX_MINOR_BINS, _MIN_MINOR_ROWS, _MIN_MINOR_SHARE = 5, 10, 0.015
_SAMPLE_ROWS = 50_000
# A few large groups, such as branches, still say much about a column that varies within them.
_MAX_DESIGN_EFFECT = 10


@dataclass(frozen=True)
class Distribution:
    """A distribution counts a column's rows by bin, unweighted. The last bin is for missing values.

    A numeric value falls below the first edge, between two, or from the last on. The commonest categories
    have a bin each, and the others share the next.
    """

    edges: list[float]
    categories: list[int] | None
    """The codes that have a bin of their own, in order. None for a numeric column."""
    counts: list[int]
    baseline: Baseline | None = None
    """None in the models of version 0.1.0."""

    def __post_init__(self) -> None:
        if isinstance(stored := self.__dict__["baseline"], dict):  # as read from JSON
            object.__setattr__(self, "baseline", Baseline(**stored))

    @property
    def missing_share(self) -> float:
        return self.counts[-1] / sum(self.counts)

    def count(self, values: Column) -> Counts:
        """Return how many of `values` fall in each bin. NaN is missing, and so is the category code -1.

        The counts of several chunks add up to those of the whole.
        """
        if self.categories is None:
            bins = np.searchsorted(self.edges, values[~np.isnan(values)], side="right")
            counts = np.bincount(bins, minlength=len(self.edges) + 1)
        else:
            present = values[values >= 0].astype(np.intp)
            own = np.bincount(present, minlength=max(self.categories, default=0) + 1)[self.categories]
            counts = np.append(own, len(present) - own.sum())
        return np.append(counts, len(values) - counts.sum())


def describe_column(values: Column, is_categorical: bool, population: Population) -> Distribution:
    """Return the distribution of a column that has a value for each row of `population`."""
    return (_describe_categorical if is_categorical else _describe_numeric)(values, population)


def quantile_starts(ordered: Column, n_bins: int, weights: FloatArray | None = None) -> Counts:
    """Return where each bin but the first starts: at the change of value that is nearest to its quantile."""
    changes = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if len(changes) < n_bins:
        return changes
    below = changes if weights is None else np.cumsum(weights)[changes - 1]
    quantiles = np.arange(1, n_bins) * (len(ordered) if weights is None else weights.sum()) / n_bins
    return np.unique(changes[np.searchsorted((below[:-1] + below[1:]) / 2, quantiles)])


def _describe_numeric(values: Column, population: Population) -> Distribution:
    ordered = _sort_present(values)

    def count(edges: list[float]) -> Counts:
        return np.diff([0, *np.searchsorted(ordered, edges), len(ordered), len(values)])

    deciles = _deciles(ordered)
    sample = _sort_present(values[population.sample(_SAMPLE_ROWS)]) if population.is_weighted else ordered
    edges = _edges_around_common_values(sample, _usable_size(population) * len(ordered) / len(values))
    bins = Baseline(edges or (deciles if sample is ordered else _deciles(sample)), None, [], [])
    baseline = bins.with_histogram(
        Histogram.of_counts(count(bins.edges))
        if population.is_simple
        else population.histogram(bins.find_bins(values), bins.n_bins)
    )
    if len(ordered):
        baseline = baseline.with_range(ordered.item(0), ordered.item(-1))
    return Distribution(deciles, None, count(deciles).tolist(), baseline)


def _sort_present(values: Column) -> FloatArray:
    ordered = np.sort(values.astype(np.float64, copy=False))
    return ordered[: ordered.searchsorted(np.nan)]  # NaN sorts last


def _deciles(ordered: FloatArray) -> list[float]:
    """Return the edges of about ten bins of equal size. Equal values always share a bin."""
    return list(ordered[quantile_starts(ordered, _NUMERIC_BINS)].tolist())


def _edges_around_common_values(ordered: FloatArray, n_effective: float) -> list[float] | None:
    """Return edges with a bin for each dominant value and a few for the rest, or None if none dominates.

    Deciles would put all the other values in one bin. `n_effective` is the effective sample size of
    `ordered`.
    """
    candidates = np.unique(ordered[len(ordered) // 16 :: len(ordered) // 8 + 1])
    sizes = np.searchsorted(ordered, candidates, side="right") - np.searchsorted(ordered, candidates)
    is_common = sizes >= COMMON_SHARE * len(ordered)
    if sizes[is_common].sum() <= len(ordered) / 2:
        return None
    common = candidates[is_common].tolist()
    others = ordered[~np.isin(ordered, common)]
    if np.count_nonzero(np.diff(others)) + len(common) < _NUMERIC_BINS:  # every value has a bin anyway
        return None
    share = len(others) / len(ordered)
    n_bins = int(min(share * n_effective / _MIN_MINOR_ROWS, share / _MIN_MINOR_SHARE, _MAX_MINOR_BINS))
    minor_edges = others[quantile_starts(others, max(n_bins, 2))].tolist()
    # Where a common value ends the range, the others' own end shows whether they move towards it.
    if common[0] < others[0]:
        minor_edges.append(others.item(0))
    if common[-1] > others[-1]:
        minor_edges.append(others.item(-1))
    return sorted({*common, *map(just_above, common), *minor_edges})


def _describe_categorical(values: Column, population: Population) -> Distribution:
    shifted_codes = values.astype(np.intp) + 1  # the missing values get code 0
    n_missing, *_ = all_counts = np.bincount(shifted_codes)
    counts = all_counts[1:]
    commonest = _commonest(counts)
    row_counts = [*counts[commonest].tolist(), int(counts.sum() - counts[commonest].sum()), int(n_missing)]

    shares = population.shares(shifted_codes, len(all_counts))[1:]
    n_groups = population.count_groups(shifted_codes, len(all_counts))[1:]
    bins = _category_bins(shares * _usable_size(population))
    histogram = population.histogram(bins.find_bins(values), bins.n_bins)
    singletons = np.bincount(
        bins.find_bins(np.arange(len(counts), dtype=np.int32)), shares * (n_groups == 1), bins.n_bins
    )
    # Good and Turing's estimate is less exact than a count: categories seen twice add to its variance.
    n_once, n_twice = np.count_nonzero(n_groups == 1) + 1, np.count_nonzero(n_groups == 2)
    histogram.sizes[-2] *= n_once / (n_once + 2 * n_twice)
    baseline = replace(bins.with_histogram(histogram), singletons=singletons.tolist())
    return Distribution([], commonest.tolist(), row_counts, baseline)


def _commonest(sizes: Counts | FloatArray) -> Counts:
    return np.sort(np.argsort(-sizes, kind="stable")[:_CATEGORY_BINS])


def _category_bins(sizes: FloatArray) -> Baseline:
    """Return the bins for categories with these effective numbers of rows.

    The rare ones are divided by their names' order, which unlike their sizes owes nothing to luck.
    """
    own = _commonest(sizes)
    if len(own) == len(sizes):
        return Baseline([], own.tolist(), [], [])
    own = own[sizes[own] >= MIN_CATEGORY_ROWS]
    rare = np.delete(np.arange(len(sizes), dtype=np.int32), own)
    total = sizes[rare].sum()
    n_bins = int(min(total / MIN_CATEGORY_ROWS, total / sizes.sum() / _MIN_MINOR_SHARE, _MAX_MINOR_BINS))
    starts = np.append(0, quantile_starts(rare, max(n_bins, 1), sizes[rare]))
    return Baseline(rare[starts].tolist(), own.tolist(), [], [])


def _usable_size(population: Population) -> float:
    """Return the sample size by which the number of bins is chosen."""
    return max(population.size, population.n_rows / _MAX_DESIGN_EFFECT)
