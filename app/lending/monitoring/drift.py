"""How far the applicants have moved from the training rows. Only counts are held, whatever their number."""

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
    FEWEST_DECISIONS,
    Drift,
    FeatureStability,
    Stability,
    Status,
    WindowDrift,
)

Decisions = Sequence[Sequence[Any]]
"""Each starts with its raw probability and its snapshot."""

_MODERATE, _MAJOR = 0.10, 0.25
# Shared among all tests of a report. It is half of the 1% that is promised, as the G-test is approximate.
_FALSE_ALARMS = 0.005
_CHUNK_CELLS = 1 << 18
# Repeated applicants are looked for among this many of the latest decisions.
_LATEST_ROWS = 2000


class _Tally:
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
    record, size = DecisionRecord, _CHUNK_CELLS // (len(reference.features) + 16)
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

    Those of `latest` are the newest first, and each ends with its reference's digest.
    """
    tally, recent = _Tally(reference), _Tally(reference)
    recent.add(latest[:n_recent])
    tally.add(latest)
    for chunk in older:
        tally.add(chunk)
    has_recent = tally.n_rows > n_recent
    level = _FALSE_ALARMS / (len(reference.features) + 1) / (1 + has_recent)

    def judge(counted: _Tally, sample: Decisions) -> WindowDrift:
        effect = reference.design_effect([each[1] for each in sample], (each[-1] for each in sample))
        return _judge_window(reference, counted, effect, level)

    whole = judge(tally, latest)
    windows = [whole, judge(recent, latest[:n_recent])] if has_recent else [whole]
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


def _judge_window(reference: Reference, tally: _Tally, design_effect: float, level: float) -> WindowDrift:
    missing, unseen = ratio(tally.missing, tally.n_rows), ratio(tally.unseen, tally.n_rows)
    features, score = {}, None
    for place, feature in enumerate(reference.features):
        baseline, counts = reference.baselines[place], tally.by_feature[place]
        after = Histogram.of_counts(counts, design_effect)
        before = baseline.expected(new_share=after.shares[-2])
        minority = compare_minorities(before, after, is_ordered=baseline.categories is None)
        names = (
            _name_ranges(baseline.edges, feature.max, feature.display)
            if baseline.categories is None
            else _name_categories(baseline, feature.categories)
        )
        features[feature.name] = FeatureStability(
            **dict(_stability(before, after, counts, names, level, minority)),
            missing_rate=missing[place],
            unseen_rate=unseen[place],
        )
    if scores := reference.scores:
        after = Histogram.of_counts(tally.by_score, design_effect)
        before = scores.expected(after.shares, tally.n_training_rows / (tally.n_rows or 1))
        names = _name_ranges(scores.baseline.edges, scores.highest, "{:.4g}".format)
        score = _stability(before, after, tally.by_score, names, level)
    ranked = sorted(features.items(), key=lambda entry: entry[1].severity, reverse=True)
    return WindowDrift(decisions=tally.n_rows, score=score, features=dict(ranked))


def _stability(
    before: Histogram,
    after: Histogram,
    counts: Counts,
    names: list[str],
    level: float,
    minority: Shift | None = None,
) -> Stability:
    whole = compare_histograms(before, after) if counts.any() else None
    status: Status = "too_few"
    minority_psi = None
    if whole and counts.sum() >= FEWEST_DECISIONS:
        status = _status(whole, level / 2 if minority else level)
        # A minority that is too small to judge leaves the status of the whole as it is.
        if minority and (own := _status(minority, level / 2)) in ("moderate", "major"):
            status, minority_psi = max(status, own, key=get_args(Status).index), minority.psi
    return Stability(
        psi=whole.psi if whole else None,
        minority_psi=minority_psi,
        status=status,
        expected=before.shares.tolist(),
        observed=ratio(counts, counts.sum()).tolist(),
        bins=[*names, "missing"],
    )


def _status(difference: Shift, level: float) -> Status:
    """Small samples have a large PSI by chance alone, so a shift must pass a test too."""
    if difference.psi < _MODERATE:
        return "stable"
    if difference.p_value >= level:
        return "too_few"
    return "moderate" if difference.psi < _MAJOR else "major"


def _name_categories(baseline: Baseline, names: Sequence[str]) -> list[str]:
    own, starts = baseline.categories or [], [*map(int, baseline.edges), len(names)]
    ranges = [f"other: {names[start]} to {names[end - 1]}" for start, end in pairwise(starts)]
    others = ["other categories"] if len(ranges) == 1 else ranges
    return [*(names[code] for code in own), *others, "new categories"]


def _name_ranges(edges: Sequence[float], highest: float | None, show: Callable[[float], object]) -> list[str]:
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
