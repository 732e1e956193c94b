"""Drift of the applicants from the training rows. Only bin counts are held in memory."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, get_args

import numpy as np
from sqlalchemy import select

from app.engine.stats.drift.baseline import Baseline, just_above
from app.engine.stats.drift.population import Histogram
from app.engine.stats.drift.shift import Shift, compare_histograms, compare_minorities
from app.engine.stats.metrics import Counts, ratio
from app.infra.db.database import Database
from app.lending.decisions.service import Conditions, in_chunks
from app.lending.decisions.snapshots import read_snapshots
from app.lending.decisions.tables import DecisionRecord
from app.lending.monitoring.reference import Reference
from app.lending.monitoring.schemas import (
    MIN_DECISIONS,
    Drift,
    FeatureStability,
    Stability,
    Status,
    WindowDrift,
)

Decisions = Sequence[Sequence[Any]]
"""Rows that each start with a decision's raw probability and its snapshot."""

_MODERATE, _MAJOR = 0.10, 0.25
# Shared among all tests of a report. It is half of the 1% that is promised, as the G-test is approximate.
_FALSE_ALARM_RATE = 0.005
_CELLS_PER_CHUNK = 1 << 18
# Repeated applicants are looked for among this many of the latest decisions.
_LATEST_ROWS = 2000


class _BinCounts:
    """The counts of some decisions in each baseline's bins."""

    def __init__(self, reference: Reference) -> None:
        self._baselines, self._scores = reference.baselines, reference.scores
        self.n_rows = self.n_training_rows = 0
        self.by_feature = [np.zeros(each.n_bins, np.intp) for each in self._baselines]
        self.by_score = np.zeros(self._scores.baseline.n_bins if self._scores else 0, np.intp)
        self.missing, self.unseen = np.zeros((2, len(self._baselines)), np.intp)

    def add(self, decisions: Decisions) -> None:
        if not decisions:
            return
        raw, stored, *_ = zip(*decisions, strict=True)
        snapshots = read_snapshots(stored, len(self._baselines))
        self.n_rows += len(raw)
        self.missing += snapshots.missing.sum(axis=0)
        self.unseen += snapshots.unseen.sum(axis=0)
        unfilled = np.where(snapshots.missing.T, np.nan, snapshots.values.T)
        columns = zip(self.by_feature, self._baselines, unfilled, snapshots.missing.sum(axis=0), strict=True)
        for counts, baseline, values, n_missing in columns:
            found = baseline.count(values)
            if baseline.categories is not None:  # a new category is encoded as a missing value
                found[-2:] += (found[-1] - n_missing) * np.array([1, -1])
            counts += found
        if self._scores:
            self.by_score += self._scores.baseline.count(np.array(raw))
            self.n_training_rows += self._scores.count_training_rows(snapshots.values)


def read_drift(db: Database, conditions: Conditions, reference: Reference, n_recent: int) -> Drift:
    """Return the drift of the recorded decisions that meet `conditions`."""
    record, size = DecisionRecord, _CELLS_PER_CHUNK // (len(reference.features) + 16)
    query = select(record.raw_probability, record.features, record.id, record.format).where(*conditions)
    latest_first = query.add_columns(record.reference_digest).order_by(record.id.desc())
    with db.connect() as connection:
        latest = connection.execute(latest_first.limit(max(n_recent, min(size, _LATEST_ROWS)))).all()
    older = in_chunks(db, query.where(record.id < latest[-1].id), size) if latest else ()
    return measure_drift(reference, latest, older, n_recent)


def measure_drift(
    reference: Reference, latest: Decisions, older: Iterable[Decisions], n_recent: int
) -> Drift:
    """Return the drift of all the decisions and, if there are more than `n_recent`, of that many alone.

    `latest` is ordered newest first, and each of its rows ends with the digest of the decision's reference.
    """
    totals, recent = _BinCounts(reference), _BinCounts(reference)
    recent.add(latest[:n_recent])
    totals.add(latest)
    for chunk in older:
        totals.add(chunk)
    has_recent = totals.n_rows > n_recent
    alpha = _FALSE_ALARM_RATE / (len(reference.features) + 1) / (1 + has_recent)

    def evaluate(counted: _BinCounts, sample: Decisions) -> WindowDrift:
        effect = reference.design_effect([each[1] for each in sample], (each[-1] for each in sample))
        return _evaluate_window(reference, counted, effect, alpha)

    whole = evaluate(totals, latest)
    windows = [whole, evaluate(recent, latest[:n_recent])] if has_recent else [whole]
    ranked = dict(
        sorted(
            whole.features.items(),
            key=lambda entry: max(window.features[entry[0]].severity for window in windows),
            reverse=True,
        )
    )
    return Drift(
        decisions=whole.decisions,
        score=whole.score,
        features=ranked,
        recent=windows[1] if has_recent else None,
    )


def _evaluate_window(
    reference: Reference, totals: _BinCounts, design_effect: float, alpha: float
) -> WindowDrift:
    missing, unseen = ratio(totals.missing, totals.n_rows), ratio(totals.unseen, totals.n_rows)
    features, score = {}, None
    for index, feature in enumerate(reference.features):
        baseline, counts = reference.baselines[index], totals.by_feature[index]
        after = Histogram.of_counts(counts, design_effect)
        before = baseline.expected(new_share=after.shares[-2])
        minority = compare_minorities(before, after, is_ordered=baseline.categories is None)
        names = (
            _name_ranges(baseline.edges, feature.max, feature.display)
            if baseline.categories is None
            else _name_categories(baseline, feature.categories)
        )
        features[feature.name] = FeatureStability(
            **dict(_stability(before, after, counts, names, alpha, minority)),
            missing_rate=missing[index],
            unseen_rate=unseen[index],
        )
    if scores := reference.scores:
        after = Histogram.of_counts(totals.by_score, design_effect)
        before = scores.expected(after.shares, totals.n_training_rows / (totals.n_rows or 1))
        names = _name_ranges(scores.baseline.edges, scores.highest, "{:.4g}".format)
        score = _stability(before, after, totals.by_score, names, alpha)
    ranked = sorted(features.items(), key=lambda entry: entry[1].severity, reverse=True)
    return WindowDrift(decisions=totals.n_rows, score=score, features=dict(ranked))


def _stability(
    before: Histogram,
    after: Histogram,
    counts: Counts,
    names: list[str],
    alpha: float,
    minority: Shift | None = None,
) -> Stability:
    """Return the PSI and status of one feature or of the score, tested at the significance level `alpha`."""
    whole = compare_histograms(before, after) if counts.any() else None
    status: Status = "too_few"
    minority_psi = None
    if whole and counts.sum() >= MIN_DECISIONS:
        status = _status(whole, alpha / 2 if minority else alpha)
        # A minority that is too small to judge leaves the status of the whole as it is.
        if minority and (own := _status(minority, alpha / 2)) in ("moderate", "major"):
            status, minority_psi = max(status, own, key=get_args(Status).index), minority.psi
    return Stability(
        psi=whole.psi if whole else None,
        minority_psi=minority_psi,
        status=status,
        expected=before.shares.tolist(),
        observed=ratio(counts, counts.sum()).tolist(),
        bins=[*names, "missing"],
    )


def _status(difference: Shift, alpha: float) -> Status:
    """Return the status of a shift. A small sample can have a large PSI, so it must be significant too."""
    if difference.psi < _MODERATE:
        return "stable"
    if difference.p_value >= alpha:
        return "too_few"
    return "moderate" if difference.psi < _MAJOR else "major"


def _name_categories(baseline: Baseline, names: Sequence[str]) -> list[str]:
    own, starts = baseline.categories or [], [*map(int, baseline.edges), len(names)]
    ranges = [f"other: {names[start]} to {names[end - 1]}" for start, end in pairwise(starts)]
    others = ["other categories"] if len(ranges) == 1 else ranges
    return [*(names[code] for code in own), *others, "new categories"]


def _name_ranges(edges: Sequence[float], highest: float | None, show: Callable[[float], object]) -> list[str]:
    """Return a label for each bin of a numeric feature, apart from that of missing values."""
    if not edges:
        return ["present"]
    # The edges that end a bin with a value, each with that value.
    closing = {just_above(value): value for value in (*edges, highest) if value is not None}

    def below(edge: float) -> str:
        return f"<= {show(closing[edge])}" if edge in closing else f"< {show(edge)}"

    def between(low: float, high: float) -> str:
        if closing.get(high) == low:
            return str(show(low))
        return (
            f"> {show(closing[low])} to {below(high)}" if low in closing else f"{show(low)} to {below(high)}"
        )

    last = f"> {show(closing[edges[-1]])}" if edges[-1] in closing else f">= {show(edges[-1])}"
    return [below(edges[0]), *(between(low, high) for low, high in pairwise(edges)), last]
