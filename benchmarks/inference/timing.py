"""The timing of scorers, which the benchmarks of forests and of boosted models share."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.harness import seconds

_SPIN_SECONDS = 0.2  # the last turn's threads keep the cores busy for a while
_SINGLE_ROWS, _BATCH_CALLS = 1000, 3


def time_batch(work: Callable[[], Any], n_rows: int) -> float:
    time.sleep(_SPIN_SECONDS)
    work()
    return seconds(work, _BATCH_CALLS) / n_rows


def time_rows(score: Callable[[np.ndarray], Any], matrix: np.ndarray) -> float:
    rows = list(matrix[:_SINGLE_ROWS, None])
    return seconds(lambda: [score(row) for row in rows]) / len(rows)


def onnx_session(graph: bytes, threads: int) -> Callable[[np.ndarray], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options)
    return lambda rows: session.run(None, {"X": rows})
