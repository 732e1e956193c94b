"""The reports on fairness and on swap sets."""

from typing import Literal

from app.errors import Notice
from app.lending.policy.schemas import Side
from app.schemas import ResponseBody

GroupStatus = Literal[
    "reference", "above_four_fifths", "inconclusive", "below_four_fifths", "too_few", "not_judged"
]


class Rate(ResponseBody):
    count: int
    total: int
    rate: float
    interval: tuple[float, float]
    """The 95% Wilson interval of `rate`."""


class Repaid(ResponseBody):
    """The figures of a group's loans whose repayment is known. The error rates are of automatic outcomes."""

    bad_rate: Rate
    predicted: float
    """The mean `probability` that those loans were given."""
    good_not_approved: Rate | None
    """The share of good loans that were referred or declined, or null if there are no good loans."""
    bad_approved: Rate | None
    """The share of bad loans that were approved, or null if there are no bad loans."""


class Group(ResponseBody):
    value: str | None
    """The field's value or band. Null stands for the applicants without a usable value."""
    spellings: list[str]
    """The spellings that were merged, if there are several."""
    decisions: int
    approved: int
    referred: int
    """The number of referrals that are still open. They count as not approved."""
    declined: int
    approval_rate: float
    approval_interval: tuple[float, float]
    """The 95% Wilson interval of `approval_rate`."""
    impact_ratio: float | None
    """`approval_rate` over that of the reference group. It is null if there is no such group."""
    interval: tuple[float, float] | None
    """The 95% interval of `impact_ratio`. It is null for the reference group itself."""
    status: GroupStatus
    """Where `interval` lies against 0.8. A group of under 30 is `too_few`. Missing and pooled values are
    `not_judged`, as is every group if there is nothing to compare."""
    repaid: Repaid | None


class Proxy(ResponseBody):
    feature: str
    group: str
    """The group that the feature tells best from all others."""
    auc: float
    """How well it does so, on applicants that it was not fitted to: 0.5 is chance, and 1 is certainty."""


class Fairness(ResponseBody):
    by: str
    decisions: int
    reference: str | None
    """The group that the others are compared with: by default the most approved of 30 or more."""
    groups: list[Group]
    proxies: list[Proxy]
    """Up to ten of the model's features that reveal the group beyond chance, the strongest first."""
    notices: list[Notice]
    caveat: str = (
        "These figures show where to look. They don't establish or rule out compliance with any law."
    )


class SwapSet(ResponseBody):
    applicants: int
    predicted_before: float | None
    """The mean probability of the bad class before the change. It is null if the set is empty."""
    predicted_after: float | None
    bad_rate: Rate | None
    """The observed bad rate of the loans whose repayment is known, or null if there are none."""
    granted_by_review: int
    """How many of those loans a reviewer granted. They were picked, so they may not be typical."""
    unreported: int
    """The number of loans that have no outcome yet."""
    not_granted: int
    """The number of applicants who got no loan, and so will never have an outcome."""


class SwapSets(ResponseBody):
    """The applicants, by which of two policies approves them. A referral counts as not approved."""

    both: SwapSet
    swap_in: SwapSet
    """Those approved only after the change."""
    swap_out: SwapSet
    """Those approved only before it."""
    neither: SwapSet
    auc_before: float | None
    """The AUC on the loans whose repayment is known. It is null without both good and bad ones."""
    auc_after: float | None
    notices: list[Notice]


class SideTotals(ResponseBody):
    """The decisions that one side really made."""

    approval_rate: Rate
    """The share that it approved, before any review."""
    bad_rate: Rate | None
    """The observed bad rate of those approvals, or null if none has a reported repayment."""
    unreported: int


class ChallengerReport(SwapSets):
    """The swap sets of a version's two sides. The champion is "before", and the challenger is "after"."""

    model_id: str
    """The challenger's model."""
    share: float
    unscorable: int
    """The number of applicants whom one side would refuse with a 422. They are in no set."""
    sides: dict[Side, SideTotals] | None = None
    """In monitoring, the results of each side that made any decision."""
