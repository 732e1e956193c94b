"""Replay: a decision's stored inputs are assessed again by its stored version, and the results compared."""

import math
from typing import Any

import orjson

from app.lending.decisions.decision import describe_assessment, parse_request, read_application
from app.lending.decisions.tables import BodyRecord, DecisionRecord
from app.lending.deployments.active import LoadedVersion
from app.lending.policy.assessment import Assessor
from app.lending.policy.reasons import Format1ReasonCodes
from app.schemas import Json

# Another kind of processor may round the last digits differently.
_TOLERANCE = 1e-11


def replay(decision: DecisionRecord, body: BodyRecord, version: LoadedVersion, *, all_values: bool) -> Json:
    """Return the fields of a `Replay`. Only the fields that the stored answer has are compared."""
    assessor = _as_in_format_1(version.assessor) if decision.format == 1 else version.assessor
    application = read_application(assessor, parse_request(body.request))
    # Format 1 shortened no list of categories.
    fields = describe_assessment(assessor, application, all_values=decision.format == 1).fields
    replayed, stored = orjson.loads(orjson.dumps(fields)), orjson.loads(body.answer)
    compared = [name for name in replayed if name in stored and name != "notices"]
    differences = [name for name in compared if not _agree(stored[name], replayed[name])]
    return {
        "id": body.id,
        "version": version.number,
        "matches": not differences,
        "differences": differences,
        "replayed": describe_assessment(assessor, application, all_values=True).fields
        if all_values
        else replayed,
    }


def shadow(decision: DecisionRecord, body: BodyRecord, other_side: LoadedVersion) -> Json:
    """Return the fields of a `Shadow`, or raise a 422 if that side would refuse the application."""
    assessor = other_side.assessor
    return {
        "id": body.id,
        "side": "champion" if decision.by_challenger else "challenger",
        "model_id": assessor.config.model_id,
        **describe_assessment(assessor, read_application(assessor, parse_request(body.request))).fields,
    }


def _as_in_format_1(assessor: Assessor) -> Assessor:
    """Return the version as it worked in format 1, with no rule for unusual inputs or materiality."""
    config, model = assessor.config, assessor.model
    unguarded = config.model_copy(update={"policy": config.policy.model_copy(update={"on_unusual": "score"})})
    return Assessor(unguarded, model, Format1ReasonCodes(config.reasons, model.encoder.names))


def _agree(stored: Any, replayed: Any) -> bool:
    """Return whether two JSON values are equal within the tolerance. New keys in `replayed` are ignored."""
    match stored, replayed:
        case dict(), dict():
            return all(_agree(value, replayed.get(name)) for name, value in stored.items())
        case list(), list():
            return len(stored) == len(replayed) and all(map(_agree, stored, replayed))
        case float(), float():
            return math.isclose(stored, replayed, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return bool(stored == replayed)
