"""Tests of previews of a candidate version."""

import csv
import io
from collections import Counter

import pytest

from tests.api import answer, notice_codes, to_rows
from tests.lending.lending import POLICY, RISKY, book, version_request

STRICTER = {"approve_below": 0.2, "decline_from": 0.4}


def test_a_preview_foretells_what_the_switch_changes(api, client, lender, tree, forest):
    applicants = book(150, seed=3) | {"loan": [f"=L{n}" for n in range(150)]}
    lender.deploy(tree)
    before = [lender.decide(row, reference=row["loan"]) for row in to_rows(applicants)]
    candidate = {"policy": STRICTER, "calibration": "platt"}
    on_log = lender.preview(forest, **candidate)
    on_dataset = lender.preview(
        forest, **candidate, dataset_id=api.upload(applicants), reference_column="loan"
    )
    assert len(lender.search()) == 150 and answer(client.get(lender.url))["version"] == 1

    lender.deploy(forest, **candidate)
    pairs = list(zip(before, map(lender.decide, to_rows(applicants)), strict=True))
    moves = Counter((old["outcome"], new["outcome"]) for old, new in pairs)
    changed = [(old, new) for old, new in pairs if verdict(old) != verdict(new)]
    for preview in (on_log, on_dataset):
        report = preview["report"]
        assert (
            +Counter({(old, new): n for old, row in report["transitions"].items() for new, n in row.items()})
            == moves
        )
        assert report["outcome_changed"] == sum(n for (old, new), n in moves.items() if old != new) > 0
        assert report["reasons_changed"] == len(changed) - report["outcome_changed"] > 0
        assert [(each["reference"], each["after"]["probability"]) for each in report["changes"]] == [
            (old["reference"], new["probability"]) for old, new in changed
        ]
        rows = csv.DictReader(io.StringIO(client.get(preview["result_url"]).text))
        assert [(row["reference"], row["outcome_after"]) for row in rows] == [
            (f"'{old['reference']}", new["outcome"]) for old, new in changed
        ]
    assert on_log["report"]["changes"][0]["decision_id"] == changed[0][0]["id"]


def verdict(decision):
    return decision["outcome"], [reason["text"] for reason in decision["reasons"]]


def test_a_change_of_cutoffs_or_wording_alone_shows_the_reasons_that_decisions_then_give(api, lender, forest):
    applicants = book(60, seed=4)
    dataset_id, rows = api.upload(applicants), to_rows(applicants)
    wording = [{"code": "R1", "text": "Finances", "features": ["income", "debt"]}]
    before = list(map(lender.deploy(forest).decide, rows))
    candidates = {"policy": STRICTER}, {"reasons": wording}
    previews = [
        [lender.preview(forest, **candidate, **source) for source in ({}, {"dataset_id": dataset_id})]
        for candidate in candidates
    ]
    for candidate, both in zip(candidates, previews, strict=True):
        after = map(lender.deploy(forest, **candidate).decide, rows)
        pairs = zip(map(as_shown, before), map(as_shown, after), strict=True)
        changed = [(old, new) for old, new in pairs if old != new]
        assert changed
        for preview in both:
            changes = preview["report"]["changes"]
            assert [
                tuple((each[side]["outcome"], each[side]["reasons"]) for side in ("before", "after"))
                for each in changes
            ] == changed


def as_shown(decision):
    return decision["outcome"], [f"{reason['code']}: {reason['text']}" for reason in decision["reasons"]]


def test_the_same_settings_change_nothing(client, lender, loans, forest):
    preview = lender.deploy(forest).preview(forest, policy=POLICY, dataset_id=loans)
    assert (preview["report"]["rows"], preview["report"]["changes"]) == (3000, [])
    assert client.get(preview["result_url"]).text.count("\n") == 1
    assert client.delete(f"/v1/previews/{preview['id']}").status_code == 204
    assert client.get(preview["result_url"]).status_code == 404


def test_a_first_version_is_warned_of_tiny_leaves_and_missing_wording(api, client, lender, loans):
    model = api.train(loans, params={"cp": 0, "min_samples_leaf": 2})
    assert client.post(f"{lender.url}/preview", json=version_request(model)).status_code == 404
    wording = {"code": "R1", "text": "Finances", "features": ["income", "debt"]}
    report = lender.preview(model, dataset_id=loans, reasons=[wording])["report"]
    assert notice_codes(report) == {("tiny_leaves", "model_id"), ("no_wording", "job")}
    assert sum(report["outcomes"].values()) == 3000 and report["outcome_changed"] == 0


@pytest.mark.database
def test_applicants_that_the_candidate_would_refuse_are_counted(api, client, lender, loans, forest):
    lender.deploy(api.train(loans, features=["income"]))
    made = [lender.decide(applicant) for applicant in ({"income": 5}, RISKY, {"income": 5, "debt": 1})]
    report = lender.preview(forest)["report"]
    assert (report["rows"], report["unscorable"]) == (1, 2)
    assert {("unscorable", "job"), ("unscorable", "debt")} <= notice_codes(report)
    assert lender.preview(forest, since=made[1]["created_at"])["report"]["unscorable"] == 1
    assert lender.preview(forest, since="2999-01-01")["report"]["rows"] == 0
    narrow = version_request(forest, dataset_id=api.upload({"income": [1, 2]}))
    assert "no column 'debt'" in answer(client.post(f"{lender.url}/preview", json=narrow), 422)["detail"]


def test_a_preview_says_that_it_ignores_weights(api, lender):
    weighted = api.upload(book(300) | {"w": [1, 5] * 150})
    model = api.train(weighted, weight_column="w")
    report = lender.deploy(model).preview(model, dataset_id=weighted)["report"]
    assert {("weights_ignored", "w"), ("seen_rows", "dataset_id")} <= notice_codes(report)
