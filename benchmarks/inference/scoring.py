"""Score rows from a matrix in memory, beside ONNX Runtime and oneDAL.

Both score one forest, which oneDAL grows with the leaf size that brings it nearest to ours in nodes.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.ensemble
from skl2onnx import to_onnx

from app.engine.control import Control
from app.engine.inference.predictor import Predictor
from app.models.file import read_model
from benchmarks.harness import OURS, THREADS, Options, Row, running_server, take_turns
from benchmarks.inference.timing import onnx_session, time_batch, time_rows
from benchmarks.shapes import SHAPES, Shape
from benchmarks.training.forests import TREES, count_nodes, fill_missing, onedal, train
from tests.api import Api

# This table's forest is too large for an ONNX file.
_LEFT_OUT = "tall"


def run(options: Options) -> Iterator[Row]:
    with running_server() as server:
        api = Api(server.client)
        for name in (name for name in SHAPES if options.wants(name) and name != _LEFT_OUT):
            shape = SHAPES[name]()
            model = train(api, shape.upload(api), shape)
            (file,) = server.data_dir.rglob(f"{model['job_id']}/**/model.leafpath")
            yield from _compare(name, shape, read_model(file.read_bytes()).predictor, options.repeats)


def _compare(name: str, shape: Shape, ours: Predictor, repeats: int) -> Iterator[Row]:
    x, y, x_test, _ = fill_missing(shape)
    matrix = shape.as_numbers()[2].astype(np.float64)  # our category codes are in sorted order too
    peer = _forest_of_size(shape, x, y, ours.trees.n_nodes)
    graph = _as_onnx(peer, shape, x)
    by_onedal = peer.predict if shape.is_regression else peer.predict_proba
    notes = f"{ours.trees.n_nodes:,} nodes, the peers' {count_nodes(peer):,}"

    batches = {
        OURS: partial(ours.predict, matrix, Control(THREADS)),
        "ONNX Runtime": partial(onnx_session(graph, THREADS), x_test),
        "oneDAL": partial(by_onedal, x_test),
    }
    turns = {key: partial(time_batch, work, len(matrix)) for key, work in batches.items()}
    yield Row(f"A row of a batch of {len(matrix):,}", name, take_turns(turns, repeats), 3, notes=notes)
    turns = {
        OURS: partial(time_rows, ours.predict, matrix),
        "ONNX Runtime": partial(time_rows, onnx_session(graph, 1), x_test),
        "oneDAL": partial(time_rows, by_onedal, x_test[:100]),
    }
    yield Row("One row", name, take_turns(turns, repeats), 3)


def _forest_of_size(shape: Shape, x: np.ndarray, y: np.ndarray, n_nodes: int) -> Any:
    def misses_by(leaf_rows: int) -> float:
        return abs(count_nodes(onedal(shape, leaf_rows, n_trees=4).fit(x, y)) * TREES / 4 - n_nodes)

    return onedal(shape, min(range(4, 14), key=misses_by)).fit(x, y)


def _as_onnx(peer: Any, shape: Shape, x: np.ndarray) -> bytes:
    plain = getattr(sklearn.ensemble, type(peer).__name__)()
    for name in ("estimators_", "n_outputs_", "n_features_in_", "classes_", "n_classes_"):
        if hasattr(peer, name):
            setattr(plain, name, getattr(peer, name))
    graph = to_onnx(plain, x[:1], options=None if shape.is_regression else {"zipmap": False})
    return graph.SerializeToString()
