"""Tests of how a policy treats an application with an unusual input."""

from collections import Counter

import numpy as np
import pytest

from tests.api import answer, notice_codes, to_rows
from tests.lending.lending import POLICY, RISKY, SAFE, book, version_request

APPROVE_ALL = {"approve_below": 1, "decline_from": 1}
UNUSUAL = [
    ({"debt": None}, "unexpected_missing", "debt", "No value was given for debt"),
    ({"job": ""}, "unexpected_missing", "job", "No value was given for job"),
    (
        {"job": "judge"},
        "unseen_category",
        "job",
        "The value given for job is not one that the model can assess",
    ),
    (
        {"income": 5e6},
        "out_of_range",
        "income",
        "The value given for income is not one that the model can assess",
    ),
    ({"debt": -0.1}, "out_of_range", "debt", "The value given for debt is not one that the model can assess"),
]


def with_unusual_rows(n_rows, seed):
    """Return a book in which three rows in twenty are unusual, each in its own way."""
    rows = {name: values.astype(object) for name, values in book(n_rows, seed).items()}
    rows["debt"][::20], rows["job"][1::20], rows["income"][2::20] = None, "judge", 5000
    return rows


@pytest.mark.parametrize(("change", "code", "field", "text"), UNUSUAL)
def test_an_approval_with_an_unusual_input_is_referred_and_says_why(
    api, lender, forest, change, code, field, text
):
    decision = lender.deploy(forest).decide(SAFE | change)
    assert (decision["outcome"], decision["model_outcome"]) == ("refer", "approve")
    assert [(each["code"], each["features"], each["text"]) for each in decision["reasons"]] == [
        (code, [field], text)
    ]
    assert notice_codes(decision) == {(code, field), ("unusual_input", field)}
    assert notice_codes(api.predict(forest, [SAFE | change])[0]) == {(code, field)}
    assert lender.replay(decision)["matches"]


@pytest.mark.parametrize("change", [{}, {"income": None}, {"income": 103}, {"debt": 1.02}, {"income": 9.5}])
def test_a_usual_missing_value_or_a_value_barely_past_the_range_is_approved(lender, forest, change):
    decision = lender.deploy(forest, policy=APPROVE_ALL).decide(SAFE | change)
    assert (decision["outcome"], decision["reasons"]) == ("approve", [])
    assert "unusual_input" not in {code for code, _ in notice_codes(decision)}


@pytest.mark.parametrize("algorithm", ["cart", "c50", "random_forest"])
def test_an_empty_application_is_referred_even_where_every_missing_value_is_usual(api, lender, algorithm):
    rows = book()
    for name in ("income", "debt", "job"):
        rows[name] = np.where(np.arange(3000) % 10 == 0, None, rows[name])
    lender.deploy(api.train(rows, algorithm=algorithm), policy=APPROVE_ALL)
    decision = lender.decide(dict.fromkeys(SAFE))
    assert decision["outcome"] == "refer" and ("unexpected_missing", None) in notice_codes(decision)
    [reason] = decision["reasons"]
    assert reason["text"].startswith("Too many values are missing") and reason["features"] == list(SAFE)
    assert lender.decide(SAFE | {"debt": None})["outcome"] == "approve"


def test_a_decline_stays_a_decline_with_its_own_reasons(lender, forest):
    decision = lender.deploy(forest).decide(RISKY | {"job": "judge"})
    assert (decision["outcome"], decision["model_outcome"]) == ("decline", "decline")
    assert decision["reasons"][0]["code"] == "income" and ("unusual_input", "job") in notice_codes(decision)


def test_a_policy_may_reject_or_score_unusual_inputs(lender, forest):
    unusual = SAFE | {"job": "judge", "debt": None}
    lender.deploy(forest, policy=POLICY | {"on_unusual": "reject"})
    assert {fault["field"] for fault in answer(lender.post(unusual), 422)["errors"]} == {"job", "debt"}
    assert lender.search() == [] and lender.decide(SAFE)["outcome"] == "approve"
    scored = lender.deploy(forest, policy=POLICY | {"on_unusual": "score"}).decide(unusual)
    assert scored["outcome"] == "approve" and ("unusual_input", "job") in notice_codes(scored)
    assert lender.put(forest, policy=POLICY | {"on_unusual": "approve"}).status_code == 422


@pytest.mark.database
def test_decisions_are_found_by_their_notices(client, lender, forest):
    changes = [{}, {"debt": None}, {"job": "judge"}, {"income": 101}, {"income": 1e6}]
    lender.deploy(forest).decide_all([SAFE | change for change in changes])
    expected = {"unusual_input": "124", "unexpected_missing": "1", "out_of_range": "34", "filled": ""}
    for code, references in expected.items():
        assert sorted(each["reference"] for each in lender.search(notice=code)) == list(references)
    assert client.get("/v1/decisions", params={"notice": "unusual"}).status_code == 422


@pytest.mark.parametrize("on_unusual", ["refer", "reject", "score"])
def test_previews_and_the_cutoff_table_agree_with_live_decisions(api, client, lender, loans, on_unusual):
    rows = with_unusual_rows(400, seed=5)
    dataset_id = api.upload(rows)
    model = api.train(loans, holdout={"dataset_id": dataset_id}, params={"min_samples_leaf": 40})
    table = answer(client.get(f"/v1/models/{model['id']}/cutoffs", params={"on_unusual": on_unusual}))
    item = table["items"][len(table["items"]) // 2]
    policy = {"approve_below": item["approve_below"], "decline_from": 0.9, "on_unusual": on_unusual}
    lender.deploy(model, policy=policy | {"on_unusual": "score"}).decide_all(to_rows(rows))
    previews = [lender.preview(model, policy=policy, **source) for source in ({}, {"dataset_id": dataset_id})]

    lender.deploy(model, policy=policy)
    live = [response.json() for response in map(lender.post, to_rows(rows))]
    outcomes = Counter(each.get("outcome", "refused") for each in live)
    is_approved = np.array([each.get("outcome") == "approve" for each in live])
    assert table == answer(client.get(f"{lender.url}/cutoffs")) and table["unusual_rows"] == 60
    assert (item["approved"], item["bad_rate"]) == (
        is_approved.sum(),
        np.mean(rows["y"][is_approved] == "bad"),
    )
    referred = [each for each in live if each.get("outcome") != each.get("model_outcome")]
    assert bool(referred) == (on_unusual == "refer") and outcomes["refused"] == 60 * (on_unusual == "reject")
    for report in (preview["report"] for preview in previews):
        assert +Counter(report["outcomes"] | {"refused": report["unscorable"]}) == +outcomes
        assert report["unusual"] == report["outcome_changed"] == len(referred)
        assert sorted(change["after"]["reasons"] for change in report["changes"]) == sorted(
            [f"{reason['code']}: {reason['text']}" for reason in each["reasons"]] for each in referred
        )


@pytest.mark.parametrize(
    ("file", "target", "bad_class"),
    [
        ("hmeq.csv", "BAD", 1),
        ("taiwan_credit.xlsx", "default payment next month", 1),
        ("adult_train.csv", "income", ">50K"),
    ],
)
def test_at_most_2_percent_of_held_out_approvals_are_referred(
    api, client, lender, shared, file, target, bad_class
):
    dataset_id = api.upload((shared / "data" / file).read_bytes())
    model = api.train(dataset_id, target=target, algorithm="random_forest", params={"n_trees": 20})
    guarded, unguarded = (
        answer(client.get(f"/v1/models/{model['id']}/cutoffs", params={"on_unusual": each}))["items"]
        for each in ("refer", "score")
    )
    for after, before in zip(guarded, unguarded, strict=True):
        assert 0.98 * before["approved"] <= after["approved"] <= before["approved"]
    assert not [code for code, _ in notice_codes(model) if code == "leakage"]
    answer(
        client.put(lender.url, json=version_request(model, bad_class=bad_class, accept=["sensitive_feature"]))
    )
