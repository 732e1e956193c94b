"""Predicted against observed bad rates, for the loans whose repayment is known."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray
from app.engine.stats.calibration import MIN_PROBABILITY
from app.engine.stats.intervals import wilson_interval
from app.engine.stats.p_values import binomial_p_value
from app.errors import Notice
from app.lending.monitoring.schemas import BadRate, LeafRate, Realised, ScoreBand
from app.lending.policy.outcomes import APPROVE
from app.lending.segments.columns import NONE, Columns, final_outcomes
from app.models.model import Model

_N_BANDS = 10
_ENOUGH_LOANS_PER_CLASS = 20
_FALSE_ALARM_RATE = 0.01
# With enough loans any gap is significant, but one within this ratio is of no account.
_TOLERATED_RATIO = 1.2


def measure_performance(decisions: Columns, model: Model) -> Realised | None:
    """Return the figures of the reported loans, if there are any."""
    went_bad, probabilities = decisions["went_bad"], decisions["probability"]
    of_all, of_bad = (np.sort(probabilities.compress(each)) for each in (went_bad != NONE, went_bad == 1))
    if not len(of_all):
        return None
    # These have an entry for each distinct probability, in rising order.
    loans_so_far = np.append(np.flatnonzero(of_all[1:] != of_all[:-1]) + 1, len(of_all))
    distinct = of_all[loans_so_far - 1]
    loans, bad = (
        np.diff(loans_so_far, prepend=0),
        np.bincount(distinct.searchsorted(of_bad), minlength=len(distinct)),
    )
    expected = loans * distinct

    n_bad, n_good = len(of_bad), len(of_all) - len(of_bad)
    gaps = bad.cumsum() * len(of_all) - loans_so_far * n_bad  # between the two classes' distributions
    band_of = _N_BANDS * (2 * loans_so_far - loans) // (2 * len(of_all))
    bands = [
        ScoreBand(
            **dict(_bad_rate(loans[start:end].sum(), bad[start:end].sum(), expected[start:end].sum())),
            lowest_probability=distinct[start],
            highest_probability=distinct[end - 1],
        )
        for start, end in pairwise(np.unique(band_of.searchsorted(np.arange(_N_BANDS + 1))))
    ]
    return Realised(
        **dict(_bad_rate(len(of_all), n_bad, expected.sum())),
        unreported=int(np.count_nonzero(find_unreported(decisions))),
        auc=_auc(bad, loans - bad),
        expected_auc=_auc(expected, loans - expected),
        ks=np.abs(gaps).max() / (n_bad * n_good) if n_bad and n_good else None,
        bands=bands,
        leaves=_by_leaf(decisions, model) if model.trees.n_trees == 1 else None,
    )


def find_unreported(decisions: Columns) -> BoolArray:
    """Return which decisions granted a loan, after any review, whose repayment is not reported."""
    is_unreported: BoolArray = (decisions["went_bad"] == NONE) & (final_outcomes(decisions) == APPROVE)
    return is_unreported


def bad_rates_by_group(decisions: Columns, groups: NDArray[np.integer]) -> dict[int, BadRate]:
    """Return the rates of each group that has reported loans. `groups` numbers them from 0, by decision."""
    # Each group has three cells: unreported, good and bad.
    cells, size = 3 * groups + (decisions["went_bad"] - NONE), 3 * (int(groups.max(initial=0)) + 1)
    counts = np.bincount(cells, minlength=size).reshape(-1, 3)[:, 1:]
    expected = np.bincount(cells, decisions["probability"], size).reshape(-1, 3)[:, 1:]
    return {
        group: _bad_rate(counts[group].sum(), counts[group, 1], expected[group].sum())
        for group in np.flatnonzero(counts.any(axis=1)).tolist()
    }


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


def _auc(bad: FloatArray | NDArray[np.intp], good: FloatArray | NDArray[np.intp]) -> float | None:
    """Return the AUC, given the bad and the good loans at each probability in rising order."""
    n_pairs = float(bad.sum()) * float(good.sum())
    return float((bad * (good.cumsum() - good / 2)).sum()) / n_pairs if n_pairs else None


def _by_leaf(decisions: Columns, model: Model) -> list[LeafRate]:
    by_group = bad_rates_by_group(decisions, decisions["leaf"] - NONE)
    rates = {group + NONE: rate for group, rate in by_group.items() if group}
    rules = model.path_formatter.rules(list(rates))
    return [
        LeafRate(**dict(rate), leaf=leaf, rule=rule)
        for (leaf, rate), rule in zip(rates.items(), rules, strict=True)
    ]


def _bad_rate(loans: int, bad: int, expected: float) -> BadRate:
    """Return the predicted and the observed bad rate, with the latter's 95% Wilson interval."""
    loans, bad = int(loans), int(bad)
    low, high = wilson_interval(bad, loans)
    return BadRate(
        loans=loans,
        bad=bad,
        predicted=expected / loans,
        observed=bad / loans,
        low=low,
        high=high,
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
