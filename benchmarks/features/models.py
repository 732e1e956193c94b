"""Time the uses of a model: batches, evaluations, previews, importance, the report and the export."""

import io
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.explain.importance import importance_on_holdout
from app.infra.resources import Resources
from app.models.model import count_categories
from app.models.service import load_model
from app.settings import Settings
from benchmarks.features.record import deploy
from benchmarks.features.timing import LatencyProbe, Timed, download, growth_row, timed
from benchmarks.harness import THREADS, Options, Row, running_server
from benchmarks.shapes import TARGET, Shape, adult, generated
from tests.api import Api, answer
from tests.servers import Server, wait_for_job

Json = dict[str, Any]

_PICTURES = ("importance", "oob-error", "confusion", "roc", "calibration")


def run(options: Options) -> Iterator[Row]:
    by_rows = {"batch": _batches, "evaluation": _evaluations, "preview": _previews}
    by_model = {"importance": _importance, "report": _report, "onnx": _export}
    if not any(map(options.wants, by_rows | by_model)):
        return
    with running_server() as server:
        if cases := list(filter(options.wants, by_rows)):
            forest = Forest(server, adult(), options.repeats)
            for case in cases:
                yield from by_rows[case](forest)
        if cases := list(filter(options.wants, by_model)):
            shapes = generated(10_000, 20), generated(100_000, 20)
            forests = [Forest(server, shape, options.repeats, min_samples_leaf=10) for shape in shapes]
            for case in cases:
                yield from by_model[case](*forests)


class Forest:
    def __init__(self, server: Server, shape: Shape, repeats: int, **params: int) -> None:
        self.server, self.api, self.shape, self.repeats = server, Api(server.client), shape, repeats
        self._request = shape.upload(self.api)
        self.model = self.train(algorithm="random_forest", params=params)
        self.address = f"/v1/models/{self.model['id']}"
        self.size = f"{self.model['size']['nodes']:,} nodes from {shape.size}"

    def train(self, **request: Any) -> Json:
        return self.api.train(self._request["dataset_id"], **self._request | request)

    def upload_rows(self, rows: int) -> str:
        drawn = self.shape.test.sample(rows, replace=True, random_state=0)
        return self.api.upload(drawn.to_parquet(index=False))

    def run_job(self, address: str, **request: Any) -> None:
        wait_for_job(self.api.client, answer(self.api.client.post(address, json=request), 202)["job_id"])

    @cached_property
    def peer(self) -> RandomForestClassifier:
        """A scikit-learn forest with as many leaves as Leafpath's."""
        size, (x, y, _, _) = self.model["size"], self.shape.as_numbers()
        leaves = size["leaves"] // size["trees"]
        return RandomForestClassifier(size["trees"], max_leaf_nodes=leaves, n_jobs=THREADS).fit(x, y)


def _batches(forest: Forest) -> Iterator[Row]:
    x = forest.shape.as_numbers()[2]
    session = onnxruntime.InferenceSession(_convert(forest.peer, x))

    def score_with_peer(parquet: bytes) -> None:
        labels, shares = session.run(None, {"X": pd.read_parquet(io.BytesIO(parquet)).to_numpy()})
        pd.DataFrame(shares).assign(prediction=labels).to_csv(io.BytesIO(), index=False)

    def at_size(rows: int, explain: list[str]) -> Timed:
        ours = partial(forest.api.score_batch, forest.model, forest.upload_rows(rows), explain=explain)
        coded = pd.DataFrame(x).add_prefix("x").sample(rows, replace=True, random_state=0).to_parquet()
        peers = {} if explain else {"pandas and ONNX Runtime": partial(score_with_peer, coded)}
        return timed(f"{rows:,} rows of adult", ours, forest.repeats, peers)

    for explain, rows in ([], 100_000), (["paths"], 20_000), (["contributions"], 1_000):
        work = f"Score a batch {f'with {explain[0]}' if explain else 'bare'}, and download its CSV"
        yield growth_row(work, at_size(rows, explain), at_size(10 * rows, explain))


def _evaluations(forest: Forest) -> Iterator[Row]:
    model_ids = [forest.model["id"], forest.train(algorithm="cart")["id"]]

    def at_size(rows: int) -> Timed:
        job = partial(
            forest.run_job, "/v1/evaluations", model_ids=model_ids, dataset_id=forest.upload_rows(rows)
        )
        return timed(f"{rows:,} rows of adult", job, forest.repeats)

    yield growth_row("Evaluate and compare a forest and a tree", at_size(100_000), at_size(1_000_000))


def _previews(forest: Forest) -> Iterator[Row]:
    address, config = deploy(forest.server, forest.model)
    stricter = config | {"policy": {"approve_below": 0.25, "decline_from": 0.45}}

    def at_size(rows: int) -> Timed:
        job = partial(forest.run_job, f"{address}/preview", **stricter, dataset_id=forest.upload_rows(rows))
        return timed(f"{rows:,} rows of adult", job, forest.repeats)

    yield growth_row("Preview a policy on a dataset, reasons included", at_size(2_000), at_size(20_000))


def _importance(*forests: Forest) -> Iterator[Row]:
    """Time permutation importance in this process, since it has no request of its own."""

    def at_size(forest: Forest) -> Timed:
        model = load_model(Resources.open(Settings(data_dir=forest.server.data_dir)), forest.model["id"])
        test, (_, _, x, y) = forest.shape.test, forest.shape.as_numbers()
        columns = [test[name].to_numpy() for name in test.columns.drop(TARGET)]
        holdout = TrainingSet(columns, count_categories(model.encoder), y.astype(float), 2, np.ones(len(y)))
        ours = partial(importance_on_holdout, model.predictor.predict, holdout, 0, Control())
        rows = ours().rows
        theirs = partial(
            permutation_importance, forest.peer, x[:rows], y[:rows], scoring="neg_brier_score", n_repeats=1
        )
        return timed(f"{forest.size}, {rows:,} rows shuffled", ours, forest.repeats, {"scikit-learn": theirs})

    yield growth_row("Permutation importance", *map(at_size, forests))


def _report(*forests: Forest) -> Iterator[Row]:
    def report(forest: Forest) -> None:
        download(forest.server, f"{forest.address}/report")

    def pictures(forest: Forest) -> None:
        download(forest.server, f"{forest.address}/trees/0", format="svg")
        for picture in _PICTURES:
            download(forest.server, f"{forest.address}/pictures/{picture}")
        forest.api.client.post(f"{forest.address}/pictures/regions", json={}).raise_for_status()

    for work, call in ("The report", report), ("Seven pictures", pictures):
        yield growth_row(work, *(timed(each.size, partial(call, each), each.repeats) for each in forests))
    largest = forests[-1]
    yield LatencyProbe(largest.server).row("The report", largest.size, partial(report, largest))


def _export(*forests: Forest) -> Iterator[Row]:
    def export(forest: Forest) -> None:
        download(forest.server, f"{forest.address}/export")

    def at_size(forest: Forest) -> Timed:
        export(forest)  # the first one imports onnx
        peers = {"skl2onnx": partial(_convert, forest.peer, forest.shape.as_numbers()[2])}
        return timed(forest.size, partial(export, forest), forest.repeats, peers)

    yield growth_row("Export as ONNX", *map(at_size, forests))
    largest = forests[-1]
    yield LatencyProbe(largest.server).row("Export as ONNX", largest.size, partial(export, largest))


def _convert(peer: RandomForestClassifier, x: np.ndarray) -> bytes:
    return to_onnx(peer, x[:1], options={"zipmap": False}).SerializeToString()
