"""Tests of datasets that are made from the decision log."""

import json

import pytest

from app.lending.retraining.rows import RowMaker, index_features
from app.tabular.encoding.feature import Feature
from app.tabular.values.column_format import ColumnFormat
from tests.api import answer, notice_codes, to_rows
from tests.lending.lending import SAFE, book, moment, rule, when
from tests.servers import wait_for_job


def extract(lender, **body):
    started = lender.client.post(f"{lender.url}/datasets", json=body)
    wait_for_job(lender.client, answer(started, 202)["job_id"])
    return answer(lender.client.get(started.headers["location"]))


def named(erasure):
    return [(copy["kind"], copy["id"]) for copy in answer(erasure)["remaining"]]


@pytest.mark.database
def test_the_log_becomes_a_dataset_that_trains_and_that_erasure_names(api, client, lender, tree):
    loans = to_rows(book(120, seed=3))
    is_bad = [loan.pop("y") == "bad" for loan in loans]
    # Fields that no model reads are not checked: this date could be either way round.
    extras = {"went_bad": "maybe", "papers": ["passport"]}
    sent = [
        loan | extras | {"moved": f"0{n % 9 + 1}/02/2020", "rent": "x" if n == 7 else n}
        for n, loan in enumerate(loans)
    ]
    decisions = lender.deploy(tree).decide_all(sent)
    assert "No decision" in answer(client.post(f"{lender.url}/datasets"), 422)["detail"]
    answer(lender.report(*({"reference": n, "went_bad": bad} for n, bad in enumerate(is_bad[:110]))))
    answer(lender.review(decisions[0]))

    made = extract(lender)
    address = f"/v1/datasets/{made['dataset_id']}"
    rows = answer(client.get(f"{address}/rows", params={"limit": 200}))["items"]
    assert list(rows[0]) == ["income", "debt", "job", "moved", "rent", "went_bad"] and made["rows"] == 110
    in_order = sorted(range(110), key=lambda n: decisions[n]["id"])
    assert [{name: row[name] for name in SAFE} for row in rows] == [loans[n] for n in in_order]
    assert [str(row["went_bad"]).lower() for row in rows] == [json.dumps(is_bad[n]) for n in in_order]
    model = api.train(made["dataset_id"], target="went_bad")
    assert model["positive_class"] == "true" and not {code for code, _ in notice_codes(model)} & {"leakage"}
    batch = answer(api.post_batch(tree, made["dataset_id"], keep_columns=["rent"]), 202)
    wait_for_job(client, batch["job_id"])

    answer(lender.report({"reference": 115, "went_bad": True}))  # too late to be in the dataset
    assert named(lender.erase(reference=115)) == []
    copies = [("dataset", made["dataset_id"]), ("model", model["id"]), ("batch_prediction", batch["id"])]
    assert named(lender.erase(reference=5, dry_run=True)) == copies
    assert "erased_applicants" not in client.get(address).text
    assert client.delete(f"/v1/decisions/{decisions[5]['id']}").status_code == 204
    assert ("erased_applicants", None) in notice_codes(answer(client.get(address)))
    again = lender.erase(reference=5)
    assert named(again) == copies and batch["id"] in [each["id"] for each in again.json()["unchecked"]]
    assert answer(client.get(f"/v1/extracts/{made['id']}"))["erased"] == 1
    assert client.delete(address).status_code == 204
    assert named(lender.erase(before=moment())) == copies[1:]
    assert [each["subject"] for each in lender.audit(action="decisions.extracted")] == [made["id"]]


def as_exported(n_rows, seed):
    """Return loans with decimal commas, units, day-first dates, codes for missing, and the category NA."""
    loans = book(n_rows, seed)
    return loans | {
        "income": ["-9" if each is None else f"{each}".replace(".", ",") for each in loans["income"]],
        "debt": [f"{each * 100:.1f}%".replace(".", ",") for each in loans["debt"]],
        "job": [
            {"smith": "NA"}.get(each, each) if n % 9 else "refused" for n, each in enumerate(loans["job"])
        ],
        "since": [f"{n % 28 + 1:02}/{n % 11 + 1:02}/2020" for n in range(n_rows)],
        "arrears": [n % 40 if n % 7 else -9 for n in range(n_rows)],
    }


def test_a_retrained_model_reads_what_the_deployment_is_sent(api, client, lender):
    features, rules = ["income", "debt", "job", "since"], [rule("arrears", when("arrears", ">", 35))]
    export = api.upload(as_exported(600, 0), missing_values=["-9", "refused"], keep_values=["NA"])
    first, sent = api.train(export, features=features), to_rows(as_exported(90, 1))
    is_bad = [each.pop("y") == "bad" for each in sent]
    made = lender.deploy(first, rules=rules).decide_all(sent)
    answer(lender.report(*({"reference": n, "went_bad": bad} for n, bad in enumerate(is_bad))))
    extracted = extract(lender)
    second = api.train(extracted["dataset_id"], target="went_bad", features=features)

    rows = answer(client.get(f"/v1/datasets/{extracted['dataset_id']}/rows", params={"limit": 90}))["items"]
    assert {row["job"] for row in rows} == {"clerk", "temp", "NA", None}
    in_order = [sent[n] for n in sorted(range(90), key=lambda n: made[n]["id"])]
    as_sent, as_stored = (api.predict(second, each) for each in (in_order, rows))
    assert [(each["probabilities"], notice_codes(each)) for each in as_sent] == [
        (each["probabilities"], notice_codes(each)) for each in as_stored
    ]
    on_log = lender.preview(second, rules=rules)["report"]
    assert on_log["unscorable"] == 0
    assert {("rule_not_checked", "arrears"), ("seen_rows", "since")} <= notice_codes(on_log)
    lender.decide(sent[0])
    assert ("seen_rows", "since") not in notice_codes(
        lender.preview(second, since=extracted["until"])["report"]
    )
    on_extract = lender.preview(first, rules=rules, dataset_id=extracted["dataset_id"])["report"]
    approved = [bad for bad, each in zip(is_bad, made, strict=True) if each["outcome"] == "approve"]
    bad_rate = on_extract["swap_sets"]["both"]["bad_rate"]
    assert (bad_rate["count"], bad_rate["total"]) == (sum(approved), len(approved))


def test_a_row_has_each_value_as_its_model_read_it():
    spelling = ColumnFormat(decimal=",", day_first=True)
    features = index_features(
        [
            Feature("Income", "numeric", spelling=spelling),
            Feature("born", "date", spelling=spelling),
            Feature("zip", "categorical"),
        ]
    )
    maker = RowMaker()
    applicant = {"income ": "1.234,5", "born": "01/02/1990", "zip": "01234", "Note": "a", "card": 10**20}
    expected = {"Income": 1234.5, "born": "1990-02-01", "zip": "01234", "Note": "a", "card": str(10**20)}
    assert maker.make(applicant, True, features) == expected | {"went_bad": True}
    assert maker.make({"NOTE": "b", "Went_Bad": 1, "born": None}, False, features) == {
        "Note": "b",
        "born": None,
        "went_bad": False,
    }
    assert maker.types == {"Income": "numeric", "born": "date", "zip": "categorical"}
    twins = index_features([Feature("x", "numeric"), Feature("X", "numeric"), Feature("y", "numeric")])
    row = RowMaker().make({"X": 1, "x": 2, "y": 3, "Y": "unread"}, True, twins)
    assert row == {"X": 1, "x": 2, "y": 3, "went_bad": True}
