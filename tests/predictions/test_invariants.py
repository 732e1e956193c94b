"""What holds for every prediction, checked on generated rows against the trees that the API lists."""

import math
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.predictions.schemas import Prediction

JOBS = ["baker", "clerk", "driver", "farmer", "nurse", "smith"]
FOREST = {"algorithm": "random_forest", "params": {"n_trees": 7, "min_samples_split": 8}}
VOTING = {"algorithm": "random_forest", "params": {"n_trees": 8, "voting": "majority"}}
TREE = {"params": {"cp": 0, "min_samples_leaf": 3}}
KINDS = {
    "tree, two classes": ("binary", TREE),
    "tree, three classes": ("grade", TREE),
    "tree, regression": ("loss", TREE),
    "forest, two classes": ("binary", FOREST),
    "forest, three classes": ("grade", FOREST),
    "forest, regression": ("loss", FOREST),
    "majority, two classes": ("binary", VOTING),
    "majority, three classes": ("grade", VOTING),
}
FEATURES = ["income", "age", "flag", "job", "insured", "opened"]

quick = settings(max_examples=12, derandomize=True, deadline=None, database=None)


class Subject(NamedTuple):
    model: dict
    trees: list  # of {id: node}
    rows: st.SearchStrategy


@pytest.fixture(scope="module")
def dataset(api):
    rng, n = np.random.default_rng(0), 700
    income, age, job, day = (
        rng.lognormal(size=n),
        rng.integers(18, 70, n),
        rng.integers(6, size=n),
        rng.integers(90, size=n),
    )
    blank = rng.random((4, n)) < [[0.15], [0.5], [0.15], [0.4]]
    loss = np.log(income) + np.sin(age / 6) + job % 3 + day / 60 + blank.sum(axis=0) + rng.normal(size=n) / 2
    return api.upload(
        {
            "income": np.where(blank[0], None, income),
            "age": age,
            "flag": np.where(blank[1], None, 1),
            "job": np.where(blank[2], None, np.array(JOBS)[job]),
            "insured": np.where(blank[3], None, "yes"),
            "opened": (np.datetime64("2024-01-01") + day).astype(str),
            "loss": loss,
            "binary": np.where(loss > 3.5, "bad", "good"),
            "grade": np.array(["A", "B", "C"])[np.digitize(loss, [2, 3.5])],
        }
    )


@pytest.fixture(scope="module", params=KINDS)
def subject(request, api, dataset):
    target, options = KINDS[request.param]
    model = api.train(dataset, target=target, features=FEATURES, **options)
    trees = [{node["id"]: node for node in api.nodes(model, k)} for k in range(model["size"]["trees"])]
    return Subject(model, trees, st.lists(applicants(trees), min_size=8, max_size=8))


def applicants(trees):
    """Any values, and those on a threshold or one float to either side."""
    conditions = [node["condition"] for tree in trees for node in tree.values() if node["condition"]]

    def numbers(feature, low, high):
        cuts = [c["threshold"] for c in conditions if c["feature"] == feature and "threshold" in c]
        edges = [math.nextafter(cut, toward) for cut in cuts for toward in (-math.inf, cut, math.inf)]
        return st.sampled_from(edges) | st.floats(low, high) | st.none() | st.floats(-1e300, 1e300)

    days = (np.datetime64("2023-12-25") + np.arange(105)).astype(str).tolist()
    return st.fixed_dictionaries(
        {
            "income": numbers("income", 0, 5),
            "age": numbers("age", 18, 70),
            "flag": st.sampled_from([1, None, 7]),
            "job": st.sampled_from([*JOBS, None, "pilot"]),
            "insured": st.sampled_from(["yes", None, "no"]),
            "opened": st.sampled_from([*days, *[f"{day}T13:00:00" for day in days]]) | st.none(),
        }
    )


def absence(value):
    return "missing" if value is None else "unseen" if value in ("pilot", "no") else None


def holds(condition, value):
    match condition["operator"]:
        case "<":
            return value < condition["threshold"]
        case ">=":
            return value >= condition["threshold"]
        case "in":
            return value in condition["values"]
    return condition["operator"] == "is_present"


def follow(tree, row):
    """The nodes below the root that a reader of the tree would take the row through."""
    node, way = tree[0], []
    while not node["leaf"]:
        children = [child for child in tree.values() if child["parent"] == node["id"]]
        value = row[children[0]["condition"]["feature"]]
        [node] = [
            child
            for child in children
            if (child["condition"]["takes_missing"] if absence(value) else holds(child["condition"], value))
        ]
        way.append(node)
    return way


def clause_holds(clause, row):
    def read(text):
        return text if re.match(r"\d{4}-", text) else float(text)

    if found := re.fullmatch(r"\((.*) or (missing|unseen)\)", clause):
        [feature] = set(found[1].split()) & set(FEATURES)
        return absence(row[feature]) == found[2] or clause_holds(found[1], row)
    [feature] = set(clause.split()) & set(FEATURES)
    value = row[feature]
    match clause.split(maxsplit=2):
        case [_, "is", "missing"]:
            return value is None
        case _ if absence(value):
            return False
        case [_, "is", name]:
            return name in ("present", value)
        case [_, "in", names]:
            return value in names.strip("{}").split(", ")
        case [low, "<=", rest]:
            return read(low) <= value < read(rest.split()[-1])
        case [_, operator, threshold]:
            return holds({"operator": operator, "threshold": read(threshold)}, value)


def rule_holds(rule, row):
    return all(clause_holds(clause, row) for clause in rule.split(" and "))


def values_of(answer):
    return np.array(
        list(answer["probabilities"].values()) if "probabilities" in answer else [answer["prediction"]]
    )


@quick
@given(data=st.data())
def test_each_path_is_the_rows_true_way_through_its_tree(api, subject, data):
    rows = data.draw(subject.rows)
    for row, prediction in zip(rows, api.predict(subject.model, rows, max_paths=None), strict=True):
        assert Prediction.model_validate(prediction).model_dump(exclude_unset=True) == prediction
        assert [path["tree"] for path in prediction["paths"]] == list(range(len(subject.trees)))
        for path, tree in zip(prediction["paths"], subject.trees, strict=True):
            way = follow(tree, row)
            assert [path[key] for key in ("leaf", "samples", "prediction")] == [
                way[-1][key] for key in ("id", "samples", "prediction")
            ]
            for step, node in zip(path["steps"], way, strict=True):
                condition = {key: value for key, value in node["condition"].items() if key != "takes_missing"}
                value = row[step["feature"]]
                marks = {"as_missing": True} if absence(value) else {}
                assert step == {**condition, "observed": value, "samples": node["samples"], **marks}


@quick
@given(data=st.data())
def test_a_rule_is_true_of_its_row_and_of_no_row_in_another_leaf(api, subject, data):
    rows = data.draw(subject.rows)
    predictions = api.predict(subject.model, rows, max_paths=None)
    for paths in zip(*(prediction["paths"] for prediction in predictions), strict=True):
        for row, path in zip(rows, paths, strict=True):
            assert rule_holds(path["rule"], row)
            assert len(path["rule"].split(" and ")) == len({step["feature"] for step in path["steps"]})
            elsewhere = [other for other, end in zip(rows, paths, strict=True) if end["leaf"] != path["leaf"]]
            assert not any(rule_holds(path["rule"], other) for other in elsewhere)


@quick
@given(data=st.data())
def test_the_weighted_paths_give_the_prediction_and_the_votes(api, subject, data):
    model = subject.model
    for prediction in api.predict(model, data.draw(subject.rows), max_paths=None):
        paths = prediction["paths"]
        assert sum(path["weight"] for path in paths) == pytest.approx(1, abs=1e-12)
        weighted = sum(path["weight"] * values_of(path) for path in paths)
        assert weighted == pytest.approx(values_of(prediction), abs=1e-12)
        if not model["classes"]:
            continue
        assert list(prediction["probabilities"]) == model["classes"]
        assert prediction["prediction"] == model["classes"][values_of(prediction).argmax()]
        if model["algorithm"] == "random_forest":
            assert Counter(prediction["votes"]) == Counter(path["prediction"] for path in paths)
        if model["params"].get("voting") == "majority":
            assert all(path["probabilities"][path["prediction"]] == 1 for path in paths)


@quick
@given(data=st.data(), max_paths=st.integers(1, 9))
def test_max_paths_keeps_the_nearest_and_of_equals_the_earlier_tree(api, subject, data, max_paths):
    rows = data.draw(subject.rows)
    complete = api.predict(subject.model, rows, max_paths=None)
    for whole, cut in zip(complete, api.predict(subject.model, rows, max_paths=max_paths), strict=True):
        paths = whole["paths"]
        distances = [np.linalg.norm(values_of(path) - values_of(whole)) for path in paths]
        kept = [path["tree"] for path in cut["paths"]]

        assert cut == {**whole, "paths": [paths[tree] for tree in kept]}
        assert [distances[tree] for tree in kept] == pytest.approx(sorted(distances)[:max_paths], abs=1e-12)
        for place, tree in enumerate(kept):
            twins = [
                other for other in range(tree) if (values_of(paths[other]) == values_of(paths[tree])).all()
            ]
            assert set(twins) <= set(kept[:place])


@quick
@given(data=st.data())
def test_a_row_gets_the_same_result_however_it_is_sent(api, subject, data):
    rows = data.draw(subject.rows)
    together = api.predict(subject.model, rows)
    reordered = {"extra": [{}], **dict(reversed(rows[3].items()))}

    assert api.predict(subject.model, [reordered]) == [together[3]]
    assert api.predict(subject.model, rows, explain=[]) == [
        {key: value for key, value in prediction.items() if key != "paths"} for prediction in together
    ]


def test_a_later_step_lists_only_the_categories_that_can_reach_it(subject):
    narrowed = 0
    for tree in subject.trees:
        reachable = {0: set(JOBS)}
        for node in list(tree.values())[1:]:
            condition, before = node["condition"], reachable[node["parent"]]
            reachable[node["id"]] = before
            assert condition.get("values") != [] and condition.get("threshold", 0) is not None
            if condition["feature"] == "job" and "values" in condition:
                reachable[node["id"]] = set(condition["values"])
                assert reachable[node["id"]] < before
                narrowed += len(before) < len(JOBS)
    assert narrowed
