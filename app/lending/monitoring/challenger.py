"""A version's challenger against its champion, on the applicants whom that version decided."""

from collections.abc import Sequence
from datetime import date
from functools import cache

import numpy as np
import pyarrow as pa

from app.infra.db.database import Database
from app.lending.deployments.service import describe_version
from app.lending.deployments.tables import VersionRecord
from app.lending.impact.rates import UNKNOWN, Loans, Verdicts, to_rate
from app.lending.impact.schemas import ChallengerReport, SideTotals
from app.lending.impact.swap_sets import compare_sides
from app.lending.monitoring.performance import find_unreported
from app.lending.policy.outcomes import APPROVE
from app.lending.policy.schemas import Side
from app.lending.policy.sides import Sides, assess_readable
from app.lending.segments.columns import Columns, final_outcomes, take
from app.lending.segments.derived import Derivation, derive
from app.models.cache import ModelGetter
from app.schemas import Json


def shadow_scores(record: VersionRecord, get_model: ModelGetter) -> Derivation:
    """Return the derivation of what the side that did not decide would have said."""

    @cache
    def load() -> Sides:
        return Sides.load(describe_version(record), get_model)

    def compute(applicants: Sequence[Json], _: Sequence[date]) -> pa.Table:
        sides, columns = load(), Columns()
        for name, assessor in zip(("champion", "challenger"), sides.assessors, strict=True):
            if sides.share or name == "challenger":
                verdicts = Verdicts.of(assess_readable(assessor, applicants).results())
                columns |= {
                    f"{name}_outcome": verdicts.outcomes,
                    f"{name}_probability": verdicts.probabilities,
                }
        return pa.table(columns)

    return Derivation(f"shadow of version {record.version}", compute, record)


def report_challenger(
    db: Database, record: VersionRecord, decisions: Columns, get_model: ModelGetter
) -> ChallengerReport:
    """Return the comparison on those of `decisions` that this version made."""
    settings, own = (
        describe_version(record).challenger,
        take(decisions, decisions["version"] == record.version),
    )
    assert settings
    shadow = derive(db, record.deployment, shadow_scores(record, get_model), own["id"])

    def verdicts(side: Side) -> Verdicts:
        if side == "champion" and not settings.share:
            return Verdicts(own["outcome"], own["probability"])
        outcomes = shadow[f"{side}_outcome"].fill_null(UNKNOWN).to_numpy()
        return Verdicts(outcomes, shadow[f"{side}_probability"].to_numpy())

    is_granted = final_outcomes(own) == APPROVE
    loans = Loans(own["went_bad"], is_granted, is_granted & (own["outcome"] != APPROVE))
    report = compare_sides(settings, verdicts("champion"), verdicts("challenger"), loans)
    report.sides = _count_by_side(own)
    return report


def _count_by_side(decisions: Columns) -> dict[Side, SideTotals]:
    totals: dict[Side, SideTotals] = {}
    is_approved, is_unreported = decisions["outcome"] == APPROVE, find_unreported(decisions)
    for by_challenger in (False, True):
        is_own = decisions["by_challenger"] == by_challenger
        went_bad = decisions["went_bad"][is_own & is_approved]
        if approval_rate := to_rate(len(went_bad), is_own.sum()):
            totals["challenger" if by_challenger else "champion"] = SideTotals(
                approval_rate=approval_rate,
                bad_rate=to_rate(np.count_nonzero(went_bad == 1), np.count_nonzero(went_bad != UNKNOWN)),
                unreported=(is_own & is_approved & is_unreported).sum(),
            )
    return totals
