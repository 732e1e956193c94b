"""A column's values as counts in a few bins, and how far other values have moved from them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.engine.data import Column
from app.engine.jit import Floats
from app.engine.metrics import Counts

_NUMBER_BINS = 10
_CATEGORY_BINS = 20
# Stands in for the share of an empty bin, whose logarithm would be infinite.
_LEAST_SHARE = 1e-4


@dataclass(frozen=True)
class Distribution:
    """Numbers fall below the first edge, between two, or from the last on. The commonest categories have a
    bin each, and the others share the next. The last bin always holds the missing values."""

    edges: list[float]
    categories: list[int] | None
    """The codes that have a bin of their own, in order. None for numbers."""
    counts: list[int]

    @classmethod
    def of_numbers(cls, values: Column) -> Self:
        """About ten bins of equal size. Equal values always share a bin."""
        ordered = np.sort(values[~np.isnan(values)].astype(np.float64, copy=False))
        starts = even_starts(ordered, _NUMBER_BINS)
        bounds = [0, *starts.tolist(), len(ordered), len(values)]
        return cls(ordered[starts].tolist(), None, np.diff(bounds).tolist())

    @classmethod
    def of_categories(cls, codes: Column) -> Self:
        sizes = np.bincount(codes[codes >= 0].astype(np.intp))
        commonest = np.argsort(-sizes, kind="stable")[:_CATEGORY_BINS]
        bins = cls([], np.sort(commonest).tolist(), [])
        return replace(bins, counts=bins.count(codes).tolist())

    @property
    def missing_share(self) -> float:
        return self.counts[-1] / sum(self.counts)

    def count(self, values: Column) -> Counts:
        """How many of `values` fall in each bin. NaN is missing, and so is the category code -1.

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

    def psi(self, counts: Counts) -> float:
        """The population stability index of `counts` against these. NaN if they count nothing."""
        if not np.any(counts):
            return np.nan
        before, after = (np.maximum(np.divide(n, np.sum(n)), _LEAST_SHARE) for n in (self.counts, counts))
        return float(np.sum((after - before) * np.log(after / before)))


def even_starts(ordered: Column, n_bins: int, weights: Floats | None = None) -> Counts:
    """Return where each bin but the first starts: at the change of value that is nearest to its quantile."""
    changes = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if len(changes) < n_bins:
        return changes
    below = changes if weights is None else np.cumsum(weights)[changes - 1]
    quantiles = np.arange(1, n_bins) * (len(ordered) if weights is None else weights.sum()) / n_bins
    return np.unique(changes[np.searchsorted((below[:-1] + below[1:]) / 2, quantiles)])


def describe(values: Column, is_categorical: bool) -> Distribution:
    return Distribution.of_categories(values) if is_categorical else Distribution.of_numbers(values)
