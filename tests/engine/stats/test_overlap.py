"""Tests of finding a model's training rows in another table."""

import numpy as np
import pytest

from app.engine.stats.overlap import NO_MATCH, exceeds_own_repeats, find_distinctive, match_rows
from app.engine.stats.row_hashes import coincidence_probability, hash_rows

N_ORIGINALS = 4000


def draw(rng, n_rows, n_values):
    """Three columns, in which some values are far commoner than others."""
    return np.floor(rng.random((3, n_rows)) ** 2 * n_values)


def match(originals, rows):
    ours, theirs = (hash_rows(each[1:], each[0]) for each in (originals, rows))
    positions = match_rows(ours, theirs, coincidence_probability(originals), 0)
    is_found = positions != NO_MATCH
    assert np.all(ours[positions[is_found]] == theirs[is_found])
    return positions


@pytest.mark.parametrize("n_values", [2, 6, 15, 50, 300])
def test_new_rows_match_nothing_and_a_shuffled_copy_matches_each_row_once(n_values):
    rng = np.random.default_rng(n_values)
    originals = draw(rng, N_ORIGINALS, n_values)
    for n_rows in 30, 1000, N_ORIGINALS, 20_000:
        assert np.all(match(originals, draw(rng, n_rows, n_values)) == NO_MATCH)
    assert sorted(match(originals, rng.permutation(originals, axis=1))) == list(range(N_ORIGINALS))


@pytest.mark.parametrize("n_values", [15, 50, 300])
@pytest.mark.parametrize(("n_copied", "n_new"), [(1500, 0), (N_ORIGINALS, 2000), (2000, 2000)])
def test_what_is_left_of_a_mix_equals_originals_as_often_as_new_rows_do(n_values, n_copied, n_new):
    def count_excess(rng):
        originals, new = draw(rng, N_ORIGINALS, n_values), draw(rng, n_new, n_values)
        rows = np.hstack([originals[:, :n_copied], new])
        left = rows[:, match(originals, rows) == NO_MATCH]
        known, *tables = (hash_rows(each[1:], each[0]) for each in (originals, left, new))
        return np.subtract(*(np.isin(table, known).sum() for table in tables))

    # The number of copies is an estimate, which varies from one sample to the next.
    excess = np.mean([count_excess(np.random.default_rng(seed)) for seed in range(20)])
    assert abs(excess) <= 0.1 * n_new


def test_idle_accounts_are_not_distinctive_however_many_columns_they_share():
    rng, is_idle = np.random.default_rng(0), np.arange(1000) < 100
    balances = np.where(is_idle, 0, rng.lognormal(7, 1, (12, 1000)).round())
    columns = [rng.integers(20, 70, 1000).astype(float), np.where(is_idle, np.nan, balances[0]), *balances]
    assert find_distinctive(columns, np.ones(1000, bool), 50_000).tolist() == (~is_idle).tolist()


@pytest.mark.parametrize(("n_matches", "n_found"), [(3, 0), (60, 60)])
def test_a_few_matches_among_many_fairly_rare_rows_are_chance(n_matches, n_found):
    columns = [np.arange(2000.0) % 1000, np.arange(2000.0) // 2]  # 5,000 others give each row 0.005 twins
    assert find_distinctive(columns, np.arange(2000) < n_matches, 5000).sum() == n_found


def test_matches_are_chance_at_the_rate_at_which_the_originals_rarely_repeat():
    rare, joined_twice = (np.arange(10_000, dtype=np.uint64) % n for n in (9990, 5000))
    assert not exceeds_own_repeats(rare, 12, 5000)
    assert exceeds_own_repeats(rare, 40, 5000) and exceeds_own_repeats(joined_twice, 1, 5000)
