"""Run shapiq and shap for benchmarks/inference/shapley.py, in an environment of their own.

python shapley.py FOLDER PROCESSES

FOLDER has `forest.npz`. A line of input is a peer, and `one` or `batch`. It is answered with the seconds a
row, and the furthest that a value was from Leafpath's.
"""

import sys
import time
import warnings
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import shap
from shapiq.tree import QuadratureTreeSHAP, TreeModel

SINGLE_ROWS = 16
FIELDS = ("children_left", "children_right", "features", "thresholds", "values", "node_sample_weight")

warnings.simplefilter("ignore", FutureWarning)
forest, n_processes = dict(np.load(Path(sys.argv[1], "forest.npz"))), int(sys.argv[2])


def list_trees(missing_field: str) -> list[dict[str, np.ndarray]]:
    fields = {name: forest[name] for name in FIELDS} | {missing_field: forest["missing"]}
    parts = (np.split(array.copy(), forest["roots"][1:]) for array in fields.values())
    return [dict(zip(fields, tree, strict=True)) for tree in zip(*parts, strict=True)]


# This is shapiq's inner class, which skips the per-row bookkeeping of `TreeExplainer`.
of_shapiq = QuadratureTreeSHAP(
    [TreeModel(**tree) for tree in list_trees("children_missing")], max_order=1, index="SV"
)
trees = [tree | {"values": tree["values"][:, None]} for tree in list_trees("children_default")]
of_shap = shap.TreeExplainer({"trees": trees, "input_dtype": np.float64, "internal_dtype": np.float64})


def by_shapiq(rows: np.ndarray) -> np.ndarray:
    found = (of_shapiq.explain(row).interactions for row in rows)
    return np.array([[values.get((feature,), 0.0) for feature in range(rows.shape[1])] for values in found])


def by_shap(rows: np.ndarray) -> np.ndarray:
    return of_shap.shap_values(rows, check_additivity=False)


PEERS = {"shapiq": by_shapiq, "shap": by_shap}
for explain in PEERS.values():
    explain(forest["rows"][:1])

# Neither has threads, so a batch is shared among processes that already hold the forest.
with get_context("fork").Pool(n_processes) as pool:
    for line in sys.stdin:
        peer, mode = line.split()
        start = time.perf_counter()
        if mode == "one":
            parts = [PEERS[peer](row[None]) for row in forest["rows"][:SINGLE_ROWS]]
        else:
            parts = pool.map(PEERS[peer], np.array_split(forest["rows"], n_processes))
        seconds, values = time.perf_counter() - start, np.concatenate(parts)
        print(seconds / len(values), np.abs(values - forest["expected"][: len(values)]).max(), flush=True)
