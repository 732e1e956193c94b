"""Which values are special codes, and which only look like them."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from app.models.planning.preparation import mask_special_codes
from app.tabular.profile import profile_column
from app.tabular.values.special_codes import find_special_codes

COLUMNS = {
    "income": lambda rng, n: rng.lognormal(10, 0.5, n).round(),
    "cents": lambda rng, n: rng.lognormal(6, 1, n).round(2),
    "heavy tail": lambda rng, n: (100 * rng.pareto(0.7, n)).round(),
    "score": lambda rng, n: rng.normal(650, 70, n).clip(300, 850).round(),
    "age": lambda rng, n: rng.integers(18, 76, n),
    "count": lambda rng, n: rng.geometric(0.4, n) - 1,
    "months": lambda rng, n: rng.integers(0, 120, n),
    "ratio": lambda rng, n: rng.random(n),
    "flag": lambda rng, n: rng.integers(0, 2, n),
    "days ago": lambda rng, n: -rng.integers(0, 18_000, n),
    "balance": lambda rng, n: rng.normal(500, 300, n).round(),
    "temperature": lambda rng, n: rng.normal(12, 4, n).round(),
    "wide scale": lambda rng, n: rng.normal(25, 8, n).round(),
    "mostly zero": lambda rng, n: (rng.random(n) < 0.2) * rng.lognormal(7, 1, n).round(),
    "zero or a year": lambda rng, n: (rng.random(n) < 0.8) * rng.integers(1990, 2020, n),
    "capped": lambda rng, n: rng.lognormal(12.2, 0.6, n).round(-2).clip(None, 500_001),
    "capped at nines": lambda rng, n: rng.lognormal(10.8, 0.6, n).round().clip(None, 99_999),
    "percent": lambda rng, n: rng.integers(0, 100, n),
    "prices": lambda rng, n: rng.choice([49, 99, 199, 299, 499, 999], n),
    "status": lambda rng, n: rng.choice([-2, -1, -1, 0, 0, 0, 0, 0, 1, 2, 3, 8], n),
    "sign": lambda rng, n: rng.choice([-1, -1, -1, -1, 0, 1], n),
    "steps": lambda rng, n: rng.choice([-5, 0, 5, 10, 15], n),
}


def column(name, n_rows, seed=0):
    return COLUMNS[name](np.random.default_rng(seed), n_rows).astype(float)


@pytest.mark.parametrize("name", COLUMNS)
def test_ordinary_columns_have_none(name):
    for n_rows in 30, 300, 20_000:
        assert [find_special_codes(column(name, n_rows, seed)) for seed in range(5)] == [[]] * 5


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("income", [99_999_999]),
        ("income", [-999]),
        ("income", [-1, 9_999_999]),
        ("income", [9_999_996, 9_999_997, 9_999_998, 9_999_999]),
        ("income", [2**31 - 1]),
        ("cents", [9_999_999.99]),
        ("cents", [-999.9]),
        ("score", [999, 9999]),
        ("age", [-1, 99]),
        ("count", [96, 98]),
        ("count", [-1]),
        ("count", [-9, -8, -7]),
        ("months", [-1]),
        ("ratio", [-1, 999]),
        ("flag", [99]),
        ("days ago", [365_243]),
        ("balance", [-9999]),
        ("mostly zero", [-1]),
    ],
)
@pytest.mark.parametrize("n_rows", [400, 20_000])
def test_codes_are_found_among_missing_values(name, codes, n_rows):
    values = np.concatenate([column(name, n_rows), np.repeat([*codes, np.nan], n_rows // 20)])
    assert find_special_codes(np.random.default_rng(0).permutation(values)) == codes


@pytest.mark.parametrize("code", [-999, -1, 9_999_999])
def test_one_row_in_a_long_column_is_enough(code):
    assert find_special_codes(np.insert(column("income", 50_000), 7, code)) == [code]


def test_a_common_code_is_found_though_a_few_real_values_pass_it():
    values = np.concatenate([column("income", 9000), [999_999] * 300, [1_250_000, 3_400_000]])
    assert find_special_codes(values) == [999_999]


@pytest.mark.parametrize(
    ("first", "others", "codes"),
    [
        ("1935-01-01", ["1900-01-01", "9999-12-31"], ["1900-01-01", "9999-12-31"]),
        ("1935-01-01", ["1960-01-01", "1970-01-01"], []),
        ("2010-01-01", ["1970-01-01"], ["1970-01-01"]),
    ],
)
def test_dates(first, others, codes):
    def days(dates):
        return np.array(dates, "datetime64[D]").astype(float)

    real = np.random.default_rng(0).integers(*days([first, "2020-01-01"]), 500)
    assert find_special_codes(np.append(real, days(others * 9)), are_dates=True) == days(codes).tolist()


@pytest.mark.parametrize("values", [[], [np.nan] * 5000, [999], [0, 999] * 9, [-1.7e308, 1.7e308, 5]])
def test_too_few_values_show_nothing(values):
    assert find_special_codes(np.array(values, float)) == []


def test_a_stored_column_that_lists_no_codes_is_searched_for_a_monotone_model():
    values = pa.array([*column("income", 200), 99_999_999])
    source = SimpleNamespace(columns={"x": profile_column("x", values)}, read=lambda names: {"x": values})
    [step], [notice] = mask_special_codes([], ["x"], source)
    assert (step.values, notice.field) == ([99_999_999], "x")
