"""Estimate histograms of the population that weighted or grouped rows stand for, with their precision."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray
from app.engine.data import RowSelection
from app.engine.stats.metrics import Counts

Bins = NDArray[np.integer]
"""For each row, the number of its bin, from 0."""

# A few copies in a large table change no test, and are not worth the time that groups take.
_NEGLIGIBLE_EFFECT = 1.02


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
        units = np.arange(n_rows) if groups is None else groups
        is_alone = np.bincount(units)[units] == 1
        self._alone, grouped = np.flatnonzero(is_alone), np.flatnonzero(~is_alone)
        self._grouped = grouped[np.argsort(units[grouped], kind="stable")]
        self._groups = units[self._grouped].astype(np.int64)
        self._times_group_weight = self._weights * np.bincount(units, self._weights)[units]
        self.size = 1 / float(self._times_group_weight.sum())

    def sample(self, size: int) -> RowSelection:
        """Return about `size` evenly spaced rows, each taken in proportion to its weight."""
        if not self.is_weighted:
            return slice(None, None, self.n_rows // size + 1)
        return np.searchsorted(np.cumsum(self._weights), (np.arange(size) + 0.5) / size)

    def shares(self, bins: Bins, n_bins: int) -> FloatArray:
        """Return each bin's share of the weight."""
        if self.is_weighted:
            return np.bincount(bins, self._weights, n_bins).astype(np.float64)
        return np.bincount(bins, minlength=n_bins) / self.n_rows

    def count_groups(self, bins: Bins, n_bins: int) -> Counts:
        """Return how many groups have a row in each bin. A row without a group is one of its own."""
        return np.bincount(bins if self.is_simple else self._merge_groups(bins, n_bins)[0], minlength=n_bins)

    def histogram(self, bins: Bins, n_bins: int) -> Histogram:
        """Return the shares, with sizes from the variance of a ratio estimator in a cluster sample."""
        if self.is_simple:
            return Histogram.of_counts(np.bincount(bins, minlength=n_bins))
        shares, (merged, weights) = self.shares(bins, n_bins), self._merge_groups(bins, n_bins)
        # The sum over groups of (its weight in the bin - share * its whole weight) squared, multiplied out.
        variances = (
            np.bincount(merged, weights**2, n_bins)
            - 2 * shares * np.bincount(bins, self._times_group_weight, n_bins)
            + shares**2 / self.size
        )
        binomial = shares * (1 - shares)
        is_known = binomial > 1e-12
        if not is_known.any():
            return Histogram(shares, np.full(n_bins, self.size))
        # A bin that by luck lacks the heavy rows looks exact, so none is trusted more than the average one.
        least = max(variances.sum() / binomial.sum(), float(np.sum(self._weights**2)))
        own = np.divide(variances, binomial, out=np.zeros(n_bins), where=is_known)
        return Histogram(shares, 1 / np.maximum(own, least))

    def _merge_groups(self, bins: Bins, n_bins: int) -> tuple[Bins, FloatArray]:
        """Return the bin and the weight of each row, with a group's rows in one bin added up to one row."""
        keys = self._groups * n_bins + bins[self._grouped]
        order = np.argsort(keys, kind="stable")  # quick, since the groups are in order already
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        rows = self._grouped[order]
        return (
            np.append(bins[self._alone], bins[rows[starts]]),
            np.append(self._weights[self._alone], np.add.reduceat(self._weights[rows], starts)),
        )
