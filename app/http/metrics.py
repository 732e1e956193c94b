"""What this process has counted since it started.

Plain containers, changed on the event loop only: a Prometheus counter's lock and label lookup would cost
each request several times as much.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from typing import Literal

LATENCY_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)

Interface = Literal["predictions", "inference_protocol"]
Answer = tuple[str, str, int]
"""A method, a route's template and a status."""


class Latencies:
    __slots__ = ("counts", "seconds")

    def __init__(self) -> None:
        self.counts = [0] * (len(LATENCY_BOUNDS) + 1)  # the last is for what passes every bound
        self.seconds = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(LATENCY_BOUNDS, seconds)] += 1
        self.seconds += seconds


class Metrics:
    def __init__(self) -> None:
        self.requests = defaultdict[Answer, Latencies](Latencies)
        self.rows_scored = Counter[Interface]()
        self.decisions = Counter[str]()
        """By outcome."""
