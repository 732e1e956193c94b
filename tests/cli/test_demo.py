"""`leafpath serve --demo`, the examples of its docs page, and the example script."""

import json
import re
import subprocess
import sys
from itertools import combinations

import pytest

from app.demo.loans import loans_csv
from app.predictions.schemas import EXAMPLE_APPLICANT
from tests.api import Api, answer, to_csv
from tests.backends import find_program
from tests.http.examples import example_of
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
    required = [each for each in operation.get("parameters", []) if each.get("required")]
    in_path, in_query = (
        {each["name"]: each["example"] for each in required if each["in"] == place}
        for place in ("path", "query")
    )
    content = operation.get("requestBody", {}).get("content", {})
    body = {}
    if address.endswith("/import"):
        model_id = document["paths"]["/v1/models/{model_id}/pictures/pruning"]["get"]["parameters"][0][
            "example"
        ]
        body = {
            "files": {
                "file": client.get(f"/v1/models/{model_id}/export", params={"format": "leafpath"}).content
            }
        }
    elif "multipart/form-data" in content:
        body = {"files": {"file": ("loans.csv", loans_csv())}}
    elif content:
        body = {"json": example_of(document, content["application/json"]["schema"])}
    return client.request(method, address.format(**in_path), params=in_query, **body)


def test_the_first_start_explains_a_prediction_and_shows_the_way_in(demo):
    assert f"{demo.url}/docs" in demo.log
    assert re.search(r"Rule: .*credit_score", demo.log)
    assert [0.7 < float(auc) < 1 for auc in re.findall(r"holdout AUC (\S+),", demo.log)] == [True] * 3


def test_the_counter_offer_of_the_first_start_is_approved(demo):
    reference = re.search(r"decision on (\S+) is 'decline'", demo.log)[1]
    amount = int(re.search(r"it would approve ([\d,]+) ", demo.log)[1].replace(",", ""))
    [decline] = answer(demo.client.get("/v1/decisions", params={"reference": reference}))["items"]
    body = {"applicant": decline["applicant"] | {"loan_amount": amount}}
    offered = demo.client.post("/v1/deployments/loans/decisions?dry_run=true", json=body)
    assert answer(offered)["outcome"] == "approve"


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
    def list_resources():
        return [answer(demo.client.get(f"/v1/{kind}")) for kind in ("datasets", "models", "jobs", "keys")]

    before, greetings = list_resources(), demo.log.count("curl ")
    wait_for_greeting(demo.restart(), greetings + 1)
    assert list_resources() == before


def test_the_declined_applicant_is_not_approved_by_leaving_two_fields_out(demo):
    def decide(applicant):
        body = {"applicant": applicant}
        return demo.client.post("/v1/deployments/loans/decisions", json=body).raise_for_status().json()

    assert decide(EXAMPLE_APPLICANT)["outcome"] == "decline"
    for fields in combinations(EXAMPLE_APPLICANT, 2):
        assert decide(EXAMPLE_APPLICANT | dict.fromkeys(fields))["outcome"] != "approve", fields


@pytest.mark.database
def test_every_example_on_the_docs_page_runs_twice_and_in_either_order(demo):
    document = answer(demo.client.get("/openapi.json"))
    operations = [(address, method) for address, methods in document["paths"].items() for method in methods]
    deletions = [operation for operation in operations if operation[1] == "delete"]
    others = [operation for operation in operations if operation not in deletions]
    review = ("/v1/decisions/{decision_id}/review", "post")
    for address, method in [*deletions, *others, *(each for each in reversed(others) if each != review)]:
        response = try_it_out(demo.client, document, address, method)
        assert response.is_success, (method, address, response.text)
    assert try_it_out(demo.client, document, *review).status_code == 409  # a review is final
    greetings = demo.log.count("curl ")
    wait_for_greeting(demo.restart(), greetings + 1)
    document = answer(demo.client.get("/openapi.json"))
    for address, method in reversed(deletions):
        statuses = [try_it_out(demo.client, document, address, method).status_code for _ in range(2)]
        assert statuses[0] < 300 and statuses[1] in (statuses[0], 404), address


def test_no_example_changes_the_live_deployment_or_makes_up_a_repayment(demo):
    def on_record():
        query = {"deployment": "loans", "limit": 1000}
        decisions = answer(demo.client.get("/v1/decisions", params=query))["items"]
        real = [each for each in decisions if not (each["reference"] or "").startswith("spare")]
        return {each["id"]: (each["outcome"], each["final_outcome"], each["went_bad"]) for each in real}

    document, before = answer(demo.client.get("/openapi.json")), on_record()
    deployment = answer(demo.client.get("/v1/deployments/loans"))
    for address, methods in document["paths"].items():
        for method in methods.keys() & {"put", "post"}:
            if "202" not in methods[method]["responses"]:
                try_it_out(demo.client, document, address, method)
    assert answer(demo.client.get("/v1/deployments/loans")) == deployment
    assert before.items() <= on_record().items()
    assert {went_bad for outcome, _, went_bad in before.values() if outcome == "decline"} == {None}


def test_a_start_leaves_alone_what_a_user_made_under_the_names_of_the_demo(demo):
    client, api = demo.client, Api(demo.client)
    table = to_csv({"x": [1, 2, 3, 4, 5] * 80, "outcome": ["good", "good", "bad", "bad"] * 100})
    for dataset in answer(client.get("/v1/datasets"))["items"]:
        if dataset["name"] == "demo loans":
            wait_until(lambda dataset=dataset: client.delete(f"/v1/datasets/{dataset['id']}").is_success)
    own = answer(client.post("/v1/datasets", files={"file": table}, data={"name": "demo loans"}), 201)
    model = api.train(own["id"], target="outcome", name="demo tree")
    body = {
        "model_id": model["id"],
        "bad_class": "bad",
        "policy": {"approve_below": 0.1, "decline_from": 0.2},
    }
    for name in ("loans", "spare"):
        client.put(f"/v1/deployments/{name}", json=body).raise_for_status()

    def of_the_user():
        paths = ("deployments/{}", "decisions?deployment={}&limit=1000")
        return [
            answer(client.get(f"/v1/{path.format(name)}")) for path in paths for name in ("loans", "spare")
        ]

    before, greetings = of_the_user(), demo.log.count("curl ")
    wait_for_greeting(demo.restart(), greetings + 1)
    assert of_the_user() == before
    assert "deployed as 'loans-2'" in demo.log
    document = client.get("/openapi.json").text
    assert not re.search(f'"example":"(loans|spare|{model["id"]}|{own["id"]})"', document)


def test_the_key_is_printed_even_if_the_demo_cannot_be_set_up(start_server):
    server = start_server("--demo", "--no-worker", max_upload_size=1000)
    wait_until(lambda: ADMIN_KEY in server.log.partition("could not be set up")[2])


def test_the_example_script_does_the_whole_job(server, tmp_path):
    (tmp_path / "loans.csv").write_bytes(loans_csv())
    command = [sys.executable, ROOT / "examples/train_and_predict.py", tmp_path / "loans.csv", "outcome"]
    env = environment(url=server.url, key=ADMIN_KEY) | {"no_proxy": "*"}
    printed = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    assert "'auc': 0." in printed and printed.count("Nearest path: ") == 3
