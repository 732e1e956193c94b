"""The tables that the benchmarks use: public ones from ../shared, and generated ones of awkward shapes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tests.api import Api
from tests.servers import ROOT

DATA = ROOT.parent / "shared" / "data"
TARGET = "target"


class Shape(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    measure: str  # auc, accuracy or r2

    @property
    def is_regression(self) -> bool:
        return self.measure == "r2"

    @property
    def size(self) -> str:
        return f"{len(self.train):,} x {self.train.shape[1] - 1}"

    def upload(self, api: Api) -> dict[str, Any]:
        """Upload both tables, and return the fields of a training request that name them and the target."""
        train, test = (api.upload(part.to_parquet(index=False)) for part in (self.train, self.test))
        return {"dataset_id": train, "holdout": {"dataset_id": test}, "target": TARGET}

    def as_numbers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return x_train, y_train, x_test and y_test, with float32 features and sorted category codes."""
        table, cut = pd.concat([self.train, self.test]), len(self.train)
        coded = table.apply(lambda c: c if c.dtype.kind in "if" else pd.factorize(c, sort=True)[0])
        x = np.ascontiguousarray(coded.drop(columns=TARGET).to_numpy(np.float32))
        y = coded[TARGET].to_numpy()
        return x[:cut], y[:cut], x[cut:], y[cut:]


def adult() -> Shape:
    train, test = (
        pd.read_csv(DATA / f"adult_prepared_{part}.csv")
        .drop(columns=["demogweight", "education", "relationship"])
        .rename(columns={"income": TARGET})
        for part in ("train", "test")
    )
    return Shape(train, test, "auc")


def taiwan_credit() -> Shape:
    table = pd.read_excel(DATA / "taiwan_credit.xlsx", header=1, index_col=0, engine="calamine")
    return every_fifth(table.rename(columns={table.columns[-1]: TARGET}).reset_index(drop=True), "auc")


def every_fifth(table: pd.DataFrame, measure: str) -> Shape:
    held_out = np.arange(len(table)) % 5 == 4
    return Shape(table[~held_out], table[held_out], measure)


def public(file: str, target: str, measure: str) -> Shape:
    return every_fifth(pd.read_csv(DATA / file).dropna().rename(columns={target: TARGET}), measure)


def generated(
    rows: int,
    columns: int,
    measure: str = "auc",
    transform: Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame] = lambda table, _: table,
) -> Shape:
    """Return normal columns, ten of which affect a noisy target. `transform` then changes the columns."""
    random = np.random.default_rng(0)
    x = random.standard_normal((rows * 5 // 4, columns))
    y = x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]) + x[:, 4:10].sum(axis=1) / 2
    y += random.standard_normal(len(x))
    target = y if measure == "r2" else pd.Categorical.from_codes((y < 0).astype(int), ["high", "low"])
    table = transform(pd.DataFrame(x, copy=False).add_prefix("x"), random)
    return every_fifth(table.assign(**{TARGET: target}), measure)


def mostly_categories(table: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Turn four columns in five into 3 to 40 categories, whose names say nothing of their order."""
    for name in table.columns[np.arange(table.shape[1]) % 5 > 0]:
        names = np.array([f"kind {number:02}" for number in random.permutation(random.integers(3, 41))])
        table[name] = names[pd.cut(table[name].clip(-2.5, 2.5), len(names), labels=False)]
    return table


def many_missing(table: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    return table.mask(random.random(table.shape) < 0.3)


def skewed(table: pd.DataFrame, _: np.random.Generator) -> pd.DataFrame:
    """Return the table skewed like amounts of money: mostly zero, with a long tail."""
    return np.exp(3 * table).round(2).where(table > 0.3, 0)


SHAPES: dict[str, Callable[[], Shape]] = {
    "adult": adult,
    "german_credit": lambda: public("german_credit.csv", "credit_risk", "auc"),
    "small": lambda: generated(1_000, 10),
    "continuous": lambda: generated(200_000, 30),
    "tall": lambda: generated(1_000_000, 30),
    "wide": lambda: generated(20_000, 500),
    "categories": lambda: generated(50_000, 25, transform=mostly_categories),
    "blanks": lambda: generated(50_000, 25, transform=many_missing),
    "skewed": lambda: generated(50_000, 25, transform=skewed),
    "letter": lambda: public("letter.csv", "Letter", "accuracy"),
    "housing": lambda: public("housing.csv", "median_house_value", "r2"),
    "regression": lambda: generated(100_000, 20, "r2"),
}
