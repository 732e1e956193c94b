"""Swap sets: the applicants whom one policy approves and another doesn't, and how their loans fared."""

import math

import numpy as np

from app.engine.arrays import BoolArray
from app.engine.stats.metrics import roc
from app.errors import Notice
from app.lending.impact.rates import UNKNOWN, Loans, Verdicts, to_rate
from app.lending.impact.schemas import ChallengerReport, SwapSet, SwapSets
from app.lending.policy.outcomes import APPROVE
from app.lending.policy.schemas import Challenger


def measure_swap_sets(before: Verdicts, after: Verdicts, loans: Loans) -> SwapSets:
    """Return the swap sets of the applicants whom both policies can assess."""
    is_scored = (before.outcomes != UNKNOWN) & (after.outcomes != UNKNOWN)
    is_known, is_bad = is_scored & (loans.went_bad != UNKNOWN), loans.went_bad == 1
    was_approved, is_approved = before.outcomes == APPROVE, after.outcomes == APPROVE

    def describe(is_member: BoolArray) -> SwapSet:
        is_member = is_member & is_scored
        size, has_outcome = int(is_member.sum()), is_member & is_known
        return SwapSet(
            applicants=size,
            predicted_before=before.probabilities[is_member].mean() if size else None,
            predicted_after=after.probabilities[is_member].mean() if size else None,
            bad_rate=to_rate((has_outcome & is_bad).sum(), has_outcome.sum()),
            granted_by_review=(has_outcome & loans.is_granted_by_review).sum(),
            unreported=(is_member & ~is_known & loans.is_granted).sum(),
            not_granted=(is_member & ~is_known & ~loans.is_granted).sum(),
        )

    def auc(verdicts: Verdicts) -> float | None:
        value = roc(is_bad[is_known], verdicts.probabilities[is_known]).auc()
        return None if math.isnan(value) else value

    swap_in, swap_out = describe(is_approved & ~was_approved), describe(was_approved & ~is_approved)
    return SwapSets(
        both=describe(was_approved & is_approved),
        swap_in=swap_in,
        swap_out=swap_out,
        neither=describe(~was_approved & ~is_approved),
        auc_before=auc(before),
        auc_after=auc(after),
        notices=[*_unjudged_notices("swap_in", swap_in), *_unjudged_notices("swap_out", swap_out)],
    )


def compare_sides(
    settings: Challenger, champion: Verdicts, challenger: Verdicts, loans: Loans
) -> ChallengerReport:
    """Return the swap sets of a version's challenger against its champion."""
    sets = measure_swap_sets(champion, challenger, loans)
    if unscorable := int(np.count_nonzero((champion.outcomes == UNKNOWN) | (challenger.outcomes == UNKNOWN))):
        message = (
            f"One side would refuse {unscorable:,} of the applicants, for example for lack of a feature. "
            "They are in no set, and may differ from the rest."
        )
        sets.notices.insert(0, Notice("unscorable", "challenger", message))
    return ChallengerReport(
        **dict(sets), model_id=settings.model_id, share=settings.share, unscorable=unscorable
    )


def _unjudged_notices(name: str, members: SwapSet) -> list[Notice]:
    """Return a notice of the set's applicants who have no outcome to judge by."""
    if not (unjudged := members.unreported + members.not_granted):
        return []
    message = (
        f"{unjudged:,} of the {members.applicants:,} applicants in `{name}` have no outcome to judge by: "
        f"{members.not_granted:,} got no loan, and {members.unreported:,} have no reported repayment."
    )
    if members.granted_by_review:
        message += f" Reviewers picked {members.granted_by_review:,} of the loans behind its bad rate."
    return [Notice("no_outcome", name, message)]
