"""Measure the memory that a fit adds to its input's, each library in a new process. This needs Linux."""

import pickle
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile

from app.infra.memory import release_memory
from benchmarks.boosting.learners import AT_EQUAL_SETTINGS
from benchmarks.boosting.tables import TIMED, encode
from benchmarks.harness import OURS, Options, Row

_SHAPES = ("adult", "continuous", "tall", "wide")


def run(options: Options) -> Iterator[Row]:
    for name in _SHAPES:
        if not options.wants(f"memory_{name}"):
            continue
        train, _ = encode(TIMED[name]())
        with NamedTemporaryFile() as file:
            Path(file.name).write_bytes(pickle.dumps(train))
            command = [sys.executable, "-c", f"import {__name__} as own; own.main()", file.name]
            peaks = {each: float(subprocess.check_output([*command, each])) for each in (OURS, "LightGBM")}
        yield Row("Boosting, memory added", "{}, {:,} x {}".format(name, *train.x.shape), peaks, 1, "MiB")


def _mebibytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def main() -> None:
    """Print the rise in memory as the library in the second argument fits the table in the first."""
    train, fit = pickle.loads(Path(sys.argv[1]).read_bytes()), AT_EQUAL_SETTINGS[sys.argv[2]]
    fit(train.take(slice(30)))
    release_memory()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _mebibytes("VmRSS")
    fit(train)
    print(_mebibytes("VmHWM") - before)
