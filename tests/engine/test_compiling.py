import os
import shutil
import subprocess
import sys
from pathlib import Path

import app.engine.jit
from app.cli.warm_up import LATE_KERNEL

KERNEL = """
from app.engine.jit import kernel
from app.engine.piece import piece

@kernel
def whole():
    return piece()
"""


TAKES_A_TUPLE = """
from collections import namedtuple
from app.engine.jit import kernel

{name} = namedtuple("{name}", "value")

@kernel
def whole(given):
    return given.value
"""


def copy_jit(folder):
    engine = folder / "app" / "engine"
    engine.mkdir(parents=True)
    (folder / "app" / "__init__.py").touch()
    shutil.copy(Path(app.engine.jit.__file__), engine)
    return engine


def run_script(folder, script):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    return subprocess.check_output([sys.executable, "-Bc", script], cwd=folder, env=environment).split()


def test_a_cached_kernel_is_compiled_again_when_a_piece_from_another_file_changes(tmp_path):
    engine = copy_jit(tmp_path)
    (engine / "whole.py").write_text(KERNEL)

    def run_with(answer):
        (engine / "piece.py").write_text(
            f"from app.engine.jit import inline\npiece = inline(lambda: {answer})"
        )
        return run_script(
            tmp_path, "from app.engine.whole import whole; print(whole(), len(whole.stats.cache_hits))"
        )

    assert [run_with(1), run_with(1), run_with(2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]


def test_a_cache_that_names_a_type_which_is_gone_is_not_read(tmp_path):
    engine = copy_jit(tmp_path)
    for name in ("Old", "New"):
        (engine / "whole.py").write_text(TAKES_A_TUPLE.format(name=name))
        assert run_script(tmp_path, f"from app.engine.whole import *; print(whole({name}(7)))") == [b"7"]


LATE = """
import numba
import numpy as np
from app.cli.warm_up import warm_up
from app.engine.predicting import Predictor
from app.engine.shapley import Explainer
from app.engine.warmup import _lone_leaf, warm_scoring

first = numba.njit(lambda value: value)
warm_up("a test", warm_scoring, lambda: first(1), lambda: first(1.5))

predictor, frozen = Predictor(_lone_leaf(), np.zeros(1, np.int32)), np.zeros((4, 1))
frozen.flags.writeable = False
for matrix in frozen, np.zeros((4, 2))[:, :1], np.zeros((4, 1), np.float32):
    predictor.predict(matrix)
    predictor.weighted_leaves(matrix[0])
    Explainer(predictor).contributions(matrix, np.zeros(4, np.intp))
print("Nothing so far", flush=True)
first(True)
"""


def test_compiling_is_announced_once_and_reported_if_it_comes_late():
    output = subprocess.check_output([sys.executable, "-c", LATE], stderr=subprocess.STDOUT, text=True)
    announcement, marker, report, *_ = output.splitlines()
    assert announcement.startswith("Compiling the engine for a test")
    assert marker == "Nothing so far"
    assert report.startswith(LATE_KERNEL)
