"""Tests of which inputs a model finds unusual."""

import numpy as np
import pyarrow as pa
import pytest

from app.engine.data import TrainingSet
from app.engine.stats.drift.distribution import Distribution
from app.models.model import count_categories
from app.models.unusual.fitting import estimate_usual_inputs, fit_usual_inputs
from app.tabular.encoding.encoder import Encoder
from app.tabular.preparation.steps import FillStep, MissingStep, PoolStep
from app.tabular.profile import profile_column

N = 5000


def as_table(columns):
    arrays = {name: pa.array(list(values)) for name, values in columns.items()}
    return pa.table(
        {
            name: each.dictionary_encode() if pa.types.is_string(each.type) else each.cast(pa.float64())
            for name, each in arrays.items()
        }
    )


def format_1_histogram(column, is_categorical):
    """Return a histogram: deciles, or the 20 commonest categories and the rest; then the missing values."""
    if is_categorical:
        sizes = np.bincount(column[column >= 0])
        own = np.sort(np.argsort(-sizes, kind="stable")[:20])
        counts = [*sizes[own], sizes.sum() - sizes[own].sum(), np.sum(column < 0)]
        return Distribution([], own.tolist(), list(map(int, counts)))
    known = column[~np.isnan(column)]
    edges = np.unique(np.quantile(known, np.arange(1, 10) / 10, method="lower"))
    counts = np.bincount(np.searchsorted(edges, known, side="right"), minlength=len(edges) + 1)
    return Distribution(edges.tolist(), None, [*counts.tolist(), len(column) - len(known)])


class Guard:
    def __init__(self, columns, steps=(), groups=None, from_histograms=False):
        self.table = table = as_table(columns)
        profiles = [profile_column(name, table[name].combine_chunks()) for name in columns]
        self.encoder = encoder = Encoder.fit(table, profiles, steps)
        ones, encoded = np.ones(table.num_rows), encoder.training_columns(table)
        data = TrainingSet(encoded, count_categories(encoder), ones, 2, ones, groups=groups)
        self.usual, self.is_unusual = fit_usual_inputs(encoder, data, table)
        if from_histograms:
            features = zip(encoder.features, encoded, strict=True)
            histograms = {
                each.name: format_1_histogram(x, each.kind == "categorical") for each, x in features
            }
            self.usual = estimate_usual_inputs(encoder, histograms)

    def codes(self, **row):
        found = self.usual.find_unusual(self.encoder.encode_rows([row]))
        return [(notice.code, notice.field) for notice in found.get(0, [])]

    def share_unusual(self, columns):
        return self.usual.mark_unusual(self.encoder.encode_table(as_table(columns))).mean()


def incomes(n_rows=N, seed=0):
    return np.random.default_rng(seed).lognormal(np.log(50_000), 0.45, n_rows).round()


def with_missing(values, rows):
    values = np.array(values, object)
    values[rows] = None
    return values


def towns(n_rows=N, seed=0):
    return [f"town {int(each) % 2000}" for each in np.random.default_rng(seed).pareto(0.35, n_rows)]


either_format = pytest.mark.parametrize("from_histograms", [False, True])


@either_format
@pytest.mark.parametrize(
    ("values", "usual", "unusual"),
    [
        (incomes(), [incomes().max() * 1.05, incomes().min() * 0.9], [5e6, 0, -1]),
        (incomes(100_000), [incomes(100_000).max() * 1.05], [5e6, 0]),
        (-incomes(), [-incomes().max() * 1.05], [-5e6, 0, 1]),
        (np.tile([12, 24, 36, 36, 48, 60], 500), [42, 62], [84, 120, 0]),
        (np.tile(np.arange(21, 76), 50), [19, 80], [5, 140]),
        (np.tile([0, 1], 500), [0, 1], [2, -1]),
        (np.append(np.zeros(N), np.arange(100, 500)), [50, 520], [50_000, -5]),
        (np.linspace(-3, 3, 1000), [-3.2, 3.2], [-10, 10]),
        (np.linspace(-1, 1, 50) * 1.7e308, [1.79e308, -1.79e308], []),
    ],
)
def test_a_number_is_unusual_only_well_past_the_range(values, usual, unusual, from_histograms):
    guard = Guard({"x": values}, from_histograms=from_histograms)
    assert [value for value in [*usual, *unusual] if guard.codes(x=float(value))] == unusual


@pytest.mark.parametrize("n_rows", [N, 100_000])
def test_an_outlier_or_a_code_does_not_vouch_for_the_values_below_it(n_rows):
    guard = Guard({"x": np.concatenate([incomes(n_rows), [99_999_999] * 40, [7e9]])})
    assert guard.codes(x=60_000) == guard.codes(x=99_999_999) == []
    for value in (5e6, 7e9, 8e9):
        assert guard.codes(x=value) == [("out_of_range", "x")]
        assert len(guard.usual.notices(guard.encoder.encode_rows([{"x": value}]))[0]) == 1


@either_format
@pytest.mark.parametrize(
    ("n_missing", "is_usual"), [(0, False), (1, False), (20, False), (50, True), (2500, True)]
)
def test_a_missing_value_is_unusual_where_training_had_almost_none(n_missing, is_usual, from_histograms):
    columns = {
        "x": with_missing(incomes(), slice(n_missing)),
        "job": with_missing(["a", "b"] * 2500, slice(n_missing)),
    }
    guard = Guard(columns | {"other": incomes()}, from_histograms=from_histograms)
    for name in columns:
        row = {"x": 50_000, "job": "a", "other": 50_000, name: None}
        assert guard.codes(**row) == ([] if is_usual else [("unexpected_missing", name)])


@either_format
@pytest.mark.parametrize("method", ["median", "random"])
def test_filling_a_missing_value_neither_hides_it_nor_makes_it_unusual(method, from_histograms):
    steps = [
        MissingStep(step="missing", columns=["coded"], values=[-9]),
        *(FillStep(step="fill", columns=[name], method=method) for name in ("coded", "whole")),
    ]
    columns = {"coded": np.where(np.arange(N) % 10, incomes(), -9), "whole": incomes()}
    guard = Guard(columns, steps, from_histograms=from_histograms)
    assert guard.codes(coded=-9, whole=50_000) == guard.codes(coded=None, whole=50_000) == []
    assert guard.codes(coded=50_000, whole=None) == [("unexpected_missing", "whole")]


@either_format
def test_many_usual_missing_values_in_one_row_are_unusual(from_histograms):
    rng = np.random.default_rng(0)
    columns = {f"x{n}": with_missing(incomes(), rng.random(N) < 0.02 / (n + 1) + 0.006) for n in range(6)}
    guard, row = Guard(columns | {"y": incomes()}, from_histograms=from_histograms), dict.fromkeys(columns)
    assert guard.codes(**row, y=50_000) == [("unexpected_missing", None)]
    assert guard.codes(**dict.fromkeys(columns, 50_000) | {"x0": None}, y=50_000) == []


@either_format
def test_a_new_category_is_unusual_unless_new_ones_are_usual(from_histograms):
    terms = ["36 months", "60 months"] * 2499 + ["36 moths", "60 mnths"]
    guard = Guard({"town": towns(), "term": terms}, from_histograms=from_histograms)
    assert guard.codes(town="Newtown", term="84 months") == [("unseen_category", "term")]


def test_new_towns_stay_usual_where_every_row_has_a_copy():
    guard = Guard({"town": towns() * 2}, groups=np.tile(np.arange(N, dtype=np.int32), 2))
    assert guard.codes(town="Newtown") == []


@pytest.mark.parametrize(("min_rows", "expected"), [(100, []), (2, [("unseen_category", "job")])])
def test_a_new_category_is_usual_if_its_pool_has_rows(min_rows, expected):
    pool = PoolStep(step="pool", columns=["job"], min_rows=min_rows)
    guard = Guard({"job": ["clerk", "smith"] * 500 + ["judge", "pilot"] * 20}, [pool])
    assert guard.codes(job="diver") == expected


def messy_table(n_rows, n_columns, seed):
    """Return a table with heavy tails, rare missing values in every column, and a long tail of towns."""
    rng = np.random.default_rng(seed)
    numbers = {
        f"x{n}": with_missing(
            rng.lognormal(5, 0.3 + n % 4 / 2, n_rows), rng.random(n_rows) < 0.001 * (1 + n % 4)
        )
        for n in range(n_columns)
    }
    return numbers | {"town": towns(n_rows, seed)}


@pytest.mark.parametrize(("n_rows", "n_columns"), [(2000, 8), (5000, 20), (20_000, 60)])
def test_few_rows_of_the_same_population_are_unusual(n_rows, n_columns):
    guard = Guard(messy_table(n_rows, n_columns, seed=1))
    assert guard.share_unusual(messy_table(5000, n_columns, seed=2)) < 0.02


def test_the_training_rows_are_marked_as_scoring_would_mark_them():
    guard = Guard(messy_table(3000, 12, seed=3) | {"z": np.append(incomes(2999), 1e9)})
    marked = guard.usual.mark_unusual(guard.encoder.encode_table(guard.table))
    assert marked[-1] and marked.sum() > 5 and np.array_equal(guard.is_unusual, marked)
