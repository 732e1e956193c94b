"""Figures of weighted rows, beside scikit-learn's with `sample_weight`."""

from copy import deepcopy

import numpy as np
import pytest
from sklearn import metrics as reference

from app.engine.stats.curves import score_bands
from app.models.tables import ModelRecord
from tests.api import answer, notice_codes
from tests.evaluations.books import book, served, weighted
from tests.lending.lending import Lender
from tests.naive_statistics import close_to


def evaluated(api, n_classes, **request):
    holdout = weighted(book(1500, 1, n_classes))
    request |= {"weight_column": "w", "holdout": {"dataset_id": api.upload(holdout)}}
    model = api.train(weighted(book(1500, 0, n_classes)), **request)
    report = answer(api.client.get(f"/v1/models/{model['id']}/performance"))
    assert report["metrics"] == model["metrics"]["holdout"] and report["notices"] == []
    assert (report["metrics"]["rows"], report["metrics"]["weighted"]) == (len(holdout["y"]), True)
    return model, report, holdout["y"], {"sample_weight": holdout["w"]}, *served(api, model, holdout)


def test_two_classes_take_row_weights_and_no_class_weights(api):
    request = {"algorithm": "random_forest", "class_weight": {"bad": 3}, "positive_class": "bad"}
    model, report, actual, by, labels, shares = evaluated(api, 2, **request)
    is_bad, risk, weights = actual == "bad", shares["bad"], by["sample_weight"]
    alarms, hits, _ = reference.roc_curve(is_bad, risk, **by)
    expected = {
        "auc": reference.roc_auc_score(is_bad, risk, **by),
        "ks": max(hits - alarms),
        "average_precision": reference.average_precision_score(is_bad, risk, **by),
        "accuracy": reference.accuracy_score(actual, labels, **by),
        "specificity": reference.recall_score(actual, labels, pos_label="fine", **by),
        "f1": reference.f1_score(actual, labels, pos_label="bad", **by),
        "log_loss": reference.log_loss(is_bad, risk, **by),
        "brier": reference.brier_score_loss(is_bad, risk, **by),
    }
    assert {name: report["metrics"][name] for name in expected} == close_to(expected)
    for point in report["precision_recall"]:
        flagged = risk >= point["cutoff"]
        assert point["precision"] == close_to(np.average(is_bad[flagged], weights=weights[flagged]))
        assert point["recall"] == close_to(np.average(flagged[is_bad], weights=weights[is_bad]))
    for each in report["bands"]:
        so_far = risk >= each["lowest_score"]
        within = so_far & (risk <= each["highest_score"])
        means = [np.average(values[within], weights=weights[within]) for values in (risk, is_bad)]
        assert [each["rows"], each["predicted"], each["observed"]] == close_to([within.sum(), *means])
        assert each["share"] == close_to(np.average(within, weights=weights)) == pytest.approx(0.1, abs=0.02)
        assert each["lift"] == close_to(means[1] / np.average(is_bad, weights=weights))
        assert each["captured"] == close_to(np.average(so_far[is_bad], weights=weights[is_bad]))

    page = api.client.get(f"/v1/models/{model['id']}/report").text
    assert "holdout rows are weighted by w" in page and "out-of-bag rows are weighted by w" in page
    assert "Share of weight" in page and "sums of weights" in page


def test_several_classes(api):
    model, report, actual, by, labels, shares = evaluated(api, 3, cross_validation={"folds": 3})
    precision, recall, _, _ = reference.precision_recall_fscore_support(actual, labels, **by)
    aucs = [reference.roc_auc_score(actual == name, shares[name], **by) for name in model["classes"]]
    rows = np.unique(actual, return_counts=True)[1]

    for name, expected in {"precision": precision, "sensitivity": recall, "auc": aucs, "rows": rows}.items():
        assert [each[name] for each in report["per_class"]] == close_to(list(expected))
    assert report["metrics"]["auc"] == close_to(np.mean(aucs))
    counts = np.array(report["metrics"]["confusion"]["counts"])
    assert counts == close_to(reference.confusion_matrix(actual, labels, **by))
    folds = model["metrics"]["cv"]
    assert np.sum(folds["confusion"]["counts"]) == close_to(weighted(book(1500, 0, 3))["w"].sum())
    assert folds["weighted"] is True


def test_regression(api):
    _, report, actual, by, predicted, _ = evaluated(api, 0)
    figures = reference.mean_squared_error, reference.mean_absolute_error, reference.r2_score
    found = [report["metrics"][name] for name in ("mse", "mae", "r2")]
    assert found == close_to([figure(actual, predicted, **by) for figure in figures])
    top = predicted >= report["bands"][0]["lowest_score"]
    assert report["bands"][0]["observed"] == close_to(np.average(actual, weights=by["sample_weight"] * top))


def test_equal_weights_give_the_bands_of_no_weights():
    outcomes, scores = np.random.default_rng(0).random((2, 999)).round(2)
    assert np.array(score_bands(outcomes, scores, 10, np.full(999, 0.3))) == close_to(
        np.array(score_bands(outcomes, scores, 10))
    )


def test_scores_stored_without_weights_do_not_pass_for_the_population(api, client, server):
    model = api.train(weighted(book(1500, 0, 2)), weight_column="w", positive_class="bad")
    url, lender = f"/v1/models/{model['id']}", Lender(client)
    assert model["notices"] == [] and answer(client.get(f"{url}/cutoffs"))["items"]
    with server.database().write() as session:
        record = session.get(ModelRecord, model["id"])
        findings = deepcopy(record.findings)
        for block in filter(None, findings["metrics"].values()):
            del block["weighted"]  # as version 0.1.0 stored it
        record.findings = findings

    for body in (api.model(model), answer(client.get(f"{url}/performance"))):
        assert notice_codes(body) == {("unweighted_metrics", "w")}
    assert "without their row weights" in answer(client.get(f"{url}/cutoffs"), 409)["detail"]
    assert "Train the model again" in answer(lender.put(model, calibration="platt"), 422)["detail"]
    assert lender.deploy(model).version["calibration"]["method"] == "none"
