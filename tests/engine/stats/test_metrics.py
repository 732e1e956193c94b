"""Tests of the metrics, against scikit-learn."""

import math

import numpy as np
import pytest
from sklearn import metrics as reference

from app.engine.stats import metrics
from app.engine.stats.significance import delong_components


def sample(n_classes, seed, levels=6):
    """Few score levels, so that there are ties and confident misses."""
    rng = np.random.default_rng(seed)
    actual = rng.integers(n_classes, size=400)
    votes = rng.integers(levels, size=(400, n_classes)).astype(float)
    votes[np.arange(400), actual] += rng.integers(3, size=400)
    votes[votes.sum(axis=1) == 0, 0] = 1
    return actual, votes / votes.sum(axis=1, keepdims=True)


def close_to(expected):
    return pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("levels", [2, 6, 10_000])
def test_ranking_of_two_classes_agrees_with_scikit_learn(levels):
    actual, probabilities = sample(2, levels, levels)
    curve = metrics.roc(actual == 1, probabilities[:, 1])
    alarms, hits, cutoffs = reference.roc_curve(actual, probabilities[:, 1], drop_intermediate=False)

    assert curve.auc() == close_to(reference.roc_auc_score(actual, probabilities[:, 1]))
    assert curve.ks() == close_to(np.abs(hits - alarms).max())
    assert curve.cutoffs.tolist() == cutoffs.tolist()


@pytest.mark.parametrize("n_classes", [2, 3, 26])
def test_losses_and_counts_agree_with_scikit_learn(n_classes):
    actual, probabilities = sample(n_classes, n_classes)
    predicted = probabilities.argmax(axis=1)

    assert metrics.log_loss(actual, probabilities) == close_to(reference.log_loss(actual, probabilities))
    assert metrics.brier(actual, probabilities) == close_to(reference.brier_score_loss(actual, probabilities))
    assert metrics.accuracy(actual, predicted) == close_to(reference.accuracy_score(actual, predicted))
    assert (
        metrics.confusion(actual, predicted, n_classes) == reference.confusion_matrix(actual, predicted)
    ).all()


def test_macro_auc_agrees_with_scikit_learn():
    actual, probabilities = sample(5, 0)
    expected = reference.roc_auc_score(actual, probabilities, multi_class="ovr")
    assert delong_components(actual, probabilities, np.unique(actual)).auc == close_to(expected)


def test_macro_auc_passes_over_a_class_that_does_not_occur():
    probabilities = np.array([[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]])
    assert delong_components(np.array([0, 2]), probabilities, [0, 2]).auc == 1


def test_regression_errors_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    actual = rng.normal(size=300)
    predicted = actual + rng.normal(size=300)

    assert metrics.regression_errors(actual, predicted) == close_to(
        (
            reference.mean_squared_error(actual, predicted),
            reference.root_mean_squared_error(actual, predicted),
            reference.mean_absolute_error(actual, predicted),
            reference.r2_score(actual, predicted),
        )
    )


def test_what_is_undefined_is_nan():
    one_class = metrics.roc(np.ones(3, bool), np.array([0.1, 0.2, 0.3]))
    no_rows = np.empty(0, int), np.empty((0, 3))
    undefined = [
        one_class.auc(),
        one_class.ks(),
        delong_components(*no_rows, [0]).auc,
        metrics.log_loss(*no_rows),
        metrics.brier(*no_rows),
        metrics.regression_errors(np.full(3, 0.1), np.zeros(3)).r2,
        *metrics.regression_errors(np.empty(0), np.empty(0)),
    ]
    assert all(map(math.isnan, undefined))
