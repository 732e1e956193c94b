"""Tests of how the warm-up announces compiling, and reports a late compile."""

import subprocess
import sys

from app.cli.warm_up import LATE_KERNEL

LATE = """
import sys
import numba
import app.engine.stats.calibration, app.engine.stats.p_values
import numpy as np
from app.cli.warm_up import warm_up
from app.engine.inference.predictor import Predictor
from app.engine.explain.tree_shap import Explainer
from app.engine.tree.nodes import single_leaf_tree
from app.engine.warmup import warm_scoring

first = numba.njit(lambda value: value)
warm_up("a test", warm_scoring, lambda: first(1), lambda: first(1.5))

predictor, frozen = Predictor(single_leaf_tree(), np.zeros(1, np.int32)), np.zeros((4, 1))
frozen.flags.writeable = False
for matrix in frozen, np.zeros((4, 2))[:, :1], np.zeros((4, 1), np.float32):
    predictor.predict(matrix)
    predictor.weighted_leaves(matrix[0])
    Explainer(predictor).contributions(matrix, np.zeros(4, np.intp))
assert not {"scipy.linalg", "scipy.optimize", "scipy.special"} & set(sys.modules)
print("Nothing so far", flush=True)
first(True)
"""


def test_compiling_is_announced_once_and_reported_if_it_comes_late():
    output = subprocess.check_output([sys.executable, "-c", LATE], stderr=subprocess.STDOUT, text=True)
    announcement, marker, report, *_ = output.splitlines()
    assert announcement.startswith("Compiling the engine for a test")
    assert marker == "Nothing so far"
    assert report.startswith(LATE_KERNEL)
