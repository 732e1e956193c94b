"""Remove decisions for good, with all that was derived from them."""

import time

from sqlalchemy import delete, select

from app.db import find, now
from app.decisions.previews.tables import PreviewRecord
from app.decisions.schemas import ErasureRequest, Search
from app.decisions.service import Conditions, matching
from app.decisions.tables import DecisionRecord
from app.deployments.service import get_deployment
from app.errors import Unavailable
from app.jobs.tables import job_folder
from app.resources import Resources

_BATCH_ROWS = 500
# SQLite's writers don't queue: without a pause between batches, a new decision might never get its turn.
_PAUSE_SECONDS = 0.03


def erase_decision(resources: Resources, decision_id: str) -> None:
    with resources.db.read() as session:
        find(session, DecisionRecord, decision_id)
    _erase(resources, [DecisionRecord.id == decision_id])


def erase_matching(resources: Resources, request: ErasureRequest) -> int:
    """What is decided while it runs is kept."""
    if request.deployment:
        get_deployment(resources.db, request.deployment)  # a misspelt name must not pass for an erasure
    until = min(request.before or now(), now())
    search = Search(deployment=request.deployment, reference=request.reference, until=until)
    return _erase(resources, matching(search))


def _erase(resources: Resources, conditions: Conditions) -> int:
    erased = n_rows = _erase_batch(resources, conditions)
    while n_rows == _BATCH_ROWS:
        time.sleep(_PAUSE_SECONDS)
        n_rows = _erase_batch(resources, conditions)
        erased += n_rows
    if not resources.db.empty_log():
        raise Unavailable(
            "The decisions are erased, but a long read keeps old copies in the database's write-ahead log. "
            "Call POST /v1/decisions/erase again to clear it."
        )
    return erased


def _erase_batch(resources: Resources, conditions: Conditions) -> int:
    """A preview of a deployment's record may name any of its decisions, so it goes too, even if running."""
    batch = select(DecisionRecord.id).where(*conditions).order_by(DecisionRecord.id).limit(_BATCH_ROWS)
    erasure = delete(DecisionRecord).where(DecisionRecord.id.in_(batch)).returning(DecisionRecord.deployment)
    with resources.db.write() as session:
        names = session.connection().scalars(erasure).all()
        of_record = select(PreviewRecord).filter_by(dataset_id=None)
        previews = session.scalars(of_record.where(PreviewRecord.deployment.in_(set(names)))).all()
        for preview in previews:
            session.delete(preview)
            session.flush()
            # Before the commit, so that an erasure which is cut short finds the file again.
            resources.storage.delete_folder(job_folder(preview.job_id))
    return len(names)
