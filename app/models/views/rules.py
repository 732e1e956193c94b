"""A rule set, as JSON data and as text."""

from typing import Any

import numpy as np
import orjson

from app.engine.explain.decision_path import decision_path
from app.engine.inference.rule_sets import Rules
from app.errors import Conflict
from app.models.model import Model
from app.models.views.answer_size import AnswerSize
from app.models.views.conditions import quote
from app.models.views.tree_text import round_count


def describe_rules(
    model: Model, size: AnswerSize | None = None, *, all_values: bool = False
) -> dict[str, Any]:
    """Return a `RuleSet` as a dict. Without `all_values`, a rule's text shortens long lists of categories."""
    rules = _rules_of(model)
    weights = model.trees.tree_weight[rules.is_default]
    return {
        "trial_weights": (weights / weights.sum()).tolist(),
        "rules": [
            _describe_rule(model, rules, number, size, all_values)
            for number in np.lexsort((-rules.confidence, rules.is_default, rules.trial)).tolist()
        ],
    }


def draw_rules(model: Model, size: AnswerSize) -> str:
    """Return the rule set as text: two lines for each rule and, with boosting, a heading for each trial."""
    described, lines = describe_rules(model, size, all_values=True), []
    weights, trial = described["trial_weights"], None
    for rule in described["rules"]:
        if len(weights) > 1 and rule["trial"] != trial:
            trial = rule["trial"]
            lines.append(f"Trial {trial}, weight {weights[trial]:.3f}")
        lines.append(f"{rule['id']}) {'' if rule['default'] else 'if '}{rule['rule']}")
        statistics = (
            f"cover {rule['cover']:.7g}, confidence {rule['confidence']:.3f}, lift {rule['lift']:.2f}"
        )
        lines.append(f"    then {quote(rule['prediction'])} ({statistics})")
    return "".join(f"{line}\n" for line in lines)


def _rules_of(model: Model) -> Rules:
    """Return the model's rules, or raise a 409 if it is not a rule set."""
    if model.rules is None:
        raise Conflict(
            "The model is made of trees: get them from /v1/models/{id}/trees/{tree}. "
            'For a rule set, train "c50" with `params.rules` true.'
        )
    return model.rules


def _describe_rule(
    model: Model, rules: Rules, number: int, size: AnswerSize | None, all_values: bool
) -> dict[str, Any]:
    leaf = rules.leaf.item(number)
    [text] = model.path_formatter.rules([leaf], all_values=all_values)
    conditions = model.path_formatter.conditions(
        decision_path(model.path_formatter.path_tables, leaf).nodes, size
    )
    if size:
        size.add(len(orjson.dumps([text, conditions])))
    return {
        "id": number,
        "trial": rules.trial.item(number),
        "default": rules.is_default.item(number),
        "rule": text,
        "conditions": conditions,
        "prediction": model.node_prediction(leaf),
        "probabilities": model.node_probabilities(leaf),
        "samples": model.trees.samples.item(leaf),
        "cover": round_count(rules.cover.item(number)),
        "errors": round_count(rules.errors.item(number)),
        "confidence": rules.confidence.item(number),
        "lift": rules.lift.item(number),
    }
