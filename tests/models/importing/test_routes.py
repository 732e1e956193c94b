"""Importing and exporting through HTTP, and what an imported model can then do."""

import hashlib
import io
import json
import operator
from random import Random
from zipfile import ZipFile

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from app.errors import InvalidInput
from app.models.compact_arrays import dump_array
from app.models.importing.archive import read_archive
from app.models.importing.formats import refusing_damage
from app.settings import Settings
from tests.api import answer, notice_codes
from tests.models.importing.sources import (
    SETTINGS,
    assert_serves,
    example_trees,
    make_loans,
    make_target,
    to_rows,
    with_edge_rows,
)
from tests.servers import wait_for_job

CLASSES = ["good", "bad"]
POLICY = {"approve_below": 0.3, "decline_from": 0.5}
FRAME, SIGNAL = make_loans(600, seed=1)
IS_BAD = make_target(SIGNAL, 2)
ROWS = to_rows(FRAME)


@pytest.fixture(scope="module")
def booster():
    frame, signal = make_loans()
    params = {
        "objective": "binary",
        "num_leaves": 6,
        "min_data_per_group": 5,
        "learning_rate": 0.3,
        "verbose": -1,
    }
    return lightgbm.train(params | {"num_threads": 1}, lightgbm.Dataset(frame, make_target(signal, 2)), 10)


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(FRAME.assign(y=np.take(CLASSES, IS_BAD)).to_csv(index=False).encode())


@pytest.fixture(scope="module")
def measured(api, booster, dataset):
    return api.import_model(booster.model_to_string(), classes=CLASSES, dataset_id=dataset, target="y")


@pytest.fixture(scope="module")
def bare(api, booster):
    return api.import_model(booster.model_to_string(), classes=CLASSES, feature_names=list(FRAME))


def export(client, model):
    return client.get(f"/v1/models/{model['id']}/export?format=leafpath").raise_for_status().content


def deploy(client, model, **fields):
    body = {"model_id": model["id"], "bad_class": "bad", "policy": POLICY, **fields}
    return client.put(f"/v1/deployments/imported-{model['id'][-8:].lower()}", json=body)


def decide(client, deployment, applicant):
    return answer(
        client.post(f"/v1/deployments/{deployment['name']}/decisions", json={"applicant": applicant}), 201
    )


def holds(step, value):
    if value is None:
        return step.get("as_missing") or step["operator"] == "is_missing"
    if step["operator"] == "in":
        return str(value) in step["values"]
    tests = {
        "<": operator.lt,
        ">=": operator.ge,
        "is_present": lambda *_: True,
        "is_missing": lambda *_: False,
    }
    return tests[step["operator"]](value, step.get("threshold"))


def test_scores_are_the_sources_and_paths_are_true_as_printed(api, booster, bare):
    splits = booster.trees_to_dataframe().query("decision_type == '<='")
    thresholds = zip(splits["split_feature"].str.replace("_", " "), splits["threshold"], strict=True)
    frame = with_edge_rows(FRAME[:50], list(thresholds))
    rows = to_rows(frame)
    predictions = api.predict(bare, rows, explain=["paths"], max_paths=10)
    assert_allclose(
        [each["probabilities"]["bad"] for each in predictions], booster.predict(frame), atol=1e-12
    )
    assert_allclose(
        [each["raw_score"] for each in predictions], booster.predict(frame, raw_score=True), atol=1e-12
    )
    for row, prediction in zip(rows, predictions, strict=True):
        steps = [step for path in prediction["paths"] for step in path["steps"]]
        assert len(steps) >= 10 and all(holds(step, row[step["feature"]]) for step in steps)


@pytest.mark.database
def test_an_import_is_listed_and_deleted_like_any_model(api, client, server):
    model = api.import_model(json.dumps(example_trees()))
    assert (model["dataset_id"], model["target"], model["params"], model["classes"]) == (
        None,
        None,
        None,
        CLASSES,
    )
    assert (
        model["origin"].items()
        >= {"kind": "imported", "format": "trees", "has_reference_data": False}.items()
    )
    assert model["id"] in [each["id"] for each in answer(client.get("/v1/models"))["items"]]
    assert list(server.data_dir.rglob(f"{model['job_id']}/*/*"))
    assert client.delete(f"/v1/models/{model['id']}").status_code == 204
    assert not list(server.data_dir.rglob(f"{model['job_id']}/*/*"))


def test_reference_data_gives_metrics_guards_and_drift(api, client, booster, dataset, measured):
    scores = booster.predict(FRAME)
    assert measured["features"] == list(FRAME) and measured["positive_class"] == "bad"
    assert measured["metrics"]["holdout"]["auc"] == pytest.approx(roc_auc_score(IS_BAD, scores))
    assert measured["importance"]["permutation"]["change"] > 0
    gains = booster.feature_importance("gain")
    assert_allclose(
        [measured["importance"]["impurity"][name] for name in FRAME], gains / gains.sum(), atol=1e-5
    )
    caveat = ("reference_may_be_training_data", "dataset_id")
    assert notice_codes(measured) == {caveat}
    assert caveat in notice_codes(answer(client.get(f"/v1/models/{measured['id']}/performance")))
    assert answer(client.get(f"/v1/models/{measured['id']}/cutoffs"))["rows"] == len(FRAME)
    batch = pd.read_csv(io.BytesIO(api.score_batch(measured, dataset)))
    assert_allclose(batch["probability_bad"], scores, atol=1e-9)

    deployment = answer(deploy(client, measured, calibration="platt"))
    assert caveat in notice_codes(deployment) and deployment["calibration"]["rows"] == len(FRAME)
    best = ROWS[scores.argmin()]
    assert decide(client, deployment, best)["outcome"] == "approve"
    for change in ({"monthly income": -1e6}, {"change": None}, {"term": 60}):
        assert decide(client, deployment, best | change)["outcome"] == "refer", change
    drift = answer(client.get(f"/v1/deployments/{deployment['name']}/monitoring"))["drift"]
    assert drift["decisions"] == 4 and drift["score"] and set(drift["features"]) == set(FRAME)


def test_a_deployment_without_reference_data_must_accept_that(client, booster, bare):
    assert "far out of range" in answer(deploy(client, bare), 422)["detail"]
    deployment = answer(deploy(client, bare, accept=["no_reference_data"]))
    decision = decide(client, deployment, ROWS[booster.predict(FRAME).argmax()])
    assert decision["outcome"] == "decline" and decision["reasons"]
    assert (
        decide(client, deployment, ROWS[booster.predict(FRAME).argmin()] | {"home": "boat"})["outcome"]
        != "approve"
    )
    monitoring = answer(client.get(f"/v1/deployments/{deployment['name']}/monitoring"))
    assert monitoring["drift"] is None and ("no_reference_data", "dataset_id") in notice_codes(monitoring)


@pytest.mark.parametrize("kind", ["bare", "measured"])
def test_every_page_and_view_works_or_says_why_not(request, server, client, kind):
    model = request.getfixturevalue(kind)
    name = deploy(client, model, accept=["no_reference_data"]).raise_for_status().json()["name"]
    decide(client, {"name": name}, ROWS[0])
    values = {"{model_id}": model["id"], "{tree}": "0", "/deployments/{name}": f"/deployments/{name}"}
    addresses = list(answer(client.get("/openapi.json"))["paths"].items())
    addresses = [
        path for path, methods in addresses if "get" in methods and any(key in path for key in values)
    ]
    addresses += [f"/console/models/{{model_id}}{page}" for page in ("", "/tree", "/try", "/report")]
    addresses += [f"/console/deployments/{{name}}/{page}" for page in ("try", "drift", "policy", "report")]
    addresses += [f"/console/deploy?deployment={name}"]
    addresses += ["/console/models", "/console/comparisons"]
    browser = server.client_with(None)
    browser.headers["Origin"] = server.url
    browser.post("/console/sign-in", data={"key": client.headers["Authorization"].split()[1]})
    for address in addresses:
        for key, value in values.items():
            address = address.replace(key, value)
        if address.startswith("/console"):
            page = browser.get(address)
            assert page.status_code == 200 and ">None<" not in page.text, address
        elif "{" not in address and (response := client.get(address)).status_code != 200:
            assert response.status_code in (409, 422), address
            assert "reference data" not in response.text or kind == "bare", address
    browser.close()


@pytest.mark.parametrize("kind", ["bare", "measured"])
def test_a_counterfactual_holds_in_the_source_too(request, client, booster, kind):
    address, scores = f"/v1/models/{request.getfixturevalue(kind)['id']}", booster.predict(FRAME)
    worst = int(np.where(FRAME["monthly income"].notna(), scores, 0).argmax())
    vary = {"monthly income": {"min": -2, "max": 2}, "change": {"min": -0.2, "max": 0.2}, "home": {}}
    body = {"row": ROWS[worst], "goal": {"class": "bad", "below": 0.5}, "vary": vary}
    alternatives = answer(client.post(f"{address}/counterfactuals", json=body))["alternatives"]
    assert alternatives
    for alternative in alternatives:
        changed = FRAME[worst : worst + 1].copy()
        for name, change in alternative["changes"].items():
            changed.loc[worst, name] = change["to"]
        assert booster.predict(changed)[0] == pytest.approx(alternative["probabilities"]["bad"])
    answer(client.post(f"{address}/what-if", json={"row": ROWS[worst], "feature": "change"}))
    answer(client.get(f"{address}/partial-dependence", params={"feature": "change"}))
    unbounded = client.post(f"{address}/counterfactuals", json=body | {"vary": {"change": {}}})
    assert unbounded.status_code == (422 if kind == "bare" else 200), unbounded.text


def test_an_imported_model_is_compared_with_a_trained_one(api, client, dataset, measured, bare):
    trained = api.train(dataset)
    assert trained["origin"]["kind"] == "trained" and trained["classes"] == CLASSES[::-1]
    body = {"model_ids": [measured["id"], trained["id"]], "dataset_id": dataset, "rows": "all"}
    started = answer(client.post("/v1/evaluations", json=body), 202)
    wait_for_job(client, started["job_id"])
    evaluation = answer(client.get(f"/v1/evaluations/{started['id']}"))
    for figure in ("auc", "log_loss", "sensitivity"):
        assert evaluation["models"][0]["metrics"][figure] == pytest.approx(
            measured["metrics"]["holdout"][figure]
        )
    assert ("training_rows_unknown", measured["id"]) in notice_codes(evaluation)
    assert (
        "with `target`"
        in answer(client.post("/v1/evaluations", json=body | {"model_ids": [bare["id"]]}), 422)["detail"]
    )


def test_reference_data_shows_up_wrong_options(api, client, booster, dataset):
    text, given = booster.model_to_string(), {"dataset_id": dataset, "target": "y", "classes": CLASSES}
    for options, message in [
        ({"classes": None}, "holds ['bad', 'good']"),
        ({"target": None}, "needs a `target`"),
        ({"target": "term"}, "one of the model's features"),
        ({"feature_names": list("abcde")}, "no column 'a'"),
        ({"clases": []}, "Did you mean 'classes'"),
    ]:
        assert message in answer(api.post_import(text, **given | options), 422)["detail"]
    for options, message in [
        ({"classes": CLASSES[::-1]}, "wrong order"),
        ({"categories": {"term": ["x", "y", "z"]}}, "does not know"),
    ]:
        started = answer(api.post_import(text, **given | options), 202)
        assert message in wait_for_job(client, started["job_id"], "failed")["error"]
    shifted = api.import_model(text.replace("sigmoid:1", "sigmoid:0.05"), **given)
    assert ("miscalibrated", "calibration") in notice_codes(shifted)


def test_reference_data_may_be_a_raw_and_weighted_export(api, booster):
    status = np.where(np.arange(len(FRAME)) % 5 == 0, "current", np.take(["paid", "default"], IS_BAD))
    table = FRAME.assign(status=status, weight=1 + np.arange(len(FRAME)) % 3)
    model = api.import_model(
        booster.model_to_string(),
        classes=CLASSES,
        dataset_id=api.upload(table.to_csv(index=False).encode()),
        target="status",
        target_map={"bad": ["default"], "good": ["paid"]},
        where=[{"feature": "change", "operator": ">=", "threshold": 0}],
        weight_column="weight",
    )
    kept = (status != "current") & (FRAME["change"] >= 0)
    expected = roc_auc_score(IS_BAD[kept], booster.predict(FRAME[kept]), sample_weight=table["weight"][kept])
    assert model["metrics"]["holdout"]["auc"] == pytest.approx(expected)
    assert model["target_map"] == {"bad": ["default"], "good": ["paid"]}


def test_reference_data_tells_which_unnamed_codes_are_usual(api, client):
    codes, amounts = np.arange(600) % 4, np.where(np.arange(600) % 7, SIGNAL.round(1), -999)
    is_bad = (codes == 1) ^ (np.arange(600) % 9 == 0)
    matrix = np.column_stack([codes, amounts])
    rows = xgboost.DMatrix(matrix, is_bad, feature_types=["c", "q"], enable_categorical=True)
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 1, "max_cat_to_onehot": 9}, rows, 4)
    dataset = api.upload({"f0": codes, "f1": amounts, "y": np.take(CLASSES, is_bad)})
    model = api.import_model(bytes(booster.save_raw()), classes=CLASSES, dataset_id=dataset, target="y")
    assert {("category_codes", "f0"), ("possible_missing_value", "f1")} < notice_codes(model)
    deployment = answer(deploy(client, model))
    known, unknown = (decide(client, deployment, {"f0": code, "f1": 1}) for code in (3, 77))
    assert (known["outcome"], known["notices"], unknown["outcome"]) == ("approve", [], "refer")
    assert known["probability"] == unknown["probability"] == pytest.approx(booster.predict(rows)[3], abs=1e-6)
    assert client.get(f"/v1/models/{model['id']}/export?format=onnx").status_code == 200
    assert api.import_model(export(client, model))["checksum"] == model["checksum"]


def test_class_weights_in_the_source_call_for_calibration(api, client, booster):
    model = api.import_model(
        booster.model_to_string().replace("is_unbalance: 0", "is_unbalance: 1"), classes=CLASSES
    )
    assert "class weights" in answer(deploy(client, model, accept=["no_reference_data"]), 422)["detail"]


TRAININGS = {
    "cart": {
        "prepare": [{"step": "fill", "columns": ["monthly income"], "method": "median"}],
        "costs": [[0, 3], [1, 0]],
    },
    "c50": {"algorithm": "c50", "cross_validation": {"folds": 2}},
    "rules": {"algorithm": "c50", "params": {"rules": True, "trials": 2}},
    "votes": {"algorithm": "random_forest", "params": {"n_trees": 3, "voting": "majority"}},
    "boosting": {
        "algorithm": "gradient_boosting",
        "params": {"n_trees": 3},
        "target": "monthly income",
        "exclude": ["y"],
    },
}


@pytest.mark.parametrize("kind", [*TRAININGS, "bare", "measured"])
def test_an_export_is_imported_whole(request, api, client, dataset, kind):
    model = api.train(dataset, **TRAININGS[kind]) if kind in TRAININGS else request.getfixturevalue(kind)
    copy = api.import_model(export(client, model))
    assert (copy["origin"]["format"], copy["origin"]["model_id"]) == ("leafpath", model["id"])
    assert {name for name in model if model[name] != copy[name]} <= {
        "id",
        "job_id",
        "created_at",
        "origin",
        "dataset_id",
    }
    assert api.predict(copy, ROWS[:20], explain=["paths"]) == api.predict(model, ROWS[:20], explain=["paths"])
    for view in ("performance", "cutoffs"):
        original, copied = (client.get(f"/v1/models/{each['id']}/{view}").json() for each in (model, copy))
        assert copied | {"model_id": ""} == original | {"model_id": ""}
    assert client.get(f"/v1/models/{copy['id']}/report").status_code == 200


def test_an_export_needs_the_train_scope_and_takes_no_options(api, client, client_with_scope, measured):
    assert (
        client_with_scope("score").get(f"/v1/models/{measured['id']}/export?format=leafpath").status_code
        == 403
    )
    assert (
        "takes no options"
        in answer(api.post_import(export(client, measured), classes=["a", "b"]), 422)["detail"]
    )


def rewrite(content, name, change):
    """Return a zip file with one entry changed, and every checksum made right again."""
    result = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as archive, ZipFile(result, "w") as rewritten:
        for entry in archive.namelist():
            stored = archive.read(entry)
            if entry == name == "model.leafpath":
                stored = (body := change(stored[:-32])) + hashlib.sha256(body).digest()
            elif entry == name:
                stored = change(stored)
            rewritten.writestr(entry, stored)
    return result.getvalue()


def test_an_export_is_refused_before_its_arrays_outgrow_the_limit(client, measured):
    def with_many_zeros(stored):
        return stored[: stored.index(b"\x93NUMPY")] + b"".join(dump_array(np.zeros(2**21)))

    forged = rewrite(export(client, measured), "model.leafpath", with_many_zeros)
    assert len(forged) < 2**23
    with pytest.raises(InvalidInput, match="MAX_MODEL_SIZE"):
        read_archive(forged, Settings(max_model_size=2**23))


def test_a_forged_export_is_refused_or_can_be_served(api, client, dataset):
    content, random, n_served = export(client, api.train(dataset, **TRAININGS["cart"])), Random(0), 0
    arrays = ZipFile(io.BytesIO(ZipFile(io.BytesIO(content)).read("reference.npz"))).namelist()

    def damage(stored):
        at = random.randrange(len(stored))
        return stored[:at] + bytes([random.choice(b"\0\1\2\x7f\xff019-")]) + stored[at + 1 :]

    def damage_array(stored):
        return rewrite(stored, random.choice(arrays), damage)

    changes = [("model.leafpath", damage)] * 4 + [("leafpath.json", damage), ("reference.npz", damage_array)]
    for forged in [content[:-30], damage(content), *(rewrite(content, *change) for change in changes * 20)]:
        try:
            with refusing_damage():
                model = read_archive(forged, SETTINGS).model
        except InvalidInput:
            continue
        assert_serves(model)
        n_served += 1
    assert 0 < n_served < 100
