"""The job that tries a candidate version."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
from sqlalchemy.orm import Session

from app.db import find
from app.decisions.previews.comparing import Pair, pair_dataset, pair_record
from app.decisions.previews.schemas import Change, PreviewPlan
from app.decisions.previews.tables import PreviewRecord
from app.decisions.previews.tally import Tally
from app.decisions.schemas import Search
from app.decisions.service import matching
from app.deployments.assessor import Assessor
from app.deployments.schemas import Terms
from app.deployments.service import get_version
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.models.service import load_model
from app.models.source import Source
from app.predictions.scoring import Json
from app.resources import Resources
from app.scratch import scratch_path
from app.tabular.writer import write_result

_SIDES = ("before", "after")
_COLUMNS = pa.schema(
    {
        "row": pa.int64(),
        **dict.fromkeys(["decision_id", "reference"], pa.string()),
        **{f"outcome_{side}": pa.string() for side in _SIDES},
        **{f"probability_{side}": pa.float64() for side in _SIDES},
        **{f"reasons_{side}": pa.string() for side in _SIDES},
    }
)


def _run(context: JobContext, preview_id: str) -> JobResult:
    with context.resources.db.read() as session:
        record = find(session, PreviewRecord, preview_id)
    plan = PreviewPlan.model_validate(record.plan)
    context.set_stage("comparing")
    tally = Tally(plan.candidate.notices)
    changes = (list(map(_flat, tally.add(pairs))) for pairs in _pairs(context, record, plan))
    key = f"{context.folder}/changes.csv"
    with scratch_path() as path:
        write_result((pa.Table.from_pylist(rows, _COLUMNS) for rows in chain([[]], changes)), path, "csv")
        context.set_stage("saving")
        context.resources.storage.put(key, path)
    return {"report": tally.report().model_dump(mode="json"), "file_key": key}


def _pairs(context: JobContext, record: PreviewRecord, plan: PreviewPlan) -> Iterator[list[Pair]]:
    resources, control = context.resources, context.control.part(0, 0.97)
    candidate = _load(resources, plan.candidate)
    if record.dataset_id is None:
        search = Search(deployment=record.deployment, since=plan.since, until=plan.until)
        asked_for = matching(search) + matching(Search(until=record.created_at))
        return pair_record(resources.db, record.deployment, asked_for, candidate, control)
    active = None
    if plan.active_version:
        active = _load(resources, get_version(resources.db, record.deployment, plan.active_version))
    return pair_dataset(
        Source(resources, record.dataset_id), active, candidate, plan.reference_column, control
    )


def _load(resources: Resources, terms: Terms) -> Assessor:
    return Assessor(terms, load_model(resources, terms.model_id))


def _flat(change: Change) -> Json:
    row: Json = {"row": change.row, "decision_id": change.decision_id, "reference": change.reference}
    for side, verdict in zip(_SIDES, (change.before, change.after), strict=True):
        row[f"outcome_{side}"], row[f"probability_{side}"] = verdict.outcome, verdict.probability
        row[f"reasons_{side}"] = " | ".join(verdict.reasons)
    return row


def _publish(session: Session, preview_id: str, result: JobResult) -> None:
    record = find(session, PreviewRecord, preview_id)
    record.report, record.file_key = result["report"], result["file_key"]


PREVIEW = JobKind("preview", _run, _publish)
