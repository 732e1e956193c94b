"""Tests of keeping a customer's rows, and copies of a row, together in training."""

import numpy as np
import pyarrow as pa
import pytest

from app.tabular.profile import profile_column
from tests.api import answer, notice_codes
from tests.evaluations.books import evaluate

FOREST = {"algorithm": "random_forest", "params": {"n_trees": 30}}
FOLDS = {"cross_validation": {"folds": 3}}


def noise(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    table = dict(zip("abc", rng.random((3, n_rows)).round(4), strict=True))
    return table | {"y": np.where(rng.random(n_rows) < 0.3, "bad", "good")}


def take(table, rows):
    return {name: np.asarray(values)[rows] for name, values in table.items()}


def loans_of_customers(n_rows=2000, n_customers=500, name="customer_id"):
    """Return loans whose features identify the customer, and predict nothing for new customers."""
    rng = np.random.default_rng(1)
    owners = rng.integers(n_customers, size=n_rows)
    table = take(noise(n_customers), owners)
    return table | {"a": table["a"] + rng.random(n_rows) / 1000, name: 70_000 + 13 * owners}


def aucs(model):
    return [block["auc"] for block in model["metrics"].values() if block]


def message(model, code):
    [found] = [notice["message"] for notice in model["notices"] if notice["code"] == code]
    return found


@pytest.fixture(scope="module")
def by_client(api):
    return api.upload(loans_of_customers(name="who"))


def test_an_oversampled_class_flatters_no_metric(api):
    table = noise(1200)
    n_bad = np.count_nonzero(table["y"] == "bad")
    table = take(table, np.repeat(np.arange(1200), np.where(table["y"] == "bad", 4, 1)))
    n_rows = len(table["y"])
    dataset = api.upload(table | {"row_id": np.arange(n_rows), "w": 1 + np.arange(n_rows) / n_rows})
    model = api.train(dataset, weight_column="w", **FOREST, **FOLDS)
    assert aucs(model) == pytest.approx([0.5] * 3, abs=0.1)
    assert message(model, "copied_rows").startswith(f"{3 * n_bad:,} of the {n_rows:,} rows")
    assert min(aucs(api.train(dataset, weight_column="w", group_copies=False, **FOREST))) > 0.7


@pytest.mark.parametrize("spell", [int, "C{}".format])
def test_an_id_that_repeats_groups_the_rows_and_is_no_feature(api, spell):
    table = loans_of_customers()
    table["customer_id"] = [
        None if row % 100 == 0 else spell(x) for row, x in enumerate(table["customer_id"])
    ]
    model = api.train(table, **FOREST, **FOLDS)
    assert (model["group_column"], model["features"]) == ("customer_id", ["a", "b", "c"])
    assert notice_codes(model) >= {("grouped_rows", "customer_id"), ("id_left_out", "customer_id")}
    assert aucs(model) == pytest.approx([0.5] * 3, abs=0.13)
    n_groups = len(set(table["customer_id"]) - {None}) + 20
    assert f"make {n_groups} groups" in message(model, "grouped_rows")


def test_the_default_grouping_can_be_turned_off(api):
    model = api.train(loans_of_customers(), group_column=False, **FOREST)
    assert model["group_column"] is None and min(aucs(model)) > 0.9


def test_any_column_can_group_the_rows(api, by_client):
    model = api.train(by_client, group_column="WHO", **FOREST)
    assert (model["group_column"], model["features"]) == ("who", ["a", "b", "c"])
    assert max(aucs(model)) < 0.63


def test_copies_under_other_ids_join_their_customers(api):
    table = take(loans_of_customers(1200, 400), np.tile(np.arange(1200), 2))
    table["customer_id"][1200:] += 1
    model = api.train(table, **FOREST)
    assert max(aucs(model)) < 0.63 and ("copied_rows", None) in notice_codes(model)


def test_models_with_other_features_hold_out_the_same_copies(api):
    dataset = api.upload(take(noise(500), np.tile(np.arange(500), 2)))
    models = [api.train(dataset, features=features) for features in (["a", "b", "c"], ["a", "b"])]
    evaluation = evaluate(api, models, dataset)
    assert evaluation["rows"] == models[0]["metrics"]["holdout"]["rows"]


def test_chance_repeats_change_nothing(api):
    rng = np.random.default_rng(0)
    table = {name: rng.choice(["p", "q", "r", "s"], 1500) for name in "abcd"} | {"y": noise(1500)["y"]}
    dataset = api.upload(table)
    checked, unchecked = (api.train(dataset, group_copies=each, **FOREST) for each in (True, False))
    assert checked["checksum"] == unchecked["checksum"] and checked["notices"] == unchecked["notices"]


def test_an_out_of_time_holdout_measures_new_customers_and_no_copies(api):
    table = noise(900) | {"customer_id": np.arange(900), "month": np.arange(900) // 100}
    table["customer_id"][800:830] = np.arange(30)
    for name in "abcy":
        table[name][830:880] = table[name][100:150]
    model = api.train(table, holdout={"column": "month", "from": 7}, params={"cp": 1})
    assert (api.nodes(model)[0]["samples"], model["metrics"]["holdout"]["rows"]) == (700, 120)
    assert message(model, "holdout_rows_in_training").startswith("80 rows")


def test_another_dataset_measures_new_customers_only(api):
    table = loans_of_customers(900, 400)
    early, late = take(table, slice(600)), take(table, slice(600, None))
    late["Customer_ID"] = late.pop("customer_id")
    model = api.train(early, holdout={"dataset_id": api.upload(late)})
    n_new = np.count_nonzero(~np.isin(late["Customer_ID"], early["customer_id"]))
    assert model["metrics"]["holdout"]["rows"] == n_new
    assert message(model, "holdout_rows_in_training").startswith(f"{300 - n_new} rows")


def test_a_default_id_that_most_rows_share_is_taken_for_a_missing_value(api):
    table = noise(300) | {"member_id": np.where(np.arange(300) < 200, 0, np.arange(300) // 2)}
    assert "make 250 groups" in message(api.train(table), "grouped_rows")


ROWS = np.arange(120)


@pytest.mark.parametrize(
    ("values", "options", "field", "words"),
    [
        (ROWS % 3, {}, "group_column", "into 3 groups"),
        (np.maximum(ROWS, 80), {}, "group_column", "81 of the 120 rows"),
        (ROWS % 8, {"cross_validation": {"folds": 10}}, "cross_validation.folds", "training groups"),
        (ROWS % 8, {"holdout": {"column": "a", "from": 0.8}}, "holdout", "set `group_column` to false"),
        (ROWS % 8, {"group_column": "y"}, "group_column", "is the target"),
        (ROWS % 8, {"group_column": "whoo"}, "group_column", "Did you mean 'who'?"),
        (ROWS % 8, {"group_column": True}, "group_column", "a column's name, or false"),
    ],
)
def test_groups_that_cannot_be_kept_apart_are_refused(api, values, options, field, words):
    response = api.post_model(noise(120) | {"who": values}, **{"group_column": "who"} | options)
    [error] = answer(response, 422)["errors"]
    assert error["field"] == field and words in error["message"]


NUMBERS = 1_000_014_003 + 7 * np.arange(1000)
COUNTS = np.random.default_rng(0).geometric(0.05, 1000)


def is_id(name, values):
    column = pa.array(values, pa.float64()) if isinstance(values, np.ndarray) else pa.array(values)
    return profile_column(name, column).identifier


@pytest.mark.parametrize(
    "name",
    [
        *("LoanNr_ChkDgt", "ApplicationNumber", "acct_no", "SK_ID_CURR", "member_id", "Kundennummer", "id"),
        *("CUSTOMERID", "Customer ID", "id_cliente", "Kunden-Nr.", "bank_account_number", "customer"),
        *("SSN", "borrower_ssn", "PassportNo", "E-Mail", "customer_email", "phone_number", "IBAN"),
    ],
)
def test_ids_are_known_by_name_also_when_they_repeat(name):
    assert is_id(name, NUMBERS) and is_id(name, NUMBERS[:200].repeat(5))
    assert is_id(name, [f"K-{number}" for number in NUMBERS[:200].repeat(5)])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, NUMBERS[:60].repeat(4)) for name in ("branch_id", "product_id", "state_id")),
        *((name, COUNTS) for name in ("num_accounts", "open_acc_num", "no_of_loans", "num_loan")),
        *((name, NUMBERS) for name in ("LOAN", "loan_amount", "paid", "phone", "email_domain")),
        ("email", [f"provider{number}.com" for number in range(40)] * 25),
        ("customer_tier_id", NUMBERS[:20].repeat(50)),
        ("DAYS_ID_PUBLISH", NUMBERS[:500].repeat(2)),
        ("customer_id", np.arange(1000) % 3),
        ("account", ["savings", "current"] * 500),
    ],
)
def test_categories_counts_and_amounts_are_no_ids(name, values):
    assert not is_id(name, values)


def test_a_one_to_many_join_under_new_ids_flatters_no_metric(api):
    joined = take(noise(1000), np.tile(np.arange(1000), 2))
    model = api.train(
        joined | {"loan_id": range(2000), "phone": ["home"] * 1000 + ["mobile"] * 1000}, **FOREST
    )
    assert "1,000 of the 2,000 rows" in message(model, "copied_rows")
    assert aucs(model) == pytest.approx([0.5, 0.5], abs=0.1)


@pytest.mark.parametrize("ids", [np.arange(1000), [f"L{number:05}" for number in range(1000)]])
def test_a_later_export_of_the_same_loans_is_known_by_its_ids(api, ids):
    loans = noise(1000) | {"loan_id": ids}
    model, later = api.train(loans), loans | {"a": loans["a"] + 1}
    assert evaluate(api, [model], later)["rows"] == model["metrics"]["holdout"]["rows"] == 200
    assert evaluate(api, [model], noise(1000, seed=1) | {"loan_id": ids})["rows"] == 1000
    measured = api.train(take(loans, slice(700)), holdout={"dataset_id": api.upload(later)})
    assert measured["metrics"]["holdout"]["rows"] == 300
