"""Train and score a forest beside the fastest peers, at equal settings and on the same threads.

python -m benchmarks.forest [--repeats 3] [--shapes adult continuous ...]

Training goes through a real server, and its time is the model's `fit_seconds`. Scoring is timed in this
process on the stored model, from a matrix in memory, as the peers' is.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx
import numpy as np
import onnxruntime
import pandas as pd
import sklearn.ensemble
import sklearnex.ensemble
from skl2onnx import to_onnx
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

from app.engine.control import Control, available_cores
from app.models.file import read_model
from tests.servers import ROOT, Server, wait_for_job

DATA = ROOT.parent / "shared" / "data"
THREADS = available_cores()
TREES, LEAF_ROWS = 100, 5
TARGET = "target"


class Shape(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    measure: str  # auc, accuracy or r2


def adult() -> Shape:
    train, test = (
        pd.read_csv(DATA / f"adult_prepared_{part}.csv")
        .drop(columns=["demogweight", "education", "relationship"])
        .rename(columns={"income": TARGET})
        for part in ("train", "test")
    )
    return Shape(train, test, "auc")


def every_fifth(table: pd.DataFrame, measure: str) -> Shape:
    held_out = np.arange(len(table)) % 5 == 4
    return Shape(table[~held_out], table[held_out], measure)


def public(file: str, target: str, measure: str) -> Shape:
    return every_fifth(pd.read_csv(DATA / file).dropna().rename(columns={target: TARGET}), measure)


def continuous(rows: int, columns: int, measure: str) -> Shape:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows * 5 // 4, columns))
    y = (
        x[:, 0]
        + x[:, 1] * x[:, 2]
        + np.sin(2 * x[:, 3])
        + x[:, 4:10].sum(axis=1) / 2
        + rng.normal(size=len(x))
    )
    target = y if measure == "r2" else np.where(y > 0, "high", "low")
    return every_fifth(pd.DataFrame(x).add_prefix("x").assign(**{TARGET: target}), measure)


SHAPES: dict[str, Callable[[], Shape]] = {
    "adult": adult,
    "200000x30": lambda: continuous(200_000, 30, "auc"),
    "20000x500": lambda: continuous(20_000, 500, "auc"),
    "letter": lambda: public("letter.csv", "Letter", "accuracy"),
    "housing": lambda: public("housing.csv", "median_house_value", "r2"),
}


def seconds(work: Callable[[], Any], calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def upload(client: httpx.Client, table: pd.DataFrame) -> str:
    file = ("table.parquet", table.to_parquet(index=False))
    return str(client.post("/v1/datasets", files={"file": file}).raise_for_status().json()["id"])


def train(client: httpx.Client, request: dict[str, Any]) -> dict[str, Any]:
    started = client.post("/v1/models", json=request).raise_for_status().json()
    wait_for_job(client, started["job_id"])
    return dict(client.get(f"/v1/models/{started['id']}").json())


def as_numbers(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The peers get categories as integer codes, and float32, which is their fastest input."""
    features = pd.concat([shape.train, shape.test]).drop(columns=TARGET)
    coded = features.apply(lambda c: c if c.dtype.kind in "if" else c.astype("category").cat.codes)
    matrix = np.ascontiguousarray(coded.to_numpy(np.float32))
    return matrix[: len(shape.train)], matrix[len(shape.train) :]


def quality(peer: Any, shape: Shape, x: np.ndarray, y: np.ndarray) -> float:
    if shape.measure == "auc":
        return float(roc_auc_score(y, peer.predict_proba(x)[:, 1]))
    return float((r2_score if shape.measure == "r2" else accuracy_score)(y, peer.predict(x)))


def onnx_session(peer: Any, x: np.ndarray, threads: int) -> Callable[[np.ndarray], Any]:
    graph = to_onnx(peer, x[:1], options={"zipmap": False} if hasattr(peer, "classes_") else None)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return lambda rows: session.run(None, {"X": rows})


def report(work: str, unit: str, scale: float, turns: dict[str, Callable[[], float]], repeats: int) -> None:
    """Take turns, so that a busy moment hits all alike. The first of `turns` is ours."""
    rounds = [[turn() for turn in turns.values()] for _ in range(repeats)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    cells = (
        f"{name} {m * scale:.3g} {unit} ({m / medians[0]:.1f}x)"
        for name, m in zip(turns, medians, strict=True)
    )
    print(f"  {work:14}", ", ".join(cells), flush=True)


def compare(server: Server, shape: Shape, repeats: int) -> None:
    client, regression = server.client, shape.measure == "r2"
    x_train, x_test = as_numbers(shape)
    target = pd.concat([shape.train[TARGET], shape.test[TARGET]])
    y = target.to_numpy() if regression else pd.factorize(target, sort=True)[0]
    y_train, y_test = y[: len(x_train)], y[len(x_train) :]
    max_features = x_train.shape[1] // 2 if regression else math.isqrt(x_train.shape[1])
    settings = {"min_samples_leaf": LEAF_ROWS, "min_samples_split": 2, "max_features": max_features}
    request = {
        "dataset_id": upload(client, shape.train),
        "holdout": {"dataset_id": upload(client, shape.test)},
        "target": TARGET,
        "algorithm": "random_forest",
        "params": {"n_trees": TREES, **settings},
    }
    kind = "RandomForestRegressor" if regression else "RandomForestClassifier"
    onedal, plain = (
        getattr(library, kind)(TREES, n_jobs=THREADS, random_state=0, **settings)
        for library in (sklearnex.ensemble, sklearn.ensemble)
    )

    turns = {
        "Leafpath": lambda: train(client, request)["fit_seconds"],
        "oneDAL": lambda: seconds(lambda: onedal.fit(x_train, y_train)),
    }
    report("train", "s", 1, turns, repeats)
    ours, plain_seconds = train(client, request), seconds(lambda: plain.fit(x_train, y_train))
    print(
        f"  {shape.measure:14} Leafpath {ours['metrics']['holdout'][shape.measure]:.4f}, "
        f"oneDAL {quality(onedal, shape, x_test, y_test):.4f}, "
        f"scikit-learn {quality(plain, shape, x_test, y_test):.4f} (trained once, in {plain_seconds:.3g} s)"
    )
    plain_nodes = sum(tree.tree_.node_count for tree in plain.estimators_)
    print(f"  {'nodes':14} Leafpath {ours['size']['nodes']:,}, ONNX Runtime {plain_nodes:,}")

    (file,) = server.data_dir.rglob(f"{ours['job_id']}/**/model.leafpath")
    predictor, control = read_model(file.read_bytes()).predictor, Control(THREADS)
    matrix = x_test.astype(np.float64)  # our category codes are in sorted order too
    onnx_batch, onnx_row = onnx_session(plain, x_test, THREADS), onnx_session(plain, x_test, 1)
    onedal_predict = onedal.predict if regression else onedal.predict_proba
    predictor.predict(matrix, control)
    turns = {
        "Leafpath": lambda: seconds(lambda: predictor.predict(matrix, control), 3),
        "ONNX Runtime": lambda: seconds(lambda: onnx_batch(x_test), 3),
        "oneDAL": lambda: seconds(lambda: onedal_predict(x_test), 3),
    }
    report("score a batch", "µs/row", 1e6 / len(matrix), turns, repeats)
    turns = {
        "Leafpath": lambda: seconds(lambda: [predictor.predict(row) for row in matrix[:2000, None]]),
        "ONNX Runtime": lambda: seconds(lambda: [onnx_row(row) for row in x_test[:2000, None]]),
    }
    report("score one row", "µs", 1e6 / 2000, turns, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        server = Server(Path(scratch))
        try:
            server.start()
            for name in arguments.shapes:
                print(f"{name}: {TREES} trees, {THREADS} threads")
                compare(server, SHAPES[name](), arguments.repeats)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
