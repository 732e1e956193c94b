"""Take erased applicants out of previews, and leave the rest of each preview as it is.

An erasure marks the previews in its own transaction, and then rewrites them. A marked preview is rewritten
before anyone reads it, so an erasure that is cut short or that meets a running job still hides the applicant.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
from pydantic import BaseModel
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from app.infra.db.records import new_id
from app.infra.resources import Resources
from app.infra.storage import FileGone
from app.jobs import cleanup
from app.jobs.kinds import JobResult
from app.jobs.tables import job_folder
from app.lending.decisions.tables import DecisionRecord, index_digest
from app.lending.previews.result import read_result, save_result
from app.lending.previews.schemas import PreviewReport
from app.lending.previews.tables import PreviewRecord


class _PendingErasure(BaseModel):
    """The erased applicants whom a preview may still name."""

    erasures: int = 0
    """A counter, by which a rewrite notices that another erasure came meanwhile."""
    id_range: tuple[str, str] | None = None
    """The lowest and the highest id of the erased decisions."""
    reference_digests: list[str] = []


def mark_decisions(session: Session, deployments: Collection[str], first_id: str, last_id: str) -> None:
    """Mark the previews of these deployments' logs, in the transaction that deletes the decisions."""
    is_of_log = PreviewRecord.dataset_id.is_(None), PreviewRecord.deployment.in_(deployments)
    for pending in _marks(session, *is_of_log):
        ends = (*(pending.id_range or ()), first_id, last_id)
        pending.id_range = min(ends), max(ends)


def mark_reference(session: Session, digest: bytes, deployment: str | None, before: datetime) -> None:
    """Mark the previews of datasets, whose rows are known only by their reference. `digest` is its
    `index_digest`."""
    has_references = PreviewRecord.plan["reference_column"].as_string().is_not(None)
    conditions = [has_references, PreviewRecord.created_at < before]
    if deployment:
        conditions.append(PreviewRecord.deployment == deployment)
    for pending in _marks(session, *conditions):
        pending.reference_digests.append(digest.hex())


def apply_all(resources: Resources) -> None:
    """Rewrite every marked preview that has a result."""
    marked = PreviewRecord.pending_erasure.is_not(None), PreviewRecord.file_key.is_not(None)
    with resources.db.read() as session:
        preview_ids = session.scalars(select(PreviewRecord.id).where(*marked)).all()
    for preview_id in preview_ids:
        apply(resources, preview_id)


def apply(resources: Resources, preview_id: str) -> None:
    """Rewrite the preview, if it is marked and has a result."""
    while (record := _read(resources, preview_id)) and record.pending_erasure and record.file_key:
        folder = f"{job_folder(record.job_id)}/{new_id('erasure')}"
        cleanup.reserve(resources.db, folder)
        try:
            result = without_erased(
                resources, record, {"report": record.report, "file_key": record.file_key}, folder
            )
        except FileGone:
            if (latest := _read(resources, preview_id)) and latest.file_key == record.file_key:
                raise FileGone(
                    f"The result of {preview_id} is gone, so erased applicants can't be taken out of it. "
                    "Restore the file, or delete that preview."
                ) from None
            continue  # it was rewritten or deleted meanwhile
        resources.storage.delete_folder(_swap(resources, record, result, folder))


def without_erased(resources: Resources, record: PreviewRecord, result: JobResult, folder: str) -> JobResult:
    """Return the result without the record's erased applicants. Any new file goes in `folder`."""
    pending = _PendingErasure.model_validate(record.pending_erasure)
    erased_rows: set[int] = set()
    for lines in read_result(resources.storage, result["file_key"]):
        erased_rows.update(_erased_rows(resources, pending, lines))
    if not erased_rows:
        return result
    kept = (
        lines.filter(pa.array([row not in erased_rows for row in lines["row"].to_pylist()], pa.bool_()))
        for lines in read_result(resources.storage, result["file_key"])
    )
    report = PreviewReport.model_validate(result["report"])
    report.changes = [change for change in report.changes if change.row not in erased_rows]
    report.erased += len(erased_rows)
    return {
        "report": report.model_dump(mode="json"),
        "file_key": save_result(resources.storage, folder, kept, urgent=True),
    }


def folder_of(file_key: str) -> str:
    """Return the folder that holds this result file and nothing else."""
    return str(PurePosixPath(file_key).parent)


def _marks(session: Session, *conditions: ColumnElement[bool]) -> Iterator[_PendingErasure]:
    """Yield the pending erasure of each matching preview, and store it once the caller has changed it."""
    query = select(PreviewRecord).where(*conditions).order_by(PreviewRecord.id)
    for record in session.scalars(query.with_for_update(of=PreviewRecord)).all():
        pending = _PendingErasure.model_validate(record.pending_erasure or {})
        pending.erasures += 1
        yield pending
        record.pending_erasure = pending.model_dump(mode="json")


def _read(resources: Resources, preview_id: str) -> PreviewRecord | None:
    with resources.db.read() as session:
        return session.get(PreviewRecord, preview_id)


def _swap(resources: Resources, read: PreviewRecord, result: JobResult, folder: str) -> str:
    """Store the result unless the preview has changed since it was `read`, and return the unused folder."""
    with resources.db.write() as session:
        record = session.get(PreviewRecord, read.id, with_for_update={"of": PreviewRecord})
        cleanup.keep(session, folder)
        unused = folder
        if record and (record.file_key, record.pending_erasure) == (read.file_key, read.pending_erasure):
            if record.file_key and record.file_key != result["file_key"]:
                unused = folder_of(record.file_key)
            record.report, record.file_key, record.pending_erasure = (
                result["report"],
                result["file_key"],
                None,
            )
        cleanup.discard(session, unused)
    return unused


def _erased_rows(resources: Resources, pending: _PendingErasure, lines: pa.Table) -> list[int]:
    """Return the `row` numbers of the lines that name an erased applicant."""
    rows = lines["row"].to_pylist()
    if pending.id_range:
        is_erased = _are_erased(resources, lines["decision_id"].to_pylist(), *pending.id_range)
    else:
        digests = set(map(bytes.fromhex, pending.reference_digests))
        is_erased = [
            any(index_digest(spelling) in digests for spelling in _spellings(reference))
            for reference in lines["reference"].to_pylist()
        ]
    return [row for row, erased in zip(rows, is_erased, strict=True) if erased]


def _are_erased(resources: Resources, ids: Sequence[Any], first_id: str, last_id: str) -> list[bool]:
    gone = {each for each in ids if first_id <= each <= last_id}
    if gone:
        with resources.db.read() as session:
            gone -= set(session.scalars(select(DecisionRecord.id).where(DecisionRecord.id.in_(gone))))
    return [each in gone for each in ids]


def _spellings(written: str | None) -> set[str]:
    """Return what a reference in the file may have been before it was escaped for spreadsheets."""
    return {written, written.removeprefix("'")} if written else set()
