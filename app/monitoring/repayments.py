"""Record how loans turned out."""

from collections.abc import Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.db import Database
from app.decisions.tables import DecisionRecord, index_digest
from app.deployments.service import find_version
from app.errors import Fault, InvalidInput
from app.monitoring.schemas import Repayment


def record_repayments(db: Database, name: str, repayments: Sequence[Repayment]) -> int:
    """All of them or none. A later report replaces an earlier one."""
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


def _find_decisions(session: Session, name: str, repayments: Sequence[Repayment]) -> list[str | None]:
    """For each, the latest of the deployment's decisions that has all that it names."""
    keys = [
        (each.decision_id, index_digest(each.reference) if each.reference else None) for each in repayments
    ]
    by_id = DecisionRecord.id.in_({decision_id for decision_id, _ in keys if decision_id})
    by_reference = DecisionRecord.reference_digest.in_(
        {digest for decision_id, digest in keys if not decision_id}
    )
    # The deployment is not in the query, where SQLite would take its index over the far better ones.
    query = select(DecisionRecord.id, DecisionRecord.reference_digest, DecisionRecord.deployment)
    found: dict[tuple[str | None, bytes | None], str] = {}
    for decision_id, digest, deployment in sorted(session.execute(query.where(by_id | by_reference))):
        if deployment == name:
            found |= dict.fromkeys([(decision_id, digest), (decision_id, None), (None, digest)], decision_id)
    return [found.get(key) for key in keys]


def _by_decision(repayments: Sequence[Repayment], ids: Sequence[str | None]) -> dict[str, bool | None]:
    went_bad: dict[str, bool | None] = {}
    faults = []
    for row, (repayment, decision_id) in enumerate(zip(repayments, ids, strict=True)):
        if decision_id is None:
            fields = [field for field in ("decision_id", "reference") if getattr(repayment, field)]
            message = (
                f"The deployment has no decision with this {' and '.join(fields)}; it may have been erased."
            )
            faults.append(Fault(row, fields[0], message))
        elif went_bad.setdefault(decision_id, repayment.went_bad) != repayment.went_bad:
            faults.append(Fault(row, "went_bad", "An earlier row says otherwise of the same decision."))
    if faults:
        raise InvalidInput(
            f"Row {faults[0].row}: {faults[0].message} Nothing was recorded. "
            f"Mend or drop the rows that `errors` lists ({len(faults):,} in all), and send the rest again.",
            faults,
        )
    return went_bad
