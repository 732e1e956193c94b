"""Reports of how loans turned out, and the decisions that they belong to."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.errors import Fault, InvalidInput
from app.infra.db.database import Database
from app.lending.decisions.tables import DecisionRecord, index_digest
from app.lending.deployments.service import find_version
from app.lending.monitoring.schemas import Repayment

_MAX_LISTED = 10


class _Match(NamedTuple):
    """A decision that has the id and the reference that a report names."""

    id: str
    outcome: str


def record_repayments(db: Database, name: str, repayments: Sequence[Repayment]) -> int:
    """Store all the reports or none, and return how many decisions they cover. A later report wins."""
    with db.read() as session:
        find_version(session, name)
        went_bad = _by_decision(repayments, _find_decisions(session, name, repayments))
    with db.write() as session:
        for value in set(went_bad.values()):
            ids = [decision_id for decision_id, reported in went_bad.items() if reported is value]
            session.connection().execute(
                update(DecisionRecord).where(DecisionRecord.id.in_(ids)).values(went_bad=value)
            )
    return len(went_bad)


def _find_decisions(session: Session, name: str, repayments: Sequence[Repayment]) -> list[list[_Match]]:
    """Return, for each report, the deployment's decisions that match it, oldest first."""
    keys = [
        (each.decision_id, index_digest(each.reference) if each.reference else None) for each in repayments
    ]
    by_id = DecisionRecord.id.in_({decision_id for decision_id, _ in keys if decision_id})
    by_reference = DecisionRecord.reference_digest.in_(
        {digest for decision_id, digest in keys if not decision_id}
    )
    # The deployment is not in the query, where SQLite would take its index over the far better ones.
    query = select(
        DecisionRecord.id, DecisionRecord.reference_digest, DecisionRecord.deployment, DecisionRecord.outcome
    )
    found = defaultdict[tuple[str | None, bytes | None], list[_Match]](list)
    for decision_id, digest, deployment, outcome in sorted(
        session.execute(query.where(by_id | by_reference))
    ):
        if deployment == name:
            for key in {(decision_id, digest), (decision_id, None), (None, digest)}:
                found[key].append(_Match(decision_id, outcome))
    return [found[key] for key in keys]


def _granted(matches: Sequence[_Match]) -> Sequence[_Match]:
    """Return the decisions that may have granted a loan: the approvals, else the referrals, else all."""
    for outcome in ("approve", "refer"):
        if granted := [match for match in matches if match.outcome == outcome]:
            return granted
    return matches


def _by_decision(
    repayments: Sequence[Repayment], found: Sequence[Sequence[_Match]]
) -> dict[str, bool | None]:
    """Return `went_bad` by decision id. Raise a 422 unless each report matches exactly one decision."""
    went_bad: dict[str, bool | None] = {}
    faults = []
    for row, (repayment, matches) in enumerate(zip(repayments, found, strict=True)):
        granted = _granted(matches)
        if not granted:
            fields = [field for field in ("decision_id", "reference") if getattr(repayment, field)]
            message = (
                f"The deployment has no decision with this {' and '.join(fields)}; it may have been erased."
            )
            faults.append(Fault(row, fields[0], message))
        elif len(granted) > 1:
            faults.append(Fault(row, "reference", _describe_ambiguity(granted)))
        elif went_bad.setdefault(granted[0].id, repayment.went_bad) != repayment.went_bad:
            faults.append(Fault(row, "went_bad", "An earlier row says otherwise of the same decision."))
    if faults:
        raise InvalidInput(
            f"Row {faults[0].row}: {faults[0].message} Nothing was recorded. "
            f"Mend or drop the rows that `errors` lists ({len(faults):,} in all), and send the rest again.",
            faults,
        )
    return went_bad


def _describe_ambiguity(granted: Sequence[_Match]) -> str:
    listed = ", ".join(f"{match.id} ({match.outcome})" for match in granted[-_MAX_LISTED:])
    more = f"; GET /v1/decisions?reference= lists the {len(granted) - _MAX_LISTED:,} earlier ones"
    return (
        f"The loan with this reference may have been granted on any of {len(granted):,} decisions: {listed}"
        f"{more if len(granted) > _MAX_LISTED else ''}. Give the `decision_id` of the right one."
    )
