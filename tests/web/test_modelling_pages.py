"""The console's forms of datasets, models and keys, by plain posts."""

import csv
import json
import re

import numpy as np
import pytest

from tests.api import answer, to_csv
from tests.models.importing.sources import example_trees
from tests.servers import wait_for_job
from tests.web.books import plain_book
from tests.web.visitor import faults, words

FORM = {"target": "y", "algorithm": "cart", "holdout": "random", "holdout.percent": "20"}
STATUSES = {"target": "status", "status-status/Paid": "good", "status-status/Charged%20off": "bad"}


@pytest.fixture(scope="module")
def dataset_id(api):
    book, rows = plain_book(), np.arange(400)
    status = np.where(rows % 10 == 0, "Current", np.where(book["y"] == "bad", "Charged off", "Paid"))
    extra = {"loan_id": [f"L{row}" for row in rows], "year": 2020 + rows % 4, "status": status}
    return api.upload(book | extra | {"grade": np.array(["B", "A", "C"])[rows % 3]})


def made(response):
    """Return the id of what a post made."""
    assert response.status_code == 303, faults(response)
    return response.headers["location"].rpartition("/")[2]


def finished(api, model_id):
    wait_for_job(api.client, api.model({"id": model_id})["job_id"])
    return api.model({"id": model_id})


def test_every_control_of_the_training_form_reaches_the_model(api, console, dataset_id):
    form = {
        **(FORM | STATUSES),
        "algorithm": "gradient_boosting",
        "gradient_boosting.n_trees": "3",
        "cart.cp": "not read",
        "gradient_boosting.learning_rate": ",5",
        "exclude": ["y"],
        "group_column": "false",
        "seed": "7",
        "holdout": "time",
        "holdout.column": "year",
        "holdout.from": "2023",
        "where.1.feature": "income",
        "where.1.operator": ">=",
        "where.1.threshold": "2,5",
        "where.0": "",
        "category_order.0.key": "grade",
        "category_order.0.value": "C\r\nB\r\nA\r\n",
        "monotone.0.key": "grade",
        "monotone.0.value": "decreasing",
        "prepare.0.step": "missing",
        "prepare.0.columns": ["income", "debt"],
        "prepare.0.values": "99",
        "prepare.0.method": "mean",
        "prepare.2.step": "map",
        "prepare.2.columns": "housing",
        "prepare.2.map.0.key": "own",
        "prepare.2.map.0.value": "owner",
        "class_weight.0.key": "bad",
        "class_weight.0.value": "2",
        "costs.0.key": "bad",
        "costs.0.value.0.key": "good",
        "costs.0.value.0.value": "5",
    }
    model = finished(api, made(console.post(f"/console/datasets/{dataset_id}/train", data=form)))
    assert model["target_map"] == {"good": ["Paid"], "bad": ["Charged off"]}
    assert (model["positive_class"], model["seed"], model["monotone"]) == ("bad", 7, {"grade": "decreasing"})
    assert (model["params"]["n_trees"], model["params"]["learning_rate"]) == (3, 0.5)
    assert (model["holdout"]["column"], model["holdout"]["from"]) == ("year", 2023)
    assert [each["threshold"] for each in model["where"]] == [2.5]
    assert model["category_order"] == {"grade": ["C", "B", "A"]}
    assert [each["step"] for each in model["prepare"]] == ["missing", "missing", "map"]
    assert (model["class_weight"]["bad"], model["costs"]["bad"]["good"]) == (2, 5)
    for page in "", "/report":
        shown = words(console.get(f"/console/models/{model['id']}{page}"))
        assert "It divides the holdout year It looks like an id loan_id On request y" in shown
        assert "Counted as bad Charged off Only rows where income is at least 2.5" in shown


@pytest.mark.parametrize(
    ("changes", "key", "message"),
    [
        ({"target": "income", "algorithm": "c50"}, "algorithm", "“C5.0 model” predicts only classes"),
        (
            {"exclude": ["income", "debt", "housing", "year", "status", "grade"]},
            "exclude",
            "No column is left",
        ),
        ({"cart.max_depth": "0"}, "cart.max_depth", "This must be at least 1."),
        ({"cart.cv_folds": "1"}, "cart.cv_folds", "2 or more “Pruning folds”"),
        ({"cross_validation.folds": "2.5"}, "cross_validation.folds", "Type a whole number."),
        ({"holdout.percent": "100"}, "holdout.percent", "below 100"),
        ({"holdout": "time", "holdout.column": "year"}, "holdout.from", "Fill this in."),
        (
            {"holdout": "time", "holdout.column": "year", "holdout.from": "2030"},
            "holdout.from",
            "“Hold out from”",
        ),
        ({"target": "status", "status-status/Paid": "good"}, "target_map", "one as bad"),
        ({"where.3.feature": "debt", "where.3.operator": "<"}, "where.3.threshold", "needs “Number or date”"),
        ({"monotone.1.key": "debt"}, "monotone.1.value", "Choose one."),
        ({"monotone.1.key": "debt", "monotone.1.value": "increasing"}, "positive_class", "“Positive class”"),
        ({"prepare.1.step": "pool", "prepare.1.columns": "grade"}, "prepare.1.min_rows", "Fill this in."),
        ({"prepare.1.step": "fill", "prepare.1.columns": "debt"}, "prepare.1.method", "either a “Method”"),
    ],
)
def test_a_mistake_in_training_is_marked_at_its_control(console, dataset_id, changes, key, message):
    refused = console.post(f"/console/datasets/{dataset_id}/train", data=FORM | changes | {"name": "kept"})
    assert refused.status_code == 422 and 'value="kept"' in refused.text
    assert list(faults(refused)) == [key] and message in faults(refused)[key]


def test_reading_options_that_cannot_be_typed_have_words(console, client):
    form = {"separator": "tab", "quote": "none", "types.0.key": "a", "types.0.value": "categorical"}
    files = {"file": ("t.txt", b'a\tb\n1\t"x\n2\ty\n')}
    dataset = answer(
        client.get(f"/v1/datasets/{made(console.post('/console/datasets', data=form, files=files))}")
    )
    assert (dataset["options"]["separator"], dataset["options"]["quote"]) == ("\t", "")
    assert dataset["columns"][0]["type"] == "categorical"


def test_a_model_is_imported_with_reference_data(api, console):
    book = {
        "income": np.arange(60) * 1000,
        "home": ["own", "rent"] * 30,
        "status": ["Paid", "Lost", "Open"] * 20,
    }
    form = {"options.dataset_id": api.upload(book), "options.target": "status"}
    form |= {"status-status/Paid": "good", "status-status/Lost": "bad"}
    files = {"file": ("trees.json", json.dumps(example_trees()))}
    assert list(faults(console.post("/console/models/import", files={"file": ("a", b"no model")}))) == [
        "file"
    ]
    typo = {
        "options.where.2.feature": "home",
        "options.where.2.operator": "in",
        "options.where.2.values": "rnt",
    }
    assert "Condition 1 : 'home' has no category 'rnt'" in words(
        console.post("/console/models/import", data=form | typo, files=files)
    )
    model = finished(api, made(console.post("/console/models/import", data=form, files=files)))
    assert model["metrics"]["holdout"]["rows"] == 40
    assert "It was imported" in words(console.get(f"/console/models/{model['id']}"))


def test_a_file_is_scored_and_downloaded_and_then_all_is_deleted(api, client, console):
    model = api.train(plain_book(), params={"max_depth": 2})
    rows = {"ref": ["a", "b"], "income": [5, 90], "debt": [95, 5], "housing": ["own", "rent"]}
    address = f"/console/models/{model['id']}"
    scored_id = made(console.post(f"{address}/score", files={"file": ("new.csv", to_csv(rows))}))
    batch_id = made(console.post(f"{address}/score/{scored_id}", data={"keep_columns": "ref"}))
    wait_for_job(client, answer(client.get(f"/v1/batch-predictions/{batch_id}"))["job_id"])
    download = console.get(f"/console/results/{batch_id}/file")
    assert download.headers["content-disposition"].startswith("attachment")
    lines = list(csv.DictReader(download.text.splitlines()))
    assert [(line["ref"], line["prediction"]) for line in lines] == [("a", "bad"), ("b", "good")]
    assert "rule" not in lines[0]

    evaluation_id = made(
        console.post(
            "/console/comparisons", data={"model_ids": model["id"], "dataset_id": model["dataset_id"]}
        )
    )
    wait_for_job(client, answer(client.get(f"/v1/evaluations/{evaluation_id}"))["job_id"])
    results = [f"/console/results/{batch_id}", f"/console/comparisons/{evaluation_id}"]
    for page in address, f"/console/datasets/{scored_id}", *results:
        assert "for good" in console.get(f"{page}/delete").text
        assert console.get(page).status_code == 200
        assert console.post(f"{page}/delete").status_code == 303
        assert console.get(page).status_code == 404


def test_a_deployed_model_and_its_dataset_are_kept(console, hostile):
    model = f"/console/models/{hostile['cart']['id']}/delete"
    assert "A version of the deployment hostile uses it" in words(console.get(model))
    assert console.post(model).status_code == 409
    assert "needs an admin key" in words(console.get(f"/console/datasets/{hostile['dataset_id']}/delete"))


def test_a_comparison_tells_namesakes_apart_and_marks_the_best(api, client, console, dataset_id):
    features = ["income", "debt"], ["housing"]
    good, poor = (api.train(dataset_id, target="y", name="twin", features=each)["id"] for each in features)
    address = "/console/comparisons"
    evaluation_id = made(console.post(address, data={"model_ids": [poor, good], "dataset_id": dataset_id}))
    wait_for_job(client, answer(client.get(f"/v1/evaluations/{evaluation_id}"))["job_id"])
    shown = words(console.get(f"{address}/{evaluation_id}"))
    assert f"Figure twin ({good[-6:]}) twin ({poor[-6:]})" in shown
    assert f"AUC twin ({good[-6:]}) -0." in shown
    assert re.search(r"Log loss lower is better best [\d.]+ [\d.]+ Brier", shown)
    assert f"rows of {answer(client.get(f'/v1/datasets/{dataset_id}'))['name']}" in shown


def test_a_key_is_shown_once_is_audited_and_can_be_revoked(server, client, console):
    assert faults(console.post("/console/keys", data={"name": "a\tb"})).keys() == {"name"}
    created = console.post("/console/keys", data={"name": "officer", "scope": "review"})
    [secret] = re.findall(r"lp_[\w-]+", console.get(created.headers["location"]).text)
    assert secret not in console.get("/console/keys").text + server.log + created.headers["location"]
    [entry] = answer(client.get("/v1/audit", params={"action": "key.created", "limit": 1}))["items"]
    assert entry["actor"]["name"] == "LEAFPATH_ADMIN_KEY"
    with server.client_with(secret) as officer:
        assert officer.get("/v1/decisions").status_code == 200
        assert "Revoke the key “officer”?" in words(console.get(f"/console/keys/{entry['subject']}/revoke"))
        console.post(f"/console/keys/{entry['subject']}/revoke")
        assert officer.get("/v1/decisions").status_code == 401
