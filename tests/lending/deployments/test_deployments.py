"""Tests of deployments: versions, cutoffs, calibration and points."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.lending.deployments.cutoffs import _round_cutoffs
from tests.api import answer, notice_codes, to_rows
from tests.lending.lending import POLICY, RISKY, SAFE, Lender, book

PURE = {"x": [0] * 200 + [1] * 100, "y": ["good"] * 200 + ["bad"] * 100}


def test_a_decision_has_the_models_probability_and_paths(api, lender, forest):
    response = lender.deploy(forest).post(RISKY, reference="A-1")
    decision, [prediction] = answer(response, 201), api.predict(forest, [RISKY])
    assert response.headers["location"] == f"/v1/decisions/{decision['id']}"
    expected = {"reference": "A-1", "deployment": lender.name, "version": 1, "model_id": forest["id"]}
    assert expected.items() <= decision.items() and decision["outcome"] == "decline"
    assert decision["probability"] == decision["raw_probability"] == prediction["probabilities"]["bad"]
    assert decision["paths"] == prediction["paths"]


def test_a_probability_on_a_cutoff_gets_the_stricter_outcome(lender, forest):
    exact = lender.deploy(forest).decide(RISKY)["probability"]
    above = math.nextafter(exact, 1)
    for low, high, outcome in [(above, above, "approve"), (exact, above, "refer"), (exact, exact, "decline")]:
        lender.deploy(forest, policy={"approve_below": low, "decline_from": high})
        assert lender.decide(RISKY)["outcome"] == outcome


def test_points_follow_the_odds_and_stay_finite_on_a_pure_leaf(api, lender, forest):
    decision = lender.deploy(forest, points={"score": 700, "at_odds": 30, "to_double_odds": 40}).decide(RISKY)
    odds = (1 - decision["probability"]) / decision["probability"]
    assert decision["score"] == pytest.approx(700 + 40 * math.log2(odds / 30))
    lender.deploy(api.train(PURE))
    best, worst = lender.decide({"x": 0}), lender.decide({"x": 1})
    assert (best["probability"], worst["probability"]) == (0, 1)
    assert best["score"] == pytest.approx(600 + 20 * math.log2(9999 / 50))
    assert worst["score"] == pytest.approx(600 - 20 * math.log2(9999 * 50))


@pytest.mark.parametrize(
    ("training", "calibration", "method"),
    [
        ({}, {}, "platt"),
        ({}, {"calibration": {"method": "isotonic"}}, "isotonic"),
        ({"holdout": None}, {"calibration": None}, "prior"),
        ({"holdout": None, "algorithm": "random_forest", "params": {"n_trees": 30}}, {}, "platt"),
    ],
)
def test_class_weights_do_not_shift_a_decisions_probability(
    api, lender, loans, training, calibration, method
):
    request = {"class_weight": {"bad": 6}, "params": {"min_samples_leaf": 60}, **training}
    lender.deploy(api.train(loans, **request), **calibration)
    assert lender.version["calibration"]["method"] == method
    fresh = book(250, seed=1)
    decisions, bad_rate = lender.decide_all(to_rows(fresh)), np.mean(book(50_000)["y"] == "bad")
    assert np.mean([each["raw_probability"] for each in decisions]) > bad_rate + 0.1
    assert np.mean([each["probability"] for each in decisions]) == pytest.approx(bad_rate, abs=0.04)


def test_calibration_never_uses_the_training_rows(api, lender, loans):
    for holdout in (None, {"dataset_id": loans}):
        problem = answer(lender.put(api.train(loans, holdout=holdout), calibration="isotonic"), 422)
        assert "`holdout`" in problem["detail"]


def test_a_shift_that_the_caller_keeps_gets_a_notice(api, lender, loans):
    lender.deploy(api.train(loans, class_weight="balanced"), calibration="none")
    assert ("shifted_probabilities", "calibration") in notice_codes(lender.version)


@pytest.mark.parametrize("calibration", ["platt", "isotonic"])
def test_a_calibration_that_treats_everyone_alike_gets_a_notice(api, lender, tree, calibration):
    flat = ("flat_calibration", "calibration")
    model = api.train(PURE, holdout={"dataset_id": api.upload(PURE | {"x": PURE["x"][::-1]})})
    assert flat in notice_codes(lender.deploy(model, calibration=calibration).version)
    assert flat not in notice_codes(lender.deploy(tree, calibration=calibration).version)


def test_a_model_without_a_split_gets_a_notice(api, lender, loans):
    lender.deploy(api.train(loans, params={"min_samples_leaf": 2000}))
    assert ("no_split", "model_id") in notice_codes(lender.version)


def test_naming_the_good_class_as_bad_gets_a_notice(lender, tree):
    suspect = ("bad_class_is_common", "bad_class")
    assert suspect in notice_codes(lender.deploy(tree, bad_class="good").version)
    assert suspect not in notice_codes(lender.deploy(tree).version)


def test_one_class_of_several_is_compared_with_the_rest(api, lender):
    data = book()
    data["y"] = np.where((data["y"] == "good") & (data["debt"] < 0.3), "prepaid", data["y"])
    model = api.train(data)
    decision = lender.deploy(model, bad_class="bad", calibration="platt").decide(RISKY)
    assert decision["raw_probability"] == api.predict(model, [RISKY])[0]["probabilities"]["bad"]
    assert decision["outcome"] == "decline" and decision["reasons"]


def code(name, *features):
    return {"code": name, "text": f"About {name}", "features": features}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"bad_class": "bda"}, "Did you mean 'bad'"),
        ({"policy": {"approve_below": 0.6, "decline_from": 0.5}}, "can't be above"),
        ({"policy": {"approve_below": 600, "decline_from": 700}}, "not points or a percentage"),
        ({"calibration": {"method": "platt", "line": [1, 0]}}, "'platt'"),
        ({"points": {"to_double_odds": 0}}, "greater than 0"),
        ({"calibration": "sigmoid"}, "'platt'"),
        ({"reasons": [code("a", "incom")]}, "Did you mean 'income'"),
        ({"reasons": [code("a", "income"), code("b", "INCOME")]}, "feature 'income' more than once"),
        ({"reasons": [code("a", "income"), code("a", "debt")]}, "code 'a' more than once"),
        ({"reasons": [code("debt", "income")]}, "Rename the code"),
        ({"reasons": [code("a\0", "income")]}, "reasons.0.code"),
    ],
)
def test_settings_that_could_not_decide_are_refused_and_make_nothing(client, lender, tree, changes, words):
    assert words in answer(lender.put(tree, **changes), 422)["detail"]
    assert client.get(lender.url).status_code == lender.post(SAFE).status_code == 404


def test_a_regression_and_a_rule_set_are_refused(api, lender, loans):
    assert (
        "predicts a number" in answer(lender.put(api.train(loans, target="debt"), bad_class=1), 422)["detail"]
    )
    rules = api.train(loans, algorithm="c50", params={"rules": True})
    assert "rule set" in answer(lender.put(rules), 422)["detail"]


@pytest.mark.database
def test_a_rollback_returns_to_what_the_version_replaced(client, lender, tree, forest):
    def roll_back(**body):
        version = answer(client.post(f"{lender.url}/rollback", json=body or None))["version"]
        assert lender.decide(SAFE)["version"] == answer(client.get(lender.url))["version"] == version
        return version

    first = lender.deploy(tree).version
    assert client.post(f"{lender.url}/rollback").status_code == 409
    lender.deploy(forest)
    assert roll_back() == 1
    assert lender.deploy(forest).version["version"] == 3
    assert [roll_back(), roll_back(version=2), roll_back(version=2)] == [1, 2, 2]
    assert client.post(f"{lender.url}/rollback", json={"version": 9}).status_code == 404
    versions = answer(client.get(f"{lender.url}/versions"))["items"]
    assert [each["version"] for each in versions] == [3, 2, 1]
    assert versions[2] == answer(client.get(f"{lender.url}/versions/1"))
    assert versions[2].items() <= first.items()


@pytest.mark.database
def test_versions_made_at_once_each_get_a_number(lender, tree):
    with ThreadPoolExecutor(8) as pool:
        versions = list(pool.map(lambda _: answer(lender.put(tree)), range(8)))
    assert {(each["version"], each["replaces"] or 0) for each in versions} == {(n + 1, n) for n in range(8)}
    assert lender.decide(SAFE)["version"] == 8


@pytest.mark.database
def test_switches_under_load_fail_no_request_and_mix_no_versions(client, lender, tree, forest):
    lenient = {"approve_below": 1, "decline_from": 1}
    with ThreadPoolExecutor(6) as pool:
        lender.deploy(tree)
        pending = [pool.submit(lender.decide, RISKY) for _ in range(300)]
        while not pending[-1].done():
            lender.deploy(forest, policy=lenient)
            answer(client.post(f"{lender.url}/rollback"))
    seen = {
        (each.result()["version"] == 1, each.result()["model_id"], each.result()["outcome"])
        for each in pending
    }
    assert seen == {(True, tree["id"], "decline"), (False, forest["id"], "approve")}


@pytest.mark.database
def test_nothing_that_the_decision_log_needs_can_be_deleted(api, client, lender, loans, tree):
    model = api.train(loans)
    decision = lender.deploy(model).decide(SAFE)
    lender.deploy(tree)
    assert "deployment" in answer(client.delete(f"/v1/models/{model['id']}"), 409)["detail"]
    users = answer(client.get("/v1/deployments", params={"model_id": model["id"]}))["items"]
    assert [each["name"] for each in users] == [lender.name]
    assert "decisions" in answer(client.delete(lender.url), 409)["detail"]
    assert lender.replay(decision)["matches"]

    for address in (f"/v1/decisions/{decision['id']}", lender.url, f"/v1/models/{model['id']}"):
        assert client.delete(address).status_code == 204
    assert lender.post(SAFE).status_code == 404


def test_no_cutoff_parts_probabilities_that_differ_by_a_rounding_error():
    probabilities = np.array([0.1, 0.3, 0.1 + 0.2, 0.5])
    assert _round_cutoffs(probabilities, np.ones(4), 4) == [0.2, 0.4, 0.8]


def test_the_cutoff_table_counts_what_a_policy_would_approve(api, client, loans):
    holdout = book(400, seed=2)
    model = api.train(loans, algorithm="random_forest", holdout={"dataset_id": api.upload(holdout)})
    lender = Lender(client).deploy(model, calibration="isotonic")
    table = answer(client.get(f"{lender.url}/cutoffs"))
    assert table == answer(
        client.get(f"/v1/models/{model['id']}/cutoffs", params={"calibration": "isotonic"})
    )
    assert (table["measured_on"], table["rows"], table["items"][-1]["approval_rate"]) == ("holdout", 400, 1)
    probabilities = np.array([each["probability"] for each in lender.decide_all(to_rows(holdout))])
    assert len(table["items"]) > 5
    for item in table["items"]:
        approved = probabilities < item["approve_below"]
        assert item["approval_rate"] == approved.mean()
        assert item["bad_rate"] == np.mean(holdout["y"][approved] == "bad")


@pytest.mark.parametrize(
    ("training", "calibration"),
    [({}, "platt"), ({"class_weight": "balanced"}, "auto"), ({"holdout": None}, "isotonic")],
)
def test_cutoffs_and_calibration_describe_the_weighted_population(api, client, lender, training, calibration):
    population = book(20_000)
    is_bad = population["y"] == "bad"
    is_kept = is_bad | (np.arange(len(is_bad)) % 5 == 0)
    sample = {name: values[is_kept] for name, values in (population | {"w": np.where(is_bad, 1, 5)}).items()}
    forest = {"algorithm": "random_forest", "params": {"n_trees": 20, "min_samples_leaf": 30}}
    lender.deploy(api.train(sample, weight_column="w", **forest, **training), calibration=calibration)
    items = answer(client.get(f"{lender.url}/cutoffs"))["items"]
    assert items[-1]["bad_rate"] == pytest.approx(is_bad.mean(), abs=0.01)

    fresh = book(4000, seed=1)
    outcomes = lender.preview(
        {"id": lender.version["model_id"], "positive_class": "bad"},
        dataset_id=api.upload(fresh),
        calibration=calibration,
        policy=dict.fromkeys(POLICY, (item := items[len(items) // 2])["approve_below"]),
    )["report"]["outcomes"]
    assert outcomes["approve"] / 4000 == pytest.approx(item["approval_rate"], abs=0.06)
    probabilities = [each["probability"] for each in lender.decide_all(to_rows(fresh)[:150])]
    assert np.mean(probabilities) == pytest.approx(is_bad.mean(), abs=0.05)
