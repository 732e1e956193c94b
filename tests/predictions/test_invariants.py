"""What holds for every prediction, checked on generated rows against the trees that the API lists."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.predictions.schemas import Prediction
from tests.predictions.applicants import (
    FEATURES,
    JOBS,
    absence,
    applicants,
    holds,
    loans,
    quick,
    rule_holds,
    values_of,
)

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


class Subject(NamedTuple):
    model: dict
    trees: list  # of {id: node}
    rows: st.SearchStrategy


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(loans())


@pytest.fixture(scope="module", params=KINDS)
def subject(request, api, dataset):
    target, options = KINDS[request.param]
    model = api.train(dataset, target=target, features=FEATURES, **options)
    trees = [{node["id"]: node for node in api.nodes(model, k)} for k in range(model["size"]["trees"])]
    conditions = [node["condition"] for tree in trees for node in tree.values() if node["condition"]]
    return Subject(model, trees, st.lists(applicants(conditions), min_size=8, max_size=8))


def follow(tree, row):
    """Find the nodes below the root that the listed tree takes the row through."""
    node, path_nodes = tree[0], []
    while not node["leaf"]:
        children = [child for child in tree.values() if child["parent"] == node["id"]]
        value = row[children[0]["condition"]["feature"]]
        [node] = [
            child
            for child in children
            if (child["condition"]["takes_missing"] if absence(value) else holds(child["condition"], value))
        ]
        path_nodes.append(node)
    return path_nodes


def check_each_path_is_the_rows_true_path_through_its_tree(api, subject, rows):
    for row, prediction in zip(rows, api.predict(subject.model, rows, max_paths=None), strict=True):
        assert Prediction.model_validate(prediction).model_dump(exclude_unset=True) == prediction
        assert [path["tree"] for path in prediction["paths"]] == list(range(len(subject.trees)))
        for path, tree in zip(prediction["paths"], subject.trees, strict=True):
            path_nodes = follow(tree, row)
            assert [path[key] for key in ("leaf", "samples", "prediction")] == [
                path_nodes[-1][key] for key in ("id", "samples", "prediction")
            ]
            for step, node in zip(path["steps"], path_nodes, strict=True):
                condition = {key: value for key, value in node["condition"].items() if key != "takes_missing"}
                value = row[step["feature"]]
                marks = {"as_missing": True} if absence(value) else {}
                assert step == {**condition, "observed": value, "samples": node["samples"], **marks}


def check_a_rule_is_true_of_its_row_and_of_no_row_in_another_leaf(api, subject, rows):
    predictions = api.predict(subject.model, rows, max_paths=None)
    for paths in zip(*(prediction["paths"] for prediction in predictions), strict=True):
        for row, path in zip(rows, paths, strict=True):
            assert rule_holds(path["rule"], row)
            assert len(path["rule"].split(" and ")) == len({step["feature"] for step in path["steps"]})
            elsewhere = [other for other, end in zip(rows, paths, strict=True) if end["leaf"] != path["leaf"]]
            assert not any(rule_holds(path["rule"], other) for other in elsewhere)


def check_the_weighted_paths_give_the_prediction_and_the_votes(api, subject, rows):
    model = subject.model
    for prediction in api.predict(model, rows, max_paths=None):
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


def check_max_paths_keeps_the_nearest_and_of_equals_the_earlier_tree(api, subject, rows, max_paths):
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


def check_a_row_gets_the_same_result_however_it_is_sent(api, subject, rows):
    together = api.predict(subject.model, rows)
    reordered = {"extra": [{}], **dict(reversed(rows[3].items()))}

    assert api.predict(subject.model, [reordered]) == [together[3]]
    assert api.predict(subject.model, rows, explain=[]) == [
        {key: value for key, value in prediction.items() if key != "paths"} for prediction in together
    ]


@quick
@given(data=st.data(), max_paths=st.integers(1, 9))
def test_the_invariants_hold_on_generated_rows(api, subject, data, max_paths):
    """The checks share their rows, since generating those takes longer than any check."""
    rows = data.draw(subject.rows)
    check_each_path_is_the_rows_true_path_through_its_tree(api, subject, rows)
    check_a_rule_is_true_of_its_row_and_of_no_row_in_another_leaf(api, subject, rows)
    check_the_weighted_paths_give_the_prediction_and_the_votes(api, subject, rows)
    check_max_paths_keeps_the_nearest_and_of_equals_the_earlier_tree(api, subject, rows, max_paths)
    check_a_row_gets_the_same_result_however_it_is_sent(api, subject, rows)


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
