"""Calibration, and resistance to noise, on public data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from app.engine.c50.fit import C50Params, fit_c50
from app.engine.control import Control
from app.engine.predicting import Predictor
from tests.engine.tables import table_of

ADULT = "age workclass education.num marital.status occupation race gender capital.gain capital.loss"
ADULT += " hours.per.week native.country income"
TARGETS = {
    "adult": "income",
    "letter": "Letter",
}


def load(shared, name):
    if name == "adult":
        parts = [pd.read_csv(shared / "data" / f"adult_prepared_{part}.csv") for part in ("train", "test")]
        frame = pd.concat(parts)[ADULT.split()]
        is_test = np.arange(len(frame)) >= len(parts[0])
    else:
        frame = pd.read_csv(shared / "data" / f"{name}.csv")
        is_test = np.arange(len(frame)) % 5 == 4
    target, classes = pd.factorize(frame.pop(TARGETS[name]), sort=True)
    coded = [(c, ()) if c.dtype.kind in "if" else pd.factorize(c, sort=True) for _, c in frame.items()]
    data = table_of([codes for codes, _ in coded], target, len(classes), [len(names) for _, names in coded])
    return data.subset(~is_test), data.subset(is_test)


def score(train, test, **params):
    trees = fit_c50(train, C50Params(**params), 0, Control()).trees
    probabilities = Predictor(trees, train.n_categories).predict(test.matrix())
    return trees, probabilities, np.mean(probabilities.argmax(axis=1) == test.target)


def test_boosted_probabilities_stay_calibrated(shared):
    train, test = load(shared, "adult")
    assert score(train, test, trials=10)[1][:, 1].mean() == pytest.approx(test.target.mean(), abs=0.01)


@pytest.mark.parametrize("group", [True, False])
@pytest.mark.parametrize("name", ["adult", "letter"])
def test_a_thousand_categories_that_predict_nothing_cost_no_accuracy(shared, name, group):
    rng, parts = np.random.default_rng(0), load(shared, name)

    def with_noise(data):
        noise, n_categories = (
            rng.integers(0, 1000, data.n_rows, np.int32),
            np.int32([*data.n_categories, 1000]),
        )
        return replace(data, columns=[*data.columns, noise], n_categories=n_categories)

    plain, noisy = (score(*tables, group_categories=group)[2] for tables in (parts, map(with_noise, parts)))
    assert noisy >= plain - 0.002
