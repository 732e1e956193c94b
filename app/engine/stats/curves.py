"""Summarise scores for plots and tables: thinned ROC curves, and score bands from highest to lowest."""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.stats.drift.distribution import quantile_starts
from app.engine.stats.metrics import Counts, Roc


class Bands(NamedTuple):
    """These arrays have an entry for each score band."""

    rows: Counts
    share: FloatArray
    """Its share of the population: of the rows, or of their weights."""
    lowest_score: FloatArray
    highest_score: FloatArray
    predicted: FloatArray
    observed: FloatArray


def thin_roc(curve: Roc, max_points: int) -> Roc:
    """Return at most `max_points` evenly spaced points of a curve, with both ends and the KS statistic's."""
    if len(curve.cutoffs) <= max_points:
        return curve
    tpr, fpr = (counts / (counts[-1] or 1) for counts in (curve.true_positives, curve.false_positives))
    distance = tpr + fpr
    stops = np.searchsorted(distance, np.linspace(0, distance[-1], (max_points - 1) // 2 + 1))
    # Tied scores make a long straight stretch, which needs its start as well as its end.
    kept = np.unique([*stops, *(stops[1:-1] - 1), np.abs(tpr - fpr).argmax()])
    return Roc(*(column[kept] for column in curve))


def score_bands(
    outcomes: FloatArray, scores: FloatArray, n_bands: int, weights: FloatArray | None = None
) -> Bands:
    """Return bands of about equal weight. Equal scores share a band, so there may be fewer than `n_bands`."""
    order = np.argsort(-scores, kind="stable")
    falling, sizes = scores[order], np.ones(len(scores)) if weights is None else weights[order]
    starts = np.append(0, quantile_starts(falling, n_bands, None if weights is None else sizes))
    rows, totals = np.diff(starts, append=len(scores)), np.add.reduceat(sizes, starts)
    predicted, observed = (
        np.add.reduceat(values * sizes, starts) / totals for values in (falling, outcomes[order])
    )
    return Bands(
        rows, totals / totals.sum(), falling[starts + rows - 1], falling[starts], predicted, observed
    )
