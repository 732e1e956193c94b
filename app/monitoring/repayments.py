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
    keys = [each.decision_id or index_digest(each.reference or "") for each in repayments]
    found: dict[str | bytes, str] = {}
    for column, kind in ((DecisionRecord.id, str), (DecisionRecord.reference_digest, bytes)):
        wanted = column.in_({key for key in keys if isinstance(key, kind)})
        rows = session.execute(select(DecisionRecord.id, column, DecisionRecord.deployment).where(wanted))
        found |= {
            key: decision_id for decision_id, key, deployment in sorted(rows) if key and deployment == name
        }
    return [found.get(key) for key in keys]


def _by_decision(repayments: Sequence[Repayment], ids: Sequence[str | None]) -> dict[str, bool | None]:
    went_bad: dict[str, bool | None] = {}
    faults = []
    for row, (repayment, decision_id) in enumerate(zip(repayments, ids, strict=True)):
        if decision_id is None:
            field = "decision_id" if repayment.decision_id else "reference"
            faults.append(Fault(row, field, "The deployment has no such decision; it may have been erased."))
        elif went_bad.setdefault(decision_id, repayment.went_bad) != repayment.went_bad:
            faults.append(Fault(row, "went_bad", "An earlier row says otherwise of the same decision."))
    if faults:
        raise InvalidInput(
            f"Row {faults[0].row}: {faults[0].message} Nothing was recorded. "
            f"Mend or drop the rows that `errors` lists ({len(faults):,} in all), and send the rest again.",
            faults,
        )
    return went_bad
