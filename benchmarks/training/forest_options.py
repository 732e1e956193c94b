"""Time a default forest with weights, groups, constraints or many categories, beside a plain one.

The time is a model's `fit_seconds`, from a real server, on 600,000 generated loans.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Options, Row, running_server, take_turns
from benchmarks.loan_book import NOT_FEATURES, loan_book
from benchmarks.shapes import TARGET
from tests.api import Api

_ROWS = 600_000
_MAX_SLOWDOWN = 1.3
_MONOTONE = {"interest_rate": "increasing", "debt_to_income": "increasing", "credit_score": "decreasing"}
_CASES: dict[str, tuple[int, dict[str, Any]]] = {  # the number of postal codes, and the request's fields
    "row_weights": (0, {"weight_column": "exposure"}),
    "class_weights": (0, {"class_weight": "balanced"}),
    "groups": (0, {"group_column": "client"}),
    "monotone": (0, {"monotone": _MONOTONE, "positive_class": "bad"}),
    **{f"categories_{count}": (count, {}) for count in (300, 800, 10_000)},
}


def run(options: Options) -> Iterator[Row]:
    with running_server() as server:
        api = Api(server.client)

        def fit(dataset_id: str, **fields: Any) -> float:
            return api.train(dataset_id, target=TARGET, algorithm="random_forest", **fields)["fit_seconds"]

        plain = partial(fit, _upload(api, 0, {}))
        for name in filter(options.wants, _CASES):
            n_codes, fields = _CASES[name]
            turns = {OURS: partial(fit, _upload(api, n_codes, fields), **fields), "a plain forest": plain}
            figures = take_turns(turns, options.repeats)
            notes = f"{figures[OURS] / figures['a plain forest']:.2f} times as long"
            yield Row(f"Forest with {name}", f"{_ROWS:,} loans", figures, 1 / _MAX_SLOWDOWN, notes=notes)


def _upload(api: Api, n_postal_codes: int, fields: dict[str, Any]) -> str:
    """Upload the loans, with any column of weights or groups that the request's fields name."""
    book, random = loan_book(_ROWS, n_postal_codes).drop(columns=NOT_FEATURES), np.random.default_rng(0)
    if name := fields.get("weight_column"):
        book[name] = random.lognormal(0, 0.5, _ROWS).round(2)
    if name := fields.get("group_column"):
        book[name] = random.integers(0, _ROWS * 2 // 3, _ROWS)
    return api.upload(book.to_parquet(index=False))
