"""Train a forest beside oneDAL, Snap ML, YDF, ranger and scikit-learn, at equal settings.

Our time is a model's `fit_seconds`, from a real server. We take turns with oneDAL. The others run once, and
are stopped when they have clearly lost to it.
"""

import math
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import sklearnex.ensemble
from sklearn.metrics import roc_auc_score

from benchmarks.conversation import PROGRAMS
from benchmarks.harness import (
    OURS,
    THREADS,
    Options,
    Row,
    format_figure,
    peer_program,
    running_server,
    seconds,
    take_turns,
)
from benchmarks.shapes import SHAPES, Shape
from tests.api import Api

TREES, LEAF_ROWS = 100, 5
# oneDAL, YDF and ranger count a row drawn twice as two. A row that is drawn at all is drawn this often.
_DRAWS_PER_ROW = 1 / (1 - 1 / math.e)
_ALSO_IN_FULL = ("adult", "small", "letter", "housing")
_MEASURES = {"auc": "AUC", "accuracy": "Accuracy", "r2": "R²"}
_MIN_TIMEOUT_SECONDS = 3.0


def run(options: Options) -> Iterator[Row]:
    with running_server() as server:
        api = Api(server.client)
        for name in filter(options.wants, SHAPES):
            shape = SHAPES[name]()
            request = shape.upload(api)
            for leaf_rows in (LEAF_ROWS, 1) if name in _ALSO_IN_FULL else (LEAF_ROWS,):
                yield _compare(api, request, name, shape, leaf_rows, 1 if name == "tall" else options.repeats)


def train(api: Api, request: dict[str, Any], shape: Shape, leaf_rows: int = LEAF_ROWS) -> dict[str, Any]:
    params = {"min_samples_leaf": leaf_rows, "min_samples_split": 2, "max_features": _max_features(shape)}
    return api.train(
        request["dataset_id"], **request, algorithm="random_forest", params=params | {"n_trees": TREES}
    )


def onedal(shape: Shape, leaf_rows: int, n_trees: int = TREES) -> Any:
    learner = getattr(
        sklearnex.ensemble, f"RandomForest{'Regressor' if shape.is_regression else 'Classifier'}"
    )
    return learner(
        n_trees, min_samples_leaf=leaf_rows, max_features=_max_features(shape), n_jobs=THREADS, random_state=0
    )


def count_nodes(forest: Any) -> int:
    return sum(tree.tree_.node_count for tree in forest.estimators_)


def fill_missing(shape: Shape) -> tuple[np.ndarray, ...]:
    """Return the arrays with a very low number for each missing value, which oneDAL and Snap ML refuse."""
    return tuple(np.nan_to_num(array, nan=-99) for array in shape.as_numbers())


def _max_features(shape: Shape) -> int:
    n_features = shape.train.shape[1] - 1
    return n_features // 2 if shape.is_regression else math.isqrt(n_features)


def _compare(api: Api, request: dict[str, Any], name: str, shape: Shape, leaf_rows: int, repeats: int) -> Row:
    leaf_draws = round(leaf_rows * _DRAWS_PER_ROW) if leaf_rows > 1 else 1
    (x, y, x_test, y_test), peer, model = fill_missing(shape), onedal(shape, leaf_draws), {}

    def ours() -> float:
        model.update(train(api, request, shape, leaf_rows))
        return model["fit_seconds"]

    figures = take_turns({OURS: ours, "oneDAL": lambda: seconds(lambda: peer.fit(x, y))}, repeats)
    timeout = max(figures["oneDAL"], _MIN_TIMEOUT_SECONDS)
    leaves = {"Snap ML": leaf_rows, "scikit-learn": leaf_rows, "YDF": leaf_draws, "ranger": leaf_draws}
    others = _time_others(x, y, timeout, leaves, _max_features(shape), shape.is_regression)
    is_auc = shape.measure == "auc"
    theirs = roc_auc_score(y_test, peer.predict_proba(x_test)[:, 1]) if is_auc else peer.score(x_test, y_test)
    own = model["metrics"]["holdout"][shape.measure]
    notes = f"{_MEASURES[shape.measure]} {own:.4f}, oneDAL {theirs:.4f}"
    notes += f". {model['size']['nodes']:,} nodes, oneDAL {count_nodes(peer):,}"
    if stopped := [other for other, took in others.items() if took is None]:
        names = ", ".join(stopped) if len(stopped) < len(others) else "all others"
        notes += f". Over {format_figure(timeout)}: {names}"
    figures |= {other: took for other, took in others.items() if took is not None}
    return Row(
        f"Forest, leaves of {leaf_rows}", f"{name}, {shape.size}", figures, 5 if is_auc else 4, notes=notes
    )


def _time_others(
    x: np.ndarray, y: np.ndarray, timeout: float, leaves: dict[str, int], *settings: int
) -> dict[str, float | None]:
    commands = {name: [sys.executable, PROGRAMS / "forests.py", name] for name in leaves}
    commands["ranger"] = [peer_program("r", "Rscript"), PROGRAMS / "ranger.R"]
    with TemporaryDirectory() as folder:
        x.tofile(Path(folder, "x"))
        y.astype(np.float32).tofile(Path(folder, "y"))
        for name, command in commands.items():
            command += [folder, *(str(int(each)) for each in (THREADS, TREES, leaves[name], *settings))]
        return {name: _time_program(command, timeout) for name, command in commands.items()}


def _time_program(command: list[Any], timeout: float) -> float | None:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().strip() == "ready", command
        try:
            process.wait(timeout + 0.5)  # it takes a moment to exit
        except subprocess.TimeoutExpired:
            process.kill()
        took = process.stdout.read()
        assert took or process.wait() == -9, command
        return float(took) if took else None
