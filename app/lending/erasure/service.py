"""The permanent removal of decisions, and of all that was derived from them."""

import time
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from app.audit import service as audit
from app.errors import Unavailable
from app.infra.db.records import find, now
from app.infra.resources import Resources
from app.lending.decisions.schemas import Search
from app.lending.decisions.service import Conditions, matching
from app.lending.decisions.tables import DecisionRecord, index_digest
from app.lending.deployments.service import get_deployment
from app.lending.erasure.copies import find_copies, find_unchecked
from app.lending.erasure.schemas import Erasure, ErasureRequest
from app.lending.previews import erasure as previews
from app.lending.retraining.erasure import DECISION_COLUMNS, HeldDecisions
from app.lending.segments.changes import drop_segments

_ROWS_PER_BATCH = 500
# SQLite's writers don't queue: without a pause between batches, a new decision might never get its turn.
_PAUSE_SECONDS = 0.03


def erase_decision(resources: Resources, decision_id: str) -> None:
    """Erase one decision, or raise a 404."""
    with resources.db.read() as session:
        decision = find(session, DecisionRecord, decision_id)
    deployment = decision.deployment

    def begin(session: Session) -> None:
        audit.record(session, "decisions.erased", decision_id, deployment=deployment, decisions=1)
        if decision.reference_digest:
            previews.mark_reference(session, decision.reference_digest, deployment, now())

    _erase(resources, [DecisionRecord.id == decision_id], HeldDecisions(resources, deployment), begin)


def erase_matching(resources: Resources, request: ErasureRequest) -> Erasure:
    """Erase the decisions that match, or only count them. Decisions that are made meanwhile are kept."""
    if request.deployment:
        get_deployment(resources.db, request.deployment)  # a misspelt name must not pass for an erasure
    until = min(request.before or now(), now())
    conditions = matching(Search(deployment=request.deployment, reference=request.reference, until=until))
    held, holders = HeldDecisions(resources, request.deployment), set[str]()
    by_deployment = (
        select(DecisionRecord.deployment, func.count()).where(*conditions).group_by(DecisionRecord.deployment)
    )
    with resources.db.read() as session:
        counts = dict(session.execute(by_deployment).all())
    if request.dry_run:
        matched, erased, holders = sum(counts.values()), 0, held.find_holders(resources.db, conditions)
    else:
        if request.reference:
            with resources.db.write() as session:
                previews.mark_reference(session, index_digest(request.reference), request.deployment, until)
        matched = erased = _erase(resources, conditions, held, partial(_begin, request, until, counts))
    with resources.db.read() as session:
        return Erasure(
            dry_run=request.dry_run,
            matched=matched,
            erased=erased,
            remaining=list(find_copies(session, request.deployment, holders)),
            unchecked=list(find_unchecked(session, until)) if request.reference else [],
        )


def _begin(request: ErasureRequest, until: datetime, counts: Mapping[Any, int], session: Session) -> None:
    """Write an audit entry for each deployment that loses decisions."""
    for deployment, count in (counts or {request.deployment: 0}).items():
        audit.record(
            session,
            "decisions.erased",
            deployment or audit.ALL_DEPLOYMENTS,
            deployment=deployment,
            note=request.note,
            decisions=count,
            before=request.before,
            by_reference=request.reference is not None or None,
        )


def _erase(
    resources: Resources, conditions: Conditions, held: HeldDecisions, begin: Callable[[Session], None]
) -> int:
    """Erase in batches, and return the count. `begin` is called in the transaction of the first."""
    with resources.db.write() as session:
        begin(session)
        erased = _erase_batch(session, conditions, held)
    # A short batch need not be the last: on PostgreSQL, another erasure may have taken some of its rows.
    while _any_match(resources, conditions):
        time.sleep(_PAUSE_SECONDS)
        with resources.db.write() as session:
            erased += _erase_batch(session, conditions, held)
    previews.apply_all(resources)
    if not resources.db.empty_log():
        raise Unavailable(
            "The decisions are erased, but a long read keeps old copies in the database's write-ahead log. "
            "Call POST /v1/decisions/erase again to clear it."
        )
    return erased


def _any_match(resources: Resources, conditions: Conditions) -> bool:
    with resources.db.read() as session:
        return session.scalar(select(DecisionRecord.id).where(*conditions).limit(1)) is not None


def _erase_batch(session: Session, conditions: Conditions, held: HeldDecisions) -> int:
    batch = select(DecisionRecord.id).where(*conditions).order_by(DecisionRecord.id).limit(_ROWS_PER_BATCH)
    erasure = delete(DecisionRecord).where(DecisionRecord.id.in_(batch)).returning(*DECISION_COLUMNS)
    if erased := session.connection().execute(erasure).all():
        ids, deployments = [each.id for each in erased], sorted({each.deployment for each in erased})
        for deployment in deployments:
            drop_segments(session, deployment, [each.id for each in erased if each.deployment == deployment])
        previews.mark_decisions(session, deployments, min(ids), max(ids))
        held.mark(session, erased)
    return len(erased)
