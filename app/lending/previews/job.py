"""The job that compares a candidate version with the active one, or with the decision log."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import InvalidInput, Notice
from app.infra.db.records import find
from app.infra.resources import Resources
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.lending.decisions.schemas import Search
from app.lending.decisions.service import matching
from app.lending.deployments.service import get_version
from app.lending.deployments.version_config import read_classifier
from app.lending.impact.rates import UNKNOWN
from app.lending.policy.schemas import VersionConfig
from app.lending.policy.sides import Sides
from app.lending.previews.comparison import Compared, compare_on_dataset, compare_on_log
from app.lending.previews.erasure import folder_of, without_erased
from app.lending.previews.impact import ImpactBuilder
from app.lending.previews.report import ReportBuilder
from app.lending.previews.result import as_lines, save_result
from app.lending.previews.schemas import PreviewPlan
from app.lending.previews.tables import PreviewRecord
from app.models.dataset_reader import DatasetReader
from app.models.service import load_model
from app.models.tables import ModelRecord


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
        report.notices += _training_data_notices(resources, record, plan)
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
    went_bad = _read_repayments(resources, dataset, plan.candidate)
    return compare_on_dataset(dataset, active, candidate, plan.reference_column, went_bad, control)


def _read_repayments(resources: Resources, dataset: DatasetReader, config: VersionConfig) -> NDArray[np.int8]:
    """Return whether each row went bad, by the target of the first side whose target the dataset has."""
    for side in (config, config.of_challenger()) if config.challenger else (config,):
        _, signature = read_classifier(resources, side.model_id)
        with suppress(InvalidInput):
            target = signature.read_target(dataset)
            is_bad = target == signature.classes.index(side.bad_class)
            return np.where(np.isnan(target), UNKNOWN, is_bad).astype(np.int8)
    return np.full(dataset.n_rows, UNKNOWN, np.int8)


def _training_data_notices(resources: Resources, record: PreviewRecord, plan: PreviewPlan) -> list[Notice]:
    """Return a notice if a model that is compared was fitted to the dataset, and so knows its outcomes."""
    model_ids = plan.candidate.model_ids
    if plan.active_version and record.dataset_id:
        model_ids += get_version(resources.db, record.deployment, plan.active_version).model_ids
    with resources.db.read() as session:
        datasets = session.scalars(select(ModelRecord.dataset_id).where(ModelRecord.id.in_(model_ids))).all()
    if record.dataset_id is None or record.dataset_id not in datasets:
        return []
    message = "A model was trained on this dataset or imported with it, so its figures here may be too good."
    return [Notice("seen_rows", "dataset_id", message)]


def _publish(session: Session, preview_id: str, result: JobResult) -> None:
    record = find(session, PreviewRecord, preview_id)
    record.report, record.file_key = result["report"], result["file_key"]


PREVIEW = JobKind("preview", _run, _publish)
