"""Rare values across a wide gap get bins of their own, and other bins stay as they are."""

import numpy as np
import pytest

from app.engine.growing.bin_edges import bin_edges


def incomes(n_rows, seed=0):
    return np.random.default_rng(seed).lognormal(10, 0.5, n_rows).round()


def share_a_bin(real, rare, max_bins=255):
    lowest, _ = bin_edges(np.concatenate([real, rare, [np.nan]]), max_bins)
    assert len(lowest) <= max_bins
    return bool(np.intersect1d(*(lowest.searchsorted(each, side="right") for each in (real, rare))).size)


@pytest.mark.parametrize("n_rows", [1000, 5000, 200_000])
@pytest.mark.parametrize(
    "rare",
    [
        [-999] * 12,
        [-999],
        [-1] * 2,
        [-9, -8, -7],
        [0] * 12,
        [99_999_999],
        [999_999] * 3,
        [99_999_999] * 300,
        [9_999_996, 9_999_997, 9_999_998, 9_999_999],
        [-99_999, -999, 9_999_999, 99_999_999_999],
        list(range(50_000_000, 51_200_000, 100_000)),
    ],
    ids=lambda rare: f"{len(rare)} from {rare[0]}",
)
def test_rare_values_at_either_end(n_rows, rare):
    assert not any(share_a_bin(incomes(n_rows, seed), rare) for seed in range(3))


@pytest.mark.parametrize("max_bins", [32, 255])
@pytest.mark.parametrize("rare", [[5000], [5000] * 9, [4000, 4001, 4002]])
def test_rare_values_between_two_populations(rare, max_bins):
    rng = np.random.default_rng(0)
    real = np.append(rng.uniform(0, 1000, 7013), rng.uniform(9000, 10_000, 4000))
    assert not share_a_bin(real, rare, max_bins)


def test_a_rare_code_right_below_amounts_that_start_at_zero():
    assert not share_a_bin(np.random.default_rng(0).integers(0, 5000, 20_000), [-1] * 5)


@pytest.mark.parametrize("draw", ["normal", "uniform", "exponential", "lognormal"])
def test_columns_without_a_gap_keep_bins_of_equal_count(draw):
    for seed in range(10):
        values = getattr(np.random.default_rng(seed), draw)(size=5100)
        assert np.array_equal(bin_edges(values, 255)[0], np.sort(values)[::20])


def test_a_gap_moves_one_other_edge():
    values = np.append(np.random.default_rng(0).random(5099), 1e6)
    even, lowest = np.sort(values)[::20], bin_edges(values, 255)[0]
    assert (np.setdiff1d(lowest, even).tolist(), len(np.setdiff1d(even, lowest))) == ([1e6], 1)
