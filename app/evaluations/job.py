"""The job that measures models on a dataset, one model at a time, and compares them."""

from contextlib import suppress

import numpy as np
from sqlalchemy.orm import Session

from app.engine.arrays import BoolArray, FloatArray
from app.engine.control import Control
from app.errors import NotFound, Notice
from app.evaluations.comparison import Outcomes, compare_all, list_outcomes
from app.evaluations.reports import EvaluationOptions, make_report
from app.evaluations.schemas import ModelReport, Results
from app.evaluations.selection import KnownRows, group_rows, read_known_rows, refuse_if_too_few_unseen
from app.evaluations.tables import EvaluationRecord
from app.infra.db.records import find
from app.infra.resources import Resources
from app.infra.storage import FileGone
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.models.dataset_reader import DatasetReader
from app.models.model import Model
from app.models.planning.holdout import left_out
from app.models.planning.plan import Plan
from app.models.reference_data import load_seen_rows
from app.models.service import find_ready, load_model
from app.models.tables import ModelRecord
from app.models.training.seen_rows import Recognised, find_training_rows, recognise_rows


def _run(context: JobContext, evaluation_id: str) -> JobResult:
    resources = context.resources
    with resources.db.read() as session:
        evaluation = find(session, EvaluationRecord, evaluation_id)
        records = [find_ready(session, model_id) for model_id in evaluation.model_ids]
        plans = [Plan.model_validate(record.plan) for record in records]
    viewpoint = EvaluationOptions(evaluation.positive_class, evaluation.cutoff, evaluation.bands)
    source = DatasetReader(resources, evaluation.dataset_id)
    rows = read_known_rows([plan.signature for plan in plans], source)
    groups, kept = group_rows(plans, source, rows.usable), rows.usable

    context.set_stage("scoring")
    reports: dict[str, ModelReport] = {}
    outcomes: dict[str, Outcomes] = {}
    # Only one model's scores are held at a time. So if a model leaves out more rows, those before it are
    # measured again in a second round.
    for turn, (record, plan) in enumerate(2 * list(zip(records, plans, strict=True))):
        if record.id in reports:
            continue
        model = load_model(resources, record.id)
        part = context.control.part(*(min(done / len(records), 1) for done in (turn, turn + 1)))
        scores, is_trained = _score(resources, record, plan, model, source, rows, part)
        if evaluation.selection == "unseen" and np.any(kept & is_trained):
            kept, reports = kept & ~is_trained, {}
            refuse_if_too_few_unseen(rows, kept)
        scored = rows.scored(scores, kept, groups)
        reports[record.id] = ModelReport(
            **dict(make_report(model, scored, viewpoint)),
            model_id=record.id,
            name=record.name,
            algorithm=model.algorithm,
            training_rows=int(np.count_nonzero(is_trained & kept)),
            training_rows_left_out=int(np.count_nonzero(is_trained & ~kept)),
        )
        outcomes[record.id] = list_outcomes(model, scored, viewpoint)

    models, n_left_out = [reports[record.id] for record in records], int(np.sum(rows.usable & ~kept))
    why = "a model was trained on them, or on their copies or customers"
    notices = rows.notices + left_out("training_rows_left_out", "rows", n_left_out, why)
    return Results(
        rows=len(scored.target),
        rows_left_out=n_left_out,
        weight_column=rows.weight_column,
        models=models,
        comparisons=compare_all(scored.target, outcomes, scored.design),
        notices=notices + [_overlap_notice(report) for report in models if report.training_rows],
    ).model_dump(mode="json")


def _score(
    resources: Resources,
    record: ModelRecord,
    plan: Plan,
    model: Model,
    source: DatasetReader,
    rows: KnownRows,
    control: Control,
) -> tuple[FloatArray, BoolArray]:
    """Return the model's scores of every row, and whether it was trained on each."""
    seen = load_seen_rows(resources.storage, record)
    scores, training = np.empty((source.n_rows, max(len(model.classes), 1))), np.sort(seen.training)
    found = Recognised(np.empty(source.n_rows, np.uint64), np.empty(source.n_rows, np.bool_))
    for chunk, encoded, _, part in source.encode_for(model, [], control):
        scores[chunk] = model.predictor.predict(encoded.matrix, part)
        found.fingerprints[chunk], found.is_copy[chunk] = recognise_rows(
            training, encoded, rows.target[chunk], len(model.classes)
        )
    with suppress(NotFound, FileGone):  # the model's own dataset may be deleted at any moment
        own = DatasetReader(resources, record.dataset_id)
        return scores, find_training_rows(plan, seen, own, source, found, rows.usable)
    return scores, find_training_rows(plan, seen, None, source, found, rows.usable)


def _overlap_notice(report: ModelReport) -> Notice:
    message = (
        f"{report.model_id} was trained on {report.training_rows:,} of these {report.metrics.rows:,} rows, "
        'so its metrics and comparisons flatter it. Set `rows` to "unseen" to leave them out.'
    )
    return Notice("trained_on_these_rows", report.model_id, message)


def _publish(session: Session, evaluation_id: str, result: JobResult) -> None:
    find(session, EvaluationRecord, evaluation_id).results = result


EVALUATION = JobKind("evaluation", _run, _publish)
