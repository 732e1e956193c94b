"""The operations on batch predictions: start, look up, download and delete."""

from collections.abc import Iterator

from sqlalchemy import select

from app.datasets.tables import DatasetRecord
from app.infra.db.database import Database
from app.infra.db.records import find, new_id
from app.infra.resources import Resources
from app.jobs.service import delete_subject, enqueue, refuse_if_queue_is_full, stream_result
from app.models.dataset_reader import DatasetReader
from app.models.model import Model
from app.models.service import find_ready
from app.pagination import Page, PageQuery, paginate
from app.predictions.batches.job import BATCH_PREDICTION
from app.predictions.batches.schemas import Batch, BatchRequest
from app.predictions.batches.tables import BatchRecord
from app.predictions.contributions import choose_explained_class
from app.tabular.names import resolve_column


def create_batch(resources: Resources, model_id: str, model: Model, request: BatchRequest) -> Batch:
    """Check that the model can score the dataset, and queue the job."""
    refuse_if_queue_is_full(resources)
    dataset = DatasetReader(resources, request.dataset_id)
    dataset.check_scorable(model.encoder.features, "dataset_id")
    kept = (resolve_column(name, dataset.columns, "keep_columns") for name in request.keep_columns)
    contributions = "contributions" in request.explain
    record = BatchRecord(
        id=new_id("batch"),
        model_id=model_id,
        dataset_id=request.dataset_id,
        explain=sorted(set(request.explain)),
        explain_class=choose_explained_class(model, request.explain_class) if contributions else None,
        keep_columns=list(dict.fromkeys(kept)),
        format=request.format,
    )
    with resources.db.write() as session:
        find(session, DatasetRecord, request.dataset_id, lock=True)
        find_ready(session, model_id, lock=True)
        record.job = enqueue(session, BATCH_PREDICTION, record.id, uses=[model_id, request.dataset_id])
        session.add(record)
    return Batch.model_validate(record)


def list_batches(db: Database, page: PageQuery) -> Page[Batch]:
    with db.read() as session:
        return paginate(session, select(BatchRecord), page, Batch.model_validate)


def get_batch(db: Database, batch_id: str) -> Batch:
    with db.read() as session:
        return Batch.model_validate(find(session, BatchRecord, batch_id))


def open_result(resources: Resources, batch_id: str) -> tuple[Batch, Iterator[bytes]]:
    """Return the batch with the content of its result, or raise a 409 if it has none."""
    with resources.db.read() as session:
        record = find(session, BatchRecord, batch_id)
    return Batch.model_validate(record), stream_result(resources, record, record.file_key)


def delete_batch(resources: Resources, batch_id: str) -> None:
    delete_subject(resources, BatchRecord, batch_id)
