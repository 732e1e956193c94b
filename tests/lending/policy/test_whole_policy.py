"""A version with inputs, rules and grades, through every way of assessing an applicant."""

import csv
import io
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.api import answer, notice_codes, to_rows
from tests.lending.lending import POLICY, RISKY, SAFE, Lender, at_once, book, rule, when
from tests.servers import wait_for_job

FEATURES = ["income", "debt", "job"]
WHOLE_POLICY = {
    "note": "The spring policy",
    "inputs": {"age": {"min": 0, "max": 120}, "debt": {"required": True}},
    "rules": [
        rule("minor", when("age", "<", 18)),
        rule("bankrupt", when("Status", "in", ["Bankrupt"])),
        rule("poor", when("income", "is_present"), when("income", "<", 15), then="refer"),
    ],
    "grades": [
        {"name": "A", "below": 0.1, "terms": {"rate": 0.05, "plan": "gold"}},
        {"name": "B", "below": 0.5, "terms": {"rate": 0.09, "plan": 2}},
    ],
}
ADULT = {"age": 40, "status": "clear"}


def applications(n_rows, seed):
    rng = np.random.default_rng(seed)
    age = rng.choice([None, -1, 16, 30, 50], n_rows, p=[0.1, 0.05, 0.1, 0.4, 0.35])
    status = rng.choice(["clear", "bankrupt", None], n_rows, p=[0.85, 0.1, 0.05])
    return book(n_rows, seed) | {"age": age, "status": status, "id": [f"A-{n}" for n in range(n_rows)]}


def run_batch(lender, dataset_id, **request):
    started = lender.client.post(f"{lender.url}/batch-decisions", json={"dataset_id": dataset_id, **request})
    batch = answer(started, 202)
    wait_for_job(lender.client, batch["job_id"])
    return lender.client.get(batch["result_url"]).raise_for_status().content


def dry_run(lender, applicant, query="dry_run=true"):
    return lender.client.post(f"{lender.url}/decisions?{query}", json={"applicant": applicant})


def cutoffs(lender):
    return answer(lender.client.get(f"{lender.url}/cutoffs"))


@pytest.fixture(scope="module")
def history(api):
    return api.upload(applications(1500, 1))


@pytest.fixture(scope="module")
def later(api):
    columns = applications(80, 2)
    columns["status"][:3], columns["job"][3] = ["BANKRUPT", "bankrpt", "Clear"], "pilot"
    return api.upload(columns), to_rows(columns)


@pytest.fixture(scope="module")
def model(api, history, later):
    params = {"min_samples_leaf": 40}
    prepare = [{"step": "fill", "columns": ["income"], "method": "median"}]
    return api.train(
        history, features=FEATURES, holdout={"dataset_id": later[0]}, params=params, prepare=prepare
    )


def test_every_way_of_assessing_agrees_on_one_table(client, model, later):
    (dataset_id, rows), lender = later, Lender(client).deploy(model, **WHOLE_POLICY)
    content = run_batch(lender, dataset_id, keep_columns=["id"], format="parquet")
    lines = pq.read_table(io.BytesIO(content)).to_pylist()
    tried = at_once(lambda row: dry_run(lender, row), rows)
    assert lender.search() == []

    live, decisions = at_once(lender.post, rows), []
    for row, line, trial, response in zip(rows, lines, tried, live, strict=True):
        assert line["id"] == row["id"]
        if row["age"] == -1:
            assert answer(response, 422)["detail"] == answer(trial, 422)["detail"] == line["error"]
            assert line["outcome"] is None
            continue
        decisions.append(decision := answer(response, 201))
        trial = answer(trial)
        assert trial.pop("dry_run") and "id" not in trial and trial.items() <= decision.items()
        for name in "outcome", "model_outcome", "probability", "score", "grade":
            assert line[name] == decision[name]
        assert line["rules"] == (" | ".join(decision["rules"]) or None)
        assert line["terms_rate"] == (decision["terms"] or {}).get("rate")
        texts = [line[f"reason_{rank}_text"] for rank in range(1, 5)]
        assert list(filter(None, texts)) == [reason["text"] for reason in decision["reasons"]]
        assert all(notice["message"] in line["notices"] for notice in decision["notices"])
    assert {line["terms_plan"] for line in lines} == {"gold", "2", None}
    assert all(replay["matches"] for replay in at_once(lender.replay, decisions))

    outcomes = Counter(decision["outcome"] for decision in decisions)
    fired = Counter(code for decision in decisions for code in decision["rules"])
    assert len(outcomes) == len(fired) == 3
    for source in {}, {"dataset_id": dataset_id}:
        report = lender.preview(model, **WHOLE_POLICY, **source)["report"]
        assert (report["outcomes"], report["rules"], report["changes"]) == (outcomes, fired, [])
        assert ("rule_not_checked", "age") in notice_codes(report)
    assert report["unscorable"] == len(rows) - len(decisions) > 0
    assert {each["code"]: each["fired"] for each in lender.version["reason_report"]["rules"]} == fired

    table = cutoffs(lender)
    approvable = [each for each in decisions if not each["rules"]]
    stopping = {"rule_not_checked", "unusual_input"}
    approvable = [each for each in approvable if not stopping & {n["code"] for n in each["notices"]}]
    assert table["notices"] == [] and len(table["items"]) > 3
    for item in table["items"]:
        assert item["approved"] == sum(each["probability"] < item["approve_below"] for each in approvable)

    graded = WHOLE_POLICY | {"grades": [{"name": "A", "below": 0.5}]}
    report = lender.preview(model, **graded)["report"]
    assert report["grade_changed"] == len(report["changes"]) == sum(d["grade"] == "B" for d in decisions) > 0


def test_reasons_are_those_that_caused_the_outcome_with_rules_first(lender, model):
    lender.deploy(model, **WHOLE_POLICY)

    def decide(applicant):
        decision = lender.decide(applicant)
        return decision["outcome"], decision["rules"], [reason["code"] for reason in decision["reasons"]]

    assert decide(SAFE | ADULT) == ("approve", [], [])
    assert decide(SAFE | {"age": 16, "status": None}) == ("decline", ["minor"], ["minor"])
    assert decide(SAFE | {"aeg": 16, "status": "clear"}) == ("refer", [], ["rule_not_checked"])
    assert decide(SAFE | ADULT | {"income": 14})[:2] == ("refer", ["poor"])
    _, _, by_model = decide(RISKY | ADULT)
    assert by_model[0] == "income" and "poor" not in by_model
    assert decide(RISKY | ADULT | {"age": 16}) == ("decline", ["minor", "poor"], ["minor", *by_model])

    approved, knocked_out = (lender.decide(SAFE | ADULT | {"age": age}) for age in (40, 16))
    assert (approved["grade"], approved["terms"]) == ("A", {"rate": 0.05, "plan": "gold"})
    assert (knocked_out["grade"], knocked_out["terms"], knocked_out["model_outcome"]) == (
        "A",
        None,
        "approve",
    )
    assert len(lender.search(notice="rule_not_checked")) == 2
    exported = lender.client.get("/v1/decisions/export", params={"deployment": lender.name}).text
    assert [(line["grade"], line["rules"]) for line in csv.DictReader(io.StringIO(exported))][-1] == (
        "A",
        "minor",
    )


def test_a_rule_never_sees_an_imputed_value(lender, model):
    lender.deploy(model, rules=[rule("rich", when("income", ">", 20))], policy=dict.fromkeys(POLICY, 1))
    decision = lender.decide(SAFE | {"income": None})
    assert (decision["outcome"], decision["rules"]) == ("refer", [])
    assert decision["reasons"][0]["text"] == "No value was given for income"
    assert ("rule_stops_most", "rules") in notice_codes(lender.version)


@pytest.mark.parametrize("query", ["dryrun=true", "dry-run=1", "dry_run", "dry_run=y", "dry_run=1&dry_run=0"])
def test_a_misspelt_dry_run_decides_nothing(lender, tree, query):
    assert dry_run(lender.deploy(tree), SAFE, query).status_code == 422
    assert lender.search() == []


@pytest.mark.parametrize(
    "evaluation",
    [
        {},
        {"holdout": None, "cross_validation": {"folds": 2}},
        {"holdout": None, "algorithm": "random_forest", "params": {"n_trees": 3}},
    ],
)
def test_held_out_scores_are_matched_with_their_own_rows(api, lender, evaluation):
    columns = applications(600, 3)
    columns["flag"], columns["y"] = columns["y"], np.where(columns["age"] == 16, None, columns["y"])
    model = api.train(columns, features=FEATURES, **evaluation)
    table = cutoffs(lender.deploy(model, rules=[rule("foreseen", when("flag", "in", ["bad"]))]))
    assert {item["bad_rate"] for item in table["items"]} == {0} and table["stopped_rows"] > 0


def test_the_cutoff_table_says_which_rules_it_leaves_out(api, client, lender):
    dataset_id = api.upload(book(600))
    model = api.train(dataset_id)
    policy = {"inputs": {"age": {"type": "numeric"}}, "rules": WHOLE_POLICY["rules"][::2]}
    table = cutoffs(lender.deploy(model, **policy))
    assert notice_codes(table) == {("rules_left_out", "age")} and 0 < table["stopped_rows"] < 20
    assert [each["code"] for each in lender.version["reason_report"]["rules"]] == ["poor"]
    refused = client.post(f"{lender.url}/batch-decisions", json={"dataset_id": dataset_id})
    assert "no column 'age', which the rule 'minor' tests" in answer(refused, 422)["detail"]

    client.delete(f"/v1/datasets/{dataset_id}").raise_for_status()
    table = cutoffs(lender)
    assert notice_codes(table) == {("rules_left_out", None)} and table["stopped_rows"] == 0
    assert ("no_reason_report", None) in notice_codes(lender.deploy(model, **policy).version)
    assert lender.decide(SAFE | {"age": 16})["rules"] == ["minor"]
    assert "deleted" in answer(lender.put(model, reason_baseline="near_cutoff"), 422)["detail"]
