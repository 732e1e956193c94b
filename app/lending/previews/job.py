"""The job that compares a candidate version with the active one, or with the decision log."""

from collections.abc import Iterator

from sqlalchemy.orm import Session

from app.infra.db.records import find
from app.infra.resources import Resources
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.lending.decisions.schemas import Search
from app.lending.decisions.service import matching
from app.lending.deployments.service import get_version
from app.lending.policy.assessment import Assessor
from app.lending.policy.schemas import VersionConfig
from app.lending.previews.comparison import Comparison, compare_on_dataset, compare_on_log
from app.lending.previews.erasure import folder_of, without_erased
from app.lending.previews.report import ReportBuilder
from app.lending.previews.result import as_lines, save_result
from app.lending.previews.schemas import PreviewPlan
from app.lending.previews.tables import PreviewRecord
from app.models.dataset_reader import DatasetReader
from app.models.service import load_model


def _run(context: JobContext, preview_id: str) -> JobResult:
    resources = context.resources
    with resources.db.read() as session:
        record = find(session, PreviewRecord, preview_id)
    plan = PreviewPlan.model_validate(record.plan)
    context.set_stage("comparing")
    builder = ReportBuilder(plan.candidate)
    lines = (as_lines(builder.add(comparisons)) for comparisons in _compare(context, record, plan))
    key = save_result(resources.storage, f"{context.folder}/all", lines)
    context.set_stage("saving")
    result = {"report": builder.report().model_dump(mode="json"), "file_key": key}
    with resources.db.read() as session:
        record = find(session, PreviewRecord, preview_id)
    if record.pending_erasure:  # someone was erased while the job ran
        result = without_erased(resources, record, result, f"{context.folder}/kept")
        if result["file_key"] != key:
            resources.storage.delete_folder(folder_of(key))
    return result


def _compare(context: JobContext, record: PreviewRecord, plan: PreviewPlan) -> Iterator[list[Comparison]]:
    resources, control = context.resources, context.control.part(0, 0.97)
    candidate = _load(resources, plan.candidate)
    if record.dataset_id is None:
        search = Search(deployment=record.deployment, since=plan.since, until=plan.until)
        conditions = matching(search) + matching(Search(until=record.created_at))
        return compare_on_log(resources.db, record.deployment, conditions, candidate, control)
    active = None
    if plan.active_version:
        active = _load(resources, get_version(resources.db, record.deployment, plan.active_version))
    return compare_on_dataset(
        DatasetReader(resources, record.dataset_id), active, candidate, plan.reference_column, control
    )


def _load(resources: Resources, config: VersionConfig) -> Assessor:
    return Assessor(config, load_model(resources, config.model_id))


def _publish(session: Session, preview_id: str, result: JobResult) -> None:
    record = find(session, PreviewRecord, preview_id)
    record.report, record.file_key = result["report"], result["file_key"]


PREVIEW = JobKind("preview", _run, _publish)
