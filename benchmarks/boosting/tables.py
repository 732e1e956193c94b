"""The tables of the boosting benchmarks, as arrays that every library can take."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook

from benchmarks.loan_book import loan_shape
from benchmarks.shapes import DATA, SHAPES, TARGET, Shape, every_fifth, generated


class Table(NamedTuple):
    x: np.ndarray
    """[row, feature], by column. A category is its code, and a missing value NaN."""
    y: np.ndarray
    weights: np.ndarray | None
    n_categories: np.ndarray
    n_classes: int

    def take(self, rows: np.ndarray | slice) -> "Table":
        weights = None if self.weights is None else self.weights[rows]
        return self._replace(x=np.asfortranarray(self.x[rows]), y=self.y[rows], weights=weights)


def encode(shape: Shape, is_weighted: bool = False) -> tuple[Table, Table]:
    """Return the training and the test rows."""
    frame = pd.concat([shape.train, shape.test])
    target = frame.pop(TARGET)
    x, n_categories = np.empty(frame.shape, order="F"), np.zeros(frame.shape[1], np.int32)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "if":
            codes, names = pd.factorize(column, sort=True)
            column, n_categories[position] = np.where(codes < 0, np.nan, codes), len(names)
        x[:, position] = column
    y, classes = (target.to_numpy(), ()) if shape.is_regression else pd.factorize(target, sort=True)
    weights = np.random.default_rng(0).lognormal(0, 0.7, len(y)) if is_weighted else None
    table = Table(x, y.astype(np.float64), weights, n_categories, len(classes))
    return table.take(slice(len(shape.train))), table.take(slice(len(shape.train), None))


def _read(file: str, target: str, measure: str = "auc", **options: str) -> Shape:
    table = pd.read_csv(DATA / file, **options).dropna(subset=target)
    return every_fifth(table.rename(columns={target: TARGET}), measure)


def _whole_adult() -> Shape:
    parts = (pd.read_csv(DATA / f"adult_prepared_{part}.csv") for part in ("train", "test"))
    return Shape(*(part.rename(columns={"income": TARGET}) for part in parts), "auc")


def _taiwan_credit() -> Shape:
    _, names, *rows = (
        CalamineWorkbook.from_path(DATA / "taiwan_credit.xlsx").get_sheet_by_index(0).to_python()
    )
    return every_fifth(pd.DataFrame(rows, columns=[*names[:-1], TARGET]).drop(columns="ID"), "auc")


def loans(n_rows: int, n_codes: int, code_effect: float, seed: int = 0) -> Shape:
    """Return loans of which about a tenth go bad, and whose postal code moves the log odds at random.

    The test rows are always 20,000, so that a small table is measured as closely as a large one.
    """
    random, size = np.random.default_rng(seed), n_rows + 20_000
    quality = random.standard_normal(size)
    income = np.exp(10.7 + 0.15 * quality + 0.45 * random.standard_normal(size)).round(-2)
    amount = (income * random.lognormal(-1.5, 0.6, size)).round(-2)
    score = (690 + 35 * quality + 35 * random.standard_normal(size)).round().clip(300, 850)
    usage = (random.beta(2, 3, size) - 0.08 * quality).clip(0, 1.2).round(2)
    late, years = random.poisson(np.exp(-1.2 - 0.6 * quality)), random.gamma(1.6, 4, size).round()
    is_thin_file, purpose = random.random(size) < 0.08, random.choice(8, size, p=np.arange(8, 0, -1) / 36)
    popularity = random.lognormal(0, 0.8, n_codes)
    code = random.choice(n_codes, size, p=popularity / popularity.sum())
    log_odds = (
        -3.6
        + np.where(is_thin_file, 0.6, (690 - score) / 80)
        + 1.5 * np.minimum(amount / income, 0.8)
        + 2.5 * np.maximum(usage - 0.5, 0) * (1 + (late > 0))
        + 0.3 * np.minimum(late, 3)
        + 0.5 * np.exp(-years / 2)
        + np.array([0, 0.2, -0.3, 0.1, 0.6, -0.2, 0.3, 0.8])[purpose]
        + random.normal(0, code_effect, n_codes)[code]
    )
    table = pd.DataFrame(
        {
            "income": income,
            "amount": amount,
            "score": np.where(is_thin_file, np.nan, score),
            "usage": usage,
            "late": late,
            "years": years,
            "age": random.integers(19, 75, size),
            "balance": random.lognormal(7, 1.5, size).round(),
            "purpose": purpose.astype(str),
            "branch": random.integers(0, 25, size).astype(str),
            "postal_code": code.astype(str),
            TARGET: random.logistic(size=size) < log_odds,
        }
    )
    return Shape(table[:n_rows], table[n_rows:], "auc")


PUBLIC: dict[str, Callable[[], Shape]] = {
    "adult": _whole_adult,
    "churn": lambda: _read("churn.csv", "churn"),
    "german_credit": lambda: _read("german_credit.csv", "credit_risk"),
    "hmeq": lambda: _read("hmeq.csv", "BAD"),
    "bank-additional": lambda: _read("bank-additional.csv", "y", sep=";"),
    "taiwan_credit": _taiwan_credit,
}
OTHERS: dict[str, Callable[[], Shape]] = {
    "loans": lambda: loans(5_000, 40, 0.2),
    "postal_codes": lambda: loans(20_000, 800, 0.5),
    "loan_book": lambda: loan_shape(30_000),
    "loan_book_postal": lambda: loan_shape(30_000, 800),
    "letter": lambda: _read("letter.csv", "Letter", "accuracy"),
    "housing": lambda: _read("housing.csv", "median_house_value", "r2"),
    "red_wines": lambda: _read("red_wines.csv", "quality", "r2"),
}
TIMED: dict[str, Callable[[], Shape]] = {
    "adult": _whole_adult,
    "taiwan_credit": _taiwan_credit,
    "weights": lambda: generated(100_000, 25),
    "postal_codes": lambda: loans(100_000, 800, 0.5),
    **{
        name: SHAPES[name]
        for name in ("categories", "blanks", "skewed", "continuous", "tall", "wide", "regression", "letter")
    },
}
