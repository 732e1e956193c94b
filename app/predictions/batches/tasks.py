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

_CHUNK_CELLS = 1 << 20
_MOST_CHUNK_ROWS = 16_384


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
    features, done = model.encoder.features, 0
    width = 2 * len(features) + len(batch.keep_columns) + len(model.classes)
    for chunk, kept in source.chunks_for(
        features, batch.keep_columns, min(_CHUNK_CELLS // width, _MOST_CHUNK_ROWS)
    ):
        control.check()
        part = control.part(done / source.n_rows, (done + chunk.num_rows) / source.n_rows)
        encoded = model.encoder.encode_table(chunk, first_row=done)
        scores = score_columns(model, encoded, batch, part)
        yield join(kept, scores)
        done += chunk.num_rows


def _publish(session: Session, batch_id: str, result: JobResult) -> None:
    record = find(session, BatchRecord, batch_id)
    record.rows, record.file_key = result["rows"], result["file_key"]


BATCH_PREDICTION = JobKind("batch_prediction", _run, _publish)
