"""Tests of the stability index, and of the significance of a shift."""

import numpy as np
import pytest
from scipy import stats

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


def test_a_sample_follows_the_weights():
    weights = np.tile([1.0, 1, 8], 3000)
    assert np.mean(weights[Population(9000, weights).sample(1001)] == 8) == pytest.approx(0.8, abs=0.01)
