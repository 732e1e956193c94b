"""How often reviewers closed referrals or overrode decisions, and how those loans fared."""

import numpy as np

from app.lending.monitoring.performance import bad_rates_by_group
from app.lending.monitoring.schemas import Reviews, Verdict
from app.lending.policy.outcomes import APPROVE, DECLINE, OUTCOMES, REFER
from app.lending.segments.columns import NONE, Columns

# A decision's group is made of its outcome and its reviewed outcome, which may be NONE.
_SHAPE = len(OUTCOMES), len(OUTCOMES) + 1


def summarize_reviews(decisions: Columns) -> Reviews:
    """Return the counts and the bad rates by the automatic outcome and the reviewer's."""
    groups = (decisions["outcome"] * _SHAPE[1] + decisions["reviewed_outcome"] % _SHAPE[1]).astype(np.intp)
    counts = np.bincount(groups, minlength=np.prod(_SHAPE)).reshape(_SHAPE)
    rates, by_outcome = bad_rates_by_group(decisions, groups), counts.sum(axis=1)
    verdicts = [
        Verdict(
            outcome=OUTCOMES[outcome],
            reviewed_outcome=OUTCOMES[reviewed] if reviewed < len(OUTCOMES) else None,
            decisions=counts[outcome, reviewed],
            share=counts[outcome, reviewed] / by_outcome[outcome],
            performance=rates.get(outcome * _SHAPE[1] + reviewed),
        )
        for outcome, reviewed in np.argwhere(counts).tolist()
    ]
    n_overrides = counts[APPROVE, DECLINE] + counts[DECLINE, APPROVE]
    n_automatic = by_outcome[APPROVE] + by_outcome[DECLINE]
    return Reviews(
        pending=counts[REFER, NONE],
        reviewed=counts.sum() - counts[:, NONE].sum(),
        overrides=n_overrides,
        override_rate=n_overrides / n_automatic if n_automatic else None,
        verdicts=verdicts,
    )
