"""Tests of reporting how loans ended."""

import pytest

from tests.api import answer
from tests.lending.lending import RISKY, SAFE, Lender

APPLICANTS = {"approve": SAFE, "refer": SAFE | {"job": "judge"}, "decline": RISKY}


def reported(lender):
    """Return what is known of each decision's repayment, oldest first."""
    return [each["went_bad"] for each in reversed(lender.search())]


def quote(lender, outcomes):
    made = [lender.decide(APPLICANTS[outcome], reference="L1") for outcome in outcomes]
    assert [each["outcome"] for each in made] == outcomes
    return made


@pytest.mark.parametrize(
    ("outcomes", "granted"),
    [
        (["approve", "decline"], 0),
        (["decline", "approve", "refer"], 1),
        (["refer", "decline", "decline"], 0),
        (["decline"], 0),
    ],
)
def test_a_reference_means_the_loan_that_was_granted(lender, tree, outcomes, granted):
    quote(lender.deploy(tree), outcomes)
    answer(lender.report({"reference": "L1", "went_bad": True}))
    assert reported(lender) == [True if place == granted else None for place in range(len(outcomes))]


@pytest.mark.parametrize("outcome", APPLICANTS)
def test_a_reference_of_several_possible_loans_is_refused_with_their_ids(lender, tree, outcome):
    made = quote(lender.deploy(tree), [outcome] * 2)
    [fault] = answer(lender.report({"reference": "L1", "went_bad": True}), 422)["errors"]
    assert all(f"{each['id']} ({outcome})" in fault["message"] for each in made)
    assert reported(lender) == [None, None]
    answer(lender.report({"decision_id": made[0]["id"], "reference": "L1", "went_bad": True}))
    assert reported(lender) == [True, None]


@pytest.mark.database
def test_repayments_are_recorded_all_or_none_and_can_be_corrected(client, lender, tree):
    foreign = Lender(client).deploy(tree).decide(SAFE, reference="theirs")
    _, declined = quote(lender.deploy(tree), ["approve", "decline"])
    problem = lender.report(
        {"reference": "L1", "went_bad": True},
        {"reference": "theirs", "went_bad": True},
        {"decision_id": foreign["id"], "went_bad": True},
        {"reference": "L1", "went_bad": False},
    )
    assert [fault["row"] for fault in answer(problem, 422)["errors"]] == [1, 2, 3]
    assert reported(lender) == [None, None]
    for incomplete in ({"went_bad": True}, {"reference": "L1"}):
        assert lender.report(incomplete).status_code == 422
    answer(client.post(f"{lender.url}/outcomes", json={"reference": "L1", "went_bad": True}))
    assert reported(lender) == [True, None]
    answer(
        lender.report(
            {"reference": "L1", "went_bad": None}, {"decision_id": declined["id"], "went_bad": False}
        )
    )
    assert reported(lender) == [None, False]


def test_repayments_may_be_a_bare_list_and_name_both_id_and_reference(client, lender, tree):
    first, _, other = (
        lender.deploy(tree).decide(SAFE, reference=name) for name in ("twice", "twice", "other")
    )
    both = {"decision_id": first["id"], "reference": "twice", "went_bad": True}
    assert answer(client.post(f"{lender.url}/outcomes", json=[both])) == {"recorded": 1}
    refused = answer(lender.report(both | {"decision_id": other["id"]}), 422)
    assert "decision_id and reference" in refused["detail"]
    assert reported(lender) == [True, None, None]


def test_a_score_key_reports_only_on_its_own_decisions(client_with_scope, lender, tree):
    lender.deploy(tree)
    own, other, reviewer = (
        Lender(client_with_scope(scope), lender.name) for scope in ("score", "score", "review")
    )
    made, _ = (each.decide(SAFE, reference="shared") for each in (own, other))
    for stranger in (other, reviewer):
        refusal = answer(stranger.report({"decision_id": made["id"], "went_bad": True}), 422)
        assert "no decision that this key made" in refusal["detail"]
    assert answer(own.report({"reference": "shared", "went_bad": True})) == {"recorded": 1}
    assert [each["went_bad"] for each in lender.search()] == [None, True]


def test_a_reference_stands_for_the_loan_that_a_reviewer_granted(lender, tree):
    refused, granted = (lender.deploy(tree).decide(each, reference="A") for each in (SAFE, RISKY))
    answer(lender.review(refused, outcome="decline", reasons=[{"code": "fraud", "text": "Fraud"}]))
    answer(lender.review(granted))
    answer(lender.report({"reference": "A", "went_bad": True}))
    assert [each["went_bad"] for each in lender.search()] == [True, None]


def test_impossible_dates_are_refused(lender, tree):
    lender.deploy(tree).decide(SAFE, reference="A")
    for dates, cause in [
        ({"settled_on": "2972-01-01"}, "up to today"),
        ({"settled_on": 20240131}, "Give a date"),
        ({"settled_on": "2020-01-01"}, "before the decision"),
        ({"settled_on": "2020-01-01", "originated_on": "2020-01-02"}, "before `originated_on`"),
        ({"settled_on": "2020-01-01", "went_bad": None}, "needs `went_bad`"),
    ]:
        assert cause in answer(lender.report({"reference": "A", "went_bad": True, **dates}), 422)["detail"]


def test_a_review_key_reports_only_on_the_decisions_that_it_asked_for(client_with_scope, lender, tree):
    reviewer = Lender(client_with_scope("review"), lender.deploy(tree).name)
    own, other = reviewer.decide(SAFE), lender.decide(SAFE)
    answer(reviewer.report({"decision_id": own["id"], "went_bad": True}))
    answer(reviewer.report({"decision_id": other["id"], "went_bad": True}), 422)
