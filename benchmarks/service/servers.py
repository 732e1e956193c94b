"""Leafpath and the peer servers, each with a forest of one shape, and the requests that each takes."""

import json
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import joblib
import numpy as np
import orjson
import pandas as pd
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

from benchmarks.conversation import PROGRAMS
from benchmarks.harness import THREADS, peer_program
from benchmarks.service.traffic import Call, Traffic, post
from benchmarks.shapes import TARGET, Shape
from tests.api import Api
from tests.servers import ADMIN_KEY, Server, free_port, wait_until

FOREST = {"min_samples_leaf": 5, "min_samples_split": 2}
_KEY = {"Authorization": f"Bearer {ADMIN_KEY}"}
_MAX_REQUESTS = 10_000
_MIN_REQUESTS = 3


def _calls(expected: np.ndarray, n_rows: int, write: Callable[[np.ndarray], bytes]) -> list[Call]:
    """Return requests of `n_rows` each that together hold every row. `write` gets the rows' positions."""
    n_requests = min(max(len(expected) // n_rows, _MIN_REQUESTS), _MAX_REQUESTS)
    positions = np.resize(np.arange(len(expected)), (n_requests, n_rows))
    return [Call(write(rows), expected[rows]) for rows in positions]


def _second_column(answer: bytes) -> Sequence[float]:
    return orjson.loads(answer)["outputs"][0]["data"][1::2]


class Ours:
    """A forest on our server. The right answers are those of a batch job."""

    def __init__(self, server: Server, shape: Shape, params: Mapping[str, Any]) -> None:
        api, self._server, self._table = Api(server.client), server, shape.test.drop(columns=TARGET)
        request = shape.upload(api)
        self.model = api.train(request.pop("dataset_id"), algorithm="random_forest", params=params, **request)
        self._rows, self._class = self._table.to_dict("records"), self.model["classes"][1]
        batch = api.score_batch(self.model, request["holdout"]["dataset_id"], explain=[])
        self._expected = pd.read_csv(BytesIO(batch))[f"probability_{self._class}"].to_numpy()

    def predictions(self, n_rows: int, explain: Sequence[str]) -> Traffic:
        def write(rows: np.ndarray) -> bytes:
            body = {"rows": [self._rows[row] for row in rows], "explain": explain}
            return post(f"/v1/models/{self.model['id']}/predictions", orjson.dumps(body), _KEY)

        def read(answer: bytes) -> list[float]:
            predictions = orjson.loads(answer)["predictions"]
            assert all(prediction[name] for prediction in predictions for name in explain)
            return [prediction["probabilities"][self._class] for prediction in predictions]

        return Traffic(self._server.port, _calls(self._expected, n_rows, write), read)

    def inference(self, n_rows: int, *, binary: bool) -> Traffic:
        """Return inference requests with a tensor for each feature, or one matrix if all are numeric."""
        is_numeric = all(column.dtype.kind in "if" for _, column in self._table.items())
        columns = {"X": self._table} if is_numeric else dict(self._table.items())
        arrays = {name: column.to_numpy() for name, column in columns.items()}

        def write(rows: np.ndarray) -> bytes:
            tensors = [_tensor(name, array[rows], binary) for name, array in arrays.items()]
            outputs = [{"name": "probabilities", "parameters": {"binary_data": binary}}]
            head = orjson.dumps({"inputs": [tensor for tensor, _ in tensors], "outputs": outputs})
            headers = _KEY | ({"Inference-Header-Content-Length": len(head)} if binary else {})
            body = head + b"".join(raw for _, raw in tensors)
            return post(f"/v2/models/{self.model['id']}/infer", body, headers)

        def read_bytes(answer: bytes) -> np.ndarray:
            return np.frombuffer(answer[-16 * n_rows :])[1::2]

        read = read_bytes if binary else _second_column
        return Traffic(self._server.port, _calls(self._expected, n_rows, write), read)

    def decisions(
        self, outcome: str, settings: Mapping[str, Any] = {}, fields: Mapping[str, Any] = {}
    ) -> Traffic:
        """Return requests to decide the applicants who get `outcome`, which is "approve" or "decline".

        `settings` are added to the version, and `fields` to each applicant.
        """
        address, cutoff = f"/v1/deployments/{'-'.join([self.model['id'][-8:], *settings])}", 0.5
        policy = {"approve_below": cutoff, "decline_from": cutoff}
        config = {"model_id": self.model["id"], "bad_class": self._class, "calibration": "platt"}
        config["accept"] = ["sensitive_feature"]  # the census data has sex and race
        self._server.client.put(address, json=config | {"policy": policy, **settings}).raise_for_status()
        is_clear = self._expected > 0.7 if outcome == "decline" else self._expected < 0.3

        def call(row: int) -> Call:
            body = orjson.dumps(
                {"reference": f"application-{row}", "applicant": {**self._rows[row], **fields}}
            )
            return Call(post(f"{address}/decisions", body, _KEY), self._expected[[row]])

        def read(answer: bytes) -> list[float]:
            decision = orjson.loads(answer)
            assert decision["outcome"] == outcome and decision["paths"]
            assert bool(decision["reasons"]) == (outcome == "decline")
            return [decision["raw_probability"]]

        return Traffic(self._server.port, list(map(call, np.flatnonzero(is_clear))), read)


def _tensor(name: str, values: np.ndarray, binary: bool) -> tuple[dict[str, Any], bytes]:
    is_text = values.dtype.kind not in "if"
    tensor = {"name": name, "shape": values.shape, "datatype": "BYTES" if is_text else "FP64"}
    if not binary:
        return tensor | {"data": values.ravel().tolist()}, b""
    if is_text:
        raw = b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, values))
    else:
        raw = values.astype("<f8").tobytes()
    return tensor | {"parameters": {"binary_data_size": len(raw)}}, raw


class Peers:
    """One scikit-learn forest, behind FastAPI with ONNX Runtime and behind MLServer."""

    def __init__(self, shape: Shape, stack: ExitStack) -> None:
        x_train, y_train, self._matrix, _ = shape.as_numbers()
        forest = RandomForestClassifier(n_jobs=THREADS, random_state=0, **FOREST).fit(x_train, y_train)
        forest.n_jobs = None  # threads would only slow a request down
        self.n_nodes = sum(tree.tree_.node_count for tree in forest.estimators_)
        self._expected = forest.predict_proba(self._matrix)[:, 1]
        self._rows = shape.test.drop(columns=TARGET).to_dict("records")
        folder = Path(stack.enter_context(TemporaryDirectory()))
        self._fastapi_port = stack.enter_context(_fastapi(folder, forest, shape, x_train[:1]))
        self._start_mlserver = cache(lambda: stack.enter_context(_mlserver(folder, forest)))

    def fastapi(self, n_rows: int) -> Traffic:
        def write(rows: np.ndarray) -> bytes:
            return post("/predict", orjson.dumps({"rows": [self._rows[row] for row in rows]}), {})

        calls = _calls(self._expected, n_rows, write)
        return Traffic(self._fastapi_port, calls, lambda answer: orjson.loads(answer)["probabilities"])

    def mlserver(self, n_rows: int) -> Traffic:
        """Return requests in MLServer's fastest form: one matrix, with the categories already coded."""

        def write(rows: np.ndarray) -> bytes:
            matrix = self._matrix[rows]
            tensor = {"name": "X", "shape": matrix.shape, "datatype": "FP32", "data": matrix.ravel()}
            body = {"inputs": [tensor], "outputs": [{"name": "predict_proba"}]}
            return post("/v2/models/forest/infer", orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY), {})

        return Traffic(self._start_mlserver(), _calls(self._expected, n_rows, write), _second_column)


@contextmanager
def _fastapi(folder: Path, forest: RandomForestClassifier, shape: Shape, row: np.ndarray) -> Iterator[int]:
    table, port = pd.concat([shape.train, shape.test]).drop(columns=TARGET), free_port()
    features = {name: None if c.dtype.kind in "if" else sorted(set(c)) for name, c in table.items()}
    (folder / "features.json").write_text(json.dumps(features))
    (folder / "model.onnx").write_bytes(to_onnx(forest, row, options={"zipmap": False}).SerializeToString())
    program = PROGRAMS / "fastapi_onnx.py"
    with _running([sys.executable, program, folder, str(port)], folder, port, "/docs"):
        yield port


@contextmanager
def _mlserver(folder: Path, forest: RandomForestClassifier) -> Iterator[int]:
    port = free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "parallel_workers": 0}
    extras_off = {"debug": False, "metrics_endpoint": None, "gzip_enabled": False}
    model = {"name": "forest", "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "settings.json").write_text(json.dumps(settings | extras_off))
    (folder / "model-settings.json").write_text(json.dumps(model))
    joblib.dump(forest, folder / "model.joblib")
    command = [peer_program("mlserver", "mlserver"), "start", folder]
    with _running(command, folder, port, "/v2/models/forest/ready"):
        yield port


@contextmanager
def _running(command: Sequence[str | Path], folder: Path, port: int, probe: str) -> Iterator[None]:
    log = folder / f"{port}.log"

    def is_ready() -> bool:
        assert process.poll() is None, log.read_text()
        with socket.socket() as connection:
            is_listening = connection.connect_ex(("127.0.0.1", port)) == 0
        return is_listening and httpx.get(f"http://127.0.0.1:{port}{probe}", trust_env=False).is_success

    with log.open("w") as file, subprocess.Popen(command, cwd=folder, stdout=file, stderr=file) as process:
        try:
            wait_until(is_ready)
            yield
        finally:
            process.kill()
