"""Tests of the pictures of trees and of paths."""

import re
import subprocess
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.api import answer
from tests.web.books import BAD, ODD, SCRIPT, Drawing, plain_book, texts_of


def draw(client, model, tree=0, **query):
    return client.get(f"/v1/models/{model['id']}/trees/{tree}", params={"format": "svg", **query})


def light(client, model, row, **request):
    return client.post(f"/v1/models/{model['id']}/pictures/path", json={"row": row, **request})


def passing(nodes, paths):
    """Return how much of a row goes through each node, by the API's own paths."""
    parents, parts = {node["id"]: node["parent"] for node in nodes}, Counter()
    for path in paths:
        node = path["leaf"]
        while node is not None:
            parts[node] += path["weight"]
            node = parents[node]
    return dict(parts)


def test_each_node_says_its_condition_class_probability_and_share(api, client):
    model = api.train(
        {"x": [1] * 30 + [2] * 10, "y": ["a"] * 27 + ["b"] * 13}, holdout=None, params={"cp": 0}
    )
    nodes = Drawing(draw(client, model)).nodes
    assert [texts_of(node) for node in nodes.values()] == [
        ["a", "67.5%", "100% of rows"],
        ["x < 1.5 or missing", "a", "90%", "75% of rows"],
        ["x >= 1.5", "b", "100%", "25% of rows"],
    ]


def test_a_tree_says_when_costs_choose_its_classes(api, client):
    model = api.train(plain_book(), costs={"bad": {"good": 5}})
    assert "least cost" in Drawing(draw(client, model)).description


def test_a_majority_forests_nodes_show_their_own_probability_and_not_their_vote(api, client):
    model = api.train(plain_book(), algorithm="random_forest", params={"n_trees": 2, "voting": "majority"})
    root = api.nodes(model)[0]
    shown = texts_of(Drawing(draw(client, model)).nodes[0])[1]
    assert float(shown.removesuffix("%")) == pytest.approx(
        100 * root["class_counts"]["good"] / root["weight"], abs=0.06
    )


def test_a_cut_tree_counts_what_it_hides(api, client, hostile):
    nodes = api.nodes(hostile["forest"], 3)
    drawing = Drawing(draw(client, hostile["forest"], 3, depth=2))
    children = {node["id"] for node in nodes if node["parent"] == 0}
    assert set(drawing.nodes) == {0, *children, *(node["id"] for node in nodes if node["parent"] in children)}
    hidden = len(nodes) - len(drawing.nodes)
    assert sum(map(int, re.findall(r"\+ (\d+) nodes below", drawing.words))) == hidden > 0
    assert f"{hidden} of {len(nodes)} nodes are hidden" in drawing.description


def test_the_lit_path_is_the_predictions_nearest_and_goes_below_the_cut(api, client, hostile):
    [path] = api.predict(hostile["forest"], [hostile["row"]], max_paths=1)[0]["paths"]
    drawing = Drawing(light(client, hostile["forest"], hostile["row"], depth=1))
    assert len(path["steps"]) > 1
    assert drawing.lit == passing(api.nodes(hostile["forest"], path["tree"]), [{**path, "weight": 1}])
    assert f"Tree {path['tree']}, one of 8" in drawing.texts
    assert f"has {hostile['row'][SCRIPT]}" in drawing.texts


def test_c50_lights_every_path_of_a_missing_value_by_its_weight(api, client, hostile):
    row = {**hostile["row"], ODD: None, SCRIPT: None}
    paths = api.predict(hostile["c50"], [row], max_paths=None)[0]["paths"]
    expected = passing(api.nodes(hostile["c50"]), paths)
    assert len(paths) > 8
    assert Drawing(light(client, hostile["c50"], row, depth=100)).lit == pytest.approx(expected, rel=1e-5)

    cut = Drawing(light(client, hostile["c50"], row, depth=1))
    assert max(paths, key=lambda path: path["weight"])["leaf"] in cut.lit
    assert f"over {len(paths)} paths" in cut.description


def test_a_long_list_of_categories_is_shortened_but_counted(api, client):
    names = [f"category number {code:02}" for code in range(40)] * 10
    model = api.train({"x": names, "y": ["a", "b"] * 200}, holdout=None)
    node = Drawing(draw(client, model)).nodes[1]
    label = " ".join(texts_of(node))
    assert label.count("category") + int(re.search(r"… (\d+) more", label)[1]) == 20
    assert node[0].text.count("category") == 20


def test_graphviz_reads_names_as_they_were_written(client, hostile, graphviz):
    source = light(client, hostile["c50"], hostile["row"], format="dot", depth=100)
    drawn = subprocess.run([graphviz, "-Tsvg"], input=source.content, capture_output=True, check=True)
    words = " ".join(texts_of(ElementTree.fromstring(drawn.stdout)))
    assert SCRIPT in words and BAD in words
    assert r'"a\u0001b \"c\" \\N &amp; ]]>"' in words
    assert draw(client, hostile["cart"], format="dot").text.count("->") > 2


def test_what_cannot_be_drawn_is_refused_with_the_remedy(api, client, hostile):
    assert "from 0 to 7" in answer(draw(client, hostile["forest"], 8), 404)["detail"]
    assert "from 0 to 7" in answer(light(client, hostile["forest"], hostile["row"], tree=-1), 404)["detail"]
    assert "rule set" in answer(light(client, hostile["rules"], hostile["row"]), 409)["detail"]
    assert "absent" in answer(light(client, hostile["cart"], {}), 422)["detail"]
    assert "`depth`" in answer(draw(client, hostile["cart"], format="json", depth=2), 422)["detail"]

    noise = dict(zip("xy", np.random.default_rng(0).random((2, 3000)), strict=True))
    large = api.train(noise, params={"cp": 0, "cv_folds": 0, "min_samples_leaf": 1, "max_depth": 100})
    deepest = int(re.search(r"of (\d+) or less", answer(draw(client, large, depth=100), 422)["detail"])[1])
    assert 1500 < len(Drawing(draw(client, large, depth=deepest)).nodes) <= 2000
