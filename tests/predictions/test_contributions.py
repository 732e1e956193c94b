"""Contributions, against a sum over every subset of the features, worked out from the trees' JSON."""

import csv
import io
from itertools import combinations
from math import comb

import numpy as np
import pytest

from tests.api import Api, answer, to_rows

FEATURES = ["income", "age", "job", "region"]
TREE = {"params": {"cp": 0, "min_samples_leaf": 8}}
FOREST = {"algorithm": "random_forest", "params": {"n_trees": 4, "min_samples_split": 30}}
KINDS = {
    "tree, two classes": ("binary", TREE),
    "tree, three classes": ("grade", TREE),
    "tree, regression": ("loss", TREE),
    "tree, weighted": (
        "binary",
        {**TREE, "class_weight": {"bad": 3}, "monotone": {"age": "increasing"}, "positive_class": "bad"},
    ),
    "forest, two classes": ("binary", FOREST),
    "forest, three classes": ("grade", FOREST),
    "forest, regression": ("loss", FOREST),
    "majority": ("grade", {**FOREST, "params": {**FOREST["params"], "voting": "majority"}}),
    "c50, two classes": ("binary", {"algorithm": "c50"}),
    "c50, three classes": ("grade", {"algorithm": "c50", "params": {"group_categories": False}}),
    "c50, boosted": ("grade", {"algorithm": "c50", "params": {"trials": 4}}),
}


@pytest.fixture(scope="module")
def columns():
    rng, n = np.random.default_rng(1), 500
    income, age, job, region = rng.normal(size=n), rng.integers(18, 70, n), *rng.integers(4, size=(2, n))
    loss = income * (job % 2) + age / 25 + (job + region) % 4 / 2 + rng.normal(size=n) / 3
    return {
        "income": np.where(rng.random(n) < 0.2, None, income),
        "age": age,
        "job": np.where(rng.random(n) < 0.2, None, np.array(["baker", "clerk", "nurse", "smith"])[job]),
        "region": np.array(["east", "north", "south", "west"])[region],
        "loss": loss,
        "binary": np.where(loss > 3, "bad", "good"),
        "grade": np.array(["A", "B", "C"])[np.digitize(loss, [2, 3])],
    }


@pytest.fixture(scope="module")
def dataset(api, columns):
    return api.upload(columns)


@pytest.fixture(scope="module")
def rows(columns):
    return [*to_rows(columns)[:10], dict.fromkeys(FEATURES), {**to_rows(columns)[0], "age": None}]


def train(api, dataset, kind):
    target, options = KINDS[kind]
    return api.train(dataset, target=target, features=FEATURES, **options)


def takes(condition, value):
    if value is None:
        return condition["takes_missing"]
    if "threshold" in condition:
        return (value < condition["threshold"]) == (condition["operator"] == "<")
    return value in condition["values"] if "values" in condition else condition["operator"] == "is_present"


def expected_value(nodes, node, known, label):
    """Return the tree's mean prediction when only the fields in `known` are known."""
    if node["leaf"]:
        return node["probabilities"][label] if label else node["prediction"]
    children = [child for child in nodes if child["parent"] == node["id"]]
    if (feature := children[0]["condition"]["feature"]) in known:
        children = [child for child in children if takes(child["condition"], known[feature])]
    values = [expected_value(nodes, child, known, label) for child in children]
    return np.average(values, weights=[child["weight"] for child in children])


def by_brute_force(trees, row, label):
    def worth(subset):
        known = {name: row[name] for name in subset}
        values = [expected_value(tree["nodes"], tree["nodes"][0], known, label) for tree in trees]
        return np.average(values, weights=[tree["weight"] for tree in trees])

    n = len(FEATURES)
    worths = {frozenset(some): worth(some) for size in range(n + 1) for some in combinations(FEATURES, size)}
    return worths[frozenset()], {
        name: sum(
            (worths[others | {name}] - without) / (n * comb(n - 1, len(others)))
            for others, without in worths.items()
            if name not in others
        )
        for name in FEATURES
    }


@pytest.mark.parametrize("kind", KINDS)
def test_contributions_add_up_and_are_the_shapley_values_of_the_listed_trees(api, dataset, rows, kind):
    model = train(api, dataset, kind)
    trees = [api.tree(model, number) for number in range(model["size"]["trees"])]
    for row, prediction in zip(rows, api.predict(model, rows, explain=["contributions"]), strict=True):
        label, _, baseline, values = prediction["contributions"].values()
        total = prediction["probabilities"][label] if label else prediction["prediction"]
        expected_baseline, expected_values = by_brute_force(trees, row, label)

        assert label == {"binary": "bad", "grade": prediction["prediction"], "loss": None}[model["target"]]
        assert baseline + sum(values.values()) == pytest.approx(total, abs=1e-9)
        assert baseline == pytest.approx(expected_baseline, abs=1e-9)
        assert values == pytest.approx(expected_values, abs=1e-9)
        assert list(values.values()) == sorted(values.values(), key=abs, reverse=True)
        assert "paths" not in prediction


def test_another_class_can_be_named(api, dataset, rows):
    model, ask = train(api, dataset, "forest, three classes"), {"explain": ["paths", "contributions"]}
    for prediction in api.predict(model, rows, explain_class="C", **ask):
        label, _, baseline, values = prediction["contributions"].values()
        assert (label, len(prediction["paths"])) == ("C", 3)
        assert baseline + sum(values.values()) == pytest.approx(prediction["probabilities"]["C"], abs=1e-9)

    for refused in (
        api.post_rows(model, rows, explain_class="D", **ask),
        api.post_batch(model, dataset, explain_class="D", **ask),
        api.post_rows(train(api, dataset, "tree, regression"), rows, explain_class="C", **ask),
    ):
        assert answer(refused, 422)["errors"][0]["field"] == "explain_class"


@pytest.mark.parametrize(
    ("kind", "label"), [("forest, three classes", None), ("majority", "B"), ("tree, regression", None)]
)
def test_a_batch_has_the_same_contributions(api, columns, dataset, kind, label):
    model, ask = train(api, dataset, kind), {"explain": ["contributions"], "explain_class": label}
    batch = csv.DictReader(io.StringIO(api.score_batch(model, dataset, **ask).decode("utf-8-sig")))
    for line, prediction in zip(batch, api.predict(model, to_rows(columns), **ask), strict=True):
        assert prediction["contributions"] == {
            "class": line.get("explained_class"),
            "scale": "probability" if model["classes"] else "value",
            "baseline": float(line["baseline"]),
            "values": {name: float(line[f"contribution_{name}"]) for name in FEATURES},
        }


def test_a_rule_set_has_none(api, dataset, rows):
    model = api.train(dataset, target="binary", features=FEATURES, algorithm="c50", params={"rules": True})
    ask = {"explain": ["contributions"]}
    for refused in api.post_rows(model, rows, **ask), api.post_batch(model, dataset, **ask):
        assert "A rule set has no contributions" in answer(refused, 422)["detail"]


def test_the_work_of_a_request_is_limited(start_server, columns, rows):
    api = Api(start_server(max_explained_nodes=7).client)
    model = api.train(columns, target="binary", features=FEATURES, params={"cp": 0, "max_depth": 1})

    assert len(api.predict(model, rows[:2], explain=["contributions"])) == 2
    assert len(api.predict(model, rows)) == len(rows)
    detail = answer(api.post_rows(model, rows[:3], explain=["contributions"]), 413)["detail"]
    assert "at most 2 rows" in detail and "MAX_EXPLAINED_NODES" in detail
