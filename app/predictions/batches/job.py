"""The job that scores a dataset, a chunk at a time."""

from sqlalchemy.orm import Session

from app.infra.db.records import find
from app.infra.scratch import scratch_path
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.predictions.batches.scorer import BatchScorer
from app.predictions.batches.tables import BatchRecord
from app.tabular.writer import write_result


def _run(context: JobContext, batch_id: str) -> JobResult:
    context.set_stage("scoring")
    scorer = BatchScorer(context.resources, batch_id, context.control.part(0, 0.97))
    key = f"{context.folder}/predictions.{scorer.batch.format}"
    with scratch_path() as path:
        rows = write_result(scorer.score_all(context.subtasks), path, scorer.batch.format)
        context.set_stage("saving")
        context.resources.storage.put(key, path)
    return {"rows": rows, "file_key": key}


def _publish(session: Session, batch_id: str, result: JobResult) -> None:
    record = find(session, BatchRecord, batch_id)
    record.rows, record.file_key = result["rows"], result["file_key"]


BATCH_PREDICTION = JobKind("batch_prediction", _run, _publish, open_subtasks=BatchScorer)
