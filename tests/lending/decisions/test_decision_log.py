"""Tests of the decision log: what it stores, replays and idempotent retries."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from sqlalchemy import event, select, update

from app.lending.decisions.schemas import Search
from app.lending.decisions.service import PAGE_BYTES, in_chunks, matching
from app.lending.decisions.tables import BodyRecord, DecisionRecord
from tests.api import answer
from tests.lending.lending import RISKY, SAFE, Lender


def ids(decisions):
    return [decision["id"] for decision in decisions]


def post_text(lender, text):
    return lender.client.post(
        f"{lender.url}/decisions", content=text, headers={"Content-Type": "application/json"}
    )


@pytest.mark.database
def test_inputs_come_back_digit_for_digit(client, lender, forest):
    applicant = '{"income":12.10000000000000000001,"debt":9e-1,"job":"a\\u0000é","x":[123456789012345678901]}'
    decision = answer(post_text(lender.deploy(forest), f'{{"reference": 17, "applicant": {applicant}}}'), 201)
    stored = client.get(f"/v1/decisions/{decision['id']}")
    assert f'"applicant":{applicant}' in stored.text
    assert decision.items() <= answer(stored).items() and lender.search(reference="17") == [answer(stored)]
    assert lender.replay(decision)["matches"]


def test_a_bare_nan_is_a_missing_value_and_leaves_as_null(lender, forest):
    answer(
        post_text(lender.deploy(forest), '{"applicant": {"income": NaN, "debt": 0.5, "job": "temp"}}'), 201
    )
    assert lender.search()[0]["applicant"]["income"] is None


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ('{"applicant": {"income": 1, "debt": 0}}', 422, "The applicant's 'job': The field is absent"),
        ('{"applicant": {"income": "much", "debt": 0, "job": null}}', 422, "'income'"),
        ('{"applicant": {"income": 1, "debt": 0, "job": "\\ud800"}}', 422, "JSON"),
        ('{"reference": "a\\u0000", "applicant": {}}', 422, "reference"),
        ('{"aplicant": {}}', 422, "Did you mean 'applicant'"),
        ('{"applicant": {"x": ' + "[" * 500 + "]" * 500 + "}}", 422, "JSON"),
        ('{"applicant": {"x": "' + "x" * 300_000 + '"}}', 413, "LEAFPATH_MAX_DECISION_SIZE"),
    ],
    ids=range(7),
)
def test_a_refused_application_is_not_recorded(lender, tree, body, status, words):
    assert words in answer(post_text(lender.deploy(tree), body), status)["detail"]
    assert lender.search() == []


def test_replay_notices_a_record_that_was_tampered_with(server, lender, forest):
    decision = lender.deploy(forest).decide(RISKY)
    forged = json.dumps(decision | {"outcome": "approve", "reasons": decision["reasons"][::-1]}).encode()
    with server.database().write() as session:
        session.execute(update(BodyRecord).filter_by(id=decision["id"]).values(answer=forged))
    replay = lender.replay(decision)
    assert (replay["matches"], replay["differences"]) == (False, ["outcome", "reasons"])
    assert replay["replayed"].items() <= decision.items()


@pytest.mark.database
def test_a_key_and_body_give_one_decision_in_any_field_order(client, lender, forest):
    first = lender.deploy(forest).post(RISKY, "k")
    again = lender.post({"job": "temp", "debt": 0.9, "income": 12.0}, "k", reference=None)
    assert (again.status_code, again.content) == (201, first.content)
    assert "idempotent-replayed" in again.headers and "idempotent-replayed" not in first.headers
    for other in (lender.post(SAFE, "k"), lender.post(RISKY, "k", reference="r"), lender.post({}, "k")):
        assert "another body" in answer(other, 409)["detail"]
    assert len(lender.search()) == 1
    assert Lender(client).deploy(forest).decide(SAFE, "k")["outcome"] == "approve"
    assert lender.post(SAFE, "k" * 256).status_code == 422


@pytest.mark.database
def test_repeats_sent_at_once_fail_no_neighbour(lender, forest):
    lender.deploy(forest)
    with ThreadPoolExecutor(16) as pool:
        decisions = list(pool.map(lambda n: lender.decide(RISKY, f"k{n // 4}", reference=n // 4), range(160)))
    assert all(decision == decisions[n // 4 * 4] for n, decision in enumerate(decisions))
    assert sorted(ids(lender.search())) == sorted(ids(decisions[::4]))


def test_a_retry_survives_a_switch_to_a_model_that_needs_other_fields(api, lender, loans, forest):
    first = lender.deploy(api.train(loans, features=["income"])).decide({"income": 12}, "k")
    assert lender.deploy(forest).decide({"income": 12}, "k") == first
    assert lender.post({"income": 12}, "another").status_code == 422


def test_a_score_key_decides_and_sees_only_its_own_decisions(client_with_scope, lender, forest):
    theirs = lender.deploy(forest).decide(SAFE)
    backend, other = Lender(client_with_scope("score"), lender.name), client_with_scope("score")
    own = f"/v1/decisions/{backend.decide(SAFE)['id']}"
    assert backend.client.get(own).status_code == 200
    assert (
        other.get(own).status_code == backend.client.get(f"/v1/decisions/{theirs['id']}").status_code == 404
    )
    lists = [
        "/v1/decisions",
        "/v1/decisions/export",
        "/v1/datasets",
        "/v1/deployments",
        f"{lender.url}/monitoring",
    ]
    refused = [*map(backend.client.get, lists), backend.put(forest), backend.client.delete(own)]
    assert {response.status_code for response in refused} == {403}


@pytest.mark.database
def test_search_by_reference_outcome_and_time(client, lender, forest):
    lender.deploy(forest)
    made = [lender.decide(RISKY if n % 2 else SAFE, reference=f"{lender.name}/{n % 3}") for n in range(6)][
        ::-1
    ]
    assert ids(lender.search()) == ids(made)
    assert ids(lender.search(outcome="decline")) == ids(made[::2])
    assert ids(lender.search(reference=made[0]["reference"])) == ids(made[::3])
    assert ids(lender.search(reference=made[0]["reference"], outcome="approve")) == ids(made[3:4])
    assert ids(lender.search(since=made[3]["created_at"], until=made[1]["created_at"])) == ids(made[2:4])
    assert ids(lender.search(since="0001-01-01", until="9999-12-31T00:00:00+02:00")) == ids(made)
    page = answer(client.get("/v1/decisions", params={"deployment": lender.name, "limit": 4}))
    assert ids(page["items"] + lender.search(cursor=page["next_cursor"])) == ids(made)
    assert client.get("/v1/decisions", params={"outcome": "declined"}).status_code == 422


def test_an_export_has_every_decision_and_no_formula(client, lender, tree):
    def export(**query):
        return (
            client.get("/v1/decisions/export", params={"deployment": lender.name, **query})
            .raise_for_status()
            .text
        )

    lender.deploy(tree)
    assert export().count("\n") == 1 and export(format="jsonl") == ""
    made = [lender.decide(RISKY, reference=f"=SUM({n})") for n in range(260)]
    assert list(map(json.loads, export(format="jsonl").splitlines())) == lender.search()[::-1]
    rows = list(csv.DictReader(io.StringIO(export())))
    assert ids(rows) == ids(made) and rows[7]["reference"] == "'=SUM(7)"
    assert (
        float(rows[7]["probability"]) == made[7]["probability"] and json.loads(rows[7]["applicant"]) == RISKY
    )
    assert (rows[7]["reason_1_text"], rows[7]["reason_4_text"]) == (made[7]["reasons"][0]["text"], "")


@pytest.mark.database
def test_large_decisions_end_a_page_early_and_none_is_skipped(lender, tree):
    lender.deploy(tree)
    n_decisions = PAGE_BYTES // 250_000 + 3
    made = sorted(ids(lender.decide_all([SAFE | {"note": "x" * 250_000}] * n_decisions)))
    query = {"deployment": lender.name, "limit": 1000}
    first = answer(lender.client.get("/v1/decisions", params=query))
    last = answer(lender.client.get("/v1/decisions", params=query | {"cursor": first["next_cursor"]}))
    assert n_decisions - 5 < len(first["items"]) < n_decisions and last["next_cursor"] is None
    assert ids(first["items"] + last["items"]) == made[::-1]
    exported = lender.client.get(f"/v1/decisions/export?deployment={lender.name}&format=jsonl")
    assert ids(map(json.loads, exported.content.splitlines())) == made


def test_a_later_chunk_of_a_period_costs_no_more_than_an_early_one(server, lender, tree):
    lender.deploy(tree).decide_all([SAFE] * 30)
    db, steps = server.database(), []

    @event.listens_for(db.engine, "before_cursor_execute")
    def count_steps(_, cursor, *__):
        steps.append([])
        cursor.connection.set_progress_handler(partial(steps[-1].append, 1), 1)

    period = matching(Search(deployment=lender.name, since="2020-01-01"))
    assert len(list(in_chunks(db, select(DecisionRecord.id), period, 3))) == 10
    event.remove(db.engine, "before_cursor_execute", count_steps)
    db.engine.dispose()
    assert len(steps[9]) <= len(steps[2])
