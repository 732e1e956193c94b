"""Tests of training a model, and of what it reports."""

import json
from functools import cache

import numpy as np
import pytest
from sklearn import metrics

from app.demo.loans import loans_csv
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.learners.cart.fit import CartConfig, fit_cart
from tests.api import answer, notice_codes, to_rows

FOREST = {"algorithm": "random_forest"}


def book(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    risk, noise = rng.random(n_rows).round(3), rng.random(n_rows).round(3)
    return {"risk": risk, "noise": noise, "y": np.where(rng.random(n_rows) < risk**2, "bad", "good")}


@pytest.fixture(scope="module")
def loans(api):
    """Train on the demo's loans. Tests that send the same request share one model."""
    dataset_id = api.upload(loans_csv())
    train = cache(lambda request: api.train(dataset_id, **json.loads(request)))
    return lambda **request: train(
        json.dumps({"target": "outcome", "algorithm": "cart", "params": {}} | request)
    )


def test_training_answers_at_once_with_what_it_decided(api):
    response = api.post_model(book(), name="first")
    started = answer(response, 202)

    assert response.headers["Location"] == f"/v1/models/{started['id']}"
    assert (started["status"], started["name"], started["metrics"]) == ("queued", "first", None)
    assert (started["task"], started["classes"]) == ("classification", ["bad", "good"])
    assert (started["positive_class"], started["features"]) == ("bad", ["risk", "noise"])


def test_a_default_tree_ranks_a_book_with_few_bad_loans(loans):
    model = loans()
    chosen = model["pruning"]["table"][model["pruning"]["chosen"]]

    assert model["metrics"]["holdout"]["auc"] > 0.7
    assert (model["pruning"]["loss"], chosen["leaves"]) == ("brier", model["size"]["leaves"])
    best = min(model["pruning"]["table"], key=lambda row: row["cv_error"])
    assert chosen["leaves"] >= best["leaves"] and chosen["cv_error"] < best["cv_error"] + best["cv_std"] / 2
    assert sum(model["importance"]["impurity"].values()) == pytest.approx(1)
    assert notice_codes(model) == {("id_left_out", "loan_id")}


def test_a_row_of_the_cp_table_can_be_asked_for(loans):
    row = loans()["cp_table"][2]
    assert loans(params={"cp": row["cp"], "cv_folds": 0})["size"]["leaves"] == row["leaves"]


def test_long_pruning_tables_are_thinned_but_keep_the_chosen_tree(api):
    x = np.random.default_rng(0).random(6000)
    model = api.train({"x": x, "y": np.sin(9 * x) + x * 7919 % 1 / 5})
    pruning = model["pruning"]

    assert model["cp_table"][-1]["splits"] > 200
    assert max(len(model["cp_table"]), len(pruning["table"])) <= 101
    assert pruning["table"][pruning["chosen"]]["leaves"] == model["size"]["leaves"]


def test_long_pruning_tables_keep_the_tree_of_least_loss(api):
    rng = np.random.default_rng(0)
    x, z, chance = rng.random((3, 20_000))
    y = 2 * chance - 1 < np.sin(30 * x) * np.sin(20 * z)
    model = api.train({"x": x, "z": z, "y": y.astype(int)}, holdout=None)
    data = TrainingSet([x, z], np.zeros(2, np.int32), y.astype(float), 2, np.ones(len(x)))
    whole = fit_cart(data, CartConfig(), 0, Control(threads=1)).choice.table

    assert len(model["pruning"]["table"]) < len(whole.cp)
    assert min(row["cv_error"] for row in model["pruning"]["table"]) == whole.cv_error.min()


def test_a_forest_reports_its_node_size_and_out_of_bag_curve(loans):
    model = loans(**FOREST)
    out_of_bag, last = model["metrics"]["oob"], model["oob_curve"][-1]
    best = min(model["node_sizes"], key=lambda tried: tried["loss"])

    assert model["params"]["min_samples_split"] == best["min_samples_split"]
    assert (last["trees"], last["rows"], out_of_bag["rows"]) == (100, 4000, 4000)
    assert (1 - last["error"], last["brier"]) == pytest.approx((out_of_bag["accuracy"], out_of_bag["brier"]))


def test_a_forest_that_leaves_no_row_out_has_no_out_of_bag_metrics(loans):
    model = loans(**FOREST, params={"n_trees": 3, "replace": False, "sample_fraction": 1})
    assert (model["metrics"]["oob"], model["oob_curve"]) == (None, None)


@pytest.mark.parametrize(
    ("algorithm", "given", "resolved"),
    [
        ("cart", {}, {"criterion": "gini", "min_samples_split": 20, "min_samples_leaf": 7}),
        ("cart", {"min_samples_split": 50}, {"min_samples_leaf": 17}),
        ("cart", {"min_samples_leaf": 11, "cp": 0}, {"min_samples_split": 33}),
        ("random_forest", {}, {"n_trees": 100, "features_per_tree": 9, "sample_fraction": 1}),
        ("random_forest", {"replace": False, "max_features": "log2"}, {"sample_fraction": 0.632}),
        ("random_forest", {"max_features": 1.0, "n_trees": 5}, {"max_features": 9}),
        ("random_forest", {"max_features": 1, "voting": "majority"}, {"max_features": 1}),
        ("random_forest", {"features_per_tree": 0.45, "max_features": "sqrt"}, {"max_features": 2}),
        ("random_forest", {"features_per_tree": True, "max_features": 4}, {"features_per_tree": 4}),
    ],
)
def test_params_are_resolved_and_can_be_posted_back(loans, algorithm, given, resolved):
    model = loans(algorithm=algorithm, params=given)
    again = loans(algorithm=algorithm, params=model["params"], holdout=model["holdout"], seed=model["seed"])

    assert resolved.items() <= model["params"].items()
    assert (again["checksum"], again["params"]) == (model["checksum"], model["params"])


def test_another_seed_gives_another_forest(loans):
    first, second = (loans(**FOREST, params={"n_trees": 3}, holdout=None, seed=seed) for seed in (1, 2))
    assert first["checksum"] != second["checksum"]


def test_the_holdout_is_stratified_and_a_lone_row_stays_in_training(api):
    model = api.train({"x": np.arange(201) % 17, "y": ["a"] * 150 + ["b"] * 50 + ["lone"]})
    holdout = model["metrics"]["holdout"]

    assert [sum(row) for row in holdout["confusion"]["counts"]] == [30, 10, 0]
    assert api.nodes(model)[0]["class_counts"] == {"a": 120, "b": 40, "lone": 1}
    assert (holdout["ks"], model["positive_class"]) == (None, None)


def test_holdout_metrics_are_those_of_the_served_predictions(api):
    held = book(seed=1)
    holdout = {"dataset_id": api.upload(held)}
    model = api.train(book(), **FOREST, holdout=holdout, costs={"bad": {"good": 4}})
    served = api.predict(model, to_rows(held), explain=[])
    labels, risks = [row["prediction"] for row in served], [row["probabilities"]["bad"] for row in served]
    measured, is_bad = model["metrics"]["holdout"], held["y"] == "bad"

    assert labels == ["bad" if risk >= 0.2 else "good" for risk in risks]
    assert measured["confusion"]["counts"] == metrics.confusion_matrix(held["y"], labels).tolist()
    assert measured["auc"] == pytest.approx(metrics.roc_auc_score(is_bad, risks), abs=1e-9)
    assert measured["gini"] == pytest.approx(2 * measured["auc"] - 1)
    assert measured["log_loss"] == pytest.approx(metrics.log_loss(is_bad, risks), abs=1e-9)
    assert measured["brier"] == pytest.approx(metrics.brier_score_loss(is_bad, risks), abs=1e-9)


def test_an_undefined_metric_is_null_and_unknown_holdout_classes_are_counted(api):
    held = {"risk": [0.1, 0.2, 0.3, 0.4], "noise": [0.5] * 4, "y": ["good", "GOOD", "other", None]}
    model = api.train(book(), holdout={"dataset_id": api.upload(held)})
    holdout = model["metrics"]["holdout"]

    assert (holdout["rows"], holdout["auc"], holdout["gini"], holdout["ks"]) == (2, None, None, None)
    assert model["notices"][0]["message"].startswith("2 rows are left out")


def test_an_out_of_time_holdout_teaches_the_model_nothing(api):
    opened = ["2023-12-31"] * 400 + ["2024-01-01"] * 199 + [None]
    columns = {**book(), "opened": opened, "channel": ["shop", "post"] * 200 + ["web"] * 200}
    model = api.train(columns, holdout={"column": "opened", "from": "2024-01-01"})
    [prediction] = api.predict(model, [{"risk": 0.5, "noise": 0.5, "channel": "web"}])

    assert (api.nodes(model)[0]["samples"], model["metrics"]["holdout"]["rows"]) == (400, 199)
    assert model["features"] == ["risk", "noise", "channel"]
    assert notice_codes(model) == {("blank_holdout_column", "opened"), ("holdout_differs", "channel")}
    assert notice_codes(prediction) == {("unseen_category", "channel")}


def test_two_rows_train_with_no_holdout(api):
    for algorithm in ("cart", "random_forest"):
        model = api.train({"x": [1, 2], "y": ["a", "b"]}, algorithm=algorithm)
        assert model["metrics"]["holdout"] is None
        assert ("no_holdout", "holdout") in notice_codes(model)


def test_missing_targets_and_zero_weights_are_left_out_and_counted(api):
    columns = {"x": np.arange(40) % 7, "w": [0] * 5 + [2] * 35, "y": ["a", "b"] * 19 + [None] * 2}
    model = api.train(columns, weight_column="w", holdout=None)
    messages = {notice["code"]: notice["message"] for notice in model["notices"]}
    root = api.nodes(model)[0]

    assert messages["blank_target"].startswith("2 rows") and messages["zero_weight"].startswith("5 rows")
    assert (model["features"], root["samples"], root["class_counts"]) == (["x"], 33, {"a": 32, "b": 34})


def test_class_weights_shift_probabilities_and_costs_only_choose_the_label(api):
    dataset = api.upload({"x": [1, 2] * 50, "y": ["bad"] * 20 + ["good"] * 80})
    requests = {}, {"class_weight": "balanced"}, {"costs": [[0, 5], [1, 0]]}
    models = [api.train(dataset, holdout=None, **request) for request in requests]
    answers = [api.predict(model, [{"x": 1}])[0] for model in models]

    assert [row["probabilities"]["bad"] for row in answers] == pytest.approx([0.2, 0.5, 0.2])
    assert (answers[0]["prediction"], answers[2]["prediction"]) == ("good", "bad")
    assert ("shifted_probabilities", "class_weight") in notice_codes(models[1])
    assert notice_codes(models[0]) == {("no_split", None), ("no_permutation_importance", "holdout")}
    assert answers[0]["paths"][0]["rule"] == "always"


def test_costs_do_not_shift_the_shares_of_a_majority_vote(api):
    dataset, params = api.upload(book()), {"voting": "majority", "min_samples_split": 60}
    plain, costly = (
        api.predict(api.train(dataset, **FOREST, params=params, costs=costs), to_rows(book(50, seed=1)))
        for costs in (None, {"bad": {"good": 4}})
    )
    assert [row["votes"] for row in costly] == [row["votes"] for row in plain]
    assert all((row["prediction"] == "bad") == (row["votes"]["bad"] >= 20) for row in costly)


@pytest.mark.parametrize(
    ("values", "classes", "spellings"),
    [([0, 1.0], ["0", "1"], [1, 1.0, "1", "1.0"]), (["FALSE", "TRUE"], ["false", "true"], [True, "TRUE"])],
)
def test_every_spelling_of_a_label_means_the_same_class(api, values, classes, spellings):
    dataset = api.upload({"x": np.arange(60) % 7, "y": [*values, values[1]] * 20})
    for spelling in spellings:
        weights, costs = {spelling: 3}, {spelling: {values[0]: 5}}
        model = answer(
            api.post_model(dataset, positive_class=spelling, class_weight=weights, costs=costs), 202
        )
        assert (model["classes"], model["positive_class"]) == (classes, classes[1])
        assert (model["class_weight"][classes[1]], model["costs"][classes[1]][classes[0]]) == (3, 5)


def test_numeric_classes_are_sorted_by_value(api):
    model = api.train({"x": np.arange(90) % 7, "y": [10, 9, 2] * 30}, task="classification")
    assert model["classes"] == ["2", "9", "10"]


def test_ids_dates_text_and_useless_columns_are_left_out_but_a_distinct_income_is_kept(api):
    rows = np.arange(600)
    others = {
        "row": rows + 1,
        "empty": [None] * 600,
        "opened": [f"2024-03-{row % 28 + 1:02}" for row in rows],
        "remark": [f"The applicant called {row} times about the loan." for row in rows],
        "constant": ["x"] * 600,
        "income": np.random.default_rng(0).choice(np.arange(20_000, 90_000), 600, replace=False),
    }
    dataset = api.upload(others | book())
    model = api.train(dataset)

    assert model["features"] == ["income", "risk", "noise"]
    assert next(iter(model["importance"]["impurity"])) == "risk"
    assert notice_codes(model) == {
        ("id_left_out", "row"),
        ("date_left_out", "opened"),
        ("text_left_out", "remark"),
        ("unused_column", "empty"),
        ("unused_column", "constant"),
    }
    named = ["row", "opened", "remark", "risk"]
    assert api.train(dataset, features=named)["features"] == named
    assert api.train(dataset, exclude=["Noise"])["features"] == ["income", "risk"]


def test_a_copy_or_near_copy_of_the_target_gets_a_leakage_notice(api):
    columns = book()
    is_bad, slips = columns["y"] == "bad", np.arange(600) % 50 == 0
    leaks = {
        "copy": columns["y"],
        "near": (is_bad ^ slips).astype(int),
        "recovered": np.where(is_bad, 1 + columns["noise"], 0),
        "written_off": np.where(is_bad, "yes", None),
    }
    assert notice_codes(api.train(columns | leaks)) == {("leakage", name) for name in leaks}

    amounts = {
        "x": columns["risk"],
        "cents": columns["noise"] * 100,
        "y": columns["noise"] + columns["risk"] / 50,
    }
    assert notice_codes(api.train(amounts)) == {("leakage", "cents")}


def test_good_features_in_sorted_rows_are_no_leak(api, shared):
    assert api.train((shared / "data/iris.csv").read_bytes(), target="Species")["notices"] == []


@pytest.mark.parametrize("n_classes", [2, 26])
@pytest.mark.parametrize("algorithm", ["cart", "random_forest"])
def test_a_thousand_categories_that_predict_nothing_cost_no_accuracy(api, fit, algorithm, n_classes):
    rng = np.random.default_rng(0)
    x = rng.random((3, 8000))
    label = np.where(rng.random(8000) < 0.8, x[0] * n_classes, rng.integers(n_classes, size=8000)).astype(int)
    columns = {
        "a": x[0],
        "b": x[1],
        "c": x[2],
        "shop": [f"s{code}" for code in rng.integers(1000, size=8000)],
    }
    dataset = api.upload({**columns, "y": [f"class {code}" for code in label]})
    with_shop, without = (
        fit(dataset, algorithm=algorithm, features=features)["metrics"]["accuracy"]
        for features in (list(columns), ["a", "b", "c"])
    )
    assert with_shop >= without - 0.01


def test_a_tree_ranks_a_small_book_with_few_bad_loans(api):
    rng, n = np.random.default_rng(0), 3000
    features = {f"x{number}": rng.normal(size=n) for number in range(8)}
    risk = 0.7 * features["x0"] - 0.5 * features["x1"] + rng.logistic(size=n)
    book = api.upload(features | {"y": np.where(risk > np.quantile(risk, 0.93), "bad", "good")})
    holdout = {"fraction": 0.6}

    model = api.train(book, holdout=holdout)
    usual = api.train(book, holdout=holdout, params={"min_samples_split": 20})
    assert notice_codes(model) == {("larger_leaves", "params.min_samples_leaf")}
    assert model["params"]["min_samples_leaf"] == 24 and usual["params"]["min_samples_leaf"] == 7
    assert model["params"]["shrinkage"] > 0 and usual["params"]["shrinkage"] == 0
    leaves = [node for node in api.nodes(model) if node["leaf"]]
    assert sum(
        leaf["class_counts"]["bad"] + leaf["class_counts"]["good"] for leaf in leaves
    ) == pytest.approx(1200)
    without_bad = [leaf for leaf in leaves if not leaf["class_counts"]["bad"]]
    assert without_bad and all(leaf["probabilities"]["bad"] > 0 for leaf in without_bad)
    assert model["metrics"]["holdout"]["auc"] > usual["metrics"]["holdout"]["auc"] + 0.02
    assert api.train(book, holdout=holdout, params=model["params"])["checksum"] == model["checksum"]


def test_a_small_group_that_is_all_bad_keeps_its_leaf(api):
    model = api.train({"late": [0] * 290 + [1] * 10, "y": ["good"] * 290 + ["bad"] * 10}, holdout=None)
    assert [node["samples"] for node in api.nodes(model)] == [300, 290, 10]


@pytest.mark.parametrize(
    ("sizes", "is_named"),
    [
        ({"good": 400, "bad": 90, "bda": 2}, True),
        ({"good": 400, "bda": 2}, False),
        ({"a": 9, "b": 9, "bda": 2}, False),
    ],
)
def test_a_mistyped_class_is_named(api, sizes, is_named):
    labels = np.repeat(list(sizes), list(sizes.values()))
    model = api.train({"x": np.random.default_rng(0).random(len(labels)), "y": labels})
    messages = [notice["message"] for notice in model["notices"] if notice["code"] == "stray_classes"]
    assert ["such as 'bda'." in message for message in messages] == [True] * is_named
