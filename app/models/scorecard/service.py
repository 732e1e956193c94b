"""A model's scorecard: the engine's log odds as points, with the bins in the user's own names and values."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from app.engine.arrays import FloatArray
from app.engine.explain.scorecard import FeatureBins, is_scorecard, make_scorecard
from app.errors import Conflict, Notice
from app.infra.resources import Resources
from app.models.model import Model, count_categories
from app.models.planning.target import find_class
from app.models.reference_data import load_scorecard_weights
from app.models.scorecard.conditions import describe_bins, is_filled_at_random
from app.models.scorecard.schemas import Scorecard, ScorecardBin, ScorecardFeature, ScorecardQuery
from app.models.service import find_ready, read_signature
from app.tabular.encoding.feature import Feature
from app.tabular.values.labels import quoted
from app.tabular.writer import stream_csv

_TEXT, _NUMBER = pa.string(), pa.float64()
_COLUMNS = pa.schema(
    {"feature": _TEXT, "condition": _TEXT, "points": _NUMBER, "share": _NUMBER, "bad_rate": _NUMBER}
)


def get_scorecard(resources: Resources, model_id: str, model: Model, query: ScorecardQuery) -> Scorecard:
    """Return the model's scorecard, or raise a 409 if it is not one."""
    if not is_scorecard(model.ensemble):
        raise Conflict(
            "Only a boosted model of two classes whose trees split once has a scorecard. "
            'Train "gradient_boosting" with `params.max_depth` 1.'
        )
    bad_class = model.positive_class or model.classes[1]
    if query.bad_class is not None:
        bad_class = find_class(query.bad_class, model.classes, "bad_class")
    with resources.db.read() as session:
        record = find_ready(session, model_id)
        shift = read_signature(record).probability_shift
    card, bad = (
        make_scorecard(model.ensemble, count_categories(model.encoder)),
        model.classes.index(bad_class),
    )
    ends = np.cumsum([0, *(len(each.values) for each in card.features)])
    weights = load_scorecard_weights(resources.storage, record)
    if weights.shape != (ends[-1], 2):  # no reference data
        weights = np.zeros((ends[-1], 2))

    per_log_odds = query.to_double_odds / math.log(2)
    factor = -per_log_odds if bad else per_log_odds
    features = [
        _describe_feature(model.encoder.features[each.feature], each, factor, weights[start:end], bad)
        for each, (start, end) in zip(card.features, pairwise(ends), strict=True)
    ]
    message = f"The odds are shifted by {shift}, so a score ranks applicants but does not give their odds."
    notices = [Notice("shifted_probabilities", "at_odds", message)] if shift else []
    used = (model.encoder.features[each.feature] for each in card.features)
    notices += [_random_fill_notice(each.name) for each in used if is_filled_at_random(each)]
    return Scorecard(
        bad_class=bad_class,
        score=query.score,
        at_odds=query.at_odds,
        to_double_odds=query.to_double_odds,
        base_points=query.score - per_log_odds * math.log(query.at_odds) + factor * card.base,
        features=sorted(features, key=lambda each: -np.ptp([line.points for line in each.bins])),
        notices=notices,
    )


def write_csv(card: Scorecard) -> bytes:
    """Return the scorecard with a line for each bin, after one without a feature for the base points."""
    lines: list[dict[str, Any]] = [{"condition": "base points", "points": card.base_points}]
    lines += ({"feature": each.name, **vars(line)} for each in card.features for line in each.bins)
    return b"".join(stream_csv([pa.Table.from_pylist(lines, _COLUMNS)]))


def _random_fill_notice(name: str) -> Notice:
    message = (
        f"A missing value of {quoted(name)} is filled at random, so it gets the points of whichever bin is "
        "drawn. For a scorecard that can be added up by hand, train without that `fill` step."
    )
    return Notice("random_fill", name, message)


def _describe_feature(
    feature: Feature, bins: FeatureBins, factor: float, weights: FloatArray, bad: int
) -> ScorecardFeature:
    """Return a feature's lines. `weights` is [bin, class], and `factor` turns log odds into points."""
    conditions, total = describe_bins(feature, bins), weights.sum()
    lines = [
        ScorecardBin(
            **condition,
            points=factor * value,
            share=by_class.sum() / total if total else None,
            bad_rate=by_class[bad] / by_class.sum() if by_class.any() else None,
        )
        for condition, value, by_class in zip(conditions, bins.values, weights, strict=True)
        if condition
    ]
    return ScorecardFeature(name=feature.name, bins=lines)
