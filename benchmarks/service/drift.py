"""Measure how often a monitoring report has a drift notice, with no shift and after a real one.

python -m benchmarks.service.drift [--models 6] [--reports 10] [--only NAME ...]

Each model is trained through HTTP on rows of its own. A report covers applicants that are drawn afresh from
6,000 other rows of the same table, or from as many as it has left.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from tests.api import Api, notice_codes
from tests.lending.monitoring.simulation import Monitor, applicants, draw, take, undersampled
from tests.servers import ROOT, Server

Columns = dict[str, Any]
Split = Callable[[Generator], tuple[Columns, Columns]]
"""A function that returns training rows, and other rows from the same population."""

POOL_ROWS = 6000
WINDOWS = 100, 300, 1000, 3300
FOREST, CART, C50 = ({"algorithm": name} for name in ("random_forest", "cart", "c50"))
FOLDS = {"holdout": None, "cross_validation": {"folds": 5}}


class Case(NamedTuple):
    split: Split
    request: dict[str, Any]
    quotes: int = 1
    """How many times each applicant is decided."""
    only_counts: bool = False
    """Whether the model keeps only what version 0.1.0 did."""


@cache
def read(name: str, target: str) -> Columns:
    path = ROOT.parent / "shared/data" / name
    is_workbook = path.suffix == ".xlsx"
    table = (
        pd.read_excel(path, header=1, index_col=0, engine="calamine") if is_workbook else pd.read_csv(path)
    )
    cells = table.rename(columns={target: "y"}).astype(object)
    return {name: np.where(values.isna(), None, values) for name, values in cells.items()}


def public(name: str, target: str, n_rows: int) -> Split:
    def split(rng: Generator) -> tuple[Columns, Columns]:
        columns = read(name, target)
        rows = rng.permutation(len(columns["y"]))
        return take(columns, rows[:n_rows]), take(columns, rows[n_rows:][:POOL_ROWS])

    return split


def generated(n_rows: int, change: Callable[[Columns], Columns] = dict) -> Split:
    return lambda rng: (change(applicants(rng, n_rows)), applicants(rng, POOL_ROWS))


def thrice(columns: Columns) -> Columns:
    return take(columns, np.tile(np.arange(len(columns["y"])), 3))


HMEQ, ADULT = public("hmeq.csv", "BAD", 2500), public("adult_train.csv", "income", 10_000)
TAIWAN = public("taiwan_credit.xlsx", "default payment next month", 10_000)
WEIGHTED = generated(6000, lambda columns: undersampled(columns, 10))
CASES = {
    "hmeq, forest": Case(HMEQ, FOREST),
    "hmeq, CART": Case(HMEQ, CART),
    "hmeq, forest without holdout": Case(HMEQ, FOREST | {"holdout": None}),
    "hmeq, 20 trees without holdout": Case(HMEQ, FOREST | {"holdout": None, "params": {"n_trees": 20}}),
    "hmeq, CART with folds": Case(HMEQ, CART | FOLDS),
    "hmeq, 300 rows, forest": Case(public("hmeq.csv", "BAD", 300), FOREST),
    "hmeq, each applicant thrice": Case(HMEQ, CART, quotes=3),
    "adult, forest": Case(ADULT, FOREST),
    "adult, C5.0": Case(ADULT, C50),
    "adult, 500 rows, CART": Case(public("adult_train.csv", "income", 500), CART),
    "taiwan_credit, forest": Case(TAIWAN, FOREST),
    "taiwan_credit, CART": Case(TAIWAN, CART),
    "towns, 200 rows, forest": Case(generated(200), FOREST),
    "towns, 600 rows, forest": Case(generated(600), FOREST),
    "towns, 200 rows, without holdout": Case(generated(200), FOREST | {"holdout": None}),
    "towns, 600 rows, CART with folds": Case(generated(600), CART | FOLDS),
    "towns, 5,000 rows, CART": Case(generated(5000), CART),
    "towns, weighted, forest": Case(WEIGHTED, FOREST | {"weight_column": "w"}),
    "towns, weighted, CART": Case(WEIGHTED, CART | {"weight_column": "w"}),
    "towns, each row thrice, forest": Case(generated(600, thrice), FOREST),
    "towns, 600 rows, 0.1.0's counts": Case(generated(600), FOREST, only_counts=True),
    "hmeq, 0.1.0's counts": Case(HMEQ, CART, only_counts=True),
}


def scaled(factor: float) -> Callable[[Generator, Any], Any]:
    return lambda _, values: [value and value * factor for value in values]


def replaced(share: float, value: str | None) -> Callable[[Generator, Any], Any]:
    return lambda rng, values: np.where(rng.random(len(values)) < share, np.array(value, object), values)


# The case whose models are used, the column, and what happens to it. The notice must name that
# column, or the score where the name says so.
SHIFTS = {
    "hmeq: debt to income up 20%": ("hmeq, CART", "DEBTINC", scaled(1.2)),
    "hmeq: loans up 40%": ("hmeq, CART", "LOAN", scaled(1.4)),
    "hmeq: the score, with debt to income up 30%": ("hmeq, forest", "DEBTINC", scaled(1.3)),
    "hmeq without holdout: the score, likewise": ("hmeq, forest without holdout", "DEBTINC", scaled(1.3)),
    "adult: 8% of capital gains times 100": ("adult, C5.0", "capital.gain", scaled(100)),
    "adult: a new occupation in 10%": ("adult, C5.0", "occupation", replaced(0.1, "pilot")),
    "taiwan_credit: 5% of limits blank": ("taiwan_credit, CART", "LIMIT_BAL", replaced(0.05, None)),
    "600 rows: 8% of arrears times 100": ("towns, 600 rows, forest", "arrears", scaled(100)),
    "600 rows: 5% of deposits times 100": ("towns, 600 rows, forest", "deposit", scaled(100)),
    "600 rows: a new town in 40%": ("towns, 600 rows, forest", "town", replaced(0.4, "Newtown")),
    "600 rows: one dealer has 40%": ("towns, 600 rows, forest", "dealer", replaced(0.4, "dealer7")),
    "weighted: scores down 5%": ("towns, weighted, CART", "score", scaled(0.95)),
    "0.1.0's counts: 8% of arrears times 100": ("towns, 600 rows, 0.1.0's counts", "arrears", scaled(100)),
}


def measure(server: Server, name: str, n_models: int, n_reports: int) -> tuple[int, int]:
    """Print the case's false alarms and the shifts found, and return the numbers of alarms and reports."""
    case, alarms, found, n_unlike = CASES[name], [], Counter[str](), 0
    for seed in range(n_models):
        rng = np.random.default_rng([seed, *name.encode()])
        training, others = case.split(rng)
        model = Api(server.client).train(training, **case.request, seed=seed)
        n_unlike += any(code == "holdout_differs" for code, _ in notice_codes(model))
        monitor = Monitor(server, model).forget_baselines() if case.only_counts else Monitor(server, model)
        pool = monitor.decide(others)
        for size in WINDOWS * n_reports:
            people = draw(rng, pool, -(-size // case.quotes))
            alarms.append(monitor.flagged([each for each in people for _ in range(case.quotes)]))
        for shift, (case_name, column, change) in SHIFTS.items():
            if case_name == name:
                moved = monitor.decide(others | {column: change(rng, others[column])})
                for _ in range(n_reports):
                    rows = rng.permutation(len(pool))
                    decisions = [pool[row] for row in rows[:3000]] + [moved[row] for row in rows[-300:]]
                    found[shift] += (None if "the score" in shift else column) in monitor.flagged(decisions)
    n_alarms, fields = (
        sum(map(bool, alarms)),
        Counter(field or "the score" for each in alarms for field in each),
    )
    print(f"{name:34} {n_alarms:3} of {len(alarms)}, holdout_differs {n_unlike} of {n_models}", dict(fields))
    for shift, count in found.items():
        print(f"    {shift:44} found in {count / (n_models * n_reports):.0%}", flush=True)
    return n_alarms, len(alarms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=6, help="for each case")
    parser.add_argument("--reports", type=int, default=10, help="for each model and number of decisions")
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help="parts of cases' names")
    arguments = parser.parse_args()
    names = [name for name in CASES if any(part in name for part in arguments.only)]
    with TemporaryDirectory() as scratch:
        server = Server(Path(scratch))
        try:
            server.start()
            results = [measure(server, name, arguments.models, arguments.reports) for name in names]
        finally:
            server.kill()
    n_alarms, n_reports = np.sum(results, axis=0)
    print(f"False alarms: {n_alarms} of {n_reports:,} reports, {n_alarms / n_reports:.2%}")


if __name__ == "__main__":
    main()
