"""Our trees and forests beside what rpart and other peers get on public data."""

import json
from functools import cache
from statistics import mean

import numpy as np
import pytest

ADULT_FEATURES = [
    *("age", "workclass", "education.num", "marital.status", "occupation", "race", "gender"),
    *("capital.gain", "capital.loss", "hours.per.week", "native.country"),
]
RPART_TREES = [
    "adult",
    "adult_deeper",
    "churn",
    "churn_entropy",
    "risk",
    "german_credit",
    "iris",
    "red_wines",
]
# In these, some of rpart's `cp` values are off the slope between its own rows, and two of its subtrees are
# not the best at any `cp`.
RPART_ESTIMATES = ["adult_deeper", "churn_entropy", "german_credit"]

# The target, the measure, what rpart's defaults get, and what our default forest must reach.
ACCURACY = {
    "adult": ("income", "auc", 0.8407, 0.917),
    "churn": ("churn", "auc", 0.8419, 0.915),
    "german_credit": ("credit_risk", "auc", 0.7291, 0.775),
    "hmeq": ("BAD", "auc", 0.6902, 0.958),
    "letter": ("Letter", "accuracy", 0.4638, 0.958),
    "red_wines": ("quality", "rmse", 0.7374, 0.612),
    "housing": ("median_house_value", "rmse", 74_142, 49_400),
}
# The 95% bootstrap margin of the difference between two trees' AUC on german_credit's 200 test rows.
GERMAN_CREDIT_NOISE = 0.058


@pytest.fixture(scope="module")
def upload(api, shared):
    return cache(lambda name: api.upload((shared / "data" / name).read_bytes()))


@pytest.fixture(scope="module")
def train_on(api, shared, upload):
    """Adult comes divided. In the others, every fifth row is held out."""

    @cache
    def divide(name):
        if name == "adult":
            return upload("adult_prepared_train.csv"), upload("adult_prepared_test.csv")
        header, *rows = (shared / "data" / f"{name}.csv").read_bytes().splitlines()
        training = [row for index, row in enumerate(rows) if index % 5 != 4]
        return [api.upload(b"\n".join([header, *part])) for part in (training, rows[4::5])]

    def train(name, **request):
        (training, holdout), (target, measure, *_) = divide(name), ACCURACY[name]
        return api.train(
            training,
            target=target,
            task="regression" if measure == "rmse" else None,
            features=ADULT_FEATURES if name == "adult" else None,
            holdout={"dataset_id": holdout},
            **request,
        )

    return train


def is_as_good(name, value, bar):
    return value <= bar if ACCURACY[name][1] == "rmse" else value >= bar


def as_rpart_prints(condition):
    if "values" in condition:
        return f"{condition['feature']}={','.join(condition['values'])}"
    return f"{condition['feature']}{condition['operator'].ljust(2)}{condition['threshold']:.7g}"


def loss(node):
    if node["class_counts"] is None:
        return node["impurity"] * node["samples"]
    return node["samples"] - node["class_counts"][node["prediction"]]


def assert_same_subtree(ours, our_id, theirs, their_id):
    node, expected = ours[our_id], theirs[their_id]
    assert (node["samples"], node["leaf"]) == (expected["samples"], expected["leaf"])
    assert node["prediction"] == pytest.approx(expected["prediction"])
    assert loss(node) == pytest.approx(expected["loss"])
    if node["leaf"]:
        return
    children = [child for child in ours.values() if child["parent"] == our_id]
    for number in (2 * their_id, 2 * their_id + 1):
        [child] = [child for child in children if is_same_branch(child, theirs[number])]
        assert_same_subtree(ours, child["id"], theirs, number)


def is_same_branch(node, expected):
    """rpart lists only the categories that training rows brought to the node; we list all that can come."""
    condition, printed = node["condition"], expected["condition"]
    if "values" not in condition:
        return as_rpart_prints(condition) == printed
    feature, _, rest = printed.partition("=")
    for value in sorted(condition["values"], key=len, reverse=True):
        rest = f",{rest},".replace(f",{value},", ",").strip(",")
    return (feature, rest) == (condition["feature"], "")


def assert_same_cp_table(ours, theirs, exactly):
    """Each `cp` of ours is where the next subtree starts to pay, and no subtree of rpart's is better."""
    ours, theirs = (np.array([[row[key] for key in theirs[0]] for row in table]) for table in (ours, theirs))
    (cp, splits, errors), (_, their_splits, their_errors) = ours.T, theirs.T
    assert cp[:-1] == pytest.approx(-np.diff(errors) / np.diff(splits))
    assert (np.interp(their_splits, splits, errors) <= their_errors + 1e-9).all()
    shared = np.isin(their_splits, splits)
    assert errors[np.isin(splits, their_splits)] == pytest.approx(their_errors[shared])
    assert len(ours) == len(theirs) and shared.sum() >= len(theirs) - 2
    assert not exactly or ours == pytest.approx(theirs)


@pytest.mark.parametrize("name", RPART_TREES)
def test_a_given_cp_grows_the_tree_that_rpart_does(api, shared, upload, name):
    rpart = json.loads((shared / "reference/rpart_trees.json").read_text())[name]
    settings, is_regression = rpart["settings"], name == "red_wines"
    params = {
        "cp": settings["cp"],
        "min_samples_split": settings["minsplit"],
        "min_samples_leaf": settings["minbucket"],
        "criterion": "entropy" if settings["split"] == "information" else None,
    }
    model = api.train(
        upload(rpart["file"]),
        target=rpart["target"],
        features=rpart["features"],
        task="regression" if is_regression else None,
        holdout=None,
        params=params,
    )
    ours = {node["id"]: node for node in api.nodes(model)}
    assert_same_subtree(ours, 0, {node["node"]: node for node in rpart["nodes"]}, 1)
    assert_same_cp_table(model["cp_table"], rpart["cp_table"], exactly=name not in RPART_ESTIMATES)


def test_the_textbook_tree_on_adult_gets_the_published_figures(train_on):
    model = train_on("adult", params={"cp": 0.01})
    holdout = model["metrics"]["holdout"]
    (low, _), (_, high) = holdout["confusion"]["counts"]

    assert (model["size"]["leaves"], holdout["rows"], low + high) == (5, 9720, 8202)
    assert round(holdout["auc"], 3) == 0.841


@pytest.mark.parametrize("name", ACCURACY)
def test_the_default_tree_is_as_good_as_rparts(train_on, name):
    _, measure, rpart, _ = ACCURACY[name]
    value = train_on(name)["metrics"]["holdout"][measure]
    assert is_as_good(name, value, rpart - GERMAN_CREDIT_NOISE * (name == "german_credit"))


@pytest.mark.parametrize("name", ACCURACY)
def test_the_default_forest_is_as_good_as_the_best_peer(train_on, name):
    _, measure, _, bar = ACCURACY[name]
    models = [train_on(name, algorithm="random_forest", seed=seed) for seed in range(3)]
    assert is_as_good(name, mean(model["metrics"]["holdout"][measure] for model in models), bar)
