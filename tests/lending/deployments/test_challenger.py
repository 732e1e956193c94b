"""A challenger is checked like a champion, and decides a stable share of applicants or none."""

import csv
import io

import numpy as np
import pytest

from app.errors import Unavailable
from app.infra.resources import Resources
from app.infra.storage import Storage
from app.lending.deployments.service import get_version
from app.lending.monitoring.schemas import MonitoringQuery
from app.lending.monitoring.service import monitor
from app.models.service import load_model
from app.settings import Settings
from tests.api import answer, notice_codes, to_rows
from tests.lending.lending import RISKY, SAFE, Lender, book, rule, when
from tests.servers import wait_for_job

APPLICANTS = to_rows(book(60, seed=3))
APPROVE_ALL = {"approve_below": 1, "decline_from": 1, "on_unusual": "score"}


@pytest.fixture(scope="module")
def retrained(api):
    """A model with other classes than `tree`, without its feature `job`, and with one of its own."""
    loans = book(1500, seed=5)
    columns = {"income": loans["income"], "debt": loans["debt"], "cards": loans["debt"] * 10 // 3}
    return api.train(columns | {"y": loans["y"] == "bad"}, params={"min_samples_leaf": 40})


def sides(lender, applicants):
    address = f"{lender.url}/decisions?dry_run=true"
    return [
        answer(lender.client.post(address, json={"applicant": each}))["decided_by"] for each in applicants
    ]


def test_a_challenger_is_checked_like_a_champion_and_kept_while_in_use(api, client, lender, tree, retrained):
    settings = {
        "reasons": [{"code": "means", "text": "Too little", "features": ["income", "job"]}],
        "inputs": {"job": {"values": ["clerk", "smith", "temp"]}},
        "rules": [rule("temp", when("job", "in", ["temp"]))],
    }
    challenger = {"model_id": retrained["id"]}
    problem = answer(lender.put(tree, challenger=challenger, **settings), 422)
    assert problem["errors"][0]["field"] == "challenger.bad_class"
    loans = book(300)
    leaky = api.train(loans | {"written_off": loans["y"] == "bad"})
    assert "`leakage`" in answer(lender.put(tree, challenger={"model_id": leaky["id"]}), 422)["detail"]
    answer(lender.put(tree, challenger={"model_id": tree["id"], "share": 10}), 422)

    version = answer(lender.put(tree, challenger=challenger | {"bad_class": True}, **settings))
    assert version["challenger"]["reasons"][0]["features"] == ["income"]
    assert ("challenger_needs_field", "cards") in notice_codes(version)
    assert lender.decide(RISKY)["decided_by"] == "champion"  # though the challenger can't read it
    lender.deploy(tree)
    answer(client.delete(f"/v1/models/{retrained['id']}"), 409)
    users = answer(client.get("/v1/deployments", params={"model_id": retrained["id"]}))["items"]
    assert lender.name in [each["name"] for each in users]


def test_a_share_is_decided_by_the_challenger_in_every_way_of_assessing(api, client, lender, tree, forest):
    policy = {"approve_below": 0.1, "decline_from": 0.2}
    challenger = {"model_id": forest["id"], "share": 0.4, "policy": policy}
    lender.deploy(tree, challenger=challenger)
    made, alone = lender.decide_all(APPLICANTS), Lender(client).deploy(forest, policy=policy)
    own = [n for n, each in enumerate(made) if each["decided_by"] == "challenger"]
    assert 8 <= len(own) <= 42  # the hash depends on the model's id
    assert [each["model_id"] for each in made] == [(forest if n in own else tree)["id"] for n in range(60)]
    for n in own[:5]:
        expected = alone.decide(APPLICANTS[n])
        assert all(made[n][name] == expected[name] for name in ("outcome", "probability", "reasons"))
        assert lender.replay(made[n])["matches"]
    respelt = [
        {name.upper(): value and str(value) for name, value in each.items()} for each in APPLICANTS[:20]
    ]
    assert sides(lender, respelt) == [each["decided_by"] for each in made[:20]]

    dataset = api.upload(book(60, seed=3))
    batch = answer(client.post(f"{lender.url}/batch-decisions", json={"dataset_id": dataset}), 202)
    wait_for_job(client, batch["job_id"])
    lines = csv.DictReader(io.StringIO(client.get(batch["result_url"]).text))
    assert [(each["decided_by"], each["outcome"], each["reason_1_code"]) for each in lines] == [
        (each["decided_by"], each["outcome"], each["reasons"][0]["code"] if each["reasons"] else "")
        for each in made
    ]
    for source in ({}, {"dataset_id": dataset}):
        previewed = lender.preview(tree, challenger=challenger, **source)["report"]
        assert (previewed["rows"], previewed["changes"]) == (60, [])
    by_side = lender.monitor()["challenger"]["sides"]
    assert by_side["challenger"]["approval_rate"]["total"] == len(own)
    for side, model, count in [("champion", tree, 60 - len(own)), ("challenger", forest, len(own))]:
        report = lender.monitor(side=side)
        assert (report["model_id"], report["drift"]["decisions"], report["decisions"]) == (
            model["id"],
            count,
            60,
        )


def test_assign_by_keeps_a_customer_on_one_side_whatever_else_changes(lender, tree, forest):
    challenger = {"model_id": forest["id"], "share": 0.5, "assign_by": "customer"}
    lender.deploy(tree, challenger=challenger)
    first = sides(lender, [each | {"customer": n} for n, each in enumerate(APPLICANTS[:30])])
    assert len(set(first)) == 2
    assert sides(lender, [RISKY | {"Customer": f" {n}"} for n in range(30)]) == first
    assert answer(lender.post(RISKY), 422)["errors"][0]["field"] == "customer"
    lender.deploy(tree, challenger=challenger | {"share": 0.8})
    later = sides(lender, [RISKY | {"customer": n} for n in range(30)])
    assert ("challenger", "champion") not in zip(first, later, strict=True)


def test_rules_mean_the_same_to_a_challenger_that_never_saw_whom_they_stop(api, client, lender):
    loans = book(600) | {"arrears": [n % 4 for n in range(600)]}
    codes = {"step": "missing", "columns": ["arrears", "job"], "values": [-9, "refused"]}
    champion = api.train(loans, prepare=[codes])
    granted = {name: values[loans["job"] != "temp"] for name, values in book(600).items()}
    rules = [rule("temp", when("job", "in", ["temp"])), rule("arrears", when("arrears", ">", 2))]
    challenger = {"model_id": api.train(granted)["id"], "share": 1 - 1e-12}
    lender.deploy(champion, rules=rules, challenger=challenger, policy=APPROVE_ALL)
    changes = [{}, {"job": "temp"}, {"arrears": 3}, {"arrears": -9}, {"job": "refused"}, {"job": "tmp"}]
    rows = [SAFE | {"arrears": 0} | each for each in changes]
    made = lender.decide_all(rows)
    assert {each["decided_by"] for each in made} == {"challenger"}
    assert [each["outcome"] for each in made] == ["approve", "decline", "decline", "refer", "refer", "refer"]
    dataset = api.upload({name: [row[name] for row in rows] for name in rows[0]})
    batch = answer(client.post(f"{lender.url}/batch-decisions", json={"dataset_id": dataset}), 202)
    wait_for_job(client, batch["job_id"])
    lines = csv.DictReader(io.StringIO(client.get(batch["result_url"]).text))
    assert [each["outcome"] for each in lines] == [each["outcome"] for each in made]


def test_a_number_that_assigns_the_sides_does_so_however_it_is_written(lender, tree):
    challenger = {"model_id": tree["id"], "share": 0.5, "assign_by": "customer"}
    lender.deploy(tree, challenger=challenger, inputs={"customer": {"type": "numeric"}})
    plain = sides(lender, [RISKY | {"customer": 1000 + n} for n in range(20)])
    assert sides(lender, [RISKY | {"customer": f"1,{n:03}"} for n in range(20)]) == plain


def test_a_reviewer_gets_the_wording_of_the_side_that_decided(lender, tree):
    reasons = [{"code": "work", "text": "Type of work", "features": ["job"]}]
    lender.deploy(tree, challenger={"model_id": tree["id"], "share": 1 - 1e-12, "reasons": reasons})
    reviewed = answer(lender.review(lender.decide(SAFE), outcome="decline", reasons=["work"]))
    assert reviewed["review"]["reasons"] == [{"code": "work", "text": "Type of work"}]


def test_swap_sets_in_monitoring_and_previews_are_those_of_the_single_shadows(
    api, client, lender, tree, forest
):
    challenger = {"model_id": forest["id"], "policy": {"approve_below": 0.45, "decline_from": 0.6}}
    made = lender.deploy(tree, challenger=challenger).decide_all(APPLICANTS)
    shadows = [answer(client.get(f"/v1/decisions/{each['id']}/shadow")) for each in made]
    assert {each["model_id"] for each in shadows} == {forest["id"]}
    assert shadows[0]["raw_probability"] == api.predict(forest, APPLICANTS[:1])[0]["probabilities"]["bad"]
    approvals = [
        (old["outcome"] == "approve", new["outcome"] == "approve")
        for old, new in zip(made, shadows, strict=True)
    ]
    both, swap_in = ([n for n, each in enumerate(approvals) if each == (was, True)] for was in (True, False))
    for n in swap_in[:2]:
        answer(lender.review(made[n]))
    answer(
        lender.report(
            *({"reference": n, "went_bad": n in (both[0], swap_in[0])} for n in [*both[:5], swap_in[0]])
        )
    )

    report = lender.monitor()["challenger"]
    assert report["swap_in"] | {"bad_rate": report["swap_in"]["bad_rate"]["rate"]} == {
        "applicants": len(swap_in),
        "predicted_before": pytest.approx(np.mean([made[n]["probability"] for n in swap_in])),
        "predicted_after": pytest.approx(np.mean([shadows[n]["probability"] for n in swap_in])),
        "bad_rate": 1,
        "granted_by_review": 1,
        "unreported": 1,
        "not_granted": len(swap_in) - 2,
    }
    assert (report["both"]["bad_rate"]["rate"], report["both"]["unreported"]) == (0.2, len(both) - 5)
    assert ("no_outcome", "swap_in") in notice_codes(report) and list(report["sides"]) == ["champion"]
    assert lender.preview(tree, challenger=challenger)["report"]["challenger"] == report | {"sides": None}
    promoted = lender.preview(forest, policy=challenger["policy"])["report"]["swap_sets"]
    assert promoted == {name: report[name] for name in promoted}
    on_dataset = lender.preview(tree, challenger=challenger, dataset_id=api.upload(book(60, seed=3)))[
        "report"
    ]
    bad_rate = on_dataset["challenger"]["swap_in"]["bad_rate"]
    assert (bad_rate["count"], bad_rate["total"]) == (
        sum(APPLICANTS[n]["y"] == "bad" for n in swap_in),
        len(swap_in),
    )


def test_a_shadow_that_fails_harms_no_decision_and_is_counted(api, server, lender, tree, retrained):
    lender.deploy(tree, challenger={"model_id": retrained["id"], "bad_class": True})
    made = lender.decide_all([RISKY, RISKY | {"cards": "many"}, RISKY | {"cards": 2}])
    report = lender.monitor()["challenger"]
    assert (report["unscorable"], report["neither"]["applicants"]) == (2, 1)
    answer(lender.client.get(f"/v1/decisions/{made[0]['id']}/shadow"), 422)

    damaged = api.train(book(200))
    lender.deploy(tree, challenger={"model_id": damaged["id"]}).decide(RISKY)
    db, settings = server.database(), Settings(data_dir=server.data_dir)
    resources = Resources(settings, db, Storage(settings))

    def get_model(model_id):
        if model_id == damaged["id"]:
            raise Unavailable("Its file is gone.")
        return load_model(resources, model_id)

    report = monitor(resources, MonitoringQuery(), get_version(db, lender.name, None), get_model)
    assert report.decisions == 4 and report.challenger is None
    assert "challenger_failed" in [each.code for each in report.notices]
