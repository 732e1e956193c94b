"""Compare the estimate of a training's memory with the real peak of a new worker. This needs Linux.

python -m benchmarks.training.memory [--rows 200000] [--cases 0 1]
"""

import argparse
import io
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.engine.control import Control
from app.infra.resources import Resources
from app.models.dataset_reader import DatasetReader
from app.models.planning.plan import make_plan
from app.models.planning.request import ModelRequest
from app.models.training.memory_estimate import estimate_memory
from app.settings import Settings
from benchmarks.training.jobs import run_job
from tests.api import Api
from tests.servers import Server

FEATURES, N_CLASSES = [f"x{number}" for number in range(30)], 20
CASES = [
    ("random_forest", "two", {}),
    ("random_forest", "two", {"min_samples_split": 2}),
    ("random_forest", "many", {"n_trees": 30}),
    ("random_forest", "amount", {"n_trees": 30, "max_features": 5}),
    ("cart", "two", {}),
    ("c50", "two", {}),
    ("c50", "many", {}),
    ("gradient_boosting", "two", {}),
    ("gradient_boosting", "many", {"n_trees": 50}),
    ("gradient_boosting", "amount", {"n_trees": 1000, "max_leaves": 256}),
]


def generate_table(n_rows: int) -> bytes:
    """Return a Parquet file with the features and three noisy targets: `two`, `many` and `amount`."""
    random, file = np.random.default_rng(0), io.BytesIO()
    x = random.normal(size=(len(FEATURES), n_rows)).round(4)
    amount = x[0] + x[1] * x[2] + np.sin(2 * x[3]) + random.normal(size=n_rows)
    grades = np.clip(2.5 * amount + N_CLASSES / 2, 0, N_CLASSES - 1).astype(int)
    many = pa.array([f"grade {number}" for number in range(N_CLASSES)]).take(grades)
    targets = {"two": amount > 0, "many": many, "amount": amount}
    pq.write_table(pa.table(dict(zip(FEATURES, x, strict=True)) | targets), file)
    return file.getvalue()


def estimate(server: Server, request: dict) -> int:
    resources = Resources.open(settings := Settings(data_dir=server.data_dir))
    source = DatasetReader(resources, request["dataset_id"])
    plan = make_plan(ModelRequest(**request), source, None, settings)
    return estimate_memory(plan, source, None, Control(settings.threads))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)))
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        server = Server(Path(folder), "--no-worker")
        try:
            dataset_id = Api(server.start().client).upload(generate_table(options.rows))
            for algorithm, target, params in (CASES[number] for number in options.cases):
                request = {"dataset_id": dataset_id, "features": FEATURES, "target": target}
                request |= {"algorithm": algorithm, "params": params}
                expected, peak = estimate(server, request) / 2**20, run_job(server, request).peak
                figures = f"estimate {expected:6,.0f} MiB, peak {peak:6,.0f} MiB, ratio {expected / peak:.2f}"
                print(f"{algorithm:<14} {target:<7} {figures}  {params}", flush=True)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
