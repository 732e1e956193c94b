"""Metrics, request ids and logs."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api import Api, answer
from tests.servers import ADMIN_KEY, wait_until

PREDICTIONS = "/v1/models/{model_id}/predictions"


def scrape(client):
    """`value(name, **labels)` is the sum of the samples that match."""
    text = client.get("/metrics").raise_for_status().text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def value(name, **labels):
        found = [
            each.value for each in samples if each.name == name and labels.items() <= each.labels.items()
        ]
        return sum(found) if found else None

    return text, value


def log_lines(server, **wanted):
    entries = [json.loads(line) for line in server.log.splitlines() if line.startswith("{")]
    return [entry for entry in entries if wanted.items() <= entry.items()]


@pytest.mark.database
def test_metrics_count_what_happened_under_labels_that_hold_no_ids(start_server):
    client = start_server().client
    api = Api(client)
    model = api.train({"x": [1, 2] * 60, "y": ["good", "bad"] * 60})
    api.predict(model, [{"x": 1}] * 3)
    answer(api.post_rows(model, [{"x": "many"}]), 422)
    tensor = {"name": "x", "shape": [2], "datatype": "FP64", "data": [1, 2]}
    answer(client.post(f"/v2/models/{model['id']}/infer", json={"inputs": [tensor]}))
    terms = {
        "model_id": model["id"],
        "bad_class": "bad",
        "policy": {"approve_below": 0.2, "decline_from": 0.6},
        "accept": ["leakage"],
    }
    answer(client.put("/v1/deployments/a-secret", json=terms))
    for key, x in [("first", 2), ("first", 2), ("second", 1)]:
        body, headers = {"applicant": {"x": x}}, {"Idempotency-Key": key}
        answer(client.post("/v1/deployments/a-secret/decisions", json=body, headers=headers), 201)
    client.get("/a-secret?a-secret")
    client.request("PROPFIND", "/healthz")

    text, value = scrape(client)
    assert model["id"] not in text and "a-secret" not in text and "PROPFIND" not in text
    for status in ("200", "422"):
        assert value("leafpath_requests_total", method="POST", route=PREDICTIONS, status=status) == 1
    assert value("leafpath_requests_total", route="/v1/models/{model_id}") == 1
    assert value("leafpath_requests_total", route="other", status="404") == 1
    assert value("leafpath_request_duration_seconds_bucket", route=PREDICTIONS, le="30.0") == 2
    assert value("leafpath_request_duration_seconds_count", route=PREDICTIONS) == 2
    assert 0 < value("leafpath_request_duration_seconds_sum", route=PREDICTIONS) < 60
    assert value("leafpath_rows_scored_total", interface="predictions") == 3
    assert value("leafpath_rows_scored_total", interface="inference_protocol") == 2
    outcomes = [value("leafpath_decisions_total", outcome=each) for each in ("approve", "refer", "decline")]
    assert outcomes == [1, 0, 1]
    assert (value("leafpath_jobs", status="succeeded"), value("leafpath_jobs", status="failed")) == (1, 0)
    assert value("leafpath_model_cache_models") == value("leafpath_model_cache_loads_total") == 1
    assert value("leafpath_model_cache_bytes") > 0


@pytest.mark.parametrize(
    "address", ["/healthz", "/nothing", "/v1/models/0/predictions", "/v2/models/0/infer"]
)
def test_a_sane_request_id_is_echoed_and_any_other_replaced(client, address):
    def answered(**headers):
        return client.post(address, headers=headers).headers["x-request-id"]

    assert answered(**{"X-Request-ID": "loan-7:retry/2"}) == "loan-7:retry/2"
    made = [answered(), *(answered(**{"X-Request-ID": odd}) for odd in ("", 'a "b"', "a" * 129))]
    assert len(set(made)) == 4 and all(re.fullmatch("[0-9a-f]{32}", each) for each in made)


def test_a_problem_is_logged_with_its_request_id_and_without_the_callers_text(start_server):
    server = start_server("--no-worker")
    with server.database().write() as session:
        session.connection().exec_driver_sql("DROP TABLE datasets")
    server.client.get("/v1/keys", headers={"X-Request-ID": "fine"})
    refused = server.client.get("/v1/jobs/applicant-4711?applicant-4711=1")
    failed = server.client.get("/v1/datasets/applicant-4711")

    [line] = wait_until(lambda: log_lines(server, request_id=refused.headers["x-request-id"]))
    assert {
        "level": "info",
        "method": "GET",
        "route": "/v1/jobs/{job_id}",
        "status": 422,
    }.items() <= line.items()
    wait_until(lambda: log_lines(server, status=failed.status_code))
    cause, summary = log_lines(server, request_id=failed.headers["x-request-id"], level="error")
    assert "OperationalError" in cause["traceback"] and summary["route"] == "/v1/datasets/{dataset_id}"
    assert not log_lines(server, request_id="fine")
    assert "applicant-4711" not in server.log and ADMIN_KEY not in server.log


def test_the_access_log_has_every_request(start_server):
    server = start_server("--no-worker", access_log=True)
    server.client.get("/v1/keys?limit=1", headers={"X-Request-ID": "fine"})
    [line] = wait_until(lambda: log_lines(server, request_id="fine"))
    assert (line["route"], line["status"]) == ("/v1/keys", 200)
