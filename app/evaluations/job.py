"""The job that evaluates models on a dataset, one model at a time, and compares them."""

from contextlib import suppress

import numpy as np
from sqlalchemy.orm import Session

from app.engine.arrays import BoolArray, FloatArray
from app.engine.control import Control
from app.errors import NotFound, Notice
from app.evaluations.comparison import RowResults, compare_all, compute_row_results
from app.evaluations.reports import EvaluationOptions, make_report
from app.evaluations.schemas import ModelReport, Results
from app.evaluations.selection import (
    EvaluationRows,
    group_rows,
    read_evaluation_rows,
    read_plan,
    refuse_if_too_few_unseen,
)
from app.evaluations.tables import EvaluationRecord
from app.infra.db.records import find
from app.infra.resources import Resources
from app.infra.storage import FileGone
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.models.dataset_reader import DatasetReader
from app.models.importing.conversion import with_class_order
from app.models.importing.schemas import ImportPlan
from app.models.model import Model
from app.models.planning.plan import Plan
from app.models.planning.row_filter import left_out_notices
from app.models.reference_data import load_seen_rows
from app.models.service import find_ready, load_model
from app.models.tables import ModelRecord
from app.models.training.seen_rows import HashedRows, find_training_rows, hash_and_match


def _run(context: JobContext, evaluation_id: str) -> JobResult:
    resources = context.resources
    with resources.db.read() as session:
        evaluation = find(session, EvaluationRecord, evaluation_id)
        records = [find_ready(session, model_id) for model_id in evaluation.model_ids]
        plans = [read_plan(record) for record in records]
    options = EvaluationOptions(evaluation.positive_class, evaluation.cutoff, evaluation.bands)
    dataset = DatasetReader(resources, evaluation.dataset_id)
    rows = read_evaluation_rows([plan.signature for plan in plans], dataset)
    groups, kept = group_rows(plans, dataset, rows.usable), rows.usable

    context.set_stage("scoring")
    reports: dict[str, ModelReport] = {}
    row_results: dict[str, RowResults] = {}
    # Only one model's scores are held at a time. So if a model leaves out more rows, those before it are
    # evaluated again in a second round.
    for turn, (record, plan) in enumerate(2 * list(zip(records, plans, strict=True))):
        if record.id in reports:
            continue
        model = with_class_order(load_model(resources, record.id), plan.classes)
        part = context.control.part(*(min(done / len(records), 1) for done in (turn, turn + 1)))
        scores, is_trained = _score_dataset(resources, record, plan, model, dataset, rows, part)
        if evaluation.selection == "unseen" and np.any(kept & is_trained):
            kept, reports = kept & ~is_trained, {}
            refuse_if_too_few_unseen(rows, kept)
        scored = rows.scored(scores, kept, groups)
        reports[record.id] = ModelReport(
            **dict(make_report(model, scored, options)),
            model_id=record.id,
            name=record.name,
            algorithm=model.algorithm,
            training_rows=int(np.count_nonzero(is_trained & kept)),
            training_rows_left_out=int(np.count_nonzero(is_trained & ~kept)),
        )
        row_results[record.id] = compute_row_results(model, scored, options)

    models, n_left_out = [reports[record.id] for record in records], int(np.sum(rows.usable & ~kept))
    why = "a model was trained on them, or on their copies or customers"
    notices = rows.notices + left_out_notices("training_rows_left_out", "rows", n_left_out, why)
    notices += [
        _unknown_rows_notice(each.id)
        for each, plan in zip(records, plans, strict=True)
        if isinstance(plan, ImportPlan)
    ]
    return Results(
        rows=len(scored.target),
        rows_left_out=n_left_out,
        weight_column=rows.weight_column,
        models=models,
        comparisons=compare_all(scored.target, row_results, scored.design),
        notices=notices + [_overlap_notice(report) for report in models if report.training_rows],
    ).model_dump(mode="json")


def _score_dataset(
    resources: Resources,
    record: ModelRecord,
    plan: Plan | ImportPlan,
    model: Model,
    dataset: DatasetReader,
    rows: EvaluationRows,
    control: Control,
) -> tuple[FloatArray, BoolArray]:
    """Return the model's scores of every row, and whether it was trained on each."""
    if isinstance(plan, ImportPlan):
        chunks = dataset.encode_for(model, [], control)
        scores = np.concatenate(
            [model.predictor.predict(each.encoded.matrix, each.control) for each in chunks]
        )
        return scores, np.zeros(dataset.n_rows, np.bool_)
    seen = load_seen_rows(resources.storage, record)
    scores, training = np.empty((dataset.n_rows, max(len(model.classes), 1))), np.sort(seen.training)
    found = HashedRows(np.empty(dataset.n_rows, np.uint64), np.empty(dataset.n_rows, np.bool_))
    for chunk, encoded, _, part, _ in dataset.encode_for(model, [], control):
        scores[chunk] = model.predictor.predict(encoded.matrix, part)
        found.hashes[chunk], found.is_copy[chunk] = hash_and_match(
            training, encoded, rows.target[chunk], len(model.classes)
        )
    with suppress(NotFound, FileGone):  # the model's own dataset may be deleted at any moment
        original = DatasetReader(resources, record.dataset_id) if record.dataset_id else None
        return scores, find_training_rows(plan, seen, original, dataset, found, rows.usable)
    return scores, find_training_rows(plan, seen, None, dataset, found, rows.usable)


def _overlap_notice(report: ModelReport) -> Notice:
    message = (
        f"{report.model_id} was trained on {report.training_rows:,} of these {report.metrics.rows:,} rows, "
        'so its metrics and comparisons flatter it. Set `rows` to "unseen" to leave them out.'
    )
    return Notice("trained_on_these_rows", report.model_id, message)


def _unknown_rows_notice(model_id: str) -> Notice:
    message = (
        f"{model_id} was trained elsewhere, so its training rows can't be found and left out. "
        f"If they are among "
        "these, its metrics and comparisons flatter it."
    )
    return Notice("training_rows_unknown", model_id, message)


def _publish(session: Session, evaluation_id: str, result: JobResult) -> None:
    find(session, EvaluationRecord, evaluation_id).results = result


EVALUATION = JobKind("evaluation", _run, _publish)
