"""The operations on models: start training, look up, load and delete."""

from collections.abc import Collection
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.datasets.tables import DatasetRecord
from app.engine.control import Control
from app.errors import Conflict
from app.infra.db.database import Database
from app.infra.db.records import find, new_id
from app.infra.resources import Resources
from app.jobs.service import delete_subject, enqueue, refuse_if_queue_is_full
from app.jobs.tables import Status
from app.models.dataset_reader import DatasetReader
from app.models.file import read_model
from app.models.importing.schemas import ImportPlan
from app.models.model import Model
from app.models.planning.plan import Plan, make_plan
from app.models.planning.request import ModelRequest
from app.models.planning.weights import unweighted_notices
from app.models.reference_data import load_distributions
from app.models.schemas import ModelDetails, ModelSummary
from app.models.signature import ModelSignature
from app.models.tables import ModelRecord
from app.models.training.job import TRAINING
from app.models.training.memory_estimate import refuse_if_too_large
from app.models.unusual.fitting import estimate_usual_inputs
from app.pagination import Page, PageQuery, paginate
from app.schemas import Json

# The settings that a model from another library lacks.
_WITHOUT_TRAINING: Json = {
    **dict.fromkeys(("holdout_dataset", "params", "seed", "holdout", "cross_validation")),
    **dict.fromkeys(("class_weight", "costs", "monotone")),
    "prepare": [],
    "group_copies": True,
}


def create_model(resources: Resources, request: ModelRequest) -> ModelDetails:
    """Plan the training and queue its job. A request that can't be trained raises an error at once."""
    refuse_if_queue_is_full(resources)
    holdout_id = request.holdout.dataset_id if request.holdout else None
    dataset = DatasetReader(resources, request.dataset_id)
    holdout = None if holdout_id is None else DatasetReader(resources, holdout_id)
    settings = resources.settings
    plan = make_plan(request, dataset, holdout, settings)
    # On PostgreSQL the workers may be larger machines than this one, so each checks its own memory.
    if settings.max_job_memory or resources.db.is_sqlite:
        refuse_if_too_large(plan, dataset, holdout, settings, Control(settings.threads))
    record = ModelRecord(
        id=new_id("model"),
        name=request.name,
        dataset_id=request.dataset_id,
        algorithm=plan.algorithm,
        task=plan.task,
        target=plan.target,
        plan=plan.model_dump(mode="json"),
    )
    dataset_ids = sorted(filter(None, {request.dataset_id, holdout_id}))
    with resources.db.write() as session:
        for dataset_id in dataset_ids:
            find(session, DatasetRecord, dataset_id, lock=True)
        record.job = enqueue(session, TRAINING, record.id, uses=dataset_ids)
        session.add(record)
        session.flush()
        return describe_model(record)


def list_models(db: Database, page: PageQuery) -> Page[ModelSummary]:
    with db.read() as session:
        return paginate(session, select(ModelRecord), page, _summary)


def get_model(db: Database, model_id: str) -> ModelDetails:
    with db.read() as session:
        return describe_model(find(session, ModelRecord, model_id))


def find_ready(session: Session, model_id: str, *, lock: bool = False) -> ModelRecord:
    """Return the model's record, or raise a 409 unless its training has succeeded."""
    record = find(session, ModelRecord, model_id, lock=lock)
    work, verb, done = ("import", "Import", "imported") if record.origin else ("training", "Train", "trained")
    match record.status:
        case Status.SUCCEEDED:
            return record
        case Status.FAILED:
            raise Conflict(f"The model's {work} failed. {record.error}")
        case Status.CANCELLED:
            raise Conflict(f"The model's {work} was cancelled. {verb} it again.")
    raise Conflict(f"The model is not {done} yet. Wait for it with GET /v1/jobs/{record.job_id}?wait=60.")


def parse_plan(stored: Json) -> Plan | ImportPlan:
    """Return a record's plan. A model from another library has an `ImportPlan`."""
    return ImportPlan.model_validate(stored) if "kind" in stored else Plan.model_validate(stored)


def read_signature(record: ModelRecord) -> ModelSignature:
    """Return what the model predicts. Call it in the session that found the record."""
    return parse_plan(record.plan).signature


def load_model(resources: Resources, model_id: str) -> Model:
    """Read a ready model from storage. A file of format 1 gets an estimate of its usual inputs."""
    with resources.db.read() as session:
        record = find_ready(session, model_id)
    assert record.file_key is not None
    model = replace(read_model(resources.storage.get(record.file_key)), target=record.target)
    if model.stored_usual_inputs:
        return model
    distributions = load_distributions(resources.storage, record)
    return replace(model, stored_usual_inputs=estimate_usual_inputs(model.encoder, distributions))


def existing_ids(db: Database, model_ids: Collection[str]) -> set[str]:
    """Return those of the ids whose models have not been deleted."""
    with db.read() as session:
        return set(session.scalars(select(ModelRecord.id).where(ModelRecord.id.in_(model_ids))))


def find_target(db: Database, model_ids: Collection[str]) -> str | None:
    """Return the target that these models share, or None if none that names it is left."""
    named = ModelRecord.id.in_(model_ids) & ModelRecord.target.is_not(None)
    with db.read() as session:
        return session.scalar(select(ModelRecord.target).where(named).order_by(ModelRecord.id).limit(1))


def delete_model(resources: Resources, model_id: str) -> None:
    """Delete the model and its files, or raise a 409 if a job or a deployment uses it."""
    try:
        delete_subject(resources, ModelRecord, model_id)
    except IntegrityError:
        raise Conflict(
            "A version of a deployment uses the model, for rollbacks and replays even if it is not active. "
            f"GET /v1/deployments?model_id={model_id} lists those to delete first."
        ) from None


def _summary(record: ModelRecord) -> ModelSummary:
    fields = {name: getattr(record, name) for name in ModelSummary.model_fields}
    status = "ready" if record.status == Status.SUCCEEDED else record.status.value
    return ModelSummary.model_validate(fields | {"status": status, "origin": record.origin or {}})


def describe_model(record: ModelRecord) -> ModelDetails:
    """Return a record as the API shows it. Call this in the session that found it."""
    plan = parse_plan(record.plan)
    fields = {
        **_WITHOUT_TRAINING,
        **dict(plan.signature.row_filter or {}),
        **dict(plan),
        "classes": plan.classes or None,
        **(record.findings or {}),
        **dict(_summary(record)),
    }
    details = ModelDetails.model_validate(fields)
    details.notices += unweighted_notices(record)
    return details
