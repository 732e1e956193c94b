"""How far the applicants have moved from the training rows. Only counts are held, whatever their number."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from sqlalchemy import select

from app.db import Database
from app.decisions.service import Conditions, in_chunks
from app.decisions.snapshots import Snapshots, read_snapshots
from app.decisions.tables import DecisionRecord
from app.engine.distribution import Distribution
from app.engine.inference import same_shares_p_value
from app.engine.jit import Floats
from app.engine.metrics import Counts, ratio
from app.errors import Notice
from app.monitoring.schemas import Drift, FeatureStability, Stability, Status
from app.monitoring.scores import ScoreReference
from app.tabular.feature import Feature
from app.tabular.labels import quoted

_MODERATE, _MAJOR = 0.10, 0.25
_FEWEST_DECISIONS = 100
# The chance that a report on unchanged applicants flags anything.
_FALSE_ALARMS = 0.01
_CHUNK_CELLS = 1 << 18


class _Tally:
    def __init__(self, training: Sequence[Distribution], scores: ScoreReference | None) -> None:
        self._training, self._scores = training, scores
        self.n_rows = self.n_training_rows = 0
        self.by_feature = [np.zeros(len(each.counts), np.intp) for each in training]
        self.by_score = np.zeros(len(scores.bins.counts) if scores else 0, np.intp)
        self.missing, self.unseen = np.zeros((2, len(training)), np.intp)

    def add(self, raw: Floats, snapshots: Snapshots) -> None:
        self.n_rows += len(raw)
        self.missing += snapshots.missing.sum(axis=0)
        self.unseen += snapshots.unseen.sum(axis=0)
        unfilled = np.where(snapshots.missing.T, np.nan, snapshots.values.T)
        for counts, bins, values in zip(self.by_feature, self._training, unfilled, strict=True):
            counts += bins.count(values)
        if self._scores:
            self.by_score += self._scores.bins.count(raw)
            self.n_training_rows += self._scores.count_training_rows(snapshots.values)


def measure_drift(
    db: Database,
    conditions: Conditions,
    features: Sequence[Feature],
    training: Sequence[Distribution],
    scores: ScoreReference | None,
) -> Drift:
    tally, n_tests = _Tally(training, scores), len(features) + 1
    query = select(
        DecisionRecord.id, DecisionRecord.format, DecisionRecord.raw_probability, DecisionRecord.features
    )
    for chunk in in_chunks(db, query.where(*conditions), _CHUNK_CELLS // (len(features) + 16)):
        _, _, raw, stored = zip(*chunk, strict=True)
        tally.add(np.array(raw), read_snapshots(stored, len(features)))

    missing, unseen = ratio(tally.missing, tally.n_rows), ratio(tally.unseen, tally.n_rows)
    by_feature = {
        feature.name: FeatureStability(
            **dict(_stability(training[place], tally.by_feature[place], n_tests, feature.display)),
            missing_rate=missing[place],
            unseen_rate=unseen[place],
        )
        for place, feature in enumerate(features)
    }
    expected = scores.expected(tally.n_training_rows / (tally.n_rows or 1)) if scores else None
    return Drift(
        decisions=tally.n_rows,
        score=_stability(expected, tally.by_score, n_tests, "{:.4g}".format) if expected else None,
        features=dict(sorted(by_feature.items(), key=lambda entry: -(entry[1].psi or 0))),
    )


def drift_notices(drift: Drift) -> list[Notice]:
    notices = []
    for name, each in [(None, drift.score), *drift.features.items()]:
        if each and each.status in ("moderate", "major"):
            subject = "The score" if name is None else quoted(name)
            message = f"{subject} shows a {each.status} shift from training (PSI {each.psi:.2f})."
            notices.append(Notice("drift", name, message))
    return notices


def _stability(
    before: Distribution, counts: Counts, n_tests: int, show: Callable[[float], object]
) -> Stability:
    expected, psi = np.array(before.counts), before.psi(counts)
    return Stability(
        psi=psi,
        status=_status(psi, expected, counts, n_tests),
        expected=ratio(expected, expected.sum()).tolist(),
        observed=ratio(counts, counts.sum()).tolist(),
        bins=[*_name_bins(before, show), "missing"],
    )


def _status(psi: float, expected: Counts, counts: Counts, n_tests: int) -> Status:
    """Small samples have a large PSI by chance alone, so a shift must pass a test too."""
    if counts.sum() < _FEWEST_DECISIONS:
        return "too_few"
    if psi < _MODERATE:
        return "stable"
    if same_shares_p_value(expected, counts) >= _FALSE_ALARMS / n_tests:
        return "too_few"
    return "moderate" if psi < _MAJOR else "major"


def _name_bins(distribution: Distribution, show: Callable[[float], object]) -> list[str]:
    if distribution.categories is not None:
        return [*(str(show(code)) for code in distribution.categories), "other categories"]
    if not (edges := list(map(show, distribution.edges))):
        return ["present"]
    return [f"< {edges[0]}", *(f"{low} to < {high}" for low, high in pairwise(edges)), f">= {edges[-1]}"]
