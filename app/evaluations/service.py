"""The operations behind the routes: report on a model's stored scores, and manage evaluations."""

from collections.abc import Mapping

import numpy as np
from sqlalchemy import select

from app.datasets.tables import DatasetRecord
from app.errors import Conflict, InvalidInput
from app.evaluations.job import EVALUATION
from app.evaluations.reports import make_report, resolve_options
from app.evaluations.schemas import (
    Evaluation,
    EvaluationRequest,
    EvaluationSummary,
    Performance,
    PerformanceQuery,
)
from app.evaluations.selection import read_evaluation_rows, read_plan, refuse_if_too_few_held_out, select_rows
from app.evaluations.tables import EvaluationRecord
from app.infra.db.database import Database
from app.infra.db.records import find, new_id
from app.infra.resources import Resources
from app.jobs.service import delete_subject, enqueue, refuse_if_queue_is_full
from app.models.dataset_reader import DatasetReader
from app.models.model import Model
from app.models.planning.plan import Plan
from app.models.planning.weights import unweighted_notices
from app.models.reference_data import HOW_TO_GET_REFERENCE_DATA, load_scores, provenance_notices
from app.models.results import Metrics
from app.models.service import find_ready
from app.models.signature import ModelSignature
from app.pagination import Page, PageQuery, paginate
from app.tabular.names import name_key, resolve_column
from app.tabular.values.labels import label, match_key, quoted

_HOW_TO_GET_SCORES = {
    None: "Train it with a `holdout` or `cross_validation`, or use POST /v1/evaluations.",
    "holdout": "Train it with a `holdout`.",
    "oob": "Only a forest has them, from the rows that some of its trees did not draw.",
    "cv": "Train it with `cross_validation`.",
    "validation": "Only gradient boosting has them, when it stops early.",
}


def get_performance(
    resources: Resources, model_id: str, model: Model, query: PerformanceQuery
) -> Performance:
    """Return the report on one of the model's evaluation sets, or raise a 409 if it lacks that set."""
    options = resolve_options(model, query.positive_class, query.cutoff, query.bands)
    with resources.db.read() as session:
        record = find_ready(session, model_id)
        notices = unweighted_notices(record) + provenance_notices(record)
    stored = load_scores(resources.storage, record)
    basis = query.basis or next(iter(stored), None)
    if basis is None or basis not in stored:
        remedy = _HOW_TO_GET_SCORES[basis] if record.has_reference_data else HOW_TO_GET_REFERENCE_DATA
        raise Conflict(f"The model has no {basis or 'held-out'} scores. {remedy}")
    return Performance(
        **dict(make_report(model, stored[basis], options)),
        model_id=model_id,
        basis=basis,
        positive_class=options.positive_class,
        cutoff=options.cutoff,
        notices=notices,
    )


def create_evaluation(resources: Resources, request: EvaluationRequest, models: list[Model]) -> Evaluation:
    """Check that the models can be compared on the dataset, and queue the job."""
    refuse_if_queue_is_full(resources)
    dataset = DatasetReader(resources, request.dataset_id)
    with resources.db.read() as session:
        records = [find_ready(session, model_id) for model_id in request.model_ids]
        plans = {each.id: read_plan(each) for each in records}
        metrics = {each.id: Metrics.model_validate((each.findings or {})["metrics"]) for each in records}
    signatures = {model_id: plan.signature for model_id, plan in plans.items()}
    _check_comparable(signatures)
    options = resolve_options(models[0], request.positive_class, request.cutoff, request.bands)
    _check_target(signatures[request.model_ids[0]], dataset)
    for model in models:
        dataset.check_scorable(model.encoder.features, "dataset_id")
    read_evaluation_rows(list(signatures.values()), dataset)  # to refuse invalid weights now
    if request.rows == "unseen":
        for model_id, plan in plans.items():
            if isinstance(plan, Plan):
                refuse_if_too_few_held_out(model_id, plan, metrics[model_id], dataset)
    record = EvaluationRecord(
        id=new_id("evaluation"),
        model_ids=request.model_ids,
        dataset_id=request.dataset_id,
        selection=request.rows,
        **options._asdict(),
    )
    with resources.db.write() as session:
        find(session, DatasetRecord, request.dataset_id, lock=True)
        for model_id in sorted(request.model_ids):
            find_ready(session, model_id, lock=True)
        record.job = enqueue(session, EVALUATION, record.id, uses=[*request.model_ids, request.dataset_id])
        session.add(record)
    return Evaluation.model_validate(record)


def list_evaluations(db: Database, page: PageQuery) -> Page[EvaluationSummary]:
    with db.read() as session:
        return paginate(session, select(EvaluationRecord), page, EvaluationSummary.model_validate)


def get_evaluation(db: Database, evaluation_id: str) -> Evaluation:
    with db.read() as session:
        record = find(session, EvaluationRecord, evaluation_id)
        summary = EvaluationSummary.model_validate(record)
        return Evaluation.model_validate(dict(summary) | (record.results or {}))


def delete_evaluation(resources: Resources, evaluation_id: str) -> None:
    delete_subject(resources, EvaluationRecord, evaluation_id)


def _check_comparable(signatures: Mapping[str, ModelSignature]) -> None:
    """Raise a 422 unless all the models have the same target and classes."""
    (first_id, first), *others = signatures.items()
    for model_id, signature in others:
        has_same_target = name_key(signature.target.name) == name_key(first.target.name)
        if not has_same_target or signature.classes != first.classes:
            message = (
                f"{first_id} predicts {_describe_target(first)}, but {model_id} predicts "
                f"{_describe_target(signature)}. Compare models with the same target and classes."
            )
            raise InvalidInput.at("model_ids", message)
        if _values_by_class(signature) != _values_by_class(first):
            message = (
                f"{first_id} and {model_id} have different `target_map`s, so their classes are not the same. "
                "Compare models with the same one."
            )
            raise InvalidInput.at("model_ids", message)


def _values_by_class(signature: ModelSignature) -> dict[str, set[str | None]]:
    target_map = signature.row_filter and signature.row_filter.target_map
    return {
        name: {None if value is None else match_key(label(value)) for value in values}
        for name, values in (target_map or {}).items()
    }


def _describe_target(signature: ModelSignature) -> str:
    if not signature.classes:
        return f"{quoted(signature.target.name)} as a number"
    shown = ", ".join(map(quoted, signature.classes[:5])) + ", …" * (len(signature.classes) > 5)
    return f"{quoted(signature.target.name)} as one of {len(signature.classes)} classes ({shown})"


def _check_target(signature: ModelSignature, dataset: DatasetReader) -> None:
    """Raise a 422 unless some row of the dataset has a target that the models predict."""
    resolve_column(signature.target.name, dataset.columns, "dataset_id")
    select_rows([signature], dataset)
    if np.isnan(signature.read_target(dataset)).all():
        message = (
            f"No row of the dataset has {_describe_target(signature)}. Choose one whose outcomes are known."
        )
        raise InvalidInput.at("dataset_id", message)
