"""Accuracy, calibration and resistance to noise, on public and generated data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from app.engine.control import Control
from app.engine.inference.predictor import Predictor
from app.engine.inference.rule_sets import RulePredictor
from app.engine.learners.c50.fit import C50Config, fit_c50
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
    trees = fit_c50(train, C50Config(**params), 0, Control()).trees
    kind = RulePredictor if params.get("rules") else Predictor
    probabilities = kind(trees, train.n_categories).predict(test.matrix())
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


def noisy_sum(rng, n_rows):
    x = rng.normal(size=(10, n_rows))
    y = x[0] + x[1] * x[2] + np.sin(2 * x[3]) + x[4:].sum(axis=0) / 2 + rng.normal(size=n_rows)
    return table_of(list(x), y > 0, 2)


def with_blanks(rng, n_rows):
    data = noisy_sum(rng, n_rows)
    return replace(data, columns=[np.where(rng.random(n_rows) < 0.3, np.nan, x) for x in data.columns])


def matching_pair(rng, n_rows):
    """Neither of the first two columns tells anything alone."""
    sizes = [3, 3, 2, 3, 4, 2, 5, 6]
    x = rng.integers(0, sizes, (n_rows, len(sizes))).T
    y = (x[0] == x[1]) | (x[4] == 0) & (x[6] < 3)
    return table_of(list(x), y ^ (rng.random(n_rows) < 0.05), 2, sizes)


def divided(make, n_rows, seed):
    data = make(np.random.default_rng(seed), n_rows + 5000)
    return data.subset(slice(n_rows)), data.subset(slice(n_rows, None))


# The mean accuracy of R's C50 0.2 on these very rows.
@pytest.mark.parametrize(
    ("make", "n_rows", "params", "peer"),
    [
        (noisy_sum, 1000, {}, 0.6756),
        (noisy_sum, 250, {"trials": 10}, 0.7048),
        (noisy_sum, 1000, {"trials": 10}, 0.7413),
        (noisy_sum, 5000, {"rules": True}, 0.7289),
        (with_blanks, 5000, {}, 0.6548),
        (with_blanks, 1000, {"trials": 10}, 0.6779),
        (matching_pair, 5000, {}, 0.8936),
    ],
)
def test_generated_tables_are_learned_as_well_as_r_learns_them(make, n_rows, params, peer):
    accuracy = np.mean([score(*divided(make, n_rows, seed), **params)[2] for seed in range(8)])
    assert accuracy >= peer - 0.005


def test_a_thousand_rows_are_enough_to_learn_a_matching_pair():
    """The labels' noise allows 0.95. R's median is 0.92, and like us it misses the pair now and then."""
    assert np.median([score(*divided(matching_pair, 1000, seed))[2] for seed in range(30)]) >= 0.915


def test_boosting_does_not_grow_ever_larger_trees_on_noise(shared):
    trees = score(*load(shared, "adult"), trials=10)[0]
    splits = np.add.reduceat(trees.n_children > 0, trees.roots, dtype=int)
    assert splits.max() <= splits[0] + 30
