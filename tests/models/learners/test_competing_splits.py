"""What was tried beside what was chosen: other splits of a node, and other values of `max_features`."""

import numpy as np
import pytest

from tests.api import answer, to_rows
from tests.predictions.applicants import holds

FEATURES = ["debt", "income", "job", "opened"]


@pytest.fixture(scope="module")
def columns():
    rng, n = np.random.default_rng(0), 400
    (debt, income, noise), job, day = (
        rng.normal(size=(3, n)),
        rng.integers(3, size=n),
        rng.integers(40, size=n),
    )
    loss = 1.5 * debt - income + job + day / 20 + noise / 2
    return {
        "debt": debt,
        "income": income,
        "job": np.array(["baker", "clerk", "smith"])[job],
        "opened": (np.datetime64("2024-01-01") + 2 * day + day % 2).astype(str),
        "loss": loss,
        "y": np.where(loss > 2.5, "bad", "good"),
    }


@pytest.fixture(scope="module")
def train(api, columns):
    dataset = api.upload(columns)
    return lambda **request: api.train(dataset, **{"features": FEATURES, "holdout": None, **request})


def impurity(rows, model):
    values = [row[model["target"]] for row in rows]
    if not model["classes"]:
        return np.var(values)
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return -(shares * np.log2(shares)).sum() if model["algorithm"] == "c50" else 1 - (shares**2).sum()


def meeting(condition, rows):
    return [row for row in rows if holds(condition, row[condition["feature"]])]


@pytest.mark.parametrize("request_", [{}, {"target": "loss"}, {"algorithm": "c50"}])
def test_each_competing_split_gains_what_it_says_on_its_nodes_rows(api, columns, train, request_):
    model, rows_of = train(**request_), {0: to_rows(columns)}
    nodes = api.nodes(model)
    assert len(nodes[0]["competing_splits"]) == 3
    for node in nodes:
        if node["condition"]:
            rows_of[node["id"]] = meeting(node["condition"], rows_of[node["parent"]])
        rows, competitors = rows_of[node["id"]], node["competing_splits"]
        winners = {child["condition"]["feature"] for child in nodes if child["parent"] == node["id"]}
        assert len({competitor["feature"] for competitor in competitors} - winners) == len(competitors)
        assert not (node["leaf"] and competitors)
        for competitor in competitors:
            parts = [meeting(branch["condition"], rows) for branch in competitor["branches"]]
            left = sum(len(part) * impurity(part, model) for part in parts) / len(rows)
            assert [branch["samples"] for branch in competitor["branches"]] == list(map(len, parts))
            assert competitor["gain"] == pytest.approx(impurity(rows, model) - left)
            assert (competitor["gain_ratio"] is None) == (model["algorithm"] == "cart")
            assert "T" not in str(competitor["branches"][0]["condition"].get("threshold"))
        if model["algorithm"] == "cart":
            gains = [each["gain"] for each in (node, *competitors)]
            assert gains == pytest.approx(sorted(gains, reverse=True))


def test_a_forest_lists_none(api, train):
    assert api.nodes(train(algorithm="random_forest", params={"n_trees": 2}))[0]["competing_splits"] is None


def test_tuning_keeps_the_best_of_what_it_lists(train):
    tuned = train(algorithm="random_forest", params={"max_features": "tune", "n_trees": 30})
    best = min(tuned["tuning"], key=lambda trial: trial["loss"])
    again = train(algorithm="random_forest", params=tuned["params"])

    assert [trial["max_features"] for trial in tuned["tuning"]] == [1, 2, 3, 4]
    assert all(tuned["params"][name] == best[name] for name in ("max_features", "min_samples_split"))
    assert (again["checksum"], again["tuning"]) == (tuned["checksum"], None)


def test_tuning_cannot_also_set_the_features_of_a_tree(api, columns):
    params = {"max_features": "tune", "features_per_tree": True}
    refusal = answer(api.post_model(columns, algorithm="random_forest", params=params), 422)
    assert refusal["errors"][0]["field"] == "params.max_features"
