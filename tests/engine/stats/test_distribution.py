"""Tests of a column's training distribution, which is the baseline of drift."""

import numpy as np
import orjson
import pytest

from app.engine.stats.drift.distribution import Distribution, describe_column, quantile_starts
from app.engine.stats.drift.population import Population
from app.engine.stats.row_hashes import SeenRows, coincidence_probability, hash_rows


def described(values, weights=None, groups=None):
    return describe_column(values, values.dtype == np.int32, Population(len(values), weights, groups))


def test_numbers_get_ten_even_bins_and_one_for_missing():
    values = np.append(np.arange(1000.0), [np.nan] * 250)
    bins = described(values)
    assert bins.counts == bins.count(values).tolist() == [100] * 10 + [250]
    assert bins.missing_share == 0.2 and bins.baseline.shares == [0.08] * 10 + [0.2]
    for each in bins, bins.baseline:
        assert each.count(np.array([-5, 99.9, 100, 1e9, np.nan])).tolist() == [2, 1, *[0] * 7, 1, 1]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_that_nearly_all_rows_share_is_kept_apart_from_the_rest(sign):
    bins = described(sign * np.append(np.zeros(940), np.arange(1.0, 61)))
    assert sorted(bins.counts) == [0, 60, 940]
    assert sorted(bins.baseline.shares)[-5:] == pytest.approx([0.015] * 4 + [0.94], abs=0.0011)
    # Zero, a value beside it, the last of the range and one beyond it.
    assert len(set(bins.baseline.find_bins(sign * np.array([0, 0.01, 60, 60.01])))) == 4


@pytest.mark.parametrize("values", [np.full(50, 3.0), np.full(50, np.nan), np.full(50, -1, np.int32)])
def test_a_column_without_variety_has_a_baseline(values):
    for weights in None, np.arange(1.0, 51):
        baseline = described(values, weights, np.arange(50, dtype=np.int32) // 2).baseline
        assert baseline.count(values) / 50 == pytest.approx(baseline.shares)
        assert min(baseline.sizes) > 0
        assert baseline.count(np.array([4.0])) @ baseline.shares == 0


def test_a_distribution_is_read_back_from_json_with_or_without_its_baseline():
    bins = described(np.append(np.zeros(940), np.arange(1.0, 61)))
    stored = orjson.loads(orjson.dumps(bins))
    assert Distribution(**stored) == bins
    del stored["baseline"]
    assert Distribution(**stored).baseline is None


def test_a_weighted_baseline_is_that_of_repeated_rows_and_the_counts_stay_rows():
    rng = np.random.default_rng(0)
    values = np.sort(rng.normal(size=1000))
    weights = np.where(values > 0.5, 9, 1)
    bins = described(values, weights.astype(float))
    repeated = bins.baseline.count(np.repeat(values, weights)) / weights.sum()
    assert bins.baseline.shares == pytest.approx(repeated)
    assert repeated == pytest.approx([0.1] * 10 + [0], abs=0.003)
    assert bins.counts == [100] * 10 + [0]


def test_weighted_bins_start_where_those_of_repeated_rows_do():
    values, weights = np.arange(200.0), np.random.default_rng(0).integers(1, 20, 200)
    repeated = np.repeat(values, weights)
    assert np.array_equal(
        values[quantile_starts(values, 10, weights * 0.5)], repeated[quantile_starts(repeated, 10)]
    )


def test_rare_categories_share_a_bin():
    codes = np.repeat(np.arange(-1, 25, dtype=np.int32), np.arange(1, 27))
    bins = described(codes)
    assert bins.counts == [*range(7, 27), 2 + 3 + 4 + 5 + 6, 1]
    assert bins.count(np.array([0, 5, np.nan])).tolist() == [1, *[0] * 19, 1, 1]


def test_only_categories_that_are_common_beyond_luck_have_a_bin_in_the_baseline():
    codes = np.repeat(np.arange(63, dtype=np.int32), [*[5] * 30, 200, 29, 31, *[5] * 30])
    baseline = described(codes).baseline
    assert baseline.categories == [30, 32] and len(baseline.edges) == 5
    assert baseline.count(codes) / len(codes) == pytest.approx(baseline.shares)


def test_new_categories_are_expected_up_to_the_share_of_those_seen_once():
    codes = np.append(np.zeros(80), np.arange(1, 21)).astype(np.int32)
    copied = described(np.tile(codes, 3), groups=np.tile(np.arange(100, dtype=np.int32), 3))
    for baseline in described(codes).baseline, copied.baseline:
        for new, shares in (0, [0.8, 0.2, 0, 0]), (0.05, [0.8, 0.15, 0.05, 0]), (0.6, [0.8, 0, 0.2, 0]):
            assert baseline.expected(new).shares == pytest.approx(shares)


def test_fingerprints_never_change_since_models_store_them():
    columns = [np.array([1.5, np.nan, -0.0]), np.array([2, -1, 0], np.int32)]
    as_scored = [np.array([1.5, -np.nan, 0.0]), np.array([2, np.nan, 0])]
    stored = [3600187171783286656, 13714940554493174335, 7265766242986648533]
    for form in columns, as_scored:
        assert hash_rows(form, np.array([0.0, 1, 1])).tolist() == stored


@pytest.mark.parametrize("n_values", [2, 5, 12, 40, 150, 1000])
def test_new_rows_that_coincide_are_not_taken_for_training_rows(n_values):
    rng = np.random.default_rng(n_values)

    def draw(n_rows):
        return list(np.floor(rng.random((3, n_rows)) ** 2 * n_values))

    def alarm():
        training, fresh = draw(2000), draw(1000)
        prints = hash_rows(training[1:], training[0])
        seen = SeenRows(prints, prints[:0], coincidence_probability(training))
        assert seen.are_among(rng.permutation(prints))
        return seen.are_among(hash_rows(fresh[1:], fresh[0]))

    assert sum(alarm() for _ in range(100)) <= 1
