"""Which rows an evaluation measures, and with what weights."""

import numpy as np
import pytest
from sklearn import metrics as reference

from tests.api import answer, notice_codes
from tests.evaluations.books import book, evaluate, join, post, served, take, weighted
from tests.naive_statistics import close_to

TRAINING, FRESH = book(1000, 0), book(400, 1)
OVERGROWN = {"params": {"cp": 0, "min_samples_split": 2, "min_samples_leaf": 1}}
LEFT_OUT = ("training_rows_left_out", "rows")


def shuffled(columns):
    return dict(reversed(take(columns, np.random.default_rng(0).permutation(len(columns["y"]))).items()))


def coarse(columns, steps=1):
    """Few kinds of row, so that nearly every one equals another by chance."""
    level = np.char.add("level ", np.floor(columns["risk"].clip(-1, 0.99) * steps).astype(int).astype(str))
    return {"level": level, "region": columns["region"], "y": columns["y"]}


def assert_holdout_is_left(found, *models):
    for report, model in zip(found["models"], models, strict=True):
        ours, holdout = report["metrics"], model["metrics"]["holdout"]
        assert (ours["confusion"], report["training_rows"]) == (holdout["confusion"], 0)
        assert ours["auc_interval"] == close_to(holdout["auc_interval"])


@pytest.fixture(scope="module")
def models(api):
    dataset_id = api.upload(TRAINING)
    return [api.train(dataset_id, algorithm="random_forest"), api.train(dataset_id, **OVERGROWN)]


def test_on_their_own_dataset_or_a_shuffled_copy_models_are_compared_on_the_holdout(api, models):
    for data in models[0]["dataset_id"], shuffled(TRAINING):
        found = evaluate(api, models, data)
        assert_holdout_is_left(found, *models)
        assert (found["rows"], found["rows_left_out"], notice_codes(found)) == (200, 800, {LEFT_OUT})
        assert found["comparisons"][0]["auc"]["interval"]["high"] < 0


def test_all_rows_are_measured_on_request_with_a_notice(api, models):
    found = evaluate(api, models[1:], models[1]["dataset_id"], rows="all")
    assert (found["selection"], found["rows"], found["models"][0]["training_rows"]) == ("all", 1000, 800)
    assert notice_codes(found) == {("trained_on_these_rows", models[1]["id"])}


@pytest.mark.parametrize("is_deleted", [False, True])
def test_training_rows_among_new_ones_go_though_repeated_or_with_a_later_outcome(api, is_deleted):
    model = api.train(join(TRAINING, TRAINING), holdout=None)
    if is_deleted:
        api.client.delete(f"/v1/datasets/{model['dataset_id']}").raise_for_status()
    later = take(TRAINING, slice(30)) | {"y": np.full(30, "bad")}
    found = evaluate(api, [model], join(FRESH, take(TRAINING, [50, 50, 50, 60]), later))
    assert (found["rows"], found["models"][0]["training_rows_left_out"]) == (400, 34)


def test_prepared_rows_are_recognised_too(api):
    columns = TRAINING | {"risk": np.where(np.arange(1000) % 2, TRAINING["risk"], None)}
    model = api.train(
        columns, holdout=None, prepare=[{"step": "fill", "columns": "risk", "method": "random"}]
    )
    assert evaluate(api, [model], join(FRESH, take(columns, slice(300, 400))))["rows_left_out"] == 100


def test_rows_that_are_equal_by_chance_stay(api):
    def numbered(columns):
        return coarse(columns) | {"id": np.arange(len(columns["y"]))}

    model = api.train(numbered(TRAINING), features=["level", "region"])
    assert evaluate(api, [model], numbered(book(1000, 7)))["notices"] == []
    assert_holdout_is_left(evaluate(api, [model], model["dataset_id"]), model)
    api.client.delete(f"/v1/datasets/{model['dataset_id']}").raise_for_status()
    assert_holdout_is_left(evaluate(api, [model], shuffled(coarse(TRAINING))), model)


def test_models_of_other_seeds_and_features_share_the_rows_that_both_held_out(api):
    columns = coarse(TRAINING) | {"noise": TRAINING["noise"], "loan_id": [f"L{n:05}" for n in range(1000)]}
    dataset_id, half = api.upload(columns), take(columns, slice(500))

    def train(features):
        return [api.train(dataset_id, seed=seed, features=[name]) for seed, name in enumerate(features)]

    exact, few_kinds = train(["noise", "noise"]), train(["level", "region"])
    n_both = evaluate(api, exact, dataset_id)["rows"]
    assert 20 < n_both < 60 and evaluate(api, few_kinds, shuffled(columns))["rows"] == n_both
    assert evaluate(api, few_kinds[:1], half)["rows"] == evaluate(api, exact[:1], half)["rows"] < 130


def test_rows_of_a_customer_that_a_model_was_trained_on_are_left_out(api):
    columns = TRAINING | {"customer": np.arange(1000) // 2}
    model = api.train(columns, group_column="customer")
    assert_holdout_is_left(evaluate(api, [model], model["dataset_id"]), model)
    second_loans = book(500, 2) | {"customer": np.arange(500)}
    assert (
        evaluate(api, [model], join(columns, second_loans))["rows"]
        == 1.5 * model["metrics"]["holdout"]["rows"]
    )


def test_copies_of_training_rows_are_left_out_though_the_model_held_them_out(api):
    model = api.train(join(TRAINING, TRAINING), holdout={"fraction": 0.4}, group_copies=False, **OVERGROWN)
    own, once = (evaluate(api, [model], data) for data in (model["dataset_id"], TRAINING))
    assert own["rows"] == 2 * once["rows"] == pytest.approx(2000 * 0.4**2, rel=0.2)
    assert own["models"][0]["metrics"]["auc"] < 0.8 < model["metrics"]["holdout"]["auc"]


def test_if_too_few_rows_are_left_the_error_says_how_to_get_more(api, models):
    whole = api.train(models[0]["dataset_id"], holdout=None)
    for data in whole["dataset_id"], TRAINING:
        assert "`holdout`" in answer(post(api, [models[0], whole], data), 422)["detail"]
    started = answer(post(api, [whole], take(TRAINING, slice(100))), 202)
    job = answer(api.client.get(f"/v1/jobs/{started['job_id']}?wait=60"))
    assert (
        job["status"] == "failed" and "Only 0 of the 100 rows" in job["error"] and "`holdout`" in job["error"]
    )


def test_repeated_rows_leave_the_tests_as_they_are(api, models):
    once, repeated = (evaluate(api, models, join(*[FRESH] * times))["comparisons"][0] for times in (1, 5))
    for figure in "auc", "accuracy":
        assert repeated[figure]["p_value"] == pytest.approx(once[figure]["p_value"], rel=1e-6)
        assert repeated[figure]["interval"] == close_to(once[figure]["interval"])


def test_the_models_weights_are_used_and_any_doubt_about_them_is_told(api, models):
    model, sample = api.train(weighted(TRAINING), weight_column="w"), weighted(FRESH)
    weights = np.append(0, sample.pop("w")[1:])
    found = evaluate(api, [models[0], model], sample | {" W": weights})
    aucs = [
        reference.roc_auc_score(
            sample["y"] == "bad", served(api, each, sample)[1]["bad"], sample_weight=weights
        )
        for each in (models[0], model)
    ]
    assert [each["metrics"]["auc"] for each in found["models"]] == close_to(aucs)
    assert found["comparisons"][0]["auc"]["difference"] == close_to(aucs[1] - aucs[0])
    assert notice_codes(found) == {("zero_weight", "W"), ("different_weights", "W")}

    without = evaluate(api, [model], sample)
    assert (without["weight_column"], notice_codes(without)) == (None, {("no_weights", "w")})
    for wrong in -weights, 0 * weights, sample["region"]:
        assert answer(post(api, [model], sample | {"w": wrong}), 422)["errors"][0]["field"] == "dataset_id"
