"""A model's report on its own holdout, beside scikit-learn's figures for the scores that it serves."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from tests.api import answer
from tests.evaluations.books import book, served
from tests.naive_statistics import close_to, delong

FOREST = {"algorithm": "random_forest", "params": {"n_trees": 30}}


def performance(api, model, status=200, **query):
    return answer(api.client.get(f"/v1/models/{model['id']}/performance", params=query), status)


def evaluated(api, n_classes=2, **request):
    holdout = book(900, 1, n_classes)
    model = api.train(book(1500, 0, n_classes), holdout={"dataset_id": api.upload(holdout)}, **request)
    return model, holdout["y"], *served(api, model, holdout)


@pytest.fixture(scope="module", params=[{}, FOREST, {"algorithm": "c50"}], ids=["cart", "forest", "c50"])
def binary(api, request):
    return evaluated(api, **request.param)


def test_the_ranking_metrics(api, binary):
    model, actual, _, shares = binary
    is_bad, risk, found = actual == "bad", shares["bad"], performance(api, model)["metrics"]

    assert found == model["metrics"]["holdout"]
    assert found["auc"] == close_to(reference.roc_auc_score(is_bad, risk))
    assert tuple(found["auc_interval"].values()) == close_to(delong(is_bad, risk)[1:3])
    assert found["ks"] == close_to(stats.ks_2samp(risk[is_bad], risk[~is_bad]).statistic)
    assert found["average_precision"] == close_to(reference.average_precision_score(is_bad, risk))


def test_the_confusion_matrix_at_a_cutoff_that_rows_lie_on(api, binary):
    model, actual, _, shares = binary
    cutoff = np.sort(shares["bad"])[750].item()
    labels = np.where(shares["bad"] >= cutoff, "bad", "fine")
    found = performance(api, model, cutoff=cutoff)["metrics"]

    assert found["confusion"]["counts"] == reference.confusion_matrix(actual, labels).tolist()
    precision, recall, f1, _ = reference.precision_recall_fscore_support(actual, labels)
    rates = [found[name] for name in ("sensitivity", "specificity", "precision", "f1")]
    assert rates == close_to([*recall, precision[0], f1[0]])


def test_thinned_curves_keep_true_points_and_the_area(api, binary):
    model, actual, _, shares = binary
    is_bad, risk, report = actual == "bad", shares["bad"], performance(api, model)
    first, *points = report["roc"]

    assert list(first.values()) == [None, 0, 0] and len(points) < 400
    for point, other in zip(points, report["precision_recall"], strict=True):
        flagged = risk >= point["cutoff"]
        assert point["false_positive_rate"] == close_to(flagged[~is_bad].mean())
        assert point["true_positive_rate"] == other["recall"] == close_to(flagged[is_bad].mean())
        assert other["precision"] == close_to(is_bad[flagged].mean())
    _, alarms, hits = np.array([list(point.values()) for point in report["roc"]], float).T
    assert np.trapezoid(hits, alarms) == pytest.approx(report["metrics"]["auc"], abs=0.001)
    assert max(hits - alarms) == close_to(report["metrics"]["ks"])


def test_bands_hold_each_row_once_and_never_split_a_tie(api, binary):
    model, actual, _, shares = binary
    is_bad, risk, bands = actual == "bad", shares["bad"], performance(api, model, bands=5)["bands"]

    assert 2 <= len(bands) <= 5 and sum(band["rows"] for band in bands) == 900
    for band in bands:
        so_far = risk >= band["lowest_score"]
        within = so_far & (risk <= band["highest_score"])
        assert band["rows"] == within.sum()
        assert (band["predicted"], band["observed"]) == close_to((risk[within].mean(), is_bad[within].mean()))
        assert band["lift"] == close_to(is_bad[within].mean() / is_bad.mean())
        assert band["cumulative_lift"] == close_to(is_bad[so_far].mean() / is_bad.mean())
        assert band["captured"] == close_to(so_far[is_bad].mean())


def test_without_a_cutoff_the_labels_are_those_served_under_costs(api):
    model, actual, labels, shares = evaluated(api, costs={"bad": {"fine": 6}})
    assert any((labels == "bad") & (shares["bad"] < 0.5))
    counts = performance(api, model)["metrics"]["confusion"]["counts"]
    assert counts == reference.confusion_matrix(actual, labels).tolist()


def test_several_classes(api):
    model, actual, labels, shares = evaluated(api, 3, **FOREST)
    report = performance(api, model)
    precision, recall, f1, rows = reference.precision_recall_fscore_support(actual, labels)
    aucs = [reference.roc_auc_score(actual == name, shares[name]) for name in model["classes"]]

    for name, expected in {"precision": precision, "sensitivity": recall, "f1": f1, "auc": aucs}.items():
        assert [each[name] for each in report["per_class"]] == close_to(list(expected))
        assert report["metrics"][name] == close_to(np.mean(expected))
    assert [each["rows"] for each in report["per_class"]] == rows.tolist()
    assert report["roc"] is report["bands"] is None
    assert "positive_class" in performance(api, model, 422, cutoff=0.2)["detail"]

    worse = performance(api, model, positive_class="WORSE", cutoff=0.2)
    assert worse["metrics"]["sensitivity"] == close_to((shares["worse"] >= 0.2)[actual == "worse"].mean())
    assert worse["positive_class"] == "worse" and worse["roc"] and worse["bands"]


def test_regression(api):
    model, actual, predicted, _ = evaluated(api, 0, **FOREST)
    report = performance(api, model)
    top = report["bands"][0]

    assert report["metrics"]["mse"] == close_to(reference.mean_squared_error(actual, predicted))
    assert top["rows"] == pytest.approx(90, abs=2) and top["lift"] is None
    assert top["observed"] == close_to(actual[predicted >= top["lowest_score"]].mean())
    assert "regression" in performance(api, model, 422, cutoff=0.5)["detail"]


def test_each_basis_outlives_the_dataset(api):
    model = api.train(book(500, 0), cross_validation={"folds": 3}, **FOREST)
    api.client.delete(f"/v1/datasets/{model['dataset_id']}").raise_for_status()
    assert performance(api, model)["basis"] == "holdout"
    for basis in "holdout", "oob", "cv":
        assert (
            performance(api, model, basis=basis)["metrics"]["confusion"]
            == model["metrics"][basis]["confusion"]
        )


def test_what_cannot_be_reported_names_the_remedy(api):
    model = api.train(book(200, 0), holdout=None)
    assert "/v1/evaluations" in performance(api, model, 409)["detail"]
    assert "`cross_validation`" in performance(api, model, 409, basis="cv")["detail"]
    for query in {"cutoff": 1.5}, {"cutoff": "nan"}, {"bands": 0}, {"positive_class": "x"}, {"basis": "all"}:
        assert performance(api, model, 422, **query)["errors"][0]["field"] in query


@pytest.mark.parametrize("label", ["bad", "fine"])
def test_a_holdout_of_one_row_has_null_where_nothing_is_defined(api, label):
    holdout = api.upload({"risk": [0.5], "region": ["west"], "noise": [0.5], "y": [label]})
    report = performance(api, api.train(book(200, 0), holdout={"dataset_id": holdout}))
    assert report["metrics"]["auc"] is report["metrics"]["auc_interval"] is None
    assert [band["rows"] for band in report["bands"]] == [1]
