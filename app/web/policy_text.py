"""The words for a version's settings, for their changes, and for the findings on fairness."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from app.audit.schemas import Action
from app.errors import Notice
from app.lending.impact.fairness import MIN_GROUP_SIZE, shown_ratio
from app.lending.impact.schemas import GroupStatus
from app.web.formatting import OPERATORS, UNDEFINED, cell, short_bins

SETTINGS = {
    "model_id": "Model",
    "policy": "Cutoffs",
    "inputs": "Inputs",
    "rules": "Rules",
    "grades": "Grades",
    "reasons": "Reasons",
    "protected": "Protected fields",
    "counter_offers": "Counter-offers",
    "challenger": "Challenger",
    "calibration": "Calibration",
    "points": "Score scale",
    "materiality": "Further reasons",
    "reason_baseline": "Reasons compare with",
    "accept": "Accepted warnings",
}
"""What pages call the main settings of a version."""
ON_UNUSUAL = {
    "refer": "Refer an approval",
    "reject": "Refuse the application",
    "score": "Apply the cutoffs alone",
}
CALIBRATIONS = {
    "platt": "Platt",
    "isotonic": "Isotonic",
    "prior": "The class weights are divided out",
    "none": "Not calibrated",
}
BASELINES = {"average": "The average applicant", "near_cutoff": "Those who were only just approved"}
ACTIONS: dict[Action, str] = {
    "version.created": "Made version",
    "deployment.switched": "Switched to version",
    "deployment.rolled_back": "Rolled back to version",
    "deployment.deleted": "Deleted a deployment",
    "decision.reviewed": "Reviewed a decision",
    "repayments.reported": "Reported repayments",
    "decisions.exported": "Exported decisions",
    "decisions.extracted": "Made a dataset of decisions",
    "decisions.erased": "Erased decisions",
    "dataset.exported": "Exported a dataset",
    "dataset.deleted": "Deleted a dataset",
    "model.deleted": "Deleted a model",
    "result.exported": "Downloaded a result",
    "result.deleted": "Deleted a result",
    "key.created": "Made a key",
    "key.revoked": "Revoked a key",
}
GROUP_STATUSES: dict[GroupStatus, str] = {
    "reference": "reference",
    "above_four_fifths": "above",
    "inconclusive": "inconclusive",
    "below_four_fifths": "below",
    "too_few": f"too few: {MIN_GROUP_SIZE} needed",
    "not_judged": "not judged",
}

_PARTS = {
    "model_id": "model",
    "policy": "cutoffs",
    "on_unusual": "unusual input",
    "text": "wording",
    "missing_text": "wording if missing",
    "text_by_value": "wording by value",
    **{
        name: name.replace("_", " ")
        for name in (
            *("approve_below", "decline_from", "at_odds", "to_double_odds", "min_contribution", "min_share"),
            *("max_changes", "assign_by", "bad_class"),
        )
    },
}
_IN_NOTICES = {
    "`text_by_value`": "wordings by value",
    "`good_not_approved`": "“Good, not approved”",
    "`bad_approved`": "“Bad, approved”",
    "`swap_in`": "the swap-in set",
    "`swap_out`": "the swap-out set",
    "`assign_by`": "“Field that identifies an applicant”",
    'the `reason_baseline` "near_cutoff"': "reasons that compare with those who were only just approved",
    "the feature `monotone`": "a monotone direction for the feature",
    "`is_present`": f"“{OPERATORS['is_present']}”",
    "`inputs`": "inputs",
    " with a 422": "",
    "Set `calibration`": "Choose a calibration",
    "`since`": "since",
    "set `until`": "choose an earlier last day",
}
_FIELDS_OF_THE_API = {
    *("model_id", "dataset_id", "bad_class", "policy", "calibration", "challenger", "holdout", "params"),
    *("performance", "repaid", "drift", "swap_in", "swap_out", "rules", "since", "class_weight"),
}


def for_people(notices: Iterable[Notice]) -> list[Notice]:
    """Return the notices with the pages' words for the API's names. Only an applicant's field is named."""
    reworded = []
    for notice in notices:
        message, group = notice.message, (notice.field or "").partition(".")[0]
        if notice.code == "drift":
            [message] = short_bins([message])
        for name, words in _IN_NOTICES.items():
            message = message.replace(name, words)
        reworded.append(Notice(notice.code, None if group in _FIELDS_OF_THE_API else notice.field, message))
    return reworded


def setting_name(dotted: str) -> str:
    """Return the words for a name in the audit log, such as `policy.approve_below`."""
    group, *parts = dotted.split(".")
    first = SETTINGS.get(group) or group.replace("_", " ").capitalize()
    return f"{first}: {', '.join(_PARTS.get(part, part) for part in parts)}" if parts else first


def setting_value(value: Any, names: Mapping[str, str] | None = None) -> str:
    """Return any setting's value in words. `names` replaces the ids of models."""
    match value := to_jsonable_python(value):
        case None | [] | "":
            return UNDEFINED
        case bool():
            return "yes" if value else "no"
        case {"feature": _, "operator": _}:
            return _condition(value) + (f": “{value['text']}”" if "text" in value else "")
        case dict():
            given = {name: each for name, each in value.items() if each not in (None, [])}
            return ", ".join(f"{name} {setting_value(each)}" for name, each in given.items()) or UNDEFINED
        case [{"operator": _} as first, *_]:
            return ("; " if "text" in first else ", and ").join(map(setting_value, value))
        case list():
            return ", ".join(map(_operand, value))
    return (names or {}).get(value) or cell(value)


def ratio(impact: float | None) -> str:
    """Format an impact ratio, which may be undefined."""
    return UNDEFINED if impact is None else shown_ratio(impact)


def _condition(condition: Mapping[str, Any]) -> str:
    threshold = condition.get("threshold")
    operands = condition.get("values") or ([] if threshold is None else [threshold])
    words = f"{condition['feature']} {OPERATORS[condition['operator']]} {', '.join(map(_operand, operands))}"
    return words.strip() + (", or is missing" if condition.get("takes_missing") else "")


def _operand(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else cell(value)
