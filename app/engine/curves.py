"""Scores laid out for plots and tables: thinned curves, and bands from the highest score to the lowest."""

from typing import NamedTuple

import numpy as np

from app.engine.distribution import even_starts
from app.engine.jit import Floats
from app.engine.metrics import Counts, Roc


class Bands(NamedTuple):
    """An entry for each band."""

    rows: Counts
    share: Floats
    """Its share of the population: of the rows, or of their weights."""
    lowest_score: Floats
    highest_score: Floats
    predicted: Floats
    observed: Floats


def thin(curve: Roc, most: int) -> Roc:
    """Points evenly spaced along the curve, with both ends and the point of the KS statistic."""
    if len(curve.cutoffs) <= most:
        return curve
    hits, alarms = (counts / (counts[-1] or 1) for counts in (curve.true_positives, curve.false_positives))
    way = hits + alarms
    stops = np.searchsorted(way, np.linspace(0, way[-1], (most - 1) // 2 + 1))
    # Tied scores make a long straight stretch, which needs its start as well as its end.
    kept = np.unique([*stops, *(stops[1:-1] - 1), np.abs(hits - alarms).argmax()])
    return Roc(*(column[kept] for column in curve))


def band(outcomes: Floats, scores: Floats, n_bands: int, weights: Floats | None = None) -> Bands:
    """Return bands of about equal weight. Equal scores share one, so there may be fewer than `n_bands`."""
    order = np.argsort(-scores, kind="stable")
    falling, sizes = scores[order], np.ones(len(scores)) if weights is None else weights[order]
    starts = np.append(0, even_starts(falling, n_bands, None if weights is None else sizes))
    rows, totals = np.diff(starts, append=len(scores)), np.add.reduceat(sizes, starts)
    predicted, observed = (
        np.add.reduceat(values * sizes, starts) / totals for values in (falling, outcomes[order])
    )
    return Bands(
        rows, totals / totals.sum(), falling[starts + rows - 1], falling[starts], predicted, observed
    )
