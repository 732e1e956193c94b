import numpy as np
import pytest

from app.engine.distribution import Distribution, even_starts
from app.engine.fingerprints import SeenRows, chance_of_coincidence, fingerprint


def test_numbers_get_ten_even_bins_and_one_for_missing():
    values = np.append(np.arange(1000.0), [np.nan] * 250)
    bins = Distribution.of_numbers(values)
    assert bins.counts == bins.count(values).tolist() == [100] * 10 + [250]
    assert bins.count(np.array([-5, 99.9, 100, 1e9])).tolist() == [2, 1, *[0] * 7, 1, 0]
    assert bins.missing_share == 0.2


@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_that_nearly_all_rows_share_is_kept_apart_from_the_rest(sign):
    values = sign * np.append(np.zeros(970), np.arange(1.0, 31))
    assert sorted(Distribution.of_numbers(values).counts) == [0, 30, 970]


def test_weighted_bins_start_where_those_of_repeated_rows_do():
    values, weights = np.arange(200.0), np.random.default_rng(0).integers(1, 20, 200)
    repeated = np.repeat(values, weights)
    assert np.array_equal(values[even_starts(values, 10, weights * 0.5)], repeated[even_starts(repeated, 10)])


def test_rare_categories_share_a_bin():
    codes = np.repeat(np.arange(-1, 25, dtype=np.int32), np.arange(1, 27))
    bins = Distribution.of_categories(codes)
    assert bins.counts == [*range(7, 27), 2 + 3 + 4 + 5 + 6, 1]
    assert bins.count(np.array([0, 5, np.nan])).tolist() == [1, *[0] * 19, 1, 1]


def test_the_stability_index():
    bins = Distribution.of_numbers(np.repeat([0.0, 1.0], [90, 10]))
    assert bins.psi(np.array([9, 1, 0])) == 0
    assert bins.psi(np.array([8, 2, 0])) == pytest.approx(0.1 * np.log(2) + 0.1 * np.log(9 / 8))
    assert 1 < bins.psi(np.array([0, 0, 5])) < np.inf


def test_fingerprints_never_change_since_models_store_them():
    columns = [np.array([1.5, np.nan, -0.0]), np.array([2, -1, 0], np.int32)]
    as_scored = [np.array([1.5, -np.nan, 0.0]), np.array([2, np.nan, 0])]
    stored = [3600187171783286656, 13714940554493174335, 7265766242986648533]
    for form in columns, as_scored:
        assert fingerprint(form, np.array([0.0, 1, 1])).tolist() == stored


@pytest.mark.parametrize("n_values", [2, 5, 12, 40, 150, 1000])
def test_new_rows_that_coincide_are_not_taken_for_training_rows(n_values):
    rng = np.random.default_rng(n_values)

    def draw(n_rows):
        return list(np.floor(rng.random((3, n_rows)) ** 2 * n_values))

    def alarm():
        training, fresh = draw(2000), draw(1000)
        prints = fingerprint(training[1:], training[0])
        seen = SeenRows(prints, prints[:0], chance_of_coincidence(training))
        assert seen.are_among(rng.permutation(prints))
        return seen.are_among(fingerprint(fresh[1:], fresh[0]))

    assert sum(alarm() for _ in range(100)) <= 1
