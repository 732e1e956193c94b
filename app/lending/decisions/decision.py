"""From a request's body to a decision, ready to be stored."""

import json
from typing import Any, NamedTuple

import numpy as np
import orjson

from app.errors import Fault, InvalidInput, Notice
from app.infra.db.records import new_id, time_of_id
from app.lending.decisions.schemas import DecisionRequest
from app.lending.decisions.snapshots import take_snapshot
from app.lending.decisions.tables import ID_PREFIX, index_digest, join_codes
from app.lending.deployments.active import LoadedVersion
from app.lending.policy.assessment import Assessor, Judgement, to_points
from app.models.views.paths import mark_unseen
from app.predictions.scoring import Json, choose_paths, number_leaf, score_blocks
from app.tabular.encoding.encoded import Encoded
from app.tabular.values.labels import plain_number

_MOST_PATHS = 3
_NO_ADVERSE_FACTOR = Notice(
    "no_adverse_factor",
    "reasons",
    "No factor counts against the applicant more than it does on average. The outcome follows from a "
    "cutoff that is stricter than the average applicant's risk.",
)


class Submission(NamedTuple):
    content: bytes
    request: DecisionRequest
    key_digest: bytes | None
    made_by: str | None


class Entry(NamedTuple):
    """The columns of a decision's two rows."""

    decision: Json
    body: Json


class Assessed(NamedTuple):
    fields: Json
    """Those of an `Assessment`, ready for orjson."""
    lone_leaf: int | None
    """The leaf of the applicant's path, if there is just one."""


def parse_request(stored: bytes) -> DecisionRequest:
    return DecisionRequest.model_validate_json(stored)


def is_same_request(first: DecisionRequest, second: DecisionRequest) -> bool:
    """The order of fields doesn't count, and nor does 1 against 1.0."""
    return first.reference == second.reference and _canonical(first) == _canonical(second)


def decide(version: LoadedVersion, submission: Submission) -> Entry:
    assessor, reference = version.assessor, submission.request.reference
    encoded = encode_applicant(assessor, submission.request)
    assessment, lone_leaf = assess(assessor, encoded)
    decision_id = new_id(ID_PREFIX)
    created_at = time_of_id(decision_id)
    answer = {
        "id": decision_id,
        "reference": reference,
        "deployment": version.deployment,
        "version": version.number,
        "model_id": assessor.terms.model_id,
        "created_at": created_at,
        **assessment,
    }
    decision = {
        "id": decision_id,
        "created_at": created_at,
        "deployment": version.deployment,
        "version_id": version.id,
        "reference_digest": None if reference is None else index_digest(reference),
        "key_digest": submission.key_digest,
        "outcome": assessment["outcome"],
        "probability": assessment["probability"],
        "raw_probability": assessment["raw_probability"],
        "leaf": lone_leaf,
        "notice_codes": join_codes(notice.code for notice in assessment["notices"]),
        "features": take_snapshot(encoded),
    }
    body = {
        "id": decision_id,
        "made_by": submission.made_by,
        "request": submission.content,
        "answer": orjson.dumps(answer, option=orjson.OPT_UTC_Z),
    }
    return Entry(decision, body)


def encode_applicant(assessor: Assessor, request: DecisionRequest) -> Encoded:
    try:
        return assessor.model.encoder.encode_rows([request.applicant])
    except InvalidInput as problem:
        faults = [Fault(None, fault.field, fault.message) for fault in problem.errors]
        raise InvalidInput(problem.detail.replace("Row 0, field", "The applicant's", 1), faults) from None


def assess(assessor: Assessor, encoded: Encoded, *, all_values: bool = False) -> Assessed:
    """The assessment of the one row in `encoded`, or a 422 if the policy rejects it."""
    model = assessor.model
    [block] = score_blocks(model, encoded)
    raw = block.scores[:, assessor.bad]
    [judgement] = assessor.judge(encoded, raw)
    if judgement.refusal:
        raise judgement.refusal
    ends = choose_paths(model, block, _MOST_PATHS)
    reasons = [] if judgement.outcome == "approve" else assessor.reasons(encoded, {0: judgement})[0]
    notices = model.usual_inputs.notices(encoded).get(0, []) + _unusual_input_notices(judgement)
    if judgement.outcome != "approve" and not reasons:
        notices.append(_NO_ADVERSE_FACTOR)
    [paths] = model.path_formatter.paths(
        model.facts, ends, encoded, mark_unseen(encoded), all_values=all_values
    )
    fields = {
        "outcome": judgement.outcome,
        "model_outcome": judgement.model_outcome,
        "probability": judgement.probability,
        "raw_probability": raw.item(),
        "score": to_points(assessor.terms.points, np.array(judgement.probability)).item(),
        "reasons": reasons,
        "paths": orjson.Fragment(paths),
        "notices": notices,
    }
    is_lone = len(ends.leaves) == 1
    return Assessed(fields, number_leaf(model, ends.trees.item(), ends.leaves.item()) if is_lone else None)


def _unusual_input_notices(judgement: Judgement) -> list[Notice]:
    """One for each unusual input, which sets it apart from a value that is barely past its range."""
    is_referred = judgement.outcome != judgement.model_outcome
    effect = "the application is referred, not approved" if is_referred else "the probability is uncertain"
    message = f"The model has next to no evidence about such an input, so {effect}."
    return [Notice("unusual_input", each.field, message) for each in judgement.unusual]


def _canonical(request: DecisionRequest) -> str:
    def plain(value: Any) -> Any:
        return plain_number(value) if isinstance(value, float) else value

    return json.dumps({name: plain(value) for name, value in request.applicant.items()}, sort_keys=True)
