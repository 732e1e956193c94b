"""The benchmarks' shared parts: alternating timings, a real server, the peers' programs and result rows."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from app.engine.control import available_cores
from tests.servers import ROOT, Server

OURS = "Leafpath"
THREADS = available_cores()
PEERS = ROOT / ".peers"  # `make peers` fills it
HEADER = "| Work | Data | Leafpath | Peers | Ratio | Target | Notes |\n|---|---|---|---|---|---|---|"


class Options(NamedTuple):
    repeats: int
    only: tuple[str, ...]
    """The names of the shapes or cases to run. If it is empty, all are run."""

    def wants(self, name: str) -> bool:
        return not self.only or name in self.only


class Row(NamedTuple):
    work: str
    data: str
    figures: Mapping[str, float]
    """Leafpath's figure under the key `OURS`, and each peer's under its name."""
    target: float | None = None
    """The minimum speed-up over the best peer."""
    unit: str = "s"
    """The figures' unit: `s`, `MiB` or `/s`. More is better only for `/s`."""
    notes: str = ""

    @property
    def ratio(self) -> float | None:
        ours, theirs = self.figures[OURS], [value for name, value in self.figures.items() if name != OURS]
        if not theirs:
            return None
        return ours / max(theirs) if self.unit == "/s" else min(theirs) / ours

    def __str__(self) -> str:
        cells = {name: format_figure(value, self.unit) for name, value in self.figures.items()}
        ours, ratio = cells.pop(OURS), "" if self.ratio is None else f"{self.ratio:.1f}"
        if self.target and self.ratio and self.ratio < self.target:
            ratio = f"**{self.ratio:.2f}, short**"
        peers = ", ".join(f"{name} {cell}" for name, cell in cells.items())
        target = f"{self.target:.3g}" if self.target else ""
        return f"| {self.work} | {self.data} | {ours} | {peers} | {ratio} | {target} | {self.notes} |"


def format_figure(value: float, unit: str = "s") -> str:
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return number + unit if unit == "/s" else f"{number} {unit}"


def seconds(work: Callable[[], Any], calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def take_turns(turns: Mapping[str, Callable[[], float]], repeats: int) -> dict[str, float]:
    """Return the median of each measurement. They alternate, so that a busy moment affects all alike."""
    rounds = [[turn() for turn in turns.values()] for _ in range(repeats)]
    return dict(zip(turns, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def peer_program(environment: str, program: str) -> Path:
    path = PEERS / environment / "bin" / program
    if not path.exists():
        raise SystemExit(f"{path} is missing. Run `make peers` first.")
    return path


@contextmanager
def running_server(*options: str, **settings: Any) -> Iterator[Server]:
    with TemporaryDirectory() as scratch:
        server = Server(Path(scratch), *options, **settings)
        try:
            yield server.start()
        finally:
            server.kill()
