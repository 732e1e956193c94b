"""What would change a decision: its counterfactuals and what-if curves, under the version's whole policy."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from app.counterfactuals.curves import list_cells
from app.counterfactuals.search import MAX_WORK, apply_changes, random_fill_notices
from app.counterfactuals.service import write_with_paths
from app.errors import InvalidInput, Notice
from app.lending.decisions.schemas import DecisionCounterfactualRequest
from app.lending.policy.assessment import Assessment, Assessor
from app.lending.policy.offers import OfferSearch, policy_field
from app.lending.policy.schemas import OfferSettings
from app.lending.policy.sides import Sides
from app.schemas import Json
from app.settings import Settings

_OTHER_SIDE = Notice(
    "other_side",
    None,
    "The version's challenger decides a share of applicants, and a change to this application can move it to "
    "the other side, which may answer otherwise. Alternatives that would move it are left out.",
)


class StoredApplication(NamedTuple):
    """A decision's applicant, with the sides of the version that decided."""

    applicant: dict[str, Any]
    sides: Sides
    by_challenger: bool

    @property
    def assessor(self) -> Assessor:
        """The side that decided."""
        return self.sides.assessors[self.by_challenger]


def find_counterfactuals(
    decided: StoredApplication, request: DecisionCounterfactualRequest, settings: Settings
) -> Json:
    """Return the fields of `DecisionCounterfactuals`. The version's `counter_offers` gives the defaults."""
    assessor, applicant = decided.assessor, decided.applicant
    given = dict(assessor.config.counter_offers or {}) | {name: value for name, value in request if value}
    if "vary" not in given:
        raise InvalidInput.at("vary", "The decision's version has no `counter_offers`, so give `vary`.")
    search = OfferSearch(assessor, OfferSettings.model_validate(given), "vary", MAX_WORK)
    application = assessor.read_rows([applicant])
    [assessment] = assessor.assess(application).assessments
    offers, notices = search.find(assessor, application, assessment)
    rows = [apply_changes(applicant, each["changes"]) for each in offers]
    written = write_with_paths(assessor.model, assessor.model.encoder.encode_rows(rows), settings)
    found = zip(offers, written, decided.sides.assess_rows(rows).by_challenger, strict=True)
    kept = [offer | orjson.loads(text) for offer, text, side in found if side == decided.by_challenger]
    if assessment.outcome != "approve" and not search.names.isdisjoint(decided.sides.assigning_fields):
        notices.append(_OTHER_SIDE)
    return {
        "already_met": assessment.outcome == "approve",
        "complete": not notices,
        "alternatives": kept,
        "notices": notices,
    }


def what_if(assessor: Assessor, applicant: Mapping[str, Any], name: str) -> Json:
    """Return the fields of a `DecisionWhatIf`. Each value is assessed as a new application would be."""
    cells = list_cells(assessor.model, policy_field(assessor, name, "feature"))
    name = cells.field.name
    encoded, fields, _ = assessor.read_rows([applicant])
    if fields.rejections:
        raise fields.rejections[0]
    rows = cells.rows_like(applicant)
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
