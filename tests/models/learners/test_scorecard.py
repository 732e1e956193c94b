import csv
import io
import math

import lightgbm
import numpy as np
import pytest

from tests.api import answer, notice_codes, to_rows

STUMPS = {"algorithm": "gradient_boosting", "params": {"max_depth": 1}, "holdout": None}
FORMULA = "=cmd|<b>"


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    income, days = random.lognormal(3, 0.5, 2000).round(), random.integers(0, 900, 2000)
    region, is_blank = random.choice(["north", "south", "east, far", "<i>"], 2000), random.random(2000) < 0.1
    risk = np.where(is_blank, 0, -income / 12) + (region == "<i>") + days / 600
    return {
        "income": np.where(is_blank, None, income),
        FORMULA: region,
        "opened": (np.datetime64("2022-01-01") + days).astype(str),
        "y": np.where(risk + random.logistic(size=2000) > 0.7, "bad", "good"),
    }


@pytest.fixture(scope="module")
def dataset(api, table):
    return api.upload(table)


@pytest.fixture(scope="module")
def model(api, dataset):
    return api.train(dataset, features=["income", FORMULA, "opened"], **STUMPS)


def get(client, model, **query):
    return client.get(f"/v1/models/{model['id']}/scorecard", params=query)


def find_line(feature, value):
    lines = feature["bins"]
    if value is None:
        found = [line for line in lines if line["takes_missing"]]
    elif any(line["values"] for line in lines):
        listing = [line for line in lines if value in (line["values"] or ())]
        found = listing or [line for line in lines if line["takes_unseen"]]
    else:
        found = [line for line in lines if value in (line["codes"] or ())] or [
            line
            for line in lines
            if " is missing" not in line["condition"]
            and (line["from"] is None or value >= line["from"])
            and (line["below"] is None or value < line["below"])
        ]
    [line] = found
    return line


def add_up(card, row):
    return card["base_points"] + sum(
        find_line(each, row[each["name"]])["points"] for each in card["features"]
    )


def with_edge_rows(card, rows):
    """Add a row on each bin's lower limit, and one with each feature missing."""
    return rows + [
        rows[0] | {feature["name"]: line["from"]} for feature in card["features"] for line in feature["bins"]
    ]


def assert_adds_up(api, model, card, rows):
    rows = with_edge_rows(card, rows)
    for row, prediction in zip(rows, api.predict(model, rows), strict=True):
        bad = prediction["probabilities"][card["bad_class"]]
        doublings = math.log2((1 - bad) / bad / card["at_odds"])
        assert add_up(card, row) == pytest.approx(
            card["score"] + card["to_double_odds"] * doublings, abs=1e-9
        )


@pytest.mark.parametrize(
    "query", [{}, {"score": 500, "at_odds": 2, "to_double_odds": 35, "bad_class": "good"}]
)
def test_the_points_add_up_to_the_score(api, client, model, table, query):
    card, rows = answer(get(client, model, **query)), to_rows(table)[:50]
    assert (
        card.items()
        >= ({"score": 600, "at_odds": 50, "to_double_odds": 20, "bad_class": "bad"} | query).items()
    )
    assert len(card["features"]) == 3 and not card["notices"]
    assert_adds_up(api, model, card, [*rows, rows[0] | {FORMULA: "unseen"}])


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [
            {"step": "fill", "columns": "income", "value": 0},
            {"step": "fill", "columns": "job", "value": "cook"},
        ],
        [
            {"step": "missing", "columns": "income", "values": [-9, 20]},
            {"step": "missing", "columns": "job", "values": ["cook"]},
        ],
        [
            {"step": "missing", "columns": "income", "values": [-9]},
            {"step": "fill", "columns": "income", "method": "median"},
            {"step": "map", "columns": "job", "map": {"cook": "smith", "smith": "cook", "clerk": "office"}},
            {"step": "pool", "columns": "job", "min_rows": 50},
        ],
    ],
)
def test_the_points_add_up_for_values_as_they_are_sent(api, client, table, steps):
    job = np.where(table[FORMULA] == "<i>", "cook", np.where(table[FORMULA] == "north", "smith", "clerk"))
    job[:20] = "pilot"
    income = np.where(np.arange(2000) % 50 == 0, 99999999, table["income"])
    dataset = api.upload({"income": income, "job": job, "y": table["y"]}, missing_values=[-1])
    constraint = {"monotone": {"income": "decreasing"}, "positive_class": "bad"}
    model = api.train(dataset, prepare=steps, **constraint, **STUMPS)
    card = answer(get(client, model))
    incomes, jobs = [None, -9, -1, 0, 20, 21, 99999999], [None, "cook", "smith", "clerk", "pilot", "unseen"]
    assert_adds_up(api, model, card, [{"income": x, "job": job} for x in incomes for job in jobs])
    assert [sum(line["share"] for line in each["bins"]) for each in card["features"]] == pytest.approx([1, 1])
    if not steps:
        [lines] = [each["bins"] for each in card["features"] if each["name"] == "income"]
        assert lines[-2]["condition"].endswith(" (not 99999999)")
        assert lines[-1]["condition"] == "income is missing or -1 or 99999999"


def test_a_random_fill_has_no_line_but_a_notice(api, client, dataset):
    fill = {"step": "fill", "columns": "income", "method": "random"}
    card = answer(get(client, api.train(dataset, features=["income", "opened"], prepare=[fill], **STUMPS)))
    assert notice_codes(card) == {("random_fill", "income")}
    with_missing = {f["name"] for f in card["features"] for line in f["bins"] if line["takes_missing"]}
    assert with_missing == {"opened"}


def test_shares_and_bad_rates_are_those_of_the_training_rows(client, model, table):
    card, rows = answer(get(client, model)), to_rows(table)
    assert card["base_points"] == pytest.approx(np.mean([add_up(card, row) for row in rows]))
    for feature in card["features"]:
        for line in feature["bins"]:
            outcomes = [row["y"] == "bad" for row in rows if find_line(feature, row[feature["name"]]) is line]
            assert line["share"] == pytest.approx(len(outcomes) / 2000)
            assert line["bad_rate"] == (pytest.approx(np.mean(outcomes)) if outcomes else None)


def test_the_csv_and_the_report_have_every_line_as_text(client, model):
    card = answer(get(client, model))
    base, *lines = csv.DictReader(io.StringIO(get(client, model, format="csv").text))
    assert (base["condition"], float(base["points"])) == ("base points", card["base_points"])
    assert [float(line["points"]) for line in lines] == [
        b["points"] for f in card["features"] for b in f["bins"]
    ]
    assert {line["feature"] for line in lines} == {"income", "opened", f"'{FORMULA}"}
    assert not any(line["condition"].startswith("=") for line in lines)
    report = client.get(f"/v1/models/{model['id']}/report").text
    assert "<h2>Scorecard</h2>" in report and "income is missing" in report and "<i>" not in report


def test_class_weights_get_a_notice_and_leave_the_shares_alone(api, client, dataset, table):
    card = answer(get(client, api.train(dataset, features=["income"], class_weight="balanced", **STUMPS)))
    assert notice_codes(card) == {("shifted_probabilities", "at_odds")}
    overall = sum(line["share"] * line["bad_rate"] for line in card["features"][0]["bins"])
    assert overall == pytest.approx(np.mean(table["y"] == "bad"))


@pytest.mark.parametrize("has_reference_data", [False, True])
def test_imported_stumps_are_a_scorecard(api, client, dataset, table, has_reference_data):
    data = lightgbm.Dataset(
        table["income"].astype(float)[:, None], table["y"] == "bad", feature_name=["income"]
    )
    source = lightgbm.train(
        {"objective": "binary", "num_leaves": 2, "num_threads": 1, "verbose": -1}, data, 40
    )
    reference = {"dataset_id": dataset, "target": "y"} if has_reference_data else {}
    model = api.import_model(source.model_to_string(), classes=["good", "bad"], **reference)
    card = answer(get(client, model))
    assert_adds_up(api, model, card, to_rows(table)[:50])
    assert (card["features"][0]["bins"][0]["share"] is not None) == has_reference_data


def test_other_models_and_senseless_scales_are_refused(api, client, dataset, model):
    deeper = api.train(dataset, algorithm="gradient_boosting", params={"n_trees": 2})
    assert "`params.max_depth` 1" in answer(get(client, deeper), 409)["detail"]
    for query in {"at_odds": 0}, {"to_double_odds": -20}, {"score": "nan"}, {"bad_class": "bda"}:
        answer(get(client, model, **query), 422)
