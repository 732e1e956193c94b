"""Tests of closing referrals and overriding decisions."""

import csv
import io
import json

import pytest
from sqlalchemy import select, text

from app.lending.decisions.schemas import Search
from app.lending.decisions.service import matching
from app.lending.decisions.tables import DecisionRecord
from tests.api import answer
from tests.lending.lending import REFER_ALL, RISKY, SAFE, at_once

DEBT = {"code": "debt", "text": "Too much debt", "features": ["debt"]}
FRAUD = {"code": "fraud", "text": "The documents could not be verified"}


def test_a_review_closes_a_referral_and_leaves_the_decision_as_it_was(
    client, client_with_scope, lender, tree
):
    lender.deploy(tree, policy=REFER_ALL, reasons=[DEBT])
    first, second = lender.decide(RISKY, "key"), lender.decide(RISKY)
    assert (first["review"], first["final_outcome"]) == (None, "refer")
    reviewer, query = client_with_scope("review"), {"deployment": lender.name, "pending": True}

    def pending():
        return [each["id"] for each in answer(reviewer.get("/v1/decisions", params=query))["items"]]

    assert pending() == [second["id"], first["id"]]
    request = {"outcome": "decline", "reasons": ["income", "debt", FRAUD], "note": "=Rang the employer"}
    closed = answer(reviewer.post(f"/v1/decisions/{first['id']}/review", json=request))
    review = closed["review"]
    assert (closed["final_outcome"], review["outcome"], review["note"]) == (
        "decline",
        "decline",
        request["note"],
    )
    own = next(reason["text"] for reason in first["reasons"] if reason["code"] == "income")
    assert [reason["text"] for reason in review["reasons"]] == [own, DEBT["text"], FRAUD["text"]]
    assert answer(client.get(f"/v1/keys/{review['reviewer']['key_id']}"))["scope"] == "review"
    assert {name for name in first if first[name] != closed[name]} == {"review", "final_outcome"}
    assert lender.replay(first)["matches"] and lender.decide(RISKY, "key") == first
    assert pending() == [second["id"]]
    assert lender.search(pending=False) == lender.search(final_outcome="decline") == [closed]

    def export(**more):
        return client.get("/v1/decisions/export", params={"deployment": lender.name, **more}).text

    assert json.loads(export(format="jsonl").splitlines()[0]) == closed
    row, other = csv.DictReader(io.StringIO(export()))
    assert (row["outcome"], row["final_outcome"], other["final_outcome"]) == ("refer", "decline", "refer")
    assert (row["review_note"], row["review_reason_3_code"]) == ("'=Rang the employer", "fraud")


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"outcome": "decline"}, "needs `reasons`"),
        ({"outcome": "decline", "reasons": ["detb"]}, "Did you mean 'debt'"),
        ({"outcome": "decline", "reasons": ["debt", "debt"]}, "twice"),
        ({"outcome": "decline", "reasons": [FRAUD | {"text": " "}]}, "`code` and `text`"),
        ({"outcome": "approve", "reasons": ["debt"]}, "An approval has no"),
        ({"outcome": "refer"}, "'approve' or 'decline'"),
        ({"outcome": "approve", "note": " "}, "note"),
        ({"outcome": "approve", "note": "a\0b"}, "control characters"),
    ],
)
def test_a_faulty_review_is_refused_and_the_referral_stays_open(lender, tree, request_, cause):
    decision = lender.deploy(tree, policy=REFER_ALL, reasons=[DEBT]).decide(SAFE)
    assert cause in answer(lender.review(decision, **request_), 422)["detail"]
    assert len(lender.search(pending=True)) == 1


@pytest.mark.database
def test_of_reviewers_at_once_only_one_closes_a_decision(lender, tree):
    decision = lender.deploy(tree, policy=REFER_ALL).decide(RISKY)
    verdicts = [{"outcome": "approve"}, {"outcome": "decline", "reasons": [FRAUD]}] * 4
    responses = at_once(lambda verdict: lender.review(decision, **verdict), verdicts)
    assert sorted(response.status_code for response in responses) == [200] + [409] * 7
    assert lender.search() == [response.json() for response in responses if response.is_success]
    assert len(lender.audit(action="decision.reviewed")) == 1 and lender.search(pending=True) == []


@pytest.mark.parametrize("filters", [{}, {"deployment": "loans", "outcome": "refer", "since": "2020-01-01"}])
def test_the_queue_is_read_from_its_own_index(server, filters):
    db = server.database()
    query = select(DecisionRecord.id).where(*matching(Search(pending=True, **filters)))
    sql = query.order_by(DecisionRecord.id.desc()).compile(db.engine, compile_kwargs={"literal_binds": True})
    with db.connect() as connection:
        [step] = connection.execute(text(f"EXPLAIN QUERY PLAN {sql}"))
    assert "ix_decisions_pending" in step.detail
