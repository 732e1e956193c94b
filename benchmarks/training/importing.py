"""Time the import of a large model in each format, beside the time that its own library takes to load it.

python -m benchmarks.training.importing [--trees 2000] [--leaves 255]

A few trees are trained and then repeated, since only the file's size matters. The longest pause is how long
another thread of the server, such as one that decides, could be kept waiting.
"""

import argparse
import json
import threading
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import lightgbm
import numpy as np
import xgboost

from app.engine.warmup import warm_scoring
from app.models.importing.conversion import convert
from app.models.importing.formats import parse_source, refusing_damage
from app.models.importing.schemas import ImportOptions
from app.settings import Settings

_TRAINED_TREES = 10


def make_files(n_trees: int, n_leaves: int) -> dict[str, bytes]:
    """Return a model of 28 numeric and 2 categorical features in each format."""
    random = np.random.default_rng(0)
    rows = np.column_stack([random.normal(size=(20_000, 28)), random.integers(0, 50, (20_000, 2))])
    target = rows[:, :28].sum(axis=1) + rows[:, 28] % 3 + random.normal(size=len(rows)) > 1
    params = {"objective": "binary", "num_leaves": n_leaves, "verbose": -1}
    data = lightgbm.Dataset(rows, target, categorical_feature=[28, 29])
    body, end, footer = (
        lightgbm.train(params, data, _TRAINED_TREES).model_to_string().partition("end of trees")
    )
    header, *blocks = body.split("Tree=")
    trees = [f"Tree={at}\n" + blocks[at % len(blocks)].partition("\n")[2] for at in range(n_trees)]
    sizes = " ".join(str(len(tree)) for tree in trees)
    text = f"{header.partition('tree_sizes')[0]}tree_sizes={sizes}\n\n{''.join(trees)}{end}{footer}"

    params = {
        "objective": "binary:logistic",
        "max_leaves": n_leaves,
        "max_depth": 0,
        "grow_policy": "lossguide",
    }
    matrix = xgboost.DMatrix(rows, target, feature_types=["q"] * 28 + ["c"] * 2, enable_categorical=True)
    document = json.loads(xgboost.train(params, matrix, _TRAINED_TREES).save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    model["trees"] = [model["trees"][at % _TRAINED_TREES] | {"id": at} for at in range(n_trees)]
    model["tree_info"], model["iteration_indptr"] = [0] * n_trees, list(range(n_trees + 1))
    model["gbtree_model_param"]["num_trees"] = str(n_trees)
    booster = xgboost.Booster(model_file=bytearray(json.dumps(document, separators=(",", ":")).encode()))
    return {
        "LightGBM text": text.encode(),
        "XGBoost JSON": bytes(booster.save_raw("json")),
        "XGBoost UBJSON": bytes(booster.save_raw("ubj")),
    }


def import_file(content: bytes) -> None:
    options, settings = ImportOptions(), Settings()
    with refusing_damage():
        convert(parse_source(content, options, settings), options, None, settings)


def load_in_source(content: bytes) -> None:
    if content.startswith(b"tree"):
        lightgbm.Booster(model_str=content.decode())
    else:
        xgboost.Booster(model_file=bytearray(content))


def cpu_seconds(work: Callable[[], None]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def longest_pause(work: Callable[[], None]) -> float:
    """Return the most CPU time that the work uses while this thread waits to wake from a short sleep."""
    thread, longest = threading.Thread(target=work), 0.0
    thread.start()
    while thread.is_alive():
        longest = max(longest, cpu_seconds(partial(time.sleep, 0.001)))
    return longest


def peak_bytes(work: Callable[[], None]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=2000)
    parser.add_argument("--leaves", type=int, default=255)
    arguments = parser.parse_args()
    warm_scoring()
    print("| Format | File | Import, CPU | The source's own load, CPU | Longest pause | Peak memory |")
    print("|---|---|---|---|---|---|")
    for name, content in make_files(arguments.trees, arguments.leaves).items():
        work = partial(import_file, content)
        print(
            f"| {name} | {len(content) / 2**20:.0f} MiB | {cpu_seconds(work):.2f} s "
            f"| {cpu_seconds(partial(load_in_source, content)):.2f} s | {longest_pause(work) * 1000:.0f} ms "
            f"| {peak_bytes(work) / 2**20:.0f} MiB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
