"""Measure how a feature's time grows with its input, and how long it delays one-row scoring."""

import http.client
import json
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import OURS, Row, format_figure, seconds, take_turns
from tests.api import Api
from tests.servers import ADMIN_KEY, Server

Work = Callable[[], Any]

MAX_GROWTH = 14
NO_GROWTH = 2  # all that noise can explain
TINY_TABLE = {"x": [0, 1] * 50, "y": ["no", "yes"] * 50}
_LONG_SECONDS, _PAUSE_SECONDS = 3, 0.005


class Timed(NamedTuple):
    data: str
    figures: Mapping[str, float]


def timed(data: str, ours: Work, repeats: int, peers: Mapping[str, Work] = {}) -> Timed:
    """Time Leafpath and its peers. The first round is a warm-up, or the only round if it is long."""
    turns = {name: partial(seconds, work) for name, work in {OURS: ours, **peers}.items()}
    first = take_turns(turns, 1)
    return Timed(data, first if sum(first.values()) > _LONG_SECONDS else take_turns(turns, repeats))


def growth_row(work: str, usual: Timed, tenfold: Timed, max_growth: float = MAX_GROWTH) -> Row:
    growth = tenfold.figures[OURS] / usual.figures[OURS]
    verdict = f"{growth:.1f} times" if growth <= max_growth else f"**{growth:.1f} times, over {max_growth}**"
    notes = f"{format_figure(usual.figures[OURS])} at {usual.data}; grows {verdict}"
    return Row(work, tenfold.data, tenfold.figures, notes=notes)


def download(server: Server, address: str, **query: Any) -> None:
    with server.client.stream("GET", address, params=query) as response:
        for _ in response.raise_for_status().iter_raw():
            pass


class LatencyProbe:
    """A caller who scores one row again and again, while the same process does something else."""

    def __init__(self, server: Server) -> None:
        model = Api(server.client).train(TINY_TABLE)
        self._port, self._address = server.port, f"/v1/models/{model['id']}/predictions"
        self._wait_once(http.client.HTTPConnection("127.0.0.1", self._port))  # loads the model

    def row(self, work: str, data: str, other_work: Work) -> Row:
        connection, waits = http.client.HTTPConnection("127.0.0.1", self._port), []
        with ThreadPoolExecutor(1) as background:
            running = background.submit(other_work)
            while not waits or wait([running], _PAUSE_SECONDS).not_done:
                waits.append(self._wait_once(connection))
            running.result()
        median, p90 = np.quantile(waits, [0.5, 0.9])
        notes = f"of {len(waits):,} requests, half within {format_figure(median)} "
        notes += f"and 90% within {format_figure(p90)}"
        return Row(f"Longest wait for one row's score during: {work}", data, {OURS: max(waits)}, notes=notes)

    def _wait_once(self, connection: http.client.HTTPConnection) -> float:
        body, start = json.dumps({"rows": [{"x": 1}]}).encode(), time.perf_counter()
        connection.request("POST", self._address, body, {"Authorization": f"Bearer {ADMIN_KEY}"})
        response = connection.getresponse()
        content = response.read()
        assert response.status == 200, content
        return time.perf_counter() - start
