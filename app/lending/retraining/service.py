"""Start and look up extracts."""

from sqlalchemy import select

from app.audit import service as audit
from app.errors import InvalidInput
from app.infra.db.database import Database
from app.infra.db.records import find, new_id, now
from app.infra.resources import Resources
from app.jobs.service import enqueue, refuse_if_queue_is_full
from app.lending.decisions.tables import DecisionRecord
from app.lending.deployments.service import find_version
from app.lending.retraining.job import EXTRACT, NO_REPAYMENTS, reported_in
from app.lending.retraining.schemas import Extract, ExtractRequest
from app.lending.retraining.tables import ExtractRecord
from app.pagination import Page, PageQuery, paginate


def create_extract(resources: Resources, deployment: str, request: ExtractRequest) -> Extract:
    """Queue the job, or raise a 422 if it would find no loan."""
    refuse_if_queue_is_full(resources)
    until = min(request.until or now(), now())
    record = ExtractRecord(
        id=new_id("extract"),
        deployment=deployment,
        name=request.name or f"{deployment} until {until:%Y-%m-%d}",
        since=request.since,
        until=until,
    )
    with resources.db.read() as session:
        find_version(session, deployment)
        if session.scalar(select(DecisionRecord.id).where(*reported_in(record)).limit(1)) is None:
            raise InvalidInput(NO_REPAYMENTS)
    with resources.db.write() as session:
        record.job = enqueue(session, EXTRACT, record.id)
        session.add(record)
        audit.record(
            session, "decisions.extracted", record.id, deployment=deployment, since=record.since, until=until
        )
    return Extract.model_validate(record)


def list_extracts(db: Database, page: PageQuery, **filters: str) -> Page[Extract]:
    with db.read() as session:
        return paginate(session, select(ExtractRecord).filter_by(**filters), page, Extract.model_validate)


def get_extract(resources: Resources, extract_id: str) -> Extract:
    with resources.db.read() as session:
        return Extract.model_validate(find(session, ExtractRecord, extract_id))
