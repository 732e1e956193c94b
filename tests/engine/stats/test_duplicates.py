"""Tests of telling copied rows from rows that repeat by chance."""

import numpy as np
import pytest

from app.engine.stats.duplicates import find_copies


def with_target(rng, columns):
    """Return the columns, most varied first, and a noisy target with about a fifth of the rows in class 1."""
    first = np.nan_to_num(columns[0])
    target = rng.random(len(first)) < 0.1 + 0.2 * (first > np.median(first))
    return sorted(columns, key=lambda column: -len(np.unique(column))), target.astype(float)


def categories(rng, n_rows, n_columns=4, n_values=5):
    return list(rng.integers(n_values, size=(n_columns, n_rows), dtype=np.int32))


def loans(rng, n_rows):
    amounts = [rng.integers(1, high, n_rows) * 500.0 for high in (60, 300, 2000)]
    return [*amounts, *categories(rng, n_rows, 2)]


def recoded(rng, n_rows):
    return [each for column in categories(rng, n_rows, 3, 8) for each in (column, column * 1.5, column // 2)]


def one_hot(rng, n_rows):
    return [(column == value) * 1.0 for column in categories(rng, n_rows) for value in range(5)]


def correlated(rng, n_rows):
    common = rng.integers(5, size=n_rows, dtype=np.int32)
    return [np.where(rng.random(n_rows) < 0.9, common, own) for own in categories(rng, n_rows, 12)]


def thin_files(rng, n_rows):
    has_history = rng.random(n_rows) < 0.6
    return [*categories(rng, n_rows, 2), *np.where(has_history, rng.normal(size=(8, n_rows)), np.nan)]


def mostly_blank(rng, n_rows):
    return [np.where(rng.random(n_rows) < 0.1, each, np.nan) for each in categories(rng, n_rows, 10, 20)]


def one_score(rng, n_rows):
    return [rng.normal(650, 50, n_rows).round()]


def measurements(rng, n_rows):
    return list(rng.random((3, n_rows)).round(3))


@pytest.mark.parametrize("n_rows", [300, 2000, 20_000])
@pytest.mark.parametrize(
    "make", [categories, recoded, one_hot, correlated, thin_files, mostly_blank, one_score, loans]
)
def test_rows_that_repeat_by_chance_are_no_copies(make, n_rows):
    rng = np.random.default_rng(n_rows)
    assert find_copies(*with_target(rng, make(rng, n_rows)), True) is None


def test_a_target_that_follows_from_a_few_categories_makes_no_copies():
    rng = np.random.default_rng(0)
    columns = categories(rng, 2000)
    assert find_copies(columns, rng.normal(size=4) @ columns, False) is None


COPYING = {
    "twice": lambda rng, target: np.tile(np.arange(len(target)), 2),
    "a tenth": lambda rng, target: np.r_[: len(target), : len(target) // 10],
    "one class": lambda rng, target: np.r_[: len(target), rng.choice(np.flatnonzero(target), len(target))],
    "bootstrap": lambda rng, target: rng.integers(len(target), size=len(target)),
}


@pytest.mark.parametrize("n_rows", [200, 20_000])
@pytest.mark.parametrize("how", COPYING)
@pytest.mark.parametrize("make", [loans, measurements])
def test_copies_are_found(make, how, n_rows):
    rng = np.random.default_rng(n_rows)
    columns, target = with_target(rng, make(rng, n_rows))
    origins = rng.permutation(COPYING[how](rng, target))
    copies = find_copies([column[origins] for column in columns], target[origins], True)
    n_origins = len(set(origins))
    assert len(set(zip(origins, copies, strict=True))) <= 1.002 * n_origins  # are together
    assert len(set(copies)) >= 0.998 * n_origins  # and with nothing else


def test_copies_among_chance_repeats_leave_those_apart():
    rng = np.random.default_rng(0)
    columns, target = with_target(rng, thin_files(rng, 3000))
    is_thin = np.isnan(columns[0])
    origins = np.r_[:3000, np.flatnonzero(~is_thin)[:400]]
    copies = find_copies([column[origins] for column in columns], target[origins], True)
    assert len(set(zip(origins, copies, strict=True))) == 3000
    assert len(set(copies)) > 2990


def test_a_table_of_categories_that_was_tripled_falls_into_sets_of_three():
    rng = np.random.default_rng(0)
    columns, target = with_target(rng, categories(rng, 3000))
    table = np.tile([*columns, target], 3)
    copies = find_copies(list(table[:-1]), table[-1], True)
    assert set(np.bincount(copies)) == {3}
    assert np.unique([*table, copies], axis=1).shape[1] == 3000


def test_identical_rows_of_one_customer_are_no_copies():
    rng = np.random.default_rng(0)
    columns, target = with_target(rng, loans(rng, 300))
    customers = rng.integers(300, size=900, dtype=np.int32)
    repeated = [column[customers] for column in columns], target[customers], True
    assert find_copies(*repeated) is not None
    assert find_copies(*repeated, customers) is None
