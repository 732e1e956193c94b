"""Tests of batch predictions."""

import csv
import io

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.api import answer, to_rows


def applicants(n_rows, jobs):
    rng = np.random.default_rng(n_rows)
    income, job = rng.lognormal(size=n_rows).round(3), rng.integers(len(jobs), size=n_rows)
    loss = income + job + rng.normal(size=n_rows)
    return {
        "net.income": np.where(rng.random(n_rows) < 0.1, None, income),
        "job": np.array(jobs, dtype=object)[job],
        "loss": loss,
        "y": np.where(loss > 3, "bad", "good"),
    }


def read_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


@pytest.fixture(scope="module")
def train(api):
    dataset = api.upload(applicants(500, ["clerk", "cook", None]))
    return lambda **request: api.train(dataset, features=["net.income", "job"], **request)


@pytest.mark.parametrize(
    ("n_rows", "request_"),
    [
        (17_000, {}),
        (300, {"algorithm": "random_forest", "costs": {"bad": {"good": 3}}}),
        (300, {"algorithm": "random_forest", "target": "loss"}),
    ],
)
def test_a_batch_gives_what_the_json_route_does(api, train, n_rows, request_):
    model, columns = train(**request_), applicants(n_rows, ["clerk", "cook", None, "pilot"])
    dataset = api.upload(columns)
    expected = [
        {
            "prediction": row["prediction"],
            **{f"probability_{name}": share for name, share in row.get("probabilities", {}).items()},
            "rule": row["paths"][0]["rule"],
            "notices": " ".join(
                ": ".join(filter(None, (each["field"], each["message"]))) for each in row["notices"]
            )
            or None,
        }
        for row in api.predict(model, to_rows(columns), max_paths=1)
    ]
    assert (
        pq.read_table(io.BytesIO(api.score_batch(model, dataset, format="parquet"))).to_pylist() == expected
    )
    for cells, row in zip(read_csv(api.score_batch(model, dataset)), expected, strict=True):
        assert {name: type(row[name])(cell) if cell else None for name, cell in cells.items()} == row


def test_kept_columns_come_back_as_they_were_and_never_clash(api, train):
    kept = {
        "id": ["1234567890123456789", None],
        "zip": ["01234", "99999"],
        "Prediction": ["=1+1", 'say "é", <b>'],
        "input_prediction": ["a", "b"],
    }
    dataset = api.upload({"JOB": ["cook", "clerk"], "net.income": [1, 2], **kept})
    first, second = read_csv(
        api.score_batch(train(target="loss"), dataset, keep_columns=list(kept), explain=[])
    )

    assert list(first) == ["id", "zip", "input_input_Prediction", "input_prediction", "prediction", "notices"]
    assert list(first.values())[:3] == ["1234567890123456789", "01234", "'=1+1"]
    assert list(second.values())[:3] == ["", "99999", 'say "é", <b>']


@pytest.mark.parametrize(
    ("columns", "request_", "words"),
    [
        ({"net.income": [1, 2], "jobs": ["a", "b"]}, {}, "no column 'job'"),
        ({"net.income": ["low", "high"], "job": ["a", "b"]}, {}, "can't be read"),
        ({"net.income": [1, 2], "job": ["a", "b"]}, {"keep_columns": ["jb"]}, "Did you mean 'job'?"),
    ],
)
def test_a_batch_that_cannot_run_is_refused_at_once(api, train, columns, request_, words):
    assert words in answer(api.post_batch(train(), api.upload(columns), **request_), 422)["detail"]


@pytest.mark.database
def test_a_batch_is_listed_outlives_its_model_and_goes_with_its_file(
    api, client, server, train, wait_for_job
):
    model = train()
    response = api.post_batch(model, model["dataset_id"])
    address, job_id = response.headers["Location"], answer(response, 202)["job_id"]
    wait_for_job(job_id)
    batch = answer(client.get(address))

    assert (batch["status"], batch["rows"]) == ("succeeded", 500)
    assert answer(client.get("/v1/batch-predictions"))["items"][0] == batch
    assert client.delete(f"/v1/models/{model['id']}").status_code == 204
    assert len(read_csv(client.get(batch["result_url"]).content)) == 500
    assert client.delete(address).status_code == 204
    assert client.get(batch["result_url"]).status_code == 404
    assert not (server.data_dir / "files/jobs" / job_id).exists()


@pytest.mark.database
def test_a_running_batch_holds_its_model_and_can_be_cancelled(api, client, train):
    model = train(algorithm="random_forest", params={"n_trees": 3000})
    batch = answer(api.post_batch(model, api.upload(applicants(30_000, ["cook"]))), 202)

    assert client.delete(f"/v1/models/{model['id']}").status_code == 409
    assert "Wait for it" in answer(client.get(batch["result_url"]), 409)["detail"]
    answer(client.post(f"/v1/jobs/{batch['job_id']}/cancel"))
    assert "cancelled" in answer(client.get(batch["result_url"]), 409)["detail"]
