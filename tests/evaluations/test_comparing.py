"""Tests of comparing models on one dataset."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from tests.api import answer, notice_codes
from tests.evaluations.books import book, evaluate, post, served
from tests.naive_statistics import close_to, delong

TRAINING, FRESH = book(1000, 0), book(600, 1)


def flat(found):
    return found["difference"], *found["interval"].values(), found["p_value"]


@pytest.fixture(scope="module")
def models(api):
    dataset_id = api.upload(TRAINING)
    requests = (
        {},
        {"algorithm": "random_forest", "positive_class": "fine"},
        {"algorithm": "c50", "params": {"trials": 5}},
    )
    return [api.train(dataset_id, **request) for request in requests]


@pytest.mark.database
def test_classifiers_side_by_side_with_paired_tests(api, models):
    found, is_bad = evaluate(api, models, FRESH, cutoff=0.3), FRESH["y"] == "bad"
    risks = {model["id"]: served(api, model, FRESH)[1]["bad"] for model in models}

    assert (found["rows"], found["positive_class"], found["notices"]) == (600, "bad", [])
    for report, risk in zip(found["models"], risks.values(), strict=True):
        assert report["metrics"]["auc"] == close_to(reference.roc_auc_score(is_bad, risk))
        assert report["metrics"]["f1"] == close_to(reference.f1_score(is_bad, risk >= 0.3))
    assert len(found["comparisons"]) == 3
    least = min((pair["auc"] for pair in found["comparisons"]), key=lambda each: each["p_value"])
    assert least["adjusted_p_value"] == pytest.approx(3 * least["p_value"])
    for pair in found["comparisons"]:
        ours, theirs = risks[pair["model_id"]], risks[pair["baseline_id"]]
        hits, their_hits = (((risk >= 0.3) == is_bad).astype(int) for risk in (ours, theirs))
        mcnemar = stats.binomtest(sum(hits > their_hits), sum(hits != their_hits))
        span = stats.ttest_rel(hits, their_hits).confidence_interval()
        assert flat(pair["auc"]) == close_to(delong(is_bad, ours, theirs))
        assert flat(pair["accuracy"]) == close_to((np.mean(hits - their_hits), *span, mcnemar.pvalue))


def test_regressions_are_compared_by_squared_error(api):
    dataset_id, fresh = api.upload(book(800, 0, 0)), book(300, 1, 0)
    pair = [api.train(dataset_id, algorithm=algorithm) for algorithm in ("cart", "random_forest")]
    tree, forest = ((served(api, model, fresh)[0] - fresh["y"]) ** 2 for model in pair)
    [found], expected = evaluate(api, pair, fresh)["comparisons"], stats.ttest_rel(forest, tree)
    assert flat(found["mse"]) == close_to(
        (np.mean(forest - tree), *expected.confidence_interval(), expected.pvalue)
    )


def test_a_holdout_gets_the_report_that_training_gave(api):
    holdout_id = api.upload(book(400, 1, 3))
    model = api.train(book(800, 0, 3), holdout={"dataset_id": holdout_id})
    [report] = evaluate(api, [model], holdout_id)["models"]
    assert report["metrics"] == model["metrics"]["holdout"]


def test_rows_without_a_known_target_are_left_out_and_counted(api, models):
    found = evaluate(api, models[:2], FRESH | {"y": [None, "withdrawn", *FRESH["y"][2:]]})
    assert found["rows"] == found["models"][1]["metrics"]["rows"] == 598
    assert notice_codes(found) == {("unknown_target", "y")}


def test_what_cannot_be_compared_is_refused_at_once(api, models):
    def without(name):
        return {key: values for key, values in FRESH.items() if key != name}

    cases = [
        ([models[0], api.train(book(200, 0, 0))], FRESH, "as a number"),
        ([models[0], api.train(book(200, 0, 3))], FRESH, "3 classes"),
        ([models[0], api.train(TRAINING, target="region")], FRESH, "same target"),
        ([models[0], models[0]], FRESH, "twice"),
        ([], FRESH, "model_ids"),
        (models, without("y"), "'y'"),
        (models, without("risk"), "'risk'"),
        (models, FRESH | {"risk": FRESH["region"]}, "'risk'"),
        (models, FRESH | {"y": FRESH["region"]}, "outcomes are known"),
    ]
    for chosen, data, cause in cases:
        assert cause in answer(post(api, chosen, data), 422)["detail"]
    assert post(api, [{"id": "model_0"}], FRESH).status_code == 404


@pytest.mark.database
def test_an_evaluation_outlives_its_inputs_until_it_is_deleted(api):
    model = api.train(TRAINING)
    found = evaluate(api, [model], FRESH)
    address = f"/v1/evaluations/{found['id']}"
    for each in f"/v1/models/{model['id']}", f"/v1/datasets/{found['dataset_id']}":
        api.client.delete(each).raise_for_status()

    assert answer(api.client.get(address)) == found
    assert answer(api.client.get("/v1/evaluations"))["items"][0]["id"] == found["id"]
    assert api.client.delete(address).status_code == 204
    assert api.client.get(address).status_code == 404
