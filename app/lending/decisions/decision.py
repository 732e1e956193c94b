"""One decision: from the request's body to the answer and the rows to store."""

import json
from typing import Any, NamedTuple

import orjson

from app.errors import Fault, InvalidInput, Notice
from app.infra.db.records import new_id, time_of_id
from app.lending.decisions.schemas import DecisionRequest
from app.lending.decisions.snapshots import take_snapshot
from app.lending.decisions.tables import ID_PREFIX, index_digest, join_codes
from app.lending.deployments.active import LoadedVersion
from app.lending.policy.assessment import Applications, Assessment, Assessor
from app.lending.policy.outcomes import to_points
from app.lending.policy.schemas import Side
from app.lending.policy.sides import Sides
from app.models.views.paths import mark_unseen
from app.predictions.scoring import choose_paths, leaf_id
from app.schemas import Json
from app.tabular.values.labels import plain_number

_MAX_PATHS = 3
_NO_ADVERSE_FACTOR = Notice(
    "no_adverse_factor",
    "reasons",
    "No factor counts against the applicant more than it does on average. The outcome follows from a "
    "cutoff that is stricter than the average applicant's risk.",
)


class Submission(NamedTuple):
    """A request for a decision, as it arrived."""

    content: bytes
    """The request's body, byte for byte."""
    request: DecisionRequest
    key_digest: bytes | None
    """The digest of the Idempotency-Key, if one was sent."""
    made_by: str | None
    """The digest of the API key, unless that key has the scope `train` or `admin`."""


class DecisionRows(NamedTuple):
    """The column values of a decision's `DecisionRecord` and `BodyRecord`."""

    decision: Json
    body: Json


class DescribedAssessment(NamedTuple):
    """An applicant's assessment as the API shows it."""

    fields: Json
    """The fields of the schema `Assessment`, ready for orjson."""
    leaf: int | None
    """The leaf of the applicant's path, if there is just one."""


def parse_request(stored: bytes) -> DecisionRequest:
    return DecisionRequest.model_validate_json(stored)


def is_same_request(first: DecisionRequest, second: DecisionRequest) -> bool:
    """Return whether two requests are equal, ignoring the order of fields and 1 against 1.0."""
    return first.reference == second.reference and _canonical(first) == _canonical(second)


def decide(version: LoadedVersion, submission: Submission) -> DecisionRows:
    """Assess the applicant, and return the rows to store. Nothing is written here."""
    reference = submission.request.reference
    side, assessor, application = _read_for_its_side(version.sides, submission.request)
    assessment, leaf = describe_assessment(assessor, application)
    decision_id = new_id(ID_PREFIX)
    created_at = time_of_id(decision_id)
    answer = {
        "id": decision_id,
        "reference": reference,
        "deployment": version.deployment,
        "version": version.number,
        "model_id": assessor.config.model_id,
        "decided_by": side,
        "created_at": created_at,
        **assessment,
        "review": None,
        "final_outcome": assessment["outcome"],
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
        "by_challenger": side == "challenger",
        "leaf": leaf,
        "notice_codes": join_codes(notice.code for notice in assessment["notices"]),
        "features": take_snapshot(application.encoded),
    }
    body = {
        "id": decision_id,
        "made_by": submission.made_by,
        "request": submission.content,
        "answer": orjson.dumps(answer, option=orjson.OPT_UTC_Z),
    }
    return DecisionRows(decision, body)


def dry_run(version: LoadedVersion, request: DecisionRequest) -> bytes:
    """Return the JSON of a `DryRun`: what `decide` would answer, with no id."""
    side, assessor, application = _read_for_its_side(version.sides, request)
    answer = {
        "dry_run": True,
        "reference": request.reference,
        "deployment": version.deployment,
        "version": version.number,
        "model_id": assessor.config.model_id,
        "decided_by": side,
        **describe_assessment(assessor, application).fields,
    }
    return orjson.dumps(answer)


def _read_for_its_side(sides: Sides, request: DecisionRequest) -> tuple[Side, Assessor, Applications]:
    """Return the side that decides the applicant, its assessor, and the application as that reads it."""
    application = read_application(sides.champion, request)
    if sides.challenger and sides.assign(application, [request.applicant])[0]:
        return "challenger", sides.challenger, read_application(sides.challenger, request)
    return "champion", sides.champion, application


def read_application(assessor: Assessor, request: DecisionRequest) -> Applications:
    """Read the request's applicant, or raise a 422 that names the fields and no row number."""
    try:
        return assessor.read_rows([request.applicant])
    except InvalidInput as problem:
        faults = [Fault(None, fault.field, fault.message) for fault in problem.errors]
        raise InvalidInput(problem.detail.replace("Row 0, field", "The applicant's", 1), faults) from None


def describe_assessment(
    assessor: Assessor, application: Applications, *, all_values: bool = False
) -> DescribedAssessment:
    """Assess one applicant, and add the points, paths and notices. Raise a 422 if the policy rejects them."""
    model, applicant, batch = assessor.model, application.encoded, assessor.assess(application)
    [assessment], [block] = batch.assessments, batch.blocks
    if assessment.rejection:
        raise assessment.rejection
    reasons = batch.reasons([0])[0]
    # A value has a notice only if the encoder flagged it or it is unusual. Most rows have no such value.
    has_notices = applicant.flags or assessment.unusual
    notices = model.usual_inputs.notices(applicant).get(0, []) if has_notices else []
    notices += assessment_notices(assessment, has_reasons=bool(reasons))
    chosen = choose_paths(model, block, _MAX_PATHS)
    [paths] = model.path_formatter.paths(
        model.leaf_info, chosen, applicant, mark_unseen(applicant), all_values=all_values
    )
    fields: Json = {
        "outcome": assessment.outcome,
        "model_outcome": assessment.model_outcome,
        "probability": assessment.probability,
        "raw_probability": assessment.raw_probability,
        "score": to_points(assessor.config.points, assessment.probability),
        "grade": assessment.grade and assessment.grade.name,
        "terms": assessment.terms,
        "rules": assessment.rules,
        "reasons": reasons,
        "reason_scale": assessor.config.reason_scale,
        "paths": orjson.Fragment(paths),
        "notices": notices,
    }
    if assessor.offers:
        offers, why_incomplete = assessor.offers.find(assessor, application, assessment)
        fields["counter_offers"] = offers
        notices += (Notice("offers_incomplete", each.field, each.message) for each in why_incomplete)
    has_one_path = len(chosen.leaves) == 1
    leaf = leaf_id(model, chosen.trees.item(), chosen.leaves.item()) if has_one_path else None
    return DescribedAssessment(fields, leaf)


def assessment_notices(assessment: Assessment, *, has_reasons: bool) -> list[Notice]:
    """Return the notices that the policy adds to those about the applicant's values."""
    notices = _unusual_input_notices(assessment)
    if assessment.findings:
        notices += assessment.findings.notices()
    if assessment.outcome != "approve" and not has_reasons:
        notices.append(_NO_ADVERSE_FACTOR)
    return notices


def _unusual_input_notices(assessment: Assessment) -> list[Notice]:
    """Return a notice for each unusual input, to tell it from a value that is barely out of range."""
    if not assessment.unusual:
        return []
    effect = (
        "the application is referred, not approved"
        if assessment.is_referred_as_unusual
        else "the probability is uncertain"
    )
    message = f"The model has next to no evidence about such an input, so {effect}."
    return [Notice("unusual_input", each.field, message) for each in assessment.unusual]


def _canonical(request: DecisionRequest) -> str:
    def plain(value: Any) -> Any:
        return plain_number(value) if isinstance(value, float) else value

    return json.dumps({name: plain(value) for name, value in request.applicant.items()}, sort_keys=True)
