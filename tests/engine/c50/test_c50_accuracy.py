"""Against R's C50 0.2.0 at its defaults, on the same splits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from app.engine.c50.fit import C50Params, fit_c50
from app.engine.c50.rules import RulePredictor
from app.engine.control import Control
from app.engine.predicting import Predictor
from tests.engine.tables import table_of

ADULT = "age workclass education.num marital.status occupation race gender capital.gain capital.loss"
ADULT += " hours.per.week native.country income"
TARGETS = {
    "adult": "income",
    "churn": "churn",
    "german_credit": "credit_risk",
    "hmeq": "BAD",
    "letter": "Letter",
}
# Accuracy and leaves of one tree, accuracy of 10 trials, accuracy and number of rules.
PEER = {
    "adult": (0.8699, 104, 0.8683, 0.8687, 33),
    "churn": (0.9310, 23, 0.9420, 0.9410, 18),
    "german_credit": (0.7100, 51, 0.7550, 0.7250, 18),
    "hmeq": (0.8633, 88, 0.9128, 0.8733, 45),
    "letter": (0.8720, 1069, 0.9472, 0.8768, 683),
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
    kind = RulePredictor if params.get("rules") else Predictor
    probabilities = kind(trees, train.n_categories).predict(test.matrix())
    return trees, probabilities, np.mean(probabilities.argmax(axis=1) == test.target)


def test_the_textbook_case(shared):
    train, test = load(shared, "adult")
    tree, probabilities, accuracy = score(train, test)
    assert accuracy * test.n_rows >= 8444
    assert roc_auc_score(test.target, probabilities[:, 1]) >= 0.903
    assert tree.n_leaves <= 150


@pytest.mark.parametrize("name", PEER)
def test_trees_boosting_and_rules_are_as_accurate_and_about_as_small(shared, name):
    parts, slack = load(shared, name), 0.03 if name == "german_credit" else 0.01
    of_tree, n_leaves, of_boosting, of_rules, n_rules = PEER[name]
    tree, _, accuracy = score(*parts)
    assert accuracy >= of_tree - slack
    assert tree.n_leaves <= 1.5 * n_leaves
    assert score(*parts, trials=10)[2] >= of_boosting - slack
    rules, _, accuracy = score(*parts, rules=True)
    assert accuracy >= of_rules - slack
    assert rules.n_trees <= 1.5 * n_rules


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
