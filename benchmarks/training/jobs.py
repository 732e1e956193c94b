"""Measure a default forest's whole job, from the request to a ready model: its time and its memory.

The row `overhead` is a job with almost no work, which shows what the job system itself costs.
scikit-learn grows a forest on as many rows, with the node size that ours chose. Only its `fit` is timed.
The rows `beyond` and `csv` are those of `loan_jobs`. `continuous`, `tall` and `growth` take
minutes, so they run only if `--only` names them.
"""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.conversation import PROGRAMS
from benchmarks.harness import OURS, THREADS, Options, Row, format_figure, running_server, take_turns
from benchmarks.shapes import SHAPES, TARGET, Shape, generated
from tests.api import Api, answer
from tests.servers import Server, wait_for_job, wait_until

_BESIDE_SCIKIT_LEARN = ("adult", "letter", "categories")
_SLOW_BESIDE_SCIKIT_LEARN = ("continuous", "tall")
_ROWS = (10_000, 100_000, 1_000_000, 5_000_000)


class Job(NamedTuple):
    model: dict[str, Any]
    seconds: float
    peak: float  # of a new worker's resident memory, in MiB


def run(options: Options) -> Iterator[Row]:
    if options.wants("beyond") or options.wants("csv"):
        from benchmarks.training import loan_jobs  # it needs the peers, which `run_job` does not

        yield from loan_jobs.run(options)
    with running_server("--no-worker") as server:
        for name in filter(options.wants, _BESIDE_SCIKIT_LEARN):
            yield _compare(server, name, SHAPES[name](), options.repeats)
        for name in filter(options.only.__contains__, _SLOW_BESIDE_SCIKIT_LEARN):
            yield _compare(server, name, SHAPES[name](), 1)
        if "growth" in options.only:
            yield from _growth(server)
    if options.wants("overhead"):
        yield _overhead()


def run_job(server: Server, request: dict[str, Any]) -> Job:
    n_ready = server.log.count("ready for jobs")
    worker = server.spawn("worker")
    try:
        wait_until(lambda: server.log.count("ready for jobs") > n_ready, seconds=300)
        start = time.perf_counter()
        started = answer(server.client.post("/v1/models", json=request), 202)
        job = answer(server.client.get(f"/v1/jobs/{started['job_id']}", params={"wait": 3600}, timeout=None))
        assert job["status"] == "succeeded", job
        seconds, status = time.perf_counter() - start, Path(f"/proc/{worker.pid}/status").read_text()
        return Job(
            Api(server.client).model(started), seconds, int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024
        )
    finally:
        worker.terminate()
        worker.wait()


def _overhead() -> Row:
    with running_server() as server:
        api, times = Api(server.client), []
        dataset_id = api.upload({"x": [0, 1] * 50, "y": ["no", "yes"] * 50})
        for _ in range(50):
            start = time.perf_counter()
            wait_for_job(server.client, answer(api.post_model(dataset_id), 202)["job_id"])
            times.append(time.perf_counter() - start)
    return Row("Request to ready model", "One tree, 100 x 1", {OURS: statistics.median(times)})


def _default_forest(server: Server, table: pd.DataFrame) -> Job:
    dataset_id = Api(server.client).upload(table.to_parquet(index=False))
    return run_job(server, {"dataset_id": dataset_id, "target": TARGET, "algorithm": "random_forest"})


def _compare(server: Server, name: str, shape: Shape, repeats: int) -> Row:
    (x, y, _, _), jobs, peaks = shape.as_numbers(), list[Job](), list[float]()
    is_numeric = all(kind.kind == "f" for kind in shape.train.dtypes.drop(TARGET))
    table = shape.train if is_numeric else pd.DataFrame(x).add_prefix("x").assign(**{TARGET: y})

    def ours() -> float:
        jobs.append(_default_forest(server, shape.train))
        return jobs[-1].seconds

    def theirs() -> float:
        model = jobs[-1].model
        settings = THREADS, model["params"]["min_samples_split"], len(y) - model["metrics"]["holdout"]["rows"]
        command = [sys.executable, PROGRAMS / "fit_parquet.py", file.name, *map(str, settings)]
        seconds, peak = map(float, subprocess.check_output(command).split())
        peaks.append(peak)
        return seconds

    with NamedTemporaryFile() as file:
        table.to_parquet(file.name, index=False)
        figures = take_turns({OURS: ours, "scikit-learn": theirs}, repeats)
    model, data = jobs[-1].model, f"{name}, {shape.size}"
    [stored] = server.data_dir.glob(f"files/jobs/{model['job_id']}/*/model.leafpath")
    notes = f"Node size {model['params']['min_samples_split']}, {model['size']['nodes']:,} nodes"
    notes += f" in {stored.stat().st_size / 2**20:.1f} MiB. Fit {format_figure(model['fit_seconds'])}"
    if name == "tall":
        return Row("Peak memory", data, {OURS: jobs[-1].peak, "scikit-learn": peaks[-1]}, 2, "MiB", notes)
    return Row("Request to ready model", data, figures, 1.5 if name == "letter" else 1, notes=notes)


def _growth(server: Server) -> Iterator[Row]:
    before = None
    for n_rows in _ROWS:
        shape = generated(n_rows, 30)
        job = _default_forest(server, shape.train)
        notes = f"Peak {format_figure(job.peak, 'MiB')}, AUC {job.model['metrics']['oob']['auc']:.4f}"
        if before:
            notes += (
                f"; {job.seconds / before[1]:.1f} times the time for {n_rows // before[0]} times the rows"
            )
        yield Row("Request to ready model", shape.size, {OURS: job.seconds}, notes=notes)
        before = n_rows, job.seconds
