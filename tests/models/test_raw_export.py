"""Tests of training on a raw export: `target_map`, `where` and `category_order`."""

import numpy as np
import pytest

from tests.api import answer, to_rows
from tests.evaluations.books import evaluate, post, take

STATUSES = {"good": ["fully paid"], "bad": ["Charged Off", "Default"]}
PERSONAL = [
    {"feature": "Product", "operator": "in", "values": ["personal"]},
    {"feature": "amount", "operator": ">=", "threshold": 100},
]
RAW = {"target_map": STATUSES, "where": PERSONAL, "exclude": ["product"]}
GRADES = ["top", "fair", "poor", "awful"]


def export(n_rows, seed):
    """Return loans whose risk rises with the grade, except that the third grade is the safest."""
    rng = np.random.default_rng(seed)
    rank, amount = rng.integers(4, size=n_rows), rng.integers(1000, size=n_rows).astype(object)
    is_bad = rng.random(n_rows) < np.array([0.2, 0.5, 0.05, 0.8])[rank]
    status = np.where(is_bad, rng.choice(STATUSES["bad"], n_rows), "Fully Paid").astype(object)
    status[rng.random(n_rows) < 0.3], status[:3], amount[3:10] = "Current", None, None
    grade = np.array(GRADES, object)[rank]
    grade[rng.random(n_rows) < 0.1] = None
    product = rng.choice(["personal", "car"], n_rows, p=[0.8, 0.2])
    return {"grade": grade, "amount": amount, "rate": rng.random(n_rows), "product": product, "y": status}


def cleaned(columns):
    """Return the rows that `RAW` selects, as an analyst would prepare them, and the two counts left out."""
    meets = (columns["product"] == "personal") & (columns["amount"].astype(float) >= 100)
    is_closed = np.isin(columns["y"], ["Fully Paid", *STATUSES["bad"]])
    rows = take(columns, meets & is_closed)
    rows["y"] = np.where(rows["y"] == "Fully Paid", "good", "bad")
    return rows, {"filtered_rows": np.sum(~meets), "unmapped_target": np.sum(meets & ~is_closed)}


def counts(body):
    codes = ("filtered_rows", "unmapped_target", "unknown_target", "blank_target")
    return {
        each["code"]: int(each["message"].split()[0]) for each in body["notices"] if each["code"] in codes
    }


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(export(1500, 0))


@pytest.fixture(scope="module")
def model(api, dataset):
    return api.train(dataset, cross_validation={"folds": 2}, **RAW)


def test_a_raw_export_gives_the_model_of_the_cleaned_one(api, model):
    rows, left_out = cleaned(export(1500, 0))
    expected = api.train(rows, cross_validation={"folds": 2}, exclude=["product"])

    assert (model["checksum"], model["metrics"]) == (expected["checksum"], expected["metrics"])
    assert counts(model) == left_out
    assert model["where"][0]["feature"] == "product"
    assert any("'Current' (" in each["message"] for each in model["notices"])


def test_evaluations_and_separate_holdouts_select_the_same_rows(api, dataset, model):
    later = export(600, 1)
    rows, left_out = cleaned(later)
    later_id = api.upload(later | {"y": [each and each.upper() for each in later["y"]]})
    evaluation = evaluate(api, [model], later_id)
    separate = api.train(dataset, holdout={"dataset_id": later_id}, **RAW)

    assert evaluation["rows"] == separate["metrics"]["holdout"]["rows"] == len(rows["y"])
    assert counts(evaluation) == left_out
    assert evaluate(api, [model], dataset)["models"][0]["metrics"] == model["metrics"]["holdout"]
    del later["product"]
    assert "`where`" in answer(post(api, [model], later), 422)["detail"]


def test_models_with_other_classes_are_not_compared(api, dataset, model):
    other = api.train(dataset, target_map={"good": ["Fully Paid", None], "bad": ["Default"]})

    assert counts(other)["unmapped_target"] == np.isin(export(1500, 0)["y"], ["Current", "Charged Off"]).sum()
    assert "different `target_map`" in answer(post(api, [model, other], dataset), 422)["detail"]


@pytest.mark.parametrize(
    ("request_fields", "message"),
    [
        ({"target_map": {"good": ["Fully Paid"], "bad": ["Charged of"]}}, "'Charged Off'"),
        ({"target_map": {"good": ["Default"], "bad": ["default"]}}, "under both"),
        ({"target_map": {"good": ["Current"], "Good": ["Default"]}}, "name of its own"),
        ({"target_map": {"good": ["NA"], "bad": ["Default"]}}, "list null"),
        ({"target": "amount", "target_map": {"a": [-1], "b": [None]}}, "No row's 'amount' is -1"),
        ({"target_map": STATUSES, "task": "regression"}, "for a classification"),
        ({"where": [{"feature": "prodct", "operator": "is_present"}]}, "'product'"),
        ({"where": [{"feature": "product", "operator": "not_in", "values": ["cars"]}]}, "'car'"),
        ({"where": [{"feature": "amount", "operator": "<", "threshold": 0}]}, "do not meet `where`"),
        ({"category_order": {"grade": ["top", "fair", "poor", "awfull"]}}, "lacks 'awful'"),
        ({"category_order": {"grade": [*GRADES, "TOP"]}}, "twice"),
        ({"category_order": {"amount": [1, 2]}}, "have an order"),
        (RAW | {"monotone": {"grade": "increasing"}}, "`category_order`"),
    ],
)
def test_a_mistake_is_refused_by_its_cause(api, dataset, request_fields, message):
    assert message in answer(api.post_model(dataset, **request_fields), 422)["detail"]


@pytest.mark.parametrize("algorithm", ["cart", "random_forest"])
def test_an_ordered_category_can_be_monotone(api, dataset, algorithm):
    ordered = {"category_order": {"Grade": GRADES}, "monotone": {"grade": "increasing"}}
    model = api.train(dataset, algorithm=algorithm, positive_class="bad", **ordered, **RAW)
    rows = to_rows({"grade": GRADES, "amount": [500] * 4, "rate": [0.5] * 4})
    risks = [each["probabilities"]["bad"] for each in api.predict(model, rows)]

    assert risks == sorted(risks)
    assert risks[-1] > risks[0] + 0.3


@pytest.mark.parametrize(
    "settings", [{}, {"algorithm": "c50"}, {"algorithm": "c50", "params": {"rules": True}}]
)
def test_an_order_gives_the_scores_of_ranks_and_the_paths_of_categories(api, settings):
    named = cleaned(export(1500, 0))[0]
    ranked = named | {"grade": [None if each is None else GRADES.index(each) for each in named["grade"]]}
    by_name = api.predict(api.train(named, category_order={"grade": GRADES}, **settings), to_rows(named))
    by_rank = api.predict(api.train(ranked, **settings), to_rows(ranked))

    assert [each["probabilities"] for each in by_name] == [each["probabilities"] for each in by_rank]
    steps = [step for each in by_name for path in each["paths"] for step in path["steps"]]
    on_grade = [step for step in steps if step["feature"] == "grade" and step["observed"]]
    assert on_grade
    assert all(step["observed"] in step["values"] for step in on_grade)
