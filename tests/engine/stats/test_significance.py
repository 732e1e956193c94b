"""Intervals and tests, beside SciPy's and a naive DeLong."""

import math

import numpy as np
import pytest
from scipy import stats

from app.engine.stats import p_values, significance
from app.engine.stats.significance import SampleDesign
from tests.naive_statistics import close_to, delong

TRUE_AUC = stats.norm.cdf(0.5**0.5)


@pytest.mark.parametrize("freedom", [1, 2, 3, 10, 199, 5000, 300_000])
def test_students_distribution(freedom):
    assert p_values.t_critical_value(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-9)
    for t in 0, 1e-9, 0.3, 1.7, 1.96, -4, 25:
        assert p_values.t_p_value(t, freedom) == pytest.approx(2 * stats.t.sf(abs(t), freedom), rel=1e-8)


@pytest.mark.parametrize("freedom", [1, 2, 5, 10, 21])
def test_the_chi_square_distribution(freedom):
    for statistic in 0, 0.01, 3, 20, 400, 1e6:
        assert p_values.chi_square_p_value(statistic, freedom) == pytest.approx(
            stats.chi2.sf(statistic, freedom), rel=1e-9
        )


@pytest.mark.parametrize("trials", [1, 7, 100, 50_000])
def test_the_binomial_distribution(trials):
    for successes in 0, 1, trials // 3, trials // 2, trials:
        for chance in 1 / 3, 0.5, 0.999:
            expected = stats.binom.sf(successes - 1, trials, chance)
            assert p_values.binomial_p_value(successes, trials, chance) == pytest.approx(expected, rel=1e-9)


def test_the_g_test_passes_over_bins_that_both_leave_empty():
    first, second = np.array([30, 0, 50, 0, 9]), np.array([5, 2, 20, 0, 1])
    filled = [first[[0, 1, 2, 4]], second[[0, 1, 2, 4]]]
    expected = stats.chi2_contingency(filled, lambda_="log-likelihood").pvalue
    assert significance.g_test(first, second) == close_to(expected)


@pytest.mark.parametrize("decimals", [1, 8])
def test_delongs_test_with_and_without_ties(decimals):
    rng = np.random.default_rng(decimals)
    actual = rng.integers(2, size=200)
    model, baseline = (rng.normal(actual * shift).round(decimals) for shift in (1, 0.6))
    shares = [significance.delong_components(actual, np.c_[-each, each], [1]) for each in (model, baseline)]
    assert significance.delong_test(actual, *shares) == close_to(delong(actual == 1, model, baseline))


def test_the_interval_of_a_mean_auc_is_as_wide_as_new_samples_vary():
    rng, actual = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 100, 60])
    samples = (rng.dirichlet([1, 1, 1], 200) + 0.2 * np.eye(3)[actual] for _ in range(1000))
    found = [
        significance.estimate_auc(actual, significance.delong_components(actual, each, [0, 1, 2]))
        for each in samples
    ]
    truth = np.mean([each.value for each in found])
    assert np.mean([each.low < truth < each.high for each in found]) == pytest.approx(0.95, abs=0.02)


def test_equal_models_do_not_differ_and_one_row_tells_nothing():
    hits = np.array([True, False, True])
    same = significance.mcnemar_test(hits, hits)
    assert (same.value, same.p_value) == (0, 1) and same.low < 0 < same.high
    assert math.isnan(significance.paired_t_test(np.ones(1), np.zeros(1)).p_value)


def two_models(rng, groups):
    """Return classes, and two models' scores whose AUCs are both `TRUE_AUC`. A group's rows are alike."""
    actual = (rng.random(groups.max() + 1) < 0.25).astype(int)[groups]
    noises = 0.96 * rng.normal(size=(2, groups.max() + 1))[:, groups] + 0.28 * rng.normal(
        size=(2, len(groups))
    )
    return actual, *(actual + noises)


def all_estimates(actual, model, baseline, design):
    shares = [
        significance.delong_components(actual, np.c_[-x, x], [1], design.weights) for x in (model, baseline)
    ]
    return [
        significance.estimate_auc(actual, shares[0], design),
        significance.delong_test(actual, *shares, design),
        significance.mcnemar_test((model > 0.5) == actual, (baseline > 0.5) == actual, design),
        significance.paired_t_test((model - actual) ** 2, (baseline - actual) ** 2, design),
    ]


@pytest.mark.parametrize("n_rows", [25, 300])
def test_neither_the_scale_of_weights_nor_copies_of_rows_add_certainty(n_rows):
    rng = np.random.default_rng(0)
    rows, weights = two_models(rng, np.arange(n_rows)), rng.lognormal(size=n_rows)
    copies = np.arange(n_rows).repeat(4)

    def found(chosen, design):
        return np.ravel(all_estimates(*(each[chosen] for each in rows), design))

    plain, weighted = found(..., SampleDesign()), found(..., SampleDesign(weights))
    assert found(..., SampleDesign(np.full(n_rows, 1000.0))) == close_to(plain)
    assert found(copies, SampleDesign(groups=copies)) == close_to(plain)
    assert found(..., SampleDesign(weights * 1000)) == close_to(weighted)
    assert found(copies, SampleDesign(weights[copies], copies)) == close_to(weighted)


@pytest.mark.parametrize("kind", ["sampled by score", "lognormal weights", "customers"])
def test_intervals_cover_and_tests_keep_their_level(kind):
    rng, truths = np.random.default_rng(1), [TRUE_AUC, 0, 0, 0]

    def sample():
        groups = np.arange(400).repeat(rng.integers(1, 8, 400) if kind == "customers" else 1)
        rows = two_models(rng, groups)
        if kind == "sampled by score":
            weights = np.where(rows[1] > 1, 1.0, 3.0)
            kept = rng.random(400) < 1 / weights
            return all_estimates(*(each[kept] for each in rows), SampleDesign(weights[kept]))
        design = SampleDesign(groups=groups) if kind == "customers" else SampleDesign(rng.lognormal(size=400))
        return all_estimates(*rows, design)

    _, low, high, p_value = np.array([sample() for _ in range(250)]).transpose(2, 0, 1)
    assert np.mean((low < truths) & (truths < high), axis=0) == pytest.approx([0.95] * 4, abs=0.035)
    assert np.mean(p_value[:, 1:] < 0.05, axis=0) == pytest.approx([0.05] * 3, abs=0.035)


@pytest.mark.parametrize(("n_rows", "lead"), [(1000, 0.002), (50, 0.05)])
def test_the_interval_of_accuracy_covers_when_models_seldom_disagree(n_rows, lead):
    def covers(wins):
        found = significance.mcnemar_test(np.ones(n_rows, bool), np.arange(n_rows) >= wins)
        return found.low < lead < found.high

    assert sum(stats.binom.pmf(wins, n_rows, lead) for wins in range(20) if covers(wins)) > 0.95


def test_holms_adjustment():
    adjusted = significance.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6]))
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.6], nan_ok=True)
