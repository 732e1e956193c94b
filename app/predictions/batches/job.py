"""The job that scores a dataset, a chunk at a time."""

from collections.abc import Callable

from sqlalchemy.orm import Session

from app.engine.control import Control
from app.infra.db.records import find
from app.infra.resources import Resources
from app.infra.scratch import scratch_path
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.predictions.batches.scorer import BatchScorer, PredictionScorer
from app.predictions.batches.tables import BatchRecord, DatasetJob
from app.tabular.writer import write_result


def batch_job(
    name: str,
    table: type[DatasetJob],
    open_scorer: Callable[[Resources, str, Control], BatchScorer],
    file_name: str,
) -> JobKind:
    """Return the kind of job that writes a scorer's result to a file, and notes the file in `table`."""

    def run(context: JobContext, batch_id: str) -> JobResult:
        context.set_stage("scoring")
        scorer = open_scorer(context.resources, batch_id, context.control.part(0, 0.97))
        key = f"{context.folder}/{file_name}.{scorer.record.format}"
        with scratch_path() as path:
            rows = write_result(scorer.score_all(context.subtasks), path, scorer.record.format)
            context.set_stage("saving")
            context.resources.storage.put(key, path)
        return {"rows": rows, "file_key": key}

    def publish(session: Session, batch_id: str, result: JobResult) -> None:
        record = find(session, table, batch_id)
        record.rows, record.file_key = result["rows"], result["file_key"]

    return JobKind(name, run, publish, open_subtasks=open_scorer)


BATCH_PREDICTION = batch_job("batch_prediction", BatchRecord, PredictionScorer, "predictions")
