"""What was chosen for a version, apart from what was fitted or found out: to compare it, or to edit it."""

from app.infra.db.database import Database
from app.lending.deployments.challenger_config import codes_for
from app.lending.deployments.schemas import ChallengerRequest, VersionRequest
from app.lending.policy.schemas import CalibrationMethod, Challenger, Materiality, VersionConfig
from app.models.service import get_model
from app.schemas import Json


def chosen_settings(config: VersionConfig) -> Json:
    """Return the settings in force, under the names of a request. The note is not one of them."""
    chosen = config.model_dump(mode="json", include=VersionRequest.model_fields.keys() - {"note"})
    if challenger := config.challenger:
        chosen["challenger"] = challenger.model_dump(mode="json", include=set(ChallengerRequest.model_fields))
        chosen["challenger"]["calibration"] = challenger.calibration.method
    return {**chosen, "calibration": config.calibration.method}


def as_request(db: Database, config: VersionConfig) -> Json:
    """Return a request that would make the same version.

    It leaves out what depends on the model or was inherited, so that those settings follow an edit.
    """
    request: Json = chosen_settings(config) | {"calibration": _requested_calibration(config)}
    if (
        config.materiality.min_contribution
        == Materiality.model_validate({}).on_scale(config.reason_scale).min_contribution
    ):
        del request["materiality"]["min_contribution"]
    if challenger := config.challenger:
        own = request["challenger"] | {"calibration": _requested_calibration(challenger)}
        codes = codes_for(config.reasons, get_model(db, challenger.model_id).features)
        inherited = request | {"model_id": None, "reasons": [each.model_dump(mode="json") for each in codes]}
        request["challenger"] = {name: value for name, value in own.items() if value != inherited.get(name)}
    return request


def _requested_calibration(side: VersionConfig | Challenger) -> CalibrationMethod:
    """Return "auto" wherever that gives this calibration, since it is also right for another model."""
    method, codes = side.calibration.method, {notice.code for notice in side.notices}
    if method == "prior" or "calibrated" in codes:
        return "auto"
    return "auto" if method == "none" and "shifted_probabilities" not in codes else method
