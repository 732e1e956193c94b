"""The job that measures an imported model on its reference data, and makes it ready."""

import orjson
from sqlalchemy.orm import Session

from app.infra.db.records import find
from app.infra.scratch import scratch_path
from app.infra.storage import Storage
from app.jobs import cleanup
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.jobs.tables import job_folder
from app.models.dataset_reader import DatasetReader
from app.models.file import read_model, write_model
from app.models.importing.reference import measure
from app.models.importing.schemas import ImportPlan
from app.models.model import Model
from app.models.reference_data import save_reference_data
from app.models.tables import ModelRecord

MODEL_FILE, RESULTS_FILE = "model.leafpath", "results.json"


def upload_folder(job_id: str) -> str:
    """Return the folder in which the request leaves the converted model for its job."""
    return f"{job_folder(job_id)}/upload"


def store_model(storage: Storage, key: str, model: Model) -> str:
    """Store the model's file, and return its checksum."""
    with scratch_path() as path:
        checksum = write_model(model, path)
        storage.put(key, path)
    return checksum


def _run(context: JobContext, model_id: str) -> JobResult:
    resources, storage = context.resources, context.resources.storage
    with resources.db.read() as session:
        record = find(session, ModelRecord, model_id)
        stored_plan, uploaded = record.plan, upload_folder(record.job_id)
    if record.dataset_id is None:
        findings = orjson.loads(storage.get(f"{uploaded}/{RESULTS_FILE}"))
        return {"file_key": f"{uploaded}/{MODEL_FILE}", "plan": stored_plan, "findings": findings}

    context.set_stage("scoring")
    plan, dataset = ImportPlan.model_validate(stored_plan), DatasetReader(resources, record.dataset_id)
    model = read_model(storage.get(f"{uploaded}/{MODEL_FILE}"))
    model, results, reference, notices = measure(
        model, plan, dataset, resources.settings, context.control.part(0, 0.97)
    )
    plan.notices += notices

    context.set_stage("saving")
    key = f"{context.folder}/{MODEL_FILE}"
    results.checksum = store_model(storage, key, model)
    save_reference_data(storage, key, reference)
    return {
        "file_key": key,
        "plan": plan.model_dump(mode="json"),
        "findings": results.model_dump(mode="json"),
    }


def _publish(session: Session, model_id: str, result: JobResult) -> None:
    record = find(session, ModelRecord, model_id)
    record.file_key, record.plan, record.findings = result["file_key"], result["plan"], result["findings"]
    if record.dataset_id is not None:
        cleanup.discard(session, upload_folder(record.job_id))


IMPORT = JobKind("import", _run, _publish)
