"""The job that measures models on a dataset, one model at a time, and compares them."""

import numpy as np
from sqlalchemy.orm import Session

from app.db import find
from app.engine.control import Control
from app.engine.fingerprints import Fingerprints, fingerprint
from app.engine.jit import Floats
from app.errors import Notice
from app.evaluations.comparing import compare_all, list_outcomes
from app.evaluations.reports import Viewpoint, make_report
from app.evaluations.schemas import ModelReport, Results
from app.evaluations.tables import EvaluationRecord
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.models.evidence import Scored, load_seen_rows
from app.models.model import Model
from app.models.plan import Plan, read_target
from app.models.rows import left_out
from app.models.service import find_ready, load_model
from app.models.source import Source
from app.models.tables import ModelRecord
from app.resources import Resources


def _run(context: JobContext, evaluation_id: str) -> JobResult:
    resources = context.resources
    with resources.db.read() as session:
        evaluation = find(session, EvaluationRecord, evaluation_id)
        records = [find_ready(session, model_id) for model_id in evaluation.model_ids]
        plan = Plan.model_validate(records[0].plan)
    viewpoint = Viewpoint(evaluation.positive_class, evaluation.cutoff, evaluation.bands)
    source = Source(resources, evaluation.dataset_id)
    target = read_target(plan, source)
    known = target[~np.isnan(target)]

    context.set_stage("scoring")
    reports, outcomes = [], {}
    for done, record in enumerate(records):
        model = load_model(resources, record.id)
        part = context.control.part(done / len(records), (done + 1) / len(records))
        scored, prints = _score(model, source, target, part)
        reports.append(
            ModelReport(
                **dict(make_report(model, scored, viewpoint)),
                model_id=record.id,
                name=record.name,
                algorithm=model.algorithm,
                training_rows=_count_training_rows(resources, record, source, prints),
            )
        )
        outcomes[record.id] = list_outcomes(model, scored, viewpoint)

    why = f"the target is not {'a class of the models' if plan.classes else 'a number'}"
    notices = left_out("unknown_target", plan.target, len(target) - len(known), why)
    notices += [_overlap_notice(report) for report in reports if report.training_rows]
    comparisons = compare_all(known, outcomes)
    return Results(rows=len(known), models=reports, comparisons=comparisons, notices=notices).model_dump(
        mode="json"
    )


def _score(model: Model, source: Source, target: Floats, control: Control) -> tuple[Scored, Fingerprints]:
    """Of the rows whose target is known."""
    scores, prints = np.empty((len(target), max(len(model.classes), 1))), np.empty(len(target), np.uint64)
    for rows, encoded, _, part in source.encode_for(model, [], control):
        scores[rows] = model.predictor.predict(encoded.matrix, part)
        prints[rows] = fingerprint(encoded.matrix.T, target[rows])
    return Scored(target, scores).known(), prints[~np.isnan(target)]


def _count_training_rows(
    resources: Resources, record: ModelRecord, source: Source, prints: Fingerprints
) -> int:
    seen = load_seen_rows(resources.storage, record)
    return seen.count_in(prints) if record.dataset_id == source.dataset_id or seen.are_among(prints) else 0


def _overlap_notice(report: ModelReport) -> Notice:
    message = (
        f"{report.model_id} was trained on {report.training_rows:,} of these {report.metrics.rows:,} rows, "
        "so its metrics and comparisons flatter it. Evaluate on rows that it never saw."
    )
    return Notice("trained_on_these_rows", report.model_id, message)


def _publish(session: Session, evaluation_id: str, result: JobResult) -> None:
    find(session, EvaluationRecord, evaluation_id).results = result


EVALUATION = JobKind("evaluation", _run, _publish)
