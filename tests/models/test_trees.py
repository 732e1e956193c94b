"""Tests of a model's trees as JSON and as text."""

import re

import pytest

from tests.api import answer


@pytest.fixture(scope="module")
def model(api):
    columns = {
        "age": [20] * 30 + [40] * 50 + [None] * 10,
        "job": ["clerk", "cook, head", "smith"] * 30,
        "y": ["bad"] * 30 + ["bad" if row % 3 == 1 else "good" for row in range(50)] + ["bad"] * 10,
    }
    return api.train(columns, holdout=None, params={"cp": 0.01})


def test_a_tree_is_a_flat_list_of_nodes(api, model):
    root, young, older, *_ = nodes = api.nodes(model)

    assert (root["parent"], root["condition"], root["class_counts"]) == (None, None, {"bad": 57, "good": 33})
    assert young == {
        "id": 1,
        "parent": 0,
        "leaf": True,
        "condition": {"feature": "age", "operator": "<", "threshold": 30, "takes_missing": True},
        "samples": 40,
        "weight": 40,
        "prediction": "bad",
        "probabilities": {"bad": 1, "good": 0},
        "class_counts": {"bad": 40, "good": 0},
        "impurity": 0,
        "gain": 0,
        "gain_ratio": None,
        "competing_splits": [],
    }
    assert root["gain"] == pytest.approx(root["impurity"] - 50 / 90 * older["impurity"])
    assert model["size"] == {"trees": 1, "nodes": len(nodes), "leaves": 3}


def test_a_tree_reads_as_text(client, model):
    assert client.get(f"/v1/models/{model['id']}/trees/0", params={"format": "text"}).text.splitlines() == [
        "0) root: 90 rows, bad (63.3%)",
        "  1) age < 30 or missing: 40 rows, bad (100.0%) *",
        "  2) age >= 30: 50 rows, good (66.0%)",
        '    3) job is "cook, head": 17 rows, bad (100.0%) *',
        "    4) job in {clerk, smith} or missing: 33 rows, good (100.0%) *",
    ]


@pytest.mark.parametrize("tree", [1, -1, 10**30])
def test_a_tree_that_is_not_there_is_not_found(client, model, tree):
    assert "from 0 to 0" in answer(client.get(f"/v1/models/{model['id']}/trees/{tree}"), 404)["detail"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", [1, 3]),
        ("x", [-0.1, -0.2]),
        ("x", [1e-7, 3e-7]),
        ("x", [1e16, 3e22]),
        ("x", ["2024-01-01", "2024-01-04"]),
        ("x", ["2024-01-01T08:00:00", "2024-01-01T09:30:00"]),
        ("x", [1, None]),
        ("x", ["a", "b", "c"]),
        ('size, "net"', ["a, b", "missing", "this and that", "[é]"]),
    ],
)
def test_python_and_the_compiled_writer_give_a_condition_the_same_text(api, client, name, values):
    """Python writes the lines of a tree, and compiled code the rules. In a stump, both are one condition."""
    columns = {name: values * 30, "y": list("pqpq")[: len(values)] * 30}
    stump = api.train(columns, features=[name], holdout=None, params={"max_depth": 1})
    text = client.get(f"/v1/models/{stump['id']}/trees/0", params={"format": "text"}).text
    lines = dict(re.findall(r"(?m)^  (\d)\) (.*): \d+ rows", text))
    predictions = api.predict(stump, [{name: value} for value in [*values, None]])
    *of_values, of_missing = (prediction["paths"][0] for prediction in predictions)

    assert {str(path["leaf"]) for path in of_values} == lines.keys() == {"1", "2"}
    for path in of_values:
        assert path["rule"] == lines[str(path["leaf"])].removesuffix(" or missing")
    assert of_missing["rule"].removeprefix("(").removesuffix(")") == lines[str(of_missing["leaf"])]
