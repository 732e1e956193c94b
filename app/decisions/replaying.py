"""Score a decision's stored inputs again with its stored version, and compare."""

import math
from typing import Any

import orjson

from app.decisions.deciding import assess, encode_applicant, parse_request
from app.decisions.tables import BodyRecord
from app.deployments.active import LoadedVersion
from app.predictions.scoring import Json

# Another kind of processor may round the last digits differently.
_TOLERANCE = 1e-11


def replay(body: BodyRecord, version: LoadedVersion) -> Json:
    encoded = encode_applicant(version.assessor, parse_request(body.request))
    replayed, stored = (
        orjson.loads(orjson.dumps(assess(version.assessor, encoded).fields)),
        orjson.loads(body.answer),
    )
    differences = [
        name for name in replayed if name != "notices" and not _agree(stored[name], replayed[name])
    ]
    return {
        "id": body.id,
        "version": version.number,
        "matches": not differences,
        "differences": differences,
        "replayed": replayed,
    }


def _agree(stored: Any, replayed: Any) -> bool:
    match stored, replayed:
        case dict(), dict():
            return all(_agree(value, replayed.get(name)) for name, value in stored.items())
        case list(), list():
            return len(stored) == len(replayed) and all(map(_agree, stored, replayed))
        case float(), float():
            return math.isclose(stored, replayed, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return bool(stored == replayed)
