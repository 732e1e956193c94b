"""Tests of the notice `leakage`, and of deploying a model that has it."""

import numpy as np
import pytest

from app.models.reference_data import ScoredRows
from app.models.results import Importance
from app.models.training.leakage import suspect_metric_notices
from tests.api import answer, notice_codes
from tests.lending.lending import book

N = 3000


def leaks(body):
    return {field for code, field in notice_codes(body) if code == "leakage"}


@pytest.fixture(scope="module")
def after_the_fact():
    """The book with columns that are filled in only once a loan has ended."""
    rows, rng = book(N), np.random.default_rng(1)
    is_bad, amount = rows["y"] == "bad", rng.choice([5, 10, 20, 40], N) * 1000
    repaid = np.where(is_bad, amount * rng.uniform(0, 0.9, N), amount + rng.uniform(0, 900, N)).round()
    recoveries = np.where(is_bad & (rng.random(N) < 0.6), rng.uniform(1, 900, N), 0).round()
    reason = np.where(is_bad & (rng.random(N) < 0.5), rng.choice(["fraud", "illness"], N), None)
    return rows | {"amount": amount, "repaid": repaid, "recoveries": recoveries, "reason": reason}


@pytest.mark.parametrize(
    "training",
    [
        {"algorithm": "cart"},
        {"algorithm": "c50"},
        {"algorithm": "random_forest", "params": {"n_trees": 30}, "class_weight": "balanced"},
        {"algorithm": "random_forest", "params": {"n_trees": 30}, "holdout": None},
        {"algorithm": "cart", "holdout": None},
    ],
)
def test_a_leak_over_several_columns_is_named(api, after_the_fact, training):
    named = leaks(api.train(after_the_fact, exclude=["recoveries", "reason"], **training))
    # Without held-out rows, a tree's features are ranked by impurity, in which a legitimate one has a share.
    allowed = {
        "repaid",
        "amount",
        *(["income"] if training == {"algorithm": "cart", "holdout": None} else []),
    }
    assert "repaid" in named and named <= allowed


def test_a_column_that_gives_away_only_some_bad_loans_is_named(api, after_the_fact):
    assert leaks(api.train(after_the_fact, exclude=["repaid"])) == {"recoveries", "reason"}


def test_a_third_class_does_not_hide_such_a_column(api, after_the_fact):
    outcomes = after_the_fact["y"]
    rows = after_the_fact | {"y": np.where((outcomes == "good") & (np.arange(N) % 8 == 0), "late", outcomes)}
    assert leaks(api.train(rows, exclude=["repaid"])) == {"recoveries", "reason"}


def test_a_leaking_model_decides_only_once_that_is_accepted(api, client, lender, after_the_fact):
    dataset_id = api.upload(after_the_fact)
    model = api.train(dataset_id)
    problem = answer(lender.put(model), 422)
    assert "'repaid'" in problem["detail"] and '"accept": ["leakage"]' in problem["detail"]
    assert client.get(lender.url).status_code == 404
    assert leaks(lender.preview(model, dataset_id=dataset_id)["report"]) == leaks(model)
    assert lender.put(model, accept=["leak"]).status_code == 422
    version = answer(lender.put(model, accept=["leakage"]))
    assert version["accept"] == ["leakage"] and leaks(version) == leaks(model)


@pytest.mark.parametrize("seed", range(3))
def test_hmeq_is_no_leak(api, hmeq, seed):
    model = api.train(hmeq, target="BAD", algorithm="random_forest", params={"n_trees": 100}, seed=seed)
    assert model["metrics"]["holdout"]["auc"] > 0.95 and not leaks(model)


@pytest.mark.parametrize(
    ("n_classes", "n_rows", "is_suspect"),
    [
        (2, 40, True),
        (2, 30, False),
        (3, 300, True),
        (3, 150, False),
        (26, 5200, False),
        (0, 100, True),
        (0, 50, False),
    ],
)
def test_perfect_figures_are_suspect_unless_luck_or_the_task_explains_them(n_classes, n_rows, is_suspect):
    target = np.arange(n_rows) % (n_classes or n_rows)
    scored = ScoredRows(
        target.astype(float), np.eye(n_classes)[target] if n_classes else target[:, None] + 0.01
    )
    importance = Importance(impurity={"a": 0.6, "b": 0.38, "c": 0.02})
    notices = suspect_metric_notices([scored], list(map(str, range(n_classes))), importance)
    assert [notice.field for notice in notices] == (["a", "b"] if is_suspect else [])
