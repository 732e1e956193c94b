"""Tests of C5.0 models, through HTTP."""

import numpy as np
import pytest

from tests.api import Api, answer, notice_codes, to_rows

JOBS = {"job": ["baker"] * 40 + ["clerk"] * 30 + ["smith"] * 30, "y": ["A"] * 40 + ["B"] * 30 + ["C"] * 30}


def train(api, data, params=None, **request):
    return api.train(data, algorithm="c50", params=params, **{"holdout": None, **request})


def text_of(client, model, part):
    return client.get(f"/v1/models/{model['id']}/{part}", params={"format": "text"}).text.splitlines()


@pytest.fixture(scope="module")
def noisy(api):
    rng, n = np.random.default_rng(0), 1500
    debt, income, *noise = rng.normal(size=(6, n))
    y = np.where(debt - income + rng.normal(size=n) > 0.8, "bad", "good")
    weights = {"amount": np.where(y == "bad", 5, 1)}
    return api.upload({"debt": debt, "income": income, "noise": noise[0], "y": y, **weights})


def test_a_category_splits_many_ways_and_a_missing_one_takes_them_all(api, client):
    model = train(api, JOBS, {"group_categories": False})
    [prediction] = api.predict(model, [{"job": None}], max_paths=None)

    assert text_of(client, model, "trees/0") == [
        "0) root: 100 rows, A (40.0%)",
        "  1) job is baker: 40 rows, A (97.1%) *",
        "  2) job is clerk: 30 rows, B (95.6%) *",
        "  3) job is smith: 30 rows, C (95.6%) *",
    ]
    assert [(path["weight"], path["rule"]) for path in prediction["paths"]] == [
        (0.4, "(job is baker or missing)"),
        (0.3, "(job is clerk or missing)"),
        (0.3, "(job is smith or missing)"),
    ]


def test_rules_are_listed_with_their_statistics(api, client):
    model = train(api, JOBS, {"rules": True, "group_categories": False})
    *rules, default = api.rules(model)["rules"]

    assert model["size"] == {"trees": 1, "nodes": len(rules), "leaves": len(rules), "rules": len(rules)}
    assert (default["default"], default["conditions"], default["rule"]) == (True, [], "otherwise")
    for rule in rules:
        cover = JOBS["y"].count(rule["prediction"])
        assert (rule["cover"], rule["errors"]) == (cover, 0)
        assert rule["confidence"] == pytest.approx((cover + 2 * cover / 100) / (cover + 2))
        assert rule["lift"] == pytest.approx(rule["confidence"] / (cover / 100))
    first = rules[0]
    assert text_of(client, model, "rules")[:2] == [
        f"{first['id']}) if {first['rule']}",
        f"    then {first['prediction']} (cover {first['cover']}, confidence {first['confidence']:.3f}, "
        f"lift {first['lift']:.2f})",
    ]


def test_trees_and_rules_point_to_each_other(api, client):
    tree, rules = train(api, JOBS), train(api, JOBS, {"rules": True})
    assert "`params.rules`" in answer(client.get(f"/v1/models/{tree['id']}/rules"), 409)["detail"]
    assert "/rules" in answer(client.get(f"/v1/models/{rules['id']}/trees/0"), 409)["detail"]


def test_boosting_weighs_its_trees_and_says_when_it_stops_early(api, noisy):
    boosted, perfect = train(api, noisy, {"trials": 3}, exclude=["amount"]), train(api, JOBS, {"trials": 5})
    weights = [api.tree(boosted, number)["weight"] for number in range(3)]

    assert sum(weights) == pytest.approx(1) and len(set(weights)) == 3
    assert ("boosting_stopped", "params.trials") in notice_codes(perfect) - notice_codes(boosted)
    assert perfect["size"]["trees"] == 1


def rare_bad_loans(signal):
    """7% go bad, and hardly any loan is more likely bad than good."""
    rng, n = np.random.default_rng(0), 6000
    debt, income, noise = rng.normal(size=(3, n))
    risk = signal * (debt - income) + rng.logistic(size=n)
    y = np.where(risk > np.quantile(risk, 0.93), "bad", "good")
    return {"debt": debt, "income": income, "noise": noise, "y": y}


@pytest.mark.parametrize("params", [{}, {"rules": True}, {"winnow": True}])
def test_a_rare_class_is_still_ranked_and_its_probability_is_not_shifted(api, params):
    columns = rare_bad_loans(signal=0.6)
    model = train(api, columns, params, holdout={"fraction": 0.3})
    risks = [each["probabilities"]["bad"] for each in api.predict(model, to_rows(columns), explain=[])]
    assert ("rebalanced", None) in notice_codes(model)
    assert model["metrics"]["holdout"]["auc"] > 0.62
    assert np.mean(risks) == pytest.approx(0.07, abs=0.01)


def test_a_rare_class_that_nothing_predicts_gets_no_split(api):
    model = train(api, rare_bad_loans(signal=0), holdout={"fraction": 0.3})
    [notice] = model["notices"]
    assert notice["code"] == "no_split" and "`params.confidence`" in notice["message"]


def test_a_rare_class_that_a_split_finds_needs_no_rebalancing(api):
    model = train(api, {"late": [0] * 190 + [1] * 10, "y": ["good"] * 190 + ["bad"] * 10})
    assert model["size"]["leaves"] == 2 and ("rebalanced", None) not in notice_codes(model)


def test_winnowing_names_what_it_dropped(api, noisy):
    model = train(api, noisy, {"winnow": True}, exclude=["amount"])
    [message] = [notice["message"] for notice in model["notices"] if notice["code"] == "winnowed"]
    assert "dropped 'noise'." in message and model["importance"]["impurity"]["noise"] == 0


@pytest.mark.parametrize("params", [{"confidence": 0.00001}, {"min_cases": 200}])
def test_stricter_params_give_a_smaller_tree(fit, noisy, params):
    request = {"algorithm": "c50", "exclude": ["amount"], "holdout": None}
    usual, strict = (fit(noisy, noisy, params=each, **request) for each in ({"confidence": 0.9}, params))
    assert 1 < strict["size"]["leaves"] < usual["size"]["leaves"]


@pytest.mark.parametrize("rules", [False, True])
@pytest.mark.parametrize(
    "request_", [{"weight_column": "amount"}, {"class_weight": {"bad": 5}}, {"costs": {"bad": {"good": 5}}}]
)
def test_weights_and_costs_catch_more_of_a_class(fit, noisy, rules, request_):
    def caught(**request):
        common = {"features": ["debt", "income"], "holdout": {"fraction": 0.4}}
        model = fit(noisy, algorithm="c50", params={"rules": rules}, **common, **request)
        return model["metrics"]["confusion"]["counts"][0][0]

    assert caught(**request_) > 1.1 * caught()


@pytest.mark.parametrize("params", [{}, {"trials": 3}, {"rules": True}])
def test_cross_validation_scores_each_kind(api, noisy, params):
    model = train(api, noisy, params, exclude=["amount"], cross_validation={"folds": 3})
    assert model["metrics"]["cv"]["accuracy"] > 0.75 and model["metrics"]["cv"]["brier"] < 0.18


@pytest.fixture(scope="module")
def with_numeric_targets(api):
    return api.upload({**JOBS, "amount": np.arange(100) / 7, "grade": np.arange(100) % 5})


@pytest.mark.parametrize(
    ("request_", "field", "words"),
    [
        ({"target": "amount"}, "algorithm", '"cart" or "random_forest"'),
        ({"target": "grade", "task": "regression"}, "algorithm", '"cart" or "random_forest"'),
        ({"target": "grade"}, "task", 'set `task` to "classification". c50 predicts only classes'),
        ({"monotone": {"amount": "increasing"}}, "monotone", '"cart" or "random_forest"'),
        ({"params": {"cp": 0.1}}, "params", "a parameter of cart"),
        ({"params": {"confidence": 1}}, "params.confidence", "less than 1"),
        ({"params": {"trials": 101}}, "params.trials", "100"),
    ],
)
def test_what_it_cannot_do_is_refused(api, with_numeric_targets, request_, field, words):
    [error] = answer(api.post_model(with_numeric_targets, algorithm="c50", **request_), 422)["errors"]
    assert error["field"] == field and words in error["message"]


def test_the_path_limit_counts_the_paths_that_rows_really_take(start_server):
    api = Api(start_server(max_prediction_paths=10).client)
    model = train(api, JOBS)

    assert len(api.predict(model, [{"job": "clerk"}] * 10, max_paths=None)) == 10
    refusal = answer(api.post_rows(model, [{"job": None}] * 4, max_paths=None), 413)
    assert "MAX_PREDICTION_PATHS" in refusal["detail"]
