"""Estimate histograms of the population that weighted or grouped rows stand for, with their precision."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray
from app.engine.compiled.jit import kernel, unsigned
from app.engine.data import RowSelection
from app.engine.stats.metrics import Counts

Bins = NDArray[np.integer]
"""For each row, the number of its bin, from 0."""

# A few copies in a large table change no test, and are not worth the time that groups take.
_NEGLIGIBLE_EFFECT = 1.02
# A bin's sums over its groups: of 1, of their weight in it squared, and of that weight times their whole
# weight. Two more columns hold the latest group, and its weight in the bin so far.
_N_GROUPS, _SQUARES, _PRODUCTS, _LAST_GROUP, _LAST_WEIGHT, _N_SUMS = range(6)


class Histogram(NamedTuple):
    """A histogram estimates each bin's share of a population."""

    shares: FloatArray
    sizes: FloatArray
    """Per bin, the effective sample size: how many independent rows would estimate its share as well."""

    @classmethod
    def of_counts(cls, counts: Counts, design_effect: float = 1) -> Self:
        """Return the histogram of rows of equal weight, of which `design_effect` count as one."""
        n_rows = int(counts.sum())
        return cls(counts / max(n_rows, 1), np.full(len(counts), n_rows / design_effect))

    def with_last_bins_merged(self) -> "Histogram":
        """Return the histogram in which the last two bins are one."""
        shares, sizes = self
        return Histogram(np.append(shares[:-2], shares[-2:].sum()), np.append(sizes[:-2], sizes[-2:].min()))


class Population:
    """A population is known through rows with weights and groups. A group's rows are not independent."""

    def __init__(
        self, n_rows: int, weights: FloatArray | None = None, groups: IntArray | None = None
    ) -> None:
        self.n_rows = n_rows
        self.is_weighted = weights is not None and bool(np.any(weights != weights[0]))
        design_effect = 1 if groups is None else np.sum(np.bincount(groups) ** 2) / n_rows
        self.is_simple = not self.is_weighted and bool(design_effect < _NEGLIGIBLE_EFFECT)
        """Whether the rows are as good as a simple random sample, which plain counts describe."""
        self.size = float(n_rows)
        """Kish's effective sample size, with each group as one unit."""
        if self.is_simple:
            return
        self._weights = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
        self._samples: dict[int, RowSelection] = {}
        self._by_group = _sort_by_group(groups, self._weights)
        self.size = 1 / float(np.sum(self._by_group.weights * self._by_group.group_weights))

    def sample(self, size: int) -> RowSelection:
        """Return about `size` evenly spaced rows, each taken in proportion to its weight."""
        if not self.is_weighted:
            return slice(None, None, self.n_rows // size + 1)
        if size not in self._samples:  # every column asks for the same rows
            self._samples[size] = np.searchsorted(np.cumsum(self._weights), (np.arange(size) + 0.5) / size)
        return self._samples[size]

    def shares(self, bins: Bins, n_bins: int) -> FloatArray:
        """Return each bin's share of the weight."""
        if self.is_weighted:
            return np.bincount(bins, self._weights, n_bins).astype(np.float64)
        return np.bincount(bins, minlength=n_bins) / self.n_rows

    def count_groups(self, bins: Bins, n_bins: int) -> Counts:
        """Return how many groups have a row in each bin. A row without a group is one of its own."""
        if self.is_simple:
            return np.bincount(bins, minlength=n_bins)
        return self._sum_by_bin(bins, n_bins)[:, _N_GROUPS].astype(np.intp)

    def histogram(self, bins: Bins, n_bins: int) -> Histogram:
        """Return the shares, with sizes from the variance of a ratio estimator in a cluster sample."""
        if self.is_simple:
            return Histogram.of_counts(np.bincount(bins, minlength=n_bins))
        shares, sums = self.shares(bins, n_bins), self._sum_by_bin(bins, n_bins)
        # The sum over groups of (its weight in the bin - share * its whole weight) squared, multiplied out.
        variances = sums[:, _SQUARES] - 2 * shares * sums[:, _PRODUCTS] + shares**2 / self.size
        binomial = shares * (1 - shares)
        is_known = binomial > 1e-12
        if not is_known.any():
            return Histogram(shares, np.full(n_bins, self.size))
        # A bin that by luck lacks the heavy rows looks exact, so none is trusted more than the average one.
        least = max(variances.sum() / binomial.sum(), float(np.sum(self._weights**2)))
        own = np.divide(variances, binomial, out=np.zeros(n_bins), where=is_known)
        return Histogram(shares, 1 / np.maximum(own, least))

    def _sum_by_bin(self, bins: Bins, n_bins: int) -> FloatArray:
        sums = np.zeros((n_bins, _N_SUMS))
        _add_groups(self._by_group, np.require(bins, np.intp, ["C", "W"]), sums)
        return sums


class _GroupedRows(NamedTuple):
    """These arrays have an entry for each row, in the order of the groups."""

    rows: NDArray[np.intp]
    groups: NDArray[np.intp]
    weights: FloatArray
    group_weights: FloatArray  # of the row's whole group


def _sort_by_group(groups: IntArray | None, weights: FloatArray) -> _GroupedRows:
    rows = np.arange(len(weights))
    if groups is None:
        return _GroupedRows(rows, rows, weights, weights)
    # One key for both is much quicker to sort than `argsort` is.
    keys = np.sort(groups.astype(np.intp) << 32 | rows)
    rows, ordered = keys & 0xFFFFFFFF, keys >> 32
    return _GroupedRows(rows, ordered, weights[rows], np.bincount(groups, weights)[ordered])


@kernel
def _add_groups(grouped: _GroupedRows, bins: NDArray[np.intp], sums: FloatArray) -> None:
    """Add up each bin's sums, in which a group's rows in that bin count as one row."""
    sums[:, _LAST_GROUP] = -1
    for position, row in enumerate(grouped.rows):
        own, weight = sums[unsigned(bins[unsigned(row)])], grouped.weights[position]
        is_new = own[_LAST_GROUP] != grouped.groups[position]
        before = own[_LAST_WEIGHT] * (not is_new)
        own[_N_GROUPS] += is_new
        own[_SQUARES] += weight * (weight + 2 * before)
        own[_PRODUCTS] += weight * grouped.group_weights[position]
        own[_LAST_GROUP], own[_LAST_WEIGHT] = grouped.groups[position], before + weight
