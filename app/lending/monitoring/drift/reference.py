"""What a model's decisions are compared with, and how many of them count as independent."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from app.engine.stats.drift.baseline import Baseline
from app.engine.stats.metrics import Counts
from app.engine.stats.row_hashes import SeenRows
from app.infra.resources import Resources
from app.lending.deployments.version_config import read_classifier
from app.lending.monitoring.drift.baselines import feature_baseline
from app.lending.monitoring.drift.scores import ScoreReference
from app.models.model import Model
from app.models.reference_data import load_distributions, load_scores, load_seen_rows, load_training_scores
from app.tabular.encoding.feature import Feature

# A row or a reference that occurs more often is a common kind of applicant or a placeholder, not one person.
_MAX_REPEATS = 10
# Equal rows are taken for copies only if a row has at most this chance of a match by coincidence.
_RARE_MATCH = 0.1


class Reference(NamedTuple):
    """The baselines of a model's features and scores."""

    features: Sequence[Feature]
    baselines: Sequence[Baseline]
    scores: ScoreReference | None
    coincidence: float
    """The approximate chance that two different applicants have the same features."""
    ignores_weights: bool
    """Whether the model has row weights that its baselines lack, as in version 0.1.0."""

    def design_effect(self, snapshots: Sequence[bytes], references: Iterable[bytes | None]) -> float:
        """Return how many of these decisions count as one, since an applicant may be quoted several times."""
        effect = _mean_repeats(_count_each(filter(None, references)), len(snapshots))
        if self.coincidence * len(snapshots) > _RARE_MATCH:
            return effect
        return max(effect, _mean_repeats(_count_each(snapshots), len(snapshots)))


def load_reference(resources: Resources, model_id: str, model: Model, bad_class: str) -> Reference | None:
    """Return the baselines of the features and of the probability of `bad_class`, if the model has any."""
    storage, (record, signature) = resources.storage, read_classifier(resources, model_id)
    if not record.has_reference_data:
        return None
    seen = load_seen_rows(storage, record)
    features, distributions = model.encoder.features, list(load_distributions(storage, record).values())
    has_only_counts = distributions[0].baseline is None
    copies = _training_design_effect(seen) if has_only_counts else 1
    baselines = [feature_baseline(*each, copies) for each in zip(distributions, features, strict=True)]

    held_out, scores = load_scores(storage, record), None
    if not signature.has_unseen_holdout:
        held_out.pop("holdout", None)
    if held_out:
        training_scores = load_training_scores(storage, record)
        scores = ScoreReference(model, bad_class, held_out, training_scores, seen.training)
    ignores_weights = has_only_counts and signature.weight_column is not None
    return Reference(features, baselines, scores, seen.coincidence * len(model.classes), ignores_weights)


def _training_design_effect(seen: SeenRows) -> float:
    if seen.coincidence * len(seen.training) > _RARE_MATCH:
        return 1
    return _mean_repeats(np.unique(seen.training, return_counts=True)[1], len(seen.training))


def _count_each(keys: Iterable[Hashable]) -> Counts:
    return np.fromiter(Counter(keys).values(), np.intp)


def _mean_repeats(repeats: Counts, n_rows: int) -> float:
    """Return the size of the average row's group. Rows that `repeats` leaves out stand alone."""
    repeats = repeats[repeats <= _MAX_REPEATS]
    return 1 + int(np.sum(repeats * (repeats - 1))) / max(n_rows, 1)
