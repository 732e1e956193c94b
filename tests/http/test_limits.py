"""Limits that span the service. Those on files and on scoring are tested with their features."""

import json
import re
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.errors import InvalidInput, TooLarge
from app.http.body_limits import check_json_limits
from app.settings import PREFIX, Settings
from tests.api import Api, answer
from tests.servers import ROOT

JSON = {"Content-Type": "application/json"}
SMALL = {"x": [0.5, 1.5, 2.5] * 20, "y": ["a", "b"] * 30}


@pytest.fixture(scope="module")
def strict(start_module_server):
    return Api(start_module_server(threads=2, max_classes=3, max_trees=600, max_job_memory="600MiB").client)


def refusal(response, status):
    body = answer(response, status)
    return body.get("detail") or body["error"]


def test_each_limit_is_documented_once():
    rows = [
        (page.name, name)
        for page in (ROOT / "docs").glob("*.md")
        for name in re.findall(rf"^\| `{PREFIX}(MAX_\w+)`", page.read_text(), re.MULTILINE)
    ]
    limits = [("limits.md", name.upper()) for name in Settings.model_fields if name.startswith("max_")]
    assert sorted(rows) == sorted(limits)


def test_classes_and_trees_are_limited_by_name(strict):
    data = strict.upload(SMALL | {"three": list("abc") * 20, "four": list("abcd") * 15})
    assert "LEAFPATH_MAX_CLASSES" in refusal(strict.post_model(data, target="four"), 422)
    forest = {"target": "three", "algorithm": "random_forest"}
    for n_trees in (601, 2**63):
        too_many = strict.post_model(data, params={"n_trees": n_trees}, **forest)
        assert "LEAFPATH_MAX_TREES" in refusal(too_many, 422)
    assert strict.train(data, params={"n_trees": 600}, **forest)["size"]["trees"] == 600


def test_a_forest_is_refused_only_if_its_data_would_make_it_too_large(strict):
    x, z, noise = np.random.default_rng(0).normal(size=(3, 30_000)).round(4)
    data = strict.upload({"x": x, "z": z, "plain": x > 0, "noisy": noise > 0})
    forest = {"algorithm": "random_forest", "features": ["x", "z"]}
    in_full = {"n_trees": 600, "min_samples_split": 2}
    jobs = answer(strict.client.get("/v1/jobs"))["items"]

    detail = refusal(strict.post_model(data, target="noisy", params=in_full, **forest), 413)
    assert re.search(r"about [\d.]+ [MG]iB of memory; the limit is 600 MiB.*LEAFPATH_MAX_JOB_MEMORY", detail)
    assert answer(strict.client.get("/v1/jobs"))["items"] == jobs
    strict.train(data, target="plain", params=in_full, **forest)
    strict.train(data, target="noisy", params=in_full | {"min_samples_split": 500}, **forest)


def test_a_worker_refuses_what_only_its_own_memory_cannot_hold(start_server):
    server = start_server("--no-worker")
    model = answer(Api(server.client).post_model(SMALL), 202)
    server.env["LEAFPATH_MAX_JOB_MEMORY"] = "100MiB"
    worker = server.spawn("worker")
    try:
        job = answer(server.client.get(f"/v1/jobs/{model['job_id']}", params={"wait": 120}))
    finally:
        worker.kill()
        worker.wait()
    assert job["status"] == "failed"
    assert "the limit is 100 MiB" in job["error"]


@pytest.mark.database
def test_a_full_queue_refuses_jobs_until_there_is_room(start_server):
    api = Api(start_server("--no-worker", max_queued_jobs=2).client)
    data = api.upload(SMALL)
    first, _ = (answer(api.post_model(data), 202) for _ in range(2))
    refused = api.post_model(data)
    assert "LEAFPATH_MAX_QUEUED_JOBS" in refusal(refused, 429)
    assert refused.headers["retry-after"] == "10"
    answer(api.client.post(f"/v1/jobs/{first['job_id']}/cancel"))
    answer(api.post_model(data), 202)


def test_a_key_past_its_rate_waits_and_others_do_not(start_server):
    server = start_server("--no-worker", max_request_rate=0.5)
    key = answer(server.client.post("/v1/keys", json={"name": "backend"}), 201)["key"]
    for address in ("/v1/jobs", "/v2"):
        responses = (server.client.get(address) for _ in range(20))
        refused = next(response for response in responses if response.is_error)
        assert "LEAFPATH_MAX_REQUEST_RATE" in refusal(refused, 429)
    answer(server.client_with(key).get("/v2"))
    answer(server.client.get("/healthz"))
    assert refused.headers["retry-after"] in ("1", "2")
    time.sleep(int(refused.headers["retry-after"]))
    answer(server.client.get("/v1/jobs"))


def repeated(item, size=30 * 2**20):
    return b"[" + (item + b",") * (size // (len(item) + 1)) + item + b"]"


@pytest.mark.skipif(sys.platform != "linux", reason="it caps another process's memory")
def test_outsize_json_is_refused_by_name_under_a_cap_on_memory(start_server):
    server = start_server("--no-worker")
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    cap = int(re.search(r"VmData:\s+(\d+)", status)[1]) * 1024 + 500 * 2**20
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))

    def refuse(address, content, status):
        return refusal(server.client.post(address, content=content, headers=JSON), status)

    for address in ("/v1/models", "/v1/models/0/predictions", "/v2/models/0/infer"):
        assert "LEAFPATH_MAX_JSON_OBJECTS" in refuse(address, repeated(b"{}"), 413)
        assert "LEAFPATH_MAX_JSON_SIZE" in refuse(address, repeated(b"0", 33 * 2**20), 413)
        assert "LEAFPATH_MAX_JSON_DEPTH" in refuse(address, b"[" * 100_000, 400 if "v2" in address else 422)
        assert re.search("LEAFPATH_MAX_(JSON|OPTION)_VALUES", refuse(address, repeated(b"0"), 413))
    for field in (b"rows", b"explain"):  # millions of faults, and within every limit
        content = b'{"%b": %b}' % (field, repeated(b"0", 8 * 2**20))
        assert f"{field.decode()}.0" in refuse("/v1/models/0/predictions", content, 422)


def depth(value):
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if items is None else 1 + max(map(depth, items), default=0)


TRICKY = st.text('[]{},"\\a', max_size=40)
VALUES = st.recursive(TRICKY, lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner), max_leaves=12)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(VALUES)
def test_nesting_is_measured_whatever_the_strings_hold(value):
    body, deepest = json.dumps([value]).encode(), depth([value])
    check_json_limits(body, Settings.model_construct(max_json_depth=deepest))
    with pytest.raises(InvalidInput):
        check_json_limits(body, Settings.model_construct(max_json_depth=deepest - 1))


def test_commas_in_strings_are_no_values():
    body = json.dumps(['a,"b",\\', "c,d", ","]).encode()
    check_json_limits(body, Settings(max_json_values=3))
    with pytest.raises(TooLarge):
        check_json_limits(body, Settings(max_json_values=2))


def test_the_smallest_sample_fraction_trains(strict):
    params = {"sample_fraction": 5e-324, "min_samples_split": 2}
    assert strict.train(SMALL, algorithm="random_forest", params=params)["size"]["nodes"] == 100
