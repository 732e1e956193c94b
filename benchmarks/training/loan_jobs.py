"""Time training on 600,000 loans: what a job spends beyond its fit, and the way from a CSV file to a model.

From the file, both sides train on all its rows, and get their AUC on 50,000 others. Our time has the upload
and the whole job. A peer's has only pandas' quickest reader and the fit.
"""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearnex.ensemble import RandomForestClassifier

from benchmarks.harness import OURS, THREADS, Options, Row, format_figure, running_server, take_turns
from benchmarks.loan_book import NOT_FEATURES, loan_book
from benchmarks.shapes import TARGET
from tests.api import Api
from tests.evaluations.books import evaluate

_ROWS, _TEST_ROWS = 600_000, 50_000
_DATA = f"{_ROWS:,} loans x 14"
_EXTRA_COLUMNS = ["postal_code", "exposure", "client"]
_FOREST, _BOOSTING = {"algorithm": "random_forest"}, {"algorithm": "gradient_boosting"}
_JOBS: dict[str, tuple[dict[str, Any], list[str]]] = {  # the request, and the extra columns that it uses
    "forest": (_FOREST, []),
    "forest, 800 postal codes": (_FOREST, ["postal_code"]),
    "forest, row weights": (_FOREST | {"weight_column": "exposure"}, ["exposure"]),
    "forest, groups": (_FOREST | {"group_column": "client"}, ["client"]),
    "boosting": (_BOOSTING, []),
}
_LIGHTGBM_DEFAULTS = {"n_trees": 100, "max_leaves": 31, "learning_rate": 0.1}
# oneDAL counts a row drawn twice as two. A row that is drawn at all is drawn this often.
_DRAWS_PER_ROW = 1 / (1 - 1 / math.e)

_Predict = Callable[[pd.DataFrame], np.ndarray]
_Fit = Callable[[pd.DataFrame, pd.Series, dict[str, Any]], _Predict]
"""It fits a peer, given the parameters that our model has."""


def run(options: Options) -> Iterator[Row]:
    book, random = loan_book(_ROWS + _TEST_ROWS, 800), np.random.default_rng(0)
    book["exposure"] = random.lognormal(0, 0.5, len(book)).round(2)
    book["client"] = random.integers(0, _ROWS * 2 // 3, len(book))
    with running_server() as server:
        api = Api(server.client)
        if options.wants("beyond"):
            for name, (request, used) in _JOBS.items():
                table = book[:_ROWS].drop(columns=[*NOT_FEATURES, *set(_EXTRA_COLUMNS) - set(used)])
                yield _beyond_the_fit(api, name, table, request, options.repeats)
        if options.wants("csv"):
            yield from _from_csv(api, book.drop(columns=_EXTRA_COLUMNS), options.repeats)


def _beyond_the_fit(api: Api, name: str, table: pd.DataFrame, request: dict[str, Any], repeats: int) -> Row:
    dataset_id, fits, rests = api.upload(table.to_parquet(index=False)), [], []
    for _ in range(repeats):
        start = time.perf_counter()
        fits.append(api.train(dataset_id, target=TARGET, **request)["fit_seconds"])
        rests.append(time.perf_counter() - start - fits[-1])
    figures = {OURS: statistics.median(rests), "its own fit": statistics.median(fits)}
    return Row("A job beyond its fit", f"{_DATA}, {name}", figures, 3)


def _from_csv(api: Api, book: pd.DataFrame, repeats: int) -> Iterator[Row]:
    cases: list[tuple[str, dict[str, Any], str, _Fit, float]] = [
        ("default forest", _FOREST, "oneDAL", _onedal, 3),
        (
            "100 boosted trees of 31 leaves",
            _BOOSTING | {"params": _LIGHTGBM_DEFAULTS},
            "LightGBM",
            _lightgbm,
            2,
        ),
        ("boosting with early stopping", _BOOSTING, "LightGBM", _lightgbm_with_early_stopping, 2),
    ]
    with TemporaryDirectory() as folder:
        training, test = Path(folder, "training.csv"), Path(folder, "test.csv")
        book[:_ROWS].to_csv(training, index=False)
        book[_ROWS:].to_csv(test, index=False)
        for work, request, peer, fit, target in cases:
            figures, notes = _compare(api, training, test, request, f"pandas and {peer}", fit, repeats)
            yield Row(f"CSV file to {work}", _DATA, figures, target, notes=notes)


def _compare(
    api: Api, training: Path, test: Path, request: dict[str, Any], peer: str, fit: _Fit, repeats: int
) -> tuple[dict[str, float], str]:
    """Return both sides' seconds from the file to a model, and a note on their accuracy."""
    model: dict[str, Any] = {}
    predictors: list[_Predict] = []

    def ours() -> float:
        start = time.perf_counter()
        dataset_id = api.leafpath.upload(training).id
        model["upload_seconds"] = time.perf_counter() - start
        model.update(api.train(dataset_id, target=TARGET, exclude=NOT_FEATURES, holdout=None, **request))
        return time.perf_counter() - start

    def theirs() -> float:
        start = time.perf_counter()
        predictors.append(fit(*_read(training), model["params"]))
        return time.perf_counter() - start

    figures = take_turns({OURS: ours, peer: theirs}, repeats)
    x, y = _read(test)
    own = evaluate(api, [model], api.leafpath.upload(test).id)["models"][0]["metrics"]["auc"]
    upload, fitting = (format_figure(model[name]) for name in ("upload_seconds", "fit_seconds"))
    accuracy = f"AUC {own:.4f}, theirs {roc_auc_score(y, predictors[-1](x)):.4f}"
    return figures, f"{accuracy}. Upload {upload}, fit {fitting}"


def _read(path: Path) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(path, engine="pyarrow")
    x = table.drop(columns=[*NOT_FEATURES, TARGET]).astype({"home": "category", "purpose": "category"})
    return x, table[TARGET] == "bad"


def _onedal(x: pd.DataFrame, y: pd.Series, params: dict[str, Any]) -> _Predict:
    """Fit a forest of the node size that ours had to find, which spares oneDAL any tuning."""

    def as_numbers(table: pd.DataFrame) -> np.ndarray:
        codes = {name: table[name].cat.codes for name in table.select_dtypes("category")}
        return table.assign(**codes).to_numpy(np.float32, na_value=-99)  # it refuses missing values

    node_size = round(params["min_samples_split"] * _DRAWS_PER_ROW)
    forest = RandomForestClassifier(
        min_samples_split=node_size, max_features=params["max_features"], n_jobs=THREADS, random_state=0
    )
    forest.fit(as_numbers(x), y.to_numpy(np.int32))
    return lambda table: forest.predict_proba(as_numbers(table))[:, 1]


def _lightgbm(x: pd.DataFrame, y: pd.Series, _: dict[str, Any], **training: Any) -> _Predict:
    params = {"objective": "binary", "num_threads": THREADS, "verbose": -1}
    return lightgbm.train(params, lightgbm.Dataset(x, y), **training).predict


def _lightgbm_with_early_stopping(x: pd.DataFrame, y: pd.Series, params: dict[str, Any]) -> _Predict:
    """Fit LightGBM on nine rows in ten, until ten more trees don't help on the tenth."""
    is_held_out, stopping = np.arange(len(y)) % 10 == 0, lightgbm.early_stopping(10, verbose=False)
    validation = lightgbm.Dataset(x[is_held_out], y[is_held_out])
    training = {"num_boost_round": 10_000, "valid_sets": [validation], "callbacks": [stopping]}
    return _lightgbm(x[~is_held_out], y[~is_held_out], params, **training)
