"""What would change a decision: its counterfactuals and what-if curves, under the version's whole policy."""

from collections.abc import Mapping
from typing import Any

import orjson

from app.counterfactuals.curves import list_cells
from app.counterfactuals.search import MAX_WORK, apply_changes, random_fill_notices
from app.counterfactuals.service import write_with_paths
from app.errors import InvalidInput
from app.lending.decisions.schemas import DecisionCounterfactualRequest
from app.lending.policy.assessment import Assessment, Assessor
from app.lending.policy.offers import OfferSearch, policy_field
from app.lending.policy.schemas import OfferSettings
from app.schemas import Json
from app.settings import Settings


def find_counterfactuals(
    assessor: Assessor,
    applicant: Mapping[str, Any],
    request: DecisionCounterfactualRequest,
    settings: Settings,
) -> Json:
    """Return the fields of `DecisionCounterfactuals`. The version's `counter_offers` gives the defaults."""
    given = dict(assessor.config.counter_offers or {}) | {name: value for name, value in request if value}
    if "vary" not in given:
        raise InvalidInput.at("vary", "The decision's version has no `counter_offers`, so give `vary`.")
    search = OfferSearch(assessor, OfferSettings.model_validate(given), "vary", MAX_WORK)
    application = assessor.read_rows([applicant])
    [assessment] = assessor.assess(application).assessments
    offers, notices = search.find(assessor, application, assessment)
    changed = assessor.model.encoder.encode_rows(
        [apply_changes(applicant, each["changes"]) for each in offers]
    )
    predictions = map(orjson.loads, write_with_paths(assessor.model, changed, settings))
    return {
        "already_met": assessment.outcome == "approve",
        "complete": not notices,
        "alternatives": [offer | prediction for offer, prediction in zip(offers, predictions, strict=True)],
        "notices": notices,
    }


def what_if(assessor: Assessor, applicant: Mapping[str, Any], name: str) -> Json:
    """Return the fields of a `DecisionWhatIf`. Each value is assessed as a new application would be."""
    cells = list_cells(assessor.model, policy_field(assessor, name, "feature"))
    encoded, fields, _ = assessor.read_rows([applicant])
    if fields.rejections:
        raise fields.rejections[0]
    rows = [*cells.rows_like(applicant), {**applicant, name: None}]
    *answers, missing = map(_describe, assessor.assess(assessor.read_rows(rows)).assessments)
    return {
        "feature": name,
        "value": cells.field.read(applicant)[1],
        "segments": cells.segments(answers),
        "missing": missing,
        "notices": [each for each in random_fill_notices(encoded) if each.field != name],
    }


def _describe(assessment: Assessment) -> Json:
    return {
        "outcome": None if assessment.rejection else assessment.outcome,
        "probability": assessment.probability,
        "rules": assessment.rules,
    }
