"""The operations on batches: start, look up and download. Batch decisions use them too."""

from collections.abc import Iterator
from typing import TypeVar

from sqlalchemy import select

from app.datasets.tables import DatasetRecord
from app.infra.db.database import Database
from app.infra.db.records import find, new_id
from app.infra.resources import Resources
from app.jobs.kinds import JobKind
from app.jobs.service import enqueue, refuse_if_queue_is_full, stream_result
from app.models.dataset_reader import DatasetReader
from app.models.model import Model
from app.models.service import find_ready
from app.pagination import Page, PageQuery, paginate
from app.predictions.batches.job import BATCH_PREDICTION
from app.predictions.batches.schemas import Batch, BatchRequest, BatchSummary, DatasetRequest
from app.predictions.batches.tables import BatchRecord, DatasetJob
from app.predictions.contributions import choose_explained_class
from app.tabular.names import resolve_column
from app.tabular.writer import ResultFormat

_Batch = TypeVar("_Batch", bound=BatchSummary)


def create_batch(resources: Resources, model_id: str, model: Model, request: BatchRequest) -> Batch:
    """Check that the model can score the dataset, and queue the job."""
    refuse_if_queue_is_full(resources)
    dataset = DatasetReader(resources, request.dataset_id)
    dataset.check_scorable(model.encoder.features, "dataset_id")
    contributions = "contributions" in request.explain
    record = BatchRecord(
        id=new_id("batch"),
        model_id=model_id,
        explain=sorted(set(request.explain)),
        explain_class=choose_explained_class(model, request.explain_class) if contributions else None,
    )
    start_batch(resources, BATCH_PREDICTION, record, dataset, request)
    return Batch.model_validate(record)


def start_batch(
    resources: Resources, kind: JobKind, record: DatasetJob, dataset: DatasetReader, request: DatasetRequest
) -> None:
    """Complete the record from the request, store it, and queue its job."""
    kept = (resolve_column(name, dataset.columns, "keep_columns") for name in request.keep_columns)
    record.keep_columns = list(dict.fromkeys(kept))
    record.dataset_id, record.format = request.dataset_id, request.format
    with resources.db.write() as session:
        find(session, DatasetRecord, record.dataset_id, lock=True)
        find_ready(session, record.model_id, lock=True)
        record.job = enqueue(session, kind, record.id, uses=[record.model_id, record.dataset_id])
        session.add(record)


def list_batches(
    db: Database, table: type[DatasetJob], schema: type[_Batch], page: PageQuery, **filters: str
) -> Page[_Batch]:
    with db.read() as session:
        return paginate(session, select(table).filter_by(**filters), page, schema.model_validate)


def get_batch(db: Database, table: type[DatasetJob], schema: type[_Batch], batch_id: str) -> _Batch:
    with db.read() as session:
        return schema.model_validate(find(session, table, batch_id))


def open_result(
    resources: Resources, table: type[DatasetJob], batch_id: str
) -> tuple[ResultFormat, Iterator[bytes]]:
    """Return the format and the content of a batch's result, or raise a 409 if it has none."""
    with resources.db.read() as session:
        record = find(session, table, batch_id)
    return record.format, stream_result(resources, record, record.file_key)
