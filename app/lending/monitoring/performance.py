"""Predicted against observed bad rates, for loans whose repayment is known. The database does the sorting."""

import math
from typing import Any

from sqlalchemy import Double, Integer, Select, Subquery, cast, func, select
from sqlalchemy.orm import Session

from app.engine.stats.calibration import MIN_PROBABILITY
from app.engine.stats.p_values import Z_CRITICAL, binomial_p_value
from app.errors import Notice
from app.lending.decisions.service import Conditions
from app.lending.decisions.tables import DecisionRecord
from app.lending.monitoring.schemas import BadRate, LeafRate, Realised, ScoreBand
from app.models.model import Model

_N_BANDS = 10
_ENOUGH_LOANS_PER_CLASS = 20
_FALSE_ALARM_RATE = 0.01
# With enough loans any gap is significant, but one within this ratio is of no account.
_TOLERATED_RATIO = 1.2

_LOANS = func.count()
_BAD = func.sum(cast(DecisionRecord.went_bad, Integer))


def measure_performance(
    session: Session, conditions: Conditions, model: Model, n_approved: int
) -> Realised | None:
    """Return the figures of the reported loans, if any. `n_approved` counts unreported approvals too."""
    known = [*conditions, DecisionRecord.went_bad.is_not(None)]
    bands, pairs_won, widest_gaps, pairs_expected, n_unreported = [], 0.0, 0.0, 0.0, n_approved
    for band in session.execute(_by_band(_cumulative_counts(known))):
        rate = _bad_rate(int(band.loans), int(band.bad), band.expected)
        bands.append(
            ScoreBand(**dict(rate), lowest_probability=band.lowest, highest_probability=band.highest)
        )
        pairs_won, widest_gaps = pairs_won + band.pairs_won, max(widest_gaps, band.widest_gap)
        pairs_expected += band.pairs_expected
        n_unreported -= int(band.approved)
    if not bands:
        return None
    loans, bad = sum(band.loans for band in bands), sum(band.bad for band in bands)
    n_pairs, expected = bad * (loans - bad), sum(band.predicted * band.loans for band in bands)
    return Realised(
        **dict(_bad_rate(loans, bad, expected)),
        unreported=max(n_unreported, 0),  # more may have been decided since they were counted
        auc=pairs_won / n_pairs if n_pairs else None,
        expected_auc=pairs_expected / (expected * (loans - expected)) if 0 < expected < loans else None,
        ks=widest_gaps / n_pairs if n_pairs else None,
        bands=bands,
        leaves=_by_leaf(session, known, model) if model.trees.n_trees == 1 else None,
    )


def performance_notices(realised: Realised) -> list[Notice]:
    """Return the notices about too few outcomes, and about a bad rate that is not as predicted."""
    notices, good = [], realised.loans - realised.bad
    if min(realised.bad, good) < _ENOUGH_LOANS_PER_CLASS:
        message = f"With {realised.bad:,} bad and {good:,} good loans reported, AUC and KS are mostly chance."
        notices.append(Notice("few_outcomes", "performance", message))
    return notices + _bad_rate_notices(realised)


def _bad_rate_notices(realised: Realised) -> list[Notice]:
    """Return a notice if the observed bad rate is far from the predicted one.

    Defaults are known long before repayments, and may be all that is reported. So a high rate is blamed on
    the model only if it would stay high with every unreported loan repaid.
    """
    bad, loans, granted = realised.bad, realised.loans, realised.loans + realised.unreported
    predicted = min(max(realised.predicted, MIN_PROBABILITY), 1 - MIN_PROBABILITY)
    message = f"{realised.observed:.1%} of the loans went bad, where {realised.predicted:.1%} was predicted."
    if _is_above(bad, granted, predicted) or _is_below(bad, loans, predicted):
        return [Notice("bad_rate_differs", "performance", message)]
    if not _is_above(bad, loans, predicted):
        return []
    message += (
        f" But {realised.unreported:,} approved loans have no outcome, and if they are all repaid the rate "
        f"is {bad / granted:.1%}. Report the good loans too, or set `until` to leave out those still running."
    )
    return [Notice("outcomes_incomplete", "performance", message)]


def _cumulative_counts(known: Conditions) -> Subquery:
    """Return a row for each distinct probability, with the running totals up to it and the grand totals."""
    probability = DecisionRecord.probability
    bad, good = cast(_BAD, Double), cast(_LOANS - _BAD, Double)
    columns = {
        "bad": bad,
        "good": good,
        "bad_so_far": func.sum(bad).over(order_by=probability, rows=(None, 0)),
        "good_so_far": func.sum(good).over(order_by=probability, rows=(None, 0)),
        "approved": func.count().filter(DecisionRecord.outcome == "approve"),
        "expected_good_so_far": func.sum(_LOANS * (1 - probability)).over(
            order_by=probability, rows=(None, 0)
        ),
        "all_bad": func.sum(bad).over(),
        "all_good": func.sum(good).over(),
    }
    labelled = (column.label(name) for name, column in columns.items())
    return select(probability, *labelled).where(*known).group_by(probability).subquery()


def _by_band(cumulative: Subquery) -> Select[*tuple[Any, ...]]:
    """Return the query for the score bands, with each band's part of the AUC and of the KS statistic.

    Those parts are counted in pairs of a bad and a good loan.
    """
    step = cumulative.c
    loans = step.bad + step.good
    middle = step.bad_so_far + step.good_so_far - loans / 2
    band = func.floor(_N_BANDS * middle / (step.all_bad + step.all_good)).label("band")
    return (
        select(
            band,
            func.sum(loans).label("loans"),
            func.sum(step.bad).label("bad"),
            func.sum(loans * step.probability).label("expected"),
            func.min(step.probability).label("lowest"),
            func.max(step.probability).label("highest"),
            func.sum(step.bad * (step.good_so_far - step.good / 2)).label("pairs_won"),
            func.sum(
                loans * step.probability * (step.expected_good_so_far - loans * (1 - step.probability) / 2)
            ).label("pairs_expected"),
            func.sum(step.approved).label("approved"),
            func.max(func.abs(step.bad_so_far * step.all_good - step.good_so_far * step.all_bad)).label(
                "widest_gap"
            ),
        )
        .group_by("band")
        .order_by("band")
    )


def _by_leaf(session: Session, known: Conditions, model: Model) -> list[LeafRate]:
    leaf = DecisionRecord.leaf
    query = select(leaf, _LOANS, _BAD, func.sum(DecisionRecord.probability)).where(*known).group_by(leaf)
    found: list[Any] = [row for row in session.execute(query.order_by(leaf)) if row.leaf is not None]
    rules = model.path_formatter.rules([node for node, *_ in found])
    return [
        LeafRate(**dict(_bad_rate(loans, bad, expected)), leaf=node, rule=rule)
        for (node, loans, bad, expected), rule in zip(found, rules, strict=True)
    ]


def _bad_rate(loans: int, bad: int, expected: float) -> BadRate:
    """Return the predicted and the observed bad rate, with the latter's 95% Wilson interval."""
    z_squared = Z_CRITICAL**2
    centre = (bad + z_squared / 2) / (loans + z_squared)
    half_width = Z_CRITICAL * math.sqrt(bad * (loans - bad) / loans + z_squared / 4) / (loans + z_squared)
    return BadRate(
        loans=loans,
        bad=bad,
        predicted=expected / loans,
        observed=bad / loans,
        low=centre - half_width if bad else 0.0,
        high=centre + half_width if bad < loans else 1.0,
    )


def _is_above(bad: int, loans: int, predicted: float) -> bool:
    """Return whether so many bad loans are clearly more than `predicted` allows."""
    return (
        bad > loans * predicted * _TOLERATED_RATIO
        and binomial_p_value(bad, loans, predicted) < _FALSE_ALARM_RATE / 2
    )


def _is_below(bad: int, loans: int, predicted: float) -> bool:
    """Return whether so many bad loans are clearly fewer than `predicted` allows."""
    is_far = bad < loans * predicted / _TOLERATED_RATIO
    return is_far and binomial_p_value(loans - bad, loans, 1 - predicted) < _FALSE_ALARM_RATE / 2
