"""No drift notice for unchanged applicants, and one for each kind of real shift."""

import numpy as np
import pytest

from app.lending.monitoring.drift.notices import drift_notices
from tests.api import answer, notice_codes, to_rows
from tests.lending.monitoring.simulation import Monitor, applicants, draw, take, undersampled

FOREST = {"algorithm": "random_forest", "params": {"n_trees": 20}}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="module")
def training():
    return applicants(np.random.default_rng(0), 600)


@pytest.fixture(scope="module")
def model(api, training):
    return api.train(training, **FOREST)


@pytest.fixture
def monitor(server, model):
    return Monitor(server, model)


def count_alarms(monitor, rng, quotes=1):
    """Count the false alarms in 30 reports on unchanged applicants."""
    pool = monitor.decide(applicants(rng, 2000))
    windows = (draw(rng, pool, size // quotes) * quotes for size in (120, 300, 900) * 10)
    return sum(bool(monitor.flagged(each)) for each in windows)


def test_at_most_one_report_in_a_hundred_is_a_false_alarm(api, server, rng):
    weighted = api.upload(undersampled(applicants(rng, 4000), 10))
    small = api.upload(applicants(rng, 400))
    models = [
        api.train(small, **FOREST),
        api.train(small, **FOREST, holdout=None),
        api.train(small, holdout=None, cross_validation={"folds": 3}, params={"min_samples_leaf": 20}),
        api.train(weighted, **FOREST, weight_column="w"),
        api.train(weighted, weight_column="w"),
    ]
    assert sum(count_alarms(Monitor(server, model), rng) for model in models) <= 1
    assert all(model["likeness"]["alike"] for model in models if model["likeness"])


def test_applicants_who_are_quoted_several_times_count_once(monitor, rng):
    assert count_alarms(monitor, rng, quotes=4) == 0
    assert monitor.flagged(monitor.decide(applicants(rng, 1)) * 300) >= {"score", "town", "dealer"}


def test_a_trial_run_on_the_training_rows_is_no_drift(monitor, training):
    assert monitor.flagged(monitor.decide(training)) == set()


def test_a_model_with_only_the_counts_of_version_0_1_0_is_monitored_without_false_alarms(monitor, rng):
    assert count_alarms(monitor.forget_baselines(), rng) == 0
    rows = applicants(rng, 300)
    rows |= {
        "arrears": rows["arrears"] * 100,
        "town": np.where(rng.random(300) < 0.7, "Newtown", rows["town"]),
    }
    decisions = monitor.decide(rows)
    assert monitor.flagged(decisions) - {None} == {"arrears", "town"}
    [notice] = drift_notices(monitor.report(decisions), ignores_weights=True)
    assert notice.code == "unweighted_baseline" and "arrears" in notice.message


@pytest.mark.parametrize("factor", [100, 0.01])
@pytest.mark.parametrize("common", [0, 150.5, 99_999, None])
def test_the_other_values_of_a_column_that_is_mostly_one_value_are_watched(api, server, rng, common, factor):
    def rows(n_rows, scale=1):
        is_other = np.arange(n_rows) % 100 == 0
        fees = np.where(is_other, rng.lognormal(5, 0.5, n_rows) * scale, common)
        return {"fee": fees, "y": rng.choice(["bad", "good"], n_rows)}

    monitor = Monitor(server, api.train(rows(4000)))
    assert monitor.flagged(monitor.decide(rows(800))) == set()
    drift = monitor.report(monitor.decide(rows(800, factor)))
    assert drift.features["fee"].status == "major" and drift.features["fee"].psi < 0.1
    assert "among its less common values" in drift_notices(drift)[-1].message


@pytest.mark.parametrize(
    ("column", "value"), [("town", "Newtown"), ("dealer", "dealer7"), ("housing", "tent")]
)
def test_a_rare_or_new_category_that_becomes_common_is_flagged(monitor, rng, column, value):
    rows = applicants(rng, 300)
    rows[column] = np.where(np.arange(300) % 5 < 2, value, rows[column])
    assert monitor.flagged(monitor.decide(rows)) - {None} == {column}


def test_300_shifted_decisions_are_found_behind_3000_older_ones(monitor, rng):
    rows = applicants(rng, 3300)
    rows["score"][3000:] -= 40
    drift = monitor.report(monitor.decide(rows))
    assert (drift.features["score"].status, drift.recent.features["score"].status) == ("stable", "major")
    assert next(iter(drift.features)) == "score"
    assert "in the latest 300 decisions" in drift_notices(drift)[-1].message


def test_a_holdout_is_compared_as_the_population_that_it_stands_for(api, rng):
    sampled, whole = undersampled(applicants(rng, 6000), 10), applicants(rng, 1500)
    whole["w"] = np.ones(1500)
    request = {"data": api.upload(sampled), "weight_column": "w"}
    assert api.train(**request, holdout={"dataset_id": api.upload(whole)})["likeness"]["alike"]
    whole["deposit"] = np.array([value and value * 100 for value in whole["deposit"]])
    shifted = api.train(**request, holdout={"dataset_id": api.upload(take(whole, slice(600)))})
    assert {field for code, field in notice_codes(shifted) if code == "holdout_differs"} == {"deposit"}


def test_a_recent_new_category_is_named_as_new_in_the_report_and_on_the_page(client, lender, model, rng):
    rows = to_rows(applicants(rng, 250))
    lender.deploy(model).decide_all(rows[:150])
    lender.decide_all([row | {"housing": "tent" if n % 4 else None} for n, row in enumerate(rows[150:])])
    assert lender.monitor()["drift"]["recent"] is None
    report = lender.monitor(recent=100)
    whole, recent = (each["features"]["housing"] for each in (report["drift"], report["drift"]["recent"]))
    assert whole["bins"][-2:] == ["new categories", "missing"]
    assert (recent["observed"][-2:], whole["observed"][-1]) == ([0.75, 0.25], 0.1)
    assert any(
        "new categories" in each["message"] for each in report["notices"] if each["field"] == "housing"
    )
    arrears = report["drift"]["features"]["arrears"]["bins"]
    assert arrears[:2] == ["< 0", "0"] and arrears[2].startswith("> 0 to < ") and arrears[-2].startswith("> ")

    picture = client.get(f"{lender.url}/pictures/drift", params={"feature": "housing", "recent": 100}).text
    assert "The latest 100" in picture and "missing: 0% → 10% → 25%" in picture
    assert answer(client.get(f"{lender.url}/monitoring", params={"recent": 5}), 422)
