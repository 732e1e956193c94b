"""The features that stand in for a protected group: those from which a model could tell who belongs to it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray
from app.engine.stats.metrics import roc
from app.lending.impact.groups import Groups
from app.lending.impact.schemas import Proxy
from app.tabular.encoding.feature import Feature

SAMPLE_ROWS = 5000
_MAX_PROXIES, _MAX_GROUPS, _MIN_GROUP_ROWS, _N_BINS = 10, 8, 30, 10
# Each bin's share of a group is drawn towards the overall share, as if by this many more rows.
_PRIOR_ROWS = 10
# In standard errors. Many features and groups are tried, and the two halves' errors are correlated.
_MIN_EXCESS = 4.5


class FeatureSample(NamedTuple):
    """The encoded features of a random choice of the applicants."""

    features: Sequence[Feature]
    matrix: FloatArray
    positions: NDArray[np.intp]
    """Each row's position among all the applicants."""


def find_proxies(sample: FeatureSample, groups: Groups, skipped: str | None) -> list[Proxy]:
    """Return the features that reveal a group beyond chance, but for the one named `skipped`.

    Half of the rows give each bin of a feature its share of the group. Those shares then rank the other half,
    and the other way round, so that a feature gains nothing from having many categories.
    """
    codes, n_groups = groups.codes[sample.positions], len(groups.names) - 1
    is_known = codes < n_groups
    codes, matrix = codes[is_known], sample.matrix[is_known]
    sizes = np.bincount(codes, minlength=n_groups)
    largest = np.argsort(-sizes[:-1], kind="stable")[:_MAX_GROUPS].tolist()
    tested = [each for each in largest if min(sizes[each], len(codes) - sizes[each]) >= _MIN_GROUP_ROWS]
    if np.count_nonzero(sizes) == 2:
        tested = tested[-1:]  # both have the same AUC
    halves, proxies = np.random.default_rng(0).permutation(len(codes)) % 2, []
    for feature, values in zip(sample.features, matrix.T, strict=True) if tested else ():
        bins = _to_bins(values, is_categorical=feature.kind == "categorical")
        shape = 2, int(bins.max()) + 1, n_groups
        counts = np.bincount(np.ravel_multi_index((halves, bins, codes), shape), minlength=math.prod(shape))
        by_group = counts.reshape(shape)
        aucs = {group: _cross_fitted_auc(by_group[..., group], by_group.sum(axis=2)) for group in tested}
        clear = [group for group in tested if _is_beyond_chance(aucs[group], sizes[group], len(codes))]
        if clear and feature.name != skipped:
            best = max(clear, key=aucs.__getitem__)
            proxies.append(Proxy(feature=feature.name, group=groups.names[best] or "", auc=aucs[best]))
    return sorted(proxies, key=lambda each: -each.auc)[:_MAX_PROXIES]


def _to_bins(values: FloatArray, *, is_categorical: bool) -> NDArray[np.intp]:
    """Return each value's bin: its category or its decile. Missing values have a bin of their own."""
    distinct, bins = np.unique(values, return_inverse=True)
    if is_categorical or len(distinct) <= _N_BINS:
        return bins
    deciles = np.nanquantile(values, np.arange(1, _N_BINS) / _N_BINS, method="inverted_cdf")
    return np.where(np.isnan(values), _N_BINS, deciles.searchsorted(values))


def _cross_fitted_auc(members: NDArray[np.intp], totals: NDArray[np.intp]) -> float:
    """Return the AUC, given the counts of the group's members and of all rows by [half, bin]."""
    overall = members.sum(axis=1, keepdims=True) / totals.sum(axis=1, keepdims=True)
    excess = (members - overall * totals) / (totals + _PRIOR_ROWS)
    scores, weights = excess[::-1].ravel(), np.concatenate([members.ravel(), (totals - members).ravel()])
    is_member = np.arange(len(weights)) < len(scores)
    return roc(is_member, np.tile(scores, 2), weights.astype(np.float64)).auc()


def _is_beyond_chance(auc: float, n_members: int, n_rows: int) -> bool:
    return auc - 0.5 > _MIN_EXCESS * math.sqrt((n_rows + 1) / (12 * n_members * (n_rows - n_members)))
