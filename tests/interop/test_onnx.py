"""ONNX Runtime must give the answers of `/v1`."""

import json
import math
import sys
from datetime import datetime, timedelta

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.api import Api, answer
from tests.interop.rows import loan_rows, scores_of, spoil
from tests.predictions.applicants import FEATURES

FOREST = {"algorithm": "random_forest", "params": {"n_trees": 12}}


def get_export(api, model):
    return api.client.get(f"/v1/models/{model['id']}/export", params={"format": "onnx"})


def run(api, model, rows):
    """Return the ONNX file's outputs by name."""
    content = get_export(api, model).raise_for_status().content
    onnx.checker.check_model(content, full_check=True)
    session = onnxruntime.InferenceSession(content)
    assert [each.name for each in session.get_inputs()] == model["features"]
    feed = {each.name: column([row[each.name] for row in rows], each.type) for each in session.get_inputs()}
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, feed), strict=True))


def column(values, kind):
    if kind == "tensor(string)":
        return np.array([[value or ""] for value in values], object)
    return np.array([[days(value) if isinstance(value, str) else value] for value in values], np.float64)


def days(date):
    return (datetime.fromisoformat(date) - datetime(1970, 1, 1)) / timedelta(days=1)


def assert_same(api, model, rows):
    outputs, expected = run(api, model, rows), api.predict(model, rows, explain=[])
    scores = outputs["probabilities" if model["classes"] else "prediction"]
    np.testing.assert_allclose(scores, scores_of(expected), rtol=1e-12, atol=1e-12)
    if model["classes"]:
        assert outputs["prediction"].ravel().tolist() == [each["prediction"] for each in expected]
    return outputs


@pytest.mark.parametrize("request_", [{"algorithm": "cart"}, {"algorithm": "random_forest"}], ids=str)
@pytest.mark.parametrize(
    ("training", "scored", "target"),
    [("hmeq.csv", "hmeq.csv", "BAD"), ("adult_train.csv", "adult_test.csv", "income")],
)
def test_public_data_with_missing_values_and_unseen_categories(
    api, shared, public_rows, training, scored, target, request_
):
    model = api.train((shared / "data" / training).read_bytes(), target=target, **request_)
    rows = public_rows(scored)[:6000]
    assert_same(api, model, rows + spoil(rows, model["features"]))


@pytest.mark.parametrize(
    "request_",
    [
        {"target": "loss"},
        {"algorithm": "c50", "params": {"group_categories": False}},
        {"algorithm": "c50", "target": "grade", "params": {"trials": 4}},
        {"algorithm": "c50", "target": "grade", "params": {"rules": True}},
        {"algorithm": "c50", "params": {"rules": True, "trials": 4}},
        {"target": "loss", **FOREST},
        {"target": "grade", **FOREST},
        {"algorithm": "random_forest", "params": {"n_trees": 10, "voting": "majority"}},
        {"monotone": {"income": "increasing"}, "positive_class": "bad", **FOREST},
        {"target": "grade", "costs": {"A": {"C": 9}, "C": {"A": 4, "B": 3}}, **FOREST},
        {"params": {"cp": 1}},
        {"algorithm": "random_forest", "params": {"n_trees": 30, "min_samples_split": 355}},
    ],
    ids=[
        "regression",
        "c50",
        "boosted c50",
        "rules",
        "boosted rules",
        "regression forest",
        "three classes",
        "votes",
        "monotone",
        "costs",
        "a leaf",
        "some leaves",
    ],
)
def test_every_kind_of_model(api, train_on_loans, request_):
    assert_same(api, train_on_loans(**request_), loan_rows() + spoil(loan_rows(700), FEATURES))


def test_values_on_a_threshold_and_one_float_to_either_side(api, train_on_loans):
    model = train_on_loans("loss", params={"cp": 0, "min_samples_leaf": 3})
    rows = []
    for row, prediction in zip(loan_rows(), api.predict(model, loan_rows()), strict=True):
        for step in prediction["paths"][0]["steps"]:
            if isinstance(cut := step.get("threshold"), str):
                rows.append(row | {step["feature"]: cut})
            elif cut is not None:
                edges = (math.nextafter(cut, toward) for toward in (-math.inf, cut, math.inf))
                rows += [row | {step["feature"]: edge} for edge in edges]
    assert len(rows) > 1000
    assert_same(api, model, rows)


def test_many_categories(api):
    rng = np.random.default_rng(0)
    codes = rng.integers(120, size=4000)
    shops = [f"shop {code}" for code in codes]
    model = api.train({"shop": shops, "y": np.sin(codes) + rng.normal(size=4000) / 9}, **FOREST)
    assert_same(api, model, [{"shop": shop} for shop in [*sorted(set(shops)), None, "new shop"]])


def test_odd_names_and_categories_stay_text_and_clash_with_nothing(api):
    categories = ['a,"b"', "<b>", "=1+1", "crème", "日本", "[x]"]
    codes = np.arange(600) % 6
    table = {
        "<script>é, '1'": np.array(categories)[codes],
        "probabilities": codes // 2 + np.arange(600) % 5 / 7,
        "constant_0": np.arange(600) % 7,
        "y": np.array(["<no>", "sí"])[codes % 2],
    }
    model = api.train(table, **FOREST)
    rows = [{"<script>é, '1'": each, "probabilities": 1.2, "constant_0": 3} for each in categories]
    outputs, expected = run(api, model, rows), api.predict(model, rows)
    np.testing.assert_allclose(outputs["probabilities_"], scores_of(expected), atol=1e-12)
    assert outputs["prediction"].ravel().tolist() == ["<no>", "sí"] * 3
    properties = onnx.load_from_string(get_export(api, model).content).metadata_props
    assert json.loads({each.key: each.value for each in properties}["classes"]) == ["<no>", "sí"]


def test_usual_spellings_match_and_the_others_are_counted(api, forest):
    row = loan_rows(1)[0] | {"insured": "yes"}
    matched = [row | {"job": job} for job in ["nurse", "NURSE", "Nurse", " nurse", "Nurse ", "N/A", None]]
    assert not assert_same(api, forest, matched)["unmatched_categories"].any()
    outputs = run(api, forest, [row | {"job": job} for job in ["nUrSe", "pilot", None]])
    assert outputs["unmatched_categories"].ravel().tolist() == [1, 1, 0]
    assert (outputs["probabilities"] == outputs["probabilities"][2]).all()


def test_numbers_that_the_upload_declared_missing(api):
    amounts = np.where(np.arange(300) % 4, np.arange(300) % 50, -999)
    table = {"amount": amounts, "y": np.where((amounts > 40) | (amounts < 0), "bad", "good")}
    model = api.train(api.upload(table, missing_values=["-999"]))
    outputs = assert_same(api, model, [{"amount": amount} for amount in (-999, -998, None, 45)])
    assert outputs["prediction"].ravel().tolist() == ["bad", "good", "bad", "bad"]


def test_preparation_steps_are_in_the_graph(api, train_on_loans):
    steps = [
        {"step": "missing", "columns": ["age"], "values": [30, 31, -9]},
        {"step": "fill", "columns": ["age", "income", "opened"], "method": "median"},
        {"step": "missing", "columns": ["job"], "values": ["smith"]},
        {"step": "map", "columns": ["job"], "map": {"baker": "trade", "driver": "trade"}},
        {"step": "pool", "columns": ["job"], "min_rows": 85},
        {"step": "fill", "columns": ["job"], "method": "mode"},
        {"step": "fill", "columns": ["insured"], "value": "no"},
    ]
    rows = loan_rows(700) + [row | {"age": -9, "job": "trade", "insured": "no"} for row in loan_rows()]
    assert_same(api, train_on_loans(prepare=steps, **FOREST), rows + spoil(rows, FEATURES))


def test_what_cannot_be_exact_is_refused_with_the_reason(api, train_on_loans):
    model = train_on_loans(prepare=[{"step": "fill", "columns": ["job"], "method": "random"}])
    assert "'job' is filled by a random" in answer(get_export(api, model), 422)["detail"]


def test_without_the_package_the_server_runs_and_says_what_to_install(start_server):
    api = Api(start_server(command=[sys.executable, "-m", "tests.interop.without_onnx"]).client)
    model = api.train({"x": range(40), "y": ["a"] * 20 + ["b"] * 20}, features=["x"])
    assert "extra `onnx`" in answer(get_export(api, model), 501)["detail"]


def test_codes_that_differ_in_trailing_zeros_stay_apart(api):
    model = api.train({"x": ["1.1", "1.10", "1.2"] * 20, "y": ["good", "bad", "good"] * 20})
    outputs = assert_same(api, model, [{"x": code} for code in ("1.1", "1.10", "1.20")])
    assert outputs["prediction"].ravel().tolist()[:2] == ["good", "bad"]
    assert outputs["unmatched_categories"].ravel().tolist() == [0, 0, 1]
