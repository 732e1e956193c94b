"""Score and explain boosted models from a matrix in memory, beside LightGBM, XGBoost and ONNX Runtime.

Each model is trained by one of the two libraries and imported, so all score the very same trees. ONNX Runtime
gets onnxmltools' float32 graph for numeric data. With categories it gets Leafpath's graph of the trees alone,
since that tests each set of categories in one step.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import onnxmltools
import xgboost
from onnx import GraphProto, TensorProto, helper
from onnxmltools.convert.common.data_types import FloatTensorType

from app.engine.control import Control
from app.interop.onnx.ensemble import add_raw_scores, to_input_codes
from app.interop.onnx.export import IR_VERSION, OPSETS
from app.interop.onnx.graph import Graph
from app.models.importing.conversion import convert
from app.models.importing.formats import parse_source
from app.models.importing.schemas import ImportOptions
from app.models.model import Model, count_categories
from app.settings import Settings
from benchmarks.harness import OURS, THREADS, Options, Row, take_turns
from benchmarks.inference.timing import onnx_session, time_batch, time_rows

_N_FEATURES, _TRAINING_ROWS, _BATCH_ROWS, _SINGLE_ROWS = 30, 12_000, 20_000, 1000
# The peers explain about this many leaves in each turn.
_EXPLAINED_LEAVES = 400_000
# The number of categories of each categorical feature. These tables also lack 10% of every other feature.
_CATEGORIES = {
    "numeric": {},
    "mixed": {25: 3, 26: 6, 27: 12, 28: 20, 29: 50},
    "zip": {27: 6, 28: 50, 29: 800},
}
_SIZES = ((100, 6), (100, 31), (100, 255), (1000, 31))

Score = Callable[[np.ndarray], Any]


class _Source(NamedTuple):
    """A trained peer. Its functions take a matrix, on the given number of threads."""

    name: str
    file: bytes
    predict: Callable[[int], Score]
    explain: Callable[[int], Score]
    to_onnx: Callable[..., Any]


def run(options: Options) -> Iterator[Row]:
    for table, (n_trees, n_leaves), train in product(_CATEGORIES, _SIZES, (_lightgbm, _xgboost)):
        if options.wants(table) or options.wants(f"{table}-{n_trees}-{n_leaves}"):
            categories = _CATEGORIES[table]
            source = train(*_table(categories, _TRAINING_ROWS, 0), categories, n_trees, n_leaves)
            name = f"{table}, {source.name}'s {n_trees:,} trees of {n_leaves} leaves"
            matrix = _table(categories, _BATCH_ROWS * 100 // n_trees, 1)[0]
            yield from _compare(name, source, _import(source, categories), matrix, options.repeats)


def _compare(name: str, source: _Source, model: Model, matrix: np.ndarray, repeats: int) -> Iterator[Row]:
    ours, theirs = _encode(model, matrix), matrix.astype(np.float32)
    graph, for_onnx = _as_onnx(source, model, ours)
    np.testing.assert_allclose(
        model.predictor.predict(ours)[:, 1], source.predict(THREADS)(theirs), atol=1e-5
    )

    def scorers(threads: int) -> dict[str, tuple[Score, np.ndarray]]:
        predict = model.predictor.predict
        return {
            OURS: (partial(predict, control=Control(threads)) if threads > 1 else predict, ours),
            source.name: (source.predict(threads), theirs),
            "ONNX Runtime": (onnx_session(graph, threads), for_onnx),
        }

    def explainers(threads: int) -> dict[str, tuple[Score, np.ndarray]]:
        explain, control = model.explainer.contributions, Control(threads) if threads > 1 else None
        return {
            OURS: (lambda rows: explain(rows, np.ones(len(rows), np.intp), control), ours),
            source.name: (source.explain(threads), theirs),
        }

    n_explained = max(_EXPLAINED_LEAVES // model.trees.n_leaves, 16)
    for work, peers, n_batch, n_single in (
        ("Score", scorers, len(matrix), _SINGLE_ROWS),
        ("Shapley", explainers, n_explained, n_explained // 4),
    ):
        turns = {
            key: partial(time_batch, partial(call, rows[:n_batch]), n_batch)
            for key, (call, rows) in peers(THREADS).items()
        }
        yield Row(f"{work}, a row of a batch of {n_batch:,}", name, take_turns(turns, repeats), 3)
        turns = {key: partial(time_rows, call, rows[:n_single]) for key, (call, rows) in peers(1).items()}
        yield Row(f"{work}, one row", name, take_turns(turns, repeats), 3)


def _table(categories: dict[int, int], n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng, effects = np.random.default_rng(seed), np.random.default_rng(5)
    x = rng.normal(size=(n_rows, _N_FEATURES)).astype(np.float32).astype(np.float64)
    log_odds = x[:, :24] @ effects.normal(size=24) / 3 + np.sin(2 * x[:, 0]) * x[:, 1] + x[:, 2] * x[:, 3]
    for feature, count in categories.items():
        x[:, feature] = codes = rng.integers(count, size=n_rows)
        log_odds += effects.normal(scale=0.7, size=count)[codes]
    if categories:
        x[:, ::2][rng.random((n_rows, _N_FEATURES // 2)) < 0.1] = np.nan
    return x, rng.logistic(size=n_rows) < log_odds


def _lightgbm(
    x: np.ndarray, y: np.ndarray, categories: dict[int, int], n_trees: int, n_leaves: int
) -> _Source:
    params = {"objective": "binary", "num_leaves": n_leaves, "learning_rate": 3 / n_trees, "verbose": -1}
    params |= {"min_data_in_leaf": 5, "min_data_per_group": 10, "cat_smooth": 5, "num_threads": 1}
    booster = lightgbm.train(params, lightgbm.Dataset(x, y, categorical_feature=list(categories)), n_trees)
    return _Source(
        "LightGBM",
        booster.model_to_string().encode(),
        lambda threads: partial(booster.predict, num_threads=threads),
        lambda threads: partial(booster.predict, num_threads=threads, pred_contrib=True),
        partial(onnxmltools.convert_lightgbm, booster, zipmap=False),
    )


def _xgboost(
    x: np.ndarray, y: np.ndarray, categories: dict[int, int], n_trees: int, n_leaves: int
) -> _Source:
    """Grow the trees level by level, which is XGBoost's default and the shape that it scores fastest."""
    types = ["c" if feature in categories else "q" for feature in range(_N_FEATURES)]
    as_dmatrix = partial(xgboost.DMatrix, feature_types=types, enable_categorical=True)
    params = {"objective": "binary:logistic", "max_leaves": n_leaves, "max_depth": n_leaves.bit_length()}
    booster = xgboost.train({**params, "eta": 3 / n_trees, "nthread": 1}, as_dmatrix(x, y), n_trees)

    def on(threads: int) -> xgboost.Booster:
        copy = booster.copy()
        copy.set_param({"nthread": threads})
        return copy

    def explain(own: xgboost.Booster, threads: int, rows: np.ndarray) -> np.ndarray:
        return own.predict(as_dmatrix(rows, nthread=threads), pred_contribs=True)

    return _Source(
        "XGBoost",
        bytes(booster.save_raw("ubj")),
        lambda threads: partial(on(threads).inplace_predict, validate_features=False),
        lambda threads: partial(explain, on(threads), threads),
        partial(onnxmltools.convert_xgboost, booster),
    )


def _import(source: _Source, categories: dict[int, int]) -> Model:
    options = ImportOptions(
        feature_names=[f"x{feature}" for feature in range(_N_FEATURES)],
        categories={f"x{feature}": list(map(str, range(count))) for feature, count in categories.items()},
    )
    settings = Settings()
    return convert(parse_source(source.file, options, settings), options, None, settings)[0]


def _encode(model: Model, matrix: np.ndarray) -> np.ndarray:
    """Return the matrix with the model's own category codes."""
    encoded = matrix.copy()
    for column, feature in zip(encoded.T, model.encoder.features, strict=True):
        if codes := {float(name): code for code, name in enumerate(feature.categories)}:
            column[:] = [codes.get(value, np.nan) for value in column.tolist()]
    return encoded


def _as_onnx(source: _Source, model: Model, encoded: np.ndarray) -> tuple[bytes, np.ndarray]:
    """Return the graph for ONNX Runtime, and the rows as it takes them."""
    n_categories = count_categories(model.encoder)
    if not n_categories.any():
        converted = source.to_onnx(initial_types=[("X", FloatTensorType([None, _N_FEATURES]))])
        del converted.graph.output[0]  # the labels, which the others don't compute either
        return converted.SerializeToString(), encoded.astype(np.float32)
    exported = helper.make_model(GraphProto(name="trees"), ir_version=IR_VERSION, opset_imports=OPSETS)
    exported.graph.input.append(helper.make_tensor_value_info("X", TensorProto.DOUBLE, [None, _N_FEATURES]))
    graph = Graph(exported.graph, ["X"])
    graph.output("raw_score", add_raw_scores(graph, "X", model.ensemble, n_categories), TensorProto.DOUBLE, 1)
    return exported.SerializeToString(), np.where(
        n_categories > 0, to_input_codes(encoded, n_categories), encoded
    )
