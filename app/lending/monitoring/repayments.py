"""Reports of how loans turned out, and the decisions that they belong to."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from operator import itemgetter
from typing import NamedTuple

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from app.audit import service as audit
from app.errors import Fault, InvalidInput
from app.infra.db.database import Database
from app.infra.db.records import time_of_id
from app.lending.decisions.tables import FINAL_OUTCOME, BodyRecord, DecisionRecord, index_digest
from app.lending.deployments.service import find_version
from app.lending.monitoring.schemas import TIME_ZONE_MARGIN, Repayment
from app.lending.segments.changes import copy_changes
from app.lending.segments.columns import REPAYMENT_COLUMNS

_MAX_LISTED = 10


class _Match(NamedTuple):
    """A decision that has the id and the reference that a report names."""

    id: str
    outcome: str
    """The outcome after any review."""


class _Report(NamedTuple):
    """The columns of a decision that a report sets."""

    went_bad: bool | None
    originated_on: date | None
    settled_on: date | None


def record_repayments(db: Database, name: str, repayments: Sequence[Repayment], made_by: str | None) -> int:
    """Store all the reports or none, and return how many decisions they cover. A later report wins.

    `made_by` is the digest of an API key that may report only on its own decisions.
    """
    with db.read() as session:
        find_version(session, name)
        reports = _by_decision(repayments, _find_decisions(session, name, repayments, made_by), made_by)
    if not reports:
        return 0
    # In the order of their ids, or two transactions could deadlock.
    rows = [{"decision": each, **reports[each]._asdict()} for each in sorted(reports)]
    with db.write() as session:
        session.connection().execute(update(DecisionRecord).filter_by(id=bindparam("decision")), rows)
        copy_changes(session, name, reports, REPAYMENT_COLUMNS)
        audit.record(session, "repayments.reported", name, deployment=name, decisions=len(reports))
    return len(reports)


def _find_decisions(
    session: Session, name: str, repayments: Sequence[Repayment], made_by: str | None
) -> list[list[_Match]]:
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
        DecisionRecord.id, DecisionRecord.reference_digest, DecisionRecord.deployment, FINAL_OUTCOME
    )
    if made_by:
        query = query.join(BodyRecord).where(BodyRecord.made_by == made_by)
    found = defaultdict[tuple[str | None, bytes | None], list[_Match]](list)
    rows = session.connection().execute(query.where(by_id | by_reference))
    for decision_id, digest, deployment, outcome in sorted(rows, key=itemgetter(0)):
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
    repayments: Sequence[Repayment], found: Sequence[Sequence[_Match]], made_by: str | None
) -> dict[str, _Report]:
    """Return the reports by decision id. Raise a 422 unless each fits exactly one decision."""
    reports: dict[str, _Report] = {}
    faults, whose = [], " that this key made" if made_by else ""
    for row, (repayment, matches) in enumerate(zip(repayments, found, strict=True)):
        granted, report = (
            _granted(matches),
            _Report(repayment.went_bad, repayment.originated_on, repayment.settled_on),
        )
        if not granted:
            fields = [field for field in ("decision_id", "reference") if getattr(repayment, field)]
            message = f"The deployment has no decision{whose} with this {' and '.join(fields)}"
            faults.append(Fault(row, fields[0], f"{message}; it may have been erased."))
        elif len(granted) > 1:
            faults.append(Fault(row, "reference", _describe_ambiguity(granted)))
        elif reports.setdefault(granted[0].id, report) != report:
            faults.append(Fault(row, "went_bad", "An earlier row says otherwise of the same decision."))
        elif _ends_before_decision(report, granted[0].id):
            message = (
                "`settled_on` is before the decision. If the loan began earlier, give `originated_on` too."
            )
            faults.append(Fault(row, "settled_on", message))
    if faults:
        raise InvalidInput(
            f"Row {faults[0].row}: {faults[0].message} Nothing was recorded. "
            f"Mend or drop the rows that `errors` lists ({len(faults):,} in all), and send the rest again.",
            faults,
        )
    return reports


def _ends_before_decision(report: _Report, decision_id: str) -> bool:
    if report.settled_on is None or report.originated_on:
        return False
    return report.settled_on + TIME_ZONE_MARGIN < time_of_id(decision_id).date()


def _describe_ambiguity(granted: Sequence[_Match]) -> str:
    listed = ", ".join(f"{match.id} ({match.outcome})" for match in granted[-_MAX_LISTED:])
    more = f"; GET /v1/decisions?reference= lists the {len(granted) - _MAX_LISTED:,} earlier ones"
    return (
        f"The loan with this reference may have been granted on any of {len(granted):,} decisions: {listed}"
        f"{more if len(granted) > _MAX_LISTED else ''}. Give the `decision_id` of the right one."
    )
