"""Tests of the SVG plots: their content, layout and escaping."""

import re
import sys
from itertools import combinations_with_replacement
from string import ascii_uppercase

import numpy as np
import pytest

from app.web.plots.drawing.axes import axis_around, axis_between
from tests.api import answer, to_rows
from tests.evaluations.books import evaluate
from tests.web.books import BAD, SCRIPT, Drawing, every_picture, plain_book

_COLLISIONS = """() => {
  const frame = document.querySelector("svg").getBoundingClientRect(), found = [];
  const reaches = (a, b) => a.left < b.right - 1 && a.top < b.bottom - 2;
  const juts = (a, b) => a.left < b.left || a.right > b.right || a.top < b.top || a.bottom > b.bottom;
  for (const selector of ["text", "[data-node]"]) {
    const boxes = [...document.querySelectorAll(selector)].filter(each => each.textContent)
      .map(each => [each.getBoundingClientRect(), each.textContent]);
    boxes.forEach(([box, words], place) => {
      if (juts(box, frame)) found.push(["outside", words]);
      for (const [other, otherWords] of boxes.slice(place + 1))
        if (reaches(box, other) && reaches(other, box)) found.push([words, otherWords]);
    });
  }
  return found;
}"""
_LEVEL_AT = """([across, up]) => [...document.querySelectorAll("path[shape-rendering]")]
  .findIndex(cells => cells.isPointInFill(new DOMPoint(96 * across, 96 * up)))"""

_RNG = np.random.default_rng(2)
_X, _Z = _RNG.random((2, 200))
_LETTERS = _RNG.integers(0, 26, 1000)
ODD_MODELS = {
    "no split": ({"x": _X, "z": _Z, "y": _RNG.choice(["a", "b"], 200)}, {"params": {"cp": 1}}),
    "one feature, no holdout": ({"x": _X, "y": _X > 0.5}, {"holdout": None}),
    "vast and minute": ({"x": (_X - 0.5) * 1.7e308 * 2, "z": 1 + _Z * 1e-9, "y": (_X + _Z) * 1e-9}, {}),
    "subnormal features": ({"x": _X * 1e-320, "z": np.where(_Z > 0.5, -5e-324, 0), "y": _X > _Z}, {}),
    "blank or one": (
        {"x": np.where(_X > 0.5, 1, None), "z": np.where(_Z > 0.5, "a", None), "y": _X * 1e9},
        {},
    ),
    "dates": (
        {"x": (np.datetime64("2020-01-01") + (_X * 900).astype(int)).astype(str), "z": _Z, "y": _X > 0.5},
        {"features": ["x", "z"], "algorithm": "random_forest", "params": {"n_trees": 1}},
    ),
    "26 classes": (
        {"x": _LETTERS % 5, "z": _LETTERS // 5, "y": [f"class {ascii_uppercase[each]}" for each in _LETTERS]},
        {"algorithm": "c50", "params": {"trials": 2}},
    ),
}


@pytest.fixture(scope="module")
def pictures(client, hostile):
    return every_picture(client, hostile)


@pytest.fixture(scope="module")
def plain(api):
    return api.train(plain_book(), name="plain")


def get(client, model, name, **query):
    return client.get(f"/v1/models/{model['id']}/pictures/{name}", params=query)


def post(client, model, name, **body):
    return client.post(f"/v1/models/{model['id']}/pictures/{name}", json=body)


def collisions(page, drawing):
    page.set_content(drawing.source)
    return page.evaluate(_COLLISIONS)


def test_markup_in_a_name_stays_text_and_the_same_request_gives_the_same_bytes(client, hostile, pictures):
    assert not any(re.search("<(script|img|b|i)[ >]", each.source) for each in pictures.values())
    assert sum(SCRIPT in each.description for each in pictures.values()) >= 8
    assert all(pictures[name].source == each.source for name, each in every_picture(client, hostile).items())


def test_no_words_collide_or_leave_the_picture(page, pictures):
    for name, drawing in pictures.items():
        assert collisions(page, drawing) == [], name
    page.set_content(pictures["path"].source.replace('font-size="12"', 'font-size="20"'))
    assert page.evaluate(_COLLISIONS)


@pytest.mark.parametrize("kind", ODD_MODELS)
def test_an_odd_model_is_drawn_tidily_or_refused_with_a_reason(api, client, page, kind):
    book, request = ODD_MODELS[kind]
    model, row = api.train(book, **request), to_rows(book)[0]
    responses = [
        get(client, model, name) for name in ("oob-error", "pruning", "confusion", "roc", "calibration")
    ]
    responses.append(post(client, model, "regions"))
    label = {"class": model["classes"][0]} if model["classes"] else {}
    responses.append(post(client, model, "what-if", row=row, feature="x", **label))
    responses.append(get(client, model, "partial-dependence", feature="x", **label))
    always = [
        get(client, model, "importance"),
        *(post(client, model, name, row=row) for name in ("path", "contributions")),
    ]
    for response in always + [each for each in responses if each.status_code != 409]:
        assert collisions(page, Drawing(response)) == [], response.url
    assert client.get(f"/v1/models/{model['id']}/report").status_code == 200


def test_compared_curves_carry_each_models_auc_and_say_who_is_flattered(api, client, hostile):
    unseen = f"/v1/evaluations/{hostile['evaluation']['id']}"
    assert "Flattered" not in Drawing(client.get(f"{unseen}/pictures/roc")).words
    found = evaluate(api, [hostile["cart"], hostile["forest"]], hostile["dataset_id"], rows="all")
    address = f"/v1/evaluations/{found['id']}"
    drawing = Drawing(client.get(f"{address}/pictures/roc"))
    for model in answer(client.get(address))["models"]:
        assert f"{model['name']}: AUC {model['metrics']['auc']:.3f}" in drawing.texts
    assert "Flattered by rows" in drawing.words


def test_the_confusion_matrix_has_the_counts_at_the_cutoff(client, hostile):
    model = hostile["forest"]
    performance = answer(client.get(f"/v1/models/{model['id']}/performance", params={"cutoff": 0.1}))
    shown = [
        int(text) for text in Drawing(get(client, model, "confusion", cutoff=0.1)).texts if text.isdigit()
    ]
    assert shown == np.ravel(performance["metrics"]["confusion"]["counts"]).tolist()
    assert shown != np.ravel(model["metrics"]["holdout"]["confusion"]["counts"]).tolist()


def test_contributions_lead_from_the_baseline_to_the_prediction(api, client, hostile):
    [prediction] = api.predict(hostile["forest"], [hostile["row"]], explain=["contributions"])
    words = Drawing(post(client, hostile["forest"], "contributions", row=hostile["row"])).words
    baseline, *changes, end = (float(each) / 100 for each in re.findall(r"([-+\d.]+)(?:%| pp)", words))
    assert changes == pytest.approx(list(prediction["contributions"]["values"].values()), abs=1e-4)
    assert baseline == pytest.approx(prediction["contributions"]["baseline"], abs=1e-3)
    assert end == pytest.approx(prediction["probabilities"][BAD], abs=1e-3)


def test_importance_and_pruning_show_the_models_own_figures(client, plain):
    by_impurity = Drawing(get(client, plain, "importance", measure="impurity")).texts
    assert [text for text in by_impurity if text in plain["features"]] == list(
        plain["importance"]["impurity"]
    )
    assert "shuffled" in Drawing(get(client, plain, "importance")).description
    assert f"has {plain['size']['leaves'] - 1} splits" in Drawing(get(client, plain, "pruning")).description


def test_pruning_shows_no_cp_but_those_that_a_request_takes(api, client, hostile):
    model = hostile["cart"]
    by_size = Drawing(get(client, model, "pruning"))
    assert "Served" in by_size.texts and "cp" not in by_size.words
    by_cp = Drawing(get(client, model, "pruning", against="cp")).texts
    assert f"{model['cp_table'][0]['cp']:.2g}" in by_cp and "Served" not in by_cp
    given = Drawing(get(client, api.train(plain_book(), params={"cp": 0.02}), "pruning")).texts
    assert {"Error against cp", "Served"} <= set(given)


def test_calibration_draws_no_spike_for_a_band_of_one_row(api, client):
    training = {"x": [0] * 50 + [1] * 50 + [2] * 50, "y": list("a" * 50 + "b" * 70 + "a" * 30)}
    holdout = {"x": [0] + [1] * 50 + [2] * 50, "y": list("b" * 71 + "a" * 30)}
    model = api.train(
        training, holdout={"dataset_id": api.upload(holdout)}, params={"cp": 0}, positive_class="b"
    )
    drawing = Drawing(get(client, model, "calibration"))
    assert "Not drawn: 1 band" in drawing.description and drawing.source.count("<circle") == 2


def test_regions_tell_times_apart_and_say_why_a_row_has_no_dot(api, client):
    times = (np.datetime64("2020-01-01T08:00") + (_X * 600).astype(int)).astype(str)
    model = api.train({"x": times, "z": _Z, "y": _X > 0.5}, features=["x", "z"])
    drawing = Drawing(post(client, model, "regions", x="z", y="x", row={"x": None, "z": 0.5}))
    assert {"09:36:00", "12:00:00"} <= set(drawing.texts) and "has no dot" in drawing.description


def test_scores_are_drawn_beside_held_out_rows_and_features_beside_training(pictures):
    assert "Held-out rows" in pictures["/v1/deployments/hostile/pictures/scores"].texts
    assert "Training" in pictures["shift"].texts


def test_regions_are_where_the_model_puts_them_and_say_what_is_held(client, page, plain):
    drawing = Drawing(post(client, plain, "regions", x="income", y="debt"))
    assert "Held at typical values: housing = rent." in drawing.words
    page.set_content(drawing.source)
    corners = [(0.25, 0.65), (0.35, 0.65), (0.25, 0.55), (0.9, 0.1)]
    assert [page.evaluate(_LEVEL_AT, corner) for corner in corners] == [4, 0, 0, 0]

    given = Drawing(
        post(client, plain, "regions", y="housing", row={"income": 5, "debt": None, "housing": "own"})
    )
    assert re.search("Held at the given values: (debt = missing|income = 5)", given.words)


def test_a_picture_that_a_model_lacks_is_refused_with_the_reason(client, hostile, plain):
    assert "Only a forest" in answer(get(client, plain, "oob-error"), 409)["detail"]
    assert "cart" in answer(get(client, hostile["forest"], "pruning"), 409)["detail"]
    assert "Did you mean 'income'" in answer(post(client, plain, "regions", x="incme"), 422)["detail"]
    assert "same feature" in answer(post(client, plain, "regions", x="debt", y="debt"), 422)["detail"]
    assert (
        "rule set"
        in answer(post(client, hostile["rules"], "contributions", row=hostile["row"]), 422)["detail"]
    )
    empty = client.get("/v1/deployments/hostile/pictures/drift", params={"until": "2000-01-01"})
    assert "no decisions" in answer(empty, 409)["detail"]


def test_an_axis_holds_any_two_finite_numbers():
    sizes = [
        0,
        5e-324,
        1e-322,
        1e-310,
        1e-300,
        1e-290,
        1.0000000001e-290,
        1,
        1 + 1e-15,
        1e308,
        sys.float_info.max,
    ]
    for ends in combinations_with_replacement(sorted([*sizes, *(-size for size in sizes)]), 2):
        for axis in (axis_between("", *ends), axis_around("", ends)):
            assert 2 <= len(axis.ticks) <= 12, ends
            assert all(-1e-3 <= axis.share(value) <= 1.001 for value in (*ends, *dict(axis.ticks))), ends
