"""The job that trains a model."""

from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy.orm import Session

from app.db import find
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.models.evidence import save_evidence
from app.models.file import write_model
from app.models.plan import Plan
from app.models.source import Source
from app.models.tables import ModelRecord
from app.models.training import train


def _run(context: JobContext, model_id: str) -> JobResult:
    resources = context.resources
    with resources.db.read() as session:
        record = find(session, ModelRecord, model_id)
        plan = Plan.model_validate(record.plan)
    holdout_id = plan.holdout.dataset_id if plan.holdout else None
    holdout_source = Source(resources, holdout_id) if holdout_id else None

    context.set_stage("training")
    source = Source(resources, record.dataset_id)
    model, plan, findings, evidence = train(plan, source, holdout_source, context.control.part(0, 0.97))

    context.set_stage("saving")
    key = f"{context.folder}/model.leafpath"
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "model")
        findings.checksum = write_model(model, path)
        resources.storage.put(key, path)
    save_evidence(resources.storage, key, evidence)
    return {
        "file_key": key,
        "plan": plan.model_dump(mode="json"),
        "findings": findings.model_dump(mode="json"),
    }


def _publish(session: Session, model_id: str, result: JobResult) -> None:
    record = find(session, ModelRecord, model_id)
    record.file_key, record.plan, record.findings = result["file_key"], result["plan"], result["findings"]


TRAINING = JobKind("training", _run, _publish)
