"""Tests of what-if curves and partial dependence, against predictions."""

import math

import numpy as np
import pytest

from tests.api import answer, notice_codes, to_rows
from tests.counterfactuals.book import FEATURES, applicants, book


def values_in(segment, is_date=False):
    """Return the categories of a segment, or the lowest and the highest value that it has."""
    if "values" in segment:
        return segment["values"]
    low, high = segment["from"], segment["below"]
    if is_date:
        return [low or "1900-01-01", str(np.datetime64(high or "2100-01-01") - np.timedelta64(1, "s"))]
    return [-1e9 if low is None else low, 1e9 if high is None else math.nextafter(high, -math.inf)]


@pytest.mark.parametrize("kind", ["forest", "boosted", "rules"])
def test_a_what_if_segment_has_the_prediction_of_both_its_ends(api, client, models, kind):
    model, [row], n_segments = models[kind], applicants(1), 0
    for feature in "amount", "income", "debt", "job", "since":
        curve = answer(
            client.post(f"/v1/models/{model['id']}/what-if", json={"row": row, "feature": feature})
        )
        cases = [(value, each) for each in curve["segments"] for value in values_in(each, feature == "since")]
        cases = [*(each for each in cases if (kind, each[0]) != ("forest", 50)), (None, curve["missing"])]
        predictions = api.predict(model, [row | {feature: value} for value, _ in cases], explain=[])
        assert [each["probabilities"] for each in predictions] == [each["probabilities"] for _, each in cases]
        assert [each["prediction"] for each in predictions] == [each["prediction"] for _, each in cases]
        assert curve["value"] == row[feature]
        if feature == "job":
            listed = {value for value, _ in cases}
            assert listed == {"clerk", "typist", "smith", "temp", None} | (
                {"refused"} if kind != "forest" else set()
            )
        else:
            for one, next_one in zip(curve["segments"], curve["segments"][1:], strict=False):
                assert one["below"] == next_one["from"] and one["probabilities"] != next_one["probabilities"]
        n_segments += len(curve["segments"])
    assert n_segments > 5


def test_partial_dependence_is_the_weighted_mean_over_the_training_rows_while_they_exist(api, client):
    columns = book(300) | {"w": np.arange(300) % 3 + 1.0}
    dataset_id = api.upload(columns)
    request = {
        "features": FEATURES,
        "weight_column": "w",
        "where": [{"feature": "deposit", "operator": "<", "threshold": 4000}],
    }
    model = api.train(
        dataset_id, algorithm="gradient_boosting", params={"n_trees": 10}, holdout=None, **request
    )
    rules = api.train(dataset_id, algorithm="c50", params={"rules": True}, features=FEATURES)
    address, rows = (
        "/v1/models/{id}/partial-dependence",
        [row for row in to_rows(columns) if row["deposit"] < 4000],
    )

    def get(model, feature="amount", **query):
        return client.get(address.format(**model), params={"feature": feature, **query})

    for feature in "amount", "job":
        curve = answer(get(model, feature))
        assert (curve["method"], curve["rows"], curve["notices"]) == ("rows", len(rows), [])
        assert len(curve["segments"]) > 1
        for segment in curve["segments"][::4]:
            predictions = api.predict(
                model, [row | {feature: values_in(segment)[-1]} for row in rows], explain=[]
            )
            mean = np.average(
                [each["probabilities"]["bad"] for each in predictions], weights=[row["w"] for row in rows]
            )
            assert segment["probabilities"]["bad"] == pytest.approx(mean, abs=1e-12)
    assert answer(get(rules))["rows"] == 300 - rules["metrics"]["holdout"]["rows"]
    assert get(rules, method="tree_weights").status_code == 409

    by_weights = answer(get(model, method="tree_weights"))
    client.delete(f"/v1/datasets/{dataset_id}").raise_for_status()
    later = answer(get(model))
    assert (later["method"], later["rows"], later["segments"]) == (
        "tree_weights",
        None,
        by_weights["segments"],
    )
    assert notice_codes(later) == {("no_training_rows", None)}
    for refused in get(model, method="rows"), get(rules):
        assert "no longer stored" in answer(refused, 409)["detail"]
    assert "An approximate mean" in client.get(f"/v1/models/{model['id']}/report").text
