"""The form that tries an applicant, and the explanation of an answer."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import orjson

from app.engine.explain.scorecard import is_scorecard
from app.errors import Conflict, Fault, InvalidInput
from app.infra.resources import Resources
from app.models.model import Model
from app.schemas import Json
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.operations import raw_feature
from app.web.console.forms.form import Form
from app.web.console.forms.numbers import parse_number
from app.web.formatting import cell, outcome
from app.web.plots.bars import draw_contributions
from app.web.plots.outline import outline_tree
from app.web.plots.service import typical_row
from app.web.plots.tree import draw_tree


def explain(model: Model, row: Encoded, answer: Any, explained_class: str | None = None) -> dict[str, Any]:
    """Return the template's context for an answer that is ready for orjson. A rule set has no plots."""
    has_trees, shown = not model.ensemble.is_rule_set, json.loads(orjson.dumps(answer))
    for path in shown["paths"]:
        label = model.tree_class(path["tree"])
        path["class"] = None if label is None else outcome(model.target, label)
    shows_tree = has_trees and not is_scorecard(model.ensemble)  # one split says no more than its path
    shown["compared"] = [row.observed(0, index) for index in range(len(row.features))]
    return {
        "answer": shown,
        "lit_tree": draw_tree(outline_tree(model, None, 1, row)) if shows_tree else None,
        "contributions": draw_contributions(model, row, explained_class) if has_trees else None,
    }


def raw_features(model: Model) -> Sequence[Feature]:
    """Return the model's features as an applicant sends them, before any preparation."""
    return list(map(raw_feature, model.encoder.features))


def typical_form(resources: Resources, model_id: str, model: Model) -> Form:
    """Return a form that is filled in with each feature's typical value, if the model has reference data."""
    try:
        row, fields = typical_row(resources, model_id, model), dict[str, str]()
    except Conflict:
        return Form()
    for index, feature in enumerate(raw_features(model)):
        value = row.observed(0, index)
        # Preparation can make up a category that no applicant could send.
        if value is not None and (feature.kind != "categorical" or value in feature.categories):
            fields[_control_name(feature)] = cell(value)
    return Form(fields)


def controls_of(features: Iterable[Feature]) -> dict[str, Feature]:
    """Return the features by the names of their controls."""
    return {_control_name(feature): feature for feature in features}


def read_applicant(form: Form, controls: Mapping[str, Feature]) -> Json:
    """Return the form's applicant as a row to score, or raise a 422."""
    row: Json = {}
    faults = []
    for key, feature in controls.items():
        form.key_of_path[feature.name] = key
        # A blank control is a missing value. One that the form never had is not.
        if key not in form:
            faults.append(Fault(None, feature.name, "The form that you sent did not have this field."))
        try:
            typed = form.text(key) or None
            row[feature.name] = float(parse_number(typed)) if typed and feature.kind == "numeric" else typed
        except ValueError as error:
            faults.append(Fault(None, feature.name, str(error)))
    if faults:
        raise InvalidInput("Nothing was scored.", faults)
    return row


def _control_name(feature: Feature) -> str:
    """Return a feature's name in a form. It is escaped, since browsers rewrite some characters."""
    return f"f-{quote(feature.name, safe='')}"
