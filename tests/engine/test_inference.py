"""Intervals and tests, beside SciPy's and a naive DeLong."""

import math

import numpy as np
import pytest
from scipy import stats

from app.engine import inference, tails
from tests.naive_statistics import close_to, delong


@pytest.mark.parametrize("freedom", [1, 2, 3, 10, 199, 5000, 300_000])
def test_students_distribution(freedom):
    assert tails.student_reach(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-9)
    for t in 0, 1e-9, 0.3, 1.7, 1.96, -4, 25:
        assert tails.student_tails(t, freedom) == pytest.approx(2 * stats.t.sf(abs(t), freedom), rel=1e-8)


@pytest.mark.parametrize("freedom", [1, 2, 5, 10, 21])
def test_the_chi_square_distribution(freedom):
    for statistic in 0, 0.01, 3, 20, 400, 1e6:
        assert tails.chi_square_tail(statistic, freedom) == pytest.approx(
            stats.chi2.sf(statistic, freedom), rel=1e-9
        )


@pytest.mark.parametrize("trials", [1, 7, 100, 50_000])
def test_the_binomial_distribution(trials):
    for successes in 0, 1, trials // 3, trials // 2, trials:
        for chance in 1 / 3, 0.5, 0.999:
            expected = stats.binom.sf(successes - 1, trials, chance)
            assert tails.binomial_tail(successes, trials, chance) == pytest.approx(expected, rel=1e-9)


def test_the_g_test_passes_over_bins_that_both_leave_empty():
    first, second = np.array([30, 0, 50, 0, 9]), np.array([5, 2, 20, 0, 1])
    filled = [first[[0, 1, 2, 4]], second[[0, 1, 2, 4]]]
    expected = stats.chi2_contingency(filled, lambda_="log-likelihood").pvalue
    assert inference.same_shares_p_value(first, second) == close_to(expected)


@pytest.mark.parametrize("decimals", [1, 8])
def test_delongs_test_with_and_without_ties(decimals):
    rng = np.random.default_rng(decimals)
    actual = rng.integers(2, size=200)
    model, baseline = (rng.normal(actual * shift).round(decimals) for shift in (1, 0.6))
    shares = [inference.auc_shares(actual, np.c_[-each, each], [1]) for each in (model, baseline)]
    assert inference.compare_aucs(actual, *shares) == close_to(delong(actual == 1, model, baseline))


def test_the_interval_of_a_mean_auc_is_as_wide_as_new_samples_vary():
    rng, actual = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 100, 60])
    samples = (rng.dirichlet([1, 1, 1], 200) + 0.2 * np.eye(3)[actual] for _ in range(1000))
    found = [
        inference.estimate_auc(actual, inference.auc_shares(actual, each, [0, 1, 2])) for each in samples
    ]
    truth = np.mean([each.value for each in found])
    assert np.mean([each.low < truth < each.high for each in found]) == pytest.approx(0.95, abs=0.02)


def test_equal_models_do_not_differ_and_one_row_tells_nothing():
    hits = np.array([True, False, True])
    assert inference.compare_hits(hits, hits) == (0, 0, 0, 1)
    assert math.isnan(inference.compare_means(np.ones(1), np.zeros(1)).p_value)
