"""The job that scores a dataset, a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from sqlalchemy.orm import Session

from app.db import find
from app.engine.control import Control
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.models.model import Model
from app.models.service import load_model
from app.models.source import Source
from app.predictions.batches.columns import join, score_columns
from app.predictions.batches.schemas import Batch
from app.predictions.batches.tables import BatchRecord
from app.tabular.writer import write_result


def _run(context: JobContext, batch_id: str) -> JobResult:
    resources = context.resources
    with resources.db.read() as session:
        batch = Batch.model_validate(find(session, BatchRecord, batch_id))
    context.set_stage("scoring")
    model, source = load_model(resources, batch.model_id), Source(resources, batch.dataset_id)
    key = f"{context.folder}/predictions.{batch.format}"
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "predictions")
        rows = write_result(_score(model, source, batch, context.control.part(0, 0.97)), path, batch.format)
        context.set_stage("saving")
        resources.storage.put(key, path)
    return {"rows": rows, "file_key": key}


def _score(model: Model, source: Source, batch: Batch, control: Control) -> Iterator[pa.Table]:
    for chunk in source.encode_for(model, batch.keep_columns, control):
        yield join(chunk.kept, score_columns(model, chunk.encoded, batch, chunk.control))


def _publish(session: Session, batch_id: str, result: JobResult) -> None:
    record = find(session, BatchRecord, batch_id)
    record.rows, record.file_key = result["rows"], result["file_key"]


BATCH_PREDICTION = JobKind("batch_prediction", _run, _publish)
