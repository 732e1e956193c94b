"""Steps over many categories are short and true, and an answer is bounded by its bytes."""

import csv
import io

import numpy as np
import orjson
import pytest
from sqlalchemy import update

from app.lending.decisions.tables import BodyRecord, DecisionRecord
from tests.api import Api, answer
from tests.lending.lending import Lender

# A tree splits them into 50, which are listed, and 51, which are not.
GOOD, BAD = [f"g{number:02}" for number in range(50)], [f"b{number:02}" for number in range(51)]
SHORT_RULE = "zip in {b07, (50 more)}"
MAX_ANSWER_SIZE = 50_000


@pytest.fixture(scope="module")
def server(start_module_server):
    return start_module_server(max_answer_size=MAX_ANSWER_SIZE)


@pytest.fixture(scope="module")
def api(server):
    return Api(server.client)


@pytest.fixture(scope="module")
def model(api):
    columns = {"zip": np.repeat(GOOD + BAD, 30), "y": np.repeat(["good"] * 50 + ["bad"] * 51, 30)}
    return api.train(columns, holdout=None)


def path_of(api, model, value, **request):
    [path] = api.predict(model, [{"zip": value}], **request)[0]["paths"]
    [step] = path["steps"]
    return path["rule"], step


def test_a_list_of_fifty_is_whole(api, model):
    rule, step = path_of(api, model, "g07")
    assert rule == f"zip in {{{', '.join(GOOD)}}}"
    assert step["values"] == GOOD and "n_values" not in step


def test_a_longer_list_is_the_observed_value_and_a_count(api, model):
    rule, step = path_of(api, model, "b07")
    assert (rule, step["values"], step["n_values"], step["observed"]) == (SHORT_RULE, ["b07"], 51, "b07")


@pytest.mark.parametrize(("value", "absence"), [(None, "missing"), ("new", "unseen")])
def test_an_absent_value_is_never_listed(api, model, value, absence):
    rule, step = path_of(api, model, value)
    assert rule == f"(zip in {{b00, (50 more)}} or {absence})"
    assert (step["values"], step["n_values"], step["as_missing"]) == (["b00"], 51, True)


def test_the_whole_list_is_given_on_request_and_in_the_tree(api, model):
    rule, step = path_of(api, model, "b07", all_values=True)
    assert rule == f"zip in {{{', '.join(BAD)}}}"
    assert step["values"] == BAD and "n_values" not in step
    assert sorted(node["condition"]["values"] for node in api.nodes(model)[1:]) == [BAD, GOOD]


def infer_rules(api, model, values):
    tensor = {"name": "zip", "datatype": "BYTES", "shape": [len(values)], "data": values}
    body = {"inputs": [tensor], "outputs": [{"name": "rule"}]}
    return api.client.post(f"/v2/models/{model['id']}/infer", json=body)


def test_batches_and_the_inference_protocol_shorten_too(api, model):
    assert answer(infer_rules(api, model, ["b07"]))["outputs"][0]["data"] == [SHORT_RULE]
    result = api.score_batch(model, api.upload({"zip": ["b07", "b08"], "n": [1, 2]}))
    assert next(csv.DictReader(io.StringIO(result.decode("utf-8-sig"))))["rule"] == SHORT_RULE


def test_a_decision_is_short_and_one_stored_with_the_whole_list_still_matches(server, model):
    lender = Lender(server.client)
    lender.deploy(model)
    decision = lender.decide({"zip": "b07"})
    assert decision["paths"][0]["rule"] == SHORT_RULE
    whole = answer(server.client.post(f"/v1/decisions/{decision['id']}/replay?all_values=true"))
    assert whole["matches"] and whole["replayed"]["paths"][0]["steps"][0]["values"] == BAD

    with server.database().write() as session:
        as_in_format_1 = orjson.dumps(decision | {"paths": whole["replayed"]["paths"]})
        session.execute(update(BodyRecord).values(answer=as_in_format_1))
    assert lender.replay(decision)["differences"] == ["paths"]
    with server.database().write() as session:
        session.execute(update(DecisionRecord).values(format=1))
    assert lender.replay(decision)["matches"]


def test_an_answer_past_its_limit_is_refused(api, model):
    rows = [{"zip": "b07"}] * 100
    assert len(api.predict(model, rows)) == 100
    for refused in (
        api.post_rows(model, rows, all_values=True),
        api.post_rows(model, rows * 10, explain=[]),
        api.post_rows(model, rows * 5, explain=["contributions"]),
        infer_rules(api, model, ["g07"] * 300),
    ):
        assert refused.status_code == 413 and "LEAFPATH_MAX_ANSWER_SIZE" in refused.text
