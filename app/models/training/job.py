"""The job that trains a model."""

from sqlalchemy.orm import Session

from app.engine.control import Control
from app.infra.db.records import find
from app.infra.resources import Resources
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.jobs.subtasks import SubtaskRunner
from app.models.dataset_reader import DatasetReader
from app.models.learners.base import FitContext
from app.models.planning.category_order import find_ranks, with_ranks
from app.models.planning.plan import Plan
from app.models.tables import ModelRecord
from app.models.training.loading import load_rows
from app.models.training.memory_estimate import refuse_if_too_large
from app.models.training.pipeline import train


def _run(context: JobContext, model_id: str) -> JobResult:
    resources = context.resources
    context.set_stage("training")
    control, key = context.control.part(0, 0.97), f"{context.folder}/model.leafpath"
    plan, dataset, holdout_dataset = _open(resources, model_id, control)
    plan, results = train(plan, dataset, holdout_dataset, resources.storage, key, control, context.subtasks)
    return {
        "file_key": key,
        "plan": plan.model_dump(mode="json"),
        "findings": results.model_dump(mode="json"),
    }


def _open(
    resources: Resources, model_id: str, control: Control
) -> tuple[Plan, DatasetReader, DatasetReader | None]:
    """Return the plan, the dataset and any separate holdout. Raise a 413 if they need too much memory."""
    with resources.db.read() as session:
        record = find(session, ModelRecord, model_id)
        plan = Plan.model_validate(record.plan)
    dataset = DatasetReader(resources, plan.dataset.id)
    holdout_id = plan.holdout.dataset_id if plan.holdout else None
    holdout_dataset = DatasetReader(resources, holdout_id) if holdout_id else None
    refuse_if_too_large(plan, dataset, holdout_dataset, resources.settings, control)
    return plan, dataset, holdout_dataset


def _open_subtasks(resources: Resources, model_id: str, control: Control) -> SubtaskRunner:
    plan, dataset, _ = _open(resources, model_id, control)
    rows = load_rows(plan, dataset, None, control)
    training = with_ranks(rows.training, find_ranks(plan.category_order, rows.encoder))
    return plan.learner.open_subtasks(training, FitContext(plan.features, plan.seed, control))


def _publish(session: Session, model_id: str, result: JobResult) -> None:
    record = find(session, ModelRecord, model_id)
    record.file_key, record.plan, record.findings = result["file_key"], result["plan"], result["findings"]


TRAINING = JobKind("training", _run, _publish, _open_subtasks)
