"""The permanent removal of decisions, and of all that was derived from them."""

import time

from sqlalchemy import delete, func, select

from app.errors import Unavailable
from app.infra.db.records import find, now
from app.infra.resources import Resources
from app.lending.decisions.schemas import Search
from app.lending.decisions.service import Conditions, matching
from app.lending.decisions.tables import DecisionRecord
from app.lending.deployments.service import get_deployment
from app.lending.erasure.schemas import Erasure, ErasureRequest
from app.lending.previews import erasure as previews

_ROWS_PER_BATCH = 500
# SQLite's writers don't queue: without a pause between batches, a new decision might never get its turn.
_PAUSE_SECONDS = 0.03


def erase_decision(resources: Resources, decision_id: str) -> None:
    """Erase one decision, or raise a 404."""
    with resources.db.read() as session:
        find(session, DecisionRecord, decision_id)
    _erase(resources, [DecisionRecord.id == decision_id])


def erase_matching(resources: Resources, request: ErasureRequest) -> Erasure:
    """Erase the decisions that match, or only count them. Decisions that are made meanwhile are kept."""
    if request.deployment:
        get_deployment(resources.db, request.deployment)  # a misspelt name must not pass for an erasure
    until = min(request.before or now(), now())
    conditions = matching(Search(deployment=request.deployment, reference=request.reference, until=until))
    if request.dry_run:
        with resources.db.read() as session:
            matched = session.scalar(select(func.count(DecisionRecord.id)).where(*conditions)) or 0
        return Erasure(dry_run=True, matched=matched, erased=0)
    if request.reference:
        with resources.db.write() as session:
            previews.mark_reference(session, request.reference, request.deployment, until)
    erased = _erase(resources, conditions)
    return Erasure(dry_run=False, matched=erased, erased=erased)


def _erase(resources: Resources, conditions: Conditions) -> int:
    erased = _erase_batch(resources, conditions)
    # A short batch need not be the last: on PostgreSQL, another erasure may have taken some of its rows.
    while _any_match(resources, conditions):
        time.sleep(_PAUSE_SECONDS)
        erased += _erase_batch(resources, conditions)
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


def _erase_batch(resources: Resources, conditions: Conditions) -> int:
    batch = select(DecisionRecord.id).where(*conditions).order_by(DecisionRecord.id).limit(_ROWS_PER_BATCH)
    erasure = delete(DecisionRecord).where(DecisionRecord.id.in_(batch))
    with resources.db.write() as session:
        erased = (
            session.connection()
            .execute(erasure.returning(DecisionRecord.id, DecisionRecord.deployment))
            .all()
        )
        if erased:
            ids, deployments = zip(*erased, strict=True)
            previews.mark_decisions(session, set(deployments), min(ids), max(ids))
    return len(erased)
