import numpy as np
import pytest

from tests.api import answer, notice_codes, to_rows

BOOSTING = {"algorithm": "gradient_boosting"}
FEATURES = ["income", "debt", "region"]


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    income, debt = random.lognormal(3, 0.5, 1200).round(1), random.random(1200).round(2)
    region = random.choice(["north", "south", "east"], 1200)
    risk = 4 * debt - income / 12 + (region == "east")
    return {
        "income": np.where(random.random(1200) < 0.1, None, income),
        "debt": debt,
        "region": region,
        "y": np.where(risk + random.logistic(size=1200) > 1.5, "bad", "good"),
        "grade": np.array(["A", "B", "C"])[np.digitize(risk + random.normal(0, 0.5, 1200), [-0.5, 1])],
        "loss": (1000 * (risk + random.normal(0, 0.5, 1200))).round(2),
    }


@pytest.fixture(scope="module")
def dataset(api, table):
    return api.upload(table)


@pytest.mark.parametrize(
    ("target", "metric", "least"), [("y", "auc", 0.75), ("grade", "accuracy", 0.7), ("loss", "r2", 0.8)]
)
def test_it_stops_early_and_its_params_give_the_same_model(
    api, client, dataset, table, target, metric, least
):
    request = {"target": target, "features": FEATURES, **BOOSTING}
    model = api.train(dataset, **request)
    assert model["metrics"]["holdout"][metric] > least
    assert None not in model["params"].values()

    n_trees, curve = model["params"]["n_trees"], {point["trees"]: point for point in model["loss_curve"]}
    assert model["size"]["trees"] == n_trees * (3 if target == "grade" else 1)
    assert max(curve) > n_trees and curve[max(curve)]["training"] is None
    assert curve[n_trees]["training"] < curve[n_trees]["validation"] < curve[min(curve)]["validation"]
    validation = model["metrics"]["validation"]
    assert validation["rows"] == 960
    assert curve[n_trees]["validation"] == pytest.approx(
        validation["mse" if target == "loss" else "log_loss"]
    )
    assert (
        f"Early stopping chose {n_trees} trees" in client.get(f"/v1/models/{model['id']}/pictures/loss").text
    )

    again = api.train(dataset, params=model["params"], **request)
    assert again["checksum"] == model["checksum"] and again["metrics"]["validation"] is None
    [prediction] = api.predict(again, to_rows(table)[:1], explain=["paths"])
    assert prediction["paths"]


def test_without_a_holdout_it_is_calibrated_on_the_validation_rows(api, client, dataset):
    model = api.train(dataset, features=FEATURES, holdout=None, class_weight="balanced", **BOOSTING)
    performance = answer(client.get(f"/v1/models/{model['id']}/performance"))
    assert (performance["basis"], performance["metrics"]["rows"]) == ("validation", 1200)


def test_it_is_cross_validated_and_heeds_costs(api, dataset, table):
    request = {"features": FEATURES, "params": {"n_trees": 30}, **BOOSTING}
    model = api.train(dataset, cross_validation={"folds": 3}, costs={"bad": {"good": 9}}, **request)
    assert model["metrics"]["cv"]["auc"] > 0.75
    for each in api.predict(model, to_rows(table)[:100]):
        assert (each["prediction"] == "bad") == (each["probabilities"]["bad"] > 0.1)


def test_the_trees_of_all_classes_count_towards_the_limit(api, dataset):
    refusal = answer(api.post_model(dataset, target="grade", params={"n_trees": 2000}, **BOOSTING), 422)
    assert "5,000 trees, which is 1,666 for each of 3 classes" in refusal["detail"]


def test_too_few_rows_give_one_leaf_and_a_notice(api):
    model = api.train(
        {"x": [1, 2, 3, 4], "y": ["a", "b", "a", "b"]}, params={"min_samples_leaf": 3}, **BOOSTING
    )
    assert ("no_split", None) in notice_codes(model)
