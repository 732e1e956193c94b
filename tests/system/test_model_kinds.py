"""Every kind of model against every feature that serves one. A new kind needs only a line in `KINDS`."""

import csv
import io
import json
import math
import re
from functools import cache
from typing import get_args
from xml.etree import ElementTree

import lightgbm
import numpy as np
import pytest
import xgboost
from scipy.special import expit, logit, softmax
from sklearn.metrics import log_loss, mean_squared_error

from app.models.algorithms import Algorithm
from app.web.formatting import ALGORITHMS
from tests.api import answer, notice_codes, to_rows
from tests.interop.rows import scores_of, spoil
from tests.interop.test_onnx import assert_same
from tests.lending.lending import Lender, rule, when
from tests.predictions.applicants import JOBS, loans, rule_holds
from tests.servers import wait_for_job
from tests.web.visitor import signed_in_client, words

LOANS = loans()
LOANS["size"] = np.exp(LOANS["loss"] / 3)
FEATURES = ["income", "age", "flag", "job"]
ROWS = [{name: row[name] for name in FEATURES} for row in to_rows(LOANS)[:24]]
ROWS += [{**row, "job": "pilot"} for row in ROWS[:2]] + [dict.fromkeys(FEATURES)]
BOOSTING = {
    "algorithm": "gradient_boosting",
    "params": {"n_trees": 14, "learning_rate": 0.3, "max_leaves": 6},
}
KINDS = {
    "cart": {"algorithm": "cart"},
    "forest": {"algorithm": "random_forest", "params": {"n_trees": 8}},
    "c50": {"algorithm": "c50", "params": {"group_categories": False}},
    "boosted c50": {"algorithm": "c50", "target": "grade", "params": {"trials": 3}},
    "rules": {"algorithm": "c50", "params": {"rules": True}},
    "boosting": BOOSTING,
    "boosting, three classes": {**BOOSTING, "target": "grade"},
    "boosting, regression": {**BOOSTING, "target": "loss"},
    "lightgbm": {"library": lightgbm, "objective": "binary"},
    "lightgbm, log link": {"library": lightgbm, "objective": "poisson", "target": "size"},
    "xgboost": {"library": xgboost, "objective": "binary:logistic"},
    "xgboost, three classes": {
        "library": xgboost,
        "objective": "multi:softprob",
        "num_class": 3,
        "target": "grade",
    },
}
NEVER_APPROVE = {"approve_below": 0, "decline_from": 0, "on_unusual": "score"}


def every_kind(*without):
    return pytest.mark.parametrize(
        "kind", [kind for kind in KINDS if not any(map(kind.__contains__, without))]
    )


def as_matrix(rows):
    codes = [{**row, "job": JOBS.index(row["job"]) if row["job"] in JOBS else None} for row in rows]
    return np.array([[row[name] for name in FEATURES] for row in codes], float)


def as_dmatrix(rows, labels=None):
    return xgboost.DMatrix(
        as_matrix(rows), labels, feature_types=list("qqqc"), enable_categorical=True, nthread=1
    )


def import_model(api, dataset_id, library, target="binary", **params):
    """Return the imported model, with its source's contributions for `ROWS` as [row, output, feature]."""
    rows, options = to_rows(LOANS), {"feature_names": FEATURES, "categories": {"job": JOBS}}
    labels = LOANS[target]
    if labels.dtype != float:
        classes, labels = np.unique(labels, return_inverse=True)
        options["classes"] = classes.tolist()
    if library is lightgbm:
        params |= {"num_leaves": 6, "min_data_per_group": 10, "num_threads": 1, "verbose": -1}
        source = lightgbm.train(
            params, lightgbm.Dataset(as_matrix(rows), labels, categorical_feature=[3]), 14
        )
        content, found = source.model_to_string().encode(), source.predict(as_matrix(ROWS), pred_contrib=True)
    else:
        source = xgboost.train({**params, "max_depth": 3, "nthread": 1}, as_dmatrix(rows, labels), 14)
        content, found = bytes(source.save_raw("json")), source.predict(as_dmatrix(ROWS), pred_contribs=True)
    form = {"options": json.dumps({**options, "dataset_id": dataset_id, "target": target})}
    started = answer(api.client.post("/v1/models/import", files={"file": ("model", content)}, data=form), 202)
    wait_for_job(api.client, started["job_id"])
    return {**api.model(started), "pred_contrib": found.reshape(len(ROWS), -1, len(FEATURES) + 1)}


@pytest.fixture(scope="module")
def dataset_id(api):
    return api.upload(LOANS)


@pytest.fixture(scope="module")
def rows_id(api):
    return api.upload({"id": range(len(ROWS))} | {name: [row[name] for row in ROWS] for name in FEATURES})


@pytest.fixture(scope="module")
def model_of(api, dataset_id):
    @cache
    def make(kind):
        if "library" in KINDS[kind]:
            return import_model(api, dataset_id, **KINDS[kind])
        return api.train(dataset_id, **{"target": "binary", "features": FEATURES, **KINDS[kind]})

    return make


@pytest.fixture
def model(model_of, kind):
    return model_of(kind)


@pytest.fixture(scope="module")
def console(server):
    with signed_in_client(server) as visitor:
        yield visitor


def is_sum(kind):
    return KINDS[kind].get("algorithm", "gradient_boosting") == "gradient_boosting"


def listed(score):
    return list(score.values()) if isinstance(score, dict) else [score]


def test_every_algorithm_is_in_the_matrix_and_has_a_name_for_people():
    tested = {request["algorithm"] for request in KINDS.values() if "algorithm" in request}
    assert tested == set(get_args(Algorithm)) == set(ALGORITHMS)


@every_kind()
def test_the_paths_are_true_and_add_up_to_the_prediction(api, model, kind):
    predictions = api.predict(model, ROWS, max_paths=None)
    for row, prediction, scores in zip(ROWS, predictions, scores_of(predictions), strict=True):
        paths = prediction["paths"]
        assert all(path["rule"] == "otherwise" or rule_holds(path["rule"], row) for path in paths)
        assert ("raw_score" in prediction) == is_sum(kind)
        if not is_sum(kind):
            assert np.array([path["weight"] for path in paths]) @ scores_of(paths) == pytest.approx(scores)
            continue
        raw = np.array(listed(prediction["base_score"]))
        for path in paths:
            assert not {"prediction", "probabilities"} & set(path) and ("class" in path) == (len(raw) > 1)
            raw[model["classes"].index(path["class"]) if len(raw) > 1 else 0] += path["value"]
        assert raw.tolist() == listed(prediction["raw_score"])
        assert prediction.get("raw_score_class") == ("good" if len(scores) == 2 else None)
        linked = [np.exp(raw) if "log link" in kind else raw, expit(raw[0] * np.array([-1, 1])), softmax(raw)]
        assert scores == pytest.approx(linked[len(scores) - 1], rel=1e-12)
    if is_sum(kind):
        for whole, short in zip(predictions, api.predict(model, ROWS), strict=True):
            assert short["paths"] == sorted(whole["paths"], key=lambda path: -abs(path["value"]))[:3]


@every_kind("rules")
def test_contributions_add_up_on_their_scale_and_equal_the_sources_own(api, model, kind):
    for position, label in enumerate(model["classes"] or [None]):
        predictions = api.predict(model, ROWS, explain=["contributions"], explain_class=label)
        found = [each["contributions"] for each in predictions]
        values = np.array([[*map(each["values"].get, FEATURES), each["baseline"]] for each in found])
        scores = np.array(scores_of(predictions))
        if not is_sum(kind):
            scale, totals = "probability", scores[:, position]
        elif label is None:
            scale, totals = (
                ("log_value", np.log(scores[:, 0])) if "log link" in kind else ("value", scores[:, 0])
            )
        elif len(model["classes"]) == 2:
            scale, totals = "log_odds", logit(scores[:, position])
        else:
            scale, totals = "log_odds", [each["raw_score"][label] for each in predictions]
        assert {each["scale"] for each in found} == {scale}
        np.testing.assert_allclose(values.sum(axis=1), totals, atol=1e-9)
        if (theirs := model.get("pred_contrib")) is not None:
            by_class = theirs * [[-1], [1]] if scores.shape[1] == 2 else theirs
            np.testing.assert_allclose(
                values, by_class[:, position], atol=2e-6 if "xgboost" in kind else 1e-10
            )


@every_kind()
def test_a_batch_and_the_inference_protocol_give_the_same_answers(api, model, rows_id, kind):
    explain = ["paths"] if kind == "rules" else ["paths", "contributions"]
    predictions = api.predict(model, ROWS, explain=explain)
    expected = {"probability" if model["classes"] else "prediction": scores_of(predictions)}
    if is_sum(kind):
        expected["raw_score"] = [listed(each["raw_score"]) for each in predictions]
    rules = [each["paths"][0]["rule"] for each in predictions]

    lines = list(
        csv.DictReader(io.StringIO(api.score_batch(model, rows_id, explain=explain).decode("utf-8-sig")))
    )
    for prefix, values in expected.items():
        assert [[float(line[name]) for name in line if name.startswith(prefix)] for line in lines] == values
    assert [line["rule"] for line in lines] == rules
    for line, prediction in zip(lines, predictions, strict=True):
        if found := prediction.get("contributions"):
            assert {name: float(line[f"contribution_{name}"]) for name in FEATURES} == found["values"]
            assert line.get("explained_scale") == (found["scale"] if is_sum(kind) else None)

    types = {name: "BYTES" if name == "job" else "FP64" for name in FEATURES}
    inputs = [
        {"name": name, "shape": [len(ROWS)], "datatype": types[name], "data": [row[name] for row in ROWS]}
        for name in FEATURES
    ]
    inferred = answer(api.client.post(f"/v2/models/{model['id']}/infer", json={"inputs": inputs}))
    outputs = {each["name"]: np.reshape(each["data"], each["shape"]) for each in inferred["outputs"]}
    for name, values in expected.items():
        assert outputs[name.replace("probability", "probabilities")].reshape(len(ROWS), -1).tolist() == values
    assert outputs["rule"].tolist() == rules


@every_kind()
def test_onnx_gives_the_same_answers(api, model, kind):
    rows = ROWS + spoil(ROWS * 4, FEATURES)
    outputs = assert_same(api, model, rows)
    if is_sum(kind):
        raw = [listed(each["raw_score"]) for each in api.predict(model, rows, explain=[])]
        np.testing.assert_allclose(outputs["raw_score"], raw, atol=1e-12)


@every_kind("rules")
def test_a_tree_says_in_every_format_what_its_paths_say(api, model, kind):
    path = api.predict(model, ROWS[:1], max_paths=None)[0]["paths"][-1]
    tree, address = api.tree(model, path["tree"]), f"/v1/models/{model['id']}/trees/{path['tree']}"
    [leaf] = [node for node in tree["nodes"] if node["id"] == path["leaf"]]
    text, dot = (
        api.client.get(address, params=query).text
        for query in ({"format": "text"}, {"format": "dot", "depth": 30})
    )
    assert leaf["samples"] == path["samples"] == path["steps"][-1]["samples"]
    assert (leaf["samples"] is None) == ("xgboost" in kind) == ("cover" in text) == ("cover" in dot)
    if not is_sum(kind):
        assert leaf["probabilities"] == path["probabilities"]
        return
    assert (leaf["value"], leaf["probabilities"], leaf["impurity"]) == (path["value"], None, None)
    assert tree["class"] == path.get("class", "good" if model["classes"] else None)
    assert all((node["gain"] > 0) != node["leaf"] for node in tree["nodes"])
    assert re.search(rf" {leaf['id']}\) .*, {re.escape(format(leaf['value'], '+.7g'))}", text)
    assert f'{leaf["id"]} [label="{leaf["value"]:+.4g}\\n' in dot


@every_kind()
def test_the_pictures_the_report_and_the_console_show_it(api, console, model, kind):
    address, by_row = f"/v1/models/{model['id']}", {"row": ROWS[0]}
    names = ["calibration", *(["roc", "confusion"] if model["classes"] else [])]
    query = {"positive_class": model["classes"][0]} if model["classes"] else {}
    pictures = [api.client.get(f"{address}/pictures/{name}", params=query) for name in names]
    pictures.append(api.client.get(f"{address}/pictures/importance"))
    names = ["regions"] if kind == "rules" else ["regions", "path", "contributions"]
    pictures += [api.client.post(f"{address}/pictures/{name}", json=by_row) for name in names]
    form = {f"f-{name}": value or "" for name, value in ROWS[0].items()}
    pages = [
        api.client.get(f"{address}/report"),
        console.get(f"/console/models/{model['id']}"),
        console.post(f"/console/models/{model['id']}/try", data=form),
    ]
    for response in pictures + pages:
        assert response.status_code == 200, response.text
        assert not re.search(r"\bnan\b|\bNone\b(?!:)|-1 (training )?row", response.text), response.url
    for picture in pictures:
        ElementTree.fromstring(picture.text)
    assert (" pp<" in pictures[-1].text) == (not is_sum(kind) and kind != "rules")
    assert ("Adds to the raw score" in pages[0].text) == ("to the raw score" in pages[2].text) == is_sum(kind)
    importance = model["importance"]
    assert (
        sum(importance["impurity"].values()) == pytest.approx(1)
        and max(importance["permutation"].values()) > 0
    )


@pytest.mark.parametrize("target", ["binary", "grade", "loss"])
def test_models_of_one_target_are_compared(api, dataset_id, model_of, target):
    compared = [model_of(kind) for kind in KINDS if KINDS[kind].get("target", "binary") == target]
    body = {"model_ids": [each["id"] for each in compared], "dataset_id": dataset_id, "rows": "all"}
    started = answer(api.client.post("/v1/evaluations", json=body), 202)
    wait_for_job(api.client, started["job_id"])
    reports = answer(api.client.get(f"/v1/evaluations/{started['id']}"))["models"]
    for model, report in zip(compared, reports, strict=True):
        rows = [{name: row[name] for name in FEATURES} for row in to_rows(LOANS)]
        scores = scores_of(api.predict(model, rows, explain=[]))
        name, measure = ("log_loss", log_loss) if model["classes"] else ("mse", mean_squared_error)
        assert report["metrics"][name] == pytest.approx(measure(LOANS[target], scores))


@every_kind("rules", "regression", "log link")
def test_a_deployment_decides_explains_replays_previews_and_monitors(api, console, model, rows_id, kind):
    bad_class = model["classes"][-1 if len(model["classes"]) > 2 else 0]
    terms = {"bad_class": bad_class, "policy": NEVER_APPROVE, "calibration": "platt"}
    everything = [{"code": "ALL", "text": "Everything", "features": FEATURES}]
    lender = Lender(api.client).deploy(model, **terms, reasons=everything)
    scale, on_scale = ("log_odds", logit) if is_sum(kind) else ("probability", float)
    assert lender.version["reason_scale"] == scale
    assert lender.version["materiality"]["min_contribution"] == (0.05 if is_sum(kind) else 0.005)

    decisions, predictions = lender.decide_all(ROWS[:8]), api.predict(model, ROWS[:8])
    averages = []
    for decision, prediction in zip(decisions, predictions, strict=True):
        assert (decision["reason_scale"], decision["paths"]) == (scale, prediction["paths"])
        assert decision["raw_probability"] == prediction["probabilities"][bad_class]
        averages += [
            on_scale(decision["raw_probability"]) - each["contribution"] for each in decision["reasons"]
        ]
    assert (
        len(averages) > 1 and np.ptp(averages) < 1e-9
    )  # the one reason is all the distance from the average
    assert lender.replay(decisions[0])["matches"]
    assert console.get(f"/console/decisions/{decisions[0]['id']}").status_code == 200
    assert lender.monitor()["drift"]["decisions"] == 8
    report = words(api.client.get(f"{lender.url}/report").raise_for_status())
    assert model["checksum"] in report and "Bands of the calibrated probability" in report
    assert not re.search(r"\bnan\b|\bNone\b(?!:)", report)
    approve_all = {**terms, "policy": {**NEVER_APPROVE, "approve_below": 1, "decline_from": 1}}
    assert lender.preview(model, **approve_all, accept=["leakage"])["report"]["outcome_changed"] == 8
    before = api.client.get(
        f"/v1/models/{model['id']}/cutoffs",
        params={"bad_class": bad_class, "calibration": "platt", "on_unusual": "score"},
    )
    assert answer(before)["items"] == answer(api.client.get(f"{lender.url}/cutoffs"))["items"]


@pytest.mark.parametrize("kind", ["boosting", "lightgbm"])
def test_the_cutoff_table_and_the_reason_report_apply_rules_as_a_preview_does(api, dataset_id, kind):
    ages = LOANS["age"]
    if kind == "lightgbm":
        model = import_model(api, dataset_id, **KINDS[kind])
    else:
        dataset_id, ages = api.upload({name: each[:300] for name, each in LOANS.items()}), ages[:300]
        training, holdout = {name: each[300:] for name, each in LOANS.items()}, {"dataset_id": dataset_id}
        model = api.train(training, target="binary", features=FEATURES, holdout=holdout, **BOOSTING)
    terms = {"bad_class": "bad", "rules": [rule("young", when("age", "<", 30))], "calibration": "none"}
    lender = Lender(api.client).deploy(model, **terms)
    table = answer(api.client.get(f"{lender.url}/cutoffs"))
    item = table["items"][len(table["items"]) // 2]
    terms["policy"] = {"approve_below": item["approve_below"], "decline_from": 1}
    previewed = lender.preview(model, **terms, dataset_id=dataset_id)
    report, reasons = previewed["report"], previewed["candidate"]["reason_report"]
    assert report["outcomes"]["approve"] == item["approved"] > 0
    assert (("seen_rows", "dataset_id") in notice_codes(report)) == (kind == "lightgbm")
    [counted] = reasons["rules"]
    assert counted["fired"] == report["rules"]["young"] == sum((age or 99) < 30 for age in ages) > 0
    assert table["stopped_rows"] == counted["fired"] + counted["not_checked"]
    assert reasons["reasons"] and {each["feature"] for each in reasons["reasons"]} <= set(FEATURES)


def test_a_boosted_models_reasons_and_calibration_undo_its_class_weights(api):
    """There are only four different applicants, so the average one can be worked out from their scores."""
    counts = [36_000, 2000, 1200, 800]  # so many good rows bear out very long odds
    arrears = np.repeat(np.arange(4), counts)
    is_bad = np.arange(len(arrears)) % 10 < np.array([0, 1, 2, 5])[arrears]
    params = {"n_trees": 40, "learning_rate": 1, "l2": 0, "max_leaves": 4, "sample_fraction": 1}
    columns = {"arrears": arrears, "y": np.where(is_bad, "bad", "good")}
    model = api.train(
        columns, algorithm="gradient_boosting", params=params, class_weight="balanced", holdout=None
    )
    lender = Lender(api.client).deploy(model, policy=NEVER_APPROVE)
    decisions = [lender.decide({"arrears": count}) for count in range(4)]
    log_odds = logit([each["raw_probability"] for each in decisions])
    average = np.average(log_odds, weights=counts)
    assert decisions[3]["reasons"][0]["contribution"] == pytest.approx(log_odds[3] - average)

    assert decisions[0]["raw_probability"] < 1e-4  # which a forest's calibration would round up
    shift = math.log(is_bad.sum() / (~is_bad).sum())
    assert logit([each["probability"] for each in decisions]) == pytest.approx(log_odds + shift)
