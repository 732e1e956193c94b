"""schemathesis over the whole OpenAPI document: no 500, and no answer outside the schema.

It takes minutes, so it runs only when named: FUZZ_CASES=200 FUZZ_SEED=1 pytest -s tests/http/fuzzing.py
Without FUZZ_CASES it sends boundary values and no random ones.
"""

import os
import subprocess
import sys
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.api import answer
from tests.cli.test_demo import wait_for_greeting
from tests.http.test_conformance import internal_errors, models_of_every_kind, upload_few_loans
from tests.servers import ADMIN_KEY, ROOT, environment

CASES, SEED = os.environ.get("FUZZ_CASES"), os.environ.get("FUZZ_SEED", "0")
MAY_NEVER_SUCCEED = {("POST", "/v1/datasets"), ("POST", "/v1/models/import")}  # a generated file is neither
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
OPTIONS = [
    *(["--max-examples", CASES] if CASES else []),
    *("--phases", "examples,coverage,fuzzing" if CASES else "examples,coverage"),
    *("--checks", ",".join(CHECKS)),
    *("--seed", SEED),
    *("--header", f"Authorization: Bearer {ADMIN_KEY}"),
    *("--request-timeout", "120"),
    *("--suppress-health-check", "all"),
    *("--generation-database", "none"),
    "--continue-on-failure",
    "--no-shrink",
]


def successes(client):
    """Return how often each operation has answered with each status below 300."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.labels["method"], sample.labels["route"], sample.labels["status"]): sample.value
        for family in families
        for sample in family.samples
        if sample.name == "leafpath_requests_total" and sample.labels["status"] < "300"
    }


def test_generated_requests_get_only_documented_answers(start_server, tmp_path):
    server = start_server("--demo", threads=1, concurrent_jobs=1)
    wait_for_greeting(server)
    client = server.client
    loans = upload_few_loans(client)
    env = environment() | {
        "FUZZ_DATASET_ID": loans,
        "SCHEMATHESIS_HOOKS": "tests.http.fuzzing_hooks",
        "PYTHONPATH": str(ROOT),
        "FUZZ_MODEL_IDS": " ".join(models_of_every_kind(client, loans)),
        "FUZZ_SEED": SEED,
        "no_proxy": "*",
    }
    before = successes(client)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *OPTIONS]
    assert subprocess.run(command, env=env, cwd=tmp_path).returncode == 0, server.log[-5000:]

    reached = {kind[:2] for kind, count in successes(client).items() if count > before.get(kind, 0)}
    paths = answer(client.get("/openapi.json"))["paths"]
    operations = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    assert operations - reached <= MAY_NEVER_SUCCEED
    assert internal_errors(client) == []
