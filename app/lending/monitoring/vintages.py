"""Bad rates by month of origination, and how they grew with the loans' age."""

import numpy as np

from app.infra.db.records import now
from app.lending.monitoring.performance import bad_rates_by_group, find_unreported
from app.lending.monitoring.schemas import Vintage
from app.lending.segments.columns import NONE, Columns


def measure_vintages(decisions: Columns) -> list[Vintage]:
    """Return a vintage for each month in which a loan began. By default that is its decision's."""
    month_of_day = (
        np.arange(decisions["day"].max(initial=0) + 1).astype("M8[D]").astype("M8[M]").astype(np.intp)
    )
    stated = decisions["month_originated"]
    months = np.where(stated == NONE, month_of_day.take(decisions["day"]), stated)
    rates = bad_rates_by_group(decisions, months)
    unreported = np.bincount(months[find_unreported(decisions)], minlength=months.max(initial=0) + 1)
    is_bad = decisions["went_bad"] == 1
    bad_months, settled = months[is_bad], decisions["month_settled"][is_bad]
    this_month, vintages = np.datetime64(now().date(), "M").astype(int), []
    for month in sorted({*rates, *np.flatnonzero(unreported).tolist()}):
        rate, own = rates.get(month), settled[bad_months == month]
        n_loans = unreported[month] + (rate.loans if rate else 0)
        # A lender's calendar may be a day behind UTC, and so end a loan in the month before its start.
        ages = np.maximum(own[own != NONE] - month, 0)
        by_age = np.bincount(ages, minlength=max(this_month - month, 0) + 1)
        vintages.append(
            Vintage(
                month=str(np.datetime64(month, "M")),
                loans=n_loans,
                unreported=unreported[month],
                performance=rate,
                bad_rate_by_age=(by_age.cumsum() / n_loans).tolist() if len(ages) == len(own) else None,
            )
        )
    return vintages
