"""The job that compares a candidate version with the active one, or with the decision log."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from sqlalchemy.orm import Session

from app.infra.db.records import find
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.lending.decisions.schemas import Search
from app.lending.decisions.service import matching
from app.lending.deployments.service import get_version
from app.lending.policy.sides import Sides
from app.lending.previews.comparison import Compared, compare_on_dataset, compare_on_log
from app.lending.previews.erasure import folder_of, without_erased
from app.lending.previews.evidence import evidence_notices, read_repayments
from app.lending.previews.impact import ImpactBuilder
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
    candidate = Sides.load(plan.candidate, partial(load_model, resources))
    builder, impact = ReportBuilder(plan.candidate), ImpactBuilder(candidate.champion)

    def count(compared: Compared) -> pa.Table:
        impact.add(compared.applicants)
        return as_lines(builder.add(compared.comparisons))

    lines = map(count, _compare(context, record, plan, candidate))
    key = save_result(resources.storage, f"{context.folder}/all", lines)
    context.set_stage("saving")
    report = builder.report()
    report.swap_sets, report.challenger = impact.swap_sets(), impact.challenger()
    report.fairness = list(impact.fairness())
    if report.swap_sets or report.challenger or report.fairness:
        report.notices += evidence_notices(resources, record, plan)
    result = {"report": report.model_dump(mode="json"), "file_key": key}
    with resources.db.read() as session:
        record = find(session, PreviewRecord, preview_id)
    if record.pending_erasure:  # someone was erased while the job ran
        result = without_erased(resources, record, result, f"{context.folder}/kept")
        if result["file_key"] != key:
            resources.storage.delete_folder(folder_of(key))
    return result


def _compare(
    context: JobContext, record: PreviewRecord, plan: PreviewPlan, candidate: Sides
) -> Iterator[Compared]:
    resources, control = context.resources, context.control.part(0, 0.97)
    if record.dataset_id is None:
        search = Search(deployment=record.deployment, since=plan.since, until=plan.until)
        conditions = matching(search) + matching(Search(until=record.created_at))
        return compare_on_log(resources.db, record.deployment, conditions, candidate, control)
    active, dataset = None, DatasetReader(resources, record.dataset_id)
    if plan.active_version:
        config = get_version(resources.db, record.deployment, plan.active_version)
        active = Sides.load(config, partial(load_model, resources), shadow=False)
    went_bad = read_repayments(resources, dataset, plan.candidate)
    return compare_on_dataset(dataset, active, candidate, plan.reference_column, went_bad, control)


def _publish(session: Session, preview_id: str, result: JobResult) -> None:
    record = find(session, PreviewRecord, preview_id)
    record.report, record.file_key = result["report"], result["file_key"]


PREVIEW = JobKind("preview", _run, _publish)
