"""A rule set, as a list of rules and as text."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from app.engine.c50.rules import Rules
from app.errors import Conflict
from app.models.conditions import Condition, Reach, quote
from app.models.model import Model
from app.models.tree_view import round_count


def describe_rules(model: Model) -> dict[str, Any]:
    rules = _rules_of(model)
    weights = model.trees.tree_weight[rules.is_default]
    return {
        "trial_weights": (weights / weights.sum()).tolist(),
        "rules": [
            _describe_rule(model, rules, number)
            for number in np.lexsort((-rules.confidence, rules.is_default, rules.trial)).tolist()
        ],
    }


def draw_rules(model: Model) -> str:
    """Two lines for each rule, and under boosting a heading for each trial."""
    described, lines = describe_rules(model), []
    weights, trial = described["trial_weights"], None
    for rule in described["rules"]:
        if len(weights) > 1 and rule["trial"] != trial:
            trial = rule["trial"]
            lines.append(f"Trial {trial}, weight {weights[trial]:.3f}")
        lines.append(f"{rule['id']}) {'' if rule['default'] else 'if '}{rule['rule']}")
        figures = f"cover {rule['cover']:.7g}, confidence {rule['confidence']:.3f}, lift {rule['lift']:.2f}"
        lines.append(f"    then {quote(rule['prediction'])} ({figures})")
    return "".join(f"{line}\n" for line in lines)


def _rules_of(model: Model) -> Rules:
    if model.rules is None:
        raise Conflict(
            "The model is made of trees: get them from /v1/models/{id}/trees/{tree}. "
            'For a rule set, train "c50" with `params.rules` true.'
        )
    return model.rules


def _describe_rule(model: Model, rules: Rules, number: int) -> dict[str, Any]:
    leaf = rules.leaf.item(number)
    return {
        "id": number,
        "trial": rules.trial.item(number),
        "default": rules.is_default.item(number),
        "rule": model.ways.to(leaf).rule({}),
        "conditions": list(_conditions(model, number, leaf)),
        "prediction": model.node_prediction(leaf),
        "probabilities": model.node_probabilities(leaf),
        "samples": model.trees.samples.item(leaf),
        "cover": round_count(rules.cover.item(number)),
        "errors": round_count(rules.errors.item(number)),
        "confidence": rules.confidence.item(number),
        "lift": rules.lift.item(number),
    }


def _conditions(model: Model, number: int, leaf: int) -> Iterator[Condition]:
    """A rule is a chain: of each split's two children, one goes on or is the `leaf`."""
    trees, reaches = model.trees, dict[int, Reach]()
    split = trees.roots.item(number)
    while split != leaf:
        first = trees.first_child.item(split)
        child = first if first == leaf or trees.n_children[first] else first + 1
        condition, reach = model.wording.branch(split, child, reaches)
        yield {**condition, "takes_missing": reach.has_missing}
        reaches[reach.feature], split = reach, child
