"""The bins in which new rows are compared with a training column, and the shares expected in them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.engine.arrays import FloatArray, UInt64Array
from app.engine.compiled.jit import kernel
from app.engine.compiled.sorted_search import count_at_most, search_tree
from app.engine.data import Column
from app.engine.stats.drift.population import Bins, Histogram
from app.engine.stats.drift.shift import find_minority
from app.engine.stats.metrics import Counts


@dataclass(frozen=True)
class Baseline:
    """A baseline is a column's histogram over the weighted population. The last bin is for missing values.

    A numeric value falls below the first edge, between two, or from the last on. A categorical column has the
    bins of `categories`, then a bin for the other codes from each edge on, then one for new categories.
    """

    edges: list[float]
    categories: list[int] | None
    """The codes that have a bin of their own, in order. None for a numeric column."""
    shares: list[float]
    sizes: list[float]
    """As in `Histogram`."""
    singletons: list[float] | None = None
    """Per bin, the share that is in categories seen only once. None for a numeric column."""
    filled: list[float] | None = None
    """Per bin, the share that was missing until preparation filled it. None if that wasn't recorded."""

    @property
    def n_bins(self) -> int:
        return len(self.edges) + len(self.categories or ()) + 2

    def with_histogram(self, histogram: Histogram) -> Self:
        """Return these bins with the shares and sizes of `histogram`."""
        return replace(self, shares=histogram.shares.tolist(), sizes=histogram.sizes.tolist())

    def with_range(self, low: float, high: float) -> Self:
        """Return the baseline with a bin beyond each end, if the column is constant or has a minority.

        A minority (see `find_minority`) has few bins, and values far beyond the range would pass for the
        outer ones.
        """
        if self.edges and find_minority(np.array(self.shares)) is None:
            return self
        edges, shares, sizes = list(self.edges), list(self.shares), list(self.sizes)
        if not edges or low < edges[0]:
            edges, shares, sizes = [low, *edges], [0.0, *shares], [sizes[0], *sizes]
        if edges[-1] <= high:
            edges.append(just_above(high))
            shares.insert(-1, 0.0)
            sizes.insert(-1, sizes[-2])
        return replace(self, edges=edges, shares=shares, sizes=sizes)

    def find_bins(self, values: Column) -> Bins:
        """Return the bin of each value. NaN is missing, and so is the category code -1."""
        if self.categories is None:
            bins, edges = np.empty(len(values), np.uint64), search_tree(np.array(self.edges, np.float64))
            _find_numeric_bins(edges, len(self.edges), np.require(values, np.float64, ["C", "W"]), bins)
            return bins.view(np.int64)
        codes = np.fmax(values, -1).astype(np.intp)
        n_codes = max(int(codes.max(initial=0)), *self.categories, 0) + 1
        by_code = len(self.categories) + np.searchsorted(self.edges[1:], np.arange(n_codes), side="right")
        by_code[self.categories] = np.arange(len(self.categories))
        return np.append(by_code, self.n_bins - 1)[codes]

    def count(self, values: Column) -> Counts:
        """Return how many of `values` fall in each bin."""
        return np.bincount(self.find_bins(values), minlength=self.n_bins)

    def expected(self, new_share: float = 0) -> Histogram:
        """Return the histogram to expect of unchanged rows, of which `new_share` are in new categories.

        New rows bring new categories about as often as the training rows had one that no other row had (Good
        and Turing). Up to that share is therefore expected, and is taken from the bins of those categories.
        Fewer are no shift: the rows may be training rows.
        """
        shares = np.array(self.shares)
        if usual := sum(self.singletons or ()):
            moved: FloatArray = np.array(self.singletons) * min(new_share / usual, 1)
            shares = np.maximum(shares - moved, 0)
            shares[-2] = moved.sum()
        return Histogram(shares, np.array(self.sizes))


@kernel
def _find_numeric_bins(edges: FloatArray, n_edges: int, values: FloatArray, bins: UInt64Array) -> None:
    count_at_most(edges, n_edges, values, bins)
    for row in range(len(values)):
        bins[row] = n_edges + 1 if np.isnan(values[row]) else bins[row]


def just_above(value: float) -> float:
    """Return the edge that leaves `value` in the bin below it, and every larger number in the bin above."""
    return float(np.nextafter(value, np.inf))
