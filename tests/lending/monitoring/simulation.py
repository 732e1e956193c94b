"""Drift reports by the thousand: a model that a server trained, and decisions that are never recorded."""

from dataclasses import replace

import numpy as np

from app.infra.resources import Resources
from app.infra.storage import Storage
from app.lending.decisions.snapshots import take_snapshot
from app.lending.deployments.version_config import read_classifier
from app.lending.monitoring.drift.baselines import feature_baseline
from app.lending.monitoring.drift.measurement import measure_drift, tally_bins
from app.lending.monitoring.drift.notices import drift_notices
from app.lending.monitoring.drift.reference import load_reference
from app.lending.monitoring.schemas import RECENT_DECISIONS
from app.models.reference_data import load_distributions
from app.models.service import load_model
from app.settings import Settings
from tests.api import to_rows


def applicants(rng, n_rows):
    """Return each kind of column that can mislead a drift report, and a target that depends on several."""
    risk = rng.normal(size=n_rows)
    arrears = np.where(rng.random(n_rows) < 0.08, rng.lognormal(6, 1, n_rows).round(), 0)
    is_bad = rng.random(n_rows) < 1 / (1 + np.exp(2.2 - 1.3 * risk - (arrears > 0)))
    return {
        "score": (650 - 50 * risk).round(),
        "town": np.char.add("town", (rng.pareto(0.35, n_rows) % 900).astype(int).astype(str)),
        "dealer": np.char.add("dealer", rng.integers(0, 150, n_rows).astype(str)),
        "housing": rng.choice(["own", "rent", "family", "boat"], n_rows, p=[0.5, 0.4, 0.097, 0.003]),
        "arrears": arrears,
        "deposit": np.where(rng.random(n_rows) < 0.95, None, rng.lognormal(8, 0.7, n_rows).round()),
        "income": np.where(rng.random(n_rows) < 0.05 + 0.3 * is_bad, None, rng.lognormal(10, 0.5, n_rows)),
        "y": np.where(is_bad, "bad", "good"),
    }


def take(columns, rows):
    return {name: np.asarray(values)[rows] for name, values in columns.items()}


def undersampled(columns, one_in):
    """Every bad loan and one good loan in `one_in`, with the weights `w` that undo that."""
    is_bad = columns["y"] == "bad"
    kept = is_bad | (np.arange(len(is_bad)) % one_in == 0)
    return take(columns | {"w": np.where(is_bad, 1, one_in)}, kept)


class Monitor:
    def __init__(self, server, model):
        settings = Settings(data_dir=server.data_dir, storage_url=server.env.get("LEAFPATH_STORAGE_URL"))
        self._resources, self._id = Resources(settings, server.database(), Storage(settings)), model["id"]
        self._model = load_model(self._resources, self._id)
        self.reference = load_reference(self._resources, self._id, self._model, model["positive_class"])

    def forget_baselines(self):
        """Keep only the features' counts, as version 0.1.0 did."""
        record, _ = read_classifier(self._resources, self._id)
        distributions = load_distributions(self._resources.storage, record).values()
        pairs = zip(distributions, self.reference.features, strict=True)
        baselines = [feature_baseline(replace(each, baseline=None), feature) for each, feature in pairs]
        self.reference = self.reference._replace(baselines=baselines)
        return self

    def decide(self, columns):
        """Return what the decision log would hold of each row's decision, which has no reference."""
        model, rows = self._model, to_rows(columns)
        scores = model.predictor.predict(model.encoder.encode_rows(rows).matrix)
        raw = scores[:, model.classes.index(model.positive_class)].tolist()
        snapshots = (take_snapshot(model.encoder.encode_rows([row])) for row in rows)
        return [(None, score, snapshot) for score, snapshot in zip(raw, snapshots, strict=True)]

    def report(self, decisions):
        """Return the drift of these decisions, which are the oldest first."""
        return measure_drift(
            self.reference, decisions[::-1], [tally_bins(self.reference, decisions)], RECENT_DECISIONS
        )

    def flagged(self, decisions):
        """Return the features with a drift notice, and None for the score."""
        return {notice.field for notice in drift_notices(self.report(decisions))}


def draw(rng, decisions, size):
    return [decisions[row] for row in rng.choice(len(decisions), size, replace=False)]
