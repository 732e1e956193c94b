"""What holds for every C5.0 prediction, checked on generated rows against the listed trees and rules."""

import csv
import io
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.models.schemas import RuleSet, Tree
from app.predictions.schemas import Prediction
from tests.api import to_rows
from tests.predictions.applicants import (
    FEATURES,
    absence,
    applicants,
    holds,
    loans,
    quick,
    rule_holds,
    values_of,
)

KINDS = {
    "tree": ("binary", {}),
    "tree, ungrouped": ("grade", {"group_categories": False, "confidence": 0.9}),
    "boosted": ("grade", {"trials": 4}),
    "rules": ("grade", {"rules": True}),
    "boosted rules": ("binary", {"rules": True, "trials": 3}),
}


class Subject(NamedTuple):
    model: dict
    listed: dict | list  # the rule set, or the trees
    rows: st.SearchStrategy


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(loans())


@pytest.fixture(scope="module", params=KINDS)
def subject(request, api, dataset):
    target, params = KINDS[request.param]
    model = api.train(dataset, target=target, features=FEATURES, algorithm="c50", params=params)
    if params.get("rules"):
        listed = api.rules(model)
        assert RuleSet.model_validate(listed).model_dump(exclude_unset=True) == listed
        conditions = [condition for rule in listed["rules"] for condition in rule["conditions"]]
    else:
        listed = [api.tree(model, number) for number in range(model["size"]["trees"])]
        assert Tree.model_validate(listed[0]).model_dump(exclude_unset=True) == listed[0]
        conditions = [node["condition"] for tree in listed for node in tree["nodes"][1:]]
    return Subject(model, listed, st.lists(applicants(conditions), min_size=6, max_size=6))


def passes(condition, row):
    value = row[condition["feature"]]
    return condition["takes_missing"] if absence(value) else holds(condition, value)


def spread(nodes, node, row, weight, conditions):
    """Find each leaf that the listed tree takes the row to, with its weight and its path."""
    if node["leaf"]:
        yield node, weight, conditions
    taken = [child for child in nodes if child["parent"] == node["id"] and passes(child["condition"], row)]
    for child in taken:
        share = child["weight"] / sum(each["weight"] for each in taken)
        yield from spread(nodes, child, row, weight * share, [*conditions, child["condition"]])


def fire(rules, row, weight):
    """Find each rule of one trial that fires for the row, with its weight and its conditions."""
    *others, default = rules
    fired = [rule for rule in others if all(passes(each, row) for each in rule["conditions"])] or [default]
    for rule in sorted(fired, key=lambda rule: rule["id"]):
        share = rule["confidence"] / sum(each["confidence"] for each in fired)
        yield rule, weight * share, rule["conditions"]


def expected_paths(subject, row):
    if subject.model["params"]["rules"]:
        ways = [
            fire([rule for rule in subject.listed["rules"] if rule["trial"] == trial], row, weight)
            for trial, weight in enumerate(subject.listed["trial_weights"])
        ]
    else:
        ways = [spread(tree["nodes"], tree["nodes"][0], row, tree["weight"], []) for tree in subject.listed]
    return [(number, *way) for number, of_one in enumerate(ways) for way in of_one]


@quick
@given(data=st.data())
def test_the_paths_are_all_of_the_rows_true_paths(api, subject, data):
    rows = data.draw(subject.rows)
    for row, prediction in zip(rows, api.predict(subject.model, rows, max_paths=None), strict=True):
        assert Prediction.model_validate(prediction).model_dump(exclude_unset=True) == prediction
        expected = expected_paths(subject, row)
        for path, (tree, end, weight, conditions) in zip(prediction["paths"], expected, strict=True):
            assert (path["tree"], path["leaf"], path["weight"]) == (tree, end["id"], pytest.approx(weight))
            assert all(path[key] == end[key] for key in ("samples", "prediction", "probabilities"))
            assert path["rule"] == "otherwise" if end.get("default") else rule_holds(path["rule"], row)
            for step, condition in zip(path["steps"], conditions, strict=True):
                value = row[step["feature"]]
                assert (step["observed"], step.get("as_missing", False)) == (value, bool(absence(value)))
                assert all(step[key] == condition[key] for key in condition.keys() - {"takes_missing"})


@quick
@given(data=st.data())
def test_the_weighted_paths_give_the_prediction(api, subject, data):
    for prediction in api.predict(subject.model, data.draw(subject.rows), max_paths=None):
        paths = prediction["paths"]
        assert sum(path["weight"] for path in paths) == pytest.approx(1, abs=1e-12)
        weighted = sum(path["weight"] * values_of(path) for path in paths)
        assert weighted == pytest.approx(values_of(prediction), abs=1e-12)
        assert prediction["prediction"] == subject.model["classes"][values_of(prediction).argmax()]


@quick
@given(data=st.data(), max_paths=st.integers(1, 5))
def test_max_paths_keeps_the_heaviest_that_agree_and_a_row_stands_alone(api, subject, data, max_paths):
    rows = data.draw(subject.rows)
    for row, whole in zip(rows, api.predict(subject.model, rows, max_paths=None), strict=True):
        label = whole["prediction"]
        ranked = sorted(whole["paths"], key=lambda path: (path["prediction"] != label, -path["weight"]))
        alone = api.predict(subject.model, [dict(reversed(row.items()))], max_paths=max_paths)
        assert alone == [{**whole, "paths": ranked[:max_paths]}]


def test_a_batch_has_the_same_scores_and_the_first_rule(api, dataset, subject):
    lines = csv.DictReader(io.StringIO(api.score_batch(subject.model, dataset).decode("utf-8-sig")))
    predictions = api.predict(subject.model, to_rows(loans()), max_paths=None)
    assert max(len(each["paths"]) for each in predictions) > subject.model["size"]["trees"]
    for line, prediction in zip(lines, api.predict(subject.model, to_rows(loans())), strict=True):
        assert (line["prediction"], line["rule"]) == (
            prediction["prediction"],
            prediction["paths"][0]["rule"],
        )
        for label, probability in prediction["probabilities"].items():
            assert float(line[f"probability_{label}"]) == probability
