"""Drift of the applicants from the training rows. Only bin counts are held in memory."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, get_args

import numpy as np
from sqlalchemy import select

from app.engine.stats.drift.baseline import Baseline, just_above
from app.engine.stats.drift.population import Histogram
from app.engine.stats.drift.shift import Shift, compare_histograms, compare_minorities
from app.engine.stats.metrics import Counts, ratio
from app.infra.db.database import Database
from app.infra.resources import Resources
from app.lending.decisions.service import Conditions
from app.lending.decisions.snapshots import read_snapshots
from app.lending.decisions.tables import DecisionRecord
from app.lending.deployments.service import get_version
from app.lending.monitoring.drift.reference import Reference, load_reference
from app.lending.monitoring.schemas import (
    MIN_DECISIONS,
    Drift,
    FeatureStability,
    Stability,
    Status,
    WindowDrift,
)
from app.lending.segments.scan import Tally, Totals
from app.lending.segments.tables import Decider
from app.models.model import Model

Decisions = Sequence[Sequence[Any]]
"""Rows that each end with a decision's raw probability and its snapshot."""

_MODERATE, _MAJOR = 0.10, 0.25
# Shared among all tests of a report. It is half of the 1% that is promised, as the G-test is approximate.
_FALSE_ALARM_RATE = 0.005
_CELLS_PER_CHUNK = 1 << 18
# Repeated applicants are looked for among this many of the latest decisions.
_LATEST_ROWS = 2000


class _BinCounts:
    """The counts of some decisions in each baseline's bins. All are views of the array `totals`."""

    def __init__(self, reference: Reference) -> None:
        self._baselines, self._scores = reference.baselines, reference.scores
        sizes = [2, *[len(self._baselines)] * 2, self._scores.baseline.n_bins if self._scores else 0]
        ends = np.cumsum([*sizes, *(each.n_bins for each in self._baselines)])
        self.totals = np.zeros(ends[-1], np.int64)
        self._rows, self.missing, self.unseen, self.by_score, *self.by_feature = np.split(
            self.totals, ends[:-1]
        )

    @property
    def n_rows(self) -> int:
        return int(self._rows[0])

    @property
    def n_training_rows(self) -> int:
        return int(self._rows[1])

    def add(self, decisions: Decisions) -> None:
        if not decisions:
            return
        snapshots = read_snapshots([each[-1] for each in decisions], len(self._baselines))
        self._rows[0] += len(decisions)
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
            self.by_score += self._scores.baseline.count(np.array([each[-2] for each in decisions]))
            self._rows[1] += self._scores.count_training_rows(snapshots.values)


def tally_bins(reference: Reference | None, decisions: Decisions) -> Totals:
    """Return the counts of the decisions in the bins of all baselines, as one array."""
    if reference is None:
        return np.zeros(1, np.int64)
    counts = _BinCounts(reference)
    counts.add(decisions)
    return counts.totals


def make_tally(resources: Resources, get_model: Callable[[str], Model], deployment: str) -> Tally:
    """Return the tally that counts a deployment's decisions in the bins of their own versions."""

    @lru_cache(maxsize=2)
    def load(model_id: str, bad_class: str) -> Reference | None:
        return load_reference(resources, model_id, get_model(model_id), bad_class)

    def tally(decider: Decider, decisions: Decisions) -> Totals:
        version = get_version(resources.db, deployment, decider.version)
        version = version.of_challenger() if decider.by_challenger else version
        return tally_bins(load(version.model_id, version.bad_class), decisions)

    return tally


def read_drift(
    db: Database, conditions: Conditions, reference: Reference, tallies: Sequence[Totals], n_recent: int
) -> Drift:
    """Return the drift of the recorded decisions that meet `conditions`, given their `tally_bins`."""
    record, size = DecisionRecord, _CELLS_PER_CHUNK // (len(reference.features) + 16)
    query = select(record.reference_digest, record.format, record.raw_probability, record.features)
    query = query.where(*conditions).order_by(record.id.desc()).limit(max(n_recent, min(size, _LATEST_ROWS)))
    with db.connect() as connection:
        return measure_drift(reference, connection.execute(query).all(), tallies, n_recent)


def measure_drift(reference: Reference, latest: Decisions, tallies: Sequence[Totals], n_recent: int) -> Drift:
    """Return the drift of the tallied decisions and, if there are over `n_recent`, of that many alone.

    `latest` has the last of them, newest first. Each row starts with the digest of the decision's reference.
    """
    totals, recent = _BinCounts(reference), _BinCounts(reference)
    recent.add(latest[:n_recent])
    for each in tallies:
        totals.totals += each
    has_recent = totals.n_rows > n_recent
    alpha = _FALSE_ALARM_RATE / (len(reference.features) + 1) / (1 + has_recent)

    def evaluate(counted: _BinCounts, sample: Decisions) -> WindowDrift:
        effect = reference.design_effect([each[-1] for each in sample], (each[0] for each in sample))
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
    minority_psi, n_decisions, level = None, int(counts.sum()), alpha / 2 if minority else alpha
    if whole and n_decisions >= MIN_DECISIONS:
        status = _status(whole, level)
        # A minority that is too small to judge leaves the status of the whole as it is.
        if minority and (own := _status(minority, alpha / 2)) in ("moderate", "major"):
            status, minority_psi = max(status, own, key=get_args(Status).index), minority.psi
    return Stability(
        psi=whole.psi if whole else None,
        minority_psi=minority_psi,
        status=status,
        decisions_needed=_decisions_needed(before, after, n_decisions, level)
        if status == "too_few"
        else None,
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


def _decisions_needed(before: Histogram, after: Histogram, n_decisions: int, alpha: float) -> int | None:
    """Return about how many decisions with the same shares would make their shift significant."""
    if n_decisions < MIN_DECISIONS:
        return MIN_DECISIONS
    for factor in (1.25, 1.5, 2, 3, 5, 10):
        if compare_histograms(before, after._replace(sizes=after.sizes * factor)).p_value < alpha:
            return 10 * math.ceil(n_decisions * factor / 10)
    return None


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
