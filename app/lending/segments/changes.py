"""What keeps segments true. Code that changes or deletes decisions calls this next, in that transaction."""

from bisect import bisect_right
from collections.abc import Collection, Sequence

import numpy as np
from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.orm import Session

from app.lending.decisions.tables import DecisionRecord
from app.lending.deployments.tables import DeploymentRecord
from app.lending.segments.columns import COLUMNS, select_columns, to_columns
from app.lending.segments.scan import read_arrays
from app.lending.segments.tables import FORMAT_VERSION, ArrayRecord, SegmentRecord

_REPLACE = (
    update(ArrayRecord)
    .where(ArrayRecord.segment_id == bindparam("segment"), ArrayRecord.name == bindparam("column"))
    .values(content=bindparam("values"))
)


def next_revision(session: Session, deployment: str) -> int | None:
    """Lock the deployment's segments until the transaction ends, and return its log's new revision.

    By the revision, a builder learns that the rows which it read have changed. New decisions don't wait for
    the lock. The result is None if the deployment is gone.
    """
    raising = (
        update(DeploymentRecord)
        .filter_by(name=deployment)
        .values(log_revision=DeploymentRecord.log_revision + 1)
    )
    return session.connection().scalar(raising.returning(DeploymentRecord.log_revision))


def copy_changes(
    session: Session, deployment: str, decision_ids: Collection[str], names: Sequence[str]
) -> None:
    """Copy the named columns of these decisions into the segments that hold them."""
    segments = _lock_segments(session, deployment, decision_ids)
    if outdated := [each.id for each in segments if each.format != FORMAT_VERSION]:
        session.execute(delete(SegmentRecord).where(SegmentRecord.id.in_(outdated)))
    if not (current := [each.id for each in segments if each.format == FORMAT_VERSION]):
        return
    selected = ["id", *names]
    query = select_columns(selected).where(DecisionRecord.id.in_(decision_ids)).order_by(DecisionRecord.id)
    if not (rows := session.connection().execute(query).all()):
        return
    changed, replacements = to_columns(selected, rows), []
    for segment_id, arrays in read_arrays(session, current, selected).items():
        ids = np.frombuffer(arrays["id"], COLUMNS["id"].dtype)
        near = np.arange(changed["id"].searchsorted(ids[0]), changed["id"].searchsorted(ids[-1], "right"))
        positions = ids.searchsorted(changed["id"][near])
        is_held = ids[positions] == changed["id"][near]  # not so for a decision that was stored late
        for name in names:
            values = np.frombuffer(arrays[name], COLUMNS[name].dtype).copy()
            values[positions[is_held]] = changed[name][near[is_held]]
            if (content := values.tobytes()) != arrays[name]:
                replacements.append({"segment": segment_id, "column": name, "values": content})
    if replacements:
        session.connection().execute(_REPLACE, replacements)


def drop_segments(session: Session, deployment: str, decision_ids: Collection[str]) -> None:
    """Delete the segments that hold any of these decisions. The builder makes them again from the rest."""
    segment_ids = [each.id for each in _lock_segments(session, deployment, decision_ids)]
    session.execute(delete(SegmentRecord).where(SegmentRecord.id.in_(segment_ids)))


def _lock_segments(session: Session, deployment: str, decision_ids: Collection[str]) -> list[SegmentRecord]:
    """Return the segments in whose range any of the ids lies."""
    next_revision(session, deployment)
    if not (ids := sorted(decision_ids)):
        return []
    overlaps = SegmentRecord.last_id >= ids[0], SegmentRecord.after_id < ids[-1]
    segments = session.scalars(select(SegmentRecord).filter_by(deployment=deployment).where(*overlaps))
    return [each for each in segments if bisect_right(ids, each.after_id) < bisect_right(ids, each.last_id)]
