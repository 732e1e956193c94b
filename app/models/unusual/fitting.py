"""The fit of a model's usual inputs to its training rows. docs/decisions.md states each rule."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.data import Column, TrainingSet
from app.engine.stats.drift.distribution import Distribution
from app.models.unusual.inputs import Range, UsualInputs, UsualValues
from app.tabular.encoding.encoder import Encoder
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.operations import PreparedFeature
from app.tabular.table import column_labels

# A value is rare if it occurs in at most this share of the rows, or in at most this many.
_RARE_SHARE, _RARE_ROWS = 0.005, 3
# Rare missing values count as usual if together they affect more than this share of the rows.
_MAX_SHARE_RARELY_MISSING = 0.01

# The share of rows whose category occurs once estimates how often a new one will come (Good and Turing).
_MIN_SINGLETONS, _MANY_SINGLETONS, _SINGLETON_SHARE = 3, 20, 0.003

_TAIL_ROWS = 10
_SAMPLE_ROWS = 20_000
_MARGIN = 0.25
_WIDE_GAP = 5
_MIN_DISTINCT_FOR_GAPS = 5
_MAX_RANGES = 8
_MAX_DECIMALS = 4
# Time passes, so dates after the training rows' are no surprise.
_LATER_DAYS = 3653


def fit_usual_inputs(encoder: Encoder, data: TrainingSet, table: pa.Table) -> tuple[UsualInputs, BoolArray]:
    """Return what is usual in the training rows, and which of those rows are themselves unusual.

    `data` holds the rows of `table`, encoded.
    """
    pairs = list(zip(encoder.features, data.columns, strict=True))
    missing_rows = [_find_missing_rows(feature, column, table) for feature, column in pairs]
    max_rare, is_unusual = _find_rarely_missing(missing_rows, data.n_rows)
    n_missing = np.zeros(data.n_rows, np.int32)
    for rows in missing_rows:
        if len(rows) > max_rare:
            n_missing[rows] += 1
    max_missing = int(np.argmax(np.cumsum(np.bincount(n_missing)) >= (1 - _RARE_SHARE) * data.n_rows))
    max_missing = min(max_missing, data.n_features - 1)
    is_unusual |= n_missing > max_missing

    # The copies of a row must not make its category look common.
    independent = slice(None) if data.groups is None else _first_rows(data.groups)
    features = []
    for (feature, column), rows in zip(pairs, missing_rows, strict=True):
        if feature.kind == "categorical":
            codes = column[independent]
            n_singletons = int(np.count_nonzero(np.bincount(codes + 1)[1:] == 1))
            usual = UsualValues(len(rows) > max_rare, _are_new_categories_usual(n_singletons, len(codes)))
            if isinstance(feature, PreparedFeature):
                unsent = set(feature.raw.categories) - set(column_labels(table[feature.name])[0])
                usual = replace(usual, step_categories=sorted(unsent))
        else:
            usual = _fit_numeric(feature, np.asarray(column, np.float64), rows, len(rows) > max_rare)
            if usual.has_gaps:
                is_unusual |= usual.is_outside(np.asarray(column, np.float64))
        features.append(usual)
    return UsualInputs(features, max_missing), is_unusual


def estimate_usual_inputs(encoder: Encoder, distributions: Mapping[str, Distribution]) -> UsualInputs:
    """Estimate the usual inputs from each feature's histogram, which is all that a model of format 1 has."""
    features, missing_shares = [], []
    for feature in encoder.features:
        histogram = distributions[feature.name]
        n_rows, n_missing = sum(histogram.counts), histogram.counts[-1] + _count_filled(feature)
        may_be_missing = n_missing > _RARE_SHARE * n_rows
        if may_be_missing:
            missing_shares.append(n_missing / n_rows)
        if feature.kind == "categorical":
            may_be_new = _are_new_categories_usual(_estimate_singletons(feature, histogram), n_rows)
            features.append(UsualValues(may_be_missing, may_be_new))
        elif feature.min is None or feature.max is None:
            features.append(UsualValues(may_be_missing, has_gaps=True))
        else:
            bin_starts = np.repeat([feature.min, *histogram.edges], histogram.counts[:-1])
            median = bin_starts.item(len(bin_starts) // 2)
            known = np.repeat([feature.min, median, feature.max], _TAIL_ROWS)
            usual = UsualValues(may_be_missing, ranges=[_with_margins(known, feature)])
            features.append(_with_scale(usual, bin_starts, np.array([*known, *histogram.edges])))
    return UsualInputs(features, min(_estimate_max_missing(missing_shares), len(features) - 1))


def _first_rows(groups: IntArray) -> np.typing.NDArray[np.intp]:
    """Return the first row of each group."""
    firsts = np.full(groups.max() + 1, len(groups))
    np.minimum.at(firsts, groups, np.arange(len(groups)))
    return firsts[firsts < len(groups)]


def _find_missing_rows(feature: Feature, column: Column, table: pa.Table) -> np.typing.NDArray[np.intp]:
    """Return the rows whose value was missing before any `fill` step."""
    if _count_filled(feature):
        return np.flatnonzero(Encoder([feature]).encode_table(table).originals[0].was_missing)
    return np.flatnonzero(column < 0 if feature.kind == "categorical" else np.isnan(column))


def _count_filled(feature: Feature) -> int:
    steps = feature.fitted if isinstance(feature, PreparedFeature) else ()
    return sum(step.rows_changed for step in steps if step.step == "fill")


def _find_rarely_missing(
    missing_rows: Sequence[np.typing.NDArray[np.intp]], n_rows: int
) -> tuple[int, BoolArray]:
    """Return the most missing values with which a feature still counts as never missing.

    The second result marks the rows that have a missing value in such a feature.
    """
    max_rare, is_rarely_missing = 0, np.zeros(n_rows, np.bool_)
    for count in sorted({len(rows) for rows in missing_rows} - {0}):
        if count > max(_RARE_SHARE * n_rows, _RARE_ROWS):
            break
        widened = is_rarely_missing.copy()
        widened[np.concatenate([rows for rows in missing_rows if len(rows) == count])] = True
        if np.count_nonzero(widened) > _MAX_SHARE_RARELY_MISSING * n_rows:
            break
        max_rare, is_rarely_missing = count, widened
    return max_rare, is_rarely_missing


def _estimate_max_missing(shares: Sequence[float]) -> int:
    """Return how many missing values a row may have, given only each feature's share of missing values.

    A row with more than k missing values has more than k - j outside the j features that are missing most
    often, and Markov's inequality bounds the share of such rows.
    """
    rest = np.cumsum(sorted(shares))[::-1]
    for limit in range(len(shares)):
        if np.min(rest[: limit + 1] / np.arange(limit + 1, 0, -1)) <= _MAX_SHARE_RARELY_MISSING:
            return limit
    return len(shares)


def _are_new_categories_usual(n_singletons: float, n_rows: int) -> bool:
    return n_singletons >= max(_MIN_SINGLETONS, min(_MANY_SINGLETONS, _SINGLETON_SHARE * n_rows))


def _estimate_singletons(feature: Feature, histogram: Distribution) -> float:
    """Estimate how many categories occur only once.

    The categories without a bin of their own are assumed to have geometrically distributed sizes.
    """
    *own_bins, pooled_rows, _ = histogram.counts
    n_pooled = len(feature.categories) - len(own_bins)
    return own_bins.count(1) + (n_pooled**2 / pooled_rows if pooled_rows else 0)


def _fit_numeric(
    feature: Feature, values: FloatArray, missing_rows: np.typing.NDArray[np.intp], may_be_missing: bool
) -> UsualValues:
    if feature.min is None or feature.max is None:
        return UsualValues(may_be_missing, has_gaps=True)
    ordered = _sample_with_tails(values)
    clusters = _split_at_wide_gaps(ordered)
    largest = max(clusters, key=len)
    kept = [each for each in clusters if len(each) > _RARE_ROWS or each is largest]
    usual = UsualValues(
        may_be_missing, ranges=[_with_margins(each, feature) for each in kept], has_gaps=len(clusters) > 1
    )
    # A mean that fills the gaps of a count does not make it a fraction.
    return _with_scale(usual, ordered, np.delete(values, missing_rows) if _count_filled(feature) else ordered)


def _with_scale(usual: UsualValues, ordered: FloatArray, sent: FloatArray) -> UsualValues:
    """Add the median and the spread of the sorted values, and the decimals of the values as `sent`."""
    first, median, third = (ordered.item(len(ordered) * quarter // 4) for quarter in (1, 2, 3))
    with np.errstate(over="ignore", invalid="ignore"):
        spread = third - first or (float(ordered.std()) if ordered[0] < ordered[-1] else 0)
        decimals = next((n for n in range(_MAX_DECIMALS + 1) if np.array_equal(sent, sent.round(n))), None)
    return replace(usual, median=median, spread=spread if 0 < spread < np.inf else None, decimals=decimals)


def _sample_with_tails(values: FloatArray) -> FloatArray:
    """Return the sorted non-missing values. A long column gives both tails whole, and a sample between."""
    sample = values[:: len(values) // _SAMPLE_ROWS + 1]
    ordered = np.sort(sample[~np.isnan(sample)])
    if len(sample) == len(values):
        return ordered
    if len(ordered) < 2 * _TAIL_ROWS:
        return np.sort(values[~np.isnan(values)])
    low, high = ordered[_TAIL_ROWS - 1], ordered[-_TAIL_ROWS]
    middle = ordered[(ordered >= low) & (ordered <= high)]
    return np.sort(np.append(middle, values[(values < low) | (values > high)]))


def _split_at_wide_gaps(ordered: FloatArray) -> list[FloatArray]:
    """Split sorted values at each gap that is several times the spread of the values on its inner side."""
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])] / 2  # halves, so that no span overflows
    if (n_distinct := len(distinct)) < _MIN_DISTINCT_FOR_GAPS:
        return [ordered]
    above = distinct[:-1] - distinct[n_distinct // 4]
    below = distinct[-1 - n_distinct // 4] - distinct[1:]
    spread = np.where(np.arange(n_distinct - 1) >= n_distinct // 2, above, below)
    gaps = np.flatnonzero(np.diff(distinct) / _WIDE_GAP > spread)[: _MAX_RANGES - 1]
    return np.split(ordered, np.searchsorted(ordered / 2, distinct[gaps + 1]))


def _with_margins(ordered: FloatArray, feature: Feature) -> Range:
    """Return the range of the sorted values, widened by a margin at each end."""
    low, high = -_upper_limit(-ordered[::-1], feature), _upper_limit(ordered, feature)
    return low, max(high, ordered.item(-1) + _LATER_DAYS) if feature.kind == "date" else high


def _upper_limit(ordered: FloatArray, feature: Feature) -> float:
    """Return the highest value that still counts as usual beside the sorted values."""
    end, median = ordered.item(-1), ordered.item(len(ordered) // 2)
    # Of new values beyond the end, about nine in ten lie within the spread of the last ten rows.
    tail = end - ordered.item(-min(_TAIL_ROWS, len(ordered)))
    limit = min(end + max(_MARGIN * (end - median), tail), sys.float_info.max)
    if end > 0 or feature.kind == "date":
        return limit
    # Values of one sign keep it. And if none came near zero, as with incomes, then zero is unusual too.
    return min(limit, end / 2 if end < median / 50 else 0.0)
