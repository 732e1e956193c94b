"""Searching decisions and reviewing them in the console, by plain requests."""

import re

import pytest

from tests.api import answer
from tests.lending.lending import REFER_ALL, RISKY, Lender
from tests.web.visitor import Controls, faults, send, words

REVIEW = {"_review": ""}


def listed(response):
    return re.findall(r'href="/console/decisions/(decision_\w+)"', response.text)


def stored(client, decision):
    return answer(client.get(f"/v1/decisions/{decision['id']}"))


@pytest.fixture(scope="module")
def referring(client, tree):
    return Lender(client).deploy(tree, policy=REFER_ALL, protected=["sex"])


@pytest.fixture(scope="module")
def wanted(referring):
    return referring.decide(RISKY, reference="Ab-12 x")["id"]


@pytest.mark.parametrize(
    "typed", ["Ab-12 x", "  Ab-12 x\t", "AB-12 X", "ab-12\tx", "\N{NO-BREAK SPACE}ab-12 x\r\n"]
)
def test_a_reference_is_found_however_it_was_pasted(console, referring, wanted, typed):
    for address in f"/console/deployments/{referring.name}", "/console/reviews":
        assert listed(console.get(address, params={"reference": typed})) == [wanted]


def test_a_decisions_id_leads_to_it_and_a_part_of_a_reference_to_a_hint(console, wanted):
    found = console.get("/console/decisions", params={"reference": f" {wanted.upper()} "})
    assert found.headers["location"] == f"/console/decisions/{wanted}"
    assert "must be given in full" in words(console.get("/console/decisions", params={"reference": "Ab-1"}))
    assert list(faults(console.get("/console/decisions", params={"reference": "a" * 201}))) == ["reference"]


def test_the_queue_starts_with_the_oldest_and_leads_from_one_to_the_next(console_of, client, lender, tree):
    reviewer, lender = console_of("review"), lender.deploy(tree, policy=REFER_ALL)
    ids = [lender.decide(RISKY)["id"] for _ in range(27)]
    assert reviewer.get("/").headers["location"] == "/console/reviews"
    queue = reviewer.get("/console/reviews", params={"deployment": lender.name})
    rest = reviewer.get("/console/reviews", params={"deployment": lender.name, "cursor": ids[24]})
    assert listed(queue) + listed(rest) == ids and f"cursor={ids[24]}" in queue.text

    page = reviewer.get(f"/console/decisions/{ids[0]}")
    done = send(reviewer, page, {"outcome": "approve", "reasons": ["debt"], "note": "Payslips"}, REVIEW)
    assert listed(reviewer.get(done.headers["location"]))[0] == ids[1]
    review = stored(client, {"id": ids[0]})["review"]
    assert (review["reviewer"]["name"], review["reasons"], review["note"]) == ("review", [], "Payslips")
    assert lender.audit()[0]["changes"] == {"final_outcome": {"from": "refer", "to": "approve"}}


@pytest.mark.parametrize(
    ("typed", "keys"),
    [
        ({}, {"outcome", "note"}),
        ({"outcome": "approve", "note": " \r\n"}, {"note"}),
        ({"outcome": "decline", "note": "No"}, {"reasons"}),
        ({"outcome": "decline", "note": "No", "text": "a" * 2001}, {"text"}),
    ],
)
def test_an_incomplete_review_is_marked_and_not_recorded(console, client, wanted, typed, keys):
    refused = send(console, console.get(f"/console/decisions/{wanted}"), typed, REVIEW)
    assert (refused.status_code, set(faults(refused))) == (422, keys)
    assert stored(client, {"id": wanted})["review"] is None


def test_the_second_reviewer_sees_the_first_review_and_keeps_their_note(console_of, client, referring):
    decision, first, second = referring.decide(RISKY), console_of("review"), console_of("admin")
    page = first.get(f"/console/decisions/{decision['id']}")
    reason = decision["reasons"][0]
    typed = {"outcome": "decline", "reasons": [reason["code"]], "text": "Unverified", "note": "Forged"}
    assert send(console_of("train"), page, typed, REVIEW).status_code == 403
    assert send(first, page, typed, REVIEW).status_code == 303
    late = send(second, page, {"outcome": "approve", "note": "Looks fine"}, REVIEW)
    assert late.status_code == 409 and "Note Forged" in words(late)
    assert Controls(late).values["note"] == ["Looks fine"]
    after = stored(client, decision)
    assert after["final_outcome"] == "decline"
    assert [each["text"] for each in after["review"]["reasons"]] == [reason["text"], "Unverified"]


def test_a_reason_in_ones_own_words_joins_a_ticked_one_whatever_its_code(console, client, lender, tree):
    reasons = [{"code": "other", "text": "Another cause", "features": ["job"]}]
    decision = lender.deploy(tree, reasons=reasons).decide(RISKY)
    typed = {"outcome": "decline", "reasons": ["other"], "text": "Unverified", "note": "Forged"}
    assert (
        send(console, console.get(f"/console/decisions/{decision['id']}"), typed, REVIEW).status_code == 303
    )
    given = stored(client, decision)["review"]["reasons"]
    assert [each["text"] for each in given] == ["Another cause", "Unverified"]


def test_curves_and_offers_keep_the_note_and_record_nothing(console_of, client, lender, tree):
    reviewer = console_of("review")
    decision = lender.deploy(tree, counter_offers={"vary": {"income": {}}}).decide(RISKY)
    page = reviewer.get(f"/console/decisions/{decision['id']}")
    offered = decision["counter_offers"][0]["changes"]["income"]["to"]
    assert f"income {offered:g} in place of 12" in words(page) and "What if: income" in words(page)

    typed = {"feature": "job", "vary": ["debt", "income"], "outcome": "approve", "note": "Half written"}
    drawn = send(reviewer, page, typed, {"_redraw": ""})
    assert "What if: job" in words(drawn) and words(drawn).count("in place of") > words(page).count(
        "in place of"
    )
    assert Controls(drawn).values["note"] == ["Half written"] and stored(client, decision)["review"] is None


def test_terms_cutoffs_and_values_are_shown_as_they_were_given(console, lender, tree):
    grades = [{"name": "A", "below": 1, "terms": {"rate": 5.0, "fee": None, "fixed": True}}]
    decision = lender.deploy(tree, policy=REFER_ALL, grades=grades).decide({**RISKY, "initial": "."})
    shown = words(console.get(f"/console/decisions/{decision['id']}"))
    assert "Grade A rate 5, fixed yes " in shown and "approve below 0, decline from 1 " in shown
    assert "initial . " in shown


def test_the_first_curve_is_of_the_feature_that_counted_most(console, lender, tree):
    reasons = [{"code": "all", "text": "Everything", "features": ["job", "debt", "income"]}]
    decision = lender.deploy(tree, reasons=reasons).decide({**RISKY, "job": "clerk", "debt": 0.5})
    assert (
        re.search(r"What if: (\w+)", words(console.get(f"/console/decisions/{decision['id']}")))[1]
        == "income"
    )


@pytest.mark.parametrize(("scope", "statuses"), [("score", [403] * 4), ("review", [200, 200, 403, 403])])
def test_a_key_sees_only_what_the_api_would_show_it(console_of, referring, wanted, scope, statuses):
    pages = "reviews", f"decisions/{wanted}", "deploy", f"deployments/{referring.name}/report"
    assert [console_of(scope).get(f"/console/{each}").status_code for each in pages] == statuses
