"""Tests of Platt and isotonic calibration."""

import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from app.engine.stats.calibration import fit_isotonic, fit_platt, log_odds

GRID = np.linspace(0, 1, 501)


def sample(seed, n_rows):
    rng = np.random.default_rng(seed)
    scores = rng.beta(1, 2, n_rows).round(2 + seed % 3)
    return scores, rng.random(n_rows) < scores**2


@pytest.mark.parametrize("seed", range(6))
def test_isotonic_is_scikit_learns_with_half_a_row_at_each_end(seed):
    scores, is_positive = sample(seed, 30 * 3**seed)
    peer = IsotonicRegression(out_of_bounds="clip").fit(
        [*scores, scores.min(), scores.max()], [*is_positive, 1, 0], [1] * len(scores) + [0.5, 0.5]
    )
    assert fit_isotonic(scores, is_positive).apply(GRID) == pytest.approx(peer.predict(GRID), abs=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_platt_is_a_logistic_regression_of_smoothed_targets_on_the_log_odds(seed):
    scores, is_positive = sample(seed, 30 * 3**seed)
    n_positive, n_negative = is_positive.sum(), (~is_positive).sum()
    targets = np.where(is_positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    peer = LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000).fit(
        np.tile(log_odds(scores), 2)[:, None], np.repeat([1, 0], len(scores)), [*targets, *(1 - targets)]
    )
    assert fit_platt(scores, is_positive) == pytest.approx((peer.coef_.item(), *peer.intercept_), abs=1e-4)


@pytest.mark.parametrize("fit", [fit_isotonic, fit_platt])
def test_weights_undo_undersampling_whatever_their_scale(fit):
    scores, is_positive = sample(0, 60_000)
    kept = is_positive | (np.arange(len(scores)) % 5 == 0)
    usual = np.linspace(0.1, 0.7, 13)
    for scale in (1, 1e-6):
        fitted = fit(scores[kept], is_positive[kept], scale * np.where(is_positive[kept], 1.0, 5.0))
        assert fitted.apply(usual) == pytest.approx(fit(scores, is_positive).apply(usual), abs=0.04)


@pytest.mark.parametrize("fit", [fit_isotonic, fit_platt])
def test_a_few_rows_that_separate_give_neither_0_nor_1(fit):
    scores = np.repeat([0.0, 1.0], 5)
    low, high = fit(scores, scores > 0.5).apply(np.array([0.0, 1.0]))
    assert 0.05 < low < 0.2 and 0.8 < high < 0.95


@pytest.mark.parametrize("fit", [fit_isotonic, fit_platt])
@pytest.mark.parametrize("scores", [np.full(400, 0.3), np.linspace(0.1, 0.9, 400)])
def test_scores_that_tell_nothing_or_the_opposite_give_the_overall_rate(fit, scores):
    assert fit(scores, np.arange(400) < 100).apply(GRID) == pytest.approx(0.25, abs=0.005)
