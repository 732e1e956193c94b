"""From a request's body to a decision, ready to be stored."""

import json
from typing import Any, NamedTuple

import orjson

from app.db import new_id, time_of_id
from app.decisions.schemas import DecisionRequest
from app.decisions.snapshots import take_snapshot
from app.decisions.tables import ID_PREFIX, index_digest
from app.deployments.active import LoadedVersion
from app.deployments.assessor import Assessor, to_points
from app.errors import Fault, InvalidInput, Notice
from app.models.ways import mark_unseen
from app.predictions.scoring import Json, choose_paths, number_leaf, score_blocks
from app.tabular.encoded import Encoded
from app.tabular.labels import plain_number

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


def assess(assessor: Assessor, encoded: Encoded) -> Assessed:
    """Of the one row in `encoded`."""
    model = assessor.model
    [block] = score_blocks(model, encoded)
    ends = choose_paths(model, block, _MOST_PATHS)
    raw = block.scores[:, assessor.bad]
    probability = assessor.calibrate(raw)
    outcome = assessor.outcome(probability.item())
    reasons = [] if outcome == "approve" else assessor.reasons(encoded, [0])[0]
    is_unexplained = outcome != "approve" and not reasons
    fields = {
        "outcome": outcome,
        "probability": probability.item(),
        "raw_probability": raw.item(),
        "score": to_points(assessor.terms.points, probability).item(),
        "reasons": reasons,
        "paths": orjson.Fragment(model.ways.paths(model.facts, ends, encoded, mark_unseen(encoded))[0]),
        "notices": encoded.notices(0) + ([_NO_ADVERSE_FACTOR] if is_unexplained else []),
    }
    is_lone = len(ends.leaves) == 1
    return Assessed(fields, number_leaf(model, ends.trees.item(), ends.leaves.item()) if is_lone else None)


def _canonical(request: DecisionRequest) -> str:
    def plain(value: Any) -> Any:
        return plain_number(value) if isinstance(value, float) else value

    return json.dumps({name: plain(value) for name, value in request.applicant.items()}, sort_keys=True)
