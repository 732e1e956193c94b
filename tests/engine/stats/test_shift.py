"""Tests of the stability index, and of the significance of a shift."""

import numpy as np
import pytest
from scipy import stats

from app.engine.stats.drift.baseline import Baseline
from app.engine.stats.drift.population import Histogram, Population
from app.engine.stats.drift.shift import compare_histograms, compare_minorities, find_minority, psi


def histograms(*counts):
    return [Histogram.of_counts(np.array(each)) for each in counts]


def test_the_stability_index():
    before = np.array([0.9, 0.1, 0])
    assert psi(before, before) == 0
    assert psi(before, np.array([0.8, 0.2, 0])) == pytest.approx(0.1 * np.log(2) + 0.1 * np.log(9 / 8))
    assert 1 < psi(before, np.array([0, 0, 1.0])) < np.inf


def test_the_g_test_lies_between_scipys_with_and_without_yatess_correction():
    plain, corrected = (
        stats.chi2_contingency([[30, 50], [3, 20]], correction=each, lambda_="log-likelihood").pvalue
        for each in (False, True)
    )
    assert plain < compare_histograms(*histograms([30, 0, 50], [3, 0, 20])).p_value < corrected


def test_the_g_test_of_many_rows_is_scipys():
    counts = [30_000, 50_000, 9000], [5200, 8300, 1510]
    expected = stats.chi2_contingency(counts, lambda_="log-likelihood").pvalue
    assert compare_histograms(*histograms(*counts)).p_value == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("shares", "bins"),
    [
        ([0.9, 0.05, 0.05, 0], [1, 2]),
        ([0.02, 0.45, 0.03, 0.5, 0], [0, 2]),
        ([0.02, 0.02, 0.02, 0.94], [0, 1, 2]),
        ([0.18, 0.01, 0.01, 0.8], [1, 2]),
        ([0.3, *[0.1] * 7, 0], None),
        ([0.6, 0.4, 0], None),
        ([0, 1], None),
    ],
)
def test_the_minority_is_what_missing_and_common_values_leave(shares, bins):
    found = find_minority(np.array(shares))
    assert (None if found is None else np.flatnonzero(found).tolist()) == bins


def test_a_minority_gets_fishers_exact_test_however_many_rows_hold_the_common_value():
    before, after = histograms([9000, 12, 5, 0], [3000, 1, 9, 0])
    difference = compare_minorities(before, after, is_ordered=True)
    assert difference.p_value == pytest.approx(2 * stats.fisher_exact([[12, 5], [1, 9]], "greater").pvalue)
    assert compare_histograms(before, after).psi < 0.01 < 1 < difference.psi


@pytest.mark.parametrize("design", ["weights", "copies", "branches"])
def test_the_effective_size_gives_the_variance_of_a_share(design):
    rng, found = np.random.default_rng(0), []
    for _ in range(400):
        bins, weights, groups = rng.integers(0, 4, 600), None, None
        if design == "weights":
            weights = np.where(rng.random(600) < 0.5, 1.0, 9.0)
        elif design == "copies":
            groups = rng.integers(0, 200, 600).astype(np.int32)
            bins = bins[groups]
        else:  # large groups that have nothing to do with the bins cost next to nothing
            groups = rng.integers(0, 30, 600).astype(np.int32)
        found.append(Population(600, weights, groups).histogram(bins, 4))
    shares, sizes = np.swapaxes(found, 0, 1)
    assert np.mean(0.25 * 0.75 / sizes) == pytest.approx(shares.var(), rel=0.2)


def test_sums_over_groups_are_those_of_a_table_of_groups_by_bins():
    rng = np.random.default_rng(0)
    bins, groups, weights = (
        rng.integers(0, 5, 300),
        rng.integers(0, 70, 300).astype(np.int32),
        rng.random(300),
    )
    table = np.zeros((70, 5))
    np.add.at(table, (groups, bins), weights / weights.sum())
    shares = table.sum(axis=0)
    variances = np.sum((table - shares * table.sum(axis=1, keepdims=True)) ** 2, axis=0)
    binomial, population = shares * (1 - shares), Population(300, weights, groups)
    least = max(variances.sum() / binomial.sum(), np.sum((weights / weights.sum()) ** 2))

    assert population.count_groups(bins, 5).tolist() == np.count_nonzero(table, axis=0).tolist()
    assert population.histogram(bins, 5).sizes == pytest.approx(1 / np.maximum(variances / binomial, least))


@pytest.mark.parametrize("n_edges", [0, 1, 15, 16, 17, 300])
def test_numeric_bins_are_those_of_a_plain_search(n_edges):
    edges, values = np.arange(float(n_edges)), np.append(np.arange(-1, 302, 0.5), np.nan)
    found = Baseline(edges.tolist(), None, [], []).find_bins(values)
    assert found.tolist() == np.searchsorted([*edges, np.nan], values, side="right").tolist()


def test_a_sample_follows_the_weights():
    weights = np.tile([1.0, 1, 8], 3000)
    assert np.mean(weights[Population(9000, weights).sample(1001)] == 8) == pytest.approx(0.8, abs=0.01)
