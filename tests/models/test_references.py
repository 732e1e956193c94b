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

# The target, the metric, what rpart's defaults get, and what our default forest must reach.
ACCURACY = {
    "adult": ("income", "auc", 0.8407, 0.917),
    "churn": ("churn", "auc", 0.8419, 0.915),
    "german_credit": ("credit_risk", "auc", 0.7291, 0.775),
    "hmeq": ("BAD", "auc", 0.6902, 0.958),
    "letter": ("Letter", "accuracy", 0.4638, 0.958),
    "red_wines": ("quality", "rmse", 0.7374, 0.612),
    "housing": ("median_house_value", "rmse", 74_142, 49_400),
}

# R's C50: the accuracy and leaves of one tree, the accuracy of 10 trials, the accuracy and number of rules.
C50 = {
    "adult": (0.8699, 104, 0.8683, 0.8687, 33),
    "churn": (0.9310, 23, 0.9420, 0.9410, 18),
    "german_credit": (0.7100, 51, 0.7550, 0.7250, 18),
    "hmeq": (0.8633, 88, 0.9128, 0.8733, 45),
    "letter": (0.8720, 1069, 0.9472, 0.8768, 683),
}

REGIONS = {
    "N.America": "United-States Canada Puerto-Rico",
    "S.America": "Mexico El-Salvador Cuba Jamaica Dominican-Republic Guatemala Columbia Haiti Ecuador "
    "Nicaragua Peru Trinadad&Tobago Honduras Outlying-US(Guam-USVI-etc)",
    "Europe": "Germany England Italy Poland Portugal Greece Ireland France Scotland Yugoslavia Hungary "
    "Holand-Netherlands",
    "Asia": "Philippines India China Japan Vietnam Taiwan Iran Hong Cambodia Thailand Laos",
    "Other": "South",
}
COUNTRIES = {country: region for region, countries in REGIONS.items() for country in countries.split()}
WITH_MISSING = ["workclass", "native.country", "occupation"]
TEXTBOOK_STEPS = [
    {"step": "missing", "columns": WITH_MISSING, "values": ["?"]},
    {"step": "fill", "columns": WITH_MISSING, "method": "random"},
    {"step": "map", "columns": "native.country", "map": COUNTRIES},
    {
        "step": "map",
        "columns": "workclass",
        "map": {"Never-worked": "Unemployed", "Without-pay": "Unemployed"},
    },
    {
        "step": "map",
        "columns": "race",
        "map": {"Amer-Indian-Eskimo": "Amer-Indian", "Asian-Pac-Islander": "Asian"},
    },
]


@pytest.fixture(scope="module")
def upload(api, shared):
    return cache(lambda name: api.upload((shared / "data" / name).read_bytes()))


def reference_request(api, shared, name):
    """Return the ids of a training set and a test set, and the request to train.

    Adult comes already split. Of the others, every fifth row is a test row. The peers were evaluated on all
    test rows, even those of letter and red_wines that equal a training row, which a `holdout` leaves out.
    """
    if name == "adult":
        files = [(shared / "data" / f"adult_prepared_{part}.csv").read_bytes() for part in ("train", "test")]
    else:
        header, *rows = (shared / "data" / f"{name}.csv").read_bytes().splitlines()
        kept = [row for index, row in enumerate(rows) if index % 5 != 4]
        files = [b"\n".join([header, *part]) for part in (kept, rows[4::5])]
    (training, test), (target, metric, *_) = map(api.upload, files), ACCURACY[name]
    request = {
        "target": target,
        "task": "regression" if metric == "rmse" else None,
        "features": ADULT_FEATURES if name == "adult" else None,
        "holdout": None,
    }
    return training, test, request


@pytest.fixture(scope="module")
def reference(api, shared):
    return cache(lambda name: reference_request(api, shared, name))


@pytest.fixture(scope="module")
def train_on_adult(api, reference):
    training, test, request = reference("adult")
    return lambda **options: api.train(training, **request | {"holdout": {"dataset_id": test}}, **options)


@pytest.fixture(scope="module")
def fit_on(fit, reference):
    def fit_on(name, **options):
        training, test, request = reference(name)
        return fit(training, test, **request, **options)

    return fit_on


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


def test_the_textbook_tree_on_adult_gets_the_published_figures(train_on_adult):
    model = train_on_adult(params={"cp": 0.01})
    holdout = model["metrics"]["holdout"]
    (low, _), (_, high) = holdout["confusion"]["counts"]

    assert (model["size"]["leaves"], holdout["rows"], low + high) == (5, 9720, 8202)
    assert round(holdout["auc"], 3) == 0.841


def n_correct_and_auc(model):
    holdout = model["metrics"]["holdout"]
    return np.trace(holdout["confusion"]["counts"]), holdout["auc"]


def test_c50_on_adult_gets_the_published_figures(train_on_adult):
    model = train_on_adult(algorithm="c50")
    n_correct, auc = n_correct_and_auc(model)
    assert n_correct >= 8444 and auc >= 0.903 and model["size"]["leaves"] <= 150


@pytest.mark.parametrize("name", C50)
def test_c50_is_as_accurate_as_rs_and_about_as_small(fit_on, name):
    of_tree, n_leaves, of_boosting, of_rules, n_rules = C50[name]
    tree, boosted, rules = (
        fit_on(name, algorithm="c50", params=params) for params in ({}, {"trials": 10}, {"rules": True})
    )
    for model, peer in (tree, of_tree), (boosted, of_boosting), (rules, of_rules):
        assert model["metrics"]["accuracy"] >= peer - (0.03 if name == "german_credit" else 0.01)
    assert tree["size"]["leaves"] <= 1.5 * n_leaves
    assert rules["size"]["rules"] <= 1.5 * n_rules


@pytest.mark.parametrize(
    ("algorithm", "params", "min_correct", "min_auc"),
    [
        ("cart", {"cp": 0.01}, 8202, 0.8405),
        ("c50", {}, 8444 - 15, 0.903 - 0.002),
        ("random_forest", {}, 8388 - 15, 0.899 - 0.002),
    ],
)
def test_prepare_steps_take_the_raw_adult_files_to_the_published_figures(
    api, upload, algorithm, params, min_correct, min_auc
):
    model = api.train(
        upload("adult_train.csv"),
        target="income",
        features=ADULT_FEATURES,
        prepare=TEXTBOOK_STEPS,
        holdout={"dataset_id": upload("adult_test.csv")},
        algorithm=algorithm,
        params=params,
    )
    n_correct, auc = n_correct_and_auc(model)
    assert n_correct >= min_correct and auc >= min_auc


@pytest.mark.parametrize("name", ACCURACY)
def test_the_default_tree_is_as_good_as_rparts(fit_on, name):
    _, metric, rpart, _ = ACCURACY[name]
    value = fit_on(name)["metrics"][metric]
    assert is_as_good(name, value, rpart)


@pytest.mark.parametrize("name", ACCURACY)
def test_the_default_forest_is_as_good_as_the_best_peer(fit_on, name):
    _, metric, _, bar = ACCURACY[name]
    n_seeds = 10 if name == "churn" else 3  # its AUC varies by 0.004 with the seed, which is over its margin
    models = [fit_on(name, algorithm="random_forest", seed=seed) for seed in range(n_seeds)]
    assert is_as_good(name, mean(model["metrics"][metric] for model in models), bar)
