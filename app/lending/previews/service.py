"""Start, look up, download and delete previews."""

from collections.abc import Iterator, Mapping

from sqlalchemy import select

from app.datasets.tables import DatasetRecord
from app.infra.db.database import Database
from app.infra.db.records import find, new_id
from app.infra.resources import Resources
from app.jobs.service import delete_subject, enqueue, refuse_if_queue_is_full, stream_result
from app.lending.deployments.active import LoadedVersion
from app.lending.deployments.challenger_config import draft_sides
from app.lending.previews import erasure
from app.lending.previews.job import PREVIEW
from app.lending.previews.schemas import Preview, PreviewPlan, PreviewRequest, PreviewSummary
from app.lending.previews.tables import PreviewRecord
from app.models.dataset_reader import DatasetReader
from app.models.model import Model
from app.models.service import find_ready
from app.pagination import Page, PageQuery, paginate
from app.tabular.names import resolve_column


def create_preview(
    resources: Resources,
    name: str,
    request: PreviewRequest,
    models: Mapping[str, Model],
    active: LoadedVersion | None,
) -> Preview:
    refuse_if_queue_is_full(resources)
    candidate = draft_sides(resources, request, models)
    plan = PreviewPlan(
        candidate=candidate.champion.config,
        active_version=active.number if active else None,
        reference_column=None,
        since=request.since,
        until=request.until,
    )
    if request.dataset_id:
        source = DatasetReader(resources, request.dataset_id)
        for each in [candidate, active.sides] if active else [candidate]:
            each.check_dataset(source)
        if request.reference_column:
            plan.reference_column = resolve_column(
                request.reference_column, source.columns, "reference_column"
            )
    record = PreviewRecord(
        id=new_id("preview"),
        deployment=name,
        dataset_id=request.dataset_id,
        plan=plan.model_dump(mode="json"),
    )
    with resources.db.write() as session:
        if request.dataset_id:
            find(session, DatasetRecord, request.dataset_id, lock=True)
        for model_id in sorted(request.model_ids):
            find_ready(session, model_id, lock=True)
        record.job = enqueue(
            session, PREVIEW, record.id, uses=filter(None, {*request.model_ids, request.dataset_id})
        )
        session.add(record)
    return _describe(record)


def list_previews(db: Database, page: PageQuery, **filters: str) -> Page[PreviewSummary]:
    with db.read() as session:
        return paginate(
            session, select(PreviewRecord).filter_by(**filters), page, PreviewSummary.model_validate
        )


def get_preview(resources: Resources, preview_id: str) -> Preview:
    return _describe(_find_without_erased(resources, preview_id))


def open_result(resources: Resources, preview_id: str) -> Iterator[bytes]:
    record = _find_without_erased(resources, preview_id)
    return stream_result(resources, record, record.file_key)


def delete_preview(resources: Resources, preview_id: str) -> None:
    delete_subject(resources, PreviewRecord, preview_id)


def _find_without_erased(resources: Resources, preview_id: str) -> PreviewRecord:
    while True:
        with resources.db.read() as session:
            record = find(session, PreviewRecord, preview_id)
        if not (record.pending_erasure and record.file_key):
            return record
        erasure.apply(resources, preview_id)


def _describe(record: PreviewRecord) -> Preview:
    summary = dict(PreviewSummary.model_validate(record))
    return Preview.model_validate({**summary, **record.plan, "report": record.report})
