"""Tests of `prepare` steps in training and in scoring."""

import csv
import io
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import Notice
from app.predictions.schemas import Prediction
from tests.api import answer, notice_codes, to_rows
from tests.predictions.applicants import holds, quick

FEATURES = ["income", "age", "job", "region", "opened"]
STEPS = [
    {"step": "missing", "columns": ["income", "AGE"], "values": [-9, 99999999, "refused"]},
    {"step": "missing", "columns": "job", "values": ["?", "withheld", "secret"]},
    {"step": "missing", "columns": "opened", "values": ["1900-01-01", 0]},
    {"step": "fill", "columns": ["income", "opened"], "method": "median"},
    {"step": "map", "columns": "job", "map": {"Baker": "food", "cook": "food"}},
    {"step": "fill", "columns": ["job", "age"], "method": "random"},
    {"step": "pool", "columns": "region", "min_rows": 20},
]
ROW = {"income": 50, "age": 40, "job": "clerk", "region": "north", "opened": "2024-01-05"}
DEEP = {"cp": 0, "min_samples_leaf": 2}


@pytest.fixture(scope="module")
def columns():
    rng, n = np.random.default_rng(0), 600
    income, age, day = rng.integers(10, 100, n), rng.integers(18, 70, n), rng.integers(30, size=n)
    job = rng.choice(
        ["baker", "cook", "clerk", "smith", "withheld", "?"], n, p=[0.3, 0.2, 0.2, 0.1, 0.1, 0.1]
    )
    region = rng.choice(["north", "south", "isle", "moor"], n, p=[0.5, 0.46, 0.02, 0.02])
    risk = (job == "smith") + (region != "north") - income / 50 + age / 50 + day / 30 + rng.normal(size=n) / 2
    return {
        "income": np.where(rng.random(n) < 0.2, rng.choice([-9, 99999999, None], n), income),
        "age": np.where(rng.random(n) < 0.1, -9, age),
        "job": job,
        "region": region,
        "opened": np.where(
            rng.random(n) < 0.1, "1900-01-01", (np.datetime64("2024-01-01") + day).astype(str)
        ),
        "y": np.where(risk > 1, "bad", "good"),
    }


@pytest.fixture(scope="module")
def dataset(api, columns):
    return api.upload(columns)


@pytest.fixture(scope="module")
def train(api, dataset):
    def train(prepare, **request):
        return api.train(dataset, **{"features": FEATURES, "holdout": None, "prepare": prepare, **request})

    return train


@pytest.fixture(scope="module")
def model(train):
    return train(STEPS, algorithm="random_forest", params={"n_trees": 12, "min_samples_split": 2})


def fitted(model, step, column):
    [found] = [each for each in model["prepared"] if (each["step"], each["column"]) == (step, column)]
    return found


def steps_of(prediction):
    return {step["feature"]: step for path in prediction["paths"] for step in path["steps"]}


def seen(api, model, feature, rows):
    """Return what the trees took each row's value to be."""
    return [steps_of(each)[feature]["observed"] for each in api.predict(model, rows, max_paths=None)]


def test_the_model_shows_what_was_fitted(columns, model):
    incomes = [income for income in columns["income"] if income not in (-9, 99999999, None)]

    assert fitted(model, "fill", "income")["value"] == np.median(incomes)
    assert fitted(model, "fill", "income")["rows_changed"] == 600 - len(incomes)
    assert fitted(model, "missing", "job")["rows_changed"] == (columns["job"] == "withheld").sum()
    assert fitted(model, "pool", "region")["pooled"] == ["isle", "moor"]
    assert {"step": "map", "columns": ["job"], "map": {"baker": "food", "cook": "food"}} in model["prepare"]


def test_posting_its_steps_back_gives_the_same_model(train, model):
    again = train(model["prepare"], algorithm="random_forest", params=model["params"])
    assert again["checksum"] == model["checksum"]


def test_steps_give_the_model_that_cleaning_the_file_does(api, columns, train):
    income = np.array([np.nan if each in (-9, 99999999, None) else each for each in columns["income"]])
    cleaned = columns | {
        "income": np.nan_to_num(income, nan=np.nanmedian(income)),
        "job": [{"baker": "food", "cook": "food", "withheld": None}.get(job, job) for job in columns["job"]],
        "region": [{"isle": "Other", "moor": "Other"}.get(name, name) for name in columns["region"]],
    }
    steps = [
        {**STEPS[0], "columns": "income"},
        STEPS[1],
        {**STEPS[3], "columns": "income"},
        STEPS[4],
        STEPS[6],
    ]
    by_hand = api.train(cleaned, features=FEATURES, holdout=None, params=DEEP)
    assert api.nodes(train(steps, params=DEEP)) == api.nodes(by_hand)


@pytest.mark.parametrize(
    ("feature", "sent", "observed", "notice"),
    [
        ("income", 50, 50, None),
        ("income", 500, 500, "out_of_range"),
        *[("income", marker, "median", "filled") for marker in (-9, 99999999, "Refused", "?", None)],
        *[("opened", marker, "median", "filled") for marker in ("1900-01-01", "0")],
        ("job", "cook", "food", None),
        ("job", "food", "food", None),
        ("job", "pilot", "pilot", "unseen_category"),
        ("region", "isle", "Other", None),
        ("region", "moon", "Other", "unseen_category"),
        ("region", None, None, "unexpected_missing"),
    ],
)
def test_a_step_shows_the_value_sent_beside_the_prepared_one(api, model, feature, sent, observed, notice):
    [prediction] = api.predict(model, [{**ROW, feature: sent}], max_paths=None)
    step = steps_of(prediction)[feature]
    expected = fitted(model, "fill", feature)["value"] if observed == "median" else observed

    assert (step["sent"], step["observed"]) == (sent, expected)
    assert step.get("as_missing", False) == (observed in (None, "pilot"))
    assert notice_codes(prediction) == ({(notice, feature)} if notice else set())


applicants = st.fixed_dictionaries(
    {
        "income": st.floats(-20, 200) | st.sampled_from([-9, "refused", None]),
        "age": st.integers(18, 70) | st.sampled_from([-9, 99999999, None]),
        "job": st.sampled_from(["baker", "COOK", "clerk", "withheld", "secret", "pilot", "?", None]),
        "region": st.sampled_from(["north", "isle", "moon", "Other", None]),
        "opened": st.sampled_from(["2024-01-09", "2024-01-22", "1900-01-01", None]),
    }
)


@quick
@given(rows=st.lists(applicants, min_size=8, max_size=8))
def test_steps_are_true_of_observed_and_a_row_stands_alone(api, model, rows):
    for row, prediction in zip(rows, api.predict(model, rows, max_paths=None), strict=True):
        assert Prediction.model_validate(prediction).model_dump(exclude_unset=True) == prediction
        assert api.predict(model, [dict(reversed(row.items()))], max_paths=None) == [prediction]
        for step in (step for path in prediction["paths"] for step in path["steps"]):
            assert step.get("as_missing") or holds(step, step["observed"])


def test_a_file_gets_the_same_draws_in_the_workers_process(api, columns, model):
    rows = [*to_rows(columns)[::-1], {**ROW, "income": "refused", "job": "secret", "region": "moon"}]
    file = {name: [row[name] for row in rows] for name in FEATURES[::-1]}
    batch = api.score_batch(model, api.upload(file, types={"income": "text"}))
    lines = csv.DictReader(io.StringIO(batch.decode("utf-8-sig")))
    for line, prediction in zip(lines, api.predict(model, rows), strict=True):
        assert float(line["probability_bad"]) == prediction["probabilities"]["bad"]
        assert line["notices"] == " ".join(str(Notice(**notice)) for notice in prediction["notices"])


def test_a_value_that_a_step_makes_missing_draws_as_null_does(api, model):
    rows = [{**ROW, "income": 10 + number, "age": -9, "job": "withheld"} for number in range(60)]
    nulls = [{**row, "age": None, "job": None} for row in rows]
    risks = [each["probabilities"]["bad"] for each in api.predict(model, rows)]
    assert [each["probabilities"]["bad"] for each in api.predict(model, nulls)] == risks

    file = api.upload({name: [row[name] for row in rows] for name in FEATURES}, missing_values=["-9"])
    lines = csv.DictReader(io.StringIO(api.score_batch(model, file).decode("utf-8-sig")))
    assert [float(line["probability_bad"]) for line in lines] == risks


def test_one_value_needs_no_list(train):
    [step] = train([{"step": "missing", "columns": "age", "values": -9}])["prepare"]
    assert step["values"] == [-9]


def test_training_rows_are_scored_with_the_draws_that_they_trained_with(api, columns, train):
    tree = train(STEPS, params=DEEP)
    leaves = Counter(each["paths"][0]["leaf"] for each in api.predict(tree, to_rows(columns)))
    assert leaves == {node["id"]: node["samples"] for node in api.nodes(tree) if node["leaf"]}


def test_draws_follow_the_training_distribution_and_the_seed(api, train, model):
    rows = [{**ROW, "job": None, "age": None, "income": 10 + number / 10} for number in range(800)]
    jobs, ages = (seen(api, model, feature, rows) for feature in ("job", "age"))
    reseeded = train(STEPS, algorithm="random_forest", params=model["params"], seed=1)

    shares = {job: count / len(rows) for job, count in Counter(jobs).items()}
    assert shares == pytest.approx({"food": 5 / 8, "clerk": 2 / 8, "smith": 1 / 8}, abs=0.06)
    assert len(set(ages)) > 45 and abs(np.corrcoef(ages, np.array(jobs) == "food")[0, 1]) < 0.12
    assert seen(api, reseeded, "job", rows) != jobs


def test_a_draw_never_undoes_a_monotone_feature(api, train):
    tree = train(STEPS, params=DEEP, monotone={"income": "decreasing"}, positive_class="bad")
    rows = [{**ROW, "job": None, "age": None, "income": income} for income in range(10, 100)]
    risks = [each["probabilities"]["bad"] for each in api.predict(tree, rows)]
    assert risks == sorted(risks, reverse=True)


@pytest.mark.parametrize(
    ("column", "how", "value"),
    [
        ("x", {"method": "median"}, 2.5),
        ("x", {"method": "mean"}, 4),
        ("x", {"method": "mode"}, 2),
        ("x", {"value": "0"}, 0),
        ("kind", {"method": "mode"}, "b"),
        ("kind", {"value": "Unknown"}, "Unknown"),
    ],
)
def test_a_filler_comes_from_the_training_rows_alone(api, column, how, value):
    columns = {
        "x": [1, 2, 2, 3, 4, 12, None, 900, 900],
        "kind": ["a", "b", "b", "b", "c", None, None, "a", "a"],
        "year": [1] * 7 + [2] * 2,
        "y": list("pqpqpqpqp"),
    }
    prepare = [{"step": "fill", "columns": column, **how}]
    model = api.train(columns, prepare=prepare, holdout={"column": "year", "from": 2})
    assert fitted(model, "fill", column)["value"] == value


def test_no_rows_give_no_predictions(api, model):
    assert api.predict(model, []) == []


def test_a_holdout_file_is_prepared_too(api, columns, train):
    worded = columns | {"income": [income or "refused" for income in columns["income"]]}
    holdouts = api.upload(columns), api.upload(worded, types={"income": "text"})
    plain, words = (train(STEPS, holdout={"dataset_id": each}) for each in holdouts)
    assert plain["metrics"]["holdout"] == words["metrics"]["holdout"]


@pytest.mark.parametrize("algorithm", ["cart", "c50", "random_forest"])
def test_a_column_that_steps_empty_is_harmless(api, train, algorithm):
    everything = {"step": "missing", "columns": "region", "values": ["north", "south", "isle", "moor"]}
    steps = [everything, {"step": "fill", "columns": "region", "method": "random"}]
    model = train(steps, algorithm=algorithm, cross_validation={"folds": 2})
    assert model["importance"]["impurity"]["region"] == 0 and api.predict(model, [ROW])[0]["notices"] == []


def test_a_name_may_change_its_case_and_names_may_swap(api, train):
    steps = [
        {
            "step": "map",
            "columns": ["job", "region"],
            "map": {"clerk": "smith", "smith": "clerk", "north": "NORTH"},
        },
        {"step": "map", "columns": "region", "map": {"north": "North"}},
    ]
    model = train(steps, algorithm="random_forest", params={"n_trees": 12})
    assert seen(api, model, "job", [ROW]) + seen(api, model, "region", [ROW]) == ["smith", "North"]


def test_a_filled_value_is_never_a_reason_as_if_it_had_been_given(api, client, train):
    steps = [STEPS[0], {"step": "fill", "columns": "income", "value": 10}]
    reason = {"code": "I", "text": "Low income", "missing_text": "No income given", "features": ["income"]}
    terms = {
        "bad_class": "bad",
        "policy": {"approve_below": 0.001, "decline_from": 0.002},
        "reasons": [reason],
    }
    model = train(steps, algorithm="random_forest")
    client.put("/v1/deployments/prepared", json={"model_id": model["id"], **terms}).raise_for_status()

    def reasons(income):
        body = {"applicant": {**ROW, "income": income}}
        decision = answer(client.post("/v1/deployments/prepared/decisions", json=body), 201)
        return [each["text"] for each in decision["reasons"] if each["code"] == "I"]

    assert [reasons(income) for income in (10, -9, None)] == [["Low income"], *[["No income given"]] * 2]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"step": "impute", "columns": "age"}, '"missing", "fill", "map" or "pool"'),
        ({"type": "fill", "columns": "age"}, "whose `step` is"),
        ("fill", "Give an object"),
        ({"step": "map", "columns": "job", "map": {"clerk": None}}, "use a `missing` step"),
        ({"step": "fill", "columns": "agee", "method": "mode"}, "Did you mean 'age'?"),
        ({"step": "fill", "column": "age", "method": "mode"}, "Did you mean 'columns'?"),
        ({"step": "fill", "columns": "y", "method": "mode"}, "not a feature"),
        ({"step": "fill", "columns": "age"}, "either a `method`"),
        ({"step": "fill", "columns": "age", "value": "old"}, "Give a number"),
        ({"step": "fill", "columns": "job", "method": "median"}, "holds categories"),
        ({"step": "fill", "columns": "opened", "method": "mean"}, "holds dates"),
        ({"step": "fill", "columns": "job", "value": "NA"}, "stands for a missing value"),
        ({"step": "pool", "columns": "age", "min_rows": 5}, "is for categories"),
        ({"step": "missing", "columns": "age", "values": [[1]]}, "one word or one finite number"),
        ({"step": "map", "columns": "job", "map": {"clerc": "a"}}, "Did you mean 'clerk'?"),
        ({"step": "map", "columns": "job", "map": {"cook": "a"}}, "matches no category at this step"),
        ({"step": "map", "columns": "job", "map": {"?": "a"}}, "`fill` step"),
        ({"step": "map", "columns": "job", "map": {"clerk": "a", "CLERK": "b"}}, "twice"),
    ],
)
def test_a_step_that_cannot_work_is_refused_at_once(api, dataset, step, words):
    [error] = answer(api.post_model(dataset, features=FEATURES, prepare=[STEPS[4], step]), 422)["errors"]
    assert error["field"].startswith("prepare.1") and words in error["message"]


def test_special_codes_do_not_enter_a_fill(api):
    columns = {"x": [*range(1, 60), *[99999999] * 20, None], "y": ["bad", "good"] * 40}
    model = api.train(columns, holdout=None, prepare=[{"step": "fill", "columns": "x", "method": "mean"}])
    assert model["prepared"][0]["value"] == pytest.approx(30)


def test_steps_name_codes_with_their_trailing_zeros(api):
    columns = {"x": ["1.1", "1.10", "1.2"] * 20, "y": ["good", "bad", "good"] * 20}
    model = api.train(columns, prepare=[{"step": "map", "columns": "x", "map": {"1.2": "1.10"}}])
    paths = [each["paths"][0] for each in api.predict(model, [{"x": "1.2"}, {"x": 1.1}])]
    assert [path["steps"][0]["observed"] for path in paths] == ["1.10", "1.1"]


def test_a_fill_counts_each_row_by_its_weight(api):
    columns = {"x": [10, 20] * 30 + [None], "w": [1, 3] * 30 + [1], "y": ["bad", "good"] * 30 + ["bad"]}
    fill = {"step": "fill", "columns": "x", "method": "mean"}
    model = api.train(columns, holdout=None, weight_column="w", prepare=[fill])
    assert model["prepared"][0]["value"] == pytest.approx(17.5)
