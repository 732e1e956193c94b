"""A model's pages: trying an applicant, what-if curves, counterfactuals, features and the scorecard."""

import csv
import re

import numpy as np
import pytest

from tests.api import answer
from tests.web.books import plain_book
from tests.web.visitor import faults, signed_in_client, words

ROW = {"income": 12.5, "debt": 90, "housing": "rent"}
APPLICANT = {"f-income": "12,5", "f-debt": "90", "f-housing": "rent"}
SEARCH = APPLICANT | {"_explore": "", "goal.class": "1", "goal.below": ".5", "vary.0.key": "income"}


@pytest.fixture(scope="module")
def scorecard(api):
    """A scorecard whose labels say nothing alone, and whose thresholds on debt have many digits."""
    book = plain_book()
    book |= {"debt": book["debt"] + np.random.default_rng(0).random(400), "y": (book["y"] == "bad") * 1}
    params = {"n_trees": 30, "max_depth": 1, "min_samples_leaf": 5}
    return api.train(book, algorithm="gradient_boosting", params=params)


@pytest.fixture(scope="module")
def address(scorecard):
    return f"/console/models/{scorecard['id']}"


def test_every_page_and_picture_names_the_target_of_a_class(console, address):
    pages = [console.get(address + tab) for tab in ("", "/features", "/scorecard", "/tree", "/report")]
    for page in *pages, console.post(f"{address}/try", data=APPLICANT):
        assert "y = 1" in words(page) and "“1”" not in words(page), page.url


def test_an_answer_has_the_scorecards_points_and_what_if_curves(client, console, scorecard, address):
    card = answer(client.get(f"/v1/models/{scorecard['id']}/scorecard"))

    def holds(line, value):
        if line["values"] or line["takes_missing"]:
            return value in (line["values"] or ())
        return (line["from"] or -np.inf) <= value < (line["below"] or np.inf)

    lines = (line for each in card["features"] for line in each["bins"] if holds(line, ROW[each["name"]]))
    shown = words(console.post(f"{address}/try", data=APPLICANT))
    assert f"Score {card['base_points'] + sum(line['points'] for line in lines):.0f} points" in shown
    assert "What if: income" in shown and "What if: debt" in shown and "What if: housing" not in shown
    redrawn = words(console.post(f"{address}/try", data=SEARCH | {"feature": "housing", "_redraw": ""}))
    assert "What if: housing" in redrawn and "in place of" not in redrawn


def test_the_changes_are_those_of_the_api(client, console, scorecard, address):
    request = {"row": ROW, "goal": {"below": 0.5}, "vary": {"income": {"step": 10}}}
    [found] = answer(client.post(f"/v1/models/{scorecard['id']}/counterfactuals", json=request))[
        "alternatives"
    ]

    def search(**changes):
        return words(console.post(f"{address}/try", data=SEARCH | changes))

    wanted = f"income {found['changes']['income']['to']:g} in place of 12.5"
    assert wanted in search(**{"vary.0.value.step": "10"})
    assert "No such change reaches the goal" in search(**{"vary.0.value.direction": "down"})
    assert "meets this goal already" in search(**{"goal.class": "0"})


@pytest.mark.parametrize(
    ("changes", "key", "message"),
    [
        ({"goal.below": ""}, "goal", "Fill in"),
        ({"goal.below": "50"}, "goal.below", "from 0 to 1"),
        ({"goal.from": "0.7"}, "goal.from", "“At least” must be less than “Below”"),
        ({"vary.0.key": ""}, "vary", "Add a feature"),
        ({"vary.1.key": "income"}, "vary.1.key", "An earlier row"),
        ({"vary.0.value.min": "50", "vary.0.value.max": "40"}, "vary.0.value.min", "“Lowest”"),
        ({"vary.0.key": "housing", "vary.0.value.step": "1"}, "vary.0.value.step", "“In steps of”"),
        ({"max_changes": "7"}, "max_changes", "at most 6"),
        ({"feature": "age"}, "feature", "no feature"),
    ],
)
def test_a_mistake_in_a_search_is_marked_at_its_control_below_the_answer(
    console, address, changes, key, message
):
    refused = console.post(f"{address}/try", data=SEARCH | changes)
    assert refused.status_code == 422 and "Predicted y 1" in words(refused)
    assert list(faults(refused)) == [key] and message in faults(refused)[key]


def test_a_scorecard_is_rescaled_rounded_and_saved(client, console, scorecard, address):
    scale = {"score": 500, "at_odds": 20, "to_double_odds": 40}
    page = console.get(f"{address}/scorecard", params=scale)
    wanted = client.get(f"/v1/models/{scorecard['id']}/scorecard", params=scale | {"format": "csv"}).text
    assert f"Base points {float(next(csv.DictReader(wanted.splitlines()))['points']):.1f}" in words(page)
    assert re.search(r"debt < \d+\.\d\d? exact debt < \d+\.\d{8}", words(page))
    assert page.text.count('aria-current="page"') == 2  # the menu's entry, and one tab
    [link] = re.findall(r'href="([^"]*/scorecard/file[^"]*)"', page.text)
    saved = console.get(link.replace("&amp;", "&"))
    assert saved.text == wanted and saved.headers["content-disposition"].startswith("attachment")
    assert faults(console.get(f"{address}/scorecard", params={"at_odds": "0"})).keys() == {"at_odds"}


def test_any_feature_has_its_mean_curve(console, address, hostile):
    assert "Partial dependence: housing" in words(console.get(f"{address}/features?feature=housing"))
    assert faults(console.get(f"{address}/features?feature=age")).keys() == {"feature"}
    assert "Partial dependence" in console.get(f"/console/models/{hostile['rules']['id']}/features").text


def test_a_model_is_exported_with_the_apis_scopes(api, server, client, console, scorecard, address):
    links = re.findall(r'href="([^"]*/export/file[^"]*)"', console.get(f"{address}/export").text)
    own, onnx = map(console.get, links)
    assert api.import_model(own.content)["checksum"] == scorecard["checksum"]
    assert onnx.content == client.get(f"/v1/models/{scorecard['id']}/export").content
    assert onnx.headers["content-disposition"] == f'attachment; filename="{scorecard["id"]}.onnx"'

    key = answer(client.post("/v1/keys", json={"name": "backend", "scope": "score"}), 201)["key"]
    with signed_in_client(server, key) as scorer:
        assert [scorer.get(each).status_code for each in links] == [403, 200]
        assert links[0] not in scorer.get(f"{address}/export").text


def test_a_refused_export_says_why_beside_the_other_format(api, console):
    model = api.train(plain_book(), prepare=[{"step": "fill", "columns": ["housing"], "method": "random"}])
    refused = console.get(f"/console/models/{model['id']}/export/file", params={"format": "onnx"})
    assert refused.status_code == 422 and "random draw" in words(refused)
    assert "format=leafpath" in refused.text
