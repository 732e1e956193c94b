"""`leafpath serve --demo`, the examples of its docs page, and the example script."""

import json
import re
import subprocess
import sys

import pytest

from app.demo.loans import loans_csv
from tests.api import answer
from tests.backends import find_program
from tests.servers import ADMIN_KEY, ROOT, environment, wait_until


def wait_for_greeting(server, number=1):
    wait_until(lambda: server.log.count("curl ") >= number or "could not" in server.log)
    assert "could not" not in server.log, server.log


@pytest.fixture(scope="module")
def demo(start_module_server):
    server = start_module_server("--demo", admin_key=None)
    wait_for_greeting(server)
    server.client = server.client_with(re.search(r"Key: +(\S+)", server.log)[1])
    return server


def try_it_out(client, document, address, method):
    """Send what the docs page fills in. The reader picks the file of an upload."""
    operation = document["paths"][address][method]
    in_path = {
        each["name"]: each["example"] for each in operation.get("parameters", []) if each["in"] == "path"
    }
    content = operation.get("requestBody", {}).get("content", {})
    body = {}
    if "multipart/form-data" in content:
        body = {"files": {"file": ("loans.csv", loans_csv())}}
    elif content:
        body = {"json": example_of(document, content["application/json"]["schema"])}
    return client.request(method, address.format(**in_path), **body)


def example_of(document, schema):
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]] | schema
    if "examples" in schema:
        return schema["examples"][0]
    if "default" in schema:
        return schema["default"]
    return {name: example_of(document, field) for name, field in schema["properties"].items()}


def test_the_first_start_explains_a_prediction_and_shows_the_way_in(demo):
    assert f"{demo.url}/docs" in demo.log
    assert re.search(r"Rule: .*credit_score", demo.log)
    tree_auc, forest_auc = map(float, re.findall(r"holdout AUC (\S+),", demo.log))
    assert 0.7 < tree_auc < 1 and 0.7 < forest_auc < 1


def test_the_curl_line_works_when_pasted(demo):
    find_program("curl")
    line = re.search(r"^curl .*", demo.log, re.MULTILINE)[0]
    shell = subprocess.run(
        line, shell=True, capture_output=True, check=True, env=environment() | {"no_proxy": "*"}
    )
    [prediction] = json.loads(shell.stdout)["predictions"]
    assert sum(prediction["votes"].values()) == 100 and prediction["paths"][0]["steps"]


@pytest.mark.parametrize("kind", ["datasets", "models", "deployments", "decisions"])
def test_the_spares_are_listed_below_the_real_things(demo, kind):
    items = answer(demo.client.get(f"/v1/{kind}", params={"limit": 1000}))["items"]
    is_spare = ["spare" in (item.get("name") or item["reference"]) for item in items]
    assert is_spare == sorted(is_spare) and is_spare[-1] and not is_spare[0]


def test_a_later_start_reuses_everything(demo):
    def stock():
        return [answer(demo.client.get(f"/v1/{kind}")) for kind in ("datasets", "models", "jobs", "keys")]

    before, greetings = stock(), demo.log.count("curl ")
    wait_for_greeting(demo.restart(), greetings + 1)
    assert stock() == before


@pytest.mark.database
def test_every_example_on_the_docs_page_runs_even_after_those_that_delete(demo):
    document = answer(demo.client.get("/openapi.json"))
    operations = [(address, method) for address, methods in document["paths"].items() for method in methods]
    for address, method in sorted(operations, key=lambda operation: operation[1] != "delete"):
        response = try_it_out(demo.client, document, address, method)
        assert response.is_success, (method, address, response.text)


def test_the_example_script_does_the_whole_job(server, tmp_path):
    (tmp_path / "loans.csv").write_bytes(loans_csv())
    command = [sys.executable, ROOT / "examples/train_and_predict.py", tmp_path / "loans.csv", "outcome"]
    env = environment(url=server.url, key=ADMIN_KEY) | {"no_proxy": "*"}
    printed = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    assert "'auc': 0." in printed and printed.count("Nearest path: ") == 3
