"""Tests of monotone constraints, through HTTP."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.api import answer, notice_codes

MONOTONE = {"debt": "increasing", "income": "decreasing", "opened": "increasing"}
FEATURES = [*MONOTONE, "age", "job"]
TREE = {"params": {"cp": 0, "min_samples_leaf": 2}}
FOREST = {"algorithm": "random_forest", "params": {"n_trees": 10, "min_samples_split": 4}}
KINDS = {
    "tree, first class": {"positive_class": "bad", **TREE},
    "tree, second class": {"positive_class": "good", "target": "reversed", **TREE},
    "tree, regression": {"target": "loss", **TREE},
    "forest": {"positive_class": "bad", **FOREST},
    "forest, regression": {"target": "loss", **FOREST},
    "majority": {"positive_class": "bad", **FOREST, "params": {**FOREST["params"], "voting": "majority"}},
}
DAYS = (np.datetime64("2024-01-01") + np.arange(60)).astype(str)
SWEEPS = {"debt": np.linspace(-3, 3, 60), "income": np.linspace(3, -3, 60), "opened": DAYS}

number = st.floats(-3, 3) | st.none()
applicants = st.fixed_dictionaries(
    {
        "debt": number,
        "income": number,
        "age": number,
        "opened": st.sampled_from(DAYS.tolist()),
        "job": st.sampled_from(["a", "b", "c", None]),
    }
)


@pytest.fixture(scope="module")
def dataset(api):
    rng, n = np.random.default_rng(0), 600
    (debt, income, age, noise), day = rng.normal(size=(4, n)), rng.integers(60, size=n)
    loss = debt + np.sin(4 * debt) - income + age**2 + day / 30 + noise
    return api.upload(
        {
            "debt": np.where(rng.random(n) < 0.1, None, debt),
            "income": income,
            "age": np.where(rng.random(n) < 0.1, None, age),
            "opened": DAYS[day],
            "job": rng.choice(["a", "b", "c"], n),
            "loss": loss,
            "y": np.where(loss > 3, "bad", "good"),
            "reversed": np.where(loss > 3, "good", "bad"),
            "grade": np.array(["A", "B", "C"])[np.digitize(loss, [1, 3])],
        }
    )


@pytest.fixture(scope="module", params=KINDS)
def model(request, api, dataset):
    return api.train(dataset, features=FEATURES, monotone=MONOTONE, **KINDS[request.param])


def sweep(api, model, row, feature):
    """Return the risk as one feature gets worse."""
    answers = api.predict(model, [{**row, feature: value} for value in SWEEPS[feature].tolist()], explain=[])
    label = model["positive_class"]
    return np.array([each["probabilities"][label] if label else each["prediction"] for each in answers])


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(row=applicants)
def test_a_worse_value_never_lowers_the_risk(api, model, row):
    for feature in MONOTONE:
        assert np.diff(sweep(api, model, row, feature)).min() >= -1e-12


def test_the_constraint_removes_the_dips_and_keeps_the_trend(api, dataset):
    row = {"income": 0, "age": 0, "opened": "2024-02-01", "job": "a"}
    free, bound = (
        api.train(dataset, features=FEATURES, monotone=monotone, positive_class="bad", **FOREST)
        for monotone in (None, {"DEBT": "increasing"})
    )
    assert np.diff(sweep(api, free, row, "debt")).min() < 0
    assert np.ptp(sweep(api, bound, row, "debt")) > 0.2
    assert (free["monotone"], bound["monotone"]) == (None, {"debt": "increasing"})


def test_class_counts_stay_those_of_the_training_rows(api, dataset):
    for node in api.nodes(
        api.train(dataset, features=FEATURES, monotone=MONOTONE, positive_class="bad", **TREE)
    ):
        counts = list(node["class_counts"].values())
        assert sum(counts) == node["samples"] and all(isinstance(count, int) for count in counts)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"monotone": {"dept": "increasing"}}, "Did you mean 'debt'?"),
        ({"monotone": {"job": "increasing"}}, "`category_order`"),
        ({"monotone": {"loss": "increasing"}}, "not a feature"),
        ({"monotone": {"debt": "increasing", "Debt": "decreasing"}}, "twice"),
        ({"monotone": {"debt": "up"}}, "'increasing' or 'decreasing'"),
        ({"monotone": MONOTONE, "target": "grade"}, "3 classes"),
    ],
)
def test_what_cannot_be_monotone_is_refused(api, dataset, options, words):
    [error] = answer(api.post_model(dataset, features=FEATURES, **options), 422)["errors"]
    assert error["field"].startswith("monotone") and words in error["message"]


def test_two_classes_need_a_positive_class(api, dataset):
    [error] = answer(api.post_model(dataset, features=FEATURES, monotone=MONOTONE), 422)["errors"]
    assert error["field"] == "positive_class" and "'bad' or 'good'" in error["message"]


def test_the_default_positive_class_is_the_rarer_by_weight(api):
    table = {"x": np.arange(50) % 7, "y": ["bad"] * 30 + ["good"] * 20, "w": [1] * 30 + [19] * 20}
    assert api.train(table, weight_column="w")["positive_class"] == "bad"
    assert api.train(table, exclude=["w"])["positive_class"] == "good"


@pytest.mark.parametrize("learner", [{}, {"algorithm": "random_forest", "params": {"n_trees": 30}}])
def test_a_special_code_is_not_scored_as_the_highest_value(api, learner):
    rng = np.random.default_rng(0)
    income, is_code = rng.uniform(1000, 9000, 3000).round(), rng.random(3000) < 0.1
    is_bad = rng.random(3000) < np.where(is_code, 0.7, 0.5 - income / 20_000)
    rows = {"income": np.where(is_code, 99_999_999, income), "y": np.where(is_bad, "bad", "good")}
    model = api.train(rows, monotone={"income": "decreasing"}, positive_class="bad", **learner)
    assert ("special_codes", "income") in notice_codes(model)
    coded, rich = api.predict(model, [{"income": 99_999_999}, {"income": 8900}])
    assert coded["probabilities"]["bad"] == pytest.approx(0.7, abs=0.1) and rich["probabilities"]["bad"] < 0.3
